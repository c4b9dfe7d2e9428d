//! One event, with a copy of its payload.

use aconn_base::event::*;
use aconn_core::source::Lent;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

/// A message, or a notice in order with the messages. It stays valid for ever.
#[pyclass(frozen, module = "aconn", freelist = 16)]
pub struct Event {
    /// The payload. Empty unless it is a message.
    #[pyo3(get)]
    data: Py<PyBytes>,
    /// For a message, the value that was offered with it. Otherwise see its kind.
    #[pyo3(get)]
    value: i64,
    /// The position in its session just past the message.
    #[pyo3(get)]
    position: i64,
    /// Its publisher's session. Order holds only within a session.
    #[pyo3(get)]
    session_id: i32,
    /// The stream that it came on, which matters to a source with `stream_ids`.
    #[pyo3(get)]
    stream_id: i32,
    /// Whether it says that messages are, or may be, missing or spoilt.
    #[pyo3(get)]
    is_loss: bool,
    recording_id: i64,
    kind: u32,
    flags: u32,
}

impl Event {
    #[inline]
    pub fn copy(py: Python, Lent { event, payload }: Lent) -> Self {
        let &aconn_base::event::Event { kind, flags, value, position, session_id, stream_id, recording_id, .. } = event;
        let data = PyBytes::new(py, payload).unbind();
        Self { data, value, position, session_id, stream_id, is_loss: event.is_loss(), recording_id, kind, flags }
    }

    /// Copies the notices of a read, each with the number of messages before it.
    pub fn notices(py: Python, notices: &[(usize, aconn_base::event::Event)]) -> PyResult<Vec<(usize, Py<Self>)>> {
        let copy = |event| Py::new(py, Self::copy(py, Lent { event, payload: &[] }));
        notices.iter().map(|(row, event)| Ok((*row, copy(event)?))).collect()
    }
}

#[pymethods]
impl Event {
    /// What it reports, as an `EventKind`.
    #[getter]
    fn kind<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        static KINDS: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        KINDS.import(py, "aconn._kinds", "KINDS")?.get_item(self.kind)
    }

    /// Whether it is a message, and not a notice.
    #[getter]
    fn is_message(&self) -> bool {
        self.kind == ACONN_EVENT_MESSAGE
    }

    /// Whether the message came from the Archive.
    #[getter]
    fn is_replayed(&self) -> bool {
        self.flags & ACONN_FLAG_REPLAYED != 0
    }

    /// Whether the payload is not UTF-8, on a source without `binary_mode`. It is delivered unaltered.
    #[getter]
    fn is_invalid_utf8(&self) -> bool {
        self.flags & ACONN_FLAG_INVALID_UTF8 != 0
    }

    /// Whether a session left before its end was reached. It is then a loss.
    #[getter]
    fn is_unclean(&self) -> bool {
        self.flags & ACONN_FLAG_UNCLEAN != 0
    }

    /// Whether the messages just before this notice may have changed while they were read. It is then a loss.
    #[getter]
    fn is_batch_suspect(&self) -> bool {
        self.flags & ACONN_FLAG_BATCH_SUSPECT != 0
    }

    /// The recording that `position` lies in. It is None if there is none, as in mode LIVE or with several publishers.
    #[getter]
    fn recording_id(&self) -> Option<i64> {
        Some(self.recording_id).filter(|&id| id >= 0)
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        let Self { session_id, position, value, data, .. } = self;
        let (kind, data) = (self.kind(py)?.getattr("name")?, data.bind(py).repr()?);
        Ok(format!("Event({kind}, session_id={session_id}, position={position}, value={value}, data={data})"))
    }
}
