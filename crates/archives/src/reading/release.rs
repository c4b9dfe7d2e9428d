//! Keeps a running source's memory flat, by freeing what it holds of publications that have been read and removed.
//!
//! At first it keeps their ids and how far they were read, so one that is copied back is not repeated. In the end it keeps
//! only the highest rank, and one that turns up at or below that is passed over with a GAP.

use super::Reading;
use super::memory::Place;
use super::values::Key;
use crate::holdings::{Holdings, Publication};
use crate::identity::{PublicationId, Rank};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// The newest stay whole, since traces still name them and cursors are anchored by them.
const KEPT: usize = 320;
/// The publications are looked through once this many recordings have been removed, and this share of their own number.
const FEWEST_REMOVALS: usize = 128;
const SHARE: usize = 4;
/// So many more keep their ids. No trace names more.
const NAMED: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Released {
    /// The first was released first.
    named: VecDeque<(PublicationId, Rank)>,
    /// The highest of those that have lost their ids too.
    forgotten: Option<Rank>,
}

impl Released {
    pub fn may_have_forgotten(&self, publication: &Publication) -> bool {
        Some(publication.order().rank) <= self.forgotten
    }
}

impl Reading {
    /// Call it just after `update`. The ids that it returns are no longer in `holdings`, unless they are listed again. Over
    /// time, its cost goes by the number of removals.
    pub fn release(
        &mut self,
        holdings: &mut Holdings,
        is_in_use: impl Fn(PublicationId) -> bool,
    ) -> BTreeSet<PublicationId> {
        // They only help to recognise an Archive, which `update` has done.
        holdings.catalogues.iter_mut().for_each(|catalogue| catalogue.other_ids.clear());
        if holdings.removal_count < FEWEST_REMOVALS.max(holdings.publication_count() / SHARE) {
            return BTreeSet::new();
        }
        let anchors = holdings.catalogues.iter().filter_map(|it| it.entries.values().rfind(|it| it.stamp.is_some()));
        let needed = BTreeSet::from_iter(anchors.map(|entry| entry.publication).chain(self.evidence.named_ids()));
        let is_spent = |publication: &&Publication| {
            let id = publication.id();
            let is_read = self
                .memory
                .get(id)
                .is_some_and(|it| matches!(it.place, Place::Bucket | Place::Forgotten) && !it.is_due(publication));
            publication.pieces().is_empty() && is_read && !needed.contains(&id) && !is_in_use(id)
        };
        let spent = holdings.in_order().into_iter().rev().filter(is_spent).skip(KEPT);
        let spent = Vec::from_iter(spent.map(|publication| (publication.id(), publication.order().rank)));
        let ids = BTreeSet::from_iter(spent.iter().map(|&(id, _)| id));
        holdings.release(&ids);
        // One that has come back and gone again joins the end of the queue.
        self.released.named.retain(|&(id, _)| !ids.contains(&id) && !holdings.has_publication(id));
        self.released.named.extend(spent.into_iter().rev());
        // A silent Archive may return with some that have been read and some that have not. Only ids tell them apart.
        if !holdings.has_silent() {
            self.forget_oldest(holdings);
        }
        ids
    }

    fn forget_oldest(&mut self, holdings: &mut Holdings) {
        let Released { named, forgotten } = &mut self.released;
        let mut ids = BTreeSet::new();
        for (id, rank) in named.drain(..named.len().saturating_sub(NAMED)) {
            *forgotten = Some(rank).max(*forgotten);
            self.memory.remove(id);
            ids.insert(id);
        }
        holdings.forget(&ids);
        // A producer's old sequences matter no more once a later one is as old. Its last value is always kept.
        let old = holdings.sequence_starts.iter().filter(|(_, order)| Some(order.rank) <= *forgotten);
        let last_old = BTreeMap::from_iter(old.copied());
        let is_needed = |(key, order): &Key| last_old.get(key).is_none_or(|last| order >= last);
        holdings.sequence_starts.retain(is_needed);
        holdings.returns.retain(|key, _| is_needed(key));
        self.values.0.retain(|key, _| is_needed(key));
    }
}
