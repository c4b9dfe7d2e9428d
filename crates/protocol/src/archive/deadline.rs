//! The bound on the whole create of a handle that uses an Archive.

use crate::{ArchiveFault, Fault};
use aconn_base::config::Connection;
use std::time::{Duration, Instant};

/// Each step of a create has a timeout of its own, but what an Archive answers can make the steps go on without end.
pub struct CreateDeadline {
    limit: Duration,
    start: Option<Instant>,
}

impl CreateDeadline {
    /// The deadline is long enough for a step that is stuck to fail first, which says more about the cause.
    pub fn new(connection: &Connection) -> Self {
        let timeouts = connection.each_archive().iter().map(|archive| archive.timeout_millis.millis());
        let failover = if connection.archives.is_empty() { Duration::ZERO } else { connection.failover };
        Self { limit: connection.driver_timeout + 2 * timeouts.max().unwrap_or_default() + failover, start: None }
    }

    /// The time runs from the first call.
    pub fn has_passed(&mut self, now: Instant) -> bool {
        now >= *self.start.get_or_insert(now) + self.limit
    }

    /// `doing` is what the handle had not finished.
    pub fn fault(&self, doing: &str) -> Fault {
        let words = format!(
            "it was still {doing}. If the Archive is busy, or its catalogue is long, raise archive.timeoutMillis"
        );
        ArchiveFault::Refused { doing: format!("create gave up after {} ms", self.limit.as_millis()), words }.into()
    }
}
