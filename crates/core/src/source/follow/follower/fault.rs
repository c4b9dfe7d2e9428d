//! Why a source that reads from the Archive cannot go on.

use aconn_archives::token::{Bookmark, MAX_BOOKMARKS};
use aconn_archives::watched::{Cause, Defect, Entry, Obstacle, RecordingList};
use aconn_archives::{Loss, Refusal};
use aconn_base::config::Connection;
use aconn_base::error::Status;
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::archive::ReplayFault;
use aconn_protocol::{Fault, Recording};
use std::fmt;

const SKIP: &str = "To go on past a GAP, set skipMissing";

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Misplacement {
    #[error("is outside")]
    Outside,
    #[error("is in the middle of a frame of")]
    MidFrame,
    #[error("is in the middle of a message of")]
    MidMessage,
}

/// Each finishes the source. A `String` names a publication.
pub(super) enum FollowFault<'a> {
    Missing(Obstacle),
    /// The same in a range, among values that are not known to rise.
    MissingFromAnywhere(Obstacle),
    Lost(Loss),
    /// A producer's life begins after `after`, and its values have been delivered only to `delivered`.
    MissingValues {
        life: String,
        delivered: i64,
        after: i64,
    },
    BadCheckpoint(&'a Entry, Position, Misplacement),
    /// The checkpoint's recording is of another channel or stream.
    OtherStream(&'a Recording, &'a Connection),
    NotFound(Option<RecordingId>, &'a Connection, RecordingList),
    Ambiguous(RecordingList),
    Refused(Refusal),
    /// A token's publication is gone, and had not been read to its end.
    Removed(Bookmark),
    /// A token's last frame is not the one that the recording holds there.
    Diverged(String, Position),
    TooMany(usize),
    Replay {
        recording_id: RecordingId,
        position: Position,
        end: Position,
        fault: ReplayFault,
    },
}

impl fmt::Display for FollowFault<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Missing(Obstacle { cause: cause @ Cause::Damaged(Defect::Abandoned), missing, holder, .. }) => {
                write!(out, "the Archive cannot give {holder} from position {}: {cause}. {SKIP}", missing.start)
            }
            Self::Missing(Obstacle { cause, missing, holder, .. }) => {
                let (start, end) = (missing.start, missing.end);
                write!(out, "the Archive no longer has {holder} from position {start} to {end}: {cause}. {SKIP}")
            }
            Self::MissingFromAnywhere(obstacle) => write!(
                out,
                "{}. Any value of the range may have been there, unless valuesRise promises that values never fall",
                Self::Missing(obstacle.clone())
            ),
            Self::Lost(loss) => write!(out, "{loss}. {SKIP}"),
            Self::MissingValues { life, delivered, after } => write!(
                out,
                "no Archive has the producer's values after {delivered} up to {after}, which were recorded before \
                 {life} began. {SKIP}"
            ),
            Self::BadCheckpoint(Entry { recording, recorded, .. }, position, misplacement) => {
                let range = format!("{} to {recorded}", recording.start_position);
                write!(out, "startPosition {position} {misplacement} {recording}, whose valid range is {range}. ")?;
                write!(out, "Use the recording_id and position of one event, as they were")?;
                if position > recorded && !recording.is_active() {
                    write!(out, ". If it is of a live message that was never recorded, resume from {recorded}")?;
                } else if (Position::ZERO..recording.start_position).contains(position) {
                    write!(out, ". If what follows it has been removed, set skipMissing to go on past a GAP")?;
                }
                Ok(())
            }
            Self::OtherStream(recording, Connection { channel, stream_id, .. }) => write!(
                out,
                "{recording} is not of {channel} stream {stream_id}. Use the channel and streamId that the checkpoint \
                 came from"
            ),
            Self::NotFound(wanted_id, Connection { channel, stream_id, .. }, held) => {
                let wanted = wanted_id.map_or_else(|| format!("of {channel} stream {stream_id}"), |id| id.to_string());
                write!(out, "the Archive has no recording {wanted}. For stream {stream_id} it holds: {held}. ")?;
                out.write_str(match wanted_id {
                    Some(_) => {
                        "Either recordingId is of another Archive, or the recording was removed. If it was, \
                         skipMissing goes on past a GAP"
                    }
                    None if held.count() > 0 => {
                        "To read those, set channel to match theirs. A sink with record: true makes a new one"
                    }
                    None => {
                        "A sink with record: true makes one, and a CATCH_UP source with awaitRecording waits for that"
                    }
                })
            }
            Self::Ambiguous(rivals) => write!(
                out,
                "several publishers are being recorded: {rivals}. Set publishers to MANY, or pick one with session-id= \
                 in the channel"
            ),
            Self::Refused(refusal) => write!(out, "cannot resume from the checkpoint: {refusal}"),
            Self::Removed(Bookmark { recording_id, session_id, position, .. }) => {
                let is_named = *recording_id != RecordingId::NONE;
                let name = if is_named { format!("recording {recording_id}") } else { "a recording".to_owned() };
                write!(
                    out,
                    "the Archive no longer has {name} (session {session_id}), which the checkpoint has read only to \
                     position {position}: a purge or a restore removed it, or this is a standby that never had it. {SKIP}"
                )
            }
            Self::Diverged(name, position) => write!(
                out,
                "cannot resume from the checkpoint: {name} holds another message before position {position}, so it was \
                 truncated and then extended. {SKIP}"
            ),
            Self::TooMany(count) => write!(
                out,
                "{count} recordings are being recorded, part-read or among the last few finished; a source follows \
                 {MAX_BOOKMARKS} at most. Spread the publishers over more streams, or have those of one driver share a \
                 session with exclusivePublication: false"
            ),
            Self::Replay { recording_id, position, end, fault } => {
                write!(
                    out,
                    "the replay of recording {recording_id} was cut short at position {position} of {end}: {fault}"
                )
            }
        }
    }
}

impl From<FollowFault<'_>> for Fault {
    fn from(fault: FollowFault) -> Self {
        use FollowFault::*;
        let status = match &fault {
            Missing(obstacle) | MissingFromAnywhere(obstacle) => match obstacle.cause {
                Cause::Damaged(Defect::SegmentLost | Defect::Abandoned) => Status::ArchiveFailed,
                Cause::Damaged(Defect::Rewritten) => Status::BadCheckpoint,
                _ => Status::NoRecording,
            },
            Replay { .. } => Status::ArchiveFailed,
            Lost(_) | MissingValues { .. } | NotFound(..) | Removed(_) => Status::NoRecording,
            BadCheckpoint(..) | OtherStream(..) | Refused(_) | Diverged(..) => Status::BadCheckpoint,
            Ambiguous(_) | TooMany(_) => Status::AmbiguousRecording,
        };
        status.because(fault.to_string()).into()
    }
}
