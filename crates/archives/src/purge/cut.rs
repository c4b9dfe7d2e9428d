//! What can be removed of a recording, and how much must be to meet a limit on size.

use super::timeline::{Timeline, timelines};
use crate::holdings::Listed;
use aconn_base::ids::{EpochMillis, Position, RecordingId};
use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

/// The greater removes more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cut {
    /// Holds the start of a segment.
    Before(Position),
    Whole,
}

impl Cut {
    pub fn new_start(self) -> Option<Position> {
        if let Self::Before(position) = self { Some(position) } else { None }
    }
}

/// A recording's segments are counted from the start of its first term.
pub struct Segments {
    pub base: Position,
    pub length: i64,
    /// The start of the last that holds anything, which only goes with the whole recording.
    pub last: Position,
}

impl Segments {
    pub fn of(Listed { recording, end }: &Listed) -> Self {
        let (start, length) = (recording.start_position, i64::from(recording.segment_length).max(1));
        let base = start.round_down(recording.term_length.into());
        Self { base, length, last: base + (*end - 1 - base).max(0) / length * length }
    }

    pub fn starts_before_last(&self) -> impl Iterator<Item = Position> + use<> {
        (self.base.0..self.last.0).step_by(self.length as usize).map(Position)
    }

    /// The most that can go if all from `position` on is kept.
    pub fn cut_before(&self, position: Position) -> Option<Cut> {
        let start = self.base + (position.min(self.last) - self.base) / self.length * self.length;
        (start > self.base).then_some(Cut::Before(start))
    }
}

/// The next larger cut than `cut`, and the position up to which it removes.
fn next_cut(listed: &Listed, cut: Option<Cut>) -> Option<(Cut, Position)> {
    let segments = Segments::of(listed);
    let position = cut.map_or(Some(segments.base), Cut::new_start)? + segments.length;
    if position > segments.last {
        return (!listed.recording.is_active()).then_some((Cut::Whole, listed.end));
    }
    Some((Cut::Before(position), position))
}

/// The most that some recordings may take together.
pub struct SizeLimit<'a> {
    recordings: &'a [&'a Listed],
    size: i64,
    now: EpochMillis,
    /// They are worked out only if something is over the limit.
    timelines: OnceCell<BTreeMap<RecordingId, Timeline>>,
}

impl<'a> SizeLimit<'a> {
    pub fn new(recordings: &'a [&'a Listed], size: i64, now: EpochMillis) -> Self {
        Self { recordings, size, now, timelines: OnceCell::new() }
    }

    /// Raises `wanted`, oldest segment first, until what `allowed` leaves of the recordings is within the limit.
    pub fn raise(&self, allowed: &[Option<Cut>], wanted: &mut [Option<Cut>]) {
        let Self { recordings, size, now, .. } = *self;
        let left = |index: usize, cut: Option<Cut>| match cut.min(allowed[index]) {
            None => recordings[index].bytes(),
            Some(Cut::Before(position)) => recordings[index].end - position,
            Some(Cut::Whole) => 0,
        };
        let mut total: i64 = wanted.iter().enumerate().map(|(index, &cut)| left(index, cut)).sum();
        if total <= size {
            return;
        }
        let timelines =
            self.timelines.get_or_init(|| timelines(&Vec::from_iter(recordings.iter().copied().cloned()), now));
        let next = |index: usize, cut| {
            let (cut, position) = next_cut(recordings[index], cut)?;
            Some(Reverse((timelines.get(&recordings[index].recording.id)?.age_at(position), index, cut)))
        };
        let mut oldest = BinaryHeap::from_iter(wanted.iter().enumerate().filter_map(|(index, &cut)| next(index, cut)));
        while let Some(Reverse((_, index, cut))) = oldest.pop().filter(|_| total > size) {
            total -= left(index, wanted[index]) - left(index, Some(cut));
            wanted[index] = Some(cut);
            oldest.extend(next(index, Some(cut)).filter(|_| Some(cut) <= allowed[index]));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use aconn_base::ids::{RecordingId, SessionId};
    use aconn_protocol::Recording;

    fn listed(times: (i64, Option<i64>), end: i64) -> Listed {
        let (start_time, stop_time, end) = (EpochMillis(times.0), times.1.map(EpochMillis), Position(end));
        let stop_position = stop_time.map(|_| end);
        let recording = Recording {
            id: RecordingId(end.0),
            session_id: SessionId(end.0 as i32),
            term_length: 50,
            segment_length: 100,
            start_time,
            stop_time,
            stop_position,
            ..Recording::default()
        };
        Listed { recording, end }
    }

    #[test]
    fn the_oldest_segments_go_first_whichever_recording_they_are_of() {
        let (stopped, active) = (listed((0, Some(40)), 400), listed((25, None), 1000));
        let cuts = |allowed: Option<Cut>, size| {
            let mut wanted = [None; 2];
            SizeLimit::new(&[&stopped, &active], size, EpochMillis(125))
                .raise(&[allowed, Some(Cut::Whole)], &mut wanted);
            [wanted[0].min(allowed), wanted[1]]
        };
        assert_eq!(cuts(Some(Cut::Whole), 1400), [None, None]);
        assert_eq!(cuts(Some(Cut::Whole), 1000), [Some(Cut::Before(Position(300))), Some(Cut::Before(Position(100)))]);
        assert_eq!(cuts(Some(Cut::Whole), 0), [Some(Cut::Whole), Some(Cut::Before(Position(900)))]);
        assert_eq!(
            cuts(Some(Cut::Before(Position(100))), 1000),
            [Some(Cut::Before(Position(100))), Some(Cut::Before(Position(300)))]
        );
    }
}
