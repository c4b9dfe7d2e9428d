//! Receipts of a session's ingress.

use support::*;

#[test]
fn the_end_of_a_session_puts_in_doubt_what_no_receipt_has_vouched_for() {
    let cluster = Cluster::single(&[]);
    let mut session = Session::open(&cluster.config());
    session.assert_echoes(0..1);
    let vouched = session.sink.receipt();
    assert_eq!(session.sink.await_receipt(vouched, PATIENCE), Ok(()));
    session.sink.offer(b"#do close").unwrap();
    let doubted = session.sink.receipt();
    session.assert_recovers(ACONN_EVENT_SESSION_JOINED);
    session.assert_echoes(0..1);
    let receipts = [vouched, doubted, session.sink.receipt()];
    let outcomes = receipts.map(|receipt| session.sink.await_receipt(receipt, PATIENCE));
    assert_eq!(outcomes, [Ok(()), Err(Status::DataLost), Ok(())]);
}

#[test]
fn what_others_were_told_does_not_keep_a_doubt_from_a_callers_own_flush() {
    let cluster = Cluster::single(&[]);
    let mut session = Session::open(&cluster.config());
    let flush_elsewhere =
        |sink: &mut abi::Sink| std::thread::scope(|scope| scope.spawn(|| sink.flush(PATIENCE)).join().unwrap());
    for is_vouched_by_flush in [false, true] {
        session.sink.offer(b"#do delay 1000").unwrap();
        session.sink.offer(b"slow").unwrap();
        session.sink.offer(b"#do close").unwrap();
        let receipt = session.sink.receipt();
        if is_vouched_by_flush {
            _ = flush_elsewhere(&mut session.sink);
        } else {
            _ = session.sink.await_receipt(receipt, PATIENCE);
        }
        read_to(&mut session.source, ACONN_EVENT_SESSION_JOINED);
        _ = flush_elsewhere(&mut session.sink);
        assert_eq!([(); 2].map(|()| session.sink.flush(PATIENCE)), [Err(Status::DataLost), Ok(())]);
    }
}
