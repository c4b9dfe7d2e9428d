//! Two publishers that ran at the same time.

use crate::fixture::*;

#[test]
fn a_recording_and_position_skips_nothing_of_an_overlapping_recording_in_silence() {
    let stream = SHARED.stream(SHORT_IPC);
    let config = one(&stream, "ARCHIVE");
    let [mut first, mut second] = Publisher::several(&stream);
    first.send(100);
    second.send(100);
    let consumer = Consumer::after(&config, 150);
    first.send(100);
    drop((first, second));
    Operator::of(&stream).await_stopped();

    consumer.and_rest(&config).assert_has(&[200, 100]);
    let unread = [&in_order(0..1, 200)[100..], &in_order(1..2, 100)[50..]].concat();
    assert_not_silently_wrong(&with(&config, consumer.seen.last().unwrap().checkpoint()), &unread);
}

#[test]
fn the_latest_of_two_that_ran_at_once_is_not_read_alone_in_silence() {
    let (client, [primary, standby]) = (Client::of_ipc(), Host::several());
    primary.record(0..1, 10);
    let [mut first, mut second] = [1, 2].map(|index| Publisher::new(&primary.local(), index));
    for _ in 0..2 {
        first.send(5);
        second.send(5);
    }
    drop(first);
    close(second, &[&primary]);
    client.replicate(&primary, &standby, "");

    for host in [&primary, &standby] {
        let latest = with(&host.local(), json!({"mode": "ARCHIVE"}));
        assert_whole(&replay(&with(&latest, json!({"publishers": "MANY"}))), &[0, 10, 10]);
        let seen = replay(&latest);
        assert_eq!((numbers(&seen), gaps(&seen)), (in_order(2..3, 10), 1));
        let sub = format!(
            "sub --aeron-directory-name {} --stream-id 1001 --mode archive --binary",
            host.site.directory().display()
        );
        assert_eq!(client.run(&format!("{sub} --publishers many")).exits(0).bytes.len(), 20 * 36);
        assert_eq!(client.run(&sub).exits(3).bytes.len(), 10 * 36);
    }
    // A publisher that ran alone is the latest with no GAP.
    primary.record(3..4, 10);
    Consumer::after_all(&with(&primary.local(), json!({"mode": "ARCHIVE"}))).assert_had(&in_order(3..4, 10));
}

#[test]
fn a_killed_publisher_that_the_driver_has_yet_to_drop_is_no_overlap() {
    let (client, [host]) = (Client::of_ipc(), Host::several());
    let stream =
        format!("--aeron-directory-name {} --channel '{SHORT_IPC}' --stream-id 1001", host.site.directory().display());
    let mut killed = client.start(&format!("pub {stream} --record"));
    killed.type_in("before\n");
    wait_until("the message", || host.bytes() > 0);
    drop(killed);
    start_script(&client.site, &format!("echo after | aconn pub {stream} --record")).end().ok();
    for _ in 0..2 {
        assert_eq!(client.run(&format!("sub {stream} --mode archive")).ok(), "after\n");
        host.await_active(0);
    }
}

#[test]
fn a_position_in_a_purged_recording_still_tells_of_the_publisher_beside_it() {
    let (client, [host]) = (Client::of_ipc(), Host::several());
    let mut long = Publisher::new(&host.local(), 0);
    long.send(5);
    Publisher::new(&host.local(), 1).send(1);
    host.await_active(1);
    let config = one(&host.local(), "ARCHIVE");
    let last = replay(&config).into_iter().rfind(Seen::is_message).unwrap();
    assert_eq!(last.number(), PER_PUBLISHER);

    wait_until("the short recording to go", || {
        client.run(&format!("purge {} --max-age 0s --yes", client.flags(&[&host]))).exits(0);
        host.holdings().values().flatten().filter(|held| !held.is_empty()).count() == 1
    });
    long.send(5);
    let seen = replay(&with(&config, last.checkpoint()));
    assert_eq!((numbers(&seen), gaps(&seen)), (vec![], 1));
}
