//! Waiting for one message.

use crate::owned::forked;
use crate::{Error, Result};
use aconn_base::ids::Receipt;
use aconn_base::os::fork_generation;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// Awaits a sink's receipts without the sink, so one thread can wait while another offers. Clones share one sink.
///
/// ```no_run
/// # fn send(sink: &mut aeron_connector::Sink) -> aeron_connector::Result<()> {
/// sink.offer(b"buy 100")?;
/// let (receipts, receipt) = (sink.receipts(), sink.receipt());
/// let waiting = std::thread::spawn(move || receipts.wait(receipt, std::time::Duration::from_secs(5)));
/// sink.offer(b"sell 100")?;
/// waiting.join().unwrap()
/// # }
/// ```
#[derive(Clone)]
pub struct Receipts {
    core: Arc<aconn_core::sink::Receipts>,
    born_in: u32,
}

impl Receipts {
    pub(crate) fn new(core: Arc<aconn_core::sink::Receipts>) -> Self {
        Self { core, born_in: fork_generation() }
    }

    /// As [`Sink::receipt`](crate::Sink::receipt).
    pub fn last(&self) -> i64 {
        self.core.last().0
    }

    /// As [`Sink::await_receipt`](crate::Sink::await_receipt).
    pub fn wait(&self, receipt: i64, timeout: Duration) -> Result<()> {
        if self.born_in != fork_generation() {
            return Err(forked());
        }
        self.core.wait(Receipt(receipt), timeout).map_err(Error::of)
    }
}

impl fmt::Debug for Receipts {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Receipts").field("last", &self.last()).finish()
    }
}
