//! Writes frames straight into a publication's log. The bytes are those that Aeron's own `offer` would write.
//!
//! A frame becomes visible when its first word, which holds its length, is stored. Everything else comes before that.

use super::counters::Counter;
use super::frame::{self, HEADER_LENGTH, word};
use super::log_buffer::{LogBuffer, TERM_COUNT};
use super::prefetch;
use super::publication::PublicationLog;
use crate::error::Status;
use std::ptr::copy_nonoverlapping;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI64, AtomicU64, fence};

/// Aeron's longest message.
const MAX_MESSAGE_LENGTH: usize = 16 << 20;
/// A position is a signed 32-bit count of terms, and an offset.
const LAST_TERM_COUNT: u32 = i32::MAX as u32;

/// Payloads of these lengths are copied inline.
const SHORT_MIN: usize = 8;
const SHORT_MAX: usize = 64;

/// A long batch is published in parts of this size, so that the reader works on one while the next is written.
/// With shorter parts, the reader follows so closely that it takes cache lines from under the writer.
const MAX_RUN_LENGTH: usize = 32 * 1024;

/// Stores finish in order, so one to a line that is not in cache holds up all behind it.
const WRITE_AHEAD: usize = 4096;

/// What a batch took.
#[derive(Clone, Copy, Default)]
pub struct Accepted {
    pub count: usize,
    pub bytes: usize,
    /// Just past the last message.
    pub position: i64,
}

/// Where a frame goes, and the header words that follow from that.
#[derive(Clone, Copy)]
struct Slot {
    frame: *mut u8,
    offset_and_session: u64,
    stream_and_term: u64,
    position: i64,
}

impl Slot {
    #[inline(always)]
    fn after(self, step: usize) -> Self {
        Self {
            frame: self.frame.wrapping_add(step),
            offset_and_session: self.offset_and_session + step as u64,
            position: self.position + step as i64,
            ..self
        }
    }

    /// Fetches as much of the log further on as this frame takes. Only for a log that has no other writer.
    #[inline(always)]
    fn fetch_ahead(self, step: usize) {
        prefetch::span(self.frame.wrapping_add(WRITE_AHEAD), step);
    }

    /// # Safety
    /// The slot has been reserved, and its log is still mapped.
    #[inline(always)]
    unsafe fn first_word<'a>(self) -> &'a AtomicU64 {
        // SAFETY: the caller's promise; slots are aligned to 32 bytes.
        unsafe { &*self.frame.cast() }
    }

    /// Writes all of the frame but its first word.
    ///
    /// # Safety
    /// A frame of this payload has been reserved here.
    #[inline(always)]
    unsafe fn fill(self, payload: &[u8], value: i64) {
        // SAFETY: the caller's promise. No reader looks past a first word that is not yet positive.
        unsafe {
            self.frame.add(8).cast::<[u64; 3]>().write([self.offset_and_session, self.stream_and_term, value as u64]);
            copy(payload, self.frame.add(HEADER_LENGTH));
        }
    }

    /// # Safety
    /// The frame has been reserved and filled.
    #[inline(always)]
    unsafe fn publish(self, payload_length: usize, kind: u32) {
        // SAFETY: the caller's promise.
        unsafe { self.first_word() }.store(word((HEADER_LENGTH + payload_length) as u32, kind), Release);
    }

    /// Marks a shared log's frame as unfinished, so that the driver can pad over it if this process dies.
    ///
    /// # Safety
    /// The frame has been reserved.
    unsafe fn mark_claimed(self, payload_length: usize, kind: u32) {
        // SAFETY: the caller's promise.
        unsafe { self.first_word() }.store(claimed(payload_length, kind), Relaxed);
        fence(Release);
    }
}

fn claimed(payload_length: usize, kind: u32) -> u64 {
    word(((HEADER_LENGTH + payload_length) as u32).wrapping_neg(), kind)
}

/// Copies a short payload as two overlapping halves, which is faster than a call to memcpy.
///
/// # Safety
/// `to` has room for `payload`, and does not overlap it.
#[inline(always)]
unsafe fn copy(payload: &[u8], to: *mut u8) {
    let (from, length) = (payload.as_ptr(), payload.len());
    // SAFETY: the caller's promise; each half lies within `length`.
    unsafe {
        let halves = |half: usize| {
            copy_nonoverlapping(from, to, half);
            copy_nonoverlapping(from.add(length - half), to.add(length - half), half);
        };
        match length {
            16..=32 => halves(16),
            33..=SHORT_MAX => halves(32),
            SHORT_MIN..=15 => halves(8),
            _ => copy_nonoverlapping(from, to, length),
        }
    }
}

