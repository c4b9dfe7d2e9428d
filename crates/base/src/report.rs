//! What a handle tells the world: metrics, its last error and rate-limited warnings. Any thread may use it.

pub use crate::sync::lock;
pub use crate::text::{clip, printable};

use crate::error::{Error, Status};
use crate::logging;
use crate::metrics::AnyMeters;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Instant;

/// What a warning is about. Each topic has a rate limit of its own, so that a flood of one does not hide another.
#[derive(Clone, Copy)]
pub enum Topic {
    Drop,
    Loss,
    Payload,
    Connection,
    Replay,
    Driver,
    Wait,
    Setup,
}

const TOPIC_COUNT: usize = Topic::Setup as usize + 1;
const QUIET_MILLIS: u64 = 5000;

#[derive(Default)]
struct Limiter {
    quiet_until_millis: AtomicU64,
    suppressed: AtomicU64,
}

#[derive(Default)]
struct Messages {
    last: String,
    /// Why the connection last failed. A call that fails for a reason of its own during an outage leaves this as it is.
    outage: String,
}

pub type AnyReport = Report<dyn AnyMeters>;

pub struct Report<M: ?Sized> {
    name: String,
    born: Instant,
    limiters: [Limiter; TOPIC_COUNT],
    /// The last error if it is a try-again status, and 0 if `messages.last` is newer. Such a status has a fixed text, so the
    /// hot path records it with no lock.
    last_retry: AtomicI32,
    /// The host has polled or waited since the conductor last looked.
    was_polled: AtomicBool,
    messages: Mutex<Messages>,
    /// This handle's own texts for some try-again statuses.
    retry_texts: Vec<(Status, Arc<str>)>,
    pub meters: M,
}

impl<M: Default> Report<M> {
    pub fn new(name: String) -> Self {
        Self {
            meters: M::default(),
            name,
            born: Instant::now(),
            limiters: Default::default(),
            last_retry: AtomicI32::new(0),
            was_polled: AtomicBool::new(false),
            messages: Mutex::default(),
            retry_texts: Vec::new(),
        }
    }

    /// Gives these try-again statuses other texts than their general meanings.
    pub fn advising(self, retry_texts: Vec<(Status, String)>) -> Self {
        Self { retry_texts: retry_texts.into_iter().map(|(status, text)| (status, text.into())).collect(), ..self }
    }
}

impl<M: ?Sized> Report<M> {
    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline(always)]
    pub fn note_poll(&self) {
        self.was_polled.store(true, Relaxed);
    }

    pub fn take_poll(&self) -> bool {
        self.was_polled.swap(false, Relaxed)
    }

    /// Makes `error` the last error.
    pub fn fail(&self, error: Error) -> Status {
        let mut messages = lock(&self.messages);
        if error.status.is_final() || error.status == Status::DriverRefused {
            messages.outage.clone_from(&error.message);
        }
        messages.last = error.message;
        drop(messages);
        self.last_retry.store(0, Relaxed);
        error.status
    }

    /// Makes a try-again status the last error, without allocating or locking.
    #[inline]
    pub fn retry(&self, status: Status) -> Status {
        self.last_retry.store(status.code(), Relaxed);
        status
    }

    pub fn last_error(&self) -> String {
        let messages = lock(&self.messages);
        match Status::from_code(self.last_retry.load(Relaxed)) {
            Some(status @ (Status::Reconnecting | Status::NotRecording)) if !messages.outage.is_empty() => {
                format!("{}: {}", self.explain(status), messages.outage)
            }
            Some(status) => self.explain(status).to_owned(),
            None => messages.last.clone(),
        }
    }

    pub fn warn(&self, topic: Topic, message: impl Display) {
        let limiter = &self.limiters[topic as usize];
        let now = self.born.elapsed().as_millis() as u64;
        if now < limiter.quiet_until_millis.load(Relaxed) {
            limiter.suppressed.fetch_add(1, Relaxed);
            return;
        }
        limiter.quiet_until_millis.store(now + QUIET_MILLIS, Relaxed);
        match limiter.suppressed.swap(0, Relaxed) {
            0 => logging::warn(format_args!("{}: {message}", self.name)),
            count => logging::warn(format_args!("{}: {message} ({count} similar warnings were left out)", self.name)),
        }
    }

    /// The fixed text of a try-again status.
    pub fn explain(&self, status: Status) -> &str {
        self.advice(status).map_or(status.meaning(), |text| text)
    }

    /// This handle's own text for a try-again status, which a caller can keep without allocating.
    pub fn advice(&self, status: Status) -> Option<&Arc<str>> {
        self.retry_texts.iter().find(|(advised, _)| *advised == status).map(|(_, text)| text)
    }
}
