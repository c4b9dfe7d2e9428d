//! ARCHIVE and CATCH_UP modes on the conductor: keeps the catalogue up to date, and a lane for each recording.

use super::archives::{Archives, connect_only};
use super::catalogue::{Catalogue, Due};
use super::context::Context;
use super::lanes::Lanes;
use super::notifier::{Notice, Notifier, SourceState};
use super::resume::{OldIds, Probe, resume};
use super::start::Search;
use super::waits::Waits;
use crate::runtime::mailbox::Outbox;
use crate::runtime::{Readiness, Role, StreamUse, Vitals};
use crate::source::token::Token;
use aconn_base::config::{Connection, Deliver, SourceConfig};
use aconn_base::error::Error;
use aconn_base::event::*;
use aconn_base::ids::Position;
use aconn_base::metrics::*;
use aconn_base::report::Report;
use aconn_protocol::archive::CreateDeadline;
use aconn_protocol::{Archive, Client, Fault, Outcome, Subscription};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The Archive's answers and the host's progress do not wake the conductor, so they are looked for this often.
const POLL_PERIOD: Duration = Duration::from_millis(8);
/// After this long with no answer from an only Archive, the source's health says so.
const MAX_SILENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq)]
enum Connectivity {
    Creating,
    Connected,
    /// None of several answers. A lane that is live goes on.
    WithoutArchives,
    Disconnected,
}

enum Stage {
    Searching(Search),
    Probing(Token, Option<Probe>),
    Resuming(Token, OldIds),
    Reading(Lanes),
}

pub(in crate::source) struct Follower {
    config: SourceConfig,
    connection: Connection,
    /// Before the Archive, since its replay is stopped first.
    stage: Stage,
    archives: Archives,
    /// Holds the live channel's port, and shows at create that it can be had.
    reservation: Option<Subscription>,
    catalogue: Catalogue,
    notifier: Notifier,
    connectivity: Connectivity,
    deadline: CreateDeadline,
    waits: Waits,
}

impl Follower {
    pub fn new(
        config: SourceConfig,
        token: Option<Token>,
        report: Arc<Report<SourceMeters>>,
        outbox: Outbox<Notice>,
    ) -> Self {
        let connection = config.connection();
        let has_start = config.recording_id.is_some() || token.is_some() || config.from.is_some();
        let due = if has_start { Due::AsRecorded } else { Due::AsHeld };
        let stage = match token {
            None => Stage::Searching(Search::default()),
            Some(token) if config.archives.is_none() => Stage::Probing(token, None),
            Some(token) => Stage::Resuming(token, OldIds::Vacant),
        };
        Self {
            catalogue: Catalogue::new(connection.clone(), due),
            archives: Archives::new(&connection),
            deadline: CreateDeadline::new(&connection),
            config,
            connection,
            stage,
            reservation: None,
            notifier: Notifier::new(outbox, report),
            connectivity: Connectivity::Creating,
            waits: Waits::default(),
        }
    }

    /// True once it is known that the live channel's port can be had.
    fn reserve_port(&mut self, client: &Client) -> Outcome<bool> {
        let channel = &self.connection.channel;
        // With destinations, each subscription has sockets of its own, so the live one could not have their ports.
        if !self.config.follows() || channel.is_ipc() || channel.is_spy() || channel.has_control_mode("manual") {
            return Ok(true);
        }
        let reserve = || Subscription::add(client, channel, client.private_stream_id(), &[]);
        self.reservation.get_or_insert_with(reserve).poll_ready()
    }

    /// True if the catalogue has just been brought up to date.
    fn poll_catalogue(&mut self, client: &Client) -> Outcome<bool> {
        let (report, is_creating) = (&*self.notifier.report, self.connectivity == Connectivity::Creating);
        let lanes = if let Stage::Reading(lanes) = &self.stage { Some(lanes) } else { None };
        let watched_id = lanes.and_then(Lanes::watched_id);
        let session = match &mut self.archives {
            Archives::One(session) => session,
            Archives::Set(set) => {
                let open_ids = Vec::from_iter(lanes.into_iter().flat_map(Lanes::open_ids));
                return set.poll(client, &mut self.catalogue, &open_ids, is_creating, report);
            }
        };
        let unchecked = is_creating.then_some(&self.config.replay_channel);
        match connect_only(session, client, &self.connection, unchecked, report)? {
            Some(archive) if self.poll_probe(client, &archive)? => {
                self.catalogue.poll(client, &archive, watched_id.into_iter())
            }
            _ => Ok(false),
        }
    }

