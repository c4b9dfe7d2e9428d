//! The last value that a source has delivered of each producer's sequence.

use crate::holdings::{Holdings, Order, Publication};
use crate::identity::{PublicationId, Rank};
use crate::mark::ProducerKey;
use aconn_base::ids::Position;
use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included};

/// How many lives are looked at for one that has the values which another lacks.
pub(super) const LIVES_SEARCHED: usize = 16;

#[derive(Clone, Copy, Debug)]
pub(super) struct Last {
    pub value: Option<i64>,
    /// A next life that goes on from beyond this has lost values before it. None if that cannot be known.
    pub bound: Option<i64>,
    /// The rank by which its sequence is known to have begun.
    pub began_by: Option<Rank>,
}

pub(super) type Key = (ProducerKey, Order);

/// For each sequence, under the last of its lives that has been read.
#[derive(Debug, Default)]
pub(super) struct Values(pub BTreeMap<Key, Last>);

/// The keys of the lives that are in one sequence with `id`.
pub(super) fn sequence_of(holdings: &Holdings, id: PublicationId) -> Option<(Bound<Key>, Bound<Key>)> {
    let publication = holdings.publication(id);
    let producer = publication.producer?;
    let (first, own, last) =
        ((producer.key, Order::default()), (producer.key, publication.order()), (producer.key, Order::LAST));
    let start = match producer.after.is_none() && publication.is_listed() {
        true => own,
        false => holdings.sequence_starts.range(first..=own).next_back().copied().unwrap_or(first),
    };
    let next = holdings.sequence_starts.range((Excluded(own), Included(last))).next();
    Some((Included(start), next.map_or(Included(last), |&next| Excluded(next))))
}

/// The last few lives before `id` that are in one sequence with it, the latest first.
pub(crate) fn earlier_lives(holdings: &Holdings, id: PublicationId) -> impl Iterator<Item = PublicationId> {
    let publication = holdings.publication(id);
    let earlier = sequence_of(holdings, id).zip(publication.producer()).map(|((start, _), key)| {
        holdings.lives.range((start, Excluded((key, publication.order())))).rev().take(LIVES_SEARCHED)
    });
    earlier.into_iter().flatten().map(|(_, &id)| id)
}

impl Values {
    pub fn last(&self, holdings: &Holdings, id: PublicationId) -> Option<Last> {
        let (start, end) = sequence_of(holdings, id)?;
        // A sequence that has been returned to has values from before the one that came between.
        let before = match start {
            Included(start) => holdings.returns.get(&start).map(|&first| (start, first)),
            _ => None,
        };
        let before = before.into_iter().flat_map(|(start, first)| {
            let earlier = self.0.range((start.0, Order::default())..start);
            earlier.filter(move |&(&life, _)| holdings.first_life_of(life) == Some(first))
        });
        let lives = before.chain(self.0.range((start, end))).map(|(_, &last)| last);
        lives.reduce(|earlier, later| Last { value: earlier.value.max(later.value), ..later })
    }

    pub fn has_earlier(&self, key: ProducerKey, order: Order) -> bool {
        self.0.range((key, Order::default())..(key, order)).any(|(_, last)| last.value.is_some())
    }

    pub fn note(&mut self, holdings: &Holdings, id: PublicationId, position: Position, value: Option<i64>) {
        let publication = holdings.publication(id);
        let (Some(key), Some(sequence)) = (publication.producer(), sequence_of(holdings, id)) else { return };
        let is_empty = value.is_none() && (position == Position::ZERO || position <= publication.published_from());
        if is_empty {
            return;
        }
        // A source that ran ahead of the recording does not know which of its last values was the last recorded.
        let is_exact = value.is_some() && (position <= publication.end() || !publication.is_listed());
        let bound = value.filter(|_| is_exact);
        let began_by = publication.producer.and_then(|it| it.first_life);
        let own = self.0.entry((key, publication.order())).or_insert(Last { value, bound, began_by });
        *own = Last { value: own.value.max(value), bound, began_by: began_by.or(own.began_by) };
        let (keys, last) = (Vec::from_iter(self.0.range(sequence).map(|(&key, _)| key)), self.last(holdings, id));
        keys.iter().for_each(|key| _ = self.0.remove(key));
        self.0.extend(keys.last().copied().zip(last));
    }

    pub fn set_bound(&mut self, holdings: &Holdings, id: PublicationId, bound: i64) {
        let publication = holdings.publication(id);
        if let Some(last) = publication.producer().and_then(|key| self.0.get_mut(&(key, publication.order()))) {
            last.bound = Some(bound);
        }
    }

    /// Whether a later life has all its bytes, and began at or before the last value that has been delivered.
    pub fn is_sent_again(&self, holdings: &Holdings, id: PublicationId) -> bool {
        let publication = holdings.publication(id);
        let (Some(key), Some((_, end))) = (publication.producer(), sequence_of(holdings, id)) else { return false };
        let delivered = self.last(holdings, id).and_then(|last| last.value);
        let later = holdings.lives.range((Excluded((key, publication.order())), end)).take(LIVES_SEARCHED);
        // A life between that goes on from further on is read first, and what comes again after that is dropped.
        let skips_none = |life: &&Publication| !life.has_bytes() || life.producer.and_then(|it| it.after) <= delivered;
        later.map(|(_, &id)| holdings.publication(id)).take_while(skips_none).any(|life| {
            let after = life.producer.and_then(|producer| producer.after);
            let is_whole = life.held().first().is_some_and(|held| held.start == life.published_from());
            is_whole && after.is_some() && after <= delivered
        })
    }
}
