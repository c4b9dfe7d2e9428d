//! One publication as a lane sees it: what the model says of it, and what the source has watched happen to it.

use super::entry::{Defect, Entry, Freshness, Positions};
use crate::{Absence, Holdings, Publication, ranges};
use aconn_base::ids::{Position, RecordingId};
use std::ops::Range;

/// Counts the rounds of questions that a source has begun, with all its Archives. A change is dated by the last to have
/// begun, so an Archive has had its say on that change once it has answered a later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Round(pub u64);

/// What is known of how far the publisher has written, which tells whether the Archives got all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Published {
    /// It has not been looked for, or had stopped being recorded by then.
    #[default]
    Unknown,
    Sought,
    /// The publisher is on another driver.
    Elsewhere,
    /// The same, and its live stream was left before it had ended.
    LeftEarly,
    At(Position),
    EndedAt(Position),
}

impl Published {
    pub fn end(self) -> Option<Position> {
        if let Self::EndedAt(end) = self { Some(end) } else { None }
    }

    pub fn position(self) -> Option<Position> {
        if let Self::At(position) = self { Some(position) } else { self.end() }
    }

    /// Whether the publisher is known to go on.
    pub fn is_open(self) -> bool {
        matches!(self, Self::At(_))
    }
}

/// Whether more was recorded of a publication than is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Tail {
    #[default]
    Known,
    /// A recording that had got this far was active when last seen, and is gone.
    Purged(usize, Position),
    /// The host has been told that an unknown amount is missing.
    Reported,
}

/// What a source has seen of a publication that the model does not keep.
#[derive(Default)]
pub struct Watched {
    /// Its recordings, by Archive and then by id.
    pub entries: Vec<Entry>,
    /// When a recording of it last began, stopped or went, or its publisher ended.
    pub changed: Round,
    /// How often one of them has been seen to be extended.
    pub extensions: u32,
    /// A recording has gone in which other bytes had taken the place of some.
    pub has_lost_a_rewrite: bool,
    pub published: Published,
    /// GAPs have covered what the publisher wrote up to here, and a recording may yet show the same hole.
    pub reported_to: Position,
    /// When it was first listed.
    pub found: Round,
    pub tail: Tail,
    /// Nothing beyond here is due. An ARCHIVE source reads what there was when it was created.
    pub ceiling: Position,
}

impl Watched {
    /// Takes what the publisher has written beyond `position` to be lost, and gives how much of that is news.
    pub fn write_off_published(&mut self, position: Position) -> i64 {
        let from = position.max(self.reported_to);
        let written = self.published.position();
        // One that is still open may write more that is never recorded.
        if !self.published.is_open() {
            self.published = Published::Unknown;
        }
        let Some(end) = written.filter(|&end| end > from) else { return 0 };
        self.reported_to = end;
        end - from
    }
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error(transparent)]
    Absent(Absence),
    #[error(transparent)]
    Damaged(Defect),
    #[error("no Archive has it any more, and it may have gone on further")]
    Gone,
}

/// Why a lane cannot go on from where it is.
#[derive(Clone, Debug, PartialEq)]
pub struct Obstacle {
    pub cause: Cause,
    pub missing: Range<Position>,
    /// Where reading can go on. It is a frame's start.
    pub resume_at: Position,
    /// What should have held it, for a message.
    pub holder: String,
}

impl Obstacle {
    /// The value of its GAP. None if nothing is lost beyond `reported_to`.
    pub fn bytes(&self, reported_to: Position) -> Option<i64> {
        match self.cause {
            Cause::Absent(absence) if !absence.is_loss() => None,
            Cause::Gone | Cause::Damaged(Defect::Rewritten | Defect::Abandoned | Defect::NeverBegan) => Some(-1),
            _ if self.missing.start < reported_to => Some(self.missing.end - reported_to).filter(|&bytes| bytes > 0),
            _ => Some(self.missing.end - self.missing.start),
        }
    }

    /// Whether it fails a source that does not have `skipMissing`.
    pub fn was_recorded(&self) -> bool {
        match self.cause {
            Cause::Absent(absence) => absence.is_removal(),
            cause => cause != Cause::Damaged(Defect::NeverBegan),
        }
    }
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub publication: &'a Publication,
    pub watched: &'a Watched,
    pub holdings: &'a Holdings,
    /// Every Archive that answers has answered this round or a later one.
    pub answered: Round,
}

