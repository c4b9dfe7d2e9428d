//! Writing, on Tokio.

use super::pool;
use crate::watcher::Watch;
use crate::{Delivery, Error, ErrorKind, Result, Sink, SinkConfig, SinkMetrics, SinkMonitor};
use aconn_base::deadline::Deadline;
use aconn_base::ids::Receipt;
use aconn_base::metrics::SinkMeters;
use aconn_base::report::{Report, Topic, lock};
use aconn_core::sink::{Obstacle, Sink as Core};
use std::fmt;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::Duration;
use tokio::task::coop;

/// What the clones of one sink share.
struct Shared {
    /// None once closed. No call that waits is made under this lock.
    sink: Mutex<Option<Sink>>,
    watch: Arc<Watch>,
    report: Arc<Report<SinkMeters>>,
    resume_value: Option<i64>,
    last_caller: AtomicU64,
}

impl Drop for Shared {
    fn drop(&mut self) {
        lock(&self.sink).take().into_iter().for_each(pool::discard);
    }
}

/// A [`Sink`] whose waits are futures. It needs a runtime with time enabled.
///
/// Each of its futures is safe to cancel. An offer or a send that is cancelled has published nothing, and a flush that is
/// cancelled leaves any loss for the next to report.
///
/// Give each task a clone. Each clone is a caller of its own, whose flush answers for its own messages. Dropping the last
/// clone drains the sink on the blocking pool, and can only log a loss.
pub struct AsyncSink {
    shared: Arc<Shared>,
    caller: u64,
    /// Of the last message that was accepted from this clone.
    receipt: Receipt,
}

/// The pauses of a task that waits for something which wakes nobody, such as room in the log.
#[derive(Default)]
struct Pauses(u32);

impl Pauses {
    /// Tokio's timers count in milliseconds, so a short wait is better spent in letting other tasks run.
    const YIELDS: u32 = 16;

