//! Deliveries, with no runtime.

mod support;

use aeron_connector::*;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;
use support::{PATIENCE, pair, receipt_threads};

struct Numbered(usize, mpsc::Sender<usize>);

impl Wake for Numbered {
    fn wake(self: Arc<Self>) {
        _ = self.1.send(self.0);
    }
}

fn poll(delivery: &mut Delivery, waker: &Waker) -> Poll<std::result::Result<i64, ErrorKind>> {
    Pin::new(delivery).poll(&mut Context::from_waker(waker)).map_err(|error| error.kind())
}

#[test]
fn ten_thousand_are_woken_in_order_by_one_thread_and_a_drop_settles_the_rest() {
    let config = SourceConfig::new().stream_id(1).launch_embedded_driver(true).fragment_limit(1);
    let mut source = Source::open(&config).unwrap();
    let mut sink =
        Sink::open(&SinkConfig::new().stream_id(1).launch_embedded_driver(true).close_timeout_millis(0)).unwrap();
    sink.await_connected(PATIENCE).unwrap();
    let (sender, woken) = mpsc::channel();
    let mut deliveries = Vec::from_iter((0..10_000).map(|_| sink.send(b"x").unwrap()));
    for (index, delivery) in deliveries.iter_mut().enumerate().rev() {
        assert!(poll(delivery, Waker::noop()).is_pending());
        assert!(poll(delivery, &Arc::new(Numbered(index, sender.clone())).into()).is_pending());
    }
    assert!(receipt_threads() <= 2, "one may be ending as the next begins");
    assert_eq!(deliveries[0].wait(Duration::ZERO).unwrap_err().kind(), ErrorKind::TimedOut);

    let positions = std::iter::repeat_with(|| {
        assert!(source.wait(PATIENCE).unwrap());
        source.poll().unwrap().next().filter(Event::is_message).map(|event| event.position())
    });
    let positions = Vec::from_iter(positions.flatten().take(6000));
    assert!(source.wait(PATIENCE).unwrap());
    (0..6000).for_each(|index| assert_eq!(woken.recv_timeout(PATIENCE), Ok(index)));
    drop(sink);
    (6000..10_000).for_each(|index| assert_eq!(woken.recv_timeout(PATIENCE), Ok(index)));
    for (index, delivery) in deliveries.iter_mut().enumerate() {
        let expected = positions.get(index).copied().ok_or(ErrorKind::DataLost);
        assert_eq!(poll(delivery, Waker::noop()), Poll::Ready(expected));
    }
}

#[test]
fn a_success_does_not_vouch_for_a_loss_on_either_side_of_it() {
    let (mut sink, mut source) = pair(2);
    let mut deliveries = Vec::new();
    for _ in 0..2 {
        deliveries.push(sink.send(b"read").unwrap());
        while !(source.wait(PATIENCE).unwrap() && source.poll().unwrap().any(|event| event.payload() == b"read")) {}
        assert_eq!(source.poll().unwrap().len(), 0);
        sink.flush(PATIENCE).unwrap();
        deliveries.push(sink.send(b"lost").unwrap());
        drop(source);
        assert_eq!(sink.flush(PATIENCE).unwrap_err().kind(), ErrorKind::DataLost);
        source = Source::open(&SourceConfig::new().stream_id(2).launch_embedded_driver(true)).unwrap();
        assert!(source.wait(PATIENCE).unwrap());
        sink.await_connected(PATIENCE).unwrap();
    }
    let arrived = [0, 1, 2, 3, 2, 1, 0].map(|index| deliveries[index].wait(PATIENCE).is_ok());
    assert_eq!(arrived, [true, false, true, false, true, false, true]);
}
