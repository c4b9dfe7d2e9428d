//! Streams on which an Archive or a Cluster takes its requests.

use crate::fixture::*;
use aconn_base::error::Error;

const MOVED: &str = "-Daeron.archive.local.control.stream.id=77";

fn defaults(site: &Site) -> Value {
    json!({"aeronDirectoryName": site.directory()})
}

#[track_caller]
fn assert_refused(error: Option<Error>, parts: &[&str]) {
    let error = error.expect("create should fail");
    assert_eq!(error.status, Status::InvalidConfig, "{error}");
    assert_mentions(&error.message, &[parts, &["another streamId"]].concat());
}

/// A sink that records, and so has a session with the Archive.
fn try_recorder(site: &Site, request_stream_id: i32) -> Result<Sink, Error> {
    let archive = json!({"controlRequestStreamId": request_stream_id});
    try_sink(&with(&site.external(), json!({"record": true, "archive": archive})))
}

#[test]
fn the_default_stream_and_the_udp_request_stream_are_refused_on_an_archives_driver() {
    let (site, control) = (Site::new(), endpoint());
    let _archive = site.archive(&["--udp", &control]);
    let reason = ["the Archive", "requests on aeron:ipc stream 10"];
    assert_refused(try_source(&defaults(&site)).err(), &reason);
    assert_refused(try_sink(&defaults(&site)).err(), &reason);
    let mut recorder = try_recorder(&site, 10).unwrap();
    assert_refused(try_source(&on(&defaults(&site), "aeron:ipc?tether=false")).err(), &reason);
    let destinations = json!({"channel": "aeron:udp?control-mode=manual", "destinations": ["aeron:ipc"]});
    assert_refused(try_source(&with(&defaults(&site), destinations)).err(), &reason);
    let over_udp = on(&defaults(&site), format!("aeron:udp?endpoint={control}"));
    let _remote = sink(&with(&site.external(), json!({"record": true, "archive": control_at(&control)})));
    assert_refused(try_source(&over_udp).err(), &[&control, "stream 10"]);

    // Neither another channel on stream 10 nor a stream that the Archive records is refused.
    let (mut source, mut sink) = pair(&on(&defaults(&site), udp()));
    assert_carries(&mut sink, &mut source, 0..10);
    assert_carries(&mut recorder, &mut self::source(&site.external()), 0..10);
}

#[test]
fn handles_that_are_running_fail_when_an_archive_comes() {
    on_each_driver(|site, stream| {
        let stream = with(stream, json!({"streamId": 10}));
        // It takes no session of the sink's, so only the Archive could make an offer succeed.
        let mut source = source(&on(&stream, "aeron:ipc?session-id=7"));
        let mut sink = sink(&stream);
        let offering = std::thread::spawn(move || {
            let deadline = Instant::now() + PATIENCE;
            loop {
                match sink.try_offer(b"data") {
                    Err(status) if status.is_retry() && Instant::now() < deadline => std::thread::yield_now(),
                    outcome => return (outcome, sink.report().last_error()),
                }
            }
        });
        let _archive = site.archive(&["--attach"]);
        let (outcome, error) = offering.join().unwrap();
        assert_eq!(outcome, Err(Status::ArchiveFailed), "{error}");
        assert_mentions(&error, &["the Archive", "aeron:ipc stream 10", "another streamId"]);
        assert_eq!(read_to_failure(&mut source).1, Status::ArchiveFailed);
        await_first_duty_cycle(site);
        try_recorder(site, 10).unwrap();
    });
}

/// `Site::archive` returns once the Archive has its counters, and its start can still be repeated after that.
fn await_first_duty_cycle(site: &Site) {
    let cnc = aconn_shm::Cnc::open(&site.directory()).unwrap();
    wait_until("the Archive's first duty cycle", || {
        cnc.counters_of(aconn_shm::counter_type::ARCHIVE_MAX_CYCLE_TIME).any(|longest| longest.value() > 0)
    });
}

#[test]
fn an_archive_starts_though_a_log_on_its_request_stream_goes_before_it_is_mapped() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let mut sink = sink(&defaults(&site));
    for log in std::fs::read_dir(site.directory().join("publications")).unwrap() {
        std::fs::remove_file(log.unwrap().path()).unwrap();
    }
    let _archive = site.archive(&["--attach"]);
    wait_until("the sink to fail", || sink.await_connected(Duration::ZERO) == Err(Status::ArchiveFailed));
    drop(sink);
    await_first_duty_cycle(&site);
    try_recorder(&site, 10).unwrap();
}

