//! One publication as a source follows it: its position, and where its next bytes come from.
//!
//! A replay and the live stream hold the same frames at the same positions, so the host can change between them at
//! any message boundary. What cannot be undone, such as failing or skipping, is decided only in `State::Idle`, when
//! the host reads nothing and its position stands still.

mod deciding;
mod ending;
mod live;
mod range;
mod replay;
mod seeking;
mod turns;

use super::context::Context;
use crate::source::follow::exchange::{ArchiveIndex, LaneAction, Sample};
use crate::source::follow::notice::LaneNotice;
use crate::source::follow::progress::Value;
use crate::source::range::bounds::{Bound, Bounds};
use crate::source::token::Slot;
use aconn_archives::PublicationId;
use aconn_archives::token::{Bookmark, Fingerprint};
use aconn_archives::watched::{Ending, Positions, Standing, Suppliers, Tail, View};
use aconn_base::ids::{Position, RecordingId, SessionId};
use aconn_protocol::Outcome;
use aconn_protocol::archive::{LiveSample, ReplayFault, Supplier};
use std::time::{Duration, Instant};
use turns::Turns;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

enum State {
    /// Another lane must be read first.
    Waiting,
    /// Its turn has come, and the model has yet to say how it joins on to its producer's earlier lives.
    Joining,
    /// For that it searches `archive` for the last value of a life before its checkpoint. After a failure it pauses.
    LookingUp {
        archive: ArchiveIndex,
        retry_at: Option<Instant>,
    },
    /// It asks an Archive for nothing before `resume_at`.
    Idle {
        resume_at: Option<Instant>,
    },
    Seeking {
        bound: Bound,
        archives: Vec<ArchiveIndex>,
        /// The search is waiting for its turn until then.
        retry_at: Option<Instant>,
    },
    /// The replay has been asked for.
    Starting(Replay),
    /// `fault` is why the replay broke off, while the host reads what had arrived.
    Replaying {
        replay: Replay,
        fault: Option<ReplayFault>,
    },
    /// The host may read as far as `limit`.
    Live {
        limit: Position,
        stopped_since: Option<Instant>,
    },
    /// Waits for the host to take the notice that stops it reading.
    Detaching {
        resume_at: Option<Instant>,
    },
    /// The same after a replay has failed, which is judged once the Archives have been asked why.
    Failed(Supplier, ReplayFault),
    Finished(Ending),
}

const IDLE: State = State::Idle { resume_at: None };

#[derive(Clone, Copy)]
struct Replay {
    from: Supplier,
    position: Position,
    /// None if it follows the recording.
    end: Option<Position>,
    start: Instant,
}

/// What is taken to be so of the host's position, until a replay has shown it.
#[derive(Clone, Copy)]
enum Claim {
    None,
    /// A recording and position say that a message ends here.
    Boundary(Position),
    /// A token says that this frame is the last before it, and has this value if it is a producer's.
    LastFrame(Fingerprint, Option<i64>),
    /// An extension began no sooner than here. So the next bytes come by replay, in which the host checks its last frame.
    Unchanged(Position),
}

/// The lane's subscription to the live stream.
#[derive(Clone, Copy)]
enum Subscription {
    /// None is made before that time.
    Closed(Option<Instant>),
    Open {
        /// The host moves to it only when it has read what was recorded as it subscribed.
        goal: Position,
        /// Since when it has been awaited, or was last warned of.
        since: Instant,
        lagging_since: Option<Instant>,
    },
}

/// Where a lane's bookmark comes from.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Provenance {
    /// The model made it.
    Model,
    Token,
    /// A host gave its position.
    Checkpoint,
}

pub(super) struct Lane {
    pub id: PublicationId,
    pub slot: Slot,
    pub began_at: Position,
    state: State,
    subscription: Subscription,
    claim: Claim,
    bounds: Bounds,
    turns: Turns,
    sample: Sample,
    /// Since when the host has been at its position.
    still_since: Instant,
    /// As the host was last told: the recording, the Archive, and how many extensions there have been.
    recording_id: RecordingId,
    archive: Option<ArchiveIndex>,
    extensions: u32,
    /// The session that the host last read live, and so perhaps further than it was recorded.
    live_session_id: Option<SessionId>,
    /// The session that it last read by replay.
    replayed_session_id: Option<SessionId>,
    /// For a producer, the last value that the host has had of those that were recorded, and the oldest that is not yet.
    value: Option<i64>,
    unrecorded_value: Option<Value>,
    /// What `seek_last_value` has found, or `i64::MAX` from when it began.
    last_recorded_value: Option<i64>,
    /// Messages have been passed over since `value`, so that is not the last that the publication has had.
    has_skipped_values: bool,
    suppliers: Suppliers,
    /// The position at which replays keep failing, and when to give up.
    failing: Option<(Position, Instant)>,
    /// Where it last came to a loss, and had the Archives asked again.
    doubted_at: Option<Position>,
    /// Where it went back from to a cut, and how many extensions there had been. Only an extension puts other bytes there.
    went_back_from: Option<(Position, u32)>,
}

