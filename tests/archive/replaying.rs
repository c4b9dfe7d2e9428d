//! ARCHIVE mode: what is replayed, and who sees it.

use crate::fixture::*;

#[test]
fn a_replay_gives_the_original_messages_and_ids_and_then_ends() {
    for channel in [SMALL_IPC, &small_udp()] {
        let stream = stream(channel);
        let recording = record(&stream, 0..3000);
        let mut source = source(&archived(&stream, json!({})));
        let stop = recording.stop_position.unwrap();
        let before = source.metrics();
        assert_eq!((before.state, before.lag_bytes, before.replayed_count), (ACONN_STATE_REPLAYING, stop as u64, 0));

        let mut seen = read_messages(&mut source, 1000);
        let left = (stop - seen.last().unwrap().position) as u64;
        wait_until("the lag to shrink", || source.metrics().lag_bytes == left);
        seen.extend(read_to(&mut source, ACONN_EVENT_REPLAY_ENDED));

        assert_numbers(&seen, 0..3000);
        assert_eq!(notices(&seen), [ACONN_EVENT_SESSION_JOINED, ACONN_EVENT_SESSION_LEFT, ACONN_EVENT_REPLAY_ENDED]);
        let expected = (recording.id, recording.session_id, recording.stream_id, ACONN_FLAG_REPLAYED);
        assert!(
            messages(&seen).all(|seen| (seen.recording_id, seen.session_id, seen.stream_id, seen.flags) == expected)
        );
        assert_eq!(seen.last().unwrap().checkpoint(), json!({"recordingId": recording.id, "startPosition": stop}));
        let after = source.metrics();
        assert_eq!(
            (after.state, after.lag_bytes, after.replayed_count, after.received_count),
            (ACONN_STATE_ENDED, 0, 3000, 3000)
        );
        assert!(poll(&mut source, 10).unwrap().is_empty());
    }
}

#[test]
fn a_recording_is_replayed_from_its_own_start() {
    let stream = stream("aeron:ipc?term-length=65536|init-term-id=5|term-id=12|term-offset=4096");
    let recording = record(&stream, 0..500);
    assert_eq!(recording.start_position, 7 * 65536 + 4096);
    assert_numbers(&replay(&stream, json!({})), 0..500);
}

#[test]
fn a_replay_of_an_active_recording_ends_where_that_was_at_create() {
    let stream = stream(SMALL_IPC);
    let mut sink = recorder(&stream);
    send_recorded(&mut sink, 0..1000);
    let mut source = source(&archived(&stream, json!({})));
    send_recorded(&mut sink, 1000..2000);
    let (seen, _) = while_publishing(&mut sink, 2000, || read_to(&mut source, ACONN_EVENT_REPLAY_ENDED));
    assert_numbers(&seen, 0..1000);
}

#[test]
fn all_replays_every_recording_in_order_and_latest_says_what_it_passed_over() {
    let stream = stream(SMALL_IPC);
    let recordings = [0..10, 10..10, 10..20].map(|numbers| record(&stream, numbers));
    let all = replay(&stream, json!({"recordings": "ALL"}));
    assert_numbers(&all, 0..20);
    for seen in messages(&all) {
        let recording = &recordings[if seen.number() < 10 { 0 } else { 2 }];
        assert_eq!((seen.recording_id, seen.session_id), (recording.id, recording.session_id));
    }

    let mut latest = source(&archived(&stream, json!({"name": "latest only"})));
    assert_numbers(&read_to(&mut latest, ACONN_EVENT_REPLAY_ENDED), 10..20);
    assert_eq!(latest.metrics().passed_over_count, 2);
    assert_mentions(&logged("latest only").concat(), &["passed over 2", "ALL"]);
}

#[test]
fn a_session_that_is_recorded_again_from_its_start_is_read_once() {
    let stream = stream("aeron:ipc?term-length=256k|session-id=501");
    let operator = Operator::of(&stream);
    // The Archive joins where the slowest reader is.
    let _stalled = source(&stream);
    let mut sink = connected_sink(&stream);
    for (count, numbers) in [(1, 0..10), (2, 10..20)] {
        operator.start_recording("aeron:ipc");
        let id = operator.await_recordings(|all| all.len() == count).id;
        send(&mut sink, numbers.clone());
        wait_until("it to be recorded", || messages(&replay(&stream, json!({}))).count() as u64 == numbers.end);
        operator.stop_recording(id);
        assert_eq!(operator.await_stopped().start_position, 0);
    }
    assert_numbers(&replay(&stream, json!({"recordings": "ALL"})), 0..20);
}

/// The driver refuses a session id while an earlier publication that has it lingers.
fn restarted(stream: &Value, changes: Value) -> Sink {
    let patient = json!({"initialBufferCapacity": 8192, "offerTimeoutNanos": PATIENCE.as_nanos() as u64});
    wait_for("the session id to be free", || try_sink(&with(&with(stream, patient.clone()), changes.clone())).ok())
}

