//! Counts of bytes that name a place. One minus another is a length.

use std::sync::atomic::{AtomicI64, Ordering};

number! {
    /// A place in one publication's stream, in bytes from the start of its initial term. Its images, recordings and
    /// replays all have the same frames at the same positions.
    Position(i64)
}
point!(Position);

impl Position {
    pub const ZERO: Self = Self(0);
    /// This crate has no bindings, so `aconn_shm::frame` checks the number against Aeron's.
    pub const FRAME_ALIGNMENT: i64 = 32;

    /// Whether a frame could begin here.
    #[inline]
    pub const fn is_aligned(self) -> bool {
        self.0 % Self::FRAME_ALIGNMENT == 0
    }

    /// How far it lies into its term or segment, if those are `length` long.
    #[inline]
    pub const fn offset_in(self, length: i64) -> i64 {
        self.0 % length
    }

    /// The start of its term or segment, if those are `length` long.
    #[inline]
    #[must_use]
    pub const fn round_down(self, length: i64) -> Self {
        Self(self.0 - self.offset_in(length))
    }

    /// The first start of a term or segment from here on, if those are `length` long.
    #[inline]
    #[must_use]
    pub const fn round_up(self, length: i64) -> Self {
        Self((self.0 as u64).next_multiple_of(length as u64) as i64)
    }
}

/// A `Position` that threads share. Its methods are those of `AtomicI64`.
#[derive(Debug, Default)]
#[repr(transparent)]
pub struct AtomicPosition(AtomicI64);

impl AtomicPosition {
    #[inline(always)]
    pub fn load(&self, order: Ordering) -> Position {
        Position(self.0.load(order))
    }

    #[inline(always)]
    pub fn store(&self, position: Position, order: Ordering) {
        self.0.store(position.0, order);
    }

    #[inline(always)]
    pub fn fetch_max(&self, position: Position, order: Ordering) -> Position {
        Position(self.0.fetch_max(position.0, order))
    }
}

impl From<Position> for AtomicPosition {
    #[inline]
    fn from(position: Position) -> Self {
        Self(AtomicI64::new(position.0))
    }
}

number! {
    /// A place in a driver's ring of commands, or in its buffer of responses, in bytes since the driver started.
    RingPosition(i64)
}
point!(RingPosition);

number! {
    /// Names a message that a sink has accepted. Unlike a position, it goes on rising when the sink gets a new
    /// publication.
    Receipt(i64)
}
point!(Receipt);

impl Receipt {
    /// A sink's receipt before its first message.
    pub const NONE: Self = Self(0);
}
