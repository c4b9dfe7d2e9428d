//! What one source has read of its holdings, what it reads next, and what its token must hold.

mod compaction;
mod digests;
mod evidence;
mod memory;
mod outlasting;
mod passed;
mod producers;
mod provenance;
mod range;
mod rebase;
mod release;
mod start;
mod valueless;
mod values;
mod version1;

pub use producers::Join;
pub(crate) use rebase::rebase;
pub use start::{Options, Origin, Start};
pub(crate) use values::earlier_lives;

use crate::holdings::{Absence, Holdings, Next, Order, Piece, Publication};
use crate::identity::PublicationId;
use crate::token::{Bookmark, Owed, Summary};
use aconn_base::ids::{Position, RecordingId, SessionId};
use compaction::Compaction;
use evidence::{Evidence, Verdict};
use memory::{Known, Memory, Place};
use passed::Passed;
use release::Released;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use values::Values;

/// Why a checkpoint cannot be resumed from exactly.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the Archive holds none of the publications that it names, so it is of another Archive or channel")]
    Unrelated,
    #[error(
        "it does not show whether {0} has been read. `aconn checkpoint --rebase` chooses between repeats and a GAP"
    )]
    Undecidable(String),
    #[error(
        "it does not hold its producer's last value, and the Archive lacks the message that would show it, so {0} may \
         repeat values. Resume once on an Archive that has that message, or choose between repeats and a GAP with \
         `aconn checkpoint --rebase`"
    )]
    NoValue(String),
    #[error(
        "its publication has been added to since {0} began, so a recording and position do not show whether that has \
         been read. A token does. skipMissing passes over it with a GAP, and `aconn checkpoint --rebase` can also choose \
         repeats"
    )]
    AddedTo(String),
    #[error("the Archive has no recording {0}")]
    NoRecording(RecordingId),
}

/// Messages that are lost, or may be, and that no lane will come to. Each is a GAP.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Loss {
    #[error("recordings that had not been read were purged or lost")]
    Removed,
    #[error("session {session_id} published beside the latest publisher. To read both, set publishers to MANY")]
    Beside { session_id: SessionId, positions: Range<Position> },
    #[error("session {0} may have published beside the latest publisher. To read both, set recordings to ALL")]
    PerhapsBeside(SessionId),
    #[error("a recording and position do not show whether recording {0} was read to its end. A token does")]
    Overlapped(RecordingId),
    #[error("the checkpoint passes over messages that may not have been read")]
    PassedOver,
    #[error(
        "passed over a recording that has turned up, and is so old that this source has forgotten whether it was read"
    )]
    Forgotten,
}

impl Loss {
    /// Whether it fails a source that does not have `skipMissing`.
    pub fn is_removal(&self) -> bool {
        *self == Self::Removed
    }

    /// The value of its GAP.
    pub fn bytes(&self) -> i64 {
        if let Self::Beside { positions, .. } = self { positions.end - positions.start } else { -1 }
    }
}

/// How `aconn checkpoint --rebase` settles what a token does not show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum InDoubt {
    Refuse,
    Repeat,
    Skip,
}

/// Each method takes the `Holdings` that it was started on. After changing those, call `update` before any other.
#[derive(Debug)]
pub struct Reading {
    evidence: Evidence,
    compaction: Compaction,
    memory: Memory,
    values: Values,
    released: Released,
    /// Those that have something due, and no lane that is reading them.
    unread: BTreeMap<Order, PublicationId>,
    /// Those that only a silent Archive, or a copy that is being made, can show to be read or unread.
    undecided: BTreeSet<PublicationId>,
    /// Those that a token had begun and not finished.
    unfinished: BTreeSet<PublicationId>,
    /// The lives whose lanes have ended without finishing them.
    resting: BTreeSet<PublicationId>,
    /// The lives whose lanes have settled which values they drop.
    joined: BTreeSet<PublicationId>,
    /// The bookmarks that came from a checkpoint which holds no producer's value, and have not learnt one.
    valueless: Vec<Bookmark>,
    passed: Passed,
    losses: Vec<Loss>,
    in_doubt: InDoubt,
}

