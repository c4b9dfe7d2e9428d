//! Sinks with a `producerId`, against the Archive at its default limits.

#![cfg(feature = "archive")]

#[path = "../support/allocations.rs"]
mod allocations;
#[path = "../support/mod.rs"]
mod support;

mod allocation;
mod fencing;
mod fixture;
mod ids;
mod offers;
mod outages;
mod relay;
mod removals;
mod resuming;
