//! How far each publication has been read, and where the token keeps that. A source knows each by name until long after it
//! is gone. Its token moves them from bookmarks to a list of names, and from there into buckets.

use crate::holdings::{Entry, Holdings, Publication};
use crate::identity::{ByPublication, PublicationId, Rank};
use crate::mark::ProducerKey;
use crate::token::{Cursor, Finished, History, Owed, Summary, Tally};
use aconn_base::ids::{Position, RecordingId};
use std::collections::{BTreeSet, VecDeque};

/// So many finished publications keep their bookmarks.
const FINISHED_BOOKMARKS: usize = 8;
/// How many more are named, if there is room, and whether or not there is.
const MOST_NAMED: usize = 96;
const FEWEST_NAMED: usize = 8;
/// Names that matter more outlast the others, but do not take the places of these last few.
const NEWEST_NAMED: usize = 32;
/// How many of the names may be of publications that have not been begun.
const MOST_LATE: usize = 16;
/// What 4 KiB of text hold, less the stream id and the checksum.
const ROOM_BYTES: usize = 3050;
/// The most that a bookmark takes in practice, and what a producer's value adds.
const BOOKMARK_BYTES: usize = 42;
const PRODUCER_BYTES: usize = 18;
/// How far back a cursor's anchor is looked for.
const ANCHOR_SEARCH: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Place {
    /// It has not been begun, so the token says nothing of it.
    Nowhere,
    /// A lane is reading it, and the host has its bookmark.
    Open,
    /// The host still has its bookmark.
    Finished,
    Named,
    Bucket,
    /// It is as old as those whose names the source has dropped, and is passed over. If it was read, a bucket has it.
    Forgotten,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Known {
    pub place: Place,
    /// The one that the token files it under.
    pub rank: Rank,
    /// For one that is open, where its lane began. Zero stands for its first byte, wherever that is.
    pub position: Position,
    pub value: Option<i64>,
    pub is_passed: bool,
}

impl Known {
    pub fn unread(rank: Rank, position: Position) -> Self {
        Self { place: Place::Nowhere, rank, position, value: None, is_passed: false }
    }

    pub fn in_bucket(rank: Rank, position: Position) -> Self {
        Self { place: Place::Bucket, ..Self::unread(rank, position) }
    }

    fn may_have_more(&self, publication: &Publication) -> bool {
        (self.position < publication.end() && !self.awaits_first_byte(publication)) || publication.is_active()
    }

    /// An empty recording can lie beyond the first byte of its publication, and what came before can still be copied in.
    fn awaits_first_byte(&self, publication: &Publication) -> bool {
        self.position == Position::ZERO && !publication.has_bytes()
    }

    pub fn is_due(&self, publication: &Publication) -> bool {
        !self.is_passed && (self.place == Place::Nowhere || self.may_have_more(publication))
    }

    fn lets_cursor_pass(&self, holdings: &Holdings, entry: &Entry) -> bool {
        match self.place {
            Place::Nowhere => false,
            Place::Open | Place::Finished | Place::Forgotten => true,
            Place::Named if self.awaits_first_byte(holdings.publication(entry.publication)) => true,
            Place::Named | Place::Bucket => self.is_passed || self.position >= entry.end,
        }
    }
}

#[derive(Debug)]
pub(super) struct Memory {
    known: ByPublication<Known>,
    open: BTreeSet<PublicationId>,
    /// The first was finished first.
    finished: VecDeque<PublicationId>,
    history: History,
    /// For each Archive, the first id that its cursor has not passed.
    cursors: Vec<RecordingId>,
    answering: Vec<bool>,
    /// A trace may show a loss, which a silent Archive may make good. The token must not move past it meanwhile.
    is_held_back: bool,
    /// What the horizon is once it is not.
    horizon: Rank,
    /// The lowest ranks of those that a range has put back, and of those that a merge has yet to begin. A digest cannot tell
    /// read from unread among neighbours, so what is finished above either keeps its name while there is room.
    put_back_from: Option<Rank>,
    pub unmerged_from: Option<Rank>,
    is_changed: bool,
    last_summary: Option<Summary>,
}

impl Memory {
    /// The names in `history` must be those of the holdings.
    pub fn new(history: History, archive_count: usize) -> Self {
        let known = |it: &Finished| {
            let value = it.producer.and_then(|(_, value)| value);
            Known { place: Place::Named, rank: it.rank, position: it.position, value, is_passed: it.is_passed }
        };
        Self {
            known: history.finished.iter().map(|it| (it.publication, known(it))).collect(),
            open: BTreeSet::new(),
            finished: VecDeque::new(),
            horizon: history.horizon,
            history,
            cursors: vec![RecordingId::FIRST; archive_count],
            answering: vec![false; archive_count],
            is_held_back: false,
            put_back_from: None,
            unmerged_from: None,
            is_changed: true,
            last_summary: None,
        }
    }

    pub fn get(&self, id: PublicationId) -> Option<&Known> {
        self.known.get(&id)
    }

    pub fn open_ids(&self) -> impl Iterator<Item = PublicationId> {
        self.open.iter().copied()
    }

    pub fn horizon(&self) -> Rank {
        self.history.horizon
    }

    pub fn history_mut(&mut self) -> &mut History {
        self.is_changed = true;
        &mut self.history
    }

    pub fn cursor(&self, archive: usize) -> RecordingId {
        self.cursors[archive]
    }

    /// For one that is nowhere in the token, or is in one of its buckets already.
    pub fn insert(&mut self, id: PublicationId, known: Known) {
        self.known.insert(id, known);
        self.is_changed = true;
    }

    /// For one that is in a bucket, or forgotten.
    pub fn remove(&mut self, id: PublicationId) {
        self.known.remove(&id);
    }

    /// A cursor shows that `id` has been read this far, which its bucket did not.
    pub fn raise(&mut self, id: PublicationId, position: Position) {
        if let Some(known) = self.known.get_mut(&id).filter(|known| known.place == Place::Bucket) {
            known.position = known.position.max(position);
        }
    }

    pub fn raise_horizon(&mut self, rank: Rank) {
        self.horizon = self.horizon.max(rank);
        if !self.is_held_back {
            self.history.horizon = self.horizon;
        }
        self.is_changed = true;
    }

    pub fn owe(&mut self, owed: Owed) {
        self.history.owed.gap |= owed.gap;
        self.history.owed.removal |= owed.removal;
        self.is_changed = true;
    }

    pub fn sequence_start_count(&self) -> usize {
        self.history.sequence_starts.len()
    }

    pub fn note_sequence_start(&mut self, key: ProducerKey, rank: Rank) {
        let starts = &mut self.history.sequence_starts;
        let latest = starts.extract_if(.., |(other, _)| *other == key).map(|(_, rank)| rank).fold(rank, Rank::max);
        starts.drain(..starts.len().saturating_sub(History::MOST_SEQUENCE_STARTS - 1));
        starts.push((key, latest));
        self.is_changed = true;
    }

    /// `id` has just been opened at `position`, beyond its first byte, and nothing of it has been read.
    pub fn note_late_start(&mut self, id: PublicationId, position: Position) {
        if self.history.late_starts.len() < History::MOST_LATE_STARTS {
            self.history.late_starts.push((id, position));
        }
    }

    pub fn settle_owed(&mut self) {
        self.is_changed |= std::mem::take(&mut self.history.owed) != Owed::default();
    }

    /// Takes `id` out of wherever the token has it.
    fn take(&mut self, publication: &Publication) -> Known {
        let id = publication.id();
        let known = self.known.get(&id).copied().unwrap_or(Known::unread(publication.rank, Position::ZERO));
        match known.place {
            Place::Nowhere | Place::Forgotten => {}
            Place::Open => {
                self.open.remove(&id);
                self.history.late_starts.retain(|&(other, _)| other != id);
            }
            Place::Finished => self.finished.retain(|&other| other != id),
            Place::Named => self.history.finished.retain(|other| other.publication != id),
            Place::Bucket => self.history.add_to_bucket(known.rank, Tally::default() - Tally::of(id, known.position)),
        }
        self.is_changed = true;
        known
    }

    fn add_name(&mut self, publication: &Publication, known: Known) {
        let Known { rank, position, is_passed, value, .. } = known;
        let producer = publication.producer().map(|key| (key, value));
        self.history.finished.push(Finished { publication: publication.id(), rank, position, is_passed, producer });
        self.known.insert(publication.id(), Known { place: Place::Named, ..known });
    }

    fn retire(&mut self, holdings: &Holdings, id: PublicationId, change: impl FnOnce(Known) -> Known) {
        let publication = holdings.publication(id);
        let known = change(self.take(publication));
        self.add_name(publication, known);
        if !known.is_due(publication) {
            self.raise_horizon(known.rank);
        }
        while self.history.finished.len() > MOST_NAMED && self.forget_a_name(holdings) {}
    }

    /// `id` has been read up to `position`, with no lane.
    pub fn name(&mut self, holdings: &Holdings, id: PublicationId, position: Position, value: Option<i64>) {
        self.retire(holdings, id, |known| Known { position, value, ..known });
    }

    /// None of `id` is due.
    pub fn pass(&mut self, holdings: &Holdings, id: PublicationId) {
        self.retire(holdings, id, |known| Known { position: holdings.publication(id).end(), is_passed: true, ..known });
    }

    /// `id` was passed, and is due after all.
    pub fn take_back(&mut self, holdings: &Holdings, id: PublicationId) {
        self.retire(holdings, id, |known| Known { position: Position::ZERO, is_passed: false, ..known });
    }

    /// `id` is due from `position`, since the source began after what lay before was removed.
    pub fn begin_at(&mut self, holdings: &Holdings, id: PublicationId, position: Position) {
        match self.history.finished.len() < 2 * MOST_NAMED {
            true => self.name(holdings, id, position, None),
            false => self.insert(id, Known::unread(holdings.publication(id).rank, position)),
        }
    }

    /// One that comes so late that it lies within a bucket is named, which saves a later source from working that out.
    pub fn add_unread(&mut self, holdings: &Holdings, id: PublicationId) {
        let publication = holdings.publication(id);
        let is_late = self.history.floor() >= Some(publication.rank) && publication.has_bytes();
        let late_count = || self.history.finished.iter().filter(|it| it.position == Position::ZERO).count();
        match is_late && late_count() < MOST_LATE {
            true => self.begin_at(holdings, id, Position::ZERO),
            false => self.insert(id, Known::unread(publication.rank, Position::ZERO)),
        }
    }

    /// One that has grown is named again, since a bucket cannot say which of several has.
    pub fn review(&mut self, publication: &Publication) {
        let Some(&known) = self.known.get(&publication.id()) else { return };
        let has_grown = known.position < publication.end();
        let has_room = self.history.finished.len() < 2 * MOST_NAMED;
        let is_moved = match known.place {
            Place::Bucket => known.may_have_more(publication) && has_room,
            Place::Named => known.is_passed && has_grown,
            Place::Nowhere | Place::Open | Place::Finished | Place::Forgotten => false,
        };
        if is_moved {
            self.take(publication);
            let position = if known.is_passed { publication.end() } else { known.position };
            self.add_name(publication, Known { position, ..known });
        }
    }

    pub fn open(&mut self, holdings: &Holdings, id: PublicationId) -> Known {
        let known = Known { place: Place::Open, ..self.take(holdings.publication(id)) };
        self.open.insert(id);
        self.known.insert(id, known);
        known
    }

    pub fn put_back(&mut self, holdings: &Holdings, id: PublicationId) -> bool {
        let publication = holdings.publication(id);
        if self.known.get(&id).is_none_or(|known| known.place != Place::Open || known.position != Position::ZERO) {
            return false;
        }
        let known = self.take(publication);
        self.known.insert(id, Known { place: Place::Nowhere, ..known });
        self.put_back_from = self.put_back_from.into_iter().chain([known.rank]).min();
        publication.places().for_each(|(archive, id)| self.cursors[archive] = self.cursors[archive].min(id));
        true
    }

    pub fn finish(
        &mut self,
        holdings: &Holdings,
        id: PublicationId,
        position: Position,
        value: Option<i64>,
    ) -> Vec<PublicationId> {
        let known = self.take(holdings.publication(id));
        self.known.insert(id, Known { place: Place::Finished, position, value, ..known });
        self.finished.push_back(id);
        self.raise_horizon(known.rank);
        let is_over = |id: &PublicationId| !self.known[id].is_due(holdings.publication(*id));
        let spare = self.finished.len().saturating_sub(FINISHED_BOOKMARKS);
        let dropped = Vec::from_iter(self.finished.iter().copied().filter(is_over).take(spare));
        dropped.iter().for_each(|&id| self.retire(holdings, id, |known| known));
        dropped
    }

    /// Moves the name that matters least into a bucket. False if each of them has more to come.
    fn forget_a_name(&mut self, holdings: &Holdings) -> bool {
        let names = &self.history.finished;
        let lowest_unread = self.put_back_from.into_iter().chain(self.unmerged_from).min();
        let is_among_unread = |rank| lowest_unread.is_some_and(|lowest| rank >= lowest);
        let is_over = |index: &usize| {
            let Finished { publication: id, rank, .. } = names[*index];
            !self.known[&id].may_have_more(holdings.publication(id)) && !is_among_unread(rank)
        };
        let has_last_value = |index: usize| {
            let is_later =
                |(key, value), other: &Finished| other.producer.is_some_and(|it| it.0 == key && it.1 >= value);
            let producer = names[index].producer.filter(|(_, value)| value.is_some());
            producer.is_some_and(|own| !names[index + 1..].iter().any(|other| is_later(own, other)))
        };
        let older = 0..names.len().saturating_sub(NEWEST_NAMED.min(names.len() / 4));
        let index = older.filter(is_over).find(|&index| !has_last_value(index));
        let last_resort = (names.len() > History::MOST_FINISHED).then_some(0);
        let Some(index) = index.or_else(|| (0..names.len()).find(is_over)).or(last_resort) else { return false };
        let Finished { publication, rank, position, .. } = self.history.finished.remove(index);
        self.history.is_scattered |= is_among_unread(rank);
        // A bucket's digest is matched against the ends that the Archives list.
        let is_empty = self.known[&publication].awaits_first_byte(holdings.publication(publication));
        let position = if is_empty { holdings.publication(publication).end() } else { position };
        self.history.add_to_bucket(rank, Tally::of(publication, position));
        self.known.entry(publication).and_modify(|known| (known.place, known.position) = (Place::Bucket, position));
        true
    }

    /// Notes which Archives answer, and takes cursors back to any id that has turned up below them.
    pub fn look_at(&mut self, holdings: &mut Holdings, is_held_back: bool) {
        for (archive, catalogue) in holdings.catalogues.iter_mut().enumerate() {
            if let Some(id) = catalogue.lowest_added.take() {
                self.cursors[archive] = self.cursors[archive].min(id);
                self.is_changed = true;
            }
            let was_answering = std::mem::replace(&mut self.answering[archive], catalogue.is_answering);
            self.is_changed |= was_answering != catalogue.is_answering;
        }
        if std::mem::replace(&mut self.is_held_back, is_held_back) && !is_held_back {
            self.raise_horizon(self.horizon);
        }
    }

    /// Takes an Archive's cursor as far as it can go, and finds the last recording before that which can anchor it.
    fn advance(&mut self, holdings: &Holdings, archive: usize) -> Option<Cursor> {
        let (entries, cursor) = (&holdings.catalogues[archive].entries, &mut self.cursors[archive]);
        let may_pass =
            |entry: &Entry| self.known.get(&entry.publication).is_some_and(|it| it.lets_cursor_pass(holdings, entry));
        if let Some((id, _)) = entries.range(*cursor..).take_while(|(_, entry)| may_pass(entry)).last() {
            *cursor = id.next();
        }
        let is_stale = !self.answering[archive] || self.is_held_back;
        let mut passed = entries.range(..*cursor).rev().take(ANCHOR_SEARCH);
        passed.find_map(|(&id, entry)| Some(Cursor { id, stamp: entry.stamp?, is_stale }))
    }

    /// `others` are cursors on Archives that have not answered.
    pub fn history(&mut self, holdings: &Holdings, others: impl Iterator<Item = Cursor>) -> &History {
        let own = Vec::from_iter((0..self.cursors.len()).filter_map(|archive| self.advance(holdings, archive)));
        let others = others.map(|cursor| Cursor { is_stale: true, ..cursor });
        self.history.cursors = own.into_iter().chain(others).take(History::MOST_CURSORS).collect();
        let bytes =
            |id: &PublicationId| BOOKMARK_BYTES + holdings.publication(*id).producer().map_or(0, |_| PRODUCER_BYTES);
        let room = ROOM_BYTES.saturating_sub(self.open.iter().chain(&self.finished).map(bytes).sum());
        while self.history.finished.len() > FEWEST_NAMED
            && self.history.summary().len() > room
            && self.forget_a_name(holdings)
        {}
        &self.history
    }

    pub fn take_summary(&mut self, holdings: &Holdings, others: impl Iterator<Item = Cursor>) -> Option<Summary> {
        if !std::mem::take(&mut self.is_changed) {
            return None;
        }
        let summary = Some(self.history(holdings, others).summary());
        (summary != self.last_summary).then(|| self.last_summary.clone_from(&summary)).and(summary)
    }
}
