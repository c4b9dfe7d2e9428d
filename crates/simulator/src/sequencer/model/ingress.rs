//! What members do with the sessions of sinks.

use super::consensus::{Consensus, Role};
use super::log::{Client, Content, SESSION_HEADER_LENGTH};
use super::network::{Arrival, Network, Outlet, Route, ingress_endpoints};
use super::service::{MAX_ENVELOPE, Service};
use crate::framework::{Actor, Millis, fail, require};
use aconn_base::ids::{ClusterSessionId, LeadershipTermId, StreamId};
use aconn_protocol::cluster::PROBE_VERSION;
use aconn_protocol::sbe::cluster::*;
use std::collections::BTreeMap;
use std::rc::Rc;

const SESSION_TIMEOUT: Millis = 10_000;
const HEARTBEAT_TIMEOUT_NANOS: i64 = 1_500_000_000;

struct Session {
    client: Client,
    egress: Outlet,
    /// It has yet to be told of this leader, on a stream that reaches it.
    is_inherited: bool,
    /// The publication that it is tied to, once it has used one with this leader.
    route: Option<Route>,
    last_activity: Millis,
}

/// One leader's sessions, for as long as it leads.
pub struct Sessions {
    actor: Rc<Actor>,
    leader: usize,
    pub term: LeadershipTermId,
    /// It goes on from the log's, so the id of a session that was never committed is given out again.
    last_id: i64,
    sessions: BTreeMap<ClusterSessionId, Session>,
}

fn event(consensus: &Consensus, by: usize, ids: (ClusterSessionId, i64), code: EventCode, detail: &str) -> Vec<u8> {
    let event = SessionEvent {
        cluster_session_id: ids.0.0,
        correlation_id: ids.1,
        leadership_term_id: consensus.members[by].term.0,
        leader_member_id: consensus.members[by].leader as i32,
        code,
        version: Some(0),
        leader_heartbeat_timeout_ns: Some(HEARTBEAT_TIMEOUT_NANOS),
        detail: detail.into(),
    };
    event.encode()
}

/// A follower answers only a request for a session.
pub fn redirect(consensus: &Consensus, network: &mut Network, route: Route, bytes: &[u8]) {
    let member = &consensus.members[route.member];
    if let (Role::Follower, Some(Message::SessionConnectRequest(request))) = (member.role, Message::decode(bytes)) {
        let ids = (ClusterSessionId(-1), request.correlation_id);
        let answer = event(consensus, route.member, ids, EventCode::Redirect, &ingress_endpoints());
        network.open((route.member, member), route.host, StreamId(request.response_stream_id)).send(&answer);
    }
}

impl Sessions {
    /// A leader that has only just started closes the sessions of the log, and tells none of them.
    pub fn take_over(
        actor: Rc<Actor>,
        leader: usize,
        consensus: &mut Consensus,
        network: &mut Network,
        service: &Service,
    ) -> Self {
        let (term, last_id) = (consensus.members[leader].term, service.last_session_id);
        let mut this = Self { actor, leader, term, last_id, sessions: BTreeMap::new() };
        let is_starting = std::mem::take(&mut consensus.members[leader].is_starting);
        for (&id, &client) in &service.sessions {
            if is_starting {
                consensus.append(leader, Content::Closed(id));
            } else {
                this.greet(consensus, network, id, client, None, this.actor.now());
            }
        }
        this
    }

    /// With no `route`, the session is of an earlier leader.
    fn greet(
        &mut self,
        consensus: &Consensus,
        network: &mut Network,
        id: ClusterSessionId,
        client: Client,
        route: Option<Route>,
        last_activity: Millis,
    ) {
        let egress = network.open((self.leader, &consensus.members[self.leader]), client.host, client.stream_id);
        egress.send(&event(consensus, self.leader, (id, client.correlation_id), EventCode::Ok, ""));
        if route.is_none() {
            let news = NewLeaderEvent {
                leadership_term_id: self.term.0,
                cluster_session_id: id.0,
                leader_member_id: self.leader as i32,
                ingress_endpoints: ingress_endpoints().into(),
            };
            egress.send(&news.encode());
        }
        self.sessions.insert(id, Session { client, egress, is_inherited: route.is_none(), route, last_activity });
    }

