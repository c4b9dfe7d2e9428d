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
    /// The host wants the handle closed. Its role has until this time to finish its work.
    Closing(Instant),
    Closed,
}

impl Phase {
    fn may_lead_to(&self, next: &Self) -> bool {
        match next {
            Self::Open | Self::Refused(_) => matches!(self, Self::Creating),
            Self::Closed => !matches!(self, Self::Refused(_) | Self::Closed),
            // Only `request_close` begins a close.
            Self::Creating | Self::Closing(_) => false,
        }
    }
}

#[derive(Default)]
pub struct Control {
    phase: Mutex<Phase>,
    changed: Condvar,
    /// The host has asked for a poll. It lets the conductor pass over an idle handle with one load.
    is_poll_wanted: AtomicBool,
    /// The source's descriptor, if it has one. The host's thread owns that, so that it is closed by the time that the
    /// handle is.
    pub(super) descriptor: OnceLock<Weak<Descriptor>>,
}

impl Control {
    pub fn phase(&self) -> Phase {
        lock(&self.phase).clone()
    }

    pub(super) fn enter(&self, phase: Phase) {
        let before = std::mem::replace(&mut *lock(&self.phase), phase.clone());
        self.changed.notify_all();
        debug_assert!(before.may_lead_to(&phase), "a handle went from {before:?} to {phase:?}");
    }

    /// Waits for the conductor to finish creating or closing the handle. The conductor has a deadline for each.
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
