//! A model of one run of a media driver, for IPC. `tests/model/driver.rs` holds the real ones to its rules.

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
    client_id: i64,
    stream_id: i32,
    pub session_id: i32,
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

/// Where a publication begins.
#[derive(Clone, Copy)]
pub struct Origin {
    pub initial_term_id: i32,
    pub position: i64,
}

pub struct Driver {
    world: Rc<Actor>,
    cnc: Arc<Cnc>,
    counters: Counters,
    /// Each client's counters. The first is its heartbeat.
    clients: BTreeMap<i64, Vec<Allocated>>,
    pub publications: BTreeMap<i64, Publication>,
    subscriptions: BTreeMap<i64, Subscription>,
    next_timer: Millis,
    is_muted: bool,
    pub paused_until: Millis,
    pub shortage: Option<(Shortage, Millis)>,
}

impl Driver {
    pub fn start(world: &Rc<Actor>) -> Self {
        let liveness = Duration::from_millis(CLIENT_LIVENESS as u64);
        let cnc = Arc::new(Cnc::anonymous(counters::CAPACITY, liveness, world.clock()));
        cnc.set_heartbeat(world.clock());
        world.host.directory.replace(Directory {
            cnc: Some(cnc.clone()),
            logs: BTreeMap::new(),
            is_driver_running: true,
        });
        Self {
            world: world.clone(),
            counters: Counters::new(&cnc),
            cnc,
            clients: BTreeMap::new(),
            publications: BTreeMap::new(),
            subscriptions: BTreeMap::new(),
            next_timer: world.now() + TIMER_PERIOD,
            is_muted: false,
            paused_until: 0,
            shortage: None,
        }
    }

    pub fn is_paused(&self) -> bool {
        self.world.now() < self.paused_until
    }

