//! `order: VALUE` on the conductor. A publication gets its lane only when the merge has come to its first value, so what is
//! open goes by how many overlap in value, and not by how many there are.

use super::merge::{Gate, Turn};
use crate::source::token::Slot;
use aconn_archives::{Holdings, PublicationId, Reading};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// So many lanes may each have a replay to themselves. An Archive runs 20 at once by default.
pub(in crate::source) const MOST_UNRATIONED: usize = 16;

#[derive(Default)]
pub(in crate::source) struct Schedule {
    precedences: BTreeMap<PublicationId, u32>,
    /// Those whose first values are yet to be read, the earliest last.
    unsurveyed: Vec<PublicationId>,
    /// Each of the others, with a turn that none of its messages comes before. Once all are here, the earliest is last.
    pending: Vec<(Turn, PublicationId)>,
    /// The last that the host was given.
    gate: Arc<Gate>,
}

impl Schedule {
    /// `queue` has those with no lane, the earliest first.
    pub fn new(holdings: &Holdings, queue: impl Iterator<Item = PublicationId>) -> Self {
        let mut publications = holdings.in_order();
        publications.sort_by_key(|publication| publication.precedence());
        let mut unsurveyed = Vec::from_iter(queue);
        unsurveyed.reverse();
        Self { precedences: publications.iter().map(|it| it.id()).zip(1..).collect(), unsurveyed, ..Self::default() }
    }

    fn precedence(&self, id: PublicationId) -> u32 {
        self.precedences.get(&id).copied().unwrap_or(0)
    }

    /// The next publication whose first value must be read.
    pub fn unsurveyed(&self) -> Option<PublicationId> {
        self.unsurveyed.last().copied()
    }

    /// No message of the publication that `unsurveyed` gives has a value below `first`.
    pub fn take_first_value(&mut self, holdings: &Holdings, reading: &Reading, first: i64) {
        let Some(id) = self.unsurveyed.pop() else { return };
        let is_earlier_life = |&&(_, other): &&(_, _)| reading.continues(holdings, id, other);
        let life_before = holdings.publication(id).producer().and_then(|_| self.pending.iter().rfind(is_earlier_life));
        let value = life_before.map_or(first, |(turn, _)| first.max(turn.value));
        self.pending.push((Turn { value, precedence: self.precedence(id) }, id));
        if self.unsurveyed.is_empty() {
            self.pending.sort_by_key(|&(turn, _)| Reverse(turn));
        }
    }

    /// The next publication in the merge, leaving out those that no longer wait for a lane.
    pub fn next(&mut self, is_queued: impl Fn(PublicationId) -> bool) -> Option<PublicationId> {
        while self.pending.pop_if(|(_, id)| !is_queued(*id)).is_some() {}
        self.pending.last().map(|&(_, id)| id)
    }

    /// Whether the time has come for what `next` gave. `open` are the publications whose lanes have not finished.
    pub fn is_next_due(&self, holdings: &Holdings, reading: &Reading, open: &[PublicationId]) -> bool {
        let Some(&(turn, id)) = self.pending.last() else { return false };
        let ran_beside = |&other: &PublicationId| {
            !reading.must_follow(holdings, id, other) && !reading.must_follow(holdings, other, id)
        };
        // Those that were recorded together are begun together, which saves waiting for one replay after another.
        let is_wanted_soon = open.len() < MOST_UNRATIONED && open.iter().all(ran_beside);
        is_wanted_soon || (self.gate.frontier == Some(turn) && (self.gate.is_reached() || self.gate.lanes.is_empty()))
    }

    /// The gate for a merge of `lanes`, if the host has another.
    pub fn revise_gate(&mut self, lanes: impl Iterator<Item = (Slot, PublicationId)>) -> Option<Arc<Gate>> {
        let mut lanes = Vec::from_iter(lanes.map(|(slot, id)| (slot, self.precedence(id))));
        lanes.sort();
        let frontier = self.pending.last().map(|&(turn, _)| turn);
        if (&lanes, frontier) == (&self.gate.lanes, self.gate.frontier) {
            return None;
        }
        self.gate = Arc::new(Gate::new(lanes, frontier));
        Some(self.gate.clone())
    }

    /// Whether the host can deliver nothing until the next publication has a lane.
    pub fn is_awaited(&self) -> bool {
        self.gate.is_reached()
    }
}