impl Lane {
    pub fn begin(cx: &mut Context, slot: Slot, bookmark: Bookmark, provenance: Provenance) -> Self {
        let Bookmark { publication: id, position, last_frame, .. } = bookmark;
        let watched = cx.catalogue.watch(id);
        watched.ceiling = watched.ceiling.max(Position::ZERO);
        if bookmark.is_finished {
            watched.tail = Tail::Reported;
        }
        let view = cx.catalogue.view(id);
        let is_listed = !view.watched.entries.is_empty();
        let is_same_session = match is_listed {
            true => bookmark.session_id == view.publication.session_id(),
            false => !view.publication.ends_in_other_session(bookmark.session_id, position),
        };
        // A token of version 1 has no values. Its last frame gives one.
        let is_valueless = bookmark.producer.is_some() && bookmark.value.is_none();
        let lacks_value = is_listed
            && last_frame.is_some()
            && (is_valueless || cx.reading.may_lack_values_after(view.holdings, &bookmark));
        let is_finished = bookmark.is_finished && is_same_session && !lacks_value && position >= view.publication.end();
        let is_within = is_listed && position <= view.recorded();
        let extended_by = (is_within && !is_same_session).then(|| view.publication.session_id());
        let recording_id = match provenance {
            Provenance::Checkpoint => bookmark.recording_id,
            _ => view.recording_at(position).unwrap_or(bookmark.recording_id),
        };
        let claim = match provenance {
            Provenance::Checkpoint => Claim::Boundary(position),
            _ => {
                last_frame.map_or(Claim::None, |frame| Claim::LastFrame(frame, bookmark.value.max(bookmark.live_value)))
            }
        };
        // A token lies within a message if a GAP has covered its first part.
        let may_start_mid_message = provenance != Provenance::Checkpoint;
        let told = Bookmark { recording_id, is_finished, ..bookmark };
        cx.out.act(slot, LaneAction::Begin { bookmark: told, may_start_mid_message });
        extended_by.into_iter().for_each(|session_id| cx.out.tell(slot, LaneNotice::Extended(session_id)));
        let mut lane = Self {
            id,
            slot,
            began_at: position,
            state: State::Waiting,
            subscription: Subscription::Closed(None),
            claim,
            bounds: Bounds::new(cx.config, position),
            turns: Turns::Whole,
            sample: Sample { last_frame: last_frame.map_or(position, |frame| frame.start), ..Sample::at(position) },
            still_since: cx.now,
            recording_id,
            archive: None,
            extensions: view.watched.extensions,
            live_session_id: (provenance == Provenance::Token).then_some(bookmark.session_id),
            replayed_session_id: None,
            value: bookmark.value,
            unrecorded_value: None,
            last_recorded_value: None,
            has_skipped_values: last_frame.is_none(),
            suppliers: Suppliers::default(),
            failing: None,
            doubted_at: None,
            went_back_from: None,
        };
        if is_finished {
            lane.state = State::Finished(Ending::Whole);
            lane.finish(cx);
        }
        lane
    }

    pub fn take_sample(&mut self, sample: Sample, now: Instant) {
        if sample.positions.reached != self.sample.positions.reached {
            self.still_since = now;
        }
        self.sample = sample;
    }

    pub fn positions(&self) -> Positions {
        self.sample.positions
    }

    fn reached(&self) -> Position {
        self.sample.positions.reached
    }

