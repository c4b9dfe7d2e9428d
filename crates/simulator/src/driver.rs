//! A model of one run of a media driver, for IPC and the ends of UDP. `tests/model/driver.rs` holds the real ones to its rules.

use super::counters::{self, Allocated, Counters};
use crate::framework::{Actor, Directory, Millis};
use aconn_base::config::Channel;
use aconn_protocol::client::protocol::*;
use aconn_protocol::wire::{Decoder, Encoder};
use aconn_shm::fixture::TERM_LENGTH;
use aconn_shm::log_buffer::Zeroing;
use aconn_shm::responses::UNAVAILABLE_IMAGE;
use aconn_shm::{Cnc, Counter, LogBuffer, PublicationLog, Writer, counter_type};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub const CLIENT_LIVENESS: Millis = 10_000;
const SOCKET_OPEN: i64 = 1;
const TIMER_PERIOD: Millis = 1000;
const WINDOW: i64 = TERM_LENGTH as i64 / 2;
/// Not Aeron's. Between these are the last words of a process that was killed, which it would never have said.
const MUTE: i32 = 0x7001;
const UNMUTE: i32 = 0x7002;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortage {
    Counters,
    Space,
}

#[derive(Clone, Copy, PartialEq)]
enum Life {
    Active,
    /// Its publisher has gone, and its subscribers have yet to read it all.
    Draining,
    /// It is deleted at the next timer.
    Lingering,
}

pub struct Publication {
    /// The ids of each registration and of its client. Only a shared publication has several.
    users: Vec<(i64, i64)>,
    is_shared: bool,
    /// The network carries it to the other driver.
    pub is_udp: bool,
    pub stream_id: i32,
    pub session_id: i32,
    pub start: i64,
    /// Its index in `Truth::publications`, and that of the one whose recording it extends.
    pub truth: Option<usize>,
    pub extends: Option<usize>,
    pub log: LogBuffer,
    pub limit: Allocated,
    /// Each subscriber's position, by the id of its subscription.
    links: BTreeMap<i64, Allocated>,
    consumed: i64,
    cleaned: i64,
    life: Life,
    /// What lies beyond here was written by a process as it was killed.
    pub written_to: i64,
}

impl Publication {
    pub fn position_of(&self, subscription_id: i64) -> Option<&Counter> {
        self.links.get(&subscription_id).map(|link| &link.counter)
    }

    fn is_open(&self) -> bool {
        self.life == Life::Active || (self.life == Life::Draining && !self.is_drained())
    }

    fn slowest(&self) -> Option<i64> {
        self.links.values().map(|link| link.counter.get()).min()
    }

    fn update(&mut self) {
        let slowest = self.slowest();
        self.consumed = self.links.values().map(|link| link.counter.get()).fold(self.consumed, i64::max);
        let (read_by_all, limit) = (slowest.unwrap_or(self.consumed), self.limit.counter.get());
        if self.life == Life::Active && slowest.is_none_or(|slowest| slowest + WINDOW >= limit + WINDOW / 8) {
            // Our driver zeroes again once it has dropped a reader. The library's own readers must not need that.
            if self.log.zeroing() != Zeroing::ByWriter {
                self.log.zero(self.cleaned..read_by_all);
            }
            self.cleaned = self.cleaned.max(read_by_all);
            self.limit.counter.set(slowest.map_or(self.consumed, |slowest| slowest + WINDOW));
        }
    }

    fn is_drained(&self) -> bool {
        self.log.is_revoked() || self.slowest().is_none_or(|slowest| slowest >= self.log.tail_position())
    }
}

struct Subscription {
    client_id: i64,
    stream_id: i32,
    session_id: Option<i32>,
}

impl Subscription {
    fn matches(&self, publication: &Publication) -> bool {
        self.stream_id == publication.stream_id && self.session_id.is_none_or(|id| id == publication.session_id)
    }
}

/// Where a publication begins.
#[derive(Clone, Copy)]
pub struct Origin {
    pub initial_term_id: i32,
    pub position: i64,
}

