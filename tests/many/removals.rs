//! An operator removes or rewrites recorded data while a token is in store.

use support::publishers::*;

/// Each way to read `stream` from `token`.
fn each_source(stream: &Value, token: &str) -> [Value; 4] {
    [one(stream, "ARCHIVE"), one(stream, "CATCH_UP"), many(stream, "ARCHIVE"), many(stream, "CATCH_UP")]
        .map(|config| resuming(&config, token))
}

fn gaps(seen: &[Seen]) -> Vec<i64> {
    of_kind(seen, ACONN_EVENT_GAP).iter().map(|gap| gap.value).collect()
}

#[test]
fn removing_what_a_token_has_finished_is_harmless() {
    let stream = SHARED.stream(SHORT_IPC);
    let (operator, finished) = (Operator::of(&stream), [0, 1, 2].map(|index| record(&stream, index, 10)));
    let (_, token) = read_all(&many(&stream, "ARCHIVE"));
    record(&stream, 3, 10);
    // In the end the Archive holds nothing that the token names.
    for index in [1, 0, 2] {
        operator.purge(finished[index].id);
        for config in each_source(&stream, &token) {
            assert_whole(&read_some(&config, 10).0, &[0, 0, 0, 10]);
        }
    }
}

#[test]
fn a_recording_purged_before_it_was_finished_is_missing() {
    for read in [4, 14] {
        let stream = SHARED.stream(SHORT_IPC);
        let series = [0, 1, 2].map(|index| record(&stream, index, 10));
        let (purged, (_, token)) = (read / 10, read_some(&many(&stream, "ARCHIVE"), read));
        let id = series[purged as usize].id;
        Operator::of(&stream).purge(id);
        for config in each_source(&stream, &token) {
            assert_fails(&config, Status::NoRecording, &[&format!("recording {id}"), "position 256", "skipMissing"]);
            let (seen, later) = read_some(&skipping(&config), 1);
            assert_eq!((gaps(&seen), numbers(&seen)), (vec![-1], vec![(purged + 1) * PER_PUBLISHER]));
            // The loss is reported once.
            assert_eq!(gaps(&read_some(&resuming(&config, &later), 1).0), [0; 0]);
        }
    }
}

#[test]
fn a_token_from_before_a_gap_reports_the_loss_again() {
    let stream = SHARED.stream(SHORT_IPC);
    let series = [0, 1, 2].map(|index| record(&stream, index, 10));
    let (_, stored) = read_some(&many(&stream, "ARCHIVE"), 14);
    Operator::of(&stream).purge(series[1].id);
    let config = skipping(&many(&stream, "ARCHIVE"));
    let before_gap = token(&mut source(&resuming(&config, &stored)), ALL);
    assert_eq!(gaps(&replay(&resuming(&config, &before_gap))), [-1]);
}

#[test]
fn segments_purged_ahead_of_a_token_are_missing_and_those_behind_it_are_not() {
    let stream = SHARED.stream(SHORT_IPC);
    let recording = record(&stream, 0, 3 * PER_SEGMENT);
    let [early, at_edge] = [100, 2 * PER_SEGMENT].map(|count| read_some(&many(&stream, "ARCHIVE"), count).1);
    Operator::of(&stream).purge_segments(recording.id, 2 * SEGMENT);
    let rest = 2 * PER_SEGMENT..3 * PER_SEGMENT;
    for config in each_source(&stream, &early) {
        assert_fails(&config, Status::NoRecording, &[&format!("recording {}", recording.id), "6400 to 131072"]);
        let (seen, _) = read_some(&skipping(&config), PER_SEGMENT);
        assert_eq!(gaps(&seen), [2 * SEGMENT - 100 * FRAME]);
        assert_numbers(&seen, rest.clone());
    }
    for config in each_source(&stream, &at_edge) {
        let (seen, _) = read_some(&config, PER_SEGMENT);
        assert_eq!(gaps(&seen), [0; 0]);
        assert_numbers(&seen, rest.clone());
    }
}

#[test]
fn a_token_beyond_the_stop_position_resumes_with_an_unclean_session_left() {
    let stream = SHARED.stream(SHORT_IPC);
    let recording = record(&stream, 0, 100);
    let (_, token) = read_some(&many(&stream, "ARCHIVE"), 80);
    Operator::of(&stream).truncate(recording.id, 50 * FRAME);
    record(&stream, 1, 10);
    for config in each_source(&stream, &token) {
        let (seen, later) = read_some(&config, 5);
        let left = of_kind(&seen, ACONN_EVENT_SESSION_LEFT)[0];
        assert_eq!((left.session_id, left.flags & ACONN_FLAG_UNCLEAN), (recording.session_id, ACONN_FLAG_UNCLEAN));
        assert_whole(&[seen, read_some(&resuming(&config, &later), 5).0].concat(), &[0, 10]);
    }
}

