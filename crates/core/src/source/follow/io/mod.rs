//! A follower's dealings with the driver, the Archives and the host's thread. It reports what it sees to the follower as
//! events, and carries out the follower's actions. It decides nothing.

mod notifier;
mod streams;

use super::exchange::{Action, ArchiveIndex, Event};
use super::follower::Follower;
use super::notice::Notice;
use crate::runtime::mailbox::Outbox;
use crate::runtime::{Readiness, Role, StreamUse, Vitals};
use crate::source::token::Slot;
use aconn_archives::PublicationId;
use aconn_archives::token::Token;
use aconn_base::config::{Channel, Connection, SourceConfig};
use aconn_base::error::Error;
use aconn_base::logging;
use aconn_base::metrics::SourceMeters;
use aconn_base::report::{AnyReport, Report};
use aconn_protocol::archive::{Alias, AliasCheck, Publisher, PublisherLog, Stage, StreamSession, Supplier};
use aconn_protocol::{Archive, ArchiveFault, Client, Fault, Outcome, Subscription};
use notifier::Notifier;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};
use streams::{Streams, Tools};

/// After this long with no answer from an only Archive, the source's health says so.
const MAX_SILENCE: Duration = Duration::from_secs(2);

pub(in crate::source) struct FollowRole {
    follower: Follower,
    connection: Connection,
    replay_channel: Channel,
    /// Before the sessions, since a replay is stopped first.
    lanes: BTreeMap<Slot, Streams>,
    /// For each Archive.
    sessions: Vec<Option<StreamSession>>,
    aliases: AliasCheck,
    publishers: BTreeMap<PublicationId, Option<PublisherLog>>,
    /// Holds the live channel's port, and shows at create that it can be had.
    reservation: Option<Subscription>,
    needs_port: bool,
    notifier: Notifier,
    report: Arc<Report<SourceMeters>>,
}

impl FollowRole {
    pub fn new(
        config: SourceConfig,
        token: Option<Token>,
        report: Arc<Report<SourceMeters>>,
        outbox: Outbox<Notice>,
    ) -> Self {
        let connection = config.connection();
        let channel = &connection.channel;
        // With destinations, each subscription has sockets of its own, so the live one could not have their ports.
        let needs_port =
            config.follows() && !(channel.is_ipc() || channel.is_spy() || channel.has_control_mode("manual"));
        let (replay_channel, follower) = (config.replay_channel.clone(), Follower::new(config, token));
        follower.show(&report.meters);
        Self {
            replay_channel,
            follower,
            lanes: BTreeMap::new(),
            sessions: connection.each_archive().iter().map(|_| None).collect(),
            aliases: AliasCheck::default(),
            publishers: BTreeMap::new(),
            reservation: None,
            needs_port,
            notifier: Notifier::new(outbox),
            report,
            connection,
        }
    }

    /// True once it is known that the live channel's port can be had.
    fn reserve_port(&mut self, client: &Client) -> Outcome<bool> {
        let reserve = || Subscription::add(client, &self.connection.channel, client.private_stream_id(), &[]);
        if self.needs_port { self.reservation.get_or_insert_with(reserve).poll_ready() } else { Ok(true) }
    }

    fn poll_session(&mut self, client: &Client, index: ArchiveIndex) -> Outcome {
        let (now, Some(session)) = (client.now(), &mut self.sessions[index]) else { return Ok(()) };
        let is_of_several = !self.connection.archives.is_empty();
        if session.poll(&*self.report as &AnyReport)? {
            // One of several Archives is given a channel that it can reach, unless it has its own.
            let common = Some(&self.replay_channel).filter(|_| !is_of_several);
            let own = self.connection.each_archive()[index].replay_channel.as_ref();
            if is_of_several || self.follower.is_creating() {
                session.check_usable(&self.connection, own.or(common))?;
            }
        }
        if is_of_several && self.follower.is_answering(index) && session.archive.silence() > self.connection.failover {
            return Err(ArchiveFault::Overdue.into());
        }
        if let Some(answers) = session.take_answers(client)? {
            self.follower.handle(now, Event::Answered(index, answers))?;
        }
        session.list_for_others(client);
        session
            .watch
            .take_news()
            .map_or(Ok(()), |news| self.follower.handle(now, Event::News(index, news.recording_id)))
    }

