//! A session's two publications to its leader.
//!
//! The conductor has one, for connecting, keep-alives and pings, and the cluster ties the session to that. The host's sink
//! has the other to itself, so its offers share nothing with the conductor.

use super::watch::LeaderWatch;
use crate::sink::Handoff;
use aconn_base::config::{Channel, ClusterConfig};
use aconn_base::ids::CorrelationId;
use aconn_protocol::client::RequestPublication;
use aconn_protocol::cluster::SessionTerm;
use aconn_protocol::{Client, Outcome, Publication};
use aconn_shm::PublicationLog;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Far less than any usual session timeout, since a cluster never says what its own is. By default that is 10 s.
const KEEP_ALIVE_PERIOD: Duration = Duration::from_millis(250);
/// The correlation id of the conductor's pings. The sink's last ping has the session's own, which is never 0.
const PING_ID: CorrelationId = CorrelationId(0);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum IngressState {
    /// Holds when the publications were asked for.
    Opening(Instant),
    Open,
    Broken,
}

pub(super) struct Ingress {
    pub session_term: SessionTerm,
    pub channel: Channel,
    pub watch: LeaderWatch,
    control: RequestPublication,
    data: Publication,
    log: Option<Arc<PublicationLog>>,
    pub state: IngressState,
    next_keep_alive: Instant,
}

impl Ingress {
    pub fn new(
        client: &Client,
        config: &ClusterConfig,
        session_term: SessionTerm,
        channel: &Channel,
        control: RequestPublication,
    ) -> Self {
        let data = Publication::add(client, channel, config.ingress_stream_id.id(), true, &[]);
        let now = client.now();
        let (channel, watch) = (channel.clone(), LeaderWatch::new(now));
        Self {
            session_term,
            channel,
            watch,
            control,
            data,
            log: None,
            state: IngressState::Opening(now),
            next_keep_alive: now,
        }
    }

    pub fn poll(&mut self, client: &Client, handoff: &Handoff) -> Outcome<IngressState> {
        let has_control = self.control.poll_connected()?;
        if has_control && client.now() >= self.next_keep_alive && self.control.offer(&self.session_term.keep_alive())? {
            self.next_keep_alive = client.now() + KEEP_ALIVE_PERIOD;
            if self.watch.wants_ping(client.now()) {
                self.control.offer(&self.session_term.ping(PING_ID))?;
            }
        }
        self.log = self.data.poll()?;
        match (self.state, self.log.as_ref().filter(|log| has_control && log.is_connected())) {
            (IngressState::Opening(_), Some(log))
                if !self.watch.is_doubtful() && handoff.provide(log.clone(), self.session_term.header()) =>
            {
                self.state = IngressState::Open
            }
            (IngressState::Opening(since), _) => client.poll_soon(since),
            (_, None) => self.state = IngressState::Broken,
            (_, Some(_)) => {}
        }
        Ok(self.state)
    }

    /// Asks the cluster to close the session, behind all that the sink accepted. Returns the log that holds the
    /// request.
    pub fn request_close(&mut self, handoff: &Handoff) -> Option<Arc<PublicationLog>> {
        // The request could reach a rebuilt cluster, and close another's session. Ours ends with its publications.
        if self.watch.is_doubtful() {
            return None;
        }
        let request = self.session_term.close();
        if handoff.append(&request) {
            return self.log.clone();
        }
        // With messages unsent, the sink's close has already said that they are lost.
        self.control.offer(&request).is_ok_and(|is_taken| is_taken).then(|| self.control.log().cloned())?
    }
}