/// Keeps the first `kept` messages, and adds those of publisher 1.
fn rewrite(stream: &Value, recording: &Recording, kept: i64, added: u64) {
    let operator = Operator::of(stream);
    if recording.stop_position != Some(kept * FRAME) {
        operator.truncate(recording.id, kept * FRAME);
    }
    let mut any_session = recording.clone();
    any_session.channel = "aeron:ipc".to_owned();
    operator.extend(&any_session);
    let channel = format!("aeron:ipc?{}", continuing(recording, kept * FRAME));
    let mut sink = connected_sink(&with(stream, json!({"channel": channel})));
    operator.await_recordings(|all| all.iter().any(Recording::is_active));
    sink.send_and_flush(PER_PUBLISHER..PER_PUBLISHER + added);
    drop(sink);
    operator.await_stopped();
}

#[test]
fn a_recording_that_was_cut_back_and_extended_is_refused() {
    let stream = SHARED.stream(SHORT_IPC);
    let (recording, config) = (record(&stream, 0, 100), many(&stream, "ARCHIVE"));
    let [at_cut, beyond] = [50, 80].map(|count| read_some(&config, count));
    let (_, finished) = read_all(&config);
    rewrite(&stream, &recording, 50, 100);
    record(&stream, 2, 1);
    for config in [beyond.1, finished].iter().flat_map(|token| each_source(&stream, token)) {
        assert_fails(&config, Status::BadCheckpoint, &[&format!("recording {}", recording.id), "truncated"]);
        assert_eq!(gaps(&read_some(&skipping(&config), 1).0).len(), 1);
    }
    for config in each_source(&stream, &at_cut.1) {
        assert_whole(&[at_cut.0.clone(), read_some(&config, 100).0].concat(), &[50, 100]);
    }
}

#[test]
fn so_is_one_whose_extension_ends_before_the_token() {
    let stream = SHARED.stream(SHORT_IPC);
    let recording = record(&stream, 0, 300);
    let (_, beyond) = read_some(&many(&stream, "ARCHIVE"), 280);
    rewrite(&stream, &recording, 50, 100);
    record(&stream, 2, 1);
    // A host may store the starting point before it polls.
    let stored_again = token(&mut source(&resuming(&many(&stream, "ARCHIVE"), &beyond)), ALL);
    for config in [beyond, stored_again].iter().flat_map(|token| each_source(&stream, token)) {
        assert_fails(&config, Status::BadCheckpoint, &[&format!("recording {}", recording.id), "truncated"]);
        let (seen, later) = read_some(&skipping(&config), 1);
        assert_eq!(gaps(&seen), [-1]);
        assert_eq!(
            notices(&read_all(&resuming(&many(&stream, "ARCHIVE"), &later)).0).last(),
            Some(&ACONN_EVENT_REPLAY_ENDED)
        );
    }
}

#[test]
fn skipping_a_rewrite_goes_on_from_the_next_term_of_the_same_recording() {
    let stream = SHARED.stream(SHORT_IPC);
    let recording = record(&stream, 0, 100);
    let (_, token) = read_some(&many(&stream, "ARCHIVE"), 80);
    rewrite(&stream, &recording, 50, 2000);
    let skipped = (i64::from(recording.term_length) / FRAME - 50) as u64;
    for config in each_source(&stream, &token) {
        let (seen, _) = read_some(&skipping(&config), 2000 - skipped);
        assert_eq!(gaps(&seen), [-1]);
        assert_numbers(&seen, PER_PUBLISHER + skipped..PER_PUBLISHER + 2000);
    }
}

#[test]
fn a_finished_recording_that_was_only_extended_is_read_on() {
    let stream = SHARED.stream(SHORT_IPC);
    let recording = record(&stream, 0, 100);
    let (_, token) = read_all(&many(&stream, "ARCHIVE"));
    rewrite(&stream, &recording, 100, 100);
    for config in each_source(&stream, &token) {
        assert_whole(&read_some(&config, 100).0, &[0, 100]);
    }
}

#[test]
fn an_empty_recording_before_the_last_does_not_hide_its_extension() {
    let stream = SHARED.stream(SHORT_IPC);
    let [_, _, last] = [(2, 10), (3, 0), (0, 10)].map(|(publisher, count)| record(&stream, publisher, count));
    let (_, token) = read_all(&one(&stream, "ARCHIVE"));
    let mut source = source(&resuming(&one(&stream, "CATCH_UP"), &token));
    read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
    rewrite(&stream, &last, 10, 100);
    assert_whole(&read_messages(&mut source, 100), &[0, 100]);
}
