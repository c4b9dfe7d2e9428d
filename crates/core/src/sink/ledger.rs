//! One publication as both threads see it, and the account of what it accepted.

use super::bell::Bell;
use super::losses::{Losses, ReceiptRange};
use aconn_base::ids::{AtomicPosition, Position, Receipt};
use aconn_base::metrics::{AnyMeters, SinkMeters};
use aconn_base::report::{Report, Topic, lock};
use aconn_shm::{Backlog, Prefix, PublicationLog, RecordedPosition};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU8};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// Stream positions: what lies between them is neither known to be delivered nor yet reported lost.
#[repr(align(128))]
pub(super) struct Account {
    accepted: AtomicPosition,
    settled: AtomicPosition,
    /// A flush or a receipt waits for this position.
    awaited: AtomicPosition,
    /// A producer's last value. It is at least that of the message which ends at `valued`.
    value: AtomicI64,
    valued: AtomicPosition,
}

impl Account {
    pub fn new(start: Position) -> Self {
        Self {
            accepted: start.into(),
            settled: start.into(),
            awaited: start.into(),
            value: 0.into(),
            valued: start.into(),
        }
    }

    #[inline(always)]
    pub fn accept(&self, position: Position) {
        self.accepted.store(position, Release);
    }

    /// For the conductor, which has sent the message that ends at `position`. The host is about to accept that, if it has
    /// not yet, and has accepted none behind it before then.
    pub fn note_sent(&self, position: Position) {
        self.accepted.fetch_max(position, AcqRel);
    }

    /// A producer's last message had this value.
    #[inline(always)]
    pub fn note_value(&self, value: i64) {
        self.value.store(value, Release);
        self.valued.store(self.accepted(), Release);
    }

    /// A position beyond what is settled, and a value that is no lower than that of any message before it.
    pub fn unsettled_value(&self) -> Option<(Position, i64)> {
        let position = self.valued.load(Acquire);
        (position > self.settled()).then(|| (position, self.value.load(Acquire)))
    }

    /// True if the conductor has yet to hear that someone waits for `position`.
    pub fn await_position(&self, position: Position) -> bool {
        position > self.settled() && self.awaited.fetch_max(position, AcqRel) < position
    }

    pub fn is_awaited(&self) -> bool {
        self.awaited.load(Acquire) > self.settled()
    }

    pub fn confirm(&self, position: Position) {
        self.settled.fetch_max(position, AcqRel);
    }

    pub fn settled(&self) -> Position {
        self.settled.load(Acquire)
    }

    #[inline]
    pub fn accepted(&self) -> Position {
        self.accepted.load(Acquire)
    }

    pub fn is_settled(&self) -> bool {
        self.settled() >= self.accepted()
    }

    /// Gives up on what is outstanding before `position`, and returns the positions between which that lay. Each byte
    /// is returned once, whichever threads call.
    pub fn write_off_before(&self, position: Position) -> (Position, Position) {
        let end = self.accepted().min(position);
        (self.settled.fetch_max(end, AcqRel).min(end), end)
    }
}

/// Whose word it takes that bytes have arrived.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Confirmer {
    /// The subscribers' positions on IPC, and the sender's on UDP.
    Driver,
    Archive,
    Sequencer,
}

/// Whether a publication takes messages. Only `Paused` ever goes back.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Admission {
    Open,
    /// Nobody can take messages for now, as when the Archive is not answering.
    Paused,
    /// The publication is at its maximum position. What it accepted can still be confirmed.
    Full,
    /// Nothing more of it will be confirmed.
    Retired,
}

pub(super) struct Ledger {
    pub log: Arc<PublicationLog>,
    pub account: Account,
    /// Of a producer: the last value that was recorded before this publication.
    pub last_value: Option<i64>,
    /// What goes before each of its messages.
    pub prefix: Option<Prefix>,
    /// The counter of its only Archive, if that is on this driver. With it a flush has no need of the conductor.
    pub recorded: OnceLock<RecordedPosition>,
    /// Only a sequencer's sink has one. Its log is a `Backlog`, which the conductor sends on.
    pub bell: Option<Arc<Bell>>,
    /// The longest payload that whoever comes after the log takes.
    pub longest_message: usize,
    admission: AtomicU8,
    confirmer: Confirmer,
    /// What turns one of its positions into a receipt.
    receipt_offset: AtomicI64,
    /// Even what it has sent may be lost.
    is_doubted: AtomicBool,
    /// Held between settling the account and counting the loss, so that a flush cannot see one without the other.
    losses: Mutex<Losses>,
}

