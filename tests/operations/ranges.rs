//! `stampTime`, `from` and `until`.

use crate::fixture::*;
use std::time::SystemTime;

/// Each three share a value, and some are fragmented.
fn value_of(number: u64) -> i64 {
    (number / 3 * 10) as i64 - 500
}

fn send_valued(sink: &mut Sink, numbers: Range<u64>) {
    numbers.for_each(|number| _ = sink.offer_value(&numbered(number, mixed_length(number)), value_of(number)).unwrap());
    sink.flush(PATIENCE).unwrap();
}

fn record_valued(stream: &Value, numbers: Range<u64>) -> Recording {
    send_valued(&mut recorder(stream), numbers);
    Operator::of(stream).await_stopped()
}

fn replay(stream: &Value, settings: Value) -> Vec<Seen> {
    read_to(&mut source(&archived(stream, settings)), ACONN_EVENT_REPLAY_ENDED)
}

#[test]
fn a_range_has_exactly_the_messages_within_it() {
    let (stream, mut random) = (SHARED.stream(SHORT_IPC), fastrand::Rng::with_seed(15));
    [0..3000, 3000..3000, 3000..3900].into_iter().for_each(|numbers| _ = record_valued(&stream, numbers));
    let edges = [(i64::MIN, i64::MAX), (-500, -500), (0, 1), (9490, 9510), (12_490, 20_000), (20_000, 30_000)];
    let drawn = std::iter::repeat_with(|| (random.i64(-600..13_000), random.i64(0..3000)))
        .map(|(from, length)| (from, from + length));
    for (index, (from, until)) in edges.into_iter().chain(drawn.take(10)).enumerate() {
        let publishers = ["ONE", "MANY"][index % 2];
        let seen = replay(&stream, json!({"from": from, "until": until, "publishers": publishers}));
        let expected = Vec::from_iter((0..3900).filter(|&number| (from..until).contains(&value_of(number))));
        assert!(numbers(&seen) == expected, "{from} to {until}: {:?}", numbers(&seen));
        assert!(!notices(&seen).contains(&ACONN_EVENT_GAP));
    }
}

#[test]
fn a_token_resumes_within_a_range_and_beyond_its_end() {
    let stream = SHARED.stream(SHORT_IPC);
    [0..900, 900..1800, 1800..2700].into_iter().for_each(|numbers| _ = record_valued(&stream, numbers));
    let range = archived(&stream, json!({"from": value_of(600), "until": value_of(1200)}));
    let mut first = source(&range);
    let unread = first.checkpoint(0).unwrap();
    assert_numbers(&read_messages(&mut first, 100), 600..700);
    let within = first.checkpoint(u32::MAX).unwrap();
    read_to(&mut first, ACONN_EVENT_REPLAY_ENDED);
    let at_end = first.checkpoint(u32::MAX).unwrap();

    assert_numbers(&replay(&range, json!({"checkpoint": unread})), 600..1200);
    assert_numbers(&replay(&range, json!({"checkpoint": within})), 700..1200);
    assert_numbers(&replay(&range, json!({"checkpoint": at_end})), 0..0);
    assert_numbers(&replay(&stream, json!({"checkpoint": at_end})), 1200..2700);
}

#[test]
fn a_source_waits_for_a_value_that_is_yet_to_come_and_then_goes_live() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut sink = recorder(&stream);
    send_valued(&mut sink, 0..300);
    let mut source = source(&catching_up(&stream, json!({"from": value_of(600)})));
    let mut seen = read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
    send_valued(&mut sink, 300..900);
    read_through(&mut source, &mut seen, 899);
    let mut next = 900;
    wait_until("a live message", || {
        send_valued(&mut sink, next..next + 1);
        read_through(&mut source, &mut seen, next);
        next += 1;
        seen.last().unwrap().flags & ACONN_FLAG_REPLAYED == 0
    });
    assert_numbers(&seen, 600..next);
}

#[test]
fn a_range_that_reaches_into_removed_segments_is_missing_data() {
    let stream = SHARED.stream(SHORT_IPC);
    let recording = record_valued(&stream, 0..1500);
    Operator::of(&stream).purge_segments(recording.id, 2 * SEGMENT);
    let first_held = numbers(&replay(&stream, json!({})))[0];
    assert_numbers(&replay(&stream, json!({"from": value_of(1200), "valuesRise": true})), 1200..1500);

    for range in [json!({"from": value_of(3)}), json!({"from": value_of(3), "until": value_of(9)})] {
        let mut source = source(&archived(&stream, range));
        let (seen, status) = read_to_failure(&mut source);
        assert_eq!((numbers(&seen).len(), status), (0, Status::NoRecording));
        assert_mentions(&source.last_error(), &["purged", "skipMissing"]);
    }
    let seen = replay(&stream, json!({"from": value_of(3), "skipMissing": true}));
    assert_numbers(&seen, first_held..1500);
    assert_eq!(seen.iter().find(|seen| seen.kind == ACONN_EVENT_GAP).map(|gap| gap.value), Some(2 * SEGMENT));
}

#[test]
fn a_recording_with_no_values_is_an_error_that_names_stamp_time() {
    let stream = SHARED.stream(SHORT_IPC);
    record(&stream, 0..PER_RECORDING);
    for range in [json!({"from": "2026-01-01T00:00:00Z"}), json!({"from": 0}), json!({"until": 5})] {
        assert_mentions(&refusal(&archived(&stream, range), Status::BadCheckpoint), &["stampTime"]);
    }
}

#[test]
fn every_kind_of_offer_is_stamped_and_a_given_value_is_refused() {
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as i64;
    let stream = SHARED.stream(SHORT_IPC);
    let mut reader = source(&stream);
    let (mut sink, before) = (support::connected_sink(&with(&stream, json!({"stampTime": true}))), now());
    let (short, long) = (numbered(0, 32), numbered(0, 5000));
    assert_eq!(sink.offer_short(&short), None);
    [sink.offer(&short), sink.try_offer(&long), sink.offer_value(&short, 0)].into_iter().for_each(|it| _ = it.unwrap());
    sink.claim(32).unwrap().copy_from_slice(&short);
    let before_commit = now();
    sink.commit().unwrap();
    let batch = [(&short[..], 0), (&long[..], 0), (&short[..], 7)];
    assert_eq!(sink.offer_batch(|index| batch.get(index).copied()), Ok(2));
    assert_eq!(sink.offer_batch(|index| batch[2..].get(index).copied()), Err(Status::InvalidArgument));
    assert_eq!(sink.offer_value(&short, 7), Err(Status::InvalidArgument));
    assert_mentions(&sink.report().last_error(), &["stampTime"]);

    let stamps = Vec::from_iter(messages(&read_messages(&mut reader, 6)).map(|seen| seen.value));
    assert!([&[before], &stamps[..3], &[before_commit], &stamps[3..], &[now()]].concat().is_sorted(), "{stamps:?}");
    assert_eq!(sink.metrics().published_count, 6);
}
