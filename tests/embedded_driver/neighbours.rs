//! What one stream does leaves the driver's other streams alone.

use crate::THREADING_MODES;
use aconn_base::ids::{CounterId, RegistrationId};
use aconn_shm::{Cnc, counter_type};
use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::thread::scope;
use std::time::Instant;
use support::bare_client::BareClient;
use support::streams::*;
use support::*;

fn in_mode(site: &Site, mode: &str) -> Value {
    with(&site.embedded(), json!({"driver": {"threadingMode": mode}}))
}

#[test]
fn six_hundred_sinks_that_call_at_once_are_all_heard() {
    const SINKS: usize = 600;
    let (far, channel) = (Site::new(), udp());
    let calling = json!({"channel": format!("{channel}|term-length=64k"), "closeTimeoutMillis": 0});
    let calling = with(&with(&far.embedded(), calling), json!({"initialBufferCapacity": 64}));
    let mut sinks: Vec<Sink> = scope(|scope| {
        let some = || Vec::from_iter((0..SINKS / 20).map(|_| sink(&calling)));
        Vec::from_iter((0..20).map(|_| scope.spawn(some))).into_iter().flat_map(|made| made.join().unwrap()).collect()
    });
    for mode in THREADING_MODES {
        let site = Site::new();
        let driver = site.c_driver(json!({"threadingMode": mode}));
        let mut source = source(&with(&site.external(), json!({"channel": channel})));
        let mut unheard = BTreeSet::from_iter(0..SINKS as u64);
        wait_until("every sink to be heard", || {
            if source.metrics().session_count as usize == SINKS {
                unheard.iter().for_each(|&number| _ = sinks[number as usize].try_offer(&numbered(number, 8)));
            }
            numbers(&poll(&mut source, 10_000).unwrap()).iter().for_each(|number| _ = unheard.remove(number));
            unheard.is_empty()
        });
        assert_eq!(source.metrics().reconnect_count, 0, "{mode}");
        drop(source);
        driver.terminate();
    }
    scope(|scope| {
        while !sinks.is_empty() {
            let some = sinks.split_off(sinks.len() - SINKS / 20);
            scope.spawn(|| drop(some));
        }
    });
}

#[test]
fn a_client_that_goes_with_thousands_of_subscriptions_stops_nothing() {
    for mode in THREADING_MODES {
        let (site, channel) = (Site::new(), udp());
        let driver = site.c_driver(json!({"threadingMode": mode}));
        let client = BareClient::new(&site);
        (0..5000).for_each(|stream_id| _ = client.subscribe(&channel, stream_id));
        client.settle();
        client.close();
        wait_until("the client to go", || client.cnc.counters_of(counter_type::CLIENT_HEARTBEAT).count() == 0);
        let (mut source, mut sink) = pair(&with(&site.external(), json!({"channel": udp()})));
        assert_carries(&mut sink, &mut source, 0..10);
        driver.terminate();
    }
}

/// The longest that a message, a create, or the driver's heartbeat, was held up while `disturb` ran.
fn longest_stall(site: &Site, config: &Value, disturb: impl FnOnce() + Send) -> Duration {
    let (mut source, mut sink) = pair(&with(config, json!({"channel": udp()})));
    let on_another_stream = with(config, json!({"streamId": 3}));
    let (cnc, mut longest) = (Cnc::open(&site.directory()).unwrap(), Duration::ZERO);
    scope(|scope| {
        let disturbing = scope.spawn(disturb);
        while !disturbing.is_finished() {
            let start = Instant::now();
            assert_carries(&mut sink, &mut source, 0..1);
            drop(self::source(&on_another_stream));
            longest = longest.max(start.elapsed()).max(cnc.heartbeat_age().unwrap());
            std::thread::sleep(Duration::from_millis(5));
        }
    });
    assert_eq!((source.metrics().reconnect_count, sink.metrics().reconnect_count), (0, 0));
    longest
}

#[test]
fn a_log_with_the_longest_terms_comes_and_goes_without_a_stall() {
    let site = Site::new();
    let logs = || std::fs::read_dir(site.directory().join("publications")).unwrap().count();
    let start = Instant::now();
    let stall = longest_stall(&site, &site.embedded(), || {
        drop(sink(&with(&site.embedded(), json!({"channel": "aeron:ipc?term-length=1g"}))));
        wait_until("the log to be deleted", || logs() == 1);
        let is_mapped = |line: &str| line.contains(site.directory().to_str().unwrap()) && line.ends_with("(deleted)");
        wait_until("the log to be unmapped", || {
            !std::fs::read_to_string("/proc/self/maps").unwrap().lines().any(is_mapped)
        });
    });
    println!("the longest stall was {stall:?}, in {:?}", start.elapsed());
    // On a busy machine both times grow. A driver that makes the log itself stalls for most of the whole.
    assert!(stall < Duration::from_millis(500).max(start.elapsed() / 5), "{stall:?} of {:?}", start.elapsed());
}

#[test]
fn a_long_log_gets_all_its_storage_though_no_client_touches_it() {
    let site = Site::new();
    let _sink = sink(&with(&site.embedded(), json!({"channel": "aeron:ipc?term-length=128m|sparse=true"})));
    let (channel, client) = (udp(), BareClient::new(&site));
    client.subscribe(&channel, 1001);
    let elsewhere = Site::new();
    let _far =
        sink(&with(&elsewhere.embedded(), json!({"channel": format!("{channel}|term-length=128m|sparse=true")})));
    let is_whole = |folder: &str| {
        let mut logs = std::fs::read_dir(site.directory().join(folder)).unwrap();
        logs.next()
            .map(|log| log.unwrap().metadata().unwrap())
            .is_some_and(|log| log.blocks() * 512 >= log.len().max(1))
    };
    wait_until("the image's storage", || {
        client.settle();
        is_whole("images")
    });
    assert!(!is_whole("publications"), "it was asked to be sparse");
}