    pub fn step(&mut self) {
        if self.is_paused() {
            return;
        }
        if self.world.now() >= self.next_timer {
            self.next_timer = self.world.now() + TIMER_PERIOD;
            self.on_timer();
        }
        for _ in 0..self.world.pick(1..40) {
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
        if matches!(kind, ADD_EXCLUSIVE_PUBLICATION | ADD_SUBSCRIPTION | ADD_COUNTER) {
            if self.lacks_counters() && !self.clients.contains_key(&client_id) {
                self.refuse(id, Shortage::Counters);
                return None;
            }
            self.admit(client_id);
        }
        match kind {
            ADD_EXCLUSIVE_PUBLICATION => {
                let stream_id = body.int()?;
                match self.lacks(&[Shortage::Counters, Shortage::Space]) {
                    Some(shortage) => self.refuse(id, shortage),
                    None => self.publish(id, client_id, stream_id, None, None),
                }
            }
            ADD_SUBSCRIPTION => {
                let (_, stream_id, channel) = (body.long()?, body.int()?, body.text()?);
                self.subscribe(id, client_id, stream_id, channel.parse::<Channel>().ok()?.session_id());
            }
            ADD_COUNTER if self.lacks_counters() => self.refuse(id, Shortage::Counters),
            ADD_COUNTER => {
                let counter = self.counters.allocate(self.world.now(), body.int()?, &[], [id, 0]);
                self.cnc.broadcast(COUNTER_READY, &answer.int(counter.id).0);
                self.clients.get_mut(&client_id)?.push(counter);
            }
            REMOVE_PUBLICATION => self.close_publication(body.long()?),
            REMOVE_SUBSCRIPTION => self.unsubscribe(body.long()?),
            CLIENT_CLOSE => self.drop_client(client_id),
            _ => {}
        }
        Some(())
    }

    fn lacks(&self, needed: &[Shortage]) -> Option<Shortage> {
        let (shortage, until) = self.shortage?;
        (self.world.now() < until && needed.contains(&shortage)).then_some(shortage)
    }

    pub fn lacks_counters(&self) -> bool {
        self.lacks(&[Shortage::Counters]).is_some()
    }

    fn refuse(&self, id: i64, shortage: Shortage) {
        let words = match shortage {
            Shortage::Counters => "unable to allocate counter, buffer is full",
            Shortage::Space => "insufficient usable storage for new log",
        };
        self.cnc.broadcast(ERROR, &Encoder::default().long(id).int(11).text(words).0);
        self.counters.count_error();
    }

    pub fn next_id(&self) -> i64 {
        self.cnc.next_correlation_id()
    }

    /// Gives the client's heartbeat, which is made with its first request.
    pub fn admit(&mut self, client_id: i64) -> Counter {
        let now = self.world.now();
        let counters = self.clients.entry(client_id).or_insert_with(|| {
            let heartbeat = self.counters.allocate(now, counter_type::CLIENT_HEARTBEAT, &[], [client_id, 0]);
            heartbeat.counter.set(self.world.clock());
            self.cnc.broadcast(COUNTER_READY, &Encoder::default().long(client_id).int(heartbeat.id).0);
            vec![heartbeat]
        });
        counters[0].counter.clone()
    }

    pub fn publish(&mut self, id: i64, client_id: i64, stream_id: i32, session_id: Option<i32>, from: Option<Origin>) {
        let draw = || self.world.pick(i32::MIN.into()..i32::MAX.into()) as i32;
        let session_id = session_id.unwrap_or_else(draw);
        let Origin { initial_term_id, position } =
            from.unwrap_or_else(|| Origin { initial_term_id: draw(), position: 0 });
        let log = LogBuffer::anonymous(id, initial_term_id, position);
        if self.world.one_in(2) {
            log.offer_to_stop_zeroing();
        }
        let key = stream_key(id, session_id, stream_id);
        let limit = self.counters.allocate(self.world.now(), counter_type::PUBLISHER_LIMIT, &key, [id, 0]);
        let ready = Encoder::default().long(id).long(id).int(session_id).int(stream_id).int(limit.id);
        self.world.host.directory.borrow_mut().logs.insert(id, log.share(id));
        self.cnc.broadcast(EXCLUSIVE_PUBLICATION_READY, &ready.0);
        let (links, life, written_to) = (BTreeMap::new(), Life::Active, i64::MAX);
        let (consumed, cleaned) = (position, position);
        let publication =
            Publication { client_id, stream_id, session_id, log, limit, links, consumed, cleaned, life, written_to };
        self.publications.insert(id, publication);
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
        self.cnc.broadcast(SUBSCRIPTION_READY, &Encoder::default().long(id).int(-1).0);
        Vec::from_iter(self.publications.keys().copied())
            .into_iter()
            .for_each(|publication_id| self.link(publication_id, id));
    }

    fn link(&mut self, publication_id: i64, subscription_id: i64) {
        let (publication, subscription) = (&self.publications[&publication_id], &self.subscriptions[&subscription_id]);
        let &Publication { stream_id, session_id, consumed, life, .. } = publication;
        let is_open = life == Life::Active || (life == Life::Draining && !publication.is_drained());
        if !is_open || subscription.stream_id != stream_id || subscription.session_id.is_some_and(|id| id != session_id)
        {
            return;
        }
        if self.lacks_counters() {
            // The error goes to whichever came later, and the other is not told.
            return self.refuse(publication_id.max(subscription_id), Shortage::Counters);
        }
        let (key, owner) = (stream_key(subscription_id, session_id, stream_id), [subscription_id, publication_id]);
        let position = self.counters.allocate(self.world.now(), counter_type::SUBSCRIBER_POSITION, &key, owner);
        position.counter.set(publication.slowest().unwrap_or(consumed).min(consumed));
        let image = Encoder::default().long(publication_id).int(session_id).int(stream_id).long(subscription_id);
        self.cnc.broadcast(AVAILABLE_IMAGE, &image.int(position.id).0);
        publication.log.set_connected(true);
        self.publications.get_mut(&publication_id).unwrap().links.insert(subscription_id, position);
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
                self.counters.free(self.world.now(), &link);
            }
        }
    }

    fn drop_client(&mut self, client_id: i64) {
        let published = self.publications.iter().filter(|(_, publication)| publication.client_id == client_id);
        Vec::from_iter(published.map(|(&id, _)| id)).into_iter().for_each(|id| self.close_publication(id));
        let subscribed = self.subscriptions.iter().filter(|(_, subscription)| subscription.client_id == client_id);
        Vec::from_iter(subscribed.map(|(&id, _)| id)).into_iter().for_each(|id| self.unsubscribe(id));
        for counter in self.clients.remove(&client_id).unwrap_or_default() {
            self.counters.free(self.world.now(), &counter);
        }
    }

    fn on_timer(&mut self) {
        let now = self.world.now();
        let clock = self.world.clock();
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
            self.world.host.directory.borrow_mut().logs.remove(&id);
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
        self.world.host.directory.borrow_mut().is_driver_running = false;
    }
}

fn stream_key(id: i64, session_id: i32, stream_id: i32) -> Vec<u8> {
    Encoder::default().long(id).int(session_id).int(stream_id).text("aeron:ipc").0
}
