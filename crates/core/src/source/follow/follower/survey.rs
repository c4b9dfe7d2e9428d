//! Searches that belong to no lane: those that place `last`, and those that give each publication's first value.

use super::outputs::Outputs;
use crate::source::follow::exchange::{ArchiveIndex, LaneAction};
use crate::source::token::Slot;
use aconn_archives::watched::{Entry, View};
use aconn_base::ids::Position;
use aconn_protocol::archive::{Findings, Goal, ReplayFault, Search, Supplier};
use std::ops::Range;
use std::time::{Duration, Instant};

/// Its searches are made as those of a lane in this slot, which the host never hears of.
pub(super) const SURVEY_SLOT: Slot = Slot(usize::MAX);
const TURN_PAUSE: Duration = Duration::from_millis(20);

pub(super) type Answer = Result<Findings, (Supplier, ReplayFault)>;

/// A search of what `copies` hold of `positions`. Where several hold the same, the first is used.
pub(super) fn search_in(copies: &[&Entry], positions: Range<Position>, goal: Goal, offset: Option<usize>) -> Search {
    let mut held = Vec::from_iter(copies.iter().flat_map(|copy| copy.held().map(|range| (copy.supplier(), range))));
    held.sort_by_key(|(_, range)| range.start.max(positions.start));
    let (mut spans, mut covered) = (Vec::new(), positions.start);
    for (supplier, range) in held {
        let span = range.start.max(covered)..range.end.min(positions.end);
        if !span.is_empty() {
            covered = span.end;
            spans.push((supplier, span));
        }
    }
    let term_length = copies.first().map_or(1, |copy| copy.recording.term_length);
    Search { positions, spans, term_length, goal, offset }
}

#[derive(Default)]
pub(super) struct Survey {
    /// The Archives of the search that is under way.
    archives: Option<Vec<ArchiveIndex>>,
    /// It is waiting for its turn until then.
    retry_at: Option<Instant>,
    answer: Option<Answer>,
}

impl Survey {
    pub fn take(&mut self, answer: Option<Answer>) {
        self.answer = answer.or(self.answer.take());
    }

    /// Ask the same again until it answers.
    pub fn ask(
        &mut self,
        view: View,
        search: impl FnOnce() -> Search,
        now: Instant,
        out: &mut Outputs,
    ) -> Option<Answer> {
        let is_under_way = |archives: &Vec<_>| archives.iter().all(|&archive| view.holdings.is_answering(archive));
        match self.answer.take() {
            _ if !self.archives.as_ref().is_some_and(is_under_way) => {
                let search = search();
                self.archives = Some(search.spans.iter().map(|(supplier, _)| supplier.archive).collect());
                self.retry_at = None;
                out.act(SURVEY_SLOT, LaneAction::Seek(search));
                out.wake_at(now);
            }
            Some(Err((_, ReplayFault::NoTurn | ReplayFault::Closing))) => self.retry_at = Some(now + TURN_PAUSE),
            Some(answer) => {
                *self = Self::default();
                out.act(SURVEY_SLOT, LaneAction::Stop);
                return Some(answer);
            }
            None if self.retry_at.take_if(|time| now >= *time).is_some() => {
                out.act(SURVEY_SLOT, LaneAction::RetrySeek);
                out.wake_at(now);
            }
            None => {}
        }
        self.retry_at.into_iter().for_each(|time| out.wake_at(time));
        None
    }
}
