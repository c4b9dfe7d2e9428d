//! The conductor's end of the mailbox, and what the host's thread has been lent through it.

use crate::runtime::mailbox::{NoticeId, Outbox};
use crate::source::follow::notice::{LaneNotice, Notice};
use crate::source::follow::progress::Attachment;
use crate::source::session::Reading;
use crate::source::token::{Revision, Slot};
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
        if let Notice::Lane(_, LaneNotice::Read { attachment, .. }) = &notice {
            self.attachments.push(attachment.clone());
        }
        self.outbox.send(notice)
    }

    /// A revision takes the place of one that is still the last in the mailbox, so that they do not pile up for a host
    /// which does not poll.
    pub fn revise(&mut self, mut revision: Arc<Revision>) {
        let has_replaced = self.outbox.edit(|notices| {
            let Some(Notice::Revise(waiting)) = notices.back_mut() else { return false };
            let forgotten = [&waiting.forgotten[..], &revision.forgotten].concat();
            revision = Arc::new(Revision { summary: revision.summary.clone(), forgotten });
            *waiting = revision.clone();
            true
        });
        self.revisions.push(revision.clone());
        if !has_replaced {
            self.outbox.send(Notice::Revise(revision));
        }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::mailbox::mailbox;

    #[test]
    fn revisions_that_wait_one_behind_the_other_become_one() {
        let (outbox, mut inbox) = mailbox();
        let mut notifier = Notifier::new(outbox);
        let forgetting = |slot| Arc::new(Revision { forgotten: vec![Slot(slot)], ..Revision::default() });
        [0, 1].into_iter().for_each(|slot| notifier.revise(forgetting(slot)));
        let started = notifier.send(Notice::Started);
        (2..5).for_each(|slot| notifier.revise(forgetting(slot)));
        notifier.sweep();
        assert_eq!(notifier.revisions.len(), 2);
        assert!(!notifier.was_taken(started));

        let forgotten = std::iter::from_fn(|| inbox.take()).map(|notice| match notice {
            Notice::Revise(revision) => Vec::from_iter(revision.forgotten.iter().map(|slot| slot.0)),
            _ => Vec::new(),
        });
        assert_eq!(Vec::from_iter(forgotten), [vec![0, 1], vec![], vec![2, 3, 4]]);
    }
}
