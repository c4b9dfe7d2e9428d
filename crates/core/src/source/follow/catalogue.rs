//! The recordings that a source has yet to read, kept up to date by asking the Archive in rounds.

use super::entry::{Entry, Extent, Freshness};
use super::published::Published;
use crate::source::token::Watermark;
use aconn_base::config::Connection;
use aconn_base::error::Status;
use aconn_base::ids::{EpochMillis, RecordingId};
use aconn_protocol::archive::protocol::error_code;
use aconn_protocol::archive::{Answer, Call, Request};
use aconn_protocol::{Archive, Client, Outcome, Recording};
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

/// Between rounds, which find new recordings and how far the active ones have got.
const ROUND_PERIOD: Duration = Duration::from_millis(25);
/// An operator can change any recording at any time, so this often the next few are described again.
const AUDIT_PERIOD: Duration = Duration::from_millis(250);
const AUDIT_LENGTH: usize = 8;
/// While publishers come and go, each listing brings more to be asked. So after this many, a session that has not
/// settled lists nothing until it has.
const LISTINGS_TO_SETTLE: u32 = 3;
/// The most recordings named in one error.
const NAMED: usize = 8;

/// The last few of some recordings, for an error.
#[derive(Default)]
pub(super) struct RecordingList {
    last: VecDeque<Recording>,
    count: usize,
}

impl RecordingList {
    pub fn add(&mut self, recording: &Recording) {
        self.count += 1;
        self.last.truncate(NAMED - 1);
        self.last.push_front(recording.clone());
    }

    /// Takes in `other`, and keeps the newest of both.
    pub fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.last.extend(other.last.iter().cloned());
        self.last.make_contiguous().sort_by_key(|recording| Reverse((recording.start_time, recording.id)));
        self.last.truncate(NAMED);
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn latest_start(&self) -> Option<EpochMillis> {
        self.last.front().map(|recording| recording.start_time)
    }
}

impl std::fmt::Display for RecordingList {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let named = Vec::from_iter(self.last.iter().map(Recording::to_string)).join(", ");
        match self.count - self.last.len() {
            0 if self.count == 0 => write!(formatter, "none"),
            0 => write!(formatter, "{named}"),
            more => write!(formatter, "{named} and {more} earlier"),
        }
    }
}

/// Requests that were made together. Their answers are applied together, in this order.
struct Round {
    start: Instant,
    positions: Vec<(RecordingId, Call)>,
    descriptions: Vec<(RecordingId, Call)>,
    listing: Option<Call>,
}

impl Round {
    fn calls(&self) -> impl Iterator<Item = &Call> {
        self.positions.iter().chain(&self.descriptions).map(|(_, call)| call).chain(&self.listing)
    }
}

/// Where a recording is due from when it is first seen.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Due {
    /// What was removed before a source with no checkpoint was created is not its concern.
    AsHeld,
    AsRecorded,
}

pub(super) struct Catalogue {
    connection: Connection,
    pub entries: BTreeMap<RecordingId, Entry>,
    pub due: Due,
    /// Each position is asked for with a description, which shows whether it is still that of the same session.
    pub checks_positions: bool,
    extent: Extent,
    /// The Archive's recordings before this one have been listed in this session.
    pub unlisted_id: RecordingId,
    /// The highest id and the latest start time of all that have ever been listed.
    newest: Option<(RecordingId, EpochMillis)>,
    /// The recordings of this stream id that are of other channels.
    pub others: RecordingList,
    round: Option<Round>,
    /// None makes the next round due at once.
    next_round: Option<Instant>,
    next_audit: Option<Instant>,
    audited_id: RecordingId,
    /// How many listings this session has had.
    listings: u32,
    /// A round of this session has left nothing to be asked.
    pub is_settled: bool,
    /// When the last round that has ended began.
    pub as_of: Option<Instant>,
}

impl Catalogue {
    pub fn new(connection: Connection, due: Due) -> Self {
        Self {
            connection,
            entries: BTreeMap::new(),
            due,
            checks_positions: false,
            extent: Extent::Growing,
            unlisted_id: RecordingId::FIRST,
            newest: None,
            others: RecordingList::default(),
            round: None,
            next_round: None,
            next_audit: None,
            audited_id: RecordingId::NONE,
            listings: 0,
            is_settled: false,
            as_of: None,
        }
    }

    pub fn is_growing(&self) -> bool {
        self.extent == Extent::Growing
    }

    /// Nothing more becomes due.
    pub fn fix_extent(&mut self) {
        self.extent = Extent::Fixed;
        self.entries.values_mut().for_each(|entry| entry.extent = Extent::Fixed);
    }

