//! A model of Aeron Cluster whose service echoes. Every leader is on the one driver, and is reached over IPC.

use super::leader::{Content, Egress, Leader, SessionIndex};
use crate::driver::Driver;
use crate::framework::{Actor, Fault, Millis, fail, fault_kinds, require};
use crate::message::{number_in, payload};
use aconn_base::ids::{ClusterSessionId, LeadershipTermId, RegistrationId, StreamId};
use aconn_protocol::cluster::PROBE_VERSION;
use aconn_protocol::sbe::Header;
use aconn_protocol::sbe::cluster::*;
use aconn_shm::Writer;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub const SESSION_TIMEOUT: Millis = 3000;
/// In what the service sends unasked, and in its replies to another client. The host never counts that far.
pub const GREETING: u64 = 1 << 40;
const MEMBERS: &str = "0=a:1,1=b:1,2=c:1";

fault_kinds! {
    pub enum ClusterFault {
        Resignation,
        /// Its streams last until the driver times it out.
        KillLeader,
        /// The others elect a leader after the amount in milliseconds, and for the fault's length the old one talks on.
        DeposeLeader,
        PauseCluster,
        /// The leader's client of the driver runs on, as during a snapshot.
        SuspendCluster,
        /// It forgets its sessions, and tells no one.
        RestartCluster,
        /// It starts in an empty directory, so the last term and the last session id are given out again.
        RebuildCluster,
        CloseSessions,
        /// It has no room for another session.
        Fill,
    }
}

/// One of all the sessions that a run has had.
pub struct SessionRecord {
    pub id: ClusterSessionId,
    pub is_strangers: bool,
    /// The cluster has ended it for a reason of its own.
    pub is_dropped: bool,
    /// Of the request that opened it.
    pub correlation_id: i64,
}

#[derive(Clone)]
struct Session {
    index: SessionIndex,
    /// Of the request that opened it.
    correlation_id: i64,
    /// The publication that it is tied to, once it has used one with this leader.
    ingress: Option<RegistrationId>,
    last_activity: Millis,
    /// It has sent this leader a keep-alive.
    is_heard: bool,
}

/// A leader, and the sessions that it knows. A deposed one knows them as they were.
struct Member {
    leader: Leader,
    sessions: BTreeMap<ClusterSessionId, Session>,
}

pub struct Cluster {
    actor: Rc<Actor>,
    pub heartbeat_timeout: Millis,
    term: LeadershipTermId,
    last_session_id: ClusterSessionId,
    leading: Option<Member>,
    /// With the time at which it learns that it has been.
    deposed: Option<(Member, Millis)>,
    /// The sessions, while there is no leader to hold them.
    orphans: BTreeMap<ClusterSessionId, Session>,
    leader_count: usize,
    /// There is no leader until then.
    election_end: Millis,
    /// The next leader's first client is a stranger on the host's egress channel.
    is_stranger_waiting: bool,
    paused_until: Millis,
    suspended_until: Millis,
    full_until: Millis,
    /// Answers to probes, each with a publication of its own.
    answers: Vec<(RegistrationId, Writer, Vec<u8>)>,
    pub has_lost_its_log: bool,
    pub records: Vec<SessionRecord>,
    pub egress: Egress,
    /// The numbers of the host's messages that a leader has read while it knew their session.
    pub read: BTreeSet<u64>,
    /// Those of them that are in its present log. Over IPC, a rebuilt cluster can read what the last one did.
    logged: BTreeSet<u64>,
    /// How often each request for a session has been read, by its correlation id. Over IPC, two leaders can read one.
    pub requests: BTreeMap<i64, u32>,
    /// When a request for a session was last turned down, forgotten or answered again, or a session was closed.
    pub turned_away_at: Option<Millis>,
    /// The subscription of a host that has died keeps the leader from writing.
    pub is_held_back: bool,
}

impl Cluster {
    pub fn new(actor: Rc<Actor>, heartbeat_timeout: Millis) -> Self {
        Self {
            actor,
            heartbeat_timeout,
            term: LeadershipTermId(0),
            last_session_id: ClusterSessionId(0),
            leading: None,
            deposed: None,
            orphans: BTreeMap::new(),
            leader_count: 0,
            election_end: 0,
            is_stranger_waiting: false,
            paused_until: 0,
            suspended_until: 0,
            full_until: 0,
            answers: Vec::new(),
            has_lost_its_log: false,
            records: Vec::new(),
            egress: Egress::new(),
            read: BTreeSet::new(),
            logged: BTreeSet::new(),
            requests: BTreeMap::new(),
            turned_away_at: None,
            is_held_back: false,
        }
    }

