//! A sink's core, and the line of offers that wait for it. No offer goes ahead of one that was called before it.
//!
//! Whoever next uses the sink publishes what waits, so a call that blocks an event loop never waits for that loop.

use crate::hearing::{Flusher, Hearing};
use aconn_base::error::{Error, Status};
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
    pub payload: Py<PyBytes>,
    pub value: Option<i64>,
    pub outcome: OnceLock<Result<Sent, Error>>,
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
    pub fn sent(&self) -> Option<Sent> {
        self.outcome.get()?.as_ref().ok().copied()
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
        self.hearing.flush(&mut self.core, flusher, timeout)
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

    /// Publishes the offer if it is due and need not wait, and otherwise puts it in the line.
    pub fn begin(&mut self, offer: &Bound<Offer>) {
        let ticket = offer.get().ticket;
        if let Some((_, error)) = self.dropped.as_ref().filter(|(tickets, _)| tickets.contains(&ticket)) {
            self.core.report().meters.dropped_count.add(1);
            _ = offer.get().outcome.set(Err(error.clone()));
            return;
        }
        let is_first = self.line.first_key_value().is_none_or(|(&first, _)| ticket < first);
        if !(is_first && !self.is_early(ticket) && self.settle(offer.py(), offer.get(), false)) {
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
            self.advance_with_grace(py, 0);
        }
    }

    /// As `advance`, from an event loop. Tasks that were made together may begin in any order, so an early offer
    /// first waits a few turns for the calls before it. It waits no longer, since those may never be awaited.
    pub fn advance_a_turn(&mut self, py: Python) {
        self.turn += 1;
        self.advance_with_grace(py, TURNS_OF_GRACE);
    }

    fn advance_with_grace(&mut self, py: Python, turns: u64) {
        while let Some((ticket, waiting)) = self.line.pop_first() {
            let is_early = self.is_early(ticket) && self.turn < waiting.since_turn + turns;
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
        _ = offer.outcome.set(match offered {
            Ok(position) => Ok(Sent { position: position.0, receipt: self.core.receipt().0 }),
            Err(status) if status.is_retry() && !is_last_attempt => return false,
            Err(status) => Err(status.because(self.core.report().last_error())),
        });
        match offer.outcome.get() {
            Some(Err(cause)) if cause.status.is_retry() => self.drop_behind(offer.ticket, cause.status, cause),
            Some(Err(cause)) if cause.status == Status::TooLarge => {
                self.drop_behind(offer.ticket, Status::BackPressured, cause);
            }
            _ => {}
        }
        true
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
            _ = waiting.offer.get().outcome.set(Err(error.clone()));
        }
        self.dropped = Some((ticket + 1..self.next_ticket.load(Relaxed), error));
    }

    /// Takes it out of the line, if it is still there.
    pub fn withdraw(&mut self, offer: &Offer) {
        if self.line.remove(&offer.ticket).is_some() {
            self.drop_behind(offer.ticket, Status::BackPressured, "it was cancelled while it waited");
        }
    }

    /// Whether the call just before this ticket may have yet to be awaited.
    pub fn is_early(&self, ticket: u64) -> bool {
        ticket > self.next_due
    }

    pub fn has_waiting_before(&self, ticket: u64) -> bool {
        self.line.first_key_value().is_some_and(|(&first, _)| first < ticket)
    }
}
