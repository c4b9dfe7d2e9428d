//! `aconn purge`.

use std::time::SystemTime;
use support::run::*;

pub fn is_tombstone(recording: &Recording) -> bool {
    recording.channel.contains("aconn-removed=") && recording.stop_position == Some(recording.start_position)
}

/// Each recording's id and start, but for the tombstones.
pub fn starts(stream: &Value) -> Vec<(i64, i64)> {
    Operator::of(stream)
        .recordings()
        .iter()
        .filter(|it| !is_tombstone(it))
        .map(|recording| (recording.id, recording.start_position))
        .collect()
}

pub fn purge(archive: &RemoteArchive, stream: &Value, arguments: &str) -> Ended {
    run(&archive.site, &format!("purge --json --stream-id {} {arguments}", stream["streamId"]))
}

#[test]
fn the_limits_are_met_and_nothing_that_is_needed_goes() {
    let archive = RemoteArchive::new();
    by_size_it_removes_the_oldest_and_only_with_yes(&archive, &archive.local(1001));
    by_age_it_goes_by_stamps_or_by_files(&archive);
    what_a_checkpoint_has_not_read_stays(&archive, &archive.local(1004));
    a_producers_last_message_stays(&archive, &archive.local(1005));
    a_segment_under_a_replay_is_left_for_next_time(&archive, &archive.local(1006));
    a_producers_last_message_is_that_of_its_newest_life(&archive, &archive.local(1008));
}

fn by_size_it_removes_the_oldest_and_only_with_yes(archive: &RemoteArchive, stream: &Value) {
    let old = record(stream, 0..2 * PER_SEGMENT).id;
    let mut sink = abi::recorder(stream);
    sink.send_and_flush(0..4 * PER_SEGMENT + 1);
    let planned = purge(archive, stream, "--max-size 200k").fails(0, &["--yes"]);
    assert_eq!(column(&planned, "bytes"), json!([2 * SEGMENT, SEGMENT]));
    assert_eq!(starts(stream), [(old, 0), (old + 1, 0)]);
    let removed = purge(archive, stream, "--max-size 200k --yes").exits(0);
    assert_eq!(column(&removed, "outcome"), json!(["removed", "removed"]));
    assert_eq!(starts(stream), [(old + 1, SEGMENT)]);
    assert_eq!(purge(archive, stream, "--max-size 200k --yes").json(), json!([]));

    let watcher = start(&archive.site, "purge --stream-id 1001 --max-size 0 --yes --watch --interval-millis 100");
    sink.send_and_flush(0..2 * PER_SEGMENT);
    wait_until("the later segments to go", || starts(stream) == [(old + 1, 6 * SEGMENT)]);
    wait_until("their files to go", || {
        !archive.site.file(&format!("archive/{}-{}.rec", old + 1, 5 * SEGMENT)).exists()
    });
    watcher.interrupt().ok();
}

fn by_age_it_goes_by_stamps_or_by_files(archive: &RemoteArchive) {
    let (stamped, plain) = (archive.local(1002), archive.local(1003));
    let stopped = record(&plain, 0..10).id;
    let mut sinks = [abi::recorder(&with(&stamped, json!({"stampTime": true}))), abi::recorder(&plain)];
    sinks.iter_mut().for_each(|sink| sink.send_and_flush(0..2 * PER_SEGMENT + 1));
    // What follows is dated a day ahead, so any short age lies between the two.
    let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
    sinks.iter_mut().for_each(|sink| sink.send_and_flush(0..2 * PER_SEGMENT));
    for segment in [2, 3] {
        let file = archive.site.file(&format!("archive/{}-{}.rec", stopped + 2, segment * SEGMENT));
        fs::File::open(file).unwrap().set_modified(tomorrow).unwrap();
    }
    for stream in [&stamped, &plain] {
        assert_eq!(purge(archive, stream, "--max-age 1h --yes").json(), json!([]));
    }
    purge(archive, &stamped, "--max-age 0s --yes").ok();
    assert_eq!(starts(&stamped), [(stopped + 1, 4 * SEGMENT)]);
    purge(archive, &plain, "--max-age 0s --yes").fails(0, &["is unknown", "--archive-dir"]);
    assert_eq!(starts(&plain), [(stopped + 2, 0)]);
    purge(archive, &plain, "--max-age 0s --yes --archive-dir nowhere")
        .fails(1, &["nothing was removed", "nowhere", "--archive-dir"]);
    // Another Archive's directory has files of the same names.
    fs::create_dir(archive.site.file("other")).unwrap();
    for segment in 0..5 {
        let file = format!("other/{}-{}.rec", stopped + 2, segment * SEGMENT);
        let foreign = format!("archive/{}-{}.rec", stopped + 1, 4 * SEGMENT);
        fs::copy(archive.site.file(&foreign), archive.site.file(&file)).unwrap();
    }
    purge(archive, &plain, "--max-age 0s --yes --archive-dir other")
        .fails(1, &["nothing was removed", "another Archive"]);
    // A restore can give files any time.
    let first = fs::File::open(archive.site.file(&format!("archive/{}-0.rec", stopped + 2))).unwrap();
    first.set_modified(SystemTime::UNIX_EPOCH).unwrap();
    purge(archive, &plain, "--max-age 0s --yes --archive-dir archive").fails(0, &["before the recording began"]);
    assert_eq!(starts(&plain), [(stopped + 2, 0)]);
    first.set_modified(SystemTime::now()).unwrap();
    purge(archive, &plain, "--max-age 0s --yes --archive-dir archive").ok();
    assert_eq!(starts(&plain), [(stopped + 2, 2 * SEGMENT)]);

    // Only the segments before the first that is stamped later than the limit.
    let valued = archive.local(1007);
    let mut sink = abi::recorder(&valued);
    for number in 0..6 * PER_SEGMENT {
        let time = if number < 5 * PER_SEGMENT / 2 { SystemTime::now() } else { tomorrow };
        sink.offer_value(&numbered(number, 32), time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as i64)
            .unwrap();
    }
    sink.flush(PATIENCE).unwrap();
    assert_eq!(
        column(&purge(archive, &valued, "--max-age 0s --values-are-times"), "startPosition"),
        json!([2 * SEGMENT])
    );
}

