//! Asks one session with the Archive for a producer's recordings and its last value, and stops those that are active.

use super::fault::ProducerFault;
use super::history::{History, NextAction};
use super::scan::Scan;
use aconn_archives::is_tombstone;
use aconn_archives::mark::{EncodedId, FirstLife, Life, ProducerMark};
use aconn_base::config::{Channel, Connection};
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::archive::protocol::error_code;
use aconn_protocol::archive::{Answer, Call, ReplayFault, Request};
use aconn_protocol::{Archive, Client, Outcome, Recording};
use std::collections::BTreeMap;
use std::ops::Range;
use std::task::Poll;
use std::time::{Duration, Instant};

/// A producer with fewer recordings than this has them all listed at once.
const FEW: usize = 128;
/// For one with more: how many of the catalogue's last ids are listed first, and how many times more each time that is not enough.
const FIRST_WINDOW: i64 = 64;
const WIDENING: i64 = 16;
const LONGEST_PAUSE: Duration = Duration::from_millis(25);
/// A replay can fail because an operator has just changed its recording, which another listing shows.
const MAX_FAILED_REPLAYS: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Goal {
    /// Only to learn whether there is a newer life.
    List,
    /// The last value as things stand.
    Read,
    /// The last value once every recording has stopped, but for the one with this mark.
    Fence(ProducerMark),
}

enum State {
    /// The producer's first `FEW` recordings are being listed.
    Beginning(Call),
    /// A listing that matches nothing shows where the catalogue ends.
    FindingEnd(Call),
    /// The recordings from this id on are to be listed at this instant.
    Pausing(RecordingId, Instant),
    Listing(RecordingId, Call),
    Deciding,
    Measuring(RecordingId, Call),
    Scanning(Box<Scan>),
}

pub(super) struct Search {
    client: Client,
    archive: Archive,
    connection: Connection,
    id: EncodedId,
    goal: Goal,
    state: State,
    history: History,
    /// The ids of the Archive's recordings that have been listed.
    listed: Range<RecordingId>,
    /// Whether the producer has `FEW` recordings or more.
    has_many: bool,
    stops: BTreeMap<RecordingId, Call>,
    failed_replays: u32,
    /// When the goal was set, or a replay last ended well.
    last_progress: Instant,
}

impl Search {
    pub fn new(client: &Client, archive: &Archive, connection: &Connection, id: &EncodedId, goal: Goal) -> Self {
        let (from_id, matching) = (RecordingId::FIRST, Some((connection.stream_id, id.channel_part())));
        let state = match goal {
            Goal::List => State::Pausing(RecordingId::FIRST, client.now()),
            _ => State::Beginning(archive.call(Request::ListSome { from_id, matching, count: FEW as i32 })),
        };
        Self {
            client: client.clone(),
            archive: archive.clone(),
            // Each life may pin another session id.
            connection: Connection { channel: connection.channel.without(&["session-id"]), ..connection.clone() },
            id: id.clone(),
            goal,
            state,
            history: History::default(),
            listed: RecordingId::FIRST..RecordingId::FIRST,
            has_many: false,
            stops: BTreeMap::new(),
            failed_replays: 0,
            last_progress: client.now(),
        }
    }

    /// Looks again, at only what can have changed.
    pub fn pursue(&mut self, goal: Goal) {
        if std::mem::replace(&mut self.goal, goal) != goal {
            self.last_progress = self.client.now();
            self.state = self.list_again(self.listed.end);
        }
    }

    pub fn newest_life(&self) -> Option<Life> {
        self.history.newest().map(|(life, _)| life)
    }

    pub fn first_life(&self) -> Option<FirstLife> {
        self.history.first_life()
    }

    /// What to add to the next recording's channel, so that later lives need not list them all.
    pub fn seen(&self) -> Option<(&'static str, String)> {
        self.history.seen().filter(|_| self.has_many)
    }

    /// Gives the last value, if the goal asks for it and there is one. Fails if there is a newer life than `own`.
    pub fn poll(&mut self, own: Option<Life>) -> Outcome<Poll<Option<i64>>> {
        self.archive.poll()?;
        loop {
            self.state = match &mut self.state {
                State::Beginning(call) => match call.poll(&self.client, "cannot list this producerId's recordings")? {
                    Some(Answer::Recordings { found, next_id: from_id }) if found.len() == FEW => {
                        self.has_many = true;
                        let (stream_id, channel_part) = (self.connection.stream_id, self.id.channel_part() + "|");
                        State::FindingEnd(self.archive.call(Request::ListMatching { from_id, stream_id, channel_part }))
                    }
                    Some(answer) => {
                        self.take_listing(RecordingId::FIRST, answer, own)?;
                        self.stop_others()?
                    }
                    None => return Ok(Poll::Pending),
                },
                State::FindingEnd(call) => match call.poll(&self.client, "cannot list the recordings")? {
                    Some(Answer::Recordings { next_id, .. }) => {
                        self.listed.end = next_id;
                        self.list_last(FIRST_WINDOW)
                    }
                    Some(_) => self.list_last(FIRST_WINDOW),
                    None => return Ok(Poll::Pending),
                },
                State::Pausing(_, until) if self.client.now() < *until => {
                    self.client.poll_within(*until - self.client.now());
                    return Ok(Poll::Pending);
                }
                &mut State::Pausing(from_id, _) => {
                    let (stream_id, channel_part) = (self.connection.stream_id, self.id.channel_part());
                    State::Listing(
                        from_id,
                        self.archive.call(Request::ListMatching { from_id, stream_id, channel_part }),
                    )
                }
                &mut State::Listing(from_id, ref call) => {
                    let Some(answer) = call.poll(&self.client, "cannot list this producerId's recordings")? else {
                        return Ok(Poll::Pending);
                    };
                    self.take_listing(from_id, answer, own)?;
                    if self.listed.start == RecordingId::FIRST || self.history.rules_out_lower_ids() {
                        self.stop_others()?
                    } else {
                        self.list_more()
                    }
                }
                State::Deciding if self.goal == Goal::List => return Ok(Poll::Ready(None)),
                State::Deciding => match self.history.next_action() {
                    NextAction::Found(value) => return Ok(Poll::Ready(Some(value))),
                    NextAction::Exhausted(carried) if self.listed.start == RecordingId::FIRST => {
                        return Ok(Poll::Ready(carried));
                    }
                    NextAction::Exhausted(_) => self.list_more(),
                    NextAction::Removed(recording) => {
                        return Err(ProducerFault::Removed(recording.clone().into()).into());
                    }
                    NextAction::Measure(id) => {
                        State::Measuring(id, self.archive.call(Request::Position { recording_id: id }))
                    }
                    NextAction::Read(range) => State::Scanning(Scan::start(&self.client, &self.archive, range).into()),
                },
                &mut State::Measuring(id, ref call) => {
                    let Some(answer) = call.poll(&self.client, format_args!("cannot look up recording {id}"))? else {
                        return Ok(Poll::Pending);
                    };
                    self.take_position(id, answer.position())?
                }
                State::Scanning(scan) => match (scan.range, scan.poll(&self.client)?) {
                    (_, None) => return Ok(Poll::Pending),
                    (range, Some(Ok(content))) => {
                        self.history.read(range, content);
                        self.last_progress = self.client.now();
                        State::Deciding
                    }
                    (range, Some(Err(fault))) => self.retry_replay(range.recording_id, fault)?,
                },
            };
        }
    }

