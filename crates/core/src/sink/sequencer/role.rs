//! The work of a sequencer's sink on the conductor: moves envelopes and answers, and keeps the ledger up to date.

use super::exchange::{Exchange, Finding};
use super::fault::SequencerFault;
use super::session::{Route, Session};
use crate::runtime::mailbox::Outbox;
use crate::runtime::{Readiness, Role, Vitals};
use crate::sink::bell::Bell;
use crate::sink::ledger::Ledger;
use crate::sink::outage::Outage;
use aconn_base::config::{Channel, ClusterConfig, SinkConfig};
use aconn_base::error::{Error, Status};
use aconn_base::ids::Position;
use aconn_base::memory;
use aconn_base::metrics::SinkMeters;
use aconn_base::report::{Report, Topic};
use aconn_protocol::cluster::SessionTerm;
use aconn_protocol::sequencer::{Answer, Data, Life, Record};
use aconn_protocol::{Client, Fault, Outcome};
use aconn_shm::{Backlog, Prefix};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How many bytes may be unacknowledged, unless the longest message needs more.
const BACKLOG_LENGTH: usize = 2 << 20;
/// The most envelopes that one poll sends, so that the conductor's other handles get their turn.
const MAX_ENVELOPES: usize = 32;
/// An answer that has not come by now is not worth sleeping on.
const PROMPT_ANSWER: Duration = Duration::from_millis(50);
/// How often the backlog is looked at if the host does not ring, and egress if its driver does not.
const LOOK_PERIOD: Duration = Duration::from_millis(1);
/// With no sign of a working sequencer for this long, the sink shows as cut off.
const CUT_OFF_AFTER: Duration = Duration::from_secs(2);
/// By now it is more than an election, so offers are back-pressured. They would otherwise come long after their time.
const HOLD_AFTER: Duration = Duration::from_secs(5);
/// By now offers are refused with no wait. So long without an answer also ends a session whose leader is still heard.
const REFUSE_AFTER: Duration = Duration::from_secs(10);
/// How long a close waits for its last words to be sent. The sequencer does without them too.
const FAREWELL_PATIENCE: Duration = Duration::from_millis(250);

/// What exists from the first poll on, since only a client has the time and random numbers.
struct Running {
    exchange: Exchange,
    started_at: Instant,
    /// When the sequencer was last seen to work.
    working_at: Instant,
    /// The later of that, and when the session began to wait for an answer.
    awaiting_since: Instant,
}

pub(in crate::sink) struct SequencerRole {
    config: SinkConfig,
    cluster: ClusterConfig,
    report: Arc<Report<SinkMeters>>,
    outbox: Outbox<Arc<Ledger>>,
    outage: Arc<Outage>,
    bell: Arc<Bell>,
    running: Option<Running>,
    session: Option<Session>,
    /// The term in which the current attempt is made.
    attempted: Option<SessionTerm>,
    /// That term's session header.
    prefix: Prefix,
    /// What ended the last session, while the sink is being created.
    last_fault: Option<Fault>,
    /// From the first claim on. The host has the same ledger for as long as the sink lasts.
    open: Option<(Backlog, Arc<Ledger>)>,
    /// An envelope behind its session header, until the publication has taken it.
    unsent: Vec<u8>,
    is_cut_off: bool,
    closing_since: Option<Instant>,
}

fn new_life(client: &Client) -> Life {
    Life(client.driver().environment().random().max(1))
}

/// The longest payload that fits in an envelope of this length.
fn longest_within(max_envelope: usize) -> usize {
    max_envelope.saturating_sub(Data::HEADER_LENGTH + Record::HEADER_LENGTH) / 8 * 8
}

impl SequencerRole {
    /// The sequencer answers on `egress`.
    pub fn new(
        config: SinkConfig,
        egress: Channel,
        report: Arc<Report<SinkMeters>>,
        outbox: Outbox<Arc<Ledger>>,
        outage: Arc<Outage>,
    ) -> Self {
        let cluster = ClusterConfig {
            ingress_endpoints: config.sequencer.clone(),
            egress_channel: Some(egress),
            timeout_millis: config.driver_timeout_millis,
            reconnect: config.reconnect,
            name: Some(report.name().to_owned()),
            ..ClusterConfig::default()
        };
        Self {
            config,
            cluster,
            report,
            outbox,
            outage,
            bell: Arc::default(),
            running: None,
            session: None,
            attempted: None,
            prefix: Prefix::default(),
            last_fault: None,
            open: None,
            unsent: Vec::new(),
            is_cut_off: false,
            closing_since: None,
        }
    }

