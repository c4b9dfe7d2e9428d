//! No guarantee rests on how a driver happens to be set.

use crate::fixture::*;
use crate::holes::*;

/// By default it gives up on lost packets, and it loses one in twenty.
static LOSSY: SharedArchive = SharedArchive::new(&[
    "-Daeron.reliable.stream=false",
    "-Daeron.ReceiveChannelEndpoint.supplier=io.aeron.driver.ext.DebugReceiveChannelEndpointSupplier",
    "-Daeron.debug.receive.data.loss.rate=0.05",
    "-Daeron.debug.receive.data.loss.seed=1",
]);

/// Keeps the source level with the sink, so that it stays live.
fn assert_carries_all(source: &mut Source, sink: &mut Sink, mut seen: Vec<Seen>, first: u64) {
    let mut next = first;
    wait_until("3,000 messages", || {
        // A lost tail shows only when more follows.
        sink.send(next..next + 10);
        next += 10;
        seen.extend(poll(source, 1000).unwrap());
        messages(&seen).next_back().is_some_and(|last| last.number() >= 3000)
    });
    assert_numbers(&seen, 0..messages(&seen).count() as u64);
    assert_eq!(gaps(&seen), [0; 0]);
}

#[test]
fn catch_up_asks_for_lost_packets_on_a_driver_that_would_not() {
    let stream = LOSSY.stream(&udp());
    let (mut sink, mut seen) = (recorder(&stream), Vec::new());
    let mut source = source(&catching_up(&stream, json!({})));
    let next = go_live(&mut source, &mut sink, &mut seen, 0);
    assert_carries_all(&mut source, &mut sink, seen, next);
}

#[test]
fn so_does_a_live_source() {
    let stream = LOSSY.stream(&udp());
    assert_carries_all(&mut source(&stream), &mut connected_sink(&stream), Vec::new(), 0);
}

#[test]
fn so_do_replays_and_the_archives_answers() {
    let stream = LOSSY.stream(SHORT_IPC);
    record_series::<5>(&stream);
    let over_udp = with(&stream, json!({"replayChannel": ANY_PORT, "archive": LOSSY.udp_control()}));
    for mode in ARCHIVE_MODES.repeat(2) {
        let config = with(&reading_all(&over_udp, mode), json!({"archive": {"timeoutMillis": 10_000}}));
        let seen = read_messages(&mut source(&config), 5 * PER_RECORDING as usize);
        assert_numbers(&seen, 0..5 * PER_RECORDING);
        assert!(!notices(&seen).contains(&ACONN_EVENT_DISCONNECTED));
    }
}

#[test]
fn a_recording_holds_its_publisher_back_on_a_driver_that_untethers() {
    let site = Site::new();
    let _driver =
        site.java_driver(&["-Daeron.tether.subscriptions=false", "-Daeron.untethered.window.limit.timeout=100ms"]);
    let archive = site.archive(&["--attach"]);
    let stream = with(&site.external(), json!({"channel": SHORT_IPC}));
    let (mut keen, mut sink, mut next) = (source(&stream), recorder(&stream), 0);
    support::streams::freeze(&archive);
    // The pause is the fault: long enough to be untethered, too short to be taken for dead.
    let paused = std::time::Instant::now();
    wait_until("the pause to end", || {
        while sink.try_offer(&numbered(next, 32)).is_ok() {
            next += 1;
        }
        while !poll(&mut keen, 1000).unwrap().is_empty() {}
        paused.elapsed() > Duration::from_millis(600)
    });
    archive.signal(libc::SIGCONT);
    assert_eq!(sink.flush(PATIENCE), Ok(()), "{}", sink.last_error());
    Reader::open(&stream, "ARCHIVE", OnMissing::Fail).assert_whole(0..next);
}
