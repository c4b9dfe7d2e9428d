//! Keeps SIGTERM fatal in a worker whose handler drains its sinks.

use pyo3::ffi::{PyErr_SetInterruptEx, PyOS_setsig};
use pyo3::prelude::*;
use std::ffi::c_int;

/// How long the main thread has to reach the Python handler, which then stops the alarm.
const GRACE_SECONDS: u32 = 3;

extern "C" fn on_sigterm(signal: c_int) {
    // SAFETY: each of these may be called from a signal handler, on any thread and without the interpreter.
    unsafe {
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
