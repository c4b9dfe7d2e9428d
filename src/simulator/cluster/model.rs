//! A model of Aeron Cluster whose service echoes. Every leader is on the one driver, and is reached over IPC.

use crate::aeron::wire::{Decoder, Encoder};
use crate::cluster::protocol::{SCHEMA, code, template};
use crate::shm::frame::{self, HEADER_LENGTH};
use crate::shm::{Counter, Writer};
use crate::simulator::driver::Driver;
use crate::simulator::world::{Millis, World};
use std::collections::{BTreeMap, VecDeque};

pub const SESSION_TIMEOUT: Millis = 3000;
const HEARTBEAT_TIMEOUT_NANOS: i64 = 1_000_000_000;
const ERROR: i32 = 1;
const MEMBERS: &str = "0=a:1,1=b:1,2=c:1";

struct Session {
    /// The publication that it is tied to, once it has used one with this leader.
    ingress: Option<i64>,
    last_activity: Millis,
}

/// What outlasts a leader.
#[derive(Default)]
pub struct Cluster {
    term: i64,
    next_session_id: i64,
    sessions: BTreeMap<i64, Session>,
    leader: Option<Leader>,
    /// There is no leader until then.
    election_end: Millis,
    pub paused_until: Millis,
    pub full_until: Millis,
    /// The number of each message that the service has had.
    pub applied: Vec<u64>,
}

struct Leader {
    heartbeat: Counter,
    subscription: i64,
    publication: i64,
    writer: Writer,
    unsent: VecDeque<Vec<u8>>,
    fragments: BTreeMap<i64, Vec<u8>>,
}

impl Cluster {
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

    pub fn close_sessions(&mut self) {
        if self.leader.is_some() {
            Vec::from_iter(self.sessions.keys().copied()).into_iter().for_each(|id| self.close(id, "SERVICE_ACTION"));
        }
    }

    /// How many replies it has been unable to send.
    pub fn backlog(&self) -> usize {
        self.leader.as_ref().map_or(0, |leader| leader.unsent.len())
    }

    pub fn step(&mut self, world: &World, driver: &mut Driver) {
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
        for (from, request) in self.take_requests(now, driver) {
            self.serve(world, from, &request).expect("a request that is well formed");
        }
        let is_tied_to_none =
            |session: &Session| session.ingress.is_some_and(|id| !driver.publications.contains_key(&id));
        let is_silent = |session: &Session| now > session.last_activity + SESSION_TIMEOUT;
        let over = self.sessions.iter().filter(|(_, session)| is_tied_to_none(session) || is_silent(session));
        for id in Vec::from_iter(over.map(|(&id, _)| id)) {
            self.close(id, "TIMEOUT");
        }
        let Some(Leader { writer, unsent, .. }) = &mut self.leader else { return };
        while unsent.front().is_some_and(|reply| writer.write(reply, 0).is_ok()) {
            unsent.pop_front();
        }
    }

    fn elect(&mut self, world: &World, driver: &mut Driver) {
        let (client_id, subscription, publication) = (driver.next_id(), driver.next_id(), driver.next_id());
        let heartbeat = driver.admit(client_id);
        driver.subscribe(subscription, client_id, 101, None);
        driver.publish(publication, client_id, 102, None, None);
        let (writer, unsent, fragments) = (driver.writer(publication), VecDeque::new(), BTreeMap::new());
        self.leader = Some(Leader { heartbeat, subscription, publication, writer, unsent, fragments });
        self.term += 1;
        world.tell(format_args!("term {} has a leader", self.term));
        for id in Vec::from_iter(self.sessions.keys().copied()) {
            self.sessions.insert(id, Session { ingress: None, last_activity: world.now() });
            self.send_event(id, 0, code::OK, "");
            let fixed = Encoder::default().long(self.term).long(id).int(self.leader_id());
            self.send(SCHEMA.message(template::NEW_LEADER, fixed, &[MEMBERS]));
        }
    }

    fn leader_id(&self) -> i32 {
        (self.term % 3) as i32
    }

    fn take_requests(&mut self, now: Millis, driver: &Driver) -> Vec<(i64, Vec<u8>)> {
        let (mut requests, Some(leader)) = (Vec::new(), &mut self.leader) else { return Vec::new() };
        leader.heartbeat.set(now);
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

    fn serve(&mut self, world: &World, from: i64, request: &[u8]) -> Option<()> {
        let (kind, mut fixed, Decoder(payload)) = SCHEMA.split(request)?;
        if matches!(kind, template::CONNECT | template::CHALLENGE_RESPONSE) {
            self.answer(world, from, kind, fixed.long()?);
            return Some(());
        }
        let (term, id) = (fixed.long()?, fixed.long()?);
        let Some(session) = self.sessions.get_mut(&id).filter(|_| term == self.term) else { return Some(()) };
        session.last_activity = world.now();
        match kind {
            template::KEEP_ALIVE => _ = session.ingress.get_or_insert(from),
            template::CLOSE => _ = self.sessions.remove(&id),
            _ => {
                self.applied.push(Decoder(payload).long()? as u64);
                let fixed = Encoder::default().long(term).long(id).long(world.now());
                self.send([&SCHEMA.message(template::SESSION_MESSAGE, fixed, &[]), payload].concat());
            }
        }
        Some(())
    }

    fn answer(&mut self, world: &World, from: i64, kind: u16, correlation_id: i64) {
        self.next_session_id += 1;
        let id = self.next_session_id;
        match world.pick(0..10) {
            _ if world.now() < self.full_until => {
                self.send_event(id, correlation_id, ERROR, "concurrent session limit")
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
            _ => {
                self.sessions.insert(id, Session { ingress: Some(from), last_activity: world.now() });
                self.send_event(id, correlation_id, code::OK, "");
            }
        }
    }

    fn close(&mut self, id: i64, detail: &str) {
        self.sessions.remove(&id);
        self.send_event(id, 0, code::CLOSED, detail);
    }

    fn send_event(&mut self, id: i64, correlation_id: i64, code: i32, detail: &str) {
        let fixed = Encoder::default().long(id).long(correlation_id).long(self.term).int(self.leader_id()).int(code);
        self.send(SCHEMA.message(template::SESSION_EVENT, fixed.int(0).long(HEARTBEAT_TIMEOUT_NANOS), &[detail]));
    }

    fn send(&mut self, reply: Vec<u8>) {
        self.leader.iter_mut().for_each(|leader| leader.unsent.push_back(reply.clone()));
    }
}
