//! Sends that failed before they were published. No receipt or flush of the core knows of them, and a program that
//! never asks for their outcomes must still be told.

use aconn_base::error::{Error, Status};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

/// Those since the last flush that reported any.
#[derive(Default)]
pub struct Unsent {
    unheard_count: AtomicU64,
    /// Whether one has failed since the program last heard of a failure.
    is_news: AtomicBool,
    first_cause: OnceLock<Error>,
}

impl Unsent {
    pub fn add(self: &Arc<Self>, cause: &Error) -> UnsentMessage {
        self.unheard_count.fetch_add(1, Relaxed);
        self.first_cause.get_or_init(|| cause.clone());
        UnsentMessage { among: self.clone(), is_heard: false.into() }
    }

    /// Notes a failure after which the same message may be sent again.
    pub fn note_drop(&self) {
        self.is_news.store(true, Relaxed);
    }

    /// Whether a message was dropped, and the program cannot know it yet.
    #[inline]
    pub fn hides_drop(&self) -> bool {
        self.is_news.load(Relaxed)
    }

    /// The error for a flush or a close, if any outcome has not been taken. Each is reported once.
    pub fn take_report(this: &mut Arc<Self>) -> Option<Error> {
        let cause = this.first_cause.get()?.message.clone();
        let count = std::mem::take(this).unheard_count.load(Relaxed);
        let report = format!("{count} of the messages given to send_async were never published: {cause}");
        (count > 0).then(|| Status::DataLost.because(report))
    }
}

/// One of them.
pub struct UnsentMessage {
    among: Arc<Unsent>,
    is_heard: AtomicBool,
}

impl UnsentMessage {
    pub fn note_heard(&self) {
        if !self.is_heard.swap(true, Relaxed) {
            self.among.unheard_count.fetch_sub(1, Relaxed);
            self.among.is_news.store(false, Relaxed);
        }
    }
}
