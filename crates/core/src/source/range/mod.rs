//! What ranges and `order: VALUE` need that knows nothing of lanes.

pub(super) mod merge;
pub(super) mod suitability;
pub(super) mod tournament;
