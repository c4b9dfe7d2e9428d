//! Bounds that mean nothing for a stream's values, and values that break their promise.

use crate::fixture::*;

fn producer(stream: &Value) -> Value {
    with(stream, json!({"producerId": "engine"}))
}

#[test]
fn a_time_is_refused_for_a_producers_numbers_unless_something_gives_it_times() {
    let (stream, before) = (SHARED.stream(SHORT_IPC), now());
    let mut sink = recorder(&producer(&stream));
    (1..=50).for_each(|number| _ = sink.offer_value(&holding(before + number), number).unwrap());
    drop(sink);
    await_all_stopped(&stream);
    let early = json!({"from": time(TIME), "until": time(TIME + 1)});
    for range in [json!({"from": time(before)}), json!({"until": time(now())}), early] {
        assert_refused(&archived(&stream, range), Status::InvalidConfig, &["producerId", "valueOffset"]);
    }
    fails(&stream, json!({"from": before}), Status::InvalidConfig, &["only up to"]);
    assert_eq!(read(&stream, json!({"from": 49, "until": 10_i64.pow(18)})), [49, 50]);
    assert_eq!(read(&stream, json!({"from": 49})), [49, 50]);
    assert_eq!(read(&stream, json!({"from": time(before + 49), "valueOffset": 8})), [before + 49, before + 50]);
    assert_eq!(read(&stream, json!({"from": time(49), "valuesAreTimes": true})), [49, 50]);
}

#[test]
fn what_has_no_times_is_no_reason_to_refuse_a_range_that_it_was_recorded_outside() {
    let (stream, start) = (SHARED.stream(SHORT_IPC), time(pause()));
    let record_without_times = |numbers: std::ops::Range<i64>| {
        record(&stream, 0, 20);
        record_values(&stream, numbers.clone());
        record_values(&producer(&stream), numbers);
    };
    record_without_times(1..20);
    let (from, times, until) = (time(pause()), record_stamped(&stream, 20), time(pause()));
    assert_eq!(read(&stream, json!({"from": from})), times);
    record_without_times(20..40);
    for order in ["PUBLISHER", "VALUE"] {
        assert_eq!(read(&stream, json!({"from": from, "until": until, "order": order})), times);
    }
    fails(&stream, json!({"from": from}), Status::InvalidConfig, &["producerId"]);
    fails(&stream, json!({"from": start, "until": until}), Status::InvalidConfig, &["producerId"]);
}

#[test]
fn last_does_not_hide_a_publication_that_has_no_times() {
    let [absent, numbered] = [0; 2].map(|_| SHARED.stream(SHORT_IPC));
    let from = time(pause());
    [&absent, &numbered].into_iter().for_each(|stream| _ = record_stamped(stream, 20));
    record(&absent, 0, 20);
    record_values(&producer(&numbered), 1..20);
    for keys in [json!({"from": from, "last": 5}), json!({"until": time(pause()), "last": 5})] {
        fails(&absent, keys.clone(), Status::BadCheckpoint, &["all 0"]);
        fails(&numbered, keys, Status::InvalidConfig, &["producerId"]);
    }
    let from = time(pause());
    for stream in [absent, numbered] {
        let times = record_stamped(&stream, 20);
        assert_eq!(read(&stream, json!({"from": from, "last": 5})), times[15..]);
    }
}

#[test]
fn values_that_are_absent_or_too_small_are_no_times() {
    let [absent, millis] = [0; 2].map(|_| SHARED.stream(SHORT_IPC));
    (0..2).for_each(|run| _ = record(&absent, run, 20));
    record_values(&millis, (0..20).map(|index| TIME / 1_000_000 + index));
    for values_rise in [false, true] {
        for bound in ["from", "until"] {
            let keys = json!({bound: time(if bound == "from" { TIME } else { now() }), "valuesRise": values_rise});
            fails(&absent, keys.clone(), Status::BadCheckpoint, &["stampTime", "valueOffset"]);
            fails(&millis, with(&keys, json!({"valuesAreTimes": true})), Status::InvalidConfig, &["not nanoseconds"]);
            fails(&millis, keys, Status::InvalidConfig, &["not nanoseconds"]);
        }
        fails(&absent, json!({"from": TIME, "valuesRise": values_rise}), Status::BadCheckpoint, &["all 0"]);
        fails(&absent, json!({"from": 5, "valuesRise": values_rise}), Status::BadCheckpoint, &["all 0"]);
    }
    record_values(&absent, 1..8);
    assert_eq!(read(&absent, json!({"from": 5})), [5, 6, 7]);
}

