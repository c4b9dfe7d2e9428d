//! Where the library's log goes.

use aconn_base::logging::{self, Level};

/// How much a log line matters, from most to least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum LogLevel {
    /// A handle is finished for good.
    Error,
    /// Something was dropped, lost or disconnected. Rate-limited.
    Warn,
    /// A handle has reconnected.
    Info,
}

/// Sends the process's log lines to `handler`. Until then, errors and warnings go to standard error.
///
/// The handler runs on a thread of the library's, so one that blocks delays no handle. It must not call this library.
pub fn set_log_handler(handler: impl Fn(LogLevel, &str) + Send + Sync + 'static) {
    let forward = move |level, text: &str| match level {
        Level::Error => handler(LogLevel::Error, text),
        Level::Warn => handler(LogLevel::Warn, text),
        Level::Info => handler(LogLevel::Info, text),
    };
    logging::set_destination(Some(Box::new(forward)), Some(Level::Info));
}
