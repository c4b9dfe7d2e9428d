//! The requests to open a session that still await an answer. The conductor notes them, and whichever thread reads
//! egress checks each answer against them.

use super::link::MAX_LINKS;
use aconn_base::ids::CorrelationId;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The correlation id of the request on each `MemberLink`, or 0.
#[derive(Default)]
pub(crate) struct AwaitedAnswers([AtomicI64; MAX_LINKS]);

impl AwaitedAnswers {
    pub fn set(&self, link: usize, correlation_id: CorrelationId) {
        self.0[link].store(correlation_id.0, Release);
    }

    pub fn forget(&self, link: usize) {
        self.set(link, CorrelationId(0));
    }

    pub fn forget_all(&self) {
        (0..MAX_LINKS).for_each(|link| self.forget(link));
    }

    pub fn contains(&self, correlation_id: CorrelationId) -> bool {
        correlation_id.0 != 0 && self.0.iter().any(|awaited| awaited.load(Acquire) == correlation_id.0)
    }
}