impl Ledger {
    pub fn new(log: Arc<PublicationLog>, confirmer: Confirmer, last_value: Option<i64>) -> Self {
        Self {
            account: Account::new(log.start),
            last_value,
            prefix: None,
            recorded: OnceLock::new(),
            bell: None,
            longest_message: usize::MAX,
            admission: AtomicU8::new(Admission::Open as u8),
            confirmer,
            receipt_offset: AtomicI64::new(-log.start.0),
            is_doubted: AtomicBool::new(false),
            losses: Mutex::default(),
            log,
        }
    }

    pub fn of_backlog(backlog: &Backlog, longest_message: usize, bell: Arc<Bell>, last_value: Option<i64>) -> Self {
        let ledger = Self::new(backlog.publication().clone(), Confirmer::Sequencer, last_value);
        Self { bell: Some(bell), longest_message, ..ledger }
    }

    /// Takes over the receipts and losses of the sink's `earlier` ledger, before it accepts anything.
    pub fn follow(&self, earlier: &Self) {
        self.receipt_offset.store(earlier.last_receipt().0 - self.log.start.0, Release);
        let losses = std::mem::take(&mut *earlier.losses());
        *lock(&self.losses) = losses;
    }

    #[inline]
    pub fn last_receipt(&self) -> Receipt {
        self.receipt_at(self.account.accepted())
    }

    /// Each message up to this receipt is confirmed or written off.
    pub fn settled_receipt(&self) -> Receipt {
        self.receipt_at(self.account.settled().min(self.account.accepted()))
    }

    #[inline]
    fn receipt_at(&self, position: Position) -> Receipt {
        Receipt(position.0 + self.receipt_offset.load(Acquire))
    }

    pub fn position_of(&self, receipt: Receipt) -> Position {
        Position(receipt.0 - self.receipt_offset.load(Acquire))
    }

