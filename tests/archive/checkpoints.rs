//! Resuming from a checkpoint gives exactly the next message.

use crate::fixture::*;
use std::io::Write;

fn at(recording: &Recording, position: i64) -> Value {
    json!({"recordingId": recording.id, "startPosition": position})
}

#[test]
fn resuming_at_random_points_misses_and_repeats_nothing() {
    let stream = stream("aeron:ipc?term-length=64k");
    for numbers in [0..700, 700..701, 701..701, 701..2000] {
        record(&stream, numbers);
    }
    let mut random = fastrand::Rng::with_seed(4);
    let mut seen: Vec<Seen> = Vec::new();
    while seen.last().is_none_or(|last| last.kind != ACONN_EVENT_REPLAY_ENDED) {
        // Any event's checkpoint will do, not only a message's.
        let start = seen.last().map_or(json!({"recordings": "ALL"}), Seen::checkpoint);
        let replay_channel = if random.bool() { "aeron:ipc" } else { ANY_PORT };
        let tuning = json!({"replayChannel": replay_channel, "fragmentLimit": random.u32(1..8)});
        let mut source = source(&archived(&stream, with(&start, tuning)));
        let mut left = if random.bool() { random.u32(1..4) } else { random.u32(1..300) };
        seen.extend(read_until(&mut source, |seen| {
            left -= 1;
            left == 0 || seen.kind == ACONN_EVENT_REPLAY_ENDED
        }));
    }
    assert_numbers(&seen, 0..2000);
    assert!(!notices(&seen).contains(&ACONN_EVENT_GAP));
}

#[test]
fn the_very_end_and_an_empty_recording_are_clean_ends() {
    let stream = stream(SMALL_IPC);
    let empty = record(&stream, 0..0);
    let seen = replay(&stream, json!({}));
    assert_eq!((seen.len(), seen[0].checkpoint()), (1, at(&empty, 0)));

    let stopped = record(&stream, 0..10);
    let end = at(&stopped, stopped.stop_position.unwrap());
    let seen = replay(&stream, end.clone());
    assert_eq!((seen.len(), seen[0].checkpoint()), (1, end.clone()));
    assert_eq!(read_to(&mut source(&catching_up(&stream, end.clone())), ACONN_EVENT_CAUGHT_UP).len(), 1);

    let mut sink = recorder(&stream);
    assert_eq!(replay(&stream, json!({})).len(), 1);
    send_recorded(&mut sink, 10..20);
    let seen = replay(&stream, end);
    assert_numbers(&seen, 10..20);
    assert_eq!(replay(&stream, seen.last().unwrap().checkpoint()).len(), 1);
    assert_numbers(&replay(&stream, json!({"recordingId": stopped.id})), 0..20);
}

#[test]
fn a_checkpoint_that_is_no_message_boundary_is_refused_with_the_valid_range() {
    let stream = stream("aeron:ipc?term-length=65536|mtu=1408|init-term-id=0|term-id=1|term-offset=0");
    let mut sink = recorder(&stream);
    let ends = [200, 5000, 200].map(|length| sink.offer(&numbered(0, length)).unwrap().0);
    sink.close().unwrap();
    let recording = Operator::of(&stream).await_stopped();
    let range = format!("valid range is 65536 to {}", ends[2]);
    let cases = [
        (-1, "outside"),
        (0, "outside"),
        (i64::MIN, "outside"),
        (i64::MAX, "outside"),
        (ends[2] + 32, "never recorded, resume from"),
        (ends[0] + 1, "middle of a frame"),
        (ends[0] + 64, "middle of a frame"),
        (ends[2] - 32, "middle of a frame"),
        (ends[0] + 1408, "middle of a message"),
    ];
    for (position, fault) in cases {
        for config in [archived, catching_up].map(|mode| mode(&stream, at(&recording, position))) {
            assert_mentions(&refusal(&config, Status::BadCheckpoint), &[&position.to_string(), fault, &range]);
        }
    }
}

