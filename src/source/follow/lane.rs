//! One publication as a source follows it: its position, and where its next bytes come from.
//!
//! A replay and the live stream hold the same frames at the same positions, so the host can change between them at
//! any message boundary. What cannot be undone, such as failing or skipping, is decided only in `State::Idle`, when
//! the host reads nothing and its position stands still.

use super::catalogue::Catalogue;
use super::entry::{Cause, Entry, Freshness};
use super::fault::{FollowFault, Misplacement};
use super::host::{Host, LaneNotice};
use super::live_stream::LiveStream;
use super::progress::{Attachment, Positions, Progress, Via};
use super::published::Published;
use crate::aeron::archive::{Replay, ReplayFault, ReplayRequest};
use crate::aeron::{Archive, Client, Outcome};
use crate::config::{Connection, Deliver, SourceConfig};
use crate::report::Topic;
use crate::runtime::mailbox::Receipt;
use crate::shm::{Image, Reader};
use crate::source::session::Reading;
use crate::source::token::{Bookmark, Fingerprint};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// With `deliver: RECORDED`, how often the live stream is checked for messages that are held back.
const HOLD_BACK_PERIOD: Duration = Duration::from_millis(1);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
const RESUBSCRIBE_PAUSE: Duration = Duration::from_secs(1);
/// How long after its recording stops a live session has to show its end of stream.
const END_OF_STREAM_GRACE: Duration = Duration::from_secs(2);
/// While others wait for a replay, one is given up after this long, or after `FIRST_PATIENCE` with nothing read.
const TURN: Duration = Duration::from_secs(5);
const FIRST_PATIENCE: Duration = Duration::from_millis(500);
const MAX_PATIENCE: Duration = Duration::from_secs(64);

pub(super) struct Context<'a> {
    pub client: &'a Client,
    pub archive: &'a Archive,
    pub catalogue: &'a mut Catalogue,
    pub host: &'a mut Host,
    pub config: &'a SourceConfig,
    pub connection: &'a Connection,
    /// The source's create is waiting for this lane, and fails with it.
    pub is_creating: bool,
    /// The source catches up if this lane goes live.
    pub is_last_behind: bool,
}

impl Context<'_> {
    fn timeout(&self) -> Duration {
        self.connection.archive.timeout_millis.millis()
    }
}

enum State {
    /// Another lane must be read first.
    Waiting,
    Idle,
    /// The replay has been asked for.
    Starting(Replay),
    /// Holds why the replay broke off, while the host reads what had arrived.
    Replaying(Replay, Arc<Attachment>, Option<ReplayFault>),
    /// Holds since when its recording has been stopped.
    Live(Arc<Attachment>, Option<Instant>),
    /// Waits for the host to take the notice that stops it reading. A replay that failed is judged then.
    Detaching(Receipt, Option<ReplayFault>),
    /// The recording has been read to its end. It may yet be extended.
    Finished,
}

/// Where a lane begins.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// Where its recording is due from.
    Start,
    /// Where its recording now starts.
    Position(i64),
    Checkpoint(i64),
    Token(Bookmark),
}

/// What a host has said of its position, until a replay has shown that it is so.
#[derive(Clone, Copy)]
enum Claim {
    Boundary(i64),
    LastFrame(Fingerprint),
}

pub(super) struct Lane {
    pub recording_id: i64,
    pub slot: usize,
    progress: Arc<Progress>,
    state: State,
    live: Option<LiveStream>,
    claim: Option<Claim>,
    /// After an extension the next bytes beyond here come by replay, which shows whether the last frame is unchanged.
    proof_due_at: Option<i64>,
    extensions: u32,
    /// The session that the host last read live, and so perhaps further than it was recorded.
    live_session_id: Option<i32>,
    /// No replay has begun yet, or been put off.
    is_untried: bool,
    /// The host's position at the last poll, and since when it has been there.
    last_seen: (i64, Instant),
    replay_at: Instant,
    subscribe_at: Instant,
    /// The position at which replays keep failing, and when to give up.
    failing: Option<(i64, Instant)>,
    patience: Duration,
}

