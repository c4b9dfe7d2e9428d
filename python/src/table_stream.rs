//! One template's table, read from its source a batch at a time.

use crate::decoding::{Decoded, Decoding, Request};
use crate::event::Event;
use crate::handle::raise;
use crate::table::{Table, capsule};
use aconn_base::deadline::Deadline;
use aconn_base::error::Status;
use aconn_base::event::Event as CoreEvent;
use aconn_tables::{ArrowError, Columns, RecordBatch, c_stream};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// The longest that a row of a live stream waits for its batch to fill.
const LINGER: Duration = Duration::from_millis(250);
const READ_ONCE: &str = "a stream_table can be read only once: open a new source, or use read_table";

/// Reads up to one batch, and says whether that ended the replay.
type Read = dyn Fn(Python, &Request, Deadline) -> PyResult<(Decoded, bool)> + Send + Sync;

#[derive(Default)]
struct Progress {
    has_begun: bool,
    has_ended: bool,
    has_failed: bool,
    row_count: usize,
    undecoded: Vec<RecordBatch>,
    notices: Vec<(usize, CoreEvent)>,
}

/// A table that need not fit in memory. Give it to pyarrow, Polars or DuckDB, or loop over its batches. It is read once.
#[pyclass(frozen, module = "aconn")]
pub struct TableStream {
    request: Request,
    read: Box<Read>,
    columns: Columns,
    undecoded_columns: Columns,
    progress: Mutex<Progress>,
}

impl TableStream {
    pub fn new(request: Request, read: Box<Read>) -> Self {
        let Decoded { tables, undecoded, .. } = Decoding::new(&request).take();
        let (columns, undecoded_columns) = (tables[0].1.columns.clone(), undecoded.columns);
        Self { request, read, columns, undecoded_columns, progress: Mutex::default() }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_batch(&self, py: Python) -> PyResult<Option<RecordBatch>> {
        self.progress().has_begun = true;
        while !self.progress().has_ended {
            let read = (self.read)(py, &self.request, Deadline::after(LINGER));
            let (mut decoded, has_ended) = read.inspect_err(|_| self.progress().has_failed = true)?;
            let mut progress = self.progress();
            let rows_before = progress.row_count;
            progress.notices.extend(decoded.notices.iter().map(|&(row, event)| (rows_before + row, event)));
            progress.undecoded.append(&mut decoded.undecoded.batches);
            progress.row_count += decoded.row_count;
            progress.has_ended = has_ended;
            if let Some(batch) = decoded.tables[0].1.batches.pop() {
                return Ok(Some(batch));
            }
        }
        Ok(None)
    }
}

/// What one consumer of the C interface pulls from. DuckDB asks for several, and reads only one.
struct Consumer {
    stream: Py<TableStream>,
    has_begun: bool,
}

impl Consumer {
    fn next_batch(&mut self, py: Python) -> PyResult<Option<RecordBatch>> {
        // A second query would otherwise see only what the first had left, and could not tell.
        if !self.has_begun && self.stream.get().progress().has_begun {
            return Err(raise(py, Status::InvalidState.because(READ_ONCE)));
        }
        self.has_begun = true;
        self.stream.get().next_batch(py)
    }
}

impl Iterator for Consumer {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = Python::try_attach(|py| self.next_batch(py).map_err(|error| error.to_string()));
        let next = next.unwrap_or_else(|| Err("the interpreter has ended".to_owned()));
        // The text goes out as a C string.
        next.map_err(|text| ArrowError::ExternalError(text.replace('\0', " ").into())).transpose()
    }
}

#[pymethods]
impl TableStream {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        this: Bound<'py, Self>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        let (py, columns) = (this.py(), this.get().columns.clone());
        capsule(py, c_stream(columns, Consumer { stream: this.unbind(), has_begun: false }))
    }

    fn __iter__(this: Bound<Self>) -> Bound<Self> {
        this
    }

    fn __next__(&self, py: Python) -> PyResult<Option<Table>> {
        Ok(self.next_batch(py)?.map(|batch| Table { columns: self.columns.clone(), batches: vec![batch] }))
    }

    /// With errors="keep", the messages so far that did not decode.
    #[getter]
    fn undecoded(&self) -> Table {
        Table { columns: self.undecoded_columns.clone(), batches: self.progress().undecoded.clone() }
    }

    /// The other events so far, each with the number of rows before it.
    #[getter]
    fn notices(&self, py: Python) -> PyResult<Vec<(usize, Py<Event>)>> {
        let notices = self.progress().notices.clone();
        Event::notices(py, &notices)
    }

    /// Whether messages are, or may be, missing: one of those says so, or a read has raised.
    #[getter]
    fn has_loss(&self) -> bool {
        let progress = self.progress();
        progress.has_failed || progress.notices.iter().any(|(_, event)| event.is_loss())
    }
}
