//! Streams between hosts, under packet loss and across a partition that heals.

use crate::in_namespaces;
use crate::lan::{Host, Route, hosts};
use support::streams::*;
use support::*;

const COUNT: usize = 5000;

pub fn driver_on(host: &Host) -> Process {
    host.start(|site| site.c_driver(json!({"imageLivenessMillis": 3000})))
}

pub fn on(host: &Host, channel: String) -> Value {
    with(&host.site.external(), json!({"channel": channel}))
}

pub fn archive_on(host: &Host) -> Process {
    host.start(|site| site.archive(&["--attach", "--udp", &format!("{}:8010", host.address)]))
}

pub fn any_port(host: &Host) -> String {
    format!("aeron:udp?endpoint={}:0", host.address)
}

fn using_archive(host: &Host, keeper: &Host, channel: String, settings: Value) -> Value {
    let requests = format!("aeron:udp?endpoint={}:8010", keeper.address);
    let archive = json!({"controlRequestChannel": requests, "controlResponseChannel": any_port(host)});
    with(&with(&on(host, channel), json!({"archive": archive})), settings)
}

/// Keeps messages flowing from a sink to its sources, and keeps what each has given.
pub struct Flow {
    pub sink: Sink,
    pub feeder: Feeder,
    pub sources: Vec<(Source, Vec<Seen>)>,
}

impl Flow {
    pub fn until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) {
        wait_until(what, || {
            self.feeder.feed(&mut self.sink, 5);
            self.sources.iter_mut().for_each(|(source, seen)| take(source, seen));
            is_done(self)
        });
    }

    pub fn deliver_more(&mut self) {
        let goal = self.feeder.next + COUNT as u64;
        let has_reached =
            |seen: &[Seen]| seen.iter().rfind(|seen| seen.is_message()).is_some_and(|m| m.number() > goal);
        self.until("more messages", |flow| flow.sources.iter().all(|(_, seen)| has_reached(seen)));
    }
}

#[test]
fn the_channels_that_the_manual_gives_are_those_of_these_tests() {
    in_namespaces("64m", || {
        let ([sender, receiver], page) =
            (hosts::<2>(), std::fs::read_to_string(root().join("docs/deployment.md")).unwrap());
        for route in [Route::Unicast, Route::Multicast, Route::MultiDestination] {
            let [of_sink, of_source] =
                [true, false].map(|is_sink| route.channel(&sender, &receiver, is_sink).replace('|', r"\|"));
            let more = of_source.strip_prefix(&of_sink).filter(|more| !more.is_empty());
            assert_mentions(
                &page,
                &[&format!("| `{of_sink}` | the same{}", more.map_or(" |".to_owned(), |it| format!(", and `{it}`")))],
            );
        }
    });
}

fn live(route: Route) {
    in_namespaces("512m", || {
        let hosts = hosts::<3>();
        let _drivers = hosts.each_ref().map(driver_on);
        let (sender, receivers) = (&hosts[0], &hosts[1..if route == Route::Unicast { 2 } else { 3 }]);
        // Only `min` holds a sender back for its slowest receiver.
        let flow_control = if route == Route::Unicast { "" } else { "|fc=min" };
        let mut sink = sink(&on(sender, route.channel(sender, &hosts[1], true) + flow_control));
        let join = |receiver| {
            let mut source = source(&on(receiver, route.channel(sender, receiver, false)));
            let seen = read_to(&mut source, ACONN_EVENT_SESSION_JOINED);
            (source, seen)
        };
        let sources = receivers.iter().map(join).collect();
        sink.await_connected(PATIENCE).unwrap();
        let mut flow = Flow { sink, feeder: Feeder::default(), sources };

        hosts.iter().for_each(|host| host.lose_percent(5));
        flow.deliver_more();
        assert!(receivers.iter().all(Host::has_lost_packets));
        flow.sources.iter().for_each(|(_, seen)| assert_numbers(seen, 0..seen.len() as u64 - 1));

        receivers[0].unplug();
        flow.until("the session to time out", |flow| flow.sources[0].0.metrics().unclean_count > 0);
        receivers[0].plug_in();
        flow.deliver_more();
        assert_rejoin_is_measured(&flow.sources[0].1);
        flow.sources[1..].iter().for_each(|(_, seen)| assert_numbers(seen, 0..seen.len() as u64 - 1));
    });
}

