//! Ranges and `last` in CATCH_UP mode.

use crate::fixture::*;

#[test]
fn values_in_no_order_are_filtered_live_too() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut sink = recorder(&stream);
    send_values(&mut sink, [1, 2]);
    let mut reader = source(&catching_up(&stream, json!({"from": 100})));
    assert_eq!(values(&read_to(&mut reader, ACONN_EVENT_CAUGHT_UP)), [0; 0]);
    let mut next = 100;
    wait_until("a live message", || {
        send_values(&mut sink, [3, next, 4]);
        let seen = read_messages(&mut reader, 1);
        assert_eq!(values(&seen), [next]);
        next += 1;
        seen.last().unwrap().flags & ACONN_FLAG_REPLAYED == 0
    });
    send_values(&mut sink, (0..300).map(|index| index % 100).chain([500]));
    assert_eq!(values(&read_messages(&mut reader, 1)), [500]);
}

#[test]
fn last_goes_on_with_what_comes_next() {
    let stream = SHARED.stream(SHORT_IPC);
    record_values(&stream, 1..=10);
    let mut sink = recorder(&stream);
    send_values(&mut sink, 11..=12);
    let readers = [0, 1, 5].map(|last| (last, source(&catching_up(&stream, json!({"last": last})))));
    assert_eq!(read(&stream, json!({"last": 3})), [10, 11, 12]);
    send_values(&mut sink, 13..=14);
    for (last, mut reader) in readers {
        assert_eq!(values(&read_messages(&mut reader, last as usize + 2)), Vec::from_iter(13 - last..=14));
    }
}
