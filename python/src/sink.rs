//! A sink. The core never waits in an offer: the waiting is done here, where Ctrl-C can end it.

use crate::buffers::{Array, payload};
use crate::caller;
use crate::delivery::{Delivery, Message, Progress};
use crate::delivery_type;
use crate::handle::{self, Handle, SLICE};
use crate::hearing::Flusher;
use crate::termination;
use crate::writing::{Call, Offer, Sent, TURNS_OF_GRACE, Writing};
use aconn_base::config::SinkConfig;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::{Error, Status};
use aconn_base::ids::Receipt;
use aconn_base::metrics::SinkMeters;
use aconn_core::sink::{Receipts, Sink as Core};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PySet, PyString, PyTuple};
use std::borrow::Cow;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

const NEEDS_VALUES: &str = "a sink with producer_id needs a value with each message: give value, or for a batch values";

/// The parts of the configuration that this side acts on.
#[derive(Clone, Copy, Default)]
pub struct Terms {
    offer_timeout: Duration,
    close_timeout: Duration,
    is_producer: bool,
}

impl Terms {
    /// Leaves the core with no timeout for offers.
    pub fn take(offer_timeout_nanos: &mut i64, close_timeout: Duration) -> Self {
        let offer_timeout = Duration::from_nanos(std::mem::take(offer_timeout_nanos) as u64);
        Self { offer_timeout, close_timeout, is_producer: false }
    }
}

/// One call of a flush.
#[pyclass(frozen, module = "aconn._native")]
pub struct Flush {
    flusher: Flusher,
    /// It waits for the offers with a lower one.
    ticket: u64,
}

#[pyclass(frozen, subclass, module = "aconn._native")]
pub struct Sink {
    handle: Handle<Writing, SinkMeters>,
    terms: OnceLock<Terms>,
    /// Outside the handle's lock, so that a thread which awaits one holds up no offer.
    receipts: OnceLock<Arc<Receipts>>,
    next_ticket: Arc<AtomicU64>,
    pub progress: Progress,
}

impl Sink {
    pub fn adopt(&self, py: Python, sink: Core, terms: Terms) -> PyResult<()> {
        _ = self.terms.set(terms);
        _ = self.receipts.set(sink.receipts().clone());
        termination::note_sink();
        let report = sink.report().clone();
        let writing = Writing::new(sink, self.next_ticket.clone(), terms.offer_timeout, terms.is_producer);
        self.handle.adopt(py, report, writing)
    }

    fn terms(&self) -> Terms {
        self.terms.get().copied().unwrap_or_default()
    }

    fn receipts(&self, py: Python) -> PyResult<&Receipts> {
        self.usable_receipts().map_err(|error| handle::raise(py, error))
    }

    pub fn usable_receipts(&self) -> Result<&Receipts, Error> {
        let receipts = self.receipts.get().filter(|_| !self.handle.is_forked());
        receipts.map(Arc::as_ref).ok_or_else(|| self.handle.cause_of_refusal())
    }

    /// Why its line will never move again, if that is so.
    pub fn fault(&self) -> Option<Error> {
        self.handle.has_panicked().then(|| Status::Panic.because("a bug was contained"))
    }

    /// Publishes what waits. Once a close has begun, that does it.
    pub fn advance(&self, py: Python) {
        _ = self.handle.with(py, |writing| writing.advance(py));
    }

    pub fn withdraw(&self, py: Python, offer: &Offer) -> bool {
        self.handle.with(py, |writing| writing.withdraw(offer)).unwrap_or(false)
    }

    /// Only a thread that has the interpreter takes one, so this needs no atomic addition.
    #[inline(always)]
    fn take_ticket(&self, _: Python) -> u64 {
        let ticket = self.next_ticket.load(Relaxed);
        self.next_ticket.store(ticket + 1, Relaxed);
        ticket
    }

