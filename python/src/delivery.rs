//! The outcome of one send.
//!
//! Nothing completes a delivery: it asks its sink's receipts when it is asked itself. So it needs no queue, thread or
//! event loop, and one look at the receipts answers for a whole run of deliveries.

use crate::delivery_type::unwrap;
use crate::handle::{self, SLICE};
use crate::sink::Sink;
use crate::writing::{Offer, Sent};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::{Error, Status};
use aconn_base::ids::Receipt;
use pyo3::exceptions::{PyStopIteration, PyTimeoutError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicIsize, Ordering::Relaxed};
use std::time::Duration;

const STILL_ON_ITS_WAY: &str = "the timeout passed, and the message may yet be delivered";

/// What a sink's deliveries share. Only a thread that has the interpreter uses it, so its fields agree.
#[derive(Default)]
pub struct Progress {
    /// The messages with receipts above this one, up to and including `delivered_through`, are delivered.
    delivered_after: AtomicI64,
    delivered_through: AtomicI64,
    /// How many tasks sleep on a delivery. While any does, others wait their turn, so that all wake in order.
    pub sleepers: AtomicIsize,
}

impl Progress {
    #[inline(always)]
    fn has_delivered(&self, receipt: i64) -> bool {
        self.delivered_after.load(Relaxed) < receipt && receipt <= self.delivered_through.load(Relaxed)
    }
}

pub enum Message {
    /// The sink took it during the call.
    Published(Sent),
    /// It had to wait in the sink's line, or was refused.
    Held(Py<Offer>),
}

pub struct Delivery {
    sink: Py<Sink>,
    ticket: u64,
    message: Message,
    /// Whether it is over, and the tasks that slept on earlier deliveries of its loop have been woken.
    has_had_turn: AtomicBool,
}

impl Delivery {
    #[inline(always)]
    pub fn new(sink: Py<Sink>, ticket: u64, message: Message) -> Self {
        Self { sink, ticket, message, has_had_turn: false.into() }
    }

    #[inline(always)]
    fn sent(&self) -> Option<Sent> {
        match &self.message {
            Message::Published(sent) => Some(*sent),
            Message::Held(offer) => offer.get().sent(),
        }
    }

    fn held(&self) -> Option<&Offer> {
        if let Message::Held(offer) = &self.message { Some(offer.get()) } else { None }
    }

    #[inline(always)]
    pub fn is_in_line(&self) -> bool {
        self.held().is_some_and(|offer| offer.outcome.get().is_none())
    }

    #[inline(always)]
    fn is_known_delivered(&self) -> bool {
        self.sent().is_some_and(|sent| self.sink.get().progress.has_delivered(sent.receipt))
    }

    /// None while the message is on its way. It never waits.
    fn look(&self) -> Option<Result<(), Error>> {
        if self.is_known_delivered() {
            return Some(Ok(()));
        }
        if let Some(Err(error)) = self.held().and_then(|offer| offer.outcome.get()) {
            return Some(Err(error.clone()));
        }
        let sink = self.sink.get();
        let receipts = match sink.usable_receipts() {
            Ok(receipts) => receipts,
            Err(error) => return Some(Err(error)),
        };
        let Some(Sent { receipt, .. }) = self.sent() else { return sink.fault().map(Err) };
        if let Some(through) = receipts.delivered_through(Receipt(receipt)) {
            sink.progress.delivered_after.store(receipt - 1, Relaxed);
            sink.progress.delivered_through.store(through.0, Relaxed);
            return Some(Ok(()));
        }
        Some(receipts.wait(Receipt(receipt), Duration::ZERO)).filter(|it| !is_timeout(it))
    }

    /// Gives the outcome to the program, so that no flush need report a message that was never published.
    fn tell(&self, py: Python, outcome: Result<(), Error>) -> PyResult<()> {
        self.held().inspect(|offer| offer.note_heard());
        outcome.map_err(|error| handle::raise(py, error))
    }

    /// The outer error is a signal's, or the timeout.
    fn wait(&self, py: Python, deadline: Deadline) -> PyResult<PyResult<()>> {
        let (sink, mut backoff) = (self.sink.get(), Backoff::until(deadline));
        loop {
            if self.is_in_line() {
                sink.advance(py);
            }
            if let Some(outcome) = self.look() {
                return Ok(self.tell(py, outcome));
            } else if deadline.has_passed() {
                return Err(PyTimeoutError::new_err(STILL_ON_ITS_WAY));
            }
            py.check_signals()?;
            match (self.sent(), sink.usable_receipts()) {
                (Some(sent), Ok(receipts)) => {
                    _ = py.detach(|| receipts.wait(Receipt(sent.receipt), deadline.remaining().min(SLICE)));
                }
                _ => _ = py.detach(|| backoff.pause()),
            }
        }
    }

    /// For `Sink.send`, whose caller cannot ask again. So a message that still waits for room is taken back.
    pub fn wait_or_withdraw(&self, py: Python, deadline: Deadline) -> PyResult<()> {
        self.wait(py, deadline).unwrap_or_else(|error| {
            if self.cancel(py) && error.is_instance_of::<PyTimeoutError>(py) {
                let cause = "the timeout passed before the sink could take the message, so nothing was sent";
                return Err(handle::raise(py, Status::TimedOut.because(cause)));
            }
            Err(error)
        })
    }

