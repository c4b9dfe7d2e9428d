//! What an exclusive writer does in place of the driver's zeroing.
//!
//! The log then holds old payloads, which may look like anything. A reader goes only from one frame to the next, so it
//! is enough that, **before a frame is published, every byte of it is written and the header after it is zero**. That
//! holds after every instruction, so the writer may be killed anywhere.

use super::{ALL_CLEARED, HEADER_LENGTH, Writer};

/// Between frames of up to `MAX_SHORT_STEP`, this much is kept clear. For longer ones, that would cost more than it saves.
const CLEAR_AHEAD: usize = 512;
const MAX_SHORT_STEP: usize = 128;

impl Writer {
    /// Zeroes the term from where it is clear up to `end`, or up to its own end.
    #[inline(always)]
    fn zero_to(&mut self, end: usize) {
        let length = end.min(self.end).saturating_sub(self.cleared);
        // SAFETY: the bytes lie in this writer's term, and are unpublished. What they held was read two terms ago.
        unsafe { self.term.frame.wrapping_add(self.cleared).write_bytes(0, length) };
        self.cleared = end;
    }

    /// For frames that end `length` bytes on, and are written in full.
    #[inline(always)]
    pub(super) fn clear_header_after(&mut self, length: usize) {
        let header = self.offset + length;
        if header >= self.cleared {
            if header < self.end {
                // SAFETY: as in `zero_to`.
                unsafe { self.term.frame.add(header).write_bytes(0, HEADER_LENGTH) };
            }
            self.cleared = header + HEADER_LENGTH;
        }
    }

    /// Zeroes the next `length` bytes, and the header after them.
    #[inline(always)]
    pub(super) fn clear_through(&mut self, length: usize) {
        if self.offset + length >= self.cleared {
            self.zero_to(self.offset + length + HEADER_LENGTH);
        }
    }

    /// Clears well past a short message that was just written. A reader prefetches the header after the next message,
    /// and would have to fetch it again if it were cleared only when that message is written.
    #[inline(always)]
    pub(super) fn clear_ahead(&mut self, step: usize) {
        if step <= MAX_SHORT_STEP && self.offset >= self.clear_ahead_below() {
            self.clear_more();
        }
    }

    /// The term is clear well past any offset below this. Within a term it never falls.
    #[inline(always)]
    pub(super) fn clear_ahead_below(&self) -> usize {
        self.cleared.saturating_sub(CLEAR_AHEAD - 1)
    }

    #[inline(never)]
    fn clear_more(&mut self) {
        self.zero_to(self.offset + 3 * CLEAR_AHEAD);
    }

    /// Called at the start of each term but the first. The new term's first header is zero already.
    pub(super) fn begin_clearing(&mut self, term_count: u32) {
        let log = &self.publication.log;
        if self.cleared == ALL_CLEARED && !log.take_over_zeroing() {
            return;
        }
        // The next term's first header is cleared now, since the driver may pad this term if the writer dies, and so
        // send readers on to the next.
        // SAFETY: the header is in the mapping, and every subscriber has left the term that it was part of.
        unsafe { log.term(term_count + 1).write_bytes(0, HEADER_LENGTH) };
        self.cleared = HEADER_LENGTH;
    }
}
