//! A source's session with one Archive: asks it about one stream in rounds, and shares what it learns with other sources.

use super::pool::Seat;
use super::protocol::error_code;
use super::{Answer, Archive, Call, Recording, Request};
use crate::client::RecordingWatch;
use crate::{Client, Fault, Outcome};
use aconn_base::config::{ArchiveConfig, Channel, Connection, invalid};
use aconn_base::ids::{Position, RecordingId, StreamId};
use aconn_base::report::{AnyReport, Topic};
use std::time::{Duration, Instant};

/// Between the listings that one source makes for all.
const LISTING_PERIOD: Duration = Duration::from_millis(25);

/// The requests of one round. They are made in this order, and answered together.
#[derive(Default)]
pub struct Questions {
    pub positions: Vec<RecordingId>,
    pub descriptions: Vec<RecordingId>,
    pub list_from: Option<RecordingId>,
}

pub struct Answers {
    /// None for a recording that is not active.
    pub positions: Vec<(RecordingId, Option<Position>)>,
    /// None for a recording that is gone.
    pub descriptions: Vec<(RecordingId, Option<Recording>)>,
    /// With the id after the last that the Archive looked at.
    pub listing: Option<(Vec<Recording>, RecordingId)>,
    /// Until then an idle source need not ask again, since its `RecordingWatch` tells it of a new recording.
    pub rest_until: Instant,
}

/// The requests for one set of `Questions`.
struct Round {
    positions: Vec<(RecordingId, Call)>,
    descriptions: Vec<(RecordingId, Call)>,
    listing: Option<Call>,
}

impl Round {
    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.positions.iter().chain(&self.descriptions).map(|(_, call)| call).chain(&self.listing)
    }
}

/// The listing of every stream's new recordings, for the idle sources of an Archive on another driver.
enum SharedListing {
    /// Another source makes it, or none is needed. Holds where this source's own last listing ended.
    Off(Option<RecordingId>),
    Due(Instant, RecordingId),
    Asked(Instant, RecordingId, Call),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    Connecting,
    /// It is open, and may yet turn out to be with the same Archive as another session.
    Unchecked,
    InUse,
}

pub struct StreamSession {
    pub archive: Archive,
    pub watch: RecordingWatch,
    seat: Seat,
    pub stage: Stage,
    round: Option<Round>,
    shared_listing: SharedListing,
}

impl StreamSession {
    pub fn connect(client: &Client, config: &ArchiveConfig, stream_id: StreamId) -> Self {
        Self {
            archive: Archive::connect(client, config),
            watch: client.watch_recordings(config.address(), stream_id),
            seat: Seat::new(),
            stage: Stage::Connecting,
            round: None,
            shared_listing: SharedListing::Off(None),
        }
    }

    /// True if it has just opened.
    pub fn poll(&mut self, report: &AnyReport) -> Outcome<bool> {
        let is_open = self.archive.poll()?;
        if let Some(complaint) = self.archive.take_complaint() {
            report.warn(Topic::Replay, format_args!("the Archive said: {complaint}"));
        }
        let has_opened = is_open && self.stage == Stage::Connecting;
        if has_opened {
            self.stage = Stage::Unchecked;
        }
        Ok(has_opened)
    }

    pub fn check_usable(&self, connection: &Connection, replay_channel: Option<&Channel>) -> Outcome {
        self.archive.check_room_for(&connection.channel, connection.stream_id)?;
        if replay_channel.is_some_and(Channel::is_ipc) && !self.archive.is_local() {
            return Err(Fault::Handle(invalid(
                "the Archive is on another media driver, so it cannot replay over IPC. Set replayChannel to an address \
                 of this machine that it can reach, such as aeron:udp?endpoint=127.0.0.1:0",
            )));
        }
        Ok(())
    }

    pub fn ask(&mut self, questions: Questions, stream_id: StreamId) {
        debug_assert!(self.stage == Stage::InUse && self.round.is_none());
        self.seat.begin_round();
        let position = |recording_id| (recording_id, self.archive.call(Request::Position { recording_id }));
        let describe = |recording_id| (recording_id, self.archive.call(Request::Describe { recording_id }));
        let list = |from_id| self.archive.call(Request::List { from_id, stream_id: Some(stream_id) });
        self.round = Some(Round {
            positions: questions.positions.into_iter().map(position).collect(),
            descriptions: questions.descriptions.into_iter().map(describe).collect(),
            listing: questions.list_from.map(list),
        });
    }

