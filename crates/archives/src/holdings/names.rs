//! The names by which recordings, tokens and traces know publications.

use crate::identity::PublicationId;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

/// From each name to the id that is in use. Publishers that choose their term id can give thousands of names one prefix,
/// so those are not searched one by one.
#[derive(Clone, Debug, Default)]
pub(super) struct Names {
    ids: BTreeMap<PublicationId, PublicationId>,
    /// Each name with its hashes swapped, which brings together those that agree in the start time.
    swapped: BTreeSet<PublicationId>,
}

/// All that differ from `name` only in its last hash.
fn but_for_last_hash(name: PublicationId) -> RangeInclusive<PublicationId> {
    PublicationId(name.0 & !0xffff)..=PublicationId(name.0 | 0xffff)
}

fn swap_hashes(name: PublicationId) -> PublicationId {
    PublicationId(name.0 & !0xffff_ffff | u64::from((name.0 as u32).rotate_left(16)))
}

impl Names {
    /// A name that is known keeps its id.
    pub fn add(&mut self, name: PublicationId, id: PublicationId) {
        self.ids.entry(name).or_insert(id);
        self.swapped.insert(swap_hashes(name));
    }

    /// Drops every name of `ids`.
    pub fn forget(&mut self, ids: &BTreeSet<PublicationId>) {
        self.ids.retain(|_, id| !ids.contains(id));
        self.swapped.retain(|&name| self.ids.contains_key(&swap_hashes(name)));
    }

    /// By `name` itself, or else by one that agrees with it in the prefix and in either hash.
    pub fn find(&self, name: PublicationId) -> Option<PublicationId> {
        self.ids.range(name.neighbours()).next()?;
        let alias = || {
            let by_session = self.ids.range(but_for_last_hash(name)).next().map(|(&other, _)| other);
            let by_start = self.swapped.range(but_for_last_hash(swap_hashes(name))).next().copied().map(swap_hashes);
            self.ids.get(&by_session.into_iter().chain(by_start).min()?)
        };
        self.ids.get(&name).or_else(alias).copied()
    }

    /// The only publication that has the prefix of `name`.
    pub fn find_by_prefix(&self, name: PublicationId) -> Option<PublicationId> {
        let mut ids = self.ids.range(name.neighbours()).map(|(_, &id)| id);
        ids.next().filter(|&first| ids.all(|id| id == first))
    }
}
