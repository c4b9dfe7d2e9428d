//! The session on the conductor: opens it, keeps it alive, follows its leaders, and closes it.

use super::egress::Order;
use super::events::Signal;
use super::ingress::{Ingress, IngressState};
use super::search::LeaderSearch;
use super::subscriber::EgressSubscriber;
use crate::members::handshake::{Advice, FIRST_PATIENCE, Handshake, Opened, words};
use crate::members::link::{add_control, channel_to};
use crate::runtime::mailbox::Inbox;
use crate::runtime::{Readiness, Role, Vitals};
use crate::sink::Handoff;
use aconn_base::config::ClusterConfig;
use aconn_base::error::{Error, Status};
use aconn_base::event::{ACONN_EVENT_DISCONNECTED, ACONN_EVENT_RECONNECTED};
use aconn_base::logging;
use aconn_base::metrics::{ACONN_STATE_FAILED, ACONN_STATE_LIVE, ACONN_STATE_RECONNECTING, SourceMeters};
use aconn_base::report::{Report, Topic};
use aconn_protocol::cluster::SessionTerm;
use aconn_protocol::{Client, Fault, Outcome};
use aconn_shm::PublicationLog;
use std::sync::Arc;
use std::time::{Duration, Instant};

const ADVICE: Advice = Advice {
    if_none_listens: "the addresses are not its ingressEndpoints, or ingressStreamId is not its ingress stream",
    if_full: "close another session, or raise its aeron.cluster.max.sessions",
};

enum State {
    Subscribing,
    Connecting(Handshake),
    Led(Ingress),
    /// Holds the term whose leader was lost, and when. The session lasts if another leader is heard of in time.
    Leaderless(SessionTerm, Instant, LeaderSearch),
    /// Holds the log with the request to close, and when that was written. The publications are kept until it is sent.
    Closing(#[expect(dead_code)] Ingress, Arc<PublicationLog>, Instant),
}

pub(super) struct Session {
    config: ClusterConfig,
    state: State,
    egress: EgressSubscriber,
    signals: Inbox<Signal>,
    handoff: Arc<Handoff>,
    report: Arc<Report<SourceMeters>>,
    /// How long a member has to answer a request for a session.
    patience: Duration,
    /// How long the session outlasts its leader.
    leader_wait: Duration,
    /// The host has been told that the driver is lost.
    is_disconnected: bool,
}

impl Session {
    pub fn new(
        config: ClusterConfig,
        egress: EgressSubscriber,
        signals: Inbox<Signal>,
        handoff: Arc<Handoff>,
        report: Arc<Report<SourceMeters>>,
    ) -> Self {
        let (state, patience, leader_wait) = (State::Subscribing, FIRST_PATIENCE, Duration::ZERO);
        Self { config, state, egress, signals, handoff, report, patience, leader_wait, is_disconnected: false }
    }

    fn session_term(&self) -> Option<SessionTerm> {
        match self.state {
            State::Led(Ingress { session_term, .. }) | State::Leaderless(session_term, ..) => Some(session_term),
            _ => None,
        }
    }

    fn is_open(&self) -> bool {
        matches!(&self.state, State::Led(Ingress { state: IngressState::Open, watch, .. }) if !watch.is_doubtful())
    }

    fn take(&mut self, signal: Signal, client: &Client) -> Outcome {
        if let State::Connecting(handshake) = &mut self.state {
            if let Signal::Challenge { correlation_id, session_id } = signal {
                handshake.take_challenge(correlation_id, session_id, client, &self.config, self.egress.awaited());
            }
            // Any other signal is about an earlier session.
            if let Signal::Answer(answer) = signal
                && let Some(Opened { session_term, channel, control, leader_wait }) =
                    handshake.take_answer(&answer, client, &self.config)?
            {
                let ingress = Ingress::new(client, &self.config, session_term, &channel, control);
                self.egress.awaited().forget_all();
                (self.state, self.leader_wait, self.patience) = (State::Led(ingress), leader_wait, FIRST_PATIENCE);
            }
            return Ok(());
        }
        let Some(current) = self.session_term() else { return Ok(()) };
        match signal {
            Signal::NewLeader(session_term, endpoint) if session_term.session_id == current.session_id => {
                logging::info(format_args!("{}: the cluster's leader is now at {endpoint}", self.report.name()));
                let channel = channel_to(&self.config, &endpoint);
                let control = add_control(client, &self.config, &channel);
                self.state = State::Led(Ingress::new(client, &self.config, session_term, &channel, control));
            }
            Signal::Closed(SessionTerm { session_id, .. }, detail) if session_id == current.session_id => {
                let cause = format!("the cluster closed session {session_id}: {}", words(&self.config, &detail));
                return Err(Fault::Cluster(cause));
            }
            Signal::Displaced(SessionTerm { session_id, .. }) if session_id == current.session_id => {
                return Err(Fault::Cluster(format!(
                    "session {session_id} has ended: its id has been given out again on this egressChannel. \
                     Either the cluster has lost its log, or two clusters share the channel"
                )));
            }
            Signal::Silence(session_term) if session_term == current => {
                self.lose_leader("its replies have ended", client);
            }
            _ => {}
        }
        Ok(())
    }

