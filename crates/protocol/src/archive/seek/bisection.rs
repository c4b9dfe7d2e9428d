//! Picks the points at which to probe a recording whose values rise.
//!
//! A term begins with a frame, and no message reaches into it from the term before. So terms can be searched, and then
//! only one is read through.

use super::search::Found;
use aconn_base::ids::Position;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum SeekStep {
    /// Read the first value from here.
    Probe(Position),
    /// Read from here to the end of the term.
    Read(Position),
    Done(Found),
}

/// The search itself, among the points at which a frame is sure to begin.
pub(super) struct Bisection {
    spans: Vec<Range<Position>>,
    term_length: i64,
    pub start: Position,
    pub target: i64,
    /// The last point that is known to lie below the target, and its value.
    below: Option<(Position, i64)>,
    /// No point from here on lies below the target. With the value of one that was probed.
    above: (Position, Option<i64>),
    pub probes: u32,
}

impl Bisection {
    pub fn new(spans: Vec<Range<Position>>, term_length: i64, start: Position, target: i64) -> Self {
        let above = (spans.last().map_or(start, |last| last.end), None);
        Self { spans, term_length, start, target, below: None, above, probes: 0 }
    }

    fn point_from(&self, position: Position) -> Option<Position> {
        let term_start = position.round_up(self.term_length);
        let within = |span: &Range<Position>| {
            Some(if position <= span.start { span.start } else { term_start }).filter(|it| span.contains(it))
        };
        self.spans.iter().find_map(within).filter(|&point| point < self.above.0)
    }

    fn point_until(&self, position: Position) -> Option<Position> {
        let span = self.spans.iter().rfind(|span| span.start <= position)?;
        let last = position.min(span.end - 1);
        Some(last.round_down(self.term_length).max(span.start))
    }

    /// Where the term or the span of `point` ends.
    pub fn end_of(&self, point: Position) -> Position {
        let span_end = self.spans.iter().find(|span| span.contains(&point)).map_or(point, |span| span.end);
        span_end.min(point.round_down(self.term_length) + self.term_length)
    }

    pub fn next_step(&self) -> SeekStep {
        let Some((below, low_value)) = self.below else {
            return match self.point_from(self.start) {
                Some(first) => SeekStep::Probe(first),
                None if self.above.0 == self.start && self.above.1.is_some() => SeekStep::Done(Found::At(self.start)),
                None => SeekStep::Done(Found::NotBefore(self.start)),
            };
        };
        let Some(first) = self.point_from(below + 1) else { return SeekStep::Read(below) };
        let last = self.point_until(self.above.0 - 1).unwrap_or(first);
        let guess = match self.above.1 {
            _ if self.probes == 1 => last,
            // Values that rise evenly are found in a few steps. Every third halves the range, whatever they do.
            Some(high_value) if !self.probes.is_multiple_of(3) => {
                let [low, high, target] = [low_value, high_value, self.target].map(i128::from);
                below + ((target - low) * i128::from(self.above.0 - below) / (high - low).max(1)) as i64
            }
            _ => Position(first.0.midpoint(last.0)),
        };
        SeekStep::Probe(self.point_until(guess.clamp(first, last)).unwrap_or(first))
    }

    /// With no value, there was only padding.
    pub fn probed(&mut self, point: Position, value: Option<i64>) {
        self.probes += 1;
        match value {
            Some(value) if value < self.target => self.below = Some((point, value)),
            None if self.below.is_none() => self.below = Some((point, i64::MIN)),
            _ => self.above = (point, value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    const TERM: i64 = 1024;

    /// Gives the point that is read through, or what is found without that, and the number of probes.
    fn search(spans: Vec<Range<i64>>, target: i64, value_at: impl Fn(i64) -> i64) -> (SeekStep, u32) {
        let spans = spans.into_iter().map(|span| Position(span.start)..Position(span.end)).collect();
        let mut bisection = Bisection::new(spans, TERM, Position::ZERO, target);
        while let SeekStep::Probe(point) = bisection.next_step() {
            bisection.probed(point, Some(value_at(point.0)));
        }
        (bisection.next_step(), bisection.probes)
    }

    #[test]
    fn the_probes_grow_with_the_logarithm_of_the_length() {
        let whole = || Vec::from_iter(std::iter::once(0..TERM << 30));
        let (step, probes) = search(whole(), (TERM << 29) + 5, |position| position);
        assert!(step == SeekStep::Read(Position(TERM << 29)) && probes <= 6, "{step:?} after {probes}");
        let (step, probes) = search(whole(), 1, |position| if position > 77 * TERM { 1 } else { i64::MIN });
        assert!(step == SeekStep::Read(Position(77 * TERM)) && probes <= 3 * 30 + 2, "{step:?} after {probes}");
    }

    proptest! {
        #![proptest_config(seeded::cases(512))]

        #[test]
        fn the_last_point_below_the_target_is_found(
            edges in prop::collection::btree_set(0..2000i64, 0..8),
            coarseness in 1..9000i64,
            target in 0..70_000i64,
        ) {
            let edges = Vec::from_iter(edges.into_iter().map(|edge| edge * 32));
            let spans = Vec::from_iter(edges.chunks_exact(2).map(|pair| pair[0]..pair[1]));
            let value_at = |offset: i64| offset / coarseness * coarseness;
            let points = spans.iter().flat_map(|span| span.clone().filter(|it| it % TERM == 0 || *it == span.start));
            let expected = match points.rev().find(|&point| value_at(point) < target) {
                Some(point) => SeekStep::Read(Position(point)),
                None if spans.first().is_some_and(|first| first.start == 0) => SeekStep::Done(Found::At(Position::ZERO)),
                None => SeekStep::Done(Found::NotBefore(Position::ZERO)),
            };
            prop_assert_eq!(search(spans, target, value_at).0, expected);
        }
    }
}
