//! Keeps the model's holdings up to date with what the Archives answer, and says what they must be asked next.

use super::entry::{Defect, Entry, Freshness};
use super::recording_list::RecordingList;

use super::view::{Cause, Obstacle, Published, Round, Tail, View, Watched};
use crate::{Absence, ByPublication, Holdings, Listed, PublicationId, Reading, Scope, is_tombstone};
use aconn_base::config::Connection;
use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId};
use aconn_protocol::Recording;
use aconn_protocol::archive::{Answers, Publisher, Questions, Supplier};
use std::collections::{BTreeMap, BTreeSet};

/// What one Archive has of the stream id.
#[derive(Default)]
struct Listing {
    /// The recordings that the source may read.
    ids: BTreeMap<RecordingId, PublicationId>,
    /// Those of other channels and sessions.
    others: RecordingList,
    /// Those that hold the trace of `aconn purge`, which adds to them.
    tombstones: BTreeSet<RecordingId>,
    /// A recording has gone, or may have come and gone, since they were last described.
    may_have_purged: bool,
    next_id: RecordingId,
}

pub struct Catalogue {
    pub holdings: Holdings,
    listings: Vec<Listing>,
    watched: ByPublication<Watched>,
    /// Those with a recording that is active, or is not fresh.
    busy: BTreeSet<PublicationId>,
    /// The last to have begun.
    pub round: Round,
    /// Every Archive that answers has answered this round or a later one.
    pub answered: Round,
    /// When any publication last changed.
    pub changed: Round,
    /// For publications that are yet to be seen.
    ceiling: Position,
    /// Ids that a checkpoint names and a listing lacked, which have been found to be of another stream or channel.
    pub strangers: Vec<Recording>,
    /// When the last of the source's recordings began.
    pub latest_start: Option<EpochMillis>,
}

impl Catalogue {
    pub fn new(connection: &Connection) -> Self {
        let count = connection.each_archive().len();
        Self {
            holdings: Holdings::new(Scope::of_source(connection), count),
            listings: (0..count).map(|_| Listing::default()).collect(),
            watched: ByPublication::default(),
            busy: BTreeSet::new(),
            round: Round(0),
            answered: Round(0),
            changed: Round(0),
            ceiling: Position::MAX,
            strangers: Vec::new(),
            latest_start: None,
        }
    }

