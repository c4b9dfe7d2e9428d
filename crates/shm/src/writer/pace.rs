//! Helps a burst of short messages whose reader is on its heels.
//!
//! That reader's processor fetches the cache lines that are about to be written, and the writer then waits for each in
//! turn. Asking for several back at once overlaps those waits. It also delays a lone message a little, and slows a
//! writer that is not waiting, so it is done only while the writer's pace is that of a burst which is being held up.

use crate::prefetch::{self, CACHE_LINE};
use aconn_base::ids::Position;
use std::ops::Range;

/// The pace is timed over this much of the log.
const STRETCH: i64 = 8192;
/// The ticks that a cache line takes in a burst which is held up: about 40 to 200 ns.
const HELD_UP_TICKS: Range<u64> = 96..512;
const LINES_TAKEN_BACK: usize = 8;

#[derive(Default)]
pub(super) struct Pace {
    /// Where the current stretch ends.
    due: Position,
    began_ticks: u64,
    is_held_up: bool,
}

impl Pace {
    /// How much of the stretch lies beyond `position`.
    #[inline(always)]
    pub fn bytes_left(&self, position: Position) -> usize {
        (self.due - position).max(0) as usize
    }

    #[inline(always)]
    pub fn time_if_due(&mut self, position: Position) {
        if position >= self.due {
            self.begin_stretch(position, ticks());
        }
    }

    #[inline]
    fn begin_stretch(&mut self, position: Position, now_ticks: u64) {
        let lines = (position - self.due + STRETCH) as u64 / CACHE_LINE as u64;
        let is_held_up = HELD_UP_TICKS.contains(&(now_ticks.wrapping_sub(self.began_ticks) / lines));
        *self = Self { due: position + STRETCH, began_ticks: now_ticks, is_held_up };
    }

    /// `next` is where the next frame goes.
    #[inline(always)]
    pub fn take_back_lines(&self, next: *const u8) {
        if self.is_held_up {
            prefetch::span_for_writing(next, LINES_TAKEN_BACK * CACHE_LINE);
        }
    }
}

/// The time-stamp counter, which unlike a clock is never a system call. A wrong reading costs only speed.
#[inline(always)]
fn ticks() -> u64 {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: the instruction is part of baseline x86-64, and touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_burst_that_is_held_up_takes_lines_back() {
        let is_held_up = |bytes: i64, ticks: i64| {
            let mut pace = Pace::default();
            pace.begin_stretch(Position::ZERO, 1 << 40);
            assert_eq!([STRETCH - 32, bytes].map(|position| pace.bytes_left(Position(position))), [32, 0]);
            pace.begin_stretch(Position(bytes), (1u64 << 40).wrapping_add_signed(ticks));
            pace.is_held_up
        };
        let lines = STRETCH / CACHE_LINE as i64;
        assert!(is_held_up(STRETCH, 200 * lines));
        assert!(!is_held_up(STRETCH, 40 * lines), "a writer that runs freely");
        assert!(!is_held_up(STRETCH, 1500 * lines), "round trips");
        assert!(!is_held_up(10 * STRETCH, 200 * lines), "batches between the single messages");
        assert!(!is_held_up(STRETCH, -200 * lines), "a move to a core whose counter is behind");
    }
}
