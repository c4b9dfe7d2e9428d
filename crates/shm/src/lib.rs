//! Aeron's shared-memory formats. Nothing here calls Aeron's code.
//!
//! Every user has a mapping of its own, so nothing that a driver or the conductor does can unmap a lent payload or an
//! open claim. `aeron/layout.rs` checks the offsets against Aeron's headers.

pub mod cnc;
pub mod commands;
pub mod counters;
pub mod error_log;
pub mod fixture;
pub mod frame;
pub mod headers;
mod image;
pub mod log_buffer;
pub mod loss_report;
pub mod mapping;
mod mishaps;
pub mod prefetch;
mod publication;
mod reader;
pub mod responses;
mod sleepers;
mod writer;

pub use cnc::Cnc;
pub use counters::{Counter, CounterRecord, StreamKey, counter_type, system_counter};
pub use image::{Image, Untethered};
pub use log_buffer::{Folder, LogBuffer};
pub use publication::PublicationLog;
pub use reader::{Frame, Reader};
pub use sleepers::{Alarm, Sleepers, SocketName, WakeUp, Wakers};
pub use writer::{Accepted, Prefix, Writer};