pub struct Writer {
    /// The start of an exclusive publication's term. Only `offset` changes with each message, which keeps the stores
    /// few, and the loads as wide as the stores that they follow.
    term: Slot,
    offset: usize,
    /// The term's length. For a shared publication it is `offset`, so that there is never room.
    end: usize,
    tail: *const AtomicI64,
    max_payload: usize,
    limit: Counter,
    claim: Option<(Slot, usize)>,
    publication: Arc<PublicationLog>,
}

// SAFETY: the pointers are into the mapping that `publication` keeps alive, and only `&mut self` writes through them.
unsafe impl Send for Writer {}

impl Writer {
    /// Panics if an exclusive publication has had a writer before.
    pub fn new(publication: Arc<PublicationLog>) -> Self {
        assert!(!publication.has_writer.swap(true, Relaxed) || !publication.is_exclusive);
        let log = &publication.log;
        let term_count = log.active_term_count().load(Acquire) as u32;
        let offset = frame::aligned(log.tail(term_count).load(Acquire) as u32 as usize).min(log.term_length);
        Self {
            term: Self::slot(&publication, term_count, 0),
            offset,
            end: if publication.is_exclusive { log.term_length } else { offset },
            tail: log.tail(term_count),
            max_payload: log.mtu - HEADER_LENGTH,
            limit: publication.limit.clone(),
            claim: None,
            publication,
        }
    }

    fn slot(publication: &PublicationLog, term_count: u32, offset: usize) -> Slot {
        let log = &publication.log;
        Slot {
            frame: log.term(term_count).wrapping_add(offset),
            offset_and_session: word(offset as u32, publication.session_id as u32),
            stream_and_term: word(publication.stream_id as u32, log.term_id(term_count)),
            position: log.term_start(term_count) + offset as i64,
        }
    }

    fn log(&self) -> &LogBuffer {
        &self.publication.log
    }

    /// The longest message.
    pub fn max_message(&self) -> usize {
        (self.log().term_length / 8).min(MAX_MESSAGE_LENGTH)
    }

    /// The longest message that is one frame.
    pub fn max_payload(&self) -> usize {
        self.max_payload
    }

    #[inline(always)]
    fn next(&self) -> Slot {
        self.term.after(self.offset)
    }

    #[inline(always)]
    fn room(&self) -> usize {
        self.end - self.offset
    }

    /// Moves an exclusive publication on to `next`, past frames that are written.
    #[inline(always)]
    fn advance(&mut self, next: Slot) {
        self.offset = next.offset_and_session as u32 as usize;
        let tail = word(next.offset_and_session as u32, (next.stream_and_term >> 32) as u32);
        // SAFETY: `tail` is in the mapping that `publication` keeps alive.
        unsafe { &*self.tail }.store(tail as i64, Release);
    }

    /// The position past the message, if it could be written as one frame with nothing else to do.
    #[inline(always)]
    pub fn write_quickly(&mut self, payload: &[u8], value: i64) -> Option<i64> {
        let (slot, step) = (self.next(), frame::aligned(HEADER_LENGTH + payload.len()));
        // The limit is read every time: it falls when the last subscriber leaves.
        if payload.len() > self.max_payload || step > self.room() || slot.position >= self.limit.get() {
            return None;
        }
        // SAFETY: the frame fits in the term, starts below the limit, and has no other writer.
        unsafe {
            slot.fill(payload, value);
            slot.publish(payload.len(), frame::WHOLE);
        }
        self.advance(slot.after(step));
        slot.fetch_ahead(step);
        Some(slot.after(step).position)
    }

    /// Writes a message of at most `max_message` bytes, and returns the position past it.
    pub fn write(&mut self, payload: &[u8], value: i64) -> Result<i64, Status> {
        assert!(payload.len() <= self.max_message() && self.claim.is_none());
        let fragments = payload.len().div_ceil(self.max_payload).max(1);
        let length = frame::aligned(payload.len() + fragments * HEADER_LENGTH);
        let mut slot = self.reserve(length)?;
        for index in 0..fragments {
            let part = &payload[index * self.max_payload..payload.len().min((index + 1) * self.max_payload)];
            let begin = if index == 0 { frame::BEGIN } else { 0 };
            let kind = frame::DATA | begin | if index + 1 == fragments { frame::END } else { 0 };
            // SAFETY: `length` covers every fragment.
            unsafe {
                if !self.publication.is_exclusive {
                    slot.mark_claimed(part.len(), kind);
                }
                slot.fill(part, value);
                slot.publish(part.len(), kind);
            }
            let step = frame::aligned(HEADER_LENGTH + part.len());
            if self.publication.is_exclusive {
                slot.fetch_ahead(step);
            }
            slot = slot.after(step);
        }
        if self.publication.is_exclusive {
            self.advance(slot);
        }
        Ok(slot.position)
    }

