//! The media driver is killed, stopped, frozen or replaced under open handles.

use support::streams::*;
use support::*;

fn survives(site: &Site, channel: &str, start: impl Fn() -> Process) {
    let mut driver = start();
    let (mut source, mut sink) = pair(&with(&site.external(), json!({"channel": channel})));
    for (round, signal) in (1..).zip([libc::SIGKILL, libc::SIGTERM]) {
        assert_carries(&mut sink, &mut source, 0..100);
        sink.flush(PATIENCE).unwrap();
        driver.signal(signal);
        driver.wait();

        assert_eq!(await_outage(&mut sink), Status::Reconnecting);
        assert_eq!(sink.try_offer(b"refused"), Err(Status::Reconnecting));
        assert_eq!(sink.offer(b"dropped"), Err(Status::Reconnecting));
        assert_mentions(&sink.report().last_error(), &["media driver", site.directory().to_str().unwrap()]);
        let seen = read_to(&mut source, ACONN_EVENT_SESSION_LEFT);
        assert_eq!(notices(&seen), [ACONN_EVENT_DISCONNECTED, ACONN_EVENT_SESSION_LEFT]);
        assert_eq!((seen[0].flags, seen[1].flags), (0, ACONN_FLAG_UNCLEAN));
        assert_eq!(poll(&mut source, 10).unwrap().len(), 0);
        assert_eq!((source.metrics().state, source.metrics().session_count), (ACONN_STATE_RECONNECTING, 0));

        _ = std::fs::remove_dir_all(site.directory());
        driver = start();
        let seen = assert_carries(&mut sink, &mut source, 100..200);
        assert_eq!(notices(&seen), [ACONN_EVENT_RECONNECTED, ACONN_EVENT_SESSION_JOINED]);
        let (sent, received) = (sink.metrics(), source.metrics());
        assert_eq!((sent.reconnect_count, sent.dropped_count, sent.unconfirmed_bytes), (round, round, 0));
        assert_eq!((received.reconnect_count, received.unclean_count), (round, round));
        assert_eq!(received.state, ACONN_STATE_LIVE);
    }
}

#[test]
fn ipc_handles_outlive_the_c_driver() {
    let site = Site::new();
    survives(&site, "aeron:ipc", || site.c_driver(json!({})));
}

#[test]
fn udp_handles_outlive_the_c_driver() {
    let site = Site::new();
    survives(&site, &udp(), || site.c_driver(json!({})));
}

#[test]
fn handles_outlive_the_java_driver() {
    let site = Site::new();
    survives(&site, "aeron:ipc", || site.java_driver(&[]));
}

#[test]
fn a_frozen_driver_is_given_up_and_rejoined_when_it_thaws() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let (mut source, mut sink) = pair(&with(&site.external(), json!({"driverTimeoutMillis": 3000})));
    driver.signal(libc::SIGSTOP);
    assert_eq!(await_outage(&mut sink), Status::Reconnecting);
    read_to(&mut source, ACONN_EVENT_DISCONNECTED);
    driver.signal(libc::SIGCONT);
    read_to(&mut source, ACONN_EVENT_RECONNECTED);
    assert_carries(&mut sink, &mut source, 0..100);
}

#[test]
fn with_reconnect_off_handles_finish_and_close() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let (mut source, mut sink) = pair(&with(&site.external(), json!({"reconnect": false})));
    send_short(&mut sink, 0..10);
    crash(&site, driver);
    assert_eq!(await_outage(&mut sink), Status::DriverLost);
    let _driver = site.c_driver(json!({}));

    assert_eq!(sink.offer(b"late"), Err(Status::DriverLost));
    assert_eq!(sink.flush(PATIENCE), Err(Status::DataLost));
    assert_eq!(sink.flush(PATIENCE), Err(Status::DriverLost));
    assert_eq!((sink.metrics().unconfirmed_bytes, sink.metrics().reconnect_count), (10 * FRAME, 0));
    assert_eq!(sink.close(), Ok(()));

    let (seen, status) = read_to_failure(&mut source);
    assert_numbers(&seen, 0..10);
    assert_eq!(notices(&seen), [ACONN_EVENT_DISCONNECTED, ACONN_EVENT_SESSION_LEFT]);
    assert_eq!((status, source.wait(PATIENCE)), (Status::DriverLost, Err(Status::DriverLost)));
    assert_eq!(source.metrics().state, ACONN_STATE_FAILED);
    assert_mentions(&source.report().last_error(), &["lost the media driver"]);
}

