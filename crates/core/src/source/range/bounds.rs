//! How far a lane has got with finding where its first and last messages are: by `from` and `until`, and by the values
//! that an earlier life of its producer has given.

use aconn_archives::watched::View;
use aconn_base::config::{Selection, SourceConfig};
use aconn_base::ids::Position;
use aconn_protocol::archive::{Findings, Found, Seen, ValueMark};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::source) enum Bound {
    From,
    Until,
    /// The value of the message before a checkpoint, which is where its producer's next life joins on.
    LastValue,
}

pub(in crate::source) struct Bounds {
    /// Each until it has been found.
    from: Option<i64>,
    until: Option<i64>,
    /// Nothing beyond here may be read yet, or at all once both have been found.
    limit: Position,
    /// A search has given an answer.
    has_searched: bool,
    /// `from` has been raised above the values that another life has given, and has not been found.
    is_dropping: bool,
    /// `from`, while a producer's values are dropped that are not those of the range.
    later_from: Option<i64>,
    /// The values of the range that the searches have come across.
    pub seen: Seen,
}

impl Bounds {
    pub fn new(config: &SourceConfig, position: Position) -> Self {
        let (from, until) = (config.from.map(|it| it.value), config.until.map(|it| it.value));
        let limit = if from.or(until).is_some() { position } else { Position::MAX };
        Self { from, until, limit, has_searched: false, is_dropping: false, later_from: None, seen: Seen::default() }
    }

    /// A lane at `position` is to pass over the messages whose values are no greater than `value`. It `is_same_search` if the
    /// range is of its producer's values too.
    pub fn drop_through(&mut self, value: i64, position: Position, is_same_search: bool) {
        if !is_same_search && !self.is_dropping {
            self.later_from = self.from.take();
        }
        self.is_dropping = true;
        (self.from, self.limit, self.has_searched) = (self.from.max(Some(value.saturating_add(1))), position, false);
    }

    /// None if the lane may read on without end.
    pub fn limit(&self) -> Option<Position> {
        Some(self.limit).filter(|&limit| limit < Position::MAX)
    }

    /// What must be looked for before a lane at `reached` reads on, and its value.
    pub fn pending(&self, reached: Position) -> Option<(Bound, i64)> {
        let until = self.until.filter(|_| reached >= self.limit).map(|value| (Bound::Until, value));
        self.from.map(|value| (Bound::From, value)).or(until)
    }

    /// Whether what follows may still repeat what another life has given.
    pub fn is_dropping(&self) -> bool {
        self.is_dropping
    }

    pub fn has_searched(&self) -> bool {
        self.has_searched
    }

    /// Whether all that has been looked at lies before the first message.
    pub fn is_before_range(&self) -> bool {
        self.from.is_some() && self.has_searched
    }

    /// Where `until` was found.
    pub fn end(&self) -> Option<Position> {
        self.limit().filter(|_| self.from.or(self.until).is_none())
    }

    pub fn is_over(&self, reached: Position) -> bool {
        self.end().is_some_and(|end| reached >= end)
    }

    /// Nothing from `position` on is within the range.
    pub fn close(&mut self, position: Position) {
        (self.from, self.later_from, self.until, self.limit) = (None, None, None, position);
    }

    /// `position` is that of `found`, or the lane's if that is further on.
    pub fn take(&mut self, bound: Bound, found: Found, position: Position) {
        (self.limit, self.has_searched) = (position, true);
        self.is_dropping &= !matches!((bound, found), (Bound::From, Found::At(_)));
        match (bound, found) {
            (Bound::From, Found::At(_)) if self.later_from.is_some() => {
                (self.from, self.has_searched) = (self.later_from.take(), false)
            }
            (Bound::From, Found::At(_)) if self.until.is_none() => (self.from, self.limit) = (None, Position::MAX),
            (Bound::From, Found::At(_)) => self.from = None,
            (Bound::Until, Found::At(_)) => self.until = None,
            _ => {}
        }
    }

    /// A producer never gives a number twice. So if the first that is held is `from` itself, the range begins there.
    pub fn start_beyond_hole(
        &self,
        view: View,
        selection: &Selection,
        reached: Position,
        bound: Bound,
        findings: &Findings,
    ) -> Option<Position> {
        let is_at_hole = bound == Bound::From && findings.found == Found::NotBefore(reached);
        let has_numbers = view.publication.value_mark(selection) == Some(ValueMark::Producer);
        let begins_with_from = findings.seen.count > 0 && findings.seen.lowest == selection.from?.value;
        let is_start = is_at_hole && has_numbers && begins_with_from && !self.is_dropping();
        view.next_held(reached).filter(|_| is_start)
    }
}
