//! Loss that a live source can observe, and must report.

use support::lossy_relay::Relay;
use support::streams::*;
use support::*;

fn on(site: &Site, channel: impl Into<String>) -> Value {
    let driver = json!({"imageLivenessMillis": 3000, "termBufferLength": 256 << 10});
    with(&site.embedded(), json!({"channel": channel.into(), "driver": driver}))
}

/// Feeds the sink and reads `source` until it has got past a gap.
fn read_past_gap(feeder: &mut Feeder, sink: &mut Sink, source: &mut Source, mut also: impl FnMut()) -> Vec<Seen> {
    let mut seen = Vec::new();
    wait_until("a message after a gap", || {
        feeder.feed(sink, 2);
        also();
        take(source, &mut seen);
        has_message_after_gap(&seen)
    });
    assert!(source.metrics().gap_count > 0);
    seen
}

#[test]
fn an_untethered_source_is_left_behind_and_reports_the_gap() {
    let site = Site::new();
    let timeouts = "untethered-window-limit-timeout=200ms|untethered-linger-timeout=200ms";
    let mut keen = source(&on(&site, "aeron:ipc"));
    let mut slow = source(&on(&site, "aeron:ipc?tether=false"));
    let channel = format!("aeron:ipc?term-length=64k|{timeouts}|untethered-resting-timeout=200ms");
    let mut sink = connected_sink(&on(&site, channel));
    let (mut feeder, mut all) = (Feeder::default(), Vec::new());
    feeder.feed(&mut sink, 1);
    let mut seen = read_messages(&mut slow, 1);
    wait_until("the sink to get several terms ahead", || {
        feeder.feed(&mut sink, 50);
        take(&mut keen, &mut all);
        feeder.next > 3000
    });
    seen.extend(read_past_gap(&mut feeder, &mut sink, &mut slow, || take(&mut keen, &mut all)));
    assert_rejoin_is_measured(&seen);
    assert_eq!((count_reported_holes(&all), keen.metrics().gap_count), (0, 0));
}

#[test]
fn an_unreliable_source_reports_each_hole() {
    let (site, relay) = (Site::new(), Relay::start());
    let mut source = source(&on(&site, format!("{}|reliable=false", relay.exit)));
    let mut sink = connected_sink(&on(&site, &relay.entrance));
    let (mut feeder, mut seen) = (Feeder::default(), Vec::new());
    relay.lose(5);
    wait_until("several terms of messages", || {
        feeder.feed(&mut sink, 20);
        take(&mut source, &mut seen);
        seen.len() > 5000
    });
    assert!(count_reported_holes(&seen) > 0);
    let gaps = notices(&seen).into_iter().filter(|&kind| kind == ACONN_EVENT_GAP).count();
    assert_eq!(source.metrics().gap_count, gaps as u64);
}

#[test]
fn a_lagging_unreliable_source_reports_a_hole_at_the_end_of_a_term() {
    let (site, relay) = (Site::new(), Relay::start());
    let mut source = source(&on(&site, format!("{}|reliable=false", relay.exit)));
    let mut sink = connected_sink(&on(&site, format!("{}|term-length=64k", relay.entrance)));
    read_to(&mut source, ACONN_EVENT_SESSION_JOINED);
    let mut seen = Vec::new();
    // Each takes 1 KiB, so that the 64th ends the term.
    for number in 0..66 {
        let is_lost = [60, 63].contains(&number);
        if is_lost {
            relay.lose_long_packets();
        }
        let position = sink.offer(&numbered(number, 992)).unwrap();
        let read = seen.last().map_or(0, |seen: &Seen| seen.position);
        wait_until("the receiver to hear of it", || source.metrics().lag_bytes as i64 == position.0 - read);
        if is_lost {
            wait_until("the hole to be filled", || gap_fills(&site) == if number == 60 { 1 } else { 2 });
            relay.lose(0);
        } else if number < 60 {
            seen.extend(read_messages(&mut source, 1));
            poll(&mut source, 0).unwrap();
        }
    }
    seen.extend(read_messages(&mut source, 4));
    assert_eq!(count_reported_holes(&seen), 2);
}

#[test]
fn loss_that_is_repaired_is_reported_to_its_source_and_is_no_gap() {
    let (site, relay) = (Site::new(), Relay::start());
    logged("");
    let bystander = source(&with(&on(&site, &relay.exit), json!({"streamId": 1002})));
    let mut source = source(&with(&on(&site, &relay.exit), json!({"name": "repaired"})));
    let mut sink = connected_sink(&on(&site, &relay.entrance));
    let session = format!("session {}", assert_carries(&mut sink, &mut source, 0..1)[0].session_id);
    relay.lose_long_packets();
    sink.offer(&numbered(1, 992)).unwrap();
    wait_until("the report", || source.report().last_error().contains("the media driver reported packet loss"));
    assert_mentions(&source.report().last_error(), &["1024 bytes", &session]);
    wait_until("it to be logged", || logged("repaired").concat().contains("packet loss"));
    assert!(!(bystander.report().last_error() + &sink.report().last_error()).contains("packet loss"));

    relay.lose(0);
    let seen = read_messages(&mut source, 1);
    assert_eq!((numbers(&seen), notices(&seen)), (vec![1], vec![]));
}

fn gap_fills(site: &Site) -> i64 {
    let cnc = aconn_shm::Cnc::open(&site.directory()).unwrap();
    cnc.counters().find(|counter| counter.label().contains("gap fills")).unwrap().value()
}

