//! What a range of values, `last` and `order: VALUE` ask of a reading.

use super::values::{earlier_lives, sequence_of};
use super::{Loss, Reading, Start};
use crate::holdings::Holdings;
use crate::identity::{PublicationId, Rank};
use crate::selection::Placement;
use aconn_base::config::Selection;
use aconn_base::ids::Position;
use aconn_protocol::archive::ValueMark;
use std::ops::RangeBounds;

impl Start {
    /// Each publication is due from its first recorded byte, so that its lane meets whatever has been removed.
    pub(super) fn with_values(holdings: &Holdings, selection: &Selection) -> Self {
        let mut start = Self::afresh(holdings, Rank::default(), Vec::new());
        for gone in holdings.in_order().into_iter().filter(|publication| publication.pieces().is_empty()) {
            if !gone.has_bytes() || holdings.placement(gone, selection) == Placement::Before {
                start.take_as_read(holdings, gone.id(), gone.end());
            }
        }
        if holdings.may_have_compacted(selection) {
            start.lose(Loss::Removed);
        }
        start
    }

    pub(super) fn with_tail(holdings: &Holdings, starts: &[(PublicationId, Position)]) -> Self {
        let mut start = Self::afresh(holdings, Rank::default(), Vec::new());
        for &(id, position) in starts {
            let publication = holdings.publication(id);
            match position >= publication.end() && !publication.is_active() {
                true => start.take_as_read(holdings, id, position),
                false if position <= publication.recorded_from() => {}
                false => start.reading.memory.begin_at(holdings, id, position),
            }
        }
        start
    }
}

impl Reading {
    /// A lane is about to pass over messages that reach `until`, to get to others that do not. The token then holds only for
    /// ranges that end no later.
    pub fn note_filtered_from(&mut self, until: i64) {
        let filtered_from = &mut self.memory.history_mut().filtered_from;
        *filtered_from = Some(filtered_from.map_or(until, |earlier| earlier.min(until)));
    }

    /// A merge begins publications in the order of their values. Call this before any more of them can finish.
    pub fn note_merge(&mut self) {
        self.memory.unmerged_from = self.unread.keys().next().map(|order| order.rank);
    }

    /// Whether `later` goes on with the sequence of values that `earlier` is a life of. With `order: VALUE`, nothing else
    /// makes one publication wait for another.
    pub fn continues(&self, holdings: &Holdings, later: PublicationId, earlier: PublicationId) -> bool {
        let life = holdings.publication(earlier);
        let is_in_sequence = |key| sequence_of(holdings, later).is_some_and(|it| it.contains(&(key, life.order())));
        life.order() < holdings.publication(later).order()
            && life.producer().is_some_and(is_in_sequence)
            && !self.is_superseded(holdings, earlier)
    }

    /// Whether an Archive has or had a life before `id` that joins on at `delivered`. A range can leave such a life unread.
    fn has_life_after(&self, holdings: &Holdings, id: PublicationId, delivered: i64) -> bool {
        let mut lives = earlier_lives(holdings, id).map(|id| holdings.publication(id));
        lives.any(|life| life.has_bytes() && life.producer.and_then(|it| it.after) >= Some(delivered))
    }

    /// Whether it does not matter that the values before the life `id`, from above `delivered`, up to `after`, have not been read.
    pub fn are_outside_range(
        &self,
        holdings: &Holdings,
        id: PublicationId,
        selection: &Selection,
        delivered: i64,
        after: i64,
    ) -> bool {
        let is_of_numbers = holdings.publication(id).value_mark(selection) == Some(ValueMark::Producer);
        let is_before = selection.from.is_some_and(|from| from.value > after);
        let is_after = selection.until.is_some_and(|until| until.value <= delivered.saturating_add(1));
        // The lane of such a life has seen for itself that it lies beyond the range, or has reported what it lacks.
        let was_left_unread = || selection.is_range() && self.has_life_after(holdings, id, delivered);
        (is_of_numbers && (is_before || is_after)) || was_left_unread()
    }
}