    fn advance(&mut self, client: &Client, running: &mut Running, session: &mut Session) -> Outcome<Readiness> {
        let now = client.now();
        self.bell.disarm();
        let polled = session.poll(client, |answer| self.take(answer, running, client));
        if !running.exchange.awaits_answer() {
            running.working_at = running.working_at.max(session.heard_at().unwrap_or(running.working_at));
        }
        // In this order, so that no offer is refused behind a flush that has just succeeded.
        self.admit_offers(now.saturating_duration_since(running.working_at));
        self.settle(&running.exchange);
        polled?;
        let Some(route) = session.route() else { return Ok(Readiness::Connecting) };
        if self.attempted.replace(route.session_term) != Some(route.session_term) {
            self.check_fits(route)?;
            self.prefix = route.session_term.header();
            self.unsent.clear();
            running.exchange.begin_attempt(now);
            running.awaiting_since = now;
        }
        if self.open.is_none() && running.exchange.is_owning() {
            self.open(route, running.exchange.last_value())?;
        }
        if !running.exchange.awaits_answer() {
            running.awaiting_since = now;
        } else if now > running.awaiting_since + REFUSE_AFTER {
            let seconds = REFUSE_AFTER.as_secs();
            return Err(Fault::Cluster(format!("the sequencer's leader has acknowledged nothing for {seconds} s")));
        }
        self.send(route, &mut running.exchange, session, client)?;
        self.settle(&running.exchange);
        self.plan_next_poll(running, session, client);
        Ok(if self.open.is_some() { Readiness::Connected } else { Readiness::Connecting })
    }

    /// Gives the host its backlog, now that the sequencer has said how long a message may be.
    fn open(&mut self, route: Route, last_value: Option<i64>) -> Outcome {
        let no_memory = || Status::DriverRefused.because("there is no memory for the sink's unacknowledged messages");
        let length = route.term_length.max(BACKLOG_LENGTH.min(4 * route.term_length));
        let backlog = Backlog::new(length).map_err(|_| no_memory())?;
        if !memory::reserve(&mut self.unsent, size_of::<Prefix>() + route.max_envelope) {
            return Err(no_memory().into());
        }
        let longest = longest_within(route.max_envelope);
        let ledger = Arc::new(Ledger::of_backlog(&backlog, longest, self.bell.clone(), last_value));
        self.outbox.send(ledger.clone());
        self.open = Some((backlog, ledger));
        Ok(())
    }

    /// A leader silently drops an envelope that is too long for its log.
    fn check_fits(&self, route: Route) -> Result<(), SequencerFault> {
        let longest = longest_within(route.max_envelope);
        let allowed = self.open.as_ref().map_or(0, |(_, ledger)| ledger.longest_message);
        if allowed.min(self.config.initial_buffer_capacity.size()) > longest {
            return Err(SequencerFault::Shrunk(longest));
        }
        Ok(())
    }

    fn take(&mut self, answer: &Answer, running: &mut Running, client: &Client) -> Outcome {
        if !running.exchange.is_for_this_attempt(answer) {
            return Ok(());
        }
        (running.working_at, running.awaiting_since) = (client.now(), client.now());
        if let Finding::Forgotten { doubted_through, has_lost_log } = running.exchange.take(answer, client.now())? {
            if has_lost_log {
                let warning = "the sequencer has been rebuilt or restored, and lacks messages that it had acknowledged";
                self.report.warn(Topic::Connection, warning);
            }
            self.settle(&running.exchange);
            self.write_off_through(doubted_through);
            self.unsent.clear();
            running.exchange.begin_life(new_life(client), client.now());
        }
        Ok(())
    }

    /// Confirms what is committed, and gives its room back to the host.
    fn settle(&mut self, exchange: &Exchange) {
        let Some((backlog, ledger)) = &mut self.open else { return };
        let committed = exchange.release(backlog);
        if committed > ledger.account.settled() {
            ledger.account.confirm(committed);
            self.bell.wake_waiters();
        }
    }

    fn write_off_through(&mut self, position: Position) {
        let Some((backlog, ledger)) = &mut self.open else { return };
        // The host notes that it has accepted a message just after writing it, and that one may have been sent already.
        ledger.account.note_sent(position);
        ledger.write_off_through(position, &self.report);
        backlog.release_while(|frame| frame.end <= position);
        self.bell.wake_waiters();
    }

    fn send(&mut self, route: Route, exchange: &mut Exchange, session: &mut Session, client: &Client) -> Outcome {
        for _ in 0..MAX_ENVELOPES {
            if self.unsent.is_empty() {
                self.unsent.extend_from_slice(&self.prefix);
                let backlog = self.open.as_mut().map(|(backlog, _)| backlog);
                if !exchange.write_next(&mut self.unsent, backlog, route.max_envelope, client.now()) {
                    self.unsent.clear();
                    return Ok(());
                }
            }
            if !session.offer(&self.unsent)? {
                return Ok(());
            }
            self.unsent.clear();
        }
        client.poll_within(Duration::ZERO);
        Ok(())
    }

    fn plan_next_poll(&self, running: &Running, session: &Session, client: &Client) {
        let awaits_answer = running.exchange.awaits_answer();
        let is_answer_near = awaits_answer && client.now() < running.awaiting_since + PROMPT_ANSWER;
        if is_answer_near {
            session.await_frame(client);
        }
        let backlog = self.open.as_ref().filter(|_| self.unsent.is_empty() && running.exchange.takes_more());
        let Some((backlog, _)) = backlog else { return client.poll_soon(running.awaiting_since) };
        self.bell.arm(is_answer_near.then(|| (client.cnc(), session.egress_stream_id())));
        if backlog.has_unread() {
            client.poll_within(Duration::ZERO);
        } else if !self.config.wake_readers {
            client.poll_within(LOOK_PERIOD);
        } else if awaits_answer {
            client.poll_within(((client.now() - running.awaiting_since) / 4).clamp(LOOK_PERIOD, 8 * LOOK_PERIOD));
        }
    }

