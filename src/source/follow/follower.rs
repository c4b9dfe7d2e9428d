//! ARCHIVE and CATCH_UP modes on the conductor: keeps a session with the Archive, and a lane for each recording in turn.

use super::catalogue::{Catalogue, Origin};
use super::entry::Entry;
use super::fault::FollowFault;
use super::host::{Host, Notice};
use super::lane::{Change, Context, Lane};
use super::published::Published;
use super::start::Search;
use crate::aeron::{Archive, Client, Fault, Outcome, Subscription};
use crate::config::{Connection, SourceConfig, invalid};
use crate::error::Error;
use crate::event::*;
use crate::metrics::*;
use crate::report::{Report, Topic};
use crate::runtime::mailbox::Outbox;
use crate::runtime::{Readiness, Role};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The Archive's answers and the host's progress do not wake the conductor, so they are looked for this often.
const POLL_PERIOD: Duration = Duration::from_millis(8);

/// The `state` metric follows this.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    Replaying,
    /// It is live, or has read all there is and waits for a publisher.
    CaughtUp,
    Ended,
}

#[derive(Clone, Copy, PartialEq)]
enum Connectivity {
    Creating,
    Connected,
    Disconnected,
}

enum Stage {
    Searching(Search),
    Reading(Lane),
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
    standing: Standing,
    connectivity: Connectivity,
    /// Since when it has been unclear which publisher to follow.
    ambiguous_since: Option<Instant>,
}

impl Follower {
    pub fn new(config: SourceConfig, report: Arc<Report<SourceMeters>>, outbox: Outbox<Notice>) -> Self {
        report.meters.state.set(ACONN_STATE_REPLAYING);
        let connection = config.connection();
        let origin = if config.recording_id.is_some() { Origin::AsRecorded } else { Origin::AsHeld };
        Self {
            catalogue: Catalogue::new(connection.clone(), origin),
            config,
            connection,
            stage: Stage::Searching(Search::default()),
            archive: None,
            reservation: None,
            host: Host::new(outbox, report),
            standing: Standing::Replaying,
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

    fn stand(&mut self, standing: Standing, event: Option<u32>) {
        self.standing = standing;
        self.host.report.meters.state.set(match standing {
            Standing::Replaying => ACONN_STATE_REPLAYING,
            Standing::CaughtUp => ACONN_STATE_LIVE,
            Standing::Ended => ACONN_STATE_ENDED,
        });
        event.into_iter().for_each(|kind| _ = self.host.send(Notice::Plain(kind)));
    }

    /// The stage, and all that it works with.
    fn split<'a>(&'a mut self, client: &'a Client, archive: &'a Archive) -> (&'a mut Stage, Context<'a>) {
        let Self { stage, catalogue, host, config, connection, .. } = self;
        let is_creating = self.connectivity == Connectivity::Creating;
        (stage, Context { client, archive, catalogue, host, config, connection, is_creating })
    }

    /// True once the first replay has begun, so that create can refuse a checkpoint or a channel that does not work.
    fn poll_creating(&mut self, client: &Client, archive: &Archive) -> Outcome<bool> {
        let (stage, mut cx) = self.split(client, archive);
        if let Stage::Searching(search) = stage {
            let Some(start) = search.poll(&mut cx)? else { return Ok(false) };
            cx.catalogue.origin = Origin::AsRecorded;
            if !cx.config.follows() {
                cx.catalogue.fix_extent();
            }
            cx.catalogue.forget_before(start.recording_id);
            *stage = Stage::Reading(Lane::begin(&mut cx, start.recording_id, start.position, start.is_checkpoint));
        }
        self.poll_lane(client, archive)?;
        self.show_lag();
        Ok(matches!(&self.stage, Stage::Reading(lane) if !lane.is_trying()))
    }

    fn poll_lane(&mut self, client: &Client, archive: &Archive) -> Outcome {
        let (Stage::Reading(lane), mut cx) = self.split(client, archive) else { return Ok(()) };
        let change = lane.poll(&mut cx)?;
        if change == Some(Change::Finished) {
            end_session(lane, &mut cx);
        }
        let is_waiting = lane.is_finished() && !move_on(lane, &mut cx);
        match change {
            Some(Change::Replaying) => self.stand(Standing::Replaying, None),
            Some(Change::WentLive) => self.stand(Standing::CaughtUp, None),
            Some(Change::FellBehind) => self.stand(Standing::Replaying, Some(ACONN_EVENT_FELL_BEHIND)),
            Some(Change::Finished) | None => {}
        }
        if is_waiting && self.standing == Standing::Replaying {
            self.host.report.meters.lag_bytes.set(0);
            match self.config.follows() {
                true => self.stand(Standing::CaughtUp, Some(ACONN_EVENT_CAUGHT_UP)),
                false => self.stand(Standing::Ended, Some(ACONN_EVENT_REPLAY_ENDED)),
            }
        }
        Ok(())
    }

    /// Fails once it has been unclear for the timeout which publisher to follow.
    fn check_ambiguity(&mut self, now: Instant) -> Outcome {
        let (Stage::Reading(lane), true) = (&self.stage, self.config.follows()) else { return Ok(()) };
        self.catalogue.forget_before(lane.recording_id);
        let rivals = self.catalogue.rivals(lane.recording_id);
        self.ambiguous_since = rivals.as_ref().map(|_| self.ambiguous_since.unwrap_or(now));
        match (rivals, self.ambiguous_since) {
            (Some(rivals), Some(since)) if now >= since + self.connection.archive.timeout_millis.millis() => {
                Err(FollowFault::Ambiguous(rivals).into())
            }
            _ => Ok(()),
        }
    }

    fn show_lag(&self) {
        let Stage::Reading(lane) = &self.stage else { return };
        let unread = (self.catalogue.entries[&lane.recording_id].due.end - lane.positions().reached).max(0);
        let later: i64 = self.catalogue.after(lane.recording_id).map(|entry| entry.due.end - entry.due.start).sum();
        self.host.report.meters.lag_bytes.set(if lane.is_finished() { later } else { unread + later } as u64);
    }
}

/// The recording that carries on the publication of a lane that has finished.
fn continuation<'a>(lane: &Lane, cx: &'a Context) -> Option<&'a Entry> {
    let (finished, boundary) = (&cx.catalogue.entries[&lane.recording_id].recording, lane.positions().boundary);
    let next = cx.catalogue.after(lane.recording_id).next();
    next.filter(|next| next.recording.continues(finished, boundary, &cx.connection.channel))
}

