//! Notices from the supervisor's thread to the host's, in order.

use std::sync::atomic::{AtomicUsize, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, mpsc};

pub(super) fn mailbox<T>() -> (Outbox<T>, Inbox<T>) {
    let (sender, receiver) = mpsc::channel();
    let sent = Arc::new(AtomicUsize::new(0));
    (Outbox { sender, sent: sent.clone() }, Inbox { receiver, sent, received: 0 })
}

pub(super) struct Outbox<T> {
    sender: mpsc::Sender<T>,
    sent: Arc<AtomicUsize>,
}

impl<T> Outbox<T> {
    pub fn send(&self, notice: T) {
        if self.sender.send(notice).is_ok() {
            self.sent.fetch_add(1, Release);
        }
    }
}

pub(super) struct Inbox<T> {
    receiver: mpsc::Receiver<T>,
    /// Lets a poll check for notices with one load.
    sent: Arc<AtomicUsize>,
    received: usize,
}

impl<T> Inbox<T> {
    #[inline(always)]
    pub fn has_notice(&self) -> bool {
        self.sent.load(Acquire) != self.received
    }

    pub fn take(&mut self) -> Option<T> {
        let notice = self.has_notice().then(|| self.receiver.try_recv().ok())??;
        self.received += 1;
        Some(notice)
    }
}
