//! What the token that a source began with shows of the publications that it does not name.
//!
//! Most are plainly unread, since their ranks are above all its buckets. For the rest, a bucket's digest shows which set
//! of them was read, and a cursor vouches for those that lie below it on an Archive that the token knows.

use super::digests::{Candidate, Reach, find_members, find_positions, find_run, sum};
use super::provenance::{Provenance, SAMPLE};
use crate::holdings::{Catalogue, Holdings, Piece, Publication};
use crate::identity::{ByPublication, PublicationId, Rank, Stamp};
use crate::token::{Bucket, Cursor, History, Tally};
use aconn_base::ids::{Position, RecordingId};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    Unread,
    /// It is in the bucket of this rank, and was read this far.
    Read(Rank, Position),
    /// The source began after it.
    Passed,
    /// A silent Archive may show which, or its own copy once that is whole.
    Awaited,
    Undecidable,
}

/// What the token knows of one Archive.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Acquaintance {
    /// It has not answered yet.
    Unmet,
    Anchored(Cursor),
    /// It has given out the cursor's id, and no longer has a recording there.
    Vacated(Cursor),
    Stranger,
}

#[derive(Debug)]
pub(super) struct Evidence {
    /// As the token had them, less those of their members that have been found.
    buckets: Vec<Bucket>,
    /// Whether any member of each has been found.
    is_begun: Vec<bool>,
    unmatched: Vec<Cursor>,
    /// The publications that the token names, with the ranks that it has for them.
    named: Vec<(PublicationId, Rank)>,
    pub begins_at: Rank,
    pub passes_copies: bool,
    is_scattered: bool,
    /// Its bookmarks are at the recording ids that it has for them.
    pub has_same_ids: bool,
    /// Those of its bookmarks whose recording ids an Archive has given out, and has nothing under.
    pub vacated: Vec<PublicationId>,
    /// With one Archive, the positions of those of them whose publications have only lower ids left.
    pub orphans: Vec<(PublicationId, Position)>,
    /// The Archives that hold the recordings which it was taken on or copies of them, and not independent ones.
    pub standbys: Vec<usize>,
    pub provenance: Provenance,
    archives: Vec<Acquaintance>,
    proofs: ByPublication<Position>,
    /// Those that an Archive which the token does not know had when it first answered, and lie before the source's start.
    too_early: BTreeSet<PublicationId>,

    pub has_silent: bool,
    /// A digest has matched.
    pub is_confirmed: bool,
}

impl Evidence {
    pub fn new(history: &History, named: Vec<(PublicationId, Rank)>, archive_count: usize) -> Self {
        Self {
            buckets: history.buckets.clone(),
            is_begun: vec![false; history.buckets.len()],
            unmatched: history.cursors.clone(),
            named,
            begins_at: history.begins_at,
            passes_copies: history.passes_copies,
            is_scattered: history.is_scattered,
            has_same_ids: true,
            vacated: Vec::new(),
            orphans: Vec::new(),
            standbys: Vec::new(),
            provenance: Provenance::new(Vec::new(), 0, archive_count),
            archives: vec![Acquaintance::Unmet; archive_count],
            proofs: ByPublication::default(),
            too_early: BTreeSet::new(),

            has_silent: true,
            is_confirmed: false,
        }
    }

    /// For a source whose start has dealt with all that the answering Archives hold.
    pub fn take_as_met(&mut self, holdings: &Holdings) {
        for archive in (0..self.archives.len()).filter(|&archive| holdings.is_answering(archive)) {
            self.archives[archive] = Acquaintance::Stranger;
        }
    }

    pub fn unmatched_cursors(&self) -> impl Iterator<Item = Cursor> {
        self.unmatched.iter().copied()
    }

    pub fn named_ids(&self) -> impl Iterator<Item = PublicationId> {
        self.named.iter().map(|&(id, _)| id)
    }

