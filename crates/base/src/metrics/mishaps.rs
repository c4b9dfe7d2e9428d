//! Losses and failures, which a handle adds to its driver's totals so that an alert does not depend on its staying open.

use super::meter::Meter;
use crate::sync::lock;
use std::sync::{Mutex, Weak};

/// A kind of loss or failure. Its number is the place of its total in a driver's `cnc.dat`, which another release may
/// read. There is room for eight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    Gap = 0,
    Skipped = 1,
    Dropped = 2,
    UnconfirmedByte = 3,
    /// A handle is finished for good.
    Failure = 4,
}

impl Mishap {
    pub const ALL: [Self; 5] = [Self::Gap, Self::Skipped, Self::Dropped, Self::UnconfirmedByte, Self::Failure];
}

/// The totals of all the handles on one driver.
pub trait MishapTotals: Send + Sync {
    fn add(&self, mishap: Mishap, amount: u64);
}

/// Adds each of one handle's mishaps to a driver's totals, once. Those that happen while the handle has no driver are
/// added to the next driver's.
#[derive(Debug, Default)]
pub struct MishapSender {
    failures: Meter,
    state: Mutex<State>,
}

#[derive(Debug, Default)]
struct State {
    /// Weak, since a host can keep a handle's metrics for longer than its driver's files should stay mapped.
    totals: Option<Weak<dyn MishapTotals>>,
    shared: [u64; Mishap::ALL.len()],
}

impl MishapSender {
    pub fn report_to(&self, totals: Option<Weak<dyn MishapTotals>>) {
        lock(&self.state).totals = totals;
    }

    pub fn note_failure(&self) {
        self.failures.set(1);
    }

    /// Adds what each meter has gained since the last call. If another thread is in this function, the conductor's next
    /// poll adds whatever that thread missed.
    pub(super) fn share(&self, losses: &[(Mishap, &Meter)]) {
        let Ok(mut state) = self.state.try_lock() else { return };
        for &(mishap, meter) in losses.iter().chain(&[(Mishap::Failure, &self.failures)]) {
            let unshared = meter.get() - state.shared[mishap as usize];
            if unshared > 0
                && let Some(totals) = state.totals.as_ref().and_then(Weak::upgrade)
            {
                totals.add(mishap, unshared);
                state.shared[mishap as usize] += unshared;
            }
        }
    }
}
