//! All of a driver's subscribers to a UDP session share one image, and one of them decides how it is received.

use crate::fixture::*;
use crate::peer::Peer;
use support::isolation::{rerun, role};
use support::lossy_relay::Relay;

const UNRELIABLE: &str = "reliable=false|session-id=7";

/// Sends through a lossy `relay` until `source` has passed message 1,500. Gives what it saw.
fn carry_with_loss(relay: &Relay, sink: &mut Sink, source: &mut Source, mut meanwhile: impl FnMut()) -> Vec<Seen> {
    let mut seen = Vec::new();
    let mut next = 0;
    wait_until("1,500 messages", || {
        relay.lose(if messages(&seen).next().is_some() { 5 } else { 0 });
        for _ in 0..3 {
            next += u64::from(sink.try_offer(&numbered(next, 992)).is_ok());
        }
        drain(source, &mut seen);
        meanwhile();
        messages(&seen).next_back().is_some_and(|last| last.number() >= 1500)
    });
    seen
}

#[test]
fn a_default_source_beside_an_unreliable_one_gets_every_message_or_a_gap() {
    on_each_driver(|_, stream| {
        for order in ["after the session began", "second", "first"] {
            let relay = Relay::start();
            let default = || source(&on(stream, &relay.exit));
            // The Java driver describes a log by the first channel on its socket, even that of another stream.
            let _bystander = source(&with(&on(stream, &relay.exit), json!({"streamId": 5})));
            let first = (order == "first").then(default);
            let mut unreliable = source(&on(stream, adding(&relay.exit, UNRELIABLE)));
            let early = first.or_else(|| (order == "second").then(default));
            let mut sink = connected_sink(&on(stream, adding(&relay.entrance, "session-id=7")));
            read_to(&mut unreliable, ACONN_EVENT_SESSION_JOINED);
            let keep_up = || drain(&mut unreliable, &mut Vec::new());
            let seen = carry_with_loss(&relay, &mut sink, &mut early.unwrap_or_else(default), keep_up);
            let holes = count_reported_holes(&seen);
            assert!(holes > 0 || order != "after the session began");
        }
    });
}

#[test]
fn a_source_reports_the_loss_that_a_neighbour_takes_from_its_drivers_default() {
    let (site, relay) = (Site::new(), Relay::start());
    let _driver = site.java_driver(&["-Daeron.reliable.stream=false"]);
    let (stream, peer) = (site.external(), Peer::connect(&site));
    let _bystander = source(&with(&on(&stream, &relay.exit), json!({"streamId": 5})));
    let neighbour = peer.subscribe(&on(&stream, adding(&relay.exit, "session-id=7")));
    let mut sink = connected_sink(&on(&stream, adding(&relay.entrance, "session-id=7")));
    let mut source = source(&on(&stream, &relay.exit));
    read_to(&mut source, ACONN_EVENT_SESSION_JOINED);
    // The image keeps what it was made with.
    drop(neighbour);
    assert!(count_reported_holes(&carry_with_loss(&relay, &mut sink, &mut source, || ())) > 0);
}

#[test]
fn catch_up_beside_an_unreliable_source_gets_every_message() {
    let (site, relay, control) = (Site::new(), Relay::start(), endpoint());
    let _archive = site.archive(&[]);
    // The source's channel picks the recording by the control address, and the relay stands before its endpoint.
    let sent = format!("aeron:udp?control-mode=manual|control={control}");
    let received = format!("{}|control={control}", relay.exit);
    let stream = site.external();
    let peer = Peer::connect(&site);
    let unreliable = peer.subscribe(&on(&stream, adding(&received, "reliable=false")));
    let mut sink = sink(&with(&on(&stream, sent), json!({"destinations": [relay.entrance], "record": true})));
    wait_until("the neighbour's image", || unreliable.is_connected());
    let mut source = source(&catching_up(&on(&stream, received), json!({})));
    read_to(&mut source, ACONN_EVENT_CAUGHT_UP);
    let seen = carry_with_loss(&relay, &mut sink, &mut source, || _ = unreliable.poll_fn(|_, _| (), 1000));
    assert_numbers(&seen, 0..messages(&seen).count() as u64);
    assert!(!notices(&seen).contains(&ACONN_EVENT_GAP) && source.metrics().fell_behind_count > 0);
}

