//! One Archive for all the tests that do it no harm, and short ways to record and replay.

pub use crate::operator::Operator;
pub use crate::support::*;
pub use aeron_connector::aeron::Recording;
pub use aeron_connector::error::Error;
pub use std::ops::Range;

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, mpsc};

pub const ANY_PORT: &str = "aeron:udp?endpoint=127.0.0.1:0";
/// Small terms, so that a few thousand messages cross many term ends and fill any window.
pub const SMALL_IPC: &str = "aeron:ipc?term-length=256k";

struct Shared {
    directory: PathBuf,
    control: String,
}

static RUNNING: Mutex<Option<(Process, Site)>> = Mutex::new(None);

static SHARED: LazyLock<Shared> = LazyLock::new(|| {
    extern "C" fn clean_up() {
        RUNNING.lock().unwrap().take();
    }
    let (ready, shared) = mpsc::channel();
    // A process ends with the thread that started it, so this thread stays.
    std::thread::spawn(move || {
        let (site, control) = (Site::new(), endpoint());
        let limits = ["-Daeron.archive.max.concurrent.recordings=200", "-Daeron.archive.max.concurrent.replays=200"];
        let archive = site.archive(&["--udp", &control, limits[0], limits[1]]);
        let directory = site.directory();
        *RUNNING.lock().unwrap() = Some((archive, site));
        // SAFETY: the hook is a plain function, which lasts as long as the process.
        unsafe { libc::atexit(clean_up) };
        ready.send(Shared { directory, control }).unwrap();
        loop {
            std::thread::park();
        }
    });
    shared.recv().expect("the Archive starts")
});

/// A stream of the shared Archive that no other test uses.
pub fn stream(channel: &str) -> Value {
    static NEXT: AtomicI32 = AtomicI32::new(2000);
    json!({"aeronDirectoryName": SHARED.directory, "channel": channel, "streamId": NEXT.fetch_add(1, Relaxed)})
}

pub fn small_udp() -> String {
    udp() + "|term-length=256k"
}

/// The `archive` object that reaches the shared Archive over UDP.
pub fn udp_control() -> Value {
    json!({"controlRequestChannel": format!("aeron:udp?endpoint={}", SHARED.control), "controlResponseChannel": ANY_PORT})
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

pub fn archived(stream: &Value, changes: Value) -> Value {
    with(&with(stream, json!({"mode": "ARCHIVE", "binaryMode": true})), changes)
}

pub fn catching_up(stream: &Value, changes: Value) -> Value {
    with(&archived(stream, changes), json!({"mode": "CATCH_UP"}))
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

pub fn messages(seen: &[Seen]) -> impl DoubleEndedIterator<Item = &Seen> {
    seen.iter().filter(|seen| seen.is_message())
}

/// Reads on until `seen` holds message `number`.
#[track_caller]
pub fn read_through(source: &mut Source, seen: &mut Vec<Seen>, number: u64) {
    if messages(seen).next_back().is_none_or(|last| last.number() < number) {
        seen.extend(read_until(source, |seen| seen.is_message() && seen.number() >= number));
    }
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
