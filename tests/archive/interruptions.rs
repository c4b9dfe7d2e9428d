//! Replays that are cut short, and hosts that stop polling.

use crate::fixture::*;
use aconn_base::ids::RecordingId;
use aconn_protocol::{BlockingArchive, BlockingClient};

#[track_caller]
fn assert_failed_at_checkpoint(source: &Source, seen: &[Seen]) {
    assert!(!notices(seen).contains(&ACONN_EVENT_REPLAY_ENDED));
    let last = messages(seen).next_back().unwrap();
    let reached = format!("Reached recording {} position {}", last.recording_id, last.position);
    assert_mentions(&source.report().last_error(), &[&reached]);
    assert_eq!(source.metrics().state, ACONN_STATE_FAILED);
}

#[test]
fn a_million_messages_are_replayed_whole() {
    let stream = stream("aeron:ipc");
    let mut sink = recorder(&stream);
    (0..1_000_000u64).for_each(|number| _ = sink.offer(&number.to_le_bytes()).unwrap());
    sink.close().unwrap();
    let mut source = source(&archived(&stream, json!({"reconnect": false, "fragmentLimit": 1000})));
    let (mut next, mut has_ended) = (0, false);
    while !has_ended {
        source.wait(PATIENCE).unwrap();
        for seen in poll(&mut source, 1000).unwrap() {
            has_ended = seen.kind == ACONN_EVENT_REPLAY_ENDED;
            assert!(!seen.is_message() || seen.number() == next);
            next += u64::from(seen.is_message());
        }
    }
    assert_eq!(next, 1_000_000);
}

#[test]
fn a_replay_that_someone_stops_is_resumed() {
    let stream = stream(SMALL_IPC);
    let (operator, recording) = (Operator::of(&stream), record(&stream, 0..10_000));
    for (replay_channel, name) in [("aeron:ipc", "cut on ipc"), (ANY_PORT, "cut on udp")] {
        let mut source = source(&archived(&stream, json!({"replayChannel": replay_channel, "name": name})));
        let mut seen = Vec::new();
        for _ in 0..3 {
            seen.extend(read_messages(&mut source, 2000));
            operator.stop_replays(recording.id);
        }
        seen.extend(read_to(&mut source, ACONN_EVENT_REPLAY_ENDED));
        assert_numbers(&seen, 0..10_000);
        assert_mentions(&logged(name).concat(), &["cut short at position", "Resuming"]);
    }
}

#[test]
fn with_reconnect_off_a_replay_that_someone_stops_fails_with_its_position() {
    let stream = stream(SMALL_IPC);
    let (operator, recording) = (Operator::of(&stream), record(&stream, 0..10_000));
    for (mode, replay_channel) in [("ARCHIVE", "aeron:ipc"), ("ARCHIVE", ANY_PORT), ("CATCH_UP", "aeron:ipc")] {
        let mut source =
            source(&archived(&stream, json!({"mode": mode, "replayChannel": replay_channel, "reconnect": false})));
        let mut seen = read_messages(&mut source, 5000);
        operator.stop_replays(recording.id);
        let (rest, status) = read_to_failure(&mut source);
        seen.extend(rest);
        assert_eq!(status, Status::ArchiveFailed);
        assert_failed_at_checkpoint(&source, &seen);
        let checkpoint = messages(&seen).next_back().unwrap().checkpoint();
        seen.extend(replay(&stream, checkpoint));
        assert_numbers(&seen, 0..10_000);
    }
}

#[test]
fn a_killed_archive_is_never_the_end_of_a_replay() {
    // The driver outlives the Archive, and closes its replays just as it would finished ones.
    let site = Site::new();
    let stream = with(&site.embedded(), json!({"channel": SMALL_IPC, "driver": {"clientLivenessMillis": 3000}}));
    let _driver = source(&with(&stream, json!({"streamId": 1})));
    let archive = site.archive(&["--attach"]);
    record(&stream, 0..10_000);
    let [mut resuming, mut failing] =
        [true, false].map(|reconnect| source(&archived(&stream, json!({"reconnect": reconnect}))));
    let (mut resumed, mut failed) = (read_messages(&mut resuming, 3000), read_messages(&mut failing, 3000));
    drop(archive);

    let (rest, status) = read_to_failure(&mut failing);
    failed.extend(rest);
    assert_eq!(status, Status::ArchiveFailed);
    assert_failed_at_checkpoint(&failing, &failed);
    resumed.extend(read_to(&mut resuming, ACONN_EVENT_DISCONNECTED));
    assert_eq!(resuming.metrics().state, ACONN_STATE_RECONNECTING);
    // The library's thread is waiting for an Archive, and a poll does not wait with it.
    assert!(poll(&mut resuming, 10).unwrap().is_empty());

    let _archive = site.archive(&["--attach"]);
    resumed.extend(read_to(&mut resuming, ACONN_EVENT_REPLAY_ENDED));
    assert_numbers(&resumed, 0..10_000);
    assert!(notices(&resumed).contains(&ACONN_EVENT_RECONNECTED));
}

