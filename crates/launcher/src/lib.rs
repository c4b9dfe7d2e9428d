//! Starts Aeron's Java Archive, for the tool and beside a host.
//!
//! `launch` takes the directories over, recovers the recordings, and gives the JVM to run. Our Java classes in that JVM
//! start the Archive, guard its UDP port and end the process when it can no longer serve. The tool becomes that
//! JVM, and `embedded` runs it beside a host.

#![forbid(unsafe_code)]

mod catalogue;
mod checksum;
mod control_stream;
mod embedded;
mod failure;
pub mod host_file;
mod installation;
mod jvm;
mod launch;
mod lock;
mod mark_file;
mod recovery;
mod restore;
mod segment;
mod settings;
mod takeover;

pub use control_stream::has_listener;
pub use embedded::{EmbeddedArchive, driver_of_running_archive};
pub use failure::{Cause, Failure};
pub use installation::{Jar, carry_jar, carry_java};
pub use jvm::Jvm;
pub use launch::{MAIN_CLASS, SECRET_VARIABLE, prepare};
pub use lock::Lock;
pub use restore::is_copy;
pub use settings::{Driver, Removal, Settings};
