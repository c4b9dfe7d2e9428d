//! CATCH_UP mode: joining the live stream, leaving it, and following its publisher.

use crate::fixture::*;

/// Reads until the source is live, and shows that message `next` then comes from the live stream.
#[track_caller]
fn go_live(source: &mut Source, sink: &mut Sink, seen: &mut Vec<Seen>, mut next: u64) -> u64 {
    wait_for("a live message", || {
        send(sink, next..next + 1);
        read_through(source, seen, next);
        next += 1;
        (seen.last().unwrap().flags == 0).then_some(next)
    })
}

#[track_caller]
fn assert_whole(seen: &[Seen], expected: Range<u64>) {
    assert_numbers(seen, expected);
    let is_bad = |seen: &&Seen| {
        matches!(seen.kind, ACONN_EVENT_GAP | ACONN_EVENT_DISCONNECTED) || seen.flags & ACONN_FLAG_UNCLEAN != 0
    };
    assert!(!seen.iter().any(|seen| is_bad(&seen)), "{:?}", seen.iter().find(is_bad));
}

fn joins_under_load(stream: &Value, changes: Value) {
    let mut sink = recorder(stream);
    send_recorded(&mut sink, 0..100_000);
    let mut source = source(&catching_up(stream, changes.clone()));
    assert_eq!(source.metrics().state, ACONN_STATE_REPLAYING);
    let (mut seen, sent) = while_publishing(&mut sink, 100_000, || {
        let mut seen = read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
        assert!(messages(&seen).all(|seen| seen.flags == ACONN_FLAG_REPLAYED) && numbers(&seen).len() >= 100_000);
        seen.extend(read_messages(&mut source, 500));
        seen
    });
    let sent = go_live(&mut source, &mut sink, &mut seen, sent);
    assert_whole(&seen, 0..sent);
    let replayed = messages(&seen).filter(|seen| seen.flags == ACONN_FLAG_REPLAYED).count() as u64;
    wait_until("the lag to go", || source.metrics().lag_bytes == 0);
    let metrics = source.metrics();
    assert_eq!((metrics.state, metrics.replayed_count, metrics.received_count), (ACONN_STATE_LIVE, replayed, sent));

    drop(source);
    send_recorded(&mut sink, sent..sent + 10);
    let live_checkpoint = seen.last().unwrap().checkpoint();
    assert_numbers(&replay(stream, with(&changes, live_checkpoint)), sent..sent + 10);
}

#[test]
fn it_joins_a_busy_ipc_stream() {
    joins_under_load(&stream("aeron:ipc"), json!({}));
}

#[test]
fn it_joins_a_busy_udp_stream() {
    joins_under_load(&stream(&udp()), json!({"replayChannel": ANY_PORT, "archive": udp_control()}));
}

#[test]
fn a_host_that_pauses_at_random_misses_and_repeats_nothing() {
    for channel in
        ["aeron:ipc?term-length=64k", "aeron:ipc?term-length=64k|tether=false", &(udp() + "|term-length=64k")]
    {
        let stream = stream(channel);
        let mut sink = recorder(&stream);
        let mut source = source(&catching_up(&stream, json!({"fallBehindMillis": 1, "fragmentLimit": 3})));
        let mut random = fastrand::Rng::with_seed(11);
        let (mut seen, sent) = while_publishing(&mut sink, 0, || {
            let mut seen = Vec::new();
            for _ in 0..8 {
                seen.extend(read_until(&mut source, |seen| seen.is_message() && seen.flags == 0));
                // These can stop in the middle of a message.
                (0..random.u32(0..20)).for_each(|_| seen.extend(poll(&mut source, 2).unwrap()));
                wait_until("it to fall behind", || source.metrics().state == ACONN_STATE_REPLAYING);
            }
            seen
        });
        read_through(&mut source, &mut seen, sent - 1);
        assert_whole(&seen, 0..sent);
    }
}

