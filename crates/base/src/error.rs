//! Statuses, and errors that add a message to one.

use std::any::Any;
use std::ffi::CStr;

/// Success. Any result of 0 or more is one.
pub const ACONN_OK: i32 = 0;
/// Try again: the sink has no subscriber.
pub const ACONN_NOT_CONNECTED: i32 = -1;
/// Try again: a subscriber or the network is behind.
pub const ACONN_BACK_PRESSURED: i32 = -2;
/// Try again: the library is rebuilding its connection or publication.
pub const ACONN_RECONNECTING: i32 = -3;
/// Try again: the timeout passed.
pub const ACONN_TIMED_OUT: i32 = -4;
/// Try again: the sink has `record` on, and the Archive is not recording it.
pub const ACONN_NOT_RECORDING: i32 = -5;
/// The call failed: a NULL pointer or a value out of range.
pub const ACONN_INVALID_ARGUMENT: i32 = -100;
/// The call failed: the configuration is wrong.
pub const ACONN_INVALID_CONFIG: i32 = -101;
/// The call failed: the message is longer than the sink allows.
pub const ACONN_TOO_LARGE: i32 = -102;
/// The call failed: it is out of turn, or the handle came through fork().
pub const ACONN_INVALID_STATE: i32 = -103;
/// The call failed: this build has no Archive support.
pub const ACONN_UNSUPPORTED: i32 = -104;
/// The call failed: accepted messages may not have been delivered.
pub const ACONN_DATA_LOST: i32 = -105;
/// The call failed: the media driver refused a request, or could not start.
pub const ACONN_DRIVER_REFUSED: i32 = -106;
/// The call failed: the receipt is so old that the sink no longer knows what became of its message.
pub const ACONN_EXPIRED: i32 = -107;
/// Finished: the media driver is missing or dead.
pub const ACONN_DRIVER_LOST: i32 = -200;
/// Finished: the publication reached the largest position that its term length allows.
pub const ACONN_MAX_POSITION: i32 = -201;
/// Finished: the Archive is unreachable, refused a request, or could not complete a replay.
pub const ACONN_ARCHIVE_FAILED: i32 = -202;
/// Finished: the Archive has no such recording.
pub const ACONN_NO_RECORDING: i32 = -203;
/// Finished: several publishers are being recorded, and a checkpoint can follow only one.
pub const ACONN_AMBIGUOUS_RECORDING: i32 = -204;
/// Finished: the checkpoint is not a message boundary of its recording.
pub const ACONN_BAD_CHECKPOINT: i32 = -205;
/// Finished: a bug in the library was contained.
pub const ACONN_PANIC: i32 = -206;
/// Finished: a newer sink has taken over this sink's `producerId`.
pub const ACONN_FENCED: i32 = -207;
/// Finished: a message of this `producerId` was accepted and is not recorded, or its last one has been removed.
pub const ACONN_SEQUENCE_LOST: i32 = -208;
/// Finished: the cluster is unreachable, refused the session, or has ended it.
pub const ACONN_CLUSTER_FAILED: i32 = -209;

macro_rules! statuses {
    ($($variant:ident = $code:ident,)*) => {
        /// Why a call did not succeed.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr(i32)]
        pub enum Status { $($variant = $code,)* }

        impl Status {
            pub fn from_code(code: i32) -> Option<Self> {
                match code { $($code => Some(Self::$variant),)* _ => None }
            }

            pub fn name(self) -> &'static CStr {
                match self { $(Self::$variant => const { c_text(concat!(stringify!($code), "\0")) },)* }
            }
        }
    };
}

statuses! {
    NotConnected = ACONN_NOT_CONNECTED,
    BackPressured = ACONN_BACK_PRESSURED,
    Reconnecting = ACONN_RECONNECTING,
    TimedOut = ACONN_TIMED_OUT,
    NotRecording = ACONN_NOT_RECORDING,
    InvalidArgument = ACONN_INVALID_ARGUMENT,
    InvalidConfig = ACONN_INVALID_CONFIG,
    TooLarge = ACONN_TOO_LARGE,
    InvalidState = ACONN_INVALID_STATE,
    Unsupported = ACONN_UNSUPPORTED,
    DataLost = ACONN_DATA_LOST,
    DriverRefused = ACONN_DRIVER_REFUSED,
    Expired = ACONN_EXPIRED,
    DriverLost = ACONN_DRIVER_LOST,
    MaxPosition = ACONN_MAX_POSITION,
    ArchiveFailed = ACONN_ARCHIVE_FAILED,
    NoRecording = ACONN_NO_RECORDING,
    AmbiguousRecording = ACONN_AMBIGUOUS_RECORDING,
    BadCheckpoint = ACONN_BAD_CHECKPOINT,
    Panic = ACONN_PANIC,
    Fenced = ACONN_FENCED,
    SequenceLost = ACONN_SEQUENCE_LOST,
    ClusterFailed = ACONN_CLUSTER_FAILED,
}

pub const fn c_text(terminated: &str) -> &CStr {
    match CStr::from_bytes_with_nul(terminated.as_bytes()) {
        Ok(text) => text,
        Err(_) => panic!("the text must end in its only NUL"),
    }
}

impl Status {
    pub const fn code(self) -> i32 {
        self as i32
    }

    /// The same call may succeed later.
    pub const fn is_retry(self) -> bool {
        self.code() > ACONN_INVALID_ARGUMENT
    }

    /// The handle is finished, and can only be closed.
    pub const fn is_final(self) -> bool {
        self.code() <= ACONN_DRIVER_LOST
    }

    /// What a try-again status means.
    pub const fn meaning(self) -> &'static str {
        match self {
            Self::NotConnected => "no subscriber is connected",
            Self::BackPressured => "back-pressured: a subscriber, the Archive or the network is behind",
            Self::Reconnecting => "reconnecting",
            Self::NotRecording => "the Archive is not recording this sink",
            _ => "the timeout passed",
        }
    }

    /// An error with this status.
    pub fn because(self, message: impl Into<String>) -> Error {
        Error { status: self, message: message.into() }
    }
}

/// A failure as a host gets it. Within the library, failures have types of their own, such as `aconn_protocol::Fault`.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub status: Status,
    pub message: String,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        let text = text.unwrap_or("no message");
        Status::Panic.because(format!("a bug in aeron-connector was contained: {text}. Close this handle"))
    }
}
