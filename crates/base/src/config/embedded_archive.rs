//! What `launchEmbeddedArchive` and `archiveDirectoryName` go with.

use super::{ArchiveConfig, invalid};
use crate::error::Result;
use crate::ids::StreamId;
use std::path::PathBuf;

pub(super) const DEFAULT_DIRECTORY: &str = "aeron-archive";

/// The directory of the recordings, if an Archive is launched. A blank name means the default, as for the driver's.
pub(super) fn directory(launches: bool, name: &str) -> Option<PathBuf> {
    launches.then(|| PathBuf::from(if name.trim().is_empty() { DEFAULT_DIRECTORY } else { name }))
}

/// The stream on which the embedded Archive takes requests: that of the first of `archives` which is reached over IPC.
pub(super) fn request_stream_id(archives: &[ArchiveConfig]) -> Option<StreamId> {
    let local = archives.iter().find(|archive| archive.control_request_channel.is_ipc());
    local.map(|archive| archive.control_request_stream_id.id())
}

pub(super) fn validate(launches: bool, name: &str, archives: &[ArchiveConfig], has_sequencer: bool) -> Result<()> {
    let cause = if !launches && directory(true, name) != directory(true, DEFAULT_DIRECTORY) {
        "archiveDirectoryName is the embedded Archive's directory, so it needs launchEmbeddedArchive: true"
    } else if !launches {
        return Ok(());
    } else if name.contains('\0') {
        "archiveDirectoryName holds a NUL character"
    } else if has_sequencer {
        "a sequencer's members keep its messages, so sequencer takes no launchEmbeddedArchive. Use launchEmbeddedDriver"
    } else if request_stream_id(archives).is_none() {
        "the embedded Archive takes requests only over IPC, and this handle would ask only others. Turn \
         launchEmbeddedArchive off, or add {} to archives for it. For one with a UDP port, run `aconn archive --udp`"
    } else {
        return Ok(());
    };
    Err(invalid(cause))
}