#[test]
fn it_joins_through_a_spy() {
    let channel = small_udp();
    let stream = stream(&channel);
    let mut sink = recorder(&stream);
    send(&mut sink, 0..1000);
    let mut source = source(&catching_up(&stream, json!({"channel": format!("aeron-spy:{channel}")})));
    let mut seen = Vec::new();
    let sent = go_live(&mut source, &mut sink, &mut seen, 1000);
    assert_whole(&seen, 0..sent);
}

/// The logs of `site`'s driver that this process has mapped.
fn mapped_logs(site: &Site) -> usize {
    let (maps, directory) = (std::fs::read_to_string("/proc/self/maps").unwrap(), site.directory());
    maps.lines().filter(|line| line.contains(directory.to_str().unwrap()) && line.contains(".logbuffer")).count()
}

/// Each round sends several windows' worth to a source that does not poll. `when_live` gets the round's number.
fn falls_back(stream: &Value, changes: Value, rounds: u64, mut when_live: impl FnMut(u64)) {
    let mut sink = recorder(stream);
    let mut source = source(&catching_up(stream, with(&changes, json!({"fallBehindMillis": 30, "reconnect": false}))));
    let (mut turns, mut read, mut sent) = (Vec::new(), 0, 0);
    for round in 0..=rounds {
        if round > 0 {
            send_recorded(&mut sink, sent..sent + 2000);
            sent += 2000;
            wait_until("the lag to show", || source.metrics().lag_bytes > 400_000);
            assert_eq!(source.metrics().state, ACONN_STATE_REPLAYING);
        }
        let mut seen = Vec::new();
        sent = go_live(&mut source, &mut sink, &mut seen, sent);
        // A session allocates for its first fragmented message, so each round ends on one.
        while messages(&seen).next_back().unwrap().payload.len() < 2048 {
            sent = go_live(&mut source, &mut sink, &mut seen, sent);
        }
        assert_whole(&seen, std::mem::replace(&mut read, sent)..sent);
        turns.extend(notices(&seen).into_iter().filter(|&kind| kind != ACONN_EVENT_SESSION_JOINED));
        drop(seen);
        when_live(round);
    }
    assert!(
        turns
            .iter()
            .zip([ACONN_EVENT_CAUGHT_UP, ACONN_EVENT_FELL_BEHIND].iter().cycle())
            .all(|(turn, due)| turn == due)
    );
    assert!(turns.len() as u64 > 2 * rounds && source.metrics().fell_behind_count == turns.len() as u64 / 2);
}

#[test]
fn a_host_that_stalls_on_a_full_batch_does_not_hold_the_publisher_back() {
    let stream = stream("aeron:ipc?term-length=64k");
    let (mut sink, mut seen) = (recorder(&stream), Vec::new());
    let mut source = source(&catching_up(&stream, json!({"fragmentLimit": 1000})));
    let first = go_live(&mut source, &mut sink, &mut seen, 0);
    // The host reads most of the 32 KiB window in one poll, and so is hardly behind when the rest fills.
    let sent = first + 200;
    (first..sent).for_each(|number| _ = sink.offer(&numbered(number, 96)).unwrap());
    seen.extend(poll(&mut source, 1000).unwrap());
    send_recorded(&mut sink, sent..sent + 1000);
    read_through(&mut source, &mut seen, sent + 999);
    assert_whole(&seen, 0..sent + 1000);
    assert!(notices(&seen).contains(&ACONN_EVENT_FELL_BEHIND));
}

fn heap_bytes() -> usize {
    // SAFETY: it only reads the allocator's totals.
    let heap = unsafe { libc::mallinfo2() };
    heap.uordblks + heap.hblkhd
}