    pub fn has_stale_cursor(&self) -> bool {
        let matched = self.archives.iter().filter_map(Acquaintance::cursor);
        self.unmatched_cursors().chain(matched).any(|cursor| cursor.is_stale)
    }

    pub fn has_anchor(&self) -> bool {
        self.archives.iter().any(|it| matches!(it, Acquaintance::Anchored(_)))
    }

    /// The token's cursor on `archive`, if the source was reading from that.
    pub fn fresh_cursor(&self, archive: usize) -> Option<Cursor> {
        self.archives[archive].cursor().filter(|cursor| !cursor.is_stale)
    }

    /// Whether every Archive that the source was reading from has been recognised.
    fn is_at_home(&self) -> bool {
        match self.archives.iter().any(|it| it.cursor().is_some_and(|cursor| !cursor.is_stale)) {
            true => self.unmatched.iter().all(|cursor| cursor.is_stale),
            false => self.unmatched.iter().all(|cursor| cursor.is_stale) && self.has_same_ids,
        }
    }

    /// Whether a publication that the token was reading would be listed, had it not been removed. A standby may just not
    /// have been given it.
    pub fn would_list(&self, holdings: &Holdings, publication: &Publication) -> bool {
        let is_unrelated =
            !self.has_anchor() && !self.named.iter().any(|&(id, _)| holdings.publication(id).is_listed());
        // The recording that anchored the cursor may have been extended or restored since, which gives it another stamp.
        let has_hole = self.has_same_ids && self.vacated.contains(&publication.id());
        self.is_at_home()
            || has_hole
            || (is_unrelated && !self.is_confirmed)
            || holdings.compacted_rank() >= Some(publication.rank)
    }

    /// Whether the recording that the token was reading has gone, and only earlier ones of its publication are left.
    pub fn has_lost_last_recording(&self, publication: &Publication) -> bool {
        let is_beyond =
            |&(id, position): &(PublicationId, Position)| id == publication.id() && position >= publication.end();
        self.orphans.iter().any(is_beyond) && !publication.is_active() && self.has_anchor() && self.unmatched.is_empty()
    }

    /// Recognises each Archive that answers for the first time. True if there is more to judge by than before.
    pub fn meet(&mut self, holdings: &Holdings) -> bool {
        let is_new =
            |archive: &usize| self.archives[*archive] == Acquaintance::Unmet && holdings.is_answering(*archive);
        let new = Vec::from_iter((0..self.archives.len()).filter(is_new));
        for &archive in &new {
            let entries = &holdings.catalogues[archive].entries;
            // One that has been truncated to nothing anchors no new cursor, but keeps its stamp.
            let stamp_of = |id| {
                holdings.piece(archive, id).map(|piece| Stamp::of(&piece.recording)).or_else(|| entries.get(&id)?.stamp)
            };
            let is_anchored = |cursor: &Cursor| stamp_of(cursor.id) == Some(cursor.stamp);
            let Some(index) = self.unmatched.iter().position(is_anchored) else { continue };
            let cursor = self.unmatched.remove(index);
            self.archives[archive] = Acquaintance::Anchored(cursor);
            for (_, entry) in entries.range(..=cursor.id) {
                let proven = self.proofs.entry(entry.publication).or_default();
                *proven = entry.end.max(*proven);
            }
        }
        for &archive in &new {
            let catalogue = &holdings.catalogues[archive];
            if self.archives[archive] == Acquaintance::Unmet {
                let vacated =
                    self.unmatched.iter().position(|it| it.id < catalogue.next_id && catalogue.is_vacant(it.id));
                let cursor = vacated.map(|index| self.unmatched.remove(index));
                self.archives[archive] = cursor.map_or(Acquaintance::Stranger, Acquaintance::Vacated);
                self.provenance.meet(holdings, archive);
            }
            if self.archives[archive] == Acquaintance::Stranger {
                self.note_too_early(holdings, catalogue);
            }
        }
        let had_silent = std::mem::replace(&mut self.has_silent, holdings.has_silent());
        !new.is_empty() || had_silent != self.has_silent
    }

