//! What a token holds beside its bookmarks. It names the publications that were finished last, and has digests of all
//! earlier ones, so its size does not depend on how many there were.

use crate::bytes::{LIMIT, Reader, Writer};
use crate::identity::{PublicationId, Rank, Stamp};
use crate::mark::ProducerKey;
use aconn_base::ids::{Position, RecordingId};

/// A publication that has no bookmark, and how far it has been read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Finished {
    pub publication: PublicationId,
    pub rank: Rank,
    pub position: Position,
    /// The source began after it, so no more of it is due however it grows.
    pub is_passed: bool,
    /// With the last value, as in a bookmark.
    pub producer: Option<(ProducerKey, Option<i64>)>,
}

/// Sums over a set of publications, which wrap around. Equal tallies are of the same set, read equally far.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub count: i64,
    pub digest: u64,
    /// Of how far each was read, in units of 32 bytes.
    pub lengths: i64,
    /// The same, with each multiplied by its weight. If one length has changed, the two differences show whose.
    pub weighted: u32,
}

impl Tally {
    pub const UNIT: i64 = 32;

    pub fn of(publication: PublicationId, position: Position) -> Self {
        let (digest, lengths) = (publication.digest(), position.0 / Self::UNIT);
        Self { count: 1, digest, lengths, weighted: Self::weight(publication).wrapping_mul(lengths as u32) }
    }

    pub fn weight(publication: PublicationId) -> u32 {
        publication.digest() as u32 | 1
    }

    pub fn has_members_of(self, other: Self) -> bool {
        (self.count, self.digest) == (other.count, other.digest)
    }
}

impl std::ops::Add for Tally {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            count: self.count.wrapping_add(other.count),
            digest: self.digest.wrapping_add(other.digest),
            lengths: self.lengths.wrapping_add(other.lengths),
            weighted: self.weighted.wrapping_add(other.weighted),
        }
    }
}

impl std::ops::Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            count: self.count.wrapping_sub(other.count),
            digest: self.digest.wrapping_sub(other.digest),
            lengths: self.lengths.wrapping_sub(other.lengths),
            weighted: self.weighted.wrapping_sub(other.weighted),
        }
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), std::ops::Add::add)
    }
}

/// The publications that are done with and no longer named, whose ranks lie above the bucket before, up to `top`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bucket {
    pub top: Rank,
    pub tally: Tally,
}

/// On the Archive whose recording `id` has this stamp, each recording up to there is of a publication that the token names,
/// or has been read to its end.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cursor {
    pub id: RecordingId,
    pub stamp: Stamp,
    /// The source was reading on without that Archive.
    pub is_stale: bool,
}

/// A loss that has been found, and that the host has not been told of.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Owed {
    pub gap: bool,
    pub removal: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct History {
    /// The first was finished first.
    pub finished: Vec<Finished>,
    /// By rising rank. The older, the more each holds.
    pub buckets: Vec<Bucket>,
    pub cursors: Vec<Cursor>,
    /// The source began here, so what an Archive that it has not seen holds from before is not due.
    pub begins_at: Rank,
    /// The source chose to begin there, so what is copied in from before is not due either.
    pub passes_copies: bool,
    /// The bookmarks up to this rank came from a checkpoint that holds no producer's value.
    pub valueless_through: Option<Rank>,
    /// The highest rank of all that have been begun, passed over or reported missing.
    pub horizon: Rank,
    pub owed: Owed,
    /// Where producers last began a new sequence of values, in case the life that did so is removed.
    pub sequence_starts: Vec<(ProducerKey, Rank)>,
    /// Where open publications were begun whose first bytes no Archive had. A bookmark that is still there has read nothing.
    pub late_starts: Vec<(PublicationId, Position)>,
    /// An `until` with which messages were passed over that lay among those of its range.
    pub filtered_from: Option<i64>,
    /// A bucket has been given a publication that ranks above an unread one, so only its digest shows what is read.
    pub is_scattered: bool,
}

/// All of a token but its bookmarks, ready to be written. The default is that of a source which has read nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary(pub(super) Vec<u8>);

impl Default for Summary {
    fn default() -> Self {
        History::default().summary()
    }
}

impl Summary {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}

impl History {
    pub const MOST_CURSORS: usize = 8;
    pub const MOST_SEQUENCE_STARTS: usize = 8;
    pub const MOST_LATE_STARTS: usize = 32;
    pub const MOST_FINISHED: usize = 256;
    const MOST_BUCKETS: usize = 12;
    /// Buckets are kept so that each holds about the same share of all that is newer, with this many added to that.
    const HEAD_START: i64 = 32;

    /// No publication in a bucket has a higher rank.
    pub fn floor(&self) -> Option<Rank> {
        self.buckets.last().map(|bucket| bucket.top)
    }

    pub fn add_to_bucket(&mut self, rank: Rank, tally: Tally) {
        match self.buckets.iter_mut().find(|bucket| bucket.top >= rank) {
            Some(bucket) => bucket.tally = bucket.tally + tally,
            None => self.buckets.push(Bucket { top: rank, tally }),
        }
        if self.buckets.len() > Self::MOST_BUCKETS {
            let counts = Vec::from_iter(self.buckets.iter().map(|bucket| bucket.tally.count as f64));
            let share = |index: usize| {
                (counts[index - 1] + counts[index])
                    / (counts[index + 1..].iter().sum::<f64>() + Self::HEAD_START as f64)
            };
            let index = (1..counts.len()).min_by(|&one, &other| share(one).total_cmp(&share(other))).unwrap_or(1);
            let older = self.buckets.remove(index - 1);
            self.buckets[index - 1].tally = self.buckets[index - 1].tally + older.tally;
        }
    }