    /// The next session with the Archive begins by looking at everything that may have changed meanwhile.
    pub fn lose_session(&mut self, begun_ids: impl Iterator<Item = RecordingId>) {
        let begun_ids = Vec::from_iter(begun_ids);
        (self.round, self.next_round, self.is_settled) = (None, None, false);
        (self.unlisted_id, self.listings) = (RecordingId::FIRST, 0);
        for entry in self.entries.values_mut() {
            if let (Published::Elsewhere, true) = (&entry.published, entry.is_active()) {
                entry.published = Published::ElsewhereUnwatched;
            }
            let may_change =
                entry.is_active() || begun_ids.contains(&entry.recording.id) || entry.freshness == Freshness::Asked;
            if may_change && !entry.is_purged() && entry.freshness != Freshness::Unmeasured {
                entry.freshness = Freshness::Stale;
            }
        }
    }

    /// Takes the recordings that a token names in the place of all that lie under its watermark.
    pub fn list_from(&mut self, watermark: Watermark, mut named: Vec<Recording>) -> Outcome {
        named.retain(|recording| recording.id < watermark.list_from);
        named.sort_by_key(|recording| recording.id);
        named.into_iter().try_for_each(|recording| self.add(recording))?;
        let latest_start = self.newest.map_or(EpochMillis::MIN, |(_, start)| start).max(watermark.start_time);
        (self.unlisted_id, self.newest) = (watermark.list_from, Some((watermark.list_from.previous(), latest_start)));
        Ok(())
    }

    /// Has `id` described in a round that begins from now on.
    pub fn ask_again(&mut self, id: RecordingId) {
        if let Some(entry) = self.entries.get_mut(&id).filter(|entry| entry.freshness != Freshness::Unmeasured) {
            entry.freshness = Freshness::Stale;
        }
        self.next_round = None;
    }

    /// Has the next round begin as soon as it can, since the position of `id` is awaited.
    pub fn hurry(&mut self, client: &Client, id: RecordingId) {
        let soon = self.entries.get(&id).is_some_and(Entry::is_active).then(|| client.now());
        self.next_round = self.next_round.map(|time| soon.unwrap_or(time));
    }

    /// Has a round begin now, unless one has since `time`.
    pub fn refresh_since(&mut self, client: &Client, time: Instant) {
        if self.as_of < Some(time) {
            self.round.iter().flat_map(Round::calls).take(1).for_each(|call| call.hurry(client));
            self.next_round = None;
        }
    }

    /// `watched_ids` are described in every round. True if a round has just ended.
    pub fn poll(
        &mut self,
        client: &Client,
        archive: &Archive,
        watched_ids: impl Iterator<Item = RecordingId>,
    ) -> Outcome<bool> {
        let has_ended = match self.round.take_if(|round| round.calls().all(Call::is_answered)) {
            Some(round) => self.apply(round, client).map(|()| true)?,
            None => false,
        };
        if self.round.is_none() && self.next_round.is_none_or(|time| client.now() >= time) {
            self.round = Some(self.begin_round(client.now(), archive, watched_ids.collect()));
            let period = if self.extent == Extent::Growing { ROUND_PERIOD } else { AUDIT_PERIOD };
            self.next_round = Some(client.now() + period);
        }
        let is_awaited =
            |round: &&Round| !self.is_settled || round.descriptions.iter().any(|(id, _)| self.is_asked(*id));
        if let Some(call) = self.round.as_ref().filter(is_awaited).and_then(|round| round.calls().next()) {
            call.hurry(client);
        }
        Ok(has_ended)
    }

    fn is_asked(&self, id: RecordingId) -> bool {
        self.entries.get(&id).is_some_and(|entry| entry.freshness == Freshness::Asked)
    }

    fn begin_round(&mut self, now: Instant, archive: &Archive, mut described: Vec<RecordingId>) -> Round {
        // All that the first round could audit has only just been described, and nothing is read until it has settled.
        if now >= *self.next_audit.get_or_insert(now + AUDIT_PERIOD) && self.is_settled {
            self.next_audit = Some(now + AUDIT_PERIOD);
            let in_turn = self.entries.range(self.audited_id.next()..).chain(self.entries.range(..=self.audited_id));
            let audited = Vec::from_iter(in_turn.map(|(&id, _)| id).take(AUDIT_LENGTH));
            self.audited_id = audited.last().copied().unwrap_or(RecordingId::NONE);
            described.extend(audited);
        }
        let mut positions = Vec::new();
        for (&recording_id, entry) in &mut self.entries {
            if entry.needs_position() {
                described.extend(self.checks_positions.then_some(recording_id));
                positions.push((recording_id, archive.call(Request::Position { recording_id })));
            }
            if entry.freshness == Freshness::Stale {
                entry.freshness = Freshness::Asked;
                described.push(recording_id);
            }
        }
        described.sort_unstable();
        described.dedup();
        let describe = |recording_id| (recording_id, archive.call(Request::Describe { recording_id }));
        let descriptions = described.into_iter().map(describe).collect();
        let list =
            || archive.call(Request::List { from_id: self.unlisted_id, stream_id: Some(self.connection.stream_id) });
        let is_listed = self.extent == Extent::Growing && (self.is_settled || self.listings < LISTINGS_TO_SETTLE);
        Round { start: now, positions, descriptions, listing: is_listed.then(list) }
    }