    /// They are the first by id too, so a clock that has been set back since cannot add to them.
    fn note_too_early(&mut self, holdings: &Holdings, catalogue: &Catalogue) {
        let is_early = |id: &PublicationId| holdings.publication(*id).order().rank < self.begins_at;
        let early = Vec::from_iter(catalogue.entries.values().map(|entry| entry.publication).take_while(is_early));
        self.too_early.extend(early);
    }

    /// Those of `ids` that began before the source's start, and were copied in behind a later publication. A sink that had
    /// recorded one there would have ranked it higher. With no mark, a clock that was set back looks the same, so it is read.
    pub fn early_copies(
        &self,
        holdings: &Holdings,
        ids: impl Iterator<Item = PublicationId>,
    ) -> BTreeSet<PublicationId> {
        let is_early = |it: &&Publication| {
            self.passes_copies && it.rank < self.begins_at && it.mark.as_ref().is_some_and(|mark| mark.seen.is_some())
        };
        let early = Vec::from_iter(ids.map(|id| holdings.publication(id)).filter(is_early));
        if early.is_empty() {
            return BTreeSet::new();
        }
        let firsts = holdings.catalogues.iter().map(|it| it.entries.iter().find(|(_, it)| it.rank >= self.begins_at));
        let firsts = Vec::from_iter(firsts);
        // A sink cannot have seen what has gone with no trace. A running source is first to learn that of the last recording.
        let was_in_sight = |piece: &Piece| {
            let mut before = holdings.catalogues[piece.archive].entries.range(..piece.recording.id);
            let last = before.rfind(|(_, it)| it.rank >= self.begins_at);
            last.is_some_and(|(&id, entry)| entry.stamp.is_some() || holdings.piece(piece.archive, id).is_some())
        };
        let is_copy = |piece: &Piece| {
            firsts[piece.archive].is_some_and(|(&id, entry)| {
                // Two sinks that are created at once do not see each other, and can be recorded in either order.
                let seen = holdings.publication(entry.publication).mark.as_ref().and_then(|mark| mark.seen);
                let start = holdings.piece(piece.archive, id).map_or(entry.rank.time(), |it| it.recording.start_time);
                id < piece.recording.id
                    && was_in_sight(piece)
                    && (seen >= Some(piece.rank) || piece.recording.start_time < start)
            })
        };
        // Where only another Archive's trace has been copied in, the mark of the next publication shows where it lay.
        let is_traced_before = |early: &Publication| {
            let has_seen_it = |it: &Publication| {
                !it.pieces().is_empty() && it.mark.as_ref().is_some_and(|mark| mark.seen == Some(early.rank))
            };
            early.places().next().is_none() && holdings.listed().any(has_seen_it)
        };
        early
            .into_iter()
            .filter(|it| it.pieces().iter().any(is_copy) || is_traced_before(it))
            .map(Publication::id)
            .collect()
    }

    /// The token's buckets, less those of their members that the Archives have.
    pub fn unfound(&self) -> &[Bucket] {
        &self.buckets
    }

    /// Takes out the proofs for publications that have been judged already.
    pub fn take_proofs_of(&mut self, is_judged: impl Fn(PublicationId) -> bool) -> Vec<(PublicationId, Position)> {
        let judged = Vec::from_iter(self.proofs.extract_if(|&id, _| is_judged(id)));
        // Going through a table costs by its size, however little is left in it.
        self.proofs.shrink_to_fit();
        judged
    }

