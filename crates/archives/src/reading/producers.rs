//! A producer's lives are one sequence of values, in which two lives can both have recorded the same.

use super::Reading;
use super::values::{LIVES_SEARCHED, Last, sequence_of};
use crate::holdings::{Holdings, Order, Publication};
use crate::identity::{PublicationId, Rank};
use crate::mark::ProducerKey;
use crate::token::{Bookmark, History};
use aconn_base::ids::Position;
use std::ops::Bound::{Excluded, Included};
use std::ops::RangeBounds;

/// How a publication joins on to what has been delivered of its producer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Join {
    /// All of it is new, or it has no producer.
    Whole,
    /// Its messages up to this value have been delivered. So has a hole in it, if the message after that is one of them.
    DropThrough(i64),
    /// All of it is new. It begins another sequence than the one that has been delivered, which deserves a warning.
    NewSequence,
    /// Values before its first are missing, and a silent Archive may have them. Or only its first message can show that it
    /// begins a sequence.
    Undecided,
    /// Values before its first are missing: `after` had been recorded, and the last that was delivered is `delivered`.
    Missing { delivered: i64, after: i64 },
}

impl Reading {
    /// A lane that is not finished has reached `position`, with `value` as in its bookmark. Call it before `join` or `next`
    /// for a producer's lane that has read anything.
    pub fn note_value(&mut self, holdings: &Holdings, id: PublicationId, position: Position, value: Option<i64>) {
        self.values.note(holdings, id, position, value);
    }

    /// The host has run ahead of the recordings of `id`, and is not known to have had any value above `highest`.
    pub fn note_highest_value(&mut self, holdings: &Holdings, id: PublicationId, highest: i64) {
        self.values.set_bound(holdings, id, highest);
    }

    /// Whether a bookmark lies beyond its recordings, and the next life, which has not been read, begins above its value.
    /// Only the last value that is recorded can then show whether any are missing between the two.
    pub fn may_lack_values_after(&self, holdings: &Holdings, bookmark: &Bookmark) -> bool {
        let publication = holdings.publication(bookmark.publication);
        let (Some(key), Some((_, end))) = (publication.producer(), sequence_of(holdings, publication.id)) else {
            return false;
        };
        let is_unread = |life: &Publication| self.position(holdings, life.id) <= Some(life.published_from());
        let mut later = holdings.lives.range((Excluded((key, publication.order())), end));
        let next = later.next().map(|(_, &id)| holdings.publication(id)).filter(|life| is_unread(life));
        bookmark.position > publication.end() && next.and_then(|life| life.producer?.after) > bookmark.value
    }

    /// Has the token keep where the sequence of `id` begins.
    pub(super) fn note_sequence_start(&mut self, holdings: &Holdings, id: PublicationId) {
        let publication = holdings.publication(id);
        let Some((key, start)) = publication.sequence_start() else { return };
        let has_returned = holdings.returns.contains_key(&(key, publication.order()));
        let start = if has_returned { publication.order() } else { start };
        // It matters less for a first sequence, where only a later one that a slow clock ranks below it needs that.
        let has_room =
            || publication.is_marked && self.memory.sequence_start_count() < History::MOST_SEQUENCE_STARTS / 2;
        if self.values.has_earlier(key, start) || has_room() {
            self.memory.note_sequence_start(key, start.rank.min(publication.rank));
        }
    }

    /// After a wipe, a sink whose clock is slow can begin a new sequence that ranks among the lives of one that has been read.
    /// Those that rank above it do not become part of it.
    pub(super) fn keep_sequences_apart(&mut self, holdings: &mut Holdings, id: PublicationId) {
        let publication = holdings.publication(id);
        let Some((key, start)) = publication.sequence_start().filter(|&(_, start)| start == publication.order()) else {
            return;
        };
        if self.memory.get(id).is_some_and(|known| known.position > Position::ZERO) {
            return;
        }
        for (&life, last) in self.values.0.range((Excluded((key, start)), Included((key, Order::LAST)))) {
            let is_taken_in = holdings.first_life_of(life) == Some(start.rank);
            if let Some(first) = last.began_by.filter(|&first| first < start.rank && is_taken_in) {
                holdings.sequence_starts.insert(life);
                holdings.returns.insert(life, first);
                self.memory.note_sequence_start(key, life.1.rank);
            }
        }
    }

