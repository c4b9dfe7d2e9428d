//! One publication as both threads see it, and the account of what it accepted.

use crate::aeron::PublicationLog;
use crate::error::{Error, Status};
use crate::metrics::SinkMeters;
use crate::report::{Report, Topic, lock};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicI64};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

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

    pub fn is_settled(&self) -> bool {
        self.settled.load(Acquire) >= self.accepted.load(Acquire)
    }

    /// Gives up on what is outstanding, and returns its length. Each byte is returned once, whichever threads call.
    pub fn write_off(&self) -> u64 {
        let accepted = self.accepted.load(Acquire);
        (accepted - self.settled.fetch_max(accepted, AcqRel)).max(0) as u64
    }
}

pub(super) struct Outlet {
    pub log: Arc<PublicationLog>,
    pub account: Account,
    /// Once false, it stays so.
    is_open: AtomicBool,
    /// Nothing more of it will be confirmed.
    is_retired: AtomicBool,
    /// If so, only the Archive confirms.
    is_recorded: bool,
    /// Held between settling the account and counting the loss, so that a flush cannot see one without the other.
    counting: Mutex<()>,
}

impl Outlet {
    pub fn new(log: Arc<PublicationLog>, is_recorded: bool) -> Self {
        Self {
            account: Account::new(log.start),
            log,
            is_open: true.into(),
            is_retired: false.into(),
            is_recorded,
            counting: Mutex::default(),
        }
    }

    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.is_open.load(Acquire)
    }

    /// Stops new messages. Those accepted can still be confirmed.
    pub fn shut(&self) {
        self.is_open.store(false, Release);
    }

    pub fn retire(&self) {
        self.shut();
        self.is_retired.store(true, Release);
    }

    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Acquire)
    }

    /// Confirms what the driver says was delivered. False if the rest cannot be, as things stand.
    pub fn look(&self) -> bool {
        let is_retired = self.is_retired();
        if self.is_recorded {
            return !is_retired;
        }
        let (position, has_taker) = self.log.delivered();
        self.account.confirm(position);
        has_taker && !is_retired
    }

    /// Counts what is still unconfirmed as lost.
    pub fn write_off(&self, report: &Report<SinkMeters>) {
        if !self.account.is_settled() {
            self.look();
        }
        let counting = lock(&self.counting);
        let lost = self.account.write_off();
        report.meters.unconfirmed_bytes.add_shared(lost);
        drop(counting);
        if lost > 0 {
            let fate = if self.is_recorded { "recorded" } else { "delivered" };
            report.warn(Topic::Loss, format_args!("{lost} accepted bytes may not have been {fate}"));
        }
    }

    /// `unconfirmed_bytes`, with all that has been written off this outlet included.
    pub fn written_off_total(&self, report: &Report<SinkMeters>) -> u64 {
        let _counting = lock(&self.counting);
        report.meters.unconfirmed_bytes.get()
    }
}

/// How the supervisor's thread hands outlets to the host's.
pub(super) struct Exchange {
    pub next: Mutex<Option<Arc<Outlet>>>,
    pub has_next: AtomicBool,
    /// What an offer gets while the outlet is shut.
    outage: AtomicI32,
    pub failure: OnceLock<Error>,
    pub is_flushing: AtomicBool,
}

impl Exchange {
    pub fn new() -> Self {
        Self {
            next: Mutex::default(),
            has_next: false.into(),
            outage: Status::Reconnecting.code().into(),
            failure: OnceLock::new(),
            is_flushing: false.into(),
        }
    }

    /// `next` is the guard of `self.next`.
    pub fn take(&self, mut next: MutexGuard<Option<Arc<Outlet>>>) -> Option<Arc<Outlet>> {
        self.has_next.store(false, Release);
        next.take()
    }

    pub fn outage(&self) -> Status {
        Status::from_code(self.outage.load(Acquire)).unwrap_or(Status::Reconnecting)
    }

    pub fn set_outage(&self, status: Status) {
        self.outage.store(status.code(), Release);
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
