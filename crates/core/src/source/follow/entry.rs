//! One recording: what a source is due to deliver of it, and what the Archive still holds.

use super::published::Published;
use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId, StreamId};
use aconn_protocol::{Client, Recording};
use std::ops::Range;

/// What has been done to a recording since it was first seen, other than removing its first segments.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Damage {
    None,
    /// It was truncated to `at`, having reached `end`.
    Cut {
        at: Position,
        end: Position,
    },
    /// The same, and then extended: other bytes now lie beyond `at`.
    CutAndExtended {
        at: Position,
        end: Position,
    },
    /// It was truncated and extended between two looks, so nobody knows where.
    Rewritten,
    /// It is gone. If it was active when last seen, it may have held more than is known.
    Purged {
        was_active: bool,
    },
    /// The Archive lists it as active, but is not recording it. It replays none of it, and cannot say how long it is.
    /// It `never_began` if the Archive failed between listing it and recording its first byte.
    Abandoned {
        never_began: bool,
    },
}

/// A recording that has no position and is then described as active may just have been extended, but not this often.
const LOOKS_TO_PROVE_ABANDONED: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Freshness {
    Fresh,
    /// It should be described again.
    Stale,
    Asked,
    /// It is active, and how far it has got is not known yet.
    Unmeasured,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(super) enum Cause {
    #[error("its first segments were purged or detached")]
    SegmentsRemoved,
    #[error("it was truncated")]
    Truncated,
    #[error("it was purged")]
    Purged,
    #[error("it was purged, and may have gone on further")]
    PurgedWhileActive,
    #[error(
        "it lists it as active, but is not recording it, and replays none of it. Restart the Archive, which then \
         finds what it holds"
    )]
    Abandoned,
    #[error("the Archive lists it as active, but never began to record it. Its error log says why")]
    NeverBegan,
    #[error("its segment file is missing")]
    SegmentLost,
    #[error("it was truncated and then extended, so those positions now hold other messages")]
    Rewritten,
    #[error("no Archive was recording then")]
    Unrecorded,
    /// As for a single Archive, this is no loss.
    #[error("it was published before any recording began")]
    BeforeRecording,
}

/// Why a lane cannot go on from where it is.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Obstacle {
    pub cause: Cause,
    pub missing: Range<Position>,
    /// Where reading can go on, with `skipMissing`. It is a frame's start.
    pub resume_at: Position,
}

impl Obstacle {
    /// The value of its GAP.
    pub fn bytes(&self) -> i64 {
        let is_unknown =
            matches!(self.cause, Cause::Rewritten | Cause::PurgedWhileActive | Cause::Abandoned | Cause::NeverBegan);
        if is_unknown { -1 } else { self.missing.end - self.missing.start }
    }
}

/// Whether the end of what is due can move.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Extent {
    Growing,
    /// An ARCHIVE source reads what there was when it was created.
    Fixed,
}

/// What several Archives hold between them of one publication.
#[derive(Default)]
pub(super) struct MergedRecordings {
    /// In order, with those that meet joined. An Archive that is silent counts as it was last seen.
    pub held: Vec<Range<Position>>,
    /// What every Archive has answered without.
    pub holes: Vec<(Range<Position>, Cause)>,
    /// When the last of its recordings began.
    pub latest_start: EpochMillis,
    /// An Archive that answers is recording it.
    pub is_being_recorded: bool,
    /// Every Archive has answered since its publisher was seen to end.
    pub is_final: bool,
}

pub(super) struct Entry {
    /// As it was last described.
    pub recording: Recording,
    pub due: Range<Position>,
    /// How far the Archive last said that it goes, and how far it said the time before.
    pub recorded: Position,
    pub recorded_before: Position,
    pub extent: Extent,
    pub freshness: Freshness,
    /// How often it has been seen to be extended.
    pub extensions: u32,
    pub published: Published,
    /// The source began after it.
    pub is_passed: bool,
    /// Only if it stands for the recordings of several Archives.
    pub merged: Option<MergedRecordings>,
    damage: Damage,
    lost_segment: Option<Range<Position>>,
    /// How many times running the Archive has had no position for it.
    failed_looks: u32,
}

