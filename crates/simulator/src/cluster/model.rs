//! A model of Aeron Cluster whose service echoes. Every leader is on the one driver, and is reached over IPC.

use crate::driver::Driver;
use crate::framework::{Actor, Millis};
use crate::message::payload;
use aconn_protocol::cluster::{PROBE_VERSION, SCHEMA, code, template};
use aconn_protocol::wire::{Decoder, Encoder};
use aconn_shm::frame::{self, HEADER_LENGTH};
use aconn_shm::{Counter, Writer};
use std::collections::{BTreeMap, VecDeque};

pub const SESSION_TIMEOUT: Millis = 3000;
const UNAUTHORISED: i32 = 2;
const EGRESS_STREAM: i32 = 102;
/// In the reply to another client. The host never counts that far.
const STRANGERS_NUMBER: u64 = 1 << 40;
const MEMBERS: &str = "0=a:1,1=b:1,2=c:1";

struct Session {
    /// Of the request that opened it.
    correlation_id: i64,
    /// The publication that it is tied to, once it has used one with this leader.
    ingress: Option<i64>,
    last_activity: Millis,
}

/// What outlasts a leader.
#[derive(Default)]
pub struct Cluster {
    heartbeat_timeout: Millis,
    term: i64,
    next_session_id: i64,
    sessions: BTreeMap<i64, Session>,
    leader: Option<Leader>,
    /// There is no leader until then.
    election_end: Millis,
    /// The next leader's first client is a stranger on the host's egress channel.
    is_stranger_waiting: bool,
    pub paused_until: Millis,
    /// The leader's client of the driver runs on, as during a snapshot.
    pub suspended_until: Millis,
    pub full_until: Millis,
    /// The number of the last message in its log.
    last_applied: Option<u64>,
    /// When a leader last wrote to egress.
    pub last_reply: Millis,
}

struct Leader {
    client_id: i64,
    heartbeat: Counter,
    subscription: i64,
    publication: i64,
    writer: Writer,
    unsent: VecDeque<Vec<u8>>,
    fragments: BTreeMap<i64, Vec<u8>>,
    /// Answers to probes, each with a publication of its own.
    answers: Vec<(i64, Writer, Vec<u8>)>,
}

impl Cluster {
    pub fn new(heartbeat_timeout: Millis) -> Self {
        Self { heartbeat_timeout, ..Self::default() }
    }

    /// The leader resigns. With no driver given it is killed, and its streams last until the driver times it out.
    pub fn lose_leader(&mut self, driver: Option<&mut Driver>, until: Millis) {
        if let Some((leader, driver)) = self.leader.take().zip(driver) {
            driver.unsubscribe(leader.subscription);
            driver.close_publication(leader.publication);
        }
        self.election_end = until;
    }

    /// As by a restart: no one is told.
    pub fn forget_sessions(&mut self) {
        self.sessions.clear();
    }

    /// As when it starts in an empty directory: the last term and the last session id are given out again.
    pub fn forget_log(&mut self) {
        self.term = (self.term - 1).max(0);
        self.next_session_id = self.sessions.keys().last().map_or(0, |id| id - 1);
        (self.is_stranger_waiting, self.last_applied) = (true, None);
        self.sessions.clear();
    }

    pub fn close_sessions(&mut self) {
        if self.leader.is_some() {
            Vec::from_iter(self.sessions.keys().copied()).into_iter().for_each(|id| self.close(id, "SERVICE_ACTION"));
        }
    }

    /// How many replies it has been unable to send.
    pub fn backlog(&self) -> usize {
        self.leader.as_ref().map_or(0, |leader| leader.unsent.len())
    }