    pub fn has_leader(&self) -> bool {
        self.leading.is_some()
    }

    pub fn is_paused(&self) -> bool {
        self.actor.now() < self.paused_until.max(self.suspended_until)
    }

    /// Whether the leader has heard from this session.
    pub fn serves(&self, index: SessionIndex) -> bool {
        self.leading.iter().flat_map(|it| it.sessions.values()).any(|it| it.index == index && it.is_heard)
    }

    /// How many of the host's sessions are open.
    pub fn open_sessions(&self) -> usize {
        let sessions = self.leading.iter().flat_map(|it| it.sessions.values());
        sessions.filter(|session| !self.records[session.index].is_strangers).count()
    }

    /// How many messages the leader has been unable to send.
    pub fn backlog(&self) -> usize {
        self.leading.as_ref().map_or(0, |member| member.leader.backlog())
    }

    pub fn suffer(&mut self, driver: &mut Driver, fault: &Fault) -> Option<()> {
        use ClusterFault::*;
        let (kind, now) = (fault.kind()?, self.actor.now());
        let until = now + fault.lasts;
        match kind {
            Resignation => self.lose_leader(until)?.leader.resign(driver),
            KillLeader => _ = self.lose_leader(until)?,
            DeposeLeader => self.deposed = Some((self.lose_leader(now + fault.amount)?, until)),
            PauseCluster => self.paused_until = until,
            SuspendCluster => self.suspended_until = until,
            Fill => self.full_until = until,
            CloseSessions => {
                let mut member = self.leading.take()?;
                member.sessions.values().for_each(|session| self.records[session.index].is_dropped = true);
                self.close_where(&mut member, "SERVICE_ACTION", |_| true);
                (self.leading, self.turned_away_at) = (Some(member), Some(now));
            }
            RestartCluster | RebuildCluster => {
                self.lose_leader(until);
                (self.deposed, self.election_end) = (None, until);
                if kind == RebuildCluster {
                    self.term = LeadershipTermId((self.term.0 - 1).max(0));
                    self.last_session_id = ClusterSessionId(self.orphans.keys().last().map_or(0, |id| id.0 - 1));
                    (self.is_stranger_waiting, self.has_lost_its_log) = (true, true);
                    self.logged.clear();
                }
                self.orphans.clear();
                self.records.iter_mut().for_each(|record| record.is_dropped = true);
            }
        }
        Some(())
    }

    fn lose_leader(&mut self, election_end: Millis) -> Option<Member> {
        let member = self.leading.take()?;
        (self.orphans, self.election_end) = (member.sessions.clone(), election_end);
        self.answers.clear();
        Some(member)
    }

    pub fn step(&mut self, driver: Option<&mut Driver>) {
        let now = self.actor.now();
        let is_alive = |member: &Member| driver.as_ref().is_some_and(|it| it.has_client(&member.leader.heartbeat));
        self.deposed.take_if(|(member, _)| !is_alive(member));
        if !self.leading.as_ref().is_some_and(is_alive) {
            self.lose_leader(now);
        }
        let Some(driver) = driver else { return };
        let is_still = self.is_paused() || driver.is_paused();
        for member in self.leading.iter_mut().chain(self.deposed.as_mut().map(|(member, _)| member)) {
            if now >= self.paused_until {
                member.leader.heartbeat.set(driver.clock().0);
            }
            if is_still {
                member.sessions.values_mut().for_each(|session| session.last_activity = now);
            }
        }
        if is_still {
            return;
        }
        match self.deposed.take() {
            Some((member, until)) if now >= until => member.leader.resign(driver),
            Some((member, until)) => self.deposed = Some((self.linger(member, driver), until)),
            None => {}
        }
        self.leading = match self.leading.take() {
            Some(member) => Some(self.lead(member, driver)),
            None if now >= self.election_end && !driver.lacks_counters() => Some(self.elect(driver)),
            None => None,
        };
        self.is_held_back = self.leading.as_ref().is_some_and(|member| member.leader.is_held_back(driver));
    }