    fn apply(&mut self, round: Round, client: &Client) -> Outcome {
        for (id, call) in round.positions {
            let position = match call.take() {
                // Any other refusal would make a healthy recording look abandoned.
                Some(Err(refusal)) if refusal.code != error_code::UNKNOWN_RECORDING => {
                    return Err(refusal.into_fault(format_args!("cannot get the position of recording {id}")));
                }
                answer => answer.and_then(Result::ok).and_then(|answer| answer.position()),
            };
            match (self.entries.get_mut(&id), position) {
                // Whether it is still the same publication's is for its description to say.
                (Some(entry), Some(position)) if entry.freshness != Freshness::Asked => entry.measure(position),
                (Some(entry), None) if entry.freshness != Freshness::Asked => entry.miss_position(),
                _ => {}
            }
        }
        for (id, call) in round.descriptions {
            let found = call.poll(client, format_args!("cannot look up recording {id}"))?;
            if let Some(entry) = self.entries.get_mut(&id) {
                let was_asked = entry.freshness == Freshness::Asked;
                entry.describe(found.and_then(|answer| answer.into_recordings().pop()));
                if was_asked && entry.freshness == Freshness::Fresh && entry.is_growing() {
                    entry.freshness = Freshness::Unmeasured;
                }
            }
        }
        // A round may have begun before the extent was fixed.
        let listing = round.listing.filter(|_| self.extent == Extent::Growing);
        let listing = listing.map(|call| call.poll(client, "cannot list the recordings")).transpose()?.flatten();
        if let Some(Answer::Recordings { found, next_id }) = listing {
            let last_id = self.entries.keys().next_back().copied();
            found.into_iter().try_for_each(|recording| self.add(recording))?;
            // It may have been extended just before the next began, and the source is about to leave it.
            last_id.filter(|&id| self.after(id).next().is_some()).into_iter().for_each(|id| self.ask_again(id));
            (self.unlisted_id, self.listings) = (self.unlisted_id.max(next_id), self.listings.saturating_add(1));
        }
        self.entries.retain(|_, entry| !entry.is_passed || entry.is_active());
        self.entries.values_mut().for_each(|entry| entry.watch_publisher(client));
        self.as_of = Some(round.start);
        if self.entries.values().all(|entry| entry.freshness == Freshness::Fresh) {
            self.is_settled = true;
        } else {
            self.next_round = None;
        }
        Ok(())
    }

    fn add(&mut self, recording: Recording) -> Outcome {
        let (highest_id, latest_start) = self.newest.unwrap_or((RecordingId::NONE, EpochMillis::MIN));
        if recording.id <= highest_id {
            if recording.start_time <= latest_start {
                return Ok(());
            }
            let message =
                format!("the Archive has come back with another catalogue: {recording} has an id that was in use");
            return Err(Status::NoRecording.because(message).into());
        }
        self.newest = Some((recording.id, latest_start.max(recording.start_time)));
        if !recording.is_for(&self.connection) {
            self.others.add(&recording);
            return Ok(());
        }
        let start = if self.due == Due::AsHeld { recording.start_position } else { recording.original_start() };
        self.entries.insert(recording.id, Entry::new(recording, start));
        Ok(())
    }

    pub fn after(&self, id: RecordingId) -> impl Iterator<Item = &Entry> {
        self.entries.range(id.next()..).map(|(_, entry)| entry)
    }

    /// It will not be read. One that is active is kept until it stops, since it may be a rival.
    pub fn pass(&mut self, id: RecordingId) {
        match self.entries.get_mut(&id) {
            Some(entry) if entry.is_active() => entry.is_passed = true,
            _ => _ = self.entries.remove(&id),
        }
    }

    /// The recordings among which it is unclear which to follow, if `current_id` is the one being read.
    /// Ids are not always in the order of reading, so `is_yet_to_read` says which of the lower ones are still to come.
    pub fn rivals(
        &self,
        current_id: RecordingId,
        is_yet_to_read: impl Fn(RecordingId) -> bool,
    ) -> Option<RecordingList> {
        let mut active = self.entries.values().filter(|entry| entry.is_being_recorded()).map(|entry| &entry.recording);
        let first = active.next()?;
        // One session may be recorded twice. An active recording before a stopped current one would never be read.
        let is_current_active = self.entries.get(&current_id).is_some_and(Entry::is_active);
        let will_be_read = first.id >= current_id || is_current_active || is_yet_to_read(first.id);
        if will_be_read && !active.any(|other| other.session() != first.session()) {
            return None;
        }
        let mut rivals = RecordingList::default();
        let is_rival = |entry: &&Entry| entry.is_active() || entry.recording.id == current_id;
        self.entries.values().filter(is_rival).for_each(|entry| rivals.add(&entry.recording));
        Some(rivals)
    }
}
