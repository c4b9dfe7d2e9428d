//! Two Archives record one stream, and are restarted or fall silent.

use crate::fixture::*;

#[test]
fn a_token_from_within_a_long_publisher_outlasts_a_rolling_restart_and_a_purge() {
    let (client, [mut a, mut b]) = (Client::of_multi_destination(), Host::several());
    let mut long = client.long(&[&a, &b], 0);
    long.send(20_000);
    client.rolling_restart([&mut a, &mut b]);
    long.send(10_000);
    client.shorts(&[&a, &b], 1..21);
    close(long, &[&a, &b]);
    assert_eq!([a.holdings().len(), b.holdings().len()], [21, 21]);

    let (mut consumer, mut shorts) = (Consumer::default(), 0);
    let read = consumer.run(&client.many(&[&a, &b]), |source| {
        read_until(source, |seen| {
            match seen.is_message().then(|| seen.number()) {
                Some(PER_PUBLISHER..) => shorts += 1,
                // It is slow enough for the short publishers to overtake the long one.
                Some(number @ 3000..) => std::thread::sleep(Duration::from_millis(number / 2000)),
                _ => {}
            }
            shorts == 20
        })
    });
    assert!(read.len() < 20_000, "the token is not from before the restart");
    std::thread::sleep(Duration::from_millis(1100));
    for host in [&a, &b] {
        client.purge(host, "--max-age 1s", &[&consumer]);
    }
    for hosts in [&[&a, &b][..], &[&a], &[&b]] {
        consumer.and_rest(&client.many(hosts)).assert_has(&long_and_shorts(30_000, 20));
    }
}

#[test]
fn what_was_read_does_not_return_with_an_archive_that_was_down_at_the_restart() {
    let (client, [mut a], mut b) = (Client::of_multi_destination(), Host::several(), Host::stopped());
    let mut long = client.long(&[&a, &b], 0);
    long.send(170);
    client.shorts(&[&a], 1..31);
    b.start();
    client.await_sink_recorded_by(1);
    long.send(100);
    let mut consumer = Consumer::after_all(&client.many(&[&a, &b]));
    consumer.assert_has(&long_and_shorts(270, 30));

    a.stop();
    let mut while_down = None;
    consumer.run(&many(&client.stream(&[&a, &b]), "CATCH_UP"), |source| {
        long.send(10);
        let mut seen = read_messages(source, 10);
        while_down = Some(token(source, ALL));
        a.start();
        a.await_active(1);
        // Only the first Archive has this one, so the source has then listed that Archive.
        client.shorts(&[&a], 31..32);
        seen.extend(read_to_publisher(source, 31));
        seen
    });
    close(long, &[&a, &b]);
    consumer.and_rest(&client.many(&[&a, &b])).assert_has(&long_and_shorts(280, 31));
    assert_eq!(Consumer { token: while_down, seen: vec![] }.read_rest(&client.many(&[&b, &a])), in_order(31..32, 1));
}

#[test]
fn a_token_that_has_read_everything_holds_nothing_back_after_a_rolling_restart() {
    const LIMIT: i64 = 1 << 20;
    let (client, [mut a, mut b]) = (Client::of_multi_destination(), Host::several());
    let mut long = client.long(&[&a, &b], 0);
    long.send(20_000);
    client.rolling_restart([&mut a, &mut b]);
    long.send(20_000);
    for host in [&a, &b] {
        wait_until("each to have it all", || host.bytes() == 40_000 * FRAME);
    }
    let mut consumer = Consumer::after_all(&client.many(&[&a, &b]));
    for hosts in [&[&a, &b][..], &[&a], &[&b]] {
        assert_eq!(client.behind_bytes(hosts, &consumer), 0);
    }
    for host in [&a, &b] {
        client.purge(host, "--max-size 1M", &[&consumer]);
        assert!((LIMIT - 2 * SEGMENT..=LIMIT).contains(&host.bytes()), "{:?}", host.holdings());
    }

    long.send(5);
    close(long, &[&a, &b]);
    assert_eq!(client.behind_bytes(&[&a, &b], &consumer), 5 * FRAME);
    consumer.read_rest(&client.many(&[&a, &b]));
    consumer.assert_has(&[40_005]);
    for host in [&a, &b] {
        client.purge(host, "--max-size 0", &[&consumer]);
        assert_eq!(host.bytes(), 0);
    }
    client.shorts(&[&a, &b], 1..3);
    consumer.and_rest(&client.many(&[&b, &a])).assert_has(&[40_005, 1, 1]);
}

