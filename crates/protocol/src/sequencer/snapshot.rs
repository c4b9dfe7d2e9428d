//! The producers' table as the service's snapshots hold it.

use super::envelope::Life;
use super::head::Kind;
use super::table::{MAX_NAMED, MAX_SEATS, MAX_UNNAMED, Producer, Seat, Table};
use crate::wire::{Decoder, Encoder};
use aconn_base::ids::{SessionId, StreamId};

/// Short enough that no part is fragmented.
const PART_LENGTH: usize = 1024;

/// The messages that carry a `Table::snapshot`.
pub fn snapshot_parts(snapshot: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    snapshot.chunks(PART_LENGTH).map(|part| [&Kind::TablePart.head(), part].concat())
}

/// The part of the table that a message of a snapshot's recording carries. None for Aeron's own messages.
pub fn snapshot_part(message: &[u8]) -> Option<&[u8]> {
    Kind::split(message).filter(|&(kind, _)| kind == Kind::TablePart).map(|(_, part)| part)
}

impl Table {
    pub fn snapshot(&self) -> Vec<u8> {
        let mut fields = Encoder::default().long(self.identity.0 as i64).long(self.clock as i64);
        fields = fields.int(self.next_id.0).int(self.producers.len() as i32);
        for (id, Producer { stream_id, name, last, seats }) in &self.producers {
            fields =
                fields.int(id.0).int(stream_id.0).long(*last).put(&[name.len() as u8, seats.len() as u8]).put(name);
            for Seat { replica, owner, stamp } in seats {
                fields = fields.long(owner.0 as i64).long(*stamp as i64).put(&[replica.len() as u8]).put(replica);
            }
        }
        fields.0
    }

    /// None if `snapshot` is cut short, or is of no table that the rule could have made.
    pub fn restore(snapshot: &[u8]) -> Option<Self> {
        let mut fields = Decoder(snapshot);
        let (identity, clock) = (Life(fields.long()? as u64), u64::try_from(fields.long()?).ok()?);
        let next_id = SessionId(fields.int().filter(|&id| id > 0)?);
        let mut table = Self { identity, clock, next_id, ..Self::default() };
        for _ in 0..u32::try_from(fields.int()?).ok()? {
            let (id, producer) = (SessionId(fields.int()?), read_producer(&mut fields)?);
            let same_key = match (&producer.name[..], &producer.seats[..]) {
                ([], [seat]) => table.unnamed.insert((producer.stream_id, seat.owner), id),
                ([], _) => return None,
                (name, _) => table.named.insert((producer.stream_id, name.to_vec()), id),
            };
            if same_key.is_some() || table.producers.insert(id, producer).is_some() {
                return None;
            }
        }
        let is_within_bounds = table.named.len() <= MAX_NAMED && table.unnamed.len() <= MAX_UNNAMED;
        (fields.0.is_empty() && is_within_bounds).then_some(table)
    }
}

fn read_producer(fields: &mut Decoder) -> Option<Producer> {
    let (stream_id, last, name_length) = (StreamId(fields.int()?), fields.long()?, fields.byte()?);
    let seat_count = Some(usize::from(fields.byte()?)).filter(|count| (1..=MAX_SEATS).contains(count))?;
    let name = fields.bytes(name_length.into())?.to_vec();
    let read_seat = |_| {
        let (owner, stamp, length) = (Life(fields.long()? as u64), fields.long()? as u64, fields.byte()?);
        Some(Seat { owner, stamp, replica: fields.bytes(length.into())?.to_vec() })
    };
    Some(Producer { stream_id, name, last, seats: (0..seat_count).map(read_seat).collect::<Option<_>>()? })
}
