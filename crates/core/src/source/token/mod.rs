//! Checkpoint tokens: how far a source has read each publication, in terms that hold on any Archive.

mod placement;
mod text;

pub use placement::{Misfit, Placement, REORDER_MILLIS};
pub(super) use text::MAX_BODY_BYTES;
pub use text::{Flaw, MAX_BOOKMARKS};

use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId, StreamId, TermId};
use aconn_protocol::Recording;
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
    pub(super) fn new(start: Position, payload: &[u8], value: i64) -> Self {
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
    pub initial_term_id: TermId,
    pub term_length: i32,
    pub start_time: EpochMillis,
    /// As on the Archive that was being read.
    pub recording_id: RecordingId,
    pub session_id: SessionId,
    pub position: Position,
    /// Without one, `position` may be in the middle of a message.
    pub last_frame: Option<Fingerprint>,
    /// The recording's stop time, once it has been read to its end.
    pub finished: Option<EpochMillis>,
}

impl Bookmark {
    pub(super) fn new(recording: &Recording, position: Position) -> Self {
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
    pub(super) fn recording(&self, stream_id: StreamId) -> Recording {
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
    pub start_time: EpochMillis,
    pub highest_id: RecordingId,
    /// Every recording with a lower id is one of them, or has a bookmark.
    pub list_from: RecordingId,
}

impl Watermark {
    pub(super) fn covering(earlier: Option<Self>, recording: &Recording) -> Self {
        let earlier = earlier.unwrap_or(Self {
            start_time: EpochMillis::MIN,
            highest_id: RecordingId::NONE,
            list_from: RecordingId::FIRST,
        });
        let (start_time, highest_id) =
            (earlier.start_time.max(recording.start_time), earlier.highest_id.max(recording.id));
        Self { start_time, highest_id, ..earlier }
    }
}

/// A recording that has no bookmark and is above the watermark has not been begun.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Token {
    pub stream_id: StreamId,
    pub watermark: Option<Watermark>,
    pub bookmarks: Vec<Bookmark>,
}
