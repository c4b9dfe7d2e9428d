//! Turns one image's frames into events.

mod selecting;

pub(super) use selecting::Selector;

use super::assembler::{Assembler, Outcome};
use super::batch::Batch;
use aconn_archives::token::Fingerprint;
use aconn_base::event::*;
use aconn_base::ids::Position;
use aconn_shm::{Frame, Image, Reader};
use std::sync::Arc;

/// How many frames one poll passes over on its way to the first that is new.
const SKIP_LIMIT: usize = 4096;

/// The settings that all of a source's sessions share.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub max_message: usize,
    pub is_text: bool,
    pub copies: bool,
    pub takes_fingerprints: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u8)]
pub(super) enum Reading {
    Going,
    /// Nothing more can be read: this subscriber has been dropped, the log is corrupt, or what follows must be replayed.
    Stuck,
    /// The frames before the start are not those that were read before, so it is not the same stream.
    Diverged,
}

/// What a look for a lone message found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Lone {
    Nothing,
    Message {
        length: u32,
    },
    /// Only a full read can tell.
    Other,
}

pub(super) struct Session {
    reader: Reader,
    /// The fields that all of this session's events have in common.
    pub template: Event,
    rules: Rules,
    assembler: Assembler,
    /// All before this position has been delivered or reported. It is ahead of the reader while that skips frames which
    /// were delivered before.
    pub boundary: Position,
    /// No frame that ends beyond this position is taken. That holds only for a session that lends copies.
    pub limit: Position,
    /// The reserved value of the first fragment of the message being assembled.
    first_value: i64,
    /// The value of the last message that was skipped, whose event gives its length instead.
    pub skipped_value: i64,
    /// The driver's count of gaps that it has padded over, as of the last padding that ended a term.
    gap_fills: i64,
    /// Something has been read since the last release.
    pub is_dirty: bool,
    has_lent_in_place: bool,
    pub reading: Reading,
    /// The fingerprint of the last message's last frame. One that is set before reading starts is compared with that
    /// frame, if the reader passes over it.
    pub last_frame: Option<Fingerprint>,
    /// The driver dropped this subscriber while the host held payloads in its log.
    pub is_suspect: bool,
    /// This is the live stream of a recording, so reading stops at lost packets, which a replay will bring.
    pub is_recorded: bool,
}

#[inline(always)]
pub(crate) fn text_flag(is_text: bool, payload: &[u8]) -> u32 {
    let is_valid = !is_text || payload.is_ascii() || simdutf8::basic::from_utf8(payload).is_ok();
    if is_valid { 0 } else { ACONN_FLAG_INVALID_UTF8 }
}

#[inline(always)]
fn message(template: &Event, payload: &[u8], position: Position, value: i64, flag: u32) -> Event {
    Event {
        data: payload.as_ptr(),
        length: payload.len() as u32,
        kind: ACONN_EVENT_MESSAGE,
        position: position.0,
        value,
        flags: template.flags | flag,
        reserved: [0; 3],
        ..*template
    }
}

impl Session {
    pub fn expect_binary(&mut self) {
        self.rules.is_text = false;
    }

    /// Reads from `start`. If the image begins later than that, nothing can be read.
    pub fn new(image: Arc<Image>, template: Event, rules: Rules, start: Position, may_start_mid_message: bool) -> Self {
        Self {
            template,
            rules: Rules { copies: rules.copies || !image.is_tethered(), ..rules },
            assembler: Assembler::new(rules.max_message, may_start_mid_message),
            boundary: start,
            limit: Position::MAX,
            first_value: 0,
            skipped_value: 0,
            gap_fills: 0,
            is_dirty: false,
            has_lent_in_place: false,
            reading: if start < image.join_position { Reading::Stuck } else { Reading::Going },
            last_frame: None,
            is_suspect: false,
            is_recorded: false,
            reader: Reader::new(image),
        }
    }

