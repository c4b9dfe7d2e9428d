//! Turns the catalogues of a set of Archives into publications. Each change takes logarithmic time.

mod names;
mod order;
mod overlap;
mod piece;
mod publication;
mod scope;

pub(crate) use overlap::RACE_MILLIS;
pub use piece::Piece;
pub use publication::{Absence, Next, Order, Publication};
pub use scope::{Listed, Scope};

use crate::identity::{ByPublication, PublicationId, Rank, Stamp, hash};
use crate::mark::{FirstLife, ProducerKey, ProducerMark, PublicationMark, SoleRecorder};
use crate::trace::{self, Compacted, RemovedRecording, Trace};
use aconn_base::config::Channel;
use aconn_base::ids::{ControlSessionId, Position, RecordingId, SessionId, TermId};
use aconn_protocol::Recording;
use names::Names;
use publication::{Producer, Removal};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};

/// One id of an Archive, whose recording it has or has had.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub publication: PublicationId,
    pub rank: Rank,
    pub end: Position,
    /// None if a later listing could not find the same: it is active, empty, or gone without a trace.
    pub stamp: Option<Stamp>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Catalogue {
    pub is_answering: bool,
    pub entries: BTreeMap<RecordingId, Entry>,
    /// The ids that it is known to have for other streams, channels and sessions, or for copies of tombstones.
    pub other_ids: BTreeSet<RecordingId>,
    /// It has given out every id below this.
    pub next_id: RecordingId,
    pub compacted: Option<Compacted>,
    /// The lowest id that has been added since a `Reading` last looked.
    pub lowest_added: Option<RecordingId>,
}

/// What one to eight Archives hold of one stream. Each is known by its place in the set, and is silent until it is listed.
#[derive(Clone, Debug)]
pub struct Holdings {
    pub(crate) scope: Scope,
    pub(crate) catalogues: Vec<Catalogue>,
    /// Boxed, since up to half of a table's places are empty.
    publications: ByPublication<Box<Publication>>,
    names: Names,
    /// The recordings with pinned ids, which only their times and positions can tell apart if they have no mark.
    pinned: BTreeMap<(TermId, SessionId, Rank), PublicationId>,
    /// Each producer's publications.
    pub(crate) lives: BTreeMap<(ProducerKey, Order), PublicationId>,
    /// Those of `lives` that hold something and have no `aconn-after`, and those that an `aconn-first` names.
    pub(crate) sequence_starts: BTreeSet<(ProducerKey, Order)>,
    /// Those of `sequence_starts` that go back to an older sequence, as after a restore, with the rank of its first life.
    pub(crate) returns: BTreeMap<(ProducerKey, Order), Rank>,
    /// Those that have changed since `settle`, and since a `Reading` last looked.
    unsettled: BTreeSet<PublicationId>,
    pub(crate) changed: BTreeSet<PublicationId>,
    next_sequence: u64,
    /// How many recordings have been removed since the last `release`.
    pub(crate) removal_count: usize,
}

impl Holdings {
    pub fn new(scope: Scope, archive_count: usize) -> Self {
        Self {
            scope,
            catalogues: vec![Catalogue::default(); archive_count],
            publications: ByPublication::default(),
            names: Names::default(),
            pinned: BTreeMap::new(),
            lives: BTreeMap::new(),
            sequence_starts: BTreeSet::new(),
            returns: BTreeMap::new(),
            unsettled: BTreeSet::new(),
            changed: BTreeSet::new(),
            next_sequence: 0,
            removal_count: 0,
        }
    }

