//! Every kind of channel either carries data, or is refused at create with what to add. `tests/network` has multicast.

use crate::fixture::*;
use std::panic::{AssertUnwindSafe, catch_unwind};

#[derive(Clone, Copy, Debug)]
enum Outcome {
    Works,
    /// Create fails, and its error holds this advice.
    SinkRefused(&'static str),
    SourceRefused(&'static str),
    /// Another row covers it.
    Untried,
}
use Outcome::*;

/// A channel and then its destinations, parted by spaces. `A` and `B` stand for free ports, and `T` for a tag.
type Route = &'static str;

const JOINABLE: Outcome = SinkRefused("control-mode=dynamic");
const NAMEABLE: Outcome = SinkRefused("tags=");

/// The sink, the source, and the outcomes: LIVE; recorded on the sink's driver; recorded on another.
#[rustfmt::skip]
const KINDS: &[(Route, Route, [Outcome; 3])] = &[
    ("ipc", "ipc", [Works, Works, JOINABLE]),
    ("ipc?tags=T,T", "ipc", [Works, Works, Untried]),
    // Unicast.
    ("udp?endpoint=V4:A", "udp?endpoint=V4:A", [Works, Works, JOINABLE]),
    ("udp?endpoint=V6:A", "udp?endpoint=V6:A", [Works, Works, JOINABLE]),
    ("udp?endpoint=localhost:A", "udp?endpoint=localhost:A", [Works, Works, Untried]),
    ("udp?endpoint=V4:A|interface=V4", "udp?endpoint=V4:A", [Works, Works, Untried]),
    ("udp?endpoint=V4:A|tags=T", "udp?endpoint=V4:A", [Works, Works, Untried]),
    ("udp?endpoint=V4:A|control=V4:B", "udp?endpoint=V4:A|control=V4:B", [Works, Works, Untried]),
    ("udp?endpoint=V4:0", "udp?endpoint=V4:A", [SinkRefused("port"), SinkRefused("port"), Untried]),
    // Receivers that ask.
    ("udp?control=V4:A|DYNAMIC", "udp?control=V4:A|DYNAMIC", [Works, Works, Works]),
    ("udp?control=V6:A|DYNAMIC", "udp?control=V6:A|DYNAMIC", [Works, Works, Works]),
    ("udp?control=V4:A|DYNAMIC|fc=min", "udp?control=V4:A|endpoint=V4:0", [Works, Works, Works]),
    ("udp?control=V6:A|DYNAMIC", "udp?control=V6:A|endpoint=V6:0", [Works, Works, Works]),
    ("udp?control=V4:A|DYNAMIC|fc=tagged,g:7/1", "udp?control=V4:A|endpoint=V4:B|gtag=7", [Works, Works, Works]),
    ("udp?control=V6:A|DYNAMIC", "udp?control=V6:A|endpoint=V4:0", [SourceRefused("family"), Untried, Untried]),
    ("udp?control=V4:A|DYNAMIC", "udp?control=V4:A|endpoint=V6:0", [SourceRefused("family"), Untried, Untried]),
    ("udp?control=V4:0|DYNAMIC", "ipc", [Untried, NAMEABLE, JOINABLE]),
    ("udp?DYNAMIC", "ipc", [SinkRefused("control"), SinkRefused("control"), JOINABLE]),
    ("udp?control=V4:A", "ipc", [SinkRefused("control-mode"), Untried, Untried]),
    // A sink's destinations.
    ("udp?MANUAL udp?endpoint=V4:A udp?endpoint=V4:B", "udp?endpoint=V4:B", [Works, NAMEABLE, JOINABLE]),
    ("udp?MANUAL|control=V4:A udp?endpoint=V4:B", "udp?endpoint=V4:B|control=V4:A", [Works, Works, JOINABLE]),
    ("udp?MANUAL|control=V6:A udp?endpoint=V6:B", "udp?endpoint=V6:B|control=V6:A", [Works, Works, Untried]),
    ("udp?MANUAL|tags=T udp?endpoint=V4:A", "spy?tags=T", [Untried, Works, Untried]),
    ("udp?MANUAL udp?endpoint=V6:A", "udp?endpoint=V6:A", [SinkRefused("control=["), Untried, Untried]),
    ("udp?MANUAL", "ipc", [SinkRefused("destinations"); 3]),
    ("udp?MANUAL ipc", "ipc", [SinkRefused("endpoint="), Untried, Untried]),
    ("udp?MANUAL udp?control=V4:A", "ipc", [SinkRefused("endpoint="), Untried, Untried]),
    ("udp?endpoint=V4:A udp?endpoint=V4:B", "ipc", [SinkRefused("control-mode=manual"), Untried, Untried]),
    // A source's destinations.
    ("udp?endpoint=V4:A", "udp?MANUAL udp?endpoint=V4:A udp?endpoint=V4:B", [Works, Works, Untried]),
    ("udp?endpoint=V4:A", "udp?MANUAL|endpoint=V4:A udp?endpoint=V4:A", [Works, Works, Untried]),
    ("udp?endpoint=V6:A", "udp?MANUAL udp?endpoint=V6:A", [Works, Untried, Untried]),
    ("udp?control=V4:A|DYNAMIC", "udp?MANUAL udp?endpoint=V4:B|control=V4:A", [Works, Works, Untried]),
    ("ipc", "udp?MANUAL ipc", [Works, Untried, Untried]),
    ("udp?endpoint=V4:A|ssc=true", "udp?MANUAL spy?endpoint=V4:A", [Works, Untried, Untried]),
    ("ipc", "udp?MANUAL", [SourceRefused("destinations"), Untried, Untried]),
    // Spies.
    ("udp?endpoint=V4:A|ssc=true", "spy?endpoint=V4:A", [Works, Works, Untried]),
    ("udp?endpoint=V6:A|ssc=true", "spy?endpoint=V6:A", [Works, Works, Untried]),
    ("udp?control=V4:A|DYNAMIC|ssc=true", "spy?control=V4:A|DYNAMIC", [Works, Works, Works]),
    ("udp?endpoint=V4:A|tags=T|ssc=true", "spy?tags=T", [Works, Works, Untried]),
    ("udp?MANUAL|ssc=true udp?endpoint=V4:A", "spy?MANUAL", [SourceRefused("tags="), Untried, Untried]),
    ("udp?control=V4:0|DYNAMIC|ssc=true", "spy?control=V4:0|DYNAMIC", [SourceRefused("tags="), Untried, Untried]),
    ("spy?endpoint=V4:A", "ipc", [SinkRefused("only a source"); 3]),
    // Responses.
    ("udp?control-mode=response|control=V4:A", "ipc", [JOINABLE; 3]),
    ("ipc", "udp?control-mode=response|control=V4:A", [SourceRefused("control-mode=dynamic"), Untried, Untried]),
];

/// Gives the `channel` and `destinations` keys of each route.
fn expand(routes: [Route; 2]) -> [Value; 2] {
    let [a, b] = [(); 2].map(|()| endpoint().replace("127.0.0.1", ""));
    let tag = a.replace(':', "");
    let words = [
        ("DYNAMIC", "control-mode=dynamic"),
        ("MANUAL", "control-mode=manual"),
        ("V4", "127.0.0.1"),
        ("V6", "[::1]"),
        (":A", &a),
        (":B", &b),
        (",T", &format!(",1{tag}")),
        ("T", &tag),
        ("aeron:spy", "aeron-spy:aeron:udp"),
    ];
    routes.map(|route| {
        let uri = |short| words.iter().fold(format!("aeron:{short}"), |uri, (word, text)| uri.replace(word, text));
        let uris: Vec<_> = route.split(' ').map(uri).collect();
        json!({"channel": uris[0], "destinations": uris[1..]})
    })
}

/// `writing` and `reading` are the keys that differ between a sink and a source.
fn check(routes: [Route; 2], expected: Outcome, stream: &Value, writing: Value, reading: Value) {
    let [to, from] = expand(routes).map(|route| with(stream, route));
    let mut sink = match (try_sink(&with(&to, writing)), expected) {
        (Err(refusal), SinkRefused(advice)) => return assert_mentions(&refusal.message, &[advice]),
        (Ok(_), SinkRefused(_)) => panic!("the sink was created"),
        (sink, _) => sink.unwrap(),
    };
    // A recording sink needs no other subscriber.
    let recorded = if reading["mode"] == "LIVE" { 0 } else { 10 };
    sink.send_and_flush(0..recorded);
    let mut source = match (try_source(&with(&from, reading)), expected) {
        (Err(refusal), SourceRefused(advice)) => return assert_mentions(&refusal.message, &[advice]),
        (Ok(_), SourceRefused(_)) => panic!("the source was created"),
        (source, _) => source.unwrap(),
    };
    let mut seen = read_to(&mut source, ACONN_EVENT_SESSION_JOINED);
    let sent = go_live(&mut source, &mut sink, &mut seen, recorded);
    assert_numbers(&seen, 0..sent);
}

/// Checks one column, with handles on the driver of `site`, or else on the Archive's.
fn check_all(column: usize, site: Option<&Site>, both: Value, writing: Value, reading: Value) {
    let fails = |&&(sink, source, outcomes): &&(Route, Route, [Outcome; 3])| {
        let mut stream = with(&SHARED.stream(""), both.clone());
        if let Some(site) = site {
            stream["aeronDirectoryName"] = json!(site.directory());
        }
        let writing = with(&writing, json!({"closeTimeoutMillis": 0}));
        eprintln!("{sink} to {source}");
        catch_unwind(AssertUnwindSafe(|| check([sink, source], outcomes[column], &stream, writing, reading.clone())))
            .is_err()
    };
    let failed: Vec<_> = KINDS.iter().filter(|kind| !matches!(kind.2[column], Untried)).filter(fails).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn live_on_the_c_driver() {
    let site = Site::new();
    let _driver = site.c_driver(json!({"termBufferLength": SEGMENT, "ipcTermBufferLength": SEGMENT}));
    check_all(0, Some(&site), json!({}), json!({}), json!({"mode": "LIVE"}));
}

#[test]
fn live_on_the_java_driver() {
    check_all(0, None, json!({}), json!({}), json!({"mode": "LIVE"}));
}

#[test]
fn recorded_on_the_sinks_driver() {
    check_all(1, None, json!({}), json!({"record": true}), json!({"mode": "CATCH_UP"}));
}

#[test]
fn recorded_on_another_driver() {
    let site = Site::new();
    let _driver = site.c_driver(json!({"termBufferLength": SEGMENT}));
    let reading = json!({"mode": "CATCH_UP", "replayChannel": ANY_PORT});
    check_all(2, Some(&site), json!({"archive": SHARED.udp_control()}), json!({"record": true}), reading);
}

#[test]
fn a_replay_channel_works_or_is_refused() {
    let stream = SHARED.stream(SHORT_IPC);
    record(&stream, 0..10);
    let replaying = |route| archived(&stream, json!({"replayChannel": expand([route; 2])[0]["channel"]}));
    for route in ["ipc", "udp?endpoint=V4:0", "udp?endpoint=V6:0", "udp?endpoint=V4:A", "udp?control=V4:A|DYNAMIC"] {
        assert_numbers(&read_to(&mut source(&replaying(route)), ACONN_EVENT_REPLAY_ENDED), 0..10);
    }
    for route in ["udp?MANUAL", "spy?endpoint=V4:A"] {
        assert_mentions(&refusal(&replaying(route), Status::InvalidConfig), &["replayChannel"]);
    }
}
