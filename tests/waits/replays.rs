//! This process holds all of an Archive's replays, and a handle in another needs one.

use aconn_shm::{Cnc, counter_type};
use std::time::Instant;
use support::isolation::{rerun, role};
use support::publishers::*;

/// Aeron's default.
const REPLAYS: usize = 20;
/// More than a replay runs ahead of its reader, and than a slow reader takes within a test.
const MESSAGES: u64 = 8 * PER_SEGMENT;
/// The types of an Archive's counters. It has the first only if it is apart from its driver.
const ERROR_COUNT: i32 = counter_type::ARCHIVE_ERRORS;
const REPLAY_COUNT: i32 = counter_type::ARCHIVE_REPLAYS;

fn archive_counter(site: &Site, type_id: i32) -> usize {
    Cnc::open(&site.directory()).unwrap().counters_of(type_id).next().unwrap().value() as usize
}

/// What the other process does.
fn be_served(stream: &Value) {
    let start = Instant::now();
    assert_numbers(&replay(&one(stream, "ARCHIVE")), 0..MESSAGES);
    eprintln!("served after {:?}", start.elapsed());
}

/// Calls `meanwhile` until another process has read `stream`.
fn serve_another(stream: &Value, mut meanwhile: impl FnMut()) {
    let mut other = Process::spawn(rerun(&[], stream).stdout(std::process::Stdio::null()));
    wait_until("the other process to be served", || {
        meanwhile();
        other.has_ended()
    });
    assert!(other.wait().success());
}

/// A site with a recording, and as many sources of it as the Archive has replays.
fn holders(site: &Site, changes: Value) -> (Value, Vec<Source>) {
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    record(&stream, 0, MESSAGES);
    let sources = (0..REPLAYS).map(|index| source(&with(&one(&stream, MODES[index % 2]), changes.clone()))).collect();
    (stream, sources)
}

fn assert_rest_is_whole(source: &mut Source, mut seen: Vec<Seen>) {
    read_through(source, &mut seen, MESSAGES - 1);
    assert_whole(&seen, &[MESSAGES]);
}

#[test]
fn sources_that_are_never_polled_make_way() {
    if let Some(stream) = role() {
        return be_served(&stream);
    }
    let site = Site::new();
    let _archive = site.archive(&[]);
    let (stream, sources) = holders(&site, json!({}));
    serve_another(&stream, || {});
    sources.into_iter().for_each(|mut source| assert_rest_is_whole(&mut source, Vec::new()));
}