#[test]
fn a_checkpoint_of_another_stream_or_of_no_recording_is_refused() {
    let (ours, theirs) = (stream(SMALL_IPC), stream(SMALL_IPC));
    let (own, other) = (record(&ours, 0..10), record(&theirs, 0..10));
    assert_mentions(
        &refusal(&archived(&ours, at(&other, 0)), Status::BadCheckpoint),
        &[&other.to_string(), "is not of"],
    );
    let error = refusal(&archived(&ours, json!({"recordingId": 999_999})), Status::NoRecording);
    assert_mentions(&error, &["999999", &own.to_string()]);
    assert_mentions(&refusal(&archived(&ours, json!({"startPosition": 0})), Status::InvalidConfig), &["recordingId"]);
}

#[test]
fn a_checkpoint_ahead_of_an_active_recording_waits_for_it() {
    let stream = stream(SMALL_IPC);
    let mut sink = recorder(&stream);
    let first_end = sink.offer(&numbered(0, 32)).unwrap().0;
    sink.flush(PATIENCE).unwrap();
    let ahead = at(&Operator::of(&stream).recordings()[0], first_end + 64);
    let impatient = catching_up(&stream, with(&ahead, json!({"archive": {"timeoutMillis": 2000}})));
    std::thread::scope(|scope| {
        let patient =
            scope.spawn(|| source(&catching_up(&stream, with(&ahead, json!({"archive": {"timeoutMillis": 60_000}})))));
        assert_mentions(&refusal(&impatient, Status::BadCheckpoint), &["outside", &format!("0 to {first_end}")]);
        sink.offer(&numbered(1, 32)).unwrap();
        send(&mut sink, 2..10);
        assert_numbers(&read_messages(&mut patient.join().unwrap(), 8), 2..10);
    });
}

/// The whole lines of a consumer's journal: each is a message's number and checkpoint.
fn journal(path: &str) -> Vec<(u64, Value)> {
    let text = std::fs::read_to_string(path).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

/// An engine that restarts from its journal, and runs until it is killed.
fn consume(stream: &Value, path: &str) {
    let start = journal(path).pop().map_or(json!({"recordings": "ALL"}), |(_, checkpoint)| checkpoint);
    let mut file = std::fs::File::options().create(true).append(true).open(path).unwrap();
    read_until(&mut source(&catching_up(stream, start)), |seen| {
        if seen.is_message() {
            // The newline comes first, to close any line that a kill has torn.
            file.write_all(format!("\n{}", json!([seen.number(), seen.checkpoint()])).as_bytes()).unwrap();
            // Slow enough for a kill to land part-way.
            std::thread::sleep(Duration::from_micros(100));
        }
        false
    });
}

#[test]
fn a_consumer_killed_at_random_points_misses_and_repeats_nothing() {
    if let Some(task) = child_task() {
        return consume(&task["stream"], task["journal"].as_str().unwrap());
    }
    let (stream, site) = (stream("aeron:ipc"), Site::new());
    let path = site.file("journal").to_str().unwrap().to_owned();
    record(&stream, 0..2000);
    let (mut sink, mut sent) = (recorder(&stream), 2000);
    let mut command = this_test_as_child(&json!({"stream": stream, "journal": path}));
    let mut random = fastrand::Rng::with_seed(9);
    for round in 1..=12 {
        let consumer = Process::spawn(&mut command);
        send(&mut sink, sent..sent + 100);
        sent += 100;
        // The first kills land in the replay, and the last ones on the live stream.
        let target = if round == 12 { sent } else { (round * 350 - random.u64(0..350)).min(sent) };
        wait_until("the consumer", || journal(&path).len() as u64 >= target);
        if round < 12 {
            send(&mut sink, sent..sent + 50);
            sent += 50;
        }
        consumer.signal(libc::SIGKILL);
    }
    assert!(journal(&path).into_iter().map(|(number, _)| number).eq(0..sent));
}