    pub fn judge(&mut self, holdings: &Holdings, ids: &BTreeSet<PublicationId>) -> Vec<(PublicationId, Verdict)> {
        let mut candidates = Vec::from_iter(
            ids.iter()
                .map(|id| Candidate { publication: holdings.publication(*id), proven: self.proofs.get(id).copied() }),
        );
        candidates.sort_by_cached_key(|candidate| candidate.publication.order());
        let (mut groups, mut others) = self.sort_into_buckets(holdings, candidates);
        self.fill_buckets(&mut groups, &mut others);
        let floor = self.buckets.last().map(|bucket| bucket.top);
        // A mark has the same rank everywhere. A start time that is above every bucket here need not be on another Archive.
        let outside = |it: &Candidate| match (floor, it.proven) {
            (Some(floor), Some(position)) if !it.publication.is_marked => Verdict::Read(floor, position),
            _ => Verdict::Unread,
        };
        let mut verdicts = Vec::from_iter(others.iter().map(|it| (it.publication.id(), outside(it))));
        self.join_buckets(&mut groups);
        let is_found =
            Vec::from_iter(groups.iter().zip(&self.is_begun).map(|(group, &begun)| begun || !group.is_empty()));
        let by_digests = Vec::from_iter(
            groups.iter().enumerate().map(|(index, group)| self.judge_by_digest(holdings, index, group)),
        );
        for (index, (group, by_digest)) in groups.iter().zip(by_digests).enumerate() {
            let is_outermost = !is_found[..index].contains(&true) || !is_found[index + 1..].contains(&true);
            let judged = by_digest.unwrap_or_else(|| self.judge_without_digest(holdings, index, group, is_outermost));
            for (candidate, verdict) in group.iter().zip(judged) {
                if let Verdict::Read(_, position) = verdict {
                    let bucket = &mut self.buckets[index];
                    bucket.tally = bucket.tally - Tally::of(candidate.publication.id(), position);
                    self.is_begun[index] = true;
                }
                verdicts.push((candidate.publication.id(), verdict));
            }
        }
        let copies = self.early_copies(holdings, ids.iter().copied());
        for (id, verdict) in &mut verdicts {
            let is_early = self.too_early.contains(id) || copies.contains(id);
            if matches!(verdict, Verdict::Unread | Verdict::Undecidable) && is_early {
                *verdict = Verdict::Passed;
            }
        }
        verdicts
    }