#[test]
fn a_lent_batch_and_an_open_claim_outlast_the_driver() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let (mut source, mut sink) = pair(&site.external());
    let (source_report, sink_report) = (source.report().clone(), sink.report().clone());
    send_short(&mut sink, 0..10);
    let mut events = [Event::default(); 10];
    let lent: Vec<_> = source.receive(&mut events).unwrap().map(|lent| lent.payload).collect();
    let claim = sink.claim(32).unwrap();

    crash(&site, driver);
    let _driver = site.c_driver(json!({}));
    wait_until("both to reconnect", || {
        (source_report.meters.reconnect_count.get(), sink_report.meters.reconnect_count.get()) == (1, 1)
    });
    claim.copy_from_slice(&numbered(10, 32));
    assert_eq!(lent, (0..10).map(|number| numbered(number, 32)).collect::<Vec<_>>());

    assert_eq!(sink.commit(), Err(Status::Reconnecting));
    let seen = assert_carries(&mut sink, &mut source, 10..20);
    assert_eq!((seen[0].kind, seen[0].flags), (ACONN_EVENT_DISCONNECTED, 0));
}

#[test]
fn a_stream_that_starts_over_with_pinned_ids_is_read_from_its_start() {
    let site = Site::new();
    let channel = "aeron:ipc?session-id=7|init-term-id=1|term-id=1|term-offset=0|term-length=1m";
    let mut driver = site.c_driver(json!({}));
    let mut source = source(&site.external());
    // Each driver numbers its logs afresh, so the same steps give the same id.
    for round in 1..=3 {
        wait_until("the source's counters", || {
            let cnc = aconn_shm::Cnc::open(&site.directory()).unwrap();
            cnc.counters_of(SourceMeters::COUNTER_TYPE).count() == SourceMeters::NAMES.len()
        });
        let mut sink = sink(&with(&site.external(), json!({"channel": channel, "reconnect": false})));
        assert_carries(&mut sink, &mut source, round * 100..round * 100 + 50);
        crash(&site, driver);
        driver = site.c_driver(json!({}));
        read_to(&mut source, ACONN_EVENT_RECONNECTED);
    }
}

#[test]
fn an_outage_logs_a_few_lines_however_many_messages_it_drops() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let started = std::time::Instant::now();
    let (mut source, mut sink) = pair(&with(&site.external(), json!({"name": "chatty"})));
    drop(driver);
    await_outage(&mut sink);
    for _ in 0..100_000 {
        assert_eq!(sink.offer(b"dropped"), Err(Status::Reconnecting));
        poll(&mut source, 1).unwrap();
    }
    assert_eq!(sink.metrics().dropped_count, 100_000);
    // Each of the two handles has two things to say, once in five seconds.
    let (lines, periods) = (logged("chatty"), started.elapsed().as_secs() as usize / 5 + 1);
    assert!((2..=4 * periods).contains(&lines.len()), "{lines:#?}");
}

/// A source that rejoins starts where the slowest other subscriber is, which is before where it had got to.
fn is_not_repeated_on_rejoining(has_ended: bool) {
    let site = Site::new();
    let driver = site.c_driver(json!({"clientLivenessMillis": 600_000}));
    let patient = with(&site.external(), json!({"driverTimeoutMillis": 600_000}));
    let _slow = source(&patient);
    let mut source = source(&with(&site.external(), json!({"driverTimeoutMillis": 3000})));
    let mut sink = connected_sink(&with(&patient, json!({"closeTimeoutMillis": 0})));
    let first = assert_carries(&mut sink, &mut source, 0..100);
    let _still_open = (!has_ended).then_some(sink);
    // A create is answered after the close that came before it.
    let mut next = self::sink(&patient);

    driver.signal(libc::SIGSTOP);
    read_to(&mut source, ACONN_EVENT_DISCONNECTED);
    driver.signal(libc::SIGCONT);
    read_to(&mut source, ACONN_EVENT_RECONNECTED);
    let last = first.last().unwrap();
    let joined = read_until(&mut source, |seen| seen.session_id == last.session_id).pop().unwrap();
    assert_eq!((joined.kind, joined.position), (ACONN_EVENT_SESSION_JOINED, last.position));
    assert_carries(&mut next, &mut source, 100..200);
}

#[test]
fn a_session_is_not_repeated_on_rejoining() {
    is_not_repeated_on_rejoining(false);
}

#[test]
fn a_session_that_has_ended_is_not_repeated_on_rejoining() {
    is_not_repeated_on_rejoining(true);
}
