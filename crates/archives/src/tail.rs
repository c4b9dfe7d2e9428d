//! Finds where the last so many messages begin, in each publication. It says what to count next, and does no I/O.
//!
//! Messages have one order: by value where values are times, and then by publication and position. Publications are counted
//! from their ends backwards, in blocks, until nothing that is left can be among the last. Each block that the first of
//! those may lie in is then counted again more finely. So memory does not go by the number of messages.

use crate::holdings::{Holdings, Publication};
use crate::identity::PublicationId;
use crate::reading::earlier_lives;
use aconn_base::config::Selection;
use aconn_base::ids::Position;
use aconn_protocol::archive::{Block, Findings, Goal, Seen};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

/// Each count of a publication goes twice as far back as the one before, up to this.
const LONGEST_COUNT: i64 = 256 << 20;

/// A message's place in the one order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Key {
    /// The lowest value from this message to the end of its publication, which rises even if values do not.
    value: i64,
    part: usize,
    position: Position,
}

#[derive(Clone, Copy, Debug)]
struct Counted {
    first: Key,
    /// Its position is where the block ends, less one. For one message it is `first`.
    last: Key,
    end: Position,
    count: i64,
}

/// What is held of a publication before some position, to be taken from the end a few terms at a time.
#[derive(Clone, Debug)]
struct Backwards {
    held: Vec<Range<Position>>,
    term_length: i64,
    step: i64,
}

impl Backwards {
    fn next(&self) -> Option<Range<Position>> {
        let last = self.held.last()?;
        let start = (last.end - 1).round_down(self.term_length) + self.term_length - self.step;
        Some(start.max(last.start)..last.end)
    }

    fn cut(&mut self, end: Position) {
        self.held.retain(|range| range.start < end);
        self.held.last_mut().into_iter().for_each(|last| last.end = last.end.min(end));
    }

    fn advance(&mut self) {
        self.next().into_iter().for_each(|taken| self.cut(taken.start));
        self.step = (2 * self.step).min(LONGEST_COUNT.max(self.term_length));
    }
}

/// One publication.
#[derive(Debug)]
struct Part {
    id: PublicationId,
    uncounted: Backwards,
    /// The lowest value that has been counted.
    lowest: i64,
    /// The values that the searches have come across, within the range or not.
    seen: Seen,
    /// Where it ends, or reaches `until`.
    end: Position,
    rises: bool,
    /// `until`, while it is yet to be searched for.
    until: Option<i64>,
    /// A message of it has been found not to be among the last.
    has_earlier_message: bool,
    /// The parts whose values a source does not deliver again in this one.
    earlier_lives: Vec<usize>,
    /// For a life: what is left to search for its last value, and that value.
    unsearched: Backwards,
    last_number: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
enum Task {
    FindUntil(usize),
    FindLastNumber(usize),
    Count(usize),
    /// Holds the index of a block.
    Recount(usize),
}

/// A search for the caller to make.
#[derive(Clone, Debug, PartialEq)]
pub struct Question {
    pub publication: PublicationId,
    pub positions: Range<Position>,
    pub goal: Goal,
    pub offset: Option<usize>,
}

#[derive(Debug)]
pub struct Tail {
    wanted: i64,
    selection: Selection,
    /// None until some values have shown whether they are times.
    is_by_value: Option<bool>,
    /// By precedence.
    parts: Vec<Part>,
    /// Those that may have some of the last messages.
    blocks: Vec<Counted>,
    total: i64,
    /// At least `wanted` messages are known to come no sooner than this.
    threshold: Option<Key>,
    task: Option<Task>,
    /// A message that reaches `until` has been counted past.
    is_mixed: bool,
}

impl Tail {
    /// Only what `selection` contains is counted. With `is_merged` the order is by value, whatever the values are.
    pub fn new(holdings: &Holdings, wanted: i64, selection: Selection, is_merged: bool) -> Self {
        let mut publications = holdings.in_order();
        publications.sort_by_key(|publication| publication.precedence());
        let indexes = BTreeMap::from_iter(publications.iter().enumerate().map(|(index, it)| (it.id(), index)));
        let part = |publication: &&Publication| {
            let term_length = publication.pieces().first().map_or(1, |piece| piece.recording.term_length.into());
            let held = publication.held().into_iter().filter(|range| !range.is_empty()).collect();
            let (all, rises) =
                (Backwards { held, term_length, step: term_length }, publication.has_rising_values(&selection));
            let lives = earlier_lives(holdings, publication.id()).filter_map(|id| indexes.get(&id).copied());
            Part {
                id: publication.id(),
                uncounted: all.clone(),
                lowest: i64::MAX,
                seen: Seen::default(),
                end: publication.end(),
                rises,
                until: selection.until.map(|until| until.value).filter(|_| rises),
                has_earlier_message: false,
                earlier_lives: lives.collect(),
                unsearched: all,
                last_number: None,
            }
        };
        let mut tail = Self {
            wanted,
            selection,
            is_by_value: (is_merged || selection.is_of_times()).then_some(true),
            parts: publications.iter().map(part).collect(),
            blocks: Vec::new(),
            total: 0,
            threshold: (wanted == 0).then_some(Key { value: i64::MAX, part: usize::MAX, position: Position::MAX }),
            task: None,
            is_mixed: false,
        };
        tail.task = tail.next_task();
        tail
    }

