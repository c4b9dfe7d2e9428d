//! An operator removes recorded data while sources are reading.

use crate::fixture::*;
use crate::holes::*;

failing_and_skipping! {
    purged_segments detached_segments a_truncated_recording a_recording_truncated_to_nothing a_purged_recording
    a_recording_migrated_away segments_purged_under_a_stalled_live_source a_purge_just_behind_a_stalled_live_source
    segments_purged_from_a_recording_that_began_after_create removing_what_was_read_is_harmless
}

const WHOLE: Range<i64> = 0..4 * SEGMENT;

/// Removes data from the recording that is being read, from the next, and from the last.
fn in_each_recording(on_missing: OnMissing, gone: Range<i64>, remove: impl Fn(&Value, &Recording)) {
    for index in [1, 2, 0] {
        let stream = SHARED.stream(SHORT_IPC);
        let series = record_series::<3>(&stream);
        let readers = Reader::both(&stream, on_missing, 100);
        remove(&stream, &series[index]);
        for mut reader in readers {
            reader.assert_reports_removal(0..3 * PER_RECORDING, &Hole::in_series(&series, index, gone.clone()));
        }
    }
}

fn purged_segments(on_missing: OnMissing) {
    in_each_recording(on_missing, 0..2 * SEGMENT, |stream, recording| {
        Operator::of(stream).purge_segments(recording.id, 2 * SEGMENT);
    });
}

fn detached_segments(on_missing: OnMissing) {
    in_each_recording(on_missing, 0..2 * SEGMENT, |stream, recording| {
        // The files stay, so a replay that has begun would read on.
        let operator = Operator::of(stream);
        operator.detach_segments(recording.id, 2 * SEGMENT);
        operator.stop_replays(recording.id);
    });
}

fn a_truncated_recording(on_missing: OnMissing) {
    let stop = 2 * SEGMENT + 10 * FRAME;
    in_each_recording(on_missing, stop..WHOLE.end, |stream, recording| {
        Operator::of(stream).truncate(recording.id, stop);
    });
}

fn a_recording_truncated_to_nothing(on_missing: OnMissing) {
    in_each_recording(on_missing, WHOLE, |stream, recording| Operator::of(stream).truncate(recording.id, 0));
}

fn a_purged_recording(on_missing: OnMissing) {
    in_each_recording(on_missing, WHOLE, |stream, recording| Operator::of(stream).purge(recording.id));
}

fn a_recording_migrated_away(on_missing: OnMissing) {
    in_each_recording(on_missing, WHOLE, |stream, recording| {
        let elsewhere = with(stream, json!({"channel": format!("{}|{}", udp(), continuing(recording, WHOLE.end))}));
        let (operator, destination) = (Operator::of(stream), record(&elsewhere, 0..1));
        // A migration does not wait for replays, and one that has a file open would read on.
        operator.stop_replays(recording.id);
        operator.migrate(recording.id, destination.id);
    });
}

/// A live source that has read 1,000 messages, and then stops polling.
fn stalled(channel: &str, on_missing: OnMissing) -> (Reader, Sink, Operator, i64) {
    let stream = SHARED.stream(channel);
    let mut sink = recorder(&stream);
    let mut reader = Reader::open(&stream, "CATCH_UP", on_missing);
    let mut next = go_live(&mut reader.source, &mut sink, &mut reader.seen, 0);
    while next < 1000 {
        next = go_live(&mut reader.source, &mut sink, &mut reader.seen, next);
    }
    let id = reader.seen.last().unwrap().recording_id;
    (reader, sink, Operator::of(&stream), id)
}

fn segments_purged_under_a_stalled_live_source(on_missing: OnMissing) {
    for channel in [SHORT_IPC, &short_udp()] {
        let (mut reader, mut sink, operator, id) = stalled(channel, on_missing);
        sink.send_and_flush(messages(&reader.seen).count() as u64..5000);
        operator.purge_segments(id, 4 * SEGMENT);
        sink.send_and_flush(5000..6000);
        reader.assert_reports_removal(0..6000, &Hole { recording_id: id, first_number: 0, positions: 0..4 * SEGMENT });
    }
}

fn a_purge_just_behind_a_stalled_live_source(on_missing: OnMissing) {
    let (mut reader, mut sink, operator, id) = stalled(SHORT_IPC, on_missing);
    sink.send_and_flush(messages(&reader.seen).count() as u64..1100);
    operator.purge_segments(id, SEGMENT);
    sink.send_and_flush(1100..3000);
    // The publisher has lapped the source, so the rest of the first segment is in neither the log nor the Archive.
    reader.assert_reports_removal(0..3000, &Hole { recording_id: id, first_number: 0, positions: 0..SEGMENT });
}

fn segments_purged_from_a_recording_that_began_after_create(on_missing: OnMissing) {
    let stream = SHARED.stream(SHORT_IPC);
    let [first] = record_series(&stream);
    let mut reader = Reader::open(&stream, "CATCH_UP", on_missing);
    let series = [first, record(&stream, PER_RECORDING..2 * PER_RECORDING)];
    Operator::of(&stream).purge_segments(series[1].id, SEGMENT);
    reader.assert_reports_removal(0..2 * PER_RECORDING, &Hole::in_series(&series, 1, 0..SEGMENT));
}

fn removing_what_was_read_is_harmless(on_missing: OnMissing) {
    let stream = SHARED.stream(SHORT_IPC);
    let (series, operator) = (record_series::<4>(&stream), Operator::of(&stream));
    let readers = Reader::both(&stream, on_missing, (2 * PER_RECORDING + 2 * PER_SEGMENT + 1) as usize);
    operator.purge(series[0].id);
    operator.truncate(series[1].id, SEGMENT);
    operator.purge_segments(series[2].id, 2 * SEGMENT);
    readers.into_iter().for_each(|mut reader| reader.assert_whole(0..4 * PER_RECORDING));
}

#[test]
fn purging_the_recording_that_a_source_has_finished_is_harmless() {
    let stream = SHARED.stream(SHORT_IPC);
    let first = record(&stream, 0..100);
    let mut reader = Reader::open(&stream, "CATCH_UP", OnMissing::Fail);
    reader.seen = read_to(&mut reader.source, ACONN_EVENT_CAUGHT_UP);
    Operator::of(&stream).purge(first.id);
    record(&stream, 100..200);
    reader.assert_whole(0..200);
}

#[test]
fn segments_that_are_attached_again_before_they_are_due_are_read() {
    let stream = SHARED.stream(SHORT_IPC);
    let (series, operator) = (record_series::<2>(&stream), Operator::of(&stream));
    let readers = Reader::both(&stream, OnMissing::Fail, 100);
    operator.detach_segments(series[1].id, 2 * SEGMENT);
    operator.attach_segments(series[1].id);
    readers.into_iter().for_each(|mut reader| reader.assert_whole(0..2 * PER_RECORDING));
}

#[test]
fn a_source_with_no_checkpoint_begins_with_what_retention_has_left() {
    let stream = SHARED.stream(SHORT_IPC);
    let series = record_series::<2>(&stream);
    Operator::of(&stream).purge_segments(series[0].id, SEGMENT);
    for mut reader in Reader::both(&stream, OnMissing::Fail, 1) {
        reader.assert_whole(PER_SEGMENT..2 * PER_RECORDING);
    }
}
