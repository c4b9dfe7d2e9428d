//! What gateways and readers note in their journals.

use serde::{Deserialize, Serialize};
pub use support::journal::*;

/// Nanoseconds of the monotonic clock, which all the test's processes share.
pub type Nanos = i64;

pub fn now() -> Nanos {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to one timespec.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) }, 0);
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// Names a message: its stream, then the life of its gateway if that has no `producerId`, then a count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
pub struct Number(pub u64);

impl Number {
    pub fn new(stream_id: i32, life: u64, count: u64) -> Self {
        Self((stream_id as u64) << 48 | life << 32 | count)
    }

    pub fn stream_id(self) -> i32 {
        (self.0 >> 48) as i32
    }

    /// The messages with one of these are delivered in the order of their counts.
    pub fn sequence(self) -> u64 {
        self.0 >> 32
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Sent {
    /// Noted before the call.
    Offering(Number, Nanos),
    /// The offer failed, and the gateway will never make it again.
    Refused(Number),
    /// A flush, a receipt or a close has vouched for this message, and so for the earlier ones of its sequence.
    Acknowledged(Number, Nanos),
    /// A create that began at that time gave this resume value. With none, its count is 0.
    Resumed(Number, Nanos),
}

/// All that a source says of a message. It must be the same for every reader.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub struct Delivery {
    pub number: Number,
    pub session: i32,
    pub position: i64,
    pub time: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Read {
    /// It has resumed from a token, which covers this many of the journal's entries. The later ones come again.
    Rewound(usize),
    Message(Delivery),
    Notice(u32),
}

impl Read {
    pub fn delivery(self) -> Option<Delivery> {
        if let Self::Message(delivery) = self { Some(delivery) } else { None }
    }
}
