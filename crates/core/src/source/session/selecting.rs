//! Reads a session's messages by their values: it passes over those outside a range, and stops before one that is too high.

use super::{Reading, SKIP_LIMIT, Session, message, text_flag};
use crate::source::batch::Batch;
use crate::source::range::tournament::Entrant;
use aconn_archives::token::Fingerprint;
use aconn_base::config::{Order, SourceConfig};
use aconn_base::event::ACONN_EVENT_GAP;
use aconn_base::ids::Position;
use aconn_protocol::archive::{ValueFlaw, ValueReader, Valued};

/// What one publication's values must be, and what they have been. It outlasts the sessions that it is used with.
#[derive(Clone, Copy)]
pub(in crate::source) struct Selector {
    /// The range, with both ends in it.
    lowest: i64,
    highest: i64,
    must_rise: bool,
    values: ValueReader,
    /// A value below this is a fall.
    floor: i64,
    /// The value of the last message that was delivered.
    pub delivered_value: i64,
    /// The reserved value and the end of the last message that was delivered or passed over.
    pub last_message: Option<(i64, Position)>,
    /// The payload length of the frame just behind the reader, if its fingerprint has yet to be taken.
    unprinted_length: Option<usize>,
    /// The session has stopped before a message with this flaw.
    pub flaw: Option<ValueFlaw>,
}

impl Selector {
    /// None if the source delivers whatever it reads.
    pub fn new(config: &SourceConfig) -> Option<Self> {
        let selection = config.selection();
        let must_rise = selection.values_rise || config.order == Order::Value;
        let lowest = selection.from.map_or(i64::MIN, |from| from.value);
        let (lowest, highest) = match selection.until.map(|until| until.value.checked_sub(1)) {
            None => (lowest, i64::MAX),
            Some(Some(highest)) => (lowest, highest),
            Some(None) => (i64::MAX, i64::MIN),
        };
        (selection.is_range() || must_rise).then_some(Self {
            lowest,
            highest,
            must_rise,
            values: ValueReader::new(selection.offset),
            floor: i64::MIN,
            delivered_value: i64::MIN,
            last_message: None,
            unprinted_length: None,
            flaw: None,
        })
    }

    /// What was read last is no longer what comes before the next message.
    pub fn forget(&mut self) {
        (self.floor, self.last_message, self.unprinted_length, self.flaw) = (i64::MIN, None, None, None);
        // A merge would otherwise take the messages that come again for a fall.
        self.delivered_value = i64::MIN;
    }

    #[inline(always)]
    fn contains(&self, value: i64) -> bool {
        self.lowest <= value && value <= self.highest
    }

    #[inline(always)]
    fn pass(&mut self, value: i64) {
        self.floor = if self.must_rise { value } else { i64::MIN };
    }
}

enum Step {
    /// The next message that is due has this value, which is too high.
    Halt(i64),
    /// Nothing more can be read in this poll.
    Stop,
    GoOn,
}

impl Session {
    /// As `read`, for one that is not merged with others.
    pub fn read_filtered(&mut self, batch: &mut Batch, selector: &mut Selector) {
        let before = (batch.tally, self.boundary, self.last_frame);
        self.read_selected(batch, selector, Some(i64::MAX));
        if !self.finish_selecting(selector, batch.tally.events > before.0.events) {
            batch.tally = before.0;
            self.take_back(selector, before.1, before.2);
        }
    }

    /// Delivers the messages of the range whose values are at most `ceiling`. If it has come to one that is higher, it gives
    /// that one's value. Call `finish_selecting` before the batch is returned.
    #[inline(always)]
    pub fn read_selected(&mut self, batch: &mut Batch, selector: &mut Selector, ceiling: Option<i64>) -> Option<i64> {
        for _ in 0..SKIP_LIMIT {
            let is_simple = self.assembler.is_idle() && self.reader.position() == self.boundary;
            let step = match self.reading {
                Reading::Going if is_simple => self.select_whole(batch, selector, ceiling),
                Reading::Going => Step::GoOn,
                Reading::Stuck | Reading::Diverged => Step::Stop,
            };
            match if let Step::GoOn = step { self.select_irregular(batch, selector, ceiling) } else { step } {
                Step::Halt(value) => return Some(value),
                Step::Stop => break,
                Step::GoOn => {}
            }
        }
        None
    }

