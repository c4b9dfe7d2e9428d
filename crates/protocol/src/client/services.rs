//! A driver's other clients: above all its Archives and Cluster members, and the streams on which they take requests.
//!
//! A client is known by its counters. A subscription has a counter, its position, only while it has a session.

use super::Driver;
use super::protocol::Response;
use aconn_base::config::{Channel, Connection};
use aconn_base::ids::{ClientId, CounterId, RegistrationId, RingPosition, StreamId};
use aconn_shm::{Cnc, Counter, CounterRecord, counter_type};
use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long after its first counter a server may still be opening its subscriptions.
const START_UP: Duration = Duration::from_secs(10);
/// A server subscribes for requests within this many correlation ids of the last counter that it starts with, unless
/// another client takes some. To start a recording takes more.
const START_UP_IDS: i64 = 5;
/// Aeron's default stream from a consensus module to its services.
const SERVICE_STREAM_ID: StreamId = StreamId(aconn_shm::java_constants::SERVICE_STREAM_ID_DEFAULT);

/// The types of the counters that each kind of server adds as it starts.
const ARCHIVE_COUNTERS: RangeInclusive<i32> = counter_type::ARCHIVE_ERRORS..=counter_type::ARCHIVE_REPLAYS;
const CONSENSUS_MODULE_COUNTERS: [i32; 2] =
    [counter_type::CONSENSUS_MODULE_STATE, counter_type::CONSENSUS_MODULE_ERRORS];
const CLUSTERED_SERVICE_COUNTERS: [i32; 5] = [
    counter_type::SERVICE_ERRORS,
    counter_type::SERVICE_MAX_CYCLE_TIME,
    counter_type::SERVICE_SLOW_CYCLES,
    counter_type::SERVICE_MAX_SNAPSHOT_TIME,
    counter_type::SERVICE_SLOW_SNAPSHOTS,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Archive,
    ConsensusModule,
    ClusteredService,
}

impl Server {
    fn of_counter(type_id: i32) -> Option<Self> {
        match type_id {
            _ if ARCHIVE_COUNTERS.contains(&type_id) => Some(Self::Archive),
            _ if CONSENSUS_MODULE_COUNTERS.contains(&type_id) => Some(Self::ConsensusModule),
            _ if CLUSTERED_SERVICE_COUNTERS.contains(&type_id) => Some(Self::ClusteredService),
            _ => None,
        }
    }
}

/// A stream on which a server takes requests. It is shown as the reason for a refusal.
#[derive(PartialEq)]
pub struct Reservation {
    pub server: Server,
    channel: Channel,
    stream_id: StreamId,
}

impl fmt::Display for Reservation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (server, advice) = match self.server {
            Server::Archive if self.channel.is_ipc() => {
                ("Archive", ", or move the Archive's aeron.archive.local.control.stream.id")
            }
            Server::Archive => ("Archive", ", or move the Archive's aeron.archive.control.stream.id"),
            Server::ConsensusModule | Server::ClusteredService => ("Cluster member", ""),
        };
        let route = self.channel.keeping(|key, _| key == "endpoint" || key == "control");
        write!(
            formatter,
            "the {server} on this driver takes its requests on {route} stream {}, so a source there would get them \
             as messages, and a sink's messages would go to it. Choose another streamId{advice}",
            self.stream_id
        )
    }
}

struct Service {
    server: Server,
    client_id: ClientId,
    /// One of the server's counters, which lasts as long as its client.
    counter: Counter,
    /// The registration id of the last counter that the server started with.
    last_counter: RegistrationId,
    /// None if the server was there before this process looked.
    came_at: Option<Instant>,
    /// The server has been watched since it came, and none of its subscriptions has had a session.
    has_had_no_session: bool,
    reservations: Vec<Reservation>,
}

impl Service {
    /// An Archive also subscribes to what it records, and a clustered service to whatever its author likes.
    fn takes_requests_by(&self, subscription_id: RegistrationId, channel: &Channel, stream_id: StreamId) -> bool {
        let is_first = subscription_id.0 <= self.last_counter.0 + START_UP_IDS;
        // An Archive strips these parameters from a channel that it records. By default its control channel has them.
        let is_tuned = channel.get("term-length").is_some() || channel.get("sparse").is_some();
        match self.server {
            _ if channel.get("session-id").is_some() => false,
            // An Archive records nothing until it has read a request, so its first session is one of requests.
            Server::Archive => is_first || is_tuned || self.has_had_no_session,
            Server::ConsensusModule => channel.is_ipc(),
            Server::ClusteredService => channel.is_ipc() && (is_first || stream_id == SERVICE_STREAM_ID),
        }
    }
}

/// For one connection to a driver.
#[derive(Default)]
pub struct Services {
    services: Vec<Service>,
    /// The ids of counters that are, or lately were, clients' heartbeats.
    heartbeats: BTreeSet<CounterId>,
    /// None until the counters have been gone through.
    responses_read: Option<RingPosition>,
    has_news: bool,
}