    pub fn summary(&self) -> Summary {
        let (mut bytes, mut previous) = (Vec::new(), Rank::default());
        let out = &mut Writer(&mut bytes);
        let has_late_starts = !self.late_starts.is_empty();
        let (has_starts, has_valueless) = (!self.sequence_starts.is_empty(), self.valueless_through.is_some());
        let is_filtered = self.filtered_from.is_some();
        out.flags([
            self.owed.gap,
            self.owed.removal,
            has_starts,
            self.passes_copies,
            has_valueless,
            is_filtered,
            self.is_scattered,
            has_late_starts,
        ]);
        self.filtered_from.iter().for_each(|&value| out.signed(value));
        self.valueless_through.iter().for_each(|rank| rank.write(out, &mut previous));
        if has_starts {
            out.unsigned(self.sequence_starts.len() as u64);
            for (key, rank) in &self.sequence_starts {
                out.fixed::<4>(key.0.into());
                rank.write(out, &mut previous);
            }
        }
        if has_late_starts {
            out.unsigned(self.late_starts.len() as u64);
        }
        for &(publication, position) in &self.late_starts {
            out.fixed::<8>(publication.0);
            out.position(position);
        }
        self.begins_at.write(out, &mut previous);
        self.horizon.write(out, &mut previous);
        out.unsigned(self.cursors.len() as u64);
        for cursor in &self.cursors {
            out.flags([cursor.is_stale]);
            out.recording_id(Some(cursor.id));
            cursor.stamp.write(out);
        }
        out.unsigned(self.buckets.len() as u64);
        for Bucket { top, tally } in &self.buckets {
            top.write(out, &mut previous);
            out.unsigned(tally.count.clamp(0, LIMIT >> 16) as u64);
            out.fixed::<8>(tally.digest);
            out.signed(tally.lengths);
            out.fixed::<4>(tally.weighted.into());
        }
        out.unsigned(self.finished.len() as u64);
        for finished in &self.finished {
            let value = finished.producer.and_then(|(_, value)| value);
            out.flags([finished.is_passed, finished.producer.is_some(), value.is_some()]);
            out.fixed::<8>(finished.publication.0);
            finished.rank.write(out, &mut previous);
            out.position(finished.position);
            finished.producer.iter().for_each(|(key, _)| out.fixed::<4>(key.0.into()));
            value.iter().for_each(|&value| out.signed(value));
        }
        Summary(bytes)
    }

    pub(super) fn read(fields: &mut Reader) -> Option<Self> {
        let previous = &mut Rank::default();
        let [gap, removal, has_starts, passes_copies, has_valueless, is_filtered, is_scattered, has_late_starts] =
            fields.flags()?;
        let filtered_from = fields.when(is_filtered, Reader::signed)?;
        let valueless_through = fields.when(has_valueless, |fields| Rank::read(fields, previous))?;
        let start =
            |fields: &mut Reader| Some((ProducerKey(fields.fixed::<4>()? as u32), Rank::read(fields, previous)?));
        let sequence_starts =
            fields.when(has_starts, |fields| fields.list(Self::MOST_SEQUENCE_STARTS, start))?.unwrap_or_default();
        let late_start = |fields: &mut Reader| Some((PublicationId(fields.fixed::<8>()?), fields.position()?));
        let late_starts =
            fields.when(has_late_starts, |fields| fields.list(Self::MOST_LATE_STARTS, late_start))?.unwrap_or_default();
        let (begins_at, horizon) = (Rank::read(fields, previous)?, Rank::read(fields, previous)?);
        let cursors = fields.list(Self::MOST_CURSORS, |fields| {
            let [is_stale] = fields.flags()?;
            Some(Cursor { is_stale, id: fields.recording_id()??, stamp: Stamp::read(fields)? })
        })?;
        let buckets = fields.list(Self::MOST_BUCKETS, |fields| {
            let (top, count) = (Rank::read(fields, previous)?, fields.below((LIMIT >> 16) + 1)?);
            let (digest, lengths, weighted) = (fields.fixed::<8>()?, fields.signed()?, fields.fixed::<4>()? as u32);
            Some(Bucket { top, tally: Tally { count, digest, lengths, weighted } })
        })?;
        let finished = fields.list(Self::MOST_FINISHED, |fields| {
            let [is_passed, has_producer, has_value] = fields.flags()?;
            Some(Finished {
                is_passed,
                publication: PublicationId(fields.fixed::<8>()?),
                rank: Rank::read(fields, previous)?,
                position: fields.position()?,
                producer: fields.when(has_producer, |fields| {
                    Some((ProducerKey(fields.fixed::<4>()? as u32), fields.when(has_value, Reader::signed)?))
                })?,
            })
        })?;
        let is_in_order = buckets.is_sorted_by(|one, next| one.top < next.top);
        is_in_order.then_some(Self {
            finished,
            buckets,
            cursors,
            begins_at,
            passes_copies,
            valueless_through,
            horizon,
            owed: Owed { gap, removal },
            sequence_starts,
            late_starts,
            filtered_from,
            is_scattered,
        })
    }
}
