//! A model Archive's session with one client: its answers, and how they are held up.

use crate::framework::Millis;
use aconn_base::ids::{Position, RecordingId, RegistrationId};
use aconn_protocol::Recording;
use aconn_protocol::archive::protocol::NONE;
use aconn_protocol::sbe::archive::*;
use aconn_shm::Writer;
use std::collections::VecDeque;

/// An answer's value, or an error's code and words.
pub type Outcome = Result<i64, (i64, &'static str)>;

pub struct Session {
    pub id: i64,
    /// The client's credentials.
    pub client: String,
    pub start: Millis,
    /// The ids of the two publications.
    pub requests: RegistrationId,
    pub responses: RegistrationId,
    writer: Writer,
    answers: VecDeque<(Millis, Vec<u8>)>,
    /// Since when it has been unable to send.
    pub blocked_since: Option<Millis>,
    /// Its client was subscribed at the last look.
    pub was_heard: bool,
    /// How late each answer is, and until when.
    pub lateness: (Millis, Millis),
    /// Nothing passes between the client and the Archive until then.
    pub cut_off_until: Millis,
    /// The next request is carried out, and not answered.
    pub loses_answer: bool,
}

impl Session {
    pub fn new(
        id: i64,
        client: String,
        requests: RegistrationId,
        responses: RegistrationId,
        writer: Writer,
        start: Millis,
    ) -> Self {
        Self {
            id,
            client,
            start,
            requests,
            responses,
            writer,
            answers: VecDeque::new(),
            blocked_since: None,
            was_heard: false,
            lateness: (0, 0),
            cut_off_until: 0,
            loses_answer: false,
        }
    }

    fn send(&mut self, now: Millis, answer: Vec<u8>) {
        if !self.loses_answer {
            let (delay, until) = self.lateness;
            self.answers.push_back((if now < until { now + delay } else { now }, answer));
        }
    }

    fn respond(&mut self, now: Millis, correlation_id: i64, relevant_id: i64, code: ControlResponseCode, words: &str) {
        let (control_session_id, error_message) = (self.id, words.into());
        let response =
            ControlResponse { control_session_id, correlation_id, relevant_id, code, version: None, error_message };
        self.send(now, response.encode());
    }

    pub fn answer(&mut self, now: Millis, correlation_id: i64, outcome: Outcome) {
        match outcome {
            Ok(value) => self.respond(now, correlation_id, value, ControlResponseCode::Ok, ""),
            Err((code, words)) => self.respond(now, correlation_id, code, ControlResponseCode::Error, words),
        }
    }

    pub fn describe(&mut self, now: Millis, correlation_id: i64, recording: &Recording) {
        let descriptor = RecordingDescriptor {
            control_session_id: self.id,
            correlation_id,
            recording_id: recording.id.0,
            start_timestamp: recording.start_time.0,
            stop_timestamp: recording.stop_time.map_or(NONE, i64::from),
            start_position: recording.start_position.0,
            stop_position: recording.stop_position.map_or(NONE, i64::from),
            initial_term_id: recording.initial_term_id.0,
            segment_file_length: recording.segment_length,
            term_buffer_length: recording.term_length,
            mtu_length: recording.mtu,
            session_id: recording.session_id.0,
            stream_id: recording.stream_id.0,
            stripped_channel: recording.channel.as_str().into(),
            original_channel: recording.channel.as_str().into(),
            source_identity: "".into(),
        };
        self.send(now, descriptor.encode());
    }

    pub fn end_listing(&mut self, now: Millis, correlation_id: i64, next_id: RecordingId) {
        self.respond(now, correlation_id, next_id.0, ControlResponseCode::RecordingUnknown, "");
    }

    pub fn signal_stop(
        &mut self,
        now: Millis,
        recording_id: RecordingId,
        subscription_id: RegistrationId,
        end: Position,
    ) {
        let signal = RecordingSignalEvent {
            control_session_id: self.id,
            correlation_id: NONE,
            recording_id: recording_id.0,
            subscription_id: subscription_id.0,
            position: end.0,
            signal: RecordingSignal::Stop,
        };
        self.send(now, signal.encode());
    }

    /// Sends the answers that are due, in order.
    pub fn flush(&mut self, now: Millis) {
        while let Some((_, answer)) = self.answers.front().filter(|(due, _)| now >= *due) {
            if now < self.cut_off_until || self.writer.write(answer, 0).is_err() {
                self.blocked_since.get_or_insert(now);
                return;
            }
            self.answers.pop_front();
        }
        self.blocked_since = None;
    }
}
