//! The UDP streams between the clients' drivers and the members. It loses no packet of a stream that stays connected.

use super::consensus::{MEMBERS, Member};
use super::links::{Links, Node};
use super::log::{HostIndex, INITIAL_TERM_ID, frames_of};
use crate::driver::{Driver, Origin};
use crate::framework::{Actor, Millis};
use crate::site::Site;
use aconn_base::ids::{Position, RegistrationId, SessionId, StreamId};
use aconn_shm::Counter;
use aconn_shm::frame::{self, HEADER_LENGTH, offset};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

/// How long a driver waits for a silent sender, and for a silent receiver.
const IMAGE_LIVENESS: Millis = 10_000;
const RECEIVER_TIMEOUT: Millis = 5000;
const FIRST_PORT: u16 = 9000;

/// Each is that far above a member's first.
#[derive(Clone, Copy, PartialEq)]
pub enum Port {
    Ingress = 0,
    Consensus = 1,
    Archive = 4,
}

pub fn endpoint(member: usize, offset: u16) -> String {
    format!("10.0.0.{}:{}", member + 1, FIRST_PORT + offset)
}

/// The value of the key `sequencer`.
pub fn ingress_endpoints() -> String {
    Vec::from_iter((0..MEMBERS).map(|id| format!("{id}={}", endpoint(id, Port::Ingress as u16)))).join(",")
}

impl Port {
    /// Changes whenever the member has closed this port and opened it again. None while it is closed.
    fn opening(self, member: &Member) -> Option<usize> {
        match self {
            Self::Ingress => (!member.is_in_election()).then_some(member.elections),
            Self::Consensus | Self::Archive => member.is_up().then_some(member.run),
        }
    }
}

/// One of a client's publications, and where it goes.
#[derive(Clone, Copy, PartialEq)]
pub struct Route {
    pub host: HostIndex,
    publication: RegistrationId,
    pub member: usize,
    pub port: Port,
}

pub enum Arrival {
    Message(Vec<u8>),
    EndOfStream,
}

/// A publication that is connected to a member.
struct Inlet {
    route: Route,
    opening: usize,
    /// The id of the sender's position, and that counter. It also tells this run of the driver from others.
    sender: (RegistrationId, Counter),
    heard_at: Millis,
    fragments: Option<Vec<u8>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Flow {
    Open,
    Revoked,
    /// Its receiver has gone, or never came.
    Broken,
}

struct Stream {
    member: usize,
    run: usize,
    host: HostIndex,
    stream_id: StreamId,
    session_id: SessionId,
    start: Position,
    end: Position,
    unsent: VecDeque<Vec<u8>>,
    /// Its id, and a counter that tells this run of the driver from others.
    image: Option<(RegistrationId, Counter)>,
    heard_at: Millis,
    flow: Flow,
}

/// A member's publication to a client. Dropping it ends the stream, unless the member has died.
pub struct Outlet(Rc<RefCell<Stream>>);

impl Outlet {
    pub fn send(&self, message: &[u8]) {
        let end = self.0.borrow().end;
        frames_of(end, message).into_iter().for_each(|frame| self.send_frame(frame));
    }

    pub fn send_frame(&self, frame: Vec<u8>) {
        let mut stream = self.0.borrow_mut();
        stream.end += frame.len() as i64;
        stream.unsent.push_back(frame);
    }

    pub fn backlog(&self) -> usize {
        self.0.borrow().unsent.len()
    }

    pub fn is_broken(&self) -> bool {
        self.0.borrow().flow == Flow::Broken
    }

    pub fn revoke(&self) {
        self.0.borrow_mut().flow = Flow::Revoked;
    }
}

pub struct Network {
    actor: Rc<Actor>,
    pub links: Links,
    destinations: Vec<(String, usize, Port)>,
    inlets: Vec<Inlet>,
    streams: Vec<Rc<RefCell<Stream>>>,
}

impl Network {
    pub fn new(actor: Rc<Actor>) -> Self {
        let of_member =
            |id| [Port::Ingress, Port::Consensus, Port::Archive].map(|port| (endpoint(id, port as u16), id, port));
        let destinations = (0..MEMBERS).flat_map(of_member).collect();
        Self { actor, links: Links::default(), destinations, inlets: Vec::new(), streams: Vec::new() }
    }

