//! Calling the members of an Aeron Cluster, and opening a session with their leader. A Cluster session and a
//! sequencer's sink both do that.

pub mod awaited;
pub mod handshake;
pub mod link;