impl Lane {
    pub fn begin(cx: &mut Context, slot: usize, recording_id: i64, origin: Origin) -> Self {
        let (now, entry) = (cx.client.now(), &cx.catalogue.entries[&recording_id]);
        let at = |position| Bookmark::new(&entry.recording, position);
        let (bookmark, claim, live_session_id) = match origin {
            Origin::Start => (at(entry.due.start), None, None),
            Origin::Position(position) => (at(position), None, None),
            Origin::Checkpoint(position) => (at(position), Some(Claim::Boundary(position)), None),
            Origin::Token(Bookmark { position, last_frame, finished, session_id, .. }) => {
                let finished = finished.filter(|_| finished == entry.recording.stop_time && position >= entry.recorded);
                // Beyond the end, only the session shows a rewrite. Later tokens must show it too.
                let kept_id = if position > entry.recorded { session_id } else { entry.recording.session_id };
                let bookmark = Bookmark { last_frame, finished, session_id: kept_id, ..at(position) };
                (bookmark, last_frame.map(Claim::LastFrame), Some(session_id))
            }
        };
        let progress = Progress::at(bookmark.position);
        bookmark.last_frame.inspect(|frame| progress.set_last_frame(frame.start));
        let is_loose = claim.is_none() || matches!(origin, Origin::Token(Bookmark { finished: Some(_), .. }));
        cx.host.tell(slot, LaneNotice::Begin { bookmark, progress: progress.clone(), is_loose });
        Self {
            recording_id,
            slot,
            progress,
            state: if bookmark.finished.is_some() { State::Finished } else { State::Waiting },
            live: None,
            claim,
            proof_due_at: None,
            extensions: entry.extensions,
            live_session_id,
            is_untried: true,
            last_seen: (bookmark.position, now),
            replay_at: now,
            subscribe_at: now,
            failing: None,
            patience: FIRST_PATIENCE,
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting)
    }

    pub fn release(&mut self) {
        self.state = State::Idle;
    }

    /// Whether nothing of it has been read, by this source or before its checkpoint.
    pub fn is_at_start(&self, cx: &Context) -> bool {
        self.claim.is_none() && self.positions().reached == self.entry(cx).due.start
    }

    /// A lane that is waiting is not behind: the one that it waits for may be.
    pub fn is_behind(&self) -> bool {
        !matches!(self.state, State::Waiting | State::Live(..) | State::Finished)
    }

    /// The host must not be reading it.
    pub fn skip_to(&mut self, cx: &mut Context, position: i64) {
        (self.progress, self.live) = (Progress::at(position), None);
        (self.claim, self.proof_due_at, self.live_session_id) = (None, None, None);
        let session_id = self.entry(cx).recording.session_id;
        cx.host.tell(self.slot, LaneNotice::Skip { progress: self.progress.clone(), session_id });
    }

    fn detach(&self, cx: &mut Context) -> State {
        State::Detaching(cx.host.tell(self.slot, LaneNotice::Detach), None)
    }

