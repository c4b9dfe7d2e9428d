//! A sink's core, and the line of offers that wait for it. No offer goes ahead of one that was called before it.
//!
//! Whoever next uses the sink publishes what waits, so a call that blocks an event loop never waits for that loop.

use crate::hearing::{Flusher, Hearing};
use crate::unsent::{Unsent, UnsentMessage};
use aconn_base::error::{Error, Status};
use aconn_base::ids::Position;
use aconn_core::sink::Sink as Core;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// How many turns of an event loop a call waits for earlier calls to be awaited. Each task around one takes a turn.
pub const TURNS_OF_GRACE: u64 = 4;

/// How long an early offer's own event loop has to publish it, before a send behind it has that done.
const TIME_OF_GRACE: Duration = Duration::from_secs(1);

/// How long an early offer waits for the calls before it.
#[derive(Clone, Copy)]
enum Grace {
    None,
    Turns,
    Time,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Call {
    /// Its caller waits until it is published.
    Offer,
    /// Its caller has gone on, and the sink answers for it.
    Send,
}

/// What the core gave for a message that it accepted.
#[derive(Clone, Copy)]
pub struct Sent {
    pub position: i64,
    pub receipt: i64,
}

/// One call's message, and in the end what became of it.
#[pyclass(frozen, module = "aconn._native")]
pub struct Offer {
    /// Counts the calls on its sink.
    #[pyo3(get)]
    pub ticket: u64,
    pub caller: u64,
    pub call: Call,
    pub payload: Py<PyBytes>,
    pub value: Option<i64>,
    pub outcome: OnceLock<Result<Sent, Error>>,
    /// Only a send that has failed has this.
    pub unsent: OnceLock<UnsentMessage>,
}

#[pymethods]
impl Offer {
    /// Whether it has been published, or has failed.
    #[getter]
    fn is_over(&self) -> bool {
        self.outcome.get().is_some()
    }

    /// None unless it has been published.
    #[getter]
    fn position(&self) -> Option<i64> {
        self.sent().map(|sent| sent.position)
    }

    /// None unless it has been published.
    #[getter]
    fn receipt(&self) -> Option<i64> {
        self.sent().map(|sent| sent.receipt)
    }
}

impl Offer {
    pub fn new(ticket: u64, caller: u64, call: Call, payload: Bound<PyBytes>, value: Option<i64>) -> Self {
        let payload = payload.unbind();
        Self { ticket, caller, call, payload, value, outcome: OnceLock::new(), unsent: OnceLock::new() }
    }

    pub fn sent(&self) -> Option<Sent> {
        self.outcome.get()?.as_ref().ok().copied()
    }

    /// The program has been given its outcome.
    pub fn note_heard(&self) {
        self.unsent.get().inspect(|unsent| unsent.note_heard());
    }
}

struct Waiting {
    offer: Py<Offer>,
    since: Instant,
    since_turn: u64,
}

pub struct Writing {
    pub core: Core,
    pub hearing: Hearing,
    pub unsent: Unsent,
    /// Whom the core was last told that it works for, or 0 if that is not known.
    caller: u64,
    next_ticket: Arc<AtomicU64>,
    /// The tickets of a producer's offers that were called behind one that was dropped, and what they fail with.
    dropped: Option<(Range<u64>, Error)>,
    /// By ticket.
    line: BTreeMap<u64, Waiting>,
    /// An offer with a higher ticket is early: a call before it has yet to be awaited.
    next_due: u64,
    /// Counts the calls of `advance_a_turn`.
    turn: u64,
    /// When an offer of the line was last published.
    moved_at: Instant,
    offer_timeout: Duration,
    is_producer: bool,
}

impl Writing {
    pub fn new(core: Core, next_ticket: Arc<AtomicU64>, offer_timeout: Duration, is_producer: bool) -> Self {
        Self {
            core,
            hearing: Hearing::default(),
            unsent: Unsent::default(),
            caller: 0,
            next_ticket,
            dropped: None,
            line: BTreeMap::new(),
            next_due: 0,
            turn: 0,
            moved_at: Instant::now(),
            offer_timeout,
            is_producer,
        }
    }

    #[inline(always)]
    fn set_caller(&mut self, caller: u64) {
        if caller != self.caller {
            self.caller = caller;
            self.core.set_caller(caller);
        }
    }