    fn elect(&mut self, driver: &mut Driver) -> Member {
        self.term.0 += 1;
        self.actor.tell(format_args!("term {} has leader number {}", self.term, self.leader_count));
        let (mut leader, now) =
            (Leader::start(self.actor.clone(), driver, self.leader_count, self.term), self.actor.now());
        self.leader_count += 1;
        let mut sessions = std::mem::take(&mut self.orphans);
        for (&id, session) in &mut sessions {
            *session = Session { ingress: None, last_activity: now, is_heard: false, ..*session };
            // The service has a publication of its own, so what it sends can come first.
            if self.actor.one_in(4) {
                self.reply(&mut leader, id, session.index, GREETING + self.leader_count as u64);
            }
            let opened = self.event(&leader, id, session.correlation_id, EventCode::Ok, "");
            leader.send(Some(session.index), Content::Opened, opened);
            let news = NewLeaderEvent {
                leadership_term_id: leader.term.0,
                cluster_session_id: id.0,
                leader_member_id: leader.member_id().0,
                ingress_endpoints: MEMBERS.into(),
            };
            leader.send(Some(session.index), Content::NewLeader(leader.member_id()), news.encode());
        }
        Member { leader, sessions }
    }

    fn lead(&mut self, mut member: Member, driver: &mut Driver) -> Member {
        for (from, request) in member.leader.take_requests(driver) {
            match Message::decode(&request) {
                Some(Message::SessionConnectRequest(it)) if it.version == Some(PROBE_VERSION) => {
                    self.refuse_probe(&member.leader, driver, it.correlation_id, StreamId(it.response_stream_id));
                }
                Some(Message::SessionConnectRequest(it)) => self.answer(&mut member, from, it.correlation_id, true),
                Some(Message::ChallengeResponse(it)) => self.answer(&mut member, from, it.correlation_id, false),
                _ => self.serve(&mut member, from, &request, true),
            }
        }
        // Its handshake takes longer than the leader does to read what was waiting on ingress.
        if std::mem::take(&mut self.is_stranger_waiting) {
            let id = self.next_session_id();
            let index = self.open(&mut member, id, 2, None);
            self.reply(&mut member.leader, id, index, GREETING);
        }
        self.time_out(&mut member, driver);
        member.leader.flush(driver, usize::MAX, &mut self.egress);
        for (publication, ..) in self.answers.extract_if(.., |(_, writer, answer)| writer.write(answer, 0).is_ok()) {
            driver.close_publication(publication);
        }
        member
    }

    /// A deposed leader commits nothing once another has been elected, and its service is slow. It answers pings, and
    /// times out the sessions that have left it.
    fn linger(&mut self, mut member: Member, driver: &mut Driver) -> Member {
        let commits = member.leader.index + 1 == self.leader_count;
        for (from, request) in member.leader.take_requests(driver) {
            self.serve(&mut member, from, &request, commits);
        }
        self.time_out(&mut member, driver);
        member.leader.flush(driver, usize::from(self.actor.one_in(2)), &mut self.egress);
        member
    }

    fn time_out(&mut self, member: &mut Member, driver: &Driver) {
        let is_over = |session: &Session| {
            session.ingress.is_some_and(|id| !driver.publications.contains_key(&id))
                || self.actor.now() > session.last_activity + SESSION_TIMEOUT
        };
        // A client that has not been told of its session, or of this leader, cannot keep it alive.
        let untold = member.sessions.values().filter(|it| self.is_held_back && !it.is_heard && is_over(it));
        untold.for_each(|session| self.records[session.index].is_dropped = true);
        self.close_where(member, "TIMEOUT", is_over);
    }

    fn close_where(&self, member: &mut Member, detail: &str, is_closed: impl Fn(&Session) -> bool) {
        for (id, session) in member.sessions.extract_if(.., |_, session| is_closed(session)) {
            self.actor.tell(format_args!("leader number {} closes session {id}: {detail}", member.leader.index));
            let closed = self.event(&member.leader, id, session.correlation_id, EventCode::Closed, detail);
            member.leader.send(Some(session.index), Content::Other, closed);
        }
    }

