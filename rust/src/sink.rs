//! Writing.

use crate::owned::Owned;
use crate::watcher::Watch;
use crate::{Delivery, Error, Receipts, Result, SinkConfig, SinkMetrics, SinkMonitor};
use aconn_base::error::Status;
use aconn_base::metrics::SinkMeters;
use aconn_base::report::{Report, Topic};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::time::Duration;

type Core = aconn_core::sink::Sink;

/// Writes one stream. An offer that fails has published nothing, so sending again is safe.
///
/// Dropping it drains it as [`close`](Self::close) does, but can only log a loss.
pub struct Sink {
    core: Owned<Core>,
    report: Arc<Report<SinkMeters>>,
    receipts: Receipts,
    pub(crate) watch: Arc<Watch>,
    resume_value: Option<i64>,
}

impl Sink {
    /// Returns once the publication exists and, with `record`, is being recorded. It never waits for a subscriber.
    pub fn open(config: &SinkConfig) -> Result<Self> {
        let config = aconn_base::config::SinkConfig::from_json(config.to_json());
        config.and_then(Core::create).map(Self::new).map_err(Error::of)
    }

    pub(crate) fn new(core: Core) -> Self {
        Self {
            report: core.report().clone(),
            receipts: Receipts::new(core.receipts().clone()),
            watch: Arc::new(Watch::new(core.receipts().clone())),
            resume_value: core.resume_value(),
            core: Owned::new(core),
        }
    }

    #[inline(always)]
    pub(crate) fn waiting<T>(&mut self, call: impl FnOnce(&mut Core) -> std::result::Result<T, Status>) -> Result<T> {
        call(self.core.get()?).map_err(|status| Error::last(&self.report, status))
    }

    #[inline(always)]
    fn at_once<T>(&mut self, call: impl FnOnce(&mut Core) -> std::result::Result<T, Status>) -> Result<T> {
        call(self.core.get()?).map_err(|status| Error::brief(&self.report, status))
    }

    /// Waits for a subscriber. Fails with what it was still waiting on.
    pub fn await_connected(&mut self, timeout: Duration) -> Result<()> {
        self.waiting(|core| core.await_connected(timeout))
    }

    /// Publishes one message, waiting for up to `offer_timeout_nanos`. Returns the position just past it.
    #[inline]
    pub fn offer(&mut self, payload: &[u8]) -> Result<i64> {
        self.waiting(|core| core.offer(payload).map(i64::from))
    }

    /// As [`offer`](Self::offer), with a value that readers get. With a `producer_id`, values must rise.
    #[inline]
    pub fn offer_value(&mut self, payload: &[u8], value: i64) -> Result<i64> {
        self.waiting(|core| core.offer_value(payload, value).map(i64::from))
    }

    /// Offers one message, as [`offer`](Self::offer) does, and gives a future of its outcome.
    ///
    /// Any number of deliveries can be open, and they complete in the order of their sends.
    #[inline]
    pub fn send(&mut self, payload: &[u8]) -> Result<Delivery> {
        let (position, receipt) = self.waiting(|core| Ok((core.offer(payload)?, core.receipt())))?;
        Ok(Delivery::new(self.watch.clone(), receipt, position.into()))
    }

    /// As [`send`](Self::send), with a value that readers get.
    #[inline]
    pub fn send_value(&mut self, payload: &[u8], value: i64) -> Result<Delivery> {
        let (position, receipt) = self.waiting(|core| Ok((core.offer_value(payload, value)?, core.receipt())))?;
        Ok(Delivery::new(self.watch.clone(), receipt, position.into()))
    }

    /// As [`offer`](Self::offer), but it never waits, and a retryable error allocates nothing.
    #[inline]
    pub fn try_offer(&mut self, payload: &[u8]) -> Result<i64> {
        self.at_once(|core| core.try_offer(payload).map(i64::from))
    }

    /// Publishes the leading payloads, each with its value, that need no wait. Returns how many: offer the rest again.
    #[inline]
    pub fn offer_batch(&mut self, messages: &[(impl AsRef<[u8]>, i64)]) -> Result<usize> {
        self.at_once(|core| {
            core.offer_batch(|index| messages.get(index).map(|(payload, value)| (payload.as_ref(), *value)))
        })
    }

    /// Has `fill` write a message of `length` bytes straight into the log, and publishes it. It never waits, and the
    /// message must fit in one frame. If `fill` panics, nothing is published.
    #[inline]
    pub fn claim(&mut self, length: usize, fill: impl FnOnce(&mut [u8])) -> Result<i64> {
        self.at_once(|core| {
            let room = core.claim(length)?;
            if let Err(panic) = catch_unwind(AssertUnwindSafe(|| fill(room))) {
                _ = core.abort();
                resume_unwind(panic);
            }
            core.commit().map(i64::from)
        })
    }

    /// Waits until all that was accepted has been read (IPC), sent (UDP) or, with `record`, recorded.
    ///
    /// Fails with `TimedOut`, or with `DataLost`: once for each loss, and once for each caller whose own messages were
    /// in it. The caller is the thread, unless [`set_caller`](Self::set_caller) has named another.
    pub fn flush(&mut self, timeout: Duration) -> Result<()> {
        self.waiting(|core| core.flush(timeout))
    }

    /// Names who makes the offers and flushes that follow, for tasks that share threads or move between them.
    ///
    /// Each task calls it whenever it has locked the sink, with an id that no other has had. 0 goes back to the thread.
    #[inline]
    pub fn set_caller(&mut self, id: u64) {
        // In a forked child, the offer or the flush is what fails.
        if let Ok(core) = self.core.get() {
            core.set_caller(id);
        }
    }

    /// Names the last message that it accepted, or is 0 before the first. It rises, also across reconnects.
    ///
    /// With a shared sink, take it under the same lock as the offer.
    pub fn receipt(&self) -> i64 {
        self.receipts.last()
    }

    /// As [`flush`](Self::flush), for that one message alone.
    ///
    /// Success and `DataLost` are final, and leave the next flush as it was. A receipt that is too old gives `Expired`.
    pub fn await_receipt(&self, receipt: i64, timeout: Duration) -> Result<()> {
        self.receipts.wait(receipt, timeout)
    }

    /// A handle with which other threads await receipts while this one offers.
    pub fn receipts(&self) -> Receipts {
        self.receipts.clone()
    }

    /// The value of the last message that was recorded under its `producer_id`, as of when it was opened.
    pub fn resume_value(&self) -> Option<i64> {
        self.resume_value
    }

    /// Its totals.
    pub fn metrics(&self) -> SinkMetrics {
        SinkMetrics::of(&self.report.meters)
    }

    /// A handle with which other threads and tasks read its metrics.
    pub fn monitor(&self) -> SinkMonitor {
        SinkMonitor(self.report.clone())
    }

    /// Drains for up to `close_timeout_millis`. Fails with `DataLost` if there is a loss that no flush has reported.
    pub fn close(mut self) -> Result<()> {
        self.core.take()?.close().map_err(|status| Error::last(&self.report, status))
    }
}

impl Drop for Sink {
    fn drop(&mut self) {
        if self.core.take().is_ok_and(|core| core.close().is_err()) {
            self.report.warn(Topic::Loss, self.report.last_error());
        }
    }
}

impl fmt::Debug for Sink {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("Sink").field(&self.report.name()).finish()
    }
}
