//! What ranges and `order: VALUE` need that does not depend on how a lane is read.

pub(super) mod bounds;
pub(super) mod merge;
pub(super) mod schedule;
pub(super) mod suitability;
pub(super) mod tournament;
