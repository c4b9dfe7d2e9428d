//! Which IPC logs the driver still zeroes. `crates/driver/src/tests/dirty_logs.rs` checks the bytes of those that it does not.

use support::streams::*;
use support::*;

const TERM: usize = 1 << 16;

fn short_terms(base: Value) -> Value {
    with(&base, json!({"channel": "aeron:ipc?term-length=64k"}))
}

/// Passes six terms, and gives whether most of the log still holds messages that were read.
fn stays_dirty(site: &Site, sink: &mut Sink, source: &mut Source) -> bool {
    for _ in 0..6 * TERM / 1024 {
        sink.offer(&[0xff; 992]).unwrap();
        read_messages(source, 1);
    }
    let mut logs = std::fs::read_dir(site.directory().join("publications")).unwrap();
    let log = std::fs::read(logs.next().unwrap().unwrap().path()).unwrap();
    log.iter().filter(|&&byte| byte == 0xff).count() > 2 * TERM
}

#[test]
fn only_an_exclusive_sink_on_our_driver_goes_without() {
    let cases = [
        (json!({}), true),
        (json!({"exclusivePublication": false}), false),
        (json!({"driver": {"zeroIpcLogs": true}}), false),
        (json!({"driver": {"threadingMode": "DEDICATED"}}), true),
    ];
    for (settings, is_dirty) in cases {
        let site = Site::new();
        let mut sink = sink(&with(&short_terms(site.embedded()), settings.clone()));
        let mut source = source(&short_terms(site.embedded()));
        assert_eq!(stays_dirty(&site, &mut sink, &mut source), is_dirty, "{settings}");
    }
    let site = Site::new();
    let _driver = site.java_driver(&[]);
    let (mut source, mut sink) = pair(&short_terms(site.external()));
    assert!(!stays_dirty(&site, &mut sink, &mut source));
}

#[test]
fn an_untethered_reader_brings_the_zeroing_back_and_learns_what_it_missed() {
    let site = Site::new();
    let stream = short_terms(site.embedded());
    let timeouts =
        "untethered-window-limit-timeout=50ms|untethered-linger-timeout=50ms|untethered-resting-timeout=50ms";
    let mut keen = source(&stream);
    let mut sink = connected_sink(&with(&stream, json!({"channel": format!("aeron:ipc?term-length=64k|{timeouts}")})));
    assert!(stays_dirty(&site, &mut sink, &mut keen));

    let mut laggard = source(&with(&stream, json!({"channel": "aeron:ipc?tether=false"})));
    let mut seen = read_to(&mut laggard, ACONN_EVENT_SESSION_JOINED);
    let mut feeder = Feeder::default();
    let mut carry = |count| {
        feeder.feed(&mut sink, count);
        poll(&mut keen, 1000).unwrap();
        feeder.next
    };
    wait_until("the publisher to lap the untethered reader", || carry(50) > 2000);
    wait_until("a message after a gap", || {
        carry(5);
        take(&mut laggard, &mut seen);
        has_message_after_gap(&seen)
    });
    // It may have joined before the last of those that are not numbered.
    seen.retain(|seen| seen.payload != [0xff; 992]);
    count_reported_holes(&seen);
    while !poll(&mut keen, 1000).unwrap().is_empty() {}
    assert!(!stays_dirty(&site, &mut sink, &mut keen));
}