    /// Takes up the message that `earlier` is in the middle of, if this image begins just where that has got to.
    pub fn carry_on(&mut self, earlier: Self) {
        if self.reading == Reading::Stuck && earlier.reached() == self.image().join_position {
            (self.assembler, self.first_value, self.reading) = (earlier.assembler, earlier.first_value, Reading::Going);
        }
    }

    pub fn image(&self) -> &Arc<Image> {
        self.reader.image()
    }

    /// Just past the last frame taken, which may be in the middle of a message.
    pub fn reached(&self) -> Position {
        if self.reading == Reading::Going { self.reader.position().max(self.boundary) } else { self.boundary }
    }

    pub fn notice(&self, kind: u32, position: Position, value: i64) -> Event {
        Event { kind, position: position.0, value, flags: 0, ..self.template }
    }

    #[inline(always)]
    pub fn has_frame(&self) -> bool {
        self.reader.has_frame() && self.reading == Reading::Going
    }

    /// Takes back what was lent, and lets the publisher move on.
    #[inline(always)]
    pub fn release(&mut self) {
        self.is_suspect |= !self.reader.commit() && self.has_lent_in_place;
        (self.is_dirty, self.has_lent_in_place) = (false, false);
        self.assembler.release();
    }

    /// Reads frames into `batch`. Call it only if `has_frame`, and with a batch that wants more.
    #[inline(always)]
    pub fn read(&mut self, batch: &mut Batch) {
        debug_assert!(self.reading == Reading::Going && batch.wants_more(), "a session was read out of turn");
        let before = (batch.tally, self.boundary, self.last_frame);
        self.is_dirty = true;
        self.reader.set_near_writer(batch.is_keeping_up);
        if !self.read_simple(batch) {
            self.read_the_rest(batch);
        }
        if self.reader.is_held() {
            self.has_lent_in_place |= !self.rules.copies && batch.tally.events > before.0.events;
        } else {
            // What was just read may have been zeroed or overwritten as it was read.
            (batch.tally, self.boundary, self.last_frame) = before;
            self.reading = Reading::Stuck;
        }
        self.debug_check_read(before.1, &batch.events[before.0.events..batch.tally.events]);
    }

    /// What holds after any read, whatever bytes the log has. `from` was the boundary before it gave `events`.
    #[inline(always)]
    fn debug_check_read(&self, from: Position, events: &[Event]) {
        debug_assert!(self.boundary >= from, "a session went back from {from} to {}", self.boundary);
        debug_assert!(
            Position(self.reader.position() - self.image().join_position).is_aligned(),
            "a reader is between frames"
        );
        debug_assert!(events.is_sorted_by_key(|event| event.position), "events are out of order");
        debug_assert!(
            events.iter().all(|event| (from..=self.boundary).contains(&Position(event.position))),
            "an event lies outside what was read"
        );
    }

    /// The short way for a reader that is keeping up: one plain message, with nothing behind it, lent in place.
    /// Otherwise nothing is taken, and `event` is left meaningless.
    #[inline(always)]
    pub fn read_lone(&mut self, event: &mut Event) -> Lone {
        debug_assert!(!self.is_dirty, "the last batch has not been released");
        let Self { reader, template, rules, .. } = self;
        // What can be checked before a frame has come is checked first, since the rest adds to the frame's latency.
        let is_plain = !rules.copies && self.assembler.is_idle() && reader.position() == self.boundary;
        if !is_plain || self.reading != Reading::Going {
            return Lone::Other;
        }
        if !reader.has_frame() {
            return Lone::Nothing;
        }
        let is_taken = reader.read_lone(
            #[inline(always)]
            |frame| {
                *event = message(template, frame.payload, frame.end, frame.reserved_value(), 0);
                frame.is_whole()
                    && frame.payload.len() <= rules.max_message
                    && (!rules.is_text || frame.payload.is_ascii())
            },
        );
        if !is_taken {
            return Lone::Other;
        }
        (self.boundary, self.is_dirty, self.has_lent_in_place) = (reader.position(), true, true);
        Lone::Message { length: event.length }
    }

