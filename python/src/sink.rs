//! A sink. The core never waits in an offer: the waiting is done here, where Ctrl-C can end it.

use crate::handle::{self, Handle, SLICE};
use aconn_core::config::SinkConfig;
use aconn_core::deadline::{Backoff, Deadline};
use aconn_core::error::Status;
use aconn_core::metrics::SinkMeters;
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyMemoryView, PyString, PyTuple};
use std::sync::OnceLock;
use std::time::Duration;

type Core = aconn_core::sink::Sink;

#[derive(Clone, Copy, Default)]
pub struct Patience {
    offer: Duration,
    close: Duration,
}

impl Patience {
    /// Leaves the core with no timeout for offers.
    pub fn take(offer_timeout_nanos: &mut i64, close: Duration) -> Self {
        Self { offer: Duration::from_nanos(std::mem::take(offer_timeout_nanos) as u64), close }
    }
}

/// Bytes as they are, text as UTF-8, and any other buffer as a copy.
#[inline]
fn payload<'py>(data: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    if let Ok(bytes) = data.cast::<PyBytes>() {
        return Ok(bytes.clone());
    }
    match data.cast::<PyString>() {
        Ok(text) => text.encode_utf8(),
        Err(_) => Ok(PyMemoryView::from(data)?.call_method0("tobytes")?.cast_into()?),
    }
}

/// # Safety
/// Nothing may write to the buffer while the slice is in use.
unsafe fn items<T: Element>(buffer: &PyBuffer<T>) -> &[T] {
    if buffer.item_count() == 0 {
        return &[];
    }
    // SAFETY: `contiguous` has checked its layout, and `buffer` keeps it in place. The rest is the caller's promise.
    unsafe { std::slice::from_raw_parts(buffer.buf_ptr().cast(), buffer.item_count()) }
}

fn contiguous<T: Element>(name: &str, kind: &str, array: &Bound<PyAny>) -> PyResult<PyBuffer<T>> {
    let buffer = PyBuffer::<T>::get(array).ok().filter(|buffer| buffer.is_c_contiguous());
    buffer.ok_or_else(|| PyTypeError::new_err(format!("{name} must be a contiguous buffer of {kind}")))
}

#[pyclass(frozen, subclass, module = "aconn._native")]
pub struct Sink {
    handle: Handle<Core, SinkMeters>,
    patience: OnceLock<Patience>,
}

impl Sink {
    pub fn adopt(&self, py: Python, sink: Core, patience: Patience) -> PyResult<()> {
        _ = self.patience.set(patience);
        self.handle.adopt(py, sink.report().clone(), sink)
    }

    fn patience(&self) -> Patience {
        self.patience.get().copied().unwrap_or_default()
    }

    #[inline]
    fn call<R>(&self, py: Python, call: impl FnOnce(&mut Core) -> Result<R, Status>) -> PyResult<R> {
        self.handle.with(py, call)?.map_err(|status| self.handle.failure(py, status))
    }

    /// None if it should be tried again.
    #[inline]
    fn attempt<R>(&self, py: Python, call: impl FnOnce(&mut Core) -> Result<R, Status>) -> PyResult<Option<R>> {
        self.call(py, |core| {
            call(core).map(Some).or_else(|status| if status.is_retry() { Ok(None) } else { Err(status) })
        })
    }

    /// False once the offer has waited for as long as it may.
    #[cold]
    fn pause(&self, py: Python, backoff: &mut Option<Backoff>) -> PyResult<bool> {
        let backoff = backoff.get_or_insert_with(|| Backoff::until(Deadline::after(self.patience().offer)));
        py.check_signals()?;
        Ok(py.detach(|| backoff.pause()))
    }

    /// Publishes `count` messages. An exception has the number that were published as its `accepted`.
    fn offer_all<'a>(
        &self,
        py: Python,
        count: usize,
        message: impl Fn(usize) -> Option<(&'a [u8], i64)> + Copy,
    ) -> PyResult<()> {
        let (mut accepted, mut backoff) = (0, None);
        let mut offer_rest = || {
            while accepted < count {
                let from = accepted;
                let Some((payload, value)) = message(from) else {
                    return Err(PyValueError::new_err(format!(
                        "the offsets of message {from} are not within payloads"
                    )));
                };
                match self.attempt(py, |core| core.offer_batch(move |index| message(from + index)))? {
                    Some(taken) => (accepted, backoff) = (accepted + taken, None),
                    None if self.pause(py, &mut backoff)? => {}
                    None => accepted += self.call(py, |core| core.offer_value(payload, value)).map(|_| 1)?,
                }
            }
            Ok(())
        };
        offer_rest().inspect_err(|error| _ = error.value(py).setattr("accepted", accepted))
    }

    fn wait(
        &self,
        py: Python,
        timeout: Option<f64>,
        call: fn(&mut Core, Duration) -> Result<(), Status>,
    ) -> PyResult<()> {
        self.handle.wait(py, handle::deadline(timeout)?, call)?.map_err(|status| self.handle.failure(py, status))
    }
}

#[pymethods]
impl Sink {
    #[new]
    #[pyo3(signature = (*_arguments, **_keys))]
    fn new(_arguments: &Bound<PyTuple>, _keys: Option<&Bound<PyDict>>) -> Self {
        Self { handle: Handle::new(), patience: OnceLock::new() }
    }

