//! One recording as a source has watched it: how fresh its description is, and what has been done to it that no
//! description shows.

use aconn_base::ids::Position;
use aconn_protocol::Recording;
use aconn_protocol::archive::Supplier;
use std::ops::Range;

/// A recording that has no position and is then described as active may just have been extended, but not this often.
const LOOKS_TO_PROVE_ABANDONED: u32 = 3;

/// How far a host has read a publication.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Positions {
    /// Just past the last frame read.
    pub reached: Position,
    /// Just past the last whole message.
    pub boundary: Position,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Damage {
    None,
    /// It was truncated to `at`, having reached `end`.
    Cut {
        at: Position,
        end: Position,
    },
    /// The same, and then another session extended it: other bytes now lie beyond `at`.
    CutAndExtended {
        at: Position,
        end: Position,
    },
    /// It was truncated and extended between two looks, so nobody knows where.
    Rewritten,
    /// The Archive lists it as active, but is not recording it. It replays none of it, and cannot say how long it is.
    Abandoned,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Freshness {
    Fresh,
    /// It should be described again.
    Stale,
    Asked,
    /// It is active, and how far it has got is not known yet.
    Unmeasured,
}

/// Why a recording that is listed cannot give some of its positions.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Defect {
    #[error("it was truncated")]
    Truncated,
    #[error("it was truncated and then extended, so those positions now hold other messages")]
    Rewritten,
    #[error("its segment file is missing")]
    SegmentLost,
    #[error(
        "it lists it as active, but is not recording it, and replays none of it. Restart the Archive, which then \
         finds what it holds"
    )]
    Abandoned,
    #[error("the Archive lists it as active, but never began to record it. Its error log says why")]
    NeverBegan,
}

pub struct Entry {
    pub archive: usize,
    /// As it was last described.
    pub recording: Recording,
    /// How far the Archive last said that it goes, and how far it said the time before.
    pub recorded: Position,
    pub recorded_before: Position,
    pub freshness: Freshness,
    /// It stopped while the source had no session with its Archive, and so perhaps because the Archive did.
    pub has_stopped_unseen: bool,
    damage: Damage,
    lost_segment: Option<Range<Position>>,
    /// How many times running the Archive has had no position for it.
    failed_looks: u32,
}

impl Entry {
    pub fn new(archive: usize, recording: Recording) -> Self {
        let recorded = recording.stop_position.unwrap_or(recording.start_position);
        Self {
            archive,
            recorded,
            recorded_before: recorded,
            freshness: if recording.is_active() { Freshness::Unmeasured } else { Freshness::Fresh },
            has_stopped_unseen: false,
            damage: Damage::None,
            lost_segment: None,
            failed_looks: 0,
            recording,
        }
    }

    pub fn supplier(&self) -> Supplier {
        Supplier { archive: self.archive, recording_id: self.recording.id }
    }

    pub fn is_abandoned(&self) -> bool {
        self.damage == Damage::Abandoned
    }

    pub fn is_rewritten(&self) -> bool {
        matches!(self.damage, Damage::CutAndExtended { .. } | Damage::Rewritten)
    }

    pub fn is_active(&self) -> bool {
        self.recording.is_active() && !self.is_abandoned()
    }

    /// Has it described in a round that begins from now on.
    pub fn doubt(&mut self) {
        if self.freshness != Freshness::Unmeasured {
            self.freshness = Freshness::Stale;
        }
    }

    /// The Archive has no position for it, so it has stopped unless its description says otherwise.
    pub fn miss_position(&mut self) {
        (self.freshness, self.failed_looks) = (Freshness::Stale, self.failed_looks + 1);
    }

    /// Takes a new description of the same recording. True if that shows that it has been extended.
    pub fn describe(&mut self, found: Recording) -> bool {
        let was_asked = self.freshness == Freshness::Asked;
        if was_asked || (self.freshness == Freshness::Unmeasured && !found.is_active()) {
            self.freshness = Freshness::Fresh;
        }
        let known = std::mem::replace(&mut self.recording, found);
        let is_of_other_session = known.session_id != self.recording.session_id;
        // Truncating leaves the stop time as it was.
        let is_extended = is_of_other_session
            || (!known.is_active() && known.stop_time != self.recording.stop_time)
            || known.stop_position.zip(self.recording.stop_position).is_some_and(|(before, now)| now > before);
        self.damage = match self.damage {
            Damage::Cut { at, end } if is_of_other_session => Damage::CutAndExtended { at, end },
            // A copy that is brought up to date gets the same bytes again.
            Damage::Cut { .. } if is_extended => Damage::None,
            Damage::Abandoned if !self.recording.is_active() => Damage::None,
            damage => damage,
        };
        match self.recording.stop_position {
            Some(stop) if stop < self.recorded && !is_of_other_session => {
                self.cut_at(stop);
                self.measure(stop);
            }
            Some(stop) => self.measure(stop),
            None if self.failed_looks >= LOOKS_TO_PROVE_ABANDONED => {
                (self.damage, self.freshness) = (Damage::Abandoned, Freshness::Fresh);
            }
            None if is_extended || was_asked => self.freshness = Freshness::Unmeasured,
            None => {}
        }
        is_extended
    }

