//! What a model Archive does for each request.

use super::session::{Outcome, Session};
use super::{Context, Look, Recorder, Replay, Run};
use crate::driver::Origin;
use crate::framework::fail;
use aconn_base::config::Channel;
use aconn_base::ids::{Position, RecordingId, RegistrationId, StreamId};
use aconn_protocol::archive::protocol::NONE;
use aconn_protocol::sbe::archive::*;
use aconn_shm::headers::archive_error_code::*;

const NO_SUCH_RECORDING: (i64, &str) = (UNKNOWN_RECORDING, "unknown recording id");

fn parse(channel: &str) -> Channel {
    channel.parse().expect("a request holds a valid channel")
}

impl Run {
    /// `from` is the id of the publication that it came by.
    pub(super) fn serve(&mut self, cx: &mut Context, from: RegistrationId, request: &[u8]) -> Option<()> {
        let recordings = &cx.catalogue.recordings;
        let (session_id, correlation_id, outcome) = match Message::decode(request) {
            Some(Message::AuthConnectRequest(it)) => return self.connect(cx, from, &it),
            Some(Message::CloseSessionRequest(it)) => {
                cx.driver.close_publication(self.sessions.remove(&it.control_session_id)?.responses);
                return Some(());
            }
            Some(Message::ListRecordingsForUriRequest(it)) => return self.list(cx, &it),
            Some(Message::ListRecordingRequest(it)) => {
                let (now, session) = (cx.actor.now(), self.sessions.get_mut(&it.control_session_id)?);
                match recordings.get(&RecordingId(it.recording_id)) {
                    Some(stored) => session.describe(now, it.correlation_id, &stored.recording),
                    None => session.end_listing(now, it.correlation_id, RecordingId(it.recording_id)),
                }
                session.loses_answer = false;
                return Some(());
            }
            Some(Message::RecordingPositionRequest(it)) => {
                let stored = recordings.get(&RecordingId(it.recording_id)).ok_or(NO_SUCH_RECORDING);
                let position = stored.map(|stored| if stored.recording.is_active() { stored.end.0 } else { NONE });
                (it.control_session_id, it.correlation_id, position)
            }
            Some(Message::FindLastMatchingRecordingRequest(it)) => {
                let mut listed = recordings.values().map(|stored| &stored.recording);
                let found =
                    listed.rfind(|found| (found.session_id.0, found.stream_id.0) == (it.session_id, it.stream_id));
                (it.control_session_id, it.correlation_id, Ok(found.map_or(NONE, |found| found.id.0)))
            }
            Some(Message::StartRecordingRequest2(it)) => {
                self.sessions.get(&it.control_session_id)?;
                let outcome =
                    self.start_recording(cx, it.control_session_id, StreamId(it.stream_id), &it.channel, None);
                (it.control_session_id, it.correlation_id, outcome)
            }
            Some(Message::StopRecordingSubscriptionRequest(it)) => {
                self.sessions.get(&it.control_session_id)?;
                let stopped = self.stop_recorder(cx, RegistrationId(it.subscription_id));
                let outcome = stopped.map(|()| 0).ok_or((UNKNOWN_SUBSCRIPTION, "no recording subscription found"));
                (it.control_session_id, it.correlation_id, outcome)
            }
            Some(Message::StopRecordingByIdentityRequest(it)) => {
                self.sessions.get(&it.control_session_id)?;
                let id = RecordingId(it.recording_id);
                let outcome = recordings.get(&id).map(|_| 0).ok_or(NO_SUCH_RECORDING);
                let recorder = self.recorders.iter().find(|(_, recorder)| recorder.recording_id == Some(id));
                _ = recorder.map(|(&id, _)| id).and_then(|id| self.stop_recorder(cx, id));
                (it.control_session_id, it.correlation_id, outcome)
            }
            Some(Message::ReplayRequest(it)) => {
                self.sessions.get(&it.control_session_id)?;
                (it.control_session_id, it.correlation_id, self.start_replay(cx, &it))
            }
            Some(Message::StopReplayRequest(it)) => {
                self.sessions.get(&it.control_session_id)?;
                self.stop_replay(cx, RegistrationId(it.replay_session_id));
                (it.control_session_id, it.correlation_id, Ok(0))
            }
            other => fail!("unknown-request", "the model Archive has no rule for {other:?}"),
        };
        let session = self.sessions.get_mut(&session_id)?;
        session.answer(cx.actor.now(), correlation_id, outcome);
        session.loses_answer = false;
        Some(())
    }

