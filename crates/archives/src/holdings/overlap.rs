//! Whether two publications were open at the same time.

use super::{Piece, Publication};
use crate::mark::Overlap;
use aconn_base::ids::Position;
use aconn_protocol::Recording;
use std::ops::Range;

/// Two sinks that are created at once, so that neither sees the other, are first recorded within this time.
pub(crate) const RACE_MILLIS: u64 = 2000;

impl Publication {
    /// Its positions that are shown to have been published after `later` began. A killed publisher has none, however
    /// long its recording stayed active. Without a mark nothing shows it, since a copy's stop time is that of the copying.
    pub(crate) fn beside(&self, later: &Self) -> Option<Range<Position>> {
        let is_same_producer = self.producer().is_some() && self.producer() == later.producer();
        let start = match self.overlap(later).filter(|_| !is_same_producer)? {
            Overlap::From(position) => position,
            _ => self.recorded_from(),
        };
        Some(start..self.end()).filter(|range| !range.is_empty())
    }

    /// What the mark of `later` says of it, if that and their recordings show it to have been active as `later` began.
    pub(crate) fn overlap(&self, later: &Self) -> Option<Overlap> {
        let pairs = || {
            let pairs = self.pieces.iter().flat_map(|ours| later.pieces_on(ours.archive).map(move |its| (ours, its)));
            pairs.map(|(ours, theirs)| (&ours.recording, &theirs.recording))
        };
        let overlaps =
            |(ours, theirs): (&Recording, &Recording)| ours.is_active() || ours.stop_time > Some(theirs.start_time);
        // Times cannot refute a mark if the clock was set back while either was recorded.
        let was_set_back = |it: &Recording| it.stop_time.is_some_and(|stop| stop < it.start_time);
        let may_overlap =
            |pair: (&Recording, &Recording)| overlaps(pair) || was_set_back(pair.0) || was_set_back(pair.1);
        let mark = later.mark.as_ref()?;
        let has_same_recorder = self.mark.as_ref().is_some_and(|own| own.has_recorder_of(mark));
        // A copy of what was recorded elsewhere has an id that is out of step with its start time. So has that of one which
        // was still empty when the other was first copied, but their marks can show that one Archive recorded both.
        let began_together = |(ours, theirs): (&Recording, &Recording)| {
            let lead = theirs.start_time.0.saturating_sub(ours.start_time.0);
            let is_in_step = lead == 0 || (lead > 0) == (ours.id < theirs.id);
            lead.unsigned_abs() < RACE_MILLIS && (is_in_step || has_same_recorder)
        };
        // What is copied back later is in step again, so only the first that each has on an Archive counts.
        let is_first = |publication: &Self, recording: &Recording| {
            let mut firsts = publication.pieces.chunk_by(|one, next| one.archive == next.archive);
            firsts.any(|pieces| pieces[0].recording == *recording)
        };
        let has_raced = |pair @ (ours, theirs): (&Recording, &Recording)| {
            may_overlap(pair) && began_together(pair) && is_first(self, ours) && is_first(later, theirs)
        };
        let overlap = mark.overlap(self.id, self.rank);
        let is_shown = match overlap {
            Overlap::From(_) => pairs().next().is_none() || pairs().any(may_overlap),
            Overlap::Crowded => pairs().any(may_overlap),
            Overlap::Unseen => pairs().any(has_raced),
            Overlap::None => false,
        };
        is_shown.then_some(overlap)
    }

    /// Whether the two may have begun at once on one Archive, which has since removed the recording of either.
    pub(crate) fn may_have_raced(&self, later: &Self) -> bool {
        let is_unseen = later.mark.as_ref().is_some_and(|mark| mark.overlap(self.id, self.rank) == Overlap::Unseen);
        let shares_an_archive = self.places().any(|(ours, _)| later.places().any(|(theirs, _)| ours == theirs));
        let is_removed = self.pieces.is_empty() || later.pieces.is_empty();
        is_unseen && is_removed && shares_an_archive && self.rank.number().abs_diff(later.rank.number()) < RACE_MILLIS
    }

    /// Whether it is shown to have been open from before `later` began until after that had ended.
    pub(crate) fn encloses(&self, later: &Self) -> bool {
        let stop_time =
            |publication: &Self, archive| publication.pieces_on(archive).filter_map(|it| it.recording.stop_time).max();
        let has_outlasted = |piece: &Piece| {
            piece.recording.stop_time >= Some(piece.recording.start_time)
                && !piece.recording.is_active()
                && stop_time(self, piece.archive) > piece.recording.stop_time
        };
        self.overlap(later).is_some() && later.pieces.iter().any(has_outlasted)
    }
}
