//! Checkpoint tokens: how far a source has read each publication, in terms that hold on any Archive.

mod placement;
mod text;

pub use placement::{Misfit, Placement, REORDER_MILLIS};
pub(super) use text::MAX_BODY_BYTES;
pub use text::{Flaw, MAX_BOOKMARKS};

use aconn_protocol::Recording;
use aconn_shm::Frame;

/// Tells a frame from another that has since taken its position. Tokens store it, so the hash cannot change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint {
    pub start: i64,
    pub hash: u64,
}

impl Fingerprint {
    /// Only the two ends of a long payload count, so that the cost is the same for any message.
    #[inline]
    pub(super) fn new(start: i64, payload: &[u8], value: i64) -> Self {
        use xxhash_rust::xxh3::xxh3_64_with_seed as hash;
        const END_BYTES: usize = 64;
        let (head, rest) = payload.split_at(payload.len().min(END_BYTES));
        let seed = value as u64 ^ (payload.len() as u64).rotate_right(16);
        let seed = if rest.is_empty() { seed } else { hash(&rest[rest.len().saturating_sub(END_BYTES)..], seed) };
        Self { start, hash: hash(head, seed) }
    }

    /// A fragment's reserved value does not count, since an event shows only the first's.
    #[inline]
    pub(super) fn of(frame: &Frame) -> Self {
        Self::new(frame.start(), frame.payload, if frame.is_whole() { frame.reserved_value() } else { 0 })
    }
}

/// How far one recording has been read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bookmark {
    /// These two name the publication. A copy of the recording also has the same start time.
    pub initial_term_id: i32,
    pub term_length: i32,
    pub start_time: i64,
    /// As on the Archive that was being read.
    pub recording_id: i64,
    pub session_id: i32,
    pub position: i64,
    /// Without one, `position` may be in the middle of a message.
    pub last_frame: Option<Fingerprint>,
    /// The recording's stop time, once it has been read to its end.
    pub finished: Option<i64>,
}

impl Bookmark {
    pub(super) fn new(recording: &Recording, position: i64) -> Self {
        let &Recording { initial_term_id, term_length, start_time, id, session_id, .. } = recording;
        Self {
            initial_term_id,
            term_length,
            start_time,
            recording_id: id,
            session_id,
            position,
            last_frame: None,
            finished: None,
        }
    }

    /// All that it tells of its recording.
    pub(super) fn recording(&self, stream_id: i32) -> Recording {
        let &Self { initial_term_id, term_length, start_time, session_id, position, finished, .. } = self;
        Recording {
            stream_id,
            session_id,
            initial_term_id,
            term_length,
            start_position: position,
            stop_position: finished.map(|_| position),
            start_time,
            stop_time: finished,
            ..Recording::default()
        }
    }
}

/// Stands for all the recordings that are done with and have no bookmark any more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Watermark {
    /// The latest start time among them, and the highest id.
    pub start_time: i64,
    pub recording_id: i64,
    /// Every recording with a lower id is one of them, or has a bookmark.
    pub list_from: i64,
}

impl Watermark {
    pub(super) fn covering(earlier: Option<Self>, recording: &Recording) -> Self {
        let earlier = earlier.unwrap_or(Self { start_time: i64::MIN, recording_id: -1, list_from: 0 });
        let (start_time, recording_id) =
            (earlier.start_time.max(recording.start_time), earlier.recording_id.max(recording.id));
        Self { start_time, recording_id, ..earlier }
    }
}

/// A recording that has no bookmark and is above the watermark has not been begun.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Token {
    pub stream_id: i32,
    pub watermark: Option<Watermark>,
    pub bookmarks: Vec<Bookmark>,
}
