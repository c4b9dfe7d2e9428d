//! Many publishers and checkpoint tokens, seen through the C ABI, against the Archive at its default limits.

mod allocation;
mod batches;
mod idle;
mod lanes;
mod other_archives;
mod refusals;
mod removals;
mod restarts;
mod samples;
mod waiting;

#[global_allocator]
static ALLOCATOR: support::allocations::Counting = support::allocations::Counting;
