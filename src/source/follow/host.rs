//! The host's thread, as the conductor sees it: the notices that it is sent, and the images that it holds.

use super::progress::{Attachment, Progress, Via};
use crate::aeron::Recording;
use crate::error::Error;
use crate::event::Event;
use crate::metrics::SourceMeters;
use crate::report::Report;
use crate::runtime::mailbox::{Outbox, Receipt};
use crate::shm::Image;
use std::sync::Arc;

/// With more than this waiting for the host, no more work is begun.
const MAX_WAITING: usize = 8;

pub(in crate::source) enum Notice {
    /// What follows is of this recording. Its start may be in the middle of a message.
    Begin {
        template: Event,
        progress: Arc<Progress>,
        is_at_start: bool,
    },
    /// The recording has been extended, perhaps by another session.
    Rename(Event),
    /// The live stream begins with CAUGHT_UP. A notice of its own could come after the first message.
    Read(Arc<Attachment>),
    /// Stop reading.
    Detach,
    /// This many bytes were missed, or -1 if that is unknown.
    Gap(i64),
    /// Go on from another position of this recording.
    Skip(Arc<Progress>),
    /// The recording has been read to its end, or for an active one as far as it is going to be.
    End {
        is_stopped: bool,
        is_unclean: bool,
    },
    /// An event that has only a kind.
    Plain(u32),
    Failed(Error),
}

pub(super) struct Host {
    outbox: Outbox<Notice>,
    pub report: Arc<Report<SourceMeters>>,
    /// Held here too, so that unmapping falls to the conductor.
    attachments: Vec<Arc<Attachment>>,
}

fn template(recording: &Recording) -> Event {
    let &Recording { id, session_id, stream_id, .. } = recording;
    Event { recording_id: id, session_id, stream_id, ..Event::default() }
}

impl Host {
    pub fn new(outbox: Outbox<Notice>, report: Arc<Report<SourceMeters>>) -> Self {
        Self { outbox, report, attachments: Vec::new() }
    }

    pub fn send(&mut self, notice: Notice) -> Receipt {
        self.outbox.send(notice)
    }

    pub fn has_taken(&self, receipt: Receipt) -> bool {
        self.outbox.was_taken(receipt)
    }

    pub fn is_backed_up(&self) -> bool {
        self.outbox.waiting() > MAX_WAITING
    }

    pub fn begin(&mut self, recording: &Recording, progress: &Arc<Progress>, is_at_start: bool) {
        self.send(Notice::Begin { template: template(recording), progress: progress.clone(), is_at_start });
    }

    pub fn rename(&mut self, recording: &Recording) {
        self.send(Notice::Rename(template(recording)));
    }

    pub fn attach(&mut self, image: &Arc<Image>, via: Via) -> Arc<Attachment> {
        let attachment = Attachment::new(image.clone(), via);
        self.attachments.push(attachment.clone());
        self.send(Notice::Read(attachment.clone()));
        attachment
    }

    pub fn sweep(&mut self) {
        self.attachments.retain(|attachment| Arc::strong_count(attachment) > 1);
    }
}