    /// Takes a message within a session. A leader drops one of another term, or of a session that it does not know.
    fn serve(&mut self, Member { leader, sessions }: &mut Member, from: RegistrationId, bytes: &[u8], commits: bool) {
        let Some(request) = Message::decode(bytes) else { fail!("bad-request", "the cluster cannot read {bytes:?}") };
        let (term, id) = match &request {
            Message::SessionMessageHeader(it) => (it.leadership_term_id, it.cluster_session_id),
            Message::SessionKeepAlive(it) => (it.leadership_term_id, it.cluster_session_id),
            Message::SessionCloseRequest(it) => (it.leadership_term_id, it.cluster_session_id),
            Message::AdminRequest(it) => (it.leadership_term_id, it.cluster_session_id),
            _ => return,
        };
        let id = ClusterSessionId(id);
        let Some(session) = sessions.get_mut(&id).filter(|_| term == leader.term.0) else { return };
        match request {
            Message::SessionKeepAlive(_) => {
                (session.last_activity, session.is_heard) = (self.actor.now(), true);
                session.ingress.get_or_insert(from);
            }
            Message::SessionCloseRequest(_) => _ = sessions.remove(&id),
            Message::AdminRequest(AdminRequest { correlation_id, request_type, .. }) => {
                let refusal = AdminResponse {
                    cluster_session_id: id.0,
                    correlation_id,
                    request_type,
                    response_code: AdminResponseCode::UnauthorisedAccess,
                    message: "not authorised".into(),
                    payload: &[],
                };
                leader.send(Some(session.index), Content::Other, refusal.encode());
            }
            _ => {
                session.last_activity = self.actor.now();
                let message = Header::decode(bytes).and_then(|it| it.after_block(bytes)).expect("it has been decoded");
                let number = number_in(message);
                require!(message == payload(number), "spoilt", "the cluster gets {number} with other bytes");
                self.read.insert(number);
                require!(self.logged.insert(number), "repeat", "the cluster gets {number} twice");
                if commits {
                    self.reply(leader, id, session.index, number);
                }
            }
        }
    }

    fn next_session_id(&mut self) -> ClusterSessionId {
        self.last_session_id.0 += 1;
        self.last_session_id
    }

    fn refuse_probe(&mut self, leader: &Leader, driver: &mut Driver, correlation_id: i64, stream_id: StreamId) {
        let (id, publication) = (self.next_session_id(), driver.next_id());
        let answer = self.event(leader, id, correlation_id, EventCode::Error, "invalid client version");
        driver.publish(publication, leader.client_id, stream_id, None, None);
        self.answers.push((publication, driver.writer(publication), answer));
    }

    fn answer(&mut self, member: &mut Member, from: RegistrationId, correlation_id: i64, may_challenge: bool) {
        let (id, now) = (self.next_session_id(), self.actor.now());
        if *self.requests.entry(correlation_id).and_modify(|count| *count += 1).or_insert(1) > 1 {
            self.turned_away_at = Some(now);
        }
        let event = |id, code, detail| Some(self.event(&member.leader, id, correlation_id, code, detail));
        let answer = match self.actor.pick(0..10) {
            _ if now < self.full_until => event(id, EventCode::Error, "concurrent session limit"),
            0 => event(ClusterSessionId(-1), EventCode::Redirect, MEMBERS),
            1 => event(id, EventCode::Closed, "election"),
            2 if self.actor.one_in(4) => None,
            3 | 4 if may_challenge => {
                Some(Challenge { correlation_id, cluster_session_id: id.0, encoded_challenge: b"?" }.encode())
            }
            _ => {
                self.open(member, id, correlation_id, Some(from));
                return;
            }
        };
        if answer.is_none() || now < self.full_until {
            self.actor.tell("turns a request for a session away");
            self.turned_away_at = Some(now);
        }
        answer.into_iter().for_each(|answer| member.leader.send(None, Content::Other, answer));
    }

    /// A stranger's session has no `ingress`.
    fn open(
        &mut self,
        member: &mut Member,
        id: ClusterSessionId,
        correlation_id: i64,
        ingress: Option<RegistrationId>,
    ) -> SessionIndex {
        let (index, last_activity) = (self.records.len(), self.actor.now());
        self.records.push(SessionRecord { id, is_strangers: ingress.is_none(), is_dropped: false, correlation_id });
        member.sessions.insert(id, Session { index, correlation_id, ingress, last_activity, is_heard: false });
        let opened = self.event(&member.leader, id, correlation_id, EventCode::Ok, "");
        member.leader.send(Some(index), Content::Opened, opened);
        index
    }

    fn reply(&self, leader: &mut Leader, id: ClusterSessionId, index: SessionIndex, number: u64) {
        let timestamp = self.actor.clock().0;
        let header = SessionMessageHeader { leadership_term_id: leader.term.0, cluster_session_id: id.0, timestamp };
        leader.send(Some(index), Content::Reply { number, timestamp }, [header.encode(), payload(number)].concat());
    }

    fn event(&self, by: &Leader, id: ClusterSessionId, correlation_id: i64, code: EventCode, detail: &str) -> Vec<u8> {
        let event = SessionEvent {
            cluster_session_id: id.0,
            correlation_id,
            leadership_term_id: by.term.0,
            leader_member_id: by.member_id().0,
            code,
            version: Some(0),
            leader_heartbeat_timeout_ns: Some(self.heartbeat_timeout * 1_000_000),
            detail: detail.into(),
        };
        event.encode()
    }
}
