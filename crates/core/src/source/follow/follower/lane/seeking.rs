//! A lane that looks for a value in its publication.

use super::{Claim, IDLE, Lane, RETRY_PAUSE, State};
use crate::source::follow::exchange::{ArchiveIndex, LaneAction};
use crate::source::follow::follower::context::Context;
use crate::source::follow::follower::fault::FollowFault;
use crate::source::range::bounds::Bound;

use crate::source::range::suitability::{check_marks, finishing};
use aconn_archives::watched::{Entry, Positions, search_in};
use aconn_base::config::Selection;
use aconn_base::ids::Position;
use aconn_protocol::Outcome;
use aconn_protocol::archive::{Found, Goal, ReplayFault, Supplier};
use std::time::Instant;

impl Lane {
    pub(super) fn start_seek(&mut self, cx: &mut Context, bound: Bound, target: i64) -> Outcome<State> {
        let (view, selection) = (cx.catalogue.view(self.id), cx.config.selection());
        let placement = check_marks(view, &selection).map_err(|refusal| finishing(refusal, cx.is_creating));
        if self.reached() < view.due_end() && self.leave_out(cx, placement?) {
            return Ok(IDLE);
        }
        let (view, at, last_frame) = (cx.catalogue.view(self.id), self.positions(), self.sample.last_frame);
        let (goal, offset) = match bound {
            _ if self.bounds.is_dropping() => (Goal::Bisect(target), None),
            _ if view.publication.has_rising_values(&selection) => (Goal::Bisect(target), selection.offset),
            Bound::Until => (Goal::LastBelow(target), selection.offset),
            Bound::From | Bound::LastValue => (Goal::FirstReaching(target), selection.offset),
        };
        // The last message that was delivered shows at once that a lane which resumes is within the range.
        let is_held =
            view.copies().flat_map(Entry::held).any(|held| held.start <= last_frame && at.boundary <= held.end);
        // Only once: a search reads on to the end of that message's term, which can be just where the lane is.
        let start =
            if bound == Bound::From && is_held && !self.bounds.has_searched() { last_frame } else { at.reached };
        let search = search_in(&self.suppliers.best_copies(view, cx.now), start..view.due_end(), goal, offset);
        let archives = search.spans.iter().map(|(supplier, _)| supplier.archive).collect();
        cx.out.act(self.slot, LaneAction::Seek(search));
        cx.wake();
        Ok(State::Seeking { bound, archives, retry_at: None })
    }

    /// A recording and position at the very end of a producer's life do not say which values have been delivered. Nor
    /// does a token beyond that end, whose value can lag behind the live messages that it has read.
    pub(super) fn seek_last_value(&mut self, cx: &mut Context) -> Option<State> {
        let view = cx.catalogue.view(self.id);
        view.publication.producer()?;
        let Positions { reached, boundary } = self.positions();
        let has_no_value = self.value.is_none() && self.sample.value.is_none() && boundary == self.began_at;
        let end = match self.claim {
            Claim::Boundary(end) => end,
            _ if self.last_recorded_value.is_some() => return None,
            Claim::LastFrame(..) if reached > view.publication.end() => view.recorded(),
            // All that followed the checkpoint was a part of a message.
            Claim::None if has_no_value && reached > boundary => boundary,
            // The host has run ahead of the recording, and one of the values that it had before may be the last recorded.
            Claim::None if self.has_unrecorded_value(view) => view.recorded(),
            _ => return None,
        };
        self.last_recorded_value = Some(i64::MAX);
        let copy = view.copies().find(|copy| copy.goes_on(end - 1, end - 1))?;
        let search = search_in(&[copy], copy.recording.term_start(end - 1)..end, Goal::Bisect(i64::MAX), None);
        cx.out.act(self.slot, LaneAction::Seek(search));
        cx.out.wake_at(cx.now);
        Some(State::Seeking { bound: Bound::LastValue, archives: vec![copy.archive], retry_at: None })
    }

    /// None once the model has the last value of each life that a recording and position have passed.
    pub(super) fn look_up_passed_life(&mut self, cx: &mut Context) -> Option<State> {
        loop {
            let (life, positions) = cx.reading.life_to_look_up(&cx.catalogue.holdings, self.id)?;
            cx.catalogue.watch(life);
            let goal = Goal::Count { selection: Selection::default(), repeats_through: None };
            let search = search_in(&Vec::from_iter(cx.catalogue.view(life).copies()), positions, goal, None);
            if let Some(&(Supplier { archive, .. }, _)) = search.spans.first() {
                cx.out.act(self.slot, LaneAction::Seek(search));
                cx.wake();
                return Some(State::LookingUp { archive, retry_at: None });
            }
            cx.reading.take_looked_up(&cx.catalogue.holdings, self.id, None);
        }
    }

