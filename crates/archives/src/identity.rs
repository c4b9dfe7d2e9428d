//! What names a publication and what orders it, in terms that hold on every Archive. Tokens and traces store these, so
//! no hash here can change.

use crate::bytes::{Bytes, Reader, Writer};
use aconn_base::ids::{EpochMillis, SessionId, TermId};
use aconn_protocol::Recording;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::RangeInclusive;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) fn hash<const COUNT: usize>(numbers: [i64; COUNT]) -> u64 {
    xxh3_64(numbers.map(i64::to_le_bytes).as_flattened())
}

/// Names a publication of one stream. Its order means nothing.
///
/// The high 32 bits are the initial term id, which a driver draws at random. Then come 16 bits of a hash of the session,
/// which every recording of the publication has, and 16 of the recording's start time, which is what an extension by
/// another session leaves. So two ids name one publication if they agree in the term id and in either hash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PublicationId(pub u64);

impl PublicationId {
    pub(crate) fn drawn(term_id: TermId, term_length: i32, session_id: SessionId, start_time: EpochMillis) -> Self {
        let session = hash([session_id.0.into(), term_length.into()]) as u16;
        let start = hash([start_time.0, term_length.into()]) as u16;
        Self(u64::from(term_id.0 as u32) << 32 | u64::from(session) << 16 | u64::from(start))
    }

    /// For a publisher that chooses its term id, and so can use it again. `run` tells its runs apart.
    pub(crate) fn pinned(self, run: i64) -> Self {
        let session = self.0 >> 16 & 0xffff;
        Self(hash([self.prefix().into(), run]) << 32 | session << 16 | session)
    }

    pub(crate) fn prefix(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// All that have its prefix.
    pub(crate) fn neighbours(self) -> RangeInclusive<Self> {
        Self(self.0 & !0xffff_ffff)..=Self(self.0 | 0xffff_ffff)
    }

    pub(crate) fn may_be_pinned(self) -> bool {
        self.0 as u16 == (self.0 >> 16) as u16
    }

    /// What it adds to a digest. That is the same whichever Archive recorded it.
    pub(crate) fn digest(self) -> u64 {
        hash([(self.0 >> 16) as i64])
    }
}

/// A create looks each of a stream's publications up many times, which in a tree would take most of its time. The hash has
/// no random seed, so a run of the simulator can be repeated.
pub type ByPublication<Value> = HashMap<PublicationId, Value, BuildHasherDefault<IdHasher>>;

#[derive(Default)]
pub struct IdHasher(u64);

impl Hasher for IdHasher {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0 ^= xxh3_64(bytes);
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

/// Says which of two publications began later. A sink gives its publication a rank above all that its Archives hold,
/// and no lower than its own clock in milliseconds. A recording with no mark has its start time.
///
/// A rank puts publications in order, and sorts them into the groups that a token has digests of. It never shows that one
/// has been read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank(i64);

impl Rank {
    const LIMIT: i64 = 1 << 48;
    pub(crate) const LAST: Self = Self(Self::LIMIT - 1);

    pub fn new(number: i64) -> Self {
        Self(number.clamp(0, Self::LIMIT - 1))
    }

    /// About when its publication began, for showing to a person.
    pub fn time(self) -> EpochMillis {
        EpochMillis(self.0)
    }

    pub(crate) fn number(self) -> i64 {
        self.0
    }

    pub(crate) fn plus(self, distance: i64) -> Self {
        Self::new(self.0 + distance)
    }

    /// In a list, each is written as its distance from the one before.
    #[inline(always)]
    pub(crate) fn write(self, out: &mut Writer<impl Bytes>, previous: &mut Self) {
        out.signed(self.0 - std::mem::replace(previous, self).0);
    }

    pub(crate) fn read(fields: &mut Reader, previous: &mut Self) -> Option<Self> {
        previous.0 = previous.0.checked_add(fields.signed()?).filter(|number| (0..Self::LIMIT).contains(number))?;
        Some(*previous)
    }
}

/// Tells one stopped recording on one Archive from any other, its own copies included: a copy has its own stop time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp(pub u64);

impl Stamp {
    pub fn of(recording: &Recording) -> Self {
        let Recording { id, initial_term_id, start_time, stop_time, .. } = *recording;
        Self(hash([id.0, initial_term_id.0.into(), start_time.0, stop_time.map_or(-1, |time| time.0)]) >> 24)
    }

    pub fn write(self, out: &mut Writer) {
        out.fixed::<5>(self.0);
    }

    pub fn read(fields: &mut Reader) -> Option<Self> {
        fields.fixed::<5>().map(Self)
    }
}
