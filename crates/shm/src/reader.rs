//! Reads frames in place, ahead of the position that the driver sees.
//!
//! Memory is zeroed or reused behind a subscriber's position, so the position moves only in `commit`, once
//! nothing that was read is in use.

use super::frame::{self, HEADER_LENGTH};
use super::image::Image;
use super::log_buffer::LogBuffer;
use super::prefetch::{self, CACHE_LINE};
use aconn_base::ids::Position;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU64, fence};

/// How far ahead the reader prefetches, within a backlog of long frames. One that has caught up does not prefetch,
/// since it would take cache lines from under the writer.
const READ_AHEAD: usize = 1024;
/// The same for short frames, which are read so quickly that it must be further. That is done only within a backlog of
/// `LONG_BACKLOG`: a full poll of short frames does not show that so much more has been written.
const SHORT_READ_AHEAD: usize = 4096;
const LONG_BACKLOG: i64 = 64 * 1024;

impl Image {
    /// Whether the frame at `position` begins a message, or is padding. None if it has not arrived.
    #[inline]
    pub fn is_boundary(&self, position: Position) -> Option<bool> {
        let mut found = None;
        Cursor::at(&self.log, position).read(&self.log, 1, |frame| {
            found = Some(frame.is_padding() || frame.begins());
            false
        });
        found
    }

    /// Moves the subscriber's position past up to `limit` frames, and gives their length. A `Reader` of this image
    /// then no longer `is_held`, so an image that has a reader must be untethered.
    pub fn pass_over(&self, limit: usize) -> i64 {
        let from = self.counter.position();
        let mut cursor = Cursor::at(&self.log, from);
        // The driver zeroes up to this position and has others join there, so it must not jump over an open claim.
        cursor.read(&self.log, limit, |_| true);
        if self.is_counted() && self.counter.advance(from, cursor.position) { cursor.position - from } else { 0 }
    }
}

impl LogBuffer {
    /// Offers the frames from `position` on to `take`, and returns the position of the first that it has not taken.
    /// Nothing may zero them meanwhile.
    #[inline]
    pub(super) fn read_from(&self, position: Position, take: impl FnMut(Frame<'_>) -> bool) -> Position {
        let mut cursor = Cursor::at(self, position);
        cursor.read(self, usize::MAX, take);
        cursor.position
    }
}

pub struct Frame<'a> {
    kind: u32,
    header: &'a [AtomicU64; 4],
    /// Meaningless in padding.
    pub payload: &'a [u8],
    /// The position just past this frame.
    pub end: Position,
}

impl Frame<'_> {
    /// A message that needs no reassembly.
    #[inline(always)]
    pub fn is_whole(&self) -> bool {
        self.kind & (frame::TYPE_MASK | frame::BEGIN | frame::END) == frame::WHOLE
    }

    /// A fragment that neither begins nor ends its message.
    #[inline(always)]
    pub fn is_middle(&self) -> bool {
        self.kind & (frame::TYPE_MASK | frame::BEGIN | frame::END) == frame::DATA
    }

    #[inline]
    pub fn is_padding(&self) -> bool {
        self.kind & frame::TYPE_MASK == 0
    }

    #[inline]
    pub fn begins(&self) -> bool {
        self.kind & frame::BEGIN != 0
    }

    #[inline]
    pub fn ends(&self) -> bool {
        self.kind & frame::END != 0
    }

    #[inline]
    pub fn start(&self) -> Position {
        self.end - frame::aligned(HEADER_LENGTH + self.payload.len()) as i64
    }

    #[inline(always)]
    pub fn reserved_value(&self) -> i64 {
        self.header[3].load(Relaxed) as i64
    }
}

/// Always points at a 32-byte slot within a term.
#[derive(Clone, Copy)]
struct Cursor {
    frame: *const u8,
    left_in_term: usize,
    term_id: u32,
    position: Position,
    /// The last read stopped at its limit.
    is_behind: bool,
    /// As this read began, there was a backlog of `LONG_BACKLOG`.
    is_far_behind: bool,
    /// The writer may be only a few frames ahead.
    is_near_writer: bool,
    /// The frames of the last read took a cache line each, or less.
    has_short_frames: bool,
}

impl Cursor {
    #[inline]
    fn at(log: &LogBuffer, position: Position) -> Self {
        let term_count = log.term_count(position);
        let offset = position.0 as usize & (log.term_length - HEADER_LENGTH);
        let frame = log.term(term_count).wrapping_add(offset).cast_const();
        Self {
            frame,
            left_in_term: log.term_length - offset,
            term_id: log.term_id(term_count),
            position,
            is_behind: false,
            is_far_behind: false,
            is_near_writer: false,
            has_short_frames: false,
        }
    }

    /// `step` is less than what is left in the term.
    #[inline(always)]
    fn within_term(self, step: usize) -> Self {
        debug_assert!(step < self.left_in_term && step == frame::aligned(step));
        Self {
            frame: self.frame.wrapping_add(step),
            left_in_term: self.left_in_term - step,
            position: self.position + step as i64,
            ..self
        }
    }

