//! What a model Archive keeps on disk.

use crate::driver::Publication;
use crate::framework::Millis;
use crate::history::{Fate, History, Piece, Recorded, number_in};
use aconn_protocol::Recording;
use aconn_protocol::archive::protocol::{NONE, message, template};
use aconn_protocol::wire::Encoder;
use aconn_shm::fixture::{MTU, TERM_LENGTH};
use aconn_shm::frame::{self, HEADER_LENGTH};
use std::collections::BTreeMap;

pub const SEGMENT_LENGTH: i64 = TERM_LENGTH as i64;

pub struct Stored {
    pub recording: Recording,
    /// By their positions.
    pub frames: BTreeMap<i64, Vec<u8>>,
    pub end: i64,
    /// The number and the position of the message whose frames are being recorded.
    message: Option<(u64, i64)>,
    is_extended: bool,
}

impl Stored {
    pub fn append(&mut self, frame: Vec<u8>, now: Millis, history: &mut History) {
        let (start, word) = (self.end, u32::from_le_bytes(*frame[4..].first_chunk().unwrap()));
        self.end += frame.len() as i64;
        let is_data = word & frame::TYPE_MASK == frame::DATA;
        let number = (is_data && word & frame::BEGIN != 0).then(|| number_in(&frame[HEADER_LENGTH..]));
        let ends_message = is_data && word & frame::END != 0;
        self.message = number.map(|number| (number, start)).or(self.message);
        if history.pieces.is_some() {
            history.add_piece(
                self.recording.session_id,
                start,
                Piece { end: self.end, number, ends_message, copies: 0 },
                now,
            );
        } else if let Some((number, start)) = self.message.take_if(|_| ends_message) {
            let recorded = Recorded {
                recording_id: self.recording.id,
                session_id: self.recording.session_id,
                start,
                end: self.end,
                time: now,
                fate: Fate::Held,
            };
            assert!(history.recorded.insert(number, recorded).is_none(), "message {number} is recorded twice");
        }
        self.frames.insert(start, frame);
    }

    pub fn stop(&mut self, now: Millis, history: &mut History) {
        if !self.is_extended && history.pieces.is_none() {
            history.stops.insert(self.recording.id, now);
        }
        (self.recording.stop_position, self.recording.stop_time, self.message) = (Some(self.end), Some(now), None);
    }

    pub fn describe(&self, session_id: i64, correlation_id: i64) -> Vec<u8> {
        let it = &self.recording;
        let fixed = Encoder::default().long(session_id).long(correlation_id).long(it.id);
        let fixed = fixed.long(it.start_time).long(it.stop_time.unwrap_or(NONE));
        let fixed = fixed.long(it.start_position).long(it.stop_position.unwrap_or(NONE));
        let fixed = fixed.int(it.initial_term_id).int(it.segment_length).int(it.term_length).int(it.mtu);
        message(
            template::RECORDING_DESCRIPTOR,
            fixed.int(it.session_id).int(it.stream_id),
            &[&it.channel, &it.channel, ""],
        )
    }
}

#[derive(Default)]
pub struct Catalogue {
    pub recordings: BTreeMap<i64, Stored>,
    next_id: i64,
}

impl Catalogue {
    pub fn begin(&mut self, of: &Publication, channel: &str, stream_id: i32, position: i64, now: Millis) -> i64 {
        let recording = Recording {
            id: self.next_id,
            channel: channel.to_owned(),
            stream_id,
            session_id: of.session_id,
            initial_term_id: of.log.initial_term_id,
            term_length: TERM_LENGTH as i32,
            segment_length: SEGMENT_LENGTH as i32,
            mtu: MTU as i32,
            start_position: position,
            stop_position: None,
            start_time: now,
            stop_time: None,
        };
        self.recordings.insert(
            recording.id,
            Stored { recording, frames: BTreeMap::new(), end: position, message: None, is_extended: false },
        );
        self.next_id += 1;
        self.last_id()
    }

    pub fn holds(&self, session_id: i32, position: i64) -> bool {
        self.recordings.values().any(|it| it.recording.session_id == session_id && it.frames.contains_key(&position))
    }

    pub fn last_id(&self) -> i64 {
        self.next_id - 1
    }

    /// The id and the start time stay, and the session becomes the new publisher's.
    pub fn extend(&mut self, id: i64, session_id: i32) {
        let Stored { recording, is_extended, .. } = self.recordings.get_mut(&id).unwrap();
        *is_extended = true;
        (recording.session_id, recording.stop_position, recording.stop_time) = (session_id, None, None);
    }

    /// The stop time stays.
    pub fn truncate(&mut self, id: i64, position: i64, now: Millis, history: &mut History) {
        let stored = self.recordings.get_mut(&id).unwrap();
        stored.frames.split_off(&position);
        (stored.end, stored.recording.stop_position) = (position, Some(position));
        history.remove(id, Fate::Erased(now), |message| message.end > position);
    }

    pub fn purge_segments(&mut self, id: i64, position: i64, history: &mut History) {
        let stored = self.recordings.get_mut(&id).unwrap();
        (stored.frames, stored.recording.start_position) = (stored.frames.split_off(&position), position);
        history.remove(id, Fate::Trimmed, |message| message.start < position);
    }

    pub fn purge(&mut self, id: i64, now: Millis, history: &mut History) {
        self.recordings.remove(&id);
        history.remove(id, Fate::Erased(now), |_| true);
    }
}
