//! A lane that looks for `from` or `until` in its recording.

use super::{Lane, RETRY_PAUSE, State};
use crate::source::follow::bounds::Bound;
use crate::source::follow::context::Context;
use crate::source::follow::fault::FollowFault;
use crate::source::follow::notifier::LaneNotice;
use crate::source::follow::progress::Positions;
use crate::source::follow::seek::{Found, Seek, Span};
use aconn_protocol::Outcome;
use aconn_protocol::archive::ReplayFault;
use std::time::Duration;

impl Lane {
    pub(super) fn start_seek(&self, cx: &mut Context, bound: Bound, target: i64, positions: Positions) -> State {
        let (entry, mut copies) = (self.entry(cx), cx.copies(self.entry_id));
        copies.sort_by_key(|copy| self.supplier.is_shunned(copy.index, cx.client.now()));
        // The last message that was delivered shows at once that a lane which resumes is within the range.
        let last_frame = self.progress.last_frame();
        let is_held = copies.iter().any(|copy| copy.entry.holds_from(last_frame, positions.boundary));
        let start = if bound == Bound::From && is_held { last_frame } else { positions.reached };
        let seek = Seek::new(Span::all(&copies, start..entry.due.end), entry.recording.term_length, start, target);
        cx.client.poll_within(Duration::ZERO);
        State::Seeking(Box::new(seek), bound)
    }

    pub(super) fn await_found(&mut self, cx: &mut Context, mut seek: Box<Seek>, bound: Bound) -> Outcome<State> {
        if !seek.spans().iter().all(|span| cx.archives.holds(&span.archive)) {
            return Ok(State::Idle);
        } else if cx.client.now() < self.replay_at {
            return Ok(State::Seeking(seek, bound));
        }
        let found = match seek.poll(cx.client, &cx.config.replay_channel)? {
            None => return Ok(State::Seeking(seek, bound)),
            Some(Ok(found)) => found,
            Some(Err(fault)) => {
                (self.supplier.index, self.supplier.recording_id) = (seek.current().index, seek.current().recording_id);
                if !matches!(fault, ReplayFault::NoTurn) {
                    return Ok(self.abandon(cx, None, fault));
                }
                let state = self.await_turn(cx);
                // A search that began again at each refusal might never end. One of several Archives has others to try.
                return Ok(if cx.archives.only().is_some() { State::Seeking(seek, bound) } else { state });
            }
        };
        let (Found::At(position) | Found::NotBefore(position)) = found else {
            return Err(FollowFault::NoValues(&self.entry(cx).recording).into());
        };
        let reached = self.positions().reached;
        if bound == Bound::From {
            let gap = self.gap_before.take().filter(|_| position <= reached);
            gap.into_iter().for_each(|bytes| _ = cx.notifier.tell(self.slot, LaneNotice::Gap(bytes)));
            if position > reached {
                self.skip_to(cx, position);
            }
        }
        self.bounds.take(bound, found, position.max(reached));
        self.is_untried = false;
        // Only more data, or another Archive, can change the answer.
        let is_final = found == Found::NotBefore(self.entry(cx).due.end) || position <= reached;
        if is_final && self.bounds.pending(self.positions().reached).is_some_and(|(next, _)| next == bound) {
            self.replay_at = cx.client.now() + RETRY_PAUSE;
        }
        cx.client.poll_within(Duration::ZERO);
        Ok(State::Idle)
    }
}
