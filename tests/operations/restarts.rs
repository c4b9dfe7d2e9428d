//! A recording publisher closes and starts again, under a CATCH_UP consumer that keeps up.

use crate::fixture::*;

const RESTARTS: usize = 20;
/// With Aeron's default timer, which the other tests shorten.
static UNHURRIED: SharedArchive = SharedArchive::new(&["-Daeron.timer.interval=1s"]);

fn twenty_restarts(stream: &Value) -> (Vec<Seen>, SourceMetrics) {
    let mut sink = Some(recorder(stream));
    // A busy machine must not make it lag.
    let config = catching_up(stream, json!({"fallBehindMillis": NEVER_MILLIS}));
    let (mut source, mut seen, mut next) = (source(&config), Vec::new(), 0);
    for round in 0..RESTARTS {
        let mut sink = sink.take().unwrap_or_else(|| recorder(stream));
        sink.send(next..next + 10);
        next = go_live(&mut source, &mut sink, &mut seen, next + 10);
        // Closing with messages on their way, and with none.
        let last = next..next + round as u64 % 4 * 30;
        next = last.end;
        std::thread::scope(|scope| {
            scope.spawn(|| {
                sink.send(last);
                assert_eq!(sink.close(), Ok(()));
            });
            wait_until("the session to leave", || {
                let events = poll(&mut source, 100).unwrap();
                seen.extend_from_slice(&events);
                notices(&events).contains(&ACONN_EVENT_SESSION_LEFT)
            });
        });
    }
    assert_numbers(&seen, 0..next);
    (seen, source.metrics())
}

fn raises_no_alarm(stream: &Value) {
    let (seen, metrics) = twenty_restarts(stream);
    let count = |kind| seen.iter().filter(|seen| seen.kind == kind).count();
    let unclean = seen.iter().filter(|seen| seen.flags & ACONN_FLAG_UNCLEAN != 0).count();
    assert_eq!(
        (unclean, count(ACONN_EVENT_FELL_BEHIND), count(ACONN_EVENT_GAP)),
        (0, 0, 0),
        "UNCLEAN, FELL_BEHIND, GAP"
    );
    assert_eq!((metrics.unclean_count, metrics.fell_behind_count, metrics.gap_count), (0, 0, 0));
    assert_eq!((count(ACONN_EVENT_SESSION_JOINED), count(ACONN_EVENT_SESSION_LEFT)), (RESTARTS, RESTARTS));
    for session in seen.split(|seen| seen.kind == ACONN_EVENT_SESSION_JOINED).skip(1) {
        let mut replayed = session.iter().take_while(|seen| seen.kind != ACONN_EVENT_CAUGHT_UP);
        assert!(
            replayed.all(|seen| !seen.is_message() || seen.flags & ACONN_FLAG_REPLAYED != 0),
            "live before CAUGHT_UP"
        );
    }
}

#[test]
fn on_ipc_no_restart_raises_an_alarm() {
    raises_no_alarm(&UNHURRIED.stream("aeron:ipc?term-length=256k"));
}

#[test]
fn on_udp_no_restart_raises_an_alarm() {
    raises_no_alarm(&UNHURRIED.stream(&udp()));
}

#[test]
fn nor_does_one_on_the_c_driver() {
    let site = Site::new();
    let _servers = (site.c_driver(json!({})), site.archive(&["--attach"]));
    for channel in [&udp(), "aeron:ipc"] {
        raises_no_alarm(&with(&site.external(), json!({"channel": channel})));
    }
}

#[test]
fn a_consumer_that_does_lag_is_counted() {
    let stream = SHARED.stream(SHORT_IPC);
    let (mut sink, mut seen) = (recorder(&stream), Vec::new());
    let mut source = source(&catching_up(&stream, json!({})));
    let next = go_live(&mut source, &mut sink, &mut seen, 0);
    sink.send_and_flush(next..PER_RECORDING);
    read_through(&mut source, &mut seen, PER_RECORDING - 1);
    let count = notices(&seen).iter().filter(|&&kind| kind == ACONN_EVENT_FELL_BEHIND).count();
    assert_eq!((count, source.metrics().fell_behind_count), (1, 1));
}
