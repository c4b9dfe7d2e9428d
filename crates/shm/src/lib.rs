//! Aeron's shared-memory formats. Nothing here calls Aeron's code.
//!
//! Every user has a mapping of its own, so nothing that a driver or the conductor does can unmap a lent payload or an
//! open claim. Ids and offsets are those of `rusteron-client`'s bindings. `headers` and `java_constants` have the ones
//! that those lack.

pub mod cnc;
mod cnc_file;
mod commands;
pub mod counter_type;
pub mod counters;
pub mod error_log;
pub mod fixture;
pub mod frame;
pub mod headers;
mod image;
pub mod java_constants;
pub mod log_buffer;
pub mod loss_report;
mod mapping;
mod mishaps;
pub mod names;
mod prefetch;
mod publication;
mod reader;
mod responses;
mod sleepers;
pub mod system_counter;
mod writer;

pub use cnc::Cnc;
pub use counters::{Counter, CounterRecord, StreamKey};
pub use image::{Image, Untethered};
pub use log_buffer::{Folder, LogBuffer};
pub use publication::PublicationLog;
pub use reader::{Frame, Reader};
pub use sleepers::{Alarm, Sleepers, SocketName, WakeUp, Wakers};
pub use writer::{Accepted, Prefix, Writer};

const _: () = assert!(cfg!(target_endian = "little"), "the formats are read as the processor's own words");
