//! What the sequencer's service sends to a sink.

use super::envelope::{Life, Sender};
use super::head::Kind;
use crate::wire::{Decoder, Integer};
use aconn_base::ids::SessionId;

const LENGTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Accepted = 0,
    /// The seat's owner is not the one that the claim expected.
    Contested = 1,
    /// The table has no room for another `producerId`.
    Full = 2,
    /// The table has no such producer.
    Unknown = 3,
    /// The producer has no seat that this life owns.
    Fenced = 4,
    /// Values are missing before the batch.
    Gap = 5,
}

/// What became of one envelope. The service gives it only once that is committed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Answer {
    pub verdict: Verdict,
    /// The envelope's.
    pub kind: Kind,
    /// The envelope's, but that a claim is told its producer's id.
    pub sender: Sender,
    /// The envelope's bytes 24 to 32: a batch's `previous`, or a claim's expected owner.
    pub previous: i64,
    /// The producer's last value.
    pub last: i64,
    /// For a claim, who has the seat.
    pub owner: Life,
    /// Tells this sequencer from any other, and from itself rebuilt. It is the life of the first claim that it accepted.
    pub identity: Life,
}

impl Answer {
    /// `max_envelope` is the longest envelope that the log takes.
    pub fn encode(&self, max_envelope: usize) -> [u8; LENGTH] {
        let mut bytes = start(Kind::Answer, self.identity, max_envelope);
        self.sender.life.0.write_at(&mut bytes, 8);
        self.sender.session_id.0.write_at(&mut bytes, 16);
        self.sender.attempt.write_at(&mut bytes, 20);
        self.previous.write_at(&mut bytes, 24);
        self.last.write_at(&mut bytes, 32);
        self.owner.0.write_at(&mut bytes, 40);
        (bytes[60], bytes[61]) = (self.verdict as u8, self.kind as u8);
        bytes
    }
}

pub(super) fn start(kind: Kind, identity: Life, max_envelope: usize) -> [u8; LENGTH] {
    let mut bytes = [0; LENGTH];
    bytes[..8].copy_from_slice(&kind.head());
    identity.0.write_at(&mut bytes, 48);
    (max_envelope as i32).write_at(&mut bytes, 56);
    bytes
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    /// Comes once a session is committed. A sink sends nothing before it, so it never writes into another cluster's log.
    Greeting {
        max_envelope: usize,
    },
    Answer(Answer),
}

impl Reply {
    /// None if it is not a sequencer's.
    #[inline]
    pub fn decode(payload: &[u8]) -> Option<Self> {
        let (kind, rest) = Kind::split(payload)?;
        let mut fields = Decoder(rest);
        let (life, session_id) = (Life(fields.long()? as u64), SessionId(fields.int()?));
        let sender = Sender { life, session_id, attempt: fields.int()? as u32 };
        let (previous, last) = (fields.long()?, fields.long()?);
        let (owner, identity) = (Life(fields.long()? as u64), Life(fields.long()? as u64));
        let max_envelope = usize::try_from(fields.int()?).ok()?;
        match kind {
            Kind::Greeting => Some(Self::Greeting { max_envelope }),
            Kind::Answer => {
                use Verdict::{Accepted, Contested, Fenced, Full, Gap, Unknown};
                let verdict = *[Accepted, Contested, Full, Unknown, Fenced, Gap].get(usize::from(fields.byte()?))?;
                let kind = Kind::from_code(fields.byte()?)?;
                Some(Self::Answer(Answer { verdict, kind, sender, previous, last, owner, identity }))
            }
            _ => None,
        }
    }
}
