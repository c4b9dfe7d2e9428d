//! Many sources with nothing to read, which share the work of asking their Archive.

use support::publishers::*;

const SOURCES: usize = 40;

fn sessions(site: &Site) -> i64 {
    let cnc = aconn_shm::Cnc::open(&site.directory()).unwrap();
    cnc.counters_of(aconn_shm::counter_type::ARCHIVE_SESSIONS).map(|counter| counter.value()).sum()
}

#[test]
fn idle_sources_share_sessions_and_still_find_each_new_publisher() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let archive = site.archive(&["--attach"]);
    let stream = |index: usize| with(&site.external(), json!({"channel": SHORT_IPC, "streamId": 2000 + index}));
    let awaiting = |index| source(&with(&one(&stream(index), "CATCH_UP"), json!({"awaitRecording": true})));
    let mut sources = Vec::from_iter((0..SOURCES).map(awaiting));
    wait_until("the sources to share sessions", || sessions(&site) <= SOURCES as i64 / 8);

    // The source that opened a shared session is not needed to keep it.
    let mut later = sources.split_off(SOURCES / 2);
    drop(sources);
    let mut publisher = Publisher::new(&stream(SOURCES - 1), 0);
    publisher.send(10);
    assert_whole(&read_messages(&mut later[SOURCES / 2 - 1], 10), &[10]);
    drop(publisher);

    archive.signal(libc::SIGTERM);
    later.iter_mut().for_each(|source| _ = read_to(source, ACONN_EVENT_DISCONNECTED));
    drop(archive);
    let _archive = site.archive(&["--attach"]);
    record(&stream(SOURCES / 2), 1, 10);
    assert_whole(&read_messages(&mut later[0], 10), &[0, 10]);
}

#[test]
fn a_source_of_a_slow_stream_does_not_open_a_session_for_each_message() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let _archive = site.archive(&["--attach"]);
    let stream = |index: usize| with(&site.external(), json!({"channel": SHORT_IPC, "streamId": 2000 + index}));
    let awaiting = |index| source(&with(&one(&stream(index), "CATCH_UP"), json!({"awaitRecording": true})));
    let mut sources = Vec::from_iter((0..SOURCES / 2).map(awaiting));
    wait_until("the sources to share one session", || sessions(&site) == 1);

    let mut publisher = Publisher::new(&stream(0), 0);
    publisher.send(1);
    assert_whole(&read_messages(&mut sources[0], 1), &[1]);
    wait_until("the sink and its source to have their own", || sessions(&site) == 3);
    let quiet_until = std::time::Instant::now() + std::time::Duration::from_secs(4);
    wait_until("the source to have been idle for a while", || {
        assert_eq!(sessions(&site), 3, "the source has given its session up");
        std::time::Instant::now() >= quiet_until
    });
}

#[test]
fn idle_sources_of_a_remote_archive_find_new_publishers_after_the_others_have_closed() {
    let (there, here, control) = (Site::new(), Site::new(), endpoint());
    let (_archive, _driver) = (there.archive(&["--udp", &control]), here.c_driver(json!({})));
    let stream = |index: usize| with(&there.external(), json!({"channel": SHORT_IPC, "streamId": 2000 + index}));
    let archive =
        json!({"controlRequestChannel": format!("aeron:udp?endpoint={control}"), "controlResponseChannel": ANY_PORT});
    let remote = json!({"aeronDirectoryName": here.directory(), "archive": archive, "replayChannel": ANY_PORT, "awaitRecording": true});
    let awaiting = |index| source(&with(&one(&stream(index), "CATCH_UP"), remote.clone()));
    let mut sources = Vec::from_iter((0..SOURCES).map(awaiting));
    wait_until("the sources to share sessions", || sessions(&there) <= SOURCES as i64 / 8);

    // Among those that close are the one that lists for all, and the one that opened a shared session.
    for last in [SOURCES - 1, SOURCES - 2] {
        sources.drain(..SOURCES / 4);
        let mut source = sources.pop().unwrap();
        record(&stream(last), 0, 10);
        assert_whole(&read_messages(&mut source, 10), &[10]);
    }
}
