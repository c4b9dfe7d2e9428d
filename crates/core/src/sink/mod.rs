//! A sink: publishes messages, and accounts for each one that it accepts.
//!
//! `handle` is the host's half, and `role` the conductor's. They share a `ledger` for each publication. What sets a
//! producer, a stamper and a Cluster's ingress apart from a plain sink is in `kind`. With the key `sequencer` the
//! conductor's half is `sequencer`, in the place of `role`.

mod advice;
mod bell;
mod callers;
mod claim;
mod clock;
mod coverage;
mod flush;
mod handle;
mod handoff;
mod kind;
mod ledger;
mod losses;
mod offer;
mod outage;
mod policy;
mod producer;
mod receipts;
mod recorded_channel;
mod recorder;
mod recorders;
mod recording_wait;
mod refusal;
mod role;
mod sequence;
mod sequenced_offer;
mod sequencer;
mod stamped_offer;
mod survey;

pub use callers::OfferState;
pub use handle::Sink;
pub(crate) use handoff::Handoff;
pub use offer::Obstacle;
pub use receipts::Receipts;