    /// A token has no `aconn-first` for the lives that have gone. But it has a sequence start for each producer of which it
    /// has read more than one sequence, so `starts` and the earliest life with a value show when theirs had begun.
    pub(super) fn date_sequences(&mut self, starts: &[(ProducerKey, Rank)], valued: &[(ProducerKey, Rank)]) {
        for (&(key, order), last) in &mut self.values.0 {
            let first_of = |all: &[(ProducerKey, Rank)]| all.iter().filter(|it| it.0 == key).map(|it| it.1).min();
            last.began_by = last.began_by.or(first_of(starts).or(first_of(valued)).filter(|&rank| rank <= order.rank));
        }
    }

    /// The lane of `id` has ended without finishing it, or reads again. While it rests, it stands in for no earlier life.
    pub fn set_resting(&mut self, id: PublicationId, is_resting: bool) {
        self.joined.remove(&id);
        _ = if is_resting { self.resting.insert(id) } else { self.resting.remove(&id) };
    }

    /// The lane of `id` has acted on `join`. Whatever an earlier life gave from now on, it would give again.
    pub fn note_joined(&mut self, holdings: &Holdings, id: PublicationId) {
        self.joined.extend(holdings.publication(id).producer().map(|_| id));
    }

    /// For a life that lacks the values which follow `delivered`. After a failover and back, they are in a life that the
    /// source began after, which then becomes due. True if `id` is to wait for an earlier life.
    pub fn take_back_life_before(&mut self, holdings: &Holdings, id: PublicationId, delivered: i64) -> bool {
        let publication = holdings.publication(id);
        let (Some(key), Some((start, _))) = (publication.producer(), sequence_of(holdings, id)) else { return false };
        let earlier = holdings.lives.range((start, Excluded((key, publication.order())))).rev();
        let earlier = earlier.map(|(_, &id)| holdings.publication(id)).filter(|life| life.has_bytes());
        let is_passed = |life: &Publication| self.memory.get(life.id).is_some_and(|known| known.is_passed);
        let may_have_them = |life: &&Publication| {
            let is_due = is_passed(life) || self.unread.contains_key(&life.order());
            is_due && !life.pieces().is_empty() && life.producer.and_then(|it| it.after) <= Some(delivered)
        };
        let Some(life) = earlier.take(LIVES_SEARCHED).find(may_have_them) else { return false };
        if is_passed(life) {
            self.memory.take_back(holdings, life.id);
            self.review(holdings, life.id);
        }
        !self.is_superseded(holdings, life.id)
    }

    /// For a lane at `position` in `id` that is about to read, once the lanes that it must follow have finished.
    pub fn join(&self, holdings: &Holdings, id: PublicationId, position: Position) -> Join {
        let publication = holdings.publication(id);
        let Some(producer) = publication.producer else { return Join::Whole };
        let is_at_start = position <= publication.published_from();
        let last = self.values.last(holdings, id);
        let had = last.and_then(|last| Some(last.bound?).max(last.value));
        if let Some((after, had)) = producer.after.zip(had).filter(|(after, had)| is_at_start && after > had) {
            return if holdings.has_silent() { Join::Undecided } else { Join::Missing { delivered: had, after } };
        }
        let Some(Last { value: Some(delivered), .. }) = last else {
            let has_earlier = self.values.has_earlier(producer.key, publication.order())
                || self.may_have_read_before(holdings, publication);
            let follows_another = |(key, start): (_, Order)| self.values.has_earlier(key, start);
            let is_first = producer.after.is_none() && has_earlier;
            let is_new = is_at_start && (is_first || publication.sequence_start().is_some_and(follows_another));
            return if is_new && publication.is_listed() { Join::NewSequence } else { Join::Whole };
        };
        let own = self.memory.get(id).and_then(|known| known.value);
        match producer.after.filter(|_| is_at_start) {
            Some(after) if after >= delivered => Join::Whole,
            None if own == Some(delivered) => Join::Whole,
            None if producer.after.is_none() && publication.is_active() && !publication.has_bytes() => Join::Undecided,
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
            let has_begun = self.values.0.contains_key(&its_key) || self.joined.contains(&other.id);
            other.producer() == Some(key) && later.contains(&its_key) && has_begun
        };
        self.memory.open_ids().filter(|other| !self.resting.contains(other)).any(is_later_life)
    }
}
