//! One publication as a source follows it: its position, and where its next bytes come from.
//!
//! A replay and the live stream hold the same frames at the same positions, so the host can change between them at
//! any message boundary. What cannot be undone, such as failing or skipping, is decided only in `State::Idle`, when
//! the host reads nothing and its position stands still.

use super::catalogue::Catalogue;
use super::entry::{Entry, Freshness};
use super::fault::{FollowFault, Misplacement};
use super::host::{Host, Notice};
use super::live_stream::LiveStream;
use super::progress::{Attachment, Positions, Progress, Via};
use super::published::Published;
use crate::aeron::archive::{Replay, ReplayFault, ReplayRequest};
use crate::aeron::{Archive, Client, Outcome};
use crate::config::{Connection, SourceConfig};
use crate::metrics::ACONN_STATE_LIVE;
use crate::report::Topic;
use crate::runtime::mailbox::Receipt;
use crate::source::session::Reading;
use std::sync::Arc;
use std::time::{Duration, Instant};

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
}

impl Context<'_> {
    fn timeout(&self) -> Duration {
        self.connection.archive.timeout_millis.millis()
    }
}

enum State {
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

/// What the source must tell its host of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Change {
    Replaying,
    WentLive,
    FellBehind,
    Finished,
}

pub(super) struct Lane {
    pub recording_id: i64,
    progress: Arc<Progress>,
    state: State,
    live: Option<LiveStream>,
    /// A position that the host gave, and that no replay has yet shown to be a message boundary.
    unproven_checkpoint: Option<i64>,
    /// After an extension the next bytes beyond here come by replay, which shows whether the last frame is unchanged.
    proof_due_at: Option<i64>,
    extensions: u32,
    /// The host's position at the last poll, and since when it has been there.
    last_seen: (i64, Instant),
    replay_at: Instant,
    subscribe_at: Instant,
    /// The position at which replays keep failing, and when to give up.
    failing: Option<(i64, Instant)>,
    patience: Duration,
}

impl Lane {
    pub fn begin(cx: &mut Context, recording_id: i64, position: i64, is_checkpoint: bool) -> Self {
        let (now, entry, progress) = (cx.client.now(), &cx.catalogue.entries[&recording_id], Progress::at(position));
        cx.host.begin(&entry.recording, &progress, !is_checkpoint && position <= entry.recording.start_position);
        Self {
            recording_id,
            progress,
            state: State::Idle,
            live: None,
            unproven_checkpoint: is_checkpoint.then_some(position),
            proof_due_at: None,
            extensions: entry.extensions,
            last_seen: (position, now),
            replay_at: now,
            subscribe_at: now,
            failing: None,
            patience: FIRST_PATIENCE,
        }
    }