    async fn next(&mut self) {
        if self.0 < Self::YIELDS {
            self.0 += 1;
            tokio::task::yield_now().await;
        } else {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
}

/// What a close has found. If the close was cancelled, this logs the loss that nobody will read.
struct Closed {
    outcome: Result<()>,
    report: Arc<Report<SinkMeters>>,
}

impl Drop for Closed {
    fn drop(&mut self) {
        if let Err(error) = &self.outcome {
            self.report.warn(Topic::Loss, error);
        }
    }
}

#[cold]
fn closed() -> Error {
    Error::new(ErrorKind::InvalidState, "the sink is closed: one of its clones has closed it")
}

impl AsyncSink {
    /// As [`Sink::open`]. If it is cancelled, the sink is closed again.
    pub async fn open(config: &SinkConfig) -> Result<Self> {
        let config = config.clone();
        pool::run(move || Sink::open(&config).map(Self::new)).await
    }

    pub(super) fn new(sink: Sink) -> Self {
        let (watch, report, resume_value) = (sink.watch.clone(), sink.monitor().0, sink.resume_value());
        let shared = Shared { sink: Mutex::new(Some(sink)), watch, report, resume_value, last_caller: 1.into() };
        Self { shared: Arc::new(shared), caller: 1, receipt: Receipt::NONE }
    }

    /// Makes a call that does not wait, as this clone.
    #[inline]
    fn with_sink<T>(&self, call: impl FnOnce(&mut Sink) -> Result<T>) -> Result<T> {
        let mut sink = lock(&self.shared.sink);
        let sink = sink.as_mut().ok_or_else(closed)?;
        sink.set_caller(self.caller);
        call(sink)
    }

    /// As `with_sink`, for a call that may publish. It notes the receipt before another clone can offer.
    #[inline]
    fn publishing<T>(&mut self, call: impl FnOnce(&mut Sink) -> Result<T>) -> Result<T> {
        let (result, before, after) = self.with_sink(|sink| {
            let before = sink.waiting(|core| Ok(core.receipt()))?;
            Ok((call(sink)?, before, sink.waiting(|core| Ok(core.receipt()))?))
        })?;
        if after != before {
            self.receipt = after;
        }
        Ok(result)
    }

    /// Waits for a subscriber. Fails with what it was still waiting on.
    pub async fn await_connected(&mut self, timeout: Duration) -> Result<()> {
        let (deadline, mut pauses) = (Deadline::after(timeout), Pauses::default());
        loop {
            match self.with_sink(|sink| sink.await_connected(Duration::ZERO)) {
                Err(error) if error.is_retryable() && !deadline.has_passed() => pauses.next().await,
                outcome => return outcome,
            }
        }
    }

    /// It completes in the same poll in which it publishes, which is what makes it safe to cancel.
    #[inline]
    async fn offer_with(&mut self, payload: &[u8], value: Option<i64>) -> Result<i64> {
        coop::consume_budget().await;
        let (mut obstacle, mut deadline, mut pauses) = (Obstacle::default(), None, Pauses::default());
        loop {
            let attempt = |core: &mut Core| {
                let may_wait =
                    |core: &Core| !deadline.get_or_insert_with(|| Deadline::after(core.offer_timeout())).has_passed();
                Ok(core.continue_offer(payload, value, &mut obstacle, may_wait)?.map(i64::from))
            };
            match self.publishing(|sink| sink.waiting(attempt))? {
                Poll::Ready(position) => return Ok(position),
                Poll::Pending => pauses.next().await,
            }
        }
    }

    /// Publishes one message, waiting for up to `offer_timeout_nanos`. Gives the position just past it.
    pub async fn offer(&mut self, payload: &[u8]) -> Result<i64> {
        self.offer_with(payload, None).await
    }

    /// As [`offer`](Self::offer), with a value that readers get. With a `producer_id`, values must rise.
    pub async fn offer_value(&mut self, payload: &[u8], value: i64) -> Result<i64> {
        self.offer_with(payload, Some(value)).await
    }

    /// Offers one message, and gives a future of its outcome. So `sink.send(payload).await?.await?` waits for both.
    pub async fn send(&mut self, payload: &[u8]) -> Result<Delivery> {
        let position = self.offer_with(payload, None).await?;
        Ok(Delivery::new(self.shared.watch.clone(), self.receipt, position))
    }

    /// As [`send`](Self::send), with a value that readers get.
    pub async fn send_value(&mut self, payload: &[u8], value: i64) -> Result<Delivery> {
        let position = self.offer_with(payload, Some(value)).await?;
        Ok(Delivery::new(self.shared.watch.clone(), self.receipt, position))
    }

    /// As [`Sink::try_offer`].
    pub fn try_offer(&mut self, payload: &[u8]) -> Result<i64> {
        self.publishing(|sink| sink.try_offer(payload))
    }

    /// As [`Sink::offer_batch`], which never waits.
    pub fn offer_batch(&mut self, messages: &[(impl AsRef<[u8]>, i64)]) -> Result<usize> {
        self.publishing(|sink| sink.offer_batch(messages))
    }

    /// As [`Sink::claim`]. The other clones wait for `fill`, which must not call them.
    pub fn claim(&mut self, length: usize, fill: impl FnOnce(&mut [u8])) -> Result<i64> {
        self.publishing(|sink| sink.claim(length, fill))
    }

    /// As [`Sink::flush`], for all that the sink had accepted when this began. Other clones go on offering meanwhile.
    pub async fn flush(&mut self, timeout: Duration) -> Result<()> {
        let last = self.with_sink(|sink| Ok(sink.receipt()))?;
        let is_settled =
            !self.await_receipt(last, timeout).await.is_err_and(|error| error.kind() == ErrorKind::TimedOut);
        // This reports a loss, once, in the poll that completes the future. What is still on its way came later.
        match self.with_sink(|sink| sink.flush(Duration::ZERO)) {
            Err(error) if error.kind() == ErrorKind::TimedOut && is_settled => Ok(()),
            outcome => outcome,
        }
    }

    /// Names the last message that was accepted from this clone, or is 0 before the first.
    pub fn receipt(&self) -> i64 {
        self.receipt.0
    }

    /// As [`Sink::await_receipt`], for a message of any clone.
    pub async fn await_receipt(&self, receipt: i64, timeout: Duration) -> Result<()> {
        let delivery = Delivery::new(self.shared.watch.clone(), Receipt(receipt), 0);
        if timeout.is_zero() {
            coop::consume_budget().await;
            return delivery.wait(timeout).map(drop);
        }
        let outcome = tokio::time::timeout(timeout, delivery).await;
        outcome.unwrap_or_else(|_| Err(self.shared.watch.timed_out())).map(drop)
    }

    /// As [`Sink::resume_value`].
    pub fn resume_value(&self) -> Option<i64> {
        self.shared.resume_value
    }

    /// The totals of all its clones.
    pub fn metrics(&self) -> SinkMetrics {
        SinkMetrics::of(&self.shared.report.meters)
    }

    /// A handle with which other threads and tasks read its metrics.
    pub fn monitor(&self) -> SinkMonitor {
        SinkMonitor(self.shared.report.clone())
    }

    /// As [`Sink::close`], for all its clones, whose calls then fail with `InvalidState`. If it is cancelled after its
    /// first poll, the sink still drains and closes, and logs any loss.
    pub async fn close(self) -> Result<()> {
        let (sink, report) = (lock(&self.shared.sink).take().ok_or_else(closed)?, self.shared.report.clone());
        let mut closed = pool::run(move || Ok(Closed { outcome: sink.close(), report })).await?;
        std::mem::replace(&mut closed.outcome, Ok(()))
    }
}

impl Clone for AsyncSink {
    fn clone(&self) -> Self {
        let caller = self.shared.last_caller.fetch_add(1, Relaxed) + 1;
        Self { shared: self.shared.clone(), caller, receipt: Receipt::NONE }
    }
}

impl fmt::Debug for AsyncSink {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("AsyncSink").field(&self.shared.report.name()).finish()
    }
}
