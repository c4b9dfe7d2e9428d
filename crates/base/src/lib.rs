//! What every other crate builds on: configuration, ids, errors, events, metrics, the log and calls to the operating
//! system. Nothing here knows Aeron's formats.

#![deny(unsafe_code)]

#[cfg(panic = "abort")]
compile_error!("the library is a guest in its host's process: it needs panic = \"unwind\" to contain a panic");

pub mod config;
pub mod deadline;
pub mod error;
pub mod event;
pub mod ids;
#[allow(unsafe_code)]
pub mod logging;
pub mod memory;
pub mod metrics;
#[allow(unsafe_code)]
pub mod os;
pub mod report;
mod sync;
mod text;
