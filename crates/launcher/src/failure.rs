//! Why an Archive cannot be started.

use aconn_base::error::{Error, Status};
use std::fmt::Display;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The machine lacks something, such as Java or room, or a file is damaged.
    Machine,
    /// A setting is wrong.
    Usage,
    /// A directory or the driver is in use, or cannot be reached.
    Unavailable,
}

#[derive(Clone, Debug)]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Cause {
    pub fn because(self, message: impl Display) -> Failure {
        Failure { cause: self, message: message.to_string() }
    }
}

impl Failure {
    pub fn within(self, place: impl Display) -> Self {
        self.cause.because(format_args!("{place}: {}", self.message))
    }
}

/// For the errors of a client of the driver.
impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Cause::Unavailable.because(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure.cause {
            Cause::Usage => aconn_base::config::invalid(failure.message),
            Cause::Machine | Cause::Unavailable => Status::ArchiveFailed.because(failure.message),
        }
    }
}