    pub(super) fn await_looked_up(
        &mut self,
        cx: &mut Context,
        archive: ArchiveIndex,
        retry_at: Option<Instant>,
    ) -> Outcome<State> {
        let holdings = &cx.catalogue.holdings;
        let retry_at = match self.sample.found.take() {
            _ if !holdings.is_answering(archive) || retry_at.is_some_and(|time| cx.now >= time) => {
                return Ok(State::Joining);
            }
            None => retry_at,
            Some(Ok(findings)) => {
                cx.reading.take_looked_up(holdings, self.id, findings.last_reserved);
                cx.wake();
                return Ok(State::Joining);
            }
            Some(Err((from, ReplayFault::NoTurn))) => Some(self.await_turn(cx, from)),
            Some(Err((from, fault))) => {
                let end = cx.catalogue.entry(from).map_or(Position::ZERO, |copy| copy.recorded);
                match fault {
                    ReplayFault::MissingSegment(start) => {
                        cx.catalogue.entry_mut(from).into_iter().for_each(|copy| copy.lose_segment(start))
                    }
                    fault => self.bear(
                        cx,
                        FollowFault::Replay { recording_id: from.recording_id, position: end, end, fault },
                        false,
                    )?,
                }
                cx.catalogue.doubt_recording(from);
                Some(cx.now + RETRY_PAUSE)
            }
        };
        Ok(State::LookingUp { archive, retry_at })
    }

    pub(super) fn await_found(
        &mut self,
        cx: &mut Context,
        bound: Bound,
        archives: Vec<ArchiveIndex>,
        retry_at: Option<Instant>,
    ) -> Outcome<State> {
        let findings = match self.sample.found.take() {
            None if retry_at.is_some_and(|time| cx.now >= time) => {
                cx.out.act(self.slot, LaneAction::RetrySeek);
                cx.wake();
                return Ok(State::Seeking { bound, archives, retry_at: None });
            }
            None => return Ok(State::Seeking { bound, archives, retry_at }),
            Some(Err((from, ReplayFault::NoTurn))) => {
                let resume_at = Some(self.await_turn(cx, from));
                // A search that began again at each refusal might never end, unless it has another Archive to try.
                let has_other =
                    cx.catalogue.view(self.id).copies().any(|copy| !self.suppliers.is_shunned(copy.archive, cx.now));
                return Ok(if has_other {
                    State::Idle { resume_at }
                } else {
                    State::Seeking { bound, archives, retry_at: resume_at }
                });
            }
            Some(Err((from, fault))) => return Ok(self.fail(cx, from, fault)),
            Some(Ok(findings)) if bound == Bound::LastValue => {
                self.last_recorded_value = findings.last_reserved.or(self.last_recorded_value);
                if !matches!(self.claim, Claim::LastFrame(..)) {
                    self.claim = Claim::None;
                    findings.last_reserved.into_iter().for_each(|value| self.learn_value(cx, value));
                }
                cx.wake();
                return Ok(IDLE);
            }
            Some(Ok(findings)) => findings,
        };
        let placement = self.judge_findings(cx, bound, &findings)?;
        if self.leave_out(cx, placement) {
            return Ok(IDLE);
        }
        let (end, reached) = (cx.catalogue.view(self.id).due_end(), self.reached());
        let start = self.bounds.start_beyond_hole(
            cx.catalogue.view(self.id),
            &cx.config.selection(),
            reached,
            bound,
            &findings,
        );
        let found = start.map_or(findings.found, Found::At);
        let position = found.position();
        if bound == Bound::From && position > reached {
            self.skip_to(cx, position);
        }
        self.bounds.take(bound, found, position.max(reached));
        cx.wake();
        // Only more data, or another Archive, can change the answer.
        let may_grow = cx.config.follows() && cx.catalogue.view(self.id).is_being_recorded();
        let is_final = if found == Found::NotBefore(end) { may_grow } else { position <= reached };
        let is_repeated =
            self.bounds.pending(self.reached()).is_some_and(|(next, _)| next == bound) && self.bounds.has_searched();
        Ok(if is_final && is_repeated { State::Idle { resume_at: Some(cx.now + RETRY_PAUSE) } } else { IDLE })
    }
}