#[test]
fn abandoned_replays_give_up_their_place_in_the_archive() {
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.archive.max.concurrent.replays=1"]);
    let stream = with(&site.external(), json!({"channel": SMALL_IPC}));
    for start in (0..30).map(|index| index * 1000) {
        record(&stream, start..start + 1000);
    }
    let config = archived(&stream, json!({"recordings": "ALL"}));
    let holder = source(&config);
    let mut source = source(&with(&config, json!({"name": "behind a holder"})));
    assert_mentions(&logged("behind a holder").concat(), &["no replay to spare"]);
    drop(holder);
    assert_numbers(&read_to(&mut source, ACONN_EVENT_REPLAY_ENDED), 0..30_000);
}

#[test]
fn a_damaged_recording_fails_where_the_damage_is() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let stream = with(&site.external(), json!({"channel": SMALL_IPC}));
    record(&stream, 0..20_000);
    std::fs::remove_file(site.file(&format!("archive/0-{}.rec", 4 << 20))).unwrap();
    let mut source = source(&archived(&stream, json!({"archive": {"timeoutMillis": 2000}})));
    let (seen, status) = read_to_failure(&mut source);
    assert_eq!(status, Status::ArchiveFailed);
    assert_numbers(&seen, 0..numbers(&seen).len() as u64);
    assert_failed_at_checkpoint(&source, &seen);
}

#[test]
fn a_host_that_stops_polling_outlasts_every_timeout() {
    // Unread pings fill a control session's window in about a second, and it is dropped two seconds later.
    let site = Site::new();
    let _archive = site.archive(&[
        "-Daeron.archive.session.liveness.check.interval=1ms",
        "-Daeron.archive.connect.timeout=2s",
        "-Daeron.archive.replay.linger.timeout=100ms",
        "-Daeron.image.liveness.timeout=2s",
        "-Daeron.publication.connection.timeout=2s",
        "-Daeron.untethered.window.limit.timeout=500ms",
    ]);
    let stream =
        with(&site.external(), json!({"channel": SMALL_IPC, "reconnect": false, "archive": {"timeoutMillis": 3000}}));
    let mut sink = recorder(&stream);
    send_recorded(&mut sink, 0..5000);
    let over_udp = json!({"replayChannel": ANY_PORT});
    let (mut following, mut bounded) =
        (source(&catching_up(&stream, over_udp.clone())), source(&archived(&stream, over_udp)));
    let (mut followed, mut replayed) = (read_messages(&mut following, 100), read_messages(&mut bounded, 4500));

    // A session that nothing polls shows when the stall has been long enough.
    let sessions = || {
        let cnc = aconn_shm::Cnc::open(&site.directory()).unwrap();
        cnc.counters_of(aconn_shm::counter_type::ARCHIVE_SESSIONS).next().unwrap().value()
    };
    let client = BlockingClient::connect(&site.directory(), PATIENCE).unwrap();
    let idle = BlockingArchive::connect(&client, &Default::default()).unwrap();
    // An Archive pings only a session that has made a request.
    idle.describe(RecordingId::FIRST).unwrap();
    assert_eq!(sessions(), 4);
    wait_until("the Archive to drop the idle session", || client.wait_for(|| Ok(Some(()))).is_ok() && sessions() < 4);

    send_recorded(&mut sink, 5000..6000);
    followed.extend(read_to(&mut following, ACONN_EVENT_CAUGHT_UP));
    assert_numbers(&followed, 0..6000);
    replayed.extend(read_to(&mut bounded, ACONN_EVENT_REPLAY_ENDED));
    assert_numbers(&replayed, 0..5000);
}