    pub fn flush(&mut self, flusher: &Flusher, timeout: Duration) -> Result<(), Status> {
        self.caller = 0;
        let outcome = self.hearing.flush(&mut self.core, flusher, timeout);
        if !matches!(outcome, Ok(()) | Err(Status::DataLost)) {
            return outcome;
        }
        let mut unsent = self.unsent.take_report().inspect(|_| self.hearing.note_unsent(flusher));
        for &caller in flusher.thread.iter().chain(flusher.lineage.first()) {
            unsent = unsent.or(self.unsent.take_report_for(caller));
        }
        let Some(mut error) = unsent else { return outcome };
        if outcome.is_err() {
            error = Status::DataLost.because(format!("{}; also, {}", error.message, self.core.report().last_error()));
        }
        Err(self.core.report().fail(error))
    }

    /// Runs an offer of the core for `caller`. None if it has to wait, for room or behind other offers.
    #[inline]
    pub fn attempt<R>(
        &mut self,
        caller: u64,
        offer: impl FnOnce(&mut Core) -> Result<R, Status>,
    ) -> Result<Option<R>, Status> {
        if !self.line.is_empty() {
            return Ok(None);
        }
        self.set_caller(caller);
        offer(&mut self.core).map(Some).or_else(|status| if status.is_retry() { Ok(None) } else { Err(status) })
    }

    /// Tries a send, if nothing is ahead of it. Unless that gives a position, `hold` must follow.
    #[inline(always)]
    pub fn try_send(&mut self, ticket: u64, caller: u64, payload: &[u8], value: Option<i64>) -> Result<Sent, Status> {
        if !self.line.is_empty() || (self.is_producer && self.unsent.hides_drop()) {
            return Err(Status::BackPressured);
        }
        self.set_caller(caller);
        self.next_due = self.next_due.max(ticket + 1);
        self.core.try_offer_with(payload, value).map(|position| self.sent_at(position))
    }

    #[inline(always)]
    fn sent_at(&self, position: Position) -> Sent {
        Sent { position: position.0, receipt: self.core.receipt().0 }
    }

    /// Puts a send in the line, or fails it. `refusal` is what `try_send` gave.
    #[cold]
    pub fn hold(&mut self, offer: &Bound<Offer>, refusal: Status) {
        if !refusal.is_retry() {
            return self.refuse(offer.get(), refusal.because(self.core.report().last_error()));
        }
        self.advance_unattended(offer.py());
        if self.is_producer && self.unsent.hides_drop() {
            // With this value recorded, the one that was dropped could never be sent again.
            let cause = "a message before this one was dropped, and its outcome has not been taken";
            self.core.report().meters.dropped_count.add(1);
            return self.fail(offer.get(), Status::BackPressured.because(cause));
        }
        self.begin(offer);
    }

    /// Publishes the offer if it is due and need not wait, and otherwise puts it in the line.
    pub fn begin(&mut self, offer: &Bound<Offer>) {
        let ticket = offer.get().ticket;
        if let Some((_, error)) = self.dropped.as_ref().filter(|(tickets, _)| tickets.contains(&ticket)) {
            self.core.report().meters.dropped_count.add(1);
            return self.fail(offer.get(), error.clone());
        }
        let is_first = self.line.first_key_value().is_none_or(|(&first, _)| ticket < first);
        if !(is_first && !self.is_early_offer(offer.get()) && self.settle(offer.py(), offer.get(), false)) {
            self.line.insert(
                ticket,
                Waiting { offer: offer.clone().unbind(), since: Instant::now(), since_turn: self.turn },
            );
        }
    }

    /// Publishes from the front of the line, for as long as that needs no wait.
    #[inline]
    pub fn advance(&mut self, py: Python) {
        if !self.line.is_empty() {
            self.advance_with_grace(py, Grace::None);
        }
    }

    /// As `advance`, from an event loop. Tasks that were made together may begin in any order, so an early offer
    /// first waits a few turns for the calls before it. It waits no longer, since those may never be awaited.
    pub fn advance_a_turn(&mut self, py: Python) {
        self.turn += 1;
        self.advance_with_grace(py, Grace::Turns);
    }

    /// As `advance`, for sends, which must go out whether or not anyone waits for them.
    pub fn advance_unattended(&mut self, py: Python) {
        self.advance_with_grace(py, Grace::Time);
    }

    fn advance_with_grace(&mut self, py: Python, grace: Grace) {
        while let Some((ticket, waiting)) = self.line.pop_first() {
            let is_early = self.is_early_offer(waiting.offer.get())
                && match grace {
                    Grace::None => false,
                    Grace::Turns => self.turn < waiting.since_turn + TURNS_OF_GRACE,
                    Grace::Time => waiting.since.elapsed() < TIME_OF_GRACE,
                };
            // Its time runs only while the line stands still, as it would if each call followed the one before.
            let has_expired = waiting.since.max(self.moved_at).elapsed() >= self.offer_timeout;
            if is_early || !self.settle(py, waiting.offer.get(), has_expired) {
                self.line.insert(ticket, waiting);
                return;
            }
            if waiting.offer.get().sent().is_some() {
                self.moved_at = Instant::now();
            }
        }
    }

