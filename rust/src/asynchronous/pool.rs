//! Opening and closing can block, so they run on Tokio's blocking pool.

use crate::{Error, ErrorKind, Result};
use tokio::runtime::Handle;

/// Once polled, `work` goes on even if this future is dropped. Its result is then dropped.
pub(super) async fn run<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|error| match error.try_into_panic() {
        Ok(panic) => std::panic::resume_unwind(panic),
        Err(_) => Err(Error::new(ErrorKind::InvalidState, "the Tokio runtime is shutting down")),
    })
}

/// A runtime that is dropped waits for this, or drops the handle itself. Outside a runtime, it blocks this thread.
pub(super) fn discard(handle: impl Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn_blocking(move || drop(handle));
    }
}
