//! `aconn replicate`.

use crate::purge::{is_tombstone, purge};
use support::run::*;

fn command(primary: &RemoteArchive, standby: &RemoteArchive) -> String {
    format!("replicate --launch-embedded-driver --archives {} --standby {}", primary.address, standby.address)
}

/// Each recording's start time and end.
fn catalogue(archive: &RemoteArchive, stream_id: i32) -> Vec<(i64, i64)> {
    let operator = Operator::of(&archive.local(stream_id));
    operator.recordings().iter().map(|recording| (recording.start_time, operator.recorded(recording.id))).collect()
}

/// Each recording's start and end, but for the tombstones.
fn ranges(stream: &Value) -> Vec<(i64, i64)> {
    let operator = Operator::of(stream);
    let recordings = operator.recordings().into_iter().filter(|recording| !is_tombstone(recording));
    recordings.map(|recording| (recording.start_position, operator.recorded(recording.id))).collect()
}

fn replay(stream: &Value, settings: Value) -> Vec<Seen> {
    read_to(&mut abi::source(&archived(stream, settings)), ACONN_EVENT_REPLAY_ENDED)
}

#[test]
fn once_copies_each_recording_once_and_refuses_a_fork() {
    let (site, primary, standby) = (Site::new(), RemoteArchive::new(), RemoteArchive::new());
    let (stream, operator) = (primary.local(1001), Operator::of(&primary.local(1001)));
    record(&primary.local(1002), 0..10);
    let forked = record(&stream, 0..3000);
    record(&stream, 3000..3000);
    let mut sink = abi::recorder(&stream);
    sink.send_and_flush(3000..4000);
    let mut consumer = abi::source(&archived(&stream, json!({"recordings": "ALL"})));
    read_messages(&mut consumer, 3500);
    let token = consumer.checkpoint(u32::MAX).unwrap();
    drop(consumer);

    let once = format!("{} --stream-id 1001 --json", command(&primary, &standby));
    // Two runs at once make one copy between them.
    let ended = [start(&site, &once), start(&site, &once)].map(|running| running.end().exits(0));
    assert_eq!(column(&ended[0], "state"), json!(["level", "level", "level"]));
    assert_mentions(&ended[0].stderr, &["recordings are level", "bytes behind"]);
    assert_eq!((catalogue(&standby, 1001), catalogue(&standby, 1002)), (catalogue(&primary, 1001), vec![]));
    sink.send_and_flush(4000..6000);
    drop(sink);
    operator.await_stopped();
    run(&site, &once).ok();
    assert_eq!(catalogue(&standby, 1001), catalogue(&primary, 1001));
    assert_numbers(&replay(&standby.local(1001), json!({"checkpoint": token})), 3500..6000);

    // Other messages take the same positions, up to the same end and then beyond it.
    operator.truncate(forked.id, 2000 * FRAME);
    // A copy that only goes further is what a primary that has returned looks like from its standby.
    assert_eq!(column(&run(&site, &once).fails(0, &["goes further"]), "state"), json!(["level", "level", "level"]));
    for (from, numbers) in [(2000, 7000..8000), (3000, 8000..8100)] {
        let channel = format!("aeron:ipc?{}", continuing(&forked, from * FRAME));
        let mut sink = abi::sink(&with(&stream, json!({"channel": channel})));
        operator.extend(&Recording { channel: "aeron:ipc".to_owned(), ..forked.clone() });
        sink.send_and_flush(numbers);
        drop(sink);
        operator.await_stopped();
        let refused = run(&site, &once).fails(5, &["holds other messages"]);
        assert_eq!(column(&refused, "state"), json!(["refused", "level", "level"]));
    }
    assert_numbers(&replay(&standby.local(1001), json!({"recordings": "ALL"})), 0..6000);
    let purge = format!("purge --launch-embedded-driver --archives {} --standby {}", primary.address, standby.address);
    let purged = run(&site, &format!("{purge} --max-size 0 --json")).exits(0);
    assert_eq!(column(&purged, "outcome"), json!(["kept", "kept", "would remove", "would remove"]));
    assert_mentions(&purged.stdout, &["does not hold it", "holds other messages"]);
}

#[test]
fn what_either_side_has_purged_is_copied_around() {
    let (site, primary, standby) = (Site::new(), RemoteArchive::new(), RemoteArchive::new());
    let (stream, copy) = (primary.local(1001), standby.local(1001));
    let once = format!("{} --json", command(&primary, &standby));
    record(&stream, 0..10);
    record(&stream, 10..20);
    let mut sink = abi::recorder(&stream);
    sink.send_and_flush(0..2 * PER_SEGMENT + 1);
    run(&site, &once).ok();

    purge(&standby, &copy, "--max-size 0 --yes").ok();
    let level = run(&site, &once).exits(0);
    assert_eq!(column(&level, "withheldBytes"), json!([10 * FRAME, 10 * FRAME, 2 * SEGMENT + FRAME]));
    assert_mentions(&level.stdout, &["--again"]);
    assert_eq!(ranges(&copy), []);
    // What comes later is copied, without the segments that were purged.
    sink.send_and_flush(0..PER_SEGMENT);
    let later = run(&site, &once).exits(0);
    assert_eq!(column(&later, "behindBytes"), json!([0, 0, 0]));
    assert_eq!(ranges(&copy).last().map(|range| range.1), Some(3 * SEGMENT + FRAME));
    assert_eq!(column(&run(&site, &format!("{once} --again")).exits(0), "withheldBytes"), json!([0, 0, 0]));
    assert_eq!(ranges(&copy), [(0, 3 * SEGMENT + FRAME), (0, 10 * FRAME), (0, 10 * FRAME)]);

    // The primary removes a whole recording and some segments that the standby has never had.
    record(&primary.local(1002), 0..10);
    sink.send_and_flush(0..3 * PER_SEGMENT);
    run(&primary.site, "purge --max-size 0 --yes").ok();
    let lost = format!("positions {} to {}", 3 * SEGMENT + FRAME, 6 * SEGMENT);
    run(&site, &once).fails(5, &[&lost, "purged before the standby had them"]);
    assert_eq!(ranges(&copy).last(), Some(&(6 * SEGMENT, 6 * SEGMENT + FRAME)));
    run(&site, &once).ok();
    let traces = Operator::of(&standby.local(1002)).recordings();
    assert_eq!(Vec::from_iter(traces.iter().map(is_tombstone)), [true]);
}

