//! The truth that a run is judged by: numbered messages, and what became of each.

use super::world::Millis;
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

#[derive(Default)]
pub struct History {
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