    #[inline(always)]
    fn begin_send(this: &Bound<Self>, data: &Bound<PyAny>, value: Option<i64>) -> PyResult<Delivery> {
        let (py, sink) = (this.py(), this.get());
        sink.check_values(py, value.is_some())?;
        let (data, caller) = (payload(data)?, caller::of_offer(py)?);
        let (ticket, message) = sink.handle.with(py, |writing| {
            // All this is under one hold of the lock, so that no other thread's message comes between.
            let ticket = sink.take_ticket(py);
            let status = match writing.try_send(ticket, caller, data.as_bytes(), value) {
                Ok(sent) => return Ok((ticket, Message::Published(sent))),
                Err(status) => status,
            };
            let offer = Bound::new(py, Offer::new(ticket, caller, Call::Send, data.into_owned(), value))?;
            writing.hold(&offer, status);
            PyResult::Ok((ticket, Message::Held(offer.unbind())))
        })??;
        Ok(Delivery::new(this.clone().unbind(), ticket, message))
    }

    /// Waits for room for the sends that are in the line, and then for all that was published.
    fn drain(py: Python, writing: &mut Writing, deadline: Deadline) -> PyResult<()> {
        let mut backoff = Backoff::until(deadline);
        writing.advance(py);
        while writing.has_waiting() && py.detach(|| backoff.pause()) {
            py.check_signals()?;
            writing.advance(py);
        }
        let core = &mut writing.core;
        while !py.detach(|| core.drain(deadline.min(Deadline::after(SLICE)))) && !deadline.has_passed() {
            py.check_signals()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn call<R>(&self, py: Python, call: impl FnOnce(&mut Writing) -> Result<R, Status>) -> PyResult<R> {
        self.handle.with(py, call)?.map_err(|status| self.handle.failure(py, status))
    }

    #[inline]
    fn check_values(&self, py: Python, has_values: bool) -> PyResult<()> {
        if has_values || !self.terms.get().is_some_and(|terms| terms.is_producer) {
            return Ok(());
        }
        Err(handle::raise(py, Status::InvalidState.because(NEEDS_VALUES)))
    }

    fn new_offer<'py>(&self, payload: Bound<'py, PyBytes>, value: Option<i64>) -> PyResult<Bound<'py, Offer>> {
        let (py, caller) = (payload.py(), caller::of_offer(payload.py())?);
        Bound::new(py, Offer::new(self.take_ticket(py), caller, Call::Offer, payload, value))
    }

    /// An offer that has no outcome was in the line when the sink was closed.
    fn outcome(&self, offer: &Bound<Offer>) -> PyResult<Sent> {
        let outcome = offer.get().outcome.get().ok_or_else(|| self.handle.refusal(offer.py()))?;
        outcome.clone().map_err(|error| handle::raise(offer.py(), error))
    }

    /// Blocks until the offer has been published or has failed.
    #[cold]
    fn wait_in_line(&self, offer: &Bound<Offer>) -> PyResult<Sent> {
        let (py, mut backoff) = (offer.py(), Backoff::until(Deadline::after(Duration::MAX)));
        self.handle.with(py, |writing| writing.begin(offer))?;
        while self.handle.with(py, |writing| writing.advance(py)).is_ok() && offer.get().outcome.get().is_none() {
            py.check_signals().inspect_err(|_| self._withdraw(offer))?;
            py.detach(|| backoff.pause());
        }
        self.outcome(offer)
    }

    /// Publishes `count` messages, and counts them in `accepted` as it goes.
    fn offer_all<'a>(
        &self,
        py: Python,
        count: usize,
        accepted: &mut usize,
        message: impl Fn(usize) -> Option<(&'a [u8], i64)> + Copy,
    ) -> PyResult<()> {
        let caller = caller::of_offer(py)?;
        while *accepted < count {
            let from = *accepted;
            let (payload, value) = message(from).ok_or_else(|| bad_offsets(from))?;
            let offer_rest = |core: &mut Core| core.offer_batch(move |index| message(from + index));
            match self.call(py, |writing| writing.attempt(caller, offer_rest))? {
                Some(taken) => *accepted += taken,
                None => {
                    let offer = self.new_offer(PyBytes::new(py, payload), Some(value))?;
                    let waited = self.wait_in_line(&offer);
                    *accepted += usize::from(offer.get().sent().is_some());
                    waited?;
                }
            }
        }
        Ok(())
    }