/// Reports what the lane's publisher wrote, up to `position`, that no recording holds.
fn report_unrecorded(lane: &Lane, cx: &mut Context, position: impl Fn(&Published) -> Option<i64>) {
    let unrecorded =
        position(&cx.catalogue.entries[&lane.recording_id].published).map(|end| end - lane.positions().reached);
    if let (Some(bytes @ 1..), None, true) = (unrecorded, continuation(lane, cx), cx.config.follows()) {
        cx.host.send(Notice::Gap(bytes));
        cx.catalogue.entries.entry(lane.recording_id).and_modify(|entry| entry.published = Published::Unknown);
    }
}

fn end_session(lane: &Lane, cx: &mut Context) {
    let (entry, reached) = (&cx.catalogue.entries[&lane.recording_id], lane.positions().reached);
    let may_have_more = match &entry.published {
        _ if !cx.config.follows() => false,
        Published::Unknown | Published::Elsewhere => false,
        published => published.end().is_none_or(|end| end > reached),
    };
    // Only a checkpoint can lie beyond a recording whose end the source has not seen.
    let is_beyond = reached > entry.recorded && entry.published.end().is_none() && !entry.is_purged();
    let is_covered = continuation(lane, cx).is_some_and(|next| next.due.start <= lane.positions().boundary);
    let notice =
        Notice::End { is_stopped: !entry.is_active(), is_unclean: (may_have_more || is_beyond) && !is_covered };
    report_unrecorded(lane, cx, Published::end);
    cx.host.send(notice);
}