fn what_a_checkpoint_has_not_read_stays(archive: &RemoteArchive, stream: &Value) {
    let [first, ..] = [0, 1, 2].map(|index| record(stream, index * 3000..(index + 1) * 3000).id);
    let before = starts(stream);
    let read = |count: u32| {
        let sub = "sub --stream-id 1004 --mode archive --recordings all --binary --checkpoint reader.checkpoint";
        run(&archive.site, &format!("{sub} --count {count}")).exits(0).bytes.len() / 36
    };
    let all = "--max-size 0 --yes --checkpoint reader.checkpoint";
    purge(archive, stream, all).fails(5, &["nothing was removed", "no such file"]);
    assert_eq!(read(3000 + 2500), 5500);
    fs::write(archive.site.file("damaged"), "aconn1.AAAA").unwrap();
    purge(archive, stream, &format!("{all} --checkpoint damaged")).fails(5, &["nothing was removed", "damaged"]);
    let absent = with(&control_at(&endpoint()), json!({"timeoutMillis": 200}));
    purge(archive, stream, &format!("{all} --standby '{absent}'"))
        .fails(4, &["nothing was removed", "no Archive answered"]);
    assert_eq!(starts(stream), before);

    assert_mentions(&purge(archive, stream, all).ok(), &["reader.checkpoint has not read it"]);
    assert_eq!(starts(stream), [(first + 1, 2 * SEGMENT), (first + 2, 0)]);
    assert_eq!(read(9000), 3500);
    purge(archive, stream, all).ok();
    assert_eq!(starts(stream), []);
    record(stream, 9000..9010);
    assert_eq!(read(9000), 10);
}

fn a_producers_last_message_stays(archive: &RemoteArchive, stream: &Value) {
    let producer = with(stream, json!({"record": true, "producerId": "engine"}));
    for numbers in [1..100, 100..2500, 0..0] {
        let mut sink = sink(&producer);
        numbers.for_each(|number| _ = sink.offer_value(&numbered(number, 32), number as i64).unwrap());
        sink.close().unwrap();
    }
    let last = Operator::of(stream).await_stopped().id;
    assert_mentions(&purge(archive, stream, "--max-size 0 --max-age 0s --yes").ok(), &["a producer's last message"]);
    assert_eq!(starts(stream), [(last - 1, 2 * SEGMENT), (last, 0)]);
    assert_eq!(sink(&producer).resume_value(), Some(2499));
}

/// The newer life's recording seems to have begun first, as it does once the Archive's clock has been set back.
fn a_producers_last_message_is_that_of_its_newest_life(archive: &RemoteArchive, stream: &Value) {
    let operator = Operator::of(stream);
    for life in [2, 1] {
        let channel = format!("aeron:ipc?session-id={life}");
        operator.start_recording(&format!("{channel}|aconn-producer=engine|aconn-life={life}.0.0"));
        let mut sink = abi::connected_sink(&with(stream, json!({"channel": channel})));
        sink.offer_value(b"message", life * 100).unwrap();
        sink.close().unwrap();
        operator.await_recordings(|all| all.iter().any(|it| i64::from(it.session_id) == life && !it.is_active()));
    }
    purge(archive, stream, "--max-size 0 --yes").ok();
    assert_eq!(sink(&with(stream, json!({"record": true, "producerId": "engine"}))).resume_value(), Some(200));
}

fn a_segment_under_a_replay_is_left_for_next_time(archive: &RemoteArchive, stream: &Value) {
    let id = record(stream, 0..16 * PER_SEGMENT).id;
    let mut reader = abi::source(&archived(stream, json!({})));
    let mut seen = read_messages(&mut reader, 9 * PER_SEGMENT as usize);
    assert_mentions(&purge(archive, stream, "--max-size 0 --yes").ok(), &["being replayed"]);
    let [(_, start)] = starts(stream)[..] else { panic!("it has gone") };
    assert!((SEGMENT..=10 * SEGMENT).contains(&start), "{start}");
    seen.extend(read_to(&mut reader, ACONN_EVENT_REPLAY_ENDED));
    assert_numbers(&seen, 0..16 * PER_SEGMENT);
    assert_eq!(column(&purge(archive, stream, "--max-size 0 --yes"), "recordingId"), json!([id]));
    assert_eq!(starts(stream), []);
}