    /// Gives the candidates for each bucket, and those that are in none. All are in order.
    fn sort_into_buckets<'a>(
        &self,
        holdings: &Holdings,
        candidates: Vec<Candidate<'a>>,
    ) -> (Vec<Vec<Candidate<'a>>>, Vec<Candidate<'a>>) {
        let (mut groups, mut others) = (vec![Vec::new(); self.buckets.len()], Vec::new());
        let Some(floor) = self.buckets.last().map(|bucket| bucket.top) else { return (groups, candidates) };
        let named =
            || self.named.iter().map(|&(id, rank)| (holdings.publication(id), rank)).filter(|it| it.0.is_listed());
        let has_other_clock = named().any(|(publication, rank)| !publication.is_marked && publication.rank != rank);
        // With another Archive's start times, only the order can be compared. So count back from the first that is named.
        let first_named = named().filter(|&(_, rank)| rank > floor && has_other_clock).map(|it| it.0.order()).min();
        // A standby that has none of the named ones lags. What is recorded there by a slow clock ranks among what it lacks.
        let is_lagging = named().next().is_none();
        let may_be_new = |it: &Publication| is_lagging && it.has_slow_clock && !self.knows(it);
        let mut rooms = Vec::from_iter(self.buckets.iter().map(|bucket| bucket.tally.count));
        for candidate in candidates.into_iter().rev() {
            let publication = candidate.publication;
            let by_rank = |rank: Rank| self.buckets.iter().position(|bucket| bucket.top >= rank);
            let index = match first_named {
                _ if may_be_new(publication) => None,
                _ if publication.is_marked => by_rank(publication.rank),
                Some(first) if publication.order() > first => None,
                Some(_) => Some(rooms.iter().rposition(|&room| room > 0).unwrap_or(0)),
                None if candidate.proven.is_none() && publication.order().rank > floor && self.knows(publication) => {
                    None
                }
                None => by_rank(publication.rank.min(publication.order().rank)),
            };
            index.into_iter().for_each(|index| rooms[index] -= 1);
            index.map_or(&mut others, |index| &mut groups[index]).push(candidate);
        }
        groups.iter_mut().chain([&mut others]).for_each(|group| group.reverse());
        (groups, others)
    }

    /// A start time can put a publication above all buckets, as in a copy from an Archive whose clock was set back. So what
    /// the buckets lack, together or singly, is looked for among `others`.
    fn fill_buckets<'a>(&self, groups: &mut [Vec<Candidate<'a>>], others: &mut Vec<Candidate<'a>>) {
        let lacks = Vec::from_iter(self.buckets.iter().zip(&*groups).map(|(bucket, group)| bucket.tally - sum(group)));
        if let (Some(run), Some(oldest)) = (find_run(others, lacks.iter().copied().sum()), groups.first_mut()) {
            return oldest.extend(others.drain(run));
        }
        for ((group, lack), bucket) in groups.iter_mut().zip(lacks).zip(&self.buckets) {
            // New ones that only seem old may be all that the group has.
            let run = find_run(others, lack).or_else(|| find_run(others, bucket.tally));
            group.extend(others.drain(run.unwrap_or_default()));
        }
    }

    /// Two Archives can begin two publications in opposite orders. So buckets that only match together are judged together.
    fn join_buckets(&mut self, groups: &mut [Vec<Candidate>]) {
        let (mut newest, mut difference) = (groups.len(), Tally::default());
        for index in (0..groups.len()).rev() {
            difference = difference + self.buckets[index].tally - sum(&groups[index]);
            if difference.has_members_of(Tally::default()) {
                for older in (index..newest - 1).rev() {
                    let (members, tally) =
                        (std::mem::take(&mut groups[older]), std::mem::take(&mut self.buckets[older].tally));
                    groups[newest - 1].extend(members);
                    self.buckets[newest - 1].tally = self.buckets[newest - 1].tally + tally;
                }
                (newest, difference) = (index, Tally::default());
            }
        }
        self.join_shifted(&mut groups[..newest]);
    }

    /// With another Archive's start times, new publications can lie among old ones, and push those into the wrong buckets.
    /// `groups` are those of the oldest buckets.
    fn join_shifted(&mut self, groups: &mut [Vec<Candidate>]) {
        let buckets = &mut self.buckets[..groups.len()];
        if buckets.iter().zip(&*groups).all(|(bucket, group)| find_members(bucket.tally, group).is_some()) {
            return;
        }
        let (tally, all) = (buckets.iter().map(|bucket| bucket.tally).sum(), groups.concat());
        if find_members(tally, &all).is_some() {
            groups.iter_mut().for_each(Vec::clear);
            buckets.iter_mut().for_each(|bucket| bucket.tally = Tally::default());
            let newest = groups.len() - 1;
            (groups[newest], buckets[newest].tally) = (all, tally);
        }
    }

    /// Whether it is on an Archive that the token has a cursor on, where that would vouch for it if it had been read.
    fn knows(&self, publication: &Publication) -> bool {
        publication.places().any(|(archive, id)| match self.archives[archive] {
            Acquaintance::Anchored(_) => true,
            Acquaintance::Vacated(cursor) => id > cursor.id,
            Acquaintance::Unmet | Acquaintance::Stranger => false,
        })
    }

    /// None if no set of `group` makes up the bucket.
    fn judge_by_digest(&mut self, holdings: &Holdings, index: usize, group: &[Candidate]) -> Option<Vec<Verdict>> {
        let Bucket { top, tally } = self.buckets[index];
        if group.is_empty() {
            return Some(Vec::new());
        }
        let is_member = find_members(tally, group)?;
        self.is_confirmed |= tally.count > 0;
        let members = Vec::from_iter(group.iter().zip(&is_member).filter(|it| *it.1).map(|it| *it.0));
        members.iter().rev().take(SAMPLE).for_each(|it| self.provenance.note_read(holdings, it.publication));
        let mut verdicts = find_positions(tally, &members).into_iter().zip(&members).map(|found| match found {
            (Reach::Exactly(position), _) => Verdict::Read(top, position),
            (_, member) if member.may_be_arriving() => Verdict::Awaited,
            (Reach::AtLeast(position), _) => Verdict::Read(top, position),
            (Reach::Unknown, _) => Verdict::Undecidable,
        });
        let verdict = |&is_member: &bool| is_member.then(|| verdicts.next()).flatten().unwrap_or(Verdict::Unread);
        Some(is_member.iter().map(verdict).collect())
    }

    fn judge_without_digest(
        &self,
        holdings: &Holdings,
        index: usize,
        group: &[Candidate],
        is_outermost: bool,
    ) -> Vec<Verdict> {
        let Bucket { top, tally } = self.buckets[index];
        let bottom = index.checked_sub(1).map_or(Rank::default(), |older| self.buckets[older].top);
        let is_purged_through = |catalogue: &Catalogue| catalogue.compacted.is_some_and(|it| it.rank > bottom);
        let floor = self.buckets.last().map_or(top, |bucket| bucket.top);
        let named = self.named.iter().flat_map(|&(id, _)| holdings.publication(id).places());
        let last_named = BTreeMap::from_iter(BTreeSet::from_iter(named));
        let is_short = (group.len() as i64) < tally.count;
        let verdict = |candidate @ &Candidate { publication, proven }: &Candidate| {
            // It has come to an Archive after that had purged and forgotten others of its age, as with `--again`.
            let has_returned = |(archive, id): (usize, RecordingId)| {
                let catalogue = &holdings.catalogues[archive];
                is_purged_through(catalogue) && catalogue.compacted.is_some_and(|it| it.id < Some(id))
            };
            let may_be_forgotten = holdings.compacted_rank() >= Some(publication.order().rank);
            // Retention leaves only part of the oldest buckets, and a standby that lags has only part of the newest.
            // With no mark, one that came after all that are named may only seem old, by a clock that was set back.
            let came_last = !publication.is_marked
                && publication.places().any(|(archive, id)| last_named.get(&archive).is_some_and(|&last| id > last));
            // One that only holds copies may lack any, and has none that the source was not shown.
            let is_copy = publication.places().all(|(archive, _)| self.standbys.contains(&archive));
            let is_at_an_edge = match self.knows(publication) {
                true => publication.is_marked && self.is_at_home() && publication.places().any(has_returned),
                false => {
                    is_outermost
                        || (is_copy && !self.standbys.is_empty())
                        || holdings.catalogues.iter().any(is_purged_through)
                }
            };
            match proven {
                Some(position) if position >= publication.end() || !self.has_silent => Verdict::Read(top, position),
                None if self.is_scattered => Verdict::Undecidable,
                None if self.knows(publication) && self.is_at_home() && !may_be_forgotten => Verdict::Unread,
                None if came_last && publication.order().rank > floor => Verdict::Unread,
                _ if self.has_silent || !publication.has_bytes() => Verdict::Awaited,
                _ if is_short && is_at_an_edge && !came_last && candidate.may_be_arriving() => Verdict::Awaited,
                _ if !self.knows(publication) && self.provenance.may_be_unseen(holdings, publication) => {
                    Verdict::Undecidable
                }
                _ if is_short && is_at_an_edge && !came_last => Verdict::Read(top, publication.end()),
                _ => Verdict::Undecidable,
            }
        };
        group.iter().map(verdict).collect()
    }
}

impl Acquaintance {
    fn cursor(&self) -> Option<Cursor> {
        match *self {
            Self::Anchored(cursor) | Self::Vacated(cursor) => Some(cursor),
            Self::Unmet | Self::Stranger => None,
        }
    }
}

impl Catalogue {
    pub(super) fn is_vacant(&self, id: RecordingId) -> bool {
        !self.entries.contains_key(&id) && !self.other_ids.contains(&id)
    }
}
