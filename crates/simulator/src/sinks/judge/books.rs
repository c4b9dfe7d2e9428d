//! The account of one sink's messages. It is kept from the truth, and all that the sink says of them is held against it.

use super::arrival::{Heard, Place};
use super::evidence::{Evidence, Goal};
use super::rules::{BEHIND_A_HOLE, FORGOTTEN_CALLER, FORGOTTEN_LOSSES, UNREAD_BY_THE_LEADER};
use crate::framework::{Millis, fail, require};
use aconn_base::error::Status;
use aconn_base::ids::Receipt;
use aconn_base::metrics::SinkMeters;
use aconn_base::report::Report;
use aconn_core::sink::{Receipts, Sink};
use aconn_shm::fixture::TERM_LENGTH;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// By then an undisturbed Archive has recorded the longest burst, and the sink has heard so.
const TIME_TO_RECORD: Millis = 1500;

/// A sink's losses are numbered from 1, in the order in which it counted them.
type LossNumber = u32;

/// A receipt may expire once there have been this many separate losses since its message.
const REMEMBERED_LOSSES: LossNumber = 1024;
/// A sink with fewer callers than this forgets none.
const REMEMBERED_CALLERS: usize = 1024;

/// Whether a cluster's leader or session changed before the sink had vouched for a message.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    None,
    /// A flush that gave `DATA_LOST` for something else may have vouched for it.
    Possible,
    Certain,
}

pub struct Entry {
    pub number: u64,
    caller: u64,
    pub place: Place,
    /// With the padding, and other sinks' frames, since this sink's last message. The sink counts those too.
    extent: Place,
    pub accepted_at: Millis,
    /// Only the last of a batch has one.
    receipt: Option<Receipt>,
    /// The last loss before it was accepted.
    earlier_loss: LossNumber,
    /// The first loss that may have taken it.
    loss: Option<LossNumber>,
    doubt: Doubt,
    /// What its receipt gave, once that was final.
    answer: Option<Result<(), Status>>,
}

#[derive(Default)]
struct Caller {
    /// The indexes of its messages since its last successful flush, with others' between them.
    unflushed: Option<Range<usize>>,
    has_offered: bool,
    /// The last loss that is known to have taken a message of its own.
    owed: LossNumber,
    /// The last loss before its last `DATA_LOST`.
    told: LossNumber,
}

pub struct Books {
    report: Arc<Report<SinkMeters>>,
    receipts: Arc<Receipts>,
    pub entries: Vec<Entry>,
    last_receipt: Receipt,
    callers: BTreeMap<u64, Caller>,
    /// How many entries were settled when the sink last had nothing on its way, and `unconfirmed_bytes` then.
    settled: (usize, u64),
    /// `unconfirmed_bytes`, at the last look.
    counted: u64,
    /// The most that it may rise to, for the losses so far.
    countable: u64,
    last_loss: LossNumber,
    /// The last loss that a flush has reported.
    told: LossNumber,
    /// How many entries the sink has vouched for, so that no later doubt reaches them, and how many it may have.
    vouched: usize,
    maybe_vouched: usize,
    is_closed: bool,
}

impl Books {
    pub fn open(sink: &Sink) -> Self {
        require!(sink.receipt() == Receipt::NONE, "bad-receipt", "a new sink has the receipt {}", sink.receipt());
        Self {
            report: sink.report().clone(),
            receipts: sink.receipts().clone(),
            entries: Vec::new(),
            last_receipt: Receipt::NONE,
            callers: BTreeMap::new(),
            settled: (0, 0),
            counted: 0,
            countable: 0,
            last_loss: 0,
            told: 0,
            vouched: 0,
            maybe_vouched: 0,
            is_closed: false,
        }
    }

    pub fn enter(&mut self, number: u64, caller: u64, place: Place, now: Millis) {
        let before = self.entries.last().map(|last| &last.place).filter(|it| it.publication == place.publication);
        let extent = Place { frames: before.map_or(0, |it| it.frames.end)..place.frames.end, ..place };
        let (index, own) = (self.entries.len(), self.callers.entry(caller).or_default());
        own.unflushed = Some(own.unflushed.as_ref().map_or(index, |it| it.start)..index + 1);
        own.has_offered = true;
        self.entries.push(Entry {
            number,
            caller,
            place,
            extent,
            accepted_at: now,
            receipt: None,
            earlier_loss: self.last_loss,
            loss: None,
            doubt: Doubt::None,
            answer: None,
        });
    }

    /// Comes after each offer that took something. If the last that it took was a repeat, that has succeeded already.
    pub fn take_receipt(&mut self, receipt: Receipt, is_repeat: bool) {
        let last = std::mem::replace(&mut self.last_receipt, receipt);
        require!(receipt > last, "bad-receipt", "the receipt {receipt} follows {last}");
        match self.entries.last_mut() {
            Some(entry) if !is_repeat => entry.receipt = Some(receipt),
            _ => {
                let answer = self.receipts.wait(receipt, Duration::ZERO);
                require!(answer.is_ok(), "bad-receipt", "the receipt of a repeat gives {answer:?}");
            }
        }
    }