    /// With several Archives, the host is told when none answers, and goes on reading what is live.
    fn watch_connectivity(&mut self) {
        let has_archive = self.archives.sessions().next().is_some();
        match (self.connectivity, has_archive) {
            (Connectivity::Connected, false) => {
                self.connectivity = Connectivity::WithoutArchives;
                self.notifier.send(Notice::Plain(ACONN_EVENT_DISCONNECTED));
            }
            (Connectivity::WithoutArchives, true) => {
                self.notifier.report.meters.reconnect_count.add(1);
                self.restored();
            }
            _ => {}
        }
        if !has_archive {
            self.notifier.report.meters.state.set(ACONN_STATE_RECONNECTING);
        }
    }

    /// True once every request has been answered, or will not be.
    fn are_sessions_idle(&self) -> bool {
        let patience = if self.archives.only().is_some() { Duration::MAX } else { self.connection.failover };
        let is_busy =
            |archive: &&Archive| archive.poll().unwrap_or(false) && !archive.is_idle() && archive.silence() <= patience;
        self.archives.sessions().filter(is_busy).count() == 0
    }

    /// The stage, and all that it works with.
    fn split<'a>(&'a mut self, client: &'a Client) -> (&'a mut Stage, Context<'a>) {
        let Self { stage, archives, catalogue, notifier, config, connection, .. } = self;
        let is_creating = self.connectivity == Connectivity::Creating;
        (
            stage,
            Context { client, archives, catalogue, notifier, config, connection, is_creating, is_last_behind: false },
        )
    }

    /// True once the catalogue can be listed.
    fn poll_probe(&mut self, client: &Client, archive: &Archive) -> Outcome<bool> {
        let (stage, mut cx) = self.split(client);
        let Stage::Probing(token, probe) = stage else { return Ok(true) };
        let old_ids = probe.get_or_insert_with(|| Probe::begin(archive, token)).poll(&mut cx, token)?;
        if let Some(old_ids) = old_ids {
            *stage = Stage::Resuming(std::mem::take(token), old_ids);
        }
        Ok(old_ids.is_some())
    }

    /// True once the first replays have begun, so that create can refuse a checkpoint or a channel that does not work.
    fn poll_creating(&mut self, client: &Client) -> Outcome<bool> {
        let (stage, mut cx) = self.split(client);
        let start = match stage {
            Stage::Searching(search) => search.poll(&mut cx)?,
            Stage::Resuming(token, old_ids) => Some(resume(&mut cx, token, *old_ids)?),
            Stage::Probing(..) | Stage::Reading(_) => None,
        };
        if let Some(start) = start {
            cx.catalogue.due = Due::AsRecorded;
            cx.catalogue.checks_positions = cx.config.deliver == Deliver::Recorded;
            if !cx.config.follows() {
                cx.catalogue.fix_extent();
            }
            let mut lanes = Lanes::new(&mut cx, start);
            // This begins the lanes of the queue, and the next poll their replays.
            lanes.poll(&mut cx)?;
            *stage = Stage::Reading(lanes);
        }
        self.poll_lanes(client)?;
        self.show_lag();
        Ok(matches!(&self.stage, Stage::Reading(lanes) if !lanes.is_trying()))
    }

    fn poll_lanes(&mut self, client: &Client) -> Outcome {
        let (Stage::Reading(lanes), mut cx) = self.split(client) else { return Ok(()) };
        lanes.poll(&mut cx)
    }

    fn check_waits(&mut self, client: &Client) -> Outcome {
        let mut waits = std::mem::take(&mut self.waits);
        if let (true, (Stage::Reading(lanes), cx)) = (self.config.follows(), self.split(client)) {
            waits.check(&cx, lanes)?;
        }
        self.waits = waits;
        Ok(())
    }

    /// A source that knows where it starts is created all the same: its polls tell what its replays then meet.
    fn end_overdue_create(&mut self) -> Outcome {
        match self.stage {
            Stage::Reading(_) => self.connectivity = Connectivity::Connected,
            Stage::Probing(..) => return Err(self.deadline.fault("looking for the checkpoint's recordings")),
            _ if !self.catalogue.is_settled => return Err(self.deadline.fault("listing the stream's recordings")),
            _ => return Err(self.deadline.fault("choosing the recording to start with")),
        }
        Ok(())
    }

    fn show_lag(&self) {
        if let Stage::Reading(lanes) = &self.stage {
            self.notifier.report.meters.lag_bytes.set(lanes.lag(&self.catalogue) as u64);
        }
    }
}