pub struct Driver {
    actor: Rc<Actor>,
    cnc: Arc<Cnc>,
    counters: Counters,
    /// Each client's counters. The first is its heartbeat.
    clients: BTreeMap<i64, Vec<Allocated>>,
    pub publications: BTreeMap<i64, Publication>,
    subscriptions: BTreeMap<i64, Subscription>,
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
    pub fn clock(&self) -> i64 {
        self.actor.clock()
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
        let (client_id, id) = (body.long()?, body.long()?);
        let answer = Encoder::default().long(id);
        if matches!(kind, ADD_PUBLICATION | ADD_EXCLUSIVE_PUBLICATION | ADD_SUBSCRIPTION | ADD_COUNTER) {
            if self.lacks_counters() && !self.clients.contains_key(&client_id) {
                self.refuse(id, Shortage::Counters);
                return None;
            }
            self.admit(client_id);
        }
        match kind {
            ADD_PUBLICATION | ADD_EXCLUSIVE_PUBLICATION => {
                let (stream_id, channel) = (body.int()?, body.text()?.parse().ok()?);
                self.add_publication(id, client_id, stream_id, &channel, kind == ADD_PUBLICATION);
            }
            ADD_SUBSCRIPTION => {
                let (_, stream_id, channel) = (body.long()?, body.int()?, body.text()?);
                let channel = channel.parse::<Channel>().ok()?;
                if !channel.is_ipc() && self.socket.is_none() {
                    let socket = self.counters.allocate(self.actor.now(), counter_type::SYSTEM, &[], [0; 2]);
                    socket.counter.set(SOCKET_OPEN);
                    self.socket = Some(socket);
                }
                self.subscribe(id, client_id, stream_id, channel.session_id());
            }
            ADD_COUNTER if self.lacks_counters() => self.refuse(id, Shortage::Counters),
            ADD_COUNTER => {
                let counter = self.counters.allocate(self.actor.now(), body.int()?, &[], [id, 0]);
                self.cnc.broadcast(COUNTER_READY, &answer.int(counter.id).0);
                self.clients.get_mut(&client_id)?.push(counter);
            }
            REMOVE_PUBLICATION => {
                let removed = body.long()?;
                self.remove_users(|&(id, _)| id == removed);
            }
            REMOVE_SUBSCRIPTION => self.unsubscribe(body.long()?),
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

    fn refuse(&self, id: i64, shortage: Shortage) {
        let words = match shortage {
            Shortage::Counters => "unable to allocate counter, buffer is full",
            Shortage::Space => "insufficient usable storage for new log",
        };
        self.send_error(id, words);
    }

    fn send_error(&self, id: i64, words: &str) {
        self.cnc.broadcast(ERROR, &Encoder::default().long(id).int(11).text(words).0);
        self.counters.count_error();
    }

    pub fn next_id(&self) -> i64 {
        self.cnc.next_correlation_id()
    }

    /// Gives the client's heartbeat, which is made with its first request.
    pub fn admit(&mut self, client_id: i64) -> Counter {
        let now = self.actor.now();
        let counters = self.clients.entry(client_id).or_insert_with(|| {
            let heartbeat = self.counters.allocate(now, counter_type::CLIENT_HEARTBEAT, &[], [client_id, 0]);
            heartbeat.counter.set(self.actor.clock());
            self.cnc.broadcast(COUNTER_READY, &Encoder::default().long(client_id).int(heartbeat.id).0);
            vec![heartbeat]
        });
        counters[0].counter.clone()
    }

    fn add_publication(&mut self, id: i64, client_id: i64, stream_id: i32, channel: &Channel, is_shared: bool) {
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
        let pinned_term_id = channel.get("init-term-id").and_then(|id| id.parse().ok());
        let origin = pinned_term_id.map(|initial_term_id| Origin { initial_term_id, position: 0 });
        let publication = self.new_log(id, stream_id, channel.session_id(), origin, counter_type::PUBLISHER_LIMIT);
        self.open(id, client_id, Publication { is_shared, is_udp: !channel.is_ipc(), ..publication });
    }

    /// Adds an exclusive publication for one of the models.
    pub fn publish(&mut self, id: i64, client_id: i64, stream_id: i32, session_id: Option<i32>, from: Option<Origin>) {
        let publication = self.new_log(id, stream_id, session_id, from, counter_type::PUBLISHER_LIMIT);
        self.open(id, client_id, publication);
    }

    fn open(&mut self, id: i64, client_id: i64, mut publication: Publication) {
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
        self.subscriptions.values().any(|subscription| subscription.matches(publication))
    }

    /// Makes an image of another driver's publication, and gives its id. No counter shows it as a publication.
    pub fn receive(&mut self, stream_id: i32, session_id: i32, origin: Origin) -> i64 {
        let id = self.next_id();
        let image = self.new_log(id, stream_id, Some(session_id), Some(origin), counter_type::SYSTEM);
        self.publications.insert(id, image);
        self.link_subscribers(id);
        id
    }

    /// Has a publication wait for the network as for a subscriber. Gives that one's id, and where it begins.
    pub fn add_sender(&mut self, publication_id: i64) -> Option<(i64, i64)> {
        let id = self.publications[&publication_id].is_open().then(|| self.next_id())?;
        Some((id, self.add_position(publication_id, id).1))
    }

    fn new_log(
        &mut self,
        id: i64,
        stream_id: i32,
        session_id: Option<i32>,
        from: Option<Origin>,
        limit_type: i32,
    ) -> Publication {
        let draw = || self.actor.any() as i32;
        let session_id = session_id.unwrap_or_else(draw);
        let Origin { initial_term_id, position } =
            from.unwrap_or_else(|| Origin { initial_term_id: draw(), position: 0 });
        let log = LogBuffer::anonymous(id, initial_term_id, position);
        self.actor.host.directory.borrow_mut().logs.insert(id, log.share(id));
        Publication {
            users: Vec::new(),
            is_shared: false,
            is_udp: false,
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
                [id, 0],
            ),
            links: BTreeMap::new(),
            consumed: position,
            cleaned: position,
            life: Life::Active,
            written_to: i64::MAX,
        }
    }

    fn announce(&self, id: i64, log_id: i64) {
        let Publication { session_id, stream_id, limit, is_shared, .. } = &self.publications[&log_id];
        let ready = Encoder::default().long(id).long(log_id).int(*session_id).int(*stream_id).int(limit.id);
        self.cnc.broadcast(if *is_shared { PUBLICATION_READY } else { EXCLUSIVE_PUBLICATION_READY }, &ready.0);
    }

    fn link_subscribers(&mut self, id: i64) {
        Vec::from_iter(self.subscriptions.keys().copied())
            .into_iter()
            .for_each(|subscription_id| self.link(id, subscription_id));
    }

    pub fn writer(&self, id: i64) -> Writer {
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

    pub fn subscribe(&mut self, id: i64, client_id: i64, stream_id: i32, session_id: Option<i32>) {
        self.subscriptions.insert(id, Subscription { client_id, stream_id, session_id });
        let status_id = self.socket.as_ref().map_or(-1, |socket| socket.id);
        self.cnc.broadcast(SUBSCRIPTION_READY, &Encoder::default().long(id).int(status_id).0);
        Vec::from_iter(self.publications.keys().copied())
            .into_iter()
            .for_each(|publication_id| self.link(publication_id, id));
    }

    fn link(&mut self, publication_id: i64, subscription_id: i64) {
        let publication = &self.publications[&publication_id];
        let &Publication { stream_id, session_id, .. } = publication;
        if !publication.is_open() || !self.subscriptions[&subscription_id].matches(publication) {
            return;
        }
        if self.lacks_counters() {
            // The error goes to whichever came later, and the other is not told.
            return self.refuse(publication_id.max(subscription_id), Shortage::Counters);
        }
        let (counter_id, _) = self.add_position(publication_id, subscription_id);
        let image = Encoder::default().long(publication_id).int(session_id).int(stream_id).long(subscription_id);
        self.cnc.broadcast(AVAILABLE_IMAGE, &image.int(counter_id).0);
    }

    /// Gives the id of the subscriber's counter, and where it joins.
    fn add_position(&mut self, publication_id: i64, subscription_id: i64) -> (i32, i64) {
        let publication = self.publications.get_mut(&publication_id).unwrap();
        let key = stream_key(subscription_id, publication.session_id, publication.stream_id);
        let owner = [subscription_id, publication_id];
        let position = self.counters.allocate(self.actor.now(), counter_type::SUBSCRIBER_POSITION, &key, owner);
        let (counter_id, start) = (position.id, publication.slowest().unwrap_or(i64::MAX).min(publication.consumed));
        position.counter.set(start);
        publication.log.set_connected(true);
        publication.links.insert(subscription_id, position);
        (counter_id, start)
    }

    /// The id of each publication that a subscription has, with that and the subscriber's position.
    pub fn images(&self, subscription_id: i64) -> impl Iterator<Item = (i64, &Publication, &Counter)> {
        let publications = self.publications.iter();
        publications.filter_map(move |(&id, it)| Some((id, it, &it.links.get(&subscription_id)?.counter)))
    }

    pub fn close_publication(&mut self, id: i64) {
        if let Some(publication) = self.publications.get_mut(&id).filter(|publication| publication.life == Life::Active)
        {
            let end = publication.log.tail_position();
            publication.life = Life::Draining;
            publication.limit.counter.set(publication.limit.counter.get().min(end));
            publication.log.set_end_of_stream(end);
        }
    }

    /// Closes each publication that so loses its last user.
    fn remove_users(&mut self, is_removed: impl Fn(&(i64, i64)) -> bool) {
        let mut closed = Vec::new();
        for (&id, publication) in &mut self.publications {
            let removed = publication.users.extract_if(.., |user| is_removed(user)).count();
            closed.extend((removed > 0 && publication.users.is_empty()).then_some(id));
        }
        closed.into_iter().for_each(|id| self.close_publication(id));
    }

    /// An image goes with no end of stream, once its subscribers have read what it has.
    pub fn abandon_image(&mut self, id: i64) {
        self.publications.entry(id).and_modify(|image| image.life = Life::Draining);
    }

    /// Its subscribers lose it at the next timer, whatever they have read.
    pub fn revoke_publication(&mut self, id: i64) {
        self.publications.get(&id).inspect(|publication| publication.log.revoke());
        self.close_publication(id);
    }

    pub fn unsubscribe(&mut self, id: i64) {
        self.subscriptions.remove(&id);
        for publication in self.publications.values_mut() {
            if let Some(link) = publication.links.remove(&id) {
                publication.consumed = publication.consumed.max(link.counter.get());
                publication.log.set_connected(!publication.links.is_empty());
                self.counters.free(self.actor.now(), &link);
            }
        }
    }

    fn drop_client(&mut self, client_id: i64) {
        self.remove_users(|&(_, owner)| owner == client_id);
        let subscribed = self.subscriptions.iter().filter(|(_, subscription)| subscription.client_id == client_id);
        Vec::from_iter(subscribed.map(|(&id, _)| id)).into_iter().for_each(|id| self.unsubscribe(id));
        for counter in self.clients.remove(&client_id).unwrap_or_default() {
            self.counters.free(self.actor.now(), &counter);
        }
    }

    fn on_timer(&mut self) {
        let now = self.actor.now();
        let clock = self.actor.clock();
        self.cnc.set_heartbeat(clock);
        let silent = self.clients.iter().filter(|(_, counters)| clock > counters[0].counter.get() + CLIENT_LIVENESS);
        for client_id in Vec::from_iter(silent.map(|(&id, _)| id)) {
            self.cnc.broadcast(CLIENT_TIMEOUT, &Encoder::default().long(client_id).0);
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
                    self.cnc.broadcast(UNAVAILABLE_IMAGE, &Encoder::default().long(id).long(subscription_id).0);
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

fn stream_key(id: i64, session_id: i32, stream_id: i32) -> Vec<u8> {
    Encoder::default().long(id).int(session_id).int(stream_id).text("aeron:ipc").0
}