    /// `id` must have been given to `watch`, as all that an Archive lists or the model gives a bookmark for have.
    pub fn view(&self, id: PublicationId) -> View<'_> {
        let (publication, watched) = (self.holdings.publication(id), &self.watched[&id]);
        View { publication, watched, holdings: &self.holdings, answered: self.answered }
    }

    pub fn watch(&mut self, id: PublicationId) -> &mut Watched {
        self.watched.entry(id).or_insert_with(|| Watched {
            ceiling: self.ceiling,
            found: self.round,
            ..Watched::default()
        })
    }

    /// How far `id` is due. None if it came after an ARCHIVE source was created.
    pub fn due_end(&self, id: PublicationId) -> Option<Position> {
        let ceiling = self.watched.get(&id).map_or(self.ceiling, |watched| watched.ceiling);
        (ceiling > Position::MIN).then(|| ceiling.min(self.holdings.publication(id).end()))
    }

    /// Nothing more becomes due than the Archives are now known to have recorded.
    pub fn fix_ceilings(&mut self) {
        let ends = Vec::from_iter(self.holdings.in_order().iter().map(|it| (it.id(), it.end())));
        self.ceiling = Position::MIN;
        ends.into_iter().for_each(|(id, end)| self.watch(id).ceiling = end);
    }

    /// Lets go of publications that have been read and removed. Call it just after the model has been updated.
    pub fn release(&mut self, reading: &mut Reading, has_lane: impl Fn(PublicationId) -> bool) {
        for id in reading.release(&mut self.holdings, |id| self.busy.contains(&id) || has_lane(id)) {
            self.watched.remove(&id);
        }
    }

    /// Nothing of `id` is due to this source.
    pub fn close(&mut self, id: PublicationId) {
        self.watch(id).ceiling = Position::MIN;
    }

    /// The publications that an Archive which answers is recording.
    pub fn being_recorded(&self) -> impl Iterator<Item = View<'_>> {
        self.busy.iter().map(|&id| self.view(id)).filter(|view| view.is_being_recorded())
    }

    pub fn others(&self) -> impl Iterator<Item = &RecordingList> {
        self.listings.iter().map(|listing| &listing.others)
    }

    /// The recordings of this stream id, whatever their channels.
    pub fn held(&self) -> RecordingList {
        let entries = self.watched.values().flat_map(|watched| &watched.entries);
        let mut held = RecordingList::from_iter(entries.map(|entry| &entry.recording));
        self.others().for_each(|others| held.merge(others));
        held
    }

    /// How many recordings are not due at all, on the Archive that has the most of those.
    pub fn count_passed_over(&self, reading: &Reading) -> usize {
        let is_passed_over = |&&id: &&PublicationId| reading.position(&self.holdings, id).is_none();
        self.listings.iter().map(|listing| listing.ids.values().filter(is_passed_over).count()).max().unwrap_or(0)
    }

    pub fn has_recordings(&self) -> bool {
        self.listings.iter().any(|listing| !listing.ids.is_empty())
    }

    pub fn entry(&self, Supplier { archive, recording_id }: Supplier) -> Option<&Entry> {
        let entries = &self.watched[self.listings[archive].ids.get(&recording_id)?].entries;
        entries.get(place_among(entries, archive, recording_id))
    }

    pub fn entry_mut(&mut self, Supplier { archive, recording_id }: Supplier) -> Option<&mut Entry> {
        let entries = &mut self.watched.get_mut(self.listings[archive].ids.get(&recording_id)?)?.entries;
        let index = place_among(entries, archive, recording_id);
        entries.get_mut(index)
    }

    /// The last recording of `archive`.
    pub fn newest(&self, archive: usize) -> Option<&Entry> {
        let (&recording_id, _) = self.listings[archive].ids.last_key_value()?;
        self.entry(Supplier { archive, recording_id })
    }

    /// The ids that follow `last` on `archive`, and then the rest.
    pub fn ids_in_turn(&self, archive: usize, last: RecordingId) -> impl Iterator<Item = RecordingId> {
        let ids = &self.listings[archive].ids;
        ids.range(last.next()..).chain(ids.range(..=last)).map(|(&id, _)| id)
    }

    /// Something about `id` has changed, on which every Archive is to have its say.
    pub fn touch(&mut self, id: PublicationId) {
        (self.watch(id).changed, self.changed) = (self.round, self.round);
    }

    /// Has each recording of `id` described again.
    pub fn doubt(&mut self, id: PublicationId) {
        self.watch(id).entries.iter_mut().for_each(Entry::doubt);
        self.busy.insert(id);
    }

    pub fn doubt_recording(&mut self, supplier: Supplier) {
        self.entry_mut(supplier).into_iter().for_each(Entry::doubt);
        self.busy.extend(self.listings[supplier.archive].ids.get(&supplier.recording_id));
    }

    /// Has those described again that have stopped, of the last recording and the few that were open or copied with it.
    fn doubt_last_few(&mut self, archive: usize) {
        const MOST: usize = 8;
        let Some(last) = self.newest(archive) else { return };
        let ids = self.listings[archive].ids.keys().rev().take(MOST);
        let entries = ids.filter_map(|&recording_id| self.entry(Supplier { archive, recording_id }));
        let is_with_last = |it: &&Entry| {
            it.recording.id == last.recording.id || it.recording.stop_time > Some(last.recording.start_time)
        };
        let stopped = Vec::from_iter(entries.filter(|it| !it.is_active()).filter(is_with_last).map(Entry::supplier));
        stopped.into_iter().for_each(|supplier| self.doubt_recording(supplier));
    }

    /// Whether nothing that `archive` has listed remains to be asked about.
    pub fn is_fresh(&self, archive: usize) -> bool {
        let mut entries = self.busy.iter().flat_map(|id| &self.watched[id].entries);
        entries.all(|entry| entry.archive != archive || entry.freshness == Freshness::Fresh)
    }

    /// Begins a round with `archive`. The caller adds what is only routine.
    pub fn begin_round(&mut self, archive: usize) -> Questions {
        self.round.0 += 1;
        let listing = &mut self.listings[archive];
        let mut questions = Questions { list_from: Some(listing.next_id), ..Questions::default() };
        if std::mem::take(&mut listing.may_have_purged) {
            questions.descriptions.extend(&listing.tombstones);
        }
        for id in &self.busy {
            let Watched { entries, ceiling, .. } = self.watched.get_mut(id).expect("a busy publication is watched");
            for entry in entries.iter_mut().filter(|entry| entry.archive == archive) {
                if entry.is_active() && (entry.recorded < *ceiling || entry.freshness == Freshness::Unmeasured) {
                    questions.positions.push(entry.recording.id);
                }
                if entry.freshness == Freshness::Stale {
                    entry.freshness = Freshness::Asked;
                    questions.descriptions.push(entry.recording.id);
                }
            }
        }
        questions
    }

    /// Takes the first listing of a session, which has all that `archive` holds. It may have been wiped or restored.
    pub fn relist(&mut self, archive: usize, found: Vec<Recording>, next_id: RecordingId) {
        let found_ids = BTreeSet::from_iter(found.iter().map(|recording| recording.id));
        let gone = Vec::from_iter(self.listings[archive].ids.keys().copied().filter(|id| !found_ids.contains(id)));
        gone.into_iter().for_each(|id| self.remove(archive, id));
        let ids = std::mem::take(&mut self.listings[archive].ids);
        self.listings[archive] = Listing { ids, next_id, ..Listing::default() };
        let kept = found.iter().filter_map(|it| self.holdings.piece(archive, it.id));
        let kept = Vec::from_iter(kept.map(|piece| Listed { recording: piece.recording.clone(), end: piece.end }));
        self.holdings.list(archive, kept);
        self.holdings.listed_to(archive, next_id);
        for recording in found {
            let supplier = Supplier { archive, recording_id: recording.id };
            // What was asked in the last session is answered by this listing.
            let is_unseen = self.entry_mut(supplier).is_none_or(|entry| {
                entry.freshness = Freshness::Asked;
                entry.recording.is_active() || entry.recording.stop_time != recording.stop_time
            });
            let has_stopped = !recording.is_active();
            self.put(archive, recording, true);
            if is_unseen && let Some(entry) = self.entry_mut(supplier) {
                entry.has_stopped_unseen = has_stopped;
            }
        }
    }

    /// Takes the answers to any other round. True if a recording has grown.
    pub fn take(&mut self, archive: usize, answers: Answers) -> bool {
        let mut has_grown = false;
        for (recording_id, position) in answers.positions {
            // Whether a position is still that of the same session is for the description to say.
            let is_meant = |entry: &&mut Entry| entry.freshness != Freshness::Asked;
            let Some(entry) = self.entry_mut(Supplier { archive, recording_id }).filter(is_meant) else { continue };
            let Some(position) = position else {
                entry.miss_position();
                continue;
            };
            has_grown |= position != entry.recorded;
            entry.measure(position);
            self.holdings.set_end(archive, recording_id, position);
        }
        for (recording_id, found) in answers.descriptions {
            match found {
                Some(recording) => self.put(archive, recording, false),
                None => self.remove(archive, recording_id),
            }
        }
        if let Some((found, next_id)) = answers.listing {
            // The last may have been extended just before the next began, and the source is about to leave it.
            if !found.is_empty() {
                self.doubt_last_few(archive);
            }
            let listing = &mut self.listings[archive];
            listing.may_have_purged |= next_id.0 - listing.next_id.0 > found.len() as i64;
            listing.next_id = listing.next_id.max(next_id);
            found.into_iter().for_each(|recording| self.put(archive, recording, true));
            self.holdings.listed_to(archive, next_id);
        }
        has_grown
    }

    fn put(&mut self, archive: usize, recording: Recording, is_listed: bool) {
        let supplier = Supplier { archive, recording_id: recording.id };
        // An Archive that has been wiped or restored can give an id out again.
        let is_another = |entry: &Entry| entry.recording.start_time != recording.start_time || is_tombstone(&recording);
        if self.entry(supplier).is_some_and(is_another) {
            self.remove(archive, recording.id);
        }
        if self.entry(supplier).is_some() {
            return self.describe(supplier, recording);
        }
        let Some(id) = self.holdings.put(archive, Listed::from(recording.clone())) else {
            match is_listed {
                _ if is_tombstone(&recording) => _ = self.listings[archive].tombstones.insert(recording.id),
                true => self.listings[archive].others.add(&recording),
                false => self.strangers.push(recording),
            }
            return;
        };
        self.listings[archive].ids.insert(recording.id, id);
        self.latest_start = self.latest_start.max(Some(recording.start_time));
        self.busy.extend(recording.is_active().then_some(id));
        let watched = self.watch(id);
        let index = place_among(&watched.entries, archive, recording.id);
        // Most have one recording, and a vector would make room for four.
        if watched.entries.len() < 2 {
            watched.entries.reserve_exact(1);
        }
        watched.entries.insert(index, Entry::new(archive, recording));
        self.touch(id);
    }

    fn describe(&mut self, supplier: Supplier, recording: Recording) {
        let id = self.listings[supplier.archive].ids[&supplier.recording_id];
        let entry = self.entry_mut(supplier).expect("it has been listed");
        let (before, was_abandoned) = (entry.recording.clone(), entry.is_abandoned());
        let is_extended = entry.describe(recording);
        entry.has_stopped_unseen &= !entry.is_active();
        let (mut recording, end) = (entry.recording.clone(), entry.recorded);
        // One that is active is busy already.
        if recording == before && entry.is_abandoned() == was_abandoned {
            return;
        }
        // To the model, one that is abandoned has stopped, and grows when its Archive is restarted.
        recording.stop_position = recording.stop_position.or(entry.is_abandoned().then_some(end));

        let (is_of_other_session, watched) = (recording.session_id != before.session_id, self.watch(id));
        watched.extensions += u32::from(is_extended);

        if is_of_other_session {
            (watched.published, watched.reported_to) = (Published::Unknown, Position::ZERO);
        }
        // A copy that was stopped when last described may have been brought up to date.
        let is_other_copy = |entry: &&mut Entry| entry.archive != supplier.archive && !entry.is_active();
        watched.entries.iter_mut().filter(is_other_copy).for_each(Entry::doubt);
        self.busy.insert(id);
        self.holdings.put(supplier.archive, Listed { recording, end });
        self.touch(id);
    }

    fn remove(&mut self, archive: usize, recording_id: RecordingId) {
        let listing = &mut self.listings[archive];
        listing.tombstones.remove(&recording_id);
        let Some(id) = listing.ids.remove(&recording_id) else { return };
        listing.may_have_purged = true;
        let watched = self.watch(id);
        let entry = watched.entries.remove(place_among(&watched.entries, archive, recording_id));
        watched.has_lost_a_rewrite |= entry.is_rewritten();
        if entry.is_active() {
            watched.tail = Tail::Purged(archive, entry.recorded);
        }
        self.holdings.remove(archive, recording_id);
        self.touch(id);
    }

    /// Call it after each round. `look_for_publisher` gets each growing publication once, with an active recording of it.
    pub fn tidy(&mut self, mut look_for_publisher: impl FnMut(PublicationId, &Recording)) {
        self.busy.retain(|id| {
            let watched = self.watched.get_mut(id).expect("a busy publication is watched");
            let active = watched.entries.iter().find(|entry| entry.is_active());
            if let (Some(entry), Published::Unknown, Position::MAX) = (active, watched.published, watched.ceiling) {
                watched.published = Published::Sought;
                look_for_publisher(*id, &entry.recording);
            }
            active.is_some() || watched.entries.iter().any(|entry| entry.freshness != Freshness::Fresh)
        });
    }

    /// False once there is no more to be learnt of that publisher.
    pub fn take_publisher(&mut self, id: PublicationId, publisher: Publisher) -> bool {
        let published = &mut self.watch(id).published;
        match (*published, publisher) {
            (Published::Sought | Published::At(_), Publisher::At(position)) => *published = Published::At(position),
            (Published::Sought, Publisher::Elsewhere) => *published = Published::Elsewhere,
            (Published::Sought | Published::At(_), Publisher::EndedAt(end)) => self.end_publisher(id, end),
            _ => {}
        }
        self.watched[&id].published.is_open()
    }

    /// The publisher of `id` has been seen to end at `end`. Any Archive may hold what the others lack of that.
    pub fn end_publisher(&mut self, id: PublicationId, end: Position) {
        if std::mem::replace(&mut self.watch(id).published, Published::EndedAt(end)).end().is_none() {
            // One that had stopped may have been brought up to date from another Archive.
            self.watch(id)
                .entries
                .iter_mut()
                .filter(|entry| !entry.is_active() && entry.recorded < end)
                .for_each(Entry::doubt);
            self.busy.insert(id);
            self.touch(id);
        }
    }

    /// What the publisher wrote beyond a stopped publication whose end is missing. The same GAP covers that.
    pub fn take_unrecorded_after(&mut self, id: PublicationId, obstacle: &Obstacle) -> i64 {
        let view = self.view(id);
        if view.is_being_recorded() || obstacle.resume_at < view.recorded() || obstacle.missing.end < view.due_end() {
            return 0;
        } else if view.watched.published.is_open() {
            // A recording that begins now can still get the last that it has written, so that is reported later.
            let reported_to = &mut self.watch(id).reported_to;
            *reported_to = obstacle.missing.end.max(*reported_to);
            return 0;
        }
        // A producer sends again what was not recorded.
        let is_lost = view.publication.producer().is_none();
        let bytes = self.watch(id).write_off_published(obstacle.missing.end);
        if is_lost { bytes } else { 0 }
    }

    /// Sees that what has just been reported to a host at `reached` is not met again.
    pub fn write_off(&mut self, id: PublicationId, reached: Position, obstacle: &Obstacle) {
        let &Obstacle { cause, resume_at, .. } = obstacle;
        let is_last = self.view(id).next_held(reached).is_none();
        let watched = self.watch(id);
        // Positions that the extension's publisher wrote say nothing of what the host lacks.
        if cause == Cause::Gone && std::mem::take(&mut watched.has_lost_a_rewrite) {
            watched.published = Published::Unknown;
        }
        match cause {
            Cause::Gone | Cause::Damaged(Defect::Abandoned | Defect::NeverBegan) => watched.tail = Tail::Reported,
            Cause::Absent(Absence::Truncated) if resume_at > reached => {}
            Cause::Absent(Absence::Truncated) | Cause::Damaged(Defect::Truncated | Defect::Rewritten) if is_last => {
                watched.entries.iter_mut().for_each(Entry::accept);
                // The GAP of unknown size also stands for what the publisher that has ended wrote.
                if cause == Cause::Damaged(Defect::Rewritten) && watched.published.end().is_some() {
                    watched.published = Published::Unknown;
                }
                // If it was rewritten before this source was created, the rest of it is due.
                let is_rest_due = cause == Cause::Damaged(Defect::Rewritten) && watched.extensions == 0;
                if watched.ceiling < Position::MAX && !is_rest_due {
                    watched.ceiling = resume_at;
                }
                self.holdings.forget_truncations(id);
            }
            _ => {}
        }
    }

    /// A host has read `session_id` up to `reached`. If no recording goes so far, another session may have extended one from
    /// before there.
    pub fn suspect_rewrite(&mut self, id: PublicationId, session_id: SessionId, reached: Position) {
        if reached > self.view(id).recorded() {
            let entries = self.watch(id).entries.iter_mut();
            entries.filter(|entry| entry.recording.session_id != session_id).for_each(Entry::mark_rewritten);
        }
    }

    /// A host has ended at `reached`. If it has had live messages that were never recorded, an extension would reuse their positions.
    pub fn note_end_of_reading(&mut self, id: PublicationId, reached: Position) {
        let recorded = self.view(id).recorded();
        for entry in &mut self.watch(id).entries {
            if reached > recorded && entry.recorded == recorded && !entry.is_active() {
                entry.cut_at(recorded);
            }
        }
    }

    /// The last recording of `own` and of each other publication that is being recorded. None if there is no such other.
    pub fn rivals_of(&self, own: PublicationId) -> Option<RecordingList> {
        let rivals = Vec::from_iter(self.being_recorded().map(|view| view.publication).filter(|it| it.id() != own));
        let pieces = rivals.iter().copied().chain([self.holdings.publication(own)]).filter_map(|it| it.pieces().last());
        (!rivals.is_empty()).then(|| pieces.map(|piece| &piece.recording).collect())
    }
}

/// Where a recording is among those of its publication, or else where it belongs.
fn place_among(entries: &[Entry], archive: usize, id: RecordingId) -> usize {
    entries.partition_point(|entry| (entry.archive, entry.recording.id) < (archive, id))
}