#[test]
fn a_unit_that_can_be_read_in_two_ways_is_refused() {
    let site = Site::new();
    for (arguments, spellings) in [
        ("purge --max-age 6M", ["6min", "180d"]),
        ("purge --max-age 6m", ["6min", "180d"]),
        ("purge --max-age 1y", ["365d", "days"]),
        ("purge --max-age 1,500h", ["1500", "1.5"]),
        ("purge --max-size 1Mb", ["1MiB", "bits"]),
        ("purge --max-size 2GB", ["2GiB", "1000"]),
        ("purge --max-size 500", ["500B", "500G"]),
        ("sub --driver-timeout-millis 10.000", ["10000", "separator"]),
    ] {
        run(&site, arguments).fails(2, &spellings);
    }
}

#[test]
fn a_choice_that_it_would_not_keep_to_is_refused() {
    let site = Site::new();
    for repeated in ["--max-age 30d --max-age 1s", "--max-size 1G", "--stream-id 5 --stream-id 6"] {
        run(&site, &format!("purge --max-size 0 {repeated}")).fails(2, &["multiple times"]);
    }
    for (key, value) in [("recordingId", json!(5)), ("checkpoint", json!("aconn1.AAAA"))] {
        fs::write(site.file("source.json"), json!({"mode": "ARCHIVE", key: value}).to_string()).unwrap();
        run(&site, "purge --max-size 0 --config source.json").fails(2, &[key, "--stream-id"]);
    }
    let feed = "eventFeeds:\n  - instance: !!AeronArchiveEventSource\n      checkpointFile: orders.checkpoint\n";
    fs::write(site.file("server.yaml"), feed).unwrap();
    run(&site, "purge --max-size 0 --config server.yaml").fails(2, &["checkpointFile", "--checkpoint"]);
    run(&site, "purge --max-size 0 --config server.yaml --checkpoint orders.checkpoint").fails(4, &["no media driver"]);
    let feed = "eventFeeds:\n  - instance: !!AeronArchiveEventSource\n      stateStore: totals\n";
    fs::write(site.file("state.yaml"), feed).unwrap();
    run(&site, "purge --max-size 0 --config state.yaml").fails(2, &["stateStore", "--checkpoint"]);
    run(&site, "purge --max-size 0 --config state.yaml --checkpoint orders.checkpoint").fails(4, &["no media driver"]);
    for command in ["purge", "recordings", "replicate"] {
        let help = run(&site, &format!("{command} --help")).ok();
        assert_mentions(&help, &["[default: every channel]", "[default: every stream]"]);
    }
}

#[test]
fn it_keeps_to_what_it_was_pointed_at() {
    let archive = RemoteArchive::new();
    let (site, ipc, address) = (&archive.site, archive.local(1001), endpoint());
    let udp = with(&ipc, json!({"channel": format!("aeron:udp?endpoint={address}|term-length=64k")}));
    let [on_ipc, on_udp] = [&ipc, &udp].map(|stream| record(stream, 0..10).id);
    let planned =
        |arguments: &str| column(&run(site, &format!("purge --max-size 0 --json {arguments}")).exits(0), "recordingId");

    // A handle's file names one channel and one stream, though it leaves them to their defaults.
    let sink = "eventSinks:\n  - name: orders\n    instance: !!AeronMessageSink\n      streamId: 1001\n";
    for (file, text, expected) in [
        ("server.yaml", sink, json!([on_ipc])),
        ("sink.json", r#"{"streamId": 1001, "record": true}"#, json!([on_ipc])),
        ("source.json", r#"{"binaryMode": true}"#, json!([])),
        ("named.json", r#"{"name": "orders"}"#, json!([])),
        ("purge.json", r#"{"streamId": 1001}"#, json!([on_ipc, on_udp])),
    ] {
        fs::write(site.file(file), text).unwrap();
        assert_eq!(planned(&format!("--config {file}")), expected, "{file}");
    }

    // It takes requests on IPC and on UDP, and would hold all that it holds.
    run(site, &format!("purge --max-size 0 --yes --standby {}", archive.address)).fails(2, &["is the Archive that"]);

    // A checkpoint file has its source's channel, and not the destinations by which that finds recordings.
    let source = format!("--channel aeron:udp?control-mode=manual --destinations aeron:udp?endpoint={address}");
    let sub = format!("{SUB} --mode archive --binary --checkpoint at.json {source}");
    assert_eq!(run(site, &sub).exits(0).bytes.len(), 10 * 36);
    record(&udp, 10..20);
    run(site, "purge --max-size 0 --yes --checkpoint at.json").ok();
    assert_eq!(run(site, &sub).exits(0).bytes.len(), 10 * 36);
}