impl Services {
    /// Follows what the driver tells all of its clients. It costs next to nothing while the driver is quiet.
    pub fn poll(&mut self, driver: &Driver) {
        let (cnc, end) = (driver.cnc(), driver.cnc().response_position());
        self.services.retain(|service| service.counter.is_allocated());
        let Some(mut position) = self.responses_read.replace(end) else { return self.scan(cnc) };
        // More than the buffer's length is `Lapped`, which bounds this.
        while position < end {
            let start = position;
            let Ok((kind, body)) = cnc.read_response(&mut position) else { return self.scan(cnc) };
            match Response::decode(kind, &body, start) {
                Some((_, Response::CounterReady { counter_id })) => {
                    cnc.counter(counter_id).inspect(|&record| self.note_counter(cnc, record, Some(driver.now())));
                }
                Some((subscription_id, Response::AvailableImage { position_id, .. })) => {
                    match cnc.counter(position_id) {
                        Some(it) if it.is_allocated() && it.registration_id() == subscription_id.into() => {
                            self.note_position(it)
                        }
                        _ => self.lose_track(),
                    }
                }
                _ => {}
            }
        }
    }

    /// A session has come and gone unseen.
    fn lose_track(&mut self) {
        self.services.iter_mut().for_each(|service| service.has_had_no_session = false);
    }

    fn scan(&mut self, cnc: &Arc<Cnc>) {
        self.lose_track();
        cnc.counters().for_each(|record| self.note_counter(cnc, record, None));
        cnc.counters_of(counter_type::SUBSCRIBER_POSITION).for_each(|record| self.note_position(record));
    }

    fn note_counter(&mut self, cnc: &Arc<Cnc>, record: CounterRecord, now: Option<Instant>) {
        if record.type_id() == counter_type::CLIENT_HEARTBEAT {
            self.heartbeats.insert(record.id());
        }
        let Some(server) = Server::of_counter(record.type_id()).filter(|_| record.is_allocated()) else { return };
        let (client_id, last_counter) = (record.owner_id(), record.registration_id());
        if let Some(known) = self.services.iter_mut().find(|it| (it.server, it.client_id) == (server, client_id)) {
            known.last_counter = known.last_counter.max(last_counter);
        } else if let Some(counter) = Counter::new(cnc, record.id()) {
            self.services.push(Service {
                server,
                client_id,
                counter,
                last_counter,
                came_at: now,
                has_had_no_session: now.is_some(),
                reservations: vec![],
            });
            self.has_news = true;
        }
    }

    fn note_position(&mut self, record: CounterRecord) {
        for service in self.services.iter_mut().filter(|service| service.client_id == record.owner_id()) {
            let Some(channel) = record.channel() else { return self.lose_track() };
            let reservation = Reservation { server: service.server, channel, stream_id: record.stream_key().stream_id };
            if service.takes_requests_by(record.registration_id(), &reservation.channel, reservation.stream_id)
                && !service.reservations.contains(&reservation)
            {
                service.reservations.push(reservation);
                self.has_news = true;
            }
            service.has_had_no_session = false;
        }
    }

    /// The heartbeat of every client. Looking for them would take a pass over all of the driver's counters.
    pub fn heartbeats<'a>(&'a mut self, cnc: &'a Cnc) -> impl Iterator<Item = CounterRecord<'a>> {
        let is_heartbeat = |it: CounterRecord| it.is_allocated() && it.type_id() == counter_type::CLIENT_HEARTBEAT;
        self.heartbeats.retain(|&id| cnc.counter(id).is_some_and(is_heartbeat));
        self.heartbeats.iter().filter_map(|&id| cnc.counter(id))
    }

    /// Whether a server or a reservation has been found since the last call.
    pub fn take_news(&mut self) -> bool {
        std::mem::take(&mut self.has_news)
    }

    pub fn reservation_of(&self, connection: &Connection) -> Option<&Reservation> {
        self.services.iter().flat_map(|service| &service.reservations).find(|reservation| {
            reservation.stream_id == connection.stream_id
                && connection.routes().any(|route| route.same_route(&reservation.channel))
        })
    }

    pub fn is_one_starting(&self, now: Instant) -> bool {
        self.services.iter().any(|service| service.came_at.is_some_and(|at| now < at + START_UP))
    }

    /// Whether the Archive with this client has opened its subscriptions, as it does before its first duty cycle.
    pub fn has_started(cnc: &Cnc, client_id: ClientId) -> bool {
        cnc.counters_of(counter_type::ARCHIVE_MAX_CYCLE_TIME)
            .any(|longest| longest.owner_id() == client_id && longest.value() > 0)
    }

    /// The client of the newest Archive whose IPC stream for requests has not shown yet. Every Archive has one.
    pub fn unplaced_archive(&self) -> Option<ClientId> {
        let is_unplaced = |service: &&Service| {
            service.server == Server::Archive && !service.reservations.iter().any(|it| it.channel.is_ipc())
        };
        self.services.iter().filter(is_unplaced).map(|service| service.client_id).max()
    }
}
