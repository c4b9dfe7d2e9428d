//! What the conductor tells the host's thread.

use super::progress::{Attachment, Progress};
use crate::source::range::merge::Gate;
use crate::source::token::{Revision, Slot};
use aconn_archives::token::Bookmark;
use aconn_base::error::Error;
use aconn_base::ids::{RecordingId, SessionId};
use std::sync::Arc;

pub(in crate::source) enum Notice {
    Lane(Slot, LaneNotice),
    Revise(Arc<Revision>),
    /// The notices before this one say where the source starts.
    Started,
    /// Messages were missed that are of no lane. `bytes` is -1 if their size is unknown.
    Gap {
        session_id: Option<SessionId>,
        bytes: i64,
    },
    /// With `order: VALUE`, this takes the place of the last.
    Gate(Arc<Gate>),
    /// Stop reading every lane.
    DetachAll,
    /// An event that has only a kind.
    Plain(u32),
    Failed(Error),
}

pub(in crate::source) enum LaneNotice {
    Begin {
        bookmark: Bookmark,
        progress: Arc<Progress>,
        may_start_mid_message: bool,
    },
    /// The publication goes on, and from now on its events name this session.
    Extended(SessionId),
    /// What is read next lies in this recording.
    Recording(RecordingId),
    /// CAUGHT_UP comes with it, since a notice of its own could come after the first live message.
    Read {
        attachment: Arc<Attachment>,
        is_caught_up: bool,
    },
    /// Holds the index in `archives` of the one that the next replay is from.
    ArchiveChanged(usize),
    /// Stop reading.
    Detach,
    /// This many bytes were missed, or -1 if that is unknown.
    Gap(i64),
    /// Go on from another position. The lane is not being read.
    Skip {
        progress: Arc<Progress>,
        session_id: SessionId,
        is_among_repeats: bool,
    },
    /// The lane has been read as far as it is going to be, for now.
    End {
        /// The publication has stopped, and no Archive has more of it.
        is_finished: bool,
        is_unclean: bool,
        /// For a producer, as in a bookmark.
        value: Option<i64>,
    },
}