    fn list_more(&mut self) -> State {
        self.list_last((self.listed.end.0 - self.listed.start.0).saturating_mul(WIDENING))
    }

    fn list_last(&mut self, count: i64) -> State {
        self.listed.start = RecordingId(self.listed.end.0 - count).max(RecordingId::FIRST);
        State::Pausing(self.listed.start, self.client.now())
    }

    /// From `id`, or from an active recording before it. The longer the wait has been, the longer the pause.
    fn list_again(&self, id: RecordingId) -> State {
        let from_id = self.history.active().next().map_or(id, |active| active.id.min(id));
        let now = self.client.now();
        State::Pausing(from_id, now + ((now - self.last_progress) / 4).min(LONGEST_PAUSE))
    }

    fn is_overdue(&self) -> bool {
        self.client.now() > self.last_progress + self.connection.archive.timeout_millis.millis()
    }

    fn take_listing(&mut self, from_id: RecordingId, answer: Answer, own: Option<Life>) -> Result<(), ProducerFault> {
        self.history.forget_from(from_id);
        if let Answer::Recordings { found, next_id } = answer {
            self.listed.end = self.listed.end.max(next_id);
            found.into_iter().try_for_each(|recording| self.add(recording))?;
        }
        match (self.history.newest(), own) {
            (Some((newest, recording)), Some(own)) if newest > own => Err(ProducerFault::Fenced(recording.id)),
            _ => Ok(()),
        }
    }

    fn add(&mut self, recording: Recording) -> Result<(), ProducerFault> {
        let is_ours = |channel: &Channel| self.id.is_in(channel) && self.connection.channel.same_route(channel);
        // A tombstone keeps the channel of the recording that it was, and counts as purged.
        let channel = recording.channel.parse().ok().filter(|channel| is_ours(channel) && !is_tombstone(&recording));
        let Some(channel) = channel else { return Ok(()) };
        match ProducerMark::read(&channel) {
            Some(mark) if self.goal == Goal::Fence(mark) => {}
            Some(mark) => self.history.add(recording, mark),
            None => return Err(ProducerFault::UnknownMark(recording.into())),
        }
        Ok(())
    }

    fn stop_others(&mut self) -> Outcome<State> {
        let (Goal::Fence(_), Some(first)) = (self.goal, self.history.active().next()) else {
            return Ok(State::Deciding);
        };
        for recording_id in self.history.active().map(|recording| recording.id) {
            let stop = || self.archive.call(Request::StopRecordingById { recording_id });
            if let Some(Err(refusal)) = self.stops.entry(recording_id).or_insert_with(stop).take()
                && refusal.code != error_code::UNKNOWN_RECORDING
            {
                return Err(refusal.into_fault(format_args!("cannot stop this producerId's recording {recording_id}")));
            }
        }
        if self.is_overdue() { Err(ProducerFault::NotStopped(first.id).into()) } else { Ok(self.list_again(first.id)) }
    }

    /// With no position it has stopped since it was listed.
    fn take_position(&mut self, id: RecordingId, position: Option<Position>) -> Result<State, ProducerFault> {
        match position {
            Some(position) => self.history.measured(id, position),
            None if self.is_overdue() => return Err(ProducerFault::Abandoned(id)),
            None => return Ok(self.list_again(id)),
        }
        Ok(State::Deciding)
    }

    fn retry_replay(&mut self, id: RecordingId, fault: ReplayFault) -> Result<State, ProducerFault> {
        self.failed_replays += u32::from(!matches!(fault, ReplayFault::NoTurn));
        let may_pass = matches!(fault, ReplayFault::NoTurn | ReplayFault::Stopped | ReplayFault::Refused(_));
        if may_pass && self.failed_replays < MAX_FAILED_REPLAYS && !self.is_overdue() {
            return Ok(self.list_again(id));
        }
        Err(ProducerFault::Unreadable { recording_id: id, cause: fault })
    }
}
