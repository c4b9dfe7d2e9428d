//! A model of one run of a media driver, for IPC and the ends of UDP.
//! `tests/model/driver.rs` holds the real ones to its rules.

mod counters;
mod publication;

pub use publication::{Origin, Publication};

use crate::framework::{Actor, Directory, Millis};
use aconn_base::config::Channel;
use aconn_base::ids::{ClientId, CounterId, EpochMillis, Position, RegistrationId, SessionId, StreamId, TermId};
use aconn_protocol::wire::{Decoder, Encoder};
use aconn_shm::fixture::TERM_LENGTH;
use aconn_shm::headers::{command::*, response::*};
use aconn_shm::{Cnc, Counter, LogBuffer, PublicationLog, Writer, counter_type};
use counters::{Allocated, Counters, NO_ID};
use publication::Life;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub const CLIENT_LIVENESS: Millis = 10_000;
const SOCKET_OPEN: i64 = 1;
const TIMER_PERIOD: Millis = 1000;

/// Not Aeron's. Between these are the last words of a process that was killed, which it would never have said.
const MUTE: i32 = 0x7001;
const UNMUTE: i32 = 0x7002;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortage {
    Counters,
    Space,
}

struct Subscription {
    client_id: ClientId,
    stream_id: StreamId,
    session_id: Option<SessionId>,
}

impl Subscription {
    fn matches(&self, stream_id: StreamId, session_id: SessionId) -> bool {
        self.stream_id == stream_id && self.session_id.is_none_or(|id| id == session_id)
    }
}

pub struct Driver {
    actor: Rc<Actor>,
    cnc: Arc<Cnc>,
    counters: Counters,
    /// Each client's counters. The first is its heartbeat.
    clients: BTreeMap<ClientId, Vec<Allocated>>,
    pub publications: BTreeMap<RegistrationId, Publication>,
    subscriptions: BTreeMap<RegistrationId, Subscription>,
    next_timer: Millis,
    is_muted: bool,
    /// The status of every socket, from when the first is opened.
    socket: Option<Allocated>,
    pub paused_until: Millis,
    pub shortage: Option<(Shortage, Millis)>,
}

impl Driver {
    pub fn start(actor: &Rc<Actor>) -> Self {
        let liveness = Duration::from_millis(CLIENT_LIVENESS as u64);
        let cnc = Arc::new(Cnc::anonymous(counters::CAPACITY, liveness, actor.clock()));
        cnc.set_heartbeat(actor.clock());
        actor.host.directory.replace(Directory {
            cnc: Some(cnc.clone()),
            logs: BTreeMap::new(),
            is_driver_running: true,
        });
        Self {
            actor: actor.clone(),
            counters: Counters::new(&cnc),
            cnc,
            clients: BTreeMap::new(),
            publications: BTreeMap::new(),
            subscriptions: BTreeMap::new(),
            next_timer: actor.now() + TIMER_PERIOD,
            is_muted: false,
            socket: None,
            paused_until: 0,
            shortage: None,
        }
    }

    /// The clock of its heartbeats, and of its clients'.
    pub fn clock(&self) -> EpochMillis {
        self.actor.clock()
    }

    /// Whether this run of the driver still counts the client with that heartbeat.
    pub fn has_client(&self, heartbeat: &Counter) -> bool {
        Arc::ptr_eq(heartbeat.cnc(), &self.cnc) && heartbeat.is_allocated()
    }

    pub fn is_paused(&self) -> bool {
        self.actor.now() < self.paused_until
    }

    pub fn step(&mut self) {
        if self.is_paused() {
            return;
        }
        if self.actor.now() >= self.next_timer {
            self.next_timer = self.actor.now() + TIMER_PERIOD;
            self.on_timer();
        }
        for _ in 0..self.actor.pick(1..40) {
            match self.cnc.take_command() {
                Some((kind @ (MUTE | UNMUTE), _)) => self.is_muted = kind == MUTE,
                Some((kind, body)) if !self.is_muted => _ = self.obey(kind, Decoder(&body)),
                Some(_) => {}
                None => break,
            }
        }
        self.publications.values_mut().for_each(Publication::update);
    }

