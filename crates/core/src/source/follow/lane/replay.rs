//! A lane on a replay: which Archive gives it, and what follows if it fails.

use super::turns::{TURN, Turns};
use super::{Claim, Lane, RETRY_PAUSE, State};
use crate::runtime::mailbox::NoticeId;
use crate::source::follow::archives::RecordingCopy;
use crate::source::follow::context::Context;
use crate::source::follow::entry::Freshness;
use crate::source::follow::fault::{FollowFault, Misplacement};
use crate::source::follow::notifier::LaneNotice;
use crate::source::follow::progress::{Attachment, Positions, Via};
use crate::source::session::Reading;
use crate::source::token::Fingerprint;
use aconn_base::ids::{Position, RecordingId};
use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use aconn_protocol::archive::{Replay, ReplayFault, ReplayRequest};
use aconn_shm::{Image, Reader};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Where a lane's replays come from.
#[derive(Default)]
pub(super) struct Supplier {
    /// The Archive's place in `archives`, and the recording's id there, of the last replay that was asked for.
    pub index: usize,
    pub recording_id: RecordingId,
    /// The Archive that the host was last told of.
    announced: Option<usize>,
    /// Those that have failed this lane, each with until when others are tried first.
    shunned: Vec<(usize, Instant)>,
}

impl Supplier {
    pub fn is_shunned(&self, index: usize, now: Instant) -> bool {
        self.shunned.iter().any(|&(shunned, until)| shunned == index && now < until)
    }

    fn shun(&mut self, until: Instant) {
        self.shunned.retain(|&(index, _)| index != self.index);
        self.shunned.push((self.index, until));
    }
}

impl RecordingCopy<'_> {
    /// Whether a replay from `start` gives what follows `reached`, now or as soon as it is recorded.
    fn goes_on(&self, start: Position, reached: Position) -> bool {
        let is_next = self.entry.is_active() && reached == self.entry.recorded && self.entry.holds_from(start, reached);
        is_next || self.entry.held().any(|held| held.start <= start && reached < held.end)
    }
}

