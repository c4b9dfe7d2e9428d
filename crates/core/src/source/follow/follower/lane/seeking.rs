//! A lane that looks for a value in its publication.

use super::{Claim, IDLE, Lane, RETRY_PAUSE, State};
use crate::source::follow::exchange::{ArchiveIndex, LaneAction};
use crate::source::follow::follower::bounds::Bound;
use crate::source::follow::follower::context::Context;
use crate::source::follow::follower::fault::FollowFault;
use aconn_archives::watched::Positions;
use aconn_protocol::Outcome;
use aconn_protocol::archive::{Found, ReplayFault, Search};
use std::time::Instant;

impl Lane {
    pub(super) fn start_seek(&self, cx: &mut Context, bound: Bound, target: i64) -> State {
        let (view, at, last_frame) = (cx.catalogue.view(self.id), self.positions(), self.sample.last_frame);
        // The last message that was delivered shows at once that a lane which resumes is within the range.
        let is_held = view.copies().any(|copy| copy.holds_from(last_frame, at.boundary));
        let start = if bound == Bound::From && is_held { last_frame } else { at.reached };
        let copies = self.best_copies(view, cx.now);
        let mut held = Vec::from_iter(copies.iter().flat_map(|copy| copy.held().map(|range| (copy.supplier(), range))));
        held.sort_by_key(|(_, range)| range.start.max(start));
        let (mut spans, mut covered) = (Vec::new(), start);
        for (supplier, range) in held {
            let span = range.start.max(covered)..range.end.min(view.due_end());
            if !span.is_empty() {
                covered = span.end;
                spans.push((supplier, span));
            }
        }
        let archives = spans.iter().map(|(supplier, _)| supplier.archive).collect();
        let term_length = copies.first().map_or(1, |copy| copy.recording.term_length);
        cx.out.act(self.slot, LaneAction::Seek(Search { spans, term_length, start, target }));
        cx.wake();
        State::Seeking { bound, archives, retry_at: None }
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
            Claim::LastFrame(_) if reached > view.publication.end() => view.recorded(),
            // All that followed the checkpoint was a part of a message.
            Claim::None if has_no_value && reached > boundary => boundary,
            _ => return None,
        };
        self.last_recorded_value = Some(i64::MAX);
        let copy = view.copies().find(|copy| copy.goes_on(end - 1, end - 1))?;
        let (start, term_length) = (copy.recording.term_start(end - 1), copy.recording.term_length);
        let search = Search { spans: vec![(copy.supplier(), start..end)], term_length, start, target: i64::MAX };
        cx.out.act(self.slot, LaneAction::Seek(search));
        cx.out.wake_at(cx.now);
        Some(State::Seeking { bound: Bound::LastValue, archives: vec![copy.archive], retry_at: None })
    }

    pub(super) fn await_found(
        &mut self,
        cx: &mut Context,
        bound: Bound,
        archives: Vec<ArchiveIndex>,
        retry_at: Option<Instant>,
    ) -> Outcome<State> {
        let found = match self.sample.found.take() {
            None if retry_at.is_some_and(|time| cx.now >= time) => {
                cx.out.act(self.slot, LaneAction::RetrySeek);
                cx.wake();
                return Ok(State::Seeking { bound, archives, retry_at: None });
            }
            None => return Ok(State::Seeking { bound, archives, retry_at }),
            Some(Err((from, ReplayFault::NoTurn))) => {
                let resume_at = Some(self.await_turn(cx, from));
                // A search that began again at each refusal might never end, unless it has another Archive to try.
                let has_other = cx.catalogue.view(self.id).copies().any(|copy| !self.is_shunned(copy.archive, cx.now));
                return Ok(if has_other {
                    State::Idle { resume_at }
                } else {
                    State::Seeking { bound, archives, retry_at: resume_at }
                });
            }
            Some(Err((from, fault))) => return Ok(self.fail(cx, from, fault)),
            Some(Ok(_)) if bound == Bound::LastValue => {
                self.last_recorded_value = self.sample.found_value.or(self.last_recorded_value);
                if !matches!(self.claim, Claim::LastFrame(_)) {
                    self.claim = Claim::None;
                    self.sample.found_value.into_iter().for_each(|value| self.learn_value(cx, value));
                }
                cx.wake();
                return Ok(IDLE);
            }
            Some(Ok(found)) => found,
        };
        let (view, reached) = (cx.catalogue.view(self.id), self.reached());
        let (end, is_producer) = (view.due_end(), view.publication.producer().is_some());
        let (found, position) = match found {
            Found::At(position) | Found::NotBefore(position) => (found, position),
            // A producer's values rise, so its one message has the value 0.
            Found::NoValues if is_producer && self.bounds.pending(reached).is_some_and(|(_, target)| target <= 0) => {
                (Found::At(reached), reached)
            }
            Found::NoValues if is_producer => (Found::NotBefore(end), end),
            Found::NoValues => return Err(FollowFault::NoValues(view.name(reached)).into()),
        };
        if bound == Bound::From && position > reached {
            self.skip_to(cx, position);
        }
        self.bounds.take(bound, found, position.max(reached));
        cx.wake();
        // Only more data, or another Archive, can change the answer.
        let is_final = found == Found::NotBefore(end) || position <= reached;
        let is_repeated = self.bounds.pending(self.reached()).is_some_and(|(next, _)| next == bound);
        Ok(if is_final && is_repeated { State::Idle { resume_at: Some(cx.now + RETRY_PAUSE) } } else { IDLE })
    }
}
