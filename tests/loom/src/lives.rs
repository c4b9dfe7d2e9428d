//! Creating, waking and closing a handle. A wait that nothing ends fails the model.

use crate::control::{Control, Phase};
use crate::error::Status;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::thread;
use std::sync::Arc;
use std::time::Instant;

fn beside<T: 'static>(control: &Arc<Control>, work: impl FnOnce(&Control) -> T + 'static) -> thread::JoinHandle<T> {
    let control = control.clone();
    thread::spawn(move || work(&control))
}

fn open() -> Arc<Control> {
    let control = Arc::<Control>::default();
    control.enter(Phase::Open);
    control
}

#[test]
fn create_learns_of_a_refusal_and_its_close_does_not_wait() {
    loom::model(|| {
        let control = Arc::<Control>::default();
        beside(&control, |control| control.enter(Phase::Refused(Status::DriverLost.because("gone"))));
        assert!(matches!(control.await_settled(), Phase::Refused(error) if error.message == "gone"));
        control.request_close(Instant::now());
        assert!(matches!(control.await_settled(), Phase::Refused(_)));
    });
}

#[test]
fn a_close_straight_after_create_is_seen_at_the_poll_that_it_asks_for() {
    loom::model(|| {
        let control = Arc::<Control>::default();
        beside(&control, |control| {
            control.enter(Phase::Open);
            while !control.take_poll_request() {
                thread::yield_now();
            }
            assert!(matches!(control.phase(), Phase::Closing(_)));
            control.enter(Phase::Closed);
        });
        assert!(matches!(control.await_settled(), Phase::Open));
        control.request_close(Instant::now());
        assert!(matches!(control.await_settled(), Phase::Closed));
    });
}

#[test]
fn a_close_ends_when_the_conductor_lets_go_of_the_handle_unasked() {
    loom::model(|| {
        let control = open();
        beside(&control, |control| control.enter(Phase::Closed));
        control.request_close(Instant::now());
        assert!(matches!(control.await_settled(), Phase::Closed));
    });
}

#[test]
fn what_the_host_did_before_asking_for_a_poll_is_seen_by_one() {
    loom::model(|| {
        let (control, steps) = (open(), Arc::new(AtomicUsize::new(0)));
        let hosts = steps.clone();
        let host = beside(&control, move |control| {
            for step in 1..=2 {
                hosts.store(step, Relaxed);
                control.request_poll();
            }
        });
        let poll = || control.take_poll_request().then(|| steps.load(Relaxed));
        let seen = poll();
        host.join().unwrap();
        assert_eq!(poll().or(seen), Some(2));
    });
}
