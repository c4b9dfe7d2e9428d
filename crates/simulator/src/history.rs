//! The truth that a run is judged by: numbered messages, and what became of each.

use crate::framework::Millis;
use std::collections::BTreeMap;

/// A message's length and bytes follow from its number. One in eight has several frames.
pub fn payload(number: u64) -> Vec<u8> {
    let mut payload = vec![number as u8; length(number)];
    payload[..8].copy_from_slice(&number.to_le_bytes());
    payload
}

pub fn length(number: u64) -> usize {
    let mixed = (number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize;
    8 + mixed / 8 % if mixed.is_multiple_of(8) { 6000 } else { 600 }
}

pub fn number_in(payload: &[u8]) -> u64 {
    u64::from_le_bytes(*payload.first_chunk().expect("a message begins with its number"))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Held,
    /// Its segment was purged, which leaves a sign in the catalogue.
    Trimmed,
    /// It was truncated away, or its recording was purged, at that time. Only one who saw it before can tell.
    Erased(Millis),
}

#[derive(Debug)]
pub struct Recorded {
    pub recording_id: i64,
    pub session_id: i32,
    pub start: i64,
    pub end: i64,
    pub time: Millis,
    pub fate: Fate,
}

/// One frame of a stream that several Archives record.
pub struct Piece {
    pub end: i64,
    /// That of the message which it begins.
    pub number: Option<u64>,
    pub ends_message: bool,
    /// How many Archives have recorded it.
    pub copies: usize,
}

#[derive(Default)]
pub struct History {
    /// With several Archives, by session and position. A "recording" below is then all the copies of one session.
    pub pieces: Option<BTreeMap<(i32, i64), Piece>>,
    /// Every message below this number has been accepted by a publisher.
    pub accepted: u64,
    /// Every message that an Archive has ever held whole.
    pub recorded: BTreeMap<u64, Recorded>,
    pub has_removals: bool,
    /// The recording of each session, and when each recording began and stopped. An extension has no stop here.
    pub recording_ids: BTreeMap<i32, i64>,
    pub starts: BTreeMap<i64, Millis>,
    pub stops: BTreeMap<i64, Millis>,
}

impl History {
    /// Whether nothing has happened that would justify a report of loss.
    pub fn is_spotless(&self) -> bool {
        !self.has_removals && self.recorded.len() as u64 >= self.accepted
    }

    /// An Archive has begun to record a session, or goes on with it.
    pub fn note_recording(&mut self, session_id: i32, recording_id: i64, start: Millis) {
        let next_id = if self.pieces.is_some() { self.starts.len() as i64 } else { recording_id };
        self.starts.entry(*self.recording_ids.entry(session_id).or_insert(next_id)).or_insert(start);
    }

    /// A message is recorded once each of its frames is, on whichever Archives.
    pub fn add_piece(&mut self, session_id: i32, position: i64, piece: Piece, time: Millis) {
        let Some(pieces) = &mut self.pieces else { return };
        pieces.entry((session_id, position)).or_insert(piece).copies += 1;
        let mut earlier = pieces.range((session_id, 0)..=(session_id, position)).rev();
        let Some((start, number)) = earlier.find_map(|(&(_, start), piece)| Some((start, piece.number?))) else {
            return;
        };
        let mut end = start;
        while let Some(piece) = pieces.get(&(session_id, end)) {
            end = piece.end;
            if piece.ends_message {
                let (recording_id, fate) = (self.recording_ids[&session_id], Fate::Held);
                self.recorded.entry(number).or_insert(Recorded { recording_id, session_id, start, end, time, fate });
                return;
            }
        }
    }

    /// The fewest Archives that have recorded any frame of a message.
    pub fn copies(&self, number: u64) -> usize {
        let Some(&Recorded { session_id, start, end, .. }) = self.recorded.get(&number) else { return 0 };
        let pieces = self.pieces.iter().flat_map(|pieces| pieces.range((session_id, start)..(session_id, end)));
        pieces.map(|(_, piece)| piece.copies).min().unwrap_or(1)
    }

    pub fn remove(&mut self, recording_id: i64, fate: Fate, is_hit: impl Fn(&Recorded) -> bool) {
        self.has_removals = true;
        let is_there =
            |message: &Recorded| message.recording_id == recording_id && !matches!(message.fate, Fate::Erased(_));
        self.recorded
            .values_mut()
            .filter(|message| is_there(message) && is_hit(message))
            .for_each(|message| message.fate = fate);
    }
}
