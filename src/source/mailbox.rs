//! Notices from the supervisor's thread to the host's, in order.

use std::sync::atomic::{AtomicUsize, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, mpsc};

pub(super) fn mailbox<T>() -> (Outbox<T>, Inbox<T>) {
    let (sender, receiver) = mpsc::channel();
    let waiting = Arc::new(AtomicUsize::new(0));
    (Outbox { sender, waiting: waiting.clone() }, Inbox { receiver, waiting })
}

pub(super) struct Outbox<T> {
    sender: mpsc::Sender<T>,
    waiting: Arc<AtomicUsize>,
}

impl<T> Outbox<T> {
    pub fn send(&self, notice: T) {
        if self.sender.send(notice).is_ok() {
            self.waiting.fetch_add(1, Release);
        }
    }

    /// Whether the host has taken all that was sent.
    pub fn is_empty(&self) -> bool {
        self.waiting.load(Acquire) == 0
    }
}

pub(super) struct Inbox<T> {
    receiver: mpsc::Receiver<T>,
    /// Lets a poll check for notices with one load.
    waiting: Arc<AtomicUsize>,
}

impl<T> Inbox<T> {
    #[inline(always)]
    pub fn has_notice(&self) -> bool {
        self.waiting.load(Acquire) != 0
    }

    pub fn take(&mut self) -> Option<T> {
        let notice = self.has_notice().then(|| self.receiver.try_recv().ok())??;
        self.waiting.fetch_sub(1, Release);
        Some(notice)
    }
}