impl Entry {
    /// `start` is where it is due from.
    pub fn new(recording: Recording, start: Position) -> Self {
        let recorded = recording.stop_position.unwrap_or(recording.start_position);
        Self {
            due: start..recorded,
            recorded,
            recorded_before: recorded,
            extent: Extent::Growing,
            freshness: if recording.is_active() { Freshness::Unmeasured } else { Freshness::Fresh },
            extensions: 0,
            published: Published::Unknown,
            is_passed: false,
            merged: None,
            damage: Damage::None,
            lost_segment: None,
            failed_looks: 0,
            recording,
        }
    }

    /// Stands for a checkpoint's recording that has been purged.
    pub fn purged(id: RecordingId, stream_id: StreamId, position: Position) -> Self {
        let recording = Recording {
            id,
            stream_id,
            start_position: position,
            stop_position: Some(position),
            ..Recording::default()
        };
        Self { damage: Damage::Purged { was_active: true }, ..Self::new(recording, position) }
    }

    /// Whether it is gone, or as good as gone.
    pub fn is_purged(&self) -> bool {
        matches!(self.damage, Damage::Purged { .. } | Damage::Abandoned { .. })
    }

    pub fn is_abandoned(&self) -> bool {
        matches!(self.damage, Damage::Abandoned { .. })
    }

    pub fn never_began(&self) -> bool {
        self.damage == Damage::Abandoned { never_began: true }
    }

    /// Its stop time is one that it will not have once the Archive has been restarted. So a token which has gone past
    /// it then reads it again, as after an extension.
    pub fn abandon(&mut self, never_began: bool) {
        (self.damage, self.freshness) = (Damage::Abandoned { never_began }, Freshness::Fresh);
        self.recording.stop_time = Some(self.recording.start_time);
    }

    /// The Archive has no position for it, so it has stopped unless its description says otherwise.
    pub fn miss_position(&mut self) {
        (self.freshness, self.failed_looks) = (Freshness::Stale, self.failed_looks + 1);
    }

    pub fn is_active(&self) -> bool {
        self.recording.is_active() && !self.is_purged()
    }

    /// Whether it is known to be active. One that only a silent Archive was recording may be.
    pub fn is_being_recorded(&self) -> bool {
        self.is_active() && self.merged.as_ref().is_none_or(|merged| merged.is_being_recorded)
    }

    /// Whether more will become due.
    pub fn is_growing(&self) -> bool {
        self.is_active() && self.extent == Extent::Growing
    }

