//! A sink's account of accepted and settled bytes, which both threads settle.

use crate::ledger::{Account, Confirmer, Ledger};
use crate::losses::{Finding, ReceiptRange};
use crate::report::Report;
use aconn_base::ids::{Position, Receipt};
use aconn_shm::PublicationLog;
use loom::thread;
use std::sync::Arc;

/// Its subscriber has stopped at `read`.
fn ledger(read: i64, confirmer: Confirmer) -> Arc<Ledger> {
    let log = PublicationLog { log: Default::default(), start: Position::ZERO, read: Position(read) };
    Arc::new(Ledger::new(Arc::new(log), confirmer, None))
}

fn write_off(account: &Account) -> i64 {
    let (start, end) = account.write_off_before(Position::MAX);
    end - start
}

#[test]
fn each_unconfirmed_byte_is_written_off_once() {
    loom::model(|| {
        let account = Arc::new(Account::new(Position::ZERO));
        account.accept(Position(64));
        let conductors = account.clone();
        let conductor = thread::spawn(move || {
            conductors.confirm(Position(32));
            write_off(&conductors)
        });
        account.accept(Position(96));
        let lost = write_off(&account) + conductor.join().unwrap();
        // The confirmation counts unless the host has given up first.
        assert!(lost == 64 || lost == 96, "{lost}");
        assert_eq!((account.settled(), write_off(&account)), (Position(96), 0));
    });
}

#[test]
fn a_flush_that_finds_the_account_settled_also_finds_what_was_lost() {
    loom::model(|| {
        let ledger = ledger(32, Confirmer::Driver);
        let report = Arc::new(Report::default());
        ledger.account.accept(Position(96));
        let conductors = (ledger.clone(), report.clone());
        let conductor = thread::spawn(move || conductors.0.write_off(&conductors.1));
        ledger.confirm_delivered();
        assert!(!ledger.account.is_settled() || ledger.written_off_total(&report) == 64);
        conductor.join().unwrap();
    });
}

#[test]
fn a_receipt_that_is_settled_by_a_loss_is_found_lost() {
    loom::model(|| {
        let ledger = ledger(32, Confirmer::Driver);
        ledger.account.accept(Position(96));
        let conductors = ledger.clone();
        let conductor = thread::spawn(move || conductors.write_off(&Report::default()));
        let losses = ledger.losses();
        assert_eq!(ledger.account.is_settled(), losses.find(ReceiptRange::only(Receipt(96))) == Finding::Loss);
        assert_eq!(losses.find(ReceiptRange::only(Receipt(32))), Finding::NoLoss);
        drop(losses);
        conductor.join().unwrap();
    });
}

#[test]
fn a_retired_publication_never_opens_again() {
    loom::model(|| {
        let ledger = ledger(0, Confirmer::Archive);
        let hosts = ledger.clone();
        let host = thread::spawn(move || hosts.mark_full());
        ledger.pause();
        ledger.resume();
        assert!(ledger.is_open() || ledger.is_full());
        ledger.retire();
        host.join().unwrap();
        assert!(ledger.is_retired() && !ledger.resume());
    });
}
