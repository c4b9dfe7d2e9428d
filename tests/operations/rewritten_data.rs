//! A recording is cut back below a source's position and then extended, so that its positions hold other messages.

use crate::fixture::*;
use crate::holes::*;

failing_and_skipping! { after_it_was_read_to_its_end while_it_is_being_read }

/// The number of the first message of an extension.
const NEW: u64 = 100_000;

/// Keeps the first `kept` messages, and adds `added`.
fn rewrite(stream: &Value, recording: &Recording, kept: i64, added: u64) {
    let operator = Operator::of(stream);
    operator.truncate(recording.id, kept * FRAME);
    // The Archive erases the rest in the background, and until then refuses to extend.
    let erased = SHARED.segment_file(recording.id, (kept * FRAME / SEGMENT + 1) * SEGMENT);
    wait_until("the segments to go", || !erased.exists() && !erased.with_extension("rec.del").exists());
    let mut any_session = recording.clone();
    any_session.channel = "aeron:ipc".to_owned();
    operator.extend(&any_session);
    let channel = format!("aeron:ipc?{}", continuing(recording, kept * FRAME));
    let mut sink = connected_sink(&with(stream, json!({"channel": channel, "closeTimeoutMillis": 0})));
    operator.await_recordings(|all| all[0].stop_position.is_none());
    sink.send(NEW..NEW + added);
    // A flush would also wait for the source, which is not polling.
    wait_until("the extension", || operator.recorded(recording.id) == (kept + added as i64) * FRAME);
    drop(sink);
    operator.await_stopped();
}

/// The old messages must be unbroken, and be parted from any others by a GAP.
#[track_caller]
fn assert_gap_then_later_messages(reader: &Reader, last: u64) {
    let at = reader.seen.iter().position(|seen| seen.kind == ACONN_EVENT_GAP);
    let (before, after) = reader.seen.split_at(at.unwrap_or_else(|| panic!("no GAP: {}", reader.describe())));
    assert_numbers(before, 0..messages(before).count() as u64);
    assert!(numbers(&reader.seen).is_sorted_by(|a, b| a < b), "{}", reader.describe());
    assert_eq!(numbers(after).last(), Some(&last), "{}", reader.describe());
}

#[track_caller]
fn assert_fails_at_its_checkpoint(reader: &Reader, recording: &Recording) {
    let count = messages(&reader.seen).count();
    assert_numbers(&reader.seen, 0..count as u64);
    reader.assert_names_checkpoint((recording.id, count as i64 * FRAME));
}

fn after_it_was_read_to_its_end(on_missing: OnMissing) {
    // The new end is beyond the source's position, at it, and below it.
    for (kept, added) in [(500, 1000), (500, 500), (500, 100), (0, 1500)] {
        let stream = SHARED.stream(SHORT_IPC);
        let recording = record(&stream, 0..1000);
        let mut reader = Reader::open(&stream, "CATCH_UP", on_missing);
        reader.seen = read_to(&mut reader.source, ACONN_EVENT_CAUGHT_UP);
        rewrite(&stream, &recording, kept, added);
        record(&stream, 2 * NEW..2 * NEW + 10);
        if on_missing == OnMissing::Skip {
            read_through(&mut reader.source, &mut reader.seen, 2 * NEW + 9);
            assert_gap_then_later_messages(&reader, 2 * NEW + 9);
        } else {
            let outcome = reader.read_on(2 * NEW + 10);
            assert_eq!(outcome, Err(Status::BadCheckpoint), "{kept} kept, {added} added: {}", reader.describe());
            assert_fails_at_its_checkpoint(&reader, &recording);
        }
    }
}

fn while_it_is_being_read(on_missing: OnMissing) {
    // The recording ends where it did before, or further on.
    for added in [PER_RECORDING - 500, PER_RECORDING] {
        let stream = SHARED.stream(SHORT_IPC);
        let recording = record(&stream, 0..PER_RECORDING);
        record(&stream, 2 * NEW..2 * NEW + 10);
        let readers = Reader::both(&stream, on_missing, 2000);
        rewrite(&stream, &recording, 500, added);
        for mut reader in readers {
            let outcome = reader.read_on(2 * NEW + 10);
            if on_missing == OnMissing::Skip {
                assert_eq!(outcome, Ok(()), "{}", reader.describe());
                assert_gap_then_later_messages(&reader, 2 * NEW + 9);
            } else {
                // It may have looked between the two steps, when data was only missing.
                assert!(matches!(outcome, Err(Status::BadCheckpoint | Status::NoRecording)), "{}", reader.describe());
                assert_fails_at_its_checkpoint(&reader, &recording);
            }
        }
    }
}

#[test]
fn an_extension_from_where_the_source_is_loses_nothing() {
    let stream = SHARED.stream(SHORT_IPC);
    let recording = record(&stream, 0..1000);
    let mut reader = Reader::open(&stream, "CATCH_UP", OnMissing::Fail);
    reader.seen = read_to(&mut reader.source, ACONN_EVENT_CAUGHT_UP);
    rewrite(&stream, &recording, 1000, 100);
    assert_eq!(reader.read_on(NEW + 100), Ok(()), "{}", reader.describe());
    assert_eq!(numbers(&reader.seen), (0..1000).chain(NEW..NEW + 100).collect::<Vec<_>>());
    assert_eq!(gaps(&reader.seen), [0; 0]);
}