    /// Whether its description is being asked for again.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self.freshness, Freshness::Stale | Freshness::Asked)
    }

    pub fn is_unmeasured(&self) -> bool {
        self.freshness == Freshness::Unmeasured
    }

    pub fn latest_start(&self) -> EpochMillis {
        self.merged.as_ref().map_or(EpochMillis::MIN, |merged| merged.latest_start).max(self.recording.start_time)
    }

    pub fn needs_position(&self) -> bool {
        self.is_growing() || (self.is_active() && self.freshness == Freshness::Unmeasured)
    }

    /// Takes a new description. None means that the Archive no longer has it.
    pub fn describe(&mut self, found: Option<Recording>) {
        if self.freshness == Freshness::Asked {
            self.freshness = Freshness::Fresh;
        }
        // An Archive that has come back with another catalogue may have given the id to another recording.
        let Some(found) = found.filter(|found| found.start_time == self.recording.start_time && !self.is_purged())
        else {
            if !self.is_purged() {
                self.damage = Damage::Purged { was_active: self.is_growing() };
            }
            self.freshness = Freshness::Fresh;
            return;
        };
        let known = std::mem::replace(&mut self.recording, found);
        // Truncating leaves the stop time as it was.
        let is_extended = known.session_id != self.recording.session_id
            || (!known.is_active() && known.stop_time != self.recording.stop_time)
            || known.stop_position.zip(self.recording.stop_position).is_some_and(|(before, now)| now > before);
        if is_extended {
            self.extensions += 1;
            self.published = Published::Unknown;
            if let Damage::Cut { at, end } = self.damage {
                self.damage = Damage::CutAndExtended { at, end };
            }
        }
        match self.recording.stop_position {
            Some(stop) if stop < self.recorded && !is_extended => {
                self.cut_at(stop);
                self.measure(stop);
            }
            Some(stop) => self.measure(stop),
            None if self.failed_looks >= LOOKS_TO_PROVE_ABANDONED => {
                // An Archive writes a stop time for each that it has recorded, even if it has lost the position.
                self.abandon(self.recording.stop_time.is_none() && self.due.is_empty())
            }
            None if is_extended => self.freshness = Freshness::Unmeasured,
            None => {}
        }
    }

    /// Takes what several Archives now show between them. It has stopped if it has a `stop_time`.
    pub fn merge(&mut self, session_id: SessionId, recorded: Position, stop_time: Option<EpochMillis>) {
        let is_of_other_session = std::mem::replace(&mut self.recording.session_id, session_id) != session_id;
        let has_gone_on = !self.is_active() && (stop_time.is_none() || recorded > self.recorded);
        if is_of_other_session || has_gone_on {
            (self.extensions, self.published) = (self.extensions + 1, Published::Unknown);
        }
        if self.is_active() || has_gone_on {
            (self.recording.stop_time, self.recording.stop_position) = (stop_time, stop_time.map(|_| recorded));
        }
        self.measure(recorded);
    }

    pub fn watch_publisher(&mut self, client: &Client) {
        if let (Published::Unknown, true) = (&self.published, self.is_growing()) {
            self.published = Published::find(client, &self.recording);
        }
        self.published.update(client);
    }

    /// Takes the position up to which the Archive now holds it.
    pub fn measure(&mut self, recorded: Position) {
        if recorded < self.recorded {
            self.mark_rewritten();
        }
        let is_first = self.freshness == Freshness::Unmeasured;
        self.recorded_before = if is_first { recorded } else { self.recorded.min(recorded) };
        (self.recorded, self.failed_looks) = (recorded, 0);
        if self.extent == Extent::Growing {
            self.due.end = self.due.end.max(recorded);
        }
        if is_first {
            self.freshness = Freshness::Fresh;
        }
    }

    /// What lies beyond `position` from now on is not what lay there before.
    pub fn cut_at(&mut self, position: Position) {
        self.recorded = position;
        self.damage = match self.damage {
            Damage::None => Damage::Cut { at: position, end: self.due.end },
            Damage::Cut { at, end } => Damage::Cut { at: at.min(position), end },
            Damage::CutAndExtended { at, end } if position <= at => Damage::Cut { at: position, end },
            Damage::CutAndExtended { .. } => Damage::Rewritten,
            Damage::Rewritten | Damage::Purged { .. } | Damage::Abandoned { .. } => self.damage,
        };
    }

    pub fn mark_rewritten(&mut self) {
        if !self.is_purged() {
            self.damage = Damage::Rewritten;
        }
    }

    /// The Archive has found no file for the segment that begins at `start`.
    pub fn lose_segment(&mut self, start: Position) {
        self.lost_segment = Some(start..start + i64::from(self.recording.segment_length));
    }

    /// What a replay can give of what it was first seen to hold. A segment that is lost splits that.
    pub fn held(&self) -> impl Iterator<Item = Range<Position>> + use<> {
        let (start, end) = match self.damage {
            Damage::None => (self.recording.start_position, self.recorded),
            Damage::Cut { at, .. } | Damage::CutAndExtended { at, .. } => (self.recording.start_position, at),
            Damage::Rewritten | Damage::Purged { .. } | Damage::Abandoned { .. } => (Position::ZERO, Position::ZERO),
        };
        let lost = self.lost_segment.clone().unwrap_or(end..end);
        [start..lost.start.min(end), lost.end.max(start)..end].into_iter().filter(|range| !range.is_empty())
    }

    /// How far all that follows `position` has been recorded.
    pub fn recorded_after(&self, position: Position) -> Position {
        let Some(merged) = &self.merged else { return self.recorded };
        merged.held.iter().find(|range| range.contains(&position)).map_or(position, |range| range.end)
    }

    /// Whether a replay that reaches `boundary` can begin at the earlier `position`.
    pub fn holds_from(&self, position: Position, boundary: Position) -> bool {
        let is_lost = self.lost_segment.as_ref().is_some_and(|lost| position < lost.end && lost.start <= boundary);
        position >= self.recording.start_position && !is_lost
    }

    /// How far a replay from `position` can go. None if it can follow the recording as that grows.
    pub fn replay_limit(&self, position: Position) -> Option<Position> {
        let cut = match self.damage {
            Damage::Cut { at, .. } | Damage::CutAndExtended { at, .. } => Some(at),
            _ => None,
        };
        let lost = self.lost_segment.as_ref().map(|lost| lost.start).filter(|&start| start > position);
        [(!self.is_growing()).then_some(self.due.end), cut, lost].into_iter().flatten().min()
    }

    /// `reached` is past the last frame that was read, and `boundary` past the last whole message.
    pub fn obstacle(&self, reached: Position, boundary: Position) -> Option<Obstacle> {
        let is_unread = reached < self.due.end;
        let is_end_in_doubt = match self.damage {
            Damage::Purged { was_active } => was_active,
            Damage::Abandoned { .. } => true,
            // A checkpoint beyond the end hides all that has been recorded in the place of what it had read.
            Damage::Rewritten => reached > self.due.end,
            _ => false,
        };
        if !is_unread && self.extent == Extent::Fixed && !is_end_in_doubt {
            return None;
        }
        let obstacle =
            |cause, end: Position, resume_at| Some(Obstacle { cause, missing: boundary..end.max(boundary), resume_at });
        let (start, end) = (self.recording.start_position, self.due.end);
        let cut = match self.damage {
            Damage::Cut { at, .. } | Damage::CutAndExtended { at, .. } => at,
            _ => Position::MAX,
        };
        let may_have_more = |was_active| was_active && self.published.end().is_none_or(|end| end > reached);
        match self.damage {
            Damage::Purged { was_active } if may_have_more(was_active) => {
                obstacle(Cause::PurgedWhileActive, end, end.max(boundary))
            }
            Damage::Purged { .. } if is_unread => obstacle(Cause::Purged, end, end),
            Damage::Abandoned { never_began: true } if reached == end => obstacle(Cause::NeverBegan, end, end),
            Damage::Abandoned { .. } if is_unread || may_have_more(true) => {
                obstacle(Cause::Abandoned, end, end.max(boundary))
            }
            Damage::Purged { .. } | Damage::Abandoned { .. } => None,
            Damage::Rewritten => obstacle(Cause::Rewritten, end, self.next_sure_frame(boundary)),
            Damage::Cut { at, end } | Damage::CutAndExtended { at, end } if (at..end).contains(&reached) => {
                obstacle(Cause::Truncated, end, at)
            }
            Damage::CutAndExtended { at, .. } if reached >= at => {
                Some(Obstacle { cause: Cause::Rewritten, missing: at..boundary.max(at), resume_at: at })
            }
            _ if self.merged.is_some() => {
                let mut holes = self.merged.iter().flat_map(|merged| &merged.holes);
                let (hole, cause) =
                    holes.find(|(hole, _)| is_unread && reached >= hole.start && boundary < hole.end)?;
                // A source can only have got this far by a recording that has gone since.
                let is_purged = *cause == Cause::BeforeRecording && boundary > self.recording.published_from();
                obstacle(if is_purged { Cause::Purged } else { *cause }, hole.end.min(end), hole.end.min(end))
            }
            _ if is_unread && boundary < start => obstacle(Cause::SegmentsRemoved, start.min(end), start.min(end)),
            _ => {
                let lost = self
                    .lost_segment
                    .as_ref()
                    .filter(|lost| is_unread && reached >= lost.start && boundary < lost.end)?;
                obstacle(Cause::SegmentLost, lost.end.min(end).min(cut), lost.end.min(end).min(cut))
            }
        }
    }

    /// The first position from `position` on at which a frame must begin, whatever the recording holds.
    fn next_sure_frame(&self, position: Position) -> Position {
        let Recording { start_position, term_length, .. } = self.recording;
        let next_term = position.round_up(term_length.into());
        if position <= start_position { start_position } else { next_term.min(self.recorded) }
    }

    /// The source goes on from `obstacle.resume_at`.
    pub fn skip(&mut self, obstacle: &Obstacle) {
        match obstacle.cause {
            _ if self.merged.is_some() && self.damage == Damage::None => {}
            Cause::SegmentsRemoved | Cause::SegmentLost | Cause::Unrecorded | Cause::BeforeRecording => {}
            Cause::Purged | Cause::PurgedWhileActive | Cause::Abandoned | Cause::NeverBegan => {
                self.damage = Damage::Purged { was_active: false }
            }
            Cause::Truncated | Cause::Rewritten => {
                self.damage = Damage::None;
                self.due.end = match self.extent {
                    Extent::Growing => self.recorded,
                    // It was rewritten before this source was created, so the rest of it is due.
                    Extent::Fixed if obstacle.cause == Cause::Rewritten && self.extensions == 0 => {
                        self.due.end.min(self.recorded).max(obstacle.resume_at)
                    }
                    Extent::Fixed => obstacle.resume_at,
                };
            }
        }
        // What its publisher wrote beyond here has just been reported.
        if !self.is_active() && obstacle.resume_at >= self.due.end {
            self.published = Published::Unknown;
        }
    }
}