    /// None once `starts` can be asked. It stays the same until it is answered.
    pub fn question(&self) -> Option<Question> {
        let count = |part: &Part| {
            let repeats_through = part.earlier_lives.iter().filter_map(|&life| self.parts[life].last_number).max();
            Goal::Count { selection: self.selection, repeats_through }
        };
        let (part, positions, goal, offset) = match self.task? {
            Task::FindUntil(index) => {
                let part = &self.parts[index];
                (part, part.uncounted.held.first()?.start..part.end, Goal::Bisect(part.until?), self.selection.offset)
            }
            Task::FindLastNumber(index) => {
                let goal = Goal::Count { selection: Selection::default(), repeats_through: Some(i64::MAX) };
                (&self.parts[index], self.parts[index].unsearched.next()?, goal, None)
            }
            Task::Count(index) => {
                let part = &self.parts[index];
                (part, part.uncounted.next()?, count(part), self.selection.offset)
            }
            Task::Recount(index) => {
                let (Counted { first, end, .. }, offset) = (self.blocks[index], self.selection.offset);
                (&self.parts[first.part], first.position..end, count(&self.parts[first.part]), offset)
            }
        };
        Some(Question { publication: part.id, positions, goal, offset })
    }

    pub fn answer(&mut self, findings: Findings) {
        let Findings { found, seen, last_reserved, blocks, .. } = findings;
        match self.task {
            Some(Task::FindUntil(index)) => {
                let part = &mut self.parts[index];
                (part.until, part.end) = (None, found.position());
                part.seen.join(seen);
                part.uncounted.cut(part.end);
            }
            Some(Task::FindLastNumber(index)) => {
                self.parts[index].last_number = last_reserved;
                self.parts[index].unsearched.advance();
            }
            Some(Task::Count(index)) => {
                self.is_by_value = self.is_by_value.or((seen.count > 0).then(|| seen.look_like_times()));
                self.is_mixed |= self.selection.until.is_some_and(|until| seen.highest >= until.value);
                let lowest = self.add(index, self.parts[index].lowest, &blocks);
                let part = &mut self.parts[index];
                part.lowest = lowest;
                part.seen.join(seen);
                part.uncounted.advance();
                if part.rises && self.selection.from.is_some_and(|from| seen.lowest < from.value) {
                    (part.uncounted.held, part.has_earlier_message) = (Vec::new(), true);
                }
            }
            Some(Task::Recount(index)) => {
                let Counted { last, count, .. } = self.blocks.swap_remove(index);
                self.total -= count;
                self.add(last.part, last.value, &blocks);
            }
            None => {}
        }
        self.task = self.next_task();
    }

    /// Adds `blocks`, which come just before messages whose lowest value is `lowest`. Gives the lowest of them all.
    fn add(&mut self, part: usize, mut lowest: i64, blocks: &[Block]) -> i64 {
        let (is_by_value, count_before) = (self.is_by_value == Some(true), self.blocks.len());
        let key = |value, position| Key { value: if is_by_value { value } else { 0 }, part, position };
        for Block { positions, count, lowest_value, last_value } in blocks.iter().rev() {
            let first = key(lowest.min(*lowest_value), positions.start);
            let last = if *count == 1 { first } else { key(lowest.min(*last_value), positions.end - 1) };
            lowest = first.value;
            if Some(last) < self.threshold {
                self.parts[part].has_earlier_message = true;
                continue;
            }
            self.blocks.push(Counted { first, last, end: positions.end, count: *count });
            self.total += count;
        }
        if self.total >= self.wanted && self.blocks.len() > count_before {
            self.raise_threshold();
        }
        lowest
    }

