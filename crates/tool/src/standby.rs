//! What a standby Archive holds of the primary's recordings, and whether that is the same.

use crate::archives::Held;
use crate::failure::Result;
use aconn_base::config::Channel;
use aconn_base::ids::{Position, RecordingId, TermId};
use aconn_protocol::BlockingArchive;
use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use xxhash_rust::xxh3::Xxh3;

/// The recordings of one Archive, by initial term id.
pub struct Index<'a>(HashMap<TermId, Vec<&'a Held>>);

impl<'a> Index<'a> {
    pub fn new(recordings: &'a [Held]) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        recordings.iter().for_each(|held| index.entry(held.recording.initial_term_id).or_default().push(held));
        Self(index)
    }

    /// Those of the same publication as `other`.
    pub fn of_same_publication(&self, other: &Held) -> impl Iterator<Item = &'a Held> {
        let same_terms = self.0.get(&other.recording.initial_term_id).into_iter().flatten().copied();
        same_terms.filter(|held| held.recording.is_same_publication(&other.recording, &Channel::default()))
    }

    /// The replica of `original`, or else the standby's own recording of some of the same bytes.
    pub fn copy_of(&self, original: &Held, originals: &Index) -> Option<&'a Held> {
        let is_replica = |copy: &Held, of: &Held| copy.recording.is_replica_of(&of.recording);
        let meets = |copy: &Held| {
            let reaches =
                |one: &Held, other: &Held| one.recording.is_active() || one.end > other.recording.start_position;
            reaches(copy, original) && reaches(original, copy)
        };
        let is_own = |copy: &Held| !originals.of_same_publication(copy).any(|other| is_replica(copy, other));
        let copies = self
            .of_same_publication(original)
            .filter(|copy| is_replica(copy, original) || (is_own(copy) && meets(copy)));
        copies.max_by_key(|copy| (is_replica(copy, original), copy.recording.is_active(), copy.end))
    }
}

/// Why a copy is not of the same bytes as its original. Aeron itself would not notice.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fork {
    #[error("its copy, recording {0}, has another MTU")]
    Shape(RecordingId),
    #[error("its copy, recording {0}, goes further, so it has been truncated since it was copied")]
    Ahead(RecordingId),
    #[error("its copy, recording {0}, holds other messages before position {1}, so one was truncated and extended")]
    Content(RecordingId, Position),
}

/// Compares the last term that both hold. `copy` must have been measured first.
pub fn find_fork(archives: [&BlockingArchive; 2], original: &Held, copy: &Held) -> Result<Option<Fork>> {
    let (id, end) = (copy.recording.id, original.end.min(copy.end));
    if original.recording.mtu != copy.recording.mtu {
        return Ok(Some(Fork::Shape(id)));
    } else if copy.end > original.end && copy.recording.is_replica_of(&original.recording) {
        return Ok(Some(Fork::Ahead(id)));
    }
    let start = original.recording.term_start(end - 1).max(copy.recording.start_position);
    let digest_of = |archive, held: &Held| digest(archive, held.recording.id, start..end);
    let differs = start < end && digest_of(archives[0], original)? != digest_of(archives[1], copy)?;
    Ok(differs.then_some(Fork::Content(id, end)))
}

/// Values do not count, since a driver can stamp them on arrival.
fn digest(archive: &BlockingArchive, recording_id: RecordingId, positions: Range<Position>) -> Result<u128> {
    let mut digest = Xxh3::new();
    archive.scan(recording_id, positions, |frame| {
        digest.update(&frame.end.0.to_le_bytes());
        digest.update(frame.payload);
        ControlFlow::Continue(())
    })?;
    Ok(digest.digest128())
}
