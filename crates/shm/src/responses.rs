//! The buffer in which a driver broadcasts its responses to all of its clients. It waits for none of them.
//!
//! Records are laid out as commands are. The driver says how far it is about to write, so that a reader can tell
//! afterwards whether what it read was being overwritten.

use super::cnc::Cnc;
use super::headers::response::ON_UNAVAILABLE_IMAGE;
use super::headers::{broadcast_descriptor, broadcast_record_descriptor, image_message, length, message_type};
use aconn_base::ids::{RegistrationId, RingPosition};
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicI64, fence};

pub const RECORD_HEADER_LENGTH: usize = broadcast_record_descriptor::SIZE;
const ALIGNMENT: usize = length::BROADCAST_RECORD_ALIGNMENT;
pub const PADDING: i32 = message_type::BROADCAST_PADDING_MSG_TYPE_ID;

// Offsets in the trailer.
pub const TAIL_INTENT: usize = broadcast_descriptor::TAIL_INTENT_COUNTER;
pub const TAIL: usize = broadcast_descriptor::TAIL_COUNTER;

/// The driver has overwritten responses that were not yet read.
#[derive(Debug, PartialEq, Eq)]
pub struct Lapped;

impl Cnc {
    #[inline]
    pub(super) fn response_field(&self, offset: usize) -> &AtomicI64 {
        self.mapping.at(self.responses.end + offset)
    }

    /// Rises whenever the driver sends a response to any client.
    #[inline]
    pub fn response_position(&self) -> RingPosition {
        RingPosition(self.response_field(TAIL).load(Acquire))
    }

    /// Gives the kind and the place of the record at `position` to `read`, and moves past it.
    fn read_record<T>(
        &self,
        position: &mut RingPosition,
        read: impl FnOnce(i32, Range<usize>) -> T,
    ) -> Result<T, Lapped> {
        let record = self.responses.start + (position.0 as usize & (self.responses.len() - 1) & !(ALIGNMENT - 1));
        let length =
            self.mapping.at::<AtomicI32>(record + broadcast_record_descriptor::LENGTH).load(Relaxed) as u32 as usize;
        if !(RECORD_HEADER_LENGTH..=self.responses.end - record).contains(&length) {
            return Err(Lapped);
        }
        let kind = self.mapping.at::<AtomicI32>(record + broadcast_record_descriptor::MSG_TYPE_ID).load(Relaxed);
        let body = record + RECORD_HEADER_LENGTH;
        let value = read(kind, body..if kind == PADDING { body } else { record + length });
        fence(Acquire);
        if *position + self.responses.len() as i64 <= RingPosition(self.response_field(TAIL_INTENT).load(Relaxed)) {
            return Err(Lapped);
        }
        *position += length.next_multiple_of(ALIGNMENT) as i64;
        Ok(value)
    }

    /// The kind and body of the response at `position`, which must be below `response_position`. Moves past it.
    pub fn read_response(&self, position: &mut RingPosition) -> Result<(i32, Vec<u8>), Lapped> {
        self.read_record(position, |kind, body| (kind, self.mapping.copy(body.start, body.len())))
    }

