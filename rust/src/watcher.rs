//! Wakes the tasks that await receipts. One thread does so for all the sinks of the process.

use crate::owned::forked;
use crate::{Error, Result};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::Status;
use aconn_base::ids::Receipt;
use aconn_base::os::{PerProcess, fork_generation, with_signals_blocked};
use aconn_base::report::lock;
use aconn_core::sink::Receipts;
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::thread::{self, Thread};
use std::time::Duration;

/// The thread ends when it has had nothing to watch for this long.
const LINGER: Duration = Duration::from_secs(1);

/// A waiting task's place in its sink's order. Several can wait for one receipt.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    receipt: Receipt,
    number: u64,
}

#[derive(Default)]
struct Waiters {
    wakers: BTreeMap<Place, Waker>,
    last_number: u64,
    /// The thread has this watch, or is about to.
    is_watched: bool,
}

/// The latest run of receipts that are known to have succeeded. With it, most outcomes need no look at the sink.
#[derive(Default)]
struct Successes {
    first: AtomicI64,
    last: AtomicI64,
    writing: Mutex<()>,
}

impl Successes {
    #[inline]
    fn contain(&self, receipt: Receipt) -> bool {
        // Both ends only rise. `first` is written first and read last, so it is never that of an earlier run than `last`.
        receipt.0 <= self.last.load(Acquire) && receipt.0 >= self.first.load(Relaxed)
    }

    fn note(&self, first: Receipt, last: Receipt) {
        let _writing = lock(&self.writing);
        let known = self.last.load(Relaxed);
        if last.0 > known {
            if first.0 > known {
                self.first.store(first.0, Relaxed);
            }
            self.last.store(last.0, Release);
        }
    }
}

/// One sink's receipts, and the tasks that await them. It outlasts the sink.
pub(crate) struct Watch {
    receipts: Arc<Receipts>,
    successes: Successes,
    waiters: Mutex<Waiters>,
    born_in: u32,
}

impl Watch {
    pub fn new(receipts: Arc<Receipts>) -> Self {
        Self { receipts, successes: Successes::default(), waiters: Mutex::default(), born_in: fork_generation() }
    }

    /// None if the message is still on its way after `timeout`.
    #[inline]
    pub fn outcome(&self, receipt: Receipt, timeout: Duration) -> Option<Result<()>> {
        if self.successes.contain(receipt) { Some(Ok(())) } else { self.ask_sink(receipt, timeout) }
    }

    /// The error of a wait that had no outcome in time.
    pub fn timed_out(&self) -> Error {
        Error::retry(self.receipts.report(), Status::TimedOut)
    }

    fn ask_sink(&self, receipt: Receipt, timeout: Duration) -> Option<Result<()>> {
        if self.born_in != fork_generation() {
            return Some(Err(forked()));
        }
        let outcome = self.receipts.outcome(receipt, timeout)?;
        if outcome.is_ok() {
            self.successes.note(receipt, self.receipts.delivered_through(receipt).unwrap_or(receipt));
        }
        Some(outcome.map_err(Error::of))
    }

    /// Has `waker` woken once `receipt` has an outcome. `place` is what the same future was given before, if anything.
    pub fn wake_for(self: &Arc<Self>, receipt: Receipt, place: Option<Place>, waker: &Waker) -> Place {
        let mut waiters = lock(&self.waiters);
        waiters.last_number += 1;
        let place = place.unwrap_or(Place { receipt, number: waiters.last_number });
        let replaced = waiters.wakers.insert(place, waker.clone());
        let was_watched = std::mem::replace(&mut waiters.is_watched, true);
        // Dropping a waker can drop a task, and with it a future that takes this lock.
        drop(waiters);
        drop(replaced);
        if !was_watched && !hand_to_thread(self) {
            // With no thread to be had, the tasks poll.
            let mut waiters = lock(&self.waiters);
            waiters.is_watched = false;
            let wakers = std::mem::take(&mut waiters.wakers);
            drop(waiters);
            wakers.into_values().for_each(wake);
        }
        place
    }

    pub fn leave(&self, place: Place) {
        if self.born_in == fork_generation() {
            let waker = lock(&self.waiters).wakers.remove(&place);
            drop(waker);
        }
    }

    /// Wakes, in order, the tasks whose receipts have outcomes. False if no task is left.
    fn wake_settled(&self, backoff: &mut Backoff) -> bool {
        loop {
            let mut waiters = lock(&self.waiters);
            let Some(&first) = waiters.wakers.keys().next() else {
                waiters.is_watched = false;
                return false;
            };
            drop(waiters);
            if self.outcome(first.receipt, Duration::ZERO).is_none() {
                return true;
            }
            let waker = lock(&self.waiters).wakers.remove(&first);
            waker.into_iter().for_each(wake);
            backoff.restart();
        }
    }
}

/// One executor's fault must not leave the tasks of the others waiting.
fn wake(waker: Waker) {
    _ = catch_unwind(AssertUnwindSafe(|| waker.wake()));
}

#[derive(Default)]
struct Watcher {
    thread: Option<Thread>,
    arrivals: Vec<Arc<Watch>>,
}

static WATCHER: PerProcess<Mutex<Watcher>> = PerProcess::new();

/// False if the thread cannot be started.
fn hand_to_thread(watch: &Arc<Watch>) -> bool {
    let mut watcher = lock(WATCHER.get());
    if watcher.thread.is_none() {
        let started = with_signals_blocked(|| thread::Builder::new().name("aconn-receipts".to_owned()).spawn(run));
        watcher.thread = started.ok().map(|handle| handle.thread().clone());
    }
    let Some(thread) = watcher.thread.clone() else { return false };
    watcher.arrivals.push(watch.clone());
    drop(watcher);
    thread.unpark();
    true
}

fn run() {
    let (mut watches, mut backoff) = (Vec::new(), Backoff::until(Deadline::after(Duration::MAX)));
    let mut end = Deadline::after(LINGER);
    loop {
        let mut watcher = lock(WATCHER.get());
        if !watcher.arrivals.is_empty() {
            watches.append(&mut watcher.arrivals);
            backoff.restart();
        }
        if watches.is_empty() && end.has_passed() {
            watcher.thread = None;
            return;
        }
        drop(watcher);
        if !watches.is_empty() {
            watches.retain(|watch| watch.wake_settled(&mut backoff));
            end = Deadline::after(LINGER);
        }
        match if watches.is_empty() { Some(end.remaining()) } else { backoff.spin_or_plan_nap() } {
            Some(nap) if !nap.is_zero() => thread::park_timeout(nap),
            _ => {}
        }
    }
}
