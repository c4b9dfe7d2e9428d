//! Sinks with `record: true`.

use crate::fixture::*;

#[test]
fn close_returns_once_all_is_recorded_and_leaves_no_subscription() {
    for channel in [SMALL_IPC, &small_udp()] {
        let stream = stream(channel);
        let (operator, mut sink) = (Operator::of(&stream), recorder(&stream));
        // There is no live subscriber, and no wait for a connection.
        sink.try_offer(&numbered(0, 8)).unwrap();
        assert_eq!(operator.recording_subscriptions(), 1);
        send(&mut sink, 1..5000);
        sink.close().unwrap();
        assert_eq!(operator.recording_subscriptions(), 0);
        assert_numbers(&replay(&stream, json!({})), 0..5000);
    }
}

#[test]
fn a_recorded_udp_sink_also_reaches_its_live_subscriber() {
    let stream = stream(&udp());
    let (mut live, mut sink) = (source(&stream), recorder(&stream));
    read_to(&mut live, ACONN_EVENT_SESSION_JOINED);
    send_recorded(&mut sink, 0..300);
    assert_numbers(&read_messages(&mut live, 300), 0..300);
    assert_numbers(&replay(&stream, json!({})), 0..300);
}

#[test]
fn sinks_that_share_a_publication_share_its_recording() {
    for channel in [SMALL_IPC, &small_udp()] {
        let stream = stream(channel);
        let (operator, shared) = (Operator::of(&stream), with(&stream, json!({"exclusivePublication": false})));
        let mut first = recorder(&shared);
        send(&mut first, 0..100);
        let mut second = recorder(&shared);
        send(&mut second, 100..200);
        send(&mut first, 200..300);
        first.close().unwrap();
        send(&mut second, 300..3000);
        second.close().unwrap();
        assert_numbers(&replay(&stream, json!({})), 0..3000);
        wait_until("the subscription to go", || operator.recording_subscriptions() == 0);
        assert_eq!(operator.recordings().len(), 1);
    }
}

#[test]
fn sinks_with_one_session_id_on_two_channels_each_follow_their_own_recording() {
    let ipc = stream("aeron:ipc?term-length=256k|session-id=77");
    let udp = with(&ipc, json!({"channel": small_udp() + "|session-id=77"}));
    let (mut idle, mut busy) = (recorder(&ipc), recorder(&udp));
    send_recorded(&mut busy, 0..1000);
    send_recorded(&mut idle, 0..1);
    assert_numbers(&replay(&udp, json!({})), 0..1000);
    assert_numbers(&replay(&ipc, json!({})), 0..1);
}

#[test]
fn a_sink_says_when_its_recording_is_stopped_and_starts_another() {
    for is_exclusive in [true, false] {
        let (stream, name) = (stream(SMALL_IPC), format!("stopped sink {is_exclusive}"));
        let operator = Operator::of(&stream);
        let mut sink = recorder(&with(&stream, json!({"name": name, "exclusivePublication": is_exclusive})));
        send_recorded(&mut sink, 0..100);
        let id = operator.recordings()[0].id;
        operator.stop_recording(id);
        let stopped = format!("stopped recording {id}");
        wait_until("a warning", || logged(&name).concat().contains(&stopped));
        // Only a test that was held up for the whole pause finds it recording again.
        if let Err(status) = sink.await_connected(Duration::ZERO) {
            assert_eq!(status, Status::NotRecording);
            assert_mentions(&sink.report().last_error(), &[&stopped]);
        }
        sink.await_connected(PATIENCE).unwrap();
        send(&mut sink, 100..200);
        assert_eq!((sink.metrics().reconnect_count, sink.metrics().unconfirmed_bytes), (1, 0));
        sink.close().unwrap();
        assert_numbers(&replay(&stream, json!({"recordings": "ALL"})), 0..200);
    }
}

