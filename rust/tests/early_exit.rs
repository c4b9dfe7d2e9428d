//! A host that leaves a poll's batch early loses none of it.

mod support;

use aeron_connector::*;
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use support::{Archive, PATIENCE, pair, read, texts};

/// A sink that has sent these, and a source that has handed out only its `SessionJoined`.
fn sent(stream_id: i32, payloads: &[&str]) -> (Sink, Source) {
    let (mut sink, mut source) = pair(stream_id);
    assert!(source.wait(PATIENCE).unwrap());
    assert_eq!(source.poll().unwrap().count(), 1);
    payloads.iter().for_each(|payload| _ = sink.offer(payload.as_bytes()).unwrap());
    (sink, source)
}

fn first(source: &mut Source) -> Vec<u8> {
    source.poll().unwrap().next().expect("an event").payload().to_vec()
}

#[test]
fn the_rest_of_a_batch_comes_with_the_next_poll_however_it_is_left() {
    let (sink, mut source) = sent(1, &["a", "b", "c", "d", "e", "f"]);
    assert_eq!(first(&mut source), b"a");
    assert_eq!(source.poll().unwrap().len(), 5);
    let panicking = AssertUnwindSafe(|| source.poll().unwrap().for_each(|event| assert_ne!(event.payload(), b"b")));
    assert!(catch_unwind(panicking).is_err());
    let mut forgotten = Box::new(source.poll().unwrap());
    assert_eq!(forgotten.next().unwrap().payload(), b"c");
    std::mem::forget(forgotten);

    assert!(source.wait(Duration::ZERO).unwrap());
    assert_eq!(first(&mut source), b"d");
    let mut request = libc::pollfd { fd: source.descriptor().unwrap().as_raw_fd(), events: libc::POLLIN, revents: 0 };
    for expected in [b"e", b"f"] {
        // SAFETY: the pointer is to one pollfd.
        assert_eq!(unsafe { libc::poll(&raw mut request, 1, PATIENCE.as_millis() as i32) }, 1);
        assert_eq!(first(&mut source), expected);
    }
    assert!(!source.wait(Duration::ZERO).unwrap());
    sink.close().unwrap();
}

#[test]
fn what_was_left_does_not_count_as_read() {
    let (mut sink, mut source) = sent(2, &["read", "left"]);
    assert_eq!(first(&mut source), b"read");
    assert!(source.wait(PATIENCE).unwrap());
    assert_eq!(sink.flush(Duration::ZERO).unwrap_err().kind(), ErrorKind::TimedOut);
    drop(source);
    assert_eq!(sink.close().unwrap_err().kind(), ErrorKind::DataLost);
}

#[test]
fn a_token_stays_before_what_was_left() {
    let archive = Archive::start();
    let mut sink = Sink::open(&archive.sink(3)).unwrap();
    assert_eq!(sink.offer_batch(&["a", "b", "c", "d"].map(|payload| (payload, 0))).unwrap(), 4);
    sink.close().unwrap();
    let replay = archive.source(3).mode(Mode::Archive);
    let rest = |token: String| texts(&read(&mut Source::open(&replay.clone().checkpoint(&token)).unwrap(), 9));

    let mut source = Source::open(&replay).unwrap();
    for expected in [b"a", b"b"] {
        let message = std::iter::repeat_with(|| {
            assert!(source.wait(PATIENCE).unwrap());
            first(&mut source)
        });
        assert_eq!({ message }.find(|payload| !payload.is_empty()).unwrap(), expected);
    }
    assert_eq!(rest(source.checkpoint().unwrap()), "c d");
    assert_eq!(rest(source.checkpoint_after(0).unwrap()), "b c d");
    assert_eq!(rest(source.checkpoint_after(3).unwrap()), "c d");
    assert!(source.wait(PATIENCE).unwrap());
    assert_eq!(rest(source.checkpoint().unwrap()), "c d");
    assert_eq!(texts(&read(&mut source, 9)), "c d");
    assert!(!source.wait(Duration::ZERO).unwrap() && source.poll().unwrap().len() == 0);
    assert_eq!(rest(source.checkpoint().unwrap()), "");
}
