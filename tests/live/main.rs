//! LIVE sources and sinks on real media drivers, with nothing going wrong.

mod allocation;
mod delivery;
mod doorbell;
mod drivers;
mod interop;
mod lending;
mod offers;
mod pinning;
mod sessions;
mod waking;
mod zeroing;

#[global_allocator]
static ALLOCATOR: support::allocations::Counting = support::allocations::Counting;
