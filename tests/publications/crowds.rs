//! More publishers than a token can name.

use crate::fixture::*;
use support::allocations::ALLOCATIONS;

/// Has publishers send one message each, several at a time, since each waits for its recording to begin.
fn come_and_go(host: &Host, publishers: std::ops::Range<u64>) {
    let stream = host.local();
    for first in publishers.step_by(10) {
        std::thread::scope(|scope| {
            for index in first..first + 10 {
                let stream = &stream;
                scope.spawn(move || Publisher::new(stream, index).send(1));
            }
        });
        host.await_active(0);
    }
}

#[test]
fn a_token_of_32_publishers_at_once_is_small_and_allocates_nothing_however_many_have_gone() {
    const GONE: u64 = 300;
    let mut host = Host::stopped();
    host.arguments = "-Daeron.archive.max.concurrent.recordings=40".to_owned();
    host.start();
    come_and_go(&host, 0..GONE);
    let mut publishers = Vec::from_iter((GONE..GONE + 32).map(|index| Publisher::new(&host.local(), index)));
    publishers.iter_mut().for_each(|publisher| publisher.send(3));

    let (mut consumer, mut text) = (Consumer::default(), [0; ACONN_CHECKPOINT_MAX]);
    consumer.run(&many(&host.local(), "CATCH_UP"), |source| {
        let mut seen = Vec::new();
        while messages(&seen).count() < GONE as usize + 3 * 32 {
            let (batch, before) = (next_batch(source, 16), ALLOCATIONS.get());
            let longest = (0..=batch.len() as u32).map(|done| write_token(source, done, &mut text).unwrap()).max();
            assert_eq!(ALLOCATIONS.get(), before, "a token allocated");
            assert!(longest < Some(4096), "a token has {longest:?} bytes");
            seen.extend(batch);
        }
        seen
    });
    publishers.iter_mut().for_each(|publisher| publisher.send(1));
    consumer.and_rest(&many(&host.local(), "ARCHIVE")).assert_has(&[vec![1; GONE as usize], vec![4; 32]].concat());
}

#[test]
fn publishers_that_a_token_no_longer_names_are_neither_repeated_nor_lost() {
    let (client, [mut primary, standby]) = (Client::of_ipc(), Host::several());
    // Only the standby has the oldest, and the consumer has never seen that Archive.
    standby.record(0..1, 1);
    come_and_go(&primary, 1..61);
    let early = Consumer::after_all(&client.many(&[&primary]));
    client.replicate(&primary, &standby, "");
    come_and_go(&primary, 61..181);
    let consumer = early.and_rest(&client.many(&[&primary]));
    consumer.and_rest(&client.many(&[&primary, &standby])).assert_has(&[1; 181]);

    client.replicate(&primary, &standby, "");
    consumer.and_rest(&client.many(&[&standby])).assert_has(&[1; 181]);
    client.purge(&primary, "--max-size 0", &[&consumer]);
    assert_eq!(primary.bytes(), 0);
    primary.restart();
    primary.record(181..182, 1);
    assert_fails(&early.resuming(&client.many(&[&primary])), Status::NoRecording, &[]);
    early.and_rest(&client.many(&[&primary, &standby])).assert_has(&[1; 182]);
    client.replicate(&standby, &primary, "");
    assert_eq!(primary.bytes(), 2 * FRAME);
    consumer.and_rest(&client.many(&[&primary])).assert_has(&[1; 182]);
}
