//! Where a source starts.

use super::compaction::Compaction;
use super::evidence::Evidence;
use super::memory::{Known, Memory, Place};
use super::outlasting::{
    is_shown_to_outlast, may_have_outlasted, may_have_run_beside, resumed_beside, was_added_after,
    was_first_recorded_after,
};
use super::provenance::Provenance;
use super::{InDoubt, Loss, Reading, Refusal, name};
use crate::holdings::{Catalogue, Holdings, Order, Piece, Publication};
use crate::identity::{PublicationId, Rank};
use crate::token::{Bookmark, Content, History, Token};
use aconn_base::config::Selection;
use aconn_base::ids::{Position, RecordingId};
use std::collections::BTreeSet;

/// Two Archives can begin a few recordings in the same millisecond by chance, but not this many with no exception.
const FEWEST_COPIES: usize = 8;
/// How many unread publications from before its start a token has room to name.
pub(super) const MOST_EARLY: usize = 64;

#[derive(Clone, Copy, Debug)]
pub enum Origin<'a> {
    /// With what retention has left.
    All,
    /// For a source that delivers only a range of values. What has been removed is due if it may have had one of those.
    Values(&'a Selection),
    /// At these positions, which `Tail` has found. Any other publication is due whole.
    Tail(&'a [(PublicationId, Position)]),
    /// With the publication that began last.
    Latest,
    Token(&'a Token),
    /// In a recording of the first Archive, at its start if there is no position. The caller checks that position.
    Recording(RecordingId, Option<Position>),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// `publishers: MANY`
    pub is_many: bool,
    /// `skipMissing`
    pub skips_missing: bool,
}

#[derive(Debug)]
pub struct Start {
    pub reading: Reading,
    /// Each has been begun, so needs a lane and in the end a `finish`, even one that `is_finished`. They are in order.
    pub bookmarks: Vec<Bookmark>,
    /// How many publications `Latest` has left out.
    pub passed_over: usize,
}

impl Reading {
    /// Every Archive must have been listed, or have had its chance to answer.
    pub fn start(holdings: &mut Holdings, origin: Origin, options: Options) -> Result<Start, Refusal> {
        Self::start_with(holdings, origin, options, InDoubt::Refuse)
    }

    pub(crate) fn start_with(
        holdings: &mut Holdings,
        origin: Origin,
        options: Options,
        in_doubt: InDoubt,
    ) -> Result<Start, Refusal> {
        let (start, outcome) = Self::try_start(holdings, origin, options, in_doubt)?;
        outcome.map(|()| start)
    }

    /// A token that is refused for what the Archives hold still gives a start, which has all that it names.
    pub(super) fn try_start(
        holdings: &mut Holdings,
        origin: Origin,
        options: Options,
        in_doubt: InDoubt,
    ) -> Result<(Start, Result<(), Refusal>), Refusal> {
        holdings.settle();
        holdings.mark_all_changed();
        let mut start = match origin {
            Origin::All => Start::with_all(holdings),
            Origin::Values(selection) => Start::with_values(holdings, selection),
            Origin::Tail(starts) => Start::with_tail(holdings, starts),
            Origin::Latest => Start::with_latest(holdings, options),
            Origin::Recording(id, position) => Start::in_recording(holdings, id, position, options, in_doubt)?,
            Origin::Token(Token { content: Content::Version1(token), .. }) => {
                Start::from_version1(holdings, token, options, in_doubt)?
            }
            Origin::Token(Token { content: Content::Version2(history, bookmarks), .. }) => {
                Start::from_token(holdings, history, bookmarks)
            }
        };
        start.reading.in_doubt = in_doubt;
        let mut outcome = start.reading.update(holdings);
        if matches!(origin, Origin::Token(token) if !start.is_related(holdings, token)) {
            outcome = Err(Refusal::Unrelated);
        }
        if matches!(origin, Origin::Latest | Origin::Recording(..)) {
            start.pass_copies(holdings);
        }
        start.bookmarks.sort_by_key(|bookmark| holdings.publication(bookmark.publication).order());
        Ok((start, outcome))
    }

    /// The publication that `Origin::Latest` begins with.
    pub fn latest(holdings: &mut Holdings) -> Option<PublicationId> {
        holdings.settle();
        latest_of(holdings, &holdings.in_order()).map(Publication::id)
    }

    /// The token of a source that has no lanes but those of `bookmarks`.
    pub(crate) fn token(&mut self, holdings: &Holdings, bookmarks: Vec<Bookmark>) -> Token {
        let history = self.memory.history(holdings, self.evidence.unmatched_cursors()).clone();
        Token { stream_id: holdings.scope.stream_id, content: Content::Version2(history, bookmarks) }
    }
}

impl Start {
    fn new(holdings: &Holdings, history: History, named: Vec<(PublicationId, Rank)>) -> Self {
        let reading = Reading {
            evidence: Evidence::new(&history, named, holdings.archive_count()),
            compaction: Compaction::new(holdings.archive_count()),
            memory: Memory::new(history, holdings.archive_count()),
            values: Default::default(),
            released: Default::default(),
            unread: Default::default(),
            undecided: BTreeSet::new(),
            unfinished: BTreeSet::new(),
            resting: BTreeSet::new(),
            joined: BTreeSet::new(),
            valueless: Vec::new(),
            passed: Default::default(),
            losses: Vec::new(),
            in_doubt: InDoubt::Refuse,
        };
        Self { reading, bookmarks: Vec::new(), passed_over: 0 }
    }

    /// Nothing is read yet, and what the traces no longer name is not due.
    pub(crate) fn afresh(holdings: &Holdings, begins_at: Rank, named: Vec<(PublicationId, Rank)>) -> Self {
        let begins_at = begins_at.max(holdings.compacted_rank().map_or(Rank::default(), |rank| rank.plus(1)));
        let first =
            holdings.listed().min_by_key(|it| it.order()).map_or(Rank::default(), |publication| publication.rank);
        let horizon = begins_at.max(first).plus(-1);
        let mut start = Self::new(holdings, History { begins_at, horizon, ..History::default() }, named);
        start.reading.evidence.take_as_met(holdings);
        start.reading.compaction.pass(holdings);
        start
    }

    /// From now on, what is copied in from before the start is not due. Such copies as are due already get names.
    pub(super) fn pass_copies(&mut self, holdings: &Holdings) {
        let Reading { evidence, memory, .. } = &mut self.reading;
        evidence.passes_copies = true;
        let is_unnamed = |id: &PublicationId| memory.get(*id).is_none_or(|it| it.place == Place::Nowhere);
        let due = evidence.early_copies(holdings, holdings.in_order().iter().map(|it| it.id()).filter(is_unnamed));
        evidence.passes_copies = due.len() <= MOST_EARLY;
        memory.history_mut().passes_copies = evidence.passes_copies;
        due.into_iter().take(MOST_EARLY).for_each(|id| memory.begin_at(holdings, id, Position::ZERO));
    }

    /// `id` has been read up to `position`, and needs no lane for that.
    pub(crate) fn take_as_read(&mut self, holdings: &Holdings, id: PublicationId, position: Position) {
        self.reading.memory.name(holdings, id, position, None);
    }

    pub(crate) fn pass(&mut self, holdings: &Holdings, id: PublicationId) {
        self.reading.memory.pass(holdings, id);
    }

    pub(crate) fn resume(&mut self, holdings: &Holdings, bookmark: Bookmark) {
        let Bookmark { publication: id, rank, position, value, .. } = bookmark;
        if self.bookmarks.iter().any(|other| other.publication == id) {
            return;
        }
        if self.reading.memory.get(id).is_none() {
            self.reading.memory.insert(id, Known { value, ..Known::unread(rank, position) });
        }
        self.reading.memory.open(holdings, id);
        self.reading.values.note(holdings, id, position, value);
        self.reading.unfinished.extend((!bookmark.is_finished).then_some(id));
        self.bookmarks.push(Bookmark { producer: holdings.publication(id).producer(), ..bookmark });
    }

    pub(crate) fn lose(&mut self, loss: Loss) {
        self.reading.lose(loss);
    }

    /// What has been removed of it already is not due.
    fn take_as_held(&mut self, holdings: &Holdings, publication: &Publication) {
        if publication.pieces().is_empty() {
            self.take_as_read(holdings, publication.id(), publication.end());
        } else if publication.held_from() > publication.recorded_from() {
            // A silent Archive may hold what the others never had.
            let position = if holdings.has_silent() { publication.removed_to() } else { publication.held_from() };
            self.reading.memory.begin_at(holdings, publication.id(), position);
        }
    }

    fn with_all(holdings: &Holdings) -> Self {
        let mut start = Self::afresh(holdings, Rank::default(), Vec::new());
        // The producers that have a life due. What a later one of that sequence lacks of its start is a hole in their values.
        let mut begun = BTreeSet::new();
        for publication in holdings.in_order() {
            let (producer, is_held) =
                (publication.producer, publication.pieces().iter().any(|it| !it.positions().is_empty()));
            let goes_on = producer.is_some_and(|it| it.after.is_some() && begun.contains(&it.key));
            if !(goes_on && is_held) {
                start.take_as_held(holdings, publication);
            }
            match producer {
                Some(producer) if is_held => _ = begun.insert(producer.key),
                Some(producer) if producer.after.is_none() && publication.has_bytes() => {
                    _ = begun.remove(&producer.key)
                }
                _ => {}
            }
        }
        start
    }

    fn with_latest(holdings: &Holdings, options: Options) -> Self {
        let publications = holdings.in_order();
        let Some(latest) = latest_of(holdings, &publications) else {
            return Self::with_all(holdings);
        };
        let beside = |it: &Publication| {
            let by_times = || is_shown_to_outlast(it, latest).then(|| it.recorded_from()..it.end());
            it.beside(latest)
                .or_else(|| resumed_beside(holdings, it, latest))
                .or_else(by_times)
                .filter(|_| it.order() < latest.order() && !it.pieces().is_empty())
        };
        let is_read =
            |it: &Publication| it.id() == latest.id() || (options.is_many && (it.is_active() || beside(it).is_some()));
        let mut start = Self::afresh(holdings, latest.order().rank, Vec::new());
        let mut last_in_doubt = None;
        for &publication in &publications {
            if is_read(publication) {
                start.take_as_held(holdings, publication);
                continue;
            }
            start.pass(holdings, publication.id());
            start.passed_over += usize::from(!publication.pieces().is_empty());
            if let Some(positions) = beside(publication) {
                start.lose(Loss::Beside { session_id: publication.session_id(), positions });
            } else if publication.order() < latest.order() && may_have_run_beside(publication, latest) {
                last_in_doubt = Some(publication.session_id());
            }
        }
        // On a standby that was filled at once all may be in doubt, so one GAP stands for them.
        last_in_doubt.into_iter().for_each(|session_id| start.lose(Loss::PerhapsBeside(session_id)));
        start
    }

    fn in_recording(
        holdings: &Holdings,
        id: RecordingId,
        position: Option<Position>,
        options: Options,
        in_doubt: InDoubt,
    ) -> Result<Self, Refusal> {
        let (catalogue, piece) = (&holdings.catalogues[0], holdings.piece(0, id));
        let own = holdings.publication_of(0, id).filter(|_| piece.is_some() || position.is_some());
        // An id that the Archive has not reached yet is that of another Archive.
        if own.is_none() && !(options.skips_missing && id <= catalogue.next_id && !catalogue.other_ids.contains(&id)) {
            return Err(Refusal::NoRecording(id));
        }
        let mut start = Self::afresh(holdings, own.map_or(Rank::default(), |own| own.order().rank), Vec::new());
        start.reading.passed.recording_id = position.and(Some(id));
        if own.is_none() || catalogue.compacted.is_some_and(|compacted| compacted.id > Some(id)) {
            start.lose(Loss::Removed);
        }
        // A source goes back to a publication that grows, and a position there says nothing of the later ones.
        let may_have_been_read = |later: &Publication| {
            let (Some(own), Some(position)) = (own, position) else { return false };
            // One that has gone back names the recording that it went back to. Any other has read on live without leaving.
            let holds_it = |it: &&Piece| it.recording.id == id && it.recording.start_position < position;
            own.pieces_on(0).filter(holds_it).any(|piece| was_added_after(holdings, own, piece, later))
        };
        for publication in holdings.in_order().into_iter().filter(|it| own.is_none_or(|own| own.id() != it.id())) {
            let first_id = publication.places().map(|(_, id)| id).min();
            let has_later_id = first_id > Some(id);
            let is_later = own.map_or(has_later_id, |own| publication.order() > own.order());
            // Releases that made no marks read recordings by id.
            let comes_after = if publication.is_marked || first_id.is_none() { is_later } else { has_later_id };
            // With no position nothing has been read, and a copy may have taken the place of the recording that was named.
            let is_copy_of_named = own.is_none()
                && publication.places().any(|(_, its)| its == id)
                && publication.pieces().iter().any(|piece| piece.recording.id > id);
            if comes_after || is_copy_of_named {
                match in_doubt {
                    _ if !may_have_been_read(publication) => {}
                    InDoubt::Repeat => {}
                    InDoubt::Refuse if !options.skips_missing => return Err(Refusal::AddedTo(name(publication))),
                    InDoubt::Refuse | InDoubt::Skip => {
                        start.take_as_read(holdings, publication.id(), publication.end());
                        start.lose(Loss::PassedOver);
                    }
                }
                continue;
            }
            let is_newest = catalogue.entries.values().next_back().is_some_and(|it| it.publication == publication.id());
            match own.is_none() && is_newest && publication.is_active() {
                // The source would have nothing else to follow. The GAP stands only for what this holds so far.
                true => start.take_as_read(holdings, publication.id(), publication.end()),
                false => start.pass(holdings, publication.id()),
            }
            if position.is_some() && own.is_some_and(|own| own.producer() != publication.producer()) {
                let life = publication.producer().filter(|_| publication.has_bytes());
                start.reading.passed.ends.extend(life.map(|_| (publication.id(), publication.end())));
            }
            let has_grown =
                |own| publication.pieces().iter().any(|piece| was_added_after(holdings, publication, piece, own));
            let is_in_doubt = is_later
                || has_later_id
                || own.is_some_and(|own| may_have_outlasted(publication, own) || has_grown(own));
            if let Some(other) = first_id.filter(|_| is_in_doubt && position.is_some() && publication.has_bytes()) {
                start.lose(Loss::Overlapped(other));
                start.reading.passed.doubted.insert(publication.id());
            } else if own.is_none() {
                // The GAP for the checkpoint's recording stands for it.
                start.reading.passed.doubted.insert(publication.id());
            }
        }
        if let Some(own) = own {
            let position = position.or(piece.map(|piece| piece.recording.start_position)).unwrap_or_default();
            start.reading.memory.insert(own.id(), Known::unread(own.rank, position));
            let bookmark = start.reading.begin(holdings, own.id());
            start.bookmarks.push(Bookmark { recording_id: id, position, ..bookmark });
            start.reading.memory.history_mut().valueless_through = own.producer().map(|_| own.rank);
        }
        Ok(start)
    }

    fn from_token(holdings: &mut Holdings, history: &History, bookmarks: &[Bookmark]) -> Self {
        let names = history.finished.iter().map(|it| it.publication).chain(bookmarks.iter().map(|it| it.publication));
        let standbys = (0..holdings.archive_count()).filter(|&it| holds_copies(holdings, it, names.clone())).collect();
        let provenance = Provenance::new(names.collect(), history.cursors.len(), holdings.archive_count());
        let (mut history, mut bookmarks) = (history.clone(), bookmarks.to_vec());
        let late_starts = std::mem::take(&mut history.late_starts);
        for bookmark in &mut bookmarks {
            let has_read_nothing = late_starts.contains(&(bookmark.publication, bookmark.position));
            bookmark.publication = holdings.adopt(bookmark.publication, bookmark.rank, bookmark.producer);
            if has_read_nothing {
                // What came before may have been copied in since.
                let held_from = holdings.publication(bookmark.publication).held().first().map(|held| held.start);
                bookmark.position = held_from.into_iter().fold(bookmark.position, Position::min);
                history.late_starts.push((bookmark.publication, bookmark.position));
            }
            holdings.assume_session(bookmark.publication, bookmark.session_id);
        }
        // The host drops a bookmark just after the summary has named its publication, and gets one just before it ceases to.
        let mut ids = BTreeSet::from_iter(bookmarks.iter().map(|bookmark| bookmark.publication));
        history.finished.retain_mut(|it| {
            it.publication = holdings.adopt(it.publication, it.rank, it.producer.map(|(key, _)| key));
            ids.insert(it.publication)
        });
        for &(key, rank) in &history.sequence_starts {
            // A life that has gone can have the same rank as one that has taken its place.
            let is_first = |it: &&Publication| (it.producer(), it.rank) == (Some(key), rank) && !it.is_listed();
            let first = ids.iter().map(|&id| holdings.publication(id)).find(is_first).map(Publication::order);
            holdings.sequence_starts.insert((key, first.unwrap_or(Order { rank, sequence: 0 })));
        }
        let named = history.finished.iter().map(|it| (it.publication, it.rank));
        let named = named.chain(bookmarks.iter().map(|it| (it.publication, it.rank))).collect();
        let mut start = Self::new(holdings, history.clone(), named);
        for it in history.finished.iter().filter(|it| !it.is_passed) {
            start.reading.values.note(holdings, it.publication, it.position, it.producer.and_then(|(_, value)| value));
        }
        start.reading.evidence.standbys = standbys;
        start.reading.evidence.vacated =
            bookmarks.iter().filter(|it| is_vacated(holdings, it)).map(|it| it.publication).collect();
        start.reading.evidence.orphans =
            bookmarks.iter().filter(|it| is_orphan(holdings, it)).map(|it| (it.publication, it.position)).collect();
        start.reading.evidence.provenance = provenance;
        start.reading.evidence.has_same_ids = bookmarks.iter().all(|bookmark| has_same_id(holdings, bookmark));
        let names =
            history.finished.iter().filter_map(|it| it.producer.and_then(|(key, value)| value.map(|_| (key, it.rank))));
        let valued = Vec::from_iter(
            names.chain(bookmarks.iter().filter_map(|it| it.value.and(it.producer).map(|key| (key, it.rank)))),
        );
        bookmarks.into_iter().for_each(|bookmark| start.resume(holdings, bookmark));
        start.reading.date_sequences(&history.sequence_starts, &valued);
        start.note_valueless(history.valueless_through);
        let owed = [(history.owed.removal, Loss::Removed), (history.owed.gap, Loss::PassedOver)];
        owed.into_iter().filter(|(is_owed, _)| *is_owed).for_each(|(_, loss)| start.lose(loss));
        start
    }

    /// Whether anything shows that these are the token's Archives, or copies of them.
    fn is_related(&self, holdings: &Holdings, token: &Token) -> bool {
        const LEAP: i64 = 1 << 20;
        let (evidence, ids) = (&self.reading.evidence, token.recording_ids());
        let mut named = Vec::from_iter(self.bookmarks.iter().map(|it| (it.publication, it.rank)));
        if let Content::Version2(history, _) = &token.content {
            named.extend(history.finished.iter().filter_map(|it| Some((holdings.find(it.publication)?, it.rank))));
        }
        let Some(latest) = named.iter().map(|&(_, rank)| rank).max() else { return true };
        // An Archive never gives out an id twice, so all that it has is later if they have all been removed.
        let may_have_lost_all = |catalogue: &Catalogue| {
            let is_later =
                |(id, publication)| Some(id) > ids.last() && holdings.publication(publication).order().rank >= latest;
            let has_reached =
                ids.last().is_none_or(|&id| catalogue.next_id >= id) || self.reading.unfinished.is_empty();
            let is_all_later = catalogue.entries.iter().all(|(id, entry)| is_later((id, entry.publication)));
            let is_compacted = catalogue.compacted.is_some_and(|compacted| compacted.rank >= latest);
            // `aconn archive` has its ids leap on a directory that was wiped.
            let has_leapt =
                catalogue.entries.keys().next().zip(ids.last()).is_some_and(|(first, last)| first.0 - last.0 > LEAP);
            is_compacted || (has_reached && !has_leapt && is_all_later && ids.iter().all(|&id| catalogue.is_vacant(id)))
        };
        holdings.has_silent()
            || evidence.has_anchor()
            || evidence.is_confirmed
            || named.iter().any(|&(id, _)| holdings.publication(id).is_listed())
            || holdings.catalogues.iter().any(may_have_lost_all)
    }
}

/// Of `publications`, which are in order, the one that began last.
fn latest_of<'a>(holdings: &Holdings, publications: &[&'a Publication]) -> Option<&'a Publication> {
    let held = Vec::from_iter(publications.iter().copied().filter(|it| !it.pieces().is_empty()));
    let comes_last = |&index: &usize| {
        held[index + 1..].iter().rev().all(|later| was_first_recorded_after(holdings, held[index], later))
    };
    (0..held.len()).find(comes_last).map(|index| held[index])
}