    /// Gives `entrant` the values of the next messages, as long as they are plain, due, and can be lent in place.
    #[inline]
    pub fn look_ahead(&self, selector: &Selector, mut entrant: Entrant) {
        if self.rules.copies || !self.assembler.is_idle() || self.reader.position() != self.boundary {
            return;
        }
        let (mut floor, highest, values) = (selector.floor.max(selector.lowest), selector.highest, selector.values);
        let max_message = self.rules.max_message;
        self.reader.look_ahead(entrant.room(), |frame| {
            let is_plain = frame.is_whole() && frame.payload.len() <= max_message;
            let value = values.of_whole(&frame).filter(|&value| is_plain && floor <= value && value <= highest);
            value.is_some_and(|value| {
                floor = value;
                entrant.add(value)
            })
        });
    }

    /// Delivers messages that `look_ahead` has seen, each that many events beyond those that `batch` counts. False if they
    /// are no longer there.
    #[inline]
    pub fn read_into(&mut self, batch: &mut Batch, selector: &mut Selector, ranks: &[u16]) -> bool {
        let Some(&last_rank) = ranks.last() else { return true };
        let (template, is_text, values, mut ranks) = (self.template, self.rules.is_text, selector.values, ranks.iter());
        let (events, mut bytes, mut flagged, mut value) = (&mut batch.events[batch.tally.events..], 0, 0, None);
        self.reader.read(ranks.len(), |frame| {
            let Some(&rank) = ranks.next() else { return false };
            let flag = text_flag(is_text, frame.payload);
            events[usize::from(rank)] = message(&template, frame.payload, frame.end, frame.reserved_value(), flag);
            (bytes, flagged, value) =
                (bytes + frame.payload.len(), flagged + usize::from(flag != 0), values.of_whole(&frame));
            true
        });
        (self.boundary, self.is_dirty) = (self.reader.position(), true);
        let (Some(value), 0, last) = (value, ranks.len(), &events[usize::from(last_rank)]) else { return false };
        selector.pass(value);
        (selector.delivered_value, selector.last_message) = (value, Some((last.value, self.boundary)));
        selector.unprinted_length = Some(last.length as usize);
        (batch.tally.bytes, batch.tally.unusual) = (batch.tally.bytes + bytes, batch.tally.unusual + flagged);
        true
    }

    /// False if what was read may have been overwritten meanwhile. It must then be taken back.
    #[inline]
    pub fn finish_selecting(&mut self, selector: &mut Selector, may_have_lent: bool) -> bool {
        self.take_fingerprint(selector);
        self.has_lent_in_place |= may_have_lent && self.is_dirty && !self.rules.copies;
        self.reader.is_held()
    }

    /// The events since `boundary` have been discarded, so another image must give them.
    #[cold]
    pub fn take_back(&mut self, selector: &mut Selector, boundary: Position, last_frame: Option<Fingerprint>) {
        (self.boundary, self.last_frame, self.reading) = (boundary, last_frame, Reading::Stuck);
        selector.forget();
    }

    #[inline]
    fn take_fingerprint(&mut self, selector: &mut Selector) {
        if let Some(length) = selector.unprinted_length.take() {
            self.last_frame = self.reader.frame_before(length).map(|frame| Fingerprint::of(&frame));
        }
    }

