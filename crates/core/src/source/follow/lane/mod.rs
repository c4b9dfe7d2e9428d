//! One publication as a source follows it: its position, and where its next bytes come from.
//!
//! A replay and the live stream hold the same frames at the same positions, so the host can change between them at
//! any message boundary. What cannot be undone, such as failing or skipping, is decided only in `State::Idle`, when
//! the host reads nothing and its position stands still.

mod live;
mod replay;
mod seeking;
mod turns;

use super::bounds::{Bound, Bounds};
use super::context::Context;
use super::entry::{Cause, Entry, Obstacle};
use super::fault::FollowFault;
use super::live_stream::LiveStream;
use super::notifier::LaneNotice;
use super::progress::{Attachment, Positions, Progress};
use super::published::Published;
use super::seek::Seek;
use crate::runtime::mailbox::NoticeId;
use crate::source::token::{Bookmark, Fingerprint};
use aconn_base::ids::{Position, RecordingId, SessionId};
use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use aconn_protocol::archive::{Replay, ReplayFault};
use replay::Supplier;
use std::sync::Arc;
use std::time::{Duration, Instant};
use turns::Turns;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

enum State {
    /// Another lane must be read first.
    Waiting,
    Idle,
    Seeking(Box<Seek>, Bound),
    /// The replay has been asked for.
    Starting(Replay),
    /// Holds why the replay broke off, while the host reads what had arrived.
    Replaying(Replay, Arc<Attachment>, Option<ReplayFault>),
    /// Holds since when its recording has been stopped.
    Live(Arc<Attachment>, Option<Instant>),
    /// Waits for the host to take the notice that stops it reading. A replay that failed is judged then.
    Detaching(NoticeId, Option<ReplayFault>),
    /// The recording has been read to its end. It may yet be extended.
    Finished,
}

/// Where a lane begins.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    /// Where its recording is due from.
    Start,
    /// Where its recording now starts.
    Position(Position),
    Checkpoint(Position),
    Token(Bookmark),
}

/// What a host has said of its position, until a replay has shown that it is so.
#[derive(Clone, Copy)]
enum Claim {
    Boundary(Position),
    LastFrame(Fingerprint),
}

pub(super) struct Lane {
    /// Its key in the catalogue: a recording's id with one Archive, and a merged entry's with several.
    pub entry_id: RecordingId,
    pub slot: usize,
    progress: Arc<Progress>,
    state: State,
    live: Option<LiveStream>,
    supplier: Supplier,
    bounds: Bounds,
    /// What was not recorded just before it, until it is known whether that lies before `from`.
    gap_before: Option<i64>,
    pub began_at: Position,
    /// It has finished in the middle of a message, and a silent Archive may hold the rest.
    pub is_cut_in_doubt: bool,
    claim: Option<Claim>,
    /// After an extension the next bytes beyond here come by replay, which shows whether the last frame is unchanged.
    proof_due_at: Option<Position>,
    extensions: u32,
    /// The session that the host last read live, and so perhaps further than it was recorded.
    live_session_id: Option<SessionId>,
    /// No replay has begun yet, or been put off.
    is_untried: bool,
    /// The host's position at the last poll, and since when it has been there.
    last_seen: (Position, Instant),
    replay_at: Instant,
    subscribe_at: Instant,
    /// The position at which replays keep failing, and when to give up.
    failing: Option<(Position, Instant)>,
    turns: Turns,
}