#[test]
fn a_number_that_is_negative_or_in_seconds_is_refused_where_values_are_times() {
    let [marked, unmarked] = [0; 2].map(|_| SHARED.stream(SHORT_IPC));
    record_stamped(&marked, 20);
    record_values(&unmarked, TIME..TIME + 20);
    for stream in [marked, unmarked] {
        assert_refused(&archived(&stream, json!({"from": -3600})), Status::InvalidConfig, &["count back", "datetime"]);
        for keys in [json!({"from": now() / 1_000_000_000}), json!({"until": now() / 1_000_000})] {
            assert_refused(&archived(&stream, keys), Status::InvalidConfig, &["seconds", "nanoseconds"]);
        }
        for from in [json!(0), json!(i64::MIN), json!("1969-01-01T00:00:00Z")] {
            assert_eq!(read(&stream, json!({"from": from})).len(), 20);
        }
    }
}

#[test]
fn such_a_number_is_refused_however_few_times_a_search_comes_across() {
    let [long, short] = [0; 2].map(|_| SHARED.stream(SHORT_IPC));
    record_values(&long, TIME..TIME + 3000);
    record_values(&short, TIME..TIME + 3);
    let refuses = |stream, keys, cause| assert_refused(&archived(stream, keys), Status::InvalidConfig, &[cause]);
    for keys in [json!({"valuesRise": true}), json!({"valuesRise": true, "valueOffset": 8}), json!({"last": 3})] {
        refuses(&long, with(&keys, json!({"from": -3600})), "count back");
        refuses(&long, with(&keys, json!({"from": TIME / 1_000_000_000})), "seconds");
        refuses(&long, with(&keys, json!({"until": TIME / 1_000_000})), "seconds");
    }
    refuses(&short, json!({"from": TIME / 1_000_000_000}), "seconds");
    assert_eq!(read(&short, json!({"from": -5})).len(), 3);
}

#[test]
fn a_value_that_falls_fails_a_source_that_needs_them_to_rise() {
    let stream = SHARED.stream(SHORT_IPC);
    record_values(&stream, (1..=3000).chain([5]).chain(3001..3010));
    for (keys, key) in [(json!({"valuesRise": true}), "valuesRise"), (json!({"order": "VALUE"}), "order: VALUE")] {
        let words = ["falls from 3000 to 5", key];
        assert_eq!(fails(&stream, keys.clone(), Status::BadCheckpoint, &words), Vec::from_iter(1..=3000));
        let (_, token) = read_some(&archived(&stream, keys.clone()), 3000);
        assert_eq!(fails(&stream, resuming(&keys, &token), Status::BadCheckpoint, &words), [0; 0]);
    }
    fails(&stream, json!({"valuesRise": true, "from": 3005}), Status::BadCheckpoint, &["falls from 3000 to 5"]);
    assert_eq!(read(&stream, json!({"from": 5, "until": 6})), [5, 5]);
}

#[test]
fn a_message_that_is_too_short_has_no_value_to_go_by() {
    let stream = SHARED.stream(SHORT_IPC);
    let (mut live, mut sink) = (source(&with(&stream, json!({"valueOffset": 8}))), recorder(&stream));
    read_to(&mut live, ACONN_EVENT_SESSION_JOINED);
    for (payload, value) in [(holding(7), 7), (vec![1; 15], 0), (holding(9), 9)] {
        sink.offer_value(&payload, 1).unwrap();
        assert_eq!(values(&read_messages(&mut live, 1)), [value]);
    }
    drop(sink);
    await_all_stopped(&stream);
    assert_eq!(read(&stream, json!({"valueOffset": 8})), [7, 0, 9]);
    for keys in [json!({"from": 8}), json!({"from": 8, "valuesRise": true}), json!({"order": "VALUE"})] {
        fails(&stream, with(&keys, json!({"valueOffset": 8})), Status::BadCheckpoint, &["15 bytes", "valueOffset"]);
    }
}

#[test]
fn a_message_that_is_too_long_is_reported_only_within_the_range() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut sink = recorder(&stream);
    [5, 1, 9, 6, 2].into_iter().for_each(|value| _ = sink.offer_value(&[1; 3000], value).unwrap());
    drop(sink);
    let seen = replay(&archived(&stream, json!({"from": 5, "until": 9, "maxMessageBytes": 2000})));
    assert_eq!(of_kind(&seen, ACONN_EVENT_MESSAGE_SKIPPED).len(), 2);
}
