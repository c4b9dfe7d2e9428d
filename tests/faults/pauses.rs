//! The host stops for longer than the driver's liveness timeout, as in a long collection or under a debugger.

use std::process::{Command, Stdio};
use support::isolation::{in_own_process, rerun, role};
use support::streams::*;
use support::*;

fn impatient() -> Value {
    json!({"clientLivenessMillis": 2000})
}

fn pause_this_process() {
    let script = "kill -STOP $PPID; sleep 4; kill -CONT $PPID";
    assert!(Command::new("sh").args(["-c", script]).status().unwrap().success());
}

fn await_reconnect(sink: &Sink, source: &Source) {
    wait_until("both to reconnect", || sink.metrics().reconnect_count > 0 && source.metrics().reconnect_count > 0);
}

/// Every message accepted around the pause is delivered, or is among the unconfirmed bytes.
fn accounts_for_a_pause(config: &Value) {
    let (mut source, mut sink) = pair(config);
    send_short(&mut sink, 0..100);
    pause_this_process();
    let accepted = 100 + (100..200).take_while(|&number| sink.try_offer(&numbered(number, 32)).is_ok()).count() as u64;
    await_reconnect(&sink, &source);
    sink.await_connected(PATIENCE).unwrap();
    send_short(&mut sink, 1000..1001);

    let seen = read_until(&mut source, |seen| seen.is_message() && seen.number() == 1000);
    let (delivered, notices) = (numbers(&seen).len() as u64 - 1, notices(&seen));
    assert!(notices.contains(&ACONN_EVENT_DISCONNECTED) && notices.contains(&ACONN_EVENT_RECONNECTED), "{notices:?}");
    assert!(numbers(&seen).is_sorted_by(|earlier, later| earlier < later));
    assert!(delivered + sink.metrics().unconfirmed_bytes / FRAME >= accepted, "{delivered} of {accepted}");
    assert_carries(&mut sink, &mut source, 2000..2100);
}

#[test]
fn handles_on_an_external_driver_recover() {
    in_own_process(&[], || {
        let site = Site::new();
        let _driver = site.c_driver(impatient());
        accounts_for_a_pause(&site.external());
    });
}

#[test]
fn handles_on_the_java_driver_recover() {
    in_own_process(&[], || {
        let site = Site::new();
        let _driver = site.java_driver(&["-Daeron.client.liveness.timeout=2s"]);
        accounts_for_a_pause(&site.external());
    });
}

#[test]
fn handles_on_an_embedded_driver_recover() {
    in_own_process(&[], || accounts_for_a_pause(&with(&Site::new().embedded(), json!({"driver": impatient()}))));
}

#[test]
fn a_batch_lent_in_place_is_suspect_and_a_copy_is_not() {
    in_own_process(&[], || {
        let site = Site::new();
        let _driver = site.c_driver(impatient());
        let mut copying = source(&with(&site.external(), json!({"copyPayloads": true})));
        let (mut in_place, mut sink) = pair(&site.external());
        read_to(&mut copying, ACONN_EVENT_SESSION_JOINED);
        send_short(&mut sink, 0..10);
        let (mut events, mut copy_events) = ([Event::default(); 10], [Event::default(); 10]);
        let lent: Vec<_> = in_place.receive(&mut events).unwrap().map(|lent| lent.payload).collect();
        let copies: Vec<_> = copying.receive(&mut copy_events).unwrap().map(|lent| lent.payload).collect();
        let report = sink.report().clone();
        let claim = sink.claim(32).unwrap();

        pause_this_process();
        wait_until("the sink to reconnect", || report.meters.reconnect_count.get() > 0);
        claim.fill(1);
        assert_eq!(std::hint::black_box(lent.concat()).len(), 320);
        assert_eq!(copies, (0..10).map(|number| numbered(number, 32)).collect::<Vec<_>>());
        assert_eq!(sink.commit(), Err(Status::Reconnecting));

        let flags = |source| read_to(source, ACONN_EVENT_DISCONNECTED).pop().unwrap().flags;
        assert_eq!((flags(&mut in_place), flags(&mut copying)), (ACONN_FLAG_BATCH_SUSPECT, 0));
    });
}

#[test]
fn with_reconnect_off_a_pause_finishes_the_handles() {
    in_own_process(&[], || {
        let config = with(&Site::new().embedded(), json!({"driver": impatient(), "reconnect": false}));
        let (mut source, mut sink) = pair(&with(&config, json!({"aeronDirectoryName": null})));
        pause_this_process();
        assert_eq!(await_outage(&mut sink), Status::DriverLost);
        assert_eq!(read_to_failure(&mut source).1, Status::DriverLost);
        assert_eq!(sink.close(), Ok(()));
    });
}

#[test]
fn a_session_that_comes_and_goes_during_a_short_pause_does_not_cost_the_connection() {
    if let Some(config) = role() {
        let seen = read_messages(&mut source(&config), 2);
        assert_eq!(notices(&seen), [ACONN_EVENT_SESSION_JOINED, ACONN_EVENT_GAP]);
        return;
    }
    let site = Site::new();
    let config = with(&site.external(), json!({"reconnect": false}));
    let mut steady = sink(&with(&site.embedded(), json!({"driver": {"clientLivenessMillis": 600_000}})));
    let mut host = Process::spawn(rerun(&[], &config).stdout(Stdio::null()));
    let read_one = |sink: &mut Sink| {
        send_short(sink, 0..1);
        sink.flush(PATIENCE).unwrap();
    };
    read_one(&mut steady);

    freeze(&host);
    connected_sink(&config).close().unwrap();
    wait_until("its log to be deleted", || site.directory().join("publications").read_dir().unwrap().count() == 1);
    host.signal(libc::SIGCONT);
    wait_until("the gap to be counted", || {
        let cnc = aconn_shm::Cnc::open(&site.directory()).unwrap();
        let mut counters = cnc.counters_of(SourceMeters::COUNTER_TYPE);
        counters.any(|counter| counter.label().contains("gap_count") && counter.value() == 1)
    });
    read_one(&mut steady);
    assert!(host.wait().success());
}
