//! Starts the replay of one member's log: finds where to begin, and makes sure that the commit position bounds it.

use super::contact::Contact;
use super::fault;
use super::notice::{Snapshot, Start};
use super::placing::{Obstacle, Placing, Sample, Seen};
use super::supply::Supply;
use super::visit::{Facts, take_state};
use aconn_archives::log_token::{Anchor, Place};
use aconn_base::config::ClusterLogConfig;
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::archive::{Replay, ReplayFault, ReplayRequest, Scan};
use aconn_protocol::cluster_log::{Entry, MemberState, Queries, Query, SnapshotMarker};
use aconn_protocol::sequencer::{Table, check_app_version, snapshot_part};
use aconn_protocol::{Client, Fault, Outcome};
use std::ops::ControlFlow;
use std::time::Instant;

/// An Archive sends the whole of the frame in which a replay ends, so this much brings one frame.
const LOOK_BYTES: i64 = Position::FRAME_ALIGNMENT;

/// Where the replay is to begin.
#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// The host's thread has read up to here, or from here.
    At(Position),
    /// It has to be found. Holds how far the source has got, if anywhere.
    Find(Option<Place>),
}

enum Step {
    Placing,
    Looking(Position, Scan, Option<Sample>),
    Loading(RecordingId, Scan, Option<SnapshotMarker>, Vec<u8>),
    Starting(Replay),
    /// A consensus module can restart without its Archive, and its counter may then be another's. So nothing is read
    /// until the member has named the same counter again.
    Confirming(Replay, Query),
}

pub(super) struct Attempt {
    pub member: usize,
    contact: Contact,
    facts: Facts,
    goal: Goal,
    seen: Seen,
    start: Option<Start>,
    step: Step,
    step_began: Instant,
}

pub(super) enum Outlook {
    Going(Box<Attempt>),
    /// With the start, if that had to be found.
    Done(Box<Supply>, Option<Start>),
}

fn failed(cause: impl ToString) -> Fault {
    Fault::Cluster(cause.to_string())
}

impl Attempt {
    pub fn new(member: usize, contact: Contact, facts: Facts, goal: Goal, now: Instant) -> Box<Self> {
        let (seen, step) = (Seen::default(), Step::Placing);
        Box::new(Self { member, contact, facts, goal, seen, start: None, step, step_began: now })
    }

    pub fn poll(
        mut self: Box<Self>,
        client: &Client,
        queries: &mut Queries,
        config: &ClusterLogConfig,
    ) -> Outcome<Outlook> {
        self.contact.poll(client)?;
        if self.contact.archive.silence() > 2 * config.failover && config.members.iter().count() > 1 {
            return Err(failed("its Archive has fallen silent"));
        }
        if client.now() > self.step_began + config.timeout() {
            return Err(failed("its replay did not begin within archive.timeoutMillis"));
        }
        match &mut self.step {
            Step::Placing => self.place(client, config)?,
            Step::Looking(..) => self.look(client)?,
            Step::Loading(..) => self.load(client)?,
            Step::Starting(replay) => {
                poll_replay(replay)?;
                // A replay that has something to send shows that it can reach this host.
                let has_arrived = replay.image().is_some() || replay.position() >= self.facts.recorded;
                if replay.has_begun()
                    && has_arrived
                    && let Step::Starting(replay) = std::mem::replace(&mut self.step, Step::Placing)
                {
                    self.step = Step::Confirming(replay, queries.ask(self.member));
                }
            }
            Step::Confirming(replay, query) => {
                poll_replay(replay)?;
                if let Some(state) = take_state(query, config, self.member)? {
                    return self.finish(client, state);
                } else if client.now() > query.start + 2 * config.failover && config.members.iter().count() > 1 {
                    return Err(failed("it has stopped answering, as in an election"));
                }
            }
        }
        Ok(Outlook::Going(self))
    }