    /// Takes the position up to which the Archive now holds it.
    pub fn measure(&mut self, recorded: Position) {
        if recorded < self.recorded {
            self.mark_rewritten();
        }
        let is_first = self.freshness == Freshness::Unmeasured;
        self.recorded_before = if is_first { recorded } else { self.recorded.min(recorded) };
        (self.recorded, self.failed_looks) = (recorded, 0);
        if is_first {
            self.freshness = Freshness::Fresh;
        }
    }

    /// What another session records beyond `position` from now on is not what lay there before.
    pub fn cut_at(&mut self, position: Position) {
        let end = std::mem::replace(&mut self.recorded, position);
        self.damage = match self.damage {
            Damage::None => Damage::Cut { at: position, end },
            Damage::Cut { at, end } => Damage::Cut { at: at.min(position), end },
            Damage::CutAndExtended { at, end } if position <= at => Damage::Cut { at: position, end },
            Damage::CutAndExtended { .. } => Damage::Rewritten,
            Damage::Rewritten | Damage::Abandoned => self.damage,
        };
    }

    pub fn mark_rewritten(&mut self) {
        if !self.is_abandoned() {
            self.damage = Damage::Rewritten;
        }
    }

    /// The source has reported what was cut off or rewritten, and takes the recording as it now is.
    pub fn accept(&mut self) {
        if !self.is_abandoned() {
            self.damage = Damage::None;
        }
    }

    /// The Archive has found no file for the segment that begins at `start`.
    pub fn lose_segment(&mut self, start: Position) {
        self.lost_segment = Some(start..start + i64::from(self.recording.segment_length));
    }

    /// Where it has been seen to be truncated.
    pub fn cut(&self) -> Option<Position> {
        if let Damage::Cut { at, .. } | Damage::CutAndExtended { at, .. } = self.damage { Some(at) } else { None }
    }

    /// What a replay can give of what it was first seen to hold, if that reaches `end`. A lost segment splits it.
    fn intact_until(&self, end: Position) -> impl Iterator<Item = Range<Position>> + use<> {
        let start = self.recording.start_position;
        let end = if self.damage == Damage::None { end } else { self.cut().unwrap_or(start) };
        let lost = self.lost_segment.clone().unwrap_or(end..end);
        [start..lost.start.min(end), lost.end.max(start)..end].into_iter().filter(|range| !range.is_empty())
    }

    pub fn held(&self) -> impl Iterator<Item = Range<Position>> + use<> {
        self.intact_until(self.recorded)
    }

    /// What it holds, and what it will if it goes on being recorded.
    pub fn held_or_coming(&self) -> impl Iterator<Item = Range<Position>> + use<> {
        self.intact_until(if self.is_active() { Position::MAX } else { self.recorded })
    }

    /// Whether a replay that reaches `boundary` can begin at the earlier `position`.
    pub fn holds_from(&self, position: Position, boundary: Position) -> bool {
        let is_lost = self.lost_segment.as_ref().is_some_and(|lost| position < lost.end && lost.start <= boundary);
        position >= self.recording.start_position && !is_lost
    }

    /// Whether a replay from `start` gives what follows `reached`, now or as soon as it is recorded.
    pub fn goes_on(&self, start: Position, reached: Position) -> bool {
        reached <= self.recorded && self.held_or_coming().any(|range| range.start <= start && reached < range.end)
    }

    /// How far a replay from `position` can go. None if it can follow the recording as that grows.
    pub fn replay_limit(&self, position: Position) -> Option<Position> {
        let lost = self.lost_segment.as_ref().map(|lost| lost.start).filter(|&start| start > position);
        [(!self.is_active()).then_some(self.recorded), self.cut(), lost].into_iter().flatten().min()
    }

    /// Why it cannot give what follows `at`, up to where, and the start of a frame from which it can be read again.
    pub fn defect(&self, Positions { reached, boundary }: Positions) -> Option<(Defect, Position, Position)> {
        let Recording { start_position, term_length, stop_time, .. } = self.recording;
        match self.damage {
            _ if reached < start_position => None,
            // An Archive writes a stop time for each that it has recorded, even if it has lost the position.
            Damage::Abandoned if stop_time.is_none() && reached == start_position && reached == self.recorded => {
                Some((Defect::NeverBegan, reached, reached))
            }
            Damage::Abandoned => Some((Defect::Abandoned, self.recorded, self.recorded.max(boundary))),
            // Whatever a recording holds, a frame begins each term.
            Damage::Rewritten => {
                let next_term = boundary.round_up(term_length.into()).min(self.recorded);
                Some((
                    Defect::Rewritten,
                    self.recorded,
                    if boundary <= start_position { start_position } else { next_term },
                ))
            }
            Damage::CutAndExtended { at, end } if (at..end).contains(&reached) => Some((Defect::Truncated, end, at)),
            Damage::CutAndExtended { at, .. } if reached >= at => Some((Defect::Rewritten, boundary, at)),
            _ => {
                let lost = self.lost_segment.as_ref().filter(|lost| reached >= lost.start && boundary < lost.end)?;
                let end = lost.end.min(self.cut().unwrap_or(self.recorded));
                (reached < end).then_some((Defect::SegmentLost, end, end))
            }
        }
    }
}
