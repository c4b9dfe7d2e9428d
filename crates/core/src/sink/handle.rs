//! The host's half of a sink: what it holds, how it is made, and how it moves from one publication to the next.

use super::advice::{self, RetryTexts};
use super::callers::Callers;
use super::handoff::Handoff;
use super::kind::{ClusterLink, Kind};
use super::ledger::Ledger;
use super::outage::Outage;
use super::receipts::Bookkeeper;
use super::role::SinkRole;
use super::sequencer::SequencerRole;
use crate::runtime::mailbox::{Inbox, Outbox, mailbox};
use crate::runtime::{NewHandle, Registration, Role};
use aconn_base::config::SinkConfig;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::{Error, Result, Status};
use aconn_base::metrics::{SinkMeters, SinkMetrics};
use aconn_base::report::Report;
use aconn_protocol::Archive;
use aconn_shm::{Prefix, Sleepers, Writer};
use std::sync::Arc;
use std::time::Duration;

/// After a failure, `report().last_error()` gives the cause.
pub struct Sink {
    pub(super) writer: Writer,
    pub(super) sleepers: Sleepers,
    pub(super) ledger: Arc<Ledger>,
    /// Messages shorter than this need no further check. 0 while a claim is open.
    pub(super) quick_below: usize,
    /// As `quick_below`, for a message with no value. Only a plain sink has more than 0, so its offers never look at
    /// `kind`.
    pub(super) unvalued_below: usize,
    pub(super) report: Arc<Report<SinkMeters>>,
    /// The part of `unconfirmed_bytes` that a flush has reported.
    pub(super) reported_loss: u64,
    pub(super) callers: Callers,
    pub(super) bookkeeper: Bookkeeper,
    /// The publications that replace the current one.
    inbox: Inbox<Arc<Ledger>>,
    pub(super) outage: Arc<Outage>,
    pub(super) config: SinkConfig,
    pub(super) registration: Registration,
    /// This field is dropped after `registration`, since a Cluster's session must outlast its sink.
    pub(super) kind: Kind,
}

/// What the host's half of a sink is made of, once its first publication is in the inbox.
struct Parts {
    config: SinkConfig,
    report: Arc<Report<SinkMeters>>,
    inbox: Inbox<Arc<Ledger>>,
    outage: Arc<Outage>,
}

impl Parts {
    /// Also gives the outbox for the sink's publications.
    fn new(config: SinkConfig, texts: RetryTexts) -> (Self, Outbox<Arc<Ledger>>) {
        let report = Arc::new(Report::new(config.connection().name).advising(texts));
        let (outbox, inbox) = mailbox();
        (Self { config, report, inbox, outage: Arc::new(Outage::new()) }, outbox)
    }

    fn handle_for<R: Role + 'static>(&self, role: impl FnOnce() -> R + Send + 'static) -> NewHandle {
        NewHandle {
            role: Box::new(move || Box::new(role())),
            connection: self.config.connection(),
            report: self.report.clone(),
            control: Arc::default(),
        }
    }

    fn into_sink(self, registration: Registration, ingress: Option<ClusterLink>) -> Sink {
        let Self { config, report, mut inbox, outage } = self;
        let ledger = inbox.lock_and_take().expect("a connected sink has a publication");
        let waker = registration.waker().clone();
        let sleepers = match ledger.bell.clone().filter(|_| config.wake_readers) {
            Some(bell) => {
                let waker = waker.clone();
                Sleepers::ringing(ledger.log.clone(), Box::new(move || bell.ring(&waker)))
            }
            None => Sleepers::of(ledger.log.clone(), config.wake_readers),
        };
        let mut sink = Sink {
            writer: Writer::new(ledger.log.clone()),
            sleepers,
            kind: ingress.map_or_else(|| Kind::of(&config, ledger.last_value), Kind::Ingress),
            callers: Callers::new(),
            bookkeeper: Bookkeeper::new(ledger.clone(), &config, report.clone(), outage.clone(), waker),
            ledger,
            quick_below: 0,
            unvalued_below: 0,
            report,
            reported_loss: 0,
            inbox,
            outage,
            config,
            registration,
        };
        sink.allow_writes();
        sink
    }
}

impl Sink {
    pub fn create(config: SinkConfig) -> Result<Self> {
        let (handle, finish) = Self::prepare(config)?;
        Registration::start(handle).map(finish)
    }