    pub fn cancel(&self, py: Python) -> bool {
        self.held().is_some_and(|offer| self.sink.get().withdraw(py, offer))
    }

    /// Whether an `await` of it can end at once, with success.
    #[inline(always)]
    pub fn needs_no_turn(&self) -> bool {
        self.sink.get().progress.sleepers.load(Relaxed) == 0 && self.is_known_delivered()
    }

    /// A drop outside PyO3's own calls would put off letting go of the sink.
    #[inline(always)]
    pub fn release(self, py: Python) {
        if let Message::Held(offer) = self.message {
            offer.drop_ref(py);
        }
        self.sink.drop_ref(py);
    }
}

fn is_timeout(outcome: &Result<(), Error>) -> bool {
    outcome.as_ref().is_err_and(|error| error.status == Status::TimedOut)
}

/// The methods of a Delivery.
#[pyclass(frozen, subclass, module = "aconn._native")]
pub struct DeliveryMethods;

#[pymethods]
impl DeliveryMethods {
    /// Whether the outcome is known. It is then final.
    fn done(this: &Bound<Self>) -> PyResult<bool> {
        Ok(unwrap(this)?.look().is_some())
    }

    /// Blocks until the message is delivered, or raises why it was not.
    ///
    /// After `timeout` seconds it raises Python's TimeoutError. The message then goes on, and you can ask again.
    #[pyo3(signature = (timeout = None))]
    fn result(this: &Bound<Self>, timeout: Option<f64>) -> PyResult<()> {
        let delivery = unwrap(this)?;
        if timeout.is_none() && delivery.is_known_delivered() {
            return Ok(());
        }
        delivery.wait(this.py(), handle::deadline(timeout)?)?
    }

    /// As `result`, but it returns the failure, or None.
    #[pyo3(signature = (timeout = None))]
    fn exception(this: &Bound<Self>, timeout: Option<f64>) -> PyResult<Option<PyErr>> {
        Ok(unwrap(this)?.wait(this.py(), handle::deadline(timeout)?)?.err())
    }

    /// Takes the message back if it still waits for room, and says whether it did. Its outcome is then RetryableError.
    fn cancel(this: &Bound<Self>) -> PyResult<bool> {
        Ok(unwrap(this)?.cancel(this.py()))
    }

    /// Calls `callback(delivery)` once the outcome is known. One thread runs a sink's callbacks, in order of sending.
    fn add_done_callback(this: &Bound<Self>, callback: &Bound<PyAny>) -> PyResult<()> {
        let (py, sink) = (this.py(), &unwrap(this)?.sink);
        if !callback.is_callable() {
            return Err(PyTypeError::new_err(format!("a {} cannot be a callback", callback.get_type().name()?)));
        }
        sink.get().usable_receipts().map_err(|error| handle::raise(py, error))?;
        sink.call_method1(py, intern!(py, "_call_back"), (this, callback)).map(drop)
    }

    /// The position just past the message. It is None unless the message has been published.
    #[getter]
    fn position(this: &Bound<Self>) -> PyResult<Option<i64>> {
        Ok(unwrap(this)?.sent().map(|sent| sent.position))
    }

    /// The message's receipt. It is None unless the message has been published.
    #[getter]
    fn receipt(this: &Bound<Self>) -> PyResult<Option<i64>> {
        Ok(unwrap(this)?.sent().map(|sent| sent.receipt))
    }

    #[getter]
    fn _ticket(this: &Bound<Self>) -> PyResult<u64> {
        Ok(unwrap(this)?.ticket)
    }

    /// As `done`, for whoever wakes tasks in order.
    fn _take_turn(this: &Bound<Self>) -> PyResult<bool> {
        let is_done = Self::done(this)?;
        unwrap(this)?.has_had_turn.store(is_done, Relaxed);
        Ok(is_done)
    }

    // The rest makes it a coroutine, so that `create_task` and `asyncio.run` take it.

    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    /// None once the message is delivered, and otherwise the future that the task must sleep on.
    fn __next__<'py>(this: &Bound<'py, Self>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (py, delivery) = (this.py(), unwrap(this)?);
        let is_due = delivery.sink.get().progress.sleepers.load(Relaxed) == 0 || delivery.has_had_turn.load(Relaxed);
        match is_due.then(|| delivery.look()).flatten() {
            Some(outcome) => delivery.tell(py, outcome).map(|()| None),
            None => delivery.sink.bind(py).call_method1(intern!(py, "_sleep_on"), (this,)).map(Some),
        }
    }

    #[pyo3(signature = (_value, /))]
    fn send<'py>(this: &Bound<'py, Self>, _value: &Bound<PyAny>) -> PyResult<Bound<'py, PyAny>> {
        Self::__next__(this)?.ok_or_else(|| PyStopIteration::new_err(()))
    }

    /// This is how a task is cancelled. The message goes on, since the task could not tell whether it was taken back.
    #[pyo3(signature = (kind, value = None, _traceback = None, /))]
    fn throw(&self, kind: Bound<PyAny>, value: Option<Bound<PyAny>>, _traceback: Option<Bound<PyAny>>) -> PyResult<()> {
        Err(PyErr::from_value(value.unwrap_or(kind)))
    }

    /// The message goes on, though the task that awaited it has been destroyed.
    fn close(&self) {}
}