    /// Reads one-frame messages. False if it stopped at something else.
    #[inline(always)]
    fn read_simple(&mut self, batch: &mut Batch) -> bool {
        if !self.assembler.is_idle() || self.reader.position() != self.boundary {
            return false;
        }
        match (self.rules.copies || batch.copies.is_caching(), self.rules.is_text) {
            (false, false) => self.read_whole::<false, false>(batch),
            (false, true) => self.read_whole::<false, true>(batch),
            (true, false) => self.read_whole::<true, false>(batch),
            (true, true) => self.read_whole::<true, true>(batch),
        }
    }

    /// The loop of `read_simple`. It is out of line, so that it has the registers to itself.
    #[inline(never)]
    fn read_whole<const COPY: bool, const TEXT: bool>(&mut self, batch: &mut Batch) -> bool {
        let (template, max_message, copies) = (self.template, self.rules.max_message, &mut *batch.copies);
        let room = &mut batch.events[batch.tally.events..];
        let limit = room.len().min(batch.fragments);
        let (mut slots, mut bytes, mut flagged, mut is_simple) = (room[..limit].iter_mut(), 0, 0, true);
        let last_position = self.limit;
        let is_well_formed = self.reader.read(limit, |frame| {
            if COPY && frame.end > last_position {
                return false;
            }
            is_simple = frame.is_whole() && frame.payload.len() <= max_message;
            let value = frame.reserved_value();
            let payload = match is_simple {
                true if COPY => copies.copy(frame.payload),
                true => Some(frame.payload),
                false => None,
            };
            let Some((payload, event)) = payload.and_then(|payload| Some((payload, slots.next()?))) else {
                return false;
            };
            let flag = text_flag(TEXT, payload);
            *event = message(&template, payload, frame.end, value, flag);
            bytes += payload.len();
            flagged += usize::from(flag != 0);
            true
        });
        let count = limit - slots.len();
        self.boundary = self.reader.position();
        if let (true, Some(last)) = (self.rules.takes_fingerprints, room[..count].last()) {
            self.last_frame = self.reader.frame_before(last.length as usize).map(|frame| Fingerprint::of(&frame));
        }
        batch.fragments -= count;
        batch.tally.events += count;
        batch.tally.bytes += bytes;
        batch.tally.unusual += flagged;
        is_simple && is_well_formed
    }

    #[inline(never)]
    fn read_the_rest(&mut self, batch: &mut Batch) {
        if self.reader.position() < self.boundary && !self.skip_to_boundary() {
            return;
        }
        for _ in 0..SKIP_LIMIT {
            if self.assembler.is_gathering() && batch.wants_more() {
                self.read_middle_fragments(batch);
            }
            if !(batch.wants_more() && self.read_irregular(batch) && batch.wants_more() && !self.read_simple(batch)) {
                break;
            }
        }
    }

    /// Takes the fragments that neither begin nor end a message. Any other frame is left for `read_irregular`, even a
    /// malformed one.
    fn read_middle_fragments(&mut self, batch: &mut Batch) {
        let Self { reader, assembler, limit, .. } = self;
        reader.read(batch.fragments, |frame| {
            let is_taken = frame.is_middle() && frame.end <= *limit && assembler.extend(frame.payload);
            batch.fragments -= usize::from(is_taken);
            is_taken
        });
    }

