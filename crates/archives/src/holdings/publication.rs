//! One publication, and what each Archive holds or has held of it.

use super::piece::Piece;
use crate::identity::{PublicationId, Rank, Stamp};
use crate::mark::{ProducerKey, ProducerMark, PublicationMark};
use crate::ranges::{self, Ranges};
use crate::trace::RemovedRecording;
use aconn_base::ids::{Position, RecordingId, SessionId};
use std::ops::Range;

/// Where a publication lies among the others. The lesser began first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Order {
    pub(crate) rank: Rank,
    /// Decides between equal ranks.
    pub(crate) sequence: u64,
}

impl Order {
    pub(crate) const LAST: Self = Self { rank: Rank::LAST, sequence: u64::MAX };
}

/// Why no Archive has some bytes.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Absence {
    #[error("it was purged, lost in a restore, or never copied to this Archive")]
    Purged,
    #[error("its first segments were purged or detached")]
    SegmentsRemoved,
    #[error("it was truncated")]
    Truncated,
    /// Nothing was removed, so this is a GAP even without `skipMissing`.
    #[error("no Archive was recording then")]
    Unrecorded,
    /// This is no loss, and gives no event.
    #[error("it was published before any recording began")]
    BeforeRecording,
    /// This is no loss either, and gives no event.
    #[error("a later life of its producer sends the same values")]
    SentAgain,
}

impl Absence {
    pub fn is_loss(self) -> bool {
        !matches!(self, Self::BeforeRecording | Self::SentAgain)
    }

    /// Whether it fails a source that does not have `skipMissing`.
    pub fn is_removal(self) -> bool {
        matches!(self, Self::Purged | Self::SegmentsRemoved | Self::Truncated)
    }
}

/// What the Archives have of a publication from some position on.
#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    /// An Archive that answers holds it, or is recording it. This is the first of those in the set.
    Held { archive: usize, recording_id: RecordingId },
    /// Only an Archive that is silent can have it.
    Silent,
    /// Every Archive has answered without these positions. Reading can go on at their end.
    Missing(Range<Position>, Absence),
    /// It was removed while it was being read, and nothing shows how far it went.
    Gone,
    /// No Archive is known to have more, for now. A finished publication can still grow.
    End,
}

/// Positions that an Archive has held, and holds no more.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Removal {
    pub archive: usize,
    /// None if this Archive only has a copy of another's trace.
    pub recording_id: Option<RecordingId>,
    pub positions: Range<Position>,
    pub cause: Absence,
    pub rank: Rank,
}

/// What a publication's mark says of its producer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Producer {
    pub key: ProducerKey,
    pub after: Option<i64>,
    /// The rank of the life that began its sequence, if that is an earlier one and its mark says so.
    pub first_life: Option<Rank>,
    /// None if all its recordings are gone.
    pub mark: Option<ProducerMark>,
}

/// One run of bytes on one session.
#[derive(Clone, Debug, Default)]
pub struct Publication {
    pub(crate) id: PublicationId,
    pub(crate) rank: Rank,
    /// None until it has been put in order, after which neither this nor its rank changes.
    pub(crate) order: Option<Order>,
    pub(crate) session_id: SessionId,
    pub(crate) is_marked: bool,
    /// It began by a clock that was behind that of the recordings before it, so its rank is lower than its time would give.
    pub(crate) has_slow_clock: bool,
    pub(crate) mark: Option<PublicationMark>,
    pub(crate) producer: Option<Producer>,
    /// A trace says that its values were times.
    pub(crate) had_times: bool,
    /// All that traces name of it was recorded before this.
    pub(crate) traced_end: Option<Rank>,
    /// By Archive, and then by id.
    pub(crate) pieces: Vec<Piece>,
    pub(crate) removals: Vec<Removal>,
}

impl Publication {
    pub fn id(&self) -> PublicationId {
        self.id
    }

    pub fn order(&self) -> Order {
        self.order.unwrap_or(Order { rank: self.rank, sequence: u64::MAX })
    }

    /// That of the recording which goes furthest, since an extension gives a recording another.
    pub fn session_id(&self) -> SessionId {
        self.pieces.iter().max_by_key(|piece| piece.end).map_or(self.session_id, |piece| piece.recording.session_id)
    }

