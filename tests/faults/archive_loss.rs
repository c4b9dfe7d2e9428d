//! The Archive goes away under a recording sink and the sources that read from it.

use support::streams::*;
use support::*;

fn record(sink: &mut Sink, numbers: std::ops::Range<u64>) {
    sink.await_connected(PATIENCE).unwrap();
    send(sink, numbers);
    sink.flush(PATIENCE).unwrap();
}

fn resumes_exactly(site: &Site, arguments: &[&str], signal: i32) {
    let mut archive = site.archive(arguments);
    let mut sink = sink(&with(&site.external(), json!({"record": true})));
    // More than a replay can hold unread, so that the rest must come from the next Archive.
    record(&mut sink, 0..30_000);
    let reader = |mode| source(&with(&site.external(), json!({"mode": mode})));
    let mut sources = [reader("ARCHIVE"), reader("CATCH_UP")];
    let mut seen = sources.each_mut().map(|source| read_messages(source, 1000));

    archive.signal(signal);
    archive.wait();
    assert!(await_outage(&mut sink).is_retry());
    assert!(sink.try_offer(b"unrecorded").unwrap_err().is_retry());
    (0..2).for_each(|at| seen[at].extend(read_to(&mut sources[at], ACONN_EVENT_DISCONNECTED)));
    let _archive = site.archive(arguments);
    record(&mut sink, 30_000..31_000);

    seen[0].extend(read_to(&mut sources[0], ACONN_EVENT_REPLAY_ENDED));
    seen[1].extend(read_until(&mut sources[1], |seen| seen.is_message() && seen.number() == 30_999));
    assert_numbers(&seen[0], 0..30_000);
    assert_numbers(&seen[1], 0..31_000);
    for notices in seen.map(|seen| notices(&seen)) {
        assert!(notices.contains(&ACONN_EVENT_RECONNECTED) && !notices.contains(&ACONN_EVENT_GAP), "{notices:?}");
    }
    assert_eq!(sink.metrics().unconfirmed_bytes, 0);
}

#[test]
fn handles_resume_after_the_archive_and_its_driver_are_killed() {
    resumes_exactly(&Site::new(), &[], libc::SIGKILL);
}

#[test]
fn handles_resume_after_the_archive_alone_is_restarted() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    resumes_exactly(&site, &["--attach"], libc::SIGTERM);
}

#[test]
fn what_a_killed_archive_never_recorded_is_counted_and_reconnect_off_finishes() {
    let site = Site::new();
    let _driver = site.c_driver(json!({"clientLivenessMillis": 4000}));
    let archive = site.archive(&["--attach"]);
    let config = with(&site.external(), json!({"reconnect": false}));
    let mut sink = sink(&with(&config, json!({"record": true})));
    record(&mut sink, 0..100);
    let mut source = source(&with(&config, json!({"mode": "CATCH_UP"})));
    assert_numbers(&read_messages(&mut source, 100), 0..100);
    drop(archive);

    // Until the driver times the Archive out, nothing shows that it has gone.
    send_short(&mut sink, 100..110);
    assert_eq!(sink.flush(PATIENCE), Err(Status::DataLost));
    assert_eq!(sink.metrics().unconfirmed_bytes, 10 * FRAME);
    assert_eq!(await_outage(&mut sink), Status::ArchiveFailed);
    assert_eq!(read_to_failure(&mut source).1, Status::ArchiveFailed);
    assert_eq!(sink.close(), Ok(()));
}

#[test]
fn a_checkpoint_covers_what_was_sent_while_a_udp_source_was_down() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let config = with(&site.external(), json!({"channel": udp()}));
    let mut sink = sink(&with(&config, json!({"record": true})));
    let (mut feeder, mut seen, mut checkpoint) = (Feeder::default(), Vec::new(), json!({}));
    for _ in 0..3 {
        feeder.feed(&mut sink, 500);
        let mut source = source(&with(&with(&config, json!({"mode": "CATCH_UP"})), checkpoint));
        wait_until("live messages", || {
            feeder.feed(&mut sink, 5);
            take(&mut source, &mut seen);
            let metrics = source.metrics();
            metrics.received_count > metrics.replayed_count + 100
        });
        checkpoint = seen.last().unwrap().checkpoint();
    }
    assert_numbers(&seen, 0..numbers(&seen).len() as u64);
}
