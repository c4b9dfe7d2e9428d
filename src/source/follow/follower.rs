//! ARCHIVE and CATCH_UP modes on the conductor: keeps a session with the Archive, and a lane for each recording.

use super::catalogue::{Catalogue, Due};
use super::fault::FollowFault;
use super::host::{Host, Notice, Standing};
use super::lane::Context;
use super::lanes::Lanes;
use super::resume::{OldIds, Probe, resume};
use super::start::Search;
use crate::aeron::{Archive, Client, Fault, Outcome, Subscription};
use crate::config::{Connection, Deliver, Publishers, SourceConfig, invalid};
use crate::error::Error;
use crate::event::*;
use crate::metrics::*;
use crate::report::{Report, Topic};
use crate::runtime::mailbox::Outbox;
use crate::runtime::{Readiness, Role};
use crate::source::token::Token;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The Archive's answers and the host's progress do not wake the conductor, so they are looked for this often.
const POLL_PERIOD: Duration = Duration::from_millis(8);

#[derive(Clone, Copy, PartialEq)]
enum Connectivity {
    Creating,
    Connected,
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
    archive: Option<Archive>,
    /// Holds the live channel's port, and shows at create that it can be had.
    reservation: Option<Subscription>,
    catalogue: Catalogue,
    host: Host,
    connectivity: Connectivity,
    /// Since when it has been unclear which publisher to follow.
    ambiguous_since: Option<Instant>,
}

impl Follower {
    pub fn new(
        config: SourceConfig,
        token: Option<Token>,
        report: Arc<Report<SourceMeters>>,
        outbox: Outbox<Notice>,
    ) -> Self {
        let connection = config.connection();
        let due = if config.recording_id.is_some() || token.is_some() { Due::AsRecorded } else { Due::AsHeld };
        Self {
            catalogue: Catalogue::new(connection.clone(), due),
            config,
            connection,
            stage: token.map_or(Stage::Searching(Search::default()), |token| Stage::Probing(token, None)),
            archive: None,
            reservation: None,
            host: Host::new(outbox, report),
            connectivity: Connectivity::Creating,
            ambiguous_since: None,
        }
    }

    /// The session with the Archive, once it is open.
    fn connect(&mut self, client: &Client) -> Outcome<Option<Archive>> {
        let Connection { channel, stream_id, archive, .. } = &self.connection;
        // With destinations, each subscription has sockets of its own, so the live one could not have their ports.
        if self.config.follows() && !channel.is_ipc() && !channel.is_spy() && !channel.has_control_mode("manual") {
            let reserve = || Subscription::add(client, channel, client.private_stream_id(), &[]);
            if !self.reservation.get_or_insert_with(reserve).poll_ready()? {
                return Ok(None);
            }
        }
        let archive = self.archive.get_or_insert_with(|| Archive::connect(client, archive));
        if !archive.poll()? {
            return Ok(None);
        }
        if let Some(complaint) = archive.take_complaint() {
            self.host.report.warn(Topic::Replay, format_args!("the Archive said: {complaint}"));
        }
        if self.connectivity == Connectivity::Creating {
            archive.check_room_for(channel, *stream_id)?;
            if self.config.replay_channel.is_ipc() && !archive.is_local() {
                return Err(Fault::Handle(invalid(
                    "the Archive is on another media driver, so it cannot replay over IPC. Set replayChannel to an \
                     address of this host that it can reach, such as aeron:udp?endpoint=127.0.0.1:0",
                )));
            }
        }
        Ok(Some(archive.clone()))
    }

