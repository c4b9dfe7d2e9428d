//! One Archive for all the tests that do it no harm, and short ways to record and replay.

pub use aconn_base::error::Error;
pub use std::ops::Range;
pub use support::*;

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Small terms, so that a few thousand messages cross many term ends and fill any window.
pub const SMALL_IPC: &str = "aeron:ipc?term-length=256k";

static SHARED: SharedArchive = SharedArchive::new(&[]);

pub fn stream(channel: &str) -> Value {
    SHARED.stream(channel)
}

pub fn small_udp() -> String {
    udp() + "|term-length=256k"
}

/// The `archive` object that reaches the shared Archive over UDP.
pub fn udp_control() -> Value {
    SHARED.udp_control()
}

pub fn recorder(stream: &Value) -> Sink {
    sink(&with(stream, json!({"record": true})))
}

#[track_caller]
pub fn send_recorded(sink: &mut Sink, numbers: Range<u64>) {
    send(sink, numbers);
    assert_eq!(sink.flush(PATIENCE), Ok(()), "{}", sink.report().last_error());
}

/// Makes one stopped recording.
#[track_caller]
pub fn record(stream: &Value, numbers: Range<u64>) -> Recording {
    let mut sink = recorder(stream);
    send_recorded(&mut sink, numbers);
    sink.close().unwrap();
    Operator::of(stream).await_stopped()
}

/// Every event of an ARCHIVE source.
#[track_caller]
pub fn replay(stream: &Value, changes: Value) -> Vec<Seen> {
    read_to(&mut source(&archived(stream, changes)), ACONN_EVENT_REPLAY_ENDED)
}

#[track_caller]
pub fn refusal(config: &Value, status: Status) -> String {
    expect_error(try_source(config).err(), status)
}

#[track_caller]
pub fn expect_error(error: Option<Error>, status: Status) -> String {
    let error = error.expect("create should fail");
    assert_eq!(error.status, status, "{error}");
    error.message
}

/// Runs `body` while `sink` sends from message `first` on. Also gives the number after the last one sent.
pub fn while_publishing<T>(sink: &mut Sink, first: u64, body: impl FnOnce() -> T) -> (T, u64) {
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let publisher = scope.spawn(|| {
            let mut next = first;
            wait_until("the reader to finish", || {
                send(sink, next..next + 5);
                next += 5;
                is_done.load(Relaxed)
            });
            next
        });
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
        is_done.store(true, Relaxed);
        (result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)), publisher.join().unwrap())
    })
}

const CHILD_TASK: &str = "ACONN_TEST_CHILD_TASK";

/// Runs the calling test again in a process of its own, where `child_task` gives `task`.
pub fn this_test_as_child(task: &Value) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
    command.env(CHILD_TASK, task.to_string()).stdout(std::process::Stdio::null());
    command
}

pub fn child_task() -> Option<Value> {
    Some(serde_json::from_str(&std::env::var(CHILD_TASK).ok()?).unwrap())
}
