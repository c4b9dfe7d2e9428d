//! Faults: what handles do when a driver, an Archive, a peer or the host itself fails.

mod accounting;
mod archive_loss;
mod closing;
mod directories;
mod driver_loss;
mod gaps;
mod harness;
mod leaks;
mod max_position;
mod pauses;
mod receipts;
