//! Sessions with Aeron's Java Cluster, through the C ABI.

#[path = "../support/allocations.rs"]
mod allocations;
#[path = "../support/mod.rs"]
mod support;

mod closing;
mod elections;
mod messages;
mod receipts;
mod refusals;
mod restarts;
mod sessions;
mod silence;
