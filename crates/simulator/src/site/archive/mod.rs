//! A model of Aeron's Archive. `tests/model/archive.rs` holds the real one to its rules.

mod catalogue;
mod requests;
mod session;

pub use catalogue::{Catalogue, SEGMENT_LENGTH, Stored};

use super::truth::Truth;
use crate::driver::Driver;
use crate::framework::{Actor, Millis, Setup, World};
use aconn_base::ids::{ClientId, Position, RecordingId, RegistrationId, StreamId};
use aconn_protocol::Recording;
use aconn_shm::Counter;
use aconn_shm::fixture::{MTU, TERM_LENGTH};
use aconn_shm::frame::{self, HEADER_LENGTH};
use aconn_shm::headers::archive_error_code::GENERIC;
use session::Session;
use std::collections::BTreeMap;
use std::rc::Rc;

/// How long a session or a replay waits for its subscriber.
const CONNECT_TIMEOUT: Millis = 5000;

pub fn control_stream_id(index: usize) -> StreamId {
    StreamId(1000 + index as i32)
}

/// A client has asked for a listing, and been answered.
#[derive(Clone, Copy)]
pub struct Look {
    /// When its session began, which tells that from others.
    pub session_start: Millis,
    pub time: Millis,
}

/// An Archive, through all the runs of its process.
pub struct Archive {
    pub actor: Rc<Actor>,
    index: usize,
    max_replays: usize,
    pub catalogue: Catalogue,
    pub backup: Option<Catalogue>,
    pub running: Option<Run>,
    starts_at: Millis,
    /// By the client's name, oldest first.
    pub looks: BTreeMap<String, Vec<Look>>,
}

impl Archive {
    pub fn new(world: &Rc<World>, setup: &Setup, index: usize) -> Self {
        let name = format!("archive-{index}");
        let actor = world.actor(&name, &name);
        actor.host.skew.set(setup.number(&format!("{name}.skew"), 0));
        Self {
            index,
            max_replays: if setup.flag(&format!("{name}.one-replay")) { 1 } else { 20 },
            catalogue: Catalogue::new(index, &actor),
            actor,
            backup: None,
            running: None,
            starts_at: 0,
            looks: BTreeMap::new(),
        }
    }

    pub fn split<'a>(&'a mut self, driver: &'a mut Driver, truth: &'a mut Truth) -> (&'a mut Option<Run>, Context<'a>) {
        let Self { actor, catalogue, looks, running, .. } = self;
        (running, Context { actor, driver, catalogue, truth, looks })
    }

    pub fn kill(&mut self, until: Millis) {
        (self.running, self.starts_at) = (None, until.max(self.starts_at));
    }

    pub fn step(&mut self, driver: &mut Driver, truth: &mut Truth) {
        let (index, max_replays, starts_at) = (self.index, self.max_replays, self.starts_at);
        let (running, mut cx) = self.split(driver, truth);
        let now = cx.actor.now();
        match running {
            None if now < starts_at || cx.driver.is_paused() || cx.driver.lacks_counters() => {}
            None => {
                cx.actor.tell("starts");
                *running = Some(Run::start(&mut cx, control_stream_id(index), max_replays));
            }
            Some(run) => {
                if !run.step(&mut cx) {
                    self.kill(now + 100);
                }
            }
        }
    }
}

pub struct Context<'a> {
    pub actor: &'a Actor,
    pub driver: &'a mut Driver,
    pub catalogue: &'a mut Catalogue,
    pub truth: &'a mut Truth,
    looks: &'a mut BTreeMap<String, Vec<Look>>,
}

/// A subscription that records one session, and ends with it.
struct Recorder {
    session_id: i64,
    stream_id: StreamId,
    channel: String,
    extends: Option<RecordingId>,
    recording_id: Option<RecordingId>,
}

struct Replay {
    session_id: i64,
    correlation_id: i64,
    recording_id: RecordingId,
    position: Position,
    end: Position,
    start: Millis,
    was_connected: bool,
}

/// One run of the Archive's process.
pub struct Run {
    client_id: ClientId,
    heartbeat: Counter,
    /// The id of its subscription to requests.
    requests: RegistrationId,
    pub sessions: BTreeMap<i64, Session>,
    /// By the ids of their subscriptions.
    recorders: BTreeMap<RegistrationId, Recorder>,
    /// By the ids of their publications.
    replays: BTreeMap<RegistrationId, Replay>,
    max_replays: usize,
    /// Other hosts hold every replay until then.
    pub no_replays_until: Millis,
    pub paused_until: Millis,
}

