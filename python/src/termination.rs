//! Keeps SIGTERM fatal in a worker whose handler drains its sinks.

use pyo3::ffi::{Py_AddPendingCall, PyErr_SetInterruptEx, PyOS_setsig};
use pyo3::prelude::*;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How long the main thread has to reach the Python handler, which then stops the alarm.
const GRACE_SECONDS: u32 = 3;

/// The last process that opened a sink. Any other has nothing to drain, and ends at once.
static PROCESS_WITH_SINKS: AtomicU32 = AtomicU32::new(0);

pub fn note_sink() {
    PROCESS_WITH_SINKS.store(std::process::id(), Relaxed);
}

extern "C" fn on_sigterm(signal: c_int) {
    // SAFETY: each of these may be called from a signal handler, on any thread and without the interpreter.
    unsafe {
        if PROCESS_WITH_SINKS.load(Relaxed) != std::process::id() {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
            return;
        }
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(GRACE_SECONDS);
        PyErr_SetInterruptEx(signal);
    }
}

/// Call it just after `signal.signal(SIGTERM, ...)`. Python runs that handler only when its main thread comes back from
/// native code, which may be never, while the pool waits for the worker. So SIGALRM ends the process if it takes long.
#[pyfunction]
pub fn limit_wait_for_sigterm_handler() {
    // SAFETY: the handler calls only what is safe in one, and this library is never unloaded.
    unsafe { PyOS_setsig(libc::SIGTERM, on_sigterm) };
}

/// Has the main thread call `function` when it next runs Python code. No other may set a signal's handler.
#[pyfunction]
pub fn call_on_main_thread(function: Py<PyAny>) {
    extern "C" fn call(function: *mut c_void) -> c_int {
        // SAFETY: Python calls this once, with the interpreter, and with the reference that was given up below.
        let function = unsafe { Bound::from_owned_ptr(Python::assume_attached(), function.cast()) };
        function.call0().map_or_else(
            |error| {
                error.restore(function.py());
                -1
            },
            |_| 0,
        )
    }
    // SAFETY: this library is never unloaded. If Python's queue is full, the reference is only leaked.
    unsafe { Py_AddPendingCall(Some(call), function.into_ptr().cast()) };
}
