//! Finds where rising values reach a target. It replays a little at the points that a bisection picks, and then one term.

use super::bisection::{Bisection, SeekStep};
use super::search::{Findings, Found, Search, probe_length};
use crate::archive::message_value::{ValueFlaw, ValueReader, Valued};
use aconn_base::ids::Position;
use aconn_shm::Frame;
use std::ops::{ControlFlow, Range};

/// A message's value, and where its first frame lies.
#[derive(Clone, Copy)]
struct Sighting {
    start: Position,
    first_end: Position,
    value: i64,
}

pub(super) struct Rising {
    bisection: Bisection,
    offset: Option<usize>,
    /// The step that is being replayed, and where that replay ends.
    step: (SeekStep, Position),
    /// A short probe here has found no value, so the next reads on.
    barren_point: Option<Position>,
    values: ValueReader,
    /// The first frame of the message that is being read.
    first_frame: Range<Position>,
    /// The last of this replay.
    last: Option<Sighting>,
    /// The nearest messages that are known to lie on each side of the target.
    below: Option<Sighting>,
    above: Option<Sighting>,
    /// Some value has been below the target, so whatever is missing before that does not matter.
    has_value_below: bool,
    /// The answer, while it only remains to see whether all values are 0.
    known: Option<Found>,
    is_done: bool,
    findings: Findings,
}

impl Rising {
    pub fn new(search: &Search, target: i64) -> Self {
        let (spans, start) = (search.spans.iter().map(|(_, span)| span.clone()).collect(), search.positions.start);
        Self {
            bisection: Bisection::new(spans, search.term_length.into(), start, target),
            offset: search.offset,
            step: (SeekStep::Probe(start), start),
            barren_point: None,
            values: ValueReader::new(search.offset),
            first_frame: start..start,
            last: None,
            below: None,
            above: None,
            has_value_below: false,
            known: None,
            is_done: false,
            findings: Findings::of(Found::NotBefore(start)),
        }
    }

    /// None once it has its findings.
    pub fn next_replay(&mut self) -> Option<Range<Position>> {
        let step = self.bisection.next_step();
        let positions = match step {
            _ if self.is_done => return None,
            SeekStep::Probe(point) if self.barren_point != Some(point) => {
                point..self.bisection.end_of(point).min(point + probe_length(self.offset))
            }
            SeekStep::Probe(point) | SeekStep::Read(point) => point..self.bisection.end_of(point),
            SeekStep::Done(found) => {
                self.findings.found = found;
                return None;
            }
        };
        (self.step, self.values) = ((step, positions.end), ValueReader::new(self.offset));
        (self.last, self.findings.last_reserved) = (None, None);
        Some(positions)
    }

    pub fn findings(&self) -> Findings {
        Findings { found: self.known.unwrap_or(self.findings.found), ..self.findings.clone() }
    }

    pub fn take(&mut self, frame: &Frame) -> ControlFlow<()> {
        let is_probe = matches!(self.step.0, SeekStep::Probe(_));
        self.findings.last_reserved = Some(frame.reserved_value());
        if frame.begins() {
            self.first_frame = frame.start()..frame.end;
        }
        let value = match self.values.take(frame) {
            Valued::Known(value) => value,
            Valued::Flawed(flaw) => {
                (self.findings.flaw, self.is_done) = (Some(flaw), true);
                return ControlFlow::Break(());
            }
            Valued::Pending | Valued::Orphan => return ControlFlow::Continue(()),
        };
        self.sight(Sighting { start: self.first_frame.start, first_end: self.first_frame.end, value });
        if is_probe || value >= self.bisection.target { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn sight(&mut self, sighting: Sighting) {
        if self.below.iter().chain(&self.above).all(|known| known.start != sighting.start) {
            self.findings.seen.add(sighting.value);
        }
        let pairs = [self.below.zip(Some(sighting)), Some(sighting).zip(self.above)].into_iter().flatten();
        for (earlier, later) in pairs.filter(|(one, next)| one.start < next.start && one.value > next.value) {
            let fall = ValueFlaw::Falls { position: later.first_end, from: earlier.value, to: later.value };
            self.findings.flaw.get_or_insert(fall);
        }
        self.last = Some(sighting);
        if sighting.value < self.bisection.target {
            (self.below, self.has_value_below) = (Some(sighting), true);
        } else {
            self.above = Some(sighting);
        }
    }

    pub fn finish_replay(&mut self) {
        match self.step {
            (SeekStep::Probe(point), end) if self.last.is_none() && end < self.bisection.end_of(point) => {
                self.barren_point = Some(point);
            }
            (SeekStep::Probe(point), _) => self.finish_probe(point),
            (SeekStep::Read(point), end) => (self.findings.found, self.is_done) = (self.conclude(point, end), true),
            (SeekStep::Done(_), _) => {}
        }
    }

    fn finish_probe(&mut self, point: Position) {
        // A probe that finds only the rest of a message goes by its fragments, to which our sinks give its value.
        let of_fragments = self.findings.last_reserved.filter(|_| self.offset.is_none());
        let value = self.last.map(|last| last.value).or(of_fragments);
        let Bisection { start, target, probes, .. } = &mut self.bisection;
        self.has_value_below |= value.is_some_and(|value| value < *target);
        if *probes == 0 && value == Some(0) && *target <= 0 {
            self.known = Some(if point == *start { Found::At(*start) } else { Found::NotBefore(*start) });
            *target = 1;
        }
        self.bisection.probed(point, value);
    }

    /// The term of `point` has been read, up to the target or to `end`.
    fn conclude(&self, point: Position, end: Position) -> Found {
        match self.last {
            _ if !self.has_value_below && point > self.bisection.start => Found::NotBefore(self.bisection.start),
            Some(last) if last.value >= self.bisection.target => Found::At(last.start),
            // The rest of this message may yet come, with a value that reaches the target.
            _ if self.values.is_pending() => Found::At(self.first_frame.start),
            _ => Found::NotBefore(end),
        }
    }
}