    /// Holds offers back, and then refuses them, by how long the sequencer has not been seen to work.
    fn admit_offers(&mut self, outage: Duration) {
        let Some((_, ledger)) = &self.open else { return };
        self.is_cut_off = outage > CUT_OFF_AFTER;
        if outage < HOLD_AFTER {
            ledger.resume();
            return;
        }
        self.outage.set_status(if outage < REFUSE_AFTER { Status::BackPressured } else { Status::Reconnecting });
        if ledger.pause() {
            let cause = "the sequencer is not answering: it may lack a majority. Offers are refused meanwhile, and \
                         what was accepted is sent when it answers";
            self.report.warn(Topic::Wait, cause);
            self.report.fail(Status::ClusterFailed.because(cause));
        }
    }

    /// Gives an election during the create its time, where a fault would otherwise fail the create at once.
    fn keep_creating(
        &mut self,
        outcome: Outcome<Readiness>,
        started_at: Instant,
        client: &Client,
    ) -> Outcome<Readiness> {
        let timeout = self.config.driver_timeout_millis.millis();
        // The handshake has the same timeout, and names a more exact cause. So it is given a moment to do that.
        let is_overdue = client.now() > started_at + timeout + Duration::from_millis(250);
        match outcome {
            Err(fault @ Fault::Cluster(_)) if client.now() < started_at + timeout => {
                (self.session, self.attempted, self.last_fault) = (None, None, Some(fault));
                client.poll_within(Duration::from_millis(100));
                Ok(Readiness::Connecting)
            }
            Ok(Readiness::Connecting) if is_overdue => Err(self.last_fault.take().unwrap_or_else(|| {
                let (members, millis) = (self.cluster.address(), timeout.as_millis());
                Fault::Cluster(format!(
                    "no sequencer on {members} took this sink within driverTimeoutMillis, {millis} ms. Either it lacks \
                     a majority, or aconn sequencer does not run that cluster"
                ))
            })),
            outcome => outcome,
        }
    }
}

impl Role for SequencerRole {
    fn poll(&mut self, client: &Client) -> Outcome<Readiness> {
        let now = client.now();
        let mut running = self.running.take().unwrap_or_else(|| Running {
            exchange: Exchange::new(&self.config, new_life(client), now),
            started_at: now,
            working_at: now,
            awaiting_since: now,
        });
        let longest_envelope = Data::HEADER_LENGTH + Record::length_of(self.config.initial_buffer_capacity.size());
        let mut session = self.session.take().unwrap_or_else(|| Session::new(client, &self.cluster, longest_envelope));
        let (outcome, started_at) = (self.advance(client, &mut running, &mut session), running.started_at);
        (self.running, self.session) = (Some(running), Some(session));
        if self.open.is_some() { outcome } else { self.keep_creating(outcome, started_at, client) }
    }

    fn interrupted(&mut self, fault: &Fault, failure: Option<&Error>) {
        (self.session, self.attempted) = (None, None);
        self.bell.arm(None);
        let (Some(failure), Some((_, ledger))) = (failure, &self.open) else { return };
        let is_in_doubt = !ledger.account.is_settled() && !matches!(fault, Fault::Handle(_));
        self.outage.fail(match self.config.producer_id {
            Some(_) if is_in_doubt => SequencerFault::Unconfirmed(failure.clone()).into(),
            _ => failure.clone(),
        });
        ledger.retire();
        ledger.write_off(&self.report);
        self.bell.wake_waiters();
    }

    fn restored(&mut self) {}

    fn sweep(&mut self, now: Instant) {
        match (&self.open, &self.running) {
            // The host may have been in the middle of an offer when the sink failed.
            (Some((_, ledger)), _) if ledger.is_retired() => ledger.write_off(&self.report),
            (_, Some(running)) => self.admit_offers(now.saturating_duration_since(running.working_at)),
            (_, None) => {}
        }
    }

    fn close(&mut self, client: &Client) -> bool {
        let Some(session) = &mut self.session else { return true };
        let since = *self.closing_since.get_or_insert_with(|| {
            let farewell = self.running.as_ref().and_then(|running| running.exchange.farewell());
            if let Some((route, farewell)) = session.route().zip(farewell) {
                _ = session.offer(&[&route.session_term.header()[..], &farewell].concat());
            }
            session.request_close();
            client.now()
        });
        client.poll_soon(since);
        session.is_drained() || client.now() > since + FAREWELL_PATIENCE
    }

    fn vitals(&self) -> Vitals {
        Vitals { is_cut_off: self.is_cut_off, ..Vitals::default() }
    }
}