    /// `log` is the log that this cursor was made for.
    #[inline(always)]
    fn header<'a>(&self, _log: &'a LogBuffer) -> &'a [AtomicU64; 4] {
        // SAFETY: the slot is aligned and within the log's mapping.
        unsafe { &*self.frame.cast() }
    }

    #[inline(always)]
    fn is_of_term(&self, header: &[AtomicU64; 4]) -> bool {
        (header[2].load(Relaxed) >> 32) as u32 == self.term_id
    }

    /// Offers up to `limit` frames to `take`, and stops before one that it declines. False if a frame is malformed.
    #[inline(always)]
    fn read<'a>(&mut self, log: &'a LogBuffer, limit: usize, mut take: impl FnMut(Frame<'a>) -> bool) -> bool {
        let (start, mut left, mut stop) = (self.position, limit, Stop::TermEnd);
        while stop == Stop::TermEnd {
            let taken;
            (taken, stop) = self.read_in_term(log, &mut left, &mut take);
            *self = match self.left_in_term - taken {
                0 => Self::at(log, self.position + taken as i64),
                _ => self.within_term(taken),
            };
        }
        self.is_behind = left == 0 && limit > 1;
        self.has_short_frames = (self.position - start) as usize / CACHE_LINE <= limit - left;
        stop != Stop::Malformed
    }

    /// Returns the bytes taken. It keeps so little state that the loop runs in registers.
    #[inline(always)]
    fn read_in_term<'a>(
        self,
        _log: &'a LogBuffer,
        left: &mut usize,
        take: &mut impl FnMut(Frame<'a>) -> bool,
    ) -> (usize, Stop) {
        // SAFETY: it is called only with offsets below `left_in_term`, so the slot is aligned and within the mapping.
        let header_at = |offset: usize| unsafe { &*self.frame.add(offset).cast::<[AtomicU64; 4]>() };
        let mut offset = 0;
        while offset < self.left_in_term {
            let first = if *left > 0 { header_at(offset)[0].load(Acquire) } else { 0 };
            // A negative length is an open claim.
            if first as i32 <= 0 {
                return (offset, Stop::Waiting);
            }
            let (length, kind) = (first as u32 as usize, (first >> 32) as u32);
            if length < HEADER_LENGTH || length > self.left_in_term - offset || !self.is_of_term(header_at(offset)) {
                return (offset, Stop::Malformed);
            }
            let step = frame::aligned(length);
            // Frames tend to repeat their length. Betting on that lets the processor fetch many headers at once,
            // where otherwise each address would wait for the cache miss on the length before it. Near the writer, it
            // would fetch lines that are yet to be written, and the writer would wait to get each of them back.
            // Frames of one cache line gain more from the bet than they lose.
            let bets = !self.is_near_writer || step <= CACHE_LINE || kind != frame::WHOLE;
            loop {
                // SAFETY: the frame lies within the term, as checked. Its writer finished before storing the length,
                // and the driver leaves it alone while the subscriber's position is behind it (`Reader::is_held`).
                let payload = unsafe {
                    std::slice::from_raw_parts(self.frame.add(offset + HEADER_LENGTH), length - HEADER_LENGTH)
                };
                if !take(Frame {
                    kind,
                    header: header_at(offset),
                    payload,
                    end: self.position + (offset + step) as i64,
                }) {
                    return (offset, Stop::Waiting);
                }
                offset += step;
                *left -= 1;
                let may_repeat = bets && *left > 0 && offset + step <= self.left_in_term;
                if !(may_repeat && header_at(offset)[0].load(Acquire) == first && self.is_of_term(header_at(offset))) {
                    break;
                }
                if step <= CACHE_LINE {
                    if self.is_far_behind {
                        prefetch::line(self.frame.wrapping_add(offset + SHORT_READ_AHEAD));
                    }
                } else if self.is_behind || kind != frame::WHOLE {
                    // Fragments are published many at a time, so what follows one is most likely written already.
                    prefetch::span(self.frame.wrapping_add(offset + READ_AHEAD), step);
                }
            }
        }
        (offset, Stop::TermEnd)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    Waiting,
    TermEnd,
    Malformed,
}

pub struct Reader {
    cursor: Cursor,
    committed: Position,
    /// How far the log had been written at the last look. It only guides prefetching.
    written: Position,
    image: Arc<Image>,
}

// SAFETY: the cursor points into the mapping that `image` keeps alive, which any thread may read.
unsafe impl Send for Reader {}

impl Reader {
    pub fn new(image: Arc<Image>) -> Self {
        let start = image.join_position;
        Self { cursor: Cursor::at(&image.log, start), committed: start, written: start, image }
    }

    #[inline]
    pub fn image(&self) -> &Arc<Image> {
        &self.image
    }

