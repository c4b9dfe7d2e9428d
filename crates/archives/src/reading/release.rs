//! Frees what a running source holds of publications that have been read and removed. It keeps only their ids and how far
//! they were read, so one that is copied back is still not repeated.

use super::Reading;
use super::memory::Place;
use crate::holdings::{Holdings, Publication};
use crate::identity::PublicationId;
use std::collections::BTreeSet;

/// The newest stay whole, since traces still name them and cursors are anchored by them.
const KEPT: usize = 320;
/// The publications are looked through once this many recordings have been removed, and this share of their own number.
const FEWEST_REMOVALS: usize = 128;
const SHARE: usize = 4;

impl Reading {
    /// Call it just after `update`. The ids that it returns are no longer in `holdings`, unless they are listed again. Over
    /// time, its cost goes by the number of removals.
    pub fn release(
        &self,
        holdings: &mut Holdings,
        is_in_use: impl Fn(PublicationId) -> bool,
    ) -> BTreeSet<PublicationId> {
        if holdings.removal_count < FEWEST_REMOVALS.max(holdings.publication_count() / SHARE) {
            return BTreeSet::new();
        }
        let anchors = holdings.catalogues.iter().filter_map(|it| it.entries.values().rfind(|it| it.stamp.is_some()));
        let needed = BTreeSet::from_iter(anchors.map(|entry| entry.publication).chain(self.evidence.named_ids()));
        let is_spent = |publication: &&Publication| {
            let id = publication.id();
            let is_read = self.memory.get(id).is_some_and(|it| it.place == Place::Bucket && !it.is_due(publication));
            publication.pieces().is_empty() && is_read && !needed.contains(&id) && !is_in_use(id)
        };
        let spent = holdings.in_order().into_iter().rev().filter(is_spent).skip(KEPT).map(Publication::id).collect();
        holdings.release(&spent);
        spent
    }
}
