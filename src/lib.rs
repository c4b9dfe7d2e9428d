//! The inside of aeron-connector: all that its C ABI, its Rust and Python packages and its tool share.
//!
//! Nothing here is promised. Rust hosts use the package `aeron-connector`, in `rust/`.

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
#[cfg(feature = "c-abi")]
#[allow(unsafe_code)]
pub mod ffi;
#[allow(unsafe_code)]
pub mod logging;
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
#[cfg(feature = "tool")]
pub mod tool;

/// Property tests draw the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(0xAE70), failure_persistence: None, ..Config::default() }
}
