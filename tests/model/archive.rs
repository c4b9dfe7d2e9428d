//! The rules of `crates/simulator/src/site/archive`, and of the operator's actions in `site/operator.rs`.

use crate::fixture::*;
use aconn_base::ids::{Position, RecordingId, ReplaySessionId, StreamId};
use aconn_protocol::archive::protocol::error_code::{
    ACTIVE_SUBSCRIPTION, GENERIC, MAX_REPLAYS, UNKNOWN_RECORDING, UNKNOWN_SUBSCRIPTION,
};
use aconn_shm::CounterRecord;
use rusteron_archive::bindings as sys;

const NO_SUCH_ID: RecordingId = RecordingId(1 << 40);
const END: i64 = 10 * FRAME;

fn shared() -> Peer {
    Peer::on(&SHARED.stream(IPC))
}

/// Gives what the library makes of it, if it is about a replay.
#[track_caller]
fn assert_refused<T>(outcome: Result<T, ArchiveRefusal>, code: i64, words: &[&str]) -> ReplayFault {
    let refusal = outcome.err().expect("a refusal");
    assert_eq!(refusal.code, code, "{}", refusal.words);
    assert_mentions(&refusal.words, words);
    refusal.into()
}

#[test]
fn a_listing_gives_one_streams_recordings_in_order_from_an_id() {
    let peer = shared();
    let (session, elsewhere) = (peer.session(), peer.on_another_stream());
    let ids = [(); 3].map(|()| session.stopped_recording(END).id);
    let unlisted = elsewhere.session().stopped_recording(END).id;
    assert_eq!(session.list(RecordingId::FIRST).0, ids);
    let (listed, end_id) = session.list(ids[1]);
    assert_eq!(listed, ids[1..]);
    assert!(end_id > unlisted, "the end is past other streams' recordings too");
    assert_eq!(session.list(NO_SUCH_ID), (vec![], NO_SUCH_ID));
}

#[test]
fn describing_an_unknown_id_ends_a_listing_with_that_id() {
    assert_eq!(shared().session().describe(NO_SUCH_ID), Err(NO_SUCH_ID));
}

#[test]
fn a_recording_begins_where_the_archive_joins_and_describes_its_publication() {
    let peer = shared();
    let (session, mut publisher, (_subscription, mut reader)) = (peer.session(), peer.publish(), peer.join());
    peer.write_to(&mut publisher, END);
    peer.read_to(&mut reader, 3 * FRAME);
    peer.settle();
    let now = || peer.client.driver().environment().epoch_millis();
    let before = now();
    session.start_recording(&publisher).unwrap();
    let recording = session.describe(peer.wait_for("the recording", || session.find(publisher.session_id))).unwrap();
    let expected = Recording {
        id: recording.id,
        channel: publisher.channel(),
        stream_id: peer.stream_id,
        session_id: publisher.session_id,
        initial_term_id: reader.image().initial_term_id(),
        term_length: TERM as i32,
        segment_length: TERM as i32,
        mtu: 1408,
        start_position: Position(3 * FRAME),
        stop_position: None,
        start_time: recording.start_time,
        stop_time: None,
    };
    assert_eq!(recording, expected);
    assert!((before..=now()).contains(&recording.start_time));
}

#[test]
fn only_an_active_recording_has_a_position() {
    let peer = shared();
    let session = peer.session();
    let (mut publisher, id) = session.recording(END);
    assert_eq!(session.position(id).unwrap(), Some(END));
    publisher.close();
    session.await_stopped(id);
    assert_eq!(session.position(id).unwrap(), None);
    assert_refused(session.position(NO_SUCH_ID), UNKNOWN_RECORDING, &["unknown recording id"]);
}

#[test]
fn a_recording_can_be_stopped_and_begun_again_and_the_newest_is_found() {
    let peer = shared();
    let (session, publisher) = (peer.session(), peer.publish());
    assert_eq!(session.find(publisher.session_id), None);
    let subscription_id = session.start_recording(&publisher).unwrap();
    let first = peer.wait_for("the recording", || session.find(publisher.session_id));
    assert_eq!(session.ask(Request::StopRecording { subscription_id }).unwrap(), Some(0));
    session.await_stopped(first);
    assert_eq!(session.find(publisher.session_id), Some(first));
    let again = session.ask(Request::StopRecording { subscription_id });
    assert_refused(again, UNKNOWN_SUBSCRIPTION, &["no recording subscription found"]);

    session.start_recording(&publisher).unwrap();
    peer.wait_until("a newer recording", || session.find(publisher.session_id) > Some(first));
}

