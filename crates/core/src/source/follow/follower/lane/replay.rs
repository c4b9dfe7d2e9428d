//! A lane on a replay: which Archive gives it, and what follows if it fails.

use super::turns::{TURN, Turns};
use super::{Claim, IDLE, Lane, RETRY_PAUSE, Replay, State};
use crate::source::follow::exchange::{FirstFrame, LaneAction};
use crate::source::follow::follower::context::Context;
use crate::source::follow::follower::fault::{FollowFault, Misplacement};
use crate::source::follow::notice::LaneNotice;
use crate::source::follow::progress::Via;
use crate::source::session::Reading;
use aconn_archives::watched::{Ahead, Entry, Positions};
use aconn_base::config::Order;
use aconn_base::ids::Position;
use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use aconn_protocol::archive::{ReplayFault, Supplier};
use std::time::{Duration, Instant};

impl Lane {
    pub(super) fn start_replay(&mut self, cx: &mut Context) -> State {
        if cx.out.rations_replays && matches!(self.turns, Turns::Whole) {
            self.turns = Turns::Rationed(TURN);
        }
        let (view, Positions { reached, boundary }) = (cx.catalogue.view(self.id), self.positions());
        let Some((copy, position)) = self.suppliers.choose(self.standing(cx), self.sample.last_frame, cx.now) else {
            return IDLE;
        };
        // A replay that reached beyond what is recorded would keep the Archive waiting for more.
        let recorded = if copy.recorded > reached { copy.recorded } else { Position::MAX };
        let ration_end =
            self.turns.ration_end(position, reached, copy.recording.term_length).map(|end| end.min(recorded));
        let ceiling = Some(view.watched.ceiling).filter(|&ceiling| ceiling < Position::MAX);
        // A search needs the last frame checked first, and has yet to say how far to read.
        let range_end = self.bounds.limit().map(|limit| limit.max(boundary));
        let end =
            [copy.replay_limit(position.max(boundary)), ration_end, ceiling, range_end].into_iter().flatten().min();
        debug_assert!(end.is_none_or(|end| end > position), "a replay from {position} to {end:?}");
        let from = copy.supplier();
        cx.out.act(self.slot, LaneAction::Replay { from, position, end });
        cx.out.begin_replay();
        cx.wake();
        State::Starting(Replay { from, position, end, start: cx.now })
    }

    pub(super) fn await_replay(&mut self, cx: &mut Context, replay: Replay) -> Outcome<State> {
        let (at, from) = (self.positions(), replay.from);
        // It was asked for before a truncation, and may have begun only once that had been extended.
        let is_outdated = cx.catalogue.entry(from).is_none_or(|copy| {
            let limit = copy.replay_limit(replay.position.max(at.boundary));
            copy.defect(at).is_some() || replay.end.zip(limit).is_some_and(|(end, limit)| end > limit)
        });
        let first_frame = match (self.sample.replay.fault.take(), self.sample.replay.first_frame) {
            (Some(ReplayFault::NoTurn), _) => return Ok(State::Idle { resume_at: Some(self.await_turn(cx, from)) }),
            (Some(fault), _) => return Ok(self.fail(cx, from, fault)),
            _ if is_outdated => return Ok(IDLE),
            (None, Some(first_frame)) => first_frame,
            _ if cx.now >= replay.start + cx.timeout() => {
                let fault = ReplayFault::Unreachable("nothing came within archive.timeoutMillis".to_owned());
                return Ok(self.fail(cx, from, fault));
            }
            _ => return Ok(State::Starting(replay)),
        };
        self.still_since = cx.now;
        if !self.check_claim(cx, replay, first_frame)? || replay.end.is_some_and(|end| at.reached >= end) {
            cx.wake();
            return Ok(IDLE);
        }
        (self.live_session_id, self.replayed_session_id) =
            (None, Some(cx.catalogue.view(self.id).publication.session_id()));
        if self.archive.replace(from.archive).unwrap_or(cx.out.archive_in_use) != from.archive {
            cx.out.tell(self.slot, LaneNotice::ArchiveChanged(from.archive));
        }
        cx.out.archive_in_use = from.archive;
        self.name_recording(cx, Some(from.recording_id));
        cx.out.act(self.slot, LaneAction::Attach { via: Via::Replay, limit: Position::MAX, is_caught_up: false });
        cx.out.wake_soon(replay.start, cx.now);
        Ok(State::Replaying { replay, fault: None })
    }

