//! What the host's thread shows the conductor of a lane.

use crate::source::session::Reading;
use aconn_shm::Image;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicI64, AtomicU8};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Positions {
    /// Just past the last frame read.
    pub reached: i64,
    /// Just past the last whole message.
    pub boundary: i64,
}

#[repr(align(128))]
pub(in crate::source) struct Progress {
    reached: AtomicI64,
    boundary: AtomicI64,
    /// The start of the last frame that the host has a fingerprint of. Until there is one, where the lane began.
    last_frame: AtomicI64,
}

impl Progress {
    pub fn at(position: i64) -> Arc<Self> {
        Arc::new(Self { reached: position.into(), boundary: position.into(), last_frame: position.into() })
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
    pub fn set_last_frame(&self, start: i64) {
        self.last_frame.store(start, Release);
    }

    pub fn last_frame(&self) -> i64 {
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
    limit: AtomicI64,
}

impl Attachment {
    pub(super) fn new(image: Arc<Image>, via: Via, limit: i64) -> Arc<Self> {
        Arc::new(Self { image, via, reading: AtomicU8::new(Reading::Going as u8), limit: limit.into() })
    }

    #[inline(always)]
    pub(super) fn limit(&self) -> i64 {
        self.limit.load(Acquire)
    }

    pub(super) fn set_limit(&self, limit: i64) {
        self.limit.store(limit, Release);
    }

    pub(super) fn set_reading(&self, reading: Reading) {
        self.reading.store(reading as u8, Release);
    }

    pub(super) fn is(&self, reading: Reading) -> bool {
        self.reading.load(Acquire) == reading as u8
    }

    /// Whether the host, at `reached`, has something to read in it.
    pub(super) fn has_frame(&self, reached: i64) -> bool {
        self.is(Reading::Going) && self.image.is_counted() && self.image.is_boundary(reached).is_some()
    }
}