    /// False if the offer has to wait. Its last attempt never does, and counts and logs a drop.
    fn settle(&mut self, py: Python, offer: &Offer, is_last_attempt: bool) -> bool {
        let payload = offer.payload.as_bytes(py);
        self.set_caller(offer.caller);
        let offered = match (is_last_attempt, offer.value) {
            (false, value) => self.core.try_offer_with(payload, value),
            (true, Some(value)) => self.core.offer_value(payload, value),
            (true, None) => self.core.offer(payload),
        };
        self.next_due = self.next_due.max(offer.ticket + 1);
        match offered {
            Ok(position) => _ = offer.outcome.set(Ok(self.sent_at(position))),
            Err(status) if status.is_retry() && !is_last_attempt => return false,
            Err(status) => self.refuse(offer, status.because(self.core.report().last_error())),
        }
        true
    }

    /// Fails an offer that the core would not take.
    #[cold]
    fn refuse(&mut self, offer: &Offer, cause: Error) {
        self.fail(offer, cause.clone());
        if cause.status.is_retry() {
            self.drop_behind(offer.ticket, cause.status, cause);
        } else if cause.status == Status::TooLarge {
            self.drop_behind(offer.ticket, Status::BackPressured, cause);
        }
    }

    fn fail(&mut self, offer: &Offer, cause: Error) {
        if offer.call == Call::Send {
            _ = offer.unsent.set(self.unsent.add(offer.caller, &cause));
            if cause.status.is_retry() || cause.status == Status::TooLarge {
                self.unsent.note_drop();
            }
        }
        _ = offer.outcome.set(Err(cause));
    }

    /// Once a producer has a higher value recorded, the one that was dropped could never be offered again.
    #[cold]
    fn drop_behind(&mut self, ticket: u64, status: Status, cause: impl Display) {
        if !self.is_producer {
            return;
        }
        let error = status.because(format!("an offer before this one was dropped: {cause}"));
        let behind = self.line.split_off(&ticket);
        self.core.report().meters.dropped_count.add(behind.len() as u64);
        for waiting in behind.into_values() {
            self.fail(waiting.offer.get(), error.clone());
        }
        self.dropped = Some((ticket + 1..self.next_ticket.load(Relaxed), error));
    }

    /// Takes it out of the line. False if it is no longer there.
    pub fn withdraw(&mut self, offer: &Offer) -> bool {
        if self.line.remove(&offer.ticket).is_none() {
            return false;
        }
        _ = offer.outcome.set(Err(Status::BackPressured.because("it was cancelled before the sink took it")));
        self.drop_behind(offer.ticket, Status::BackPressured, "it was cancelled while it waited");
        true
    }

    /// For a close, which fails the offers that wait, and goes on with the sends.
    pub fn keep_only_sends(&mut self) {
        let is_offer = |waiting: &Waiting| waiting.offer.get().call == Call::Offer;
        let first_offer = self.line.iter().find(|(_, waiting)| is_offer(waiting)).map(|(&ticket, _)| ticket);
        self.line.retain(|_, waiting| !is_offer(waiting));
        if let Some(ticket) = first_offer {
            self.drop_behind(ticket, Status::InvalidState, "the sink was closed");
        }
    }

    /// For a close that has no time left.
    pub fn fail_line(&mut self) {
        self.core.report().meters.dropped_count.add(self.line.len() as u64);
        for waiting in std::mem::take(&mut self.line).into_values() {
            let cause = Status::InvalidState.because("the sink was closed before it could take the message");
            self.fail(waiting.offer.get(), cause);
        }
    }

    /// A send takes its place when it is called, as a blocking offer does.
    fn is_early_offer(&self, offer: &Offer) -> bool {
        offer.call == Call::Offer && self.is_early(offer.ticket)
    }

    pub fn has_waiting(&self) -> bool {
        !self.line.is_empty()
    }

    /// Whether the call just before this ticket may have yet to be awaited.
    pub fn is_early(&self, ticket: u64) -> bool {
        ticket > self.next_due
    }

    pub fn has_waiting_before(&self, ticket: u64) -> bool {
        self.line.first_key_value().is_some_and(|(&first, _)| first < ticket)
    }
}
