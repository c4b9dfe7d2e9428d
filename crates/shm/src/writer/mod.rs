//! Writes frames straight into a publication's log. The bytes are those that Aeron's own `offer` would write.
//!
//! A frame becomes visible when its first word, which holds its length, is stored. Everything else comes before that.

mod clearing;
mod pace;
mod paired;
mod prefixed;
mod slot;
mod wide;

pub use prefixed::Prefix;

use super::counters::Counter;
use super::frame::{self, HEADER_LENGTH, word};
use super::log_buffer::{LogBuffer, TERM_COUNT};
use super::prefetch;
use super::publication::PublicationLog;
use aconn_base::error::Status;
use aconn_base::ids::Position;
use pace::Pace;
use rusteron_client::bindings::AERON_FRAME_MAX_MESSAGE_LENGTH;
use slot::{SHORT_MAX, SHORT_MIN, Slot, claimed};
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// No term length allows a longer message.
pub const MAX_MESSAGE_LENGTH: usize = AERON_FRAME_MAX_MESSAGE_LENGTH as usize;
/// A position is a signed 32-bit count of terms, and an offset.
const LAST_TERM_COUNT: u32 = i32::MAX as u32;

/// `Writer::cleared`, while the driver zeroes the log.
const ALL_CLEARED: usize = usize::MAX;

/// A long batch is published in parts of this size, so that the reader works on one while the next is written.
/// With shorter parts, the reader follows so closely that it takes cache lines from under the writer.
const MAX_RUN_LENGTH: usize = 32 * 1024;

/// Which lengths of payload a run takes. Each has its own way to copy. A const parameter cannot be an enum.
mod lengths {
    pub const SHORT: u8 = 0;
    pub const MEDIUM: u8 = 1;
    pub const ANY: u8 = 2;
}

/// What a batch took.
#[derive(Clone, Copy, Default)]
pub struct Accepted {
    pub count: usize,
    pub bytes: usize,
    /// Just past the last message.
    pub position: Position,
}

impl Accepted {
    /// With one more message, which ends at `position`.
    #[inline(always)]
    fn and(self, payload: &[u8], position: Position) -> Self {
        Self { count: self.count + 1, bytes: self.bytes + payload.len(), position }
    }
}

