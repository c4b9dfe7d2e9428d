//! One publication as both threads see it, and the account of what it accepted.

use crate::metrics::SinkMeters;
use crate::report::{Report, Topic, lock};
use crate::shm::{Prefix, PublicationLog};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicI64, AtomicU8};
use std::sync::{Arc, Mutex};

/// Stream positions: what lies between them is neither known to be delivered nor yet reported lost.
#[repr(align(128))]
pub(super) struct Account {
    accepted: AtomicI64,
    settled: AtomicI64,
}

impl Account {
    pub fn new(start: i64) -> Self {
        Self { accepted: start.into(), settled: start.into() }
    }

    #[inline(always)]
    pub fn accept(&self, position: i64) {
        self.accepted.store(position, Release);
    }

    pub fn confirm(&self, position: i64) {
        self.settled.fetch_max(position, AcqRel);
    }

    pub fn settled(&self) -> i64 {
        self.settled.load(Acquire)
    }

    pub fn accepted(&self) -> i64 {
        self.accepted.load(Acquire)
    }

    pub fn is_settled(&self) -> bool {
        self.settled() >= self.accepted()
    }

    /// Gives up on what is outstanding, and returns its length. Each byte is returned once, whichever threads call.
    pub fn write_off(&self) -> u64 {
        self.write_off_before(i64::MAX)
    }

    fn write_off_before(&self, position: i64) -> u64 {
        let end = self.accepted().min(position);
        (end - self.settled.fetch_max(end, AcqRel)).max(0) as u64
    }
}

/// Whose word it takes that bytes have arrived.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Confirmer {
    /// The subscribers' positions on IPC, and the sender's on UDP.
    Driver,
    Archive,
}

/// Whether a publication takes messages. Only `Paused` ever goes back.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Admission {
    Open,
    /// Its Archive is not answering.
    Paused,
    /// It is at its maximum position. What it accepted can still be confirmed.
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
    admission: AtomicU8,
    confirmer: Confirmer,
    /// Held between settling the account and counting the loss, so that a flush cannot see one without the other.
    counting: Mutex<()>,
}

impl Ledger {
    pub fn new(log: Arc<PublicationLog>, confirmer: Confirmer, last_value: Option<i64>) -> Self {
        let (account, admission) = (Account::new(log.start), AtomicU8::new(Admission::Open as u8));
        Self { log, account, last_value, prefix: None, admission, confirmer, counting: Mutex::default() }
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

    /// Confirms what the driver says was delivered. False if the rest cannot be, as things stand.
    pub fn confirm_delivered(&self) -> bool {
        let is_retired = self.is_retired();
        if self.confirmer == Confirmer::Archive {
            return !is_retired;
        }
        let (position, has_taker) = self.log.delivered();
        self.account.confirm(position);
        has_taker && !is_retired
    }

    /// Counts what is still unconfirmed as lost.
    pub fn write_off(&self, report: &Report<SinkMeters>) {
        if !self.account.is_settled() {
            self.confirm_delivered();
        }
        self.count_loss(report, Account::write_off);
    }

    /// Counts what is unconfirmed before `position` as lost.
    pub fn write_off_before(&self, position: i64, report: &Report<SinkMeters>) {
        self.count_loss(report, |account| account.write_off_before(position));
    }

    fn count_loss(&self, report: &Report<SinkMeters>, write_off: impl FnOnce(&Account) -> u64) {
        let counting = lock(&self.counting);
        let lost = write_off(&self.account);
        report.meters.unconfirmed_bytes.add_shared(lost);
        drop(counting);
        if lost > 0 {
            let fate = if self.confirmer == Confirmer::Archive { "recorded" } else { "delivered" };
            report.warn(Topic::Loss, format_args!("{lost} accepted bytes may not have been {fate}"));
        }
    }

    /// `unconfirmed_bytes`, with all that has been written off this ledger included.
    pub fn written_off_total(&self, report: &Report<SinkMeters>) -> u64 {
        let _counting = lock(&self.counting);
        report.meters.unconfirmed_bytes.get()
    }
}

#[cfg(test)]
mod tests {
    use super::Account;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn each_accepted_byte_is_confirmed_or_written_off_once(steps in prop::collection::vec((0..3, 0..100i64), 0..60)) {
            let account = Account::new(0);
            let (mut fates, mut lost) = (Vec::<Option<bool>>::new(), 0);
            for (action, amount) in steps.into_iter().chain([(2, 0)]) {
                let (settled, is_lost) = match action {
                    0 => {
                        fates.extend((0..amount).map(|_| None));
                        account.accept(fates.len() as i64);
                        continue;
                    }
                    1 => (fates.len() * amount as usize / 100, false),
                    _ => (fates.len(), true),
                };
                if is_lost { lost += account.write_off() } else { account.confirm(settled as i64) }
                fates[..settled].iter_mut().for_each(|fate| _ = fate.get_or_insert(is_lost));
                prop_assert_eq!(account.is_settled(), !fates.contains(&None));
            }
            prop_assert_eq!(lost as usize, fates.iter().filter(|&&fate| fate == Some(true)).count());
        }
    }
}