    /// Drops a process as if it had been killed: nothing that it sends on its way out has any effect.
    pub fn kill<T>(&mut self, process: T) {
        let tails = Vec::from_iter(self.publications.values().map(|publication| publication.log.tail_position()));
        self.cnc.send_command(MUTE, &[]).expect("the ring has room");
        drop(process);
        self.cnc.send_command(UNMUTE, &[]).expect("the ring has room");
        for (publication, tail) in self.publications.values_mut().zip(tails) {
            if publication.log.tail_position() != tail {
                publication.written_to = tail;
            }
        }
    }

    fn obey(&mut self, kind: i32, mut body: Decoder) -> Option<()> {
        let (client_id, id) = (ClientId(body.long()?), RegistrationId(body.long()?));
        let answer = Encoder::default().long(id.0);
        if matches!(kind, ADD_PUBLICATION | ADD_EXCLUSIVE_PUBLICATION | ADD_SUBSCRIPTION | ADD_COUNTER) {
            if self.lacks_counters() && !self.clients.contains_key(&client_id) {
                self.refuse(id, Shortage::Counters);
                return None;
            }
            self.admit(client_id);
        }
        match kind {
            ADD_PUBLICATION | ADD_EXCLUSIVE_PUBLICATION => {
                let (stream_id, channel) = (StreamId(body.int()?), body.text()?.parse().ok()?);
                self.add_publication(id, client_id, stream_id, &channel, kind == ADD_PUBLICATION);
            }
            ADD_SUBSCRIPTION => {
                let (_, stream_id, channel) = (body.long()?, StreamId(body.int()?), body.text()?);
                let channel = channel.parse::<Channel>().ok()?;
                if !channel.is_ipc() && self.socket.is_none() {
                    let socket = self.counters.allocate(self.actor.now(), counter_type::SYSTEM, &[], [NO_ID; 2]);
                    socket.counter.set(SOCKET_OPEN);
                    self.socket = Some(socket);
                }
                self.subscribe(id, client_id, stream_id, channel.session_id());
            }
            ADD_COUNTER if self.lacks_counters() => self.refuse(id, Shortage::Counters),
            ADD_COUNTER => {
                let counter = self.counters.allocate(self.actor.now(), body.int()?, &[], [id, NO_ID]);
                self.cnc.broadcast(ON_COUNTER_READY, &answer.int(counter.id.0).0);
                self.clients.get_mut(&client_id)?.push(counter);
            }
            REMOVE_PUBLICATION => {
                let removed = RegistrationId(body.long()?);
                self.remove_users(|&(id, _)| id == removed);
            }
            REMOVE_SUBSCRIPTION => self.unsubscribe(RegistrationId(body.long()?)),
            CLIENT_CLOSE => self.drop_client(client_id),
            _ => {}
        }
        Some(())
    }

    fn lacks(&self, needed: &[Shortage]) -> Option<Shortage> {
        let (shortage, until) = self.shortage?;
        (self.actor.now() < until && needed.contains(&shortage)).then_some(shortage)
    }

    pub fn lacks_counters(&self) -> bool {
        self.lacks(&[Shortage::Counters]).is_some()
    }

    fn refuse(&self, id: RegistrationId, shortage: Shortage) {
        let words = match shortage {
            Shortage::Counters => "unable to allocate counter, buffer is full",
            Shortage::Space => "insufficient usable storage for new log",
        };
        self.send_error(id, words);
    }

    fn send_error(&self, id: RegistrationId, words: &str) {
        self.cnc.broadcast(ON_ERROR, &Encoder::default().long(id.0).int(11).text(words).0);
        self.counters.count_error();
    }

    pub fn next_id(&self) -> RegistrationId {
        self.cnc.next_correlation_id().into()
    }

    pub fn next_client_id(&self) -> ClientId {
        ClientId(self.next_id().0)
    }

    /// Gives the client's heartbeat, which is made with its first request.
    pub fn admit(&mut self, client_id: ClientId) -> Counter {
        let now = self.actor.now();
        let counters = self.clients.entry(client_id).or_insert_with(|| {
            let heartbeat = self.counters.allocate(now, counter_type::CLIENT_HEARTBEAT, &[], [client_id.into(), NO_ID]);
            heartbeat.counter.set(self.actor.clock().0);
            self.cnc.broadcast(ON_COUNTER_READY, &Encoder::default().long(client_id.0).int(heartbeat.id.0).0);
            vec![heartbeat]
        });
        counters[0].counter.clone()
    }

