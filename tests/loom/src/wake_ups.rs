//! The hand-shake of a sleeper and its wakers. A sleep is a point at which we ask whether somebody will end it.

use crate::handshake::{Doorbell, Requests, SocketList, WakeUp};
use loom::sync::atomic::AtomicI64;
use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use loom::sync::atomic::fence;
use loom::thread;
use std::rc::Rc;

#[derive(Default)]
struct Log {
    tail: AtomicI64,
    requests: Requests,
    doorbell: Doorbell,
}

impl Log {
    /// A log whose writer has promised to look after its next write.
    fn fenced() -> Rc<Self> {
        let log = Rc::new(Self::default());
        log.requests.take(0, WakeUp::Promised);
        log
    }

    /// An offer. True if it wakes the driver's socket.
    fn write(&self, tail: i64, next: WakeUp) -> bool {
        let has_requests = self.requests.word().load(Relaxed) != 0;
        self.tail.store(tail, Release);
        has_requests && self.requests.take(tail, next).has_driver() && self.doorbell.ring()
    }

    /// The driver, which has sent up to `sent`. Gives what it was told if it falls asleep.
    fn try_to_sleep(&self, sent: i64) -> Option<Option<WakeUp>> {
        let wake_up = self.requests.ask_for_driver();
        (self.tail.load(Acquire) == sent && self.doorbell.fall_asleep()).then_some(wake_up)
    }
}

#[test]
fn of_two_ringers_one_wakes_a_sleeper_that_has_missed_their_work() {
    loom::model(|| {
        let log = Rc::new(Log::default());
        let ringers = [(); 2].map(|()| {
            let log = log.clone();
            thread::spawn(move || {
                log.tail.fetch_add(1, Relaxed);
                log.doorbell.ring()
            })
        });
        log.doorbell.wake_up();
        let seen = log.tail.load(Relaxed);
        let is_asleep = log.doorbell.fall_asleep();
        let wake_ups = ringers.map(|ringer| ringer.join().unwrap()).into_iter().filter(|&wakes| wakes).count();
        assert!(wake_ups <= usize::from(is_asleep));
        assert!(!is_asleep || seen == 2 || wake_ups == 1);
    });
}

#[test]
fn a_driver_that_was_promised_a_ring_never_sleeps_through_a_write() {
    for next in [WakeUp::Promised, WakeUp::InDoubt] {
        loom::model(move || {
            let log = Log::fenced();
            let writers = log.clone();
            let writer = thread::spawn(move || writers.write(1, next) | writers.write(2, next));
            let sent = log.tail.load(Acquire);
            let sleep = log.try_to_sleep(sent);
            let is_woken = writer.join().unwrap();
            assert!(sent == 2 || is_woken || sleep != Some(Some(WakeUp::Promised)));
        });
    }
}

#[test]
fn a_request_that_a_write_has_missed_stands_for_the_next() {
    loom::model(|| {
        let log = Rc::new(Log::default());
        let writers = log.clone();
        let writer = thread::spawn(move || writers.write(1, WakeUp::InDoubt));
        let sleep = log.try_to_sleep(0);
        let is_woken = writer.join().unwrap();
        assert!(sleep.is_none() || sleep == Some(Some(WakeUp::InDoubt)));
        assert!(sleep.is_none() || is_woken || log.write(2, WakeUp::InDoubt));
    });
}

#[test]
fn a_write_that_wakes_a_reader_leaves_the_request_of_a_driver_that_wants_no_ring_yet() {
    loom::model(|| {
        let log = Log::fenced();
        log.requests.set_ring_from(2);
        let writers = log.clone();
        let writer = thread::spawn(move || writers.write(1, WakeUp::InDoubt));
        log.requests.ask_for_waiters();
        log.requests.ask_for_driver();
        assert!(log.doorbell.fall_asleep());
        assert!(!writer.join().unwrap() && log.write(2, WakeUp::InDoubt));
    });
}

#[test]
fn a_reader_sees_a_datagram_or_is_woken_by_the_driver() {
    loom::model(|| {
        let log = Log::fenced();
        let drivers = log.clone();
        let driver = thread::spawn(move || {
            drivers.tail.store(1, Release);
            drivers.requests.take(0, WakeUp::Promised).has_sockets() && drivers.requests.sockets.take().eq([7])
        });
        assert_eq!(log.requests.ask_for_socket(7), WakeUp::Promised);
        let has_seen = log.tail.load(Acquire) == 1;
        assert!(driver.join().unwrap() || has_seen);
    });
}

#[test]
fn a_client_sees_a_response_or_is_woken_by_the_driver() {
    loom::model(|| {
        let shared = Rc::new((AtomicI64::new(0), SocketList::<2>::default()));
        let drivers = shared.clone();
        let driver = thread::spawn(move || {
            drivers.0.store(1, Release);
            drivers.1.take().eq([7])
        });
        assert!(shared.1.join(7));
        fence(SeqCst);
        let has_seen = shared.0.load(Acquire) == 1;
        assert!(driver.join().unwrap() || has_seen);
    });
}