impl<'a> View<'a> {
    /// Its recordings on the Archives that answer, best first.
    pub fn copies(self) -> impl Iterator<Item = &'a Entry> + Clone {
        self.watched.entries.iter().filter(move |entry| self.holdings.is_answering(entry.archive))
    }

    /// Whether some of `positions` are held by silent Archives alone.
    pub fn is_out_of_reach(self, positions: &Range<Position>) -> bool {
        let answering = ranges::union(self.copies().flat_map(Entry::held));
        let silent = self.watched.entries.iter().filter(|entry| !self.holdings.is_answering(entry.archive));
        silent.flat_map(Entry::held).any(|range| {
            let wanted = range.start.max(positions.start)..range.end.min(positions.end);
            !ranges::without(wanted, &answering).is_empty()
        })
    }

    pub fn is_unmeasured(self) -> bool {
        self.copies().any(|entry| entry.freshness == Freshness::Unmeasured)
    }

    /// Whether a description is being asked for again.
    pub fn is_in_doubt(self) -> bool {
        self.copies().any(|entry| matches!(entry.freshness, Freshness::Stale | Freshness::Asked))
    }

    /// Whether every Archive that answers has had its say since it last changed. Only then does a stop or a hole count.
    pub fn is_steady(self) -> bool {
        self.watched.changed < self.answered && self.copies().all(|entry| entry.freshness == Freshness::Fresh)
    }

    pub fn is_being_recorded(self) -> bool {
        self.copies().any(Entry::is_active)
    }

    /// How far the furthest recording goes.
    pub fn recorded(self) -> Position {
        self.watched.entries.iter().map(|entry| entry.recorded).max().unwrap_or_default()
    }

    /// The same, as of the round before.
    pub fn recorded_before(self) -> Position {
        self.watched.entries.iter().map(|entry| entry.recorded_before).max().unwrap_or_default()
    }

    /// How far all that follows `position` has been recorded.
    pub fn recorded_after(self, position: Position) -> Position {
        let held = || self.watched.entries.iter().flat_map(Entry::held);
        let step = |&from: &Position| held().filter(|range| range.contains(&from)).map(|range| range.end).max();
        std::iter::successors(Some(position), step).last().unwrap_or(position)
    }

    /// How far it is due.
    pub fn due_end(self) -> Position {
        self.publication.end().min(self.watched.ceiling)
    }

    /// Whether an Archive was seen to stop recording the publication itself where that now ends.
    pub fn is_end_witnessed(self) -> bool {
        // A replica stops with its source.
        let is_replica = |entry: &Entry| {
            let mut others = self.publication.replicas_of(entry.archive, entry.recording.id);
            others.any(|other| !self.holdings.is_answering(other.archive))
        };
        let has_stopped_there = |entry: &Entry| entry.recording.stop_position == Some(self.recorded());
        self.copies().any(|entry| !entry.has_stopped_unseen && has_stopped_there(entry) && !is_replica(entry))
    }

    /// Whether there is a sign that a silent Archive holds more than a host at `reached` has had, and the others hold. A
    /// copy that stops does not prove that the stream has.
    pub fn may_go_on_unseen(self, reached: Position) -> bool {
        let (recorded, published) = (self.recorded(), self.watched.published);
        let is_unheard = |entry: &Entry| entry.is_active() && !self.holdings.is_answering(entry.archive);
        let has_written_more = published.position().is_some_and(|position| recorded < position);
        match published.end() {
            Some(end) => self.holdings.has_silent() && recorded.max(reached) < end,
            None => self.watched.entries.iter().any(is_unheard) && (has_written_more || !self.is_end_witnessed()),
        }
    }

    /// Whether more may become due to a host at `reached`.
    pub fn is_growing(self, reached: Position) -> bool {
        self.watched.ceiling == Position::MAX && (self.is_being_recorded() || self.may_go_on_unseen(reached))
    }

    /// Whether a recording was purged that may have gone beyond all the others, and beyond `reached`.
    pub fn has_lost_its_tail(self, reached: Position) -> bool {
        let Tail::Purged(archive, end) = self.watched.tail else { return false };
        // The trace of a purge has said how far it went.
        if self.publication.end() > end {
            return false;
        }
        let outlasts =
            |it: &Entry| it.is_active() || it.recorded > end || (it.recorded == end && it.archive != archive);
        !self.watched.entries.iter().any(outlasts) && self.watched.published.end().is_none_or(|end| end > reached)
    }

    /// Whether a recording that was purged before it was seen to stop may have held `position`.
    pub fn may_have_purged(self, position: Position) -> bool {
        let Tail::Purged(archive, end) = self.watched.tail else { return false };
        end <= position && self.holdings.has_untraced_end(self.publication.id(), archive, position)
    }

    /// Whether the furthest recording has been truncated, at or before `position`.
    pub fn ends_at_a_cut(self, position: Position) -> bool {
        self.recorded() <= position && self.watched.entries.iter().any(|entry| entry.cut() == Some(self.recorded()))
    }

    /// Where the first range beyond `position` begins that a replay can give.
    pub fn next_held(self, position: Position) -> Option<Position> {
        let starts = self.watched.entries.iter().flat_map(Entry::held_or_coming).map(|range| range.start);
        starts.filter(|&start| position < start && start <= self.watched.ceiling).min()
    }

    /// What is wrong with the recordings that should give what follows `at`, if the model cannot tell.
    pub fn defect(self, at: Positions) -> Option<Obstacle> {
        let (ceiling, is_reported) = (self.watched.ceiling, self.watched.tail == Tail::Reported);
        let counts = |&(_, (defect, end, _)): &(&Entry, (Defect, Position, Position))| match defect {
            Defect::Abandoned | Defect::NeverBegan => !is_reported && at.reached >= self.recorded().min(end),
            // A checkpoint at or beyond the end hides all that has been recorded in the place of what it had read.
            Defect::Rewritten => at.reached != ceiling || self.watched.extensions == 0,
            Defect::Truncated | Defect::SegmentLost => at.reached < ceiling,
        };
        let defects = self.watched.entries.iter().filter_map(|entry| Some((entry, entry.defect(at)?)));
        let (entry, (defect, end, resume_at)) =
            defects.filter(counts).max_by_key(|(_, (_, end, resume))| (*end, *resume))?;
        let (end, resume_at) = match self.next_held(at.reached) {
            Some(next) if resume_at <= at.reached || next < resume_at => (end.min(next), next),
            _ => (end.min(ceiling), resume_at.min(ceiling)),
        };
        let (missing, holder) = (at.boundary..end.max(at.boundary), entry.recording.to_string());
        Some(Obstacle { cause: Cause::Damaged(defect), missing, resume_at, holder })
    }

    /// The id of the recording that a position in it is a checkpoint with.
    pub fn recording_at(self, position: Position) -> Option<RecordingId> {
        let has_begun = |entry: &&Entry| entry.recording.start_position <= position;
        let going_on = self.copies().filter(has_begun).find(|entry| entry.is_active() || position < entry.recorded);
        let last = || self.copies().filter(has_begun).max_by_key(|entry| entry.recorded);
        going_on.or_else(last).or(self.copies().next()).map(|entry| entry.recording.id)
    }

    /// Names it by its recording nearest to `position`, for a message.
    pub fn name(self, position: Position) -> String {
        let distance = |it: &&Entry| (it.recording.start_position - position).max(position - it.recorded).max(0);
        let session_id = self.publication.session_id();
        match (self.watched.entries.iter().min_by_key(distance), self.publication.recording_id()) {
            (Some(entry), _) => entry.recording.to_string(),
            (None, Some(id)) => format!("recording {id} (session {session_id})"),
            (None, None) => "a recording that the checkpoint names".to_owned(),
        }
    }

    /// Whether it has stopped with nothing in it. What its publisher writes without being recorded is a GAP, which counts.
    pub fn has_nothing_to_give(self) -> bool {
        let (end, published) = (self.publication.end(), self.watched.published);
        self.watched.entries.iter().all(|entry| !entry.recording.is_active())
            && end == self.publication.recorded_from()
            && !self.has_lost_its_tail(end)
            && !published.is_open()
            && published.end().is_none_or(|written| written <= end)
    }
}
