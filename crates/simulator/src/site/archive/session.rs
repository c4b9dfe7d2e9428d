//! A model Archive's session with one client: its answers, and how they are held up.

use crate::framework::Millis;
use aconn_protocol::archive::protocol::{message, response_code, template};
use aconn_protocol::wire::Encoder;
use aconn_shm::Writer;
use std::collections::VecDeque;

const ERROR: i32 = 1;

pub struct Session {
    pub id: i64,
    /// The client's credentials.
    pub client: String,
    pub start: Millis,
    /// The ids of the two publications.
    pub requests: i64,
    pub responses: i64,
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
    pub fn new(id: i64, client: String, requests: i64, responses: i64, writer: Writer, start: Millis) -> Self {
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

    pub fn send(&mut self, now: Millis, answer: Vec<u8>) {
        if !self.loses_answer {
            let (delay, until) = self.lateness;
            self.answers.push_back((if now < until { now + delay } else { now }, answer));
        }
    }

    fn respond(&mut self, now: Millis, correlation_id: i64, value: i64, code: i32, words: &str) {
        let fixed = Encoder::default().long(self.id).long(correlation_id).long(value).int(code);
        self.send(now, message(template::CONTROL_RESPONSE, fixed, &[words]));
    }

    pub fn answer(&mut self, now: Millis, correlation_id: i64, outcome: Result<i64, (i64, &str)>) {
        match outcome {
            Ok(value) => self.respond(now, correlation_id, value, response_code::OK, ""),
            Err((code, words)) => self.respond(now, correlation_id, code, ERROR, words),
        }
    }

    pub fn end_listing(&mut self, now: Millis, correlation_id: i64, next_id: i64) {
        self.respond(now, correlation_id, next_id, response_code::RECORDING_UNKNOWN, "");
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