/// Begins the recording after that of a lane which has finished. False if there is none.
fn move_on(lane: &mut Lane, cx: &mut Context) -> bool {
    if cx.catalogue.after(lane.recording_id).next().is_none() {
        report_unrecorded(lane, cx, Published::end);
        return false;
    }
    // The last is begun even if it is empty, since it may be extended.
    let is_passed = |entry: &Entry| {
        entry.due.is_empty() && !entry.is_growing() && entry.obstacle(entry.due.end, entry.due.end).is_none()
    };
    let empty = Vec::from_iter(
        cx.catalogue.after(lane.recording_id).map_while(|entry| is_passed(entry).then_some(entry.recording.id)),
    );
    let last_id = cx.catalogue.entries.keys().next_back().copied();
    empty.iter().filter(|&&id| Some(id) != last_id).for_each(|id| _ = cx.catalogue.entries.remove(id));

    report_unrecorded(lane, cx, Published::position);
    let Some(next) = cx.catalogue.after(lane.recording_id).next() else { return false };
    let (recording_id, start, boundary) = (next.recording.id, next.due.start, lane.positions().boundary);
    let position = match continuation(lane, cx) {
        Some(next) if start < boundary => {
            let overlap = format!("{} records its session again: positions {start} to {boundary}", next.recording);
            cx.host.report.warn(Topic::Replay, format_args!("{overlap} are read once"));
            boundary
        }
        // The session went on while nothing recorded it.
        Some(_) if start > boundary => {
            cx.host.send(Notice::Gap(start - boundary));
            start
        }
        _ => start,
    };
    cx.catalogue.forget_before(recording_id);
    *lane = Lane::begin(cx, recording_id, position, false);
    cx.client.poll_within(Duration::ZERO);
    true
}

impl Role for Follower {
    fn poll(&mut self, client: &Client) -> Outcome<Readiness> {
        if self.standing == Standing::Ended {
            // The session is closed only once the Archive has been told to stop the last replay.
            self.archive.take_if(|archive| archive.poll().is_err() || archive.is_idle());
            return Ok(Readiness::Connected);
        }
        let Some(archive) = self.connect(client)? else { return Ok(Readiness::Connecting) };
        client.poll_within(POLL_PERIOD);
        let watched_id = match &self.stage {
            Stage::Reading(lane) if lane.is_finished() => Some(lane.recording_id),
            _ => None,
        };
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
                }
                self.show_lag();
                self.poll_lane(client, &archive)?;
            }
        }
        Ok(Readiness::Connected)
    }

    fn interrupted(&mut self, fault: &Fault, failure: Option<&Error>) {
        if !matches!(fault, Fault::Archive(_)) || failure.is_some() {
            self.reservation = None;
        }
        if let (Stage::Reading(lane), false) = (&mut self.stage, self.standing == Standing::Ended) {
            self.host.report.meters.state.set(if failure.is_some() {
                ACONN_STATE_FAILED
            } else {
                ACONN_STATE_RECONNECTING
            });
            if std::mem::replace(&mut self.connectivity, Connectivity::Disconnected) == Connectivity::Connected {
                let notice =
                    if let Fault::Handle(_) = fault { Notice::Detach } else { Notice::Plain(ACONN_EVENT_DISCONNECTED) };
                lane.interrupt(self.host.send(notice));
            }
            if !lane.is_finished() {
                self.standing = Standing::Replaying;
            }
            self.catalogue.lose_session(lane.recording_id);
            if let Some(failure) = failure {
                self.host.send(Notice::Failed(failure.clone()));
            }
        }
        self.archive = None;
    }

    fn restored(&mut self) {
        if self.standing != Standing::Ended {
            self.connectivity = Connectivity::Connected;
            self.stand(self.standing, Some(ACONN_EVENT_RECONNECTED));
        }
    }

    fn sweep(&mut self, _now: Instant) {
        self.host.sweep();
    }

    fn close(&mut self, client: &Client) -> bool {
        if let Stage::Reading(lane) = &mut self.stage {
            lane.interrupt(Default::default());
        }
        // The request that stops a replay must leave before an embedded driver does.
        client.poll_within(Duration::from_micros(250));
        self.archive.as_ref().is_none_or(|archive| !archive.poll().unwrap_or(false) || archive.is_idle())
    }
}
