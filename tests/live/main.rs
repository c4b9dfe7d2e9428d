//! LIVE sources and sinks on real media drivers, with nothing going wrong.

#[path = "../support/allocations.rs"]
mod allocations;
#[path = "../faults/isolation.rs"]
mod isolation;
#[allow(dead_code)]
#[path = "../faults/streams.rs"]
mod streams;
#[path = "../support/mod.rs"]
mod support;

mod allocation;
mod delivery;
mod drivers;
mod interop;
mod lending;
mod offers;
mod pinning;
mod sessions;
mod waking;
mod zeroing;