    pub fn positions(&self) -> Positions {
        self.progress.get()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state, State::Finished)
    }

    /// Whether it has asked for its first replay, and does not know yet whether that works.
    pub fn is_trying(&self) -> bool {
        self.is_untried && matches!(self.state, State::Starting(_) | State::Detaching(_, Some(_)))
    }

    /// The driver or the Archive is lost, and `receipt` is that of the notice which tells the host.
    pub fn interrupt(&mut self, receipt: Receipt) {
        (self.live, self.failing) = (None, None);
        if !matches!(self.state, State::Waiting | State::Finished) {
            self.state = State::Detaching(receipt, None);
        }
    }

    fn entry<'a>(&self, cx: &'a Context) -> &'a Entry {
        &cx.catalogue.entries[&self.recording_id]
    }

    fn entry_mut<'a>(&self, cx: &'a mut Context) -> &'a mut Entry {
        cx.catalogue.entries.get_mut(&self.recording_id).expect("a lane's recording is kept")
    }

    pub fn poll(&mut self, cx: &mut Context) -> Outcome {
        let (now, positions) = (cx.client.now(), self.positions());
        if positions.reached != self.last_seen.0 {
            self.last_seen = (positions.reached, now);
        }
        self.notice_extension(cx);
        self.poll_live(cx, positions)?;
        // After a fault, `interrupt` gives the next state.
        self.state = match std::mem::replace(&mut self.state, State::Idle) {
            State::Waiting => State::Waiting,
            State::Idle => self.decide(cx, positions)?,
            State::Starting(replay) => self.await_replay(cx, replay, positions)?,
            State::Replaying(replay, attachment, fault) => {
                self.watch_replay(cx, replay, attachment, fault, positions)?
            }
            State::Live(attachment, stopped_since) => self.watch_live(cx, attachment, stopped_since, positions),
            State::Detaching(receipt, fault) => self.await_detached(cx, receipt, fault)?,
            State::Finished => State::Finished,
        };
        Ok(())
    }

    fn notice_extension(&mut self, cx: &mut Context) {
        let entry = &cx.catalogue.entries[&self.recording_id];
        if entry.extensions == self.extensions || entry.freshness == Freshness::Unmeasured || !cx.config.follows() {
            return;
        }
        self.extensions = entry.extensions;
        cx.host.tell(self.slot, LaneNotice::Extended { session_id: entry.recording.session_id });
        // The live stream is now that of the publisher which has extended it.
        self.live = None;
        self.proof_due_at =
            Some(self.positions().reached).filter(|_| self.progress.last_frame() < self.positions().boundary);
        match self.state {
            State::Finished => self.state = State::Idle,
            State::Live(..) => self.state = self.detach(cx),
            _ => {}
        }
    }

    /// Keeps a subscription to the live stream while the host is near enough to join it.
    fn poll_live(&mut self, cx: &mut Context, positions: Positions) -> Outcome {
        let (now, entry) = (cx.client.now(), &cx.catalogue.entries[&self.recording_id]);
        let Some(live) = &mut self.live else {
            let is_reading = matches!(self.state, State::Idle | State::Replaying(..));
            let is_near = positions.reached >= entry.recorded_before && entry.freshness != Freshness::Unmeasured;
            let is_proven = self.proof_due_at.is_none_or(|position| positions.reached != position);
            let is_wanted = !self.must_check_last_frame(entry);
            if entry.is_growing() && is_wanted && is_reading && is_near && is_proven && now >= self.subscribe_at {
                self.live = Some(LiveStream::subscribe(cx.client, cx.connection, entry));
            }
            return Ok(());
        };
        let advice = "Messages go on coming from the Archive";
        if let Err(refusal) = live.poll()? {
            cx.host.report.warn(Topic::Setup, format_args!("{refusal}. {advice}"));
            (self.live, self.subscribe_at) = (None, now + RESUBSCRIBE_PAUSE);
        } else if live.is_awaited() && now >= live.start + cx.timeout() {
            live.start = now;
            let absent = format!("the live stream of {} has not arrived", entry.recording);
            cx.host
                .report
                .warn(Topic::Setup, format_args!("{absent}. {advice}. Check that the channel reaches this host"));
        } else if !matches!(self.state, State::Live(..)) {
            let (is_still, is_behind) = (self.last_seen.1 < now, positions.reached < entry.recorded);
            let lag = live.lag(now, entry, positions.reached, is_still, is_behind);
            if live.is_gone() || lag.is_some_and(|lag| lag >= cx.config.fall_behind_millis.millis()) {
                (self.live, self.subscribe_at) = (None, now + RETRY_PAUSE);
            }
        }
        Ok(())
    }

    /// How far the host may read the live stream.
    fn live_limit(&self, cx: &Context) -> i64 {
        if cx.config.deliver == Deliver::Recorded { self.entry(cx).recorded } else { i64::MAX }
    }

    fn join_live(&mut self, cx: &mut Context, positions: Positions) -> Option<State> {
        let limit = self.live_limit(cx);
        let live = self.live.as_mut().filter(|_| cx.catalogue.entries[&self.recording_id].is_active())?;
        let attachment = Attachment::new(live.joinable(positions)?.clone(), Via::Live, limit);
        let attachment = cx.host.attach(self.slot, attachment, cx.is_last_behind);
        live.forget_lag();
        (self.claim, self.live_session_id) = (None, Some(self.entry(cx).recording.session_id));
        Some(State::Live(attachment, None))
    }

    /// Whether a token's last frame is in the recording, and has not been compared with it.
    fn must_check_last_frame(&self, entry: &Entry) -> bool {
        let position = self.positions().boundary;
        let is_held = |frame: Fingerprint| {
            entry.holds_from(frame.start, position) && position <= entry.due.end.min(entry.recorded)
        };
        matches!(self.claim, Some(Claim::LastFrame(frame)) if is_held(frame) && !entry.is_purged())
    }

    fn decide(&mut self, cx: &mut Context, positions: Positions) -> Outcome<State> {
        let Positions { reached, boundary } = positions;
        let entry = self.entry(cx);
        // A host that does not poll is sent no more, so that what waits for it is bounded.
        if entry.freshness == Freshness::Unmeasured || (cx.host.is_backed_up() && !cx.is_creating) {
            return Ok(State::Idle);
        }
        let is_of_other_session = self.live_session_id.is_some_and(|id| id != entry.recording.session_id);
        // Another session has extended the recording from before what the host has read of the last.
        if is_of_other_session && reached > entry.recorded {
            self.entry_mut(cx).mark_rewritten();
        }
        let entry = self.entry(cx);
        if let Some(obstacle) = entry.obstacle(reached, boundary) {
            if cx.is_creating {
                return Ok(State::Idle);
            } else if !cx.config.skip_missing {
                return Err(FollowFault::Missing(&entry.recording, obstacle).into());
            }
            // The extension may have begun below here, and what would show that is gone.
            let is_unproven = self.proof_due_at == Some(reached) || is_of_other_session;
            let bytes = if is_unproven && obstacle.cause == Cause::SegmentsRemoved { -1 } else { obstacle.bytes() };
            self.entry_mut(cx).skip(&obstacle);
            cx.host.tell(self.slot, LaneNotice::Gap(bytes));
            self.skip_to(cx, obstacle.resume_at);
            cx.client.poll_within(Duration::ZERO);
            return Ok(State::Idle);
        }
        let must_check = self.must_check_last_frame(entry);
        if !entry.is_growing() && reached >= entry.due.end.min(entry.recorded) && !must_check {
            if reached > entry.recorded && !entry.is_active() {
                // The host has had live messages that were never recorded, and an extension would reuse their positions.
                let stop = entry.recorded;
                self.entry_mut(cx).cut_at(stop);
            }
            self.live = None;
            return Ok(State::Finished);
        }
        if let Some(live) = self.join_live(cx, positions) {
            return Ok(live);
        }
        let entry = self.entry(cx);
        if (reached >= entry.due.end && !must_check) || cx.client.now() < self.replay_at {
            return Ok(State::Idle);
        }
        // The host checks its last frame again, in case the recording has been cut back and extended.
        let position =
            Some(self.progress.last_frame()).filter(|&start| entry.holds_from(start, boundary)).unwrap_or(boundary);
        let length = entry.replay_limit(boundary).map(|end| end - position);
        let request = ReplayRequest {
            recording_id: self.recording_id,
            position,
            length,
            channel: cx.config.replay_channel.clone(),
        };
        cx.host.begin_replay();
        Ok(State::Starting(Replay::start(cx.client, cx.archive, request)))
    }

    fn await_replay(&mut self, cx: &mut Context, mut replay: Replay, positions: Positions) -> Outcome<State> {
        let (now, outcome, entry) = (cx.client.now(), replay.poll()?, self.entry(cx));
        let state = match (outcome, replay.image()) {
            (Err(ReplayFault::NoTurn), _) => {
                let advice = "If this lasts, raise aeron.archive.max.concurrent.replays";
                cx.host.report.warn(
                    Topic::Replay,
                    format_args!("{}, so this source waits its turn. {advice}", ReplayFault::NoTurn),
                );
                (self.replay_at, self.is_untried) = (now + RETRY_PAUSE, false);
                State::Idle
            }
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
                let attachment =
                    cx.host.attach(self.slot, Attachment::new(image.clone(), Via::Replay, i64::MAX), false);
                State::Replaying(replay, attachment, None)
            }
            _ if now >= replay.start + cx.timeout() => {
                self.abandon(cx, None, ReplayFault::Unreachable("nothing came within archive.timeoutMillis".to_owned()))
            }
            _ => State::Starting(replay),
        };
        Ok(state)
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

    fn watch_replay(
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
            cx.client.poll_within(Duration::ZERO);
            State::Idle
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
        } else if still_for >= cx.timeout() {
            self.abandon(cx, Some(LaneNotice::Detach), ReplayFault::Stalled)
        } else {
            State::Replaying(replay, attachment, None)
        };
        if let State::Replaying(replay, ..) = &state {
            cx.client.poll_soon(replay.start);
        }
        Ok(state)
    }

    /// Gives the replay up if another source needs one, and this has had its turn or is not being read.
    fn yield_turn(&mut self, cx: &mut Context, replay: &Replay, still_for: Duration) -> Option<State> {
        let now = cx.client.now();
        if (still_for < self.patience && now < replay.start + TURN.max(self.patience)) || !cx.archive.is_contended() {
            return None;
        }
        // A host that polls rarely needs a longer turn, or it would never find anything.
        let has_read = self.last_seen.0 > replay.position() && self.progress.last_frame() > replay.position();
        self.patience = if has_read { self.patience } else { MAX_PATIENCE.min(self.patience * 2) };
        self.replay_at = now + 2 * RETRY_PAUSE;
        Some(self.detach(cx))
    }

    /// The cause of a failed replay may be in the catalogue, or the Archive may be gone, so it is asked first.
    fn abandon(&mut self, cx: &mut Context, notice: Option<LaneNotice>, fault: ReplayFault) -> State {
        cx.catalogue.ask_again(self.recording_id);
        cx.client.poll_within(Duration::ZERO);
        State::Detaching(notice.map_or(Receipt::default(), |notice| cx.host.tell(self.slot, notice)), Some(fault))
    }

    fn await_detached(&mut self, cx: &mut Context, receipt: Receipt, fault: Option<ReplayFault>) -> Outcome<State> {
        if !cx.host.has_taken(receipt) || (fault.is_some() && self.entry(cx).freshness != Freshness::Fresh) {
            return Ok(State::Detaching(receipt, fault));
        }
        cx.client.poll_within(Duration::ZERO);
        let (now, Positions { reached, boundary }) = (cx.client.now(), self.positions());
        let entry = self.entry(cx);
        match (fault.filter(|_| entry.obstacle(reached, boundary).is_none()), self.claim) {
            (None, _) => {}
            (Some(ReplayFault::MissingSegment(start)), _) => self.entry_mut(cx).lose_segment(start),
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
                cx.host.report.warn(Topic::Replay, format_args!("{failure}. Resuming"));
                (self.failing, self.replay_at) = (Some((boundary, give_up_at)), now + RETRY_PAUSE);
            }
        }
        Ok(State::Idle)
    }

    /// Lets the host read what has been recorded, and asks the Archive again if more than that has arrived.
    fn raise_limit(&self, cx: &mut Context, attachment: &Attachment) {
        let entry = self.entry(cx);
        // An extension's bytes are not this session's.
        if entry.extensions == self.extensions {
            attachment.set_limit(entry.recorded);
        }
        if attachment.image.written() > attachment.limit() {
            cx.catalogue.hurry(cx.client, self.recording_id);
        }
        cx.client.poll_within(HOLD_BACK_PERIOD);
    }

    fn watch_live(
        &mut self,
        cx: &mut Context,
        attachment: Arc<Attachment>,
        stopped_since: Option<Instant>,
        positions: Positions,
    ) -> State {
        if cx.config.deliver == Deliver::Recorded {
            self.raise_limit(cx, &attachment);
        }
        let (now, entry, reached) = (cx.client.now(), &cx.catalogue.entries[&self.recording_id], positions.reached);
        let (is_still, is_behind) = (self.last_seen.1 < now, reached < entry.recorded);
        let is_starved = is_behind && !attachment.has_frame(reached);
        let lag = self.live.as_mut().and_then(|live| live.lag(now, entry, reached, is_still, is_starved));
        let is_lost = self.live.as_ref().is_none_or(LiveStream::is_gone) || !attachment.is(Reading::Going);
        let end = self.live.as_ref().and_then(LiveStream::end_of_stream).or(entry.published.end());
        let stopped_since = stopped_since.or((!entry.is_active()).then_some(now));
        let has_lagged = lag.is_some_and(|lag| lag >= cx.config.fall_behind_millis.millis());
        let has_fallen_behind = match stopped_since {
            _ if has_lagged || (is_lost && is_behind) => true,
            Some(since) if !is_behind => {
                let has_more = cx.config.deliver == Deliver::Received
                    && end.map_or(!entry.published.is_open(), |end| reached < end);
                if has_more && !is_lost && now < since + END_OF_STREAM_GRACE {
                    return State::Live(attachment, stopped_since);
                }
                false
            }
            _ => return State::Live(attachment, stopped_since),
        };
        // What the live stream has shown of its publisher outlasts the subscription.
        let published = &mut self.entry_mut(cx).published;
        match (end, &published) {
            (Some(end), _) => *published = Published::EndedAt(end),
            (None, Published::Elsewhere) if !has_fallen_behind => *published = Published::ElsewhereUnwatched,
            _ => {}
        }
        self.live = None;
        cx.client.poll_within(Duration::from_millis(1));
        let state = self.detach(cx);
        if has_fallen_behind {
            cx.host.fall_behind();
        }
        state
    }
}