    fn finish(self, client: &Client, state: MemberState) -> Outcome<Outlook> {
        match self.step {
            Step::Confirming(replay, _) if state.has_same_log(&self.facts.state) => {
                let supply = Supply::new(self.member, self.contact, replay, state, self.facts.recorded, client.now());
                Ok(Outlook::Done(supply.into(), self.start))
            }
            _ => Err(failed("it has restarted")),
        }
    }

    fn enter(&mut self, client: &Client, step: Step) {
        (self.step, self.step_began) = (step, client.now());
        client.poll_soon(client.now());
    }

    fn place(&mut self, client: &Client, config: &ClusterLogConfig) -> Outcome {
        let Facts { state, log, snapshots, .. } = &self.facts;
        let (archive, channel) = (&self.contact.archive, &config.replay_channel);
        let position = match self.goal {
            Goal::At(position) => Ok(position.max(log.start_position)),
            Goal::Find(place) => {
                let start = Placing { config, facts: &self.facts, seen: &self.seen }.find_start(place);
                start.map(|start| self.start.insert(start).position)
            }
        };
        let step = match position {
            Ok(position) => {
                let request = ReplayRequest { recording_id: log.id, position, length: None, channel: channel.clone() };
                Step::Starting(Replay::start(client, archive, request).bounded_by(state.commit_counter_id))
            }
            Err(Obstacle::NeedsEntry(position)) => {
                let scan = Scan::start(client, archive, channel, log.id, position..position + LOOK_BYTES);
                Step::Looking(position, scan.bounded_by(state.commit_counter_id), None)
            }
            Err(Obstacle::NeedsSnapshot(index)) => {
                let snapshot = &snapshots[index];
                let whole = snapshot.start_position..snapshot.stop_position.unwrap_or(snapshot.start_position);
                Step::Loading(snapshot.id, Scan::start(client, archive, channel, snapshot.id, whole), None, Vec::new())
            }
            Err(Obstacle::Unsuitable(cause)) => return Err(failed(cause)),
            Err(Obstacle::Refused(error)) => return Err(error.into()),
        };
        self.enter(client, step);
        Ok(())
    }

    fn look(&mut self, client: &Client) -> Outcome {
        let Step::Looking(position, scan, sample) = &mut self.step else { return Ok(()) };
        let outcome = scan.poll(client, |frame| {
            let (entry, hash) = (Entry::decode(frame.payload), Anchor::hash_of(frame.payload));
            *sample = frame.begins().then_some(Sample { entry, start: frame.start(), hash });
            ControlFlow::Break(())
        })?;
        match outcome {
            None => return Ok(()),
            Some(Ok(()) | Err(ReplayFault::MidFrame)) => self.seen.entries.insert(*position, *sample),
            Some(Err(fault)) => return Err(failed(fault)),
        };
        self.enter(client, Step::Placing);
        Ok(())
    }

    fn load(&mut self, client: &Client) -> Outcome {
        let Step::Loading(id, scan, marker, table) = &mut self.step else { return Ok(()) };
        let outcome = scan.poll(client, |frame| {
            *marker = marker.or(SnapshotMarker::decode(frame.payload));
            table.extend_from_slice(snapshot_part(frame.payload).unwrap_or_default());
            ControlFlow::Continue(())
        })?;
        let Some(outcome) = outcome else { return Ok(()) };
        outcome.map_err(failed)?;
        marker.map_or(Ok(()), |marker| check_app_version(marker.app_version)).map_err(fault::of_log)?;
        let snapshot = marker.zip(Table::restore(table)).map(|(it, table)| Snapshot { position: it.position, table });
        self.seen.snapshots.insert(*id, snapshot);
        self.enter(client, Step::Placing);
        Ok(())
    }
}

fn poll_replay(replay: &mut Replay) -> Outcome {
    replay.poll()?.map_err(|fault| match fault {
        // An Archive says this only of a position that has been committed, and every member has the same frames there.
        ReplayFault::MidFrame => fault::other_entry(replay.position()).into(),
        fault => failed(fault),
    })
}
