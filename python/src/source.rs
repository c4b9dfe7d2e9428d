//! A source: events one at a time, or as columns.

use crate::columns::{Columns, PartialRead, Rows};
use crate::event::Event;
use crate::handle::{self, Handle, SLICE};
use aconn_base::config::{Mode, SourceConfig};
use aconn_base::deadline::Deadline;
use aconn_base::error::Status;
use aconn_base::event::ACONN_CHECKPOINT_MAX;
use aconn_base::metrics::SourceMeters;
use aconn_core::source::Buffered;
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyDict, PyTuple};
use std::collections::TryReserveError;
use std::num::NonZero;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Reading the clock costs as much as several messages.
const ROUNDS_PER_CLOCK: usize = 64;
const OUT_OF_MEMORY: &str = "give read_columns a lower max_messages";
const INTERRUPTED: &str = "read_columns was interrupted, and holds what it had read: call it again to take that";

struct Reading {
    source: Buffered,
    /// What a `read_columns` has gathered, and not yet returned.
    rows: Rows,
    /// How many of those have been returned after all, to calls that asked for fewer than were held.
    returned: usize,
    /// Of the last columns, as a guess at the next.
    last_size: (usize, usize),
    /// The token from before the last `read_columns`. None in mode LIVE, which has no tokens.
    token_before_rows: Option<String>,
    /// Whether the rows that a failure carried away have been taken from its exception.
    failed_read: Option<Arc<AtomicBool>>,
}

enum Gathering {
    Complete,
    Unfinished,
    OutOfMemory,
}

impl Reading {
    #[inline]
    fn source(&mut self) -> Result<&mut Buffered, Status> {
        if self.rows.is_empty() {
            return Ok(&mut self.source);
        }
        Err(self.source.source().report().fail(Status::InvalidState.because(INTERRUPTED)))
    }

    /// Works for about a slice of time.
    fn gather(&mut self, limit: usize, deadline: Deadline) -> Result<Gathering, Status> {
        if self.held() > limit {
            return Ok(Gathering::Complete);
        }
        self.rows.remove_first(std::mem::take(&mut self.returned));
        let (slice_end, mut rounds) = (Deadline::after(SLICE), 0);
        if self.rows.is_empty() {
            _ = self.rows.reserve(self.last_size);
            if self.token_before_rows.is_some() {
                self.token_before_rows = Some(self.checkpoint()?);
            }
        }
        while self.rows.len() < limit && !self.source.has_ended() {
            let count = match self.source.peek(limit - self.rows.len()) {
                Ok(events) if self.rows.extend(events.clone()).is_ok() => events.len(),
                Ok(_) => return Ok(Gathering::OutOfMemory),
                Err(status) => return Err(status),
            };
            self.source.advance(count);
            rounds += 1;
            if count > 0 && rounds % ROUNDS_PER_CLOCK != 0 {
                continue;
            }
            let is_dry = count == 0 && self.source.wait(deadline.min(slice_end).remaining()) == Err(Status::TimedOut);
            // What has already arrived is taken even with no time left, but only for a slice.
            match (is_dry || slice_end.has_passed(), deadline.has_passed()) {
                (true, true) => break,
                (true, false) => return Ok(Gathering::Unfinished),
                (false, _) => {}
            }
        }
        Ok(Gathering::Complete)
    }

    fn held(&self) -> usize {
        self.rows.len() - self.returned
    }

    fn take_at_most(&mut self, limit: usize) -> Result<Rows, TryReserveError> {
        if self.held() <= limit {
            return Ok(self.take_rows());
        }
        self.rows.part(self.returned..self.returned + limit).inspect(|_| self.returned += limit)
    }

    fn take_rows(&mut self) -> Rows {
        self.rows.remove_first(std::mem::take(&mut self.returned));
        self.last_size = self.rows.size();
        std::mem::replace(&mut self.rows, Rows::new())
    }

    /// Takes the rows for a failure's exception, with the flag that says when the host has them.
    fn take_rows_of_failure(&mut self) -> (Rows, Arc<AtomicBool>) {
        let is_taken = Arc::<AtomicBool>::default();
        if !self.rows.is_empty() {
            self.failed_read = Some(is_taken.clone());
        }
        (self.take_rows(), is_taken)
    }

