//! Which of a publication's recordings a replay or a search reads.

use super::entry::{Entry, Positions};
use super::standing::Standing;
use super::view::View;
use aconn_base::ids::Position;
use aconn_protocol::archive::{Goal, Search};
use std::ops::Range;
use std::time::Instant;

/// The Archives that have failed one lane, each with until when others are tried first.
#[derive(Default)]
pub struct Suppliers(Vec<(usize, Instant)>);

impl Suppliers {
    pub fn is_shunned(&self, archive: usize, now: Instant) -> bool {
        self.0.iter().any(|&(shunned, until)| shunned == archive && now < until)
    }

    pub fn shun(&mut self, archive: usize, until: Instant) {
        self.0.retain(|&(shunned, _)| shunned != archive);
        self.0.push((archive, until));
    }

    pub fn best_copies<'a>(&self, view: View<'a>, now: Instant) -> Vec<&'a Entry> {
        let mut copies = Vec::from_iter(view.copies());
        copies.sort_by_key(|copy| self.is_shunned(copy.archive, now));
        copies
    }

    /// The best copy for a replay, and where that must begin. The host has a fingerprint of the frame at `last_frame`.
    pub fn choose<'a>(
        &self,
        standing: Standing<'a>,
        last_frame: Position,
        now: Instant,
    ) -> Option<(&'a Entry, Position)> {
        let (Positions { reached, boundary }, copies) = (standing.at, self.best_copies(standing.view, now));
        let first = |fits: &dyn Fn(&Entry) -> bool| copies.iter().copied().find(|copy| fits(copy));
        let whole =
            first(&|copy| standing.is_to_be_checked_in(copy)).or(first(&|copy| copy.goes_on(boundary, reached)));
        // The host checks its last frame again, in case the recording has been cut back and extended.
        let start_in = |copy: &Entry| Some(last_frame).filter(|&start| copy.holds_from(start, boundary));
        let whole = whole.map(|copy| (copy, start_in(copy).unwrap_or(boundary)));
        // One recording can stop, and another begin, within the same message.
        whole.or_else(|| first(&|copy| copy.goes_on(reached, reached)).map(|copy| (copy, reached)))
    }

    /// Whether another Archive than `archive`, which has not failed this lane, has its next bytes.
    pub fn has_other(&self, Standing { view, at, .. }: Standing, archive: usize, now: Instant) -> bool {
        let Positions { reached, boundary } = at;
        let is_other = |copy: &&Entry| copy.archive != archive && !self.is_shunned(copy.archive, now);
        let mut others = view.copies().filter(is_other);
        others.any(|copy| copy.goes_on(boundary, reached) && reached < copy.recorded)
    }

    /// Whether an Archive that is earlier in `archives` than `archive` has the next bytes too.
    pub fn has_better(&self, Standing { view, at, .. }: Standing, archive: usize, now: Instant) -> bool {
        let Positions { reached, boundary } = at;
        let is_better = |copy: &Entry| {
            // A host that keeps up has read further than any Archive last said that it had recorded.
            let keeps_up = copy.is_active() && copy.recorded >= view.recorded_before();
            let has_next = copy.goes_on(boundary, reached) || (keeps_up && copy.holds_from(boundary, reached));
            copy.archive < archive && has_next && !self.is_shunned(copy.archive, now)
        };
        view.copies().any(is_better)
    }
}

/// A search of what `copies` hold of `positions`. Where several hold the same, the first is used.
pub fn search_in(copies: &[&Entry], positions: Range<Position>, goal: Goal, offset: Option<usize>) -> Search {
    let mut held = Vec::from_iter(copies.iter().flat_map(|copy| copy.held().map(|range| (copy.supplier(), range))));
    held.sort_by_key(|(_, range)| range.start.max(positions.start));
    let (mut spans, mut covered) = (Vec::new(), positions.start);
    for (supplier, range) in held {
        let span = range.start.max(covered)..range.end.min(positions.end);
        if !span.is_empty() {
            covered = span.end;
            spans.push((supplier, span));
        }
    }
    let term_length = copies.first().map_or(1, |copy| copy.recording.term_length);
    Search { positions, spans, term_length, goal, offset }
}
