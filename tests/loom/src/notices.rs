//! The mailbox. Loom's `Cell` fails the model unless its uses are ordered.

use crate::mailbox::{Inbox, mailbox};
use loom::cell::Cell;
use loom::thread;
use std::rc::Rc;

fn rest<T>(inbox: &mut Inbox<T>) -> Vec<T> {
    let notices = real_std::iter::from_fn(|| inbox.take()).collect();
    assert!(!inbox.has_notice());
    notices
}

#[test]
fn notices_arrive_once_and_in_order() {
    loom::model(|| {
        let (mut outbox, mut inbox) = mailbox();
        let conductor = thread::spawn(move || (0..3).for_each(|notice| _ = outbox.send(notice)));
        let mut taken = Vec::from_iter([inbox.take(), inbox.lock_and_take(), inbox.take()].into_iter().flatten());
        conductor.join().unwrap();
        taken.extend(rest(&mut inbox));
        assert_eq!(taken, [0, 1, 2]);
    });
}

#[test]
fn a_host_that_finds_the_lock_held_still_sees_that_it_has_a_notice() {
    loom::model(|| {
        let (mut outbox, mut inbox) = mailbox();
        outbox.send(0);
        let conductor = thread::spawn(move || outbox.send(1));
        assert!(inbox.take() == Some(0) || inbox.has_notice());
        conductor.join().unwrap();
    });
}

#[test]
fn a_notice_is_either_taken_or_withdrawn() {
    loom::model(|| {
        let (mut outbox, mut inbox) = mailbox();
        (0..2).for_each(|notice| _ = outbox.send(notice));
        let conductor = thread::spawn(move || outbox.edit(|notices| notices.pop_front()));
        let mut all = Vec::from_iter(inbox.take());
        all.extend(conductor.join().unwrap());
        all.extend(rest(&mut inbox));
        all.sort();
        assert_eq!(all, [0, 1]);
    });
}

/// This is what lets the conductor free an image that the host has been told to leave.
#[test]
fn a_receipt_shows_all_that_the_host_did_before_it_took_the_notice() {
    for take in [Inbox::take, Inbox::lock_and_take] {
        loom::model(move || {
            let ((mut outbox, mut inbox), is_in_use) = (mailbox(), Rc::new(Cell::new(true)));
            let (receipt, hosts) = (outbox.send("leave"), is_in_use.clone());
            let host = thread::spawn(move || {
                hosts.set(false);
                take(&mut inbox)
            });
            let later = outbox.send("later");
            assert!(!outbox.was_taken(receipt) || !is_in_use.get());
            assert_eq!(host.join().unwrap().is_some(), outbox.was_taken(receipt));
            assert!(!outbox.was_taken(later));
        });
    }
}
