//! The plan of `aconn purge` for one Archive: what must stay, how much must go, and the requests that remove it and leave a
//! trace of it.

mod cut;
mod steps;
mod timeline;

pub use cut::{Cut, Segments, SizeLimit};
pub use steps::Step;

use crate::checkpoint::ANY_SOURCE;
use crate::holdings::{Holdings, Listed, Next, Scope};
use crate::mark::{ProducerKey, ProducerMark};
use crate::ranges;
use crate::reading::{InDoubt, Loss, Origin, Reading, Refusal, Start};
use crate::trace::is_tombstone;
use aconn_base::ids::{Position, RecordingId, StreamId};
use aconn_protocol::Recording;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// The most that may go of a recording that must not go whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Limit {
    pub cut: Option<Cut>,
    pub reason: String,
}

pub struct Plan<'a> {
    listing: &'a [Listed],
    leaves_trace: bool,
    /// By recording: the position from which it is kept, and why.
    needs: BTreeMap<RecordingId, (Position, String)>,
    /// Those of checkpoints whose sources are reading on without one of their Archives.
    patient_streams: BTreeSet<StreamId>,
}

impl<'a> Plan<'a> {
    /// `listing` has all the Archive's recordings of each stream that is purged, tombstones included, in any order. It
    /// `leaves_trace` if it can change a recording's channel, as Archives can since 1.49.
    pub fn new(listing: &'a [Listed], leaves_trace: bool) -> Self {
        Self { listing, leaves_trace, needs: BTreeMap::new(), patient_streams: BTreeSet::new() }
    }

    /// Those that limits on age and size apply to, which is all but the tombstones.
    pub fn recordings(&self) -> impl Iterator<Item = &'a Listed> + use<'a> {
        self.listing.iter().filter(|listed| !is_tombstone(&listed.recording))
    }

    /// Keeps a recording from `position` on.
    pub fn keep(&mut self, id: RecordingId, position: Position, reason: &str) {
        if self.needs.get(&id).is_none_or(|(earlier, _)| position < *earlier) {
            self.needs.insert(id, (position, reason.to_owned()));
        }
    }

    /// Keeps all that a checkpoint is not shown to have read, and the last frame that it has of each open publication.
    pub fn keep_unread(&mut self, scope: Scope, origin: Origin, reason: &str) -> Result<(), Refusal> {
        let stream_id = scope.stream_id;
        let mut holdings = Holdings::of(scope, [Some(self.listing)]);
        // A live source is only a little ahead of an active recording. One far beyond it, or beyond one that has stopped,
        // may have read another that had the same id.
        let is_reissued = |id, position: Position| {
            holdings.piece(0, id).is_some_and(|piece| {
                let publication = holdings.publication_of(0, id);
                let lead = if publication.is_some_and(|it| it.is_active()) { piece.recording.term_length } else { 0 };
                position - publication.map_or(piece.end, |it| it.end()) > lead.into()
            })
        };
        let origin = match origin {
            Origin::Recording(id, Some(position)) if is_reissued(id, position) => Origin::All,
            origin => origin,
        };
        let Start { mut reading, bookmarks, .. } =
            Reading::start_with(&mut holdings, origin, ANY_SOURCE, InDoubt::Repeat)?;
        for loss in reading.take_losses() {
            let Loss::Overlapped(id) = loss else { continue };
            let pieces = holdings.publication_of(0, id).into_iter().flat_map(|publication| publication.pieces());
            pieces.for_each(|piece| self.keep(piece.recording.id, Position::ZERO, reason));
        }
        let is_gone = |id, position| reading.next(&holdings, id, position) == Next::Gone;
        let is_listed = bookmarks.iter().any(|it| holdings.publication(it.publication).is_listed());
        if !is_listed && bookmarks.iter().any(|it| is_gone(it.publication, it.position)) {
            return Err(Refusal::Unrelated);
        }
        self.patient_streams.extend(reading.awaits_an_archive().then_some(stream_id));
        for id in reading.all_unread() {
            let (publication, from) = (holdings.publication(id), reading.position(&holdings, id).unwrap_or_default());
            let is_needed = |end: Position| end > from || from <= publication.recorded_from();
            let pieces = publication.pieces().iter().filter(|piece| is_needed(piece.reach().end));
            pieces.for_each(|piece| self.keep(piece.recording.id, from, reason));
        }
        let newest = bookmarks.iter().rfind(|it| !holdings.publication(it.publication).pieces().is_empty());
        for bookmark in &bookmarks {
            let publication = holdings.publication(bookmark.publication);
            // After a truncation below the checkpoint, another session has recorded messages there which are unread.
            let may_be_rewritten = match origin {
                Origin::Token(_) => bookmark.session_id != publication.session_id(),
                _ => bookmark.position > publication.end(),
            };
            if may_be_rewritten && bookmark.position != publication.end() {
                let extended = publication.pieces().iter().filter(|piece| piece.has_other_session);
                extended.for_each(|piece| self.keep(piece.recording.id, Position::ZERO, reason));
            }
            let is_done = bookmark.is_finished && bookmark.position >= publication.end() && !publication.is_active();
            // With no trace, it is only by a recording that the token knows its Archive.
            if !is_done || (!self.leaves_trace && Some(bookmark) == newest) {
                let from = bookmark.last_frame.map_or(bookmark.position, |frame| frame.start);
                let last_end = publication.pieces().iter().map(|piece| piece.end).max();
                let pieces = publication.pieces().iter().filter(|it| it.reach().end > from || Some(it.end) == last_end);
                pieces.for_each(|piece| self.keep(piece.recording.id, from, reason));
            }
        }
        Ok(())
    }

