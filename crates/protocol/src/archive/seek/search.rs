//! What a search of a publication's values is asked, and what it answers.

use crate::archive::message_value::{Seen, ValueFlaw};
use crate::archive::recording::Supplier;
use aconn_base::config::Selection;
use aconn_base::ids::Position;
use std::ops::Range;

pub struct Search {
    /// A frame begins at their start.
    pub positions: Range<Position>,
    /// What is held of `positions`: in order, with no position twice.
    pub spans: Vec<(Supplier, Range<Position>)>,
    pub term_length: i32,
    pub goal: Goal,
    /// `valueOffset`
    pub offset: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    /// The first message whose value reaches this, among values that rise. It reads a few terms at most.
    Bisect(i64),
    /// The same among any values. This and the goals below read from the start, and never beyond a hole.
    FirstReaching(i64),
    /// The same, but only if no message after that one has a lower value than this.
    LastBelow(i64),
    /// The value of the first message, if that comes soon.
    FirstValue,
    /// Counts the whole messages that `selection` contains, leaving out a producer's up to `repeats_through`.
    Count { selection: Selection, repeats_through: Option<i64> },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Found {
    /// The message that was looked for begins here.
    At(Position),
    /// It is not before here. What follows is not held, or not yet.
    NotBefore(Position),
}

impl Found {
    pub fn position(self) -> Position {
        let (Self::At(position) | Self::NotBefore(position)) = self;
        position
    }
}

/// Messages that have been counted together.
#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    /// From the start of the first to the end of the last.
    pub positions: Range<Position>,
    pub count: i64,
    pub lowest_value: i64,
    pub last_value: i64,
}

#[derive(Clone, Debug)]
pub struct Findings {
    pub found: Found,
    pub seen: Seen,
    /// The first that was met. Only `Goal::Bisect` looks for a fall.
    pub flaw: Option<ValueFlaw>,
    /// The reserved value of the last frame that was read, or for `Goal::Count` that of the last whole message.
    pub last_reserved: Option<i64>,
    /// For `Goal::LastBelow`: a message before `found` reaches the value.
    pub is_mixed: bool,
    /// For `Goal::Count`, in order.
    pub blocks: Vec<Block>,
}

impl Findings {
    pub fn of(found: Found) -> Self {
        Self { found, seen: Seen::default(), flaw: None, last_reserved: None, is_mixed: false, blocks: Vec::new() }
    }
}

/// How much must be replayed from the start of a message to have its value. Fragments' headers never double a length.
pub(super) fn probe_length(offset: Option<usize>) -> i64 {
    4096 + 2 * offset.unwrap_or(0) as i64
}