    /// Stops sending to the leader for good. Even if something listens there again, it may be a cluster that has
    /// restarted, and drops all that this session sends.
    fn lose_leader(&mut self, sign: &str, client: &Client) {
        let State::Led(Ingress { session_term, channel, .. }) = &self.state else { return };
        let cause = Status::ClusterFailed.because(format!("lost the cluster's leader: {sign}. Waiting for another"));
        self.report.warn(Topic::Connection, &cause);
        self.handoff.withdraw(cause);
        self.state = State::Leaderless(*session_term, client.now(), LeaderSearch::new(client, &self.config, channel));
    }

    /// Holds the sink's offers back for as long as the leader is in doubt.
    fn watch_leader(&mut self, client: &Client) -> Outcome {
        let State::Led(Ingress { watch, channel, session_term, .. }) = &mut self.state else { return Ok(()) };
        let (was_overdue, was_doubtful) = (watch.is_overdue(), watch.is_doubtful());
        watch.poll(client, &self.config, channel, session_term.term, &self.egress)?;
        if watch.is_overdue() && !was_overdue {
            logging::info(format_args!("{}: the cluster's leader is slow to answer", self.report.name()));
        }

        match (was_doubtful, watch.is_doubtful()) {
            (false, true) => {
                let cause =
                    Status::ClusterFailed.because("the cluster's leader is silent. Waiting for it, or for another");
                self.report.warn(Topic::Connection, &cause);
                self.handoff.hold(cause);
            }
            (true, false) => self.handoff.release(),
            _ => {}
        }
        Ok(())
    }

    fn advance(&mut self, client: &Client) -> Outcome {
        self.watch_leader(client)?;
        let now = client.now();
        let waiting_since = match &mut self.state {
            State::Connecting(handshake) => {
                return handshake.poll(client, &self.config, self.egress.awaited(), &mut self.patience);
            }
            State::Led(ingress) => match ingress.poll(client, &self.handoff)? {
                IngressState::Opening(since) => since,
                IngressState::Open => now,
                IngressState::Broken => {
                    self.lose_leader("it has stopped listening", client);
                    now
                }
            },
            State::Leaderless(_, since, search) => {
                search.poll(client, &self.config, |_| false)?;
                *since
            }
            State::Subscribing | State::Closing(..) => now,
        };
        if now > waiting_since + self.leader_wait {
            let millis = self.leader_wait.as_millis();
            return Err(Fault::Cluster(format!("the session has ended: no leader could be reached for {millis} ms")));
        }
        Ok(())
    }
}

impl Role for Session {
    fn poll(&mut self, client: &Client) -> Outcome<Readiness> {
        if let State::Subscribing = self.state {
            let Some(channel) = self.egress.subscribe(client, &self.config)? else { return Ok(Readiness::Connecting) };
            if std::mem::take(&mut self.is_disconnected) {
                self.egress.order(Order::Tell(ACONN_EVENT_RECONNECTED));
            }
            self.state = State::Connecting(Handshake::new(client.now(), &self.config, channel, self.patience, ADVICE));
        }
        debug_assert!(!matches!(self.state, State::Closing(..)), "a session that is closing was polled");
        self.egress.poll(client, !self.is_open())?;
        while let Some(signal) = self.signals.take() {
            self.take(signal, client)?;
        }
        self.advance(client)?;
        self.report.meters.lag_bytes.set(self.egress.vitals().lag_bytes as u64);
        self.report.meters.state.set(if self.is_open() { ACONN_STATE_LIVE } else { ACONN_STATE_RECONNECTING });
        Ok(if self.is_open() { Readiness::Connected } else { Readiness::Connecting })
    }

    fn interrupted(&mut self, fault: &Fault, failure: Option<&Error>) {
        self.state = State::Subscribing;
        self.report.meters.state.set(if failure.is_some() { ACONN_STATE_FAILED } else { ACONN_STATE_RECONNECTING });
        failure.into_iter().for_each(|failure| self.handoff.fail(failure.clone()));
        self.handoff.change_prefix(None);
        self.handoff.withdraw(fault.clone().into());
        if fault.is_of_driver() && !std::mem::replace(&mut self.is_disconnected, true) {
            self.egress.order(Order::Tell(ACONN_EVENT_DISCONNECTED));
        }
        self.egress.end();
        failure.into_iter().for_each(|failure| self.egress.order(Order::Fail(failure.clone())));
    }

    fn restored(&mut self) {}

    fn sweep(&mut self, _: Instant) {
        self.egress.sweep();
        self.handoff.sweep();
    }

    fn close(&mut self, client: &Client) -> bool {
        self.state = match std::mem::replace(&mut self.state, State::Subscribing) {
            State::Led(mut ingress) => match ingress.request_close(&self.handoff) {
                Some(log) => State::Closing(ingress, log, client.now()),
                None => return true,
            },
            state => state,
        };
        let State::Closing(_, log, since) = &self.state else { return true };
        client.poll_soon(*since);
        log.is_drained()
    }

    fn has_work_for_host(&self) -> bool {
        self.egress.has_work_for_host()
    }

    fn vitals(&self) -> Vitals {
        Vitals { is_cut_off: !self.is_open(), ..self.egress.vitals() }
    }
}
