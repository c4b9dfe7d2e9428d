//! One recording, and what it shows of its publication.

use super::scope::Listed;
use crate::identity::{PublicationId, Rank};
use crate::mark::PublicationMark;
use aconn_base::config::Channel;
use aconn_base::ids::Position;
use aconn_protocol::Recording;
use aconn_protocol::archive::ValueMark;
use std::ops::Range;

/// Two recordings that one Archive makes of one publication from its first byte begin within this time.
const SAME_START_MILLIS: i64 = 500;

/// One recording of a publication.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The Archive's place in the set.
    pub archive: usize,
    pub recording: Recording,
    pub end: Position,
    /// Where it began, if its first segments have been removed since.
    pub(crate) original_start: Position,
    pub(crate) published_from: Position,
    /// The id and rank that its publication has if it is known by this recording alone.
    pub(crate) name: PublicationId,
    pub(crate) rank: Rank,
    pub(crate) is_marked: bool,
    pub(crate) is_pinned: bool,
    /// It has another session than it was made for, so it has been extended.
    pub(crate) has_other_session: bool,
}

impl Piece {
    pub(super) fn new(
        archive: usize,
        Listed { recording, end }: Listed,
        channel: &Channel,
        mark: Option<&PublicationMark>,
        is_scope_pinned: bool,
    ) -> Self {
        let session_id = channel.session_id().unwrap_or(recording.session_id);
        let drawn =
            PublicationId::drawn(recording.initial_term_id, recording.term_length, session_id, recording.start_time);
        let rank = mark.map_or(Rank::new(recording.start_time.0), |mark| mark.rank);
        // A driver draws from all 32 bits.
        let is_pinned = i16::try_from(recording.initial_term_id.0).is_ok()
            || channel.get("init-term-id").is_some()
            || (is_scope_pinned && mark.is_none());
        let run = mark.map_or(rank.number(), |mark| mark.nonce.into());
        let published_from = recording.published_from(channel);
        Self {
            archive,
            end: end.max(recording.start_position),
            original_start: recording.original_start_after(published_from),
            published_from,
            name: if is_pinned { drawn.pinned(run) } else { drawn },
            rank,
            is_marked: mark.is_some(),
            is_pinned,
            has_other_session: session_id != recording.session_id,
            recording,
        }
    }

    pub fn positions(&self) -> Range<Position> {
        self.recording.start_position..self.end
    }

    /// Whether one may have been made from the other, which is of the same publication. A replica keeps its start time.
    pub(crate) fn may_be_replica_of(&self, other: &Self) -> bool {
        self.archive != other.archive && self.recording.start_time == other.recording.start_time
    }

    /// With all that it has yet to record, if it is active.
    pub(crate) fn reach(&self) -> Range<Position> {
        self.recording.start_position..if self.recording.is_active() { Position::MAX } else { self.end }
    }

    pub(super) fn has_times(&self) -> bool {
        ValueMark::of_recording(&self.recording) == Some(ValueMark::Times)
    }

    /// A time before which all of it was recorded. Its rank is by its publisher's clock, which its stop time is not.
    pub(crate) fn ended(&self) -> Option<Rank> {
        let Recording { start_time, stop_time, .. } = self.recording;
        let stop = Rank::new(stop_time?.0);
        Some(stop.max(self.rank.plus(stop.number() - Rank::new(start_time.0).number())).plus(1))
    }

    /// For pinned ids and no mark: whether this, which began no sooner, records the same run as `earlier`. In doubt it
    /// does not, since to repeat messages is better than to skip them.
    pub(super) fn continues(&self, earlier: &Self) -> bool {
        let is_concurrent = earlier.recording.stop_time.is_none_or(|stop| self.recording.start_time < stop);
        // A copy stops only when it has been copied, so seems to overlap the runs that came after its own.
        let is_rerun = self.archive == earlier.archive
            && !earlier.recording.is_active()
            && self.original_start == self.published_from
            && self.rank > earlier.rank.plus(SAME_START_MILLIS);
        let joined_late = self.archive != earlier.archive && self.original_start > self.published_from;
        let follows_on = self.original_start >= earlier.end && self.original_start > self.published_from;
        (is_concurrent && !is_rerun) || joined_late || follows_on
    }
}