    /// The token that follows what the host has been given.
    fn checkpoint(&mut self) -> Result<String, Status> {
        let withholds_rows = !self.rows.is_empty() || self.failed_read.as_ref().is_some_and(|it| !it.load(Relaxed));
        if let (true, Some(token)) = (withholds_rows, &self.token_before_rows) {
            return Ok(token.clone());
        }
        let mut token = [0; ACONN_CHECKPOINT_MAX];
        let length = self.source.checkpoint(&mut token)?;
        Ok(String::from_utf8_lossy(&token[..length]).into_owned())
    }
}

#[pyclass(frozen, subclass, module = "aconn._native")]
pub struct Source {
    handle: Handle<Reading, SourceMeters>,
    /// What a `read_columns` had gathered when the source was closed. A close holds the lock until they are here.
    rows_at_close: Mutex<Option<Rows>>,
}

enum Next {
    Event(Event),
    NotYet,
    Ended,
}

impl Source {
    pub fn adopt(&self, py: Python, source: aconn_core::source::Source, mode: Mode) -> PyResult<()> {
        let report = source.report().clone();
        let reading = Reading {
            source: Buffered::new(source),
            rows: Rows::new(),
            returned: 0,
            last_size: (0, 0),
            token_before_rows: (mode != Mode::Live).then(String::new),
            failed_read: None,
        };
        self.handle.adopt(py, report, reading)
    }

    /// None in a forked child, where a thread that it lacks may hold the lock.
    fn lock_rows_at_close(&self, py: Python) -> Option<MutexGuard<'_, Option<Rows>>> {
        let lock = || self.rows_at_close.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        (!self.handle.is_forked()).then(lock)
    }

    /// Gives an exception of `read_columns` the rows that had been read.
    #[cold]
    fn with_columns(&self, py: Python, error: PyErr) -> PyResult<PyErr> {
        let (rows, is_taken) = self.handle.with(py, Reading::take_rows_of_failure).unwrap_or_else(|_| {
            let rows = self.lock_rows_at_close(py).and_then(|mut rows| rows.take());
            (rows.unwrap_or_else(Rows::new), Arc::default())
        });
        let columns = Py::new(py, Columns::cut_short(py, rows)?)?;
        error.value(py).setattr("_partial_read", PartialRead { columns, is_taken })?;
        Ok(error)
    }

    #[inline]
    fn call<R>(&self, py: Python, call: impl FnOnce(&mut Buffered) -> Result<R, Status>) -> PyResult<R> {
        self.handle
            .with(py, |reading| reading.source().and_then(call))?
            .map_err(|status| self.handle.failure(py, status))
    }

    #[inline]
    fn next_now(&self, py: Python) -> PyResult<Next> {
        self.call(py, |source| {
            let event = source.peek(1)?.next().map(|lent| Event::copy(py, lent));
            source.advance(event.is_some().into());
            Ok(event.map_or(if source.has_ended() { Next::Ended } else { Next::NotYet }, Next::Event))
        })
    }

    #[inline]
    fn next_within(&self, py: Python, timeout: Option<f64>) -> PyResult<Option<Event>> {
        // The commonest calls, with no limit or no wait, do not read the clock while there are events.
        let mut deadline = timeout.filter(|&seconds| seconds != 0.0).map(|_| handle::deadline(timeout)).transpose()?;
        loop {
            match self.next_now(py)? {
                Next::Event(event) => return Ok(Some(event)),
                Next::Ended => return Ok(None),
                Next::NotYet if timeout == Some(0.0) => return Ok(None),
                Next::NotYet => {}
            }
            let deadline = *deadline.get_or_insert(handle::deadline(timeout)?);
            // Another thread may have taken the end of the replay meanwhile.
            let wait = |reading: &mut Reading, slice| match reading.source.has_ended() {
                true => Ok(()),
                false => reading.source.wait(slice),
            };
            if self.handle.wait(py, deadline, wait)? == Err(Status::TimedOut) {
                return Ok(None);
            }
        }
    }
}

#[pymethods]
impl Source {
    #[new]
    #[pyo3(signature = (*_arguments, **_keys))]
    fn new(_arguments: &Bound<PyTuple>, _keys: Option<&Bound<PyDict>>) -> Self {
        Self { handle: Handle::new(), rows_at_close: Mutex::new(None) }
    }

