//! Notices from the conductor to a host's thread, in order. The host checks with one load, and never waits.

use aconn_base::report::lock;
use std::collections::VecDeque;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};

struct Mailbox<T> {
    notices: Mutex<VecDeque<T>>,
    /// The length of `notices`. It is stored while the lock is held.
    waiting: AtomicUsize,
}

pub(crate) fn mailbox<T>() -> (Outbox<T>, Inbox<T>) {
    let mailbox = Arc::new(Mailbox { notices: Mutex::new(VecDeque::new()), waiting: AtomicUsize::new(0) });
    (Outbox { mailbox: mailbox.clone(), sent: 0 }, Inbox(mailbox))
}

/// Names a notice that has been sent.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct NoticeId(usize);

pub(crate) struct Outbox<T> {
    mailbox: Arc<Mailbox<T>>,
    sent: usize,
}

impl<T> Outbox<T> {
    pub fn send(&mut self, notice: T) -> NoticeId {
        self.edit(|notices| notices.push_back(notice));
        self.sent += 1;
        NoticeId(self.sent)
    }

    /// Changes the notices that the host has not yet taken. Removing any makes the ids of earlier notices meaningless.
    pub fn edit<R>(&mut self, change: impl FnOnce(&mut VecDeque<T>) -> R) -> R {
        let mut notices = lock(&self.mailbox.notices);
        let result = change(&mut notices);
        self.mailbox.waiting.store(notices.len(), Release);
        result
    }

    pub fn waiting(&self) -> usize {
        self.mailbox.waiting.load(Acquire)
    }

    /// Whether the host has taken this notice. If so, the caller can see all that the host's thread did before that.
    pub fn was_taken(&self, notice_id: NoticeId) -> bool {
        debug_assert!(notice_id.0 <= self.sent, "the notice is of another mailbox");
        self.sent - self.waiting() >= notice_id.0
    }
}

pub(crate) struct Inbox<T>(Arc<Mailbox<T>>);

impl<T> Inbox<T> {
    #[inline(always)]
    pub fn has_notice(&self) -> bool {
        self.0.waiting.load(Acquire) != 0
    }

    /// The next notice. None if there is none, or while the conductor holds the lock, in which case `has_notice` stays
    /// true.
    pub fn take(&mut self) -> Option<T> {
        let mut notices = self.has_notice().then(|| self.0.notices.try_lock().ok())??;
        let notice = notices.pop_front();
        self.0.waiting.store(notices.len(), Release);
        notice
    }

    /// As `take`, but it waits for the lock. It is for create, which may wait.
    pub fn lock_and_take(&mut self) -> Option<T> {
        let mut notices = lock(&self.0.notices);
        self.0.waiting.store(notices.len().saturating_sub(1), Release);
        notices.pop_front()
    }
}
