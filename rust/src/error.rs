//! Why a call failed.

use aconn_base::error::Status;
use aconn_base::report::Report;
use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident,)*) => {
        /// What kind of failure an [`Error`] is. Each is the C API's status of the same name.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum ErrorKind { $($(#[$doc])* $kind,)* }

        impl ErrorKind {
            fn of(status: Status) -> Self {
                match status { $(Status::$kind => Self::$kind,)* }
            }

            fn status(self) -> Status {
                match self { $(Self::$kind => Status::$kind,)* }
            }
        }
    };
}

kinds! {
    /// Try again: the sink has no subscriber.
    NotConnected,
    /// Try again: a subscriber or the network is behind.
    BackPressured,
    /// Try again: the library is rebuilding its connection.
    Reconnecting,
    /// Try again: the timeout passed.
    TimedOut,
    /// Try again: the Archive is not recording the sink.
    NotRecording,
    /// An argument is out of range.
    InvalidArgument,
    /// The configuration is wrong.
    InvalidConfig,
    /// The message is longer than the sink allows.
    TooLarge,
    /// The call does not suit this handle, or the handle is closed or came through `fork`.
    InvalidState,
    /// This build cannot do it.
    Unsupported,
    /// Accepted messages may not have been delivered.
    DataLost,
    /// The media driver refused a request, or could not start.
    DriverRefused,
    /// The receipt is so old that what became of its message is forgotten.
    Expired,
    /// Final: the media driver is missing or dead.
    DriverLost,
    /// Final: the stream has reached the largest position that its term length allows.
    MaxPosition,
    /// Final: the Archive is unreachable, refused a request, or no longer has what was due.
    ArchiveFailed,
    /// Final: the Archive has no such recording.
    NoRecording,
    /// Final: several publishers are being recorded, and the source follows only one.
    AmbiguousRecording,
    /// Final: the checkpoint does not fit the recordings.
    BadCheckpoint,
    /// Final: a bug on the library's thread was contained.
    Panic,
    /// Final: a newer sink has taken over this `producer_id`.
    Fenced,
    /// Final: a message of this `producer_id` was accepted and is not recorded.
    SequenceLost,
    /// Final: the cluster is unreachable, refused the session, or has ended it.
    ClusterFailed,
}

/// A failure, whose text names its cause.
///
/// ```
/// use aeron_connector::{ErrorKind, Sink, SinkConfig};
///
/// let mut sink = Sink::open(&SinkConfig::new().stream_id(2).launch_embedded_driver(true)).unwrap();
/// let error = sink.try_offer(b"no one is listening").unwrap_err();
/// assert!(matches!(error.kind(), ErrorKind::NotConnected) && error.is_retryable());
/// ```
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: Text,
}

#[derive(Clone)]
enum Text {
    Own(Cow<'static, str>),
    /// A handle's advice for a try-again status.
    Shared(Arc<str>),
}

impl Text {
    fn as_str(&self) -> &str {
        match self {
            Self::Own(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.as_str().fmt(formatter)
    }
}

impl Error {
    /// What kind of failure it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether the same call may succeed later.
    pub fn is_retryable(&self) -> bool {
        self.kind.status().is_retry()
    }

    /// Whether the handle is finished, and can only be dropped.
    pub fn is_final(&self) -> bool {
        self.kind.status().is_final()
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<Cow<'static, str>>) -> Self {
        Self { kind, message: Text::Own(message.into()) }
    }

    pub(crate) fn of(error: aconn_base::error::Error) -> Self {
        Self::new(ErrorKind::of(error.status), error.message)
    }

    /// With the handle's fixed text for a try-again status, so it allocates nothing.
    #[inline]
    pub(crate) fn retry<M>(report: &Report<M>, status: Status) -> Self {
        let message = report.advice(status).cloned().map_or(Text::Own(status.meaning().into()), Text::Shared);
        Self { kind: ErrorKind::of(status), message }
    }

    /// A handle's last failure.
    #[cold]
    pub(crate) fn last<M>(report: &Report<M>, status: Status) -> Self {
        Self::new(ErrorKind::of(status), report.last_error())
    }

    /// As `last`, but it allocates nothing for a call that is to be tried again.
    #[inline]
    pub(crate) fn brief<M>(report: &Report<M>, status: Status) -> Self {
        if status.is_retry() { Self::retry(report, status) } else { Self::last(report, status) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.message.as_str())
    }
}

impl std::error::Error for Error {}
