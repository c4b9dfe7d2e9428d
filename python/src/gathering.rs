//! The loop that `read_columns` and `read_table` run without the interpreter.

use crate::handle::SLICE;
use aconn_base::deadline::Deadline;
use aconn_base::error::Status;
use aconn_core::source::{Buffered, Lent};

/// Reading the clock costs as much as several messages.
const ROUNDS_PER_CLOCK: usize = 64;

pub enum Gathering {
    Complete,
    Unfinished,
    OutOfMemory,
}

pub trait Gatherer {
    /// How many more messages it takes, if it is to have `limit`.
    fn wanted(&self, limit: usize) -> usize;

    /// Gives how many of the leading events it took, or None if it has no memory for them.
    fn gather<'a>(&mut self, events: impl ExactSizeIterator<Item = Lent<'a>> + Clone) -> Option<usize>;
}

/// Works for about a slice of time.
#[inline]
pub fn gather(
    source: &mut Buffered,
    gatherer: &mut impl Gatherer,
    limit: usize,
    deadline: Deadline,
) -> Result<Gathering, Status> {
    let (slice_end, mut rounds) = (Deadline::after(SLICE), 0);
    while gatherer.wanted(limit) > 0 && !source.has_ended() {
        let Some(count) = gatherer.gather(source.peek(gatherer.wanted(limit))?) else {
            return Ok(Gathering::OutOfMemory);
        };
        source.advance(count);
        rounds += 1;
        if count > 0 && rounds % ROUNDS_PER_CLOCK != 0 {
            continue;
        }
        let is_dry = count == 0 && source.wait(deadline.min(slice_end).remaining()) == Err(Status::TimedOut);
        // What has already arrived is taken even with no time left, but only for a slice.
        match (is_dry || slice_end.has_passed(), deadline.has_passed()) {
            (true, true) => break,
            (true, false) => return Ok(Gathering::Unfinished),
            (false, _) => {}
        }
    }
    Ok(Gathering::Complete)
}
