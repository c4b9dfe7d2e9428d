//! `gatherNanos`: keeps a reader that has caught up with a burst off its writer's cache lines for a moment.
//!
//! Each look at the end of the log takes the line that the writer is filling, and stalls it until the line is back.

use aconn_base::deadline::Deadline;
use std::time::Duration;

pub(super) struct Gathering {
    period: Duration,
    until: Option<Deadline>,
}

impl Gathering {
    pub fn new(period: Duration) -> Self {
        Self { period, until: None }
    }

    /// Called after a read of `count` events. Only a burst that has been read to its end begins a pause: a lone message
    /// is no burst, and a backlog is far from the writer.
    #[inline(always)]
    pub fn note_read(&mut self, count: usize, has_caught_up: bool) {
        if !self.period.is_zero() && count > 1 && has_caught_up {
            self.until = Some(Deadline::after(self.period));
        }
    }

    #[inline(always)]
    pub fn is_under_way(&self) -> bool {
        self.until.is_some()
    }

    #[inline(never)]
    pub fn finish(&mut self) {
        let Some(until) = self.until.take() else { return };
        while !until.has_passed() {
            std::hint::spin_loop();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_end_of_a_burst_is_followed_by_a_pause_and_only_by_one() {
        let pauses = |nanos, count, has_caught_up| {
            let mut gathering = Gathering::new(Duration::from_nanos(nanos));
            gathering.note_read(count, has_caught_up);
            let was_under_way = gathering.is_under_way();
            gathering.finish();
            assert!(!gathering.is_under_way());
            was_under_way
        };
        assert!(pauses(1000, 2, true));
        assert!(!pauses(0, 2, true) && !pauses(1000, 1, true) && !pauses(1000, 0, true) && !pauses(1000, 50, false));
    }
}
