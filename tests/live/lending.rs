//! What a poll lends, how much it reads, and what happens before `start_complete`.

use support::*;

fn short_terms(site: &Site, source_settings: Value) -> (Source, Sink) {
    let config = with(&site.embedded(), json!({"channel": "aeron:ipc?term-length=64k"}));
    (source(&with(&config, source_settings)), connected_sink(&config))
}

#[test]
fn a_lent_batch_stays_intact_while_the_publisher_runs_and_counts_as_unread() {
    let site = Site::new();
    let (mut source, mut sink) = short_terms(&site, json!({"fragmentLimit": 400}));
    read_to(&mut source, ACONN_EVENT_SESSION_JOINED);
    let (mut sent, mut read) = (0, 0);
    let mut events = [Event::default(); 400];
    // Enough to reuse each term several times.
    while read < 10_000 {
        let lent: Vec<_> = source.receive(&mut events).unwrap().collect();
        while sink.try_offer(&numbered(sent, 40)).is_ok() {
            sent += 1;
        }
        assert!(lent.is_empty() || sink.flush(Duration::from_millis(3)) == Err(Status::TimedOut));
        for message in lent {
            assert_eq!(message.payload, numbered(read, 40));
            read += 1;
        }
    }
    if sent == read {
        source.poll(&mut []).unwrap();
        send(&mut sink, 0..1);
    }
    read_messages(&mut source, (sent - read).max(1) as usize);
    assert_eq!(sink.flush(Duration::ZERO), Err(Status::TimedOut));
    assert_eq!(source.poll(&mut []), Ok(0));
    assert_eq!(sink.flush(Duration::ZERO), Ok(()));
}

#[test]
fn polls_of_any_capacity_skip_and_repeat_nothing() {
    let site = Site::new();
    let (mut source, mut sink) = short_terms(&site, json!({"fragmentLimit": 3}));
    let publisher = std::thread::spawn(move || {
        send(&mut sink, 0..5000);
        sink.close()
    });
    let (mut seen, mut random) = (Vec::<Seen>::new(), fastrand::Rng::with_seed(1));
    while seen.last().is_none_or(|last| last.kind != ACONN_EVENT_SESSION_LEFT) {
        let (capacity, has_waited) = (random.usize(0..6), random.bool());
        if has_waited {
            source.wait(PATIENCE).unwrap();
        }
        let events = poll(&mut source, capacity).unwrap();
        assert!(events.len() <= capacity && numbers(&events).len() <= 3);
        assert!(!has_waited || capacity == 0 || !events.is_empty());
        seen.extend(events);
    }
    assert_numbers(&seen, 0..5000);
    assert_eq!(publisher.join().unwrap(), Ok(()));
}

#[test]
fn wait_times_out_and_lag_shows_what_is_unread() {
    let site = Site::new();
    let (mut source, mut sink) = short_terms(&site, json!({}));
    read_to(&mut source, ACONN_EVENT_SESSION_JOINED);
    assert_eq!([0, 5].map(|millis| source.wait(Duration::from_millis(millis))), [Err(Status::TimedOut); 2]);
    (0..60).for_each(|number| _ = sink.offer(&numbered(number, 32)).unwrap());
    wait_until("the lag", || source.metrics().lag_bytes == 60 * 64);
    assert_eq!([(); 3].map(|()| poll(&mut source, 100).unwrap().len()), [50, 10, 0]);
    wait_until("no lag", || source.metrics().lag_bytes == 0);
}

#[test]
fn the_cache_keeps_early_events_up_to_its_limit_and_gives_them_first() {
    let site = Site::new();
    let (mut source, mut sink) = short_terms(&site, json!({"cacheEventLog": true, "cacheLimitBytes": 300_000}));
    let mut sent = 0;
    wait_until("a full cache", || {
        while sink.try_offer(&numbered(sent, mixed_length(sent))).is_ok() {
            sent += 1;
        }
        assert_eq!((poll(&mut source, 10).unwrap().len(), source.wait(Duration::ZERO)), (0, Err(Status::TimedOut)));
        source.metrics().received_bytes >= 280_000 && sink.flush(Duration::ZERO).is_err() && {
            let before = source.metrics().received_count;
            poll(&mut source, 10).unwrap();
            source.metrics().received_count == before
        }
    });
    assert!(source.metrics().received_bytes < 310_000);
    source.start_complete();
    source.start_complete();
    let seen = read_messages(&mut source, sent as usize);
    assert_numbers(&seen, 0..sent);
    assert_eq!((seen[0].kind, source.metrics().received_count), (ACONN_EVENT_SESSION_JOINED, sent));
}
