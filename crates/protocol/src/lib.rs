//! The messages and sessions of Aeron's driver, Archive and Cluster.
//!
//! `client` and `archive` never block: a request is an object that its owner polls. Aeron's C clients are not used,
//! since they block, cannot say which subscription lost a session, and open logs by the driver's own paths.

#![forbid(unsafe_code)]

pub mod archive;
mod blocking;
pub mod client;
pub mod cluster;
pub mod cluster_log;
mod environment;
mod fault;
pub mod sbe;
pub mod sequencer;
pub mod wire;

pub use archive::{Archive, Recording};
pub use blocking::{BlockingArchive, BlockingClient};
pub use client::{Client, Driver, ImageChange, Publication, Subscription};
pub use environment::{Environment, Machine, Trust, directory_in_environment};
pub use fault::{ArchiveFault, DriverAbsence, DriverLoss, Fault, Outcome, Refusal, RefusalKind, readable};
