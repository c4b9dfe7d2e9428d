//! The ring through which all of a driver's clients send it commands.
//!
//! A record is its length, its kind and its body, padded to 8 bytes. The length is negative until the rest is written.

use super::cnc::Cnc;
use super::headers::{length, message_type, rb_descriptor, rb_record_descriptor};
use aconn_base::ids::{CorrelationId, EpochMillis, RingPosition};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicI64, fence};

pub const RECORD_HEADER_LENGTH: usize = rb_record_descriptor::SIZE;
const ALIGNMENT: usize = length::RB_ALIGNMENT;
pub const PADDING: i32 = message_type::RB_PADDING_MSG_TYPE_ID;

// Offsets in the trailer.
pub const TAIL: usize = rb_descriptor::TAIL_POSITION;
pub const HEAD_CACHE: usize = rb_descriptor::HEAD_CACHE_POSITION;
pub const HEAD: usize = rb_descriptor::HEAD_POSITION;
pub const CORRELATION_COUNTER: usize = rb_descriptor::CORRELATION_COUNTER;
pub const HEARTBEAT: usize = rb_descriptor::CONSUMER_HEARTBEAT;

/// How often one call races other clients for the tail.
const ATTEMPTS: usize = 16;

impl Cnc {
    #[inline]
    pub(super) fn command_field(&self, offset: usize) -> &AtomicI64 {
        self.mapping.at(self.commands.end + offset)
    }

    /// None once the driver has shut down.
    #[inline]
    pub fn heartbeat(&self) -> Option<EpochMillis> {
        Some(self.command_field(HEARTBEAT).load(Acquire)).filter(|&millis| millis > 0).map(EpochMillis)
    }

    /// An id that no other client or request of this driver has.
    #[inline]
    pub fn next_correlation_id(&self) -> CorrelationId {
        CorrelationId(self.command_field(CORRELATION_COUNTER).fetch_add(1, AcqRel))
    }

    /// The position up to which the driver has taken commands.
    #[inline]
    pub fn commands_taken(&self) -> RingPosition {
        RingPosition(self.command_field(HEAD).load(Acquire))
    }

    pub fn has_commands_waiting(&self) -> bool {
        self.commands_taken() < RingPosition(self.command_field(TAIL).load(Acquire))
    }

    /// Returns the position past the command. None if there is no room for it now.
    pub fn send_command(&self, kind: i32, body: &[u8]) -> Option<RingPosition> {
        let (capacity, length) = (self.commands.len(), RECORD_HEADER_LENGTH + body.len());
        let step = length.next_multiple_of(ALIGNMENT);
        for _ in 0..ATTEMPTS {
            let (head, tail) = (self.commands_taken().0, self.command_field(TAIL).load(Acquire));
            let offset = tail as usize & (capacity - 1) & !(ALIGNMENT - 1);
            // A record never wraps.
            let padding = if offset + step > capacity { capacity - offset } else { 0 };
            let end = tail + (padding + step) as i64;
            if end - head > capacity as i64 {
                return None;
            }
            if self.command_field(TAIL).compare_exchange(tail, end, AcqRel, Acquire).is_ok() {
                // Aeron's clients compare the tail with the cached head in 32 bits, so that must not fall far behind.
                self.command_field(HEAD_CACHE).store(head, Release);
                if padding > 0 {
                    self.write_command(offset, padding, PADDING, &[]);
                }
                self.write_command((offset + padding) % capacity, length, kind, body);
                self.ring_driver();
                return Some(RingPosition(end));
            }
        }
        None
    }

