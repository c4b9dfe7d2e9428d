//! Reads messages one after another, for values that need not rise. Any of them could lie in a hole, so it stops at one.

use super::search::{Block, Findings, Found, Goal, Search, probe_length};
use crate::archive::message_value::{ValueReader, Valued};
use aconn_base::ids::Position;
use aconn_shm::Frame;
use std::ops::{ControlFlow, Range};

/// About how many blocks a count gives.
const BLOCKS: i64 = 256;
/// A search for a bound sees so many values if it can, so that they show what kind they are.
const FEWEST_SEEN: u64 = 8;
/// The first replay is this short, since many sweeps end at once, and a short replay begins sooner.
const FIRST_REPLAY_BYTES: i64 = 1 << 20;

pub(super) struct Sweep {
    goal: Goal,
    positions: Range<Position>,
    /// Those that follow on from the start with no hole.
    spans: Vec<Range<Position>>,
    /// A frame begins here, and all before it have been taken.
    reached: Position,
    replay: Range<Position>,
    values: ValueReader,
    /// Where the message that is being read began, and its reserved value. None once its value has been taken.
    message: Option<(Position, i64)>,
    /// The start of the first message that reaches the goal's value.
    first_reaching: Option<Position>,
    is_done: bool,
    findings: Findings,
}

impl Sweep {
    pub fn new(search: &Search) -> Self {
        let (start, mut spans) = (search.positions.start, Vec::<Range<Position>>::new());
        for (_, span) in &search.spans {
            if span.start == spans.last().map_or(start, |last| last.end) {
                spans.push(span.clone());
            }
        }
        Self {
            goal: search.goal,
            positions: search.positions.clone(),
            spans,
            reached: start,
            replay: start
                ..start
                    + if search.goal == Goal::FirstValue { probe_length(search.offset) } else { FIRST_REPLAY_BYTES },
            values: ValueReader::new(search.offset),
            message: None,
            first_reaching: None,
            is_done: false,
            findings: Findings::of(Found::NotBefore(start)),
        }
    }

    /// None once it has its findings.
    pub fn next_replay(&mut self) -> Option<Range<Position>> {
        let span = self.spans.iter().find(|span| span.contains(&self.reached)).filter(|_| !self.is_done)?;
        let end = if self.reached < self.replay.end { span.end.min(self.replay.end) } else { span.end };
        self.replay = self.reached..end;
        Some(self.replay.clone())
    }

    pub fn finish_replay(&mut self) {
        // A scan passes over padding unseen, and the end of a span is the one place where a frame is sure to begin.
        let is_span_end = self.spans.iter().any(|span| span.end == self.replay.end);
        if is_span_end {
            self.reached = self.reached.max(self.replay.end);
        }
        self.replay.end = self.reached;
        self.is_done |= self.goal == Goal::FirstValue;
    }

    pub fn take(&mut self, frame: &Frame) -> ControlFlow<()> {
        self.reached = frame.end;
        if frame.begins() {
            self.message = Some((frame.start(), frame.reserved_value()));
        }
        let is_counting = matches!(self.goal, Goal::Count { .. });
        match (self.values.take(frame), self.message) {
            (Valued::Known(value), Some((start, reserved))) if frame.ends() || !is_counting => {
                (self.message, self.findings.last_reserved) = (None, Some(reserved));
                self.take_message(start..frame.end, value, reserved);
            }
            (Valued::Flawed(flaw), _) => (self.findings.flaw, self.is_done) = (Some(flaw), true),
            _ => {}
        }
        if self.is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn take_message(&mut self, positions: Range<Position>, value: i64, reserved: i64) {
        self.findings.seen.add(value);
        let has_seen_enough = self.findings.seen.count >= FEWEST_SEEN && !self.findings.seen.are_absent();
        match self.goal {
            Goal::FirstReaching(target) => {
                self.first_reaching = self.first_reaching.or((value >= target).then_some(positions.start));
                self.is_done = self.first_reaching.is_some() && has_seen_enough;
            }
            Goal::LastBelow(target) => {
                self.first_reaching = self.first_reaching.or((value >= target).then_some(positions.start));
                self.findings.is_mixed |= value < target && self.first_reaching.is_some();
                self.is_done = self.findings.is_mixed && has_seen_enough;
            }
            Goal::Count { selection, repeats_through } => {
                if selection.contains(value) && repeats_through < Some(reserved) {
                    self.count(positions, value);
                }
            }
            Goal::FirstValue | Goal::Bisect(_) => self.is_done = true,
        }
    }

    /// A count of just one block's positions gives several, unless that has one message.
    fn count(&mut self, positions: Range<Position>, value: i64) {
        let (blocks, longest) = (&mut self.findings.blocks, (self.positions.end - self.positions.start) / BLOCKS);
        match blocks.last_mut().filter(|block| positions.end - block.positions.start <= longest) {
            Some(block) => {
                (block.positions.end, block.count) = (positions.end, block.count + 1);
                (block.lowest_value, block.last_value) = (block.lowest_value.min(value), value);
            }
            None => blocks.push(Block { positions, count: 1, lowest_value: value, last_value: value }),
        }
    }

    pub fn findings(&mut self) -> Findings {
        let end = self.spans.last().map_or(self.positions.start, |last| last.end);
        // The rest of the last message may yet come, with a value that reaches the target.
        let pending = self.message.filter(|_| self.values.is_pending()).map(|(start, _)| start);
        let found = match self.goal {
            Goal::FirstReaching(_) => self.first_reaching.or(pending),
            Goal::LastBelow(_) => {
                // What follows a hole may lie below the target.
                self.findings.is_mixed |= self.first_reaching.is_some() && end < self.positions.end;
                self.first_reaching.filter(|_| !self.findings.is_mixed)
            }
            _ => None,
        };
        let blocks = std::mem::take(&mut self.findings.blocks);
        Findings { found: found.map_or(Found::NotBefore(end), Found::At), blocks, ..self.findings.clone() }
    }
}
