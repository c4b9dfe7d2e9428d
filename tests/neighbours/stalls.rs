//! A LIVE source with `tether=false` stops reading.

use crate::fixture::*;
use crate::peer::Peer;

/// A driver by itself holds the publisher for at least ten seconds.
const SOON: Duration = Duration::from_secs(4);

fn untethered(stream: &Value, channel: &str) -> Source {
    source(&on(stream, adding(channel, "tether=false")))
}

/// `stalled` has read the first message, and `MANY` have been sent since.
fn assert_rejoins(stalled: &mut Source, mut seen: Vec<Seen>, mut offer: impl FnMut(&[u8]) -> bool) {
    let mut next = MANY;
    wait_until("a message after a gap", || {
        next += u64::from(offer(&numbered(next, 32)));
        drain(stalled, &mut seen);
        has_message_after_gap(&seen)
    });
    assert_rejoin_is_measured(&seen);
}

#[test]
fn its_publisher_goes_on_whether_or_not_it_has_another_reader() {
    on_each_driver(|_, stream| {
        let cases = [false, true].into_iter().flat_map(|has_reader| routes().map(|route| (has_reader, route)));
        for (id, (has_reader, (sent, read))) in (1..).zip(cases) {
            let stream = with(stream, json!({"streamId": id}));
            let (mut keen, mut all) = (has_reader.then(|| source(&on(&stream, &read))), Vec::new());
            let mut stalled = untethered(&stream, &read);
            let mut sink = connected_sink(&on(&stream, sent));
            send_short(&mut sink, 0..1);
            let seen = read_messages(&mut stalled, 1);
            let mut offer = |message: &[u8]| sink.try_offer(message).is_ok();
            let hold = longest_hold(1..MANY, &mut offer, || keen.iter_mut().for_each(|keen| drain(keen, &mut all)));
            println!("{read}, another reader: {has_reader}: held for {hold:?}");
            assert!(hold < SOON, "{read}: {hold:?}");
            if let Some(keen) = &mut keen {
                read_through(keen, &mut all, MANY - 1);
                assert_numbers(&all, 0..MANY);
            }
            assert_rejoins(&mut stalled, seen, offer);
        }
    });
}

#[test]
fn so_does_aerons_own_publisher_whatever_its_window() {
    let site = Site::new();
    let _driver = site.java_driver(&[DEFAULT_TIMER]);
    let peer = Peer::connect(&site);
    let (narrow, cubic) = (udp(), udp());
    let routes = [
        ("aeron:ipc?pub-wnd=8k".to_owned(), "aeron:ipc".to_owned()),
        (format!("{narrow}|term-length=64k"), format!("{narrow}|rcv-wnd=8k")),
        (format!("{cubic}|term-length=256k"), format!("{cubic}|cc=cubic")),
    ];
    for (sent, read) in routes {
        let mut stalled = untethered(&site.external(), &read);
        let publication = peer.publish(&on(&site.external(), sent));
        let mut offer = |message: &[u8]| publication.offer(message).is_ok();
        longest_hold(0..1, &mut offer, || ());
        let seen = read_messages(&mut stalled, 1);
        let hold = longest_hold(1..MANY, &mut offer, || ());
        assert!(hold < SOON, "{read}: {hold:?}");
        assert_rejoins(&mut stalled, seen, offer);
    }
}

#[test]
fn it_has_fall_behind_millis_to_go_on_and_keeps_its_other_sessions() {
    let site = Site::new();
    let stream = on(&site.embedded(), SHORT_IPC);
    let mut stalled = source(&with(&on(&stream, "aeron:ipc?tether=false"), json!({"fallBehindMillis": 2000})));
    let (mut quiet, mut busy) = (connected_sink(&stream), connected_sink(&stream));
    // A quarter of its window, which holds nobody back.
    send_short(&mut quiet, 0..128);
    let hold = longest_hold(MANY..2 * MANY, |message| busy.try_offer(message).is_ok(), || ());
    assert!((Duration::from_millis(1500)..Duration::from_secs(8)).contains(&hold), "{hold:?}");
    let seen = read_until(&mut stalled, |seen| seen.is_message() && seen.number() == 127);
    assert_eq!(Vec::from_iter(numbers(&seen).into_iter().filter(|&number| number < MANY)), Vec::from_iter(0..128));
}

#[test]
fn a_session_that_ends_without_it_is_a_gap() {
    let site = Site::new();
    let mut stalled = untethered(&site.embedded(), "aeron:ipc");
    let mut sink = connected_sink(&on(&site.embedded(), SHORT_IPC));
    read_to(&mut stalled, ACONN_EVENT_SESSION_JOINED);
    longest_hold(0..MANY, |message| sink.try_offer(message).is_ok(), || ());
    _ = sink.close();
    let logs = || std::fs::read_dir(site.directory().join("publications")).unwrap().count();
    wait_until("the driver to delete the log", || logs() == 0);
    let seen = read_to(&mut stalled, ACONN_EVENT_SESSION_LEFT);
    assert_eq!(notices(&seen), [ACONN_EVENT_GAP, ACONN_EVENT_SESSION_LEFT]);
    assert_eq!((seen[0].value, seen[1].flags), ((MANY * FRAME) as i64, ACONN_FLAG_UNCLEAN));
}

#[test]
fn one_that_only_crawls_is_left_behind_too() {
    let site = Site::new();
    let mut slow = untethered(&site.embedded(), "aeron:ipc");
    let mut sink = connected_sink(&on(&site.embedded(), SHORT_IPC));
    let (mut seen, mut last_poll) = (read_to(&mut slow, ACONN_EVENT_SESSION_JOINED), Instant::now());
    // At this pace it would need a hundred seconds for them all.
    let crawl = || {
        if last_poll.elapsed() > Duration::from_millis(10) {
            last_poll = Instant::now();
            seen.extend(poll(&mut slow, 1).unwrap());
        }
    };
    let start = Instant::now();
    longest_hold(0..MANY, |message| sink.try_offer(message).is_ok(), crawl);
    assert!(start.elapsed() < 2 * SOON, "{:?}", start.elapsed());
    assert_rejoins(&mut slow, seen, |message| sink.try_offer(message).is_ok());
}

#[test]
fn so_is_one_that_reads_through_a_destination() {
    let site = Site::new();
    let manual = "aeron:udp?control-mode=manual";
    for (channel, destination) in [(&*adding(manual, "tether=false"), "aeron:ipc"), (manual, "aeron:ipc?tether=false")]
    {
        let mut stalled = source(&with(&on(&site.embedded(), channel), json!({"destinations": [destination]})));
        let mut sink = connected_sink(&on(&site.embedded(), SHORT_IPC));
        send_short(&mut sink, 0..1);
        let seen = read_messages(&mut stalled, 1);
        let mut offer = |message: &[u8]| sink.try_offer(message).is_ok();
        let hold = longest_hold(1..MANY, &mut offer, || ());
        assert!(hold < SOON, "{channel}: {hold:?}");
        assert_rejoins(&mut stalled, seen, offer);
    }
}