impl Role for Follower {
    fn poll(&mut self, client: &Client) -> Outcome<Readiness> {
        if self.notifier.source_state() == SourceState::Ended {
            // The session is closed only once the Archive has been told to stop the last replay.
            if self.are_sessions_idle() {
                self.archives.close();
            }
            return Ok(Readiness::Connected);
        }
        if self.connectivity == Connectivity::Creating && self.deadline.has_passed(client.now()) {
            self.end_overdue_create()?;
        }
        if !self.reserve_port(client)? {
            return Ok(Readiness::Connecting);
        }
        client.poll_within(POLL_PERIOD);
        let has_news = self.poll_catalogue(client)?;
        match self.connectivity {
            _ if !self.catalogue.is_settled => return Ok(Readiness::Connecting),
            Connectivity::Creating => match self.poll_creating(client)? {
                true => self.connectivity = Connectivity::Connected,
                false => return Ok(Readiness::Connecting),
            },
            // The host is told first.
            Connectivity::Disconnected => {}
            Connectivity::Connected | Connectivity::WithoutArchives => {
                if has_news {
                    self.check_waits(client)?;
                    self.show_lag();
                }
                self.poll_lanes(client)?;
                if self.notifier.source_state() != SourceState::Ended {
                    self.watch_connectivity();
                }
            }
        }
        Ok(Readiness::Connected)
    }

    fn interrupted(&mut self, fault: &Fault, failure: Option<&Error>) {
        self.waits = Waits::default();
        if !matches!(fault, Fault::Archive(_)) || failure.is_some() {
            self.reservation = None;
        }
        if let (Stage::Reading(lanes), false) = (&mut self.stage, self.notifier.source_state() == SourceState::Ended) {
            if !lanes.are_finished() {
                self.notifier.enter(SourceState::Behind);
            }
            let state = if failure.is_some() { ACONN_STATE_FAILED } else { ACONN_STATE_RECONNECTING };
            self.notifier.report.meters.state.set(state);
            let before = std::mem::replace(&mut self.connectivity, Connectivity::Disconnected);
            if before != Connectivity::Disconnected && !matches!(fault, Fault::Handle(_)) {
                lanes.interrupt(self.notifier.send(Notice::DetachAll));
                if before == Connectivity::Connected {
                    self.notifier.send(Notice::Plain(ACONN_EVENT_DISCONNECTED));
                }
            }
            self.catalogue.lose_session(lanes.ids());
            if let Some(failure) = failure {
                lanes.interrupt(self.notifier.send(Notice::Failed(failure.clone())));
            }
        }
        self.archives.close();
    }

    fn stream_use(&self) -> StreamUse {
        StreamUse::Follows
    }

    fn vitals(&self) -> Vitals {
        let archive_count = self.connection.each_archive().len();
        let mut vitals = Vitals {
            archive_count,
            needs_polls: self.notifier.source_state() != SourceState::Ended || self.notifier.has_work(),
            ..Vitals::default()
        };
        let Stage::Reading(lanes) = &self.stage else { return vitals };
        (vitals.read_bytes, vitals.lag_bytes) =
            (lanes.read_bytes(), self.notifier.report.meters.lag_bytes.get() as i64);
        match &self.archives {
            Archives::Set(set) => set.add_to(&mut vitals),
            Archives::One(Some(archive)) if archive.silence() <= MAX_SILENCE && self.catalogue.is_settled => {
                vitals.positions[0] =
                    Some(self.catalogue.entries.values().next_back().map_or(Position::ZERO, |it| it.recorded));
            }
            Archives::One(_) => {}
        }
        let mut preferred = std::iter::once(self.notifier.archive_in_use).chain(0..archive_count);
        vitals.archive_in_use = preferred.find(|&index| vitals.positions[index].is_some());
        vitals.is_cut_off = vitals.archive_in_use.is_none() && self.notifier.source_state() != SourceState::Ended;
        vitals
    }

    fn has_work_for_host(&self) -> bool {
        self.notifier.has_work()
    }

    fn restored(&mut self) {
        if std::mem::replace(&mut self.connectivity, Connectivity::Connected) != Connectivity::Connected {
            self.notifier.enter(self.notifier.source_state());
            self.notifier.send(Notice::Plain(ACONN_EVENT_RECONNECTED));
        }
    }

    fn sweep(&mut self, _now: Instant) {
        self.notifier.sweep();
    }

    fn close(&mut self, client: &Client) -> bool {
        if let Stage::Reading(lanes) = &mut self.stage {
            lanes.interrupt(Default::default());
        }
        // The request that stops a replay must leave before an embedded driver does.
        client.poll_within(Duration::from_micros(250));
        self.are_sessions_idle()
    }
}
