//! `from`, `until`, `last` and `order: VALUE`, on real Archives, through the C ABI and the tool.

mod fixture;
mod following;
mod merging;
mod oracle;
mod refusals;
mod removals;
mod tool;

#[global_allocator]
static ALLOCATOR: support::allocations::Counting = support::allocations::Counting;