    /// Takes one-frame messages with sound values, and leaves any other frame to `select_irregular`.
    #[inline(always)]
    fn select_whole(&mut self, batch: &mut Batch, selector: &mut Selector, ceiling: Option<i64>) -> Step {
        let Self { reader, template, rules, limit, .. } = self;
        let (mut step, copies) = (Step::Stop, rules.copies || batch.copies.is_caching());
        let is_well_formed = reader.read(
            SKIP_LIMIT,
            #[inline(always)]
            |frame| {
                let is_plain = frame.is_whole() && frame.payload.len() <= rules.max_message && frame.end <= *limit;
                let value = selector.values.of_whole(&frame).filter(|&value| is_plain && value >= selector.floor);
                let Some(value) = value else {
                    step = Step::GoOn;
                    return false;
                };
                if selector.contains(value) {
                    if Some(value) > ceiling {
                        step = Step::Halt(value);
                        return false;
                    } else if !batch.wants_more() {
                        return false;
                    }
                    let payload = if copies { batch.copies.copy(frame.payload) } else { Some(frame.payload) };
                    let Some(payload) = payload else { return false };
                    let flag = text_flag(rules.is_text, payload);
                    let event = message(template, payload, frame.end, frame.reserved_value(), flag);
                    batch.push(event);
                    (batch.fragments, selector.delivered_value) = (batch.fragments - 1, value);
                }
                selector.pass(value);
                selector.last_message = Some((frame.reserved_value(), frame.end));
                selector.unprinted_length = Some(frame.payload.len());
                true
            },
        );
        self.is_dirty |= self.boundary != self.reader.position();
        self.boundary = self.reader.position();
        if is_well_formed { step } else { Step::GoOn }
    }

    /// Deals with the next frame, whatever it is.
    #[inline(never)]
    fn select_irregular(&mut self, batch: &mut Batch, selector: &mut Selector, ceiling: Option<i64>) -> Step {
        self.take_fingerprint(selector);
        let (mut values, mut next) = (selector.values, None);
        let is_well_formed = self.reader.read(1, |frame| {
            let valued = if frame.is_padding() { Valued::Orphan } else { values.take(&frame) };
            next = Some((valued, frame.end, frame.ends()));
            false
        });
        let (position, is_repeat) = (self.reader.position(), self.reader.position() < self.boundary);
        let (value, is_last_frame) = match next {
            None if is_well_formed => return Step::Stop,
            None => (None, false),
            // A replay begins with the last frame that was delivered, so a fall across a token is seen too.
            Some((valued, ..)) if is_repeat => {
                if let Valued::Known(value) = valued {
                    selector.pass(value.max(selector.floor));
                }
                (None, false)
            }
            Some((_, end, _)) if end > self.limit => return Step::Stop,
            Some((Valued::Flawed(flaw), ..)) => return self.refuse(selector, flaw),
            Some((Valued::Known(value), end, _)) if value < selector.floor => {
                return self.refuse(selector, ValueFlaw::Falls { position: end, from: selector.floor, to: value });
            }
            Some((Valued::Known(value), ..)) if selector.contains(value) && Some(value) > ceiling => {
                return Step::Halt(value);
            }
            Some((Valued::Known(value), _, is_last_frame)) => (Some(value), is_last_frame),
            Some((Valued::Pending | Valued::Orphan, ..)) => (None, false),
        };
        self.is_dirty = true;
        if is_repeat {
            return if self.skip_to_boundary() { Step::GoOn } else { Step::Stop };
        } else if !batch.wants_more() {
            return Step::Stop;
        }
        let (before, goes_on) = (batch.tally, self.read_irregular(batch));
        if self.reader.position() > position {
            selector.values = values;
        }
        let has_message = batch.events[before.events..batch.tally.events].iter().any(|it| it.kind != ACONN_EVENT_GAP);
        match value {
            Some(value) if has_message => {
                selector.pass(value);
                selector.last_message = Some((self.first_value, self.boundary));
                match selector.contains(value) {
                    true => selector.delivered_value = value,
                    false => batch.tally = before,
                }
            }
            Some(_) if !is_last_frame && self.assembler.is_gathering() && batch.wants_more() => {
                self.read_middle_fragments(batch)
            }
            _ => {}
        }
        if goes_on { Step::GoOn } else { Step::Stop }
    }

    fn refuse(&mut self, selector: &mut Selector, flaw: ValueFlaw) -> Step {
        (selector.flaw, self.reading, self.is_dirty) = (Some(flaw), Reading::Stuck, true);
        Step::Stop
    }
}