#[test]
fn with_reconnect_off_a_stopped_recording_finishes_the_sink_and_the_loss_is_counted() {
    let stream = stream("aeron:ipc");
    // With a live subscriber, Aeron goes on accepting messages that nothing records.
    let (operator, _live) = (Operator::of(&stream), source(&stream));
    let mut sink = recorder(&with(&stream, json!({"reconnect": false})));
    let id = operator.recordings()[0].id;
    let mut accepted = 0;
    let status = std::thread::scope(|scope| {
        scope.spawn(|| operator.stop_recording(id));
        wait_for("the sink to finish", || {
            sink.try_offer(&numbered(0, 8)).map(|end| accepted = end.0).err().filter(|status| status.is_final())
        })
    });
    assert_eq!(status, Status::ArchiveFailed);
    assert_mentions(&sink.report().last_error(), &[&format!("stopped recording {id}")]);
    let lost = accepted - operator.await_stopped().stop_position.unwrap();
    assert_eq!(sink.flush(PATIENCE), Err(if lost > 0 { Status::DataLost } else { Status::ArchiveFailed }));
    assert_eq!(sink.metrics().unconfirmed_bytes, lost as u64);
}

#[test]
fn flush_waits_for_the_archive_and_not_for_a_subscriber() {
    let site = Site::new();
    let stream = with(&site.embedded(), json!({"driver": {"clientLivenessMillis": 60_000}}));
    let mut live = source(&stream);
    let archive = site.archive(&["--attach", "-Daeron.archive.max.concurrent.recordings=1"]);
    let mut sink = recorder(&with(&stream, json!({"archive": {"timeoutMillis": 60_000}})));
    let second = try_sink(&with(&stream, json!({"record": true, "streamId": 1002})));
    assert_mentions(&expect_error(second.err(), Status::ArchiveFailed), &["max concurrent recordings"]);

    archive.signal(libc::SIGSTOP);
    let threads = format!("/proc/{}/task", archive.0.id());
    let is_stopped =
        |thread: std::fs::DirEntry| std::fs::read_to_string(thread.path().join("stat")).unwrap().contains(") T ");
    wait_until("the Archive to stop", || std::fs::read_dir(&threads).unwrap().flatten().all(is_stopped));
    send(&mut sink, 0..100);
    read_messages(&mut live, 100);
    poll(&mut live, 0).unwrap();
    assert_eq!(sink.flush(Duration::from_millis(200)), Err(Status::TimedOut));
    archive.signal(libc::SIGCONT);
    send_recorded(&mut sink, 100..200);
    assert_numbers(&replay(&stream, json!({})), 0..200);
}

/// The Archive writes whole blocks, with their padding and the bytes that align each frame.
#[test]
fn no_old_payload_reaches_a_recording_from_a_log_that_is_not_zeroed() {
    let site = Site::new();
    let (_driver, _archive) = (site.c_driver(json!({})), site.archive(&["--attach"]));
    let stream = with(&site.external(), json!({"channel": "aeron:ipc?term-length=64k"}));
    let (mut sink, lengths) = (recorder(&stream), Vec::from_iter((0..3000).map(mixed_length)));
    lengths.iter().for_each(|&length| _ = sink.offer(&vec![0xf7; length]).unwrap());
    sink.flush(PATIENCE).unwrap();
    let mut segment = std::fs::read(site.file("archive/0-0.rec")).unwrap();
    let mut offset = 0;
    while let length @ 1.. = u32::from_le_bytes(segment[offset..offset + 4].try_into().unwrap()) as usize {
        let is_padding = segment[offset + 6] == 0;
        segment[offset..offset + if is_padding { 32 } else { length }].fill(0);
        offset += length.next_multiple_of(32);
    }
    assert!(offset > 8 << 16);
    assert_eq!(segment.iter().position(|&byte| byte != 0), None);
    assert!(messages(&replay(&stream, json!({}))).map(|seen| seen.payload.len()).eq(lengths));
}
