//! What operators and ordinary deployments do to the library, seen through its C ABI, at Aeron's default limits.

#![cfg(feature = "archive")]

#[allow(dead_code)]
#[path = "../faults/isolation.rs"]
mod isolation;
#[allow(dead_code)]
#[path = "../faults/streams.rs"]
mod streams;
#[path = "../support/mod.rs"]
mod support;

mod archive_outage;
mod damaged_files;
mod driver_defaults;
mod fixture;
mod holes;
mod removed_data;
mod rewritten_data;
mod stale_checkpoints;
