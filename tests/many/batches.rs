//! Which events a token follows.

use support::publishers::*;

/// Short ones, fragmented ones, and one that fills its fragments exactly.
const LENGTHS: [usize; 6] = [8, 5000, 100, 2 * 1376, 1376, 32];
const COUNTS: [u64; 2] = [LENGTHS.len() as u64; 2];

/// Gives the configuration of a source of two recordings that overlap in time.
fn two_recordings() -> Value {
    let stream = SHARED.stream(SHORT_IPC);
    Publisher::several::<2>(&stream).iter_mut().for_each(|publisher| publisher.offer(LENGTHS));
    Operator::of(&stream).await_stopped();
    many(&stream, "ARCHIVE")
}

fn tokens(source: &mut Source, events: usize) -> Vec<String> {
    (0..=events).map(|done| token(source, done as u32)).collect()
}

/// Resumes after each event, from the token that is taken once `meanwhile` has been done.
fn resumes_after_each_event(config: &Value, mut source: Source, meanwhile: impl Fn(&mut Source)) {
    let (mut seen, mut stops) = (Vec::<Seen>::new(), Vec::new());
    while seen.last().is_none_or(|last| last.kind != ACONN_EVENT_REPLAY_ENDED) {
        let batch = next_batch(&mut source, 5);
        let at_once = tokens(&mut source, batch.len());
        assert_eq!(token(&mut source, batch.len() as u32 + 1), at_once[batch.len()]);
        assert_eq!(token(&mut source, ALL), at_once[batch.len()]);
        meanwhile(&mut source);
        assert_eq!(tokens(&mut source, batch.len()), at_once);
        stops.extend((seen.len()..).zip(at_once));
        seen.extend(batch);
    }
    stops.dedup_by(|one, other| one.1 == other.1 && messages(&seen[other.0..one.0]).count() == 0);
    for (done, token) in stops {
        assert_whole(&[&seen[..done], &replay(&resuming(config, &token))].concat(), &COUNTS);
    }
}

#[test]
fn a_token_follows_the_first_done_events_even_after_a_wait() {
    let config = two_recordings();
    // SAFETY: the handle is open.
    let wait = |source: &mut Source| _ = unsafe { aeron_connector::source::aconn_source_wait(source.raw(), 0) };
    resumes_after_each_event(&config, source(&config), wait);
}

#[test]
fn a_poll_with_no_capacity_changes_no_token() {
    let config = two_recordings();
    let copying = with(&config, json!({"copyPayloads": true}));
    resumes_after_each_event(&config, source(&copying), |source| _ = poll(source, 0));
}

#[test]
fn cached_events_count_only_once_they_are_delivered() {
    let config = two_recordings();
    let mut source = source(&with(&config, json!({"cacheEventLog": true})));
    let start = token(&mut source, ALL);
    wait_until("the cache to fill", || {
        assert_eq!(poll(&mut source, 10).unwrap().len(), 0);
        source.metrics().received_count == COUNTS.iter().sum::<u64>()
    });
    assert_eq!(token(&mut source, ALL), start);
    source.start_complete();
    resumes_after_each_event(&config, source, |source| _ = poll(source, 0));
}

#[test]
fn an_empty_poll_settles_the_batch_before_it() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut publisher = Publisher::new(&stream, 0);
    let config = many(&stream, "CATCH_UP");
    let mut source = source(&config);
    read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
    publisher.offer(LENGTHS);
    let mut seen = Vec::new();
    wait_until("all the messages, and an empty poll", || {
        let batch = poll(&mut source, 50).unwrap();
        seen.extend_from_slice(&batch);
        batch.is_empty() && messages(&seen).count() == LENGTHS.len()
    });
    let token = token(&mut source, 0);
    drop(source);
    publisher.send(1);
    assert_whole(&[seen, read_some(&resuming(&config, &token), 1).0].concat(), &[COUNTS[0] + 1]);
}

#[test]
fn a_message_that_is_skipped_for_its_length_is_not_read_again() {
    let config = with(&two_recordings(), json!({"maxMessageBytes": 3000}));
    let mut source = source(&config);
    let mut seen = read_to(&mut source, ACONN_EVENT_MESSAGE_SKIPPED);
    seen.extend(replay(&resuming(&config, &token(&mut source, ALL))));
    assert_eq!((of_kind(&seen, ACONN_EVENT_MESSAGE_SKIPPED).len(), messages(&seen).count()), (2, 10));
}

#[test]
fn before_any_poll_it_is_the_starting_point() {
    let stream = SHARED.stream(SHORT_IPC);
    let first = record(&stream, 0, 10);
    record(&stream, 1, 10);
    let (_, halfway) = read_some(&many(&stream, "ARCHIVE"), 15);
    let latest = json!({"recordings": "LATEST"});
    let starts = [
        (many(&stream, "ARCHIVE"), 20),
        (one(&stream, "CATCH_UP"), 20),
        (with(&many(&stream, "CATCH_UP"), latest.clone()), 10),
        (with(&one(&stream, "ARCHIVE"), latest.clone()), 10),
        (with(&one(&stream, "ARCHIVE"), json!({"recordingId": first.id, "startPosition": 3 * FRAME})), 17),
        (resuming(&many(&stream, "CATCH_UP"), &halfway), 5),
    ];
    let tokens = starts.map(|(config, due)| (token(&mut source(&config), ALL), due));
    record(&stream, 2, 1);
    let all = numbers(&replay(&many(&stream, "ARCHIVE")));
    for (token, due) in tokens {
        for config in [one(&stream, "ARCHIVE"), many(&stream, "ARCHIVE")] {
            assert_eq!(numbers(&replay(&resuming(&with(&config, latest.clone()), &token))), all[20 - due..]);
        }
    }
}

#[test]
fn too_little_room_is_too_large_and_leaves_no_part_of_a_token() {
    let mut source = source(&two_recordings());
    read_messages(&mut source, 3);
    let length = token(&mut source, ALL).len();
    for capacity in [0, 1, 7, length - 1, length] {
        let mut text = vec![1; length + 1];
        assert_eq!(write_token(&mut source, ALL, &mut text[..capacity]), Err(Status::TooLarge));
        assert!(text[capacity..].iter().all(|&byte| byte == 1) && (capacity == 0 || text[0] == 0));
    }
    assert_eq!(write_token(&mut source, ALL, &mut vec![1; length + 1]), Ok(length));
    read_to(&mut source, ACONN_EVENT_REPLAY_ENDED);
}

#[test]
fn a_live_source_has_no_token() {
    let mut source = source(&SHARED.stream(SHORT_IPC));
    assert_eq!(write_token(&mut source, 0, &mut [0; 100]), Err(Status::InvalidState));
    assert_mentions(&source.last_error(), &["LIVE"]);
    assert!(poll(&mut source, 1).is_ok());
}