#[test]
fn a_second_start_of_one_recording_is_refused_whoever_asks() {
    let peer = shared();
    let (publisher, _) = peer.session().recording(END);
    assert_refused(peer.session().start_recording(&publisher), ACTIVE_SUBSCRIPTION, &["recording exists"]);
}

#[test]
fn a_recording_and_its_subscription_end_with_the_stream_and_only_the_asker_is_told() {
    let peer = shared();
    let (asker, other, mut publisher) = (peer.session(), peer.session(), peer.publish());
    let subscription_id = asker.start_recording(&publisher).unwrap();
    let id = peer.wait_for("the recording", || other.find(publisher.session_id));
    peer.write_to(&mut publisher, END);
    publisher.close();
    let signal =
        peer.wait_for("the signal", || asker.archive.poll().map(|_| asker.archive.stop_signalled(id)).unwrap());
    let stopped = other.describe(id).unwrap();
    assert_eq!(
        (signal, stopped.stop_position, other.archive.stop_signalled(id)),
        (Position(END), Some(Position(END)), None)
    );
    assert!(stopped.stop_time >= Some(stopped.start_time));
    assert_refused(asker.ask(Request::StopRecording { subscription_id }), UNKNOWN_SUBSCRIPTION, &[]);
}

fn alias(peer: &Peer) -> String {
    format!("alias=watched-{}-session", peer.stream_id)
}

/// A session, and the log of the Archive's answers to it.
fn watched_session(peer: &Peer) -> (Session<'_>, LogBuffer) {
    let answers = peer.on_another_stream();
    let channel = format!("aeron:ipc?term-length={TERM}|{}", alias(peer));
    let session = peer.session_with(json!({
        "controlRequestChannel": channel, "controlResponseChannel": channel,
        "controlResponseStreamId": answers.stream_id,
    }));
    (session, answers.find_log(None).unwrap().1)
}

#[test]
fn a_recording_and_a_replay_outlive_the_session_that_asked_for_them() {
    let peer = shared();
    let (asker, answers) = watched_session(&peer);
    let (mut publisher, id) = asker.recording(END);
    let mut replay = asker.replay(id, 0, None);
    drop(asker);
    peer.wait_until("the session to end", || answers.end_of_stream().is_some());
    peer.write_to(&mut publisher, 2 * END);
    peer.session().await_recorded(id, 2 * END);
    peer.read_to(&mut replay.reader, 2 * END);
}

#[test]
fn a_session_ends_as_soon_as_either_of_its_streams_goes() {
    use aconn_shm::headers::command::{REMOVE_PUBLICATION, REMOVE_SUBSCRIPTION};
    for (command, type_id) in
        [(REMOVE_PUBLICATION, counter_type::PUBLISHER_LIMIT), (REMOVE_SUBSCRIPTION, counter_type::SUBSCRIBER_POSITION)]
    {
        let peer = shared();
        let (_session, answers) = watched_session(&peer);
        // A session that is dropped would say that it closes, so its stream is removed behind its back.
        let is_request = |it: &CounterRecord| it.stream_key().stream_id == StreamId(10);
        let mut counters = peer.cnc().counters_of(type_id).filter(|it| it.label().contains(&alias(&peer)));
        let own = counters.find(|it| is_request(it) == (command == REMOVE_PUBLICATION)).unwrap().registration_id();
        let (body, start) = ([peer.client.id().0, peer.cnc().next_correlation_id().0, own.0, 0], Instant::now());
        peer.cnc().send_command(command, &body.map(i64::to_le_bytes).concat()).unwrap();
        peer.wait_until("the session to end", || answers.end_of_stream().is_some());
        assert!(start.elapsed() < CONNECT_TIMEOUT);
    }
}

