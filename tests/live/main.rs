//! LIVE sources and sinks on real media drivers, with nothing going wrong.

#[path = "../support/mod.rs"]
mod support;

mod allocation;
mod delivery;
mod drivers;
mod interop;
mod lending;
mod offers;
mod sessions;
