//! What one member does for sources: it answers backup queries, and its Archive replays the log and the snapshots.

use super::consensus::{MEMBERS, Member};
use super::log::{INITIAL_TERM_ID, header};
use super::network::{Arrival, Network, Outlet, Route, endpoint};
use super::service::Snapshot;
use crate::framework::{Actor, Millis, fail};
use aconn_base::config::Channel;
use aconn_base::ids::{Position, SessionId, StreamId};
use aconn_protocol::archive::protocol::NONE;
use aconn_protocol::sbe::archive::*;
use aconn_protocol::wire::Decoder;
use aconn_shm::fixture::{MTU, TERM_LENGTH};
use aconn_shm::headers::archive_error_code::*;
use std::collections::BTreeMap;
use std::rc::Rc;

const SEGMENT_LENGTH: i64 = TERM_LENGTH as i64;
const LOG_STREAM: i32 = 100;
const SNAPSHOT_STREAM: i32 = 106;

/// An answer's value, or an error's code and words.
type Outcome = Result<i64, (i64, String)>;

struct Session {
    route: Route,
    responses: Outlet,
}

struct Replay {
    /// None for the log.
    snapshot: Option<Rc<Snapshot>>,
    position: Position,
    end: Position,
    /// Its limit is the commit counter. The Archive takes any other counter too, and then replays all that it has.
    is_bounded: bool,
    outlet: Outlet,
}

/// What a `ReplayRequest` and a `BoundedReplayRequest` have in common.
struct Asked<'a> {
    recording_id: i64,
    position: i64,
    length: i64,
    limit_counter_id: Option<i32>,
    stream_id: i32,
    channel: &'a str,
}

pub struct Archive {
    actor: Rc<Actor>,
    id: usize,
    /// Members do not agree on their recordings' ids.
    log_id: i64,
    next_id: i64,
    /// The log has been purged up to here.
    pub start: Position,
    /// By their recordings' ids.
    pub snapshots: BTreeMap<i64, Rc<Snapshot>>,
    /// How many of the service's snapshots the member's commit has passed.
    passed: usize,
    /// The member's, as of the last step.
    run: usize,
    truncations: usize,
    sessions: BTreeMap<i64, Session>,
    replays: BTreeMap<i64, Replay>,
    /// Other hosts hold every replay until then.
    pub no_replays_until: Millis,
}

impl Archive {
    pub fn new(actor: Rc<Actor>, id: usize) -> Self {
        let log_id = actor.pick(0..3);
        Self {
            actor,
            id,
            log_id,
            next_id: log_id + 1,
            start: Position::ZERO,
            snapshots: BTreeMap::new(),
            passed: 0,
            run: 0,
            truncations: 0,
            sessions: BTreeMap::new(),
            replays: BTreeMap::new(),
            no_replays_until: 0,
        }
    }

    /// Where a source with no token begins on this member.
    pub fn oldest(&self) -> Position {
        let first_snapshot = self.snapshots.values().next().map(|snapshot| snapshot.position);
        first_snapshot.filter(|_| self.start > Position::ZERO).unwrap_or(self.start)
    }

    /// Keeps the newest snapshot at or below `needed`, and all that follows. None if nothing can go.
    pub fn purge(&mut self, needed: Position) -> Option<()> {
        let kept = self.snapshots.values().rfind(|snapshot| snapshot.position <= needed)?.position;
        let start = kept.round_down(SEGMENT_LENGTH);
        let is_in_use = |replay: &Replay| replay.snapshot.as_ref().map_or(replay.position, |it| it.position) < start;
        (start > self.start && !self.replays.values().any(is_in_use)).then_some(())?;
        self.snapshots.retain(|_, snapshot| snapshot.position >= start);
        self.start = start;
        self.actor.tell(format_args!("member {} purges up to {start}, and begins at {}", self.id, self.oldest()));
        Some(())
    }

