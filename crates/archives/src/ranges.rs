//! Sets of positions, as ranges that are in order and do not meet.

use aconn_base::ids::Position;
use std::ops::Range;

pub(crate) type Ranges = Vec<Range<Position>>;

pub(crate) fn union(ranges: impl IntoIterator<Item = Range<Position>>) -> Ranges {
    let mut ranges = Vec::from_iter(ranges.into_iter().filter(|range| !range.is_empty()));
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|later, earlier| {
        let meets = later.start <= earlier.end;
        if meets {
            earlier.end = earlier.end.max(later.end);
        }
        meets
    });
    ranges
}

/// What `others`, a union, leave of `range`.
pub(crate) fn without(range: Range<Position>, others: &[Range<Position>]) -> Ranges {
    let starts = std::iter::once(range.start).chain(others.iter().map(|other| other.end));
    let ends = others.iter().map(|other| other.start).chain([range.end]);
    let between = starts.zip(ends).map(|(start, end)| start.max(range.start)..end.min(range.end));
    between.filter(|left| !left.is_empty()).collect()
}

pub(crate) fn bytes(ranges: &[Range<Position>]) -> i64 {
    ranges.iter().map(|range| range.end - range.start).fold(0, i64::saturating_add)
}