impl Lane {
    /// The best copy for a replay, and where that must begin.
    fn choose<'a>(
        &self,
        cx: &'a Context,
        Positions { reached, boundary }: Positions,
    ) -> Option<(RecordingCopy<'a>, Position)> {
        let mut copies = cx.copies(self.entry_id);
        copies.sort_by_key(|copy| self.supplier.is_shunned(copy.index, cx.client.now()));
        let first = |fits: &dyn Fn(&RecordingCopy) -> bool| copies.iter().copied().find(fits);
        let is_only = self.entry(cx).merged.is_none();
        let whole = first(&|copy| self.is_to_be_checked_in(copy.entry))
            .or(first(&|copy| is_only || copy.goes_on(boundary, reached)));
        // The host checks its last frame again, in case the recording has been cut back and extended.
        let start_in = |copy: RecordingCopy| {
            Some(self.progress.last_frame()).filter(|&start| copy.entry.holds_from(start, boundary))
        };
        let whole = whole.map(|copy| (copy, start_in(copy).unwrap_or(boundary)));
        // One recording can stop, and another begin, within the same message.
        whole.or_else(|| first(&|copy| copy.goes_on(reached, reached)).map(|copy| (copy, reached)))
    }

    /// Whether another Archive, which has not failed this lane, has its next bytes.
    fn has_other_supplier(&self, cx: &Context, positions: Positions) -> bool {
        let is_other = |copy: &&RecordingCopy| {
            copy.index != self.supplier.index && !self.supplier.is_shunned(copy.index, cx.client.now())
        };
        cx.copies(self.entry_id)
            .iter()
            .filter(is_other)
            .any(|copy| copy.goes_on(positions.boundary, positions.reached) && positions.reached < copy.entry.recorded)
    }

    pub(super) fn start_replay(&mut self, cx: &mut Context, positions: Positions) -> State {
        let Some((copy, position)) = self.choose(cx, positions) else { return self.await_archives(cx) };
        let limits = [
            self.entry(cx).replay_limit(positions.boundary),
            copy.entry.replay_limit(position.max(positions.boundary)),
        ];
        // A ration that reached beyond what is recorded would keep the Archive waiting for more.
        let recorded = if copy.entry.recorded > positions.reached { copy.entry.recorded } else { Position::MAX };
        let ration_end = self.turns.ration_end(position, positions.reached, copy.entry.recording.term_length);
        let end =
            limits.into_iter().chain([self.bounds.limit(), ration_end.map(|end| end.min(recorded))]).flatten().min();
        let (recording_id, channel) = (copy.entry.recording.id, copy.archive.replay_channel(&cx.config.replay_channel));
        let request = ReplayRequest { recording_id, position, length: end.map(|end| end - position), channel };
        let replay = Replay::start(cx.client, copy.archive, request);
        (self.supplier.index, self.supplier.recording_id) = (copy.index, recording_id);
        cx.notifier.begin_replay();
        State::Starting(replay)
    }

    /// No Archive that answers has the next bytes, and they are not known to be missing.
    pub(super) fn await_archives(&self, cx: &mut Context) -> State {
        if let Some(set) = cx.archives.set().filter(|set| set.silent().next().is_some()) {
            let (silent, position) = (Vec::from_iter(set.silent()), self.positions().reached);
            let wanted = format!("what follows position {position} of {}", self.entry(cx).recording);
            cx.notifier
                .report
                .warn(Topic::Replay, format_args!("waiting for archives{silent:?}, which may hold {wanted}"));
        }
        State::Idle
    }

    pub(super) fn await_replay(
        &mut self,
        cx: &mut Context,
        mut replay: Replay,
        positions: Positions,
    ) -> Outcome<State> {
        let (now, outcome, entry) = (cx.client.now(), replay.poll()?, self.entry(cx));
        let state = match (outcome, replay.image()) {
            (Err(ReplayFault::NoTurn), _) => self.await_turn(cx),
            (Err(fault), _) => self.abandon(cx, None, fault),
            // It was asked for before a truncation, and may have begun only once that had been extended.
            _ if entry.obstacle(positions.reached, positions.boundary).is_some() => State::Idle,
            _ if replay.end().zip(entry.replay_limit(positions.boundary)).is_some_and(|(end, limit)| end > limit) => {
                State::Idle
            }
            (Ok(()), Some(image)) => {
                (self.last_seen.1, self.is_untried) = (now, false);
                if !self.check_claim(cx, image)? || replay.end().is_some_and(|end| positions.reached >= end) {
                    cx.client.poll_within(Duration::ZERO);
                    return Ok(State::Idle);
                }
                self.live_session_id = None;
                let index = self.supplier.index;
                if self.supplier.announced.replace(index).unwrap_or(cx.notifier.archive_in_use) != index {
                    cx.notifier.tell(self.slot, LaneNotice::ArchiveChanged(index));
                }
                cx.notifier.archive_in_use = index;
                let attachment =
                    cx.notifier.attach(self.slot, Attachment::new(image.clone(), Via::Replay, Position::MAX), false);
                State::Replaying(replay, attachment, None)
            }
            _ if now >= replay.start + cx.timeout() => {
                self.abandon(cx, None, ReplayFault::Unreachable("nothing came within archive.timeoutMillis".to_owned()))
            }
            _ => State::Starting(replay),
        };
        Ok(state)
    }

    pub(super) fn await_turn(&mut self, cx: &mut Context) -> State {
        let advice = "If this lasts, raise aeron.archive.max.concurrent.replays";
        cx.notifier
            .report
            .warn(Topic::Replay, format_args!("{}, so this source waits its turn. {advice}", ReplayFault::NoTurn));
        self.supplier.shun(cx.client.now() + TURN);
        (self.replay_at, self.is_untried) = (cx.client.now() + RETRY_PAUSE, false);
        State::Idle
    }

    /// Checks the host's claim against the replay's first frame. False if it is wrong, and the source goes on.
    fn check_claim(&mut self, cx: &mut Context, image: &Arc<Image>) -> Outcome<bool> {
        let start = image.join_position;
        match self.claim.take() {
            Some(Claim::Boundary(position)) if position == start && image.is_boundary(start) == Some(false) => {
                Err(FollowFault::BadCheckpoint(self.entry(cx), position, Misplacement::MidMessage).into())
            }
            Some(Claim::LastFrame(claimed)) if claimed.start == start => {
                let mut found = None;
                Reader::new(image.clone()).read(1, |frame| {
                    found = (!frame.is_padding()).then(|| Fingerprint::of(&frame));
                    false
                });
                if found == Some(claimed) { Ok(true) } else { self.diverge(cx).map(|()| false) }
            }
            _ => Ok(true),
        }
    }

    fn diverge(&mut self, cx: &mut Context) -> Outcome {
        if !cx.config.skip_missing {
            return Err(FollowFault::Diverged(&self.entry(cx).recording, self.positions().boundary).into());
        }
        self.entry_mut(cx).mark_rewritten();
        Ok(())
    }

    pub(super) fn watch_replay(
        &mut self,
        cx: &mut Context,
        mut replay: Replay,
        attachment: Arc<Attachment>,
        fault: Option<ReplayFault>,
        positions: Positions,
    ) -> Outcome<State> {
        let fault = fault.or(replay.poll()?.err());
        if attachment.is(Reading::Diverged) {
            self.entry_mut(cx).mark_rewritten();
            return Ok(self.detach(cx));
        }
        if let Some(live) = self.join_live(cx, positions) {
            return Ok(live);
        }
        let (now, entry, reached) = (cx.client.now(), self.entry(cx), positions.reached);
        let end_of_stream = attachment.image.end_of_stream().filter(|_| !attachment.image.is_revoked());
        // An Archive that dies ends its replays just as one that has finished them, so only the position tells.
        let is_complete = match replay.end() {
            Some(end) => reached >= end,
            None => end_of_stream.is_some_and(|end| reached >= end) && reached >= entry.recorded,
        };
        let still_for = now - self.last_seen.1;
        let state = if is_complete {
            self.turns = Turns::Whole;
            cx.client.poll_within(Duration::ZERO);
            State::Idle
        } else if self.has_better_supplier(cx, &replay, positions) {
            self.detach(cx)
        } else if attachment.has_frame(reached) {
            self.yield_turn(cx, &replay, still_for).unwrap_or(State::Replaying(replay, attachment, fault))
        } else if let Some(fault) = fault {
            self.abandon(cx, Some(LaneNotice::Detach), fault)
        } else if replay.end().is_none()
            && end_of_stream.is_some_and(|end| reached >= end)
            && reached > replay.position()
        {
            // The recording has stopped, and has been extended since.
            State::Idle
        } else if replay.is_closed() || !attachment.is(Reading::Going) {
            self.abandon(cx, Some(LaneNotice::Detach), ReplayFault::Stopped)
        } else if reached >= entry.recorded {
            self.last_seen.1 = now;
            self.yield_turn(cx, &replay, Duration::ZERO).unwrap_or(State::Replaying(replay, attachment, None))
        } else if still_for >= cx.timeout()
            || (still_for >= cx.connection.failover && self.has_other_supplier(cx, positions))
        {
            self.abandon(cx, Some(LaneNotice::Detach), ReplayFault::Stalled)
        } else {
            State::Replaying(replay, attachment, None)
        };
        if let State::Replaying(replay, ..) = &state {
            cx.client.poll_soon(replay.start);
        }
        Ok(state)
    }

    /// Whether an Archive that is earlier in `archives` has the next bytes too. It is not asked at once, so that
    /// two which take turns to be ahead do not keep the lane moving.
    fn has_better_supplier(&self, cx: &Context, replay: &Replay, positions: Positions) -> bool {
        let (now, Positions { reached, boundary }) = (cx.client.now(), positions);
        let is_better = |copy: &RecordingCopy| {
            // A host that keeps up has read further than any Archive last said that it had recorded.
            let keeps_up = copy.entry.is_active() && copy.entry.recorded >= self.entry(cx).recorded_before;
            let has_next = copy.goes_on(boundary, reached) || (keeps_up && copy.entry.holds_from(boundary, reached));
            copy.index < self.supplier.index && has_next && !self.supplier.is_shunned(copy.index, now)
        };
        self.supplier.index > 0
            && now >= replay.start + cx.connection.failover.max(RETRY_PAUSE)
            && cx.copies(self.entry_id).iter().any(is_better)
    }

    /// Gives the replay up if another source may need one, and this has had its turn or is not being read.
    fn yield_turn(&mut self, cx: &mut Context, replay: &Replay, still_for: Duration) -> Option<State> {
        let now = cx.client.now();
        if !self.turns.is_over(replay, still_for, now) {
            return None;
        }
        let has_read = self.last_seen.0 > replay.position() && self.progress.last_frame() > replay.position();
        self.turns.give_up(has_read);
        self.replay_at = now + 2 * RETRY_PAUSE;
        Some(self.detach(cx))
    }

    /// The cause of a failed replay may be in the catalogue, or the Archive may be gone, so it is asked first.
    pub(super) fn abandon(&mut self, cx: &mut Context, notice: Option<LaneNotice>, fault: ReplayFault) -> State {
        cx.catalogue.ask_again(self.entry_id);
        cx.client.poll_within(Duration::ZERO);
        State::Detaching(notice.map_or(NoticeId::default(), |notice| cx.notifier.tell(self.slot, notice)), Some(fault))
    }

    pub(super) fn await_detached(
        &mut self,
        cx: &mut Context,
        notice_id: NoticeId,
        fault: Option<ReplayFault>,
    ) -> Outcome<State> {
        if !cx.notifier.has_taken(notice_id) || (fault.is_some() && self.entry(cx).freshness != Freshness::Fresh) {
            return Ok(State::Detaching(notice_id, fault));
        }
        cx.client.poll_within(Duration::ZERO);
        let (now, Positions { reached, boundary }) = (cx.client.now(), self.positions());
        let entry = self.entry(cx);
        match (fault.filter(|_| entry.obstacle(reached, boundary).is_none()), self.claim) {
            (None, _) => {}
            (Some(ReplayFault::MissingSegment(start)), _) => {
                cx.lose_segment(self.supplier.index, self.supplier.recording_id, start)
            }
            (Some(fault), _) if self.has_other_supplier(cx, self.positions()) => {
                let (index, failure) =
                    (self.supplier.index, format!("the replay from position {boundary} failed: {fault}"));
                cx.notifier.report.warn(Topic::Replay, format_args!("archives[{index}]: {failure}. Trying another"));
                self.supplier.shun(now + cx.timeout());
            }
            (Some(ReplayFault::MidFrame), Some(Claim::Boundary(position))) => {
                return Err(FollowFault::BadCheckpoint(entry, position, Misplacement::MidFrame).into());
            }
            (Some(ReplayFault::MidFrame), Some(Claim::LastFrame(_))) => self.diverge(cx)?,
            (Some(ReplayFault::MidFrame), None) => self.entry_mut(cx).mark_rewritten(),
            (Some(fault), _) => {
                let failure = FollowFault::Replay { entry, position: boundary, fault };
                let earlier = self.failing.filter(|&(position, _)| position == boundary);
                let give_up_at = earlier.map_or(now + cx.timeout(), |(_, give_up_at)| give_up_at);
                if now >= give_up_at || !cx.connection.reconnect || cx.is_creating {
                    return Err(failure.into());
                }
                cx.notifier.report.warn(Topic::Replay, format_args!("{failure}. Resuming"));
                (self.failing, self.replay_at) = (Some((boundary, give_up_at)), now + RETRY_PAUSE);
                self.supplier.shun(now + cx.timeout());
            }
        }
        Ok(State::Idle)
    }
}
