//! Many messages as a few arrays, which other libraries read through the buffer protocol.

use crate::event::Event;
use crate::gathering::Gatherer;
use aconn_base::event::{ACONN_EVENT_MESSAGE, Event as CoreEvent};
use aconn_core::source::Lent;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use std::collections::TryReserveError;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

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

    /// A copy of some of its rows, each with the notices just before it.
    pub fn part(&self, rows: Range<usize>) -> Result<Self, TryReserveError> {
        let (start, end, mut part) = (self.offsets[rows.start], self.offsets[rows.end], Self::new());
        part.reserve((rows.len(), (end - start) as usize))?;
        part.positions.extend(&self.positions[rows.clone()]);
        part.sessions.extend(&self.sessions[rows.clone()]);
        part.values.extend(&self.values[rows.clone()]);
        part.offsets.extend(self.offsets[rows.start + 1..=rows.end].iter().map(|offset| offset - start));
        part.payloads.extend(&self.payloads[start as usize..end as usize]);
        let notices = self.notices.iter().filter(|(row, _)| rows.contains(row));
        part.notices.extend(notices.map(|&(row, event)| (row - rows.start, event)));
        Ok(part)
    }

    /// Removes what `part(0..count)` would give.
    pub fn remove_first(&mut self, count: usize) {
        if count == 0 {
            return;
        }
        let start = self.offsets[count];
        for column in [&mut self.positions, &mut self.values, &mut self.offsets] {
            column.drain(..count);
        }
        self.sessions.drain(..count);
        self.payloads.drain(..start as usize);
        self.offsets.iter_mut().for_each(|offset| *offset -= start);
        self.notices.retain(|&(row, _)| row >= count);
        self.notices.iter_mut().for_each(|(row, _)| *row -= count);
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

    /// There must be room for them.
    #[inline]
    fn extend_with_messages<'a>(&mut self, messages: impl Iterator<Item = Lent<'a>>) {
        let (mut rows, mut end) = (self.len(), self.payloads.len());
        let mut room = self.payloads.spare_capacity_mut();
        let longs = self.positions.spare_capacity_mut().iter_mut().zip(self.values.spare_capacity_mut());
        let cells = longs.zip(self.offsets.spare_capacity_mut()).zip(self.sessions.spare_capacity_mut());
        for (Lent { event, payload }, (((position, value), offset), session)) in messages.zip(cells) {
            let place;
            (place, room) = std::mem::take(&mut room).split_at_mut(payload.len());
            copy(payload, place);
            (rows, end) = (rows + 1, end + payload.len());
            position.write(event.position);
            value.write(event.value);
            offset.write(end as i64);
            session.write(event.session_id);
        }
        // SAFETY: the loop has written every item up to these lengths.
        unsafe {
            self.positions.set_len(rows);
            self.values.set_len(rows);
            self.offsets.set_len(rows + 1);
            self.sessions.set_len(rows);
            self.payloads.set_len(end);
        }
    }
}

impl Gatherer for Rows {
    #[inline]
    fn wanted(&self, limit: usize) -> usize {
        limit.saturating_sub(self.len())
    }

    #[inline]
    fn gather<'a>(&mut self, events: impl ExactSizeIterator<Item = Lent<'a>> + Clone) -> Option<usize> {
        let count = events.len();
        self.extend(events).ok().map(|()| count)
    }
}

/// A short payload goes as two overlapping halves, which is faster than a call to memcpy.
#[inline(always)]
fn copy(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    #[inline(always)]
    fn halves<const HALF: usize>(from: &[u8], to: &mut [MaybeUninit<u8>]) {
        for start in [0, from.len() - HALF] {
            let half: [u8; HALF] = from[start..][..HALF].try_into().expect("that many");
            to[start..][..HALF].copy_from_slice(&half.map(MaybeUninit::new));
        }
    }
    match from.len() {
        16..=32 => halves::<16>(from, to),
        33..=64 => halves::<32>(from, to),
        // SAFETY: a slice that is borrowed mutably overlaps no other, and this one is as long as `from`.
        length => unsafe { std::ptr::copy_nonoverlapping(from.as_ptr(), to[..length].as_mut_ptr().cast(), length) },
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
    /// Whether messages are, or may be, missing: one of those says so, or a failure cut the read short.
    has_loss: bool,
}

impl Columns {
    /// The rows of a read that failed.
    pub fn cut_short(py: Python, rows: Rows) -> PyResult<Self> {
        Ok(Self { has_loss: true, ..Self::of(py, rows)? })
    }

    pub fn of(py: Python, rows: Rows) -> PyResult<Self> {
        let view = |items, format: &str| {
            let bytes = PyMemoryView::from(Bound::new(py, Column(items))?.as_any())?;
            bytes.call_method1("cast", (format,)).map(Bound::unbind)
        };
        Ok(Self {
            positions: view(Items::Longs(rows.positions), "q")?,
            sessions: view(Items::Ints(rows.sessions), "i")?,
            values: view(Items::Longs(rows.values), "q")?,
            offsets: view(Items::Longs(rows.offsets), "q")?,
            payloads: view(Items::Bytes(rows.payloads), "B")?,
            notices: Event::notices(py, &rows.notices)?,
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

/// What an exception of `read_columns` or `read_table` carries.
#[pyclass(frozen, module = "aconn._native")]
pub struct PartialRead {
    pub read: Py<PyAny>,
    /// Its source's checkpoint passes what was read only once this is set.
    pub is_taken: Arc<AtomicBool>,
}

#[pymethods]
impl PartialRead {
    fn take(&self, py: Python) -> Py<PyAny> {
        self.is_taken.store(true, Relaxed);
        self.read.clone_ref(py)
    }
}
