//! Which recordings on a source's several Archives are of which publication.

use super::link::Link;
use super::merge::{ListedRecording, Publication};
use crate::source::follow::catalogue::Catalogue;
use crate::source::follow::entry::{Entry, Freshness};
use crate::source::token::Bookmark;
use aconn_base::config::Channel;
use aconn_base::ids::{EpochMillis, Position, RecordingId, StreamId, TermId};
use aconn_protocol::{Client, Recording};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

/// So many publications that are done with are known by name. Earlier ones are known only by their time.
const DONE_KEPT: usize = 1024;

pub(in crate::source::follow) struct Publications {
    channel: Channel,
    /// By the id of its entry in the merged catalogue. One that has no entry yet has an id below 0.
    open: BTreeMap<RecordingId, Publication>,
    /// The same ids, by initial term id.
    index: BTreeSet<(TermId, RecordingId)>,
    next_id: RecordingId,
    next_draft_id: RecordingId,
    /// Each with how far it was read. An Archive that returns, or a standby, can show them again at any time.
    done: VecDeque<(Recording, Position)>,
    /// All that began up to this time and have stopped are done with.
    pub done_until: EpochMillis,
}

impl Publications {
    pub fn new(channel: Channel) -> Self {
        Self {
            channel,
            open: BTreeMap::new(),
            index: BTreeSet::new(),
            next_id: Recording::FIRST_MERGED_ID,
            next_draft_id: RecordingId::NONE,
            done: VecDeque::new(),
            done_until: EpochMillis::MIN,
        }
    }

    pub(super) fn copy_ids(&self, id: RecordingId) -> &[(usize, RecordingId)] {
        self.open.get(&id).map_or(&[], |publication| &publication.copy_ids)
    }

    /// The source is done with `id`, up to `position`.
    pub fn pass(&mut self, id: RecordingId, position: Position) {
        self.open.entry(id).and_modify(|publication| publication.read_to = position);
    }

    /// The host has read `id` to where its publisher ended it.
    pub fn prove_end(&mut self, id: RecordingId) {
        self.open.entry(id).and_modify(|publication| publication.is_end_proven = true);
    }

    /// The id of the entry for a token's `bookmark`. While an Archive is silent, one is made if there is none.
    pub fn claim(
        &mut self,
        bookmark: &Bookmark,
        merged: &mut Catalogue,
        stream_id: StreamId,
        has_silent: bool,
    ) -> Option<RecordingId> {
        let mut named = bookmark.recording(stream_id);
        let is_named = |id: &RecordingId| {
            let found = &merged.entries[id].recording;
            let is_same_life = found.session_id == named.session_id || found.start_time == named.start_time;
            found.has_terms_of(&named) && (is_same_life || !found.is_pinned(&self.channel))
        };
        let candidates = self.with_terms_of(&named).filter(|id| merged.entries.contains_key(id)).filter(is_named);
        let found = candidates.min_by_key(|id| merged.entries[id].recording.start_time.0.abs_diff(named.start_time.0));
        let id = found.or_else(|| {
            named.id = has_silent.then(|| self.take_id())?;
            self.insert(named.id, Publication::new(named.clone(), Position::ZERO));
            merged.entries.insert(named.id, Publication::placeholder(named.clone()));
            Some(named.id)
        })?;
        if let (Some(publication), None) = (self.open.get_mut(&id), bookmark.finished) {
            publication.expect(
                bookmark.position + i64::from(found.is_none()),
                merged.entries.get_mut(&id)?,
                has_silent,
            );
        }
        Some(id)
    }

    fn take_id(&mut self) -> RecordingId {
        self.next_id = self.next_id.next();
        self.next_id.previous()
    }

