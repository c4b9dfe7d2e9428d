//! Many messages as a few arrays, which other libraries read through the buffer protocol.

use crate::event::Event;
use aconn_core::event::{ACONN_EVENT_MESSAGE, Event as CoreEvent};
use aconn_core::source::Lent;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use std::collections::TryReserveError;
use std::ffi::c_int;

/// The columns while they are filled.
pub struct Rows {
    positions: Vec<i64>,
    sessions: Vec<i32>,
    values: Vec<i64>,
    /// One more than there are rows.
    offsets: Vec<i64>,
    payloads: Vec<u8>,
    /// Each with the number of rows before it.
    notices: Vec<(usize, CoreEvent)>,
}

impl Rows {
    pub fn new() -> Self {
        let (positions, sessions, values, payloads, notices) = Default::default();
        Self { positions, sessions, values, offsets: vec![0], payloads, notices }
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    /// Its rows, and their bytes.
    pub fn size(&self) -> (usize, usize) {
        (self.len(), self.payloads.len())
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty() && self.notices.is_empty()
    }

    /// An hour of a recording may not fit in memory, which must not abort the interpreter.
    pub fn reserve(&mut self, (rows, bytes): (usize, usize)) -> Result<(), TryReserveError> {
        [&mut self.positions, &mut self.values, &mut self.offsets]
            .into_iter()
            .try_for_each(|it| it.try_reserve(rows))?;
        self.sessions.try_reserve(rows).and(self.payloads.try_reserve(bytes))
    }

    /// Takes all of them, or none.
    #[inline]
    pub fn extend<'a>(
        &mut self,
        events: impl ExactSizeIterator<Item = Lent<'a>> + Clone,
    ) -> Result<(), TryReserveError> {
        let sum = |(bytes, kinds), lent: Lent| (bytes + lent.payload.len(), kinds | lent.event.kind);
        let (bytes, kinds) = events.clone().fold((0, ACONN_EVENT_MESSAGE), sum);
        self.reserve((events.len(), bytes))?;
        if kinds == ACONN_EVENT_MESSAGE {
            self.extend_with_messages(events);
            return Ok(());
        }
        self.notices.try_reserve(events.len())?;
        for lent in events {
            match lent.event.kind {
                ACONN_EVENT_MESSAGE => self.extend_with_messages([lent].into_iter()),
                _ => self.notices.push((self.len(), *lent.event)),
            }
        }
        Ok(())
    }

    /// A column at a time, so that each loop checks its capacity once.
    #[inline]
    fn extend_with_messages<'a>(&mut self, messages: impl Iterator<Item = Lent<'a>> + Clone) {
        self.positions.extend(messages.clone().map(|lent| lent.event.position));
        self.sessions.extend(messages.clone().map(|lent| lent.event.session_id));
        self.values.extend(messages.clone().map(|lent| lent.event.value));
        let payloads = &mut self.payloads;
        self.offsets.extend(messages.map(|lent| {
            payloads.extend_from_slice(lent.payload);
            payloads.len() as i64
        }));
    }
}

enum Items {
    Longs(Vec<i64>),
    Ints(Vec<i32>),
    Bytes(Vec<u8>),
}

/// Owns a column's memory for as long as any view of it lasts.
#[pyclass(frozen, module = "aconn")]
struct Column(Items);

#[pymethods]
impl Column {
    unsafe fn __getbuffer__(this: Bound<Self>, view: *mut pyo3::ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let (start, length) = match &this.get().0 {
            Items::Longs(items) => (items.as_ptr().cast::<u8>(), size_of_val(&items[..])),
            Items::Ints(items) => (items.as_ptr().cast(), size_of_val(&items[..])),
            Items::Bytes(items) => (items.as_ptr(), items.len()),
        };
        // SAFETY: Python gave `view`. It is read-only, and keeps a reference to this object, which never changes.
        match unsafe {
            pyo3::ffi::PyBuffer_FillInfo(view, this.as_ptr(), start.cast_mut().cast(), length as isize, 1, flags)
        } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

/// Messages as columns, with no Python object for each. Every column is a read-only `memoryview`.
#[pyclass(frozen, module = "aconn", get_all)]
pub struct Columns {
    /// Each message's position, as int64.
    positions: Py<PyAny>,
    /// Each message's session id, as int32.
    sessions: Py<PyAny>,
    /// Each message's value, as int64.
    values: Py<PyAny>,
    /// Message `i` is `payloads[offsets[i]:offsets[i + 1]]`. As int64.
    offsets: Py<PyAny>,
    /// All the payloads, end to end.
    payloads: Py<PyAny>,
    /// The other events, each with the number of messages before it.
    notices: Vec<(usize, Py<Event>)>,
    /// Whether any of those says that messages are, or may be, missing.
    has_loss: bool,
}

impl Columns {
    pub fn of(py: Python, rows: Rows) -> PyResult<Self> {
        let view = |items, format: &str| {
            let bytes = PyMemoryView::from(Bound::new(py, Column(items))?.as_any())?;
            bytes.call_method1("cast", (format,)).map(Bound::unbind)
        };
        let notice =
            |(row, event): &(usize, CoreEvent)| Ok((*row, Py::new(py, Event::copy(py, Lent { event, payload: &[] }))?));
        Ok(Self {
            positions: view(Items::Longs(rows.positions), "q")?,
            sessions: view(Items::Ints(rows.sessions), "i")?,
            values: view(Items::Longs(rows.values), "q")?,
            offsets: view(Items::Longs(rows.offsets), "q")?,
            payloads: view(Items::Bytes(rows.payloads), "B")?,
            notices: rows.notices.iter().map(notice).collect::<PyResult<_>>()?,
            has_loss: rows.notices.iter().any(|(_, event)| event.is_loss()),
        })
    }
}

#[pymethods]
impl Columns {
    fn __len__(&self, py: Python) -> PyResult<usize> {
        self.positions.bind(py).len()
    }
}
