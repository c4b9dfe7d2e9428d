//! A producer loses its recording, its Archive or its driver.

use crate::fixture::*;

#[track_caller]
fn await_rebuilt(sink: &mut Sink, count: u64) {
    wait_until("a new publication", || sink.metrics().reconnect_count == count);
}

/// Sends 1 to 10, and then 11 while the Archive is paused, which is then killed. The driver goes on.
fn lose_one_message(site: &Site, changes: Value) -> (Value, Sink) {
    let archive = site.archive(&["--attach"]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    let mut sink = sink(&with(&producing(&stream), changes));
    offer(&mut sink, 1..=10);
    flush(&mut sink);
    pause(&archive);
    offer(&mut sink, 11..=11);
    (stream, sink)
}

#[test]
fn a_message_that_was_not_recorded_finishes_the_sink_and_the_next_fills_it_in() {
    let site = Site::new();
    let _driver = site.c_driver(json!({"clientLivenessMillis": 3000}));
    let (stream, mut sink) = lose_one_message(&site, json!({}));
    assert_eq!(sink.flush(Duration::ZERO), Err(Status::TimedOut));
    let _archive = site.archive(&["--attach"]);
    // The receipt is answered with no call on the sink itself.
    assert_eq!(sink.receipts().wait(sink.receipt(), PATIENCE).unwrap_err().status, Status::SequenceLost);
    assert_eq!(sink.flush(PATIENCE), Err(Status::SequenceLost));
    assert_mentions(&sink.report().last_error(), &["up to 11", "up to 10", "Create a new sink"]);
    assert_eq!(sink.offer_value(b"beyond the hole", 12), Err(Status::SequenceLost));
    assert_eq!((sink.metrics().unconfirmed_bytes, sink.close()), (64, Err(Status::DataLost)));
    assert_eq!(live(&producing(&stream), 1..=12), Some(10));
    assert_output(&stream, 1..=12);
}

#[test]
fn a_sink_that_does_not_reconnect_says_that_its_sequence_is_lost() {
    let site = Site::new();
    let _driver = site.c_driver(json!({"clientLivenessMillis": 3000}));
    let (_, mut sink) = lose_one_message(&site, json!({"reconnect": false}));
    assert_eq!(sink.flush(PATIENCE), Err(Status::SequenceLost));
    assert_mentions(&sink.report().last_error(), &["lost the Archive"]);
}

#[test]
fn a_sink_that_has_lost_nothing_goes_on() {
    let site = Site::new();
    let archive = site.archive(&[]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    let (mut sink, operator) = (producer(&stream), Operator::of(&stream));
    offer(&mut sink, 1..=10);
    flush(&mut sink);
    operator.stop_recording(operator.recordings()[0].id);
    await_rebuilt(&mut sink, 1);

    // These are recorded, though the sink may not have been told.
    let (position, id) = (offer(&mut sink, 11..=20), operator.recordings()[1].id);
    wait_until("the messages to be recorded", || operator.recorded(id) == position);
    drop(archive);
    let _archive = site.archive(&[]);
    sink.receipts().wait(sink.receipt(), PATIENCE).unwrap();
    await_rebuilt(&mut sink, 2);
    offer(&mut sink, 21..=30);
    flush(&mut sink);
    assert_eq!((sink.resume_value(), sink.metrics().unconfirmed_bytes, sink.close()), (None, 0, Ok(())));
    assert_output(&stream, 1..=30);
}

#[test]
fn an_archive_that_returns_without_what_it_had_confirmed_finishes_the_sink() {
    let site = Site::new();
    let archive = site.archive(&[]);
    let mut sink = producer(&with(&site.external(), json!({"channel": SHORT_IPC})));
    offer(&mut sink, 1..=10);
    flush(&mut sink);
    drop(archive);
    std::fs::remove_dir_all(site.file("archive")).unwrap();
    let _archive = site.archive(&[]);
    assert_eq!(await_failure(&mut sink), Status::SequenceLost);
    assert_mentions(&sink.report().last_error(), &["up to 10", "holds none"]);
}

#[test]
fn the_sequence_goes_on_past_the_maximum_position() {
    let stream = SHARED.stream(&format!("{SHORT_IPC}|init-term-id=0|term-id={}|term-offset=0", i32::MAX));
    let mut sink = producer(&stream);
    for value in 1..=2 * PER_SEGMENT {
        wait_until("a publication with room", || sink.offer_value(payload(value).as_bytes(), value).is_ok());
    }
    assert_eq!((sink.metrics().reconnect_count, sink.close()), (1, Ok(())));
    assert_output(&stream, 1..=2 * PER_SEGMENT);
}

#[test]
fn the_receipt_of_a_lost_first_message_needs_no_call_on_the_sink() {
    let site = Site::new();
    let archive = site.archive(&[]);
    let mut sink = producer(&with(&site.external(), json!({"channel": SHORT_IPC})));
    pause(&archive);
    offer(&mut sink, 1..=1);
    drop(archive);
    let _archive = site.archive(&[]);
    assert_eq!(sink.receipts().wait(sink.receipt(), PATIENCE).unwrap_err().status, Status::SequenceLost);
}