    fn flush_by(&self, py: Python, flush: &Flush, deadline: Deadline) -> PyResult<()> {
        let mut backoff = Backoff::until(deadline);
        let has_offers_ahead = |writing: &mut Writing| {
            writing.advance(py);
            writing.has_waiting_before(flush.ticket)
        };
        while self.handle.with(py, has_offers_ahead)? {
            py.check_signals()?;
            if !py.detach(|| backoff.pause()) {
                let cause = "the timeout passed, and offers that were called before the flush are still waiting";
                return Err(handle::raise_of_delivery(py, Status::TimedOut.because(cause)));
            }
        }
        let flushed = self.handle.wait(py, deadline, |writing, slice| writing.flush(&flush.flusher, slice))?;
        let Err(status) = flushed else { return Ok(()) };
        let failure = handle::raise_of_delivery(py, self.handle.cause_of(status));
        if let Ok(Some(loss)) = self.handle.with(py, |writing| writing.hearing.new_loss()) {
            let id = caller::above_living_tasks(py)?;
            _ = self.handle.with(py, |writing| writing.hearing.set_alive_below(loss, id));
        }
        Err(failure)
    }
}

fn bad_offsets(message: usize) -> PyErr {
    PyValueError::new_err(format!("the offsets of message {message} are not within payloads"))
}

fn check_offsets(offsets: &[i64], length: usize) -> PyResult<()> {
    let mut pairs = offsets.iter().zip(offsets.get(1..).unwrap_or_default());
    // It is negative if any offset is, or falls. With no branch, the compiler checks several pairs at once.
    let signs = pairs.clone().fold(0, |signs, (&start, &end)| signs | start | end.wrapping_sub(start));
    let is_within = |offset: i64| offset as usize <= length;
    if signs >= 0 && offsets.last().is_some_and(|&last| is_within(last)) {
        return Ok(());
    }
    let first_bad = pairs.position(|(&start, &end)| !(is_within(start) && is_within(end) && start <= end));
    first_bad.map_or(Ok(()), |message| Err(bad_offsets(message)))
}

/// Gives any exception of a batch the number of messages that were published, as its `accepted`.
fn counting(py: Python, offer: impl FnOnce(&mut usize) -> PyResult<()>) -> PyResult<()> {
    let mut accepted = 0;
    offer(&mut accepted).inspect_err(|error| _ = error.value(py).setattr("accepted", accepted))
}

#[pymethods]
impl Sink {
    #[new]
    #[pyo3(signature = (*_arguments, **_keys))]
    fn new(_arguments: &Bound<PyTuple>, _keys: Option<&Bound<PyDict>>) -> Self {
        Self {
            handle: Handle::new(),
            terms: OnceLock::new(),
            receipts: OnceLock::new(),
            next_ticket: Arc::default(),
            progress: Progress::default(),
        }
    }

    fn _open(&self, py: Python, json: &str) -> PyResult<()> {
        let mut config = SinkConfig::from_json(json).map_err(|error| handle::refuse_keywords(py, error))?;
        let terms = Terms::take(&mut config.offer_timeout_nanos.0, config.close_timeout_millis.millis());
        let terms = Terms { is_producer: config.producer_id.is_some(), ..terms };
        self.adopt(py, handle::create(py, move || Core::create(config))?, terms)
    }

