//! What a sink's host is told while it has no open publication.

use aconn_base::error::{Error, Status};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI32};

pub(super) struct Outage {
    /// What an offer gets.
    status: AtomicI32,
    failure: OnceLock<Error>,
    /// Even what was sent may be lost, and no flush has said so.
    has_doubt: AtomicBool,
}

impl Outage {
    pub fn new() -> Self {
        let status = Status::Reconnecting.code().into();
        Self { status, failure: OnceLock::new(), has_doubt: false.into() }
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
}
