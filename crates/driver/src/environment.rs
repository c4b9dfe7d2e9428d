//! The `AERON_*` variables of an embedded driver: each applies as in Aeron's own C driver, or a warning says why not.
//!
//! Changing the environment is unsafe among a host's threads, so the code that we link gets a `getenv` of its own.

use aconn_base::config::DriverConfig;
use aconn_base::logging;
use std::ffi::{CStr, c_char};

/// Variables that are ignored, each with the key of `driver` that decides instead. Those keys always have a value, if
/// only the profile's.
const SET_BY_KEY: &[(&str, &str)] = &[
    ("AERON_THREADING_MODE", "threadingMode"),
    ("AERON_SHARED_IDLE_STRATEGY", "idleStrategy"),
    ("AERON_SHAREDNETWORK_IDLE_STRATEGY", "idleStrategy"),
    ("AERON_SENDER_IDLE_STRATEGY", "idleStrategy"),
    ("AERON_RECEIVER_IDLE_STRATEGY", "idleStrategy"),
    ("AERON_TERM_BUFFER_LENGTH", "termBufferLength"),
    ("AERON_IPC_TERM_BUFFER_LENGTH", "ipcTermBufferLength"),
    ("AERON_MTU_LENGTH", "mtuLength"),
    ("AERON_IPC_MTU_LENGTH", "ipcMtuLength"),
    ("AERON_SOCKET_SO_RCVBUF", "socketBufferLength"),
    ("AERON_RCV_INITIAL_WINDOW_LENGTH", "receiverWindowLength"),
    ("AERON_SENDER_IO_VECTOR_CAPACITY", "messagesPerSend"),
    ("AERON_RECEIVER_IO_VECTOR_CAPACITY", "messagesPerSend"),
    ("AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND", "messagesPerSend"),
    ("AERON_PUBLICATION_LINGER_TIMEOUT", "lingerMillis"),
    ("AERON_COUNTERS_BUFFER_LENGTH", "maxCounters"),
];

/// Variables that are ignored, since the library decides these settings.
const FIXED: &[&str] = &[
    "AERON_DIR_DELETE_ON_START",
    "AERON_DIR_DELETE_ON_SHUTDOWN",
    "AERON_DIR_WARN_IF_EXISTS",
    "AERON_TERM_BUFFER_SPARSE_FILE",
    "AERON_PERFORM_STORAGE_CHECKS",
    "AERON_LOW_FILE_STORE_WARNING_THRESHOLD",
    "AERON_TIMER_INTERVAL",
    "AERON_CONDUCTOR_IDLE_STRATEGY",
    "AERON_DRIVER_NATIVE_RESOURCE_AGENT_IDLE_STRATEGY",
    "AERON_UDP_CHANNEL_TRANSPORT_BINDINGS_MEDIA",
];

const EVENT_LOG_FILE: &str = "AERON_EVENT_LOG_FILENAME";

enum Ignored {
    SetByKey(&'static str),
    Fixed,
    Affinity,
    EventLogFile,
}

/// Why a variable is ignored whatever the configuration, if it is. `getenv` hides such a variable from the driver.
fn always_ignored(name: &str) -> Option<Ignored> {
    let setting = name.strip_prefix("AERON_").and(name.strip_suffix("_INIT_ARGS").or(Some(name)))?;
    match SET_BY_KEY.iter().find(|(variable, _)| *variable == setting) {
        Some((_, key)) => Some(Ignored::SetByKey(key)),
        None if FIXED.contains(&setting) => Some(Ignored::Fixed),
        None if name.contains("_AFFINITY") => Some(Ignored::Affinity),
        None => name.starts_with("AERON_EVENT_LOG_FILE").then_some(Ignored::EventLogFile),
    }
}

fn overridden(name: &str, config: &DriverConfig) -> Option<Ignored> {
    match name {
        "AERON_CLIENT_LIVENESS_TIMEOUT" | "AERON_PUBLICATION_UNBLOCK_TIMEOUT" => {
            config.client_liveness_millis.map(|_| Ignored::SetByKey("clientLivenessMillis"))
        }
        "AERON_IMAGE_LIVENESS_TIMEOUT" => {
            config.image_liveness_millis.map(|_| Ignored::SetByKey("imageLivenessMillis"))
        }
        _ => None,
    }
}

/// Logs what becomes of each variable that is set.
pub(super) fn announce(config: &DriverConfig) {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut names: Vec<_> = names.filter(|name| name.starts_with("AERON_") && name != "AERON_DIR").collect();
    names.sort();
    for name in names {
        let advice = match always_ignored(&name).or_else(|| overridden(&name, config)) {
            None => {
                logging::info(format_args!("the embedded driver is given {name}"));
                continue;
            }
            Some(Ignored::SetByKey(key)) => &format!("set driver.{key} instead"),
            Some(Ignored::Fixed) => "the library decides that. To choose, run Aeron's own driver",
            Some(Ignored::Affinity) => "set driver.conductorCpu, senderCpu or receiverCpu instead",
            Some(Ignored::EventLogFile) => "events go to the library's log",
        };
        logging::warn(format_args!("the embedded driver ignores {name}: {advice}"));
    }
}

// A hidden symbol is not exported, so the host and its other libraries keep the C library's `getenv`.
#[cfg(not(miri))]
std::arch::global_asm!(".hidden getenv");

/// # Safety
/// As the C library's: `name` is terminated, and no thread is changing the environment.
#[cfg_attr(not(miri), unsafe(no_mangle))]
unsafe extern "C" fn getenv(name: *const c_char) -> *const c_char {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) };
    match name.to_str() {
        // The event log prints a banner past the print handler: to this file, or else to standard output. It exits if
        // the file cannot be opened. It never rolls the file over, since the variable for that is hidden.
        Ok(EVENT_LOG_FILE) => c"/dev/null".as_ptr(),
        Ok(name) if always_ignored(name).is_some() => std::ptr::null(),
        // SAFETY: the caller's promise.
        _ => unsafe { value_of(name.to_bytes()) }.map_or(std::ptr::null(), |value| value.as_ptr().cast()),
    }
}

/// The value of an environment variable, with its terminator. `secure_getenv` would not do: it gives nothing to a host
/// that has file capabilities.
///
/// # Safety
/// No thread is changing the environment.
unsafe fn value_of(name: &[u8]) -> Option<&'static [u8]> {
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    // SAFETY: `environ` is NULL, or a list of terminated strings that ends with NULL.
    unsafe {
        let list = Some(environ).filter(|list| !list.is_null())?;
        let mut entries = (0..).map(|index| *list.add(index)).take_while(|entry| !entry.is_null());
        entries.find_map(|entry| CStr::from_ptr(entry).to_bytes_with_nul().strip_prefix(name)?.strip_prefix(b"="))
    }
}
