//! One frame's place in a log, and the stores that fill it.

use super::wide;
use crate::frame::{self, HEADER_LENGTH, word};
use crate::prefetch;
use aconn_base::ids::Position;
use std::ptr::copy_nonoverlapping;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

/// Payloads of these lengths are copied inline.
pub(super) const SHORT_MIN: usize = 8;
pub(super) const SHORT_MAX: usize = 64;

#[inline(always)]
pub(super) fn is_short(payload: &[u8]) -> bool {
    (SHORT_MIN..=SHORT_MAX).contains(&payload.len())
}

/// Stores finish in order, so one to a line that is not in cache holds up all behind it.
const WRITE_AHEAD: usize = 4096;

/// Where a frame goes, and the header words that follow from that.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub frame: *mut u8,
    pub offset_and_session: u64,
    pub stream_and_term: u64,
    pub position: Position,
}

impl Slot {
    #[inline(always)]
    pub fn after(self, step: usize) -> Self {
        debug_assert_eq!(step, frame::aligned(step));
        Self {
            frame: self.frame.wrapping_add(step),
            offset_and_session: self.offset_and_session + step as u64,
            position: self.position + step as i64,
            ..self
        }
    }

    /// Fetches as much of the log further on as this frame takes. Only for a log that has no other writer.
    #[inline(always)]
    pub fn fetch_ahead(self, step: usize) {
        // Short frames go where the writer is about to clear, which takes the lines in any case.
        if step <= SHORT_MAX + HEADER_LENGTH {
            prefetch::span(self.frame.wrapping_add(WRITE_AHEAD), step);
        } else {
            prefetch::span_for_writing(self.frame.wrapping_add(WRITE_AHEAD), step);
        }
    }

    /// # Safety
    /// The slot has been reserved, and its log is still mapped.
    #[inline(always)]
    pub unsafe fn first_word<'a>(self) -> &'a AtomicU64 {
        // SAFETY: the caller's promise; slots are aligned to 32 bytes.
        unsafe { &*self.frame.cast() }
    }

    /// Writes all of the frame but its first word.
    ///
    /// # Safety
    /// A frame of this payload has been reserved here.
    #[inline(always)]
    pub unsafe fn fill(self, payload: &[u8], value: i64) {
        // SAFETY: the caller's promise.
        unsafe { copy(payload, self.surround(payload, value)) };
    }

    /// As `fill` and `fetch_ahead`.
    ///
    /// # Safety
    /// As for `fill`, and the payload is medium.
    #[inline(always)]
    pub unsafe fn fill_medium(self, payload: &[u8], value: i64) {
        // SAFETY: the caller's promise.
        unsafe { wide::copy(payload, self.surround(payload, value), self.frame.wrapping_add(WRITE_AHEAD)) };
    }

    /// Writes what lies around the payload, and returns where that goes.
    ///
    /// # Safety
    /// As for `fill`.
    #[inline(always)]
    unsafe fn surround(self, payload: &[u8], value: i64) -> *mut u8 {
        // SAFETY: the caller's promise. No reader looks past a first word that is not yet positive.
        unsafe {
            self.frame.add(8).cast::<[u64; 3]>().write([self.offset_and_session, self.stream_and_term, value as u64]);
            self.zero_alignment(payload);
            self.frame.add(HEADER_LENGTH)
        }
    }

    /// The bytes that align the frame are recorded and sent with it, so they must not be an old payload's.
    ///
    /// # Safety
    /// As for `fill`. The payload is written afterwards.
    #[inline(always)]
    pub unsafe fn zero_alignment(self, payload: &[u8]) {
        if !payload.len().is_multiple_of(HEADER_LENGTH) {
            // SAFETY: the caller's promise. These are the frame's last 32 bytes.
            unsafe { self.frame.add(frame::aligned(payload.len())).write_bytes(0, HEADER_LENGTH) };
        }
    }

    /// As `fill`, in a log that has no other writer. Returns the step to the next frame.
    ///
    /// # Safety
    /// A frame of this payload has been reserved here.
    #[inline(always)]
    pub unsafe fn fill_fragment(self, payload: &[u8], value: i64) -> usize {
        let step = frame::aligned(HEADER_LENGTH + payload.len());
        // SAFETY: the caller's promise.
        unsafe { self.fill(payload, value) };
        self.fetch_ahead(step);
        step
    }

    /// # Safety
    /// The frame has been reserved and filled.
    #[inline(always)]
    pub unsafe fn publish(self, payload_length: usize, kind: u32) {
        // SAFETY: the caller's promise.
        unsafe { self.first_word() }.store(word((HEADER_LENGTH + payload_length) as u32, kind), Release);
    }

    /// Marks a shared log's frame as unfinished, so that the driver can pad over it if this process dies.
    ///
    /// # Safety
    /// The frame has been reserved.
    #[inline]
    pub unsafe fn mark_claimed(self, payload_length: usize, kind: u32) {
        // SAFETY: the caller's promise.
        unsafe { self.first_word() }.store(claimed(payload_length, kind), Relaxed);
        fence(Release);
    }
}

#[inline]
pub(super) fn claimed(payload_length: usize, kind: u32) -> u64 {
    word(((HEADER_LENGTH + payload_length) as u32).wrapping_neg(), kind)
}

/// Copies a short payload as two overlapping halves, which is faster than a call to memcpy.
///
/// # Safety
/// `to` has room for `payload`, and does not overlap it.
#[inline(always)]
unsafe fn copy(payload: &[u8], to: *mut u8) {
    // SAFETY: the caller's promise, and each length is from one half to two.
    unsafe {
        if !is_short(payload) {
            copy_nonoverlapping(payload.as_ptr(), to, payload.len());
        } else if payload.len() > 32 {
            copy_halves::<4>(payload, to);
        } else if payload.len() >= 16 {
            copy_halves::<2>(payload, to);
        } else {
            copy_halves::<1>(payload, to);
        }
    }
}

/// It loads a word at a time. A wider load of words that the host has just stored would wait for every earlier store,
/// and so for the last message's cache lines to come back from its reader.
///
/// # Safety
/// As for `copy`, and `payload` is at least `WORDS` long.
#[inline(always)]
unsafe fn copy_halves<const WORDS: usize>(payload: &[u8], to: *mut u8) {
    #[repr(C, packed)]
    struct Word(u64);
    debug_assert!((8 * WORDS..=16 * WORDS).contains(&payload.len()));
    for start in [0, payload.len() - 8 * WORDS] {
        for index in 0..WORDS {
            let at = start + 8 * index;
            // SAFETY: the caller's promise.
            unsafe { to.add(at).cast::<Word>().write(payload.as_ptr().add(at).cast::<Word>().read_volatile()) };
        }
    }
}
