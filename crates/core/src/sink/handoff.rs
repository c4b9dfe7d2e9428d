//! How a Cluster session gives its sink publications to the leader, each with the prefix that its messages need.

use super::ledger::{Confirmer, Ledger};
use super::outage::Outage;
use crate::runtime::mailbox::Outbox;
use crate::runtime::{Readiness, Role, Vitals};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::{Error, Status};
use aconn_base::metrics::SinkMeters;
use aconn_base::report::{Report, Topic, lock};
use aconn_protocol::{Client, Fault, Outcome};
use aconn_shm::{Prefix, PublicationLog, Writer};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// A leader drops its answer to a ping when egress is full.
const LAST_PING_PERIOD: Duration = Duration::from_millis(100);

struct Publications {
    /// The prefix that messages must now have, if any can be sent.
    prefix: Option<Prefix>,
    /// What a sink that is closing writes behind its messages. The leader answers once it has read them.
    last_ping: Vec<u8>,
    outbox: Outbox<Arc<Ledger>>,
    /// The current one last, after those that the host has not yet let go of.
    ledgers: Vec<Arc<Ledger>>,
    /// Whether the next publication is a reconnect that nothing else has counted.
    counts_next: bool,
    /// What a sink that has closed was writing with.
    returned: Option<(Arc<Ledger>, Writer)>,
}

/// No offer takes the lock of `publications`: the host's thread does so only at a change of prefix, and at close.
pub(crate) struct Handoff {
    publications: Mutex<Publications>,
    report: Arc<Report<SinkMeters>>,
    outage: Arc<Outage>,
    is_last_ping_answered: AtomicBool,
}

impl Handoff {
    pub(super) fn new(outbox: Outbox<Arc<Ledger>>, report: Arc<Report<SinkMeters>>, outage: Arc<Outage>) -> Self {
        let publications = Publications {
            prefix: None,
            last_ping: Vec::new(),
            outbox,
            ledgers: Vec::new(),
            counts_next: false,
            returned: None,
        };
        Self { publications: publications.into(), report, outage, is_last_ping_answered: false.into() }
    }

    pub(super) fn role(self: &Arc<Self>) -> IngressRole {
        IngressRole(self.clone())
    }

    /// From now on only messages with this prefix count. If those with another did, the next flush says so.
    pub fn change_prefix(&self, prefix: Option<Prefix>) {
        let mut publications = lock(&self.publications);
        // In this order, so that nothing is accepted behind a flush that has reported the doubt.
        publications.ledgers.iter().for_each(|ledger| ledger.retire());
        if std::mem::replace(&mut publications.prefix, prefix).is_some() {
            self.outage.raise_doubt();
            publications.ledgers.iter().for_each(|ledger| ledger.doubt());
        }
    }

    /// Refuses offers until the next publication.
    pub fn withdraw(&self, cause: Error) {
        self.report.fail(cause);
        lock(&self.publications).ledgers.iter().for_each(|ledger| ledger.retire());
    }

    /// Refuses offers until `release`, and keeps the publication.
    pub fn hold(&self, cause: Error) {
        self.report.fail(cause);
        lock(&self.publications).ledgers.iter().for_each(|ledger| _ = ledger.pause());
    }

    pub fn release(&self) {
        lock(&self.publications).ledgers.iter().for_each(|ledger| _ = ledger.resume());
    }

    pub fn set_last_ping(&self, ping: Vec<u8>) {
        lock(&self.publications).last_ping = ping;
    }

    pub fn note_last_ping_answered(&self) {
        self.is_last_ping_answered.store(true, Release);
    }