    /// Comes after everything that may raise `unconfirmed_bytes`, in the same step.
    pub fn count_losses(&mut self, evidence: &Evidence) {
        let counted = self.report.meters.unconfirmed_bytes.get();
        if std::mem::replace(&mut self.counted, counted) == counted {
            return;
        }
        self.last_loss += 1;
        let (unsettled, mut heard) = (&mut self.entries[self.settled.0..], Heard::default());
        let is_deserted = |entry: &Entry| {
            evidence.promise.goal == Goal::Read && evidence.scene.logs[&entry.place.publication].slowest().is_none()
        };
        let has_cause = unsettled.last().is_some_and(is_deserted) || evidence.explains_retirement();
        require!(has_cause, "false-loss", "unconfirmed_bytes is now {counted}, and nothing has gone wrong");
        let mut first_lost = unsettled.len();
        for (index, entry) in unsettled.iter_mut().enumerate().rev() {
            let unheard = evidence.unheard_bytes(&entry.extent, &mut heard);
            if unheard > 0 && entry.answer != Some(Ok(())) {
                self.countable += if entry.loss.is_none() { unheard } else { 0 };
                entry.loss.get_or_insert(self.last_loss);
                first_lost = index;
            }
        }
        let countable = self.countable;
        require!(counted <= countable, "false-loss", "unconfirmed_bytes is {counted}, but at most {countable} are");
        if BEHIND_A_HOLE.applies_if(matches!(evidence.promise.goal, Goal::Recorded { archives: 2.., .. })) {
            for entry in unsettled[first_lost..].iter_mut().filter(|entry| entry.loss.is_none()) {
                entry.loss = Some(self.last_loss);
                self.countable += evidence.missing_bytes(&entry.extent);
            }
        }
    }

    /// A cluster's leader or session has changed. `is_affected` says whether a message was sent to the old one.
    pub fn doubt(&mut self, is_affected: impl Fn(&Entry) -> bool) {
        self.last_loss += 1;
        for (index, entry) in self.entries.iter_mut().enumerate().skip(self.vouched).filter(|(_, it)| is_affected(it)) {
            entry.doubt = if index < self.maybe_vouched { Doubt::Possible } else { Doubt::Certain };
        }
    }

    /// The sink has nothing on its way, so each byte that has not arrived must have been counted.
    fn settle(&mut self, evidence: &Evidence) {
        let (first, counted_before) = std::mem::replace(&mut self.settled, (self.entries.len(), self.counted));
        let mut missing = 0;
        for entry in &self.entries[first..] {
            let bytes = evidence.missing_bytes(&entry.place);
            if bytes > 0 {
                let Some(loss) = entry.loss else {
                    fail!("silent-loss", "message {} is lost, uncounted", entry.number)
                };
                let owner = self.callers.entry(entry.caller).or_default();
                (owner.owed, missing) = (owner.owed.max(loss), missing + bytes);
            }
        }
        let counted = self.counted - counted_before;
        require!(counted >= missing, "silent-loss", "{missing} bytes are lost, and only {counted} were counted");
        self.countable = self.counted;
    }

    /// Whether the sink may still be waiting to hear what becomes of this message.
    fn may_be_on_its_way(&self, index: usize, evidence: &Evidence) -> bool {
        let entry = &self.entries[index];
        let is_awaited = match evidence.promise.goal {
            Goal::Read => {
                let end = evidence.frames(&entry.place).last().map(|frame| frame.end);
                evidence.scene.logs[&entry.place.publication].slowest().is_some_and(|slowest| Some(slowest) < end)
            }
            Goal::Recorded { .. } => {
                entry.accepted_at > evidence.scene.now() - TIME_TO_RECORD || evidence.explains_delay()
            }
        };
        is_awaited && index >= self.settled.0 && !self.is_closed
    }

    /// Whether a loss that another has been told of may be this caller's business too.
    fn may_concern(&self, caller: &Caller) -> bool {
        let last = self.entries.len().saturating_sub(1)..self.entries.len();
        let has_loss = |indexes: Range<usize>| self.entries[indexes].iter().any(|entry| entry.loss.is_some());
        let seems_new = !caller.has_offered || FORGOTTEN_CALLER.applies_if(self.callers.len() >= REMEMBERED_CALLERS);
        let may_be_lost = |own: Range<usize>| {
            let losses_since = self.last_loss - self.entries[own.start].earlier_loss.max(caller.told);
            has_loss(own) || FORGOTTEN_LOSSES.applies_if(losses_since >= REMEMBERED_LOSSES)
        };
        caller.told < self.last_loss
            && (caller.unflushed.clone().is_some_and(may_be_lost) || (seems_new && has_loss(last)))
    }

