//! The one order that every acknowledgement and every reader is judged by.
//!
//! It shares nothing with the library's table. It reads no producer's id, no value and no `previous`. A message counts
//! where the committed log first has it in its turn, going by the number that its host wrote in its payload, from a
//! life that holds its seat.

use super::model::{Content, Entry, HostIndex};
use crate::framework::require;
use crate::message::{number_in, payload};
use aconn_base::ids::{Position, StreamId};
use std::collections::BTreeMap;

/// One producer's messages, or those of one sink that has no `producerId`.
pub type SequenceIndex = usize;

/// A sequence's messages are counted from 1.
pub fn number_of(sequence: SequenceIndex, count: u64) -> u64 {
    (sequence as u64) << 32 | count
}

struct Sequence {
    stream_id: StreamId,
    /// The highest count that any sink has accepted, and that is in the order.
    accepted: u64,
    counted: u64,
}

/// A message in the order.
pub struct Counted {
    pub number: u64,
    pub sequence: SequenceIndex,
    pub stream_id: StreamId,
    /// Of the entry that carries it.
    pub start: Position,
    pub end: Position,
    pub time: i64,
}

/// A producer's name and a replica's.
type Seat = Vec<u8>;

#[derive(Default)]
pub struct Order {
    pub messages: Vec<Counted>,
    /// How many of them reach up to the last that a sink has vouched for.
    pub acknowledged: usize,
    sequences: Vec<Sequence>,
    index_of: BTreeMap<u64, usize>,
    /// The life that holds each seat.
    holders: BTreeMap<Seat, u64>,
    /// The seat that each life has asked for, if it has a `producerId`.
    seats: BTreeMap<u64, Seat>,
    /// The last life of each host that has taken a seat.
    seated: BTreeMap<HostIndex, u64>,
}

fn long_at(bytes: &[u8], offset: usize) -> u64 {
    u64::from_le_bytes(*bytes[offset..].first_chunk().expect("a sink's envelope is whole"))
}

impl Order {
    pub fn add_sequence(&mut self, stream_id: StreamId) -> SequenceIndex {
        self.sequences.push(Sequence { stream_id, accepted: 0, counted: 0 });
        self.sequences.len() - 1
    }

    pub fn note_accepted(&mut self, sequence: SequenceIndex, count: u64) {
        let sequence = &mut self.sequences[sequence];
        sequence.accepted = sequence.accepted.max(count);
    }

    /// How many of that sequence's messages are in the order.
    pub fn counted(&self, sequence: SequenceIndex) -> u64 {
        self.sequences[sequence].counted
    }

    /// A sink says that the sequence is committed up to that count.
    pub fn vouch(&mut self, sequence: SequenceIndex, count: u64, by: &str) {
        let counted = self.counted(sequence);
        require!(
            count <= counted,
            "false-success",
            "{by} vouches for {count} of sequence {sequence}, which has {counted}"
        );
        let reach = self.index_of.get(&number_of(sequence, count)).map_or(0, |index| index + 1);
        self.acknowledged = self.acknowledged.max(reach);
    }

    /// Whether a life on another host has taken the seat that this host took last.
    pub fn is_unseated(&self, host: HostIndex) -> bool {
        self.seated.get(&host).is_some_and(|life| !self.may_write(*life))
    }

    fn may_write(&self, life: u64) -> bool {
        self.seats.get(&life).is_none_or(|seat| self.holders.get(seat) == Some(&life))
    }

    pub fn commit(&mut self, entry: &Entry) {
        const STRANGERS: HostIndex = 0;
        const CLAIM: u8 = 1;
        const DATA: u8 = 2;
        let Content::Message { host, payload: envelope, .. } = &entry.content else { return };
        if *host == STRANGERS {
            return;
        }
        let life = long_at(envelope, 8);
        match envelope[5] {
            CLAIM if envelope[32] > 0 => {
                let seat = self.seats.entry(life).or_insert_with(|| envelope[32..].to_vec());
                let holder = self.holders.entry(seat.clone()).or_default();
                if *holder == long_at(envelope, 24) {
                    *holder = life;
                    self.seated.insert(*host, life);
                }
            }
            DATA if self.may_write(life) => {
                let mut records = &envelope[32..];
                while !records.is_empty() {
                    let length = long_at(records, 8) as usize;
                    self.take(entry, &records[16..][..length]);
                    records = &records[16 + length.next_multiple_of(8)..];
                }
            }
            _ => {}
        }
    }

    fn take(&mut self, entry: &Entry, bytes: &[u8]) {
        let number = number_in(bytes);
        require!(bytes == payload(number), "spoilt", "the log has {number:x} with other bytes");
        let (index, count) = ((number >> 32) as usize, number & 0xffff_ffff);
        let sequence = &mut self.sequences[index];
        require!(count <= sequence.accepted, "invented", "the log has {number:x}, which no sink accepted");
        if count == sequence.counted + 1 {
            sequence.counted = count;
            self.index_of.insert(number, self.messages.len());
            let &Entry { start, end, time, .. } = entry;
            self.messages.push(Counted { number, sequence: index, stream_id: sequence.stream_id, start, end, time });
        }
    }
}
