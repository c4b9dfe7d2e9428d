//! A source with `publishers: MANY`: what it reads, and in what order.

use support::publishers::*;

/// `reading` holds the keys in which the sources differ from the publishers.
fn reads_three_publishers(stream: &Value, reading: Value) {
    let (config, mut publishers) = (with(stream, reading), Publisher::several::<3>(stream));
    publishers.iter_mut().for_each(|publisher| publisher.offer((0..500).map(mixed_length)));
    publishers.iter_mut().for_each(|publisher| publisher.send(1));
    let (recorded, token) = read_all(&many(&config, "ARCHIVE"));
    assert_whole(&recorded, &[501; 3]);

    let mut source = source(&many(&config, "CATCH_UP"));
    let mut seen = read_messages(&mut source, 3 * 501);
    let mut counts = [501; 3];
    for (publisher, count) in publishers.iter_mut().zip(&mut counts) {
        wait_until("a live message", || {
            publisher.offer([32]);
            *count += 1;
            seen.extend(read_messages(&mut source, 1));
            seen.last().unwrap().flags & ACONN_FLAG_REPLAYED == 0
        });
    }
    // Each ends by itself.
    for publisher in publishers {
        drop(publisher);
        seen.extend(read_to(&mut source, ACONN_EVENT_SESSION_LEFT));
    }
    assert_whole(&seen, &counts);
    assert!(seen.iter().all(|seen| seen.recording_id == -1 && seen.flags & ACONN_FLAG_UNCLEAN == 0));
    let sessions = |kind| std::collections::BTreeSet::from_iter(of_kind(&seen, kind).iter().map(|it| it.session_id));
    let [joined, sent, left] =
        [ACONN_EVENT_SESSION_JOINED, ACONN_EVENT_MESSAGE, ACONN_EVENT_SESSION_LEFT].map(sessions);
    assert_eq!((of_kind(&seen, ACONN_EVENT_SESSION_JOINED).len(), &joined, &left), (3, &sent, &sent));

    // An ARCHIVE source's token leaves a recording that was active to be read on.
    assert_whole(&[recorded, replay(&resuming(&many(&config, "ARCHIVE"), &token))].concat(), &counts);
}

#[test]
fn over_ipc() {
    reads_three_publishers(&SHARED.stream(SHORT_IPC), json!({}));
}

#[test]
fn over_udp() {
    reads_three_publishers(&SHARED.stream(&(udp() + "|term-length=64k")), json!({}));
}

#[test]
fn with_a_remote_archive() {
    let (stream, site) = (SHARED.stream(&(udp() + "|term-length=64k")), Site::new());
    let _driver = site.c_driver(json!({}));
    let remote =
        json!({"aeronDirectoryName": site.directory(), "archive": SHARED.udp_control(), "replayChannel": ANY_PORT});
    reads_three_publishers(&stream, remote);
}

#[test]
fn twelve_lanes_take_turns_on_three_replays() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let [busy, stream] = [1, 2].map(|id| with(&site.external(), json!({"channel": SHORT_IPC, "streamId": id})));
    let (_sink, operator) = (recorder(&busy), Operator::of(&busy));
    let _subscriber = source(&with(&busy, json!({"streamId": 3})));
    let _replays = operator.follow(operator.recordings()[0].id, 3, 17);
    let mut publishers = Publisher::several::<12>(&stream);
    publishers.iter_mut().for_each(|publisher| publisher.send(3 * PER_SEGMENT));
    let read = |config: &Value| read_some(config, 12 * 3 * PER_SEGMENT).0;
    MODES.into_iter().for_each(|mode| assert_whole(&read(&many(&stream, mode)), &[3 * PER_SEGMENT; 12]));

    // These replays follow their recordings, so none ends by itself.
    let mut source = source(&with(&many(&stream, "CATCH_UP"), json!({"deliver": "RECORDED"})));
    let mut seen = read_messages(&mut source, 12 * 3 * PER_SEGMENT as usize);
    publishers.iter_mut().for_each(|publisher| publisher.send(1));
    seen.extend(read_messages(&mut source, 12));
    assert_whole(&seen, &[3 * PER_SEGMENT + 1; 12]);
}

