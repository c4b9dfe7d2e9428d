//! The one model of what a set of Archives holds. Sources, sinks and every command of the tool ask it.
//!
//! `Holdings` turns catalogues into publications. `Reading` says which of those a source has yet to read, and keeps
//! what its `Token` must hold. `purge` and `replicate` plan the commands of those names, and `checkpoint` measures a
//! checkpoint. `watched` adds what a running source sees happen to the recordings. Nothing here does I/O or reads
//! a clock.

#![forbid(unsafe_code)]

mod bytes;
pub mod checkpoint;
mod holdings;
mod identity;
pub mod log_token;
pub mod mark;
pub mod purge;
mod ranges;
mod reading;
pub mod replicate;
mod selection;
mod tail;
pub mod token;
mod trace;
pub mod watched;

pub use holdings::{Absence, Holdings, Listed, Next, Order, Piece, Publication, Scope};
pub use identity::{ByPublication, PublicationId, Rank};
pub use reading::{Join, Loss, Options, Origin, Reading, Refusal, Start};
pub use selection::Placement;
pub use tail::{Question, Tail};
pub use trace::is_tombstone;
