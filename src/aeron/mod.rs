//! Everything that touches Aeron.
//!
//! Aeron's C client runs on a handle's supervisor thread only. The host's thread reads and writes frames through
//! mappings of its own, so nothing that the client frees or unmaps can be under a lent payload or an open claim.

#[cfg_attr(not(feature = "archive"), path = "no_archive.rs")]
mod archive;
mod client;
mod cnc;
mod driver;
pub mod error_log;
#[cfg(any(test, fuzzing))]
mod fixture;
mod frame;
mod log_buffer;
pub mod loss_report;
mod mapping;
mod messages;
mod prefetch;
mod publication;
mod reader;
mod recording;
mod subscription;
mod writer;

pub use archive::Archive;
pub use client::{Client, Interrupt, default_directory};
pub use cnc::{Cnc, Counter, CounterRecord, counter_type};
pub use driver::EmbeddedDriver;
pub use publication::{Publication, PublicationLog};
pub use reader::{Frame, Image, Reader};
pub use recording::Recording;
pub use subscription::{Arrival, ImageChange, Subscription};
pub use writer::{Accepted, Writer};

#[cfg(feature = "archive")]
use rusteron_archive::bindings as sys;
#[cfg(not(feature = "archive"))]
use rusteron_client::bindings as sys;
use rusteron_media_driver::bindings as driver_sys;

/// A stream id that no valid `streamId` equals, and that another handle is unlikely to choose.
pub fn private_stream_id() -> i32 {
    // Seeded afresh, since forked processes would otherwise draw the same ids.
    let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::time::Instant::now());
    fastrand::Rng::with_seed(seed).i32(i32::MIN..-1)
}

#[cfg(test)]
mod tests;