    /// Puts the sessions that have opened to use, once no two are known to be with one Archive.
    fn admit_sessions(&mut self, now: Instant) -> Outcome {
        let is_unchecked =
            |session: &Option<StreamSession>| session.as_ref().is_some_and(|it| it.stage == Stage::Unchecked);
        let Some(index) = self.sessions.iter().position(is_unchecked) else { return Ok(()) };
        let open = self.sessions.iter().map(|session| session.as_ref().filter(|it| it.stage != Stage::Connecting));
        let open = Vec::from_iter(open.map(|session| session.map(|session| &session.archive)));
        // If an Archive has gone meanwhile, its own session fails too.
        match self.aliases.poll(&open).unwrap_or(Poll::Pending) {
            Poll::Pending => Ok(()),
            Poll::Ready(None) => {
                self.sessions[index].iter_mut().for_each(|session| session.stage = Stage::InUse);
                self.follower.handle(now, Event::Opened(index))?;
                self.admit_sessions(now)
            }
            Poll::Ready(Some(alias @ Alias(first, second))) => {
                let index = if is_unchecked(&self.sessions[second]) { second } else { first };
                self.sessions[index] = None;
                self.follower.handle(now, Event::Lost(index, Error::from(alias).into()))
            }
        }
    }

    /// Tells the follower all that there is to be seen.
    fn observe(&mut self, client: &Client) -> Outcome {
        let now = client.now();
        // Before the answers, which may show that another session's publisher is now the one to watch.
        for (id, log) in &self.publishers {
            let publisher = log.as_ref().map_or(Publisher::Elsewhere, |log| log.sample(client));
            self.follower.handle(now, Event::Publisher(*id, publisher))?;
        }
        for index in 0..self.sessions.len() {
            if let Err(fault) = self.poll_session(client, index) {
                self.sessions[index] = None;
                self.follower.handle(now, Event::Lost(index, fault))?;
            }
        }
        self.admit_sessions(now)?;
        for (&slot, streams) in &mut self.lanes {
            let sample = streams.sample(client, &self.replay_channel, &self.notifier)?;
            self.follower.handle(now, Event::Sampled(slot, sample))?;
        }
        self.follower.handle(now, Event::BackedUp(self.notifier.is_backed_up()))
    }

    /// Without a client the source has been interrupted, and only the host is still to be told.
    fn act(&mut self, client: Option<&Client>) {
        // A host that has been given an event finds the metrics up to date with it.
        self.follower.show(&self.report.meters);
        while let Some(action) = self.follower.poll_action() {
            match (action, client) {
                (Action::Connect(index), Some(client)) => {
                    let config = &self.connection.each_archive()[index];
                    self.sessions[index] = Some(StreamSession::connect(client, config, self.connection.stream_id));
                    client.poll_soon(client.now());
                }
                (Action::Ask(index, questions), Some(_)) => {
                    let session = self.sessions[index].as_mut().expect("only an open session is asked");
                    session.ask(questions, self.connection.stream_id);
                }
                (Action::Connect(_) | Action::Ask(..), None) => {}
                (Action::WatchPublisher(id, recording), _) => {
                    self.publishers.insert(id, client.and_then(|client| PublisherLog::find(client, &recording)));
                }
                (Action::ForgetPublisher(id), _) => _ = self.publishers.remove(&id),
                (Action::Lane(slot, action), _) => {
                    let archive_of = |supplier: Supplier| -> Archive {
                        self.sessions[supplier.archive].as_ref().expect("a supplier answers").archive.clone()
                    };
                    let (connection, replay_channel) = (&self.connection, &self.replay_channel);
                    let tools =
                        client.map(|client| Tools { client, connection, replay_channel, archive_of: &archive_of });
                    self.lanes.entry(slot).or_default().act(slot, action, &mut self.notifier, tools.as_ref());
                }
                (Action::Tell(notice @ (Notice::DetachAll | Notice::Failed(_))), _) => {
                    let notice_id = self.notifier.send(notice);
                    self.lanes.values_mut().for_each(|streams| streams.detach_notice = notice_id);
                }
                (Action::Tell(Notice::Revise(revision)), _) => {
                    revision.forgotten.iter().for_each(|slot| _ = self.lanes.remove(slot));
                    self.notifier.revise(revision);
                }
                (Action::Tell(notice), _) => _ = self.notifier.send(notice),
                (Action::Warn(topic, warning), _) => self.report.warn(topic, warning),
                (Action::Inform(news), _) => logging::info(format_args!("{}: {news}", self.report.name())),
                (Action::CountReconnect, _) => self.report.meters.reconnect_count.add(1),
            }
        }
    }