    /// Passes over frames that have been delivered before. True once it is past them.
    fn skip_to_boundary(&mut self) -> bool {
        let (boundary, expected, mut has_diverged) = (self.boundary, self.last_frame, false);
        let is_well_formed = self.reader.read(SKIP_LIMIT, |frame| {
            let covered = expected.filter(|expected| (frame.start()..frame.end).contains(&expected.start));
            has_diverged = covered.is_some_and(|expected| frame.is_padding() || Fingerprint::of(&frame) != expected);
            frame.start() < boundary && !has_diverged
        });
        let position = self.reader.position();
        if has_diverged || (position > boundary && expected.is_some()) {
            self.reading = Reading::Diverged;
        } else if !is_well_formed || (position > boundary && self.image().is_lossy()) {
            // Padding that runs past the boundary may stand for messages that are still due.
            self.reading = Reading::Stuck;
        } else if position >= boundary {
            self.boundary = position;
            return true;
        }
        false
    }

    /// Deals with the next frame, whatever it is. False if reading should stop for this poll.
    fn read_irregular(&mut self, batch: &mut Batch) -> bool {
        let Self { reader, assembler, boundary, first_value, template, rules, gap_fills, last_frame, .. } = self;
        debug_assert!(reader.position() >= *boundary, "frames that were delivered before would be repeated");
        let gap = |from: Position, to: Position| Event {
            kind: ACONN_EVENT_GAP,
            position: to.0,
            value: to - from,
            flags: 0,
            ..*template
        };
        let (fills_now, term_length) = (reader.image().gap_fills(), reader.image().term_length());
        let (mut goes_on, mut needs_replay, limit, is_recorded) = (false, false, self.limit, self.is_recorded);
        let is_well_formed = reader.read(1, |frame: Frame| {
            goes_on = frame.end <= limit;
            if !goes_on {
                return false;
            }
            if frame.is_padding() {
                // A term's end is padded in any case, so there it is a loss only if the driver has filled some gap.
                // The driver can be half a term ahead, so only a count from the term before predates this padding.
                let is_loss = fills_now.is_some_and(|now| {
                    frame.end.offset_in(term_length) != 0 || std::mem::replace(gap_fills, now) != now
                });
                if is_loss && is_recorded {
                    (goes_on, needs_replay) = (false, true);
                    return false;
                }
                if is_loss || assembler.has_partial() {
                    assembler.abandon();
                    batch.push(gap(*boundary, frame.end));
                }
                *boundary = frame.end;
                return true;
            }
            if frame.is_whole() && !assembler.has_partial() {
                assembler.resume();
                if frame.payload.len() <= rules.max_message {
                    return false;
                }
            }
            let value = if frame.begins() { frame.reserved_value() } else { *first_value };
            let event = match assembler.push(frame.begins(), frame.ends(), frame.payload) {
                Outcome::Full => {
                    goes_on = false;
                    return false;
                }
                Outcome::Broken => {
                    let missed = gap(std::mem::replace(boundary, frame.start()), frame.start());
                    batch.push(Event { value: if missed.value > 0 { missed.value } else { -1 }, ..missed });
                    return false;
                }
                Outcome::Absorbed => None,
                Outcome::Message(payload) => {
                    let payload = batch.copies.keep_if_caching(payload);
                    Some(message(template, payload, frame.end, value, text_flag(rules.is_text, payload)))
                }
                Outcome::TooLong(length) => {
                    self.skipped_value = value;
                    let kind = ACONN_EVENT_MESSAGE_SKIPPED;
                    Some(Event { kind, position: frame.end.0, value: length as i64, ..*template })
                }
            };
            if let Some(event) = event {
                batch.push(event);
                *last_frame = rules.takes_fingerprints.then(|| Fingerprint::of(&frame));
            }
            *first_value = value;
            *boundary = if assembler.has_partial() { *boundary } else { frame.end };
            batch.fragments -= 1;
            true
        });
        if needs_replay {
            self.reading = Reading::Stuck;
        } else if !is_well_formed {
            self.reading = Reading::Stuck;
            // An untethered reader that has been lapped learns the size of the gap when it rejoins.
            if self.image().is_tethered() {
                batch.push(self.notice(ACONN_EVENT_GAP, self.boundary, -1));
            }
        }
        goes_on
    }
}