    fn add_publication(
        &mut self,
        id: RegistrationId,
        client_id: ClientId,
        stream_id: StreamId,
        channel: &Channel,
        is_shared: bool,
    ) {
        let of_stream = || self.publications.iter().filter(|(_, it)| it.stream_id == stream_id);
        let shared = of_stream().find(|(_, it)| is_shared && it.is_shared && it.life == Life::Active);
        if let Some((&log_id, _)) = shared {
            self.publications.get_mut(&log_id).unwrap().users.push((id, client_id));
            return self.announce(id, log_id);
        } else if of_stream().any(|(_, it)| Some(it.session_id) == channel.session_id() && it.life != Life::Lingering) {
            return self.send_error(id, "existing publication has clashing sessionId");
        } else if let Some(shortage) = self.lacks(&[Shortage::Counters, Shortage::Space]) {
            return self.refuse(id, shortage);
        }
        let term_id = |key| channel.get(key).and_then(|id| id.parse::<TermId>().ok());
        let origin = term_id("init-term-id").zip(term_id("term-id")).map(|(initial_term_id, term_id)| {
            let terms_before = i64::from(term_id.0.wrapping_sub(initial_term_id.0));
            Origin { initial_term_id, position: Position(terms_before * TERM_LENGTH as i64) }
        });
        let publication = self.new_log(id, stream_id, channel.session_id(), origin, counter_type::PUBLISHER_LIMIT);
        let endpoint = channel.get("endpoint").map(str::to_owned);
        self.open(id, client_id, Publication { is_shared, is_udp: !channel.is_ipc(), endpoint, ..publication });
    }

    /// Adds an exclusive publication for one of the models.
    pub fn publish(
        &mut self,
        id: RegistrationId,
        client_id: ClientId,
        stream_id: StreamId,
        session_id: Option<SessionId>,
        from: Option<Origin>,
    ) {
        let publication = self.new_log(id, stream_id, session_id, from, counter_type::PUBLISHER_LIMIT);
        self.open(id, client_id, publication);
    }

    fn open(&mut self, id: RegistrationId, client_id: ClientId, mut publication: Publication) {
        if self.actor.one_in(2) && !publication.is_shared {
            publication.log.offer_to_stop_zeroing();
        }
        publication.users.push((id, client_id));
        self.publications.insert(id, publication);
        self.announce(id, id);
        self.link_subscribers(id);
    }

    /// Whether a subscription here would take that publication.
    pub fn wants(&self, publication: &Publication) -> bool {
        self.listens(publication.stream_id, publication.session_id)
    }

    pub fn listens(&self, stream_id: StreamId, session_id: SessionId) -> bool {
        self.subscriptions.values().any(|subscription| subscription.matches(stream_id, session_id))
    }

    /// Makes an image of another driver's publication, and gives its id. No counter shows it as a publication.
    pub fn receive(&mut self, stream_id: StreamId, session_id: SessionId, origin: Origin) -> RegistrationId {
        let id = self.next_id();
        let image = self.new_log(id, stream_id, Some(session_id), Some(origin), counter_type::SYSTEM);
        self.publications.insert(id, image);
        self.link_subscribers(id);
        id
    }

    /// Has a publication wait for the network as for a subscriber. Gives that one's id, and where it begins.
    pub fn add_sender(&mut self, publication_id: RegistrationId) -> Option<(RegistrationId, Position)> {
        let id = self.publications[&publication_id].is_open().then(|| self.next_id())?;
        self.add_position(publication_id, id);
        // A sender never goes back, however far behind a local subscriber is.
        let publication = &self.publications[&publication_id];
        publication.position_of(id)?.set_position(publication.consumed);
        Some((id, publication.consumed))
    }

