//! Whether a source has missed any of the removed recordings that a trace no longer names.

use super::evidence::Evidence;
use super::memory::Memory;
use crate::holdings::{Catalogue, Holdings};
use crate::identity::Rank;
use crate::trace::Compacted;
use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum State {
    #[default]
    Unmet,
    Judged(Option<Compacted>),
    /// Some were unread, and a silent Archive may have them.
    Suspected(Compacted),
}

#[derive(Debug)]
pub(super) struct Compaction(Vec<State>);

impl Compaction {
    pub fn new(archive_count: usize) -> Self {
        Self(vec![State::Unmet; archive_count])
    }

    /// What the answering Archives have compacted so far is not due.
    pub fn pass(&mut self, holdings: &Holdings) {
        for (state, catalogue) in self.0.iter_mut().zip(&holdings.catalogues).filter(|(_, it)| it.is_answering) {
            *state = State::Judged(catalogue.compacted);
        }
    }

    pub fn suspects_loss(&self) -> bool {
        self.0.iter().any(|state| matches!(state, State::Suspected(_)))
    }

    /// The highest rank of those that were unread and are gone. `has_news` if an Archive has answered or fallen silent.
    pub fn find_loss(
        &mut self,
        holdings: &Holdings,
        evidence: &Evidence,
        memory: &Memory,
        has_news: bool,
    ) -> Option<Rank> {
        let mut lost = None;
        for (archive, catalogue) in holdings.catalogues.iter().enumerate().filter(|(_, it)| it.is_answering) {
            let state = self.0[archive];
            let Some(compacted) = catalogue.compacted else {
                self.0[archive] = State::Judged(None);
                continue;
            };
            let next_id = evidence.fresh_cursor(archive).map(|cursor| cursor.id.next().max(memory.cursor(archive)));
            let is_later = compacted.rank > memory.horizon();
            let was_unread = match (state, next_id, compacted.id) {
                (State::Judged(judged), ..) if judged == Some(compacted) => false,
                (State::Suspected(suspected), ..) if suspected == compacted && !has_news => continue,
                (State::Suspected(_), ..) => true,
                // The source listed them while they were there, so it knows them by name.
                (State::Judged(_), _, Some(id)) if catalogue.entries.contains_key(&id) => false,
                (_, Some(next_id), Some(id)) => {
                    id >= next_id && (is_later || catalogue.entries.range(next_id..=id).next().is_none())
                }
                _ => is_later,
            };
            let is_lost = was_unread && !is_held_elsewhere(holdings, archive, memory.horizon(), compacted.rank);
            self.0[archive] = match is_lost && holdings.has_silent() {
                true => State::Suspected(compacted),
                false => State::Judged(Some(compacted)),
            };
            lost = lost.max((is_lost && !holdings.has_silent()).then_some(compacted.rank));
        }
        lost
    }
}

/// Whether another Archive than `archive` has, or has a trace of, each publication above `horizon` up to `last`.
fn is_held_elsewhere(holdings: &Holdings, archive: usize, horizon: Rank, last: Rank) -> bool {
    let spans = |(other, catalogue): (usize, &Catalogue)| {
        let ranks = || catalogue.entries.values().map(|entry| holdings.publication(entry.publication).order().rank);
        let first = if horizon == Rank::default() { last } else { horizon.plus(1) };
        let reaches_back = ranks().any(|rank| rank <= first);
        let has_all_names = catalogue.compacted.is_none_or(|compacted| compacted.rank <= horizon);
        other != archive && has_all_names && reaches_back && ranks().any(|rank| rank >= last)
    };
    // Each mark has the rank of the publication before it, so shows if that is absent.
    let publications = holdings.in_order();
    let held = publications.iter().flat_map(|it| it.pieces().iter().map(|piece| piece.rank));
    let ranks = BTreeSet::from_iter(publications.iter().flat_map(|it| [it.rank, it.order().rank]).chain(held));
    let mut seen = publications.iter().filter_map(|it| it.mark.as_ref()?.seen).filter(|&it| horizon < it && it <= last);
    holdings.catalogues.iter().enumerate().any(spans) && seen.all(|rank| ranks.contains(&rank))
}