    pub fn producer(&self) -> Option<ProducerKey> {
        self.producer.map(|producer| producer.key)
    }

    /// Where its producer's sequence of values began, if it shows that.
    pub(crate) fn sequence_start(&self) -> Option<(ProducerKey, Order)> {
        let Producer { key, after, first_life, .. } = self.producer?;
        let start = match after {
            None => self.has_bytes().then(|| self.order()),
            Some(_) => first_life.map(|rank| Order { rank, sequence: 0 }).filter(|&start| start < self.order()),
        };
        Some((key, start?))
    }

    /// Its recordings, by Archive and then by id. An Archive that is silent counts as it was last seen.
    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    pub fn is_active(&self) -> bool {
        self.pieces.iter().any(|piece| piece.recording.is_active())
    }

    /// Whether one of our sinks wrote all of it. An extension is then a copy that has been brought up to date.
    pub fn has_one_writer(&self) -> bool {
        self.is_marked && self.pieces.iter().all(|piece| !piece.has_other_session)
    }

    /// Whether another session than `session_id` has recorded its end, and that lies before `position`. For a source that has
    /// read `session_id` so far, other messages have then taken the place of some that it has had.
    pub fn ends_in_other_session(&self, session_id: SessionId, position: Position) -> bool {
        // A running source knows how far a purged recording once went, and only the trace shows that it was cut since.
        let is_traced_shorter = self.pieces.is_empty() && self.removals.iter().any(|it| it.positions.end < position);
        let ends_before = self.end() < position || (self.end() == position && is_traced_shorter);
        self.has_bytes() && ends_before && self.session_id() != session_id
    }

    /// The position of its first byte, whether or not that was recorded.
    pub fn published_from(&self) -> Position {
        self.pieces.iter().map(|piece| piece.published_from).min().unwrap_or(self.recorded_from())
    }

    /// The first position that any Archive is known to have recorded.
    pub fn recorded_from(&self) -> Position {
        let removed = self.removals.iter().map(|removal| removal.positions.start);
        self.pieces.iter().map(|piece| piece.original_start).chain(removed).min().unwrap_or_default()
    }

    /// The first position that any Archive still has.
    pub fn held_from(&self) -> Position {
        self.pieces.iter().map(|piece| piece.recording.start_position).min().unwrap_or(self.end())
    }

    /// How far any Archive is known to have recorded it, whether or not it still has that.
    pub fn end(&self) -> Position {
        let removed = self.removals.iter().map(|removal| removal.positions.end);
        self.pieces.iter().map(|piece| piece.end).chain(removed).max().unwrap_or_default()
    }

    /// What the Archives hold between them, in order, with ranges that meet joined.
    pub fn held(&self) -> Vec<Range<Position>> {
        ranges::union(self.pieces.iter().map(Piece::positions))
    }

    /// A recording's id, for messages.
    pub fn recording_id(&self) -> Option<RecordingId> {
        let removed = || self.removals.iter().find_map(|removal| removal.recording_id);
        self.pieces.first().map(|piece| piece.recording.id).or_else(removed)
    }

    /// False if only a token names it.
    pub(crate) fn is_listed(&self) -> bool {
        !(self.pieces.is_empty() && self.removals.is_empty())
    }

    pub(crate) fn has_bytes(&self) -> bool {
        self.end() > self.recorded_from()
    }

    pub(crate) fn pieces_on(&self, archive: usize) -> impl Iterator<Item = &Piece> + Clone {
        let start_of = |archive| self.pieces.partition_point(|piece| piece.archive < archive);
        self.pieces[start_of(archive)..start_of(archive + 1)].iter()
    }

    /// Where that recording is among its pieces, or else where it belongs.
    pub(super) fn index_of(&self, archive: usize, id: RecordingId) -> Result<usize, usize> {
        self.pieces.binary_search_by_key(&(archive, id), |piece| (piece.archive, piece.recording.id))
    }

