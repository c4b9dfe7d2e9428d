//! The rules that a `producerId` sets for the values of its messages.

use super::ledger::Ledger;
use super::producer::ProducerFault;

/// The values that a producer's sink has taken.
pub(super) struct Sequence {
    resume: Option<i64>,
    /// The last that was published, by this sink or an earlier life.
    highest: Option<i64>,
    last_repeat: Option<i64>,
}

pub(super) enum OfferedValue {
    New,
    Repeat,
    /// The value is not above this one, the last that was accepted.
    OutOfOrder(i64),
}

impl Sequence {
    pub fn after(resume: Option<i64>) -> Self {
        Self { resume, highest: resume, last_repeat: None }
    }

    pub fn resume_value(&self) -> Option<i64> {
        self.resume
    }

    /// Whether `value` is plainly new, which spares the offer a call to `judge`.
    #[inline(always)]
    pub fn is_above_all(&self, value: i64) -> bool {
        self.highest.is_some_and(|highest| value > highest)
    }

    #[inline(always)]
    pub fn note_published(&mut self, value: i64) {
        debug_assert!(Some(value) > self.highest, "a producer published {value} after {:?}", self.highest);
        self.highest = Some(value);
    }

    pub fn note_repeat(&mut self, value: i64) {
        debug_assert_eq!(self.highest, self.resume, "repeats come before all that a producer publishes");
        self.last_repeat = Some(value);
    }

    #[inline]
    pub fn judge(&self, value: i64) -> OfferedValue {
        match if self.highest == self.resume { self.last_repeat } else { self.highest } {
            Some(last) if value <= last => OfferedValue::OutOfOrder(last),
            _ if Some(value) <= self.resume => OfferedValue::Repeat,
            _ => OfferedValue::New,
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
