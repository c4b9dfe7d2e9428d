//! Whether a standby's copy holds the same bytes as its original.

use crate::failure::Result;
use aconn_archives::Listed;
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::BlockingArchive;
use std::ops::{ControlFlow, Range};
use xxhash_rust::xxh3::Xxh3;

/// Why a copy is not of the same bytes as its original. Aeron itself would not notice.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fork {
    #[error("its copy, recording {0}, has another MTU")]
    Shape(RecordingId),
    #[error("its copy, recording {0}, holds other messages before position {1}, so one was truncated and extended")]
    Content(RecordingId, Position),
}

/// Compares the last term that both hold.
pub fn find_fork(archives: [&BlockingArchive; 2], original: &Listed, copy: &Listed) -> Result<Option<Fork>> {
    let (id, end) = (copy.recording.id, original.end.min(copy.end));
    if original.recording.mtu != copy.recording.mtu {
        return Ok(Some(Fork::Shape(id)));
    }
    let start = original.recording.term_start(end - 1).max(copy.recording.start_position);
    let digest_of = |archive, listed: &Listed| digest(archive, listed.recording.id, start..end);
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
