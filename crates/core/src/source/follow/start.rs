//! Chooses where a source starts, and refuses a checkpoint that cannot be right.

use super::context::Context;
use super::entry::Entry;
use super::fault::{FollowFault, Misplacement};
use super::lane::Origin;
use super::lanes::Order;
use crate::source::token::{Bookmark, MAX_BOOKMARKS, REORDER_MILLIS, Watermark};
use aconn_base::config::Publishers;
use aconn_base::error::Status;
use aconn_base::ids::{Position, RecordingId};
use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use aconn_protocol::archive::{Call, Request};
use std::time::Instant;

/// A start that is being looked for.
#[derive(Default)]
pub(super) struct Search {
    /// When the catalogue was first known.
    start: Option<Instant>,
    /// Asks what the checkpoint's recording is, if it is not of this stream.
    inquiry: Option<Call>,
}

/// The recordings that it does not name are read from their starts.
pub(super) struct Start {
    pub lanes: Vec<(RecordingId, Origin)>,
    /// Those that are not read at all.
    pub passed: Vec<RecordingId>,
    /// The recordings that were due, and are gone.
    pub missed: Vec<Bookmark>,
    pub watermark: Option<Watermark>,
    pub order: Order,
}

impl Start {
    fn new(cx: &Context, lanes: Vec<(RecordingId, Origin)>, passed: Vec<RecordingId>) -> Self {
        let order = if cx.config.has_plain_checkpoints() { Order::Id } else { Order::StartTime };
        if cx.config.recording_id.is_none() && !passed.is_empty() {
            cx.notifier.report.meters.passed_over_count.set(passed.len() as u64);
            let (count, advice) = (passed.len(), "Set recordings to ALL to read them too");
            let warning = format_args!("passed over {count} earlier recording(s) of this stream. {advice}");
            cx.notifier.report.warn(Topic::Setup, warning);
        }
        // An Archive that is silent now may show earlier ones later.
        let first_start = lanes.iter().map(|(id, _)| cx.catalogue.entries[id].recording.start_time).min();
        let first_start = first_start.filter(|_| cx.config.starts_with_latest() && cx.archives.has_silent());
        let watermark = first_start.map(|time| Watermark {
            start_time: time - REORDER_MILLIS,
            highest_id: RecordingId::NONE,
            list_from: RecordingId::FIRST,
        });
        Self { lanes, passed, missed: Vec::new(), watermark, order }
    }

    /// With the recordings that are active, or else the newest.
    fn with_latest_of_many(cx: &Context) -> Outcome<Self> {
        let entries = || cx.catalogue.entries.values();
        let newest =
            entries().max_by_key(|entry| entry.recording.start_time).filter(|_| !entries().any(Entry::is_active));
        let is_read =
            |entry: &&Entry| entry.is_active() || newest.is_some_and(|it| it.recording.id == entry.recording.id);
        let lanes = Vec::from_iter(entries().filter(is_read).map(|entry| (entry.recording.id, Origin::Start)));
        if lanes.len() > MAX_BOOKMARKS {
            return Err(FollowFault::TooMany(lanes.len()).into());
        }
        Ok(Self::new(cx, lanes, entries().filter(|entry| !is_read(entry)).map(|entry| entry.recording.id).collect()))
    }
}

