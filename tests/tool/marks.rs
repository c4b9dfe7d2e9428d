//! What a recording's channel says of its values, and what `aconn purge` makes of that.

use crate::purge::{purge, starts};
use std::time::SystemTime;
use support::run::*;

fn nanos(time: SystemTime) -> i64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap().as_nanos() as i64
}

fn marks(stream: &Value) -> Vec<String> {
    let mark = |recording: &Recording| {
        recording.channel.split('|').find_map(|it| it.strip_prefix("aconn-values=")).unwrap_or("none").to_owned()
    };
    Operator::of(stream).recordings().iter().map(mark).collect()
}

/// The fields of each recording's `aconn-publication`.
fn publication_marks(stream: &Value) -> Vec<Vec<String>> {
    let fields = |recording: &Recording| {
        let mark = recording.channel.split('|').find_map(|it| it.strip_prefix("aconn-publication="));
        mark.expect("a mark").split('.').map(str::to_owned).collect()
    };
    Operator::of(stream).recordings().iter().map(fields).collect()
}

/// Three segments and a message, with the values that `value` gives. The recording is left active.
fn send_values(sink: &mut abi::Sink, mut value: impl FnMut(u64) -> i64) {
    (0..=3 * PER_SEGMENT).for_each(|number| _ = sink.offer_value(&numbered(number, 32), value(number)).unwrap());
    sink.flush(PATIENCE).unwrap();
}

#[test]
fn values_date_a_recording_only_by_its_mark_or_the_flag() {
    let archive = RemoteArchive::new();
    let clock = nanos(SystemTime::now());
    let kinds = [
        (1001, json!({"record": true}), "host"),
        (1002, json!({"record": true, "producerId": "engine"}), "producer"),
        (1003, json!({"record": true, "exclusivePublication": false}), "host"),
        // As the first release and other programs record.
        (1004, json!({}), "none"),
    ];
    for (stream_id, keys, mark) in kinds {
        let stream = archive.local(stream_id);
        if mark == "none" {
            Operator::of(&stream).start_recording("aeron:ipc");
        }
        let mut sink = abi::connected_sink(&with(&stream, keys));
        send_values(&mut sink, |number| clock + number as i64);
        let operator = Operator::of(&stream);
        let id = operator.await_recordings(|all| !all.is_empty()).id;
        wait_until("it to be recorded", || operator.recorded(id) > 3 * SEGMENT);
        assert_eq!(marks(&stream), [mark]);
        let kept = purge(&archive, &stream, "--max-age 0s --yes");
        assert_eq!(starts(&stream), [(id, 0)], "{mark}");
        kept.fails(0, &["--values-are-times", "--archive-dir"]);
        purge(&archive, &stream, "--max-age 0s --yes --values-are-times").ok();
        assert_eq!(starts(&stream), [(id, 3 * SEGMENT)], "{mark}");
    }

    // Nothing promises that such times rise, so one young message keeps its segment and all after it.
    let (stream, tomorrow) = (archive.local(1005), clock + 86_400_000_000_000);
    let mut sink = abi::recorder(&stream);
    send_values(&mut sink, |number| if number == PER_SEGMENT + 7 { tomorrow } else { nanos(SystemTime::now()) });
    let planned = purge(&archive, &stream, "--max-age 0s --values-are-times");
    assert_eq!(column(&planned, "startPosition"), json!([SEGMENT]));

    // Small numbers are no times of recording, whatever the flag says.
    let stream = archive.local(1006);
    let mut sink = abi::recorder(&stream);
    send_values(&mut sink, |number| number as i64 + 1);
    let planned = purge(&archive, &stream, "--max-age 0s --values-are-times").fails(0, &["--archive-dir"]);
    assert_eq!(planned.json(), json!([]));

    // An extension keeps the channel, and the mark in it is not the new publisher's.
    let stream = archive.local(1007);
    let (stamped, operator) = (record(&with(&stream, json!({"stampTime": true})), 0..10), Operator::of(&stream));
    let channel = format!("aeron:ipc?{}", continuing(&stamped, 10 * FRAME));
    let mut sink = abi::sink(&with(&stream, json!({"channel": channel})));
    operator.extend(&Recording { channel: "aeron:ipc".to_owned(), ..stamped.clone() });
    sink.await_connected(PATIENCE).unwrap();
    send_values(&mut sink, |number| clock + number as i64);
    wait_until("it to be recorded", || operator.recorded(stamped.id) > 3 * SEGMENT);
    assert_eq!(purge(&archive, &stream, "--max-age 0s").fails(0, &["--values-are-times"]).json(), json!([]));
}