    /// What a confirmed message has been, in a word.
    pub fn goal(&self) -> &'static str {
        match self.confirmer {
            Confirmer::Driver => "delivered",
            Confirmer::Archive => "recorded",
            Confirmer::Sequencer => "committed",
        }
    }

    /// Why accepted messages get lost.
    pub fn cause_of_loss(&self) -> &'static str {
        match self.confirmer {
            Confirmer::Sequencer => "the sequencer was lost, or had forgotten this sink, before it acknowledged them",
            Confirmer::Archive => "the recording stopped first, or the Archive or the media driver was lost",
            Confirmer::Driver => "the subscribers left first, or the media driver was lost",
        }
    }

    /// From now on its messages count as lost, even the confirmed ones, unless a host has been told otherwise.
    pub fn doubt(&self) {
        self.is_doubted.store(true, Release);
    }

    /// Nothing is written off while this is held.
    pub fn losses(&self) -> MutexGuard<'_, Losses> {
        let mut losses = lock(&self.losses);
        if self.is_doubted.load(Acquire) {
            losses.doubt_through(self.last_receipt());
        }
        losses
    }

    pub fn prefixed(self, prefix: Prefix) -> Self {
        Self { prefix: Some(prefix), ..self }
    }

    #[inline(always)]
    fn is(&self, admission: Admission) -> bool {
        self.admission.load(Acquire) == admission as u8
    }

    /// False if it was not `from`.
    fn change(&self, from: Admission, to: Admission) -> bool {
        self.admission.compare_exchange(from as u8, to as u8, AcqRel, Acquire).is_ok()
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is(Admission::Open)
    }

    pub fn pause(&self) -> bool {
        self.change(Admission::Open, Admission::Paused)
    }

    pub fn resume(&self) -> bool {
        self.is(Admission::Paused) && self.change(Admission::Paused, Admission::Open)
    }

    pub fn mark_full(&self) {
        self.admission.fetch_max(Admission::Full as u8, AcqRel);
    }

    pub fn is_full(&self) -> bool {
        self.is(Admission::Full)
    }

    pub fn retire(&self) {
        self.admission.store(Admission::Retired as u8, Release);
    }

    pub fn is_retired(&self) -> bool {
        self.is(Admission::Retired)
    }

    /// Confirms what the driver's counters say was delivered. False if the rest cannot be, as things stand.
    pub fn confirm_delivered(&self) -> bool {
        let is_retired = self.is_retired();
        if self.confirmer != Confirmer::Driver {
            self.recorded.get().and_then(RecordedPosition::get).inspect(|&position| self.account.confirm(position));
            return !is_retired;
        }
        let (position, has_taker) = self.log.delivered();
        self.account.confirm(position);
        has_taker && !is_retired
    }

    /// Whether the conductor must be woken, to ask the Archives for a `position` that someone waits for.
    pub fn needs_asking_for(&self, position: Position) -> bool {
        let is_shown = self.recorded.get().is_some_and(RecordedPosition::is_active);
        self.confirmer == Confirmer::Archive && !is_shown && self.account.await_position(position)
    }

    /// Counts what is still unconfirmed as lost.
    pub fn write_off(&self, report: &Report<SinkMeters>) {
        if !self.account.is_settled() {
            self.confirm_delivered();
        }
        self.write_off_before(Position::MAX, report);
    }

    /// Counts what is unconfirmed before `position` as lost. That may be in the middle of a fragmented message, whose
    /// end is not known here, so the receipts of all that is on its way tell of a loss.
    pub fn write_off_before(&self, position: Position, report: &Report<SinkMeters>) {
        self.count_loss(position, report, |_| self.account.accepted());
    }

    /// Counts the message that ends at `position` as lost, with all that is unconfirmed before it.
    pub fn write_off_through(&self, position: Position, report: &Report<SinkMeters>) {
        self.count_loss(position, report, |end| end);
    }

    fn count_loss(
        &self,
        position: Position,
        report: &Report<SinkMeters>,
        last_spoilt: impl FnOnce(Position) -> Position,
    ) {
        let mut losses = lock(&self.losses);
        let (start, end) = self.account.write_off_before(position);
        if start == end {
            return;
        }

        losses.add(ReceiptRange { after: self.receipt_at(start), through: self.receipt_at(last_spoilt(end)) });
        report.meters.unconfirmed_bytes.add_shared((end - start) as u64);
        report.meters.share_mishaps();
        drop(losses);
        report.warn(Topic::Loss, format_args!("{} accepted bytes may not have been {}", end - start, self.goal()));
    }

    /// Counts as unconfirmed the most that a subscriber can have left unread of what was sent, which is half a term. The
    /// receipts stay as they are, since they promise only that a message was sent.
    pub fn count_unread(&self, report: &Report<SinkMeters>) {
        let unread = (self.account.accepted() - self.log.start).min(self.log.log.term_length as i64 / 2);
        report.meters.unconfirmed_bytes.add_shared(unread as u64);
        report.meters.share_mishaps();
    }

    /// `unconfirmed_bytes`, with all that has been written off this ledger included.
    pub fn written_off_total(&self, report: &Report<SinkMeters>) -> u64 {
        let _losses = lock(&self.losses);
        report.meters.unconfirmed_bytes.get()
    }
}

#[cfg(test)]
mod tests {
    use super::Account;
    use aconn_base::ids::Position;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded::cases(256))]

        #[test]
        fn each_accepted_byte_is_confirmed_or_written_off_once(steps in prop::collection::vec((0..3, 0..100i64), 0..60)) {
            let account = Account::new(Position::ZERO);
            let (mut fates, mut lost) = (Vec::<Option<bool>>::new(), 0);
            for (action, amount) in steps.into_iter().chain([(2, 0)]) {
                let (settled, is_lost) = match action {
                    0 => {
                        fates.extend((0..amount).map(|_| None));
                        account.accept(Position(fates.len() as i64));
                        continue;
                    }
                    1 => (fates.len() * amount as usize / 100, false),
                    _ => (fates.len(), true),
                };
                if is_lost {
                    let (start, end) = account.write_off_before(Position::MAX);
                    lost += end - start;
                } else {
                    account.confirm(Position(settled as i64));
                }
                fates[..settled].iter_mut().for_each(|fate| _ = fate.get_or_insert(is_lost));
                prop_assert_eq!(account.is_settled(), !fates.contains(&None));
            }
            prop_assert_eq!(lost as usize, fates.iter().filter(|&&fate| fate == Some(true)).count());
        }
    }
}