#[test]
fn many_fall_backs_leave_nothing_mapped_or_allocated() {
    // It runs alone, and with no cache of freed blocks, since either would count as allocated.
    if child_task().is_none() {
        let mut child =
            Process::spawn(this_test_as_child(&json!({})).env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0"));
        return assert!(child.0.wait().unwrap().success());
    }
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.archive.max.concurrent.replays=3"]);
    let (mut logs, mut heap) = (0, 0);
    falls_back(&with(&site.external(), json!({"channel": SMALL_IPC})), json!({}), 60, |round| match round {
        0 => logs = mapped_logs(&site),
        10 => heap = heap_bytes(),
        60 => {
            wait_until("old logs to be unmapped", || mapped_logs(&site) <= logs);
            wait_until("the heap to shrink back", || heap_bytes() < heap + 8 * 1024);
        }
        _ => {}
    });
    assert_eq!(mapped_logs(&site), 0);
}

#[test]
fn it_falls_back_and_rejoins_on_udp() {
    falls_back(&stream(&small_udp()), json!({}), 3, |_| {});
}

#[test]
fn it_falls_back_and_rejoins_on_the_embedded_driver() {
    let site = Site::new();
    let _driver = source(&site.embedded());
    let _archive = site.archive(&["--attach"]);
    for channel in [SMALL_IPC, &small_udp()] {
        falls_back(&with(&site.embedded(), json!({"channel": channel, "streamId": 1002})), json!({}), 2, |_| {});
    }
}

#[test]
fn it_falls_back_to_an_archive_on_another_driver() {
    let site = Site::new();
    let channel = format!("aeron:udp?control={}|control-mode=dynamic|fc=min|term-length=1m", endpoint());
    let remote = with(&stream(&channel), with(&site.embedded(), json!({"archive": udp_control()})));
    falls_back(&remote, json!({"replayChannel": ANY_PORT}), 2, |_| {});
}

#[test]
fn it_follows_a_publisher_that_was_killed() {
    if let Some(stream) = child_task() {
        let mut sink = recorder(&stream);
        send(&mut sink, 0..500);
        return std::thread::sleep(PATIENCE);
    }
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.client.liveness.timeout=3s"]);
    let stream = with(&site.external(), json!({"channel": SMALL_IPC}));
    let publisher = Process::spawn(&mut this_test_as_child(&stream));
    Operator::of(&stream).await_recordings(|_| true);
    let mut running = source(&catching_up(&stream, json!({})));
    let mut seen = read_messages(&mut running, 500);
    drop(publisher);

    // The old recording stays active until the driver misses its publisher.
    let mut sink = recorder(&stream);
    send(&mut sink, 500..600);
    let mut latest = source(&catching_up(&stream, json!({})));
    let sent = go_live(&mut running, &mut sink, &mut seen, 600);
    assert_numbers(&seen, 0..sent);
    assert_numbers(&read_messages(&mut latest, sent as usize - 500), 500..sent);
}

#[test]
fn a_stopped_reader_does_not_hold_back_a_publisher_with_a_small_window() {
    falls_back(&stream("aeron:ipc?term-length=4m|pub-wnd=64k"), json!({}), 1, |_| {});
}

#[test]
fn it_follows_a_restarted_publisher() {
    for channel in [SMALL_IPC, &small_udp()] {
        let stream = stream(channel);
        record(&stream, 0..100);
        let mut source = source(&catching_up(&stream, json!({"reconnect": false})));
        let (mut seen, mut sent) = (read_to(&mut source, ACONN_EVENT_CAUGHT_UP), 100);
        for _ in 0..3 {
            let mut sink = recorder(&stream);
            send(&mut sink, sent..sent + 100);
            sent = go_live(&mut source, &mut sink, &mut seen, sent + 100);
            // The source has yet to read these when the publisher goes.
            send(&mut sink, sent..sent + 20);
            sent += 20;
            sink.close().unwrap();
        }
        read_through(&mut source, &mut seen, sent - 1);
        seen.extend(read_to(&mut source, ACONN_EVENT_SESSION_LEFT));
        assert_whole(&seen, 0..sent);
        let mut origins: Vec<_> = messages(&seen).map(|seen| (seen.recording_id, seen.session_id)).collect();
        origins.dedup();
        let recordings = Operator::of(&stream).recordings();
        assert_eq!(origins, Vec::from_iter(recordings.iter().map(|recording| (recording.id, recording.session_id))));
    }
}

#[test]
fn two_publishers_are_ambiguous_until_a_session_id_picks_one() {
    let stream = stream(SMALL_IPC);
    let impatient = catching_up(&stream, json!({"archive": {"timeoutMillis": 2000}}));
    let mut first = recorder(&stream);
    send_recorded(&mut first, 0..10);
    let mut running = source(&impatient);
    assert_numbers(&read_messages(&mut running, 10), 0..10);
    let mut second = recorder(&stream);
    send_recorded(&mut second, 100..110);
    let recordings = Operator::of(&stream).recordings();
    let named = [&*recordings[0].to_string(), &*recordings[1].to_string(), "session-id="];
    assert_mentions(&refusal(&impatient, Status::AmbiguousRecording), &named);
    let (seen, status) = read_to_failure(&mut running);
    assert_eq!((numbers(&seen), status), (vec![], Status::AmbiguousRecording));
    assert_mentions(&running.report().last_error(), &named);

    let channel = format!("aeron:ipc?session-id={}", recordings[0].session_id);
    let (mut picked, mut seen) = (source(&catching_up(&stream, json!({"channel": channel}))), Vec::new());
    send(&mut second, 110..120);
    let sent = go_live(&mut picked, &mut first, &mut seen, 10);
    assert_whole(&seen, 0..sent);
}

#[test]
fn publishers_that_overlap_briefly_are_read_one_after_the_other() {
    let stream = stream(SMALL_IPC);
    let (mut old, mut seen) = (recorder(&stream), Vec::new());
    let mut source = source(&catching_up(&stream, json!({"archive": {"timeoutMillis": 60_000}})));
    let sent = go_live(&mut source, &mut old, &mut seen, 0);
    let mut new = recorder(&stream);
    send_recorded(&mut new, sent + 10..sent + 20);
    send(&mut old, sent..sent + 10);
    old.close().unwrap();
    let sent = go_live(&mut source, &mut new, &mut seen, sent + 20);
    assert_whole(&seen, 0..sent);
}

#[test]
fn a_session_that_is_recorded_twice_is_read_once() {
    let stream = stream(SMALL_IPC);
    let operator = Operator::of(&stream);
    operator.start_recording("aeron:ipc");
    let (mut sink, mut seen) = (recorder(&stream), Vec::new());
    operator.await_recordings(|all| all.len() == 2);
    send_recorded(&mut sink, 0..100);
    let mut source = source(&catching_up(&stream, json!({})));
    let sent = go_live(&mut source, &mut sink, &mut seen, 100);
    assert_whole(&seen, 0..sent);
    sink.close().unwrap();
    operator.await_stopped();
    assert_numbers(&replay(&stream, json!({"recordings": "ALL"})), 0..sent);
}

/// A sink that goes on where `recording`, of a stream that began at term 0, has stopped.
fn extending(stream: &Value, recording: &Recording) -> Sink {
    let (stop, term) = (recording.stop_position.unwrap(), i64::from(recording.term_length));
    let operator = Operator::of(stream);
    operator.extend(&Recording { channel: "aeron:ipc".to_owned(), ..recording.clone() });
    let channel =
        format!("aeron:ipc?term-length={term}|init-term-id=0|term-id={}|term-offset={}", stop / term, stop % term);
    let sink = connected_sink(&with(stream, json!({"channel": channel})));
    operator.await_recordings(|all| all[0].is_active());
    sink
}

#[test]
fn it_goes_on_when_a_stopped_recording_is_extended() {
    let stream = stream("aeron:ipc?term-length=262144|init-term-id=0|term-id=0|term-offset=0");
    let mut first = recorder(&stream);
    send_recorded(&mut first, 0..3000);
    let config = catching_up(&stream, json!({"reconnect": false}));
    let (mut waiting, following) = (source(&config), source(&config));
    let mut seen = read_to(&mut waiting, ACONN_EVENT_CAUGHT_UP);
    first.close().unwrap();
    seen.extend(read_to(&mut waiting, ACONN_EVENT_SESSION_LEFT));
    let recording = Operator::of(&stream).await_stopped();
    let bounded = source(&config);

    let mut sink = extending(&stream, &recording);
    send(&mut sink, 3000..3100);
    let sent = go_live(&mut waiting, &mut sink, &mut seen, 3100);
    assert_whole(&seen, 0..sent);
    drop(waiting);
    // These replays were started before the extension, and one of them ends at the old stop.
    let (mut sent, session_id) = (sent, Operator::of(&stream).recordings()[0].session_id);
    for mut behind in [following, bounded] {
        wait_until("the extension to be seen", || behind.metrics().lag_bytes > recording.stop_position.unwrap() as u64);
        let mut seen = Vec::new();
        sent = go_live(&mut behind, &mut sink, &mut seen, sent);
        assert_whole(&seen, 0..sent);
        assert!(seen.iter().all(|seen| seen.recording_id == recording.id));
        assert_eq!(seen.last().unwrap().session_id, session_id);
    }
}

#[test]
fn what_a_session_sent_while_nothing_recorded_it_is_a_gap() {
    let stream = stream(SMALL_IPC);
    let operator = Operator::of(&stream);
    let mut listener = source(&stream);
    operator.start_recording("aeron:ipc");
    let (mut sink, mut seen) = (connected_sink(&stream), Vec::new());
    let first = operator.await_recordings(|_| true);
    let mut follower = source(&catching_up(&stream, json!({})));
    let stopped_at = go_live(&mut follower, &mut sink, &mut seen, 0);
    operator.await_recordings(|_| messages(&replay(&stream, json!({}))).count() as u64 == stopped_at);
    operator.stop_recording(first.id);
    seen.extend(read_to(&mut follower, ACONN_EVENT_SESSION_LEFT));
    assert_eq!(seen.last().unwrap().flags, ACONN_FLAG_UNCLEAN);

    send(&mut sink, stopped_at..stopped_at + 10);
    let heard = read_messages(&mut listener, stopped_at as usize + 10).last().unwrap().position;
    let missed = heard - seen.last().unwrap().position;
    await_joining_at(heard, &mut listener, &stream);
    operator.start_recording("aeron:ipc");
    operator.await_recordings(|all| all.len() == 2);
    let mut seen = Vec::new();
    let sent = go_live(&mut follower, &mut sink, &mut seen, stopped_at + 10);
    assert_eq!((seen[0].kind, seen[0].value), (ACONN_EVENT_GAP, missed));
    assert_numbers(&seen, stopped_at + 10..sent);
}

#[test]
fn a_live_stream_that_never_arrives_is_warned_of_and_replayed() {
    // The publisher sends to no one: only the Archive's spy sees it.
    let control = endpoint();
    let stream = stream(&format!("aeron:udp?control={control}|control-mode=manual|term-length=64k"));
    let mut sink = recorder(&stream);
    let channel = format!("{}|control={control}", udp());
    let changes = json!({"channel": channel, "name": "unreached", "archive": {"timeoutMillis": 2000}});
    let mut source = source(&catching_up(&stream, changes));
    wait_until("a warning", || logged("unreached").concat().contains("has not arrived"));
    send(&mut sink, 0..100);
    assert_numbers(&read_messages(&mut source, 100), 0..100);
    assert_eq!(source.metrics().state, ACONN_STATE_REPLAYING);
}
