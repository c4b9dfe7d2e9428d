//! Who offered which messages, so that a flush on a shared sink can answer for its caller's own.

use super::ledger::Ledger;
use super::losses::{Finding, Losses, ReceiptRange};
use aconn_base::ids::Receipt;
use aconn_base::os;
use std::collections::HashMap;

/// With this many callers, those that have nothing left to hear are dropped.
const FIRST_SWEEP: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Caller {
    Thread(usize),
    /// A task, or the like, that the host has named.
    Named(u64),
}

#[derive(Clone, Copy)]
enum Share {
    /// From its first message that no flush has answered for, to its last. Others' messages may lie between.
    Offered { range: ReceiptRange, has_earlier_loss: bool },
    /// The caller has only flushed. This was the sink's receipt at its last flush.
    Flushed(Receipt),
}

/// What a caller has offered. A caller that was dropped, with no loss left to hear of, seems never to have offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OfferState {
    NeverOffered,
    /// A flush has answered for all of its messages.
    Answered,
    Unanswered,
}

pub(super) struct Callers {
    /// The thread that made the last call.
    thread: usize,
    current: Caller,
    /// The messages after this receipt are the current caller's, and not yet in `shares`.
    since: Receipt,
    /// `Losses::last`, as of the last flush.
    last_loss: Receipt,
    shares: HashMap<Caller, Share>,
    next_sweep: usize,
}

impl Callers {
    pub fn new() -> Self {
        let (thread, shares) = (os::thread_pointer(), HashMap::with_capacity(16));
        Self {
            thread,
            current: Caller::Thread(thread),
            since: Receipt::NONE,
            last_loss: Receipt::NONE,
            shares,
            next_sweep: FIRST_SWEEP,
        }
    }

    #[inline(always)]
    pub fn is_same_thread(&self) -> bool {
        self.thread == os::thread_pointer()
    }

    /// Comes before each offer and flush.
    #[inline]
    pub fn note_thread(&mut self, ledger: &Ledger) {
        if !self.is_same_thread() {
            self.change_thread(ledger);
        }
    }

    #[cold]
    fn change_thread(&mut self, ledger: &Ledger) {
        self.thread = os::thread_pointer();
        if let Caller::Thread(_) = self.current {
            self.change_to(Caller::Thread(self.thread), ledger);
        }
    }

    /// An `id` of 0 is whichever thread calls.
    #[inline]
    pub fn name(&mut self, id: u64, ledger: &Ledger) {
        self.thread = os::thread_pointer();
        let caller = if id == 0 { Caller::Thread(self.thread) } else { Caller::Named(id) };
        if caller != self.current {
            self.change_to(caller, ledger);
        }
    }

    fn change_to(&mut self, caller: Caller, ledger: &Ledger) {
        self.enter_share(ledger);
        self.current = caller;
        if self.shares.len() >= self.next_sweep {
            self.sweep(ledger);
        }
    }

    /// Adds the messages since `since` to the current caller's share.
    fn enter_share(&mut self, ledger: &Ledger) {
        let new = ReceiptRange { after: self.since, through: ledger.last_receipt() };
        if new.is_empty() {
            return;
        }
        self.since = new.through;
        let (range, has_earlier_loss) = match self.shares.get(&self.current) {
            None | Some(Share::Flushed(_)) => (new, false),
            Some(&Share::Offered { range, has_earlier_loss }) if range.is_empty() => (new, has_earlier_loss),
            // One range over all of this caller's messages would take in a loss that may be only of others' messages.
            Some(&Share::Offered { range, has_earlier_loss }) if range.through < self.last_loss => {
                (new, has_earlier_loss || ledger.losses().spoil(range))
            }
            Some(&Share::Offered { range, has_earlier_loss }) => {
                (ReceiptRange { after: range.after, ..new }, has_earlier_loss)
            }
        };
        self.shares.insert(self.current, Share::Offered { range, has_earlier_loss });
    }

    #[cold]
    fn sweep(&mut self, ledger: &Ledger) {
        ledger.confirm_delivered();
        let (losses, last) = (ledger.losses(), ledger.last_receipt());
        let is_last_lost = losses.find(ReceiptRange::only(last)) == Finding::Loss;
        self.shares.retain(|_, share| match *share {
            Share::Offered { range, has_earlier_loss } => {
                let is_on_its_way = ledger.position_of(range.through) > ledger.account.settled();
                has_earlier_loss || is_on_its_way || is_last_lost || losses.spoil(range)
            }
            Share::Flushed(receipt) => is_last_lost && receipt == last,
        });
        // A caller that never flushes is kept for good once it has a loss, so each loss must catch few that are stale.
        self.next_sweep = self.shares.len() + FIRST_SWEEP.max(self.shares.len() / 16);
    }

    /// Comes before `take_loss`, while the ledger's losses are not held.
    pub fn begin_flush(&mut self, ledger: &Ledger) {
        self.note_thread(ledger);
        self.enter_share(ledger);
    }

    /// What the current caller has offered. Call `begin_flush` first.
    pub fn offer_state(&self) -> OfferState {
        match self.shares.get(&self.current) {
            None | Some(Share::Flushed(_)) => OfferState::NeverOffered,
            Some(Share::Offered { range, has_earlier_loss: false }) if range.is_empty() => OfferState::Answered,
            Some(Share::Offered { .. }) => OfferState::Unanswered,
        }
    }

    /// Whether the current caller has a loss to be told of. It is told of each once.
    ///
    /// A caller that has offered nothing may be flushing for another, such as a task that has moved here. It is
    /// told if the sink's last message was lost.
    pub fn take_loss(&mut self, losses: &Losses, is_drained: bool) -> bool {
        let last = self.since;
        self.last_loss = losses.last();
        match self.shares.entry(self.current).or_insert(Share::Flushed(Receipt::NONE)) {
            Share::Offered { range, has_earlier_loss } => {
                let has_loss = std::mem::take(has_earlier_loss) || losses.spoil(*range);
                range.after = if is_drained { range.through } else { range.after.max(losses.last()) };
                has_loss
            }
            Share::Flushed(receipt) => {
                let has_loss = *receipt < last && losses.find(ReceiptRange::only(last)) == Finding::Loss;
                if has_loss {
                    *receipt = last;
                }
                has_loss
            }
        }
    }
}
