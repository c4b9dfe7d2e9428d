//! The clock of a sink with `stampTime`.

use aconn_base::ids::EpochNanos;

/// The time of the last stamp. It stands still while the system's clock is behind where it has been.
#[derive(Default)]
pub(super) struct Clock(EpochNanos);

impl Clock {
    #[inline]
    pub fn read(&mut self) -> EpochNanos {
        self.advance_to(EpochNanos::now())
    }

    #[inline]
    fn advance_to(&mut self, now: EpochNanos) -> EpochNanos {
        self.0 = self.0.max(now);
        self.0
    }
}

#[cfg(test)]
mod tests {
    use aconn_base::ids::EpochNanos;

    #[test]
    fn a_clock_that_is_set_back_does_not_lower_the_stamps() {
        let mut clock = super::Clock::default();
        assert_eq!([5, 9, 3, 8, 10].map(|now| clock.advance_to(EpochNanos(now)).0), [5, 9, 9, 9, 10]);
    }
}
