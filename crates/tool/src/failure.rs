//! Why a command failed, and the exit code that says so.

use aconn_base::error::{Error, Status};
use aconn_launcher::Cause;
use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Failed = 1,
    Usage = 2,
    Lost = 3,
    Unreachable = 4,
    Checkpoint = 5,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub exit: Exit,
    pub message: String,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Exit {
    pub fn because(self, message: impl Display) -> Failure {
        Failure { exit: self, message: message.to_string() }
    }
}

impl Failure {
    pub fn within(self, place: impl Display) -> Self {
        self.exit.because(format_args!("{place}: {}", self.message))
    }
}

impl From<aconn_launcher::Failure> for Failure {
    fn from(failure: aconn_launcher::Failure) -> Self {
        let exit = match failure.cause {
            Cause::Machine => Exit::Failed,
            Cause::Usage => Exit::Usage,
            Cause::Unavailable => Exit::Unreachable,
        };
        exit.because(failure.message)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let exit = match error.status {
            Status::InvalidConfig | Status::InvalidArgument | Status::Unsupported => Exit::Usage,
            Status::DataLost | Status::TooLarge | Status::Fenced | Status::SequenceLost => Exit::Lost,
            Status::DriverLost | Status::DriverRefused | Status::ArchiveFailed | Status::ClusterFailed => {
                Exit::Unreachable
            }
            Status::NoRecording | Status::AmbiguousRecording | Status::BadCheckpoint => Exit::Checkpoint,
            status if status.is_retry() => Exit::Unreachable,
            _ => Exit::Failed,
        };
        exit.because(error)
    }
}
