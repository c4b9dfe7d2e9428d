//! Real members of `aconn sequencer`, with its sinks and sources.

mod log;
mod log_checks;
mod member;
mod member_alone;
mod member_clients;
mod member_fixture;
mod member_quorum;
mod member_recipes;
mod member_retention;
mod member_rule;
mod sink;
mod sink_faults;
mod source;

#[global_allocator]
static ALLOCATOR: support::allocations::Counting = support::allocations::Counting;