pub struct Writer {
    /// The start of an exclusive publication's term. Only `offset` changes with each message, which keeps the stores
    /// few, and the loads as wide as the stores that they follow.
    term: Slot,
    offset: usize,
    /// The term's length. For a shared publication it equals `offset`, so that the quick paths never find room.
    end: usize,
    /// The term is zero from `offset` up to here, which is at least a header further on.
    cleared: usize,
    /// While `offset` is below this, any short payload fits in one frame of this term, the term is clear well past that
    /// frame, and the pace is not due to be timed. It is 0 as each term begins, and always for a shared publication.
    short_below: usize,
    tail: *const AtomicI64,
    max_payload: usize,
    /// The longest payload that is one frame, and suits `wide::copy`.
    max_medium: usize,
    limit: Counter,
    pace: Pace,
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
            cleared: ALL_CLEARED,
            short_below: 0,
            tail: log.tail(term_count),
            max_payload: log.mtu - HEADER_LENGTH,
            max_medium: wide::longest().min(log.mtu - HEADER_LENGTH),
            limit: publication.limit.clone(),
            pace: Pace::default(),
            claim: None,
            publication,
        }
    }

    #[inline]
    fn slot(publication: &PublicationLog, term_count: u32, offset: usize) -> Slot {
        let log = &publication.log;
        Slot {
            frame: log.term(term_count).wrapping_add(offset),
            offset_and_session: word(offset as u32, publication.session_id.0 as u32),
            stream_and_term: word(publication.stream_id.0 as u32, log.term_id(term_count)),
            position: log.term_start(term_count) + offset as i64,
        }
    }

    #[inline]
    fn log(&self) -> &LogBuffer {
        &self.publication.log
    }

    /// The longest message.
    #[inline]
    pub fn max_message(&self) -> usize {
        (self.log().term_length / 8).min(MAX_MESSAGE_LENGTH)
    }

    /// The longest message that is one frame.
    #[inline]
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
        debug_assert!(self.publication.is_exclusive, "other writers move a shared publication's tail too");
        debug_assert!((self.next().position..=self.term.after(self.end).position).contains(&next.position));
        self.offset = next.offset_and_session as u32 as usize;
        let tail = word(next.offset_and_session as u32, (next.stream_and_term >> 32) as u32);
        // SAFETY: `tail` is in the mapping that `publication` keeps alive.
        unsafe { &*self.tail }.store(tail as i64, Release);
    }

    #[inline(always)]
    pub fn is_short(payload: &[u8]) -> bool {
        slot::is_short(payload)
    }

    /// As `write_quickly`, but only for a short payload, and only if that takes no call.
    #[inline(always)]
    pub fn write_short(&mut self, payload: &[u8], value: i64) -> Option<Position> {
        // The limit is read every time: it falls when the last subscriber leaves.
        if !Self::is_short(payload) || self.offset >= self.short_below || self.next().position >= self.limit.position()
        {
            return None;
        }
        let step = frame::aligned(HEADER_LENGTH + payload.len());
        // SAFETY: it is below the limit, and `short_below` vouches for the rest.
        let position = unsafe { self.write_frame(payload, value, step) };
        self.pace.take_back_lines(self.next().frame);
        Some(position)
    }

    #[inline(always)]
    fn is_medium(&self, payload: &[u8]) -> bool {
        (wide::MIN..=self.max_medium).contains(&payload.len())
    }

    /// As `write_short`, for a payload of medium length.
    #[inline(always)]
    pub fn write_medium(&mut self, payload: &[u8], value: i64) -> Option<Position> {
        let step = self.step_if_one_frame(payload).filter(|_| self.is_medium(payload))?;
        let slot = self.next();
        self.clear_header_after(step);
        // SAFETY: it fits, it is medium, and the header after it is zero.
        unsafe {
            slot.fill_medium(payload, value);
            slot.publish(payload.len(), frame::WHOLE);
        }
        self.advance(slot.after(step));
        Some(slot.after(step).position)
    }

    /// The position past the message, if it could be written as one frame with nothing else to do.
    #[inline(always)]
    pub fn write_quickly(&mut self, payload: &[u8], value: i64) -> Option<Position> {
        let step = self.step_if_one_frame(payload)?;
        self.clear_header_after(step);
        // SAFETY: it fits, and the header after it is zero.
        let position = unsafe { self.write_frame(payload, value, step) };
        self.clear_ahead(step);
        if Self::is_short(payload) {
            self.pace.time_if_due(position);
            self.pace.take_back_lines(self.next().frame);
            self.allow_short_writes();
        }
        Some(position)
    }

    /// Sets `short_below`. Only for an exclusive publication.
    #[inline(always)]
    fn allow_short_writes(&mut self) {
        if self.max_payload >= SHORT_MAX {
            let fits_below = self.end - (HEADER_LENGTH + SHORT_MAX);
            let timed_at = self.offset + self.pace.bytes_left(self.next().position);
            self.short_below = fits_below.min(self.clear_ahead_below()).min(timed_at);
        }
    }

    /// None unless the payload fits in one frame of this term, below the limit, and there is no other writer.
    #[inline(always)]
    fn step_if_one_frame(&self, payload: &[u8]) -> Option<usize> {
        let step = frame::aligned(HEADER_LENGTH + payload.len());
        // The limit is read every time: it falls when the last subscriber leaves.
        (payload.len() <= self.max_payload && step <= self.room() && self.next().position < self.limit.position())
            .then_some(step)
    }

    /// # Safety
    /// `step_if_one_frame` would give `step`, and the header after the frame is zero.
    #[inline(always)]
    unsafe fn write_frame(&mut self, payload: &[u8], value: i64, step: usize) -> Position {
        debug_assert!(step == frame::aligned(HEADER_LENGTH + payload.len()) && step <= self.room());
        debug_assert!(self.offset + step < self.cleared, "the header after a frame is zero before it is published");
        let slot = self.next();
        // SAFETY: the caller's promise.
        unsafe {
            if Self::is_short(payload) {
                slot.fill_in_pairs(payload, value)
            } else {
                slot.fill(payload, value)
            }
            slot.publish(payload.len(), frame::WHOLE);
        }
        self.advance(slot.after(step));
        slot.fetch_ahead(step);
        slot.after(step).position
    }

    /// Writes a message of at most `max_message` bytes, and returns the position past it.
    #[inline]
    pub fn write(&mut self, payload: &[u8], value: i64) -> Result<Position, Status> {
        assert!(payload.len() <= self.max_message() && self.claim.is_none());
        let fragments = payload.len().div_ceil(self.max_payload).max(1);
        let length = frame::aligned(payload.len() + fragments * HEADER_LENGTH);
        let max_payload = self.max_payload;
        let mut parts = (0..fragments).map(|index| {
            let part = &payload[index * max_payload..payload.len().min((index + 1) * max_payload)];
            let begin = if index == 0 { frame::BEGIN } else { 0 };
            (part, frame::DATA | begin | if index + 1 == fragments { frame::END } else { 0 })
        });
        if !self.publication.is_exclusive {
            let mut slot = self.reserve_shared(length)?;
            for (part, kind) in parts {
                // SAFETY: `length` covers every fragment.
                unsafe {
                    slot.mark_claimed(part.len(), kind);
                    slot.fill(part, value);
                    slot.publish(part.len(), kind);
                }
                slot = slot.after(frame::aligned(HEADER_LENGTH + part.len()));
            }
            return Ok(slot.position);
        }
        let (start, mut written) = (self.make_room(length)?, 0);
        // Fragments are published in runs, as batches are.
        while let Some((first_part, first_kind)) = parts.next() {
            let (first, run_end) = (start.after(written), written + MAX_RUN_LENGTH);
            // SAFETY: `length` covers every fragment.
            unsafe {
                written += first.fill_fragment(first_part, value);
                while written < run_end
                    && let Some((part, kind)) = parts.next()
                {
                    let slot = start.after(written);
                    written += slot.fill_fragment(part, value);
                    slot.publish(part.len(), kind);
                }
                self.clear_header_after(written);
                first.publish(first_part.len(), first_kind);
            }
        }
        self.advance(start.after(length));
        Ok(start.after(length).position)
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
                SHORT_MIN..=SHORT_MAX => self.write_run::<{ lengths::SHORT }>(longest, message, &mut accepted),
                _ if self.is_medium(payload) => self.write_run::<{ lengths::MEDIUM }>(longest, message, &mut accepted),
                _ => self.write_run::<{ lengths::ANY }>(longest, message, &mut accepted),
            };
            if has_written {
                continue;
            }
            match self.write(payload, value) {
                Ok(position) => accepted = accepted.and(payload, position),
                Err(status) if accepted.count == 0 => return Err(status),
                Err(_) => break,
            }
        }
        Ok(accepted)
    }

    /// Writes consecutive one-frame messages and publishes the first one last. A reader that is waiting then leaves
    /// the cache lines alone until they are all written. False if there was none to write.
    ///
    /// Short and medium payloads are copied inline. A loop with no call in it keeps its state in registers.
    #[inline(never)]
    fn write_run<'a, const LENGTHS: u8>(
        &mut self,
        longest: usize,
        message: impl Fn(usize) -> Option<(&'a [u8], i64)>,
        accepted: &mut Accepted,
    ) -> bool {
        let (first, longest) = (self.next(), longest.min(self.max_payload));
        let taken = match LENGTHS {
            lengths::SHORT => SHORT_MIN..=longest.min(SHORT_MAX),
            lengths::MEDIUM => wide::MIN..=longest.min(self.max_medium),
            _ => 0..=longest,
        };
        // Only whole frames below the limit: `write` takes the one that may straddle it.
        let room = self.room().min(MAX_RUN_LENGTH).min((self.limit.position() - first.position).max(0) as usize);
        let fitting = |index: usize, written: usize| {
            let (payload, value) = message(index).filter(|(payload, _)| taken.contains(&payload.len()))?;
            let end = written + frame::aligned(HEADER_LENGTH + payload.len());
            (end <= room).then_some((payload, value, end))
        };
        let Some((first_payload, value, mut written)) = fitting(accepted.count, 0) else { return false };
        let (mut count, mut bytes) = (accepted.count + 1, accepted.bytes + first_payload.len());
        // SAFETY: each frame fits in the term, lies below the limit, has no other writer, and is of a length that is taken.
        unsafe {
            first.fill(first_payload, value);
            while let Some((payload, value, end)) = fitting(count, written) {
                let slot = first.after(written);
                if LENGTHS == lengths::SHORT {
                    slot.fetch_ahead(prefetch::CACHE_LINE);
                    slot.fill_in_pairs(payload, value);
                } else if LENGTHS == lengths::MEDIUM {
                    slot.fill_medium(payload, value);
                } else {
                    slot.fetch_ahead(end - written);
                    slot.fill(payload, value);
                }
                slot.publish(payload.len(), frame::WHOLE);
                (written, count, bytes) = (end, count + 1, bytes + payload.len());
            }
            self.clear_header_after(written);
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

    #[inline]
    pub fn set_claimed_value(&mut self, value: i64) {
        if let Some((slot, _)) = self.claim {
            // SAFETY: `claim` reserved the header, whose last word this is, and no reader looks at it yet.
            unsafe { slot.frame.cast::<i64>().add(3).write(value) };
        }
    }

    /// Publishes the claim. None if there is none, or if the driver tired of waiting and padded over it.
    #[inline]
    pub fn commit(&mut self) -> Option<Accepted> {
        let (slot, length) = self.claim.take()?;
        let step = frame::aligned(HEADER_LENGTH + length);
        if self.publication.is_exclusive {
            // SAFETY: `claim` reserved and filled it.
            unsafe { slot.publish(length, frame::WHOLE) };
            self.advance(slot.after(step));
            slot.fetch_ahead(step);
            self.clear_ahead(step);
        } else if !self.settle_shared(slot, length, frame::WHOLE) {
            return None;
        }
        Some(Accepted { count: 1, bytes: length, position: slot.position + step as i64 })
    }

    #[inline]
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

    #[inline]
    fn settle_shared(&self, slot: Slot, length: usize, kind: u32) -> bool {
        let settled = word((HEADER_LENGTH + length) as u32, kind);
        // SAFETY: `claim` reserved it, in the mapping that `self` keeps alive.
        unsafe { slot.first_word() }.compare_exchange(claimed(length, frame::WHOLE), settled, Release, Relaxed).is_ok()
    }

    /// Finds `length` bytes within one term, starting below the limit. They are zero, as is the header after them, so
    /// frames may be published in them in any way. An exclusive writer then calls `advance`.
    #[inline]
    fn reserve(&mut self, length: usize) -> Result<Slot, Status> {
        if !self.publication.is_exclusive {
            return self.reserve_shared(length);
        }
        let slot = self.make_room(length)?;
        self.clear_through(length);
        Ok(slot)
    }

    /// As `reserve`, for an exclusive writer, but the bytes may be an old payload's.
    #[inline]
    fn make_room(&mut self, length: usize) -> Result<Slot, Status> {
        loop {
            self.check_limit(self.next().position, length)?;
            if length <= self.room() {
                return Ok(self.next());
            }
            self.begin_next_term()?;
        }
    }

    #[inline]
    fn check_limit(&self, position: Position, length: usize) -> Result<(), Status> {
        if position < self.limit.position() {
            Ok(())
        } else if position + length as i64 > self.log().term_start(LAST_TERM_COUNT + 1) {
            Err(Status::MaxPosition)
        } else {
            Err(if self.log().is_connected() { Status::BackPressured } else { Status::NotConnected })
        }
    }

    /// # Safety
    /// `length` bytes, which end the term, have been reserved at `slot`.
    #[inline]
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
        // The Archive records a padding frame's whole length, so its bytes must not be an old payload's.
        self.clear_through(self.room());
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
        (self.tail, self.offset, self.short_below) = (log.tail(term_count), 0, 0);
        self.term = Self::slot(&self.publication, term_count, 0);
        self.begin_clearing(term_count);
        Ok(())
    }

    /// Other writers, in any process and language, race for the same tail.
    #[inline]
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