    /// True once every request has been answered, or will not be.
    fn are_sessions_idle(&self) -> bool {
        let patience = if self.connection.archives.is_empty() { Duration::MAX } else { self.connection.failover };
        let is_busy =
            |archive: &&Archive| archive.poll().unwrap_or(false) && !archive.is_idle() && archive.silence() <= patience;
        self.sessions.iter().flatten().map(|session| &session.archive).filter(is_busy).count() == 0
    }
}

impl Role for FollowRole {
    fn poll(&mut self, client: &Client) -> Outcome<Readiness> {
        if self.follower.has_ended() {
            self.publishers.clear();
            // A session is closed only once the Archive has been told to stop the last replay.
            if self.are_sessions_idle() {
                self.sessions.fill_with(|| None);
            }
            return Ok(Readiness::Connected);
        }
        self.follower.check_deadline(client.now())?;
        if !self.reserve_port(client)? {
            return Ok(Readiness::Connecting);
        }
        self.observe(client)?;
        let readiness = self.follower.advance(client.now())?;
        self.act(Some(client));
        let held_since = self.lanes.values_mut().filter_map(|streams| streams.held_since(client.now())).max();
        for (index, session) in self.sessions.iter_mut().enumerate() {
            let Some(session) = session else { continue };
            session.set_idle(client, &self.connection, &self.connection.each_archive()[index], self.follower.is_idle());
            if self.follower.is_waiting_for(index) {
                session.hurry(client);
            }
            if let Some(since) = held_since.filter(|_| session.stage == Stage::InUse) {
                session.archive.await_answer(client, since);
            }
        }
        if let Some(timeout) = self.follower.poll_timeout() {
            client.poll_within(timeout.saturating_duration_since(client.now()));
        }
        Ok(readiness)
    }

    fn interrupted(&mut self, fault: &Fault, failure: Option<&Error>) {
        if !matches!(fault, Fault::Archive(_)) || failure.is_some() {
            self.reservation = None;
        }
        self.lanes.values_mut().for_each(Streams::close);
        self.sessions.fill_with(|| None);
        self.aliases = AliasCheck::default();
        self.follower.interrupt(fault, failure);
        self.act(None);
        if failure.is_some() {
            self.publishers.clear();
        }
    }

    fn restored(&mut self) {
        self.follower.restore();
        self.act(None);
    }

    fn stream_use(&self) -> StreamUse {
        StreamUse::Follows
    }

    fn vitals(&self) -> Vitals {
        let is_heard = |index: ArchiveIndex| {
            let is_prompt =
                |it: &StreamSession| !self.connection.archives.is_empty() || it.archive.silence() <= MAX_SILENCE;
            self.sessions[index].as_ref().is_some_and(is_prompt)
        };
        Vitals { needs_polls: !self.follower.has_ended() || self.notifier.has_work(), ..self.follower.vitals(is_heard) }
    }

    fn has_work_for_host(&self) -> bool {
        self.notifier.has_work()
    }

    fn sweep(&mut self, _now: Instant) {
        self.notifier.sweep();
    }

    fn close(&mut self, client: &Client) -> bool {
        self.lanes.values_mut().for_each(Streams::close);
        // The request that stops a replay must leave before an embedded driver does.
        client.poll_within(Duration::from_micros(250));
        self.are_sessions_idle()
    }
}
