//! Many publishers and checkpoint tokens, seen through the C ABI, against the Archive at its default limits.

#![cfg(feature = "archive")]

#[path = "../support/allocations.rs"]
mod allocations;
#[path = "../support/mod.rs"]
mod support;

mod allocation;
mod batches;
mod fixture;
mod lanes;
mod other_archives;
mod refusals;
mod removals;
mod restarts;
mod samples;
mod waiting;
