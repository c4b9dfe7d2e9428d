//! Text to and from Aeron's C code.

use super::sys;
use crate::error::{Error, Result, Status};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::{Mutex, MutexGuard, Once};

type PrintHandler = unsafe extern "C" fn(*const c_char, u64, *mut c_void, *const c_char, *mut c_void) -> c_int;

// Declared here because a va_list, which is passed as a pointer, has another Rust type on each architecture.
#[allow(clashing_extern_declarations)]
unsafe extern "C" {
    fn aeron_set_fprintf_handler(handler: PrintHandler) -> Option<PrintHandler>;
    fn vsnprintf(text: *mut c_char, capacity: usize, format: *const c_char, arguments: *mut c_void) -> c_int;
}

unsafe extern "C" fn print(
    _: *const c_char,
    _: u64,
    _: *mut c_void,
    format: *const c_char,
    list: *mut c_void,
) -> c_int {
    let mut text = [0; 1024];
    // SAFETY: Aeron passes a format with its arguments, and vsnprintf terminates what it writes.
    let (length, text) = unsafe { (vsnprintf(text.as_mut_ptr(), text.len(), format, list), copy(text.as_ptr())) };
    log::warn!("Aeron: {}", text.trim());
    length
}

/// Held while a context is created, which uses statics in Aeron.
pub(super) fn context_lock() -> MutexGuard<'static, ()> {
    static CREATING: crate::os::PerProcess<Mutex<()>> = crate::os::PerProcess::new();
    static ROUTED: Once = Once::new();
    // SAFETY: no Aeron code has run yet, since all of it starts from a context.
    ROUTED.call_once(|| _ = unsafe { aeron_set_fprintf_handler(print) });
    crate::report::lock(CREATING.get())
}

/// # Safety
/// `text` is NULL or a terminated string.
pub(super) unsafe fn copy(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    if text.is_null() { String::new() } else { unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned() }
}

pub(super) fn terminated(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|_| crate::config::invalid("a name or path holds a NUL character"))
}

/// This thread's last Aeron error.
pub(super) fn last_error() -> String {
    // SAFETY: aeron_errmsg returns this thread's terminated buffer.
    readable(&unsafe { copy(sys::aeron_errmsg()) })
}

/// Turns a negative result into an error that says what was being done.
pub(super) fn checked(result: c_int, status: Status, doing: impl std::fmt::Display) -> Result<c_int> {
    if result < 0 { Err(refusal(status, doing, &last_error())) } else { Ok(result) }
}

pub(super) fn refusal(status: Status, doing: impl std::fmt::Display, cause: &str) -> Error {
    const HINTS: &[(&[&str], &str)] = &[
        (&["already in use"], "Stop the program that holds the port, or choose another"),
        (
            &["insufficient usable storage", "insufficient storage", "no space left"],
            "Free or enlarge the file system (Docker: --shm-size), or lower term-length: a stream takes three terms",
        ),
        (&["matching interface"], "Set interface= to an address or subnet of this host"),
        (&["cannot assign requested address"], "A source's endpoint must be an address of this host"),
        (&["unknown host", "unable to resolve", "unresolved"], "Check the host name in the channel"),
    ];
    let lower = cause.to_lowercase();
    match HINTS.iter().find(|(signs, _)| signs.iter().any(|sign| lower.contains(sign))) {
        Some((_, hint)) => status.because(format!("{doing}: {cause}. {hint}")),
        None => status.because(format!("{doing}: {cause}")),
    }
}

/// Aeron's errors are traces, with a `[function, file:line]` on each line. This keeps the words.
pub(super) fn readable(trace: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for line in trace.lines().map(str::trim) {
        let located = line.starts_with('[').then(|| line.split_once(']')).flatten();
        let coded = || line.starts_with('(').then(|| line.split_once(')')).flatten();
        let words = located.or_else(coded).map_or(line, |(_, words)| words).trim();
        let says_nothing = words.is_empty() || words.starts_with("generic error") || words.starts_with("Unknown error");
        if !says_nothing && !parts.contains(&words) {
            parts.push(words);
        }
    }
    parts.join("; ")
}