#[test]
fn a_publisher_that_only_a_silent_archive_holds_comes_late() {
    let (client, [mut a, b]) = (Client::of_multi_destination(), Host::several());
    client.shorts(&[&a], 0..1);
    a.stop();
    client.shorts(&[&b], 1..18);
    let stopped = Consumer::after_all(&client.many(&[&a, &b]));
    assert_eq!(numbers(&stopped.seen).len(), 17);
    let mut running = Consumer::default();
    running.run(&many(&client.stream(&[&a, &b]), "CATCH_UP"), |source| {
        let mut seen = read_messages(source, 17);
        a.start();
        seen.extend(read_to_publisher(source, 0));
        seen
    });

    assert_eq!(client.behind_bytes(&[&a, &b], &stopped), FRAME);
    // The first Archive has nothing that this token names, so by itself it cannot be told from a wrong Archive.
    let checkpoint = client.save("stopped", &stopped);
    client.run(&format!("purge {} --max-size 0 --yes --checkpoint {checkpoint}", client.flags(&[&a]))).exits(5);
    client.purge(&b, "--max-size 0", &[&stopped, &running]);
    assert_eq!([a.bytes(), b.bytes()], [FRAME, 0]);
    for consumer in [stopped, running] {
        consumer.and_rest(&client.many(&[&a, &b])).assert_has(&[1; 18]);
    }
}

#[test]
fn replicating_each_way_fills_the_holes_of_both() {
    const PART: u64 = 2 * PER_SEGMENT + 100;
    let (client, mut hosts) = (Client::of_multi_destination(), Host::several::<2>());
    let mut long = client.long(&hosts.each_ref(), 0);
    long.send(PART);
    for (index, host) in hosts.iter_mut().enumerate() {
        host.stop();
        long.send(PART);
        host.start();
        client.await_sink_recorded_by(index);
        long.send(PART);
    }
    let [a, b] = &hosts;
    close(long, &[a, b]);
    let (all, consumer) = (5 * PART as i64 * FRAME, Consumer::after(&client.many(&[a, b]), PART as usize + 50));
    assert!(a.bytes() < all && b.bytes() < all);
    // What only the first holds is in the middle of the publication, and the second holds bytes on both sides of it.
    let dry = client.run(&format!("purge {} --standby {} --max-size 0", client.flags(&[a]), b.address)).ok();
    assert_mentions(&dry, &["does not hold"]);

    client.replicate(a, b, "");
    client.replicate(b, a, "");
    let catalogues = hosts.each_ref().map(|host| host.operator().recordings());
    for host in [a, b] {
        assert_eq!(host.bytes(), all, "{:?}", host.holdings());
        for config in [client.many(&[host]), one(&client.stream(&[host]), "ARCHIVE")] {
            Consumer::after_all(&config).assert_has(&[5 * PART]);
        }
        consumer.and_rest(&client.many(&[host])).assert_has(&[5 * PART]);
        let latest = with(&client.stream(&[host]), json!({"mode": "ARCHIVE"}));
        Consumer::after_all(&latest).assert_has(&[5 * PART]);
    }
    client.replicate(a, b, "");
    client.replicate(b, a, "");
    assert_eq!(hosts.each_ref().map(|host| host.operator().recordings()), catalogues);
    client.purge(a, &format!("--max-size 0 --standby {}", b.address), &[]);
    assert_eq!(a.bytes(), 0);
    consumer.and_rest(&client.many(&[a, b])).assert_has(&[5 * PART]);
}

#[test]
fn a_start_that_is_copied_in_is_read_and_does_not_hide_the_active_recording_from_a_sink() {
    let (client, [a], mut b) = (Client::of_multi_destination(), Host::several(), Host::stopped());
    let shared = |hosts: &[&Host]| with(&client.stream(hosts), json!({"exclusivePublication": false}));
    let mut first = Publisher::new(&shared(&[&a, &b]), 0);
    first.send(170);
    b.start();
    client.await_sink_recorded_by(1);
    let mut consumer = Consumer::after_all(&client.many(&[&b]));
    consumer.assert_had(&[]);

    client.replicate(&a, &b, "");
    assert_eq!(consumer.read_rest(&client.many(&[&b])), in_order(0..1, 170));
    Publisher::new(&with(&shared(&[&a, &b]), json!({"minArchives": 2})), 1).send(1);
    assert_eq!(consumer.read_rest(&client.many(&[&b])), in_order(1..2, 1));
}
