//! What makes a handle safe to use from any thread, after a close and after a fork, and how its calls wait.

use aconn_base::deadline::Deadline;
use aconn_base::error::{Error, Status};
use aconn_base::metrics::Meters;
use aconn_base::os::fork_generation;
use aconn_base::report::Report;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::PyDict;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, TryLockError};
use std::time::Duration;

/// A long wait is made of these, so that Ctrl-C or a close can end it.
pub const SLICE: Duration = Duration::from_millis(20);

/// The exception of `aconn._errors` for a failure.
#[cold]
pub fn raise(py: Python, error: Error) -> PyErr {
    exception(py, error, false)
}

/// As `raise`, for a wait for delivery. If that may be tried again, its messages must not be.
#[cold]
pub fn raise_of_delivery(py: Python, error: Error) -> PyErr {
    exception(py, error, true)
}

fn exception(py: Python, error: Error, is_of_delivery: bool) -> PyErr {
    let arguments = (error.status.code(), error.message, is_of_delivery);
    let made = py.import("aconn._errors").and_then(|it| it.call_method1("error_for", arguments));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

/// For an error in the JSON that was made of a handle's keywords.
pub fn refuse_keywords(py: Python, error: Error) -> PyErr {
    raise(py, aconn_base::config::without_place(error))
}

/// None is no limit.
pub fn deadline(seconds: Option<f64>) -> PyResult<Deadline> {
    match seconds {
        None => Ok(Deadline::after(Duration::MAX)),
        Some(seconds) if seconds >= 0.0 => {
            Ok(Deadline::after(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)))
        }
        Some(seconds) => {
            Err(PyValueError::new_err(format!("timeout must be None, or 0 seconds or more, not {seconds}")))
        }
    }
}

/// Runs a create, which cannot be interrupted, on a thread. After Ctrl-C, that thread closes what it has made.
pub fn create<T: Send + 'static>(py: Python, make: impl FnOnce() -> Result<T, Error> + Send + 'static) -> PyResult<T> {
    let (sender, mut receiver) = mpsc::sync_channel(0);
    let creating =
        std::thread::Builder::new()
            .name("aconn-create".to_owned())
            .spawn(move || _ = sender.send(make()))
            .map_err(|error| raise(py, Status::DriverRefused.because(format!("cannot start a thread: {error}"))))?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SLICE)) {
            Ok(made) => {
                _ = creating.join();
                return made.map_err(|error| raise(py, error));
            }
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => return Err(raise(py, Status::Panic.because("a bug was contained"))),
        }
    }
}

pub struct Handle<T, M> {
    core: Mutex<Option<T>>,
    report: OnceLock<Arc<Report<M>>>,
    /// Set before the lock is taken, so that a thread which waits in slices gives way.
    is_closed: AtomicBool,
    born_in: u32,
}

impl<T: Send, M: Meters> Handle<T, M> {
    pub fn new() -> Self {
        Self { core: Mutex::new(None), report: OnceLock::new(), is_closed: true.into(), born_in: fork_generation() }
    }

    pub fn adopt(&self, py: Python, report: Arc<Report<M>>, core: T) -> PyResult<()> {
        if self.is_forked() || self.report.set(report).is_err() {
            py.detach(|| drop(core));
            return Err(raise(py, Status::InvalidState.because("a handle is opened only once")));
        }
        *self.lock_unchecked(py) = Some(core);
        self.is_closed.store(false, Release);
        Ok(())
    }

    pub fn is_forked(&self) -> bool {
        self.born_in != fork_generation()
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.is_closed.load(Acquire)
    }

    #[inline]
    fn lock_unchecked(&self, py: Python) -> MutexGuard<'_, Option<T>> {
        self.core.lock_py_attached(py).unwrap_or_else(|poisoned| {
            self.is_closed.store(true, Release);
            poisoned.into_inner()
        })
    }

    /// `call` must run no Python code, which might use this handle again.
    #[inline]
    pub fn with<R>(&self, py: Python, call: impl FnOnce(&mut T) -> R) -> PyResult<R> {
        // A thread that the child lacks may hold the lock.
        if self.is_forked() {
            return Err(self.refusal(py));
        }
        let result = self.lock_unchecked(py).as_mut().filter(|_| !self.is_closed()).map(call);
        result.ok_or_else(|| self.refusal(py))
    }

    /// As `with`, but None if another thread is using the handle.
    pub fn with_if_free<R>(&self, py: Python, call: impl FnOnce(&mut T) -> R) -> PyResult<Option<R>> {
        let is_in_use = !self.is_forked() && matches!(self.core.try_lock(), Err(TryLockError::WouldBlock));
        if is_in_use { Ok(None) } else { self.with(py, call).map(Some) }
    }

    pub fn has_panicked(&self) -> bool {
        self.core.is_poisoned()
    }

    #[cold]
    pub fn refusal(&self, py: Python) -> PyErr {
        raise(py, self.cause_of_refusal())
    }

    /// Why a handle that is closed, or is the parent's, cannot be used.
    #[cold]
    pub fn cause_of_refusal(&self) -> Error {
        let cause = match self.is_forked() {
            true => "this handle belongs to the parent process: open another after fork()".to_owned(),
            false => format!("the {} is closed", M::KIND),
        };
        Status::InvalidState.because(cause)
    }

    /// Repeats `call`, without the interpreter and with a slice of the time, until its status is not one to retry.
    pub fn wait(
        &self,
        py: Python,
        deadline: Deadline,
        call: impl Fn(&mut T, Duration) -> Result<(), Status> + Sync,
    ) -> PyResult<Result<(), Status>> {
        loop {
            let slice = deadline.remaining().min(SLICE);
            let outcome = self.with(py, |core| py.detach(|| call(core, slice)))?;
            if !outcome.is_err_and(Status::is_retry) || deadline.has_passed() {
                return Ok(outcome);
            }
            py.check_signals()?;
            // The lock is not fair, and another thread may be waiting for it.
            py.detach(|| std::thread::sleep(Duration::from_micros(1)));
        }
    }

    #[cold]
    pub fn failure(&self, py: Python, status: Status) -> PyErr {
        raise(py, self.cause_of(status))
    }

    #[cold]
    pub fn cause_of(&self, status: Status) -> Error {
        status.because(self.report.get().map(|report| report.last_error()).unwrap_or_default())
    }

    /// None if it has been closed before, or is the parent's.
    pub fn take(&self, py: Python) -> Option<T> {
        self.is_closed.store(true, Release);
        if self.is_forked() { None } else { self.lock_unchecked(py).take() }
    }

    pub fn metrics<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (metrics, values) =
            (PyDict::new(py), self.report.get().into_iter().flat_map(|report| report.meters.values()));
        M::NAMES.iter().zip(values).try_for_each(|(name, value)| metrics.set_item(name, value))?;
        Ok(metrics)
    }
}

impl<T, M> Drop for Handle<T, M> {
    /// Closing it in a child would close the parent's client, which shares its memory.
    fn drop(&mut self) {
        if self.born_in != fork_generation() {
            std::mem::forget(std::mem::take(&mut self.core));
        }
    }
}