#[test]
fn the_mark_is_on_every_archive_after_an_outage_and_in_a_copy() {
    let (site, mut first, second) = (Site::new(), RemoteArchive::new(), RemoteArchive::new());
    let _driver = site.c_driver(json!({}));
    let channel = format!("aeron:udp?control={}|control-mode=dynamic|term-length=64k", endpoint());
    let keys = json!({"channel": channel, "stampTime": true, "archives": [first.control(), second.control()]});
    let mut sink = abi::recorder(&with(&with(&site.external(), keys), json!({"failoverMillis": 3000})));
    sink.send_and_flush(0..10);
    wait_until("both to record", || marks(&first.local(1001)).len() == 1 && marks(&second.local(1001)).len() == 1);
    first.kill();
    first.start();
    wait_until("it to be recorded again", || marks(&first.local(1001)).len() == 2);
    assert_eq!([first.local(1001), second.local(1001)].map(|it| marks(&it)).concat(), ["times"; 3]);
    let of_publication = [first.local(1001), second.local(1001)].map(|it| publication_marks(&it)).concat();
    assert_eq!(of_publication, vec![of_publication[0].clone(); 3]);

    let stream = with(&first.local(1002), json!({"stampTime": true}));
    let mut sink = abi::recorder(&stream);
    sink.send_and_flush(0..2 * PER_SEGMENT + 1);
    let watch = format!("replicate --archives {} --standby {} --stream-id 1002 --watch", first.address, second.address);
    let _watcher = start(&site, &watch);
    let copy = second.local(1002);
    wait_until("the copy to be dated by its values", || {
        column(&purge(&second, &copy, "--max-age 0s"), "startPosition") == json!([2 * SEGMENT])
    });
    assert_eq!(marks(&copy), ["times"]);
}

#[test]
fn a_sink_is_not_recorded_under_the_mark_of_another() {
    let archive = RemoteArchive::new();
    let keys = json!({"channel": "aeron:ipc?session-id=7", "record": true, "archive": {"timeoutMillis": 3000}});
    let stream = with(&archive.local(1001), keys);
    // What an earlier sink with this session id asked for, and the Archive has yet to drop.
    Operator::of(&stream).start_recording("aeron:ipc?session-id=7|aconn-values=times");
    let refusal = try_sink(&stream).err().expect("a refusal");
    assert_eq!(refusal.status, Status::ArchiveFailed);
    assert_mentions(&refusal.message, &["another publisher with session id 7"]);
}

#[test]
fn a_publication_ranks_above_all_that_its_archive_holds_and_names_those_beside_it() {
    let archive = RemoteArchive::new();
    let (stream, busy) = (archive.local(1001), archive.local(1002));
    let operator = Operator::of(&stream);
    // As a sink whose clock is far ahead marks it.
    operator.start_recording("aeron:ipc?session-id=7|aconn-publication=a00000000000.1..");
    let mut ahead = abi::connected_sink(&with(&stream, json!({"channel": "aeron:ipc?session-id=7"})));
    ahead.send_and_flush(0..10);
    let beside = operator.await_recordings(|all| all.len() == 1);
    wait_until("it to be recorded", || operator.recorded(beside.id) == 10 * FRAME);
    // The stream gets too many to be listed whole, and its newest are not the catalogue's.
    for (stream, active) in [(&stream, 1), (&busy, 0)] {
        for _ in 0..14 {
            std::thread::scope(|scope| (0..10).for_each(|_| _ = scope.spawn(|| drop(abi::recorder(stream)))));
            Operator::of(stream).await_recordings(|all| all.iter().filter(|it| it.is_active()).count() == active);
        }
    }
    let _sink = abi::recorder(&stream);
    let marks = publication_marks(&stream);
    let rank = |mark: &Vec<String>| u64::from_str_radix(&mark[0], 16).unwrap();
    assert_eq!(marks[..141].iter().map(rank).max(), Some(rank(&marks[141]) - 1));
    assert_eq!(marks[141][4..], [format!("{:x}", beside.initial_term_id), format!("{:x}", 10 * FRAME)]);
}