    fn _open(&self, py: Python, json: &str) -> PyResult<()> {
        let mut config = SinkConfig::from_json(json).map_err(|error| handle::raise(py, error))?;
        let patience = Patience::take(&mut config.offer_timeout_nanos.0, config.close_timeout_millis.millis());
        self.adopt(py, handle::create(py, move || Core::create(config))?, patience)
    }

    /// Publishes bytes, or text as UTF-8, and returns the position just past it.
    ///
    /// It waits for up to `offer_timeout_nanos`. If it raises, nothing was published, so sending again is safe.
    /// Readers get `value`. With a `producer_id` it is needed, and must rise.
    #[pyo3(signature = (data, value = None))]
    fn offer(&self, py: Python, data: &Bound<PyAny>, value: Option<i64>) -> PyResult<i64> {
        let (data, mut backoff) = (payload(data)?, None);
        loop {
            if let Some(position) = self.attempt(py, |core| core.try_offer_with(data.as_bytes(), value))? {
                return Ok(position);
            }
            if !self.pause(py, &mut backoff)? {
                return self._offer_or_drop(py, &data, value);
            }
        }
    }

    /// As `offer`, but where that would wait, this returns None.
    #[pyo3(signature = (data, value = None))]
    fn try_offer(&self, py: Python, data: &Bound<PyAny>, value: Option<i64>) -> PyResult<Option<i64>> {
        let data = payload(data)?;
        self.attempt(py, |core| core.try_offer_with(data.as_bytes(), value))
    }

    /// The last attempt of an offer, which counts and logs a drop.
    fn _offer_or_drop(&self, py: Python, data: &Bound<PyAny>, value: Option<i64>) -> PyResult<i64> {
        let data = payload(data)?;
        self.call(py, |core| match value {
            Some(value) => core.offer_value(data.as_bytes(), value),
            None => core.offer(data.as_bytes()),
        })
    }

    #[getter]
    fn _offer_seconds(&self) -> f64 {
        self.patience().offer.as_secs_f64()
    }

    /// Publishes each of `messages` as `offer` does, but faster. `values` has a value for each.
    ///
    /// If it raises, the exception's `accepted` is how many leading messages were published.
    #[pyo3(signature = (messages, values = None))]
    fn offer_batch(&self, py: Python, messages: &Bound<PyAny>, values: Option<&Bound<PyAny>>) -> PyResult<()> {
        if messages.is_instance_of::<PyString>() {
            return Err(PyTypeError::new_err("messages must be a list of messages, not one text"));
        }
        let messages = messages.try_iter()?.map(|message| payload(&message?)).collect::<PyResult<Vec<_>>>()?;
        let values: Vec<i64> = match values {
            Some(values) => values.try_iter()?.map(|value| value?.extract()).collect::<PyResult<_>>()?,
            None => vec![0; messages.len()],
        };
        if values.len() != messages.len() {
            return Err(PyValueError::new_err(format!("{} values for {} messages", values.len(), messages.len())));
        }
        self.offer_all(py, messages.len(), |index| Some((messages.get(index)?.as_bytes(), values[index])))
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
        let (payloads, offsets) =
            (contiguous::<u8>("payloads", "bytes", payloads)?, contiguous::<i64>("offsets", "int64", offsets)?);
        let values = values.map(|values| contiguous::<i64>("values", "int64", values)).transpose()?;
        // SAFETY: the caller is told to leave them alone. If it does not, each offset is still read once and then
        // checked, so the worst that follows is a message with the wrong bytes.
        let (payloads, offsets, values) =
            unsafe { (items(&payloads), items(&offsets), values.as_ref().map(|it| items(it))) };
        let count = offsets.len().saturating_sub(1);
        if values.is_some_and(|values| values.len() != count) {
            return Err(PyValueError::new_err("offsets must have one more item than values"));
        }
        self.offer_all(py, count, move |index| {
            let [start, end] = *offsets.get(index..)?.first_chunk()?;
            Some((payloads.get(start as usize..end as usize)?, values.map_or(0, |values| values[index])))
        })
    }

    /// Waits for a subscriber, for up to `timeout` seconds. Raises what it was still waiting on.
    #[pyo3(signature = (timeout = None))]
    fn await_connected(&self, py: Python, timeout: Option<f64>) -> PyResult<()> {
        self.wait(py, timeout, Core::await_connected)
    }

    /// Waits until all that was accepted has been read (IPC), sent (UDP) or, with `record`, recorded.
    ///
    /// Raises RetryableError after `timeout` seconds, and DataLostError once for each loss.
    #[pyo3(signature = (timeout = None))]
    fn flush(&self, py: Python, timeout: Option<f64>) -> PyResult<()> {
        self.wait(py, timeout, Core::flush)
    }

    /// The value of the last message that was recorded under its `producer_id`, as of when it was opened.
    #[getter]
    fn resume_value(&self, py: Python) -> PyResult<Option<i64>> {
        self.handle.with(py, |core| core.resume_value())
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
        let Some(mut core) = self.handle.take(py) else { return Ok(()) };
        let (mut deadline, mut signal) = (Deadline::after(self.patience().close), Ok(()));
        while !py.detach(|| core.drain(deadline.min(Deadline::after(SLICE)))) && !deadline.has_passed() {
            signal = py.check_signals().inspect_err(|_| deadline = Deadline::after(Duration::ZERO));
            if signal.is_err() {
                break;
            }
        }
        let closed = py.detach(|| core.close_by(deadline));
        signal.and(closed.map_err(|status| self.handle.failure(py, status)))
    }
}
