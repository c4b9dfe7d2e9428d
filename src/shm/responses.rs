//! The buffer in which a driver broadcasts its responses to all of its clients. It waits for none of them.
//!
//! Records are laid out as commands are. The driver says how far it is about to write, so that a reader can tell
//! afterwards whether what it read was being overwritten.

use super::Cnc;
use super::commands::{PADDING, RECORD_HEADER_LENGTH};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicI64, fence};

pub const TRAILER_LENGTH: usize = 128;
pub const TAIL_INTENT: usize = 0;
pub const TAIL: usize = 8;

/// Its body begins with the ids of the image and of the subscription.
pub const UNAVAILABLE_IMAGE: i32 = 0x0F05;

/// The driver has overwritten responses that were not yet read.
#[derive(Debug, PartialEq, Eq)]
pub struct Lapped;

impl Cnc {
    pub(super) fn response_field(&self, offset: usize) -> &AtomicI64 {
        self.mapping.at(self.responses.end + offset)
    }

    /// Rises whenever the driver sends a response to any client.
    #[inline]
    pub fn response_position(&self) -> i64 {
        self.response_field(TAIL).load(Acquire)
    }

    /// Gives the kind and the place of the record at `position` to `read`, and moves past it.
    fn read_record<T>(&self, position: &mut i64, read: impl FnOnce(i32, Range<usize>) -> T) -> Result<T, Lapped> {
        let record = self.responses.start + (*position as usize & (self.responses.len() - 1) & !7);
        let length = self.mapping.at::<AtomicI32>(record).load(Relaxed) as u32 as usize;
        if !(RECORD_HEADER_LENGTH..=self.responses.end - record).contains(&length) {
            return Err(Lapped);
        }
        let kind = self.mapping.at::<AtomicI32>(record + 4).load(Relaxed);
        let body = record + RECORD_HEADER_LENGTH;
        let value = read(kind, body..if kind == PADDING { body } else { record + length });
        fence(Acquire);
        if *position + self.responses.len() as i64 <= self.response_field(TAIL_INTENT).load(Relaxed) {
            return Err(Lapped);
        }
        *position += length.next_multiple_of(8) as i64;
        Ok(value)
    }

    /// The kind and body of the response at `position`, which must be below `response_position`. Moves past it.
    pub fn read_response(&self, position: &mut i64) -> Result<(i32, Vec<u8>), Lapped> {
        self.read_record(position, |kind, body| (kind, self.mapping.copy(body.start, body.len())))
    }

    /// Whether any response within `positions` takes this image from this subscription. It allocates nothing.
    pub(super) fn withdraws(&self, mut positions: Range<i64>, ids: [i64; 2]) -> Result<bool, Lapped> {
        let is_withdrawal = |kind, body: Range<usize>| {
            let id_at = |offset| self.mapping.at::<AtomicI64>(body.start + offset).load(Relaxed);
            kind == UNAVAILABLE_IMAGE && body.len() >= 16 && [id_at(0), id_at(8)] == ids
        };
        // More than the buffer's length is `Lapped`, which bounds this.
        while !positions.is_empty() {
            if self.read_record(&mut positions.start, is_withdrawal)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
