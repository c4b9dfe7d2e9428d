//! A source of one publisher sees the recordings of two.

use crate::absent::await_warning;
use std::time::Instant;
use support::publishers::*;

const TIMEOUT: Duration = Duration::from_secs(4);

fn following(stream: &Value) -> Value {
    with(&one(stream, "CATCH_UP"), json!({"archive": {"timeoutMillis": TIMEOUT.as_millis() as u64}}))
}

#[test]
fn overlaps_that_follow_each_other_do_not_add_up() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut publishers = std::collections::VecDeque::from([Publisher::new(&stream, 0)]);
    let (mut source, mut seen, start) = (source(&following(&stream)), Vec::new(), Instant::now());
    publishers.push_back(Publisher::new(&stream, 1));
    let mut count = 0;
    while start.elapsed() < TIMEOUT * 3 / 2 {
        publishers.push_back(Publisher::new(&stream, count + 2));
        publishers.pop_front().unwrap().send(1);
        seen.extend(read_messages(&mut source, 1));
        count += 1;
    }
    assert_whole(&seen, &vec![1; count as usize]);
}

#[test]
fn a_recording_that_waits_for_an_earlier_publisher_is_named() {
    let stream = SHARED.stream(SHORT_IPC);
    let staying = Publisher::new(&stream, 0);
    Publisher::new(&stream, 1).send(10);
    let brief = Operator::of(&stream).await_recordings(|all| !all[1].is_active());
    let mut source = source(&with(&following(&stream), json!({"name": "held-back"})));
    await_warning("held-back", &[&brief.to_string(), "MANY"]);
    drop(staying);
    assert_whole(&read_messages(&mut source, 10), &[0, 10]);
}

#[test]
fn an_archive_that_returns_with_an_earlier_publication_makes_no_rival() {
    let [steady, mut crashed] = [(); 2].map(|()| RemoteArchive::new());
    record(&steady.local(1001), 0, 4 * PER_SEGMENT);
    record(&crashed.local(1001), 1, 4 * PER_SEGMENT);
    crashed.kill();
    let mut publisher = Publisher::new(&steady.local(1001), 2);
    publisher.send(10);
    let timeout = json!({"timeoutMillis": TIMEOUT.as_millis() as u64});
    let archives = [&steady, &crashed].map(|archive| with(&archive.control(), timeout.clone()));
    let config = with(&one(&steady.local(1001), "CATCH_UP"), json!({"name": "reunited", "archives": archives}));
    let mut source = source(&config);
    crashed.start();
    await_warning("reunited", &["archives[1] answers"]);
    let unread = 2 * 4 * SEGMENT + 10 * FRAME;
    wait_until("the source to know of all three", || source.metrics().lag_bytes == unread as u64);

    let mut seen = read_messages(&mut source, 4 * PER_SEGMENT as usize + 1);
    std::thread::sleep(TIMEOUT * 5 / 4);
    seen.extend(read_messages(&mut source, 4 * PER_SEGMENT as usize + 9));
    assert_whole(&seen, &[4 * PER_SEGMENT, 4 * PER_SEGMENT, 10]);
}

#[test]
fn two_crashes_of_the_archive_under_one_sink_make_no_rival() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let mut archive = site.archive(&["--attach"]);
    let timeout = json!({"timeoutMillis": TIMEOUT.as_millis() as u64});
    let stream = with(&site.external(), json!({"channel": SHORT_IPC, "archive": timeout}));
    let mut publisher = Publisher::new(&stream, 0);
    let (mut source, mut seen) = (source(&following(&stream)), Vec::new());
    for crashes in 1..=2 {
        publisher.send(10);
        seen.extend(read_messages(&mut source, 10));
        drop(archive);
        archive = site.archive(&["--attach"]);
        wait_until("the sink to be recorded again", || publisher.sink.metrics().reconnect_count >= crashes);
        publisher.sink.await_connected(PATIENCE).unwrap();
    }
    let start = Instant::now();
    let mut count = 20;
    while start.elapsed() < TIMEOUT * 5 / 4 {
        publisher.send(1);
        seen.extend(read_messages(&mut source, 1));
        count += 1;
    }
    assert_whole(&seen, &[count]);
    drop((source, publisher, archive));
}
