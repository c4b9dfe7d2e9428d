//! Ranges beside what has been removed.

use crate::fixture::*;
use std::fs;
use support::run;

/// Has `aconn purge` remove all that a reader which has got as far as `token` needs no more.
fn purge(site: &Site, stream: &Value, token: &str) {
    fs::write(site.file("reader"), token).unwrap();
    let (channel, stream_id) = (stream["channel"].as_str().unwrap(), &stream["streamId"]);
    let command = format!("purge --channel '{channel}' --stream-id {stream_id} --max-size 0 --checkpoint reader --yes");
    wait_until("the replays to end", || !run::run(site, &command).ok().contains("being replayed"));
}

#[test]
fn a_range_is_missing_data_if_a_recording_that_was_purged_whole_may_have_had_some_of_it() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let stream = |id: i32| with(&site.external(), json!({"channel": SHORT_IPC, "streamId": id}));
    let (stamped, unmarked, numbered, produced) = (stream(1001), stream(1002), stream(1003), stream(1004));
    let record_runs = |first: i64| {
        record_values(&numbered, first..first + 10);
        record_values(&with(&produced, json!({"producerId": "engine"})), first..first + 10);
        record_values(&unmarked, (0..10).map(|_| now()));
        record_stamped(&stamped, 10);
    };
    let before = pause();
    record_runs(1);
    let tokens = [&stamped, &unmarked, &numbered, &produced].map(|it| (it, read_all(&many(it, "ARCHIVE")).1));
    let between = pause();
    record_runs(11);
    tokens.iter().for_each(|(stream, token)| purge(&site, stream, token));

    let is_missing = |stream, keys| assert_eq!(fails(stream, keys, Status::NoRecording, &["skipMissing"]), [0; 0]);
    for stream in [&stamped, &unmarked] {
        is_missing(stream, json!({"from": time(before), "until": time(between)}));
        is_missing(stream, json!({"until": time(between)}));
        is_missing(stream, json!({"from": before, "order": "VALUE"}));
        assert_eq!(read(stream, json!({"from": time(between)})).len(), 10);
        assert_eq!(read(stream, json!({"from": between})).len(), 10);
        assert_eq!(read(stream, json!({"last": 10})).len(), 10);
        assert_eq!(read(stream, json!({"last": 11})).len(), 10);
        let skipped = replay(&archived(stream, json!({"from": time(before), "skipMissing": true})));
        assert_eq!((of_kind(&skipped, ACONN_EVENT_GAP).len(), values(&skipped).len()), (1, 10));
    }
    assert_eq!(read(&stamped, json!({"from": time(TIME), "until": time(before)})), [0; 0]);
    assert_eq!(read(&unmarked, json!({"from": time(between), "valueOffset": 8})).len(), 10);
    is_missing(&numbered, json!({"from": 5, "until": 8}));
    is_missing(&produced, json!({"from": 10}));
    assert_eq!(read(&produced, json!({"from": 11})), Vec::from_iter(11..21));
}

#[test]
fn removed_segments_matter_unless_the_values_rise_or_their_recording_ended_first() {
    let stream = SHARED.stream(SHORT_IPC);
    let recording = record_values(&stream, TIME..TIME + 4000);
    Operator::of(&stream).purge_segments(recording.id, 2 * SEGMENT);
    let from = time(TIME + 3990);
    fails(&stream, json!({"from": from}), Status::NoRecording, &["valuesRise", "skipMissing"]);
    assert_eq!(read(&stream, json!({"from": from, "valuesRise": true})).len(), 10);
    fails(&stream, json!({"until": from, "valuesRise": true}), Status::NoRecording, &["skipMissing"]);
    assert_eq!(read(&stream, json!({"last": 10})).len(), 10);

    let (later, times) = (time(pause()), record_stamped(&stream, 10));
    assert_eq!(read(&stream, json!({"from": later})), times);

    // A token from before the first event must not hide the loss.
    let keys = json!({"from": time(TIME), "valuesRise": true, "skipMissing": true});
    let start = token(&mut source(&archived(&stream, keys.clone())), 0);
    assert_eq!(of_kind(&replay(&archived(&stream, resuming(&keys, &start))), ACONN_EVENT_GAP).len(), 1);
}

#[test]
fn a_producers_range_may_begin_with_the_first_number_that_is_left() {
    let stream = SHARED.stream(SHORT_IPC);
    let recording = record_values(&with(&stream, json!({"producerId": "engine"})), 1..=4000);
    Operator::of(&stream).purge_segments(recording.id, 2 * SEGMENT);
    let left = read(&stream, json!({}));
    assert!(left[0] > 1);
    for order in ["PUBLISHER", "VALUE"] {
        assert_eq!(read(&stream, json!({"from": left[0], "order": order})), left);
        fails(&stream, json!({"from": left[0] - 1, "order": order}), Status::NoRecording, &["skipMissing"]);
    }
}

#[test]
fn a_number_far_beyond_any_time_of_the_stream_does_not_excuse_what_has_been_removed() {
    let (stream, first_id) = (SHARED.stream(SHORT_IPC), 1 << 61);
    let recording = record_values(&stream, first_id..first_id + 4000);
    Operator::of(&stream).purge_segments(recording.id, 2 * SEGMENT);
    for values_rise in [false, true] {
        fails(&stream, json!({"from": first_id, "valuesRise": values_rise}), Status::NoRecording, &["skipMissing"]);
    }
}

#[test]
fn a_search_among_rising_values_needs_only_a_few_segments() {
    let stream = SHARED.stream(SHORT_IPC);
    let recording = record_values(&stream, (1..).take(200 * PER_SEGMENT as usize));
    // The Archive cannot replay a segment that has no file.
    let is_needed =
        |segment: &i64| [0, 199].contains(segment) || (149..153).contains(segment) || (170..180).contains(segment);
    for segment in (0..200).filter(|it| !is_needed(it)) {
        fs::remove_file(SHARED.segment_file(recording.id, segment * SEGMENT)).unwrap();
    }
    let from = 150 * PER_SEGMENT as i64 + 500;
    for offset in [Value::Null, json!(8)] {
        let keys = json!({"from": from, "valuesRise": true, "valueOffset": offset});
        let (seen, _) = read_some(&archived(&stream, keys), 100);
        assert_eq!(values(&seen), Vec::from_iter(from..from + 100));
    }
}
