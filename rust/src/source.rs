//! Reading.

use crate::owned::Owned;
use crate::{Error, Event, Result, SourceConfig, SourceMetrics, SourceMonitor};
use aconn_base::error::Status;
use aconn_base::event::ACONN_CHECKPOINT_MAX;
use aconn_base::metrics::SourceMeters;
use aconn_base::report::Report;
use aconn_core::source::Buffered;
use std::fmt;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;

/// Reads one stream, live or from the Archive. Dropping it closes it.
pub struct Source {
    core: Owned<Buffered>,
    report: Arc<Report<SourceMeters>>,
}

impl Source {
    /// Returns once the subscription exists, or the recording is found. It never waits for a publisher.
    pub fn open(config: &SourceConfig) -> Result<Self> {
        let mut config = aconn_base::config::SourceConfig::from_json(config.to_json()).map_err(Error::of)?;
        // A driver that gives up on a paused process reuses its logs, which would change a slice while it is borrowed.
        config.copy_payloads = true;
        aconn_core::source::Source::create(config).map(Self::new).map_err(Error::of)
    }

    pub(crate) fn new(core: aconn_core::source::Source) -> Self {
        Self { report: core.report().clone(), core: Owned::new(Buffered::new(core)) }
    }

    /// The next events, of which there may be none. It never waits or allocates.
    ///
    /// An event is taken when the iterator gives it. Those that are left, as by `break`, `?` or a panic, come with the
    /// next poll. Publishers count a batch as unread until a poll, wait or drop finds all of it taken. A failure comes
    /// only after every event before it.
    #[inline]
    pub fn poll(&mut self) -> Result<impl ExactSizeIterator<Item = Event<'_>>> {
        let lent = self.core.get()?.take_each().map_err(|status| Error::last(&self.report, status))?;
        Ok(lent.map(Event))
    }

    /// A poll that takes one event. The batch counts as read as soon as its last event is taken.
    #[cfg(feature = "tokio")]
    pub(crate) fn take_one(&mut self) -> Result<Option<crate::OwnedEvent>> {
        let Some(event) = self.poll()?.next().map(|event| event.to_owned_event()) else { return Ok(None) };
        self.core.get()?.release_if_taken();
        Ok(Some(event))
    }

    /// Waits until a poll has an event. False if the time ran out first.
    pub fn wait(&mut self, timeout: Duration) -> Result<bool> {
        match self.core.get()?.wait(timeout) {
            Ok(()) => Ok(true),
            Err(Status::TimedOut) => Ok(false),
            Err(status) => Err(Error::last(&self.report, status)),
        }
    }

    /// A descriptor for epoll or an async runtime. It is readable from an event until a poll finds nothing.
    pub fn descriptor(&mut self) -> Result<BorrowedFd<'_>> {
        let raw = self.core.get()?.descriptor().map_err(|status| Error::last(&self.report, status))?;
        // SAFETY: the source keeps it open until it is dropped.
        Ok(unsafe { BorrowedFd::borrow_raw(raw) })
    }

    /// The token that follows the events taken so far, for [`SourceConfig::checkpoint`]. Not in mode `Live`.
    pub fn checkpoint(&mut self) -> Result<String> {
        self.checkpoint_after(usize::MAX)
    }

    /// As [`checkpoint`](Self::checkpoint), when only the first `done` of the last poll's events have been handled.
    pub fn checkpoint_after(&mut self, done: usize) -> Result<String> {
        let mut token = [0; ACONN_CHECKPOINT_MAX];
        let length =
            self.core.get()?.checkpoint_after(done, &mut token).map_err(|status| Error::last(&self.report, status))?;
        Ok(String::from_utf8_lossy(&token[..length]).into_owned())
    }

    /// With `cache_event_log`, begins delivery.
    pub fn start_complete(&mut self) -> Result<()> {
        self.core.get().map(|core| core.start_complete())
    }

    /// Its totals and gauges.
    pub fn metrics(&self) -> SourceMetrics {
        SourceMetrics::of(&self.report.meters)
    }

    /// A handle with which other threads and tasks read its metrics.
    pub fn monitor(&self) -> SourceMonitor {
        SourceMonitor(self.report.clone())
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Source").field(&self.report.name()).finish()
    }
}
