//! Sinks with a `producerId`, against the Archive at its default limits.

mod allocation;
mod fencing;
mod fixture;
mod ids;
mod offers;
mod outages;
mod relay;
mod removals;
mod resuming;

#[global_allocator]
static ALLOCATOR: support::allocations::Counting = support::allocations::Counting;
