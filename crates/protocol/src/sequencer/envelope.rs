//! What a sink sends to the sequencer, as the payload of one of its session's messages.

use super::head::Kind;
use crate::wire::{Decoder, Integer};
use aconn_base::ids::{SessionId, StreamId};

/// The last value of a producer that has none. Every message's value is above it.
pub const NO_VALUE: i64 = i64::MIN;

/// Names one sink, by a random number. 0 is nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Life(pub u64);

impl Life {
    pub const NONE: Self = Self(0);
}

/// A sink whose claim has been accepted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sender {
    pub life: Life,
    /// The id that the table has given its producer.
    pub session_id: SessionId,
    /// The sink's own number, which the answer repeats.
    pub attempt: u32,
}

/// Asks for a producer's seat. Each name has at most 255 bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claim<'a> {
    pub life: Life,
    pub stream_id: StreamId,
    pub attempt: u32,
    /// Whose seat it means to take. A claim that arrives late thus takes nobody else's.
    pub expected_owner: Life,
    /// Empty for a sink with no `producerId`.
    pub name: &'a [u8],
    pub replica: &'a [u8],
}

/// A batch of messages. An empty one only asks for the last value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Data<'a> {
    pub sender: Sender,
    /// The value that comes before the first of `records`. Values may skip, so only this shows a hole.
    pub previous: i64,
    pub records: Records<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Envelope<'a> {
    Claim(Claim<'a>),
    Data(Data<'a>),
    /// A sink with no `producerId` has closed.
    Release(Sender),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    pub value: i64,
    pub payload: &'a [u8],
}

impl Record<'_> {
    pub const HEADER_LENGTH: usize = 16;

    /// The bytes that the record of a payload takes. They keep each payload on a multiple of 8.
    #[inline(always)]
    pub const fn length_of(payload_length: usize) -> usize {
        Self::HEADER_LENGTH + payload_length.next_multiple_of(8)
    }

    #[inline(always)]
    pub fn header(value: i64, payload_length: usize) -> [u8; Record::HEADER_LENGTH] {
        (u128::from(value as u64) | (payload_length as u128) << 64).to_le_bytes()
    }

    pub fn append_to(self, records: &mut Vec<u8>) {
        let end = records.len() + Self::length_of(self.payload.len());
        records.extend_from_slice(&Self::header(self.value, self.payload.len()));
        records.extend_from_slice(self.payload);
        records.resize(end, 0);
    }
}

/// Records in a row. As an iterator it ends before one that is malformed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Records<'a>(pub &'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        // Read with the zero word behind it, a length that is negative or not followed by zero is too long.
        let (value, length) = (i64::read_at(self.0, 0)?, u64::read_at(self.0, 8)?);
        let length = usize::try_from(i32::try_from(length).ok()?).ok()?;
        let record = self.0.split_off(..Record::length_of(length))?;
        Some(Record { value, payload: &record[Record::HEADER_LENGTH..][..length] })
    }
}

impl Records<'_> {
    /// Whether they are whole, and their values rise from `previous`.
    #[inline]
    fn rise_from(mut self, mut previous: i64) -> bool {
        let do_rise = self.all(|record| std::mem::replace(&mut previous, record.value) < record.value);
        do_rise && self.0.is_empty()
    }

    /// Those whose values are above `value`.
    #[inline]
    pub fn above(mut self, value: i64) -> Self {
        let mut ahead = self;
        while ahead.next().is_some_and(|record| record.value <= value) {
            self = ahead;
        }
        self
    }
}

#[inline]
fn start(kind: Kind, life: Life, id: i32, attempt: u32, previous: i64) -> [u8; Data::HEADER_LENGTH] {
    let mut bytes = [0; Data::HEADER_LENGTH];
    bytes[..8].copy_from_slice(&kind.head());
    life.0.write_at(&mut bytes, 8);
    id.write_at(&mut bytes, 16);
    attempt.write_at(&mut bytes, 20);
    previous.write_at(&mut bytes, 24);
    bytes
}

impl Data<'_> {
    pub const HEADER_LENGTH: usize = 32;

    /// What goes before the records.
    #[inline]
    pub fn header(sender: Sender, previous: i64) -> [u8; Data::HEADER_LENGTH] {
        start(Kind::Data, sender.life, sender.session_id.0, sender.attempt, previous)
    }
}

impl<'a> Envelope<'a> {
    pub fn encode(&self) -> Vec<u8> {
        match *self {
            Self::Claim(Claim { life, stream_id, attempt, expected_owner, name, replica }) => {
                let start = start(Kind::Claim, life, stream_id.0, attempt, expected_owner.0 as i64);
                let lengths =
                    [name, replica].map(|name| u8::try_from(name.len()).expect("a name has at most 255 bytes"));
                [&start[..], &lengths, name, replica].concat()
            }
            Self::Data(Data { sender, previous, records }) => [&Data::header(sender, previous), records.0].concat(),
            Self::Release(Sender { life, session_id, attempt }) => {
                start(Kind::Release, life, session_id.0, attempt, 0).to_vec()
            }
        }
    }

    /// None if `payload` is malformed in any part.
    #[inline]
    pub fn decode(payload: &'a [u8]) -> Option<Self> {
        let (kind, rest) = Kind::split(payload)?;
        let mut fields = Decoder(rest);
        let life = Some(Life(fields.long()? as u64)).filter(|&life| life != Life::NONE)?;
        let (id, attempt, previous) = (fields.int()?, fields.int()? as u32, fields.long()?);
        let sender = Sender { life, session_id: SessionId(id), attempt };
        match kind {
            Kind::Data => {
                let records = Records(fields.0);
                records.rise_from(previous).then_some(Self::Data(Data { sender, previous, records }))
            }
            Kind::Claim => {
                let (name_length, replica_length) = (fields.byte()?, fields.byte()?);
                let (name, replica) = (fields.bytes(name_length.into())?, fields.bytes(replica_length.into())?);
                let (stream_id, expected_owner) = (StreamId(id), Life(previous as u64));
                let is_whole = fields.0.is_empty() && (replica.is_empty() || !name.is_empty());
                is_whole.then_some(Self::Claim(Claim { life, stream_id, attempt, expected_owner, name, replica }))
            }
            Kind::Release => fields.0.is_empty().then_some(Self::Release(sender)),
            Kind::Greeting | Kind::Answer | Kind::TablePart => None,
        }
    }
}
