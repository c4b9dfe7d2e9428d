//! `aconn purge` removes whole recordings while a consumer is stopped.

use crate::fixture::*;

#[test]
fn a_consumer_learns_of_whole_recordings_that_it_had_not_read() {
    let (client, [mut host, standby]) = (Client::of_ipc(), Host::several());
    let configs = [one(&host.local(), "ARCHIVE"), many(&host.local(), "ARCHIVE"), client.many(&[&host])];
    host.record(0..1, 10);
    let behind = configs.each_ref().map(Consumer::after_all);
    let sub = |host: &Host, more: &str| {
        client.run(&format!(
            "sub {} --mode archive --binary --recordings all --checkpoint file {more}",
            client.flags(&[host])
        ))
    };
    sub(&host, "").ok();
    host.record(1..3, 10);
    let ahead = configs.each_ref().map(Consumer::after_all);
    host.record(3..4, 10);
    client.purge(&host, "--max-size 0", &ahead.each_ref());
    assert_eq!(host.bytes(), 10 * FRAME);
    client.run(&format!("checkpoint file --archives {}", host.address)).exits(5);

    // The trace is in the catalogue, so it outlasts a restart and goes to a standby.
    host.restart();
    client.replicate(&host, &standby, "");
    let on_standby = client.many(&[&standby]);
    for (index, config) in configs.iter().enumerate().chain([(2, &on_standby)]) {
        assert_fails(&behind[index].resuming(config), Status::NoRecording, &[]);
        let mut skipper = behind[index].clone();
        assert_eq!(skipper.read_rest(&skipping(config)), in_order(3..4, 10));
        let lost: i64 = of_kind(&skipper.seen, ACONN_EVENT_GAP).iter().map(|gap| gap.value).sum();
        assert_eq!(lost, 20 * FRAME);
        // It has been told, so its next run is not.
        assert_eq!(skipper.read_rest(config), [0; 0]);
        ahead[index].and_rest(config).assert_had(&in_order(0..4, 10));
        Consumer::after_all(config).assert_had(&in_order(3..4, 10));
    }
    assert_eq!(sub(&host, "").exits(5).stdout, "");
    assert_eq!(sub(&host, "--skip-missing").exits(3).bytes.len(), 10 * 36);
    assert_eq!(sub(&host, "").ok(), "");
}

#[test]
fn it_learns_of_them_though_nothing_is_left_and_many_purges_follow() {
    let (client, [host]) = (Client::of_ipc(), Host::several());
    let config = many(&host.local(), "ARCHIVE");
    host.record(0..1, 10);
    let behind = Consumer::after_all(&config);
    let mut ahead = behind.clone();
    for index in 1..6 {
        host.record(index..index + 1, 10);
        ahead.read_rest(&config);
        client.purge(&host, "--max-size 0", &[&ahead]);
        assert_eq!(host.bytes(), 0);
        assert_fails(&behind.resuming(&config), Status::NoRecording, &[]);
    }
    host.record(6..7, 10);
    ahead.and_rest(&config).assert_had(&in_order(0..7, 10));
    let skipper = behind.and_rest(&skipping(&config));
    assert!(gaps(&skipper.seen) > 0 && numbers(&skipper.seen)[10..] == in_order(6..7, 10));
}

#[test]
fn a_recording_and_position_does_not_pass_a_removed_recording_in_silence() {
    let (client, [host]) = (Client::of_ipc(), Host::several());
    let config = one(&host.local(), "ARCHIVE");
    host.record(0..1, 10);
    let plain = with(&config, Consumer::after(&config, 10).seen.last().unwrap().checkpoint());
    host.record(1..3, 10);
    let ahead = Consumer::after_all(&config);
    host.record(3..4, 10);
    client.purge(&host, "--max-size 0", &[&ahead]);
    assert_fails(&plain, Status::NoRecording, &[]);
    let seen = replay(&skipping(&plain));
    assert!(gaps(&seen) > 0 && numbers(&seen) == in_order(3..4, 10), "{:?}", notices(&seen));
}

#[test]
fn what_one_archive_has_purged_is_no_loss_while_another_holds_it() {
    let (client, [primary, mut standby]) = (Client::of_ipc(), Host::several());
    primary.record(0..1, 10);
    let consumer = Consumer::after_all(&client.many(&[&primary]));
    primary.record(1..3, 10);
    client.replicate(&primary, &standby, "");
    primary.record(3..4, 10);
    client.purge(&primary, &format!("--max-size 0 --standby {}", standby.address), &[]);
    assert_eq!(primary.bytes(), 10 * FRAME);
    assert_fails(&consumer.resuming(&client.many(&[&primary])), Status::NoRecording, &[]);
    consumer.and_rest(&client.many(&[&primary, &standby])).assert_had(&in_order(0..4, 10));

    // Nor is it one while the other is silent.
    standby.stop();
    let (mut waiting, config) = (consumer, many(&client.stream(&[&primary, &standby]), "CATCH_UP"));
    waiting.run(&config, |source| {
        standby.start();
        read_messages(source, 30)
    });
    waiting.assert_has(&[10; 4]);
}

#[test]
fn a_limit_on_size_takes_the_oldest_first_though_they_were_copied_in_last() {
    let (client, [host, standby]) = (Client::of_ipc(), Host::several());
    let config = many(&host.local(), "ARCHIVE");
    let cut_down_to = |segments: i64| {
        client.purge(&host, &format!("--max-size {}B", segments * SEGMENT), &[]);
        numbers(&Consumer::after_all(&config).seen)
    };
    standby.record(0..1, 2 * PER_SEGMENT);
    host.record(1..2, 2 * PER_SEGMENT);
    client.replicate(&host, &standby, "");
    let (later, segment) = (in_order(1..2, 2 * PER_SEGMENT), PER_SEGMENT as usize);
    assert_eq!(cut_down_to(1), later[segment..]);

    // The earlier publication, and the beginning of the later one, come back with the latest stop times.
    client.replicate(&standby, &host, "--again");
    assert_eq!(host.bytes(), 4 * SEGMENT);
    assert_eq!(cut_down_to(2), later);
    assert_eq!(cut_down_to(1), later[segment..]);
}
