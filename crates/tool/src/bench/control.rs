//! The connection on which the two ends of a route agree: a line of greeting each, and then lines of JSON.
//!
//! The near end can ask for a route and name a port of its own. It cannot name an address, a path, a size or a time.

use super::host::Host;
use super::task::Route;
use crate::failure::{Exit, Failure, Result};
use aconn_base::deadline::Deadline;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

/// How long either end may be silent.
pub const PATIENCE: Duration = Duration::from_secs(10);
const GREETING_PREFIX: &str = "aconn bench ";
/// Raise the protocol's number with any change to what the ends send each other.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), ", protocol 1");
const LINE_LIMIT: usize = 4096;
const NAP: Duration = Duration::from_millis(1);

/// The first two pass between `--peer` and `--listen`, and the rest between their workers.
#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    Serve(Route),
    Serving(Host),
    /// The UDP port on which its sender receives.
    Port(u16),
    Count,
    Counted(Count),
    Done,
    Failed {
        is_loss: bool,
        cause: String,
    },
}

/// The far end's totals so far.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Count {
    pub messages: u64,
    pub retransmits: u64,
}

pub struct Control {
    socket: File,
    line: Vec<u8>,
}

pub fn stranger() -> Failure {
    Exit::Unreachable.because("the other end does not speak as `aconn bench` does")
}

fn gone() -> Failure {
    Exit::Unreachable.because("the other end has gone")
}

impl Control {
    /// `socket` must be a stream that does not block.
    pub fn new(socket: impl Into<OwnedFd>) -> Self {
        Self { socket: File::from(socket.into()), line: Vec::new() }
    }

    /// The connection, for a worker's standard input.
    pub fn share(&self) -> Result<Stdio> {
        self.socket.try_clone().map(Stdio::from).map_err(|error| Exit::Failed.because(error))
    }

    /// A line fits in the socket's buffer, unless the other end has stopped reading.
    fn send_line(&mut self, line: &str) -> Result<()> {
        self.socket.write_all(format!("{line}\n").as_bytes()).map_err(|_| gone())
    }

    /// It reads a byte at a time, so that what follows the line is still there for a worker.
    fn poll_line(&mut self) -> Result<Option<Vec<u8>>> {
        while self.line.len() < LINE_LIMIT {
            let mut byte = [0];
            match self.socket.read(&mut byte) {
                Ok(1) if byte == *b"\n" => return Ok(Some(std::mem::take(&mut self.line))),
                Ok(1) => self.line.extend(byte),
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    return Ok(None);
                }
                _ => return Err(gone()),
            }
        }
        Err(stranger())
    }

    /// Sends this end's greeting and checks the other's. `check` is called while it waits, and ends the wait by failing.
    pub fn greet(&mut self, check: impl Fn() -> Result<()>) -> Result<()> {
        // What the other end said before it went explains more than a failure to send.
        _ = self.send_line(&format!("{GREETING_PREFIX}{VERSION}"));
        loop {
            let line = self.poll_line();
            let is_prefix = self.line.iter().zip(GREETING_PREFIX.as_bytes()).all(|(byte, expected)| byte == expected);
            if !is_prefix {
                return Err(stranger());
            }
            if let Some(line) = line? {
                return match String::from_utf8_lossy(&line).strip_prefix(GREETING_PREFIX) {
                    Some(VERSION) => Ok(()),
                    Some(other) => Err(Exit::Unreachable.because(format_args!(
                        "the other end is version {other:.40}, and this is {VERSION}. Run one version on both hosts"
                    ))),
                    None => Err(stranger()),
                };
            }
            check()?;
            std::thread::sleep(NAP);
        }
    }

    pub fn send(&mut self, message: &Message) -> Result<()> {
        self.send_line(&serde_json::to_string(message).expect("a message is plain data"))
    }

    /// Tells the other end why this one gives up, if it is still there.
    pub fn send_failure(&mut self, failure: &Failure) {
        let cause = format!("{:.600}", failure.message);
        _ = self.send(&Message::Failed { is_loss: failure.exit == Exit::Lost, cause });
    }

    /// Fails if the other end has failed or gone.
    pub fn poll(&mut self) -> Result<Option<Message>> {
        let Some(line) = self.poll_line()? else { return Ok(None) };
        match serde_json::from_slice(&line).map_err(|_| stranger())? {
            Message::Failed { is_loss, cause } => {
                let exit = if is_loss { Exit::Lost } else { Exit::Unreachable };
                Err(exit.because(cause).within("at the other end"))
            }
            message => Ok(Some(message)),
        }
    }

    /// As `poll`, when the other end has nothing to say.
    pub fn check(&mut self) -> Result<()> {
        self.poll()?.map_or(Ok(()), |_| Err(stranger()))
    }

    /// `check` is as for `greet`.
    pub fn receive(&mut self, check: impl Fn() -> Result<()>) -> Result<Message> {
        let deadline = Deadline::after(PATIENCE);
        loop {
            if let Some(message) = self.poll()? {
                return Ok(message);
            }
            check()?;
            if deadline.has_passed() {
                return Err(silent());
            }
            std::thread::sleep(NAP);
        }
    }

    pub fn receive_port(&mut self) -> Result<u16> {
        match self.receive(|| Ok(()))? {
            Message::Port(port @ 1..) => Ok(port),
            _ => Err(stranger()),
        }
    }

    pub fn ask_count(&mut self) -> Result<Count> {
        self.send(&Message::Count)?;
        match self.receive(|| Ok(()))? {
            Message::Counted(count) => Ok(count),
            _ => Err(stranger()),
        }
    }
}

pub fn silent() -> Failure {
    Exit::Unreachable.because(format_args!("the other end has been silent for {PATIENCE:?}"))
}