#[test]
fn a_sink_that_restarts_with_the_same_ids_is_read_whole() {
    let stream = stream("aeron:ipc");
    let channel = "aeron:ipc?term-length=256k|session-id=502|init-term-id=987654321|term-id=987654321|term-offset=0";
    for numbers in [0..10, 10..20] {
        send_recorded(&mut restarted(&stream, json!({"channel": channel, "record": true})), numbers);
        Operator::of(&stream).await_stopped();
    }
    assert_numbers(&replay(&stream, json!({"recordings": "ALL"})), 0..20);
}

#[test]
fn a_publisher_that_restarts_with_the_same_ids_and_is_recorded_late_is_read_whole() {
    let stream = stream("aeron:ipc");
    let operator = Operator::of(&stream);
    operator.start_recording("aeron:ipc");
    // Beginning at an offset makes the recording that joining late would.
    for (count, offset, numbers) in [(1, 0, 0..10), (2, 64, 10..20)] {
        let channel =
            format!("aeron:ipc?term-length=256k|session-id=503|init-term-id=0|term-id=0|term-offset={offset}");
        let mut sink = restarted(&stream, json!({"channel": channel}));
        operator.await_recordings(|all| all.len() == count);
        send_recorded(&mut sink, numbers);
        drop(sink);
        operator.await_stopped();
    }
    assert_numbers(&replay(&stream, json!({"recordings": "ALL"})), 0..20);
}

#[test]
fn replays_reach_no_live_source_no_other_replay_and_no_recording() {
    let stream = stream("aeron:ipc");
    let operator = Operator::of(&stream);
    // This would record a replay on the live stream, as it would any other session there.
    operator.start_recording("aeron:ipc");
    let mut sink = connected_sink(&stream);
    let mut live = source(&stream);
    read_to(&mut live, ACONN_EVENT_SESSION_JOINED);
    send(&mut sink, 0..2000);
    // Without `record`, a flush waits for every subscriber.
    let mut seen = read_messages(&mut live, 2000);
    poll(&mut live, 0).unwrap();
    sink.flush(PATIENCE).unwrap();
    let mut replays = [(); 2].map(|()| source(&archived(&stream, json!({}))));
    send(&mut sink, 2000..2100);
    for replay in &mut replays {
        assert_numbers(&read_to(replay, ACONN_EVENT_REPLAY_ENDED), 0..2000);
    }
    send(&mut sink, 2100..2200);
    seen.extend(read_messages(&mut live, 200));
    assert_numbers(&seen, 0..2200);
    assert_eq!((notices(&seen), operator.recordings().len()), (vec![], 1));
}

#[test]
fn replays_that_share_a_udp_port_do_not_mix() {
    let (streams, port) = ([(); 2].map(|()| stream(SMALL_IPC)), json!({"replayChannel": udp()}));
    record(&streams[0], 0..1000);
    record(&streams[1], 1000..2000);
    let [mut first, mut second] = streams.map(|stream| source(&archived(&stream, port.clone())));
    assert_numbers(&read_to(&mut second, ACONN_EVENT_REPLAY_ENDED), 1000..2000);
    assert_numbers(&read_to(&mut first, ACONN_EVENT_REPLAY_ENDED), 0..1000);
}

#[test]
fn long_messages_and_reserved_values_come_back_as_they_went() {
    let stream = stream("aeron:ipc");
    let mut sink = recorder(&stream);
    let payloads =
        [8, 500_000, 1376, 1377, 400_000, 8].into_iter().zip(0..).map(|(length, number)| numbered(number, length));
    for (payload, value) in payloads.zip(-3..) {
        wait_until("room", || sink.offer_batch(|index| (index == 0).then_some((&payload[..], value))) == Ok(1));
    }
    sink.close().unwrap();
    for replay_channel in ["aeron:ipc", ANY_PORT] {
        let seen = replay(&stream, json!({"replayChannel": replay_channel}));
        assert_numbers(&seen, 0..6);
        assert!(messages(&seen).map(|seen| seen.value).eq(-3..3));
    }
    let seen = replay(&stream, json!({"maxMessageBytes": 450_000}));
    assert_eq!(numbers(&seen), [0, 2, 3, 4, 5]);
    let skipped = seen.iter().find(|seen| seen.kind == ACONN_EVENT_MESSAGE_SKIPPED).unwrap();
    assert_numbers(&replay(&stream, skipped.checkpoint()), 2..6);
}

#[test]
fn a_replay_waits_for_start_complete_and_loses_nothing() {
    let stream = stream(SMALL_IPC);
    record(&stream, 0..2000);
    let mut source = source(&archived(&stream, json!({"cacheEventLog": true, "cacheLimitBytes": 100_000})));
    wait_until("the cache to fill", || {
        assert!(poll(&mut source, 10).unwrap().is_empty());
        source.metrics().received_count > 100
    });
    source.start_complete();
    assert_numbers(&read_to(&mut source, ACONN_EVENT_REPLAY_ENDED), 0..2000);
}