    fn new_log(
        &mut self,
        id: RegistrationId,
        stream_id: StreamId,
        session_id: Option<SessionId>,
        from: Option<Origin>,
        limit_type: i32,
    ) -> Publication {
        let draw = || self.actor.any() as i32;
        let session_id = session_id.unwrap_or_else(|| SessionId(draw()));
        let Origin { initial_term_id, position } =
            from.unwrap_or_else(|| Origin { initial_term_id: TermId(draw()), position: Position::ZERO });
        let log = LogBuffer::anonymous(id, initial_term_id, position);
        self.actor.host.directory.borrow_mut().logs.insert(id, log.share(id));
        Publication {
            users: Vec::new(),
            is_shared: false,
            is_udp: false,
            endpoint: None,
            stream_id,
            session_id,
            start: position,
            truth: None,
            extends: None,
            log,
            limit: self.counters.allocate(
                self.actor.now(),
                limit_type,
                &stream_key(id, session_id, stream_id),
                [id, NO_ID],
            ),
            links: BTreeMap::new(),
            consumed: position,
            cleaned: position,
            life: Life::Active,
            written_to: Position::MAX,
        }
    }

    fn announce(&self, id: RegistrationId, log_id: RegistrationId) {
        let Publication { session_id, stream_id, limit, is_shared, .. } = &self.publications[&log_id];
        let ready = Encoder::default().long(id.0).long(log_id.0).int(session_id.0).int(stream_id.0).int(limit.id.0);
        self.cnc.broadcast(if *is_shared { ON_PUBLICATION_READY } else { ON_EXCLUSIVE_PUBLICATION_READY }, &ready.0);
    }

    fn link_subscribers(&mut self, id: RegistrationId) {
        Vec::from_iter(self.subscriptions.keys().copied())
            .into_iter()
            .for_each(|subscription_id| self.link(id, subscription_id));
    }

    pub fn writer(&self, id: RegistrationId) -> Writer {
        let Publication { log, limit, session_id, stream_id, .. } = &self.publications[&id];
        Writer::new(Arc::new(PublicationLog::new(
            log.share(id),
            limit.counter.clone(),
            id,
            *session_id,
            *stream_id,
            true,
        )))
    }

    pub fn subscribe(
        &mut self,
        id: RegistrationId,
        client_id: ClientId,
        stream_id: StreamId,
        session_id: Option<SessionId>,
    ) {
        self.subscriptions.insert(id, Subscription { client_id, stream_id, session_id });
        let status_id = self.socket.as_ref().map_or(CounterId(-1), |socket| socket.id);
        self.cnc.broadcast(ON_SUBSCRIPTION_READY, &Encoder::default().long(id.0).int(status_id.0).0);
        Vec::from_iter(self.publications.keys().copied())
            .into_iter()
            .for_each(|publication_id| self.link(publication_id, id));
    }

    fn link(&mut self, publication_id: RegistrationId, subscription_id: RegistrationId) {
        let publication = &self.publications[&publication_id];
        let &Publication { stream_id, session_id, .. } = publication;
        if !publication.is_open() || !self.subscriptions[&subscription_id].matches(stream_id, session_id) {
            return;
        }
        if self.lacks_counters() {
            // The error goes to whichever came later, and the other is not told.
            return self.refuse(publication_id.max(subscription_id), Shortage::Counters);
        }
        let counter_id = self.add_position(publication_id, subscription_id);
        let image =
            Encoder::default().long(publication_id.0).int(session_id.0).int(stream_id.0).long(subscription_id.0);
        self.cnc.broadcast(ON_AVAILABLE_IMAGE, &image.int(counter_id.0).0);
    }

    /// Gives the id of the subscriber's counter.
    fn add_position(&mut self, publication_id: RegistrationId, subscription_id: RegistrationId) -> CounterId {
        let publication = self.publications.get_mut(&publication_id).unwrap();
        let key = stream_key(subscription_id, publication.session_id, publication.stream_id);
        let owner = [subscription_id, publication_id];
        let position = self.counters.allocate(self.actor.now(), counter_type::SUBSCRIBER_POSITION, &key, owner);
        let (counter_id, start) =
            (position.id, publication.slowest().unwrap_or(Position::MAX).min(publication.consumed));
        position.counter.set_position(start);
        publication.log.set_connected(true);
        publication.links.insert(subscription_id, position);
        counter_id
    }

