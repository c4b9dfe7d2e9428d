//! Reading, on Tokio.

use super::pool;
use crate::{Error, ErrorKind, EventKind, OwnedEvent, Result, Source, SourceConfig, SourceMetrics, SourceMonitor};
use futures_core::{FusedStream, Stream};
use std::fmt;
use std::os::fd::{AsRawFd, RawFd};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::coop;

/// The fields are dropped in this order, so the reactor lets go of the descriptor before the source closes it.
struct Open {
    descriptor: AsyncFd<RawFd>,
    source: Source,
}

/// A [`Source`] as a [`Stream`] of its events. It needs a runtime with I/O enabled.
///
/// The stream ends after `ReplayEnded`, or after the error that finishes the source. An event is taken only as it is
/// handed to you, so a cancelled [`next`](Self::next) loses nothing, and a token never passes an event that you have not
/// had. Dropping the source closes it on the blocking pool.
pub struct AsyncSource {
    /// None only as it is closed.
    open: Option<Box<Open>>,
    monitor: SourceMonitor,
    has_ended: bool,
    /// A poll has come since the last event and given none, so the source can no longer make the token before that event.
    is_past_last: bool,
}

impl AsyncSource {
    /// As [`Source::open`]. If it is cancelled, the source is closed again.
    pub async fn open(config: &SourceConfig) -> Result<Self> {
        let config = config.clone();
        pool::run(move || Self::new(Source::open(&config)?)).await
    }

    pub(super) fn new(mut source: Source) -> Result<Self> {
        let raw = source.descriptor()?.as_raw_fd();
        // SAFETY: the source keeps its descriptor open until it is dropped, which `Open` does last.
        let registered = unsafe { AsyncFd::register_with_interest(raw, Interest::READABLE) };
        let descriptor = registered.map_err(|error| unwatched(error.into()))?;
        let (monitor, open) = (source.monitor(), Some(Box::new(Open { descriptor, source })));
        Ok(Self { open, monitor, has_ended: false, is_past_last: false })
    }

    fn parts(&mut self) -> &mut Open {
        self.open.as_mut().expect("a source is open until it is dropped")
    }

    /// The next event, or None once the stream has ended. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Result<OwnedEvent>> {
        std::future::poll_fn(|context| Pin::new(&mut *self).poll_next(context)).await
    }

    /// The token that follows the events that the stream has given, for [`SourceConfig::checkpoint`].
    pub fn checkpoint(&mut self) -> Result<String> {
        self.parts().source.checkpoint()
    }

    /// The token that leaves out the event which the stream has just given, for when that could not be handled. Once the
    /// stream has been polled again, even by a `next` that was cancelled, it fails with `InvalidState`.
    pub fn checkpoint_before_last(&mut self) -> Result<String> {
        if self.is_past_last {
            let cause = "the stream has been polled since its last event: take this token before you ask for another";
            return Err(Error::new(ErrorKind::InvalidState, cause));
        }
        self.parts().source.checkpoint_after(0)
    }

    /// With `cache_event_log`, begins delivery.
    pub fn start_complete(&mut self) -> Result<()> {
        self.parts().source.start_complete()
    }

    /// Its totals and gauges.
    pub fn metrics(&self) -> SourceMetrics {
        self.monitor.metrics()
    }

    /// A handle with which other threads and tasks read its metrics.
    pub fn monitor(&self) -> SourceMonitor {
        self.monitor.clone()
    }

    /// As dropping it, but it completes once the source is closed.
    pub async fn close(mut self) {
        let open = self.open.take();
        let close = move || {
            drop(open);
            Ok(())
        };
        _ = pool::run(close).await;
    }

    fn poll_event(&mut self, context: &mut Context) -> Poll<Result<OwnedEvent>> {
        // A stream that always has an event must still let the runtime's other tasks run.
        let budget = ready!(coop::poll_proceed(context));
        let Open { descriptor, source } = self.parts();
        loop {
            if let Some(taken) = source.take_one().transpose() {
                budget.made_progress();
                return Poll::Ready(taken);
            }
            // Readiness is cleared before the next look, so whatever comes after that look sets it again.
            ready!(descriptor.poll_read_ready(context)).map_err(unwatched)?.clear_ready();
        }
    }
}

fn unwatched(error: std::io::Error) -> Error {
    Error::new(ErrorKind::InvalidState, format!("the Tokio runtime that opened this source cannot watch it: {error}"))
}

impl Stream for AsyncSource {
    type Item = Result<OwnedEvent>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let polled = self.poll_event(context);
        self.is_past_last = !matches!(polled, Poll::Ready(Ok(_)));
        let item = ready!(polled);
        self.has_ended = item.as_ref().map_or(true, |event| event.kind() == EventKind::ReplayEnded);
        Poll::Ready(Some(item))
    }
}

impl FusedStream for AsyncSource {
    fn is_terminated(&self) -> bool {
        self.has_ended
    }
}

impl Drop for AsyncSource {
    fn drop(&mut self) {
        self.open.take().into_iter().for_each(pool::discard);
    }
}

impl fmt::Debug for AsyncSource {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_tuple("AsyncSource").field(&self.monitor.0.name()).finish()
    }
}