    /// Judges what a flush gave, but for why a sink has finished.
    pub fn judge_flush(&mut self, caller: u64, outcome: Result<(), Status>, evidence: &Evidence) {
        self.count_losses(evidence);
        let is_producer = evidence.promise.is_producer;
        let own = self.callers.entry(caller).or_default();
        match outcome {
            Err(Status::DataLost) => {
                let has_cause =
                    !is_producer && (self.told < self.last_loss || self.may_concern(&self.callers[&caller]));
                require!(has_cause, "false-loss", "a flush gives DATA_LOST, with no loss that is left to tell");
                (self.told, self.callers.entry(caller).or_default().told) = (self.last_loss, self.last_loss);
                self.maybe_vouched = self.entries.len();
                return;
            }
            // Its own status tells that a producer's messages may be lost.
            Err(status) if is_producer && status.is_final() => return,
            Err(Status::TimedOut) => {
                let is_waiting = !self.entries.is_empty() && self.may_be_on_its_way(self.entries.len() - 1, evidence);
                require!(is_waiting, "stuck-flush", "a flush times out, with nothing to wait for");
            }
            _ => {
                let unflushed = own.unflushed.take();
                self.check_every_archive_has(unflushed.filter(|_| outcome.is_ok()), evidence);
                self.settle(evidence);
                self.vouched = self.entries.len();
            }
        }
        let own = &self.callers[&caller];
        require!(self.told == self.last_loss, "silent-loss", "a flush gives {outcome:?} after a loss");
        require!(own.owed <= own.told, "silent-loss", "caller {caller} gets {outcome:?}, having lost a message");
    }

    fn check_every_archive_has(&self, flushed: Option<Range<usize>>, evidence: &Evidence) {
        let last = flushed.map(|indexes| &self.entries[indexes.end - 1]).filter(|entry| entry.loss.is_none());
        if let Some((entry, archive)) = last.and_then(|it| Some((it, evidence.archive_left_behind(&it.place)?))) {
            fail!("early-flush", "a flush has not waited for archive-{archive} to record message {}", entry.number);
        }
    }

    /// When the last message that is known to have been confirmed was accepted. Nothing before then still troubles the sink.
    pub fn last_confirmed_at(&self) -> Option<Millis> {
        self.entries[..self.settled.0].last().filter(|it| it.loss.is_none()).map(|it| it.accepted_at)
    }

    /// Awaits the receipt of an entry, if it has one. Gives the status of a loss.
    pub fn ask(&mut self, index: usize, evidence: &Evidence) -> Option<Status> {
        let answer = self.receipts.wait(self.entries[index].receipt?, Duration::ZERO).map_err(|error| error.status);
        self.count_losses(evidence);
        let Entry { number, caller, earlier_loss, loss, doubt, answer: earlier, ref place, .. } = self.entries[index];
        if answer == Err(Status::Expired) {
            let losses = self.last_loss - earlier_loss;
            require!(losses >= REMEMBERED_LOSSES, "bad-receipt", "that of {number} expires after {losses} losses");
            return None;
        }
        // A producer that has finished names its failure in the place of `DATA_LOST`.
        let is_same =
            |earlier: Result<(), Status>| earlier.is_ok() == answer.is_ok() && answer != Err(Status::TimedOut);
        require!(earlier.is_none_or(is_same), "bad-receipt", "that of {number} gave {earlier:?}, and now {answer:?}");
        match answer {
            Err(Status::TimedOut) => {
                let is_waiting = doubt != Doubt::Certain && self.may_be_on_its_way(index, evidence);
                require!(is_waiting, "stuck-receipt", "the receipt of {number} times out, with nothing to wait for");
                return None;
            }
            Ok(()) => {
                let has_arrived = evidence.missing_bytes(place) == 0 && doubt != Doubt::Certain;
                require!(has_arrived, "silent-loss", "the receipt of {number} succeeds, and it may be lost");
                self.vouched = self.vouched.max(index + 1);
            }
            Err(status) => {
                require!(
                    loss.is_some() || doubt != Doubt::None,
                    "false-loss",
                    "the receipt of {number} gives {status:?}"
                );
                let owner = self.callers.entry(caller).or_default();
                owner.owed = owner.owed.max(loss.unwrap_or(0));
            }
        }
        self.entries[index].answer = Some(answer);
        answer.err()
    }

    /// `is_unread` says that a cluster's leader may not have confirmed that it has read everything.
    pub fn judge_close(&mut self, outcome: Result<(), Status>, is_unread: bool, evidence: &Evidence) {
        self.countable += if UNREAD_BY_THE_LEADER.applies_if(is_unread) { TERM_LENGTH as u64 / 2 } else { 0 };
        self.count_losses(evidence);
        self.settle(evidence);
        self.is_closed = true;
        let has_loss = self.told < self.last_loss;
        match outcome {
            Ok(()) => require!(!has_loss, "silent-loss", "close succeeds after a loss that no flush has told"),
            Err(Status::DataLost) if has_loss => {}
            Err(status) => fail!("false-loss", "close gives {status:?}, with no loss that is left to tell"),
        }
    }

    /// Whether any message may be lost, as far as the sink can know.
    pub fn has_loss(&self) -> bool {
        self.last_loss > 0
    }
}
