//! Real members of `aconn sequencer`, with its sinks and sources.

mod log;
mod log_checks;
mod member;
mod sink;
mod sink_faults;
mod source;

#[global_allocator]
static ALLOCATOR: support::allocations::Counting = support::allocations::Counting;
