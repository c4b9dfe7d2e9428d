//! Many sources with nothing to read, which share the work of asking their Archive.

use support::publishers::*;

const SOURCES: usize = 40;

#[test]
fn idle_sources_share_sessions_and_still_find_each_new_publisher() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let archive = site.archive(&["--attach"]);
    let stream = |index: usize| with(&site.external(), json!({"channel": SHORT_IPC, "streamId": 2000 + index}));
    let awaiting = |index| source(&with(&one(&stream(index), "CATCH_UP"), json!({"awaitRecording": true})));
    let mut sources = Vec::from_iter((0..SOURCES).map(awaiting));
    let sessions = || {
        let cnc = aconn_shm::Cnc::open(&site.directory()).unwrap();
        cnc.counters_of(aconn_shm::counter_type::ARCHIVE_SESSIONS).map(|counter| counter.value()).sum::<i64>()
    };
    wait_until("the sources to share sessions", || sessions() <= SOURCES as i64 / 8);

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
