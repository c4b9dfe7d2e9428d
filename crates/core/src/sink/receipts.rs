//! Receipts: what became of one message, for any thread that asks.
//!
//! A receipt is a message's end, in bytes, counted over all the sink's publications. A producer's repeats, which come
//! before all that it publishes and take no bytes, add one each to the receipts that a host sees.

use super::ledger::Ledger;
use super::losses::{Finding, Losses, ReceiptRange};
use super::outage::Outage;
use super::recording_wait::RecordingWait;
use crate::runtime::Waker;
use aconn_base::config::SinkConfig;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::{Error, Status};
use aconn_base::ids::Receipt;
use aconn_base::metrics::SinkMeters;
use aconn_base::report::Report;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};
use std::time::Duration;

enum Book {
    /// The ledger that the host writes to, which has taken over the losses of those before it.
    Open(Arc<Ledger>),
    Closed {
        last: Receipt,
        losses: Losses,
    },
}

/// Answers for a sink's receipts, on any thread, and goes on doing so after the sink has closed.
pub struct Receipts {
    /// This lock is taken for writing only when the sink changes its publication, or closes.
    book: RwLock<Book>,
    report: Arc<Report<SinkMeters>>,
    outage: Arc<Outage>,
    waker: Waker,
    pub(super) recording_wait: RecordingWait,
    /// What a confirmed message has been, in a word.
    goal: &'static str,
    is_producer: bool,
}

impl Receipts {
    fn book(&self) -> RwLockReadGuard<'_, Book> {
        self.book.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn repeats(&self) -> i64 {
        self.report.meters.repeat_count.get() as i64
    }

    pub fn report(&self) -> &Arc<Report<SinkMeters>> {
        &self.report
    }

    /// The receipt of the last message that the sink accepted, or 0.
    pub fn last(&self) -> Receipt {
        let published = match &*self.book() {
            Book::Open(ledger) => ledger.last_receipt(),
            Book::Closed { last, .. } => *last,
        };
        published + self.repeats()
    }

    /// Waits until the message of `receipt` has been read, sent or recorded, or is lost.
    pub fn wait(&self, receipt: Receipt, timeout: Duration) -> Result<(), Error> {
        self.outcome(receipt, timeout)
            .unwrap_or_else(|| Err(Status::TimedOut.because(self.report.explain(Status::TimedOut))))
    }

    /// As `wait`, but the cause becomes the sink's last error, and a timeout allocates nothing.
    pub fn wait_and_report(&self, receipt: Receipt, timeout: Duration) -> Result<(), Status> {
        match self.outcome(receipt, timeout) {
            Some(outcome) => outcome.map_err(|error| self.report.fail(error)),
            None => Err(self.report.retry(Status::TimedOut)),
        }
    }

    /// If the message of `receipt` is delivered, gives the highest receipt up to which all that follow it are too. So one
    /// look answers for many messages. It never waits, and after None `wait` says why.
    pub fn delivered_through(&self, receipt: Receipt) -> Option<Receipt> {
        let repeats = self.repeats();
        let published = receipt - repeats;
        if receipt > self.last() || self.look(published)? != Finding::NoLoss {
            return None;
        }
        let through = match &*self.book() {
            Book::Open(ledger) => {
                let mut losses = ledger.losses();
                let through = losses.intact_through(published, ledger.settled_receipt());
                losses.vouch_through(through);
                through
            }
            Book::Closed { last, losses } => losses.intact_through(published, *last),
        };
        Some(through + repeats)
    }

    /// As `wait`, but None if the timeout passes first.
    pub fn outcome(&self, receipt: Receipt, timeout: Duration) -> Option<Result<(), Error>> {
        let last = self.last();
        if !(Receipt::NONE..=last).contains(&receipt) {
            let cause = format!("{receipt} is not a receipt of this sink, whose last is {last}");
            return Some(Err(Status::InvalidArgument.because(cause)));
        }
        let (published, mut backoff) = (receipt - self.repeats(), Backoff::until(Deadline::after(timeout)));
        loop {
            match self.look(published) {
                Some(Finding::NoLoss) => return Some(Ok(())),
                Some(Finding::Loss) => return Some(Err(self.loss(receipt))),
                Some(Finding::Forgotten) => {
                    let cause = format!("receipt {receipt} is too old: the sink no longer knows what became of it");
                    return Some(Err(Status::Expired.because(cause)));
                }
                None if self.pause(published, &mut backoff) => {}
                None => return None,
            }
        }
    }