    /// Just past the last frame taken.
    #[inline(always)]
    pub fn position(&self) -> Position {
        self.cursor.position
    }

    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        self.cursor.header(&self.image.log)[0].load(Relaxed) as i32 > 0
    }

    /// Offers up to `limit` frames to `take`, and stops before one that it declines. False if a frame is malformed.
    #[inline(always)]
    pub fn read(&mut self, limit: usize, take: impl FnMut(Frame<'_>) -> bool) -> bool {
        // A look at the writer's position takes a cache line from it, so only a reader that is behind looks, and seldom.
        // A writer that clears its own log is the slower side, and only loses by a reader that catches up sooner.
        if self.cursor.is_behind && !self.knows_of_long_backlog() && !self.image.log.is_zeroed_by_writer() {
            self.written = self.image.written();
        }
        self.cursor.is_far_behind = self.knows_of_long_backlog();
        self.cursor.read(&self.image.log, limit, take)
    }

    /// As `read`, but the frames stay to be read.
    #[inline(always)]
    pub fn look_ahead(&self, limit: usize, take: impl FnMut(Frame<'_>) -> bool) {
        Cursor { is_far_behind: true, ..self.cursor }.read(&self.image.log, limit, take);
    }

    /// Says whether the next `read` is likely to catch up with the writer. It affects only speed.
    #[inline(always)]
    pub fn set_near_writer(&mut self, is_near: bool) {
        self.cursor.is_near_writer = is_near;
    }

    #[inline(always)]
    fn knows_of_long_backlog(&self) -> bool {
        self.written >= self.cursor.position + LONG_BACKLOG
    }

    /// The frame that was last taken, given the length of its payload.
    #[inline]
    pub fn frame_before(&self, payload_length: usize) -> Option<Frame<'_>> {
        let (start, mut found) = (self.position() - frame::aligned(HEADER_LENGTH + payload_length) as i64, None);
        Cursor::at(&self.image.log, start)
            .read_in_term(&self.image.log, &mut 1, &mut |frame| found.replace(frame).is_none());
        found
    }

    /// Takes the next frame if `take` accepts it, no other is behind it, and the driver still protects it. It
    /// leaves every frame of an untethered image to `read`.
    #[inline(always)]
    pub fn read_lone(&mut self, take: impl FnOnce(Frame<'_>) -> bool) -> bool {
        let (image, at) = (&*self.image, self.cursor);
        let header = at.header(&image.log);
        let first = header[0].load(Acquire);
        // The negative length of an open claim becomes longer than any term.
        let (length, kind) = (first as u32 as usize, (first >> 32) as u32);
        let step = frame::aligned(length);
        if length < HEADER_LENGTH || step >= at.left_in_term || !at.is_of_term(header) {
            return false;
        }
        // The payload can be on its way while the look at the next header waits for its own cache miss.
        if step > 2 * CACHE_LINE {
            prefetch::span_in_a_loop(at.frame.wrapping_add(CACHE_LINE), step - CACHE_LINE);
        }
        let next = at.within_term(step);
        // SAFETY: the frame lies within the term, as checked. Its writer finished before storing the length, and the
        // driver leaves it alone while the subscriber's position is behind it, which is checked below.
        let payload = unsafe { std::slice::from_raw_parts(at.frame.add(HEADER_LENGTH), length - HEADER_LENGTH) };
        let is_taken = next.header(&image.log)[0].load(Relaxed) as i32 <= 0
            && take(Frame { kind, header, payload, end: next.position })
            && image.is_tethered()
            && self.has_counter();
        if is_taken {
            self.cursor = Cursor { has_short_frames: step <= CACHE_LINE, ..next };
        }
        is_taken
    }

    /// Whether the subscriber's counter is still this reader's, and where it left it.
    #[inline(always)]
    fn has_counter(&self) -> bool {
        let counter = &self.image.counter;
        fence(Acquire);
        counter.is_allocated() && counter.position() == self.committed
    }

    /// Whether the driver still counts this subscriber. If so, all that was read before this call is good.
    #[inline(always)]
    pub fn is_held(&self) -> bool {
        fence(Acquire);
        self.image.is_counted() && self.image.counter.position() == self.committed
    }

    /// Gives what was read back to the driver. False if the driver had stopped protecting it.
    #[inline(always)]
    pub fn commit(&mut self) -> bool {
        debug_assert!(self.cursor.position >= self.committed, "a subscriber's position never goes back");
        // After the next short message comes a look at the header behind it, which should not be a cache miss. Were
        // that message longer, this would only take one of its lines from the writer.
        if self.cursor.has_short_frames {
            prefetch::line(self.cursor.frame.wrapping_add(CACHE_LINE));
        }
        if !self.image.is_tethered() {
            return self.commit_untethered();
        }
        let is_held = self.is_held();
        if is_held {
            self.committed = self.cursor.position;
            self.image.counter.set_position(self.committed);
        }
        is_held
    }

    /// The conductor may be passing over frames at this moment, and the position must never go back.
    #[inline(never)]
    fn commit_untethered(&mut self) -> bool {
        let is_held = self.is_held() && self.image.counter.advance(self.committed, self.cursor.position);
        if is_held {
            self.committed = self.cursor.position;
        }
        is_held
    }
}
