//! A stream's log: three terms, used in rotation, and a page of metadata.

use super::mapping::{Mapping, Word};
use super::{frame, sys};
use crate::error::{Result, Status};
use crate::os;
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicI64, AtomicU8};

pub(super) type Metadata = sys::aeron_logbuffer_metadata_stct;

pub(super) const METADATA_LENGTH: usize = 4096;
pub(super) const TERM_COUNT: usize = 3;

pub(super) struct LogBuffer {
    mapping: Mapping,
    path: PathBuf,
    pub term_length: usize,
    pub initial_term_id: i32,
    pub mtu: usize,
}

impl LogBuffer {
    /// `folder` is "publications" for what this driver's clients write, and "images" for what it receives.
    pub fn open(directory: &Path, folder: &str, id: i64) -> io::Result<Self> {
        let path = directory.join(folder).join(format!("{id}.logbuffer"));
        Self::over(Mapping::open(&path)?, path, id)
    }

    /// Checks all that the reader and the writer later take on trust.
    pub fn over(mapping: Mapping, path: PathBuf, id: i64) -> io::Result<Self> {
        let unknown = || io::Error::new(io::ErrorKind::InvalidData, "the log's layout is not the one expected");
        let metadata = mapping.len().checked_sub(METADATA_LENGTH).filter(|at| at % 8 == 0).ok_or_else(unknown)?;
        let field = |offset| mapping.at::<AtomicI32>(metadata + offset).load(Relaxed);
        let term_length = field(offset_of!(Metadata, term_length)) as u32 as usize;
        let mtu = field(offset_of!(Metadata, mtu_length)) as u32 as usize;
        let initial_term_id = field(offset_of!(Metadata, initial_term_id));
        let is_sound = term_length.is_power_of_two()
            && (1 << 16..=1 << 30).contains(&term_length)
            && term_length * TERM_COUNT <= metadata
            && (2 * frame::HEADER_LENGTH..1 << 16).contains(&mtu)
            && frame::aligned(mtu) == mtu
            && mapping.at::<AtomicI64>(metadata + offset_of!(Metadata, correlation_id)).load(Relaxed) == id;
        if is_sound { Ok(Self { mapping, path, term_length, initial_term_id, mtu }) } else { Err(unknown()) }
    }

    #[inline]
    fn metadata<W: Word>(&self, offset: usize) -> &W {
        self.mapping.at(self.mapping.len() - METADATA_LENGTH + offset)
    }

    /// How many terms lie before `position`.
    #[inline]
    pub fn term_count(&self, position: i64) -> u32 {
        (position >> self.term_length.trailing_zeros()) as u32
    }

    #[inline]
    pub fn term_id(&self, term_count: u32) -> u32 {
        (self.initial_term_id as u32).wrapping_add(term_count)
    }

    #[inline]
    pub fn term_start(&self, term_count: u32) -> i64 {
        i64::from(term_count) << self.term_length.trailing_zeros()
    }

    #[inline]
    fn term_offset_in_file(&self, term_count: u32) -> usize {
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
        self.metadata(offset_of!(Metadata, term_tail_counters) + term_count as usize % TERM_COUNT * 8)
    }

    #[inline]
    pub fn active_term_count(&self) -> &AtomicI32 {
        self.metadata(offset_of!(Metadata, active_term_count))
    }

    /// Where a local publisher will write next.
    pub fn tail_position(&self) -> i64 {
        let tail = self.tail(self.active_term_count().load(Acquire) as u32).load(Acquire);
        let term_count = ((tail >> 32) as u32).wrapping_sub(self.initial_term_id as u32);
        self.term_start(term_count) + (tail as u32 as usize).min(self.term_length) as i64
    }

    pub fn is_connected(&self) -> bool {
        self.metadata::<AtomicI32>(offset_of!(Metadata, is_connected)).load(Acquire) == 1
    }

    pub fn end_of_stream(&self) -> Option<i64> {
        let end = self.metadata::<AtomicI64>(offset_of!(Metadata, end_of_stream_position)).load(Acquire);
        (end != i64::MAX).then_some(end)
    }

    pub fn is_revoked(&self) -> bool {
        self.metadata::<AtomicU8>(offset_of!(Metadata, is_publication_revoked)).load(Acquire) != 0
    }

    pub fn is_reliable(&self) -> bool {
        self.metadata::<AtomicU8>(offset_of!(Metadata, reliable)).load(Relaxed) != 0
    }

    /// Gives storage to the pages that `positions` will touch. A driver's logs are sparse unless it is told otherwise.
    pub fn prefault(&self, positions: Range<i64>, for_writing: bool) -> Result<()> {
        let end = positions.end.min(positions.start + (TERM_COUNT * self.term_length) as i64);
        for term_count in self.term_count(positions.start)..=self.term_count(end) {
            let within = |position: i64| (position - self.term_start(term_count)).clamp(0, self.term_length as i64);
            let in_file = |position| self.term_offset_in_file(term_count) + within(position) as usize;
            self.mapping.prefault(in_file(positions.start)..in_file(end), for_writing).map_err(|error| {
                Status::DriverRefused.because(format!(
                    "no space for {}, which needs {} bytes; {} are free ({error}). Free or enlarge the file system \
                     (Docker: --shm-size), or lower term-length: a stream takes three terms",
                    self.path.display(),
                    self.mapping.len(),
                    os::free_bytes(&self.path).unwrap_or(0)
                ))
            })?;
        }
        Ok(())
    }
}