    /// Publishes bytes, or text as UTF-8, and returns the position just past it.
    ///
    /// It waits for up to `offer_timeout_nanos`. If it raises, nothing was published, so sending again is safe.
    /// Readers get `value`. With a `producer_id` it is needed, and must rise.
    #[pyo3(signature = (data, value = None))]
    fn offer(&self, py: Python, data: &Bound<PyAny>, value: Option<i64>) -> PyResult<i64> {
        self.check_values(py, value.is_some())?;
        let (data, caller) = (payload(data)?, caller::of_offer(py)?);
        match self.call(py, |writing| {
            writing.attempt(caller, |core| core.try_offer_with(data.as_bytes(), value).map(i64::from))
        })? {
            Some(position) => Ok(position),
            None => Ok(self.wait_in_line(&self.new_offer(data.into_owned(), value)?)?.position),
        }
    }

    /// As `offer`, but where that would wait, this returns None.
    #[pyo3(signature = (data, value = None))]
    fn try_offer(&self, py: Python, data: &Bound<PyAny>, value: Option<i64>) -> PyResult<Option<i64>> {
        self.check_values(py, value.is_some())?;
        let (data, caller) = (payload(data)?, caller::of_offer(py)?);
        self.call(py, |writing| {
            writing.advance(py);
            writing.attempt(caller, |core| core.try_offer_with(data.as_bytes(), value).map(i64::from))
        })
    }

    /// As `offer`, but it returns the message's receipt, whatever other threads offer meanwhile.
    #[pyo3(signature = (data, value = None))]
    fn offer_with_receipt(&self, data: &Bound<PyAny>, value: Option<i64>) -> PyResult<i64> {
        Ok(self.wait_in_line(&self._ask(data, value)?)?.receipt)
    }

    /// Offers a message, and waits until it has been read (IPC), sent (UDP) or, with `record`, recorded.
    ///
    /// It raises what the offer or its receipt would. After `timeout` seconds it raises RetryableError if nothing was
    /// published, and otherwise Python's TimeoutError, since the message may yet be delivered.
    #[pyo3(signature = (data, value = None, *, timeout = None))]
    fn send(this: &Bound<Self>, data: &Bound<PyAny>, value: Option<i64>, timeout: Option<f64>) -> PyResult<()> {
        let deadline = handle::deadline(timeout)?;
        Self::begin_send(this, data, value)?.wait_or_withdraw(this.py(), deadline)
    }