    /// Writes the messages that `message` gives for 0, 1, 2 and so on, until it gives none, or one longer than
    /// `longest`, or the log takes no more. The error, if any, is why the first was not taken.
    #[inline(always)]
    pub fn write_batch<'a>(
        &mut self,
        longest: usize,
        message: impl Fn(usize) -> Option<(&'a [u8], i64)> + Copy,
    ) -> Result<Accepted, Status> {
        assert!(self.claim.is_none());
        let mut accepted = Accepted::default();
        while let Some((payload, value)) = message(accepted.count).filter(|(payload, _)| payload.len() <= longest) {
            let has_written = match payload.len() {
                SHORT_MIN..=SHORT_MAX => self.write_run::<true>(longest, message, &mut accepted),
                _ => self.write_run::<false>(longest, message, &mut accepted),
            };
            if has_written {
                continue;
            }
            match self.write(payload, value) {
                Ok(position) => {
                    accepted = Accepted { count: accepted.count + 1, bytes: accepted.bytes + payload.len(), position };
                }
                Err(status) if accepted.count == 0 => return Err(status),
                Err(_) => break,
            }
        }
        Ok(accepted)
    }

    /// Writes consecutive one-frame messages and publishes the first one last. A reader that is waiting then leaves
    /// the cache lines alone until they are all written. False if there was none to write.
    ///
    /// With `SHORT` it takes only what is copied inline. A loop with no call in it keeps its state in registers.
    #[inline(never)]
    fn write_run<'a, const SHORT: bool>(
        &mut self,
        longest: usize,
        message: impl Fn(usize) -> Option<(&'a [u8], i64)>,
        accepted: &mut Accepted,
    ) -> bool {
        let (first, longest) = (self.next(), longest.min(self.max_payload));
        let lengths = if SHORT { SHORT_MIN..=longest.min(SHORT_MAX) } else { 0..=longest };
        // Only whole frames below the limit: `write` takes the one that may straddle it.
        let room = self.room().min(MAX_RUN_LENGTH).min((self.limit.get() - first.position).max(0) as usize);
        let fitting = |index: usize, written: usize| {
            let (payload, value) = message(index).filter(|(payload, _)| lengths.contains(&payload.len()))?;
            let end = written + frame::aligned(HEADER_LENGTH + payload.len());
            (end <= room).then_some((payload, value, end))
        };
        let Some((first_payload, value, mut written)) = fitting(accepted.count, 0) else { return false };
        let (mut count, mut bytes) = (accepted.count + 1, accepted.bytes + first_payload.len());
        // SAFETY: each frame fits in the term, lies below the limit, and has no other writer.
        unsafe {
            first.fill(first_payload, value);
            while let Some((payload, value, end)) = fitting(count, written) {
                let slot = first.after(written);
                slot.fetch_ahead(if SHORT { prefetch::CACHE_LINE } else { end - written });
                slot.fill(payload, value);
                slot.publish(payload.len(), frame::WHOLE);
                (written, count, bytes) = (end, count + 1, bytes + payload.len());
            }
            first.publish(first_payload.len(), frame::WHOLE);
        }
        first.fetch_ahead(frame::aligned(HEADER_LENGTH + first_payload.len()));
        self.advance(first.after(written));
        *accepted = Accepted { count, bytes, position: first.after(written).position };
        true
    }

    /// Reserves a frame for a payload of at most `max_payload` bytes. Nothing else may be written until it is settled.
    #[inline]
    pub fn claim(&mut self, length: usize) -> Result<(), Status> {
        assert!(length <= self.max_payload.min(self.max_message()) && self.claim.is_none());
        let slot = self.reserve(frame::aligned(HEADER_LENGTH + length))?;
        self.claim = Some((slot, length));
        // SAFETY: the frame was just reserved.
        unsafe {
            if !self.publication.is_exclusive {
                slot.mark_claimed(length, frame::WHOLE);
            }
            slot.fill(&[], 0);
        }
        Ok(())
    }

    /// The open claim's payload.
    #[inline]
    pub fn claimed(&mut self) -> &mut [u8] {
        let Some((slot, length)) = self.claim else { return &mut [] };
        // SAFETY: `claim` reserved it, and no reader looks at it until it is committed.
        unsafe { std::slice::from_raw_parts_mut(slot.frame.add(HEADER_LENGTH), length) }
    }

    /// Publishes the claim. None if there is none, or if the driver tired of waiting and padded over it.
    pub fn commit(&mut self) -> Option<Accepted> {
        let (slot, length) = self.claim.take()?;
        let step = frame::aligned(HEADER_LENGTH + length);
        if self.publication.is_exclusive {
            // SAFETY: `claim` reserved and filled it.
            unsafe { slot.publish(length, frame::WHOLE) };
            self.advance(slot.after(step));
            slot.fetch_ahead(step);
        } else if !self.settle_shared(slot, length, frame::WHOLE) {
            return None;
        }
        Some(Accepted { count: 1, bytes: length, position: slot.position + step as i64 })
    }

