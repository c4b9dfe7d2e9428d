//! A stream's log: three terms, used in rotation, and a page of metadata.

use super::frame;
use super::headers::length;
use super::mapping::{Mapping, Word};
use super::names::{IMAGES_DIRECTORY, PUBLICATIONS_DIRECTORY};
use aconn_base::ids::{Position, RegistrationId, TermId};
use rusteron_client::bindings::{
    AERON_LOGBUFFER_PARTITION_COUNT, AERON_LOGBUFFER_TERM_MAX_LENGTH, AERON_LOGBUFFER_TERM_MIN_LENGTH,
    aeron_logbuffer_metadata_t,
};
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU8};

pub const METADATA_LENGTH: usize = length::LOGBUFFER_META_DATA_LENGTH;
pub const TERM_COUNT: usize = AERON_LOGBUFFER_PARTITION_COUNT as usize;

// Offsets in the metadata.
pub(super) const TERM_TAIL_COUNTERS: usize = offset_of!(aeron_logbuffer_metadata_t, term_tail_counters);
pub(super) const ACTIVE_TERM_COUNT: usize = offset_of!(aeron_logbuffer_metadata_t, active_term_count);
pub(super) const END_OF_STREAM_POSITION: usize = offset_of!(aeron_logbuffer_metadata_t, end_of_stream_position);
pub(super) const IS_CONNECTED: usize = offset_of!(aeron_logbuffer_metadata_t, is_connected);
pub(super) const CORRELATION_ID: usize = offset_of!(aeron_logbuffer_metadata_t, correlation_id);
pub(super) const INITIAL_TERM_ID: usize = offset_of!(aeron_logbuffer_metadata_t, initial_term_id);
pub(super) const MTU_LENGTH: usize = offset_of!(aeron_logbuffer_metadata_t, mtu_length);
pub(super) const TERM_LENGTH: usize = offset_of!(aeron_logbuffer_metadata_t, term_length);
pub(super) const PUBLICATION_WINDOW_LENGTH: usize = offset_of!(aeron_logbuffer_metadata_t, publication_window_length);
pub(super) const RECEIVER_WINDOW_LENGTH: usize = offset_of!(aeron_logbuffer_metadata_t, receiver_window_length);
pub(super) const RELIABLE: usize = offset_of!(aeron_logbuffer_metadata_t, reliable);
pub(super) const IS_PUBLICATION_REVOKED: usize = offset_of!(aeron_logbuffer_metadata_t, is_publication_revoked);
/// This library's own word, far past Aeron's fields. It holds a `Zeroing`.
pub const ZEROING: usize = 3584;
const _: () = assert!(size_of::<aeron_logbuffer_metadata_t>() <= ZEROING);

/// Who keeps old bytes from being read as frames. The values are unlikely ones, since other drivers know nothing of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i64)]
pub enum Zeroing {
    ByDriver = 0,
    /// The driver zeroes, and will stop if the writer agrees.
    Offered = i64::from_le_bytes(*b"aconnZ:o"),
    /// The writer has agreed, for good. The driver may zero or not.
    ByWriter = i64::from_le_bytes(*b"aconnZ:w"),
    /// The driver zeroes, for good.
    Withdrawn = i64::from_le_bytes(*b"aconnZ:x"),
}

impl From<i64> for Zeroing {
    fn from(word: i64) -> Self {
        let known = [Self::Offered, Self::ByWriter, Self::Withdrawn];
        known.into_iter().find(|&state| state as i64 == word).unwrap_or(Self::ByDriver)
    }
}

/// Where a driver keeps a log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folder {
    /// What its own clients write.
    Publications,
    /// What it receives.
    Images,
}

#[derive(Clone)]
pub struct LogBuffer {
    pub(super) mapping: Mapping,
    pub term_length: usize,
    pub initial_term_id: TermId,
    pub mtu: usize,
}

impl LogBuffer {
    /// The path that the driver gives is not used: in another container the directory has another one.
    pub fn open(directory: &Path, folder: Folder, id: RegistrationId) -> io::Result<Self> {
        let folder = if folder == Folder::Images { IMAGES_DIRECTORY } else { PUBLICATIONS_DIRECTORY };
        Self::over(Mapping::open(&directory.join(folder).join(format!("{id}.logbuffer")))?, id)
    }

    /// Checks all that the reader and the writer later take on trust.
    pub(super) fn over(mapping: Mapping, id: RegistrationId) -> io::Result<Self> {
        let unknown = || io::Error::new(io::ErrorKind::InvalidData, "the log's layout is not the one expected");
        let metadata = mapping.len().checked_sub(METADATA_LENGTH).filter(|at| at % 8 == 0).ok_or_else(unknown)?;
        let field = |offset| mapping.at::<AtomicI32>(metadata + offset).load(Relaxed);
        let term_length = field(TERM_LENGTH) as u32 as usize;
        let mtu = field(MTU_LENGTH) as u32 as usize;
        let initial_term_id = TermId(field(INITIAL_TERM_ID));
        let is_sound = term_length.is_power_of_two()
            && (AERON_LOGBUFFER_TERM_MIN_LENGTH..=AERON_LOGBUFFER_TERM_MAX_LENGTH).contains(&(term_length as u32))
            && term_length * TERM_COUNT <= metadata
            && (2 * frame::HEADER_LENGTH..1 << 16).contains(&mtu)
            && frame::aligned(mtu) == mtu
            && mapping.at::<AtomicI64>(metadata + CORRELATION_ID).load(Relaxed) == id.0;
        if is_sound { Ok(Self { mapping, term_length, initial_term_id, mtu }) } else { Err(unknown()) }
    }

