//! Receipts, and flushes on a sink that several callers share.

use aconn_base::ids::Receipt;
use std::sync::{Barrier, Mutex};
use support::streams::*;
use support::*;

fn outcome(sink: &Sink, receipt: Receipt, timeout: Duration) -> Result<(), Status> {
    sink.receipts().wait(receipt, timeout).map_err(|error| error.status)
}

fn send_one(sink: &mut Sink) -> Receipt {
    send_short(sink, 0..1);
    sink.receipt()
}

/// Sends a message whose only reader leaves without reading it.
fn send_in_vain(sink: &mut Sink, stream: &Value) -> Receipt {
    let reader = source(stream);
    sink.await_connected(PATIENCE).unwrap();
    let receipt = send_one(sink);
    drop(reader);
    assert_eq!(outcome(sink, receipt, PATIENCE), Err(Status::DataLost));
    wait_until("the reader to be gone", || sink.await_connected(Duration::ZERO).is_err());
    receipt
}

/// Sends a message that is read. The reader has left by the time that this returns.
fn send_and_read(sink: &mut Sink, stream: &Value) -> Receipt {
    let mut reader = source(stream);
    sink.await_connected(PATIENCE).unwrap();
    let position = sink.offer(b"read").unwrap();
    read_until(&mut reader, |seen| seen.is_message() && seen.position == position.0);
    poll(&mut reader, 0).unwrap();
    assert_eq!(outcome(sink, sink.receipt(), PATIENCE), Ok(()));
    drop(reader);
    wait_until("the reader to be gone", || sink.await_connected(Duration::ZERO).is_err());
    sink.receipt()
}

#[test]
fn each_thread_whose_message_a_dead_archive_lacks_is_told() {
    let site = Site::new();
    let _driver = site.c_driver(json!({"clientLivenessMillis": 4000}));
    let archive = site.archive(&["--attach"]);
    let mut recording = sink(&with(&site.external(), json!({"record": true})));
    let recorded = send_one(&mut recording);
    assert_eq!(outcome(&recording, recorded, PATIENCE), Ok(()));
    let (sink, all_offered) = (Mutex::new(recording), Barrier::new(11));
    drop(archive);
    std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| {
                let receipt = send_one(&mut sink.lock().unwrap());
                all_offered.wait();
                assert_eq!(sink.lock().unwrap().flush(PATIENCE), Err(Status::DataLost));
                assert_eq!(sink.lock().unwrap().flush(PATIENCE), Ok(()));
                assert_eq!(outcome(&sink.lock().unwrap(), receipt, Duration::ZERO), Err(Status::DataLost));
            });
        }
        all_offered.wait();
    });

    let mut sink = sink.into_inner().unwrap();
    let lost = sink.receipt();
    assert_eq!(sink.flush(PATIENCE), Ok(()), "this thread's own message was recorded");
    let _archive = site.archive(&["--attach"]);
    sink.await_connected(PATIENCE).unwrap();
    let later = send_one(&mut sink);
    assert!(recorded < lost && lost < later);
    assert_eq!(outcome(&sink, later, PATIENCE), Ok(()));
    let receipts = sink.receipts().clone();
    assert_eq!(sink.close(), Ok(()));
    let after_close = [recorded, lost, later].map(|receipt| receipts.wait(receipt, PATIENCE).map_err(|it| it.status));
    assert_eq!(after_close, [Ok(()), Err(Status::DataLost), Ok(())]);
}

#[test]
fn a_receipt_answers_for_one_message_and_leaves_the_flush_its_loss() {
    let site = Site::new();
    let (mut reader, mut sink) = pair(&site.embedded());
    assert_eq!((sink.receipt(), outcome(&sink, Receipt::NONE, Duration::ZERO)), (Receipt::NONE, Ok(())));
    let [first, second] = [(); 2].map(|()| send_one(&mut sink));
    assert_eq!(outcome(&sink, first, Duration::ZERO), Err(Status::TimedOut));
    for unknown in [Receipt(-1), second + 1] {
        assert_eq!(outcome(&sink, unknown, PATIENCE), Err(Status::InvalidArgument));
    }
    read_messages(&mut reader, 1);
    poll(&mut reader, 0).unwrap();
    assert_eq!(outcome(&sink, first, PATIENCE), Ok(()));
    assert_eq!(outcome(&sink, second, Duration::ZERO), Err(Status::TimedOut));
    drop(reader);
    for _ in 0..2 {
        assert_eq!([first, second].map(|receipt| outcome(&sink, receipt, PATIENCE)), [Ok(()), Err(Status::DataLost)]);
    }
    assert_eq!([(); 2].map(|()| sink.flush(PATIENCE)), [Err(Status::DataLost), Ok(())]);
    assert_eq!(outcome(&sink, second, Duration::ZERO), Err(Status::DataLost));
}

#[test]
fn other_threads_await_receipts_while_one_offers() {
    let site = Site::new();
    let (mut reader, mut sink) = pair(&with(&site.embedded(), json!({"channel": udp()})));
    let receipts = sink.receipts().clone();
    let (sender, sent) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        scope.spawn(|| assert_numbers(&read_messages(&mut reader, 5000), 0..5000));
        scope.spawn(move || {
            let mut last = Receipt::NONE;
            for receipt in sent {
                assert!(last < receipt && receipt <= receipts.last());
                receipts.wait(receipt, PATIENCE).unwrap();
                last = receipt;
            }
        });
        for number in 0..5000 {
            send(&mut sink, number..number + 1);
            sender.send(sink.receipt()).unwrap();
        }
        drop(sender);
    });
}

#[test]
fn a_named_caller_is_told_of_its_own_loss_and_not_of_one_that_another_has_heard() {
    let site = Site::new();
    let stream = site.embedded();
    let mut sink = sink(&stream);
    let flush_as = |sink: &mut Sink, id| {
        sink.set_caller(id);
        sink.flush(PATIENCE)
    };
    sink.set_caller(1);
    send_and_read(&mut sink, &stream);
    for id in [2, 3] {
        sink.set_caller(id);
        send_in_vain(&mut sink, &stream);
    }
    let lost = Err(Status::DataLost);
    // Caller 4 has offered nothing, and may be flushing for another.
    assert_eq!([2, 2, 4, 4].map(|id| flush_as(&mut sink, id)), [lost, Ok(()), lost, Ok(())]);
    for id in [1, 3] {
        sink.set_caller(id);
        send_and_read(&mut sink, &stream);
    }
    assert_eq!([1, 3, 3, 5].map(|id| flush_as(&mut sink, id)), [Ok(()), lost, Ok(()), Ok(())]);
}

#[test]
fn thousands_of_callers_are_each_told() {
    let site = Site::new();
    let (reader, mut sink) = pair(&site.embedded());
    for id in 1..=3000 {
        sink.set_caller(id);
        send_one(&mut sink);
    }
    drop(reader);
    for id in 1..=3000 {
        sink.set_caller(id);
        assert_eq!(sink.flush(PATIENCE), Err(Status::DataLost), "caller {id}");
    }
}

#[test]
fn a_sink_that_is_dropped_answers_those_who_wait() {
    let site = Site::new();
    let (_reader, mut sink) = pair(&site.embedded());
    let (receipt, receipts) = (send_one(&mut sink), sink.receipts().clone());
    let waiter = std::thread::spawn(move || receipts.wait(receipt, PATIENCE).map_err(|error| error.status));
    drop(sink);
    assert_eq!(waiter.join().unwrap(), Err(Status::DataLost));
}