    /// Gives when to ask again.
    pub(super) fn await_turn(&mut self, cx: &mut Context, from: Supplier) -> Instant {
        let advice = "If this lasts, raise aeron.archive.max.concurrent.replays";
        cx.out.warn(Topic::Replay, format_args!("{}, so this source waits its turn. {advice}", ReplayFault::NoTurn));
        self.suppliers.shun(from.archive, cx.now + TURN);
        cx.out.rations_replays |= cx.config.order == Order::Value;
        cx.now + RETRY_PAUSE
    }

    /// Checks the host's claim against the replay's first frame. False if it is wrong, and the source goes on.
    fn check_claim(&mut self, cx: &mut Context, replay: Replay, first_frame: FirstFrame) -> Outcome<bool> {
        let is_true = match self.claim {
            Claim::Boundary(position) if position == replay.position && first_frame.is_mid_message => {
                return self.refuse_checkpoint(cx, replay.from, Misplacement::MidMessage).map(|()| false);
            }
            Claim::LastFrame(claimed, _) if claimed.start == replay.position => {
                first_frame.fingerprint == Some(claimed)
            }
            // The host checks that as it reads.
            Claim::Unchanged(_) => return Ok(true),
            _ => true,
        };
        if is_true && matches!(self.claim, Claim::LastFrame(claimed, _) if claimed.start == replay.position) {
            self.learn_value(cx, first_frame.value);
        }
        self.claim = Claim::None;
        if is_true { Ok(true) } else { self.diverge(cx, replay.from).map(|()| false) }
    }

    fn refuse_checkpoint(&self, cx: &Context, from: Supplier, misplacement: Misplacement) -> Outcome {
        let refusal = |entry| FollowFault::BadCheckpoint(entry, self.positions().boundary, misplacement).into();
        cx.catalogue.entry(from).map(refusal).map_or(Ok(()), Err)
    }

    fn diverge(&mut self, cx: &mut Context, from: Supplier) -> Outcome {
        let position = self.positions().boundary;
        if !cx.config.skip_missing {
            return Err(FollowFault::Diverged(cx.catalogue.view(self.id).name(position), position).into());
        }
        cx.catalogue.entry_mut(from).into_iter().for_each(Entry::mark_rewritten);
        Ok(())
    }

    pub(super) fn watch_replay(&mut self, cx: &mut Context, replay: Replay, fault: Option<ReplayFault>) -> State {
        let fault = fault.or(self.sample.replay.fault.take());
        if self.sample.reading == Reading::Diverged {
            cx.catalogue.entry_mut(replay.from).into_iter().for_each(Entry::mark_rewritten);
            return self.detach(cx, None);
        } else if let Some(live) = self.join_live(cx) {
            return live;
        }
        let (reached, still_for) = (self.reached(), cx.now - self.still_since);
        let recorded = cx.catalogue.entry(replay.from).map_or(Position::MAX, |copy| copy.recorded);
        let is_at_end_of_stream = self.sample.replay.end_of_stream.is_some_and(|end| reached >= end);
        // An Archive that dies ends its replays just as one that has finished them, so only the position tells.
        if replay.end.map_or(is_at_end_of_stream && reached >= recorded, |end| reached >= end) {
            self.turns = Turns::Whole;
            cx.wake();
            return IDLE;
        }
        let has_other = || self.suppliers.has_other(self.standing(cx), replay.from.archive, cx.now);
        // Not at once, so that two Archives which take turns to be ahead do not keep the lane moving.
        let may_move = cx.now >= replay.start + cx.connection.failover.max(RETRY_PAUSE);
        let is_stalled = still_for >= cx.timeout() || (still_for >= cx.connection.failover && has_other());
        let is_overtaken = still_for >= cx.connection.failover && reached < cx.catalogue.view(self.id).recorded();
        let fault = match fault {
            _ if may_move && self.suppliers.has_better(self.standing(cx), replay.from.archive, cx.now) => {
                return self.detach(cx, None);
            }
            _ if self.sample.has_frame => return self.keep_turn(cx, replay, fault, still_for),
            Some(fault) => fault,
            // The recording has stopped, and has been extended since.
            None if replay.end.is_none() && is_at_end_of_stream && reached > replay.position => return IDLE,
            None if self.sample.replay.is_closed || self.sample.reading != Reading::Going => ReplayFault::Stopped,
            // Its recording has stood still while another has gone on, as a replica does when its source dies.
            None if reached >= recorded && is_overtaken && has_other() => {
                self.suppliers.shun(replay.from.archive, cx.now + cx.timeout());
                return self.detach(cx, None);
            }
            None if reached >= recorded => {
                self.still_since =
                    if reached < cx.catalogue.view(self.id).recorded() { self.still_since } else { cx.now };
                return self.keep_turn(cx, replay, None, Duration::ZERO);
            }
            None if is_stalled => ReplayFault::Stalled,
            None => {
                cx.out.wake_soon(replay.start, cx.now);
                return State::Replaying { replay, fault: None };
            }
        };
        self.detach(cx, None);
        self.fail(cx, replay.from, fault)
    }