impl Run {
    fn start(cx: &mut Context, control_stream_id: StreamId, max_replays: usize) -> Self {
        // What was being recorded when the last run died stops at its last frame.
        let active = cx.catalogue.recordings.iter().filter(|(_, stored)| stored.recording.is_active());
        Vec::from_iter(active.map(|(&id, _)| id)).into_iter().for_each(|id| cx.catalogue.stop(id, cx.truth));
        let (client_id, requests) = (cx.driver.next_client_id(), cx.driver.next_id());
        let heartbeat = cx.driver.admit(client_id);
        cx.driver.subscribe(requests, client_id, control_stream_id, None);
        Self {
            client_id,
            heartbeat,
            requests,
            sessions: BTreeMap::new(),
            recorders: BTreeMap::new(),
            replays: BTreeMap::new(),
            max_replays,
            no_replays_until: 0,
            paused_until: 0,
        }
    }

    /// False once the driver has timed it out, which ends the process.
    fn step(&mut self, cx: &mut Context) -> bool {
        let now = cx.actor.now();
        if !self.heartbeat.is_allocated() {
            return false;
        } else if now < self.paused_until {
            return true;
        }
        self.heartbeat.set(cx.driver.clock().0);
        Vec::from_iter(self.recorders.keys().copied()).into_iter().for_each(|id| self.record(cx, id));
        Vec::from_iter(self.replays.keys().copied()).into_iter().for_each(|id| self.replay(cx, id));
        if !cx.driver.is_paused() {
            self.take_requests(cx);
        }
        self.sessions.retain(|_, session| {
            session.flush(now);
            let is_given_up = session.blocked_since.is_some_and(|since| now > since + CONNECT_TIMEOUT);
            let is_heard = cx.driver.publications.get(&session.responses).is_some_and(|it| it.log.is_connected());
            let is_deserted = std::mem::replace(&mut session.was_heard, is_heard) && !is_heard;
            let is_over = is_given_up || is_deserted || !cx.driver.publications.contains_key(&session.requests);
            if is_over {
                cx.driver.close_publication(session.responses);
            }
            !is_over
        });
        true
    }

    fn take_requests(&mut self, cx: &mut Context) {
        let mut requests = Vec::new();
        for (id, publication, position) in cx.driver.images(self.requests) {
            if self.sessions.values().any(|session| session.requests == id && cx.actor.now() < session.cut_off_until) {
                continue;
            }
            while let Some(frame) = publication.log.copy_frame(position.position()) {
                let word = u32::from_le_bytes(*frame[4..].first_chunk().unwrap());
                let (start, length) = (position.position(), frame.len() as i64);
                if word & frame::TYPE_MASK == frame::DATA && start < publication.written_to {
                    requests.push((id, frame));
                }
                position.set_position(start + length);
            }
        }
        requests.into_iter().for_each(|(from, frame)| _ = self.serve(cx, from, &frame[HEADER_LENGTH..]));
    }

    fn record(&mut self, cx: &mut Context, id: RegistrationId) {
        let (now, recorder) = (cx.actor.now(), self.recorders.get_mut(&id).unwrap());
        let Some((_, publication, position)) = cx.driver.images(id).next() else {
            _ = recorder.recording_id.and_then(|_| self.stop_recorder(cx, id));
            return;
        };
        // The truth takes a publication in at the start of the next step.
        let Some(truth_index) = publication.truth else { return };
        let recording_id = *recorder.recording_id.get_or_insert_with(|| {
            let id = recorder.extends.inspect(|&id| cx.catalogue.extend(id, publication.session_id, cx.truth));
            let id = id.unwrap_or_else(|| {
                let recording = Recording {
                    channel: recorder.channel.clone(),
                    stream_id: recorder.stream_id,
                    session_id: publication.session_id,
                    initial_term_id: publication.log.initial_term_id,
                    term_length: TERM_LENGTH as i32,
                    segment_length: SEGMENT_LENGTH as i32,
                    mtu: MTU as i32,
                    start_position: position.position(),
                    ..Recording::default()
                };
                cx.catalogue.begin(recording, truth_index, cx.truth)
            });
            let (session_id, start) = (publication.session_id, position.position());
            cx.actor
                .tell(format_args!("records publication {truth_index} (session {session_id}) as {id}, from {start}"));
            id
        });
        let stored = cx.catalogue.recordings.get_mut(&recording_id).unwrap();
        // It may stop between the frames of one message.
        for _ in 0..cx.actor.pick(0..16) {
            let Some(frame) = publication.log.copy_frame(stored.end) else { break };
            stored.append(frame.into(), cx.truth.frame_at(truth_index, stored.end), cx.truth, now);
            position.set_position(stored.end);
        }
        if publication.log.end_of_stream().is_some_and(|end| stored.end >= end) {
            self.stop_recorder(cx, id);
        }
    }