    fn with_terms_of(&self, recording: &Recording) -> impl Iterator<Item = RecordingId> + use<'_> {
        let term_id = recording.initial_term_id;
        self.index.range((term_id, RecordingId::MIN)..=(term_id, RecordingId::MAX)).map(|&(_, id)| id)
    }

    fn insert(&mut self, id: RecordingId, publication: Publication) {
        self.index.insert((publication.first.initial_term_id, id));
        self.open.insert(id, publication);
    }

    fn remove(&mut self, id: RecordingId) -> Option<Publication> {
        self.open.remove(&id).inspect(|publication| _ = self.index.remove(&(publication.first.initial_term_id, id)))
    }

    /// The id of the publication that `entry` records. None if that is done with.
    fn place(&mut self, entry: &Entry) -> Option<RecordingId> {
        let recording = &entry.recording;
        let is_same = |other: &Recording| other.is_same_publication(recording, &self.channel);
        if let Some(id) = self.with_terms_of(recording).find(|id| is_same(&self.open[id].first)) {
            return Some(id);
        }
        let read_to = self.done.iter().filter(|(done, _)| is_same(done)).map(|&(_, read_to)| read_to).max();
        let is_done = read_to.map_or(recording.start_time <= self.done_until, |read_to| entry.recorded <= read_to);
        if read_to == Some(Position::MAX) || (is_done && !entry.is_active()) {
            return None;
        }
        self.next_draft_id = self.next_draft_id.previous();
        self.insert(self.next_draft_id, Publication::new(recording.clone(), read_to.unwrap_or(Position::ZERO)));
        Some(self.next_draft_id)
    }

    fn place_all(&mut self, links: &mut [Link]) {
        self.open.values_mut().for_each(|publication| publication.copy_ids.clear());
        for (index, Link { catalogue, placed, .. }) in links.iter_mut().enumerate() {
            catalogue.entries.retain(|&copy_id, entry| {
                let known = placed.get(&copy_id).copied().filter(|id| self.open.contains_key(id));
                let is_listed = !entry.is_purged() || entry.is_abandoned();
                let Some(id) = known.or_else(|| is_listed.then(|| self.place(entry))?) else { return false };
                placed.insert(copy_id, id);
                self.open.entry(id).and_modify(|publication| publication.copy_ids.push((index, copy_id)));
                true
            });
            placed.retain(|copy_id, _| catalogue.entries.contains_key(copy_id));
        }
    }

    fn retire(&mut self, id: RecordingId) {
        let Some(publication) = self.remove(id) else { return };
        self.done.push_back((publication.first, publication.read_to));
        if self.done.len() > DONE_KEPT {
            self.done_until =
                self.done.pop_front().map_or(EpochMillis::MIN, |(it, _)| it.start_time).max(self.done_until);
        }
    }

    /// Brings `merged` up to date with `links`. True if the next merge will have more to add.
    pub(super) fn merge(&mut self, links: &mut [Link], merged: &mut Catalogue, client: &Client) -> bool {
        merged.entries.retain(|_, entry| !entry.is_passed || entry.is_active());
        let is_over = |id: &RecordingId| merged.entries.get(id).is_none_or(Entry::is_purged);
        for id in Vec::from_iter(self.open.range(RecordingId::FIRST..).map(|(&id, _)| id).filter(is_over)) {
            let recorded = merged.entries.get(&id).map_or(Position::ZERO, |entry| entry.recorded);
            self.open.entry(id).and_modify(|it| it.read_to = it.read_to.max(recorded));
            self.retire(id);
        }
        self.place_all(links);
        if merged.is_growing() {
            self.admit_drafts(links, merged);
        }
        let (mut has_news, has_silent) = (false, links.iter().any(Link::is_silent));
        for (id, publication) in &mut self.open {
            let Some(entry) = merged.entries.get_mut(id) else {
                publication.is_listed = true;
                has_news |= merged.is_growing();
                continue;
            };
            let listings = ListedRecording::all(links, &publication.copy_ids);
            has_news |= publication.update(entry, &listings, has_silent);
            entry.watch_publisher(client);
            // The Archives' next rounds begin after the lane asked, and describe what it reads.
            entry.freshness = if entry.freshness == Freshness::Stale { Freshness::Asked } else { Freshness::Fresh };
            has_news |= entry.freshness == Freshness::Asked;
        }
        has_news
    }

    /// Gives entries to those that were seen at the last merge, and to any that began before one of them.
    fn admit_drafts(&mut self, links: &mut [Link], merged: &mut Catalogue) {
        let start_time =
            |it: &Publication| ListedRecording::all(links, &it.copy_ids).iter().map(ListedRecording::start_time).min();
        let drafts = self.open.range(..RecordingId::FIRST).map(|(&id, it)| (start_time(it), -id.0, it.is_listed));
        let drafts = BTreeSet::from_iter(drafts);
        let latest = drafts.iter().filter(|draft| draft.2).map(|draft| draft.0).max();
        let has_silent = links.iter().any(Link::is_silent);
        for (_, draft_id, _) in drafts.into_iter().take_while(|draft| Some(draft.0) <= latest) {
            let (id, Some(publication)) = (self.take_id(), self.remove(RecordingId(-draft_id))) else { continue };
            let listings = ListedRecording::all(links, &publication.copy_ids);
            let Some(entry) = publication.entry(id, &listings, merged.due, has_silent) else { continue };
            merged.entries.insert(id, entry);
            publication.copy_ids.iter().for_each(|&(index, copy_id)| _ = links[index].placed.insert(copy_id, id));
            self.insert(id, publication);
        }
    }
}