    pub fn take(&mut self, consensus: &mut Consensus, network: &mut Network, route: Route, arrival: &Arrival) {
        let Arrival::Message(bytes) = arrival else {
            return self.close_where(consensus, "TIMEOUT", |session| session.route == Some(route));
        };
        let Some(request) = Message::decode(bytes) else { fail!("bad-request", "a member cannot read {bytes:?}") };
        let (term, id) = match &request {
            Message::SessionConnectRequest(it) => return self.connect(consensus, network, route, it),
            Message::SessionMessageHeader(it) => (it.leadership_term_id, it.cluster_session_id),
            Message::SessionKeepAlive(it) => (it.leadership_term_id, it.cluster_session_id),
            Message::SessionCloseRequest(it) => (it.leadership_term_id, it.cluster_session_id),
            Message::AdminRequest(it) => (it.leadership_term_id, it.cluster_session_id),
            _ => fail!("bad-request", "a member has no rule for {request:?}"),
        };
        let id = ClusterSessionId(id);
        let Some(session) = self.sessions.get_mut(&id).filter(|_| term == self.term.0) else { return };
        match request {
            Message::SessionKeepAlive(_) => {
                (session.last_activity, session.is_inherited) = (self.actor.now(), false);
                session.route.get_or_insert(route);
            }
            Message::SessionCloseRequest(_) => {
                self.sessions.remove(&id);
                consensus.append(self.leader, Content::Closed(id));
            }
            Message::AdminRequest(AdminRequest { correlation_id, request_type, .. }) => {
                let refusal = AdminResponse {
                    cluster_session_id: id.0,
                    correlation_id,
                    request_type,
                    response_code: AdminResponseCode::UnauthorisedAccess,
                    message: "not authorised".into(),
                    payload: &[],
                };
                session.egress.send(&refusal.encode());
            }
            _ => {
                session.last_activity = self.actor.now();
                let payload = bytes[SESSION_HEADER_LENGTH..].to_vec();
                require!(payload.len() <= MAX_ENVELOPE, "bad-request", "{} bytes do not fit the log", payload.len());
                consensus.append(self.leader, Content::Message { session: id, host: route.host, payload });
            }
        }
    }

    fn connect(&mut self, consensus: &mut Consensus, network: &mut Network, route: Route, it: &SessionConnectRequest) {
        self.last_id += 1;
        let (id, correlation_id) = (ClusterSessionId(self.last_id), it.correlation_id);
        let client = Client { host: route.host, stream_id: StreamId(it.response_stream_id), correlation_id };
        if it.version == Some(PROBE_VERSION) {
            let refusal =
                event(consensus, self.leader, (id, correlation_id), EventCode::Error, "invalid client version");
            network.open((self.leader, &consensus.members[self.leader]), client.host, client.stream_id).send(&refusal);
        } else {
            self.actor.tell(format_args!("member {} opens session {id} for host {}", self.leader, route.host));
            consensus.append(self.leader, Content::Opened(id, client));
            self.greet(consensus, network, id, client, Some(route), self.actor.now());
        }
    }

    /// The service never waits for egress.
    pub fn reply(&self, id: ClusterSessionId, timestamp: i64, payload: &[u8]) {
        let header = SessionMessageHeader { leadership_term_id: self.term.0, cluster_session_id: id.0, timestamp };
        if let Some(session) = self.sessions.get(&id).filter(|session| session.egress.backlog() < 256) {
            session.egress.send(&[&header.encode(), payload].concat());
        }
    }

    pub fn step(&mut self, consensus: &mut Consensus, network: &mut Network) {
        let now = self.actor.now();
        self.close_where(consensus, "TIMEOUT", |session| now > session.last_activity + SESSION_TIMEOUT);
        // A leader tries to tell a session of itself until that times out.
        let untold = self.sessions.extract_if(.., |_, session| session.is_inherited && session.egress.is_broken());
        for (id, session) in Vec::from_iter(untold) {
            self.greet(consensus, network, id, session.client, None, session.last_activity);
        }
    }

    pub fn close_all(&mut self, consensus: &mut Consensus) {
        self.close_where(consensus, "SERVICE_ACTION", |_| true);
    }

    fn close_where(&mut self, consensus: &mut Consensus, detail: &str, is_closed: impl Fn(&Session) -> bool) {
        for (id, session) in self.sessions.extract_if(.., |_, session| is_closed(session)) {
            self.actor.tell(format_args!("member {} closes session {id}: {detail}", self.leader));
            let ids = (id, session.client.correlation_id);
            session.egress.send(&event(consensus, self.leader, ids, EventCode::Closed, detail));
            consensus.append(self.leader, Content::Closed(id));
        }
    }
}

/// None unless it is a message for the log.
pub fn payload_of(arrival: &Arrival) -> Option<&[u8]> {
    let Arrival::Message(bytes) = arrival else { return None };
    matches!(Message::decode(bytes), Some(Message::SessionMessageHeader(_))).then(|| &bytes[SESSION_HEADER_LENGTH..])
}
