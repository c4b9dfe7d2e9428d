//! The outcome of one send.

use crate::Result;
use crate::watcher::{Place, Watch};
use aconn_base::ids::Receipt;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

/// A future of what becomes of a message that a sink has accepted. It runs on any executor, or on none.
///
/// It gives the message's position once that has got as far as a flush requires. Otherwise it fails with `DataLost`, or
/// for a producer with `Fenced` or `SequenceLost`. Closing or dropping the sink settles it too. Dropping it changes
/// nothing for the message, and the next flush still reports a loss.
///
/// ```no_run
/// # async fn send(sink: &mut aeron_connector::Sink) -> aeron_connector::Result<()> {
/// let (buy, sell) = (sink.send(b"buy 100")?, sink.send(b"sell 100")?);
/// buy.await?;
/// sell.wait(std::time::Duration::from_secs(5))?;
/// # Ok(()) }
/// ```
#[must_use = "the message is on its way, and only awaiting this says whether it arrived"]
pub struct Delivery {
    watch: Arc<Watch>,
    receipt: Receipt,
    position: i64,
    /// Its place among the waiting tasks, once a poll has found it pending.
    place: Option<Place>,
}

impl Delivery {
    #[inline]
    pub(crate) fn new(watch: Arc<Watch>, receipt: Receipt, position: i64) -> Self {
        Self { watch, receipt, position, place: None }
    }

    /// Blocks this thread until the outcome. After `TimedOut` the message is still on its way.
    #[inline]
    pub fn wait(&self, timeout: Duration) -> Result<i64> {
        self.watch.outcome(self.receipt, timeout).unwrap_or_else(|| Err(self.watch.timed_out()))?;
        Ok(self.position)
    }

    /// The message's receipt.
    pub fn receipt(&self) -> i64 {
        self.receipt.0
    }
}

impl Future for Delivery {
    type Output = Result<i64>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Result<i64>> {
        if let Some(outcome) = self.watch.outcome(self.receipt, Duration::ZERO) {
            return Poll::Ready(outcome.map(|()| self.position));
        }
        self.place = Some(self.watch.wake_for(self.receipt, self.place, context.waker()));
        Poll::Pending
    }
}

impl Drop for Delivery {
    #[inline]
    fn drop(&mut self) {
        if let Some(place) = self.place {
            self.watch.leave(place);
        }
    }
}

impl fmt::Debug for Delivery {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Delivery").field("receipt", &self.receipt.0).field("position", &self.position).finish()
    }
}
