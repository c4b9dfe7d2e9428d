//! A source: events one at a time, as columns, or as tables.

use crate::columns::{Columns, PartialRead, Rows};
use crate::decoding::{Decoded, Decoding, Request, has_spare_memory};
use crate::event::Event;
use crate::gathering::{self, Gatherer, Gathering};
use crate::handle::{self, Handle};
use crate::table_stream::TableStream;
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

const OUT_OF_MEMORY: &str = "give read_columns a lower max_messages";
const INTERRUPTED: &str = "read_columns was interrupted, and holds what it had read: call it again to take that";
const TABLES_OUT_OF_MEMORY: &str = "give read_table a lower max_messages, or use stream_table";
const TABLES_INTERRUPTED: &str =
    "read_table was interrupted, and holds what it had read: call it again, with the same schema, to take that";

struct Reading {
    source: Buffered,
    /// What a `read_columns` has gathered, and not yet returned.
    rows: Rows,
    /// How many of those have been returned after all, to calls that asked for fewer than were held.
    returned: usize,
    /// Of the last columns, as a guess at the next.
    last_size: (usize, usize),
    /// What a `read_table` has gathered, and not yet returned. It is kept when empty, for its buffers.
    decoding: Option<Box<Decoding>>,
    /// The token from before the last of either read. None in mode LIVE, which has no tokens.
    token_before_rows: Option<String>,
    /// Whether the rows that a failure carried away have been taken from its exception.
    failed_read: Option<Arc<AtomicBool>>,
}

/// What a `read_columns` or a `read_table` had gathered when the source was closed.
#[derive(Default)]
struct Leftovers {
    rows: Option<Rows>,
    decoding: Option<Box<Decoding>>,
}

impl Reading {
    #[inline]
    fn source(&mut self) -> Result<&mut Buffered, Status> {
        if self.rows.is_empty() && !self.holds_tables() {
            return Ok(&mut self.source);
        }
        Err(self.refuse(if self.holds_tables() { TABLES_INTERRUPTED } else { INTERRUPTED }))
    }

    /// Works for about a slice of time.
    fn gather(&mut self, limit: usize, deadline: Deadline) -> Result<Gathering, Status> {
        if self.holds_tables() {
            return Err(self.refuse(TABLES_INTERRUPTED));
        } else if self.held() > limit {
            return Ok(Gathering::Complete);
        }
        self.rows.remove_first(std::mem::take(&mut self.returned));
        if self.rows.is_empty() {
            _ = self.rows.reserve(self.last_size);
            self.note_start_of_read()?;
        }
        gathering::gather(&mut self.source, &mut self.rows, limit, deadline)
    }

    fn note_start_of_read(&mut self) -> Result<(), Status> {
        if self.token_before_rows.is_some() {
            self.token_before_rows = Some(self.checkpoint()?);
        }
        Ok(())
    }

    fn refuse(&self, reason: &str) -> Status {
        self.source.source().report().fail(Status::InvalidState.because(reason))
    }

    #[inline]
    fn holds_tables(&self) -> bool {
        self.decoding.as_ref().is_some_and(|decoding| !decoding.is_empty())
    }

    /// As `gather`, for `read_table`.
    fn gather_tables(&mut self, request: &Request, limit: usize, deadline: Deadline) -> Result<Gathering, Status> {
        let is_same = self.decoding.as_ref().is_some_and(|decoding| decoding.request == *request);
        if !self.rows.is_empty() {
            return Err(self.refuse(INTERRUPTED));
        } else if !self.holds_tables() {
            self.source.expect_binary();
            self.note_start_of_read()?;
        } else if !is_same {
            return Err(self.refuse(TABLES_INTERRUPTED));
        }
        let decoding = self.decoding.take().filter(|_| is_same).unwrap_or_else(|| Box::new(Decoding::new(request)));
        let decoding = self.decoding.insert(decoding);
        if decoding.wanted(limit) > 0 && !decoding.is_empty() && !has_spare_memory() {
            return Ok(Gathering::OutOfMemory);
        }
        gathering::gather(&mut self.source, &mut **decoding, limit, deadline)
    }

