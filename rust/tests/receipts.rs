//! Receipts, and a flush that is shared.

mod support;

use aeron_connector::*;
use std::sync::{Barrier, Mutex};
use std::time::Duration;
use support::{Archive, PATIENCE, pair, read};

fn kind(outcome: Result<()>) -> Option<ErrorKind> {
    outcome.err().map(|error| error.kind())
}

#[test]
fn a_receipt_answers_for_its_own_message_for_good() {
    let (mut sink, mut source) = pair(1);
    assert_eq!(sink.receipt(), 0);
    sink.offer(b"read").unwrap();
    let (receipts, delivered) = (sink.receipts(), sink.receipt());
    assert_eq!(kind(sink.await_receipt(delivered, Duration::ZERO)), Some(ErrorKind::TimedOut));
    let waiting = std::thread::spawn(move || receipts.wait(delivered, PATIENCE));
    read(&mut source, 1);
    assert_eq!(source.poll().unwrap().len(), 0);
    sink.offer(b"lost").unwrap();
    waiting.join().unwrap().unwrap();

    let (receipts, lost) = (sink.receipts(), sink.receipt());
    drop(source);
    assert_eq!(kind(sink.await_receipt(lost, PATIENCE)), Some(ErrorKind::DataLost));
    assert_eq!(kind(sink.flush(PATIENCE)), Some(ErrorKind::DataLost));
    sink.close().unwrap();
    assert!(lost > delivered && receipts.last() == lost);
    assert_eq!([delivered, lost].map(|it| kind(receipts.wait(it, PATIENCE))), [None, Some(ErrorKind::DataLost)]);
}

#[test]
fn no_threads_flush_succeeds_when_the_archive_dies_without_its_message() {
    let mut archive = Archive::start();
    let (sink, have_offered) = (Mutex::new(Sink::open(&archive.sink(2)).unwrap()), Barrier::new(11));
    archive.server.pause();
    std::thread::scope(|scope| {
        let offer_and_flush = || {
            let offered = sink.lock().unwrap().offer(b"unrecorded");
            have_offered.wait();
            offered.unwrap();
            kind(sink.lock().unwrap().flush(PATIENCE))
        };
        let threads = [(); 10].map(|()| scope.spawn(offer_and_flush));
        have_offered.wait();
        archive.server.0.kill().unwrap();
        assert_eq!(threads.map(|thread| thread.join().unwrap()), [Some(ErrorKind::DataLost); 10]);
    });
}

#[test]
fn tasks_that_share_threads_are_told_apart() {
    let (mut sink, source) = pair(3);
    for task in 1..=10 {
        sink.set_caller(task);
        sink.offer(b"unread").unwrap();
    }
    drop(source);
    let flushing = std::thread::spawn(move || {
        [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 1].map(|task| {
            sink.set_caller(task);
            kind(sink.flush(PATIENCE))
        })
    });
    let outcomes = flushing.join().unwrap();
    assert_eq!(outcomes.split_at(10), (&[Some(ErrorKind::DataLost); 10][..], &[None][..]));
}
