//! Gives a log its storage before it is used, which turns a full file system into an error instead of a SIGBUS.

use super::Client;
use crate::Refusal;
use aconn_base::ids::Position;
use aconn_base::os;
use aconn_shm::LogBuffer;
use aconn_shm::log_buffer::TERM_COUNT;
use std::ops::Range;
use std::time::Duration;

/// A whole log can take a tenth of a second, so other handles get their turn after this much.
const STEP: i64 = 2 << 20;

pub(super) struct Prefault {
    positions: Range<Position>,
    for_writing: bool,
}

impl Prefault {
    /// For the `length` bytes from `position` on.
    pub fn new(log: &LogBuffer, position: Position, length: i64, for_writing: bool) -> Self {
        Self { positions: position..position + length.min((TERM_COUNT * log.term_length) as i64), for_writing }
    }

    /// True once it is done.
    pub fn poll(&mut self, client: &Client, log: &LogBuffer) -> Result<bool, Refusal> {
        let step = self.positions.start..self.positions.end.min(self.positions.start + STEP);
        if let Err(error) = log.prefault(step.clone(), self.for_writing) {
            let directory = client.cnc().directory();
            let (needed, free) = (log.file_length(), os::free_bytes(directory).unwrap_or(0));
            let cause = format!("no space for its {needed} bytes; {free} are free ({error})");
            return Err(Refusal::new(format_args!("cannot use a log in {}", directory.display()), &cause));
        }
        self.positions.start = step.end;
        if !self.positions.is_empty() {
            client.poll_within(Duration::ZERO);
        }
        Ok(self.positions.is_empty())
    }
}
