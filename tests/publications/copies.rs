//! `aconn replicate`, in either direction, and reading from a standby.

use crate::fixture::*;

#[test]
fn what_was_purged_returns_only_on_request_and_is_never_repeated() {
    let (client, [primary, standby]) = (Client::of_ipc(), Host::several());
    let [of_one, of_many] = [one, many].map(|publishers| publishers(&primary.local(), "ARCHIVE"));
    primary.record(0..10, 4);
    let halfway = Consumer::after_all(&of_many);
    primary.record(10..20, 4);
    let finished = [&of_one, &of_many].map(Consumer::after_all);
    let plain = with(&of_one, messages(&finished[0].seen).nth(77).unwrap().checkpoint());
    let mut running = source(&many(&primary.local(), "CATCH_UP"));
    let mut seen = read_messages(&mut running, 80);
    client.replicate(&primary, &standby, "");
    client.purge(&primary, "--max-size 0", &[&halfway]);

    for (flag, publishers) in [("", 10..20), ("--again", 0..20)] {
        client.replicate(&standby, &primary, flag);
        client.replicate(&primary, &standby, "");
        assert_eq!([primary.holdings().len(), standby.holdings().len()], [publishers.clone().count(), 20]);
        for config in [&of_one, &of_many, &client.many(&[&primary, &standby]), &client.many(&[&standby])] {
            for consumer in finished.iter().chain([&halfway]) {
                consumer.and_rest(config).assert_had(&in_order(0..20, 4));
            }
            Consumer::after_all(&with(config, json!({"recordings": "LATEST"}))).assert_had(&in_order(19..20, 4));
        }
        Consumer::after_all(&of_one).assert_had(&in_order(publishers, 4));
        assert_not_silently_wrong(&plain, &in_order(19..20, 4)[2..]);
        assert_eq!(client.behind_bytes(&[&primary], &finished[1]), 0);
    }
    primary.record(20..21, 4);
    seen.extend(read_messages(&mut running, 4));
    assert_whole(&seen, &[4; 21]);
}

#[test]
fn the_runs_of_one_publisher_keep_their_order_on_a_standby() {
    const RUN: u64 = 3000;
    let (client, [mut primary, standby]) = (Client::of_ipc(), Host::several());
    primary.record(0..5, RUN);
    client.replicate(&primary, &standby, "");
    let expected = in_order(0..5, RUN);
    for config in [many(&standby.local(), "ARCHIVE"), one(&standby.local(), "ARCHIVE"), client.many(&[&standby])] {
        Consumer::after_all(&config).assert_had(&expected);
    }
    let stream = with(&client.stream(&[&primary, &standby]), json!({"failoverMillis": 2000}));
    let mut running = Consumer::default();
    let stopped = Consumer::after(&many(&stream, "ARCHIVE"), 100);
    running.run(&many(&stream, "CATCH_UP"), |source| {
        let mut seen = read_messages(source, 100);
        primary.kill();
        seen.extend(read_messages(source, expected.len() - 100));
        seen
    });
    running.assert_had(&expected);
    stopped.and_rest(&client.many(&[&primary, &standby])).assert_had(&expected);
}

#[test]
fn a_token_moves_between_a_primary_and_a_standby_that_lags() {
    let (client, [primary, standby]) = (Client::of_ipc(), Host::several());
    let [on_primary, on_standby] = [&primary, &standby].map(|host| many(&host.local(), "ARCHIVE"));
    primary.record(0..1, 100);
    let mut second = Publisher::new(&primary.local(), 1);
    second.send(50);
    client.replicate(&primary, &standby, "");
    second.send(50);
    close(second, &[&primary]);
    primary.record(2..14, 100);

    // The copy has stopped halfway, so one consumer finishes a publication that will grow, and one is beyond the copy.
    let early = Consumer::after_all(&on_standby);
    early.assert_has(&[100, 50]);
    let late = Consumer::after(&on_primary, 1350).and_rest(&skipping(&on_standby));
    assert_eq!(numbers(&late.seen).len(), 1350);
    early.and_rest(&on_primary).assert_had(&in_order(0..14, 100));
    client.replicate(&primary, &standby, "");
    early.and_rest(&on_standby).assert_had(&in_order(0..14, 100));
    assert_eq!(numbers(&late.and_rest(&on_standby).seen), in_order(0..14, 100));
}

#[test]
fn a_range_of_time_is_the_same_on_every_copy() {
    let (client, [primary, standby]) = (Client::of_ipc(), Host::several());
    let stamped = with(&primary.local(), json!({"stampTime": true}));
    let record_run = |index| _ = record(&stamped, index, 2000);
    (0..2).for_each(record_run);
    let reader = Consumer::after_all(&many(&primary.local(), "ARCHIVE"));
    (2..4).for_each(record_run);
    let all = replay(&one(&primary.local(), "ARCHIVE"));
    let times = Vec::from_iter(messages(&all).map(|seen| seen.value));
    let (from, until) = (times[1500], times[6500]);
    let within = Vec::from_iter(messages(&all).filter(|seen| (from..until).contains(&seen.value)).map(Seen::number));
    let range = |config: Value| with(&config, json!({"from": from, "until": until}));

    client.replicate(&primary, &standby, "");
    client.purge(&primary, "--max-size 0", &[&reader]);
    assert_fails(&range(client.many(&[&primary])), Status::NoRecording, &[]);
    let after_removal = with(&client.many(&[&primary]), json!({"from": times[6500]}));
    assert_eq!(gaps(&replay(&after_removal)), 0);
    Consumer::after_all(&range(client.many(&[&primary, &standby]))).assert_had(&within);
    client.replicate(&standby, &primary, "--again");
    for host in [&primary, &standby] {
        Consumer::after_all(&range(one(&host.local(), "ARCHIVE"))).assert_had(&within);
    }
    // A token from the end of the range goes on from there, on the other Archive too.
    let to_end = Consumer::after_all(&range(client.many(&[&primary])));
    let rest = to_end.and_rest(&with(&client.many(&[&standby]), json!({"from": from})));
    rest.assert_had(&Vec::from_iter(messages(&all).filter(|seen| seen.value >= from).map(Seen::number)));
}