    /// For a sink that is closing: waits until the leader has read all that `ledger` accepted. That a message was sent
    /// is not enough, since a leader drops what it has not read when the session ends.
    pub(super) fn await_read(&self, ledger: &Ledger, writer: &mut Writer, deadline: Deadline) -> Result<(), Status> {
        let (mut backoff, mut next_ping) = (Backoff::sleeping_until(deadline), Deadline::after(Duration::ZERO));
        while !self.is_read(ledger) {
            if ledger.is_retired() || !backoff.pause() {
                // A change of prefix has a report of its own, which covers these messages.
                let is_reported = lock(&self.publications).prefix != ledger.prefix;
                return if is_reported { Ok(()) } else { Err(self.report_unread()) };
            }
            if next_ping.has_passed() && self.send_last_ping(writer) {
                next_ping = Deadline::after(LAST_PING_PERIOD);
            }
        }
        Ok(())
    }

    pub(super) fn is_read(&self, ledger: &Ledger) -> bool {
        ledger.account.accepted() == ledger.log.start || self.is_last_ping_answered.load(Acquire)
    }

    /// False if the log has no room for it.
    pub(super) fn send_last_ping(&self, writer: &mut Writer) -> bool {
        let ping = lock(&self.publications).last_ping.clone();
        writer.write(&ping, 0).is_ok()
    }

    fn report_unread(&self) -> Status {
        let error = Status::DataLost.because(
            "the cluster's leader did not confirm that it had read every message: any that its service has not \
             answered may be lost. If the service is only slow, raise closeTimeoutMillis",
        );
        self.report.warn(Topic::Loss, &error);
        self.report.fail(error)
    }

    pub fn fail(&self, failure: Error) {
        self.outage.fail(failure);
    }

    /// False if the prefix has changed again meanwhile.
    pub fn provide(&self, log: Arc<PublicationLog>, prefix: Prefix) -> bool {
        let mut publications = lock(&self.publications);
        if publications.prefix != Some(prefix) {
            return false;
        }
        let ledger = Arc::new(Ledger::new(log, Confirmer::Driver, None).prefixed(prefix));
        self.report.meters.reconnect_count.add(std::mem::replace(&mut publications.counts_next, true).into());
        // A host that makes no calls would otherwise keep every log mapped.
        publications.outbox.edit(|notices| *notices = [ledger.clone()].into());
        publications.ledgers.push(ledger);
        true
    }

    pub fn sweep(&self) {
        lock(&self.publications).ledgers.retain(|ledger| {
            let is_in_use = Arc::strong_count(ledger) > 1;
            // The host may have been in the middle of an offer when it was retired.
            if ledger.is_retired() {
                ledger.write_off(&self.report);
            }
            is_in_use
        });
    }

    pub(super) fn take_back(&self, ledger: Arc<Ledger>, writer: Writer) {
        lock(&self.publications).returned = Some((ledger, writer));
    }

    /// Writes `message`, with no prefix, behind all that a closed sink accepted. False if that cannot be done.
    pub fn append(&self, message: &[u8]) -> bool {
        let returned = lock(&self.publications).returned.take();
        returned.is_some_and(|(ledger, mut writer)| ledger.is_open() && writer.write(message, 0).is_ok())
    }
}

/// The sink's role on the conductor only gives it counters of its own. The Cluster session's role does the work.
pub(super) struct IngressRole(Arc<Handoff>);

impl Role for IngressRole {
    fn poll(&mut self, _: &Client) -> Outcome<Readiness> {
        self.0.outage.failure().map_or(Ok(Readiness::Connected), |failure| Err(failure.clone().into()))
    }

    fn interrupted(&mut self, _: &Fault, _: Option<&Error>) {
        lock(&self.0.publications).counts_next = false;
    }

    fn restored(&mut self) {}

    fn sweep(&mut self, _: Instant) {}

    fn close(&mut self, _: &Client) -> bool {
        true
    }

    fn vitals(&self) -> Vitals {
        let is_open = lock(&self.0.publications).ledgers.last().is_some_and(|ledger| ledger.is_open());
        Vitals { is_cut_off: !is_open, ..Vitals::default() }
    }
}