    pub fn step(&mut self, world: &Actor, driver: &mut Driver) {
        let now = world.now();
        if now < self.paused_until || driver.is_paused() {
            self.sessions.values_mut().for_each(|session| session.last_activity = now);
            return;
        }
        if self.leader.as_ref().is_none_or(|leader| !leader.heartbeat.is_allocated()) {
            self.leader = None;
            if now >= self.election_end && !driver.lacks_counters() {
                self.elect(world, driver);
            }
            return;
        }
        self.leader.iter().for_each(|leader| leader.heartbeat.set(world.clock()));
        if now < self.suspended_until {
            self.sessions.values_mut().for_each(|session| session.last_activity = now);
            return;
        }
        for (from, request) in self.take_requests(driver) {
            self.serve(world, driver, from, &request).expect("a request that is well formed");
        }
        // Its handshake takes longer than the leader does to read what was waiting on ingress.
        if std::mem::take(&mut self.is_stranger_waiting) {
            self.next_session_id += 1;
            self.open(self.next_session_id, 2, None, now);
            self.reply(self.next_session_id, &payload(STRANGERS_NUMBER), now);
        }
        let is_tied_to_none =
            |session: &Session| session.ingress.is_some_and(|id| !driver.publications.contains_key(&id));
        let is_silent = |session: &Session| now > session.last_activity + SESSION_TIMEOUT;
        let over = self.sessions.iter().filter(|(_, session)| is_tied_to_none(session) || is_silent(session));
        for id in Vec::from_iter(over.map(|(&id, _)| id)) {
            self.close(id, "TIMEOUT");
        }
        let Some(Leader { writer, unsent, answers, .. }) = &mut self.leader else { return };
        while unsent.front().is_some_and(|reply| writer.write(reply, 0).is_ok()) {
            unsent.pop_front();
            self.last_reply = now;
        }
        for (publication, ..) in answers.extract_if(.., |(_, writer, answer)| writer.write(answer, 0).is_ok()) {
            driver.close_publication(publication);
        }
    }

    fn elect(&mut self, world: &Actor, driver: &mut Driver) {
        let (client_id, subscription, publication) = (driver.next_id(), driver.next_id(), driver.next_id());
        let heartbeat = driver.admit(client_id);
        driver.subscribe(subscription, client_id, 101, None);
        driver.publish(publication, client_id, EGRESS_STREAM, None, None);
        let (writer, unsent, fragments) = (driver.writer(publication), VecDeque::new(), BTreeMap::new());
        self.leader = Some(Leader {
            client_id,
            heartbeat,
            subscription,
            publication,
            writer,
            unsent,
            fragments,
            answers: Vec::new(),
        });
        self.term += 1;
        world.tell(format_args!("term {} has a leader", self.term));
        for id in Vec::from_iter(self.sessions.keys().copied()) {
            self.open(id, self.sessions[&id].correlation_id, None, world.now());
            let fixed = Encoder::default().long(self.term).long(id).int(self.leader_id());
            self.send(SCHEMA.message(template::NEW_LEADER, fixed, &[MEMBERS]));
        }
    }

    fn open(&mut self, id: i64, correlation_id: i64, ingress: Option<i64>, now: Millis) {
        self.sessions.insert(id, Session { correlation_id, ingress, last_activity: now });
        self.send_event(id, correlation_id, code::OK, "");
    }

    fn reply(&mut self, id: i64, payload: &[u8], now: Millis) {
        let fixed = Encoder::default().long(self.term).long(id).long(now);
        self.send([&SCHEMA.message(template::SESSION_MESSAGE, fixed, &[]), payload].concat());
    }

    fn leader_id(&self) -> i32 {
        (self.term % 3) as i32
    }

    fn take_requests(&mut self, driver: &Driver) -> Vec<(i64, Vec<u8>)> {
        let (mut requests, Some(leader)) = (Vec::new(), &mut self.leader) else { return Vec::new() };
        for (id, publication, position) in driver.images(leader.subscription) {
            while let Some(frame) = publication.log.copy_frame(position.get()) {
                let [length, kind] = [0, 4].map(|at| u32::from_le_bytes(*frame[at..].first_chunk().unwrap()));
                position.set(position.get() + frame.len() as i64);
                if kind & frame::BEGIN != 0 {
                    leader.fragments.insert(id, Vec::new());
                }
                if let (Some(message), frame::DATA) = (leader.fragments.get_mut(&id), kind & frame::TYPE_MASK) {
                    message.extend(&frame[HEADER_LENGTH..length as usize]);
                    requests.extend((kind & frame::END != 0).then(|| (id, message.clone())));
                }
            }
        }
        requests
    }