    /// Has the source polled again soon, if it is waiting for answers.
    pub fn hurry(&self, client: &Client) {
        self.round.iter().flat_map(Round::calls).take(1).for_each(|call| call.hurry(client));
    }

    /// Once all have come.
    pub fn take_answers(&mut self, client: &Client) -> Outcome<Option<Answers>> {
        let Some(round) = self.round.take_if(|round| round.calls().all(Call::is_answered)) else { return Ok(None) };
        let position = |(id, call): (RecordingId, Call)| match call.take() {
            // Any other refusal would make a healthy recording look abandoned.
            Some(Err(refusal)) if refusal.code != error_code::UNKNOWN_RECORDING => {
                Err(refusal.into_fault(format_args!("cannot get the position of recording {id}")))
            }
            answer => Ok((id, answer.and_then(Result::ok).and_then(|answer| answer.position()))),
        };
        let description = |(id, call): (RecordingId, Call)| {
            let answer =
                call.take().transpose().map_err(|it| it.into_fault(format_args!("cannot look up recording {id}")));
            Ok((id, answer?.and_then(|answer| answer.into_recordings().pop())))
        };
        let positions = round.positions.into_iter().map(position).collect::<Outcome<_>>()?;
        let descriptions = round.descriptions.into_iter().map(description).collect::<Outcome<_>>()?;
        let listing = match round.listing.and_then(|call| call.take()) {
            Some(Ok(Answer::Recordings { found, next_id })) => Some((found, next_id)),
            Some(Err(refusal)) => return Err(refusal.into_fault("cannot list the recordings")),
            _ => None,
        };
        if let (SharedListing::Off(known), Some((_, next_id))) = (&mut self.shared_listing, &listing) {
            *known = Some(*next_id);
        }
        if let Some(archive) = self.seat.end_round() {
            self.archive = archive;
            if let SharedListing::Asked(time, from_id, _) = self.shared_listing {
                self.shared_listing = SharedListing::Due(time, from_id);
            }
        }
        let head_start = self.seat.head_start;
        let rest_until = self.watch.rest_until(client.now() + head_start, self.archive.is_local()) - head_start;
        Ok(Some(Answers { positions, descriptions, listing, rest_until }))
    }

    /// An idle source asks less often among many, and may share its session. It has no replay.
    pub fn set_idle(&mut self, client: &Client, connection: &Connection, config: &ArchiveConfig, is_idle: bool) {
        self.watch.set_idle(is_idle);
        let may_share = is_idle && self.stage == Stage::InUse && matches!(self.shared_listing, SharedListing::Off(_));
        self.seat.poll(client, (connection, config), &self.watch, &self.archive, may_share);
    }

    /// Lists new recordings for the conductor's other sources, if that falls to this one.
    pub fn list_for_others(&mut self, client: &Client) {
        let now = client.now();
        match &self.shared_listing {
            &SharedListing::Off(Some(from_id)) if !self.archive.is_local() && self.watch.is_lister(now) => {
                self.shared_listing = SharedListing::Due(now, from_id);
            }
            &SharedListing::Due(time, from_id) if now >= time && self.watch.is_lister(now) => {
                let call = self.archive.call(Request::List { from_id, stream_id: None });
                self.shared_listing = SharedListing::Asked(now + LISTING_PERIOD, from_id, call);
            }
            SharedListing::Asked(next_time, _, call) => match call.take() {
                Some(Ok(Answer::Recordings { found, next_id })) => {
                    for recording in found {
                        self.watch.announce(recording.stream_id, now);
                        // The conductor may already have passed those sources in this turn.
                        client.poll_soon(now);
                    }
                    self.shared_listing = SharedListing::Due(*next_time, next_id);
                }
                Some(_) => {
                    self.watch.stop_sharing(now);
                    self.shared_listing = SharedListing::Off(None);
                }
                None => {}
            },
            _ => {}
        }
        if !matches!(self.shared_listing, SharedListing::Off(_)) {
            client.poll_within(LISTING_PERIOD / 3);
        }
    }
}