    #[inline]
    pub(super) fn metadata<W: Word>(&self, offset: usize) -> &W {
        self.mapping.at(self.mapping.len() - METADATA_LENGTH + offset)
    }

    /// How many terms lie before `position`.
    #[inline]
    pub fn term_count(&self, position: Position) -> u32 {
        (position.0 >> self.term_length.trailing_zeros()) as u32
    }

    #[inline]
    pub fn term_id(&self, term_count: u32) -> u32 {
        (self.initial_term_id.0 as u32).wrapping_add(term_count)
    }

    #[inline]
    pub fn term_start(&self, term_count: u32) -> Position {
        Position(i64::from(term_count) << self.term_length.trailing_zeros())
    }

    #[inline]
    pub(super) fn term_offset_in_file(&self, term_count: u32) -> usize {
        term_count as usize % TERM_COUNT * self.term_length
    }

    /// The first of `term_length` mapped bytes, aligned to a page.
    #[inline]
    pub fn term(&self, term_count: u32) -> *mut u8 {
        self.mapping.base().wrapping_add(self.term_offset_in_file(term_count))
    }

    /// A term's id in the high half, and the bytes claimed in it, which may exceed its length, in the low half.
    #[inline]
    pub fn tail(&self, term_count: u32) -> &AtomicI64 {
        self.metadata(TERM_TAIL_COUNTERS + term_count as usize % TERM_COUNT * 8)
    }

    #[inline]
    pub fn active_term_count(&self) -> &AtomicI32 {
        self.metadata(ACTIVE_TERM_COUNT)
    }

    /// Where a local publisher will write next.
    #[inline]
    pub fn tail_position(&self) -> Position {
        let tail = self.tail(self.active_term_count().load(Acquire) as u32).load(Acquire);
        let term_count = ((tail >> 32) as u32).wrapping_sub(self.initial_term_id.0 as u32);
        self.term_start(term_count) + (tail as u32 as usize).min(self.term_length) as i64
    }

    #[inline]
    pub fn is_connected(&self) -> bool {
        self.metadata::<AtomicI32>(IS_CONNECTED).load(Acquire) == 1
    }

    #[inline]
    pub fn end_of_stream(&self) -> Option<Position> {
        let end = self.metadata::<AtomicI64>(END_OF_STREAM_POSITION).load(Acquire);
        (end != i64::MAX).then_some(Position(end))
    }

    #[inline]
    pub fn is_revoked(&self) -> bool {
        self.metadata::<AtomicU8>(IS_PUBLICATION_REVOKED).load(Acquire) != 0
    }

    /// Drivers before 1.47 do not say, and give false.
    pub fn is_reliable(&self) -> bool {
        self.metadata::<AtomicU8>(RELIABLE).load(Relaxed) != 0
    }

    /// How far a publisher may get ahead of its slowest subscriber. Drivers before 1.47 do not say.
    pub(super) fn publication_window(&self) -> Option<i64> {
        Some(self.metadata::<AtomicI32>(PUBLICATION_WINDOW_LENGTH).load(Relaxed).into()).filter(|&length| length > 0)
    }

    /// How far an image's sender may get ahead of its slowest subscriber. Drivers before 1.47 do not say.
    pub(super) fn receiver_window(&self) -> Option<i64> {
        Some(self.metadata::<AtomicI32>(RECEIVER_WINDOW_LENGTH).load(Relaxed).into()).filter(|&length| length > 0)
    }

    /// Accepts the driver's offer to stop zeroing. False if there is none.
    pub(super) fn take_over_zeroing(&self) -> bool {
        let word = self.metadata::<AtomicI64>(ZEROING);
        word.compare_exchange(Zeroing::Offered as i64, Zeroing::ByWriter as i64, AcqRel, Acquire).is_ok()
    }

    #[inline]
    pub(super) fn is_zeroed_by_writer(&self) -> bool {
        self.metadata::<AtomicI64>(ZEROING).load(Relaxed) == Zeroing::ByWriter as i64
    }

    pub fn file_length(&self) -> usize {
        self.mapping.len()
    }

    /// Gives storage to the pages that `positions` will touch. A driver's logs are sparse unless it is told otherwise.
    pub fn prefault(&self, positions: Range<Position>, for_writing: bool) -> io::Result<()> {
        for term_count in self.term_count(positions.start)..=self.term_count(positions.end) {
            let within =
                |position: Position| (position - self.term_start(term_count)).clamp(0, self.term_length as i64);
            let in_file = |position| self.term_offset_in_file(term_count) + within(position) as usize;
            self.mapping.prefault(in_file(positions.start)..in_file(positions.end), for_writing)?;
        }
        Ok(())
    }
}