#[test]
fn runs_on_two_hosts_spoil_no_copy() {
    let (primary, standby) = (RemoteArchive::new(), RemoteArchive::new());
    let (stream, hosts) = (primary.local(1001), [Site::new(), Site::new()]);
    // Each has a temporary directory of its own, and so does not see the other's lock.
    let script = format!("TMPDIR=$PWD exec aconn {}", command(&primary, &standby));
    let race = || hosts.each_ref().map(|host| start_script(host, &script)).map(|running| running.end().ok());
    (0..5).for_each(|index| _ = record(&stream, index * 1000..(index + 1) * 1000));
    let mut sink = abi::recorder(&stream);
    for index in 5..8 {
        sink.send_and_flush(index * 1000..(index + 1) * 1000);
        race();
    }
    Operator::of(&standby.local(1001)).await_stopped();
    assert_numbers(&replay(&standby.local(1001), json!({"recordings": "ALL"})), 0..8000);
}

#[test]
fn watching_follows_new_recordings_through_restarts_of_either_side() {
    let (site, mut primary, mut standby) = (Site::new(), RemoteArchive::new(), RemoteArchive::new());
    let stream = primary.local(1001);
    let archives = [&primary, &standby].map(|archive| with(&archive.control(), json!({"timeoutMillis": 3000})));
    fs::write(site.file("pair.json"), json!({"archives": archives, "launchEmbeddedDriver": true}).to_string()).unwrap();
    let watch = "replicate --config pair.json --watch --json";
    let await_level = |primary: &RemoteArchive, standby: &RemoteArchive| {
        wait_until("the standby to be level", || catalogue(standby, 1001) == catalogue(primary, 1001));
    };
    let watcher = start(&site, watch);
    let mut sink = abi::recorder(&stream);
    sink.send_and_flush(0..2000);
    await_level(&primary, &standby);
    watcher.await_stdout("following");

    standby.kill();
    sink.send_and_flush(2000..4000);
    standby.start();
    await_level(&primary, &standby);
    drop(watcher);
    let watcher = start(&site, watch);
    sink.send_and_flush(4000..5000);
    await_level(&primary, &standby);

    // The copy stops with no error, and that must not pass for the end of the stream.
    let both =
        json!({"archives": [primary.control(), standby.control()], "aeronDirectoryName": standby.site.directory()});
    let mut consumer = abi::source(&catching_up(&with(&stream, both), json!({"recordings": "ALL"})));
    let mut seen = read_messages(&mut consumer, 5000);
    primary.kill();
    Operator::of(&standby.local(1001)).await_stopped();
    seen.extend(poll(&mut consumer, 100).unwrap());
    assert!(!notices(&seen).contains(&ACONN_EVENT_SESSION_LEFT), "{:?}", notices(&seen));
    primary.start();
    sink.await_connected(PATIENCE).unwrap();
    sink.send_and_flush(5000..6000);
    await_level(&primary, &standby);
    read_through(&mut consumer, &mut seen, 5999);
    assert_numbers(&seen, 0..6000);
    assert_eq!(catalogue(&standby, 1001).len(), 2);
    watcher.interrupt().ok();
}

#[test]
fn it_needs_two_archives_that_can_reach_each_other() {
    let site = Site::new();
    run(&site, "replicate").fails(2, &["two Archives"]);
    run(&site, "replicate --archives 127.0.0.1:1 --standby 127.0.0.1:1").fails(2, &["the primary itself"]);
    run(&site, "replicate --standby 127.0.0.1:1").fails(2, &["over IPC", "--archives HOST:PORT"]);
    let refused = run(&site, r#"replicate --standby '{"credentials": "a:987654"'"#).fails(2, &["malformed"]);
    assert!(!refused.stderr.contains("987654"));
}

#[test]
fn a_producer_with_many_lives_resumes_from_its_newest_though_an_old_one_was_copied_in_long_after() {
    const LIVES: i64 = 131;
    let (site, returned, current) = (Site::new(), RemoteArchive::new(), RemoteArchive::new());
    let live = |archive: &RemoteArchive, value: i64| {
        let mut sink = sink(&with(&archive.local(1001), json!({"record": true, "producerId": "engine"})));
        assert_eq!(sink.resume_value(), Some(value - 1).filter(|&last| last > 0));
        sink.offer_value(b"message", value).unwrap();
        sink.close().unwrap();
    };
    live(&returned, 1);
    (1..=LIVES).for_each(|value| live(&current, value));
    (0..70).for_each(|number| _ = record(&current.local(1002), number..number + 1));
    run(&site, &command(&returned, &current)).ok();
    live(&current, LIVES + 1);
    live(&current, LIVES + 2);
}
