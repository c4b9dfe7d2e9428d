//! Sessions with Aeron's Java Cluster, through the C ABI.

mod closing;
mod elections;
mod messages;
mod receipts;
mod refusals;
mod restarts;
mod sessions;
mod silence;

#[global_allocator]
static ALLOCATOR: support::allocations::Counting = support::allocations::Counting;
