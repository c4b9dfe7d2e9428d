//! Claims: room for one message in the log itself, which the host fills and then commits or aborts.

use super::handle::Sink;
use super::kind::Kind;
use aconn_base::error::Status;
use aconn_base::ids::Position;
use aconn_shm::Accepted;

impl Sink {
    /// Lends room for one message in the log itself. Never waits.
    #[inline]
    pub fn claim(&mut self, length: usize) -> Result<&mut [u8], Status> {
        self.check_needs_no_value()?;
        let skip = self.prefix_length();
        if length > self.writer.max_payload() - skip {
            self.check_no_claim()?;
            return Err(self.refuse_too_large(length, (self.writer.max_payload() - skip).min(self.max_message())));
        }
        self.admit(length)?;
        self.writer.claim(skip + length).map_err(|status| self.count_back_pressure(self.declined(status)))?;
        (self.quick_below, self.unvalued_below) = (0, 0);
        let (before, payload) = self.writer.claimed().split_at_mut(skip);
        self.ledger.prefix.inspect(|prefix| before.copy_from_slice(prefix));
        Ok(payload)
    }

    #[inline]
    fn end_claim(&mut self) -> Result<(), Status> {
        if self.quick_below > 0 {
            return Err(self.report.fail(Status::InvalidState.because("no claim is open")));
        }
        self.allow_writes();
        Ok(())
    }

    /// Publishes the open claim. Returns the position past it. The claim is over, whatever the result.
    #[inline]
    pub fn commit(&mut self) -> Result<Position, Status> {
        self.end_claim()?;
        self.callers.note_thread(&self.ledger);
        if !self.ledger.is_open() {
            self.writer.abort();
            return Err(self.replace_publication().err().unwrap_or_else(|| self.report.retry(Status::Reconnecting)));
        }
        if let Kind::Stamper(clock) = &mut self.kind {
            self.writer.set_claimed_value(clock.read().0);
        }
        match self.writer.commit() {
            Some(accepted) => Ok(self.count(Accepted { bytes: accepted.bytes - self.prefix_length(), ..accepted })),
            None => Err(self.report.fail(Status::DataLost.because(
                "the claim was held past the driver's unblock timeout, and was not published: send the message again",
            ))),
        }
    }

    pub fn abort(&mut self) -> Result<(), Status> {
        self.end_claim().map(|()| self.writer.abort())
    }
}
