//! What a model Archive does for each request.

use super::session::Session;
use super::{Context, Look, Recorder, Replay, Run};
use crate::driver::Origin;
use aconn_base::config::Channel;
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::Recording;
use aconn_protocol::archive::protocol::{NONE, SCHEMA, error_code::*, message, template};
use aconn_protocol::wire::Encoder;

const GENERIC: i64 = 0;
const UNKNOWN_SUBSCRIPTION: i64 = 4;

type Outcome = Result<i64, (i64, &'static str)>;

fn session_id_in(channel: &str) -> Option<i32> {
    channel.parse::<Channel>().expect("a request holds a valid channel").session_id()
}

fn is_udp(channel: &str) -> bool {
    channel.starts_with("aeron:udp")
}

fn describe(it: &Recording, session_id: i64, correlation_id: i64) -> Vec<u8> {
    let fixed = Encoder::default().long(session_id).long(correlation_id).long(it.id);
    let fixed = fixed.long(it.start_time).long(it.stop_time.unwrap_or(NONE));
    let fixed = fixed.long(it.start_position).long(it.stop_position.unwrap_or(NONE));
    let fixed = fixed.int(it.initial_term_id).int(it.segment_length).int(it.term_length).int(it.mtu);
    message(template::RECORDING_DESCRIPTOR, fixed.int(it.session_id).int(it.stream_id), &[&it.channel, &it.channel, ""])
}

impl Run {
    /// `from` is the id of the publication that it came by.
    pub(super) fn serve(&mut self, cx: &mut Context, from: i64, request: &[u8]) -> Option<()> {
        let (now, (kind, mut fixed, mut texts)) = (cx.actor.now(), SCHEMA.split(request)?);
        if kind == template::AUTH_CONNECT {
            let (correlation_id, stream_id, channel, name) =
                (fixed.long()?, fixed.int()?, texts.text()?, texts.text()?);
            let id = cx.driver.next_id();
            cx.driver.publish(id, self.client_id, stream_id, session_id_in(&channel), None);
            let mut session = Session::new(id, name, from, id, cx.driver.writer(id), now);
            cx.driver.publications.get_mut(&id)?.is_udp = is_udp(&channel);
            session.answer(now, correlation_id, Ok(id));
            self.sessions.insert(id, session);
            return Some(());
        }
        let session_id = fixed.long()?;
        if kind == template::CLOSE_SESSION {
            cx.driver.close_publication(self.sessions.remove(&session_id)?.responses);
            return Some(());
        }
        let (session, correlation_id) = (self.sessions.get_mut(&session_id)?, fixed.long()?);
        let recordings = &cx.catalogue.recordings;
        let outcome = match kind {
            template::LIST_RECORDINGS_FOR_URI => {
                let (mut next_id, _count) = (RecordingId(fixed.long()?), fixed.int()?);
                let (stream_id, channel_part) = (fixed.int()?, texts.text()?);
                for (id, stored) in recordings.range(next_id..) {
                    if stored.recording.stream_id == stream_id && stored.recording.channel.contains(&channel_part) {
                        session.send(now, describe(&stored.recording, session_id, correlation_id));
                    }
                    next_id = id.next();
                }
                session.end_listing(now, correlation_id, next_id.0);
                if !session.loses_answer {
                    let look = Look { session_start: session.start, time: now };
                    cx.looks.entry(session.client.clone()).or_default().push(look);
                }
                None
            }
            template::LIST_RECORDING => {
                let id = fixed.long()?;
                match recordings.get(&RecordingId(id)) {
                    Some(stored) => session.send(now, describe(&stored.recording, session_id, correlation_id)),
                    None => session.end_listing(now, correlation_id, id),
                }
                None
            }
            template::RECORDING_POSITION => Some(match recordings.get(&RecordingId(fixed.long()?)) {
                Some(stored) => Ok(if stored.recording.is_active() { stored.end.0 } else { NONE }),
                None => Err((UNKNOWN_RECORDING, "unknown recording id")),
            }),
            template::FIND_LAST_MATCHING_RECORDING => {
                let (_, wanted) = (fixed.long()?, (fixed.int()?, fixed.int()?));
                let found = recordings
                    .values()
                    .rfind(|stored| (stored.recording.session_id, stored.recording.stream_id) == wanted);
                Some(Ok(found.map_or(NONE, |stored| stored.recording.id)))
            }
            template::START_RECORDING => Some(self.start_recording(cx, session_id, fixed.int()?, texts.text()?, None)),
            template::STOP_RECORDING_SUBSCRIPTION => Some(
                self.stop_recorder(cx, fixed.long()?).ok_or((UNKNOWN_SUBSCRIPTION, "no recording subscription found")),
            ),
            template::STOP_RECORDING_BY_IDENTITY => {
                let id = fixed.long()?;
                let outcome =
                    recordings.get(&RecordingId(id)).map(|_| 0).ok_or((UNKNOWN_RECORDING, "unknown recording id"));
                let recorder =
                    self.recorders.iter().find(|(_, recorder)| recorder.recording_id == Some(RecordingId(id)));
                _ = recorder.map(|(&id, _)| id).and_then(|id| self.stop_recorder(cx, id));
                Some(outcome)
            }
            template::REPLAY => {
                let (recording_id, position, length, stream_id) =
                    (RecordingId(fixed.long()?), Position(fixed.long()?), fixed.long()?, fixed.int()?);
                let end = if length == NONE { Position::MAX } else { position + length };
                let replay = Replay {
                    session_id,
                    correlation_id,
                    recording_id,
                    position,
                    end,
                    start: now,
                    was_connected: false,
                };
                Some(self.start_replay(cx, replay, stream_id, &texts.text()?))
            }
            template::STOP_REPLAY => {
                self.stop_replay(cx, fixed.long()?);
                Some(Ok(0))
            }
            _ => panic!("the model Archive has no rule for template {kind}"),
        };
        let session = self.sessions.get_mut(&session_id)?;
        outcome.into_iter().for_each(|outcome| session.answer(now, correlation_id, outcome));
        session.loses_answer = false;
        Some(())
    }

    pub(super) fn start_recording(
        &mut self,
        cx: &mut Context,
        session_id: i64,
        stream_id: i32,
        channel: String,
        extends: Option<RecordingId>,
    ) -> Outcome {
        if self.recorders.values().any(|recorder| (recorder.stream_id, &recorder.channel) == (stream_id, &channel)) {
            return Err((ACTIVE_SUBSCRIPTION, "recording exists for this stream and channel"));
        }
        let id = cx.driver.next_id();
        cx.driver.subscribe(id, self.client_id, stream_id, session_id_in(&channel));
        self.recorders.insert(id, Recorder { session_id, stream_id, channel, extends, recording_id: None });
        Ok(id)
    }

    fn start_replay(&mut self, cx: &mut Context, mut replay: Replay, stream_id: i32, channel: &str) -> Outcome {
        if self.replays.len() >= self.max_replays || replay.start < self.no_replays_until {
            return Err((MAX_REPLAYS, "max concurrent replays reached"));
        }
        let stored =
            cx.catalogue.recordings.get(&replay.recording_id).ok_or((UNKNOWN_RECORDING, "unknown recording id"))?;
        let (recording, position) = (&stored.recording, replay.position);
        if position.0 < recording.start_position {
            return Err((GENERIC, "requested replay start position is before recording start position"));
        } else if position > stored.end || Some(position.0) == recording.stop_position {
            return Err((GENERIC, "requested replay start position must be before highest recorded position"));
        } else if position < stored.end && !stored.frames.contains_key(&position) {
            return Err((GENERIC, "replayPosition does not point to a valid frame"));
        }
        replay.end = replay.end.min(recording.stop_position.map_or(Position::MAX, Position));
        let (id, origin) =
            (cx.driver.next_id(), Origin { initial_term_id: recording.initial_term_id, position: position.0 });
        cx.driver.publish(id, self.client_id, stream_id, None, Some(origin));
        cx.driver.publications.get_mut(&id).unwrap().is_udp = is_udp(channel);
        self.replays.insert(id, replay);
        Ok(id)
    }
}