    pub fn wipe(&mut self) {
        *self = Self::new(self.actor.clone(), self.id);
    }

    fn commit_counter_id(&self) -> i32 {
        60 + self.run as i32
    }

    pub fn step(&mut self, member: &Member, snapshots: &[Rc<Snapshot>]) {
        if std::mem::replace(&mut self.run, member.run) != member.run || !member.is_up() {
            (self.sessions, self.replays) = Default::default();
        } else if !member.is_responsive(self.actor.now()) {
            return;
        }
        if std::mem::replace(&mut self.truncations, member.truncations) != member.truncations {
            self.replays.extract_if(.., |_, replay| replay.snapshot.is_none()).for_each(|(_, it)| it.outlet.revoke());
        }
        while let Some(snapshot) = snapshots.get(self.passed).filter(|it| it.position <= member.commit_position()) {
            // A member takes no snapshot while it catches up.
            if !member.is_in_election() {
                self.snapshots.insert(self.next_id, snapshot.clone());
                self.next_id += 2;
            }
            self.passed += 1;
        }
        self.sessions.retain(|_, session| !session.responses.is_broken());
        self.replays.retain(|_, replay| replay.step(member));
    }

    pub fn answer_query(&self, member: &Member, network: &mut Network, route: Route, bytes: &[u8]) -> Option<()> {
        let mut query = Decoder(bytes);
        let (_, template_id, _) = (query.short()?, query.short()?, query.int()?);
        if template_id != 77 {
            fail!("bad-request", "a consensus module is sent template {template_id}");
        }
        let (correlation_id, stream_id) = (query.long().filter(|_| !member.is_in_election())?, query.int()?);
        let term_base = member.log[member.log.partition_point(|frame| frame.term < member.term)].start;
        let block = header(78, 60).long(correlation_id).long(self.log_id).long(0).long(0);
        let block = block.long(member.term.0).long(term_base.0).int(self.commit_counter_id());
        let latest = self.snapshots.last_key_value();
        let mut answer =
            block.int(member.leader as i32).int(self.id as i32).short(44).short(2 * latest.iter().len() as u16);
        if let Some((&id, snapshot)) = latest {
            for (id, service_id) in [(id + 1, -1), (id, 0)] {
                answer = answer.long(id).long(snapshot.term.0).long(0).long(snapshot.position.0);
                answer = answer.long(snapshot.time).int(service_id);
            }
        }
        let endpoints = |id| format!("{id},{}", [0, 1, 2, 3, 4].map(|offset| endpoint(id, offset)).join(","));
        let members = Vec::from_iter((0..MEMBERS).map(endpoints)).join("|");
        network.open((self.id, member), route.host, StreamId(stream_id)).send(&answer.text(members).0);
        Some(())
    }

