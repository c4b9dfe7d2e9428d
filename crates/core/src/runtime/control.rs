//! What a handle's host and its conductor tell each other of the handle's life.

use super::Descriptor;
use aconn_base::error::Error;
use aconn_base::report::lock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError, Weak};
use std::time::Instant;

#[derive(Clone, Debug, Default)]
pub enum Phase {
    #[default]
    Creating,
    /// The create has failed, and the conductor has let go of the handle.
    Refused(Error),
    Open,
    /// The host wants it closed, politely until then.
    Closing(Instant),
    Closed,
}

#[derive(Default)]
pub struct Control {
    phase: Mutex<Phase>,
    changed: Condvar,
    /// The host has asked for a poll. It lets the conductor pass over an idle handle with one load.
    is_poll_wanted: AtomicBool,
    /// The host's thread owns it, so that it is closed by the time that the handle is.
    pub(super) descriptor: OnceLock<Weak<Descriptor>>,
}

impl Control {
    pub fn phase(&self) -> Phase {
        lock(&self.phase).clone()
    }

    pub(super) fn enter(&self, phase: Phase) {
        *lock(&self.phase) = phase;
        self.changed.notify_all();
    }

    /// Waits for the conductor to finish creating or closing. Each has a deadline there.
    pub(super) fn await_settled(&self) -> Phase {
        let is_changing = |phase: &mut Phase| matches!(phase, Phase::Creating | Phase::Closing(_));
        self.changed.wait_while(lock(&self.phase), is_changing).unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn request_close(&self, deadline: Instant) {
        let mut phase = lock(&self.phase);
        if let Phase::Open = *phase {
            *phase = Phase::Closing(deadline);
        }
        self.request_poll();
    }

    pub fn request_poll(&self) {
        self.is_poll_wanted.store(true, Release);
    }

    pub(super) fn take_poll_request(&self) -> bool {
        self.is_poll_wanted.load(Acquire) && self.is_poll_wanted.swap(false, AcqRel)
    }
}
