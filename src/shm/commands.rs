//! The ring through which all of a driver's clients send it commands.
//!
//! A record is its length, its kind and its body, padded to 8 bytes. The length is negative until the rest is written.

use super::Cnc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicI64, fence};

pub const RECORD_HEADER_LENGTH: usize = 8;
pub const PADDING: i32 = -1;

pub const TRAILER_LENGTH: usize = 768;
pub const TAIL: usize = 128;
pub const HEAD_CACHE: usize = 256;
pub const HEAD: usize = 384;
pub const CORRELATION_COUNTER: usize = 512;
pub const HEARTBEAT: usize = 640;

/// How often one call races other clients for the tail.
const ATTEMPTS: usize = 16;

impl Cnc {
    pub(super) fn command_field(&self, offset: usize) -> &AtomicI64 {
        self.mapping.at(self.commands.end + offset)
    }

    /// In milliseconds since the epoch. None once the driver has shut down.
    pub fn heartbeat(&self) -> Option<i64> {
        Some(self.command_field(HEARTBEAT).load(Acquire)).filter(|&millis| millis > 0)
    }

    /// An id that no other client or request of this driver has.
    pub fn next_correlation_id(&self) -> i64 {
        self.command_field(CORRELATION_COUNTER).fetch_add(1, AcqRel)
    }

    /// The position up to which the driver has taken commands.
    pub fn commands_taken(&self) -> i64 {
        self.command_field(HEAD).load(Acquire)
    }

    pub fn has_commands_waiting(&self) -> bool {
        self.commands_taken() < self.command_field(TAIL).load(Acquire)
    }

    /// Returns the position past the command. None if there is no room for it now.
    pub fn send_command(&self, kind: i32, body: &[u8]) -> Option<i64> {
        let (capacity, length) = (self.commands.len(), RECORD_HEADER_LENGTH + body.len());
        let step = length.next_multiple_of(8);
        for _ in 0..ATTEMPTS {
            let (head, tail) = (self.commands_taken(), self.command_field(TAIL).load(Acquire));
            let offset = tail as usize & (capacity - 1) & !7;
            // A record never wraps.
            let padding = if offset + step > capacity { capacity - offset } else { 0 };
            let end = tail + (padding + step) as i64;
            if end - head > capacity as i64 {
                return None;
            }
            if self.command_field(TAIL).compare_exchange(tail, end, AcqRel, Acquire).is_ok() {
                // Aeron's clients compare the tail with this in 32 bits, so it must not fall far behind.
                self.command_field(HEAD_CACHE).store(head, Release);
                if padding > 0 {
                    self.write_command(offset, padding, PADDING, &[]);
                }
                self.write_command((offset + padding) % capacity, length, kind, body);
                return Some(end);
            }
        }
        None
    }

    fn write_command(&self, offset: usize, length: usize, kind: i32, body: &[u8]) {
        let record = self.commands.start + offset;
        // With this the driver can pad over the record if this process dies.
        self.mapping.at::<AtomicI32>(record).store(-(length as i32), Relaxed);
        fence(Release);
        self.mapping.at::<AtomicI32>(record + 4).store(kind, Relaxed);
        self.mapping.write(record + RECORD_HEADER_LENGTH, body);
        self.mapping.at::<AtomicI32>(record).store(length as i32, Release);
    }
}
