//! The conductor's end of the mailbox, and what the host's thread has been lent through it.

use crate::runtime::mailbox::{NoticeId, Outbox};
use crate::source::follow::notice::{LaneNotice, Notice, Revision, Slot};
use crate::source::follow::progress::Attachment;
use crate::source::session::Reading;
use std::sync::Arc;

/// With more than this waiting for the host, no more work is begun.
const MAX_WAITING: usize = 12;

pub(super) struct Notifier {
    outbox: Outbox<Notice>,
    /// These are held here too, so that unmapping and freeing them falls to the conductor.
    attachments: Vec<Arc<Attachment>>,
    revisions: Vec<Arc<Revision>>,
}

impl Notifier {
    pub fn new(outbox: Outbox<Notice>) -> Self {
        Self { outbox, attachments: Vec::new(), revisions: Vec::new() }
    }

    pub fn send(&mut self, notice: Notice) -> NoticeId {
        match &notice {
            Notice::Lane(_, LaneNotice::Read { attachment, .. }) => self.attachments.push(attachment.clone()),
            Notice::Revise(revision) => self.revisions.push(revision.clone()),
            _ => {}
        }
        self.outbox.send(notice)
    }

    pub fn tell(&mut self, slot: Slot, notice: LaneNotice) -> NoticeId {
        self.send(Notice::Lane(slot, notice))
    }

    pub fn was_taken(&self, notice_id: NoticeId) -> bool {
        self.outbox.was_taken(notice_id)
    }

    pub fn is_backed_up(&self) -> bool {
        self.outbox.waiting() > MAX_WAITING
    }

    pub fn has_work(&self) -> bool {
        let is_readable = |attachment: &Arc<Attachment>| {
            attachment.is(Reading::Going) && attachment.image.has_unread_frame(attachment.limit())
        };
        self.outbox.waiting() > 0 || self.attachments.iter().any(is_readable)
    }

    pub fn sweep(&mut self) {
        self.attachments.retain(|attachment| Arc::strong_count(attachment) > 1);
        self.revisions.retain(|revision| Arc::strong_count(revision) > 1);
    }
}