    fn serve(&mut self, world: &Actor, driver: &mut Driver, from: i64, request: &[u8]) -> Option<()> {
        let (kind, mut fixed, Decoder(payload)) = SCHEMA.split(request)?;
        if matches!(kind, template::CONNECT | template::CHALLENGE_RESPONSE) {
            match (fixed.long()?, fixed.int()?, fixed.int()?) {
                (correlation_id, stream_id, PROBE_VERSION) => self.refuse_probe(driver, correlation_id, stream_id),
                (correlation_id, ..) => self.answer(world, from, kind, correlation_id),
            }
            return Some(());
        }
        let (term, id) = (fixed.long()?, fixed.long()?);
        let Some(session) = self.sessions.get_mut(&id).filter(|_| term == self.term) else { return Some(()) };
        if kind != template::ADMIN_REQUEST {
            session.last_activity = world.now();
        }
        match kind {
            template::KEEP_ALIVE => _ = session.ingress.get_or_insert(from),
            template::CLOSE => _ = self.sessions.remove(&id),
            template::ADMIN_REQUEST => {
                let fixed = Encoder::default().long(id).long(fixed.long()?).int(fixed.int()?).int(UNAUTHORISED);
                self.send(SCHEMA.message(template::ADMIN_RESPONSE, fixed, &["not authorised", ""]));
            }
            _ => {
                let number = Some(Decoder(payload).long()? as u64);
                assert!(number > self.last_applied, "{number:?} is applied twice, or out of order");
                self.last_applied = number;
                self.reply(id, payload, world.now());
            }
        }
        Some(())
    }

    fn refuse_probe(&mut self, driver: &mut Driver, correlation_id: i64, stream_id: i32) {
        self.next_session_id += 1;
        let answer = self.event(self.next_session_id, correlation_id, code::ERROR, "invalid client version");
        let (publication, Some(leader)) = (driver.next_id(), &mut self.leader) else { return };
        driver.publish(publication, leader.client_id, stream_id, None, None);
        leader.answers.push((publication, driver.writer(publication), answer));
    }

    fn answer(&mut self, world: &Actor, from: i64, kind: u16, correlation_id: i64) {
        self.next_session_id += 1;
        let id = self.next_session_id;
        match world.pick(0..10) {
            _ if world.now() < self.full_until => {
                self.send_event(id, correlation_id, code::ERROR, "concurrent session limit")
            }
            0 => self.send_event(-1, correlation_id, code::REDIRECT, MEMBERS),
            1 => self.send_event(id, correlation_id, code::CLOSED, "election"),
            2 if world.one_in(4) => world.tell("a request for a session is forgotten"),
            3 | 4 if kind == template::CONNECT => {
                self.send(SCHEMA.message(
                    template::CHALLENGE,
                    Encoder::default().long(correlation_id).long(id),
                    &["?"],
                ));
            }
            _ => self.open(id, correlation_id, Some(from), world.now()),
        }
    }

    fn close(&mut self, id: i64, detail: &str) {
        if let Some(session) = self.sessions.remove(&id) {
            self.send_event(id, session.correlation_id, code::CLOSED, detail);
        }
    }

    fn event(&self, id: i64, correlation_id: i64, code: i32, detail: &str) -> Vec<u8> {
        let fixed = Encoder::default().long(id).long(correlation_id).long(self.term).int(self.leader_id()).int(code);
        SCHEMA.message(template::SESSION_EVENT, fixed.int(0).long(self.heartbeat_timeout * 1_000_000), &[detail])
    }

    fn send_event(&mut self, id: i64, correlation_id: i64, code: i32, detail: &str) {
        self.send(self.event(id, correlation_id, code, detail));
    }

    fn send(&mut self, reply: Vec<u8>) {
        self.leader.iter_mut().for_each(|leader| leader.unsent.push_back(reply.clone()));
    }
}
