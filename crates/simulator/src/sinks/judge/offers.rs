//! Offers messages by each of a sink's ways in turn. All must have the same effect.

use crate::framework::{Dice, require};
use crate::message::payload;
use aconn_base::error::Status;
use aconn_base::ids::Position;
use aconn_core::sink::Sink;
use aconn_shm::fixture::MTU;
use std::time::Duration;

/// Of one frame, with room for its header and a cluster's.
const LONGEST_CLAIM: usize = MTU - 64;

/// A producer's value for a message. Some are negative, and they skip numbers.
pub fn value_of(number: u64) -> i64 {
    3 * number as i64 - 20
}

pub struct Taken {
    pub count: usize,
    /// Past the last message. A batch gives none.
    pub position: Option<Position>,
}

/// The host's side of offering, which may hold a claim from one step to the next.
pub struct Offers {
    /// The number of the message that is in the open claim.
    claim: Option<u64>,
    sends_empty: bool,
}

impl Offers {
    pub fn new(sends_empty: bool) -> Self {
        Self { claim: None, sends_empty }
    }

    /// An empty message has the shortest frame, so its receipt is the nearest to that of the message before.
    pub fn payload(&self, number: u64) -> Vec<u8> {
        if self.sends_empty && number % 16 == 5 { Vec::new() } else { payload(number) }
    }

    pub fn has_claim(&self) -> bool {
        self.claim.is_some()
    }

    pub fn abort_claim(&mut self, sink: &mut Sink) {
        if self.claim.take().is_some() {
            let outcomes = (sink.flush(Duration::ZERO), sink.abort());
            require!(outcomes == (Err(Status::InvalidState), Ok(())), "bad-claim", "flush and abort give {outcomes:?}");
        }
    }

    /// Offers the first of `numbers`, or a batch of all. None are taken if it has only made a claim.
    pub fn send(&mut self, dice: &Dice, sink: &mut Sink, numbers: &[u64], may_hold: bool) -> Result<Taken, Status> {
        if self.claim.take_if(|claimed| may_hold && *claimed == numbers[0]).is_some() {
            return sink.commit().map(one);
        }
        self.abort_claim(sink);
        let first = self.payload(numbers[0]);
        match dice.pick(0..6) {
            0 => batch(sink, numbers, |number| (self.payload(number), 0)),
            1 if first.len() <= LONGEST_CLAIM => {
                sink.claim(first.len())?.copy_from_slice(&first);
                if !may_hold || !dice.one_in(8) {
                    return sink.commit().map(one);
                }
                self.claim = Some(numbers[0]);
                Ok(Taken { count: 0, position: None })
            }
            2 => {
                let quickly = sink.offer_short(&first).or_else(|| sink.offer_medium(&first));
                quickly.map_or_else(|| sink.offer(&first), Ok).map(one)
            }
            _ => sink.try_offer(&first).map(one),
        }
    }
}

/// As `Offers::send`, for a producer.
pub fn send_values(dice: &Dice, sink: &mut Sink, numbers: &[u64]) -> Result<Taken, Status> {
    match dice.pick(0..3) {
        0 => batch(sink, numbers, |number| (payload(number), value_of(number))),
        1 => sink.offer_value(&payload(numbers[0]), value_of(numbers[0])).map(one),
        _ => sink.try_offer_with(&payload(numbers[0]), Some(value_of(numbers[0]))).map(one),
    }
}

fn one(position: Position) -> Taken {
    Taken { count: 1, position: Some(position) }
}

fn batch(sink: &mut Sink, numbers: &[u64], message: impl Fn(u64) -> (Vec<u8>, i64)) -> Result<Taken, Status> {
    let messages = Vec::from_iter(numbers.iter().copied().map(message));
    let count = sink.offer_batch(|index| messages.get(index).map(|(payload, value)| (&payload[..], *value)))?;
    require!(count > 0, "bad-offer", "a batch succeeds, and takes nothing");
    Ok(Taken { count, position: None })
}
