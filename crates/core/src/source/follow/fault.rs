//! Why a source that reads from the Archive cannot go on.

use super::catalogue::RecordingList;
use super::entry::{Cause, Entry, Obstacle};
use super::lanes::FINISHED_KEPT;
use crate::source::token::{Bookmark, MAX_BOOKMARKS, Misfit};
use aconn_base::config::Channel;
use aconn_base::error::Status;
use aconn_base::ids::{Position, RecordingId, StreamId};
use aconn_protocol::archive::ReplayFault;
use aconn_protocol::{Fault, Recording};
use std::fmt;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Misplacement {
    #[error("is outside")]
    Outside,
    #[error("is in the middle of a frame of")]
    MidFrame,
    #[error("is in the middle of a message of")]
    MidMessage,
}

/// Each finishes the source.
pub(super) enum FollowFault<'a> {
    Missing(&'a Recording, Obstacle),
    BadCheckpoint(&'a Entry, Position, Misplacement),
    /// The checkpoint's recording is of another channel or stream.
    OtherStream(&'a Recording, &'a Channel, StreamId),
    NotFound {
        wanted_id: Option<RecordingId>,
        channel: &'a Channel,
        stream_id: StreamId,
        held: RecordingList,
    },
    Ambiguous(RecordingList),
    Misfit(Misfit),
    /// A token's recording is gone, and had not been read to its end.
    Removed(Bookmark),
    /// A token's last frame is not the one that the recording holds there.
    Diverged(&'a Recording, Position),
    TooMany(usize),
    /// `from` or `until` is set, and the recording's first and last values are 0.
    NoValues(&'a Recording),
    Replay {
        entry: &'a Entry,
        position: Position,
        fault: ReplayFault,
    },
}

impl fmt::Display for FollowFault<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing(recording, Obstacle { cause: cause @ Cause::Abandoned, missing, .. }) => write!(
                out,
                "the Archive cannot give {recording} from position {}: {cause}. To go on past a GAP, set skipMissing",
                missing.start
            ),
            Self::Missing(recording, Obstacle { cause, missing, .. }) => write!(
                out,
                "the Archive no longer has {recording} from position {} to {}: {cause}. To go on past a GAP, set skipMissing",
                missing.start, missing.end
            ),
            Self::BadCheckpoint(Entry { recording, recorded, .. }, position, misplacement) => {
                let range = format!("{} to {recorded}", recording.start_position);
                write!(out, "startPosition {position} {misplacement} {recording}, whose valid range is {range}. ")?;
                write!(out, "Use the recording_id and position of one event, as they were")?;
                match position {
                    _ if position > recorded && !recording.is_active() => {
                        write!(out, ". If it is of a live message that was never recorded, resume from {recorded}")
                    }
                    Position(0..) if *position < recording.start_position => {
                        write!(out, ". If what follows it has been removed, set skipMissing to go on past a GAP")
                    }
                    _ => Ok(()),
                }
            }
            Self::OtherStream(recording, channel, stream_id) => write!(
                out,
                "{recording} is not of {channel} stream {stream_id}. Use the channel and streamId that the checkpoint came from"
            ),
            Self::NotFound { wanted_id, channel, stream_id, held } => {
                let wanted = wanted_id.map_or_else(|| format!("of {channel} stream {stream_id}"), |id| id.to_string());
                write!(out, "the Archive has no recording {wanted}. For stream {stream_id} it holds: {held}. ")?;
                write!(out, "A sink with record: true makes one")
            }
            Self::Ambiguous(rivals) => write!(
                out,
                "several publishers are being recorded: {rivals}. Set publishers to MANY, or pick one with session-id= \
                 in the channel"
            ),
            Self::Misfit(misfit) => write!(out, "cannot resume from the checkpoint: {misfit}"),
            Self::Removed(Bookmark { recording_id, session_id, position, .. }) => {
                let is_real = (RecordingId::FIRST..Recording::FIRST_MERGED_ID).contains(recording_id);
                let name = if is_real { format!("recording {recording_id}") } else { "a recording".to_owned() };
                write!(
                    out,
                    "the Archive no longer has {name} (session {session_id}), which the checkpoint has read only to \
                     position {position}: it was purged. To go on past a GAP, set skipMissing"
                )
            }
            Self::Diverged(recording, position) => write!(
                out,
                "cannot resume from the checkpoint: {recording} holds another message before position {position}, so \
                 it was truncated and then extended. To go on past a GAP, set skipMissing"
            ),
            Self::TooMany(count) => write!(
                out,
                "{count} recordings are being recorded, part-read or among the last {FINISHED_KEPT} finished; a source \
                 follows {MAX_BOOKMARKS} at most. Spread the publishers over more streams, or have those of one driver \
                 share a session with exclusivePublication: false"
            ),
            Self::NoValues(recording) => write!(
                out,
                "from and until go by each message's value, but the first and last of {recording} are both 0. Publish \
                 with stampTime, or give values that do not fall"
            ),
            Self::Replay { entry, position, fault } if entry.merged.is_some() => {
                write!(out, "no Archive can replay {} from position {position}: {fault}", entry.recording)
            }
            Self::Replay { entry, position, fault } => write!(
                out,
                "the replay of recording {} was cut short at position {position} of {}: {fault}",
                entry.recording.id, entry.due.end
            ),
        }
    }
}

impl From<FollowFault<'_>> for Fault {
    fn from(fault: FollowFault) -> Self {
        let status = match &fault {
            FollowFault::Missing(_, Obstacle { cause: Cause::SegmentLost | Cause::Abandoned, .. }) => {
                Status::ArchiveFailed
            }
            FollowFault::Missing(_, Obstacle { cause: Cause::Rewritten, .. }) => Status::BadCheckpoint,
            FollowFault::Missing(..) | FollowFault::NotFound { .. } | FollowFault::Removed(_) => Status::NoRecording,
            FollowFault::BadCheckpoint(..) | FollowFault::OtherStream(..) => Status::BadCheckpoint,
            FollowFault::Misfit(_) | FollowFault::Diverged(..) | FollowFault::NoValues(_) => Status::BadCheckpoint,
            FollowFault::Ambiguous(_) | FollowFault::TooMany(_) => Status::AmbiguousRecording,
            FollowFault::Replay { .. } => Status::ArchiveFailed,
        };
        status.because(fault.to_string()).into()
    }
}
