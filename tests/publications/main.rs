//! Where tokens, `archives`, `producerId`, `replicate` and `purge` meet, on real Archives, through the C ABI and the tool.

mod aliases;
mod clocks;
mod consumer;
mod copies;
mod crowds;
mod fixture;
mod outages;
mod overlaps;
mod producers;
mod ranges;
mod removals;
mod restores;
mod stored;

#[global_allocator]
static ALLOCATOR: support::allocations::Counting = support::allocations::Counting;
