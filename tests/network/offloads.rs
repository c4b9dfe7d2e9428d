//! UDP segmentation and coalescing: that they are used, that Aeron's Java driver is none the wiser, and a refusal.

use crate::lan::{Family, Host, Route, hosts};
use crate::{in_namespaces, run};
use support::streams::*;
use support::*;

const COUNT: u64 = 4000;

/// Bursts of one length, which make long runs of datagrams, between bursts of mixed lengths.
fn length(number: u64) -> usize {
    [32, 1024, mixed_length(number), 256][number as usize / 500 % 4]
}

fn assert_all_arrive(sink: &mut Sink, sources: &mut [Source]) {
    sources.iter_mut().for_each(|source| drop(read_to(source, ACONN_EVENT_SESSION_JOINED)));
    let payloads = Vec::from_iter((0..COUNT).map(|number| numbered(number, length(number))));
    let (mut sent, mut seen) = (0, vec![Vec::new(); sources.len()]);
    wait_until("every message", || {
        sent += sink.offer_batch(|index| Some((&payloads.get(sent + index)?[..], 0))).unwrap_or(0);
        sources.iter_mut().zip(&mut seen).for_each(|(source, seen)| take(source, seen));
        seen.iter().all(|seen| seen.len() >= payloads.len())
    });
    seen.iter().for_each(|seen| assert_numbers(seen, 0..COUNT));
}

fn with_the_java_driver_under_loss(route: Route) {
    in_namespaces("512m", || {
        let hosts = hosts::<3>();
        let [ours, java, other] = &hosts;
        let our_driver = |host: &Host| host.start(|site| site.c_driver(json!({"messagesPerSend": 64})));
        let _drivers = [our_driver(ours), our_driver(other), java.start(|site| site.java_driver(&[]))];
        hosts.iter().for_each(|host| host.lose_percent(5));
        let groups: &[&[&Host]] = match route {
            Route::Unicast => &[&[ours, java], &[ours, other], &[java, ours]],
            Route::Multicast | Route::MultiDestination => &[&[ours, java, other], &[java, ours, other]],
        };
        let mut port = 40_000;
        for (family, group) in [Family::V4, Family::V6].into_iter().flat_map(|f| groups.iter().map(move |g| (f, g))) {
            let (sender, receivers) = (group[0], &group[1..]);
            let on = |host: &Host, channel| with(&host.site.external(), json!({"channel": channel}));
            port += 2;
            let channel = |receiver, is_for_sink| route.channel_on(family, port, sender, receiver, is_for_sink);
            // Every receiver must have joined before the first message, and none may be left behind.
            let flow_control = if route == Route::Unicast { String::new() } else { "|fc=min,g:/2".to_owned() };
            let mut sink = sink(&on(sender, channel(receivers[0], true) + &flow_control));
            let mut sources = Vec::from_iter(receivers.iter().map(|host| source(&on(host, channel(host, false)))));
            let before = ours.runs_sent();
            assert_all_arrive(&mut sink, &mut sources);
            assert!(sender.address != ours.address || ours.runs_sent() > before, "{family:?} was not segmented");
        }
        assert!(hosts.iter().all(Host::has_lost_packets));
    });
}

#[test]
fn unicast() {
    with_the_java_driver_under_loss(Route::Unicast);
}

#[test]
fn multicast() {
    with_the_java_driver_under_loss(Route::Multicast);
}

#[test]
fn multi_destination() {
    with_the_java_driver_under_loss(Route::MultiDestination);
}

/// How many times UDP has been received and sent in this namespace. A run counts once.
fn udp_counts() -> [u64; 2] {
    let snmp = std::fs::read_to_string("/proc/thread-self/net/snmp").unwrap();
    let counts = Vec::from_iter(snmp.lines().rfind(|line| line.starts_with("Udp:")).unwrap().split(' '));
    [counts[1], counts[4]].map(|count| count.parse().unwrap())
}

/// Gives `udp_counts` for the messages.
fn carry_on_loopback(mut driver: Value) -> [u64; 2] {
    let (site, before) = (Site::new(), udp_counts());
    driver["messagesPerSend"] = json!(64);
    let config = with(&site.embedded(), json!({"channel": udp(), "driver": driver}));
    assert_all_arrive(&mut sink(&config), &mut [source(&config)]);
    [0, 1].map(|index| udp_counts()[index] - before[index])
}

#[test]
fn each_key_turns_its_half_off() {
    in_namespaces("512m", || {
        let datagrams = (0..COUNT).map(length).sum::<usize>() as u64 / 1408;
        let cases = [
            (json!({}), [true, true]),
            (json!({"udpCoalescing": false}), [false, true]),
            (json!({"udpSegmentation": false}), [false, false]),
        ];
        for (driver, are_runs) in cases {
            let counts = carry_on_loopback(driver.clone());
            assert_eq!(counts.map(|count| count < datagrams), are_runs, "{driver}: {counts:?} of {datagrams}");
        }
        assert_eq!(logged("segmentation"), [""; 0]);
    });
}

#[test]
fn a_route_that_refuses_runs_gets_the_same_data_plainly_and_is_logged_once() {
    in_namespaces("512m", || {
        run("ip link set lo mtu 1280");
        carry_on_loopback(json!({}));
        let lines = logged("segmentation");
        assert_eq!(lines.len(), 1, "{lines:?}");
        assert_mentions(&lines[0], &["127.0.0.1", "Nothing is lost", "driver.mtuLength"]);
    });
}
