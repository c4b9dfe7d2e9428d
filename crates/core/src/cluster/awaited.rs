//! The requests for a session whose answers are wanted. The conductor sets them, and whoever reads egress looks.

use super::line::MAX_LINES;
use aconn_base::ids::CorrelationId;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};

/// The correlation id of the request on each line, or 0.
#[derive(Default)]
pub(super) struct Awaited([AtomicI64; MAX_LINES]);

impl Awaited {
    pub fn set(&self, line: usize, correlation_id: CorrelationId) {
        self.0[line].store(correlation_id.0, Release);
    }

    pub fn forget(&self, line: usize) {
        self.set(line, CorrelationId(0));
    }

    pub fn forget_all(&self) {
        (0..MAX_LINES).for_each(|line| self.forget(line));
    }

    pub fn contains(&self, correlation_id: CorrelationId) -> bool {
        correlation_id.0 != 0 && self.0.iter().any(|awaited| awaited.load(Acquire) == correlation_id.0)
    }
}