    /// The tables, unless another thread has taken them since they were gathered. Those that will go in an exception
    /// hold the checkpoint back.
    fn take_tables(&mut self, request: &Request, has_failed: bool) -> Option<Decoded> {
        let decoding = self.decoding.as_mut().filter(|decoding| decoding.request == *request)?;
        let had_rows = !decoding.is_empty();
        let decoded = decoding.take();
        if had_rows && (has_failed || decoded.is_refused) {
            self.failed_read = Some(decoded.is_taken.clone());
        }
        Some(decoded)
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
        let withholds_rows = !self.rows.is_empty()
            || self.holds_tables()
            || self.failed_read.as_ref().is_some_and(|it| !it.load(Relaxed));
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
    /// A close holds the lock until they are here.
    leftovers: Mutex<Leftovers>,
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
            decoding: None,
            token_before_rows: (mode != Mode::Live).then(String::new),
            failed_read: None,
        };
        self.handle.adopt(py, report, reading)
    }

    /// None in a forked child, where a thread that it lacks may hold the lock.
    fn lock_leftovers(&self, py: Python) -> Option<MutexGuard<'_, Leftovers>> {
        let lock = || self.leftovers.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        (!self.handle.is_forked()).then(lock)
    }

    /// Gives an exception of `read_columns` the rows that had been read.
    #[cold]
    fn with_columns(&self, py: Python, error: PyErr) -> PyResult<PyErr> {
        let (rows, is_taken) = self.handle.with(py, Reading::take_rows_of_failure).unwrap_or_else(|_| {
            let rows = self.lock_leftovers(py).and_then(|mut leftovers| leftovers.rows.take());
            (rows.unwrap_or_else(Rows::new), Arc::default())
        });
        let read = Py::new(py, Columns::cut_short(py, rows)?)?.into_any();
        error.value(py).setattr("_partial_read", PartialRead { read, is_taken })?;
        Ok(error)
    }

    /// Gives an exception of `read_table` the tables that had been read.
    #[cold]
    fn with_tables(&self, py: Python, request: &Request, error: PyErr) -> PyResult<PyErr> {
        let decoded = self.handle.with(py, |reading| reading.take_tables(request, true)).unwrap_or_else(|_| {
            self.lock_leftovers(py).and_then(|mut leftovers| leftovers.decoding.take()).map(|mut it| it.take())
        });
        let decoded = decoded.unwrap_or_else(|| Decoding::new(request).take());
        Decoded { is_cut_short: true, ..decoded }.attach_to(py, error)
    }

    fn read_decoded(&self, py: Python, request: &Request, limit: usize, deadline: Deadline) -> PyResult<Decoded> {
        loop {
            let gather = |reading: &mut Reading| py.detach(|| reading.gather_tables(request, limit, deadline));
            let gathered = self.handle.with(py, gather);
            let gathered = gathered.and_then(|gathered| gathered.map_err(|status| self.handle.failure(py, status)));
            // A signal that is left pending would be raised as this returns, and the tables would be lost.
            py.check_signals()?;
            match gathered {
                Err(error) => return Err(self.with_tables(py, request, error)?),
                Ok(Gathering::OutOfMemory) => return Err(PyMemoryError::new_err(TABLES_OUT_OF_MEMORY)),
                Ok(Gathering::Unfinished) => {}
                Ok(Gathering::Complete) => {
                    // Another thread may have taken the tables, or closed the source, since they were gathered.
                    let take = |reading: &mut Reading| {
                        let is_full = reading.decoding.as_ref().is_some_and(|it| it.wanted(limit) == 0);
                        let is_complete = is_full || reading.source.has_ended() || deadline.has_passed();
                        is_complete.then(|| reading.take_tables(request, false)).flatten()
                    };
                    match self.handle.with(py, take) {
                        Ok(Some(decoded)) if decoded.is_refused => return Err(decoded.into_decode_error(py)?),
                        Ok(Some(decoded)) => return Ok(decoded),
                        _ => {}
                    }
                }
            }
        }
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
        Self { handle: Handle::new(), leftovers: Mutex::default() }
    }

    fn _open(&self, py: Python, json: &str) -> PyResult<()> {
        let config = SourceConfig::from_json(json).map_err(|error| handle::refuse_keywords(py, error))?;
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

    /// As `read_columns`, but it decodes the messages by an SBE schema, into an Arrow table for each template.
    ///
    /// With `template`, the schema's other templates are passed over. A message that does not decode goes in the table
    /// `undecoded`, and then DecodeError is raised unless `errors` is "keep". Any failure's `tables` has what was read.
    #[pyo3(signature = (schema, max_messages = None, timeout = None, *, template = None, errors = "raise"))]
    fn read_table(
        &self,
        schema: &Bound<PyAny>,
        max_messages: Option<NonZero<usize>>,
        timeout: Option<f64>,
        template: Option<&str>,
        errors: &str,
    ) -> PyResult<Py<PyAny>> {
        let (py, request) = (schema.py(), Request::whole(schema, template, errors)?);
        let (limit, deadline) = (max_messages.map_or(usize::MAX, NonZero::get), handle::deadline(timeout)?);
        self.read_decoded(py, &request, limit, deadline)?.into_tables(py)
    }

    /// One template's table as a stream of Arrow batches, each of which is read only when it is asked for.
    ///
    /// `template` may be left out if the schema has only one. `errors` is as for `read_table`.
    #[pyo3(signature = (schema, template = None, *, errors = "raise"))]
    fn stream_table(
        this: Py<Self>,
        schema: &Bound<PyAny>,
        template: Option<&str>,
        errors: &str,
    ) -> PyResult<TableStream> {
        let read = move |py: Python, request: &Request, deadline| {
            let decoded = this.get().read_decoded(py, request, usize::MAX, deadline)?;
            // A source that was closed before its end must fail the next read, or half a table would pass for all.
            Ok((decoded, this.get().handle.with(py, |reading| reading.source.has_ended()).unwrap_or(false)))
        };
        Ok(TableStream::new(Request::streamed(schema, template, errors)?, Box::new(read)))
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
            self.handle.with(py, |it| it.source.has_ended() && it.rows.is_empty() && !it.holds_tables())
        }
    }

    /// Whether it has been closed.
    #[getter]
    fn closed(&self) -> bool {
        self.handle.is_closed()
    }

    fn _close(&self, py: Python) {
        let mut leftovers = self.lock_leftovers(py);
        let mut reading = self.handle.take(py);
        if let (Some(leftovers), Some(reading)) = (&mut leftovers, &mut reading) {
            **leftovers = Leftovers { rows: Some(reading.take_rows()), decoding: reading.decoding.take() };
        }
        drop(leftovers);
        py.detach(|| drop(reading));
    }
}