/// Whether `archive` is a standby of those that gave `names`. A name holds a hash of its recording's start time, which a
/// copy keeps. A standby that lags too far to have any of them may still have been given a trace.
fn holds_copies(holdings: &Holdings, archive: usize, names: impl Iterator<Item = PublicationId>) -> bool {
    let held = names.filter_map(|name| Some((name, holdings.publication(holdings.find(name)?).pieces_on(archive))));
    let held = Vec::from_iter(held.filter(|(name, pieces)| pieces.clone().next().is_some() && !name.may_be_pinned()));
    if held.len() >= FEWEST_COPIES {
        return held.iter().all(|(name, pieces)| pieces.clone().any(|piece| piece.name == *name));
    }
    holdings.listed().flat_map(|it| &it.removals).any(|it| it.archive == archive && it.recording_id.is_none())
}

/// Whether an Archive has nothing under the bookmark's id, and has a later publication under the next that it does have. A
/// standby that lags has no such hole.
fn is_vacated(holdings: &Holdings, bookmark: &Bookmark) -> bool {
    let has_hole = |catalogue: &Catalogue| {
        let next = catalogue.entries.range(bookmark.recording_id..).next();
        catalogue.is_vacant(bookmark.recording_id) && next.is_some_and(|(_, entry)| entry.rank >= bookmark.rank)
    };
    bookmark.recording_id != RecordingId::NONE && holdings.catalogues.iter().any(has_hole)
}

/// Whether an only Archive has lost the bookmark's recording, and has had no later one of its publication.
fn is_orphan(holdings: &Holdings, bookmark: &Bookmark) -> bool {
    let mut places = holdings.publication(bookmark.publication).places();
    holdings.archive_count() == 1 && places.all(|(_, id)| id < bookmark.recording_id) && is_vacated(holdings, bookmark)
}

/// False if its publication is listed, and nowhere under the id that it has for it.
pub(super) fn has_same_id(holdings: &Holdings, bookmark: &Bookmark) -> bool {
    let publication = holdings.publication(bookmark.publication);
    let is_unknown = !publication.is_listed() || bookmark.recording_id == RecordingId::NONE;

    is_unknown || publication.places().any(|(_, id)| id == bookmark.recording_id) || is_orphan(holdings, bookmark)
}
