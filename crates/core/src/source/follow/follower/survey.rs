//! Searches that belong to no lane: those that place `last`, and those that give each publication's first value.

use super::outputs::Outputs;
use crate::source::follow::exchange::{ArchiveIndex, LaneAction};
use crate::source::token::Slot;
use aconn_archives::watched::View;

use aconn_protocol::archive::{Findings, ReplayFault, Search, Supplier};

use std::time::{Duration, Instant};

/// Its searches are made as those of a lane in this slot, which the host never hears of.
pub(super) const SURVEY_SLOT: Slot = Slot(usize::MAX);
const TURN_PAUSE: Duration = Duration::from_millis(20);

pub(super) type Answer = Result<Findings, (Supplier, ReplayFault)>;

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
