//! A shared Archive with short segments, and recordings in which a message's number gives its position.

pub use std::ops::Range;
pub use support::abi::{Sink, Source, connected_sink, recorder, sink, source, try_sink, try_source};
pub use support::*;

/// The stream bytes of a message from `Sink::send`.
pub const FRAME: i64 = support::streams::FRAME as i64;
/// A term is as long, so a replay runs at most a segment ahead of its reader.
pub const SEGMENT: i64 = 64 * 1024;
pub const PER_SEGMENT: u64 = (SEGMENT / FRAME) as u64;
/// The messages in each recording of `record_series`.
pub const PER_RECORDING: u64 = 4 * PER_SEGMENT;
pub const SHORT_IPC: &str = "aeron:ipc?term-length=64k";
pub const SHORT_SEGMENTS: &str = "-Daeron.archive.segment.file.length=64k";
/// A timeout that no test lives to see, so that it cannot be what ends a wait.
pub const NEVER_MILLIS: u64 = 600_000;
pub const ARCHIVE_MODES: [&str; 2] = ["ARCHIVE", "CATCH_UP"];

pub static SHARED: SharedArchive = SharedArchive::new(&[SHORT_SEGMENTS]);

/// Runs `test` on a site with the C driver, and then on one with the Java driver.
pub fn on_each_driver(c_settings: Value, java_properties: &[&str], test: impl Fn(&Site)) {
    for is_java in [false, true] {
        let site = Site::new();
        let _driver = if is_java { site.java_driver(java_properties) } else { site.c_driver(c_settings.clone()) };
        test(&site);
    }
}

pub fn short_udp() -> String {
    udp() + "|term-length=64k"
}

/// Makes one stopped recording.
#[track_caller]
pub fn record(stream: &Value, numbers: Range<u64>) -> Recording {
    let mut sink = recorder(stream);
    sink.send_and_flush(numbers);
    sink.close().unwrap();
    Operator::of(stream).await_stopped()
}

/// Stopped recordings of four segments each, numbered on from 0.
pub fn record_series<const N: usize>(stream: &Value) -> [Recording; N] {
    std::array::from_fn(|index| record(stream, index as u64 * PER_RECORDING..(index as u64 + 1) * PER_RECORDING))
}

/// For a source of every recording, which never gives up for lack of an answer.
pub fn reading_all(stream: &Value, mode: &str) -> Value {
    with(stream, json!({"mode": mode, "recordings": "ALL", "archive": {"timeoutMillis": NEVER_MILLIS}}))
}

/// What a source is to do about missing data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum OnMissing {
    Fail,
    Skip,
}

impl OnMissing {
    pub fn apply(self, config: &Value) -> Value {
        if self == Self::Skip { with(config, json!({"skipMissing": true})) } else { config.clone() }
    }
}

/// Makes two tests of each function that takes an `OnMissing`.
macro_rules! failing_and_skipping {
    ($($name:ident)*) => {$(
        mod $name {
            #[test]
            fn by_default() {
                super::$name(super::OnMissing::Fail);
            }

            #[test]
            fn with_skip_missing() {
                super::$name(super::OnMissing::Skip);
            }
        }
    )*};
}
pub(crate) use failing_and_skipping;

#[track_caller]
pub fn refusal(config: &Value, status: Status) -> String {
    let refusal = try_source(config).err().expect("create should fail");
    assert_eq!(refusal.status, status, "{}", refusal.message);
    refusal.message
}

/// Sends one message at a time, from `next` on, until one arrives live. Gives the number after it.
#[track_caller]
pub fn go_live(source: &mut Source, sink: &mut Sink, seen: &mut Vec<Seen>, mut next: u64) -> u64 {
    wait_for("a live message", || {
        sink.send(next..next + 1);
        read_through(source, seen, next);
        next += 1;
        (seen.last().unwrap().flags & ACONN_FLAG_REPLAYED == 0).then_some(next)
    })
}