#[test]
fn purged_segments_stay_away_from_a_publication_that_goes_on_and_return_only_on_request() {
    let (client, [primary, standby]) = (Client::of_ipc(), Host::several());
    let config = many(&primary.local(), "ARCHIVE");
    let mut publisher = Publisher::new(&primary.local(), 0);
    publisher.send(4 * PER_SEGMENT);
    let [slow, fast] = [100, 3 * PER_SEGMENT as usize + 1].map(|count| Consumer::after(&config, count));
    client.replicate(&primary, &standby, "");
    client.purge(&primary, "--max-size 0", &[&fast]);
    publisher.send(PER_SEGMENT);
    close(publisher, &[&primary]);
    client.replicate(&primary, &standby, "");
    client.replicate(&standby, &primary, "");
    assert_eq!([primary.bytes(), standby.bytes()], [2 * SEGMENT, 5 * SEGMENT]);
    assert_fails(&slow.resuming(&config), Status::NoRecording, &[]);
    slow.and_rest(&client.many(&[&primary, &standby])).assert_has(&[5 * PER_SEGMENT]);

    let finished = fast.and_rest(&config);
    client.replicate(&standby, &primary, "--again");
    assert_eq!(primary.bytes(), 5 * SEGMENT);
    for consumer in [slow, fast, finished, Consumer::default()] {
        consumer.and_rest(&config).assert_has(&[5 * PER_SEGMENT]);
    }
}

#[test]
fn the_runs_of_a_publisher_that_pins_its_ids_are_told_apart_on_a_standby() {
    let (client, [primary, standby]) = (Client::of_ipc(), Host::several());
    let pinned = format!("{SHORT_IPC}|init-term-id=7|term-id=7|term-offset=0");
    let record_run = |index| _ = record(&with(&primary.local(), json!({"channel": pinned})), index, 10);
    (0..2).for_each(record_run);
    let consumer = Consumer::after(&one(&primary.local(), "ARCHIVE"), 15);
    client.replicate(&primary, &standby, "");
    record_run(2);
    client.purge(&primary, &format!("--max-size 0 --standby {}", standby.address), &[]);
    consumer.and_rest(&client.many(&[&primary, &standby])).assert_had(&in_order(0..3, 10));
    client.replicate(&primary, &standby, "");
    consumer.and_rest(&client.many(&[&standby])).assert_had(&in_order(0..3, 10));
}

#[test]
fn a_consumer_fails_over_while_replicate_and_purge_are_watching() {
    let (client, [mut primary, standby]) = (Client::of_ipc(), Host::several());
    primary.record(0..1, 10);
    let mut consumer = Consumer::after_all(&client.many(&[&primary]));
    let (file, flags) = (client.save("reader", &consumer), client.flags(&[&primary, &standby]));
    let watchers = [
        format!("replicate {flags} --watch"),
        format!("replicate {} --watch", client.flags(&[&standby, &primary])),
        format!("purge {flags} --max-size 0 --checkpoint {file} --yes --watch --interval-millis 200"),
    ]
    .map(|command| client.start(&command));
    for index in 1..4 {
        primary.record(index..index + 1, 2 * PER_SEGMENT);
        consumer.read_rest(&client.many(&[&primary, &standby]));
        client.save(file, &consumer);
    }
    // A publication is not finished while a copy of it is active, and purge keeps the last frame of one that is not.
    let all = 20 * FRAME + 6 * SEGMENT;
    wait_until("the copies", || standby.bytes() == all - 10 * FRAME);
    standby.await_active(0);
    primary.await_active(0);
    consumer.read_rest(&client.many(&[&primary, &standby]));
    client.save(file, &consumer);
    primary.record(4..5, 10);
    wait_until("the last copy", || standby.bytes() == all);
    wait_until("the purge", || primary.bytes() == 10 * FRAME);
    primary.kill();
    standby.record(5..6, 10);
    let counts = [10, 2 * PER_SEGMENT, 2 * PER_SEGMENT, 2 * PER_SEGMENT, 10, 10];
    consumer.read_rest(&client.many(&[&primary, &standby]));
    consumer.assert_has(&counts);

    primary.start();
    wait_until("the copy back", || primary.bytes() == 20 * FRAME);
    consumer.and_rest(&client.many(&[&primary])).assert_has(&counts);
    for watcher in watchers {
        watcher.interrupt().ok();
    }
    assert_eq!([primary.bytes(), standby.bytes()], [20 * FRAME, all + 10 * FRAME]);
}