    /// Keeps each recording from the first byte that `standby` does not hold. Its listing must be the earlier of the two.
    pub fn keep_uncopied(&mut self, standby: &[Listed], reason: &str) {
        for (scope, [own, theirs]) in Scope::divide([self.listing, standby]) {
            let holdings = Holdings::of(scope, [Some(&own[..]), Some(&theirs[..])]);
            for publication in holdings.in_order() {
                let copied = ranges::union(publication.pieces_on(1).map(|piece| piece.positions()));
                for piece in publication.pieces_on(0) {
                    // The term before is what the two are compared by, before the copy is extended.
                    if let Some(lacking) = ranges::without(piece.reach(), &copied).first() {
                        self.keep(piece.recording.id, piece.recording.term_start(lacking.start - 1), reason);
                    }
                }
            }
        }
    }

    /// Each producer's recordings, the last that can have been written to first. Its next life needs the last message, so
    /// `keep` them in turn until one has a whole message, and that one from the term of its last.
    pub fn producers(&self) -> Vec<Vec<Listed>> {
        let mut producers = Vec::new();
        let is_a_life = |listed: &&Listed| listed.recording.channel.contains(Recording::PRODUCER_KEY);
        let lives = Vec::from_iter(self.recordings().filter(is_a_life).cloned());
        for (_, [listing]) in Scope::divide([&lives]) {
            let mut lives = BTreeMap::<ProducerKey, Vec<_>>::new();
            for listed in listing {
                let channel = listed.recording.channel.parse().unwrap_or_default();
                if let Some(key) = ProducerKey::read(&channel) {
                    lives.entry(key).or_default().push((ProducerMark::read(&channel), listed));
                }
            }
            for mut lives in lives.into_values() {
                lives.sort_by_key(|(mark, listed)| Reverse((*mark, listed.end, listed.recording.id)));
                producers.push(lives.into_iter().map(|(_, listed)| listed).collect());
            }
        }
        producers
    }

    /// None if all of it may go.
    pub fn limit(&self, listed: &Listed) -> Option<Limit> {
        let (position, reason) = self.needs.get(&listed.recording.id)?;
        Some(Limit { cut: Segments::of(listed).cut_before(*position), reason: reason.clone() })
    }
}
