//! Several senders and several streams on one channel.

use std::collections::HashMap;
use std::thread;
use support::*;

/// Sends from each sink on a thread of its own, with the sink's index in the top bits of each number.
fn send_together(sinks: Vec<Sink>, count: u64, source: &mut Source) -> Vec<Seen> {
    let total = sinks.len() * count as usize;
    thread::scope(|scope| {
        for (index, mut sink) in (0u64..).zip(sinks) {
            scope.spawn(move || {
                send(&mut sink, index << 32..(index << 32) + count);
                sink.flush(PATIENCE).unwrap();
            });
        }
        let seen = read_messages(source, total);
        source.poll(&mut []).unwrap();
        let mut next = HashMap::new();
        for number in numbers(&seen) {
            assert_eq!(next.insert(number >> 32, number + 1).unwrap_or(number >> 32 << 32), number);
        }
        seen
    })
}

#[test]
fn interleaved_sessions_keep_their_order_their_ids_and_their_fragments() {
    for channel in ["aeron:ipc?term-length=64k".to_owned(), udp() + "|term-length=64k"] {
        let site = Site::new();
        let config = with(&site.embedded(), json!({"channel": channel}));
        let mut source = source(&with(&config, json!({"fragmentLimit": 2})));
        let ids = [-5, i32::MIN, i32::MAX];
        let sinks =
            ids.map(|id| connected_sink(&with(&config, json!({"channel": format!("{channel}|session-id={id}")}))));
        let mut seen = send_together(sinks.into(), 3000, &mut source);
        while notices(&seen).len() < 6 {
            seen.extend(read_to(&mut source, ACONN_EVENT_SESSION_LEFT));
        }
        for (index, id) in (0u64..).zip(ids) {
            let session = Vec::from_iter(seen.iter().filter(|seen| seen.session_id == id).cloned());
            assert_numbers(&session, index << 32..(index << 32) + 3000);
            assert_eq!((session[0].kind, session[3001].kind), (ACONN_EVENT_SESSION_JOINED, ACONN_EVENT_SESSION_LEFT));
            assert!(
                session[..3001].is_sorted_by(|a, b| a.position < b.position)
                    && session.iter().all(|seen| seen.stream_id == 1001)
            );
        }
        assert_eq!((source.metrics().session_count, source.metrics().unclean_count), (0, 0));
    }
}

#[test]
fn shared_publications_have_one_session_and_exclusive_ones_their_own() {
    for (is_exclusive, sessions) in [(false, 1), (true, 3)] {
        let site = Site::new();
        let config = with(&site.embedded(), json!({"channel": "aeron:ipc?term-length=64k"}));
        let mut source = source(&config);
        let sinks = [(); 3].map(|()| connected_sink(&with(&config, json!({"exclusivePublication": is_exclusive}))));
        let seen = send_together(sinks.into(), 20_000, &mut source);
        assert_eq!(std::collections::HashSet::<_>::from_iter(seen.iter().map(|seen| seen.session_id)).len(), sessions);
    }
}

#[test]
fn streams_on_one_channel_do_not_mix() {
    let (site, channel) = (Site::new(), udp());
    let configs = [1, 2].map(|id| with(&site.embedded(), json!({"channel": channel, "streamId": id})));
    let mut sources = configs.each_ref().map(source);
    for (index, config) in (0..).zip(&configs) {
        let mut sink = connected_sink(config);
        send(&mut sink, index * 100..index * 100 + 100);
        sink.close().unwrap();
    }
    for (index, source) in (0..).zip(&mut sources) {
        assert_numbers(&read_to(source, ACONN_EVENT_SESSION_LEFT), index * 100..index * 100 + 100);
    }
}

#[test]
fn a_busy_session_does_not_starve_a_quiet_one() {
    let site = Site::new();
    let mut source = source(&site.embedded());
    let [mut busy, mut quiet] = [(); 2].map(|()| connected_sink(&site.embedded()));
    (0..2).for_each(|_| _ = read_to(&mut source, ACONN_EVENT_SESSION_JOINED));
    (0..1000).for_each(|number| _ = busy.offer(&numbered(number, 8)).unwrap());
    quiet.offer(&numbered(5000, 8)).unwrap();
    assert!((0..2).any(|_| numbers(&poll(&mut source, 10).unwrap()).contains(&5000)));
    drop(source);
}

#[test]
fn a_sessions_memory_goes_when_it_does() {
    let site = Site::new();
    let mut source = source(&site.embedded());
    let logs = site.directory().join("publications");
    let is_mapped = || std::fs::read_to_string("/proc/self/maps").unwrap().contains(logs.to_str().unwrap());
    let mut sink = connected_sink(&site.embedded());
    sink.offer(&numbered(0, 100_000)).unwrap();
    read_messages(&mut source, 1);
    source.poll(&mut []).unwrap();
    assert!(is_mapped());
    sink.close().unwrap();
    read_to(&mut source, ACONN_EVENT_SESSION_LEFT);
    wait_until("the log to be unmapped", || !is_mapped());
}