    /// False once the deadline has passed. The book is not locked meanwhile, so the sink can close or reconnect.
    fn pause(&self, receipt: Receipt, backoff: &mut Backoff) -> bool {
        let book = self.book();
        let Book::Open(ledger) = &*book else { return true };
        let (recorded, position) = (ledger.recorded.get().cloned(), ledger.position_of(receipt));
        // Only a sequencer's ledger is held while this thread sleeps, since it maps none of the driver's memory.
        let sequenced = ledger.bell.clone().map(|bell| (bell, ledger.clone()));
        drop(book);
        if let Some((bell, ledger)) = sequenced {
            return bell.pause(|| ledger.account.settled() >= position, backoff);
        }
        self.recording_wait.pause(recorded.as_ref(), position, backoff)
    }

    /// None while the message is on its way.
    fn look(&self, receipt: Receipt) -> Option<Finding> {
        let book = self.book();
        let ledger = match &*book {
            Book::Open(ledger) => ledger,
            Book::Closed { losses, .. } => return Some(losses.find(ReceiptRange::only(receipt))),
        };
        let position = ledger.position_of(receipt);
        if ledger.account.settled() < position {
            // A producer's next publication shows whether the rest of a lost one was recorded.
            if !ledger.confirm_delivered() && (!self.is_producer || self.outage.failure().is_some()) {
                ledger.write_off_through(position, &self.report);
            } else if ledger.needs_asking_for(position) {
                self.waker.wake();
            }
        }
        let mut losses = ledger.losses();
        match losses.find(ReceiptRange::only(receipt)) {
            Finding::NoLoss if ledger.account.settled() < position => None,
            Finding::NoLoss => {
                losses.vouch_through(receipt);
                Some(Finding::NoLoss)
            }
            finding => Some(finding),
        }
    }

    fn loss(&self, receipt: Receipt) -> Error {
        let fate = self.goal;
        let failure = self.outage.failure().filter(|_| self.is_producer).cloned();
        failure.unwrap_or_else(|| {
            Status::DataLost.because(format!("the message of receipt {receipt} may not have been {fate}"))
        })
    }
}

/// The sink's own hold on its receipts. Dropping it settles them, and lets go of the publication.
pub(super) struct Bookkeeper(Arc<Receipts>);

impl Bookkeeper {
    pub fn new(
        ledger: Arc<Ledger>,
        config: &SinkConfig,
        report: Arc<Report<SinkMeters>>,
        outage: Arc<Outage>,
        waker: Waker,
    ) -> Self {
        let (goal, is_producer) = (ledger.goal(), config.producer_id.is_some());
        let (book, recording_wait) = (Book::Open(ledger).into(), RecordingWait::default());
        Self(Arc::new(Receipts { book, report, outage, waker, recording_wait, goal, is_producer }))
    }

    pub fn receipts(&self) -> &Arc<Receipts> {
        &self.0
    }

    pub fn receipt_of(&self, ledger: &Ledger) -> Receipt {
        ledger.last_receipt() + self.0.repeats()
    }

    /// The ledger before `next` must be settled.
    pub fn turn_to(&self, next: &Arc<Ledger>) {
        let mut book = self.0.book.write().unwrap_or_else(PoisonError::into_inner);
        if let Book::Open(ledger) = &mut *book {
            next.follow(ledger);
            *ledger = next.clone();
        }
    }
}

impl Drop for Bookkeeper {
    fn drop(&mut self) {
        let mut book = self.0.book.write().unwrap_or_else(PoisonError::into_inner);
        if let Book::Open(ledger) = &*book {
            ledger.write_off(&self.0.report);
            let losses = ledger.losses().clone();
            *book = Book::Closed { last: ledger.last_receipt(), losses };
        }
    }
}
