//! `stampTime`: each message's value is the time at which it was offered.

use super::Sink;
use aconn_base::error::Status;
use aconn_base::ids::EpochNanos;

/// The time of the last stamp. It stands still while the system's clock is behind where it has been.
#[derive(Default)]
pub(super) struct Clock(EpochNanos);

impl Clock {
    #[inline]
    pub fn read(&mut self) -> EpochNanos {
        self.advance_to(EpochNanos::now())
    }

    fn advance_to(&mut self, now: EpochNanos) -> EpochNanos {
        self.0 = self.0.max(now);
        self.0
    }
}

impl Sink {
    /// The value to publish, for one that the host has given. 0 is none.
    #[inline]
    pub(super) fn stamp(&mut self, given: i64) -> Result<i64, Status> {
        match &mut self.clock {
            None => Ok(given),
            Some(clock) if given == 0 => Ok(clock.read().0),
            Some(_) => Err(self.refuse_value(given)),
        }
    }

    #[cold]
    fn refuse_value(&self, given: i64) -> Status {
        let cause = format!("a message has the value {given}, but with stampTime its value is the time: give 0");
        self.report.fail(Status::InvalidArgument.because(cause))
    }

    /// The whole batch has one time. Its first message has been admitted.
    #[inline(never)]
    pub(super) fn offer_stamped<'a>(
        &mut self,
        first_value: i64,
        message: impl Fn(usize) -> Option<(&'a [u8], i64)> + Copy,
    ) -> Result<usize, Status> {
        let time = self.stamp(first_value)?;
        self.write_batch(move |index| {
            message(index).filter(|&(_, given)| given == 0).map(|(payload, _)| (payload, time))
        })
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