#[test]
fn live_unicast() {
    live(Route::Unicast);
}

#[test]
fn live_multicast() {
    live(Route::Multicast);
}

#[test]
fn live_multi_destination() {
    live(Route::MultiDestination);
}

/// A unicast stream can be recorded only beside its sender. The others are recorded on a third host.
fn catch_up(route: Route) {
    in_namespaces("512m", || {
        let hosts = hosts::<3>();
        let [sender, receiver, third] = &hosts;
        let keeper = if route == Route::Unicast { sender } else { third };
        let _drivers = hosts.each_ref().map(driver_on);
        let _archive = archive_on(keeper);
        let remote = |host, channel, settings| using_archive(host, keeper, channel, settings);
        hosts.iter().for_each(|host| host.lose_percent(5));

        let mut sink = connected_sink(&remote(sender, route.channel(sender, receiver, true), json!({"record": true})));
        send(&mut sink, 0..COUNT as u64);
        sink.flush(PATIENCE).unwrap();
        let settings = json!({"mode": "CATCH_UP", "replayChannel": any_port(receiver)});
        let mut config = remote(receiver, route.channel(sender, receiver, false), settings);
        if route == Route::MultiDestination {
            let mut examples = blocks("docs/deployment.md").into_iter();
            let (_, example) =
                examples.find(|(language, text)| language == "json" && text.contains("CATCH_UP")).unwrap();
            config = with(&receiver.site.external(), serde_json::from_str(&example).unwrap());
        }
        let source = source(&config);
        let mut flow = Flow { sink, feeder: Feeder { next: COUNT as u64 }, sources: vec![(source, Vec::new())] };
        let state = |flow: &Flow| flow.sources[0].0.metrics().state;
        flow.until("the source to go live", |flow| state(flow) == ACONN_STATE_LIVE);

        receiver.unplug();
        flow.until("the source to miss the Archive", |flow| state(flow) == ACONN_STATE_RECONNECTING);
        receiver.plug_in();
        flow.deliver_more();
        flow.until("the source to go live again", |flow| state(flow) == ACONN_STATE_LIVE);

        let (source, seen) = &flow.sources[0];
        assert_numbers(seen, 0..numbers(seen).len() as u64);
        assert!(notices(seen).contains(&ACONN_EVENT_RECONNECTED) && receiver.has_lost_packets());
        assert_eq!((source.metrics().gap_count, flow.sink.flush(PATIENCE)), (0, Ok(())));
    });
}

#[test]
fn catch_up_unicast() {
    catch_up(Route::Unicast);
}

#[test]
fn catch_up_multicast() {
    catch_up(Route::Multicast);
}

#[test]
fn catch_up_multi_destination() {
    catch_up(Route::MultiDestination);
}

#[test]
fn a_sink_cut_off_from_its_archive_says_so_and_records_again() {
    in_namespaces("512m", || {
        let hosts = hosts::<2>();
        let [sender, keeper] = &hosts;
        let _drivers = hosts.each_ref().map(driver_on);
        let _archive = archive_on(keeper);
        let channel = Route::MultiDestination.channel(sender, keeper, true);
        let mut sink = connected_sink(&using_archive(sender, keeper, channel.clone(), json!({"record": true})));
        send_short(&mut sink, 0..100);
        sink.flush(PATIENCE).unwrap();

        keeper.unplug();
        send_short(&mut sink, 100..110);
        assert_eq!(sink.flush(PATIENCE), Err(Status::DataLost));
        assert_eq!(sink.metrics().unconfirmed_bytes, 10 * FRAME);
        assert_eq!(sink.try_offer(b"unrecorded"), Err(Status::NotRecording));
        keeper.plug_in();
        send_short(&mut sink, 110..200);
        sink.flush(PATIENCE).unwrap();

        let settings = json!({"channel": channel, "mode": "ARCHIVE", "recordings": "ALL"});
        let seen = read_to(&mut source(&with(&keeper.site.external(), settings)), ACONN_EVENT_REPLAY_ENDED);
        assert_eq!(numbers(&seen), (0..100).chain(110..200).collect::<Vec<_>>());
    });
}
