//! What the catalogues show of a publication's values, with none of its messages read.

use crate::holdings::{Holdings, Order, Piece, Publication};
use crate::identity::Rank;
use aconn_base::config::Selection;
use aconn_base::ids::SessionId;
use aconn_protocol::archive::ValueMark;
use std::ops::Bound::{Excluded, Included};

const YEAR_NANOS: i64 = 365 * 86_400 * 1_000_000_000;

/// Where a publication's values lie, as seen from a range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    Before,
    /// Nothing shows that they lie outside it.
    Within,
    After,
}

pub(crate) fn nanos(rank: Rank) -> i64 {
    rank.number().saturating_mul(1_000_000)
}

impl Publication {
    /// What its values are, if a mark says so of all its messages. No mark speaks of a number in the payload.
    pub fn value_mark(&self, selection: &Selection) -> Option<ValueMark> {
        let is_foreign = |piece: &Piece| piece.has_other_session || piece.recording.session_id != self.session_id;
        if selection.offset.is_some() || self.pieces.iter().any(is_foreign) {
            return None;
        }
        let traced = || self.had_times.then_some(ValueMark::Times).or(self.producer.map(|_| ValueMark::Producer));
        self.pieces.iter().find_map(|piece| ValueMark::of_recording(&piece.recording)).or_else(traced)
    }

    /// Whether it may be searched, and what lies before a value that is too low cannot matter.
    pub fn has_rising_values(&self, selection: &Selection) -> bool {
        selection.values_rise || matches!(self.value_mark(selection), Some(ValueMark::Times | ValueMark::Producer))
    }

    /// Decides between equal values of two publications. It is the same for every source, on any Archive.
    pub fn precedence(&self) -> (Rank, SessionId) {
        (self.order().rank, self.session_id)
    }

    /// In nanoseconds since the epoch, a time before which none of it was recorded.
    pub fn began(&self) -> i64 {
        nanos(self.pieces.iter().map(|piece| Rank::new(piece.recording.start_time.0)).fold(self.rank, Rank::min))
    }

    /// The same for a time before which all of it was. None while it goes on, or if nothing shows that.
    pub fn ended(&self) -> Option<i64> {
        // A copy stops only when it has been copied.
        let end = self.end();
        let held = self.pieces.iter().filter(|piece| piece.end == end).filter_map(Piece::ended).min();
        held.or(self.traced_end).filter(|_| !self.is_active()).map(nanos)
    }

    /// By when it was recorded, for a range of times.
    pub fn placement_by_clock(&self, selection: &Selection) -> Placement {
        let ended = self.ended();
        match (selection.from, selection.until) {
            (Some(from), _) if ended.is_some_and(|ended| ended <= from.value) => Placement::Before,
            (_, Some(until)) if until.value <= self.began() => Placement::After,
            _ => Placement::Within,
        }
    }
}

impl Holdings {
    /// Where the values lie that `publication` has or had. It decides only whether what is gone is missed: clocks can be
    /// wrong, so what is held is always looked at.
    pub fn placement(&self, publication: &Publication, selection: &Selection) -> Placement {
        match (publication.value_mark(selection), publication.placement_by_clock(selection)) {
            (Some(ValueMark::Times), by_clock) => by_clock,
            (Some(ValueMark::Producer), _) if !selection.has_time_bound() => self.place_life(publication, selection),
            // A host's own times may be of long before they were recorded, as when it loads a history.
            (_, Placement::Before) if self.begins_at_a_time(selection) => Placement::Before,
            _ => Placement::Within,
        }
    }

    /// Whether the range is of times. Ids and hashes can be as large as times, and would seem to be later than all that has
    /// been removed. So a plain number counts only up to a year beyond the latest that is known of the stream.
    fn begins_at_a_time(&self, selection: &Selection) -> bool {
        let from = selection.from.map_or(i64::MIN, |from| from.value);
        let is_near = |it: &Publication| from < it.ended().unwrap_or(it.began()).saturating_add(YEAR_NANOS);
        selection.values_are_times
            || selection.has_time_bound()
            || (selection.is_of_times() && self.listed().any(is_near))
    }

    /// A life's values lie above its `aconn-after`, and the next life sends again any above its own.
    fn place_life(&self, life: &Publication, selection: &Selection) -> Placement {
        let Some(producer) = life.producer else { return Placement::Within };
        let later = (Excluded((producer.key, life.order())), Included((producer.key, Order::LAST)));
        let last = self.lives.range(later).next().and_then(|(_, &id)| self.publication(id).producer?.after);
        let first = producer.after.map(|after| after.saturating_add(1));
        match (selection.from, selection.until) {
            (Some(from), _) if last.is_some_and(|last| last < from.value) => Placement::Before,
            (_, Some(until)) if first.is_some_and(|first| until.value <= first) => Placement::After,
            _ => Placement::Within,
        }
    }

    /// Whether any publication began before this time.
    pub fn has_begun_before(&self, nanos: i64) -> bool {
        self.listed().any(|publication| publication.began() < nanos)
    }

    /// Whether no other publication has had any bytes.
    pub fn is_alone(&self, publication: &Publication) -> bool {
        self.listed().all(|other| other.id() == publication.id() || !other.has_bytes())
    }

    /// Whether one of the removed recordings that the traces no longer name may have had a value of the range.
    pub(crate) fn may_have_compacted(&self, selection: &Selection) -> bool {
        let Some(compacted_rank) = self.compacted_rank() else { return false };
        let from = selection.from.map_or(i64::MIN, |from| from.value);
        // Where only producers are left, those that went are taken to be their earlier lives.
        let follows_earlier_lives = || {
            let first_lives = self.listed().map(|life| {
                let (_, &id) = self.lives.range((life.producer()?, Order::default())..).next()?;
                Some(self.publication(id).producer?.after)
            });
            selection.offset.is_none() && first_lives.into_iter().all(|after| after.is_some_and(|it| it < Some(from)))
        };
        // An Archive with a longer retention may still reach back to the start of the range.
        self.catalogues.iter().all(|catalogue| match catalogue.compacted {
            Some(compacted) if self.begins_at_a_time(selection) => from < nanos(compacted.ended),
            Some(_) => !follows_earlier_lives(),
            None => !catalogue.entries.values().any(|entry| entry.rank <= compacted_rank),
        })
    }
}
