//! Two lives of a producer that have both recorded a value.

use crate::fixture::*;
use std::ops::RangeInclusive;

fn life(host: &Host) -> Sink {
    recorder(&with(&host.local(), json!({"producerId": "engine"})))
}

/// A message's number is its value.
#[track_caller]
fn offer(sink: &mut Sink, values: RangeInclusive<u64>) {
    values.for_each(|value| _ = sink.offer_value(&numbered(value, 32), value as i64).unwrap());
    assert_eq!(sink.flush(PATIENCE), Ok(()));
}

/// A new life offers all from 1 to `last`, and ends. Gives its resume value.
#[track_caller]
fn run_life(host: &Host, last: u64) -> u64 {
    let mut sink = life(host);
    offer(&mut sink, 1..=last);
    let repeats = sink.metrics().repeat_count;
    drop(sink);
    host.await_active(0);
    repeats
}

fn up_to(last: u64) -> Vec<u64> {
    (1..=last).collect()
}

/// The primary records 150 values and dies when the standby has 100. Gives consumers that had read 90, 120 and 150.
fn fail_over(client: &Client, primary: &mut Host, standby: &Host) -> [Consumer; 3] {
    let mut first = life(primary);
    offer(&mut first, 1..=100);
    client.replicate(primary, standby, "");
    offer(&mut first, 101..=150);
    let consumers = [90, 120, 150].map(|count| Consumer::after(&one(&primary.local(), "ARCHIVE"), count));
    drop(first);
    primary.kill();
    consumers
}

#[test]
fn after_a_failover_each_value_comes_once_from_either_archive_or_both() {
    let (client, [mut primary, standby]) = (Client::of_ipc(), Host::several());
    let mut consumers = Vec::from(fail_over(&client, &mut primary, &standby));
    assert_eq!(run_life(&standby, 200), 100);
    for consumer in &consumers {
        consumer.and_rest(&one(&standby.local(), "ARCHIVE")).assert_had(&up_to(200));
    }
    consumers.extend([120, 170, 200].map(|count| Consumer::after(&client.many(&[&standby]), count)));
    let mut running = source(&many(&client.stream(&[&primary, &standby]), "CATCH_UP"));
    let mut seen = read_messages(&mut running, 200);

    primary.start();
    Consumer::after_all(&client.many(&[&primary, &standby])).assert_had(&up_to(200));
    client.replicate(&primary, &standby, "");
    client.replicate(&standby, &primary, "");
    let both = client.stream(&[&primary, &standby]);
    for stream in [&primary.local(), &standby.local(), &both] {
        for config in [one(stream, "ARCHIVE"), many(stream, "ARCHIVE")] {
            Consumer::after_all(&config).assert_had(&up_to(200));
        }
        for consumer in &consumers {
            consumer.and_rest(&many(stream, "ARCHIVE")).assert_had(&up_to(200));
        }
        let range = with(&one(stream, "ARCHIVE"), json!({"from": 120, "until": 181}));
        Consumer::after_all(&range).assert_had(&Vec::from_iter(120..=180));
    }
    let of_one = one(&primary.local(), "ARCHIVE");
    for count in [120, 150, 170] {
        let consumer = Consumer::after(&of_one, count);
        consumer.and_rest(&of_one).assert_had(&up_to(200));
        assert_not_silently_wrong(&with(&of_one, consumer.seen.last().unwrap().checkpoint()), &up_to(200)[count..]);
    }

    // It fails back, after a purge of all that a consumer has read.
    let finished = Consumer::after_all(&many(&both, "ARCHIVE"));
    assert_eq!(client.behind_bytes(&[&primary, &standby], &finished), 0);
    client.purge(&primary, "--max-size 0", &[&finished]);
    assert_eq!(run_life(&primary, 210), 200);
    finished.and_rest(&many(&primary.local(), "ARCHIVE")).assert_had(&up_to(210));
    seen.extend(read_messages(&mut running, 10));
    Consumer { token: None, seen }.assert_had(&up_to(210));
}

#[test]
fn a_later_life_that_ended_below_an_earlier_one_repeats_nothing() {
    let (client, [mut primary, standby]) = (Client::of_ipc(), Host::several());
    let consumers = fail_over(&client, &mut primary, &standby);
    assert_eq!(run_life(&standby, 130), 100);
    let on_standby = Consumer::after_all(&client.many(&[&standby]));
    primary.start();
    client.replicate(&standby, &primary, "");
    Consumer::after_all(&one(&primary.local(), "ARCHIVE")).assert_had(&up_to(150));
    on_standby.and_rest(&client.many(&[&primary])).assert_had(&up_to(150));

    assert!([130, 150].contains(&run_life(&primary, 160)));
    for consumer in consumers.iter().chain([&on_standby, &Consumer::default()]) {
        consumer.and_rest(&client.many(&[&standby, &primary])).assert_had(&up_to(160));
    }
}

#[test]
fn values_that_a_restore_lost_and_a_new_life_recorded_again_come_once() {
    let [mut host] = Host::several();
    let config = one(&host.local(), "ARCHIVE");
    run_life(&host, 100);
    host.back_up();
    run_life(&host, 150);
    let consumer = Consumer::after_all(&config);
    host.restore();
    assert_eq!(run_life(&host, 200), 100);
    consumer.and_rest(&config).assert_had(&up_to(200));
}

#[test]
fn a_position_in_another_publisher_repeats_no_value_and_misses_no_life() {
    let (client, [host, standby]) = (Client::of_ipc(), Host::several());
    let config = one(&host.local(), "ARCHIVE");
    let mut first = life(&host);
    offer(&mut first, 1..=100);
    client.replicate(&host, &standby, "");
    offer(&mut first, 101..=150);
    drop(first);
    host.await_active(0);
    host.record(1..2, 2);
    let position = with(&config, read_messages(&mut source(&config), 152).last().unwrap().checkpoint());
    assert_eq!(run_life(&standby, 200), 100);
    client.replicate(&standby, &host, "");
    Consumer::after_all(&position).assert_had(&Vec::from_iter(151..=200));

    let copy = host.operator().recordings().pop().unwrap();
    assert_eq!(run_life(&host, 210), 200);
    host.operator().purge(copy.id);
    assert_fails(&position, Status::NoRecording, &["after 150 up to 200"]);
    let seen = replay(&skipping(&position));
    assert_eq!((gaps(&seen), numbers(&seen)), (1, Vec::from_iter(201..=210)));
}