    /// Whether any response within `positions` takes this image from this subscription. It allocates nothing.
    pub(super) fn withdraws(
        &self,
        mut positions: Range<RingPosition>,
        ids: [RegistrationId; 2],
    ) -> Result<bool, Lapped> {
        let is_withdrawal = |kind, body: Range<usize>| {
            let id_at = |offset| RegistrationId(self.mapping.at::<AtomicI64>(body.start + offset).load(Relaxed));
            kind == ON_UNAVAILABLE_IMAGE
                && body.len() >= image_message::SUBSCRIPTION_REGISTRATION_ID + size_of::<i64>()
                && [image_message::CORRELATION_ID, image_message::SUBSCRIPTION_REGISTRATION_ID].map(id_at) == ids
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

#[cfg(test)]
mod tests {
    use super::*;
    use aconn_base::ids::EpochMillis;
    use proptest::prelude::*;
    use std::collections::VecDeque;
    use std::time::Duration;

    fn buffer() -> Cnc {
        Cnc::anonymous(1, Duration::MAX, EpochMillis(0))
    }

    fn ids(image: i64, subscription: i64) -> Vec<u8> {
        [image.to_le_bytes(), subscription.to_le_bytes()].concat()
    }

    #[test]
    fn a_response_that_would_wrap_follows_padding() {
        let cnc = buffer();
        cnc.broadcast(1, &vec![1; cnc.responses.len() - 24]);
        let mut position = cnc.response_position();
        cnc.broadcast(2, &[2; 9]);
        assert_eq!(cnc.read_response(&mut position), Ok((PADDING, vec![])));
        assert_eq!(cnc.read_response(&mut position), Ok((2, vec![2; 9])));
        assert_eq!(position, RingPosition(cnc.responses.len() as i64 + 24));
    }

    #[test]
    fn a_response_that_is_overwritten_while_it_is_read_is_lapped() {
        let (cnc, mut position) = (buffer(), RingPosition(0));
        cnc.broadcast(1, &[1; 56]);
        // What replaces it looks just the same.
        let lap = |_, _| (0..cnc.responses.len() / 64).for_each(|_| cnc.broadcast(1, &[1; 56]));
        assert_eq!((cnc.read_record(&mut position, lap), position), (Err(Lapped), RingPosition(0)));
    }

    #[test]
    fn the_drivers_intent_laps_a_reader_before_its_tail_does() {
        let cnc = buffer();
        cnc.broadcast(1, &[]);
        cnc.response_field(TAIL_INTENT).store(cnc.responses.len() as i64 + 8, Relaxed);
        assert_eq!(cnc.read_response(&mut RingPosition(0)), Err(Lapped));
    }

    #[test]
    fn only_the_withdrawal_of_that_image_from_that_subscription_counts() {
        let cnc = buffer();
        cnc.broadcast(ON_UNAVAILABLE_IMAGE, &ids(1, 3));
        cnc.broadcast(ON_UNAVAILABLE_IMAGE, &ids(2, 1));
        cnc.broadcast(ON_UNAVAILABLE_IMAGE, &ids(1, 2)[..15]);
        cnc.broadcast(ON_UNAVAILABLE_IMAGE + 1, &ids(1, 2));
        let before = cnc.response_position();
        cnc.broadcast(ON_UNAVAILABLE_IMAGE, &ids(1, 2));
        assert_eq!(cnc.withdraws(RingPosition(0)..before, [1, 2].map(RegistrationId)), Ok(false));
        assert_eq!(cnc.withdraws(RingPosition(0)..cnc.response_position(), [1, 2].map(RegistrationId)), Ok(true));
        (0..2).for_each(|_| cnc.broadcast(1, &vec![0; cnc.responses.len() / 2]));
        assert_eq!(cnc.withdraws(RingPosition(0)..cnc.response_position(), [1, 2].map(RegistrationId)), Err(Lapped));
    }

    proptest! {
        #![proptest_config(seeded::cases(32))]

        /// A step broadcasts a body of that length, or else reads a response.
        #[test]
        fn a_reader_gets_each_response_as_sent_unless_it_is_a_whole_buffer_behind(
            steps in prop::collection::vec(prop::option::weighted(0.6, 0..4000usize), 0..150),
        ) {
            let (cnc, mut unread, mut position) = (buffer(), VecDeque::new(), RingPosition(0));
            for (kind, step) in (1..).zip(steps) {
                let behind = (cnc.response_position() - position) as usize;
                if let Some(length) = step {
                    cnc.broadcast(kind, &vec![kind as u8; length]);
                    unread.push_back((kind, vec![kind as u8; length]));
                } else if behind >= cnc.responses.len() {
                    prop_assert_eq!(cnc.read_response(&mut position), Err(Lapped));
                    (position, unread) = (cnc.response_position(), VecDeque::new());
                } else if behind > 0 {
                    let response = cnc.read_response(&mut position).unwrap();
                    prop_assert!(response.0 == PADDING || Some(response) == unread.pop_front());
                }
                prop_assert_eq!(unread.is_empty(), position == cnc.response_position());
            }
        }

        #[test]
        fn no_length_takes_a_reader_out_of_the_buffer(before_end in 1..8usize, length in prop_oneof![-8..80, any::<i32>()]) {
            let cnc = buffer();
            let start = cnc.responses.len() - 8 * before_end;
            cnc.mapping.at::<AtomicI32>(cnc.responses.start + start).store(length, Relaxed);
            let fits = (8..=8 * before_end as i32).contains(&length);
            let read = cnc.read_response(&mut RingPosition(start as i64)).map(|(_, body)| body.len() as i32 + 8);
            prop_assert_eq!(read, if fits { Ok(length) } else { Err(Lapped) });
        }
    }
}
