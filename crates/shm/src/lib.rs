//! Aeron's shared-memory formats. Nothing here calls Aeron's code.
//!
//! Every user has a mapping of its own, so nothing that a driver or the conductor does can unmap a lent payload or an
//! open claim. Ids and offsets are those of `rusteron-client`'s bindings. `headers` and `java_constants` have the ones
//! that those lack.

mod backlog;
pub mod cnc;
mod cnc_file;
mod commands;
pub mod counter_type;
pub mod counters;
mod doorbell;
pub mod error_log;
pub mod fixture;
pub mod frame;
mod handshake;
pub mod headers;
mod image;
pub mod java_constants;
mod local_driver;
pub mod log_buffer;
pub mod loss_report;
mod mapping;
mod mishaps;
pub mod names;
mod prefetch;
mod publication;
mod reader;
mod recorded;
mod responses;
mod sleepers;
mod socket_name;
pub mod system_counter;
mod writer;

pub use backlog::Backlog;
pub use cnc::Cnc;
pub use counters::{Counter, CounterRecord, StreamKey};
pub use doorbell::{SleepCounts, SleepingClients};
pub use handshake::{Doorbell, Requests, SocketList, Taken, WakeUp, Wakers};
pub use image::{Image, Untethered};
pub use local_driver::{LocalDriver, Seat, register_local_driver};
pub use log_buffer::{Folder, LogBuffer};
pub use publication::PublicationLog;
pub use reader::{Frame, Reader};
pub use recorded::{RecordedPosition, SocketAlarm};
pub use sleepers::{Alarm, REQUESTS, Sleepers};
pub use socket_name::SocketName;
pub use writer::{Accepted, MAX_MESSAGE_LENGTH, Prefix, Writer};

const _: () = assert!(cfg!(target_endian = "little"), "the formats are read as the processor's own words");