    fn _open(&self, py: Python, json: &str) -> PyResult<()> {
        let config = SourceConfig::from_json(json).map_err(|error| handle::raise(py, error))?;
        let mode = config.mode();
        self.adopt(py, handle::create(py, move || aconn_core::source::Source::create(config))?, mode)
    }

    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Event>> {
        match self.next_within(py, None) {
            Err(error) if self.handle.is_closed() && error.is_instance_of::<pyo3::exceptions::PyException>(py) => {
                Ok(None)
            }
            next => next,
        }
    }

    /// The next event, waiting for up to `timeout` seconds, or with None for ever.
    ///
    /// Returns None if the time runs out, or a replay has ended.
    #[pyo3(signature = (timeout = Some(0.0)), text_signature = "($self, timeout=0.0)")]
    fn poll(&self, py: Python, timeout: Option<f64>) -> PyResult<Option<Event>> {
        self.next_within(py, timeout)
    }

    /// Reads until there are `max_messages`, a replay ends, or `timeout` seconds have passed.
    ///
    /// If the source fails or is closed first, it raises, and the exception's `columns` has what was read.
    /// After Ctrl-C or MemoryError nothing is lost: the next call goes on with what this one had read.
    #[pyo3(signature = (max_messages = None, timeout = None))]
    fn read_columns(
        &self,
        py: Python,
        max_messages: Option<NonZero<usize>>,
        timeout: Option<f64>,
    ) -> PyResult<Columns> {
        let (limit, deadline) = (max_messages.map_or(usize::MAX, NonZero::get), handle::deadline(timeout)?);
        loop {
            let gather = |reading: &mut Reading| py.detach(|| reading.gather(limit, deadline));
            let gathered = self.handle.with(py, gather);
            let gathered = gathered.and_then(|gathered| gathered.map_err(|status| self.handle.failure(py, status)));
            // A signal that is left pending would be raised as this returns, and the columns would be lost.
            py.check_signals()?;
            match gathered {
                Err(error) => return Err(self.with_columns(py, error)?),
                Ok(Gathering::OutOfMemory) => {
                    return Err(PyMemoryError::new_err(OUT_OF_MEMORY));
                }
                Ok(Gathering::Unfinished) => {}
                Ok(Gathering::Complete) => {
                    // Another thread may have taken the rows, or closed the source, since they were gathered.
                    let take = |reading: &mut Reading| {
                        let is_complete = reading.held() >= limit || reading.source.has_ended();
                        (is_complete || deadline.has_passed()).then(|| reading.take_at_most(limit))
                    };
                    if let Ok(Some(rows)) = self.handle.with(py, take) {
                        return Columns::of(py, rows.map_err(|_| PyMemoryError::new_err(OUT_OF_MEMORY))?);
                    }
                }
            }
        }
    }

    /// The token that follows every event handed out so far, for the keyword `checkpoint`. Not in mode LIVE.
    fn checkpoint(&self, py: Python) -> PyResult<String> {
        self.handle.with(py, Reading::checkpoint)?.map_err(|status| self.handle.failure(py, status))
    }

    /// With `cache_event_log`, begins delivery.
    fn start_complete(&self, py: Python) -> PyResult<()> {
        self.handle.with(py, |reading| reading.source.start_complete())
    }

    /// A descriptor for `select`. It is readable from an event until `poll` returns None. Never read or close it.
    fn fileno(&self, py: Python) -> PyResult<i32> {
        self.call(py, Buffered::descriptor)
    }

    /// Its totals and gauges, by name. They outlast a close.
    fn metrics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.handle.metrics(py)
    }

    /// Whether it has handed out REPLAY_ENDED, or is closed.
    #[getter]
    fn has_ended(&self, py: Python) -> PyResult<bool> {
        if self.handle.is_closed() {
            Ok(true)
        } else {
            self.handle.with(py, |it| it.source.has_ended() && it.rows.is_empty())
        }
    }

    /// Whether it has been closed.
    #[getter]
    fn closed(&self) -> bool {
        self.handle.is_closed()
    }

    fn _close(&self, py: Python) {
        let mut rows_at_close = self.lock_rows_at_close(py);
        let mut reading = self.handle.take(py);
        if let (Some(rows), Some(reading)) = (&mut rows_at_close, &mut reading) {
            **rows = Some(reading.take_rows());
        }
        drop(rows_at_close);
        py.detach(|| drop(reading));
    }
}
