//! No clock decides what has been read.

use crate::fixture::*;

/// The variable that puts a process on `site` a minute ahead.
fn clock_ahead(site: &Site) -> String {
    let source = root().join("tests/archive_command/clock_ahead.c");
    start_script(site, &format!("cc -shared -fPIC -o ahead.so {}; touch ahead", source.display())).end().ok();
    format!("LD_PRELOAD={}", site.file("ahead.so").display())
}

fn host_ahead() -> Host {
    let mut host = Host::stopped();
    host.environment = clock_ahead(&host.site);
    host.start();
    host
}

#[test]
fn publishers_are_neither_skipped_nor_purged_for_an_archive_whose_clock_is_ahead() {
    let (client, [a], b) = (Client::of_multi_destination(), Host::several(), host_ahead());
    client.shorts(&[&a, &b], 0..18);
    let consumers = [&[&a, &b][..], &[&b, &a], &[&b], &[&a]].map(|hosts| Consumer::after_all(&client.many(hosts)));
    client.shorts(&[&a, &b], 18..21);
    client.shorts(&[&a], 21..23);
    for consumer in &consumers {
        assert_eq!(client.behind_bytes(&[&a, &b], consumer), 5 * FRAME);
        consumer.and_rest(&client.many(&[&b, &a])).assert_has(&[1; 23]);
    }
    for host in [&a, &b] {
        client.purge(host, "--max-size 0", &consumers.each_ref());
    }
    assert_eq!(a.bytes(), 5 * FRAME);
    for consumer in &consumers {
        consumer.and_rest(&client.many(&[&a, &b])).assert_has(&[1; 23]);
        consumer.and_rest(&client.many(&[&a])).assert_has(&[1; 23]);
    }
}

#[test]
fn a_clock_that_is_set_back_changes_neither_the_order_nor_what_is_unread() {
    let (client, mut primary, [standby]) = (Client::of_multi_destination(), host_ahead(), Host::several());
    client.shorts(&[&primary], 0..20);
    let consumer = Consumer::after_all(&client.many(&[&primary]));
    primary.environment.clear();
    primary.restart();
    for index in 20..23 {
        client.shorts(&[&primary], index..index + 1);
    }
    client.replicate(&primary, &standby, "");
    for host in [&primary, &standby] {
        assert_eq!(consumer.clone().read_rest(&client.many(&[host])), in_order(20..23, 1));
        Consumer::after_all(&one(&client.stream(&[host]), "ARCHIVE")).assert_had(&in_order(0..23, 1));
        Consumer::after_all(&with(&client.stream(&[host]), json!({"mode": "ARCHIVE"})))
            .assert_had(&in_order(22..23, 1));
    }
}

#[test]
fn a_publisher_whose_clock_is_ahead_hides_no_later_one() {
    let (client, [host]) = (Client::of_multi_destination(), Host::several());
    let (ahead, flags) = (clock_ahead(&client.site), client.flags(&[&host]));
    let publish = |environment: &str, text: &str| {
        let own_driver = "--launch-embedded-driver --aeron-directory-name own --close-timeout-millis 60000";
        start_script(&client.site, &format!("echo {text} | {environment} aconn pub {flags} --record {own_driver}"))
            .end()
            .ok();
        host.await_active(0);
    };
    let read = |more: &str| client.run(&format!("sub {flags} --mode archive {more}")).ok();
    publish(&ahead, "early");
    assert_eq!(read("--publishers many --checkpoint reader"), "early\n");
    publish("", "late");
    assert_eq!(read("--publishers many --checkpoint reader"), "late\n");
    assert_eq!([read("--recordings all"), read("")], ["early\nlate\n", "late\n"]);
}