    /// The recordings on other Archives that this one may be a replica of, or the original.
    pub(crate) fn replicas_of(&self, archive: usize, id: RecordingId) -> impl Iterator<Item = &Piece> {
        let own = self.pieces_on(archive).find(|piece| piece.recording.id == id);
        self.pieces.iter().filter(move |other| own.is_some_and(|own| own.may_be_replica_of(other)))
    }

    /// Each Archive and id that it has, or had before a removal.
    pub(crate) fn places(&self) -> impl Iterator<Item = (usize, RecordingId)> {
        let removed = self.removals.iter().filter_map(|removal| Some((removal.archive, removal.recording_id?)));
        self.pieces.iter().map(|piece| (piece.archive, piece.recording.id)).chain(removed)
    }

    /// What `piece` has lost of its start. Segments go in order, so it has lost none if its Archive holds earlier ones.
    pub(crate) fn removed_segments(&self, piece: &Piece) -> Range<Position> {
        let start = piece.recording.start_position;
        // One that was begun later, from further back, shows nothing of that.
        let leads_up = |other: &Piece| other.recording.id < piece.recording.id || other.reach().end <= start;
        let has_earlier = self.pieces_on(piece.archive).any(|it| it.recording.start_position < start && leads_up(it));
        // One that was seen to begin within a term leaves no doubt.
        if has_earlier && piece.original_start == piece.published_from {
            start..start
        } else {
            piece.original_start..start
        }
    }

    /// How far the Archives have removed its beginning. Between there and what they hold, they never had it.
    pub(crate) fn removed_to(&self) -> Position {
        let removed = self.removals.iter().map(|removal| removal.positions.clone());
        let removed = removed.chain(self.pieces.iter().map(|piece| self.removed_segments(piece)));
        let held_from = self.held_from();
        let before = removed.filter(|range| !range.is_empty() && range.start < held_from);
        before.map(|range| range.end.min(held_from)).max().unwrap_or(self.recorded_from())
    }

    /// What `archive` has removed of it itself.
    pub(crate) fn removed_on(&self, archive: usize) -> Ranges {
        let own = self.removals.iter().filter(|it| it.archive == archive && it.recording_id.is_some());
        let segments = self.pieces_on(archive).map(|piece| self.removed_segments(piece));
        ranges::union(own.map(|removal| removal.positions.clone()).chain(segments))
    }

    /// The hole that begins at `position`, which no Archive holds and which is before the end.
    pub(crate) fn hole_at(&self, position: Position) -> (Range<Position>, Absence) {
        let segments = self.pieces.iter().map(|piece| (self.removed_segments(piece), Absence::SegmentsRemoved));
        let removed = self.removals.iter().map(|it| (it.positions.clone(), it.cause)).chain(segments);
        let next_held = self.pieces.iter().map(Piece::reach).filter(|it| !it.is_empty() && it.start > position);
        let end = next_held.map(|range| range.start).fold(self.end(), Position::min);
        let recorded_from = self.recorded_from();
        if position < recorded_from {
            // A source can only have got beyond the first byte by a recording that has gone since.
            let has_begun = position > self.published_from();
            return (position..recorded_from, if has_begun { Absence::Purged } else { Absence::BeforeRecording });
        }
        let mut within = removed.filter(|(range, _)| range.start.max(position) < range.end.min(end));
        (position..end, within.next().map_or(Absence::Unrecorded, |(_, cause)| cause))
    }

    /// What a trace keeps of `piece`.
    pub(crate) fn remains_of(&self, piece: &Piece) -> RemovedRecording {
        let start = self.removed_segments(piece).start;
        RemovedRecording {
            id: Some(piece.recording.id),
            stamp: Stamp::of(&piece.recording),
            publication: if piece.is_pinned { self.id } else { piece.name },
            rank: piece.rank,
            is_marked: piece.is_marked,
            is_pinned: piece.is_pinned,
            session_id: piece.recording.session_id,
            positions: start..piece.end,
            producer: self.producer.map(|producer| (producer.key, producer.after)),
            has_times: piece.has_times(),
            ended: piece.ended(),
            mark: self
                .mark
                .as_ref()
                .filter(|mark| piece.is_marked && mark.rank == piece.rank)
                .map(PublicationMark::remains),
        }
    }
}
