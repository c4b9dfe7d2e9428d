//! Text to and from the driver's C code.

use super::sys;
use aconn_base::error::Result;
use aconn_base::logging;
use std::ffi::{CStr, CString, c_char, c_int, c_void};

type PrintHandler = unsafe extern "C" fn(*const c_char, u64, *mut c_void, *const c_char, *mut c_void) -> c_int;

// Declared here because a va_list, which is passed as a pointer, has another Rust type on each architecture.
#[allow(clashing_extern_declarations)]
unsafe extern "C" {
    fn aeron_set_fprintf_handler(handler: PrintHandler) -> Option<PrintHandler>;
    fn vsnprintf(text: *mut c_char, capacity: usize, format: *const c_char, arguments: *mut c_void) -> c_int;
}

/// Runs as the library is loaded, before any thread can be reading Aeron's pointer to the handler.
#[cfg(not(miri))]
#[used]
#[unsafe(link_section = ".init_array")]
static ROUTE_PRINTS: extern "C" fn() = {
    extern "C" fn route_prints() {
        // SAFETY: no Aeron code has run yet, and the library is never unloaded.
        unsafe { aeron_set_fprintf_handler(print) };
    }
    route_prints
};

/// All that the driver prints, to whichever stream, goes to the log.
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
    if !text.trim().is_empty() {
        logging::warn(format_args!("Aeron: {}", text.trim()));
    }
    length
}

/// # Safety
/// `text` is a terminated string.
pub(super) unsafe fn copy(text: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}

pub(super) fn terminated(text: impl Into<Vec<u8>>) -> Result<CString> {
    CString::new(text).map_err(|_| aconn_base::config::invalid("a name or path holds a NUL character"))
}

/// Makes `words` this thread's last error, and gives the result by which Aeron's functions report one.
pub(super) fn fail(code: c_int, words: &str) -> c_int {
    let words = CString::new(words).unwrap_or_default();
    // SAFETY: the texts are terminated, and the format takes one.
    unsafe { sys::aeron_err_set(code, c"aconn".as_ptr(), c"driver".as_ptr(), 0, c"%s".as_ptr(), words.as_ptr()) };
    -1
}

/// This thread's last error, as a trace.
pub(super) fn last_error() -> String {
    // SAFETY: aeron_errmsg returns this thread's terminated buffer.
    unsafe { copy(sys::aeron_errmsg()) }
}