impl Search {
    /// The catalogue must be settled.
    pub fn poll(&mut self, cx: &mut Context) -> Outcome<Option<Start>> {
        let now = cx.client.now();
        let is_overdue = now >= *self.start.get_or_insert(now) + cx.connection.archive.timeout_millis.millis();
        let (wanted_id, entries) = (cx.config.recording_id.map(|id| RecordingId(id.0)), &cx.catalogue.entries);
        let is_latest = cx.config.starts_with_latest();
        let found = match wanted_id {
            Some(id) => entries.get(&id),
            None if is_latest => entries.values().next_back(),
            None => entries.values().next(),
        };
        let may_wait = cx.config.await_recording && cx.config.follows() && wanted_id.is_none();
        let entry = match (found, cx.config.publishers) {
            (None, _) if !may_wait => return self.explain_absence(cx, wanted_id).map(|()| None),
            (Some(_), Publishers::Many) if is_latest => return Start::with_latest_of_many(cx).map(Some),
            (Some(entry), Publishers::One) => entry,
            _ => return Ok(Some(Start::new(cx, Vec::new(), Vec::new()))),
        };
        let recording_id = entry.recording.id;
        // Which is the latest is not settled while an earlier one may yet turn out to be the only one alive.
        if let Some(rivals) = cx.catalogue.rivals(recording_id, |_| false).filter(|_| is_latest && cx.config.follows())
        {
            return if is_overdue { Err(FollowFault::Ambiguous(rivals).into()) } else { Ok(None) };
        }
        let start = entry.recording.start_position;
        let position = cx.config.start_position.map_or(start, |position| Position(position.0));
        let is_aligned = position.is_aligned();
        // Nothing shows where an abandoned recording ends. Its lane reports it.
        let end = if entry.is_abandoned() { Position::MAX } else { entry.recorded };
        let is_held = (start..=end).contains(&position);
        // A checkpoint taken from the live stream can be a little ahead of its recording.
        let is_ahead = position > entry.recorded && entry.is_active();
        let may_skip = cx.config.skip_missing && position >= Position::ZERO && !is_ahead;
        match (is_aligned, is_held) {
            (true, true) => {}
            (true, false) if is_ahead && !is_overdue => return Ok(None),
            (true, false) if may_skip => {}
            (false, true) => return Err(FollowFault::BadCheckpoint(entry, position, Misplacement::MidFrame).into()),
            (_, false) => return Err(FollowFault::BadCheckpoint(entry, position, Misplacement::Outside).into()),
        }
        let origin = match cx.config.from {
            Some(_) if cx.config.start_position.is_none() => Origin::Start,
            _ if position == start => Origin::Position(start),
            _ => Origin::Checkpoint(position),
        };
        let passed = entries.range(..recording_id).map(|(&id, _)| id).collect();
        Ok(Some(Start::new(cx, vec![(recording_id, origin)], passed)))
    }

    /// Fails, once it knows why. With `skipMissing`, a recording that seems to have been purged is read as a gap.
    fn explain_absence(&mut self, cx: &mut Context, wanted_id: Option<RecordingId>) -> Outcome {
        let (channel, stream_id) = (&cx.connection.channel, cx.connection.stream_id);
        if let Some(set) = cx.archives.set().filter(|set| set.silent().next().is_some()) {
            let absent = format!("no Archive that answers has a recording of {channel} stream {stream_id}");
            return Err(Status::ArchiveFailed.because(format!("{absent}, and {}", set.faults())).into());
        }
        if let (Some(recording_id), Some(archive)) = (wanted_id, cx.archives.only()) {
            let inquiry = self.inquiry.get_or_insert_with(|| archive.call(Request::Describe { recording_id }));
            let Some(answer) = inquiry.poll(cx.client, "cannot look up the checkpoint's recording")? else {
                return Ok(());
            };
            if let Some(other) = answer.into_recordings().first() {
                return Err(FollowFault::OtherStream(other, channel, stream_id).into());
            }
            // An id that the Archive has not reached yet is that of another Archive.
            if cx.config.skip_missing && recording_id <= cx.catalogue.unlisted_id {
                let position = cx.config.start_position.map_or(Position::ZERO, |position| Position(position.0));
                cx.catalogue.entries.insert(recording_id, Entry::purged(recording_id, stream_id, position));
                cx.client.poll_within(std::time::Duration::ZERO);
                return Ok(());
            }
        }
        Err(FollowFault::NotFound { wanted_id, channel, stream_id, held: cx.held() }.into())
    }
}
