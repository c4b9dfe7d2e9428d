//! Aeron sources and sinks for any event engine.
//!
//! The product is the C ABI in `include/aeron_connector.h`. This crate's Rust API is internal: it serves the `aconn`
//! tool and the tests, and may change in any release.

#![deny(unsafe_code)]

#[cfg(panic = "abort")]
compile_error!("the library is a guest in its host's process: it needs panic = \"unwind\" to contain a panic");

#[allow(unsafe_code)]
pub mod aeron;
pub mod cluster;
pub mod config;
pub mod deadline;
pub mod error;
pub mod event;
#[allow(unsafe_code)]
pub mod ffi;
mod memory;
pub mod metrics;
#[allow(unsafe_code)]
pub mod os;
pub mod report;
pub mod runtime;
#[allow(unsafe_code)]
pub mod shm;
#[cfg(all(test, feature = "archive"))]
#[allow(unsafe_code)]
mod simulator;
pub mod sink;
pub mod source;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(0xAE70), failure_persistence: None, ..Config::default() }
}
