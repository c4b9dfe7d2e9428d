//! Puts new publications in order. A mark gives that outright. Without one there are only start times, so these are
//! corrected by what the recording ids show of the clocks.

use super::{Holdings, Order, Publication};
use crate::identity::{PublicationId, Rank};
use crate::mark::ProducerKey;
use std::collections::{BTreeMap, BTreeSet};

/// Start times that differ by less show nothing of the clocks.
const JITTER_MILLIS: u64 = 1000;

impl Publication {
    /// That of its mark, or else its earliest start time on the first Archive that has it.
    fn first_rank(&self) -> Rank {
        let held = self.pieces.iter().map(|piece| (!piece.is_marked, piece.archive, piece.rank));
        let removed = self.removals.iter().map(|removal| (!self.is_marked, removal.archive, removal.rank));
        let first = held.chain(removed).min().map(|(_, _, rank)| rank);
        self.mark.as_ref().map(|mark| mark.rank).or(first).unwrap_or(self.rank)
    }
}

impl Holdings {
    /// Gives an order to each publication that has none, and brings the indexes of producers up to date.
    pub fn settle(&mut self) {
        let unsettled = std::mem::take(&mut self.unsettled);
        let new = BTreeSet::from_iter(unsettled.iter().copied().filter(|&id| self.publication(id).order.is_none()));
        for &id in &new {
            self.publications.entry(id).and_modify(|publication| publication.rank = publication.first_rank());
        }
        (0..self.catalogues.len()).for_each(|archive| self.order_by_ids(archive, &new));
        for &id in &new {
            let (rank, order) = (self.publication(id).rank, self.publication(id).order);
            let order = order.unwrap_or_else(|| self.take_order(rank));
            self.publications.entry(id).and_modify(|publication| publication.order = Some(order));
        }
        self.order_lives(&new);
        for &id in &unsettled {
            let publication = &self.publications[&id];
            let Some(producer) = publication.producer else { continue };
            self.lives.insert((producer.key, publication.order()), id);
            self.sequence_starts.extend(publication.sequence_start());
        }
        self.note_returns(&unsettled);
        match self.changed.is_empty() {
            true => self.changed = unsettled,
            false => self.changed.extend(unsettled),
        }
    }

    /// The rank of the first life of the sequence that `life` is in. None if no such life is known.
    pub(crate) fn first_life_of(&self, life: (ProducerKey, Order)) -> Option<Rank> {
        let start = self.sequence_starts.range((life.0, Order::default())..=life).next_back()?;
        Some(self.returns.get(start).copied().unwrap_or(start.1.rank))
    }

    /// Finds those of `ids` that go on with an older sequence than the life before them.
    fn note_returns(&mut self, ids: &BTreeSet<PublicationId>) {
        let with_first = ids.iter().map(|&id| self.publication(id)).filter_map(|life| {
            let (key, start) = life.sequence_start().filter(|&(_, start)| start < life.order())?;
            Some(((key, life.order()), start.rank))
        });
        for (life, first) in BTreeMap::from_iter(with_first) {
            if self.first_life_of(life) != Some(first) {
                self.sequence_starts.insert(life);
                self.returns.insert(life, first);
            }
        }
    }

    /// Goes through those of `new` that `archive` has, by rising id.
    fn order_by_ids(&mut self, archive: usize, new: &BTreeSet<PublicationId>) {
        let places = new.iter().flat_map(|&id| self.publication(id).places());
        let Some(first_id) = places.filter(|&(on, _)| on == archive).map(|(_, id)| id).min() else { return };
        let catalogue = &self.catalogues[archive];
        let from = catalogue.entries.range(..first_id).next_back().map_or(first_id, |(&id, _)| id);
        let entries = Vec::from_iter(catalogue.entries.range(from..).map(|(&id, it)| (id, it.publication, it.rank)));
        // How far this Archive's clock is behind that of the Archives that were put in order before it.
        let offset_by = |publication: &Publication, rank: Rank| {
            let is_first_here = || publication.pieces_on(archive).all(|piece| piece.rank >= rank);
            let is_shared = publication.order.is_some() && !publication.is_marked && is_first_here();
            is_shared.then(|| publication.rank.number() - rank.number())
        };
        let offsets = Vec::from_iter(entries.iter().map(|&(_, id, rank)| offset_by(self.publication(id), rank)));
        let mut offset = offsets.iter().find_map(|&offset| offset).unwrap_or(0);
        let mut latest = catalogue.compacted.map_or(Rank::default(), |compacted| compacted.rank);
        // Of the recording before: its start time, and whether its clock was slow.
        let (mut last_start, mut was_slow) = (None, false);
        for (&(recording_id, id, _), own_offset) in entries.iter().zip(offsets) {
            offset = own_offset.unwrap_or(offset);
            let publication = self.publication(id);
            let start = self.piece(archive, recording_id).map(|piece| Rank::new(piece.recording.start_time.0));
            if publication.order.is_none() {
                let by_clock = publication.rank.plus(offset);
                // A copy stops when it is copied. One that stopped before an earlier id began was recorded here, after
                // the clock had been set back.
                let was_recorded_here = self.piece(archive, recording_id).is_some_and(|piece| {
                    let stop_time = piece.recording.stop_time.filter(|_| !piece.recording.is_active());
                    let is_new_copy = piece.positions().is_empty() && stop_time == Some(piece.recording.start_time);
                    !is_new_copy && stop_time.is_none_or(|stop| Rank::new(stop.0).plus(offset) < latest)
                });
                let rank = match was_recorded_here {
                    _ if publication.is_marked => publication.rank,
                    true => by_clock.max(latest.plus(1)),
                    false => by_clock,
                };
                // Its rank is only one above the last, though the two did not begin at once.
                let own = if publication.is_marked { start.zip(last_start) } else { Some((by_clock, latest)) };
                let is_apart = own.is_some_and(|(own, last)| own.number().abs_diff(last.number()) > JITTER_MILLIS);
                let has_slow_clock = rank == latest.plus(1) && (was_slow || is_apart);
                let order = Some(self.take_order(rank));
                self.publications.entry(id).and_modify(|it| (it.order, it.has_slow_clock) = (order, has_slow_clock));
            }
            (last_start, was_slow) = (start, self.publication(id).has_slow_clock);
            latest = latest.max(self.publication(id).order().rank);
        }
    }

    /// Within one sequence of values, a producer's lives trade places until they are in the order of their marks.
    fn order_lives(&mut self, new: &BTreeSet<PublicationId>) {
        let mut producers = BTreeMap::<ProducerKey, Vec<_>>::new();
        for publication in new.iter().map(|&id| self.publication(id)).filter(|it| !it.is_marked) {
            if let Some((key, mark)) = publication.producer.and_then(|it| Some((it.key, it.mark?))) {
                producers.entry(key).or_default().push((publication.order(), mark, publication.id));
            }
        }
        for mut lives in producers.into_values() {
            lives.sort();
            let mut numbers = BTreeSet::new();
            let mut sequence = 0;
            let mut by_mark = Vec::from_iter(lives.iter().map(|&(_, mark, id)| {
                // Only a producer that finds none of its lives uses the number of one again with no `aconn-after`.
                if mark.after.is_none() && mark.part == 0 && numbers.contains(&mark.life.number) {
                    sequence += 1;
                    numbers.clear();
                }
                numbers.insert(mark.life.number);
                (sequence, mark, id)
            }));
            by_mark.sort();
            for (&(order, ..), (.., id)) in lives.iter().zip(by_mark) {
                self.publications.entry(id).and_modify(|publication| publication.order = Some(order));
            }
        }
    }
}
