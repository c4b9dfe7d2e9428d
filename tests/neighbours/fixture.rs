//! Drivers with their default timers, and a measure of how long a publisher is held.

pub use std::time::Instant;
pub use support::streams::*;
pub use support::*;

/// The tests' Java drivers otherwise look at their clients twenty times as often as Aeron's default.
pub const DEFAULT_TIMER: &str = "-Daeron.timer.interval=1s";
pub const SHORT_IPC: &str = "aeron:ipc?term-length=64k";
/// With 64 KiB terms, this many short messages fill a log several times over.
pub const MANY: u64 = 10_000;

/// Runs `test` with the config of a stream: on an embedded driver, on `aconn driver`, and on Aeron's Java driver.
pub fn on_each_driver(test: impl Fn(&Site, &Value)) {
    let site = Site::new();
    test(&site, &site.embedded());
    for is_java in [false, true] {
        let site = Site::new();
        let _driver = if is_java { site.java_driver(&[DEFAULT_TIMER]) } else { site.c_driver(json!({})) };
        test(&site, &site.external());
    }
}

pub fn on(stream: &Value, channel: impl Into<String>) -> Value {
    with(stream, json!({"channel": channel.into()}))
}

pub fn adding(channel: &str, parameter: &str) -> String {
    format!("{channel}{}{parameter}", if channel.contains('?') { '|' } else { '?' })
}

/// The channels of a sink and of its sources: over IPC, over UDP, and for a spy.
pub fn routes() -> [(String, String); 3] {
    let (sent, spied) = (udp(), udp());
    [
        (SHORT_IPC.to_owned(), "aeron:ipc".to_owned()),
        (format!("{sent}|term-length=64k"), sent),
        (format!("{spied}|term-length=64k|ssc=true"), format!("aeron-spy:{spied}")),
    ]
}

/// Has `offer` take each of `numbers`, with `meanwhile` between its attempts. Gives the longest that one took.
pub fn longest_hold(
    numbers: std::ops::Range<u64>,
    mut offer: impl FnMut(&[u8]) -> bool,
    mut meanwhile: impl FnMut(),
) -> Duration {
    let hold = |number| {
        let start = Instant::now();
        wait_until("the publisher to go on", || {
            let is_taken = offer(&numbered(number, 32));
            if !is_taken {
                meanwhile();
            }
            is_taken
        });
        start.elapsed()
    };
    numbers.map(hold).max().unwrap()
}

/// Takes all that `source` has.
pub fn drain(source: &mut Source, seen: &mut Vec<Seen>) {
    while poll(source, 64).map(|events| (events.len(), seen.extend(events))).unwrap().0 > 0 {}
}
