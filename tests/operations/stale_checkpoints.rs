//! An operator removes recorded data while a source is down.

use crate::fixture::*;
use crate::holes::*;

failing_and_skipping! {
    a_checkpoint_below_the_start a_checkpoint_beyond_the_stop a_checkpoint_of_a_purged_recording
    segments_purged_from_a_later_recording
}

const END: u64 = 2 * PER_RECORDING;

fn resuming(stream: &Value, recording: &Recording, messages_read: i64) -> Value {
    with(stream, json!({"recordingId": recording.id, "startPosition": messages_read * FRAME}))
}

/// Checks the refusal, or gives all the events of a source in each mode.
fn refused_or_read(config: &Value, on_missing: OnMissing, status: Status, id: i64) -> Vec<Vec<Seen>> {
    let read = |mode| {
        if on_missing == OnMissing::Fail {
            assert_mentions(&refusal(&reading_all(config, mode), status), &[&format!("recording {id}")]);
            return None;
        }
        let mut reader = Reader::open(config, mode, on_missing);
        assert_eq!(reader.read_on(END), Ok(()), "{}", reader.describe());
        Some(reader.seen)
    };
    ARCHIVE_MODES.into_iter().filter_map(read).collect()
}

fn before_any_message(seen: &[Seen]) -> &[Seen] {
    &seen[..seen.iter().position(Seen::is_message).unwrap()]
}

fn a_checkpoint_below_the_start(on_missing: OnMissing) {
    let stream = SHARED.stream(SHORT_IPC);
    let [first, _] = record_series(&stream);
    Operator::of(&stream).purge_segments(first.id, 2 * SEGMENT);
    for read in [0, 100, 2 * PER_SEGMENT as i64 - 1] {
        for seen in refused_or_read(&resuming(&stream, &first, read), on_missing, Status::BadCheckpoint, first.id) {
            assert_eq!(gaps(before_any_message(&seen)), [2 * SEGMENT - read * FRAME]);
            assert_numbers(&seen, 2 * PER_SEGMENT..END);
        }
    }
    for mut reader in Reader::both(&resuming(&stream, &first, 2 * PER_SEGMENT as i64), on_missing, 1) {
        reader.assert_whole(2 * PER_SEGMENT..END);
    }
}

fn a_checkpoint_beyond_the_stop(on_missing: OnMissing) {
    let stream = SHARED.stream(SHORT_IPC);
    let [first, _] = record_series(&stream);
    Operator::of(&stream).truncate(first.id, 100 * FRAME);
    for read in [101, 3000] {
        for seen in refused_or_read(&resuming(&stream, &first, read), on_missing, Status::BadCheckpoint, first.id) {
            let left = before_any_message(&seen).iter().find(|seen| seen.kind == ACONN_EVENT_SESSION_LEFT);
            assert_eq!(left.map(|left| left.flags & ACONN_FLAG_UNCLEAN), Some(ACONN_FLAG_UNCLEAN));
            assert_numbers(&seen, PER_RECORDING..END);
        }
    }
}

fn a_checkpoint_of_a_purged_recording(on_missing: OnMissing) {
    let stream = SHARED.stream(SHORT_IPC);
    let [first, _] = record_series(&stream);
    Operator::of(&stream).purge(first.id);
    for seen in refused_or_read(&resuming(&stream, &first, 100), on_missing, Status::NoRecording, first.id) {
        assert_eq!(gaps(before_any_message(&seen)), [-1]);
        assert_numbers(&seen, PER_RECORDING..END);
    }
}

fn segments_purged_from_a_later_recording(on_missing: OnMissing) {
    for channel in [SHORT_IPC, &short_udp()] {
        let stream = SHARED.stream(channel);
        let series = record_series::<2>(&stream);
        Operator::of(&stream).purge_segments(series[1].id, SEGMENT);
        for mut reader in Reader::both(&resuming(&stream, &series[0], 100), on_missing, 1) {
            reader.assert_reports_removal(100..END, &Hole::in_series(&series, 1, 0..SEGMENT));
        }
    }
}

#[test]
fn a_later_recording_whose_publisher_began_further_on_has_lost_nothing() {
    let stream = SHARED.stream(SHORT_IPC);
    let first = record(&stream, 0..100);
    let further_on = format!("{SHORT_IPC}|init-term-id=7|term-id=9|term-offset=0");
    assert_eq!(record(&with(&stream, json!({"channel": further_on})), 100..200).start_position, 2 * SEGMENT);
    for mut reader in Reader::both(&resuming(&stream, &first, 50), OnMissing::Fail, 1) {
        reader.assert_whole(50..200);
    }
}