    pub fn serve(&mut self, member: &Member, network: &mut Network, route: Route, arrival: &Arrival) -> Option<()> {
        let Arrival::Message(request) = arrival else {
            self.sessions.retain(|_, session| session.route != route);
            return Some(());
        };
        let (session_id, correlation_id, outcome) = match Message::decode(request) {
            Some(Message::AuthConnectRequest(it)) => {
                let (id, stream) =
                    (self.actor.pick(1..1 << 31), self.stream(it.response_stream_id, &it.response_channel));
                let responses = network.open_at((self.id, member), route.host, stream, Position::ZERO);
                self.sessions.insert(id, Session { route, responses });
                (id, it.correlation_id, Ok(id))
            }
            Some(Message::CloseSessionRequest(it)) => return self.sessions.remove(&it.control_session_id).map(drop),
            Some(Message::ListRecordingRequest(it)) => {
                let ids = (it.control_session_id, it.correlation_id);
                return self.list(member, ids, it.recording_id, 1, |id, _| id == it.recording_id);
            }
            Some(Message::ListRecordingsForUriRequest(it)) => {
                let ids = (it.control_session_id, it.correlation_id);
                let is_wanted = |id, stream_id| id >= it.from_recording_id && stream_id == it.stream_id;
                return self.list(member, ids, self.next_id, it.record_count as usize, is_wanted);
            }
            Some(Message::RecordingPositionRequest(it)) => {
                let is_recording = it.recording_id == self.log_id && !member.is_in_election();
                let position = self.find(it.recording_id).map(|_| if is_recording { member.end().0 } else { NONE });
                (it.control_session_id, it.correlation_id, position)
            }
            Some(Message::ReplayRequest(it)) => {
                let ReplayRequest { recording_id, position, length, replay_stream_id: stream_id, .. } = it;
                let channel = &it.replay_channel;
                let asked = Asked { recording_id, position, length, limit_counter_id: None, stream_id, channel };
                let route = self.sessions.get(&it.control_session_id)?.route;
                (it.control_session_id, it.correlation_id, self.start_replay(member, network, route, &asked))
            }
            Some(Message::BoundedReplayRequest(it)) => {
                let BoundedReplayRequest { recording_id, position, length, replay_stream_id: stream_id, .. } = it;
                let (limit_counter_id, channel) = (Some(it.limit_counter_id), &it.replay_channel);
                let asked = Asked { recording_id, position, length, limit_counter_id, stream_id, channel };
                let route = self.sessions.get(&it.control_session_id)?.route;
                (it.control_session_id, it.correlation_id, self.start_replay(member, network, route, &asked))
            }
            Some(Message::StopReplayRequest(it)) => {
                self.sessions.get(&it.control_session_id)?;
                self.replays.remove(&it.replay_session_id).inspect(|replay| replay.outlet.revoke());
                (it.control_session_id, it.correlation_id, Ok(0))
            }
            other => fail!("unknown-request", "a member's Archive has no rule for {other:?}"),
        };
        match outcome {
            Ok(value) => self.respond((session_id, correlation_id), value, ControlResponseCode::Ok, ""),
            Err((code, words)) => self.respond((session_id, correlation_id), code, ControlResponseCode::Error, &words),
        }
    }

    fn stream(&self, stream_id: i32, channel: &str) -> (StreamId, SessionId) {
        let named = channel.parse::<Channel>().expect("a request holds a valid channel").session_id();
        (StreamId(stream_id), named.unwrap_or_else(|| SessionId(self.actor.any() as i32)))
    }

    fn respond(&self, ids: (i64, i64), relevant_id: i64, code: ControlResponseCode, words: &str) -> Option<()> {
        let ((control_session_id, correlation_id), error_message) = (ids, words.into());
        let response =
            ControlResponse { control_session_id, correlation_id, relevant_id, code, version: None, error_message };
        self.sessions.get(&control_session_id).map(|session| session.responses.send(&response.encode()))
    }

    /// None for the log.
    fn find(&self, recording_id: i64) -> Result<Option<&Rc<Snapshot>>, (i64, String)> {
        match self.snapshots.get(&recording_id) {
            None if recording_id != self.log_id => {
                Err((UNKNOWN_RECORDING, format!("unknown recording id: {recording_id}")))
            }
            found => Ok(found),
        }
    }

