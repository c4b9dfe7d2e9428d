//! An Archive that is restored from a backup, wiped or replaced.

use crate::fixture::*;

#[test]
fn checkpoints_from_before_a_restore_skip_nothing_that_is_recorded_after_it() {
    let [mut host] = Host::several();
    let config = one(&host.local(), "ARCHIVE");
    host.record(0..1, 100);
    host.back_up();
    let older = Consumer::after(&config, 50);
    host.record(1..2, 100);
    let (within, beyond) = (Consumer::after(&config, 150), Consumer::after_all(&config));
    let mut plain = vec![within.seen.last().unwrap().checkpoint()];

    // The second restore must not give out the ids of the first.
    for index in [2, 4] {
        host.restore();
        host.record(index..index + 2, 100);
        let new = in_order(index..index + 2, 100);
        for checkpoint in &plain {
            assert_not_silently_wrong(&with(&config, checkpoint.clone()), &new);
        }
        assert_not_silently_wrong(&within.resuming(&config), &new);
        let skipper = within.and_rest(&skipping(&config));
        assert_eq!(numbers(&skipper.seen)[150..], new);
        assert_eq!(beyond.clone().read_rest(&config), new);
        older.and_rest(&config).assert_had(&[in_order(0..1, 100), new].concat());
        plain.push(Consumer::after(&config, 150).seen.last().unwrap().checkpoint());
    }
}

#[test]
fn one_of_two_archives_is_wiped_and_filled_again() {
    let (client, [a, mut b]) = (Client::of_multi_destination(), Host::several());
    client.shorts(&[&a, &b], 0..20);
    let consumer = Consumer::after_all(&client.many(&[&b, &a]));
    let mut running = consumer.clone();
    running.run(&many(&client.stream(&[&b, &a]), "CATCH_UP"), |source| {
        b.wipe();
        // These take ids that the token has passed.
        client.shorts(&[&b], 20..23);
        client.shorts(&[&a, &b], 23..25);
        read_messages(source, 5)
    });
    consumer.and_rest(&client.many(&[&b, &a])).assert_has(&[1; 25]);

    // And now old publishers take ids that it has not.
    client.replicate(&a, &b, "");
    for consumer in [&consumer, &running] {
        for hosts in [&[&b, &a][..], &[&b]] {
            consumer.and_rest(&client.many(hosts)).assert_has(&[1; 25]);
        }
    }
    client.purge(&b, "--max-size 0", &[&consumer]);
    assert_eq!(b.bytes(), 5 * FRAME);
    consumer.and_rest(&client.many(&[&b])).assert_has(&[1; 25]);
}

#[test]
fn a_restore_of_what_was_purged_since_repeats_nothing() {
    let (client, [mut host]) = (Client::of_ipc(), Host::several());
    let config = many(&host.local(), "ARCHIVE");
    host.record(0..20, 2);
    host.back_up();
    let mut consumer = Consumer::after_all(&config);
    client.purge(&host, "--max-size 0", &[&consumer]);
    host.record(20..22, 2);
    consumer.read_rest(&config);
    host.restore();
    host.record(22..24, 2);
    consumer.and_rest(&config).assert_had(&in_order(0..24, 2));
}

#[test]
fn a_token_of_another_archive_is_refused_until_the_operator_rebases_it() {
    let (client, [mut host]) = (Client::of_ipc(), Host::several());
    let config = many(&host.local(), "ARCHIVE");
    host.record(0..3, 10);
    let consumer = Consumer::after(&config, 25);
    host.wipe();
    host.record(3..6, 10);
    assert_fails(&consumer.resuming(&config), Status::BadCheckpoint, &[]);
    let (file, flags) = (client.save("token", &consumer), format!("--archives {}", host.address));
    client.run(&format!("purge {flags} --max-size 0 --checkpoint {file} --yes")).exits(5);
    assert_eq!(host.bytes(), 30 * FRAME);

    let [repeating, skipping] = ["repeat", "gap"].map(|choice| {
        client.run(&format!("checkpoint {} {flags} --rebase {choice}", client.save(choice, &consumer))).ok();
        Consumer { token: fs::read_to_string(client.site.file(choice)).ok(), seen: vec![] }
    });
    host.record(6..7, 10);
    assert_eq!(numbers(&repeating.and_rest(&config).seen), in_order(3..7, 10));
    let seen = skipping.and_rest(&config).seen;
    assert_eq!((numbers(&seen), gaps(&seen)), (in_order(6..7, 10), 1));
}