#[test]
fn a_session_that_cannot_be_sent_to_is_dropped_after_the_connect_timeout() {
    let peer = shared();
    let (session, answers) = watched_session(&peer);
    let (_publisher, recording_id) = session.recording(END);
    let start = Instant::now();
    // The answers are never read, and take more than the window.
    peer.wait_until("the answers to back up", || {
        session.archive.call(Request::Position { recording_id });
        answers.tail_position() >= Position(WINDOW + WINDOW / 8) || answers.end_of_stream().is_some()
    });
    peer.wait_until("the session to end", || answers.end_of_stream().is_some());
    assert!(start.elapsed() >= CONNECT_TIMEOUT);
    let fault = peer.wait_for("the client to see it", || session.archive.poll().err());
    assert!(matches!(fault, Fault::Archive(ArchiveFault::SessionEnded)), "{fault}");
}

#[test]
fn a_replay_of_an_unknown_recording_is_refused() {
    let outcome = shared().session().try_replay(NO_SUCH_ID, 0, None);
    assert!(matches!(assert_refused(outcome, UNKNOWN_RECORDING, &["unknown recording id"]), ReplayFault::Refused(_)));
}

#[test]
fn a_replay_from_before_the_start_is_refused() {
    let peer = shared();
    let session = peer.session();
    let id = session.stopped_recording(TERM + END).id;
    Operator::of(&peer.stream).purge_segments(id.0, TERM);
    let fault = assert_refused(session.try_replay(id, TERM - FRAME, None), GENERIC, &["recording start position"]);
    assert!(matches!(fault, ReplayFault::Refused(_)));
}

#[test]
fn a_replay_from_the_stop_position_or_beyond_is_refused() {
    let peer = shared();
    let session = peer.session();
    let id = session.stopped_recording(END).id;
    for position in [END, END + FRAME] {
        let fault = assert_refused(session.try_replay(id, position, None), GENERIC, &["highest recorded position"]);
        assert!(matches!(fault, ReplayFault::Refused(_)));
    }
}

#[test]
fn a_replay_from_beyond_what_an_active_recording_holds_is_refused() {
    let peer = shared();
    let session = peer.session();
    let (_publisher, id) = session.recording(END);
    let fault = assert_refused(session.try_replay(id, END + FRAME, None), GENERIC, &["limit"]);
    assert!(matches!(fault, ReplayFault::Refused(_)));
}

#[test]
fn a_replay_from_the_middle_of_a_frame_is_refused() {
    let peer = shared();
    let session = peer.session();
    let id = session.stopped_recording(END).id;
    let fault = assert_refused(session.try_replay(id, FRAME + 32, None), GENERIC, &["does not point to a valid frame"]);
    assert!(matches!(fault, ReplayFault::MidFrame));
    let fault = assert_refused(session.try_replay(id, FRAME + 1, None), GENERIC, &["FRAME_ALIGNMENT"]);
    assert!(matches!(fault, ReplayFault::Refused(_)));
}

#[test]
fn a_replay_beyond_the_limit_is_refused_until_one_stops_or_loses_its_subscriber() {
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.archive.max.concurrent.replays=1"]);
    let peer = Peer::on(&site.external());
    let session = peer.session();
    let (_publisher, id) = session.recording(END);
    let first = session.replay(id, 0, None);
    for id in [id, NO_SUCH_ID] {
        let fault = assert_refused(session.try_replay(id, 0, None), MAX_REPLAYS, &["max concurrent replays reached"]);
        assert!(matches!(fault, ReplayFault::NoTurn));
    }
    session.ask(Request::StopReplay { replay_session_id: first.id }).unwrap();
    let mut second = peer.wait_for("a turn", || session.try_replay(id, 0, None).ok());
    peer.read_to(&mut second.reader, END);
    drop(second.subscription);
    peer.wait_until("another turn", || session.try_replay(id, 0, None).is_ok());
    assert!(second.call.take().is_none(), "the loss of a subscriber is no error");
}

#[test]
fn a_replay_keeps_the_recordings_positions_and_ends_at_its_length_or_the_stop() {
    let peer = shared();
    let session = peer.session();
    let recording = session.stopped_recording(2 * TERM);
    for (length, end) in [(Some(32), 2 * FRAME), (Some(END), FRAME + END), (Some(9 * TERM), 2 * TERM), (None, 2 * TERM)]
    {
        let mut replay = session.replay(recording.id, FRAME, length);
        let image = replay.reader.image().clone();
        assert_eq!((image.join_position.0, image.initial_term_id()), (FRAME, recording.initial_term_id));
        assert_ne!(image.session_id, recording.session_id);
        assert_eq!(session.finish(&mut replay, end), end);
        assert!(!image.is_revoked());
    }
}