#[test]
fn a_source_gets_no_request_from_a_client_that_waits_for_the_archive() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let (mut source, mut sink) = pair(&defaults(&site));
    let impatient = json!({"record": true, "archive": {"timeoutMillis": 500}});
    assert!(try_sink(&with(&site.external(), impatient)).is_err());
    assert_eq!(notices(&assert_carries(&mut sink, &mut source, 0..10)), [0; 0]);
    drop(sink);
    std::thread::scope(|scope| {
        let patient = json!({"record": true, "archive": {"timeoutMillis": PATIENCE.as_millis() as u64}});
        let recorder = scope.spawn(|| try_sink(&with(&site.external(), patient)).map(drop));
        let _archive = site.archive(&["--attach"]);
        let (seen, status) = read_to_failure(&mut source);
        assert_eq!((messages(&seen).count(), status), (0, Status::ArchiveFailed));
        assert_mentions(&source.last_error(), &["the Archive", "aeron:ipc stream 10"]);
        recorder.join().unwrap().unwrap();
    });
}

#[test]
fn a_request_stream_that_is_moved_is_refused_and_leaves_stream_10_to_data() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let (mut early_source, mut early_sink) = pair(&defaults(&site));
    let moved = with(&defaults(&site), json!({"streamId": 77}));
    let mut on_requests = source(&moved);
    let _archive = site.archive(&["--attach", MOVED, "-Daeron.archive.local.control.channel=aeron:ipc"]);
    let mut late_source = source(&defaults(&site));
    assert_eq!(notices(&assert_carries(&mut early_sink, &mut early_source, 0..10)), [0; 0]);
    assert_eq!(notices(&read_messages(&mut late_source, 10)), [ACONN_EVENT_SESSION_JOINED]);

    let (seen, status) = read_to_failure(&mut on_requests);
    assert_eq!((messages(&seen).count(), status), (0, Status::ArchiveFailed));
    assert_refused(try_sink(&moved).err(), &["aeron:ipc stream 77"]);
    try_recorder(&site, 77).unwrap();
}

#[test]
fn so_is_a_source_there_before_the_archive_has_any_client() {
    let site = Site::new();
    let _archive = site.archive(&[MOVED]);
    // A create on the default stream waits until the Archive has started.
    drop(source(&defaults(&site)));
    assert_refused(try_source(&with(&defaults(&site), json!({"streamId": 77}))).err(), &["aeron:ipc stream 77"]);
}

#[test]
fn a_shared_sink_that_opens_beside_a_sources_probe_has_a_session_of_its_own() {
    let site = Site::new();
    let driver = site.c_driver(json!({}));
    let _archive = site.archive(&["--attach", MOVED]);
    let stream = with(&defaults(&site), json!({"driverTimeoutMillis": PATIENCE.as_millis() as u64}));
    // The pauses only put the sink's request straight behind the probe's.
    let pause = || std::thread::sleep(Duration::from_millis(300));
    freeze(&driver);
    let (mut source, mut sink) = std::thread::scope(|scope| {
        let source = scope.spawn(|| source(&stream));
        pause();
        let sink = scope.spawn(|| connected_sink(&with(&stream, json!({"exclusivePublication": false}))));
        pause();
        driver.signal(libc::SIGCONT);
        (source.join().unwrap(), sink.join().unwrap())
    });
    assert_carries(&mut sink, &mut source, 0..10);
}

#[test]
fn a_source_on_the_stream_of_an_archives_answers_gets_only_data() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let stream = with(&defaults(&site), json!({"streamId": 20}));
    let has_warned = || logged("Archive's protocol").iter().any(|line| line.contains("stream 20"));
    assert!(!has_warned());
    let (mut source, mut sink) = pair(&stream);
    let answered_there = json!({"record": true, "archive": {"controlResponseStreamId": 20}});
    let mut recorder = self::sink(&with(&site.external(), answered_there));
    send(&mut recorder, 0..10);
    recorder.flush(PATIENCE).unwrap();
    assert_eq!(notices(&assert_carries(&mut sink, &mut source, 0..10)), [0; 0]);
    wait_until("a warning", has_warned);
}

#[test]
fn a_clusters_own_streams_are_refused_on_its_members_driver() {
    let cluster = Cluster::single(&[]);
    cluster.await_leader();
    for id in [104, 105] {
        let stream = with(&defaults(&cluster.members[0].site), json!({"streamId": id}));
        let reason = ["the Cluster", &format!("aeron:ipc stream {id}")];
        assert_refused(try_source(&stream).err(), &reason);
        assert_refused(try_sink(&stream).err(), &reason);
    }
}