    /// From each Archive's whole catalogue, or None for one that does not answer. Its publications are in order.
    pub fn of<'a>(scope: Scope, listings: impl IntoIterator<Item = Option<&'a [Listed]>>) -> Self {
        let listings = Vec::from_iter(listings);
        let mut holdings = Self::new(scope, listings.len());
        for (archive, listing) in listings.into_iter().enumerate() {
            listing.into_iter().for_each(|listing| holdings.list(archive, listing.iter().cloned()));
        }
        holdings.settle();
        holdings
    }

    /// Takes all that `archive` has of the stream, in any order, as at the start of a session. The Archive now answers.
    /// What it was known to have and no longer lists counts as removed.
    pub fn list(&mut self, archive: usize, listing: impl IntoIterator<Item = Listed>) {
        let mut listing = Vec::from_iter(listing);
        listing.sort_by_cached_key(|listed| listed.recording.id);
        let is_gone = |id: &RecordingId| listing.binary_search_by_key(id, |listed| listed.recording.id).is_err();
        for id in Vec::from_iter(self.catalogues[archive].entries.keys().copied().filter(is_gone)) {
            self.remove(archive, id);
        }
        let catalogue = &mut self.catalogues[archive];
        (catalogue.is_answering, catalogue.next_id, catalogue.compacted) = (true, RecordingId::FIRST, None);
        catalogue.other_ids.clear();
        catalogue.entries.values_mut().for_each(|entry| entry.stamp = None);
        listing.into_iter().for_each(|listed| _ = self.put(archive, listed));
    }

    /// `archive` does not answer. It counts as it was last seen, and may hold anything else too.
    pub fn silence(&mut self, archive: usize) {
        self.catalogues[archive].is_answering = false;
    }

    /// `archive` has given out every id below `next_id`, to whatever stream.
    pub fn listed_to(&mut self, archive: usize, next_id: RecordingId) {
        let catalogue = &mut self.catalogues[archive];
        catalogue.next_id = catalogue.next_id.max(next_id);
    }

    /// Takes a recording of any stream, new or described again. None if it is out of scope, or a tombstone.
    pub fn put(&mut self, archive: usize, listed: Listed) -> Option<PublicationId> {
        let (recording, id) = (&listed.recording, listed.recording.id);
        self.listed_to(archive, id.next());
        let is_reissued = |piece: &Piece| piece.recording.start_time != recording.start_time;
        if trace::is_tombstone(recording) || self.piece(archive, id).is_some_and(is_reissued) {
            self.remove(archive, id);
        }
        let channel = self.scope.channel_of(recording);
        let trace = channel.as_ref().and_then(|channel| Trace::read(recording, channel));
        let is_data = !trace::is_tombstone(recording) && self.scope.has_session(recording.session_id);
        let is_copied_trace = !is_data && trace.as_ref().is_some_and(Trace::is_copy);
        if channel.is_none() || is_copied_trace {
            self.catalogues[archive].other_ids.insert(id);
            self.catalogues[archive].entries.remove(&id);
        } else if !is_data && trace.is_none() && !self.catalogues[archive].entries.contains_key(&id) {
            self.catalogues[archive].other_ids.insert(id);
        }
        let (start, session_id) = (recording.start_position, recording.session_id);
        let publication = channel.filter(|_| is_data).map(|channel| self.add_piece(archive, listed, &channel));
        if let Some(Trace { mut removed, compacted }) = trace {
            // A purge that was cut short leaves a trace that names its own recording, which another session may have rewritten.
            let is_outdated = |it: &RemovedRecording| {
                it.session_id != session_id && it.positions.contains(&start) && self.find(it.publication) == publication
            };
            removed.retain(|it| publication.is_none() || !is_outdated(it));
            removed.into_iter().for_each(|removed| self.add_removed(archive, removed));
            let known = &mut self.catalogues[archive].compacted;
            *known = known.iter().copied().chain(compacted).reduce(Compacted::merge);
        }
        publication
    }

    /// A source has reported what was truncated of `id`, and goes on from the cut in case it is extended.
    pub fn forget_truncations(&mut self, id: PublicationId) {
        if let Some(publication) = self.publications.get_mut(&id) {
            publication.removals.retain(|removal| removal.cause != Absence::Truncated);
            self.unsettled.insert(id);
        }
    }

    /// Takes how far an active recording has got. That is less than before if it has been truncated and extended.
    pub fn set_end(&mut self, archive: usize, id: RecordingId, end: Position) {
        let Some(entry) = self.catalogues[archive].entries.get_mut(&id) else { return };
        let Some(publication) = self.publications.get_mut(&entry.publication) else { return };
        let Ok(index) = publication.index_of(archive, id) else { return };
        if publication.pieces[index].end != end {
            (publication.pieces[index].end, entry.end) = (end, end);
            self.unsettled.insert(entry.publication);
        }
    }

    /// `archive` no longer has that recording.
    pub fn remove(&mut self, archive: usize, id: RecordingId) {
        let Some(entry) = self.catalogues[archive].entries.get_mut(&id) else { return };
        let Some(publication) = self.publications.get_mut(&entry.publication) else { return };
        let Ok(index) = publication.index_of(archive, id) else { return };
        let RemovedRecording { positions, rank, .. } = publication.remains_of(&publication.pieces[index]);
        publication.pieces.remove(index);
        publication.pieces.shrink_to_fit();
        // What was truncated of it can no longer be recorded again.
        let own = publication.removals.iter_mut().filter(|it| (it.archive, it.recording_id) == (archive, Some(id)));
        own.for_each(|removal| removal.cause = Absence::Purged);
        publication.removals.reserve_exact(1);
        entry.stamp = None;
        self.removal_count += 1;
        publication.removals.push(Removal { archive, recording_id: Some(id), positions, cause: Absence::Purged, rank });
        self.unsettled.insert(publication.id);
    }

    /// Drops all but the names of `ids`, which have no recordings. One that is listed again thus gets the same id.
    pub(crate) fn release(&mut self, ids: &BTreeSet<PublicationId>) {
        self.publications.retain(|id, _| !ids.contains(id));
        self.pinned.retain(|_, id| !ids.contains(id));
        self.lives.retain(|_, id| !ids.contains(id));
        self.catalogues.iter_mut().for_each(|it| it.entries.retain(|_, entry| !ids.contains(&entry.publication)));
        self.removal_count = 0;
    }

    /// Drops the names of `ids`, which have been released.
    pub(crate) fn forget(&mut self, ids: &BTreeSet<PublicationId>) {
        self.names.forget(ids);
    }

    pub(crate) fn has_publication(&self, id: PublicationId) -> bool {
        self.publications.contains_key(&id)
    }

    pub(crate) fn publication_count(&self) -> usize {
        self.publications.len()
    }

    pub fn archive_count(&self) -> usize {
        self.catalogues.len()
    }

    pub fn is_answering(&self, archive: usize) -> bool {
        self.catalogues[archive].is_answering
    }

    pub fn has_silent(&self) -> bool {
        self.catalogues.iter().any(|catalogue| !catalogue.is_answering)
    }

    /// # Panics
    /// If `id` did not come from these holdings, or from a `Reading` of them, or if `Reading::release` has returned it.
    pub fn publication(&self, id: PublicationId) -> &Publication {
        &self.publications[&id]
    }

    pub fn publication_of(&self, archive: usize, id: RecordingId) -> Option<&Publication> {
        self.catalogues[archive].entries.get(&id).map(|entry| self.publication(entry.publication))
    }

    pub fn piece(&self, archive: usize, id: RecordingId) -> Option<&Piece> {
        let publication = self.publication_of(archive, id)?;
        Some(&publication.pieces[publication.index_of(archive, id).ok()?])
    }

    /// Whether `archive` has lost a recording of `id` at or before `position`, with no trace to say where that ended, and
    /// has begun no other in between.
    pub(crate) fn has_untraced_end(&self, id: PublicationId, archive: usize, position: Position) -> bool {
        let publication = self.publication(id);
        let entries = publication.places().filter(|&(on, _)| on == archive);
        let has_begun = |&(_, id): &(usize, RecordingId)| {
            self.piece(archive, id).is_none_or(|piece| piece.recording.start_position <= position)
        };
        entries.filter(has_begun).max().is_some_and(|(_, last)| {
            let entry = self.catalogues[archive].entries.get(&last).filter(|entry| entry.publication == id);
            self.piece(archive, last).is_none() && entry.is_none_or(|it| it.stamp.is_none() && it.end <= position)
        })
    }

    /// Whether it is a life of a producer, and no later one is known.
    pub fn is_last_life(&self, id: PublicationId) -> bool {
        let publication = self.publication(id);
        let later = |key| self.lives.range((Excluded((key, publication.order())), Included((key, Order::LAST))));
        publication.producer().is_some_and(|key| later(key).next().is_none())
    }

    /// All that an Archive has or has had, in no order.
    pub(crate) fn listed(&self) -> impl Iterator<Item = &Publication> {
        self.publications.values().map(Box::as_ref).filter(|publication| publication.is_listed())
    }

    /// For a new `Reading`, which has looked at none of them.
    pub(crate) fn mark_all_changed(&mut self) {
        self.changed = self.listed().map(Publication::id).chain(self.changed.iter().copied()).collect();
    }

    /// All that an Archive has or has had, the earliest first. It sorts them, so it is not for every poll.
    pub fn in_order(&self) -> Vec<&Publication> {
        let mut publications = Vec::from_iter(self.listed());
        publications.sort_by_cached_key(|publication| (publication.order(), publication.id));
        publications
    }

    /// The mark for a publication that is about to be recorded. One that is recorded already, for another sink or before
    /// an outage, keeps its mark. `nonce` is the same for all its sinks, and another for each run of a publisher.
    /// `control_session` is the lowest number among the sink's sessions with its Archives.
    pub fn mark_for(
        &mut self,
        term_id: TermId,
        session_id: SessionId,
        nonce: u64,
        clock: Rank,
        control_session: Option<ControlSessionId>,
    ) -> PublicationMark {
        self.settle();
        let (publications, nonce) = (self.in_order(), hash([nonce as i64]) as u32);
        let is_own = |publication: &&&Publication| {
            let is_of_session = |piece: &Piece| piece.recording.session() == (session_id, term_id);
            let is_of_run = |piece: &Piece| !piece.is_pinned || publication.mark.iter().any(|it| it.nonce == nonce);
            publication.pieces.iter().any(|piece| is_of_session(piece) && is_of_run(piece))
        };
        let own = publications.iter().find(is_own);
        if let Some(mark) = own.and_then(|publication| publication.mark.clone()) {
            return mark;
        }
        let held = publications.iter().flat_map(|it| it.pieces.iter().map(|piece| piece.rank));
        let ranks = publications.iter().map(|it| it.order().rank).chain(held).chain(self.compacted_rank());
        let seen = ranks.max().unwrap_or_default();
        let active = publications.iter().filter(|it| it.is_active() && own.is_none_or(|own| own.id != it.id));
        let active = Vec::from_iter(active.map(|it| (it.id, it.rank, it.end())));
        let has_looked = self.catalogues.iter().any(|catalogue| catalogue.is_answering);
        let rank = own.map_or(clock.max(seen.plus(1)), |own| own.rank);
        let mut mark = PublicationMark::new(rank, nonce, has_looked.then_some(seen), &active);
        (mark.control_session, mark.sole_recorder) = (control_session, self.sole_recorder());
        mark
    }

    fn sole_recorder(&self) -> Option<SoleRecorder> {
        let mut answering = self.catalogues.iter().filter(|catalogue| catalogue.is_answering);
        let catalogue = answering.next().filter(|_| answering.next().is_none())?;
        let last_stopped = catalogue.entries.values().rev().find_map(|entry| entry.stamp)?;
        Some(SoleRecorder { last_stopped, archive_count: self.catalogues.len() as u8 })
    }

    /// The highest rank of the removed recordings that a trace no longer names.
    pub(crate) fn compacted_rank(&self) -> Option<Rank> {
        self.catalogues.iter().filter_map(|catalogue| Some(catalogue.compacted?.rank)).max()
    }

    /// The id in use for the publication that a token or a trace calls `name`.
    pub(crate) fn find(&self, name: PublicationId) -> Option<PublicationId> {
        self.names.find(name)
    }

    /// The only publication that has the prefix of `name`, whatever its session. An extension can have changed that.
    pub(crate) fn find_by_prefix(&self, name: PublicationId) -> Option<PublicationId> {
        self.names.find_by_prefix(name)
    }

    /// The id for a publication that a token names, whether or not an Archive has it yet.
    pub(crate) fn adopt(&mut self, name: PublicationId, rank: Rank, producer: Option<ProducerKey>) -> PublicationId {
        let found = self.find(name).or_else(|| self.find_by_prefix(name).filter(|_| name.may_be_pinned()));
        found.unwrap_or_else(|| {
            let producer = producer.map(|key| Producer { key, after: None, first_life: None, mark: None });
            let order = Some(self.take_order(rank));
            let publication = Publication { id: name, rank, order, producer, ..Publication::default() };
            self.names.add(name, name);
            self.publications.insert(name, Box::new(publication));
            name
        })
    }

    /// Only a bookmark knows the session of a publication that no Archive lists.
    pub(crate) fn assume_session(&mut self, id: PublicationId, session_id: SessionId) {
        if let Some(publication) = self.publications.get_mut(&id).filter(|it| !it.is_listed()) {
            publication.session_id = session_id;
        }
    }

    fn take_order(&mut self, rank: Rank) -> Order {
        self.next_sequence += 1;
        Order { rank, sequence: self.next_sequence }
    }

    /// The publication that `name` is of: `id`, or else a new one.
    fn open(&mut self, name: PublicationId, id: Option<PublicationId>) -> &mut Publication {
        let id = id.unwrap_or(name);
        self.names.add(name, id);
        self.unsettled.insert(id);
        self.publications.entry(id).or_insert_with(|| Box::new(Publication { id, ..Publication::default() }))
    }

    /// The run of a publisher with pinned ids that `piece` belongs to, by the recordings just before and after it.
    fn find_run(&self, piece: &Piece) -> Option<PublicationId> {
        let key =
            (piece.recording.initial_term_id, piece.recording.session_id, Rank::new(piece.recording.start_time.0));
        let before = self.pinned.range(..=key).next_back();
        let after = self.pinned.range((Excluded(key), Unbounded)).next();
        let mut runs = before.into_iter().chain(after).filter(|(other, _)| (other.0, other.1) == (key.0, key.1));
        let is_same_run = |other: &Piece| match other.recording.start_time <= piece.recording.start_time {
            _ if other.is_marked && piece.is_marked => false,
            true => piece.continues(other),
            false => other.continues(piece),
        };
        runs.find(|(_, id)| self.publication(**id).pieces.iter().rev().any(is_same_run)).map(|(_, &id)| id)
    }

    fn add_piece(&mut self, archive: usize, listed: Listed, channel: &Channel) -> PublicationId {
        let (mark, recording_id) = (PublicationMark::read(channel), listed.recording.id);
        let mut piece = Piece::new(archive, listed, channel, mark.as_ref(), self.scope.is_pinned);
        let known = self.piece(archive, recording_id).and(self.publication_of(archive, recording_id)).map(|it| it.id);
        let id = known.or_else(|| self.find(piece.name)).or_else(|| piece.is_pinned.then(|| self.find_run(&piece))?);
        let publication = self.open(piece.name, id);
        let (Ok(index) | Err(index)) = publication.index_of(archive, recording_id);
        let cause = Absence::Truncated;
        if known.is_some() {
            let before = publication.pieces.remove(index);
            piece.original_start = before.original_start.min(piece.recording.start_position);
            if piece.recording.is_active() {
                piece.end = piece.end.max(before.end);
            } else if piece.end < before.end {
                let (positions, rank) = (piece.end..before.end, piece.rank);
                publication.removals.push(Removal {
                    archive,
                    recording_id: Some(recording_id),
                    positions,
                    cause,
                    rank,
                });
            }
        }
        // A trace is written before its recordings are removed, and a removal can be refused.
        let own = (archive, Some(recording_id), Absence::Purged);
        publication
            .removals
            .retain(|it| (it.archive, it.recording_id, it.cause) != own || it.positions.end > piece.end);
        publication.session_id = piece.recording.session_id;
        publication.is_marked |= piece.is_marked;
        // A trace has only a part of the mark, so that of the first recording takes its place.
        let known_mark = publication
            .mark
            .take()
            .filter(|it| !publication.pieces.is_empty() || Some(it.rank) != mark.as_ref().map(|it| it.rank));
        publication.mark = known_mark.into_iter().chain(mark).min_by_key(|mark| mark.rank);
        if let (Some(key), Some(mark)) = (ProducerKey::read(channel), ProducerMark::read(channel)) {
            publication.producer = Some(Producer {
                key,
                after: mark.after,
                first_life: FirstLife::read(channel).map(|it| it.0),
                mark: Some(mark),
            });
        }
        let Recording { initial_term_id, session_id, start_time, .. } = piece.recording;
        let is_anchor = !piece.recording.is_active() && !piece.positions().is_empty();
        let stamp = is_anchor.then(|| Stamp::of(&piece.recording));
        let (entry, is_pinned) =
            (Entry { publication: publication.id, rank: piece.rank, end: piece.end, stamp }, piece.is_pinned);
        let id = publication.id;
        // Most have one recording, and a vector would make room for four.
        if publication.pieces.len() < 2 {
            publication.pieces.reserve_exact(1);
        }
        publication.pieces.insert(index, piece);
        if is_pinned {
            self.pinned.insert((initial_term_id, session_id, Rank::new(start_time.0)), id);
        }
        self.catalogues[archive].add(recording_id, entry);
        id
    }

    fn add_removed(&mut self, archive: usize, removed: RemovedRecording) {
        let RemovedRecording { id: recording_id, rank, positions, is_marked, .. } = removed;
        let is_held = recording_id.is_some_and(|id| self.piece(archive, id).is_some());
        if is_held || !self.scope.has_session(removed.session_id) {
            return;
        }
        let is_pinned_here = self.scope.is_pinned && !removed.is_pinned && !is_marked;
        let name = if is_pinned_here { removed.publication.pinned(rank.number()) } else { removed.publication };
        let publication = self.open(name, self.find(name));
        let (end, stamp) = (positions.end, (!positions.is_empty()).then_some(removed.stamp));
        let removal = Removal { archive, recording_id, positions, cause: Absence::Purged, rank };
        if !publication.removals.contains(&removal) {
            publication.removals.push(removal);
        }
        publication.is_marked |= is_marked;
        publication.had_times |= removed.has_times;
        publication.traced_end = publication.traced_end.max(removed.ended);
        publication.mark = publication.mark.take().or(removed.mark);
        publication.session_id = removed.session_id;
        if publication.producer.is_none_or(|producer| producer.mark.is_none()) {
            publication.producer =
                removed.producer.map(|(key, after)| Producer { key, after, first_life: None, mark: None });
        }
        let entry = Entry { publication: publication.id, rank, end, stamp };
        if let Some(id) = recording_id {
            self.listed_to(archive, id.next());
            self.removal_count += usize::from(!self.catalogues[archive].entries.contains_key(&id));
            self.catalogues[archive].add(id, entry);
        }
    }
}

impl Catalogue {
    fn add(&mut self, id: RecordingId, entry: Entry) {
        let publication = entry.publication;
        if self.entries.insert(id, entry).is_none_or(|before| before.publication != publication) {
            self.lowest_added = Some(self.lowest_added.map_or(id, |lowest| lowest.min(id)));
        }
    }
}