    /// The stage, and all that it works with.
    fn split<'a>(&'a mut self, client: &'a Client, archive: &'a Archive) -> (&'a mut Stage, Context<'a>) {
        let Self { stage, catalogue, host, config, connection, .. } = self;
        let is_creating = self.connectivity == Connectivity::Creating;
        (stage, Context { client, archive, catalogue, host, config, connection, is_creating, is_last_behind: false })
    }

    /// True once the catalogue can be listed.
    fn poll_probe(&mut self, client: &Client, archive: &Archive) -> Outcome<bool> {
        let (stage, mut cx) = self.split(client, archive);
        let Stage::Probing(token, probe) = stage else { return Ok(true) };
        let old_ids = probe.get_or_insert_with(|| Probe::begin(&cx, token)).poll(&mut cx, token)?;
        if let Some(old_ids) = old_ids {
            *stage = Stage::Resuming(std::mem::take(token), old_ids);
        }
        Ok(old_ids.is_some())
    }

    /// True once the first replays have begun, so that create can refuse a checkpoint or a channel that does not work.
    fn poll_creating(&mut self, client: &Client, archive: &Archive) -> Outcome<bool> {
        let (stage, mut cx) = self.split(client, archive);
        let start = match stage {
            Stage::Searching(search) => search.poll(&mut cx)?,
            Stage::Resuming(token, old_ids) => Some(resume(&cx, token, *old_ids)?),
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
        self.poll_lanes(client, archive)?;
        self.show_lag();
        Ok(matches!(&self.stage, Stage::Reading(lanes) if !lanes.is_trying()))
    }

    fn poll_lanes(&mut self, client: &Client, archive: &Archive) -> Outcome {
        let (Stage::Reading(lanes), mut cx) = self.split(client, archive) else { return Ok(()) };
        lanes.poll(&mut cx)
    }

    /// Fails once it has been unclear for the timeout which publisher to follow.
    fn check_ambiguity(&mut self, now: Instant) -> Outcome {
        let (Stage::Reading(lanes), Publishers::One, true) =
            (&self.stage, self.config.publishers, self.config.follows())
        else {
            return Ok(());
        };
        let rivals = lanes.current_id().and_then(|id| self.catalogue.rivals(id));
        self.ambiguous_since = rivals.as_ref().map(|_| self.ambiguous_since.unwrap_or(now));
        match (rivals, self.ambiguous_since) {
            (Some(rivals), Some(since)) if now >= since + self.connection.archive.timeout_millis.millis() => {
                Err(FollowFault::Ambiguous(rivals).into())
            }
            _ => Ok(()),
        }
    }

    fn show_lag(&self) {
        if let Stage::Reading(lanes) = &self.stage {
            self.host.report.meters.lag_bytes.set(lanes.lag(&self.catalogue) as u64);
        }
    }
}

impl Role for Follower {
    fn poll(&mut self, client: &Client) -> Outcome<Readiness> {
        if self.host.standing() == Standing::Ended {
            // The session is closed only once the Archive has been told to stop the last replay.
            self.archive.take_if(|archive| archive.poll().is_err() || archive.is_idle());
            return Ok(Readiness::Connected);
        }
        let Some(archive) = self.connect(client)? else { return Ok(Readiness::Connecting) };
        client.poll_within(POLL_PERIOD);
        if !self.poll_probe(client, &archive)? {
            return Ok(Readiness::Connecting);
        }
        let watched_id = if let Stage::Reading(lanes) = &self.stage { lanes.watched_id() } else { None };
        let has_news = self.catalogue.poll(client, &archive, watched_id)?;
        match self.connectivity {
            _ if !self.catalogue.is_settled() => return Ok(Readiness::Connecting),
            Connectivity::Creating => match self.poll_creating(client, &archive)? {
                true => self.connectivity = Connectivity::Connected,
                false => return Ok(Readiness::Connecting),
            },
            // The host is told first.
            Connectivity::Disconnected => {}
            Connectivity::Connected => {
                if has_news {
                    self.check_ambiguity(client.now())?;
                    self.show_lag();
                }
                self.poll_lanes(client, &archive)?;
            }
        }
        Ok(Readiness::Connected)
    }

    fn interrupted(&mut self, fault: &Fault, failure: Option<&Error>) {
        if !matches!(fault, Fault::Archive(_)) || failure.is_some() {
            self.reservation = None;
        }
        if let (Stage::Reading(lanes), false) = (&mut self.stage, self.host.standing() == Standing::Ended) {
            if !lanes.are_finished() {
                self.host.stand(Standing::Behind);
            }
            let state = if failure.is_some() { ACONN_STATE_FAILED } else { ACONN_STATE_RECONNECTING };
            self.host.report.meters.state.set(state);
            let was_connected =
                std::mem::replace(&mut self.connectivity, Connectivity::Disconnected) == Connectivity::Connected;
            if was_connected && !matches!(fault, Fault::Handle(_)) {
                lanes.interrupt(self.host.send(Notice::Plain(ACONN_EVENT_DISCONNECTED)));
            }
            self.catalogue.lose_session(lanes.ids());
            if let Some(failure) = failure {
                lanes.interrupt(self.host.send(Notice::Failed(failure.clone())));
            }
        }
        self.archive = None;
    }

    fn has_work_for_host(&self) -> bool {
        self.host.has_work()
    }

    fn restored(&mut self) {
        if std::mem::replace(&mut self.connectivity, Connectivity::Connected) == Connectivity::Disconnected {
            self.host.stand(self.host.standing());
            self.host.send(Notice::Plain(ACONN_EVENT_RECONNECTED));
        }
    }

    fn sweep(&mut self, _now: Instant) {
        self.host.sweep();
    }

    fn close(&mut self, client: &Client) -> bool {
        if let Stage::Reading(lanes) = &mut self.stage {
            lanes.interrupt(Default::default());
        }
        // The request that stops a replay must leave before an embedded driver does.
        client.poll_within(Duration::from_micros(250));
        self.archive.as_ref().is_none_or(|archive| !archive.poll().unwrap_or(false) || archive.is_idle())
    }
}
