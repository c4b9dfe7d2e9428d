//! Offers that carry a value, and the rules that a `producerId` sets for those.

use super::Sink;
use super::ledger::Ledger;
use super::producer::ProducerFault;
use aconn_base::error::Status;
use aconn_base::ids::Position;

/// The values that a producer's sink has taken.
pub(super) struct Sequence {
    resume: Option<i64>,
    /// The last that was published, by this sink or an earlier life.
    highest: Option<i64>,
    last_repeat: Option<i64>,
}

enum Verdict {
    New,
    Repeat,
    /// Holds the last value accepted.
    OutOfOrder(i64),
}

impl Sequence {
    pub fn after(resume: Option<i64>) -> Self {
        Self { resume, highest: resume, last_repeat: None }
    }

    fn judge(&self, value: i64) -> Verdict {
        match if self.highest == self.resume { self.last_repeat } else { self.highest } {
            Some(last) if value <= last => Verdict::OutOfOrder(last),
            _ if Some(value) <= self.resume => Verdict::Repeat,
            _ => Verdict::New,
        }
    }

    /// Whether a new publication begins just where this sink has got to. Only the host's thread can tell, since it may
    /// have been in the middle of an offer when the old one was lost.
    pub fn check_continued_by(&self, next: &Ledger) -> Result<(), ProducerFault> {
        match (self.highest, next.last_value) {
            (Some(accepted), recorded) if recorded < self.highest => {
                Err(ProducerFault::Unrecorded { accepted, recorded })
            }
            (_, Some(recorded)) if next.last_value > self.highest => Err(ProducerFault::Overtaken(recorded)),
            _ => Ok(()),
        }
    }
}

impl Sink {
    /// The value of its producer's last whole recorded message, as of create.
    pub fn resume_value(&self) -> Option<i64> {
        self.sequence.as_ref()?.resume
    }

    /// As `offer`, with the message's reserved value.
    #[inline(always)]
    pub fn offer_value(&mut self, payload: &[u8], value: i64) -> Result<Position, Status> {
        let may_be_quick = match &self.sequence {
            Some(sequence) => sequence.highest.is_some_and(|highest| value > highest),
            None => self.unvalued_below > 0,
        };
        if may_be_quick && let Some(position) = self.offer_quickly(payload, value, self.quick_below) {
            self.note_published(value);
            return Ok(position);
        }
        self.offer_patiently(payload, Some(value))
    }

    #[inline]
    pub(super) fn check_needs_no_value(&self) -> Result<(), Status> {
        if self.sequence.is_none() { Ok(()) } else { Err(self.refuse_without_value()) }
    }

    #[cold]
    fn refuse_without_value(&self) -> Status {
        let cause = "a sink with producerId needs a value with each message: use aconn_sink_offer_value or a batch";
        self.report.fail(Status::InvalidState.because(cause))
    }

    /// As `admit`. False for a repeat, which is then accepted.
    pub(super) fn admit_value(&mut self, length: usize, value: i64) -> Result<bool, Status> {
        let verdict = self.sequence.as_ref().map_or(Verdict::New, |sequence| sequence.judge(value));
        if let Verdict::OutOfOrder(last) = verdict {
            let cause = format!("the value {value} is not above {last}, the last that this sink accepted");
            return Err(self
                .report
                .fail(Status::InvalidArgument.because(cause + ": with producerId, values must rise")));
        }
        self.admit(length)?;
        let (Verdict::Repeat, Some(sequence)) = (verdict, &mut self.sequence) else { return Ok(true) };
        sequence.last_repeat = Some(value);
        self.report.meters.repeat_count.add(1);
        Ok(false)
    }

    /// Comes after the message has been counted.
    #[inline(always)]
    pub(super) fn note_published(&mut self, value: i64) {
        if let Some(sequence) = &mut self.sequence {
            sequence.highest = Some(value);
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
