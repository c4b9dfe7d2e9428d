//! Producers in this process and in others, and what they leave in the Archive.

pub use std::ops::RangeInclusive;
pub use support::*;

use std::io::Write;
use std::process::{Command, Stdio};

/// A term is as long.
pub const SEGMENT: i64 = 64 * 1024;
/// The messages from `offer` that fill a segment.
pub const PER_SEGMENT: i64 = SEGMENT / 64;
pub const SHORT_IPC: &str = "aeron:ipc?term-length=64k";
pub const SHORT_SEGMENTS: &str = "-Daeron.archive.segment.file.length=64k";

pub static SHARED: SharedArchive = SharedArchive::new(&[SHORT_SEGMENTS]);

pub fn named(stream: &Value, id: &str) -> Value {
    roomy(&with(stream, json!({"record": true, "producerId": id})))
}

pub fn producing(stream: &Value) -> Value {
    named(stream, "engine")
}

#[track_caller]
pub fn producer(stream: &Value) -> Sink {
    sink(&producing(stream))
}

pub fn payload(value: i64) -> String {
    format!("message {value}")
}

/// Returns the position past the last.
#[track_caller]
pub fn offer(sink: &mut Sink, values: RangeInclusive<i64>) -> i64 {
    let mut position = 0;
    for value in values {
        let offered = sink.offer_value(payload(value).as_bytes(), value);
        position = offered.unwrap_or_else(|status| panic!("{value}: {status:?}: {}", sink.report().last_error())).0;
    }
    position
}

#[track_caller]
pub fn flush(sink: &mut Sink) {
    assert_eq!(sink.flush(PATIENCE), Ok(()), "{}", sink.report().last_error());
}

/// One whole life. Returns its resume value.
#[track_caller]
pub fn live(config: &Value, values: RangeInclusive<i64>) -> Option<i64> {
    let mut sink = sink(config);
    offer(&mut sink, values);
    flush(&mut sink);
    let resume = sink.resume_value();
    sink.close().unwrap();
    resume
}

/// The resume value of a life that sends nothing.
#[track_caller]
pub fn resume_value(stream: &Value) -> Option<i64> {
    producer(stream).resume_value()
}

#[track_caller]
pub fn assert_refused(config: &Value, status: Status, mentions: &[&str]) {
    let error = try_sink(config).err().expect("create should fail");
    assert_eq!(error.status, status, "{error}");
    assert_mentions(&error.message, mentions);
}

#[track_caller]
pub fn await_failure(sink: &mut Sink) -> Status {
    wait_for("the sink to finish", || sink.await_connected(Duration::ZERO).err().filter(|status| status.is_final()))
}

/// The values of all that is recorded, once every recording has stopped. Each payload is checked.
#[track_caller]
pub fn output(stream: &Value) -> Vec<i64> {
    Operator::of(stream).await_stopped();
    let seen = read_to(&mut source(&archived(stream, json!({"recordings": "ALL"}))), ACONN_EVENT_REPLAY_ENDED);
    messages(&seen).for_each(|seen| assert_eq!(seen.payload, payload(seen.value).as_bytes()));
    messages(&seen).map(|seen| seen.value).collect()
}

#[track_caller]
pub fn assert_output(stream: &Value, expected: RangeInclusive<i64>) {
    let found = output(stream);
    let first_wrong = found.iter().zip(expected.clone()).find(|(found, expected)| **found != *expected);
    assert_eq!((first_wrong, found.len()), (None, expected.count()));
}

/// Returns once it has stopped.
pub fn pause(process: &Process) {
    process.signal(libc::SIGSTOP);
    let mut status = 0;
    // SAFETY: the id is that of our own child, and this only waits for it to stop.
    assert!(unsafe { libc::waitpid(process.0.id() as i32, &raw mut status, libc::WUNTRACED) } > 0);
}

/// The same producer in a process of its own, where a line's number is its value.
pub struct Child(pub Process);

impl Child {
    pub fn start(stream: &Value) -> Self {
        let mut command = Command::new(aconn_path());
        command.args(["pub", "--producer-id", "engine", "--offer-timeout-nanos", "60e9"]);
        command.args(["--close-timeout-millis", "60000", "--stream-id", &stream["streamId"].to_string()]);
        command.args(["--channel", stream["channel"].as_str().unwrap()]);
        command.args(["--aeron-directory-name", stream["aeronDirectoryName"].as_str().unwrap()]);
        Self(Process::spawn(command.stdin(Stdio::piped()).stderr(Stdio::piped())))
    }

    /// Returns when all but a pipe's worth has been read.
    pub fn feed(&mut self, values: RangeInclusive<i64>) {
        let lines = String::from_iter(values.map(|value| payload(value) + "\n"));
        self.0.0.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
    }

    /// Ends its input. Gives its exit code and its standard error.
    pub fn end(mut self) -> (Option<i32>, String) {
        self.0.0.stdin = None;
        (self.0.wait().code(), std::io::read_to_string(self.0.0.stderr.take().unwrap()).unwrap())
    }
}