    pub fn open(&mut self, (id, member): (usize, &Member), host: HostIndex, stream_id: StreamId) -> Outlet {
        self.open_at((id, member), host, (stream_id, SessionId(self.actor.any() as i32)), Position::ZERO)
    }

    pub fn open_at(
        &mut self,
        (id, member): (usize, &Member),
        host: HostIndex,
        (stream_id, session_id): (StreamId, SessionId),
        start: Position,
    ) -> Outlet {
        let stream = Rc::new(RefCell::new(Stream {
            member: id,
            run: member.run,
            host,
            stream_id,
            session_id,
            start,
            end: start,
            unsent: VecDeque::new(),
            image: None,
            heard_at: self.actor.now(),
            flow: Flow::Open,
        }));
        self.streams.push(stream.clone());
        Outlet(stream)
    }

    /// Carries some of what the members have sent.
    pub fn deliver(&mut self, site: &mut Site, members: &[Member]) {
        self.streams.retain(|shared| {
            let (is_ending, stream) = (Rc::strong_count(shared) == 1, &mut *shared.borrow_mut());
            let member = &members[stream.member];
            let is_sending = member.run == stream.run
                && member.is_responsive(self.actor.now())
                && self.links.reaches(Node::Member(stream.member), Node::Host(stream.host));
            let driver = site.drivers[stream.host].running.as_mut();
            let goes_on = stream.step(&self.actor, driver, is_sending, is_ending);
            if !goes_on {
                stream.flow = Flow::Broken;
            }
            goes_on
        });
    }

    /// Carries some of what the clients have sent.
    pub fn collect(&mut self, site: &mut Site, members: &[Member]) -> Vec<(Route, Arrival)> {
        let (now, mut arrivals) = (self.actor.now(), Vec::new());
        self.inlets.retain_mut(|inlet| {
            let (Route { host, member: id, port, .. }, member) = (inlet.route, &members[inlet.route.member]);
            let Some(driver) = site.drivers[host].running.as_mut().filter(|it| it.has_client(&inlet.sender.1)) else {
                return false;
            };
            if driver.is_paused() {
                return true;
            }
            let opening = port.opening(member).filter(|_| member.is_responsive(now));
            let mut goes_on = opening.is_none_or(|opening| opening == inlet.opening);
            if goes_on && opening.is_some() && self.links.reaches(Node::Host(host), Node::Member(id)) {
                goes_on = inlet.read(&self.actor, driver, &mut arrivals);
                if self.links.reaches(Node::Member(id), Node::Host(host)) {
                    inlet.heard_at = now;
                }
            }
            goes_on &= now <= inlet.heard_at + RECEIVER_TIMEOUT;
            if !goes_on {
                driver.unsubscribe(inlet.sender.0);
            }
            goes_on
        });
        for (host, process) in site.drivers.iter_mut().enumerate() {
            process.running.iter_mut().filter(|it| !it.is_paused()).for_each(|it| self.connect(host, it, members));
        }
        arrivals
    }

