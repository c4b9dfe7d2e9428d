//! Where the library's log goes.

use aconn_base::error::{ACONN_INVALID_ARGUMENT, ACONN_OK};
use aconn_base::logging::{self, Destination, Level};
use std::ffi::{CString, c_char, c_void};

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

const _: () = assert!(Level::Error as i32 == ACONN_LOG_ERROR && Level::Info as i32 == ACONN_LOG_INFO);

/// Rust's own hook would write to stderr from the thread that panics, which may be the host's.
#[cfg(not(miri))]
#[used]
#[unsafe(link_section = ".init_array")]
static LOG_PANICS: extern "C" fn() = {
    fn object_of(address: *const c_void) -> Option<*mut c_void> {
        // SAFETY: zeroes are a valid Dl_info, and dladdr takes any address.
        unsafe {
            let mut facts = std::mem::zeroed::<libc::Dl_info>();
            (libc::dladdr(address, &raw mut facts) != 0).then_some(facts.dli_fbase)
        }
    }
    extern "C" fn log_panics() {
        // SAFETY: it only reads the process's auxiliary vector.
        let program = unsafe { libc::getauxval(libc::AT_ENTRY) } as *const c_void;
        // The shared library has a hook to itself. The tool and the tests share theirs with this crate.
        if object_of(log_panics as *const c_void) != object_of(program) {
            std::panic::set_hook(Box::new(|panic| logging::error(format_args!("{panic}"))));
        }
    }
    log_panics
};

/// None is stderr. The text has no control characters.
pub(super) fn set_destination(destination: Option<Destination>, max_level: i32) {
    let levels = [Level::Info, Level::Warn, Level::Error];
    logging::set_destination(destination, levels.into_iter().find(|&level| level as i32 <= max_level));
}

/// Sends the process's log lines, up to `max_level` (ACONN_LOG_*), to `handler`. NULL goes back to stderr.
///
/// The handler runs on a thread of the library's, a line at a time. While it is slow, lines are queued; those that do
/// not fit are dropped, and a later line counts them. It must not call `aconn_*`. Its text is one line of UTF-8, lent
/// for the call. Once this function returns, the previous handler is not running and never will again.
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
            unsafe { handler(std::ptr::with_exposed_provenance_mut(context), level as i32, text.as_ptr()) }
        })
    });
    set_destination(destination, max_level);
    ACONN_OK
}