    /// The id of each publication that a subscription has, with that and the subscriber's position.
    pub fn images(
        &self,
        subscription_id: RegistrationId,
    ) -> impl Iterator<Item = (RegistrationId, &Publication, &Counter)> {
        let publications = self.publications.iter();
        publications.filter_map(move |(&id, it)| Some((id, it, &it.links.get(&subscription_id)?.counter)))
    }

    pub fn close_publication(&mut self, id: RegistrationId) {
        if let Some(publication) = self.publications.get_mut(&id).filter(|publication| publication.life == Life::Active)
        {
            let end = publication.log.tail_position();
            publication.life = Life::Draining;
            publication.limit.counter.set_position(publication.limit.counter.position().min(end));
            publication.log.set_end_of_stream(end);
        }
    }

    /// Closes each publication that so loses its last user.
    fn remove_users(&mut self, is_removed: impl Fn(&(RegistrationId, ClientId)) -> bool) {
        let mut closed = Vec::new();
        for (&id, publication) in &mut self.publications {
            let removed = publication.users.extract_if(.., |user| is_removed(user)).count();
            closed.extend((removed > 0 && publication.users.is_empty()).then_some(id));
        }
        closed.into_iter().for_each(|id| self.close_publication(id));
    }

    /// An image goes with no end of stream, once its subscribers have read what it has.
    pub fn abandon_image(&mut self, id: RegistrationId) {
        self.publications.entry(id).and_modify(|image| image.life = Life::Draining);
    }

    /// Its subscribers lose it at the next timer, whatever they have read.
    pub fn revoke_publication(&mut self, id: RegistrationId) {
        self.publications.get(&id).inspect(|publication| publication.log.revoke());
        self.close_publication(id);
    }

    pub fn unsubscribe(&mut self, id: RegistrationId) {
        self.subscriptions.remove(&id);
        for publication in self.publications.values_mut() {
            if let Some(link) = publication.links.remove(&id) {
                publication.consumed = publication.consumed.max(link.counter.position());
                publication.log.set_connected(!publication.links.is_empty());
                self.counters.free(self.actor.now(), &link);
            }
        }
    }

    fn drop_client(&mut self, client_id: ClientId) {
        self.remove_users(|&(_, owner)| owner == client_id);
        let subscribed = self.subscriptions.iter().filter(|(_, subscription)| subscription.client_id == client_id);
        Vec::from_iter(subscribed.map(|(&id, _)| id)).into_iter().for_each(|id| self.unsubscribe(id));
        for counter in self.clients.remove(&client_id).unwrap_or_default() {
            self.counters.free(self.actor.now(), &counter);
        }
    }

    fn on_timer(&mut self) {
        let (now, clock) = (self.actor.now(), self.actor.clock());
        self.cnc.set_heartbeat(clock);
        let silent = self.clients.iter().filter(|(_, counters)| clock.0 > counters[0].counter.get() + CLIENT_LIVENESS);
        for client_id in Vec::from_iter(silent.map(|(&id, _)| id)) {
            self.cnc.broadcast(ON_CLIENT_TIMEOUT, &Encoder::default().long(client_id.0).0);
            self.drop_client(client_id);
        }
        let lingering = self.publications.iter().filter(|(_, publication)| publication.life == Life::Lingering);
        for id in Vec::from_iter(lingering.map(|(&id, _)| id)) {
            let publication = self.publications.remove(&id).unwrap();
            publication.links.values().chain([&publication.limit]).for_each(|counter| self.counters.free(now, counter));
            self.actor.host.directory.borrow_mut().logs.remove(&id);
        }
        for (&id, publication) in &mut self.publications {
            if publication.life == Life::Draining && publication.is_drained() {
                publication.life = Life::Lingering;
                for &subscription_id in publication.links.keys() {
                    self.cnc.broadcast(ON_UNAVAILABLE_IMAGE, &Encoder::default().long(id.0).long(subscription_id.0).0);
                }
            }
        }
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        self.actor.host.directory.borrow_mut().is_driver_running = false;
    }
}

fn stream_key(id: RegistrationId, session_id: SessionId, stream_id: StreamId) -> Vec<u8> {
    Encoder::default().long(id.0).int(session_id.0).int(stream_id.0).text("aeron:ipc").0
}