    /// Gives the replay up if another source may need one, and this has had its turn or is not being read.
    fn keep_turn(
        &mut self,
        cx: &mut Context,
        replay: Replay,
        fault: Option<ReplayFault>,
        still_for: Duration,
    ) -> State {
        if self.turns.is_over(cx.now - replay.start, still_for) {
            if self.sample.replay.is_in_the_way {
                self.turns.give_up(self.reached() > replay.position && self.sample.last_frame > replay.position);
                return self.detach(cx, Some(cx.now + 2 * RETRY_PAUSE));
            }
            cx.out.act(self.slot, LaneAction::CheckContention);
        }
        cx.out.wake_soon(replay.start, cx.now);
        State::Replaying { replay, fault }
    }

    /// The cause of a failed replay may be in the catalogue, or the Archive may be gone, so it is asked first.
    pub(super) fn fail(&mut self, cx: &mut Context, from: Supplier, fault: ReplayFault) -> State {
        cx.catalogue.doubt(self.id);
        cx.wake();
        State::Failed(from, fault)
    }

    /// Warns of a replay that has failed, or fails the source once the lane has got no further for the timeout.
    pub(super) fn bear(&mut self, cx: &mut Context, failure: FollowFault, is_final: bool) -> Outcome {
        let position = self.positions().boundary;
        let earlier = self.failing.filter(|&(failing_at, _)| failing_at == position);
        let give_up_at = earlier.map_or(cx.now + cx.timeout(), |(_, give_up_at)| give_up_at);
        if cx.now >= give_up_at || is_final {
            return Err(failure.into());
        }
        cx.out.warn(Topic::Replay, format_args!("{failure}. Resuming"));
        self.failing = Some((position, give_up_at));
        Ok(())
    }

    pub(super) fn judge_failure(&mut self, cx: &mut Context, from: Supplier, fault: ReplayFault) -> Outcome<State> {
        let (view, at) = (cx.catalogue.view(self.id), self.positions());
        if !self.sample.is_detached || view.is_in_doubt() || view.is_unmeasured() {
            return Ok(State::Failed(from, fault));
        }
        cx.out.wake_at(cx.now);
        let is_explained = !view.holdings.is_answering(from.archive)
            || matches!(self.standing(cx).ahead(), Ahead::Obstacle(_))
            || cx.catalogue.entry(from).is_none_or(|copy| {
                let has_next = copy.goes_on(at.reached, at.reached) || self.standing(cx).is_to_be_checked_in(copy);
                !has_next && self.bounds.pending(at.reached).is_none()
            });
        match (fault, self.claim) {
            _ if is_explained => {}
            (ReplayFault::MissingSegment(start), _) => {
                cx.catalogue.entry_mut(from).into_iter().for_each(|copy| copy.lose_segment(start));
            }
            (fault, _) if self.suppliers.has_other(self.standing(cx), from.archive, cx.now) => {
                let failure = format!("the replay from position {} failed: {fault}", at.boundary);
                cx.out.warn(Topic::Replay, format_args!("archives[{}]: {failure}. Trying another", from.archive));
                self.suppliers.shun(from.archive, cx.now + cx.timeout());
            }
            (ReplayFault::MidFrame, Claim::Boundary(_)) => self.refuse_checkpoint(cx, from, Misplacement::MidFrame)?,
            (ReplayFault::MidFrame, Claim::LastFrame(..)) => self.diverge(cx, from)?,
            (ReplayFault::MidFrame, _) => cx.catalogue.entry_mut(from).into_iter().for_each(Entry::mark_rewritten),
            (fault, _) => {
                let (position, end) = (at.boundary, view.due_end());
                let is_final = (!cx.connection.reconnect || cx.is_creating) && !matches!(fault, ReplayFault::Closing);
                self.bear(cx, FollowFault::Replay { recording_id: from.recording_id, position, end, fault }, is_final)?;
                self.suppliers.shun(from.archive, cx.now + cx.timeout());
                return Ok(State::Idle { resume_at: Some(cx.now + RETRY_PAUSE) });
            }
        }
        Ok(IDLE)
    }
}
