//! What a sink has promised, and what its results are judged by.

use super::troubles::Troubles;
use crate::framework::Millis;
use crate::sinks::scene::Scene;

/// Where a flush promises that messages have got to.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Read,
    Recorded { archives: usize, needed: usize },
}

/// What a sink's configuration promises.
#[derive(Clone, Copy)]
pub struct Promise {
    pub goal: Goal,
    pub reconnects: bool,
    pub is_shared: bool,
    pub is_producer: bool,
    /// A cluster's ingress has a new publication for each leader, whether or not it reconnects.
    pub is_ingress: bool,
}

/// All that a verdict is based on.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub scene: &'a Scene,
    pub promise: Promise,
    pub troubles: &'a Troubles,
    /// A trouble that was over before then is no longer felt.
    pub felt_since: Millis,
    /// Nor does one explain anything alone if the sink has worked since. It is never before `felt_since`.
    pub since: Millis,
}
