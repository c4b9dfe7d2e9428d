//! Offers to a sink with `stampTime`, where each message's value is the time at which it was offered.

use super::handle::Sink;
use super::kind::Kind;
use aconn_base::error::Status;

impl Sink {
    /// The value to publish, for one that the host has given. 0 is none.
    #[inline]
    pub(super) fn stamp(&mut self, given: i64) -> Result<i64, Status> {
        match &mut self.kind {
            Kind::Stamper(clock) if given == 0 => Ok(clock.read().0),
            Kind::Stamper(_) => Err(self.refuse_value(given)),
            _ => Ok(given),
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
