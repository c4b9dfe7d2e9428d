//! Closing at awkward moments.

use std::thread;
use support::streams::*;
use support::*;

const AN_HOUR_MILLIS: u64 = 3_600_000;

/// Fails if `work` waits out one of the hour-long timeouts that these tests set.
fn promptly<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let worker = thread::spawn(work);
    wait_until("a call to return", || worker.is_finished());
    worker.join().unwrap()
}

#[test]
fn close_does_not_wait_for_a_missing_driver() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let config = with(&site.external(), json!({"driverTimeoutMillis": AN_HOUR_MILLIS}));
    let source = source(&config);
    let mut sink = connected_sink(&with(&config, json!({"closeTimeoutMillis": AN_HOUR_MILLIS})));
    send_short(&mut sink, 0..10);
    drop(driver);
    assert_eq!(promptly(|| sink.close()), Err(Status::DataLost));
    promptly(|| drop(source));
}

#[test]
fn close_does_not_wait_for_a_frozen_driver() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let config = with(&site.external(), json!({"driverTimeoutMillis": AN_HOUR_MILLIS}));
    let source = source(&config);
    let mut sink = connected_sink(&with(&config, json!({"closeTimeoutMillis": 100})));
    driver.signal(libc::SIGSTOP);
    send_short(&mut sink, 0..10);
    assert_eq!(promptly(|| sink.close()), Err(Status::DataLost));
    promptly(|| drop(source));
}

#[test]
fn handles_close_in_any_order_with_a_batch_lent_and_a_claim_open() {
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let site = Site::new();
        let driver = site.c_driver(json!({}));
        let mut source = source(&site.external());
        let mut sink = connected_sink(&with(&site.external(), json!({"closeTimeoutMillis": 100})));
        send_short(&mut sink, 0..5);
        read_messages(&mut source, 5);
        sink.claim(32).unwrap().fill(1);
        let (mut source, mut sink, mut driver) = (Some(source), Some(sink), Some(driver));
        // A lent batch counts as unread, and the sink stops looking once the driver is gone.
        let outcome = if order[0] == 0 { Ok(()) } else { Err(Status::DataLost) };
        for step in order {
            match step {
                0 => drop(source.take()),
                1 => assert_eq!(sink.take().unwrap().close(), outcome, "{order:?}"),
                _ => {
                    drop(driver.take());
                    wait_until("the loss to be counted", || {
                        outcome.is_ok() || sink.as_ref().is_none_or(|sink| sink.metrics().unconfirmed_bytes > 0)
                    });
                }
            }
        }
    }
}

#[test]
fn an_embedded_udp_sink_delivers_everything_before_its_driver_stops() {
    let (here, there, channel) = (Site::new(), Site::new(), json!({"channel": udp()}));
    let mut source = source(&with(&there.embedded(), channel.clone()));
    let config = with(&with(&here.embedded(), channel), json!({"closeTimeoutMillis": 60_000}));
    let sender = thread::spawn(move || {
        let mut sink = connected_sink(&config);
        send_short(&mut sink, 0..100_000);
        sink.close()
    });
    let seen = read_to(&mut source, ACONN_EVENT_SESSION_LEFT);
    assert_numbers(&seen, 0..100_000);
    assert_eq!((seen.last().unwrap().flags, sender.join().unwrap()), (0, Ok(())));
}

#[test]
fn close_says_when_a_udp_receiver_is_too_slow_to_drain() {
    let (here, there, channel) = (Site::new(), Site::new(), json!({"channel": udp()}));
    let _stalled = source(&with(&there.embedded(), channel.clone()));
    let mut sink = connected_sink(&with(&with(&here.embedded(), channel), json!({"closeTimeoutMillis": 200})));
    send_short(&mut sink, 0..8000);
    let report = sink.report().clone();
    assert_eq!(promptly(|| sink.close()), Err(Status::DataLost));
    assert!((1..8000 * FRAME).contains(&report.meters.unconfirmed_bytes.get()));
}

#[test]
fn a_driver_that_dies_during_an_archive_connect_ends_the_create() {
    for delay_micros in [0, 300, 1000, 3000, 10_000, 100_000] {
        let site = Site::new();
        let driver = site.c_driver(json!({}));
        let patient = json!({"archive": {"timeoutMillis": AN_HOUR_MILLIS}, "driverTimeoutMillis": 1000});
        let config = with(&site.external(), patient);
        let replaying = with(&config, json!({"mode": "CATCH_UP"}));
        let source = thread::spawn(move || try_source(&replaying).err());
        let sink = thread::spawn(move || try_sink(&with(&config, json!({"record": true}))).err());
        // The delay only chooses the step of the connect that the kill lands in.
        thread::sleep(Duration::from_micros(delay_micros));
        drop(driver);
        for creator in [source, sink] {
            let error = promptly(|| creator.join().unwrap()).unwrap();
            assert_eq!(error.status, Status::DriverLost, "after {delay_micros} µs: {error}");
        }
    }
}

#[test]
fn close_does_not_wait_for_a_frozen_or_missing_archive() {
    let site = Site::new();
    let _driver = site.c_driver(json!({"clientLivenessMillis": 4000}));
    let archive = site.archive(&["--attach"]);
    let config = with(&site.external(), json!({"archive": {"timeoutMillis": AN_HOUR_MILLIS}}));
    let mut early_sink = sink(&with(&config, json!({"record": true, "closeTimeoutMillis": 100})));
    let late_sink = sink(&with(&config, json!({"record": true, "streamId": 5, "closeTimeoutMillis": AN_HOUR_MILLIS})));
    let [early, mut late] = [(); 2].map(|()| source(&with(&config, json!({"mode": "CATCH_UP"}))));

    freeze(&archive);
    send_short(&mut early_sink, 0..10);
    assert_eq!(promptly(|| early_sink.close()), Err(Status::DataLost));
    promptly(|| drop(early));

    read_to(&mut late, ACONN_EVENT_DISCONNECTED);
    promptly(|| drop(late));
    assert_eq!(promptly(|| late_sink.close()), Ok(()));
}
