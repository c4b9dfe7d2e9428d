//! A `read_table`: what it was asked for, what it has gathered, and what it gives.

use crate::columns::PartialRead;
use crate::event::Event;
use crate::gathering::Gatherer;
use crate::handle::raise;
use crate::schema::Schema;
use crate::table::Table;
use aconn_base::error::Status;
use aconn_base::event::{ACONN_EVENT_MESSAGE, Event as CoreEvent};
use aconn_core::source::Lent;
use aconn_tables::{Decoder, Origin, TableId, Undecoded};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

#[derive(Clone)]
pub struct Request {
    schema: Arc<aconn_tables::Schema>,
    only: Option<usize>,
    keeps_undecoded: bool,
    /// Whether the read ends with its first full batch.
    is_streamed: bool,
}

impl PartialEq for Request {
    fn eq(&self, other: &Self) -> bool {
        let choices = |it: &Self| (it.only, it.keeps_undecoded, it.is_streamed);
        choices(self) == choices(other) && (Arc::ptr_eq(&self.schema, &other.schema) || self.schema == other.schema)
    }
}

impl Request {
    pub fn whole(schema: &Bound<PyAny>, template: Option<&str>, errors: &str) -> PyResult<Self> {
        if !["raise", "keep"].contains(&errors) {
            return Err(PyValueError::new_err(format!(r#"errors is "raise" or "keep", not {errors:?}"#)));
        }
        let (py, schema) = (schema.py(), Schema::extract(schema)?);
        let only = template.map(|name| schema.template_named(name)).transpose();
        let only = only.map_err(|cause| raise(py, Status::InvalidConfig.because(cause)))?;
        Ok(Self { schema, only, keeps_undecoded: errors == "keep", is_streamed: false })
    }

    pub fn streamed(schema: &Bound<PyAny>, template: Option<&str>, errors: &str) -> PyResult<Self> {
        let whole = Self::whole(schema, template, errors)?;
        let names: Vec<_> = whole.schema.template_names().collect();
        if whole.only.is_none() && names.len() > 1 {
            let cause = format!("a stream is of one template, so name one of {}", names.join(", "));
            return Err(raise(schema.py(), Status::InvalidConfig.because(cause)));
        }
        Ok(Self { only: whole.only.or(Some(0)), is_streamed: true, ..whole })
    }
}

/// Arrow's buffers abort the process if they cannot be allocated. So a long read goes on only while far more than a
/// slice of it needs can be. The memory is not touched.
pub fn has_spare_memory() -> bool {
    let mut spare = Vec::<u8>::new();
    let is_reserved = spare.try_reserve_exact(256 << 20).is_ok();
    std::hint::black_box(&spare);
    is_reserved
}

pub struct Decoding {
    pub request: Request,
    decoder: Decoder,
    row_count: usize,
    notices: Vec<(usize, CoreEvent)>,
}

impl Gatherer for Decoding {
    #[inline]
    fn wanted(&self, limit: usize) -> usize {
        if self.has_its_batch() { 0 } else { limit.saturating_sub(self.row_count) }
    }

    #[inline]
    fn gather<'a>(&mut self, events: impl ExactSizeIterator<Item = Lent<'a>> + Clone) -> Option<usize> {
        let mut count = 0;
        for Lent { event, payload } in events {
            count += 1;
            if event.kind != ACONN_EVENT_MESSAGE {
                self.notices.push((self.row_count, *event));
                continue;
            }
            let origin = Origin { position: event.position, session: event.session_id, value: event.value };
            self.row_count += usize::from(self.decoder.push(origin, payload));
            if self.has_its_batch() {
                break;
            }
        }
        Some(count)
    }
}

impl Decoding {
    pub fn new(request: &Request) -> Self {
        let decoder = Decoder::new(Some(request.schema.clone()), request.only);
        Self { request: request.clone(), decoder, row_count: 0, notices: Vec::new() }
    }

    #[inline]
    fn has_its_batch(&self) -> bool {
        self.request.is_streamed && self.decoder.has_batches()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.row_count == 0 && self.notices.is_empty()
    }

    /// Leaves it empty.
    pub fn take(&mut self) -> Decoded {
        let (Self { request, decoder, .. }, empty) = (&mut *self, Vec::new);
        let table = |id| Table { columns: decoder.columns(id), batches: empty() };
        let (wanted, mut undecoded) = (decoder.templates(), table(TableId::Payloads));
        let names = request.schema.template_names().enumerate().filter(|(index, _)| wanted.contains(index));
        let mut tables: Vec<_> = names.map(|(index, name)| (name.into(), table(TableId::Template(index)))).collect();
        for (id, batch) in decoder.take_all_batches() {
            match id {
                TableId::Template(index) => tables[index - wanted.start].1.batches.push(batch),
                TableId::Payloads => undecoded.batches.push(batch),
            }
        }
        let failures = take(&mut decoder.undecoded);
        Decoded {
            is_refused: failures.count > 0 && !request.keeps_undecoded,
            is_cut_short: false,
            is_taken: Arc::default(),
            tables,
            undecoded,
            failures,
            row_count: take(&mut self.row_count),
            notices: take(&mut self.notices),
        }
    }
}

pub struct Decoded {
    pub tables: Vec<(String, Table)>,
    pub undecoded: Table,
    pub failures: Undecoded,
    pub row_count: usize,
    pub notices: Vec<(usize, CoreEvent)>,
    /// Whether it is to be raised as a `DecodeError`.
    pub is_refused: bool,
    pub is_cut_short: bool,
    /// Set once the host has taken it from an exception.
    pub is_taken: Arc<AtomicBool>,
}

impl Decoded {
    /// An `aconn.Tables`. Making it runs no Python code, in which Ctrl-C could be raised.
    pub fn into_tables(self, py: Python) -> PyResult<Py<PyAny>> {
        static TABLES: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        let tables = TABLES.import(py, "aconn._tables", "Tables")?.call1((self.tables,))?;
        tables.setattr("undecoded", self.undecoded)?;
        tables.setattr("notices", Event::notices(py, &self.notices)?)?;
        tables.setattr("has_loss", self.is_cut_short || self.notices.iter().any(|(_, event)| event.is_loss()))?;
        Ok(tables.unbind())
    }

    /// Makes it the exception's `tables`.
    pub fn attach_to(self, py: Python, error: PyErr) -> PyResult<PyErr> {
        let is_taken = self.is_taken.clone();
        error.value(py).setattr("_partial_tables", PartialRead { read: self.into_tables(py)?, is_taken })?;
        Ok(error)
    }

    pub fn into_decode_error(self, py: Python) -> PyResult<PyErr> {
        let text = format!(r#"{}. With errors="keep", such messages go in the table `undecoded`"#, self.failures);
        let error = py.import("aconn._errors")?.call_method1("DecodeError", (text,))?;
        let first = self.failures.first().unwrap_or_default();
        error.setattr("position", first.position)?;
        error.setattr("session_id", first.session)?;
        self.attach_to(py, PyErr::from_value(error))
    }
}