#[test]
fn so_do_those_of_a_process_that_is_killed() {
    if let Some(stream) = role() {
        let _sources = Vec::from_iter((0..REPLAYS).map(|index| source(&one(&stream, MODES[index % 2]))));
        return std::thread::sleep(2 * PATIENCE);
    }
    let site = Site::new();
    // One more than they take, so that they have no reason to make way while they live.
    let _archive = site.archive(&["-Daeron.archive.max.concurrent.replays=21"]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    record(&stream, 0, MESSAGES);
    let _neighbour = source(&with(&site.external(), json!({"streamId": 2})));
    let holder = Process::spawn(rerun(&[], &stream).stdout(std::process::Stdio::null()));
    wait_until("its replays", || archive_counter(&site, REPLAY_COUNT) == REPLAYS);
    drop(holder);
    let start = Instant::now();
    wait_until("its replays to end", || archive_counter(&site, REPLAY_COUNT) == 0);
    // The driver by itself takes ten seconds.
    assert!(start.elapsed().as_secs() < 6, "{:?}", start.elapsed());
}

fn lent_batches_outlast_their_replays(site: &Site, changes: Value) {
    let (stream, mut sources) = holders(site, changes);
    let mut seen = Vec::from_iter(sources.iter_mut().map(|source| read_messages(source, 1)));
    let mut events = [[Event::default(); 50]; REPLAYS];
    let batches = sources.iter_mut().zip(&mut events).map(|(source, events)| source.lend(events).unwrap());
    let batches = Vec::from_iter(batches);
    serve_another(&stream, || {});
    assert!(batches.iter().any(|batch| batch.clone().count() > 0));
    for (batch, seen) in batches.into_iter().zip(&mut seen) {
        seen.extend(batch.map(|(&event, payload)| Seen { event, payload: payload.to_vec() }));
    }
    for (mut source, seen) in sources.into_iter().zip(seen) {
        let rest = replay(&resuming(&one(&stream, "ARCHIVE"), &token(&mut source, ALL)));
        assert_whole(&[&seen[..], &rest[..]].concat(), &[MESSAGES]);
        assert_rest_is_whole(&mut source, seen);
    }
}

#[test]
fn sources_in_the_middle_of_a_batch_make_way() {
    if let Some(stream) = role() {
        return be_served(&stream);
    }
    let site = Site::new();
    let _servers = (site.c_driver(json!({})), site.archive(&["--attach"]));
    lent_batches_outlast_their_replays(&site, json!({}));
    assert_eq!(archive_counter(&site, ERROR_COUNT), 0, "entries in the Archive's error log");
}

#[test]
fn so_do_those_that_reach_the_archive_over_udp() {
    if let Some(stream) = role() {
        return be_served(&stream);
    }
    let (site, control) = (Site::new(), endpoint());
    let _archive = site.archive(&["--udp", &control]);
    lent_batches_outlast_their_replays(&site, json!({"archive": control_at(&control), "replayChannel": ANY_PORT}));
}

#[test]
fn sources_that_are_read_slowly_take_turns() {
    if let Some(stream) = role() {
        return be_served(&stream);
    }
    let site = Site::new();
    let _archive = site.archive(&[]);
    let (stream, mut sources) = holders(&site, json!({}));
    let mut seen = vec![Vec::new(); REPLAYS];
    serve_another(&stream, || {
        sources.iter_mut().zip(&mut seen).for_each(|(source, seen)| seen.extend(poll(source, 1).unwrap()));
        std::thread::sleep(Duration::from_millis(50));
    });
    sources.iter_mut().zip(seen).for_each(|(source, seen)| assert_rest_is_whole(source, seen));
}

#[test]
fn a_producer_and_a_source_of_a_range_are_served_too() {
    let resume_and_seek = |stream: &Value| {
        let producer = with(stream, json!({"streamId": 2, "record": true, "producerId": "orders"}));
        let mut sink = abi::sink(&producer);
        (0..2 * PER_SEGMENT).for_each(|number| _ = sink.offer_value(&numbered(number, 32), number as i64).unwrap());
        sink.close().unwrap();
        assert_numbers(
            &replay(&with(&one(stream, "ARCHIVE"), json!({"streamId": 2, "from": 1500, "until": 1510}))),
            1500..1510,
        );
    };
    if let Some(stream) = role() {
        return resume_and_seek(&stream);
    }
    let site = Site::new();
    let _archive = site.archive(&[]);
    resume_and_seek(&with(&site.external(), json!({"channel": SHORT_IPC})));
    let (stream, _sources) = holders(&site, json!({}));
    serve_another(&stream, || {});
}

#[test]
fn a_source_that_is_polled_only_while_it_holds_no_replay_gets_everything() {
    let site = Site::new();
    let _archive = site.archive(&["-Daeron.archive.max.concurrent.replays=1"]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    let mut publisher = Publisher::new(&stream, 0);
    // The longest messages that the terms allow are among them.
    publisher.offer((0..30).map(|index| if index % 3 == 0 { 8192 } else { 100 }));
    publisher.sink.close().unwrap();
    let (mut source, mut seen) = (source(&one(&stream, "ARCHIVE")), Vec::new());
    wait_until("every message", || {
        // Long enough for a replay to begin, and for the source to count as not being read.
        std::thread::sleep(Duration::from_millis(600));
        wait_until("the replay to be free", || archive_counter(&site, REPLAY_COUNT) == 0);
        (0..3).for_each(|_| seen.extend(poll(&mut source, 1000).unwrap()));
        messages(&seen).count() == 30
    });
    assert_whole(&seen, &[30]);
}