impl Reading {
    /// Takes in what has changed. The cost goes by that, and not by the number of recordings. It is refused only if an
    /// Archive has returned with something that the token does not show to be read or unread.
    pub fn update(&mut self, holdings: &mut Holdings) -> Result<(), Refusal> {
        holdings.settle();
        let changed = std::mem::take(&mut holdings.changed);
        let has_news = self.evidence.meet(holdings);
        for (id, proven) in self.evidence.take_proofs_of(|id| self.memory.get(id).is_some()) {
            self.memory.raise(id, proven);
        }
        let (new, known): (Vec<_>, Vec<_>) = changed.iter().partition(|&&id| self.memory.get(id).is_none());
        let mut decided = Vec::new();
        if has_news || !new.is_empty() {
            self.undecided.append(&mut BTreeSet::from_iter(new));
            decided = self.decide(holdings)?;
        }
        let has_changed = has_news || !changed.is_empty();
        changed.iter().for_each(|&id| self.keep_sequences_apart(holdings, id));
        known.into_iter().chain(decided).for_each(|id| self.review(holdings, id));
        if has_changed {
            self.check_valueless(holdings)?;
        }
        if let Some(rank) = self.compaction.find_loss(holdings, &self.evidence, &self.memory, has_news) {
            self.memory.raise_horizon(rank);
            self.lose(Loss::Removed);
        }
        self.memory.look_at(holdings, self.compaction.suspects_loss());
        Ok(())
    }

    fn decide(&mut self, holdings: &Holdings) -> Result<Vec<PublicationId>, Refusal> {
        let mut verdicts = self.evidence.judge(holdings, &self.undecided);
        verdicts.sort_by_cached_key(|(id, _)| holdings.publication(*id).order());
        let mut decided = Vec::new();
        for (id, verdict) in verdicts {
            let publication = holdings.publication(id);
            match (verdict, self.in_doubt) {
                (Verdict::Unread | Verdict::Undecidable, _) if self.released.may_have_forgotten(publication) => {
                    let known = Known::unread(publication.rank, publication.end());
                    self.memory.insert(id, Known { place: Place::Forgotten, is_passed: true, ..known });
                    self.lose(Loss::Forgotten);
                }
                (Verdict::Awaited, _) => continue,
                (Verdict::Undecidable, InDoubt::Refuse) => return Err(Refusal::Undecidable(name(publication))),
                (Verdict::Unread, _) | (Verdict::Undecidable, InDoubt::Repeat) => self.memory.add_unread(holdings, id),
                (Verdict::Read(rank, position), _) => self.memory.insert(id, Known::in_bucket(rank, position)),
                (Verdict::Passed, _) => {
                    self.memory.pass(holdings, id);
                    self.doubt_passed(publication);
                }
                (Verdict::Undecidable, InDoubt::Skip) => {
                    self.memory.name(holdings, id, publication.end(), None);
                    self.lose(Loss::PassedOver);
                }
            }
            self.undecided.remove(&id);
            decided.push(id);
        }
        Ok(decided)
    }

    /// Queues `id` if more of it is due than has been read.
    fn review(&mut self, holdings: &Holdings, id: PublicationId) {
        let publication = holdings.publication(id);
        if self.memory.get(id).is_some_and(|known| known.is_passed && known.position < publication.end()) {
            self.doubt_passed(publication);
        }
        self.memory.review(publication);
        if self.memory.get(id).is_some_and(|known| matches!(known.place, Place::Open | Place::Finished)) {
            self.note_sequence_start(holdings, id);
        }
        if self.memory.get(id).is_some_and(|known| known.place != Place::Open && known.is_due(publication)) {
            self.unread.insert(publication.order(), id);
        } else {
            self.unread.remove(&publication.order());
        }
    }

    fn lose(&mut self, loss: Loss) {
        self.memory.owe(Owed { gap: !loss.is_removal(), removal: loss.is_removal() });
        if !self.losses.contains(&loss) {
            self.losses.push(loss);
        }
    }

