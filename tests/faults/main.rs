//! Faults: what handles do when a driver, an Archive, a peer or the host itself fails.

#[path = "../support/mod.rs"]
mod support;

mod accounting;
mod archive_loss;
mod closing;
mod directories;
mod driver_loss;
mod gaps;
mod harness;
mod isolation;
mod leaks;
mod max_position;
mod pauses;
mod receipts;
mod relay;
mod streams;
