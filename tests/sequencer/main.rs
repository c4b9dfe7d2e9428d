//! Real members of `aconn sequencer`, with its sinks and sources.

mod member;

#[global_allocator]
static ALLOCATOR: support::allocations::Counting = support::allocations::Counting;