#[test]
fn a_replay_follows_an_active_recording_to_its_length_or_until_it_stops() {
    let peer = shared();
    let session = peer.session();
    let (mut publisher, id) = session.recording(END);
    let [mut bounded, mut following] = [Some(END), None].map(|length| session.replay(id, END, length));
    peer.write_to(&mut publisher, 3 * END);
    assert_eq!(session.finish(&mut bounded, 2 * END), 2 * END);
    peer.read_to(&mut following.reader, 3 * END);
    assert_eq!(following.reader.image().end_of_stream(), None);
    publisher.close();
    assert_eq!(session.finish(&mut following, 3 * END), 3 * END);
}

#[test]
fn a_replay_below_its_limit_writes_a_whole_block_however_far_past_the_limit_that_goes() {
    let peer = shared();
    let session = peer.session();
    let replay = session.replay(session.stopped_recording(2 * TERM).id, 0, None);
    peer.wait_until("the whole of the first term", || {
        replay.reader.image().is_boundary(Position(TERM - FRAME)).is_some()
    });
    peer.settle();
    assert_eq!(replay.reader.image().backlog(), TERM);
}

#[test]
fn a_replay_that_is_stopped_is_revoked_without_waiting_for_its_reader() {
    let peer = shared();
    let session = peer.session();
    let mut replay = session.replay(session.stopped_recording(2 * TERM).id, 0, None);
    peer.wait_until("a frame", || replay.reader.has_frame());
    assert_eq!(session.ask(Request::StopReplay { replay_session_id: replay.id }).unwrap(), Some(0));
    peer.wait_until("the image to go", || images(&mut replay.subscription).is_empty());
    let image = replay.reader.image();
    assert!(image.is_revoked() && image.end_of_stream().is_some_and(|end| end < Position(2 * TERM)));
}

#[test]
fn stopping_an_unknown_replay_is_no_error() {
    assert_eq!(
        shared().session().ask(Request::StopReplay { replay_session_id: ReplaySessionId(1 << 40) }).unwrap(),
        Some(0)
    );
}

#[test]
fn a_replay_with_no_subscriber_begins_and_then_fails_after_the_connect_timeout() {
    let peer = shared();
    let (session, nobody) = (peer.session(), peer.on_another_stream());
    let (id, start) = (session.stopped_recording(END).id, Instant::now());
    let call = session.request_replay(&nobody, id, 0, None);
    assert!(session.answer(&call).is_ok());
    let fault = assert_refused(session.answer(&call), GENERIC, &["no connection established for replay"]);
    assert!(matches!(fault, ReplayFault::Unreachable(_)));
    // The Archive's clock is coarse.
    assert!(start.elapsed() > CONNECT_TIMEOUT * 9 / 10);
    peer.wait_until("its publication to go", || nobody.find_log(None).is_none());
}

#[test]
fn truncation_moves_only_the_stop_position() {
    let peer = shared();
    let session = peer.session();
    let recording = session.stopped_recording(TERM + END);
    for end in [END, 0] {
        Operator::of(&peer.stream).truncate(recording.id.0, end);
        assert_eq!(
            session.describe(recording.id),
            Ok(Recording { stop_position: Some(Position(end)), ..recording.clone() })
        );
    }
}

#[test]
fn purging_segments_moves_only_the_start_position_even_while_recording() {
    let peer = shared();
    let session = peer.session();
    let (_publisher, id) = session.recording(2 * TERM);
    let recording = session.describe(id).unwrap();
    for start_position in [TERM, 2 * TERM] {
        Operator::of(&peer.stream).purge_segments(id.0, start_position);
        assert_eq!(
            session.describe(id),
            Ok(Recording { start_position: Position(start_position), ..recording.clone() })
        );
    }
}

#[test]
fn an_extension_keeps_the_id_and_the_start_and_takes_the_new_session() {
    let peer = shared();
    let (session, operator) = (peer.session(), Operator::of(&peer.stream));
    let recording = session.stopped_recording(END);
    let listed = operator.await_stopped();
    let mut publisher = peer.try_publish(&format!("aeron:ipc?{}", continuing(&listed, END))).unwrap();
    operator.extend(&support::Recording { channel: publisher.channel(), ..listed });
    peer.write_to(&mut publisher, 2 * END);
    session.await_recorded(recording.id, 2 * END);
    let expected = Recording { session_id: publisher.session_id, stop_position: None, stop_time: None, ..recording };
    assert_eq!(session.describe(expected.id), Ok(expected.clone()));
    publisher.close();
    assert_eq!(session.finish(&mut session.replay(expected.id, 0, None), 2 * END), 2 * END);
}

