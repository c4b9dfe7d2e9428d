//! The conductor, sources, sinks and Cluster sessions: what the C ABI, the Rust and Python packages and the tool share.
//!
//! Nothing here is promised. Rust hosts use the package `aeron-connector`, in `rust/`.

#![deny(unsafe_code)]

pub mod cluster;
mod members;
pub mod runtime;
pub mod sink;
pub mod source;
