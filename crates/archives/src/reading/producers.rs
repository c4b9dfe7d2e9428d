//! A producer's lives are one sequence of values, in which two lives can both have recorded the same.

use super::Reading;
use crate::holdings::{Holdings, Order};
use crate::identity::PublicationId;
use crate::mark::ProducerKey;
use aconn_base::ids::Position;
use std::collections::BTreeMap;
use std::ops::Bound::{self, Excluded, Included};
use std::ops::RangeBounds;

/// How many later lives are looked at for one that sends again what an earlier one has lost.
const LIVES_SEARCHED: usize = 16;

/// How a publication joins on to what has been delivered of its producer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Join {
    /// All of it is new, or it has no producer.
    Whole,
    /// Its messages up to this value have been delivered. So has a hole in it, if the message after that is one of them.
    DropThrough(i64),
    /// All of it is new. It begins another sequence than the one that has been delivered, which deserves a warning.
    NewSequence,
    /// Values before its first are missing, and a silent Archive may have them.
    Silent,
    /// Values before its first are missing: `after` had been recorded, and the last that was delivered is `delivered`.
    Missing { delivered: i64, after: i64 },
}

#[derive(Clone, Copy, Debug)]
struct Last {
    value: Option<i64>,
    /// No later value was recorded by the last life that has been read.
    is_exact: bool,
}

type Key = (ProducerKey, Order);

/// For each sequence, under the last of its lives that has been read.
#[derive(Debug, Default)]
pub(super) struct Values(BTreeMap<Key, Last>);

/// The keys of the lives that are in one sequence with `id`.
fn sequence_of(holdings: &Holdings, id: PublicationId) -> Option<(Bound<Key>, Bound<Key>)> {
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

impl Values {
    fn last(&self, holdings: &Holdings, id: PublicationId) -> Option<Last> {
        let lives = self.0.range(sequence_of(holdings, id)?).map(|(_, &last)| last);
        lives.reduce(|earlier, later| Last { value: earlier.value.max(later.value), ..later })
    }

    fn has_earlier(&self, key: ProducerKey, order: Order) -> bool {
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
        let own = self.0.entry((key, publication.order())).or_insert(Last { value, is_exact });
        *own = Last { value: own.value.max(value), is_exact };
        let (keys, last) = (Vec::from_iter(self.0.range(sequence).map(|(&key, _)| key)), self.last(holdings, id));
        keys.iter().for_each(|key| _ = self.0.remove(key));
        self.0.extend(keys.last().copied().zip(last));
    }

    /// Whether a later life has all its bytes, and began at or before the last value that has been delivered.
    pub fn is_sent_again(&self, holdings: &Holdings, id: PublicationId) -> bool {
        let publication = holdings.publication(id);
        let (Some(key), Some((_, end))) = (publication.producer(), sequence_of(holdings, id)) else { return false };
        let delivered = self.last(holdings, id).and_then(|last| last.value);
        let later = holdings.lives.range((Excluded((key, publication.order())), end)).take(LIVES_SEARCHED);
        later.map(|(_, &id)| holdings.publication(id)).any(|life| {
            let after = life.producer.and_then(|producer| producer.after);
            let is_whole = life.held().first().is_some_and(|held| held.start == life.published_from());
            is_whole && after.is_some() && after <= delivered
        })
    }
}

impl Reading {
    /// A lane that is not finished has reached `position`, with `value` as in its bookmark. Call it before `join` or `next`
    /// for a producer's lane that has read anything.
    pub fn note_value(&mut self, holdings: &Holdings, id: PublicationId, position: Position, value: Option<i64>) {
        self.values.note(holdings, id, position, value);
    }

    /// Has the token keep that `id` begins a sequence, if it also has values of an earlier one.
    pub(super) fn note_sequence_start(&mut self, holdings: &Holdings, id: PublicationId) {
        let publication = holdings.publication(id);
        let Some(producer) = publication.producer.filter(|it| it.after.is_none() && publication.has_bytes()) else {
            return;
        };
        if self.values.has_earlier(producer.key, publication.order()) {
            self.memory.note_sequence_start(producer.key, publication.rank);
        }
    }

    /// For a lane at `position` in `id` that is about to read, once the lanes that it must follow have finished.
    pub fn join(&self, holdings: &Holdings, id: PublicationId, position: Position) -> Join {
        let publication = holdings.publication(id);
        let Some(producer) = publication.producer else { return Join::Whole };
        let is_at_start = position <= publication.published_from();
        let Some(Last { value: Some(delivered), is_exact }) = self.values.last(holdings, id) else {
            let is_new =
                is_at_start && producer.after.is_none() && self.values.has_earlier(producer.key, publication.order());
            return if is_new && publication.is_listed() { Join::NewSequence } else { Join::Whole };
        };
        let own = self.memory.get(id).and_then(|known| known.value);
        match producer.after.filter(|_| is_at_start) {
            Some(after) if after > delivered && is_exact && holdings.has_silent() => Join::Silent,
            Some(after) if after > delivered && is_exact => Join::Missing { delivered, after },
            Some(after) if after >= delivered => Join::Whole,
            None if own == Some(delivered) => Join::Whole,
            _ => Join::DropThrough(delivered),
        }
    }

    /// Whether a later life sends again whatever `id` has yet to give, so that nothing need wait for it.
    pub fn is_sent_again(&self, holdings: &Holdings, id: PublicationId) -> bool {
        self.values.is_sent_again(holdings, id)
    }

    /// Whether a lane is reading a later life of the same sequence, which sends again whatever `id` has yet to give.
    /// `id` then waits, holds no other back, and does not count as being behind.
    pub fn is_superseded(&self, holdings: &Holdings, id: PublicationId) -> bool {
        let Some((_, end)) = sequence_of(holdings, id) else { return false };
        let publication = holdings.publication(id);
        let has_more =
            !publication.is_active() && self.memory.get(id).is_some_and(|it| it.position < publication.end());
        let Some(key) = publication.producer().filter(|_| has_more) else { return false };
        let later = (Excluded((key, publication.order())), end);
        let is_later_life = |other: PublicationId| {
            let other = holdings.publication(other);
            let its_key = (key, other.order());
            other.producer() == Some(key) && later.contains(&its_key) && self.values.0.contains_key(&its_key)
        };
        self.memory.open_ids().any(is_later_life)
    }
}
