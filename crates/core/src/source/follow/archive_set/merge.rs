//! What the recordings of one publication, on several Archives, show between them.

use super::link::Link;
use crate::source::follow::catalogue::Due;
use crate::source::follow::entry::{Cause, Entry, Freshness, MergedRecordings};
use crate::source::follow::published::Published;
use aconn_base::ids::{EpochMillis, Position, RecordingId};
use aconn_protocol::Recording;
use std::ops::Range;

/// One recording, as its Archive last showed it.
pub(super) struct ListedRecording<'a> {
    entry: &'a Entry,
    is_answering: bool,
    /// If it has stopped, its Archive was answering when it did.
    is_watched: bool,
}

impl<'a> ListedRecording<'a> {
    pub fn all(links: &'a [Link], copy_ids: &[(usize, RecordingId)]) -> Vec<Self> {
        let listing = |&(index, id): &(usize, RecordingId)| {
            let link = &links[index];
            let (is_answering, is_watched) = (link.session().is_some(), !link.stopped_unseen.contains(&id));
            Self { entry: &link.catalogue.entries[&id], is_answering, is_watched }
        };
        copy_ids.iter().map(listing).collect()
    }

    pub fn start_time(&self) -> EpochMillis {
        self.entry.recording.start_time
    }

    /// All that bears on where its bytes are, but for how far an active one has got.
    fn shape(&self) -> Shape {
        let Recording { start_position, stop_position, .. } = self.entry.recording;
        (self.is_answering, start_position, stop_position, self.entry.is_purged(), self.entry.is_unmeasured())
    }
}

type Shape = (bool, Position, Option<Position>, bool, bool);

pub(super) struct Publication {
    /// The first of its recordings that was seen. It has the stop time of the last.
    pub first: Recording,
    /// Each Archive's index, and a recording's id there. Best first.
    pub copy_ids: Vec<(usize, RecordingId)>,
    /// It had been seen by the last merge.
    pub is_listed: bool,
    /// No Archive can hold more of it than is known.
    pub is_end_proven: bool,
    /// Nothing before here is due.
    pub read_to: Position,
    /// A token shows that it goes at least this far.
    expected: Position,
    /// As at the last merge, with whether any Archive was silent, and whether its publisher had ended.
    shapes: (Vec<Shape>, bool, bool),
}

impl Publication {
    pub fn new(first: Recording, read_to: Position) -> Self {
        let (copy_ids, shapes) = (Vec::new(), (Vec::new(), true, false));
        Self { first, copy_ids, is_listed: false, is_end_proven: false, read_to, expected: Position::ZERO, shapes }
    }

    /// For one that a token names, and only a silent Archive can hold.
    pub fn placeholder(recording: Recording) -> Entry {
        let merged = Some(MergedRecordings { latest_start: recording.start_time, ..MergedRecordings::default() });
        let mut entry = Entry::new(recording.clone(), recording.start_position);
        (entry.merged, entry.freshness) = (merged, Freshness::Fresh);
        entry
    }

    pub fn expect(&mut self, position: Position, entry: &mut Entry, has_silent: bool) {
        self.expected = position;
        if has_silent && entry.recorded < position {
            (entry.recording.stop_position, entry.recording.stop_time) = (None, None);
        }
    }

    /// Its entry in the merged catalogue. None if all its recordings have gone.
    pub fn entry(&self, id: RecordingId, listings: &[ListedRecording], due: Due, has_silent: bool) -> Option<Entry> {
        let copies = || listings.iter().map(|listing| listing.entry);
        let first = &copies().min_by_key(|copy| copy.recording.start_time)?.recording;
        let recorded_from = copies().map(|copy| copy.due.start).min()?;
        let held_from = copies().map(|copy| copy.recording.start_position).min()?;
        let start = match due {
            Due::AsHeld if recorded_from < held_from => held_from,
            // It may have begun to record sooner than the others.
            _ if has_silent => first.published_from().min(recorded_from),
            _ => recorded_from,
        };
        let start = start.max(self.read_to);
        // Every Archive has had its say since it was first seen, so a stop needs no second look.
        let stop_time = self.first.stop_time.filter(|_| self.is_listed && !copies().any(Entry::is_active));
        let stop_position = copies().map(|copy| copy.recorded).max().filter(|_| stop_time.is_some());
        let stop_time = stop_time.map(|_| Self::stop_time(listings, stop_position.unwrap_or(Position::ZERO)));
        let mut entry =
            Entry::new(Recording { id, start_position: start, stop_position, stop_time, ..first.clone() }, start);
        entry.merged = Some(MergedRecordings::default());
        Some(entry)
    }

    /// A replica's is when it was copied, so the earliest counts of those that reach the end.
    fn stop_time(listings: &[ListedRecording], recorded: Position) -> EpochMillis {
        let times = |least| {
            let reaching = listings.iter().filter(move |it| it.entry.recorded >= least);
            reaching.filter_map(|it| it.entry.recording.stop_time)
        };
        let latest_start = || listings.iter().map(ListedRecording::start_time).max();
        times(recorded).min().or(times(Position::ZERO).max()).or_else(latest_start).unwrap_or(EpochMillis(0))
    }

