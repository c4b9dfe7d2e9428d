//! What the host's thread shows the conductor of a lane.

use crate::source::session::Reading;
use aconn_archives::watched::Positions;
use aconn_base::ids::{AtomicPosition, Position, SessionId};
use aconn_protocol::archive::ValueFlaw;
use aconn_shm::{Image, RecordedPosition};
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicI64, AtomicU8};
use std::sync::{Arc, OnceLock};

/// A producer's value, and a position by which its message has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Value {
    pub number: i64,
    pub end: Position,
}

/// One thread sets it. Another may get a number with the `end` of a later one, and never with that of an earlier.
#[derive(Default)]
pub(super) struct SharedValue {
    number: AtomicI64,
    end: AtomicPosition,
    /// As `end`, but stored last. No message ends at 0.
    stored_to: AtomicPosition,
}

impl SharedValue {
    pub fn set(&self, value: Value) {
        self.end.store(value.end, Release);
        self.number.store(value.number, Release);
        self.stored_to.store(value.end, Release);
    }

    pub fn get(&self) -> Option<Value> {
        let is_set = self.stored_to.load(Acquire) > Position::ZERO;
        is_set.then(|| Value { number: self.number.load(Acquire), end: self.end.load(Acquire) })
    }
}

#[derive(Default)]
#[repr(align(128))]
pub(in crate::source) struct Progress {
    reached: AtomicPosition,
    boundary: AtomicPosition,
    /// The start of the last frame that the host has a fingerprint of. Until there is one, where the lane began.
    last_frame: AtomicPosition,
    /// For a producer, the last that the host has read. It is set before the positions.
    pub(super) read_value: SharedValue,
    /// The last of those that the conductor has seen to be recorded.
    pub(super) recorded_value: SharedValue,
}

impl Progress {
    pub fn at(position: Position) -> Arc<Self> {
        let [reached, boundary, last_frame] = [position; 3].map(AtomicPosition::from);
        Arc::new(Self { reached, boundary, last_frame, ..Self::default() })
    }

    #[inline(always)]
    pub(super) fn set(&self, positions: Positions) {
        self.boundary.store(positions.boundary, Release);
        self.reached.store(positions.reached, Release);
    }

    /// If the host is reading, `boundary` may be the later of the two.
    pub(super) fn get(&self) -> Positions {
        Positions { reached: self.reached.load(Acquire), boundary: self.boundary.load(Acquire) }
    }

    #[inline(always)]
    pub fn set_last_frame(&self, start: Position) {
        self.last_frame.store(start, Release);
    }

    pub fn last_frame(&self) -> Position {
        self.last_frame.load(Acquire)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Via {
    Replay,
    Live,
}

/// An image that the host has been told to read.
pub(in crate::source) struct Attachment {
    pub image: Arc<Image>,
    pub(super) via: Via,
    reading: AtomicU8,
    /// Nothing beyond here may be read. The conductor raises it.
    limit: AtomicPosition,
    /// With `deliver: RECORDED` and an Archive on this driver, this raises the limit sooner.
    recorded: OnceLock<RecordedPosition>,
    /// Why the host has stopped reading for good. It is set before `reading`.
    pub(super) flaw: OnceLock<ValueFlaw>,
}

impl Attachment {
    pub(super) fn new(image: Arc<Image>, via: Via, limit: Position) -> Arc<Self> {
        Arc::new(Self {
            image,
            via,
            reading: AtomicU8::new(Reading::Going as u8),
            limit: limit.into(),
            recorded: OnceLock::new(),
            flaw: OnceLock::new(),
        })
    }

    #[inline(always)]
    pub(super) fn limit(&self) -> Position {
        let limit = self.limit.load(Acquire);
        self.recorded.get().and_then(RecordedPosition::get).map_or(limit, |recorded| recorded.max(limit))
    }

    pub(super) fn follow_counter(&self, find: impl FnOnce(SessionId) -> Option<RecordedPosition>) {
        // Once this session has ended, a counter may be that of an extension with the same session id.
        let is_going = |_: &RecordedPosition| self.image.end_of_stream().is_none() && self.image.is_counted();
        if let Some(counter) = find(self.image.session_id).filter(is_going) {
            _ = self.recorded.set(counter);
        }
    }

    /// The counter that raises the limit, while its recording goes on.
    pub(in crate::source) fn counter(&self) -> Option<&RecordedPosition> {
        self.recorded.get().filter(|recorded| recorded.is_active())
    }

    pub(super) fn has_more_than_limit(&self) -> bool {
        self.image.written() > self.limit()
    }

    pub(super) fn set_limit(&self, limit: Position) {
        self.limit.store(limit, Release);
    }

    pub(super) fn set_reading(&self, reading: Reading) {
        self.reading.store(reading as u8, Release);
    }

    pub(super) fn is(&self, reading: Reading) -> bool {
        self.reading.load(Acquire) == reading as u8
    }

    /// Whether the host, at `reached`, has something to read in it.
    pub(super) fn has_frame(&self, reached: Position) -> bool {
        self.is(Reading::Going) && self.image.is_counted() && self.image.is_boundary(reached).is_some()
    }
}
