//! Everything that speaks to Aeron, and the only importer of rusteron.
//!
//! `client` and `archive` never block: a request is an object that its owner polls. Aeron's C clients are not used,
//! since they block, cannot say which subscription lost a session, and open logs by the driver's own paths.

pub mod archive;
mod blocking;
pub mod client;
mod driver;
mod environment;
mod fault;
mod layout;
pub(crate) mod wire;

pub use archive::{Archive, Recording};
pub use blocking::{BlockingArchive, BlockingClient};
pub use client::{Client, Driver, ImageChange, Publication, Subscription};
pub use driver::{EmbeddedDriver, Occupant, canonical, check_vacant};
pub use environment::{Environment, Machine, Trust, default_directory};
pub use fault::{ArchiveFault, DriverAbsence, DriverLoss, Fault, Outcome, Refusal, RefusalKind, readable};

use rusteron_media_driver::bindings as sys;

#[cfg(test)]
mod tests;
