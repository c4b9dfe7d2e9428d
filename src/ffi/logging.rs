//! Where the library's log goes.

use crate::error::{ACONN_INVALID_ARGUMENT, ACONN_OK};
use crate::report::printable;
use log::{Level, LevelFilter, Log, Metadata, Record};
use std::ffi::{CString, c_char, c_void};
use std::io::Write;
use std::sync::{Once, PoisonError, RwLock};

/// As `max_level`: nothing is logged.
pub const ACONN_LOG_OFF: i32 = 0;
/// A handle is finished for good.
pub const ACONN_LOG_ERROR: i32 = 1;
/// Something was dropped, lost or disconnected. Rate-limited.
pub const ACONN_LOG_WARN: i32 = 2;
/// A handle has reconnected.
pub const ACONN_LOG_INFO: i32 = 3;
/// Detail for diagnosis.
pub const ACONN_LOG_DEBUG: i32 = 4;

const _: () = assert!(Level::Error as i32 == ACONN_LOG_ERROR && Level::Debug as i32 == ACONN_LOG_DEBUG);

type Destination = Box<dyn Fn(i32, &str) + Send + Sync>;

/// Read-locked during each call, so that replacing it waits for those under way.
static DESTINATION: RwLock<Option<Destination>> = RwLock::new(None);

struct Logger;

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let text = printable(&record.args().to_string());
        match &*DESTINATION.read().unwrap_or_else(PoisonError::into_inner) {
            Some(destination) => destination(record.level() as i32, &text),
            None => _ = std::io::stderr().write_all(format!("aconn {}: {text}\n", record.level()).as_bytes()),
        }
    }

    fn flush(&self) {}
}

/// Sends warnings to stderr, unless a destination has been set.
pub fn install() {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| _ = log::set_logger(&Logger).map(|()| log::set_max_level(LevelFilter::Warn)));
}

/// None is stderr. The text has no control characters.
pub fn set_destination(destination: Option<Destination>, max_level: i32) {
    install();
    *DESTINATION.write().unwrap_or_else(PoisonError::into_inner) = destination;
    log::set_max_level(LevelFilter::iter().nth(max_level as usize).unwrap_or(LevelFilter::Debug));
}

/// Sends the process's log lines, up to `max_level` (ACONN_LOG_*), to `handler`. NULL goes back to stderr.
///
/// The handler may run on the library's threads, on several at once. It must not call `aconn_*`. Its text is one line
/// of UTF-8, lent for the call. Once this function returns, the previous handler is not running and never will again.
/// Any thread. Returns ACONN_OK, or ACONN_INVALID_ARGUMENT for a negative level.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_set_log_handler(
    handler: Option<unsafe extern "C" fn(context: *mut c_void, level: i32, text: *const c_char)>,
    context: *mut c_void,
    max_level: i32,
) -> i32 {
    if max_level < ACONN_LOG_OFF {
        return ACONN_INVALID_ARGUMENT;
    }
    let context = context.expose_provenance();
    let destination = handler.map(|handler| -> Destination {
        Box::new(move |level, text| {
            let text = CString::new(text).unwrap_or_default();
            // SAFETY: the host gave this handler for this context, to be called from any thread.
            unsafe { handler(std::ptr::with_exposed_provenance_mut(context), level, text.as_ptr()) }
        })
    });
    set_destination(destination, max_level);
    ACONN_OK
}