    fn raise_threshold(&mut self) {
        self.blocks.sort_by_key(|block| Reverse(block.first));
        let mut sum = 0;
        let is_enough = |block: &&Counted| {
            sum += block.count;
            sum >= self.wanted
        };
        let threshold = self.threshold.max(self.blocks.iter().find(is_enough).map(|block| block.first));
        for block in self.blocks.extract_if(.., |block| Some(block.last) < threshold) {
            self.total -= block.count;
            self.parts[block.first.part].has_earlier_message = true;
        }
        self.threshold = threshold;
    }

    fn next_task(&self) -> Option<Task> {
        let latest_uncounted = |(index, part): (usize, &Part)| {
            let value = if self.is_by_value == Some(true) { part.lowest } else { 0 };
            Some(Key { value, part: index, position: part.uncounted.held.last()?.end - 1 })
        };
        let latest = self.parts.iter().enumerate().filter_map(latest_uncounted).max();
        let Some(Key { part: index, .. }) = latest.filter(|_| latest > self.threshold) else {
            return self.block_in_doubt().map(Task::Recount);
        };
        let is_unsearched =
            |life: &usize| self.parts[*life].last_number.is_none() && !self.parts[*life].unsearched.held.is_empty();
        Some(match self.parts[index].earlier_lives.iter().copied().find(is_unsearched) {
            Some(life) => Task::FindLastNumber(life),
            None if self.parts[index].until.is_some() => Task::FindUntil(index),
            None => Task::Count(index),
        })
    }

    /// The longest block of several messages that are not all known to be among the last.
    fn block_in_doubt(&self) -> Option<usize> {
        let mut by_last = Vec::from_iter(self.blocks.iter().map(|block| (Reverse(block.last), block.count)));
        by_last.sort();
        (1..by_last.len()).for_each(|index| by_last[index].1 += by_last[index - 1].1);
        let is_in_doubt = |(_, block): &(usize, &Counted)| {
            let rivals = by_last.partition_point(|(last, _)| last.0 >= block.first);
            block.count > 1 && by_last[rivals - 1].1 > self.wanted
        };
        self.blocks.iter().enumerate().filter(is_in_doubt).max_by_key(|(_, block)| block.count).map(|(index, _)| index)
    }

    /// Where to begin each publication that is not due whole. None if there are fewer messages than are wanted.
    pub fn starts(&self, holdings: &Holdings) -> Option<Vec<(PublicationId, Position)>> {
        let threshold = self.threshold?;
        let mut firsts = BTreeMap::<usize, Key>::new();
        for &Counted { first, .. } in &self.blocks {
            firsts.entry(first.part).and_modify(|known| *known = first.min(*known)).or_insert(first);
        }
        let start = |(index, part): (usize, &Part)| {
            let (publication, first) = (holdings.publication(part.id), firsts.get(&index));
            // What has been removed from its beginning is missed if it may have been among the last.
            let latest_removed = first.copied().unwrap_or_else(|| {
                let value = if self.is_by_value == Some(true) { publication.ended().unwrap_or(i64::MAX) } else { 0 };
                Key { value, part: index, position: Position::ZERO }
            });
            let may_lack_some = publication.held_from() > publication.recorded_from()
                && part.uncounted.held.is_empty()
                && !part.has_earlier_message
                && latest_removed > threshold;
            let is_beyond_range = part.end <= publication.recorded_from() && part.end < publication.end();
            (!may_lack_some && !is_beyond_range).then(|| (part.id, first.map_or(part.end, |first| first.position)))
        };
        Some(self.parts.iter().enumerate().filter_map(start).collect())
    }

    /// Each publication of which some messages have been read, and their values.
    pub fn seen(&self) -> impl Iterator<Item = (PublicationId, Seen)> {
        self.parts.iter().filter(|part| part.seen.count > 0).map(|part| (part.id, part.seen))
    }

    /// Whether the starts may pass over messages that reach `until`.
    pub fn is_mixed(&self) -> bool {
        self.is_mixed
    }
}
