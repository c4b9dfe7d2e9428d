//! Who has yet to hear of a loss. The core knows whose messages it took, but not for whom those were offered.
//!
//! A task may offer through a thread or another task. So one with no offers of its own hears of any loss in its life.

use aconn_base::error::Status;
use aconn_base::ids::Receipt;
use aconn_core::sink::{OfferState, Sink as Core};
use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const MAY_BE_ITS_OWN: &str = "messages that another task or thread offered, perhaps for this one, may have been lost";

/// Whose messages a flush answers for.
pub struct Flusher {
    /// None in a task.
    pub thread: Option<u64>,
    /// The task that flushes, or that the thread flushes for, and then those that made it.
    pub lineage: Vec<u64>,
    /// Whether an attempt of this flush has found offers of the first task's own.
    pub has_offers: AtomicBool,
}

#[derive(Default)]
pub struct Hearing {
    /// `Core::last_loss`, as of the last flush that reported one.
    last_loss: Receipt,
    /// The tasks with a lower id were alive then. It is the highest of all until they have been given their ids.
    alive_below: u64,
    /// Those of them that have flushed since.
    flushed: HashSet<u64>,
    /// Those of them for which a task that they made has flushed since.
    flushed_for: HashSet<u64>,
    /// Their own loss was reported to a task that they made, which need not have told them.
    untold: HashSet<u64>,
}

impl Hearing {
    pub fn flush(&mut self, core: &mut Core, flusher: &Flusher, timeout: Duration) -> Result<(), Status> {
        // Everyone is asked, so that a loss which they share is not raised again by the next flush.
        let mut failure = None;
        let mut ask = |core: &mut Core, timeout| {
            let outcome = core.flush(timeout);
            if let (Err(status), None) = (outcome, &failure) {
                failure = Some(status.because(core.report().last_error()));
            }
            outcome
        };
        if let Some(thread) = flusher.thread {
            core.set_caller(thread);
            if ask(core, timeout) == Err(Status::TimedOut) {
                return Err(Status::TimedOut);
            }
        }
        let mut is_owed = false;
        if let Some((&task, forebears)) = flusher.lineage.split_first() {
            core.set_caller(task);
            let mut offered = core.offer_state();
            flusher.has_offers.fetch_or(offered == OfferState::Unanswered, Relaxed);
            let outcome = ask(core, if flusher.thread.is_some() { Duration::ZERO } else { timeout });
            if outcome == Err(Status::TimedOut) && flusher.thread.is_none() {
                return outcome;
            }
            self.note_loss(core, outcome);
            is_owed = task < self.alive_below && self.flushed.insert(task) && !flusher.has_offers.load(Relaxed);
            is_owed |= self.untold.remove(&task);
            // A task that has never offered may be a helper of the one that made it.
            for &forebear in forebears {
                if offered != OfferState::NeverOffered {
                    break;
                }
                core.set_caller(forebear);
                offered = core.offer_state();
                let was_alive = forebear < self.alive_below;
                if offered == OfferState::Unanswered {
                    if ask(core, Duration::ZERO) == Err(Status::DataLost) {
                        self.untold.insert(forebear);
                    }
                    self.flushed.extend(was_alive.then_some(forebear));
                } else if was_alive && !self.flushed.contains(&forebear) {
                    is_owed |= self.flushed_for.insert(forebear);
                }
            }
        }
        let failure = match failure {
            Some(error) if !(is_owed && error.status.is_retry()) => error,
            None if !is_owed => return Ok(()),
            _ => Status::DataLost.because(MAY_BE_ITS_OWN),
        };
        self.note_loss(core, Err(failure.status));
        if failure.status == Status::DataLost && self.alive_below == u64::MAX {
            self.flushed.extend(flusher.lineage.first());
            self.flushed_for.extend(flusher.lineage.iter().skip(1));
        }
        Err(core.report().fail(failure))
    }

    fn note_loss(&mut self, core: &Core, outcome: Result<(), Status>) {
        if outcome == Err(Status::DataLost) && core.last_loss() > self.last_loss {
            (self.last_loss, self.alive_below) = (core.last_loss(), u64::MAX);
            self.flushed.clear();
            self.flushed_for.clear();
        }
    }

    /// The flush of `flusher` reports sends that were never published, of which the core knows nothing.
    pub fn note_unsent(&mut self, flusher: &Flusher) {
        self.alive_below = u64::MAX;
        self.flushed = flusher.lineage.iter().take(1).copied().collect();
        self.flushed_for = flusher.lineage.iter().skip(1).copied().collect();
    }

    /// A loss that has been reported, if `set_alive_below` has yet to follow it.
    pub fn new_loss(&self) -> Option<Receipt> {
        (self.alive_below == u64::MAX).then_some(self.last_loss)
    }

    pub fn set_alive_below(&mut self, loss: Receipt, id: u64) {
        if self.new_loss() == Some(loss) {
            self.alive_below = id;
        }
    }
}