    /// As `send`, but it returns at once, with a Delivery that gives the outcome. It needs no event loop.
    ///
    /// Messages go out in the order of the calls, whether or not they are awaited.
    #[pyo3(signature = (data, value = None))]
    fn send_async<'py>(
        this: &Bound<'py, Self>,
        data: &Bound<PyAny>,
        value: Option<i64>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, delivery) = (this.py(), Self::begin_send(this, data, value)?);
        if delivery.is_in_line() {
            this.call_method0(intern!(py, "_attend_line")).inspect_err(|_| _ = delivery.cancel(py))?;
        }
        delivery_type::wrap(py, delivery)
    }

    /// Publishes what waits, and never waits itself. False once nothing is left for it to do.
    fn _advance_unattended(&self, py: Python) -> bool {
        let advance = |writing: &mut Writing| {
            writing.advance_unattended(py);
            writing.has_waiting()
        };
        self.handle.with_if_free(py, advance).is_ok_and(|has_waiting| has_waiting != Some(false))
    }

    fn _count_sleepers(&self, change: isize) {
        self.progress.sleepers.fetch_add(change, Relaxed);
    }

    /// Takes an offer's message, its caller and its place among the calls. Nothing is published until `_begin`.
    fn _ask<'py>(&self, data: &Bound<'py, PyAny>, value: Option<i64>) -> PyResult<Bound<'py, Offer>> {
        self.check_values(data.py(), value.is_some())?;
        self.new_offer(payload(data)?.into_owned(), value)
    }

    /// The offer's position, or None if it has joined the line.
    fn _begin(&self, offer: &Bound<Offer>) -> PyResult<Option<i64>> {
        self.handle.with(offer.py(), |writing| writing.begin(offer))?;
        match offer.get().outcome.get() {
            None => Ok(None),
            Some(Ok(sent)) => Ok(Some(sent.position)),
            Some(Err(error)) => Err(handle::raise(offer.py(), error.clone())),
        }
    }

    fn _advance_a_turn(&self, py: Python) -> PyResult<()> {
        self.handle.with(py, |writing| writing.advance_a_turn(py))
    }

    /// Once this returns, the offer has been published already or never will be.
    fn _withdraw(&self, offer: &Bound<Offer>) {
        self.withdraw(offer.py(), offer.get());
    }

    /// The position of an offer that has left the line.
    fn _outcome(&self, offer: &Bound<Offer>) -> PyResult<i64> {
        Ok(self.outcome(offer)?.position)
    }

    /// Publishes each of `messages` as `offer` does, but faster. `values` has a value for each.
    ///
    /// If it raises, the exception's `accepted` is how many leading messages were published.
    #[pyo3(signature = (messages, values = None))]
    fn offer_batch(&self, py: Python, messages: &Bound<PyAny>, values: Option<&Bound<PyAny>>) -> PyResult<()> {
        counting(py, |accepted| {
            // Iterating over these gives letters, keys, or the names of a data frame's columns.
            let is_whole = messages.is_instance_of::<PyString>() || messages.is_instance_of::<PyDict>();
            if is_whole || messages.hasattr(intern!(py, "columns"))? {
                let kind = messages.get_type().name()?;
                return Err(PyTypeError::new_err(format!("messages must be a list of messages, not one {kind}")));
            }
            let messages = messages
                .try_iter()?
                .map(|message| payload(&message?).map(Cow::into_owned))
                .collect::<PyResult<Vec<_>>>()?;
            self.check_values(py, values.is_some() || messages.is_empty())?;
            let values: Vec<i64> = match values {
                Some(values)
                    if values.is_instance_of::<PySet>()
                        || values.is_instance_of::<PyFrozenSet>()
                        || values.is_instance_of::<PyDict>() =>
                {
                    let kind = values.get_type().name()?;
                    return Err(PyTypeError::new_err(format!("values must be a list of integers, not a {kind}")));
                }
                Some(values) => values.try_iter()?.map(|value| value?.extract()).collect::<PyResult<_>>()?,
                None => vec![0; messages.len()],
            };
            if values.len() != messages.len() {
                return Err(PyValueError::new_err(format!("{} values for {} messages", values.len(), messages.len())));
            }
            self.offer_all(py, messages.len(), accepted, |index| Some((messages.get(index)?.as_bytes(), values[index])))
        })
    }

    /// As `offer_batch`, from buffers like those of `Columns`. They must not change until it returns.
    #[pyo3(signature = (payloads, offsets, values = None))]
    fn offer_columns(
        &self,
        py: Python,
        payloads: &Bound<PyAny>,
        offsets: &Bound<PyAny>,
        values: Option<&Bound<PyAny>>,
    ) -> PyResult<()> {
        counting(py, |accepted| {
            let (payloads, offsets) = (Array::of_bytes("payloads", payloads)?, Array::of_int64("offsets", offsets)?);
            let values = values.map(|values| Array::of_int64("values", values)).transpose()?;
            // SAFETY: the caller is told to leave them alone. If it does not, each offset is still read once and then
            // checked, so the worst that follows is a message with the wrong bytes.
            let (payloads, offsets, values) =
                unsafe { (payloads.items(), offsets.items(), values.as_ref().map(|it| it.items())) };
            let count = offsets.len().saturating_sub(1);
            self.check_values(py, values.is_some() || count == 0)?;
            if values.is_some_and(|values| values.len() != count) {
                return Err(PyValueError::new_err("offsets must have one more item than values"));
            }
            check_offsets(offsets, payloads.len())?;
            self.offer_all(py, count, accepted, move |index| {
                let [start, end] = *offsets.get(index..)?.first_chunk()?;
                Some((payloads.get(start as usize..end as usize)?, values.map_or(0, |values| values[index])))
            })
        })
    }

    /// Waits for a subscriber, for up to `timeout` seconds. Raises what it was still waiting on.
    #[pyo3(signature = (timeout = None))]
    fn await_connected(&self, py: Python, timeout: Option<f64>) -> PyResult<()> {
        let wait = |writing: &mut Writing, slice| writing.core.await_connected(slice);
        self.handle.wait(py, handle::deadline(timeout)?, wait)?.map_err(|status| self.handle.failure(py, status))
    }

    /// Waits until all that was offered has been read (IPC), sent (UDP) or, with `record`, recorded.
    ///
    /// Raises UnconfirmedError after `timeout` seconds. Raises DataLostError once for each loss, and once for each
    /// thread or task whose own messages were in it.
    #[pyo3(signature = (timeout = None))]
    fn flush(&self, py: Python, timeout: Option<f64>) -> PyResult<()> {
        self.flush_by(py, &self._ask_flush(py)?, handle::deadline(timeout)?)
    }

    fn _ask_flush(&self, py: Python) -> PyResult<Flush> {
        Ok(Flush { flusher: caller::of_flush(py)?, ticket: self.next_ticket.load(Relaxed) })
    }

    /// How many turns of its loop a flush must let pass, so that offers which were called before it can begin.
    fn _turns_before(&self, py: Python, flush: &Flush) -> PyResult<u64> {
        self.handle.with(py, |writing| if writing.is_early(flush.ticket) { TURNS_OF_GRACE } else { 0 })
    }

    fn _try_flush(&self, py: Python, flush: &Flush) -> PyResult<()> {
        self.flush_by(py, flush, Deadline::after(Duration::ZERO))
    }

    /// Names the last message that the sink accepted, from any thread or task. It is 0 before the first.
    #[getter]
    fn receipt(&self, py: Python) -> PyResult<i64> {
        Ok(self.receipts(py)?.last().0)
    }

    /// As `flush`, for that one message alone. Success and DataLostError are final, and leave the next flush as it was.
    #[pyo3(signature = (receipt, timeout = None))]
    fn await_receipt(&self, py: Python, receipt: i64, timeout: Option<f64>) -> PyResult<()> {
        let (receipts, deadline) = (self.receipts(py)?, handle::deadline(timeout)?);
        loop {
            match py.detach(|| receipts.wait(Receipt(receipt), deadline.remaining().min(SLICE))) {
                Err(error) if error.status.is_retry() && !deadline.has_passed() => py.check_signals()?,
                outcome => return outcome.map_err(|error| handle::raise_of_delivery(py, error)),
            }
        }
    }

    /// The value of the last message that was recorded under its `producer_id`, as of when it was opened.
    #[getter]
    fn resume_value(&self, py: Python) -> PyResult<Option<i64>> {
        self.handle.with(py, |writing| writing.core.resume_value())
    }

    /// Its totals, by name. They outlast a close.
    fn metrics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.handle.metrics(py)
    }

    /// Whether it has been closed.
    #[getter]
    fn closed(&self) -> bool {
        self.handle.is_closed()
    }

    /// After Ctrl-C it stops draining, and closes at once.
    fn _close(&self, py: Python) -> PyResult<()> {
        let Some(mut writing) = self.handle.take(py) else { return Ok(()) };
        let deadline = Deadline::after(self.terms().close_timeout);
        writing.keep_only_sends();
        let signal = Self::drain(py, &mut writing, deadline);
        writing.fail_line();
        let unsent = writing.unsent.take_report();
        let (core, deadline) = (writing.core, if signal.is_ok() { deadline } else { Deadline::after(Duration::ZERO) });
        let closed = py.detach(|| core.close_by(deadline));
        signal?;
        closed.map_err(|status| self.handle.failure(py, status))?;
        unsent.map_or(Ok(()), |error| Err(handle::raise(py, error)))
    }
}
