//! What the integration tests share. Each test has its own driver, directories and ports.

#![allow(
    clippy::new_without_default,
    reason = "a fixture makes directories or starts servers, which no default should"
)]

pub mod abi;
mod aeron_client;
pub mod allocations;
pub mod bare_client;
mod cluster;
mod handles;
pub mod isolation;
pub mod journal;
pub mod lossy_relay;
mod operator;
pub mod publishers;
mod relay_example;
mod remote_archive;
pub mod run;
pub mod sequencer;
mod servers;
mod shared_archive;
pub mod streams;
mod watchdog;

pub use aeron_client::AeronClient;
pub use cluster::*;
pub use handles::*;
pub use operator::*;
pub use relay_example::*;
pub use remote_archive::*;
pub use servers::*;
pub use shared_archive::*;
pub use watchdog::*;

pub use aconn_base::error::Status;
pub use aconn_base::event::*;
pub use aconn_base::metrics::*;
pub use serde_json::{Value, json};
pub use std::time::Duration;

use aeron_connector::logging::{ACONN_LOG_INFO, aconn_set_log_handler};
use std::ffi::{CStr, c_char, c_void};
use std::net::UdpSocket;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Mutex, Once};
use std::time::Instant;

/// How long any one condition may take, on a busy machine. Build with `ACONN_TEST_PATIENCE=5` to see a failure sooner.
pub const PATIENCE: Duration = Duration::from_secs(match option_env!("ACONN_TEST_PATIENCE") {
    None => 60,
    Some(seconds) => match u64::from_str_radix(seconds, 10) {
        Ok(seconds) => seconds,
        Err(_) => panic!("ACONN_TEST_PATIENCE is a number of seconds"),
    },
});

pub const ANY_PORT: &str = "aeron:udp?endpoint=127.0.0.1:0";

#[track_caller]
pub fn wait_for<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = ready() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut is_ready: impl FnMut() -> bool) {
    wait_for(what, || is_ready().then_some(()));
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "{text:?} does not mention all of {parts:?}");
}

/// A free loopback address, with a port below those that the kernel hands out.
pub fn endpoint() -> String {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let candidate = |_| {
        format!(
            "127.0.0.1:{}",
            10_000 + std::process::id() % 100 * 200 + u32::from(NEXT.fetch_add(1, Ordering::Relaxed))
        )
    };
    (0..200).map(candidate).find(|address| UdpSocket::bind(address).is_ok()).expect("a free port")
}

/// The language and the text of each fenced block of a page of the manual.
pub fn blocks(page: &str) -> Vec<(String, String)> {
    let split = |block: &str| block.split_once('\n').map(|(language, text)| (language.to_owned(), text.to_owned()));
    std::fs::read_to_string(root().join(page)).unwrap().split("```").skip(1).step_by(2).filter_map(split).collect()
}

pub fn udp() -> String {
    format!("aeron:udp?endpoint={}", endpoint())
}

/// The library's log lines so far that mention `part`. The first call starts collecting them.
pub fn logged(part: &str) -> Vec<String> {
    static LINES: Mutex<Vec<String>> = Mutex::new(Vec::new());
    static COLLECTING: Once = Once::new();
    unsafe extern "C" fn collect(_: *mut c_void, _level: i32, text: *const c_char) {
        // SAFETY: the text is terminated, and lent for the call.
        let text = unsafe { CStr::from_ptr(text) }.to_string_lossy();
        eprintln!("log: {text}");
        LINES.lock().unwrap().push(text.into_owned());
    }
    // SAFETY: the handler needs no context, and may run on any thread.
    COLLECTING.call_once(|| _ = unsafe { aconn_set_log_handler(Some(collect), std::ptr::null_mut(), ACONN_LOG_INFO) });
    aconn_base::logging::flush();
    LINES.lock().unwrap().iter().filter(|line| line.contains(part)).cloned().collect()
}
