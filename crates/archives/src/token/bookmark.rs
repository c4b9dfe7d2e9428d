//! The half of a token that the host's thread keeps.

use crate::identity::{PublicationId, Rank};
use crate::mark::ProducerKey;
use aconn_base::ids::{Position, RecordingId, SessionId};
use aconn_shm::Frame;

/// Tells a frame from another that has since taken its position. Tokens store it, so the hash cannot change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint {
    pub start: Position,
    pub hash: u64,
}

impl Fingerprint {
    /// Only the two ends of a long payload count, so that the cost is the same for any message.
    #[inline]
    pub fn new(start: Position, payload: &[u8], value: i64) -> Self {
        use xxhash_rust::xxh3::xxh3_64_with_seed as hash;
        const END_BYTES: usize = 64;
        let (head, rest) = payload.split_at(payload.len().min(END_BYTES));
        let seed = value as u64 ^ (payload.len() as u64).rotate_right(16);
        let seed = if rest.is_empty() { seed } else { hash(&rest[rest.len().saturating_sub(END_BYTES)..], seed) };
        Self { start, hash: hash(head, seed) }
    }

    /// A fragment's reserved value does not count, since an event shows only the first's.
    #[inline]
    pub fn of(frame: &Frame) -> Self {
        Self::new(frame.start(), frame.payload, if frame.is_whole() { frame.reserved_value() } else { 0 })
    }
}

/// How far one publication has been read. `Reading` makes it, and the host's thread changes the fields from `session_id` on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bookmark {
    pub publication: PublicationId,
    pub rank: Rank,
    /// One of its recordings on some Archive, or `RecordingId::NONE`. With one Archive it is the last that was read.
    pub recording_id: RecordingId,
    pub producer: Option<ProducerKey>,
    pub session_id: SessionId,
    pub position: Position,
    /// Without one, `position` may be in the middle of a message.
    pub last_frame: Option<Fingerprint>,
    /// For a producer, the last value that has been delivered or dropped, of those that were seen to be recorded.
    pub value: Option<i64>,
    /// That of the last live message, if it may not have been recorded.
    pub live_value: Option<i64>,
    /// It had stopped, and was read to its end. If it is gone now, nothing is missing.
    pub is_finished: bool,
}
