//! Offers that carry a value, which a sink with a `producerId` checks against its sequence.

use super::handle::Sink;
use super::kind::Kind;
use super::sequence::OfferedValue;
use aconn_base::error::Status;
use aconn_base::ids::Position;
use aconn_protocol::sequencer::NO_VALUE;

impl Sink {
    pub fn is_producer(&self) -> bool {
        self.kind.sequence().is_some()
    }

    /// The value of its producer's last whole recorded message, as of create.
    pub fn resume_value(&self) -> Option<i64> {
        self.kind.sequence()?.resume_value()
    }

    /// As `offer`, with the message's reserved value.
    #[inline(always)]
    pub fn offer_value(&mut self, payload: &[u8], value: i64) -> Result<Position, Status> {
        match self.offer_value_quickly(payload, value) {
            Some(position) => Ok(position),
            None => self.offer_patiently(payload, Some(value)),
        }
    }

    /// The commonest case of `offer_value`. None means that nothing was done.
    #[inline(always)]
    pub fn offer_value_quickly(&mut self, payload: &[u8], value: i64) -> Option<Position> {
        let may_be_quick = match self.kind.sequence() {
            Some(sequence) => sequence.is_above_all(value),
            None => self.unvalued_below > 0,
        };
        if !may_be_quick {
            return None;
        }
        let position = self.offer_quickly(payload, value, self.quick_below)?;
        self.note_published(value);
        Some(position)
    }

    #[inline]
    pub(super) fn check_needs_no_value(&self) -> Result<(), Status> {
        if self.kind.sequence().is_none() { Ok(()) } else { Err(self.refuse_without_value()) }
    }

    #[cold]
    fn refuse_without_value(&self) -> Status {
        let cause = "a sink with producerId needs a value with each message: use aconn_sink_offer_value or a batch";
        self.report.fail(Status::InvalidState.because(cause))
    }

    /// As `admit`. False for a repeat, which is then accepted.
    pub(super) fn admit_value(&mut self, length: usize, value: i64) -> Result<bool, Status> {
        let verdict = self.kind.sequence().map_or(OfferedValue::New, |sequence| sequence.judge(value));
        if let OfferedValue::OutOfOrder(last) = verdict {
            let cause = format!("the value {value} is not above {last}, the last that this sink accepted");
            return Err(self
                .report
                .fail(Status::InvalidArgument.because(cause + ": with producerId, values must rise")));
        }
        if value == NO_VALUE && self.config.sequencer.is_some() && self.kind.sequence().is_some() {
            let cause = format!("the value {value} stands for none in a sequencer: begin with a higher one");
            return Err(self.report.fail(Status::InvalidArgument.because(cause)));
        }
        self.admit(length)?;
        let (OfferedValue::Repeat, Kind::Producer(sequence)) = (verdict, &mut self.kind) else { return Ok(true) };
        sequence.note_repeat(value);
        self.report.meters.repeat_count.add(1);
        Ok(false)
    }

    /// Comes after the message has been counted.
    #[inline(always)]
    pub(super) fn note_published(&mut self, value: i64) {
        if let Kind::Producer(sequence) = &mut self.kind {
            sequence.note_published(value);
            self.ledger.account.note_value(value);
        }
    }

    /// A producer's `offer_batch`: first the repeats, and then the rest for as long as their values rise.
    #[inline(never)]
    pub(super) fn offer_sequence<'a>(
        &mut self,
        message: impl Fn(usize) -> Option<(&'a [u8], i64)> + Copy,
    ) -> Result<usize, Status> {
        let rising = move |index: usize| {
            let before = index.checked_sub(1).and_then(message);
            message(index).filter(|&(_, value)| before.is_none_or(|(_, before)| value > before))
        };
        let mut repeats = 0;
        let published = loop {
            // A message that is too large is refused, and counted, only when it comes first.
            let next = rising(repeats).filter(|(payload, _)| repeats == 0 || payload.len() < self.quick_below);
            let Some((payload, value)) = next else { break Ok(0) };
            match self.admit_value(payload.len(), value) {
                Ok(false) => repeats += 1,
                Ok(true) => break self.write_batch(move |index| rising(repeats + index)),
                Err(status) => break Err(status),
            }
        };
        match published {
            Err(status) if repeats == 0 => Err(status),
            Err(_) | Ok(0) => Ok(repeats),
            Ok(count) => {
                message(repeats + count - 1).inspect(|&(_, value)| self.note_published(value));
                Ok(repeats + count)
            }
        }
    }
}