    /// A listing that does not reach its count ends with `end_id`. `is_wanted` takes a recording's id and its stream.
    fn list(
        &self,
        member: &Member,
        ids @ (control_session_id, correlation_id): (i64, i64),
        end_id: i64,
        mut count: usize,
        is_wanted: impl Fn(i64, i32) -> bool,
    ) -> Option<()> {
        let log = (self.log_id, LOG_STREAM, self.start, member.is_in_election().then(|| member.end()));
        let snapshots = self.snapshots.iter().map(|(&id, it)| (id, SNAPSHOT_STREAM, Position::ZERO, Some(it.length)));
        let wanted = [log].into_iter().chain(snapshots).filter(|&(id, stream_id, ..)| is_wanted(id, stream_id));
        for (recording_id, stream_id, start, stop) in wanted.take(count) {
            let descriptor = RecordingDescriptor {
                control_session_id,
                correlation_id,
                recording_id,
                start_timestamp: 1,
                stop_timestamp: stop.map_or(NONE, |_| 2),
                start_position: start.0,
                stop_position: stop.map_or(NONE, i64::from),
                initial_term_id: INITIAL_TERM_ID.0,
                segment_file_length: SEGMENT_LENGTH as i32,
                term_buffer_length: TERM_LENGTH as i32,
                mtu_length: MTU as i32,
                session_id: member.term.0 as i32,
                stream_id,
                stripped_channel: "aeron:ipc".into(),
                original_channel: "aeron:ipc".into(),
                source_identity: "".into(),
            };
            self.sessions.get(&control_session_id)?.responses.send(&descriptor.encode());
            count -= 1;
        }
        if count > 0 { self.respond(ids, end_id, ControlResponseCode::RecordingUnknown, "") } else { Some(()) }
    }

    fn start_replay(&mut self, member: &Member, network: &mut Network, route: Route, asked: &Asked) -> Outcome {
        if self.actor.now() < self.no_replays_until {
            return Err((MAX_REPLAYS, "max concurrent replays reached".to_owned()));
        }
        let snapshot = self.find(asked.recording_id)?.cloned();
        let is_bounded = asked.limit_counter_id == Some(self.commit_counter_id());
        let (start, limit, end) = match &snapshot {
            Some(snapshot) => (Position::ZERO, snapshot.length, snapshot.length),
            None => (self.start, if is_bounded { member.commit_position() } else { member.end() }, Position::MAX),
        };
        let position = if asked.position == NONE { start } else { Position(asked.position) };
        let is_frame = || snapshot.is_some() || member.log.binary_search_by_key(&position, |it| it.start).is_ok();
        let refuse = |words: String| Err((GENERIC, format!("requested replay start position={} {words}", position.0)));
        if position < start {
            return refuse(format!("is less than recording start position={}", start.0));
        } else if member.is_in_election() && snapshot.is_none() && position >= member.end() {
            return refuse(format!("must be before highest recorded position={}", member.end().0));
        } else if position > limit {
            return refuse(format!("must be less than the limit position={}", limit.0));
        } else if position < limit && !is_frame() {
            return refuse("does not point to a valid frame".to_owned());
        }
        let is_whole = asked.length == NONE || asked.length == i64::MAX;
        let end = if is_whole { end } else { end.min(position + asked.length) };
        let stream = self.stream(asked.stream_id, asked.channel);
        let outlet = network.open_at((self.id, member), route.host, stream, position);
        let id = self.actor.pick(1..1 << 30) << 32 | i64::from(stream.1.0 as u32);
        let (member_id, recording_id, host) = (self.id, asked.recording_id, route.host);
        self.actor.tell(format_args!("member {member_id} replays {recording_id} from {position} for host {host}"));
        self.replays.insert(id, Replay { snapshot, position, end, is_bounded, outlet });
        Ok(id)
    }
}

impl Replay {
    /// False once it is over.
    fn step(&mut self, member: &Member) -> bool {
        let log = &member.log[..if self.is_bounded { member.commit } else { member.log.len() }];
        while self.position < self.end && self.outlet.backlog() < 64 {
            let frame = match &self.snapshot {
                Some(snapshot) => snapshot.frames.iter().find(|frame| frame.0 == self.position).map(|frame| &frame.1),
                None => log.binary_search_by_key(&self.position, |frame| frame.start).ok().map(|it| &log[it].bytes),
            };
            let Some(frame) = frame else { break };
            self.position += frame.len() as i64;
            self.outlet.send_frame(frame.clone());
        }
        self.position < self.end && !self.outlet.is_broken()
    }
}