#[test]
fn an_untethered_subscriber_that_was_dropped_for_good_frees_nobody_elses_counter() {
    const HASTY: &str = "term-length=64k|untethered-window-limit-timeout=50ms|untethered-linger-timeout=50ms";
    let routes = [
        ("SHARED", "aeron:ipc?".to_owned(), ""),
        ("SHARED_NETWORK", udp() + "|", ""),
        ("DEDICATED", udp() + "|", "aeron-spy:"),
    ];
    for (mode, route, prefix) in routes {
        let site = Site::new();
        let on = |channel: String| with(&in_mode(&site, mode), json!({"channel": channel}));
        let mut keen = source(&on(format!("{prefix}{route}{HASTY}|rejoin=false")));
        let mut sink = connected_sink(&on(format!("{route}{HASTY}|ssc=true")));
        let client = BareClient::new(&site);
        let laggard = client.subscribe(&format!("{prefix}{route}{HASTY}|tether=false|rejoin=false"), 1001);
        let is_position_of = |index: CounterId, subscription_id: i64| {
            let counter = client.cnc.counter(index).unwrap();
            (counter.is_allocated(), counter.type_id(), counter.registration_id())
                == (true, counter_type::SUBSCRIBER_POSITION, RegistrationId(subscription_id))
        };
        let index = wait_for("its counter", || (0..1000).map(CounterId).find(|&index| is_position_of(index, laggard)));
        let mut feeder = Feeder::default();
        wait_until("the driver to drop it", || {
            client.settle();
            feeder.feed(&mut sink, 10);
            poll(&mut keen, 1000).unwrap();
            !is_position_of(index, laggard)
        });

        let _other = self::sink(&with(&on("aeron:ipc?term-length=64k".to_owned()), json!({"streamId": 2})));
        let owner = || client.cnc.counter(index).filter(|it| it.is_allocated()).map(|it| it.registration_id());
        let heir = wait_for("its counter to be another's", || {
            client.subscribe("aeron:ipc", 2);
            client.settle();
            std::thread::sleep(Duration::from_millis(20));
            owner()
        });
        client.unsubscribe(laggard);
        client.settle();
        assert_eq!(owner(), Some(heir), "{mode}");
        assert_eq!(sink.await_connected(Duration::ZERO), Ok(()), "{mode}");
        let last = feeder.next;
        wait_until("the other reader to go on", || {
            feeder.feed(&mut sink, 10);
            numbers(&poll(&mut keen, 1000).unwrap()).last().is_some_and(|&number| number > last + 1000)
        });
    }
}

/// Gives a keen reader and its sink, once these have left an untethered subscriber resting, and that one's id.
fn leave_resting(site: &Site, route: &str, prefix: &str) -> (Source, Sink, i64) {
    const TIMEOUTS: &str =
        "untethered-window-limit-timeout=50ms|untethered-linger-timeout=50ms|untethered-resting-timeout=100s";
    let driver = json!({"lingerMillis": 0, "imageLivenessMillis": 1000});
    let on = |channel: String| with(&site.embedded(), json!({"channel": channel, "driver": driver}));
    let mut keen = source(&on(format!("{prefix}{route}tether=true")));
    let hasty = json!({"closeTimeoutMillis": 0});
    let mut sink = connected_sink(&with(&on(format!("{route}term-length=64k|ssc=true|{TIMEOUTS}")), hasty));
    let laggard = BareClient::new(site).subscribe(&format!("{prefix}{route}tether=false"), 1001);
    wait_until("it to join", || position_of(site, laggard).is_some());
    for number in 0..2000 {
        send_short(&mut sink, number..number + 1);
        read_messages(&mut keen, 1);
    }
    (keen, sink, laggard)
}

/// The id of the log that a subscription has a position in.
fn position_of(site: &Site, subscription_id: i64) -> Option<i64> {
    let cnc = Cnc::open(&site.directory()).unwrap();
    let mut positions = cnc.counters_of(counter_type::SUBSCRIBER_POSITION);
    positions.find(|it| it.registration_id() == RegistrationId(subscription_id)).map(|it| it.reference_id().0)
}

#[test]
fn a_spy_that_is_resting_when_its_sink_closes_costs_another_nothing() {
    let site = Site::new();
    let (mut keen, mut sink, laggard) = leave_resting(&site, &(udp() + "|"), "aeron-spy:");
    send_short(&mut sink, 0..10);
    drop(sink);
    wait_until("the driver to close it", || position_of(&site, laggard).is_none());
    let cnc = Cnc::open(&site.directory()).unwrap();
    let start = cnc.heartbeat().unwrap();
    wait_until("many ticks of the driver", || cnc.heartbeat().unwrap() > start + 300);
    assert_eq!(cnc.counters_of(counter_type::SUBSCRIBER_POSITION).count(), 1);
    assert_numbers(&read_messages(&mut keen, 10), 0..10);
}

#[test]
fn a_subscriber_that_is_resting_when_an_image_is_rejected_does_not_stop_the_stream() {
    let site = Site::new();
    let (mut keen, mut sink, laggard) = leave_resting(&site, "aeron:ipc?", "");
    let client = BareClient::new(&site);
    client.reject(position_of(&site, laggard).unwrap());
    client.unsubscribe(laggard);
    read_to(&mut keen, ACONN_EVENT_SESSION_LEFT);
    let mut feeder = Feeder::default();
    wait_until("the stream to go on", || {
        feeder.feed(&mut sink, 10);
        numbers(&poll(&mut keen, 1000).unwrap()).last().is_some_and(|&number| number > 1000)
    });
}
