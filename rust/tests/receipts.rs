//! Receipts, and a flush that is shared.

mod support;

use aeron_connector::*;
use std::time::Duration;
use support::{PATIENCE, pair, read};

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
