//! How far a lane has got with finding `from` and `until` in its recording.

use super::seek::Found;
use aconn_base::config::SourceConfig;
use aconn_base::ids::Position;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Bound {
    From,
    Until,
}

pub(super) struct Bounds {
    /// Each until it has been found.
    from: Option<i64>,
    until: Option<i64>,
    /// Nothing beyond here may be read yet, or at all once both have been found.
    limit: Position,
    /// What the last search gave.
    pub last_found: Option<Found>,
}

impl Bounds {
    pub fn new(config: &SourceConfig, position: Position) -> Self {
        let (from, until) = (config.from.map(|it| it.0), config.until.map(|it| it.0));
        Self { from, until, limit: if from.or(until).is_some() { position } else { Position::MAX }, last_found: None }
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

    /// Whether all that has been looked at lies before `from`.
    pub fn is_before_range(&self) -> bool {
        self.from.is_some() && self.last_found.is_some()
    }

    /// Where `until` was found.
    pub fn end(&self) -> Option<Position> {
        self.limit().filter(|_| self.from.or(self.until).is_none())
    }

    pub fn is_over(&self, reached: Position) -> bool {
        self.end().is_some_and(|end| reached >= end)
    }

    /// `position` is that of `found`, or the lane's if that is further on.
    pub fn take(&mut self, bound: Bound, found: Found, position: Position) {
        (self.limit, self.last_found) = (position, Some(found));
        match (bound, found) {
            (Bound::From, Found::At(_)) if self.until.is_none() => (self.from, self.limit) = (None, Position::MAX),
            (Bound::From, Found::At(_)) => self.from = None,
            (Bound::Until, Found::At(_)) => self.until = None,
            _ => {}
        }
    }
}