    /// The publications that have something due and no lane reading them, the earliest first. One that was finished comes
    /// up again if it grows. A producer's earlier life is left out while a later one is being read, which sends the same.
    pub fn unread<'a>(&'a self, holdings: &'a Holdings) -> impl Iterator<Item = &'a Publication> {
        self.unread.values().map(|&id| holdings.publication(id)).filter(|it| !self.is_superseded(holdings, it.id))
    }

    pub(crate) fn all_unread(&self) -> impl Iterator<Item = PublicationId> {
        self.unread.values().copied()
    }

    /// Whether some publication is neither read nor unread until a silent Archive answers.
    pub fn has_undecided(&self) -> bool {
        !self.undecided.is_empty() && self.evidence.has_silent
    }

    /// Where `id` is due from, unless a lane has taken it further. None if nothing of it is ever due, or it is undecided.
    pub fn position(&self, holdings: &Holdings, id: PublicationId) -> Option<Position> {
        let (known, publication) = (self.memory.get(id).filter(|known| !known.is_passed)?, holdings.publication(id));
        // A silent Archive may have begun to record it sooner than the others.
        let first = if holdings.has_silent() { publication.published_from() } else { publication.recorded_from() };
        Some(if known.position == Position::ZERO { first.min(publication.recorded_from()) } else { known.position })
    }

    /// With `MANY`, whether `later` must not be read until `earlier` has been. One that is still active holds back only
    /// the later lives of its own producer.
    pub fn must_follow(&self, holdings: &Holdings, later: PublicationId, earlier: PublicationId) -> bool {
        let (later, earlier) = (holdings.publication(later), holdings.publication(earlier));
        let is_same_producer = earlier.producer().is_some() && earlier.producer() == later.producer();
        let was_beside = || earlier.beside(later).is_some() || earlier.encloses(later);
        let has_ended_first = || earlier.is_listed() && !earlier.is_active() && !was_beside();
        earlier.order() < later.order()
            && (is_same_producer || has_ended_first())
            && !self.is_superseded(holdings, earlier.id)
    }

    /// A lane begins to read `id`. Give the host this bookmark, unless it still has one, before the next summary.
    pub fn begin(&mut self, holdings: &Holdings, id: PublicationId) -> Bookmark {
        let publication = holdings.publication(id);
        let position = self.position(holdings, id).unwrap_or(publication.end());
        self.unread.remove(&publication.order());
        let known = self.memory.open(holdings, id);
        if known.position == Position::ZERO && position > publication.published_from() {
            self.memory.note_late_start(id, position);
        }
        self.note_sequence_start(holdings, id);
        Bookmark {
            publication: id,
            rank: known.rank,
            recording_id: publication.recording_id().unwrap_or(RecordingId::NONE),
            producer: publication.producer(),
            session_id: publication.session_id(),
            position,
            last_frame: None,
            value: known.value,
            live_value: None,
            is_finished: false,
        }
    }

    /// A lane has read nothing of `id` and never will, as when it lies beyond `until`. It stays unread in the token, and
    /// does not come up again unless it changes. True if the host is to drop its bookmark, after the next summary.
    pub fn put_back(&mut self, holdings: &Holdings, id: PublicationId) -> bool {
        self.memory.put_back(holdings, id)
    }

    /// The host has been given all of `id` up to `position`, which is its end for now. `value` is as in the bookmark, or
    /// None if the lane skipped the last messages. Returns those whose bookmarks the host is to drop, after the next
    /// summary. The last few that were finished keep theirs, since only a bookmark has a fingerprint.
    pub fn finish(
        &mut self,
        holdings: &Holdings,
        id: PublicationId,
        position: Position,
        value: Option<i64>,
    ) -> Vec<PublicationId> {
        self.unfinished.remove(&id);
        self.resting.remove(&id);
        self.joined.remove(&id);
        self.values.note(holdings, id, position, value);
        let dropped = self.memory.finish(holdings, id, position, value);
        self.review(holdings, id);
        dropped
    }