    pub fn positions(&self) -> Positions {
        self.progress.get()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state, State::Finished)
    }

    /// Whether it has asked for a replay, and does not know yet whether that works.
    pub fn is_trying(&self) -> bool {
        matches!(self.state, State::Starting(_) | State::Detaching(_, Some(_)))
    }

    /// The driver or the Archive is lost, and `receipt` is that of the notice which tells the host.
    pub fn interrupt(&mut self, receipt: Receipt) {
        (self.live, self.failing) = (None, None);
        if !self.is_finished() {
            self.state = State::Detaching(receipt, None);
        }
    }

    fn entry<'a>(&self, cx: &'a Context) -> &'a Entry {
        &cx.catalogue.entries[&self.recording_id]
    }

    fn entry_mut<'a>(&self, cx: &'a mut Context) -> &'a mut Entry {
        cx.catalogue.entries.get_mut(&self.recording_id).expect("a lane's recording is kept")
    }

    pub fn poll(&mut self, cx: &mut Context) -> Outcome<Option<Change>> {
        let (now, positions) = (cx.client.now(), self.positions());
        if positions.reached != self.last_seen.0 {
            self.last_seen = (positions.reached, now);
        }
        self.notice_extension(cx);
        self.poll_live(cx, positions)?;
        // After a fault, `interrupt` gives the next state.
        let (state, change) = match std::mem::replace(&mut self.state, State::Idle) {
            State::Idle => self.decide(cx, positions)?,
            State::Starting(replay) => self.await_replay(cx, replay, positions)?,
            State::Replaying(replay, attachment, fault) => {
                self.watch_replay(cx, replay, attachment, fault, positions)?
            }
            State::Live(attachment, stopped_since) => self.watch_live(cx, attachment, stopped_since, positions),
            State::Detaching(receipt, fault) => (self.await_detached(cx, receipt, fault)?, None),
            State::Finished => (State::Finished, None),
        };
        self.state = state;
        Ok(change)
    }

    fn notice_extension(&mut self, cx: &mut Context) {
        let entry = &cx.catalogue.entries[&self.recording_id];
        if entry.extensions == self.extensions || entry.freshness == Freshness::Unmeasured || !cx.config.follows() {
            return;
        }
        self.extensions = entry.extensions;
        cx.host.rename(&entry.recording);
        // The live stream is now that of the publisher which has extended it.
        self.live = None;
        self.proof_due_at =
            Some(self.positions().reached).filter(|_| self.progress.last_frame() < self.positions().boundary);
        match self.state {
            State::Finished => self.state = State::Idle,
            State::Live(..) => self.state = State::Detaching(cx.host.send(Notice::Detach), None),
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
            if entry.is_growing() && is_reading && is_near && is_proven && now >= self.subscribe_at {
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

    fn join_live(&mut self, cx: &mut Context, positions: Positions) -> Option<(State, Option<Change>)> {
        let live = self.live.as_mut().filter(|_| cx.catalogue.entries[&self.recording_id].is_active())?;
        let image = live.joinable(positions)?;
        cx.host.report.meters.state.set(ACONN_STATE_LIVE);
        let attachment = cx.host.attach(image, Via::Live);
        live.forget_lag();
        Some((State::Live(attachment, None), Some(Change::WentLive)))
    }

    fn decide(&mut self, cx: &mut Context, positions: Positions) -> Outcome<(State, Option<Change>)> {
        let Positions { reached, boundary } = positions;
        let entry = self.entry(cx);
        // A host that does not poll is sent no more, so that what waits for it is bounded.
        if entry.freshness == Freshness::Unmeasured || cx.host.is_backed_up() {
            return Ok((State::Idle, None));
        }
        if let Some(obstacle) = entry.obstacle(reached, boundary) {
            if cx.is_creating {
                return Ok((State::Idle, None));
            } else if !cx.config.skip_missing {
                return Err(FollowFault::Missing(&entry.recording, obstacle).into());
            }
            self.entry_mut(cx).skip(&obstacle);
            (self.progress, self.live) = (Progress::at(obstacle.resume_at), None);
            (self.unproven_checkpoint, self.proof_due_at) = (None, None);
            cx.host.send(Notice::Gap(obstacle.bytes()));
            cx.host.send(Notice::Skip(self.progress.clone()));
            cx.client.poll_within(Duration::ZERO);
            return Ok((State::Idle, None));
        }
        if !entry.is_growing() && reached >= entry.due.end.min(entry.recorded) {
            if reached > entry.recorded && !entry.is_active() {
                // The host has had live messages that were never recorded, and an extension would reuse their positions.
                let stop = entry.recorded;
                self.entry_mut(cx).cut_at(stop);
            }
            self.live = None;
            return Ok((State::Finished, Some(Change::Finished)));
        }
        if let Some(live) = self.join_live(cx, positions) {
            return Ok(live);
        }
        let entry = self.entry(cx);
        if reached >= entry.due.end || cx.client.now() < self.replay_at {
            return Ok((State::Idle, None));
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
        Ok((State::Starting(Replay::start(cx.client, cx.archive, request)), Some(Change::Replaying)))
    }

    fn await_replay(
        &mut self,
        cx: &mut Context,
        mut replay: Replay,
        positions: Positions,
    ) -> Outcome<(State, Option<Change>)> {
        let (now, outcome, entry) = (cx.client.now(), replay.poll()?, self.entry(cx));
        let state = match (outcome, replay.image()) {
            (Err(ReplayFault::NoTurn), _) => {
                let advice = "If this lasts, raise aeron.archive.max.concurrent.replays";
                cx.host.report.warn(
                    Topic::Replay,
                    format_args!("{}, so this source waits its turn. {advice}", ReplayFault::NoTurn),
                );
                self.replay_at = now + RETRY_PAUSE;
                State::Idle
            }
            (Err(fault), _) => self.abandon(cx, None, fault),
            (Ok(()), Some(image)) => {
                let checkpoint = self.unproven_checkpoint.take().filter(|&position| position == replay.position());
                if let Some(position) = checkpoint.filter(|&position| image.is_boundary(position) == Some(false)) {
                    return Err(FollowFault::BadCheckpoint(entry, position, Misplacement::MidMessage).into());
                }
                self.last_seen.1 = now;
                let attachment = cx.host.attach(image, Via::Replay);
                State::Replaying(replay, attachment, None)
            }
            _ if entry.obstacle(positions.reached, positions.boundary).is_some() => State::Idle,
            _ if now >= replay.start + cx.timeout() => {
                self.abandon(cx, None, ReplayFault::Unreachable("nothing came within archive.timeoutMillis".to_owned()))
            }
            _ => State::Starting(replay),
        };
        Ok((state, None))
    }

    fn watch_replay(
        &mut self,
        cx: &mut Context,
        mut replay: Replay,
        attachment: Arc<Attachment>,
        fault: Option<ReplayFault>,
        positions: Positions,
    ) -> Outcome<(State, Option<Change>)> {
        let fault = fault.or(replay.poll()?.err());
        if attachment.is(Reading::Diverged) {
            self.entry_mut(cx).mark_rewritten();
            return Ok((State::Detaching(cx.host.send(Notice::Detach), None), None));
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
            self.abandon(cx, Some(Notice::Detach), fault)
        } else if replay.end().is_none()
            && end_of_stream.is_some_and(|end| reached >= end)
            && reached > replay.position()
        {
            // The recording has stopped, and has been extended since.
            State::Idle
        } else if replay.is_closed() || !attachment.is(Reading::Going) {
            self.abandon(cx, Some(Notice::Detach), ReplayFault::Stopped)
        } else if reached >= entry.recorded {
            self.last_seen.1 = now;
            self.yield_turn(cx, &replay, Duration::ZERO).unwrap_or(State::Replaying(replay, attachment, None))
        } else if still_for >= cx.timeout() {
            self.abandon(cx, Some(Notice::Detach), ReplayFault::Stalled)
        } else {
            State::Replaying(replay, attachment, None)
        };
        if let State::Replaying(replay, ..) = &state {
            cx.client.poll_soon(replay.start);
        }
        Ok((state, None))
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
        Some(State::Detaching(cx.host.send(Notice::Detach), None))
    }

    /// The cause of a failed replay may be in the catalogue, or the Archive may be gone, so it is asked first.
    fn abandon(&mut self, cx: &mut Context, notice: Option<Notice>, fault: ReplayFault) -> State {
        cx.catalogue.ask_again(self.recording_id);
        cx.client.poll_within(Duration::ZERO);
        State::Detaching(notice.map_or(Receipt::default(), |notice| cx.host.send(notice)), Some(fault))
    }

    fn await_detached(&mut self, cx: &mut Context, receipt: Receipt, fault: Option<ReplayFault>) -> Outcome<State> {
        if !cx.host.has_taken(receipt) || (fault.is_some() && self.entry(cx).freshness != Freshness::Fresh) {
            return Ok(State::Detaching(receipt, fault));
        }
        cx.client.poll_within(Duration::ZERO);
        let (now, Positions { reached, boundary }) = (cx.client.now(), self.positions());
        let entry = self.entry(cx);
        match (fault.filter(|_| entry.obstacle(reached, boundary).is_none()), self.unproven_checkpoint) {
            (None, _) => {}
            (Some(ReplayFault::MissingSegment(start)), _) => self.entry_mut(cx).lose_segment(start),
            (Some(ReplayFault::MidFrame), Some(position)) => {
                return Err(FollowFault::BadCheckpoint(entry, position, Misplacement::MidFrame).into());
            }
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

    fn watch_live(
        &mut self,
        cx: &mut Context,
        attachment: Arc<Attachment>,
        stopped_since: Option<Instant>,
        positions: Positions,
    ) -> (State, Option<Change>) {
        let (now, entry, reached) = (cx.client.now(), &cx.catalogue.entries[&self.recording_id], positions.reached);
        let (is_still, is_behind) = (self.last_seen.1 < now, reached < entry.recorded);
        let is_starved = is_behind && !attachment.has_frame(reached);
        let lag = self.live.as_mut().and_then(|live| live.lag(now, entry, reached, is_still, is_starved));
        let is_lost = self.live.as_ref().is_none_or(LiveStream::is_gone) || !attachment.is(Reading::Going);
        let end = self.live.as_ref().and_then(LiveStream::end_of_stream).or(entry.published.end());
        let stopped_since = stopped_since.or((!entry.is_active()).then_some(now));
        let has_lagged = lag.is_some_and(|lag| lag >= cx.config.fall_behind_millis.millis());
        let change = match stopped_since {
            _ if has_lagged || (is_lost && is_behind) => Some(Change::FellBehind),
            Some(since) if !is_behind => {
                let has_more = end.map_or(!entry.published.is_open(), |end| reached < end);
                if has_more && !is_lost && now < since + END_OF_STREAM_GRACE {
                    return (State::Live(attachment, stopped_since), None);
                }
                None
            }
            _ => return (State::Live(attachment, stopped_since), None),
        };
        // What the live stream has shown of its publisher outlasts the subscription.
        let published = &mut self.entry_mut(cx).published;
        match (end, &published) {
            (Some(end), _) => *published = Published::EndedAt(end),
            (None, Published::Elsewhere) if change.is_none() => *published = Published::ElsewhereUnwatched,
            _ => {}
        }
        self.live = None;
        cx.client.poll_within(Duration::from_millis(1));
        (State::Detaching(cx.host.send(Notice::Detach), None), change)
    }
}
