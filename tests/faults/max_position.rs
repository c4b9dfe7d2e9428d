//! A publication that starts just short of the last position that Aeron can number.

use support::streams::*;
use support::*;

const ROOM: u64 = 16;

/// A source, and a sink that has taken all the messages that fit.
fn filled(site: &Site, route: &str, settings: Value) -> (Source, Sink) {
    let offset = 65536 - ROOM * FRAME;
    let channel = format!("{route}|term-length=64k|init-term-id=0|term-id={}|term-offset={offset}", i32::MAX);
    let source = source(&with(&site.embedded(), json!({"channel": route})));
    let mut sink = connected_sink(&with(&with(&site.embedded(), settings), json!({"channel": channel})));
    send_short(&mut sink, 0..ROOM);
    (source, sink)
}

fn goes_on(route: &str, is_exclusive: bool) {
    let site = Site::new();
    let (mut source, mut sink) = filled(&site, route, json!({"exclusivePublication": is_exclusive}));
    assert_eq!(sink.offer(&numbered(ROOM, 32)), Err(Status::Reconnecting));
    assert_mentions(&sink.report().last_error(), &["maximum position", "term-length"]);

    let first = read_messages(&mut source, ROOM as usize);
    assert_numbers(&first, 0..ROOM);
    poll(&mut source, 0).unwrap();
    let second = assert_carries(&mut sink, &mut source, ROOM..ROOM + 10);
    assert_ne!(first.last().unwrap().session_id, second.last().unwrap().session_id);
    let metrics = sink.metrics();
    assert_eq!((metrics.dropped_count, metrics.reconnect_count, metrics.unconfirmed_bytes), (1, 1, 0));
    assert_eq!((source.metrics().gap_count, sink.close()), (0, Ok(())));
}

#[test]
fn an_exclusive_sink_drops_one_message_and_gets_a_new_publication() {
    goes_on("aeron:ipc?alias=full", true);
}

#[test]
fn a_shared_sink_drops_one_message_and_gets_a_new_publication() {
    goes_on("aeron:ipc?alias=full", false);
}

#[test]
fn a_udp_sink_drops_one_message_and_gets_a_new_publication() {
    goes_on(&udp(), true);
}

#[test]
fn with_reconnect_off_the_sink_finishes_and_what_it_took_is_delivered() {
    let site = Site::new();
    let (mut source, mut sink) = filled(&site, "aeron:ipc?alias=full", json!({"reconnect": false}));
    assert_eq!(sink.offer(b"over"), Err(Status::MaxPosition));
    assert_eq!(sink.try_offer(b"over"), Err(Status::MaxPosition));
    let seen = read_to(&mut source, ACONN_EVENT_SESSION_LEFT);
    assert_numbers(&seen, 0..ROOM);
    assert_eq!((seen.last().unwrap().flags, sink.metrics().dropped_count), (0, 1));
    assert_eq!(sink.close(), Ok(()));
}