    fn connect(&mut self, cx: &mut Context, from: RegistrationId, request: &AuthConnectRequest) -> Option<()> {
        let (now, id, channel) = (cx.actor.now(), cx.driver.next_id(), parse(&request.response_channel));
        cx.driver.publish(id, self.client_id, StreamId(request.response_stream_id), channel.session_id(), None);
        cx.driver.publications.get_mut(&id)?.is_udp = !channel.is_ipc();
        let client = String::from_utf8_lossy(request.encoded_credentials).into_owned();
        // Each Archive numbers its sessions upwards from a start of its own.
        let number = ((cx.catalogue.archive as i64) << 32) + id.0;
        let mut session = Session::new(number, client, from, id, cx.driver.writer(id), now);
        session.answer(now, request.correlation_id, Ok(session.id));
        self.sessions.insert(session.id, session);
        Some(())
    }

    fn list(&mut self, cx: &mut Context, request: &ListRecordingsForUriRequest) -> Option<()> {
        let (now, session) = (cx.actor.now(), self.sessions.get_mut(&request.control_session_id)?);
        let (mut next_id, mut left) = (RecordingId(request.from_recording_id), request.record_count);
        for recording in cx.catalogue.recordings.range(next_id..).map(|(_, stored)| &stored.recording) {
            if recording.stream_id.0 == request.stream_id && recording.channel.contains(&*request.channel) {
                session.describe(now, request.correlation_id, recording);
                left -= 1;
                // A listing that reaches its count has no end.
                if left == 0 {
                    session.loses_answer = false;
                    return Some(());
                }
            }
            next_id = recording.id.next();
        }
        session.end_listing(now, request.correlation_id, next_id);
        if !std::mem::take(&mut session.loses_answer) {
            cx.looks.entry(session.client.clone()).or_default().push(Look { session_start: session.start, time: now });
        }
        Some(())
    }

    pub(super) fn start_recording(
        &mut self,
        cx: &mut Context,
        session_id: i64,
        stream_id: StreamId,
        channel: &str,
        extends: Option<RecordingId>,
    ) -> Outcome {
        // An Archive tells its subscriptions apart by these alone, so not by a sink's marks.
        let key = |channel: &str| {
            parse(channel).keeping(|key, _| ["endpoint", "interface", "control", "session-id", "tags"].contains(&key))
        };
        if self.recorders.values().any(|it| it.stream_id == stream_id && key(&it.channel) == key(channel)) {
            return Err((ACTIVE_SUBSCRIPTION, "recording exists for this stream and channel"));
        }
        let id = cx.driver.next_id();
        cx.driver.subscribe(id, self.client_id, stream_id, parse(channel).session_id());
        let channel = channel.to_owned();
        self.recorders.insert(id, Recorder { session_id, stream_id, channel, extends, recording_id: None });
        Ok(id.0)
    }

    fn start_replay(&mut self, cx: &mut Context, request: &ReplayRequest) -> Outcome {
        let (now, recording_id, position) =
            (cx.actor.now(), RecordingId(request.recording_id), Position(request.position));
        if self.replays.len() >= self.max_replays || now < self.no_replays_until {
            return Err((MAX_REPLAYS, "max concurrent replays reached"));
        }
        let stored = cx.catalogue.recordings.get(&recording_id).ok_or(NO_SUCH_RECORDING)?;
        let recording = &stored.recording;
        if position < recording.start_position {
            return Err((GENERIC, "requested replay start position is before recording start position"));
        } else if position > stored.end || Some(position) == recording.stop_position {
            return Err((GENERIC, "requested replay start position must be before highest recorded position"));
        } else if position < stored.end && !stored.frames.contains_key(&position) {
            return Err((GENERIC, "replayPosition does not point to a valid frame"));
        }
        let asked_end = if request.length == NONE { Position::MAX } else { position + request.length };
        let replay = Replay {
            session_id: request.control_session_id,
            correlation_id: request.correlation_id,
            recording_id,
            position,
            end: asked_end.min(recording.stop_position.unwrap_or(Position::MAX)),
            start: now,
            was_connected: false,
        };
        let (id, origin) = (cx.driver.next_id(), Origin { initial_term_id: recording.initial_term_id, position });
        cx.driver.publish(id, self.client_id, StreamId(request.replay_stream_id), None, Some(origin));
        cx.driver.publications.get_mut(&id).unwrap().is_udp = !parse(&request.replay_channel).is_ipc();
        self.replays.insert(id, replay);
        Ok(id.0)
    }
}
