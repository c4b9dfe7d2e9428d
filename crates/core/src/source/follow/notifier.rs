//! The host's thread, as the conductor sees it: the notices that it is sent, and the images that it holds.

use super::progress::{Attachment, Progress};
use crate::runtime::mailbox::{NoticeId, Outbox};
use crate::source::session::Reading;
use crate::source::token::{Bookmark, Watermark};
use aconn_base::error::Error;
use aconn_base::event::*;
use aconn_base::ids::{EpochMillis, SessionId};
use aconn_base::metrics::*;
use aconn_base::report::Report;
use std::sync::Arc;

/// With more than this waiting for the host, no more work is begun.
const MAX_WAITING: usize = 8;

pub(in crate::source) enum Notice {
    /// A lane is named by its slot, which is given to another once it has been forgotten.
    Lane(usize, LaneNotice),
    Watermark(Watermark),
    /// The notices before this one say where the source starts.
    Started,
    /// A recording that is gone. Tokens name it until its `Gap` has been delivered, so that a restart hides no loss.
    Missing(Bookmark),
    /// Reports one that is `Missing`. All come before another lane begins.
    Gap,
    /// Stop reading every lane.
    DetachAll,
    /// An event that has only a kind.
    Plain(u32),
    Failed(Error),
}

pub(in crate::source) enum LaneNotice {
    /// If `may_start_mid_message`, its position may be in the middle of a message.
    Begin {
        bookmark: Bookmark,
        progress: Arc<Progress>,
        may_start_mid_message: bool,
    },
    Extended {
        session_id: SessionId,
    },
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
    },
    /// The recording has been read to its end, or for an active one as far as it is going to be.
    End {
        stop_time: Option<EpochMillis>,
        is_unclean: bool,
        /// Its producer sends again what was not recorded whole.
        is_resent: bool,
    },
    /// The watermark now covers it.
    Forget,
}

/// The `state` metric follows this.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SourceState {
    /// It has not caught up yet, or has said that it fell behind.
    Behind,
    /// It has caught up before, and now replays the start of another recording.
    Resuming,
    /// Each lane is live, or has read all there is.
    CaughtUp,
    Ended,
}

pub(super) struct Notifier {
    outbox: Outbox<Notice>,
    pub report: Arc<Report<SourceMeters>>,
    /// Held here too, so that unmapping falls to the conductor.
    attachments: Vec<Arc<Attachment>>,
    source_state: SourceState,
    /// The index in `archives` of the one that gave the last replay.
    pub archive_in_use: usize,
}

impl Notifier {
    pub fn new(outbox: Outbox<Notice>, report: Arc<Report<SourceMeters>>) -> Self {
        report.meters.state.set(ACONN_STATE_REPLAYING);
        Self { outbox, report, attachments: Vec::new(), source_state: SourceState::Behind, archive_in_use: 0 }
    }

    pub fn send(&mut self, notice: Notice) -> NoticeId {
        self.outbox.send(notice)
    }

    pub fn tell(&mut self, slot: usize, notice: LaneNotice) -> NoticeId {
        self.send(Notice::Lane(slot, notice))
    }

    pub fn has_taken(&self, notice_id: NoticeId) -> bool {
        self.outbox.was_taken(notice_id)
    }

    pub fn is_backed_up(&self) -> bool {
        self.outbox.waiting() > MAX_WAITING
    }

    pub fn source_state(&self) -> SourceState {
        self.source_state
    }

    /// Sends no event.
    pub fn enter(&mut self, source_state: SourceState) {
        self.source_state = source_state;
        self.report.meters.state.set(match source_state {
            SourceState::Behind | SourceState::Resuming => ACONN_STATE_REPLAYING,
            SourceState::CaughtUp => ACONN_STATE_LIVE,
            SourceState::Ended => ACONN_STATE_ENDED,
        });
    }

    pub fn begin_replay(&mut self) {
        if self.source_state == SourceState::CaughtUp {
            self.enter(SourceState::Resuming);
        }
    }

    /// Only the first lane to leave the live stream is reported.
    pub fn fall_behind(&mut self) {
        if self.source_state != SourceState::Behind {
            self.enter(SourceState::Behind);
            self.send(Notice::Plain(ACONN_EVENT_FELL_BEHIND));
        }
    }

    pub fn attach(&mut self, slot: usize, attachment: Arc<Attachment>, is_caught_up: bool) -> Arc<Attachment> {
        self.attachments.push(attachment.clone());
        if is_caught_up {
            self.enter(SourceState::CaughtUp);
        }
        self.tell(slot, LaneNotice::Read { attachment: attachment.clone(), is_caught_up });
        attachment
    }

    pub fn has_work(&self) -> bool {
        let is_readable = |attachment: &Arc<Attachment>| {
            attachment.is(Reading::Going) && attachment.image.has_unread_frame(attachment.limit())
        };
        self.outbox.waiting() > 0 || self.attachments.iter().any(is_readable)
    }

    pub fn sweep(&mut self) {
        self.attachments.retain(|attachment| Arc::strong_count(attachment) > 1);
    }
}