    /// Gives the conductor's half, and a function that makes the host's half once the conductor's has connected.
    pub fn prepare(config: SinkConfig) -> Result<(NewHandle, impl FnOnce(Registration) -> Self)> {
        if config.record {
            Archive::check_supported()?;
        }
        let (parts, outbox) = Parts::new(config.clone(), advice::for_sink(&config));
        let (report, outage) = (parts.report.clone(), parts.outage.clone());
        let handle = match &config.sequencer {
            Some(members) => {
                let egress = config.egress_channel.clone().map_or_else(|| members.reply_channel(), Ok)?;
                parts.handle_for(move || SequencerRole::new(config, egress, report, outbox, outage))
            }
            None => parts.handle_for(move || SinkRole::new(config, report, outbox, outage)),
        };
        Ok((handle, move |registration| parts.into_sink(registration, None)))
    }

    /// As `prepare`, for the ingress of a Cluster session, which provides the publications through the `Handoff`. The
    /// function takes the sink's registration, and then the session's.
    pub(crate) fn prepare_ingress(
        config: SinkConfig,
    ) -> (Arc<Handoff>, NewHandle, impl FnOnce(Registration, Arc<Registration>) -> Self) {
        let (parts, outbox) = Parts::new(config, advice::for_ingress());
        let handoff = Arc::new(Handoff::new(outbox, parts.report.clone(), parts.outage.clone()));
        let role = handoff.role();
        let handle = parts.handle_for(move || role);
        (handoff.clone(), handle, move |registration, session| {
            parts.into_sink(registration, Some(ClusterLink { handoff, _session: session }))
        })
    }

    pub fn report(&self) -> &Arc<Report<SinkMeters>> {
        &self.report
    }

    pub fn metrics(&self) -> SinkMetrics {
        self.report.meters.snapshot()
    }

    #[inline]
    pub(super) fn allow_writes(&mut self) {
        self.quick_below = self.config.initial_buffer_capacity.size().min(self.max_message()) + 1;
        self.unvalued_below = if let Kind::Plain = self.kind { self.quick_below } else { 0 };
    }

    #[inline]
    pub(super) fn prefix_length(&self) -> usize {
        if self.ledger.prefix.is_some() { size_of::<Prefix>() } else { 0 }
    }

    /// The longest payload that Aeron takes, or the sequencer.
    #[inline]
    pub(super) fn max_message(&self) -> usize {
        (self.writer.max_message() - self.prefix_length()).min(self.ledger.longest_message)
    }

    #[inline]
    pub(super) fn check_no_claim(&self) -> Result<(), Status> {
        if self.quick_below > 0 {
            return Ok(());
        }
        Err(self.report.fail(Status::InvalidState.because("a claim is open: commit or abort it first")))
    }

    /// Moves on to a new publication if there is one. Never waits.
    #[inline]
    pub(super) fn check_open(&mut self) -> Result<(), Status> {
        if self.ledger.is_open() { Ok(()) } else { self.replace_publication() }
    }

    #[cold]
    pub(super) fn replace_publication(&mut self) -> Result<(), Status> {
        if let Some(failure) = self.outage.failure() {
            return Err(self.report.fail(failure.clone()));
        }
        if let Some(ledger) = self.inbox.take() {
            match self.kind.sequence().map(|sequence| sequence.check_continued_by(&ledger)) {
                Some(Err(fault)) => return Err(self.finish(fault.into())),
                Some(Ok(())) => self.ledger.account.confirm(self.ledger.account.accepted()),
                None => self.ledger.write_off(&self.report),
            }
            self.bookkeeper.turn_to(&ledger);
            self.writer = Writer::new(ledger.log.clone());
            self.sleepers = Sleepers::of(ledger.log.clone(), self.config.wake_readers);
            self.ledger = ledger;
            self.allow_writes();
        }
        if self.ledger.is_open() { Ok(()) } else { Err(self.report.retry(self.outage.status())) }
    }

    fn finish(&self, error: Error) -> Status {
        self.outage.fail(error.clone());
        self.ledger.write_off(&self.report);
        self.registration.waker().wake();
        self.report.fail(self.outage.failure().cloned().unwrap_or(error))
    }

    /// Waits for a subscriber. Fails with what it was waiting on.
    pub fn await_connected(&mut self, timeout: Duration) -> Result<(), Status> {
        self.check_no_claim()?;
        let mut backoff = Backoff::sleeping_until(Deadline::after(timeout));
        loop {
            let status = match self.check_open() {
                Ok(()) if self.ledger.log.is_connected() => return Ok(()),
                Ok(()) => self.report.retry(Status::NotConnected),
                Err(status) => status,
            };
            if !status.is_retry() || !backoff.pause() {
                return Err(status);
            }
        }
    }
}