    fn stop_recorder(&mut self, cx: &mut Context, id: RegistrationId) -> Option<()> {
        let (now, recorder) = (cx.actor.now(), self.recorders.remove(&id)?);
        cx.driver.unsubscribe(id);
        if let Some(recording_id) = recorder.recording_id {
            cx.catalogue.stop(recording_id, cx.truth);
            let stored = &cx.catalogue.recordings[&recording_id];
            cx.actor.tell(format_args!("recording {recording_id} stops at {}", stored.end));
            // Only the session that asked for the recording is told.
            if let Some(session) = self.sessions.get_mut(&recorder.session_id) {
                session.signal_stop(now, recording_id, id, stored.end);
            }
        }
        Some(())
    }

    fn replay(&mut self, cx: &mut Context, id: RegistrationId) {
        let (now, replay) = (cx.actor.now(), self.replays.get_mut(&id).unwrap());
        let (publication, stored) = (&cx.driver.publications[&id], &cx.catalogue.recordings[&replay.recording_id]);
        let session = self.sessions.get_mut(&replay.session_id);
        if !publication.log.is_connected() {
            let has_waited = now > replay.start + CONNECT_TIMEOUT;
            if let (Some(session), false, true) = (session, replay.was_connected, has_waited) {
                session.answer(now, replay.correlation_id, Err((GENERIC, "no connection established for replay")));
            }
            if replay.was_connected || has_waited {
                self.stop_replay(cx, id);
            }
            return;
        }
        replay.was_connected = true;
        if session.is_some_and(|session| now < session.cut_off_until) {
            return;
        }
        replay.end = replay.end.min(stored.recording.stop_position.unwrap_or(Position::MAX));
        // It writes a whole block if it may write at all.
        let term_end = replay.position.round_down(SEGMENT_LENGTH) + SEGMENT_LENGTH;
        let limit = if replay.position < publication.limit.counter.position() {
            replay.end.min(term_end)
        } else {
            Position::ZERO
        };
        for (_, frame) in
            stored.frames.range(replay.position..limit.max(replay.position)).take(cx.actor.pick(0..64) as usize)
        {
            publication.log.append(&frame.bytes);
            replay.position += frame.bytes.len() as i64;
        }
        if replay.position >= replay.end {
            self.replays.remove(&id);
            cx.driver.close_publication(id);
        }
    }

    fn stop_replay(&mut self, cx: &mut Context, id: RegistrationId) {
        self.replays.remove(&id).inspect(|_| cx.driver.revoke_publication(id));
    }

    /// An Archive removes nothing that a replay has yet to pass, so an operator does this first.
    pub fn stop_replays(&mut self, cx: &mut Context, recording_id: RecordingId, before: Position) {
        let ids = self
            .replays
            .iter()
            .filter(|(_, replay)| replay.recording_id == recording_id && replay.position < before)
            .map(|(&id, _)| id);
        Vec::from_iter(ids).into_iter().for_each(|id| self.stop_replay(cx, id));
    }

    pub fn stop_recordings(&mut self, cx: &mut Context) {
        Vec::from_iter(self.recorders.keys().copied()).into_iter().for_each(|id| _ = self.stop_recorder(cx, id));
    }

    /// The session of `publication_id` must begin where the recording stopped.
    pub fn extend(&mut self, cx: &mut Context, recording_id: RecordingId, publication_id: RegistrationId) {
        let stream_id = cx.catalogue.recordings[&recording_id].recording.stream_id;
        let channel = format!("aeron:ipc?session-id={}", cx.driver.publications[&publication_id].session_id);
        let id = self.start_recording(cx, -1, stream_id, &channel, Some(recording_id)).map(RegistrationId).unwrap();
        cx.truth.watch(Some(cx.driver), cx.actor.now());
        self.record(cx, id);
    }
}
