//! Sends that failed before they were published. No receipt or flush of the core knows of them, and a program that
//! never asks for their outcomes must still be told.

use aconn_base::error::{Error, Status};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

#[derive(Default)]
pub struct Unsent {
    /// Those since anyone's last flush.
    recent: Arc<Tally>,
    /// Those since their own caller's last flush, which must fail even if another's came first.
    by_caller: HashMap<u64, Arc<Tally>>,
}

#[derive(Default)]
struct Tally {
    unheard_count: AtomicU64,
    /// Whether one was dropped since the program last heard of a failure.
    hides_drop: AtomicBool,
    first_cause: OnceLock<Error>,
}

impl Tally {
    fn report(&self) -> Option<Error> {
        let (count, cause) = (self.unheard_count.load(Relaxed), &self.first_cause.get()?.message);
        let report = format!("{count} of the messages given to send_async were never published: {cause}");
        (count > 0).then(|| Status::DataLost.because(report))
    }
}

impl Unsent {
    pub fn add(&mut self, caller: u64, cause: &Error) -> UnsentMessage {
        // Most tasks take their outcomes and end without a flush.
        if self.by_caller.len() == self.by_caller.capacity() {
            self.by_caller.retain(|_, tally| tally.unheard_count.load(Relaxed) > 0);
            self.by_caller.reserve(self.by_caller.len());
        }
        let tallies = [self.recent.clone(), self.by_caller.entry(caller).or_default().clone()];
        for tally in &tallies {
            tally.unheard_count.fetch_add(1, Relaxed);
            tally.first_cause.get_or_init(|| cause.clone());
        }
        UnsentMessage { tallies, is_heard: false.into() }
    }

    /// Notes a failure after which the same message may be sent again.
    pub fn note_drop(&self) {
        self.recent.hides_drop.store(true, Relaxed);
    }

    /// Whether a message was dropped, and the program cannot know it yet.
    #[inline]
    pub fn hides_drop(&self) -> bool {
        self.recent.hides_drop.load(Relaxed)
    }

    /// The error for a flush or a close, if any outcome has not been taken. Each is reported once.
    pub fn take_report(&mut self) -> Option<Error> {
        self.recent.first_cause.get()?;
        std::mem::take(&mut self.recent).report()
    }

    /// As `take_report`, for one caller's messages, whoever else has been told of them.
    pub fn take_report_for(&mut self, caller: u64) -> Option<Error> {
        self.by_caller.remove(&caller)?.report()
    }
}

/// One of them.
pub struct UnsentMessage {
    tallies: [Arc<Tally>; 2],
    is_heard: AtomicBool,
}

impl UnsentMessage {
    pub fn note_heard(&self) {
        if self.is_heard.swap(true, Relaxed) {
            return;
        }
        for tally in &self.tallies {
            tally.unheard_count.fetch_sub(1, Relaxed);
            tally.hides_drop.store(false, Relaxed);
        }
    }
}
