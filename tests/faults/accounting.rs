//! Each accepted byte is confirmed, or is counted in `unconfirmed_bytes` and reported once.

use support::streams::*;
use support::*;

#[test]
fn what_was_unread_when_the_driver_died_is_counted_and_reported_once() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let (mut source, mut sink) = pair(&site.external());
    send_short(&mut sink, 0..100);
    read_messages(&mut source, 30);
    poll(&mut source, 0).unwrap();
    crash(&site, driver);

    // The metric needs no call from the host.
    wait_until("the loss to be counted", || sink.metrics().unconfirmed_bytes > 0);
    assert_eq!(sink.metrics().unconfirmed_bytes, 70 * FRAME);
    assert_numbers(&read_to(&mut source, ACONN_EVENT_DISCONNECTED), 30..100);

    let _driver = site.c_driver(json!({}));
    assert_carries(&mut sink, &mut source, 100..110);
    assert_eq!(sink.flush(PATIENCE), Err(Status::DataLost));
    assert_mentions(&sink.report().last_error(), &[&(70 * FRAME).to_string()]);
    assert_eq!(sink.flush(PATIENCE), Ok(()));
    assert_eq!(sink.close(), Ok(()));
}

#[test]
fn what_a_dead_driver_never_sent_is_counted() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let (mut source, mut sink) = pair(&with(&site.external(), json!({"channel": udp()})));
    assert_carries(&mut sink, &mut source, 0..10);
    sink.flush(PATIENCE).unwrap();
    freeze(&driver);
    send_short(&mut sink, 10..60);
    assert_eq!(sink.flush(Duration::ZERO), Err(Status::TimedOut));
    drop(driver);
    assert_eq!(sink.flush(PATIENCE), Err(Status::DataLost));
    assert_eq!(sink.metrics().unconfirmed_bytes, 50 * FRAME);
}

#[test]
fn a_subscriber_that_leaves_early_fails_the_flush() {
    let site = Site::new();
    let (mut source, mut sink) = pair(&site.embedded());
    send_short(&mut sink, 0..100);
    read_messages(&mut source, 40);
    drop(source);
    assert_eq!(sink.flush(PATIENCE), Err(Status::DataLost));
    assert_eq!(sink.metrics().unconfirmed_bytes, 60 * FRAME);
}

#[test]
fn a_subscriber_that_read_everything_may_leave() {
    let site = Site::new();
    let (mut source, mut sink) = pair(&site.embedded());
    assert_carries(&mut sink, &mut source, 0..100);
    drop(source);
    wait_until("the sink to notice", || sink.await_connected(Duration::ZERO).is_err());
    assert_eq!((sink.flush(PATIENCE), sink.metrics().unconfirmed_bytes), (Ok(()), 0));
}

#[test]
fn a_stalled_source_back_pressures_the_sink_and_loses_nothing() {
    let site = Site::new();
    let config = with(&site.embedded(), json!({"channel": "aeron:ipc?term-length=64k"}));
    let (mut stalled, mut keen) = (source(&config), source(&config));
    let mut sink = connected_sink(&with(&config, json!({"offerTimeoutNanos": 50_000_000})));
    let (accepted, status) = (0..100_000)
        .find_map(|number| {
            poll(&mut keen, 10).unwrap();
            sink.offer(&numbered(number, 32)).err().map(|status| (number, status))
        })
        .unwrap();
    let metrics = sink.metrics();
    assert_eq!((status, metrics.dropped_count, metrics.back_pressure_count), (Status::BackPressured, 1, 1));
    assert_eq!(sink.flush(Duration::from_millis(20)), Err(Status::TimedOut));
    assert_numbers(&read_messages(&mut stalled, accepted as usize), 0..accepted);
    assert_eq!(sink.metrics().unconfirmed_bytes, 0);
}
