//! What a sink's host is told while it has no open publication, and what it asks of the conductor.

use crate::error::{Error, Status};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI32};

pub(super) struct Outage {
    /// What an offer gets.
    status: AtomicI32,
    failure: OnceLock<Error>,
    /// The host is waiting for the Archive's position.
    is_flushing: AtomicBool,
    /// Even what was sent may be lost, and no flush has said so.
    has_doubt: AtomicBool,
}

impl Outage {
    pub fn new() -> Self {
        let status = Status::Reconnecting.code().into();
        Self { status, failure: OnceLock::new(), is_flushing: false.into(), has_doubt: false.into() }
    }

    pub fn status(&self) -> Status {
        Status::from_code(self.status.load(Acquire)).unwrap_or(Status::Reconnecting)
    }

    pub fn set_status(&self, status: Status) {
        self.status.store(status.code(), Release);
    }

    pub fn failure(&self) -> Option<&Error> {
        self.failure.get()
    }

    /// The first failure stays.
    pub fn fail(&self, error: Error) {
        _ = self.failure.set(error);
    }

    pub fn raise_doubt(&self) {
        self.has_doubt.store(true, Release);
    }

    pub fn take_doubt(&self) -> bool {
        self.has_doubt.swap(false, AcqRel)
    }

    pub fn is_flushing(&self) -> bool {
        self.is_flushing.load(Acquire)
    }

    pub fn set_flushing(&self, is_flushing: bool) {
        self.is_flushing.store(is_flushing, Release);
    }
}