#[test]
fn a_purged_recording_is_unknown() {
    let peer = shared();
    let session = peer.session();
    let [purged, kept] = [(); 2].map(|()| session.stopped_recording(END));
    Operator::of(&peer.stream).purge(purged.id.0);
    assert_eq!((session.describe(purged.id), session.find(purged.session_id)), (Err(purged.id), None));
    assert_eq!(session.list(purged.id).0, [kept.id]);
    assert_refused(session.position(purged.id), UNKNOWN_RECORDING, &[]);
    assert_refused(session.try_replay(purged.id, 0, None), UNKNOWN_RECORDING, &[]);
}

/// Tries to truncate, to purge, and to purge the segments before `at`.
fn try_removals(peer: &Peer, id: i64, at: i64) -> [Result<i64, String>; 3] {
    let operator = Operator::of(&peer.stream);
    // SAFETY: the session is open, and the pointer outlives the call.
    unsafe {
        [
            operator.try_request(|session, count| sys::aeron_archive_truncate_recording(count, session, id, at)),
            operator.try_request(|session, count| sys::aeron_archive_purge_recording(count, session, id)),
            operator.try_request(|session, count| sys::aeron_archive_purge_segments(count, session, id, at)),
        ]
    }
}

#[test]
fn nothing_is_removed_from_under_a_replay() {
    let peer = shared();
    let session = peer.session();
    let recording = session.stopped_recording(3 * TERM);
    let _replay = session.replay(recording.id, 0, None);
    for outcome in try_removals(&peer, recording.id.0, 2 * TERM) {
        assert_mentions(&outcome.unwrap_err(), &["replay"]);
    }
    assert_eq!(session.describe(recording.id), Ok(recording));
}

#[test]
fn an_active_recording_loses_only_segments_and_a_replay_past_them_goes_on() {
    let peer = shared();
    let session = peer.session();
    let (_publisher, id) = session.recording(2 * TERM);
    let mut replay = session.replay(id, TERM, None);
    let [truncation, purge, segments] = try_removals(&peer, id.0, TERM);
    assert!(truncation.is_err() && purge.is_err());
    assert_eq!(segments, Ok(1));
    peer.read_to(&mut replay.reader, 2 * TERM);
}

#[test]
fn a_restart_stops_what_was_active_at_its_last_frame_and_reuses_no_id() {
    let site = Site::new();
    let archive = site.archive(&[]);
    let peer = Peer::on(&site.external());
    let (session, operator) = (peer.session(), Operator::of(&peer.stream));
    let (_publisher, active) = session.recording(END);
    for id in [1, 2].map(RecordingId) {
        assert_eq!(session.stopped_recording(END).id, id);
        assert_eq!(session.list(RecordingId::FIRST), (vec![RecordingId(0), id], id.next()));
        operator.purge(id.0);
        assert_eq!(session.list(RecordingId::FIRST), (vec![RecordingId(0)], RecordingId(1)));
    }
    drop(archive);
    let killed_at = peer.client.driver().environment().epoch_millis();

    let _archive = site.archive(&[]);
    let peer = Peer::on(&site.external());
    let session = peer.session();
    let recording = session.describe(active).unwrap();
    assert_eq!(recording.stop_position, Some(Position(END)));
    assert!(recording.stop_time >= Some(killed_at), "its stop time is that of the restart");
    assert_eq!(session.stopped_recording(END).id, RecordingId(3));
}

#[test]
fn an_archive_that_its_driver_times_out_ends() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let mut archive = site.archive(&["--attach"]);
    let peer = Peer::on(&site.external());
    let heartbeat = peer.cnc().counters_of(HEARTBEAT_TYPE).last().unwrap().id();
    let (heartbeat, _session) = (Counter::new(peer.cnc(), heartbeat).unwrap(), peer.session());
    peer.wait_until("the driver to time it out", || {
        heartbeat.set(0);
        !heartbeat.is_allocated()
    });
    peer.wait_until("its process to end", || archive.has_ended());
}
