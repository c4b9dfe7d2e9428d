//! Aeron's C media driver, in this process.

mod cycle;
mod directory;
mod embedded;
mod environment;
mod hooks;
mod linking;
mod logs;
mod occupant;
mod pinning;
mod queues;
mod resolver;
mod resources;
mod running;
mod settings;
mod sleep;
mod storage;
#[cfg(test)]
mod tests;
mod text;
mod transport;
mod untethered;
mod views;
mod waking;
mod zeroing;

pub use directory::canonical;
pub use embedded::EmbeddedDriver;
pub use occupant::{Occupant, check_vacant};
pub use running::default_directory;

use rusteron_media_driver::bindings as sys;
