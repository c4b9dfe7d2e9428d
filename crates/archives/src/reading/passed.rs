//! A recording and position say nothing of the publications before them. What those gain later is a GAP. Before a producer's
//! next life is read, a lane looks up the last value of each earlier one, which shows what that life repeats and whether one between them has gone.

use super::values::earlier_lives;
use super::{Loss, Reading};
use crate::holdings::{Holdings, Publication};
use crate::identity::PublicationId;
use aconn_base::ids::{Position, RecordingId};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

#[derive(Debug, Default)]
pub(super) struct Passed {
    /// That of the checkpoint, if the source began at a position.
    pub recording_id: Option<RecordingId>,
    /// Those whose last values are yet to be looked up. Their last messages end no later than this.
    pub ends: BTreeMap<PublicationId, Position>,
    /// The earlier publications, of any publisher, that a GAP has been given for.
    pub doubted: BTreeSet<PublicationId>,
}

impl Reading {
    /// `publication` lies before the checkpoint, and has turned up or grown since the start.
    pub(super) fn doubt_passed(&mut self, publication: &Publication) {
        let piece = publication.pieces().first().filter(|_| self.passed.recording_id.is_some());
        if let Some(piece) = piece.filter(|_| self.passed.doubted.insert(publication.id)) {
            self.lose(Loss::Overlapped(piece.recording.id));
        }
    }

    /// A life before `id` whose last value is needed for `join`, and where to look for its last whole message.
    pub fn life_to_look_up(&self, holdings: &Holdings, id: PublicationId) -> Option<(PublicationId, Range<Position>)> {
        let (life, end) = earlier_lives(holdings, id).find_map(|life| Some((life, *self.passed.ends.get(&life)?)))?;
        Some((life, last_term(holdings.publication(life), end)))
    }

    /// What was found where `life_to_look_up` said, for the lane of `id`. With no value it goes on to the term before.
    pub fn take_looked_up(&mut self, holdings: &Holdings, id: PublicationId, value: Option<i64>) {
        let Some((life, searched)) = self.life_to_look_up(holdings, id) else { return };
        let publication = holdings.publication(life);
        if value.is_none() && !searched.is_empty() && searched.start > publication.published_from() {
            self.passed.ends.insert(life, searched.start);
            return;
        }
        self.passed.ends.remove(&life);
        self.values.note(holdings, life, searched.end, value);
        // Values that are missing otherwise lay before the checkpoint, or in what that life has gained since.
        let has_grown = publication.end() > searched.end;
        if has_grown || !self.may_follow_a_lost_life(holdings, holdings.publication(id)) {
            self.values.note(holdings, life, searched.end, None);
        }
    }

    /// Whether a recording may have come and gone between the checkpoint's and the first of `life`.
    fn may_follow_a_lost_life(&self, holdings: &Holdings, life: &Publication) -> bool {
        let Some(first) = self.passed.recording_id.map(RecordingId::next) else { return false };
        let between = first..life.recording_id().unwrap_or(first).max(first);
        (holdings.catalogues[0].entries.range(between.clone()).count() as i64) < between.end.0 - between.start.0
    }
}

/// What is held of the term that ends at or after `end`, up to there. It is empty if the byte before `end` is not held.
fn last_term(life: &Publication, end: Position) -> Range<Position> {
    let holders = life.pieces().iter().filter(|piece| piece.positions().contains(&(end - 1)));
    let starts = holders.map(|piece| piece.recording.term_start(end - 1).max(piece.recording.start_position));
    starts.min().unwrap_or(end)..end
}