#[test]
fn a_session_whose_last_messages_never_arrive_does_not_end_cleanly() {
    let (site, relay) = (Site::new(), Relay::start());
    let mut source = source(&on(&site, &relay.exit));
    let mut sink = connected_sink(&on(&site, &relay.entrance));
    let read = assert_carries(&mut sink, &mut source, 0..10).pop().unwrap().position;
    relay.lose_long_packets();
    let end = sink.offer(&numbered(10, 1000)).unwrap();
    sink.close().unwrap();
    let seen = read_to(&mut source, ACONN_EVENT_SESSION_LEFT);
    assert_eq!(notices(&seen), [ACONN_EVENT_GAP, ACONN_EVENT_SESSION_LEFT]);
    assert_eq!((seen[0].value, seen[1].flags), (end.0 - read, ACONN_FLAG_UNCLEAN));
}

#[test]
fn an_unreliable_source_reports_no_gap_for_the_end_of_a_term() {
    let site = Site::new();
    let (mut source, mut sink) = pair(&on(&site, udp() + "|reliable=false|term-length=64k"));
    // One at a time, so that no socket buffer overflows.
    for number in 0..500 {
        assert_eq!(notices(&assert_carries(&mut sink, &mut source, number..number + 1)), [0; 0]);
    }
}

#[test]
fn a_session_that_is_cut_off_leaves_unclean_and_returns_with_a_gap() {
    let (site, relay) = (Site::new(), Relay::start());
    let mut source = source(&on(&site, &relay.exit));
    let mut sink = connected_sink(&on(&site, &relay.entrance));
    let mut seen = assert_carries(&mut sink, &mut source, 0..10);
    relay.lose(100);
    send(&mut sink, 10..20);
    // On UDP a flush proves sending, not receipt.
    assert_eq!(sink.flush(PATIENCE), Ok(()));
    seen.extend(read_to(&mut source, ACONN_EVENT_SESSION_LEFT));
    relay.lose(0);
    seen.extend(read_past_gap(&mut Feeder { next: 20 }, &mut sink, &mut source, || ()));
    assert_rejoin_is_measured(&seen);
}

#[test]
fn a_source_whose_driver_restarts_measures_what_it_missed() {
    let (here, there, channel) = (Site::new(), Site::new(), udp());
    let driver = there.c_driver(json!({}));
    let mut source = source(&with(&there.external(), json!({"channel": channel})));
    let mut sink = connected_sink(&on(&here, channel));
    let mut seen = assert_carries(&mut sink, &mut source, 0..10);
    crash(&there, driver);
    send(&mut sink, 10..20);
    sink.flush(PATIENCE).unwrap();
    let _driver = there.c_driver(json!({}));
    seen.extend(read_past_gap(&mut Feeder { next: 20 }, &mut sink, &mut source, || ()));
    assert_rejoin_is_measured(&seen);
}

#[test]
fn a_restarted_udp_source_says_where_it_joined() {
    let (here, there, channel) = (Site::new(), Site::new(), udp());
    let mut first = source(&on(&there, &channel));
    let mut sink = connected_sink(&on(&here, &channel));
    assert_carries(&mut sink, &mut first, 0..10);
    drop(first);
    let missed_up_to = sink.offer(&numbered(10, 32)).unwrap();
    sink.flush(PATIENCE).unwrap();
    let mut second = source(&on(&there, &channel));
    assert_eq!(read_to(&mut second, ACONN_EVENT_SESSION_JOINED)[0].position, missed_up_to.0);
    assert_carries(&mut sink, &mut second, 11..20);
}

/// A sink, a keen source and one that has stalled after one message, each on a driver of its own.
fn fan_out(sites: &[Site; 3], flow_control: &str) -> (Sink, Source, Source, Vec<Seen>) {
    let channel = format!("aeron:udp?control={}|control-mode=dynamic", endpoint());
    let mut sink = sink(&on(&sites[0], format!("{channel}|fc={flow_control}")));
    let [mut keen, mut stalled] =
        [1, 2].map(|at| source(&on(&sites[at], format!("{channel}|endpoint={}", endpoint()))));
    read_to(&mut keen, ACONN_EVENT_SESSION_JOINED);
    read_to(&mut stalled, ACONN_EVENT_SESSION_JOINED);
    let seen = assert_carries(&mut sink, &mut stalled, 0..1);
    (sink, keen, stalled, seen)
}

#[test]
fn a_stalled_receiver_of_a_multi_destination_stream_reports_what_passed_it_by() {
    let sites = [(); 3].map(|()| Site::new());
    let (mut sink, mut keen, mut stalled, mut seen) = fan_out(&sites, "max");
    let (mut feeder, mut all) = (Feeder { next: 1 }, Vec::new());
    wait_until("the sink to get several terms ahead", || {
        feeder.feed(&mut sink, 50);
        take(&mut keen, &mut all);
        all.len() > 8000
    });
    seen.extend(read_past_gap(&mut feeder, &mut sink, &mut stalled, || take(&mut keen, &mut all)));
    assert_rejoin_is_measured(&seen);
    assert_eq!(count_reported_holes(&all), 0);
}

#[test]
fn with_min_flow_control_a_stalled_receiver_loses_nothing() {
    let sites = [(); 3].map(|()| Site::new());
    let (mut sink, mut keen, mut stalled, mut seen) = fan_out(&sites, "min,g:/2");
    let (mut feeder, mut all) = (Feeder { next: 1 }, Vec::new());
    wait_until("the stalled receiver to hold the sink up", || {
        feeder.feed(&mut sink, 50);
        take(&mut keen, &mut all);
        sink.metrics().back_pressure_count > 200
    });
    wait_until("both to read several terms", || {
        feeder.feed(&mut sink, 50);
        take(&mut keen, &mut all);
        take(&mut stalled, &mut seen);
        seen.len() > 8000
    });
    assert_numbers(&seen, 0..seen.len() as u64);
    assert_numbers(&all, 0..all.len() as u64);
}