    /// True if something has changed that the other Archives have yet to have their say on.
    pub fn update(&mut self, entry: &mut Entry, listings: &[ListedRecording], has_silent: bool) -> bool {
        let has_ended = entry.published.end().is_some();
        let shapes = (Vec::from_iter(listings.iter().map(ListedRecording::shape)), has_silent, has_ended);
        let is_steady = shapes == self.shapes && !listings.iter().any(|it| it.is_answering && it.entry.is_unmeasured());
        self.shapes = shapes;
        let is_gone = !has_silent && listings.iter().all(|it| it.entry.is_purged());
        if is_gone && listings.iter().any(|it| it.entry.is_abandoned()) {
            entry.abandon(listings.iter().all(|it| it.entry.never_began()));
            return false;
        } else if is_gone && is_steady {
            entry.describe(None);
            return false;
        }
        let recorded = listings.iter().map(|it| it.entry.recorded).fold(entry.recorded, Position::max);
        let is_being_recorded = listings.iter().any(|it| it.is_answering && it.entry.is_active());
        let may_hold_more = has_silent && self.may_go_on_unseen(entry, listings, recorded);
        let has_stopped = !is_being_recorded && !may_hold_more && (is_steady || !entry.is_active());
        if let (Published::Elsewhere, true) = (&entry.published, has_stopped && !is_end_witnessed(listings, recorded)) {
            entry.published = Published::ElsewhereUnwatched;
        }
        // Extending a recording gives it another session.
        let is_current = |it: &Entry| it.recording.session_id == entry.recording.session_id;
        let furthest = listings.iter().map(|it| it.entry).max_by_key(|it| (it.recorded, is_current(it)));
        let session_id = furthest.filter(|it| it.recorded == recorded).unwrap_or(entry).recording.session_id;
        entry.merge(session_id, recorded, has_stopped.then(|| Self::stop_time(listings, recorded)));
        self.first.stop_time = entry.recording.stop_time;
        entry.merged = Some(MergedRecordings {
            held: join(listings.iter().flat_map(|it| it.entry.held())),
            holes: if is_steady && !has_silent { holes(listings, recorded) } else { Vec::new() },
            latest_start: listings.iter().map(ListedRecording::start_time).fold(entry.latest_start(), EpochMillis::max),
            is_being_recorded,
            is_final: has_ended && is_steady && !has_silent,
        });
        !is_steady
    }

    /// Whether there is a sign that a silent Archive holds more. A copy that stops does not prove that the stream has.
    fn may_go_on_unseen(&self, entry: &Entry, listings: &[ListedRecording], recorded: Position) -> bool {
        let was_being_recorded = listings.iter().any(|it| !it.is_answering && it.entry.is_active());
        let has_written_more = entry.published.position().is_some_and(|position| recorded < position);
        match entry.published.end() {
            _ if self.is_end_proven => false,
            _ if recorded < self.expected => true,
            Some(end) => recorded < end,
            None => was_being_recorded && (has_written_more || !is_end_witnessed(listings, recorded)),
        }
    }
}

/// Whether an Archive was seen to stop recording the publication itself at `recorded`. A replica stops with its source.
fn is_end_witnessed(listings: &[ListedRecording], recorded: Position) -> bool {
    let is_replica = |it: &ListedRecording| {
        listings.iter().any(|other| !other.is_answering && it.entry.recording.is_replica_of(&other.entry.recording))
    };
    let has_stopped_there = |it: &ListedRecording| it.entry.recording.stop_position == Some(recorded);
    listings.iter().any(|it| it.is_answering && it.is_watched && has_stopped_there(it) && !is_replica(it))
}

fn join(ranges: impl Iterator<Item = Range<Position>>) -> Vec<Range<Position>> {
    let mut ranges = Vec::from_iter(ranges);
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let meets = later.start <= earlier.end;
        earlier.end = if meets { earlier.end.max(later.end) } else { earlier.end };
        meets
    });
    ranges
}

/// What none holds up to `recorded`, and none is going to.
fn holes(listings: &[ListedRecording], recorded: Position) -> Vec<(Range<Position>, Cause)> {
    let copies = || listings.iter().map(|it| it.entry);
    let coming = copies().filter(|copy| copy.is_active()).map(|copy| copy.recorded..Position::MAX);
    let held = join(copies().flat_map(Entry::held).chain(coming).chain(std::iter::once(recorded..Position::MAX)));
    let recorded_from = copies().map(|copy| copy.due.start).min().unwrap_or(Position::ZERO);
    let mut holes = Vec::from([(Position::ZERO..recorded_from, Cause::BeforeRecording)]);
    let starts = std::iter::once(recorded_from).chain(held.iter().map(|range| range.end));
    for hole in starts.zip(&held).map(|(start, next)| start..next.start).filter(|hole| !hole.is_empty()) {
        let overlaps = |copy: &&Entry| copy.due.start < hole.end && hole.start < copy.due.end;
        let cause_in = |copy: &Entry| copy.obstacle(hole.start.max(copy.due.start), hole.start).map(|it| it.cause);
        let is_last = copies().all(|copy| copy.recording.start_position < hole.end);
        let otherwise = if is_last { Cause::Truncated } else { Cause::Unrecorded };
        let cause = copies().filter(overlaps).find_map(cause_in).unwrap_or(otherwise);
        holes.push((hole, cause));
    }
    holes
}
