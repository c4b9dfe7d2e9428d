//! What a model Archive does for each request.

use super::session::Session;
use super::{Context, Recorder, Replay, Run};
use crate::driver::Origin;
use aconn_base::config::Channel;
use aconn_protocol::archive::protocol::{NONE, SCHEMA, error_code::*, template};

const GENERIC: i64 = 0;
const UNKNOWN_SUBSCRIPTION: i64 = 4;

type Outcome = Result<i64, (i64, &'static str)>;

fn session_id_in(channel: &str) -> Option<i32> {
    channel.parse::<Channel>().expect("a request holds a valid channel").session_id()
}

impl Run {
    /// `from` is the id of the publication that it came by.
    pub(super) fn serve(&mut self, cx: &mut Context, from: i64, request: &[u8]) -> Option<()> {
        let (now, (kind, mut fixed, mut texts)) = (cx.world.now(), SCHEMA.split(request)?);
        if kind == template::AUTH_CONNECT {
            let (correlation_id, stream_id, channel, name) =
                (fixed.long()?, fixed.int()?, texts.text()?, texts.text()?);
            let id = cx.driver.next_id();
            cx.driver.publish(id, self.client_id, stream_id, session_id_in(&channel), None);
            let mut session = Session::new(id, name, from, id, cx.driver.writer(id));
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
                let (mut next_id, channel_part) = (fixed.long()?, texts.text()?);
                for (id, stored) in recordings.range(next_id..) {
                    if stored.recording.channel.contains(&channel_part) {
                        session.send(now, stored.describe(session_id, correlation_id));
                    }
                    next_id = id + 1;
                }
                session.end_listing(now, correlation_id, next_id);
                session.note_listing(now);
                None
            }
            template::LIST_RECORDING => {
                let id = fixed.long()?;
                match recordings.get(&id) {
                    Some(stored) => session.send(now, stored.describe(session_id, correlation_id)),
                    None => session.end_listing(now, correlation_id, id),
                }
                None
            }
            template::RECORDING_POSITION => Some(match recordings.get(&fixed.long()?) {
                Some(stored) => Ok(if stored.recording.is_active() { stored.end } else { NONE }),
                None => Err((UNKNOWN_RECORDING, "unknown recording id")),
            }),
            template::FIND_LAST_MATCHING_RECORDING => {
                let (_, wanted) = (fixed.long()?, fixed.int()?);
                let found = recordings.values().rfind(|stored| stored.recording.session_id == wanted);
                Some(Ok(found.map_or(NONE, |stored| stored.recording.id)))
            }
            template::START_RECORDING => Some(self.start_recording(cx, session_id, fixed.int()?, texts.text()?, None)),
            template::STOP_RECORDING_SUBSCRIPTION => Some(
                self.stop_recorder(cx, fixed.long()?).ok_or((UNKNOWN_SUBSCRIPTION, "no recording subscription found")),
            ),
            template::STOP_RECORDING_BY_IDENTITY => {
                let id = fixed.long()?;
                let outcome = recordings.get(&id).map(|_| 0).ok_or((UNKNOWN_RECORDING, "unknown recording id"));
                let recorder = self.recorders.iter().find(|(_, recorder)| recorder.recording_id == Some(id));
                _ = recorder.map(|(&id, _)| id).and_then(|id| self.stop_recorder(cx, id));
                Some(outcome)
            }
            template::REPLAY => {
                let (recording_id, position, length, stream_id) =
                    (fixed.long()?, fixed.long()?, fixed.long()?, fixed.int()?);
                let end = if length == NONE { i64::MAX } else { position + length };
                let replay = Replay {
                    session_id,
                    correlation_id,
                    recording_id,
                    position,
                    end,
                    start: now,
                    was_connected: false,
                };
                Some(self.start_replay(cx, replay, stream_id))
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
        extends: Option<i64>,
    ) -> Outcome {
        if self.recorders.values().any(|recorder| recorder.channel == channel) {
            return Err((ACTIVE_SUBSCRIPTION, "recording exists for this stream and channel"));
        }
        let id = cx.driver.next_id();
        cx.driver.subscribe(id, self.client_id, stream_id, session_id_in(&channel));
        self.recorders.insert(id, Recorder { session_id, stream_id, channel, extends, recording_id: None });
        Ok(id)
    }

    fn start_replay(&mut self, cx: &mut Context, mut replay: Replay, stream_id: i32) -> Outcome {
        if self.replays.len() >= self.max_replays || replay.start < self.no_replays_until {
            return Err((MAX_REPLAYS, "max concurrent replays reached"));
        }
        let stored =
            cx.catalogue.recordings.get(&replay.recording_id).ok_or((UNKNOWN_RECORDING, "unknown recording id"))?;
        let (recording, position) = (&stored.recording, replay.position);
        if position < recording.start_position {
            return Err((GENERIC, "requested replay start position is before recording start position"));
        } else if position > stored.end || Some(position) == recording.stop_position {
            return Err((GENERIC, "requested replay start position must be before highest recorded position"));
        } else if position < stored.end && !stored.frames.contains_key(&position) {
            return Err((GENERIC, "replayPosition does not point to a valid frame"));
        }
        replay.end = replay.end.min(recording.stop_position.unwrap_or(i64::MAX));
        let (id, origin) = (cx.driver.next_id(), Origin { initial_term_id: recording.initial_term_id, position });
        cx.driver.publish(id, self.client_id, stream_id, None, Some(origin));
        self.replays.insert(id, replay);
        Ok(id)
    }
}