    fn write_command(&self, offset: usize, length: usize, kind: i32, body: &[u8]) {
        debug_assert!(offset + length <= self.commands.len(), "a record never wraps");
        let record = self.commands.start + offset;
        // A negative length lets the driver pad over the record if this process dies.
        self.mapping.at::<AtomicI32>(record + rb_record_descriptor::LENGTH).store(-(length as i32), Relaxed);
        fence(Release);
        self.mapping.at::<AtomicI32>(record + rb_record_descriptor::MSG_TYPE_ID).store(kind, Relaxed);
        self.mapping.write(record + RECORD_HEADER_LENGTH, body);
        self.mapping.at::<AtomicI32>(record + rb_record_descriptor::LENGTH).store(length as i32, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::VecDeque;
    use std::time::{Duration, Instant};

    fn ring() -> Cnc {
        Cnc::anonymous(1, Duration::MAX, EpochMillis(0))
    }

    fn take(cnc: &Cnc) -> Option<(i32, Vec<u8>)> {
        std::iter::from_fn(|| cnc.take_command()).find(|(kind, _)| *kind != PADDING)
    }

    #[test]
    fn a_full_ring_takes_a_command_only_when_the_driver_has_made_room() {
        let cnc = ring();
        let sent = std::iter::from_fn(|| cnc.send_command(1, &[7; 56])).last();
        assert_eq!(sent, Some(RingPosition(cnc.commands.len() as i64)));
        assert_eq!(cnc.send_command(2, &[]), None);
        assert_eq!(take(&cnc), Some((1, vec![7; 56])));
        assert_eq!(cnc.send_command(2, &[0; 57]), None);
        assert_eq!(cnc.send_command(2, &[0; 56]), Some(RingPosition(cnc.commands.len() as i64 + 64)));
        assert_eq!(cnc.command_field(HEAD_CACHE).load(Acquire), 64);
    }

    #[test]
    fn a_command_that_would_wrap_follows_padding_and_needs_room_for_both() {
        let cnc = ring();
        let capacity = cnc.commands.len();
        cnc.send_command(1, &[1; 8]).unwrap();
        cnc.send_command(2, &vec![2; capacity - 40]).unwrap();
        take(&cnc).unwrap();
        // 32 bytes are free: 16 at each end.
        assert_eq!(cnc.send_command(3, &[3; 9]), None);
        take(&cnc).unwrap();
        assert_eq!(cnc.send_command(3, &[3; 9]), Some(RingPosition(capacity as i64 + 24)));
        assert_eq!(cnc.take_command(), Some((PADDING, vec![0; 8])));
        assert_eq!(cnc.take_command(), Some((3, vec![3; 9])));
        assert!(!cnc.has_commands_waiting());
    }

    #[test]
    fn a_command_longer_than_the_ring_is_refused() {
        let cnc = ring();
        assert_eq!(cnc.send_command(1, &vec![0; cnc.commands.len()]), None);
        assert!(!cnc.has_commands_waiting());
    }

    #[test]
    fn the_commands_of_concurrent_senders_arrive_whole_and_each_in_its_order() {
        const SENDERS: usize = 4;
        const EACH: usize = 2000;
        let (cnc, start) = (&ring(), Instant::now());
        let body = |sender: usize, number: usize| vec![(number * SENDERS + sender) as u8; 1 + number % 61];
        let pause = || {
            assert!(start.elapsed() < Duration::from_secs(60), "the ring is stuck");
            std::thread::yield_now();
        };
        std::thread::scope(|scope| {
            for sender in 0..SENDERS {
                scope.spawn(move || {
                    for number in 0..EACH {
                        while cnc.send_command(sender as i32, &body(sender, number)).is_none() {
                            pause();
                        }
                    }
                });
            }
            let mut taken = [0; SENDERS];
            while taken != [EACH; SENDERS] {
                let Some((sender, found)) = take(cnc) else {
                    pause();
                    continue;
                };
                assert_eq!(found, body(sender as usize, taken[sender as usize]));
                taken[sender as usize] += 1;
            }
        });
        assert!(!cnc.has_commands_waiting());
    }

    proptest! {
        #![proptest_config(seeded::cases(32))]

        /// A step sends a body of that length, or else takes a command. Some runs cross a 32-bit position.
        #[test]
        fn commands_arrive_as_sent_and_are_refused_only_for_want_of_room(
            start in prop_oneof![0..4096i64, (1 << 28) - 4096..1i64 << 28].prop_map(|words| words * 8),
            steps in prop::collection::vec(prop::option::weighted(0.6, 0..4000usize), 0..100),
        ) {
            let (cnc, mut waiting, mut tail) = (ring(), VecDeque::new(), RingPosition(start));
            [HEAD, TAIL].into_iter().for_each(|field| cnc.command_field(field).store(start, Release));
            for (kind, step) in (1..).zip(steps) {
                let Some(length) = step else {
                    prop_assert_eq!(take(&cnc), waiting.pop_front());
                    continue;
                };
                let (body, free) = (vec![kind as u8; length], cnc.commands.len() as i64 - (tail - cnc.commands_taken()));
                match cnc.send_command(kind, &body) {
                    Some(end) => {
                        prop_assert!(end > tail && end - tail <= free);
                        tail = end;
                        waiting.push_back((kind, body));
                    }
                    // The padding before a record is shorter than the record.
                    None => prop_assert!(free < 2 * (length as i64 + 16)),
                }
            }
            prop_assert_eq!(VecDeque::from_iter(std::iter::from_fn(|| take(&cnc))), waiting);
            prop_assert_eq!(cnc.commands_taken(), tail);
        }
    }
}