    fn connect(&mut self, host: HostIndex, driver: &mut Driver, members: &[Member]) {
        let unconnected = driver.publications.iter().filter(|(_, it)| !it.log.is_connected());
        let routes = unconnected.filter_map(|(&publication, it)| {
            let endpoint = it.endpoint.as_ref().filter(|_| it.log.end_of_stream().is_none())?;
            let &(_, member, port) = self.destinations.iter().find(|destination| destination.0 == *endpoint)?;
            Some(Route { host, publication, member, port })
        });
        for route in Vec::from_iter(routes) {
            let (member, now) = (&members[route.member], self.actor.now());
            let is_reached =
                member.is_responsive(now) && self.links.connects(Node::Host(host), Node::Member(route.member));
            let Some(opening) = route.port.opening(member).filter(|_| is_reached) else { continue };
            let Some((id, _)) = driver.add_sender(route.publication) else { continue };
            let publication = &driver.publications[&route.publication];
            let position = publication.position_of(id).unwrap().clone();
            // What was sent to an earlier image is lost.
            position.set_position(publication.log.tail_position());
            self.inlets.push(Inlet { route, opening, sender: (id, position), heard_at: now, fragments: None });
        }
    }
}

impl Inlet {
    /// False once the stream has ended.
    fn read(&mut self, actor: &Actor, driver: &Driver, arrivals: &mut Vec<(Route, Arrival)>) -> bool {
        let (publication, position) = (&driver.publications[&self.route.publication], &self.sender.1);
        for _ in 0..actor.pick(0..32) {
            let is_written = position.position() < publication.written_to.min(publication.log.tail_position());
            let Some(frame) = is_written.then(|| publication.log.copy_frame(position.position())).flatten() else {
                break;
            };
            position.set_position(position.position() + frame.len() as i64);
            let [length, kind] = [0, 4].map(|at| u32::from_le_bytes(*frame[at..].first_chunk().unwrap()));
            if kind & frame::TYPE_MASK != frame::DATA {
                continue;
            } else if kind & frame::BEGIN != 0 {
                self.fragments = Some(Vec::new());
            }
            self.fragments.iter_mut().for_each(|message| message.extend(&frame[HEADER_LENGTH..length as usize]));
            let message = self.fragments.take_if(|_| kind & frame::END != 0);
            arrivals.extend(message.map(|message| (self.route, Arrival::Message(message))));
        }
        let end = publication.log.end_of_stream().map(|end| end.min(publication.written_to));
        let has_ended = end.is_some_and(|end| position.position() >= end);
        arrivals.extend(has_ended.then_some((self.route, Arrival::EndOfStream)));
        !has_ended
    }
}

impl Stream {
    /// False once it is over.
    fn step(&mut self, actor: &Actor, driver: Option<&mut Driver>, is_sending: bool, is_ending: bool) -> bool {
        let Some((id, limit)) = &self.image else {
            let listens = |driver: &&mut Driver| !driver.is_paused() && driver.listens(self.stream_id, self.session_id);
            if let Some(driver) = driver.filter(listens).filter(|_| is_sending) {
                let origin = Origin { initial_term_id: INITIAL_TERM_ID, position: self.start };
                let id = driver.receive(self.stream_id, self.session_id, origin);
                (self.image, self.heard_at) = (Some((id, driver.publications[&id].limit.counter.clone())), actor.now());
            }
            return self.image.is_some()
                || (self.flow == Flow::Open && actor.now() <= self.heard_at + RECEIVER_TIMEOUT);
        };
        let Some(driver) = driver.filter(|driver| driver.has_client(limit)) else { return false };
        let image = &driver.publications[id];
        if actor.now() > self.heard_at + IMAGE_LIVENESS || !image.log.is_connected() {
            driver.abandon_image(*id);
            return false;
        } else if !is_sending || driver.is_paused() {
            return true;
        } else if self.flow == Flow::Revoked {
            driver.revoke_publication(*id);
            return false;
        }
        self.heard_at = actor.now();
        for _ in 0..actor.pick(0..64) {
            let has_room = image.log.tail_position() < limit.position();
            let Some(mut frame) = has_room.then(|| self.unsent.pop_front()).flatten() else { break };
            frame[offset::SESSION_ID..][..4].copy_from_slice(&self.session_id.0.to_le_bytes());
            frame[offset::STREAM_ID..][..4].copy_from_slice(&self.stream_id.0.to_le_bytes());
            image.log.append(&frame);
        }
        let has_ended = is_ending && self.unsent.is_empty();
        if has_ended {
            driver.close_publication(*id);
        }
        !has_ended
    }
}