#[test]
fn an_archive_beside_an_unreliable_source_records_every_message() {
    if let Some(role) = role() {
        let mut source = source(&role["config"]);
        std::fs::write(role["ready"].as_str().unwrap(), "").unwrap();
        return drop(read_until(&mut source, |_| false));
    }
    let (here, there, control) = (Site::new(), Site::new(), endpoint());
    let _driver = there.java_driver(&[
        "-Daeron.ReceiveChannelEndpoint.supplier=io.aeron.driver.ext.DebugReceiveChannelEndpointSupplier",
        "-Daeron.debug.receive.data.loss.rate=0.05",
        "-Daeron.debug.receive.data.loss.seed=1",
    ]);
    let channels = [(); 2].map(|()| format!("aeron:udp?control={}|control-mode=dynamic", endpoint()));
    let unreliable = |channel, word| on(&there.external(), adding(channel, &format!("reliable={word}")));
    let mut early = source(&unreliable(&channels[0], "false"));
    // While either of the two still has `reliable=false`, the driver refuses the other anything else.
    let role = json!({"config": unreliable(&channels[0], "false"), "ready": there.file("ready")});
    let _other = Process::spawn(rerun(&[], &role).stdout(std::process::Stdio::null()));
    wait_until("the other process", || there.file("ready").exists());
    let _archive = there.archive(&["--attach", "--udp", &control]);
    read_to(&mut early, ACONN_EVENT_RECONNECTED);
    // The Java driver takes any other word than `true` for false.
    for (channel, unreliable) in channels.iter().zip([early, source(&unreliable(&channels[1], "False"))]) {
        assert_recorded_whole([&here, &there], &control, channel, unreliable);
    }
}

fn assert_recorded_whole([here, there]: [&Site; 2], control: &str, channel: &str, mut unreliable: Source) {
    let mut sink = sink(&with(&on(&here.embedded(), channel), json!({"record": true, "archive": control_at(control)})));
    for number in 0..500 {
        sink.offer(&numbered(number, 992)).unwrap();
        drain(&mut unreliable, &mut Vec::new());
    }
    wait_until("the recording", || {
        drain(&mut unreliable, &mut Vec::new());
        sink.flush(Duration::from_millis(10)).is_ok()
    });
    let mut replay = source(&archived(&on(&there.external(), channel), json!({})));
    assert_numbers(&read_to(&mut replay, ACONN_EVENT_REPLAY_ENDED), 0..500);
}

#[test]
fn a_source_that_does_not_rejoin_does_not_keep_a_session_from_another() {
    let (site, relay) = (Site::new(), Relay::start());
    let stream = with(&site.embedded(), json!({"driver": {"imageLivenessMillis": 1000}}));
    let mut default = source(&on(&stream, &relay.exit));
    let mut once = source(&on(&stream, adding(&relay.exit, "rejoin=false|session-id=7")));
    let mut sink = connected_sink(&on(&stream, adding(&relay.entrance, "session-id=7|term-length=64k")));
    assert_carries(&mut sink, &mut default, 0..1);
    read_messages(&mut once, 1);
    poll(&mut once, 0).unwrap();
    relay.lose(100);
    read_to(&mut default, ACONN_EVENT_SESSION_LEFT);
    read_to(&mut once, ACONN_EVENT_SESSION_LEFT);
    relay.lose(0);
    let mut seen = read_to(&mut default, ACONN_EVENT_SESSION_JOINED);
    longest_hold(1..MANY, |message| sink.try_offer(message).is_ok(), || drain(&mut default, &mut seen));
    read_through(&mut default, &mut seen, MANY - 1);
    assert_numbers(&seen, 1..MANY);
    assert_eq!(poll(&mut once, 10).unwrap().len(), 0);
}