    fn standing<'a>(&self, cx: &'a Context) -> Standing<'a> {
        Standing {
            view: cx.catalogue.view(self.id),
            reading: cx.reading,
            at: self.positions(),
            unchecked_frame: if let Claim::LastFrame(frame, _) = self.claim { Some(frame) } else { None },
            live_session_id: self.live_session_id,
            has_unconfirmed_value: self.sample.value.is_some_and(|last| Some(last.number) > self.value),
            follows: cx.config.follows(),
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting)
    }

    pub fn is_reading(&self) -> bool {
        !matches!(self.state, State::Waiting | State::Joining | State::LookingUp { .. } | State::Finished(_))
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state, State::Finished(_))
    }

    /// A lane that is waiting is not behind: the one that it waits for may be.
    pub fn is_behind(&self, cx: &Context) -> bool {
        let awaits_from = self.bounds.is_before_range() && cx.catalogue.view(self.id).is_growing(self.reached());
        !awaits_from && !matches!(self.state, State::Waiting | State::Live { .. } | State::Finished(_))
    }

    /// Whether nothing happens to it until a publisher or an operator does something.
    pub fn is_idle(&self, cx: &Context) -> bool {
        match (&self.state, &self.sample.live) {
            (State::Live { stopped_since: None, .. }, LiveSample::Joined(image)) => {
                image.written <= self.reached().min(cx.catalogue.view(self.id).recorded())
            }
            (state, _) => matches!(state, State::Waiting | State::Finished(_)),
        }
    }

    /// Whether it has asked for a replay, and does not know yet whether that works.
    pub fn is_trying(&self) -> bool {
        matches!(self.state, State::Seeking { retry_at: None, .. } | State::Starting(_) | State::Failed(..))
    }

    /// Whether its checkpoint has no value for its producer, and a replay of the last frame is about to give one.
    pub fn is_to_learn_value(&self, cx: &Context) -> bool {
        let is_ready = matches!(self.state, State::Waiting | State::Joining | State::Idle { resume_at: None });
        let lacks_value = self.value.is_none() && cx.catalogue.view(self.id).publication.producer().is_some();
        (is_ready || self.is_trying()) && lacks_value && self.standing(cx).must_check_last_frame()
    }

    /// Whether it can finish without the host reading anything.
    pub fn is_at_its_end(&self, cx: &Context) -> bool {
        let publication = cx.catalogue.view(self.id).publication;
        self.is_finished() || (!publication.is_active() && self.reached() == publication.end())
    }

    /// Where `until` was found.
    pub fn range_end(&self) -> Option<Position> {
        self.bounds.end()
    }

    /// Whether all of it lies beyond `until`.
    pub fn is_beyond_range(&self) -> bool {
        self.is_finished() && self.range_end() == Some(self.began_at) && matches!(self.claim, Claim::None)
    }

    /// The lanes that it must follow have finished.
    pub fn release(&mut self) {
        debug_assert!(self.is_waiting());
        self.state = State::Joining;
    }

    /// All that it had open has been dropped, and the host is being told to stop reading.
    pub fn interrupt(&mut self) {
        (self.subscription, self.failing, self.sample.is_detached) = (Subscription::Closed(None), None, false);
        if self.is_reading() {
            self.state = State::Detaching { resume_at: None };
        } else if let State::LookingUp { .. } = self.state {
            self.state = State::Joining;
        }
    }

    fn has_request(&self) -> bool {
        matches!(
            self.state,
            State::LookingUp { .. } | State::Seeking { .. } | State::Starting(_) | State::Replaying { .. }
        )
    }

    pub fn advance(&mut self, cx: &mut Context) -> Outcome {
        self.check_flaw(cx, self.sample.flaw)?;
        self.note_value(cx);
        self.notice_extension(cx);
        self.keep_subscription(cx);
        let had_request = self.has_request();
        let is_answering = |archive| cx.catalogue.holdings.is_answering(archive);
        // After a fault, `interrupt` gives the next state.
        self.state = match std::mem::replace(&mut self.state, IDLE) {
            State::Waiting => State::Waiting,
            State::Joining => self.join_producer(cx)?,
            State::LookingUp { archive, retry_at } => self.await_looked_up(cx, archive, retry_at)?,
            State::Idle { resume_at } => self.decide(cx, resume_at.filter(|&time| cx.now < time))?,
            State::Seeking { archives, .. } if !archives.iter().all(|&archive| is_answering(archive)) => IDLE,
            State::Starting(replay) if !is_answering(replay.from.archive) => IDLE,
            State::Replaying { replay, .. } if !is_answering(replay.from.archive) => self.detach(cx, None),
            State::Seeking { bound, archives, retry_at } => self.await_found(cx, bound, archives, retry_at)?,
            State::Starting(replay) => self.await_replay(cx, replay)?,
            State::Replaying { replay, fault } => self.watch_replay(cx, replay, fault),
            State::Live { limit, stopped_since } => self.watch_live(cx, limit, stopped_since),
            State::Detaching { resume_at } if self.sample.is_detached => {
                cx.wake();
                State::Idle { resume_at }
            }
            state @ State::Detaching { .. } => state,
            State::Failed(from, fault) => self.judge_failure(cx, from, fault)?,
            State::Finished(ending) => self.watch_finished(cx, ending),
        };
        if had_request && !self.has_request() {
            cx.out.act(self.slot, LaneAction::Stop);
        }
        debug_assert!(self.reached() >= self.positions().boundary || !matches!(self.state, State::Finished(_)));
        debug_assert!(matches!(self.subscription, Subscription::Closed(_)) || !self.is_finished());
        Ok(())
    }

    /// Keeps up with the last value of a producer that the host has had, and that is known to be recorded.
    fn note_value(&mut self, cx: &mut Context) {
        let Some(last) = self.sample.value.filter(|last| Some(last.number) > self.value) else { return };
        let recorded = cx.catalogue.view(self.id).recorded();
        let is_recorded = |value: &Value| value.end <= recorded || self.live_session_id.is_none();
        let oldest = *self.unrecorded_value.get_or_insert(last);
        if let Some(value) = [last, oldest].into_iter().find(is_recorded) {
            (self.value, self.unrecorded_value) = (Some(value.number), Some(last).filter(|&last| last != value));
            self.has_skipped_values = false;
            cx.out.act(self.slot, LaneAction::Confirm(value));
            // The host's position shows the model whether it has run ahead of the recording.
            cx.reading.note_value(&cx.catalogue.holdings, self.id, self.reached().max(value.end), self.value);
        }
    }

    fn has_unrecorded_value(&self, view: View) -> bool {
        self.unrecorded_value.is_some() && self.last_recorded_value.is_none() && self.reached() > view.recorded()
    }

    /// The message that ends at the host's position has this value, and is recorded.
    fn learn_value(&mut self, cx: &mut Context, number: i64) {
        if cx.catalogue.view(self.id).publication.producer().is_some() {
            let end = self.positions().boundary;
            (self.value, self.has_skipped_values) = (self.value.max(Some(number)), false);
            cx.out.act(self.slot, LaneAction::Confirm(Value { number, end }));
            cx.reading.note_value(&cx.catalogue.holdings, self.id, end, self.value);
        }
    }

    fn notice_extension(&mut self, cx: &mut Context) {
        let view = cx.catalogue.view(self.id);
        if view.watched.extensions == self.extensions || view.is_unmeasured() || !cx.config.follows() {
            return;
        }
        let (session_id, has_more) =
            (view.publication.session_id(), view.is_being_recorded() || self.reached() < view.recorded());
        self.extensions = view.watched.extensions;
        // A copy of the very stream that the host is reading has been brought up to date.
        if let (State::Live { stopped_since, .. }, true) = (&mut self.state, self.live_session_id == Some(session_id)) {
            *stopped_since = None;
            return;
        }
        // The live stream is now that of the publisher which has extended it.
        self.unsubscribe(cx, None);
        match self.state {
            State::Finished(ending) => self.state = self.reopen(cx, ending),
            State::Live { .. } => self.state = self.detach(cx, None),
            _ => {}
        }
        cx.out.tell(self.slot, LaneNotice::Extended(session_id));
        // The host has the same fingerprint as a token, and checks it if it has more to read.
        let is_for_host = has_more || !matches!(self.claim, Claim::LastFrame(..));
        if is_for_host && self.sample.last_frame < self.positions().boundary {
            self.claim = Claim::Unchanged(self.reached());
        }
    }

    /// With one Archive, has the host's checkpoints name the recording that it reads.
    fn name_recording(&mut self, cx: &mut Context, recording_id: Option<RecordingId>) {
        if let Some(id) = recording_id.filter(|&id| id != self.recording_id && cx.config.archives.is_none()) {
            self.recording_id = id;
            cx.out.tell(self.slot, LaneNotice::Recording(id));
        }
    }

    /// The host must not be reading it.
    fn skip_to(&mut self, cx: &mut Context, position: Position) {
        self.unsubscribe(cx, None);
        (self.claim, self.live_session_id, self.replayed_session_id) = (Claim::None, None, None);
        (self.unrecorded_value, self.last_recorded_value, self.has_skipped_values) = (None, None, true);
        (self.sample, self.still_since) = (Sample::at(position), cx.now);
        let view = cx.catalogue.view(self.id);
        let (session_id, recording_id) = (view.publication.session_id(), view.recording_at(position));
        self.name_recording(cx, recording_id);
        cx.out.act(self.slot, LaneAction::Skip { position, session_id, is_among_repeats: self.bounds.is_dropping() });
    }

    fn detach(&mut self, cx: &mut Context, resume_at: Option<Instant>) -> State {
        self.sample.is_detached = false;
        cx.out.act(self.slot, LaneAction::Detach);
        State::Detaching { resume_at }
    }

    fn unsubscribe(&mut self, cx: &mut Context, retry_at: Option<Instant>) {
        if let Subscription::Open { .. } = self.subscription {
            (self.subscription, self.sample.live) = (Subscription::Closed(retry_at), LiveSample::Awaited);
            cx.out.act(self.slot, LaneAction::Unsubscribe);
        }
    }
}
