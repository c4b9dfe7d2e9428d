//! Which of a publication's bytes enough Archives have recorded, and which they never will.

use aconn_base::ids::Position;
use std::ops::Range;

/// What can be expected of an Archive's latest recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum RecorderStatus {
    /// A flush waits for it.
    Recording,
    /// The Archive may be recording unseen, but is not waited for while there are enough others.
    Unknown,
    Stopped,
}

/// What one Archive is known to hold.
#[derive(Clone, Debug)]
pub(super) struct Holding {
    /// A range for each of the Archive's recordings of the publication, the latest last.
    pub ranges: Vec<Range<Position>>,
    pub state: RecorderStatus,
}

#[derive(Debug, PartialEq)]
pub(super) enum Coverage {
    RecordedTo(Position),
    LostTo(Position),
    Undecided,
}

impl Holding {
    /// How far it holds every byte from `position` on, if it holds that one.
    fn reach(&self, position: Position) -> Option<Position> {
        self.ranges.iter().filter(|range| range.contains(&position)).map(|range| range.end).max()
    }

    fn may_yet_hold(&self, position: Position) -> bool {
        self.state != RecorderStatus::Stopped && self.ranges.last().is_some_and(|latest| latest.start <= position)
    }
}

/// What becomes of the bytes from `position` on, if `needed` Archives must hold each.
pub(super) fn judge<'a>(
    holdings: impl Iterator<Item = &'a Holding> + Clone,
    needed: usize,
    position: Position,
) -> Coverage {
    let reaches = holdings.clone().filter_map(|holding| holding.reach(position));
    let is_reached_by_enough = |end: &Position| reaches.clone().filter(|reach| reach >= end).count() >= needed;
    if let Some(end) = reaches.clone().filter(is_reached_by_enough).max() {
        let awaited = holdings.filter(|holding| holding.state == RecorderStatus::Recording);
        let end = awaited.filter_map(|holding| holding.ranges.last()).fold(end, |end, latest| end.min(latest.end));
        return if end > position { Coverage::RecordedTo(end) } else { Coverage::Undecided };
    }
    let is_hope = |holding: &&Holding| holding.reach(position).is_some() || holding.may_yet_hold(position);
    if holdings.clone().filter(is_hope).count() >= needed {
        return Coverage::Undecided;
    }
    let starts = holdings.flat_map(|holding| &holding.ranges).map(|range| range.start);
    Coverage::LostTo(starts.filter(|&start| start > position).min().unwrap_or(Position::MAX))
}

#[cfg(test)]
mod tests {
    use super::{Coverage::*, RecorderStatus::*, *};

    fn of(ranges: &[(i64, i64)], state: RecorderStatus) -> Holding {
        Holding { ranges: ranges.iter().map(|&(start, end)| Position(start)..Position(end)).collect(), state }
    }

    #[test]
    fn each_archive_that_is_recording_is_waited_for() {
        let both = [of(&[(0, 90)], Recording), of(&[(0, 40)], Recording)];
        assert_eq!([0, 40].map(|at| judge(both.iter(), 1, Position(at))), [RecordedTo(Position(40)), Undecided]);
        let one = [of(&[(0, 90)], Recording), of(&[(0, 40)], Unknown)];
        assert_eq!([1, 2].map(|needed| judge(one.iter(), needed, Position(40))), [RecordedTo(Position(90)), Undecided]);
    }

    #[test]
    fn bytes_that_too_few_can_hold_are_lost_up_to_the_next_recording() {
        let returned = [of(&[(0, 90)], Recording), of(&[(0, 40), (60, 80)], Recording)];
        assert_eq!(
            [0, 40, 60].map(|at| judge(returned.iter(), 2, Position(at))),
            [RecordedTo(Position(40)), LostTo(Position(60)), RecordedTo(Position(80))]
        );
        assert_eq!(judge(returned.iter(), 1, Position(40)), RecordedTo(Position(80)));
        let gone = [of(&[(0, 90)], Recording), of(&[(0, 40)], Stopped)];
        assert_eq!(judge(gone.iter(), 2, Position(40)), LostTo(Position::MAX));
    }
}
