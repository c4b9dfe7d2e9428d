//! The conductor's half of a sink with `sequencer`.
//!
//! The host writes to a `Backlog`, just as it would to a publication. `exchange` sends that on in batches, and again
//! until they are acknowledged, through a `session` with whichever member leads. `role` joins the two.

mod exchange;
mod fault;
mod role;
mod session;

pub(super) use role::SequencerRole;
