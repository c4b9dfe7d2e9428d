//! Messages arrive whole and in order, on every kind of channel and through every call.

use std::thread;
use std::time::Instant;
use support::*;

fn stream(sink_config: Value, source_configs: &[Value]) {
    const COUNT: u64 = 30_000;
    let mut sources: Vec<_> = source_configs.iter().map(source).collect();
    let mut sink = connected_sink(&sink_config);
    sources.iter_mut().for_each(|source| _ = read_to(source, ACONN_EVENT_SESSION_JOINED));
    thread::scope(|scope| {
        for mut source in sources {
            scope.spawn(move || {
                let seen = read_to(&mut source, ACONN_EVENT_SESSION_LEFT);
                assert_numbers(&seen, 0..COUNT);
                assert_eq!((notices(&seen).len(), seen.last().unwrap().flags), (1, 0));
                let bytes = (0..COUNT).map(mixed_length).sum::<usize>() as u64;
                let expected = SourceMetrics {
                    received_count: COUNT,
                    received_bytes: bytes,
                    state: ACONN_STATE_LIVE,
                    ..Default::default()
                };
                assert_eq!(SourceMetrics { lag_bytes: 0, ..source.metrics() }, expected);
            });
        }
        send(&mut sink, 0..COUNT);
        assert_eq!(sink.flush(PATIENCE), Ok(()));
        assert_eq!((sink.metrics().published_count, sink.metrics().dropped_count), (COUNT, 0));
        assert_eq!(sink.close(), Ok(()));
    });
}

fn on(site: &Site, channel: impl Into<Value>) -> Value {
    with(&site.embedded(), json!({"channel": channel.into()}))
}

#[test]
fn ipc_with_short_terms_and_three_sources() {
    let site = Site::new();
    let config = on(&site, "aeron:ipc?term-length=64k");
    stream(
        config.clone(),
        &[config.clone(), with(&config, json!({"copyPayloads": true})), with(&config, json!({"gatherNanos": 3000}))],
    );
}

#[test]
fn a_source_that_gathers_looks_again_no_sooner_than_it_was_told() {
    const PERIOD: Duration = Duration::from_micros(100);
    let site = Site::new();
    let mut source = source(&with(&site.embedded(), json!({"gatherNanos": PERIOD.as_nanos() as u64})));
    let (mut sink, mut events) = (connected_sink(&site.embedded()), [Event::default(); 4]);
    read_to(&mut source, ACONN_EVENT_SESSION_JOINED);
    for _ in 0..20 {
        (0..2).for_each(|_| _ = sink.offer(b"burst").unwrap());
        let began = Instant::now();
        assert_eq!([source.poll(&mut events), source.poll(&mut []), source.poll(&mut events)], [Ok(2), Ok(0), Ok(0)]);
        assert!(began.elapsed() >= PERIOD);
    }
}

#[test]
fn udp_between_two_drivers_with_a_spy() {
    let (near, far, channel) = (Site::new(), Site::new(), udp());
    stream(on(&near, channel.clone()), &[on(&far, channel.clone()), on(&near, format!("aeron-spy:{channel}"))]);
}

#[test]
fn dynamic_multi_destination() {
    let (sites, control) = ([(); 3].map(|()| Site::new()), endpoint());
    let receiver = |site| on(site, format!("aeron:udp?endpoint=127.0.0.1:0|control={control}"));
    let sender = on(&sites[0], format!("aeron:udp?control={control}|control-mode=dynamic|fc=min,g:/2"));
    stream(sender, &[receiver(&sites[1]), receiver(&sites[2])]);
}

#[test]
fn manual_multi_destination_at_both_ends() {
    let (sites, [first, second]) = ([(); 3].map(|()| Site::new()), [udp(), udp()]);
    let sender =
        with(&on(&sites[0], "aeron:udp?control-mode=manual|fc=min,g:/2"), json!({"destinations": [first, second]}));
    let gatherer = with(&on(&sites[2], "aeron:udp?control-mode=manual"), json!({"destinations": [udp(), second]}));
    stream(sender, &[on(&sites[1], first), gatherer]);
}

#[test]
fn every_driver_profile_carries_udp() {
    for driver in [
        json!({"profile": "throughput"}),
        json!({"profile": "latency"}),
        json!({"threadingMode": "dedicated", "idleStrategy": "sleep"}),
    ] {
        let site = Site::new();
        let config = with(&on(&site, udp()), json!({"driver": driver}));
        stream(config.clone(), &[config]);
    }
}

#[test]
fn a_message_longer_than_the_udp_window_and_an_empty_one_arrive() {
    let site = Site::new();
    let config = on(&site, udp());
    let mut source = source(&config);
    let mut sink = connected_sink(&config);
    let long = numbered(7, 256 * 1024);
    let positions = [&long[..], &[]].map(|payload| sink.offer(payload).unwrap().0);
    let seen = read_messages(&mut source, 2);
    let arrived: Vec<_> =
        seen.iter().filter(|seen| seen.is_message()).map(|seen| (&seen.payload[..], seen.position)).collect();
    assert!(arrived == [(&long[..], positions[0]), (&[], positions[1])]);
    assert!(!seen[2].data.is_null() && seen[0].data.is_null() && seen[2].recording_id == -1);
}

#[test]
fn text_mode_flags_what_is_not_utf8_and_alters_nothing() {
    let site = Site::new();
    let (mut text, mut binary) = (try_source(&site.embedded()).unwrap(), source(&site.embedded()));
    let mut sink = connected_sink(&site.embedded());
    // Fragments split the long one in the middle of a character.
    let (long, spoilt) = ("€".repeat(1000), [&[b'a'; 3000][..], b"\xC3"].concat());
    let payloads = [b"plain", "naïve".as_bytes(), b"\xFF\xFE", long.as_bytes(), &spoilt, b"nul\0"];
    payloads.iter().for_each(|payload| _ = sink.offer(payload).unwrap());
    let seen = read_messages(&mut text, 6).split_off(1);
    assert!(seen.iter().map(|seen| &seen.payload[..]).eq(payloads));
    assert_eq!(
        Vec::from_iter(seen.iter().map(|seen| seen.flags == ACONN_FLAG_INVALID_UTF8)),
        [false, false, true, false, true, false]
    );
    assert!(read_messages(&mut binary, 6).iter().all(|seen| seen.flags == 0));
    assert_eq!((text.metrics().invalid_utf8_count, binary.metrics().invalid_utf8_count), (2, 0));
}

#[test]
fn a_message_over_the_limit_is_reported_in_its_place() {
    let site = Site::new();
    let mut source = source(&with(&site.embedded(), json!({"maxMessageBytes": 100})));
    let mut sink = connected_sink(&site.embedded());
    let lengths = [100, 101, 50_000, 8];
    let positions = lengths.map(|length| sink.offer(&numbered(0, length)).unwrap().0);
    let seen = read_messages(&mut source, 2).split_off(1);
    let described =
        Vec::from_iter(seen.iter().map(|seen| (seen.kind, i64::from(seen.length) + seen.value, seen.position)));
    let kinds = [ACONN_EVENT_MESSAGE, ACONN_EVENT_MESSAGE_SKIPPED, ACONN_EVENT_MESSAGE_SKIPPED, ACONN_EVENT_MESSAGE];
    assert_eq!(described, Vec::from_iter((0..4).map(|index| (kinds[index], lengths[index] as i64, positions[index]))));
    assert_eq!((source.metrics().skipped_count, source.metrics().received_count), (2, 2));
}
