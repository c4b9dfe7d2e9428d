//! The time of a run.

/// Virtual time, in milliseconds since the run began, or a length of it. Only a host's clock counts from the epoch.
pub type Millis = i64;