    /// For one that had only empty recordings when it was found: whether those began after its first byte.
    pub fn has_missed_all(&self, holdings: &Holdings, id: PublicationId) -> bool {
        let publication = holdings.publication(id);
        let is_unread = self.memory.get(id).is_none_or(|known| known.position == Position::ZERO);
        is_unread && publication.end() > publication.published_from()
    }

    /// `id` has stopped with nothing in it, and needs no bookmark. Whatever is copied in later is due.
    pub fn finish_empty(&mut self, holdings: &Holdings, id: PublicationId) {
        let position = if self.has_missed_all(holdings, id) { Position::ZERO } else { holdings.publication(id).end() };
        self.memory.name(holdings, id, position, None);
        self.review(holdings, id);
    }

    /// What a lane at `position` in `id` can do.
    pub fn next(&self, holdings: &Holdings, id: PublicationId, position: Position) -> Next {
        let publication = holdings.publication(id);
        let reaching = || publication.pieces().iter().filter(|piece| piece.reach().contains(&position));
        let is_answering = |piece: &&Piece| holdings.is_answering(piece.archive);
        if let Some(piece) = reaching().filter(is_answering).min_by_key(|piece| piece.end <= position) {
            return Next::Held { archive: piece.archive, recording_id: piece.recording.id };
        }
        let is_lost = !publication.is_listed() && self.unfinished.contains(&id);
        let is_before_end = position < publication.end();
        let is_gone = || match publication.is_listed() {
            true => {
                self.unfinished.contains(&id)
                    && !holdings.has_silent()
                    && self.evidence.has_lost_last_recording(publication)
            }
            false => is_lost && self.evidence.would_list(holdings, publication),
        };
        if holdings.has_silent() && (is_lost || is_before_end || reaching().next().is_some()) {
            Next::Silent
        } else if is_before_end {
            match publication.hole_at(position) {
                // What follows a hole would come before the values that fill it, and those would then be dropped.
                (hole, _) if hole.end == publication.end() && self.values.is_sent_again(holdings, id) => {
                    Next::Missing(hole, Absence::SentAgain)
                }
                (hole, cause) => Next::Missing(hole, cause),
            }
        } else if is_gone() {
            Next::Gone
        } else {
            Next::End
        }
    }

    /// Where `id` can be read from, at or after `position`, and whether something before that was removed.
    pub(crate) fn skip_holes(
        &self,
        holdings: &Holdings,
        id: PublicationId,
        mut position: Position,
    ) -> (Position, bool) {
        let mut is_missing = false;
        loop {
            match self.next(holdings, id, position) {
                Next::Missing(hole, cause) => (position, is_missing) = (hole.end, is_missing || cause.is_removal()),
                Next::Gone => return (position, true),
                Next::Held { .. } | Next::Silent | Next::End => return (position, is_missing),
            }
        }
    }

    /// The losses that have been found since this was last called. The token holds them until `losses_reported`.
    pub fn take_losses(&mut self) -> Vec<Loss> {
        std::mem::take(&mut self.losses)
    }

    /// The host has been sent a GAP for each loss that was taken.
    pub fn losses_reported(&mut self) {
        self.memory.settle_owed();
    }

    /// The token's summary, if that has changed since the last call. It is cheap if nothing has.
    pub fn take_summary(&mut self, holdings: &Holdings) -> Option<Summary> {
        self.memory.take_summary(holdings, self.evidence.unmatched_cursors())
    }

    /// Whether the token has a cursor on an Archive that the source was reading on without. What that Archive holds is
    /// judged by names when it returns, so a trace should keep them.
    pub(crate) fn awaits_an_archive(&self) -> bool {
        self.evidence.has_stale_cursor()
    }
}

fn name(publication: &Publication) -> String {
    let removed = || format!("a purged recording of session {}", publication.session_id());
    publication.pieces().first().map_or_else(removed, |piece| piece.recording.to_string())
}