    pub fn abort(&mut self) {
        match self.claim.take() {
            // SAFETY: `claim` reserved these bytes. They must be zero again, or they would be read as later frames.
            Some((slot, length)) if self.publication.is_exclusive => unsafe {
                slot.frame.add(8).write_bytes(0, HEADER_LENGTH + length - 8);
            },
            Some((slot, length)) => _ = self.settle_shared(slot, length, frame::PADDING),
            None => {}
        }
    }

    fn settle_shared(&self, slot: Slot, length: usize, kind: u32) -> bool {
        let settled = word((HEADER_LENGTH + length) as u32, kind);
        // SAFETY: `claim` reserved it, in the mapping that `self` keeps alive.
        unsafe { slot.first_word() }.compare_exchange(claimed(length, frame::WHOLE), settled, Release, Relaxed).is_ok()
    }

    /// Finds `length` bytes within one term, starting below the limit. An exclusive writer then calls `advance`.
    #[inline]
    fn reserve(&mut self, length: usize) -> Result<Slot, Status> {
        if !self.publication.is_exclusive {
            return self.reserve_shared(length);
        }
        loop {
            self.check_limit(self.next().position, length)?;
            if length <= self.room() {
                return Ok(self.next());
            }
            self.begin_next_term()?;
        }
    }

    #[inline]
    fn check_limit(&self, position: i64, length: usize) -> Result<(), Status> {
        if position < self.limit.get() {
            Ok(())
        } else if position + length as i64 > self.log().term_start(LAST_TERM_COUNT + 1) {
            Err(Status::MaxPosition)
        } else {
            Err(if self.log().is_connected() { Status::BackPressured } else { Status::NotConnected })
        }
    }

    /// # Safety
    /// `length` bytes, which end the term, have been reserved at `slot`.
    unsafe fn pad(slot: Slot, length: usize) {
        if length > 0 {
            // SAFETY: the caller's promise.
            unsafe {
                slot.fill(&[], 0);
                slot.publish(length - HEADER_LENGTH, frame::PADDING);
            }
        }
    }

    #[cold]
    fn begin_next_term(&mut self) -> Result<(), Status> {
        // SAFETY: the rest of the term is this writer's, and starts below the limit.
        unsafe { Self::pad(self.next(), self.room()) };
        self.advance(self.term.after(self.end));
        let log = &self.publication.log;
        let term_count = log.term_count(self.next().position);
        if term_count > LAST_TERM_COUNT {
            return Err(Status::MaxPosition);
        }
        log.tail(term_count).store(word(0, log.term_id(term_count)) as i64, Relaxed);
        log.active_term_count().store(term_count as i32, Release);
        (self.tail, self.offset) = (log.tail(term_count), 0);
        self.term = Self::slot(&self.publication, term_count, 0);
        Ok(())
    }

    /// Other writers, in any process and language, race for the same tail.
    fn reserve_shared(&self, length: usize) -> Result<Slot, Status> {
        let log = self.log();
        let split = |tail: i64| (((tail >> 32) as u32).wrapping_sub(log.term_id(0)), tail as u32 as usize);
        for _ in 0..2 * TERM_COUNT {
            let active = log.active_term_count().load(Acquire) as u32;
            let (term_count, offset) = split(log.tail(active).load(Acquire));
            if term_count != active {
                continue;
            }
            // Adding to a full last term for ever would carry into the term id.
            if term_count == LAST_TERM_COUNT && offset >= log.term_length {
                return Err(Status::MaxPosition);
            }
            self.check_limit(log.term_start(term_count) + offset.min(log.term_length) as i64, length)?;
            let (term_count, offset) = split(log.tail(active).fetch_add(length as i64, AcqRel));
            let offset = frame::aligned(offset).min(log.term_length);
            let slot = Self::slot(&self.publication, term_count, offset);
            if offset + length <= log.term_length {
                return Ok(slot);
            }
            // SAFETY: the addition gave this writer the rest of the term.
            unsafe { Self::pad(slot, log.term_length - offset) };
            if term_count >= LAST_TERM_COUNT {
                return Err(Status::MaxPosition);
            }
            // Every writer that overran the term tries this, and one succeeds.
            let next_id = log.term_id(term_count + 1);
            let is_stale = |tail: i64| (tail >> 32) as u32 == next_id.wrapping_sub(TERM_COUNT as u32);
            let fresh = word(0, next_id) as i64;
            _ = log.tail(term_count + 1).fetch_update(AcqRel, Acquire, |tail| is_stale(tail).then_some(fresh));
            _ = log.active_term_count().compare_exchange(term_count as i32, term_count as i32 + 1, AcqRel, Acquire);
        }
        Err(Status::BackPressured)
    }
}