impl Lane {
    pub fn begin(cx: &mut Context, slot: usize, entry_id: RecordingId, origin: Origin) -> Self {
        let (now, entry) = (cx.client.now(), &cx.catalogue.entries[&entry_id]);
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
        let may_start_mid_message =
            claim.is_none() || matches!(origin, Origin::Token(Bookmark { finished: Some(_), .. }));
        cx.notifier.tell(slot, LaneNotice::Begin { bookmark, progress: progress.clone(), may_start_mid_message });
        Self {
            entry_id,
            slot,
            progress,
            state: if bookmark.finished.is_some() { State::Finished } else { State::Waiting },
            live: None,
            supplier: Supplier::default(),
            bounds: Bounds::new(cx.config, bookmark.position),
            gap_before: None,
            began_at: bookmark.position,
            is_cut_in_doubt: false,
            claim,
            proof_due_at: None,
            extensions: entry.extensions,
            live_session_id,
            is_untried: true,
            last_seen: (bookmark.position, now),
            replay_at: now,
            subscribe_at: now,
            failing: None,
            turns: Turns::Whole,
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
    pub fn is_behind(&self, cx: &Context) -> bool {
        let awaits_from = self.bounds.is_before_range() && cx.catalogue.entries[&self.entry_id].is_growing();
        !awaits_from && !matches!(self.state, State::Waiting | State::Live(..) | State::Finished)
    }

    /// Where `until` was found.
    pub fn range_end(&self) -> Option<Position> {
        self.bounds.end()
    }

    /// Its session went on for `bytes` just before it, while nothing recorded that.
    pub fn report_gap_before(&mut self, cx: &mut Context, bytes: i64) {
        match self.bounds.pending(self.began_at) {
            Some((Bound::From, _)) => self.gap_before = Some(bytes),
            _ => _ = cx.notifier.tell(self.slot, LaneNotice::Gap(bytes)),
        }
    }

    /// The host must not be reading it.
    pub fn skip_to(&mut self, cx: &mut Context, position: Position) {
        (self.progress, self.live) = (Progress::at(position), None);
        (self.claim, self.proof_due_at, self.live_session_id) = (None, None, None);
        let session_id = self.entry(cx).recording.session_id;
        cx.notifier.tell(self.slot, LaneNotice::Skip { progress: self.progress.clone(), session_id });
    }

    fn detach(&self, cx: &mut Context) -> State {
        State::Detaching(cx.notifier.tell(self.slot, LaneNotice::Detach), None)
    }

    pub fn positions(&self) -> Positions {
        self.progress.get()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state, State::Finished)
    }

    /// Whether it has asked for its first replay, and does not know yet whether that works.
    pub fn is_trying(&self) -> bool {
        self.is_untried && matches!(self.state, State::Seeking(..) | State::Starting(_) | State::Detaching(_, Some(_)))
    }

    /// The driver or the Archive is lost, and `notice_id` is that of the notice which tells the host.
    pub fn interrupt(&mut self, notice_id: NoticeId) {
        (self.live, self.failing) = (None, None);
        if !matches!(self.state, State::Waiting | State::Finished) {
            self.state = State::Detaching(notice_id, None);
        }
    }

    fn entry<'a>(&self, cx: &'a Context) -> &'a Entry {
        &cx.catalogue.entries[&self.entry_id]
    }

    fn entry_mut<'a>(&self, cx: &'a mut Context) -> &'a mut Entry {
        cx.catalogue.entries.get_mut(&self.entry_id).expect("a lane's recording is kept")
    }

    pub fn poll(&mut self, cx: &mut Context) -> Outcome {
        let (now, positions) = (cx.client.now(), self.positions());
        if positions.reached != self.last_seen.0 {
            self.last_seen = (positions.reached, now);
        }
        self.notice_extension(cx);
        self.poll_live(cx, positions)?;
        let end = self.live.as_ref().and_then(LiveStream::end_of_stream).or(self.entry(cx).published.end());
        if let (Some(set), true) = (cx.archives.set(), end.is_some_and(|end| positions.reached >= end)) {
            set.publications.prove_end(self.entry_id);
        }
        // After a fault, `interrupt` gives the next state.
        self.state = match std::mem::replace(&mut self.state, State::Idle) {
            State::Waiting => State::Waiting,
            State::Idle => self.decide(cx, positions)?,
            State::Seeking(seek, bound) => self.await_found(cx, seek, bound)?,
            State::Starting(replay) if !cx.archives.holds(replay.archive()) => State::Idle,
            State::Replaying(replay, ..) if !cx.archives.holds(replay.archive()) => self.detach(cx),
            State::Starting(replay) => self.await_replay(cx, replay, positions)?,
            State::Replaying(replay, attachment, fault) => {
                self.watch_replay(cx, replay, attachment, fault, positions)?
            }
            State::Live(attachment, stopped_since) => self.watch_live(cx, attachment, stopped_since, positions),
            State::Detaching(notice_id, fault) => self.await_detached(cx, notice_id, fault)?,
            State::Finished => State::Finished,
        };
        Ok(())
    }

    fn notice_extension(&mut self, cx: &mut Context) {
        let entry = &cx.catalogue.entries[&self.entry_id];
        if entry.extensions == self.extensions || entry.is_unmeasured() || !cx.config.follows() {
            return;
        }
        self.extensions = entry.extensions;
        // Another of several Archives has begun to record the very stream that the host is reading.
        let is_same_session = entry.merged.is_some() && self.live_session_id == Some(entry.recording.session_id);
        if let (State::Live(_, stopped_since), true) = (&mut self.state, is_same_session) {
            *stopped_since = None;
            return;
        }
        cx.notifier.tell(self.slot, LaneNotice::Extended { session_id: entry.recording.session_id });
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

    /// Whether a token's last frame is in `copy`, and has not been compared with it.
    fn is_to_be_checked_in(&self, copy: &Entry) -> bool {
        let position = self.positions().boundary;
        let is_held =
            |frame: Fingerprint| copy.holds_from(frame.start, position) && position <= copy.due.end.min(copy.recorded);
        matches!(self.claim, Some(Claim::LastFrame(frame)) if is_held(frame) && !copy.is_purged())
    }

    fn must_check_last_frame(&self, cx: &Context) -> bool {
        self.claim.is_some()
            && self.positions().boundary <= self.entry(cx).due.end
            && cx.copies(self.entry_id).iter().any(|copy| self.is_to_be_checked_in(copy.entry))
    }

    fn decide(&mut self, cx: &mut Context, positions: Positions) -> Outcome<State> {
        let Positions { reached, boundary } = positions;
        let entry = self.entry(cx);
        // A host that does not poll is sent no more, so that what waits for it is bounded.
        if entry.is_unmeasured() || (cx.notifier.is_backed_up() && !cx.is_creating) {
            return Ok(State::Idle);
        }
        let (pending, may_replay) = (self.bounds.pending(reached), cx.client.now() >= self.replay_at);
        // What is missing matters only if it may lie within the range. A recording that is gone cannot be searched.
        if let (Some((bound, target)), None, false) = (pending, self.bounds.last_found, entry.is_purged()) {
            return Ok(if may_replay { self.start_seek(cx, bound, target, positions) } else { State::Idle });
        } else if self.bounds.is_over(reached) {
            return Ok(State::Finished);
        }
        let is_of_other_session = self.live_session_id.is_some_and(|id| id != entry.recording.session_id);
        // Another session has extended the recording from before what the host has read of the last.
        if is_of_other_session && reached > entry.recorded {
            self.entry_mut(cx).mark_rewritten();
        }
        let entry = self.entry(cx);
        if let Some(obstacle) = entry.obstacle(reached, boundary) {
            // The extension may have begun below here, and what would show that is gone.
            let is_unproven = self.proof_due_at == Some(reached) || is_of_other_session;
            return self.pass_obstacle(cx, obstacle, is_unproven).map(|()| State::Idle);
        }
        let must_check = self.must_check_last_frame(cx);
        if !entry.is_growing() && reached >= entry.due.end.min(entry.recorded) && !must_check {
            if reached > entry.recorded && !entry.is_active() && entry.merged.is_none() {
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
        Ok(match pending {
            _ if !may_replay => State::Idle,
            Some((bound, target)) if reached < entry.due.end => self.start_seek(cx, bound, target, positions),
            _ if reached < entry.due.end || must_check => self.start_replay(cx, positions),
            _ if entry.is_being_recorded() => State::Idle,
            _ => self.await_archives(cx),
        })
    }

    /// What its publisher wrote beyond a stopped recording whose end is missing. The same GAP must cover that.
    fn unrecorded_after(&self, cx: &Context, obstacle: &Obstacle) -> i64 {
        let entry = self.entry(cx);
        let is_last = !entry.is_active() && obstacle.missing.end >= entry.due.end && entry.merged.is_none();
        let is_continued =
            || cx.catalogue.after(self.entry_id).any(|it| it.recording.session() == entry.recording.session());
        // A producer sends again what was not recorded.
        let is_lost = is_last && cx.config.follows() && entry.recording.producer().is_none() && !is_continued();
        entry.published.end().filter(|_| is_lost).map_or(0, |end| (end - obstacle.missing.end).max(0))
    }

    fn pass_obstacle(&mut self, cx: &mut Context, obstacle: Obstacle, is_unproven: bool) -> Outcome {
        let was_recorded = !matches!(obstacle.cause, Cause::Unrecorded | Cause::BeforeRecording | Cause::NeverBegan);
        if cx.is_creating {
            return Ok(());
        } else if was_recorded && !cx.config.skip_missing {
            return Err(FollowFault::Missing(&self.entry(cx).recording, obstacle).into());
        }
        let bytes = match obstacle.bytes() {
            _ if is_unproven && obstacle.cause == Cause::SegmentsRemoved => -1,
            -1 => -1,
            bytes => bytes + self.unrecorded_after(cx, &obstacle),
        };
        if obstacle.cause == Cause::NeverBegan {
            let recording = &self.entry(cx).recording;
            cx.notifier.report.warn(Topic::Replay, format_args!("{recording} is a GAP: {}", obstacle.cause));
        }
        if bytes > obstacle.bytes() {
            self.entry_mut(cx).published = Published::Unknown;
        }
        self.entry_mut(cx).skip(&obstacle);
        if obstacle.cause != Cause::BeforeRecording {
            cx.notifier.tell(self.slot, LaneNotice::Gap(bytes));
        }
        self.skip_to(cx, obstacle.resume_at);
        cx.client.poll_within(Duration::ZERO);
        Ok(())
    }
}