#[test]
fn a_recording_that_stopped_before_another_began_is_read_first() {
    let stream = SHARED.stream(SHORT_IPC);
    record(&stream, 0, 3000);
    let mut together = [1, 2].map(|index| Publisher::new(&stream, index));
    together.iter_mut().for_each(|publisher| publisher.send(3000));
    drop(together);
    Operator::of(&stream).await_stopped();
    record(&stream, 3, 10);
    for mode in MODES {
        // The rule also holds across a restart.
        let (before, token) = read_some(&many(&stream, mode), 4000);
        let seen = [before, read_some(&resuming(&many(&stream, mode), &token), 5010).0].concat();
        assert_whole(&seen, &[3000, 3000, 3000, 10]);
        assert!(senders(&seen).is_sorted_by_key(|sender| sender.div_ceil(2)));
    }
}

#[test]
fn one_producers_recordings_are_read_in_order() {
    let stream = SHARED.stream(SHORT_IPC);
    // Each life begins while the one before is still being recorded.
    let _lives = [0..3000, 3000..6000, 6000..6010].map(|values| {
        let mut sink = sink(&with(&stream, json!({"record": true, "producerId": "engine"})));
        values.for_each(|value| _ = sink.offer_value(&numbered(value, 32), value as i64).unwrap());
        sink.flush(PATIENCE).unwrap();
        sink
    });
    MODES.into_iter().for_each(|mode| assert_numbers(&read_some(&many(&stream, mode), 6010).0, 0..6010));
}

#[test]
fn latest_starts_with_the_newest_publisher_and_those_beside_it() {
    let stream = SHARED.stream(SHORT_IPC);
    let latest = with(&many(&stream, "ARCHIVE"), json!({"recordings": "LATEST"}));
    record(&stream, 0, 10);
    record(&stream, 1, 10);
    assert_whole(&replay(&latest), &[0, 10]);

    let mut active = [2, 3].map(|index| Publisher::new(&stream, index));
    active.iter_mut().for_each(|publisher| publisher.send(10));
    Publisher::new(&stream, 4).send(10);
    Operator::of(&stream).await_recordings(|all| !all[4].is_active());
    let (before, token) = read_some(&latest, 5);
    drop(active);
    record(&stream, 5, 10);
    // What was passed over stays so, since a token overrides `recordings`.
    for config in [latest, many(&stream, "ARCHIVE")] {
        assert_whole(&[before.clone(), replay(&resuming(&config, &token))].concat(), &[0, 0, 10, 10, 10, 10]);
    }
}

#[test]
fn caught_up_needs_every_lane_and_fell_behind_only_one() {
    let stream = SHARED.stream(SHORT_IPC);
    let mut publishers = Publisher::several::<3>(&stream);
    let mut counts = [10, 5 * PER_SEGMENT, 10];
    publishers.iter_mut().zip(counts).for_each(|(publisher, count)| publisher.send(count));
    let mut source = source(&many(&stream, "CATCH_UP"));
    let mut seen = read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
    // The source does not poll meanwhile, so first one lane is lapped, and then all are.
    for lapping in [1, 3] {
        for (publisher, count) in publishers.iter_mut().zip(&mut counts).take(lapping) {
            publisher.send(5 * PER_SEGMENT);
            *count += 5 * PER_SEGMENT;
        }
        seen.extend(read_to(&mut source, ACONN_EVENT_FELL_BEHIND));
        seen.extend(read_to(&mut source, ACONN_EVENT_CAUGHT_UP));
    }
    publishers[0].offer([32]);
    counts[0] += 1;
    seen.extend(read_messages(&mut source, counts.iter().sum::<u64>() as usize - messages(&seen).count()));
    assert_whole(&seen, &counts);
    let mut is_live = false;
    for seen in &seen {
        match seen.kind {
            ACONN_EVENT_CAUGHT_UP => assert!(!std::mem::replace(&mut is_live, true), "CAUGHT_UP twice"),
            ACONN_EVENT_FELL_BEHIND => assert!(std::mem::take(&mut is_live), "FELL_BEHIND twice"),
            ACONN_EVENT_MESSAGE => assert!(!is_live || seen.flags & ACONN_FLAG_REPLAYED == 0, "replayed when live"),
            _ => {}
        }
    }
}
