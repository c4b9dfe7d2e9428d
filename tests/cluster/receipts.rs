//! Receipts of a session's ingress.

use crate::support::*;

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
