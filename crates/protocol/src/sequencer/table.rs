//! The producers' rule: which envelopes of the log count, by a table of each producer's seats and last value.
//!
//! The table depends only on the payloads of the log, in their order. Sessions and clocks play no part in it.

use super::envelope::{Claim, Data, Envelope, Life, NO_VALUE, Records, Sender};
use super::head::Kind;
use super::reply::{self, Answer, Verdict};
use crate::wire::Integer;
use aconn_base::ids::{SessionId, StreamId};
use std::collections::BTreeMap;

/// Producers with a `producerId` stay for good, since one that was forgotten would repeat its values.
pub(super) const MAX_NAMED: usize = 16_384;
/// Beyond this many producers with no `producerId`, the one that was heard from longest ago is dropped.
pub(super) const MAX_UNNAMED: usize = 4096;
/// Beyond this many replicas of one producer, the one that was heard from longest ago is fenced.
pub(super) const MAX_SEATS: usize = 8;

/// The place of one replica of a producer, which one life owns at a time.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Seat {
    pub replica: Vec<u8>,
    pub owner: Life,
    /// The table's clock when its owner was last heard from.
    pub stamp: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Producer {
    pub stream_id: StreamId,
    pub name: Vec<u8>,
    pub last: i64,
    /// A producer with no name has exactly one.
    pub seats: Vec<Seat>,
}

impl Producer {
    fn owner_of(&self, replica: &[u8]) -> Life {
        self.seats.iter().find(|seat| seat.replica == replica).map_or(Life::NONE, |seat| seat.owner)
    }

    fn seat(&mut self, claim: &Claim, stamp: u64) {
        let taken = Seat { replica: claim.replica.to_vec(), owner: claim.life, stamp };
        if let Some(seat) = self.seats.iter_mut().find(|seat| seat.replica == claim.replica) {
            *seat = taken;
            return;
        }
        if self.seats.len() == MAX_SEATS {
            let stalest = self.seats.iter().map(|seat| seat.stamp).min();
            self.seats.retain(|seat| Some(seat.stamp) != stalest);
        }
        self.seats.push(taken);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub(super) identity: Life,
    /// Counts the claims and batches that were accepted.
    pub(super) clock: u64,
    pub(super) next_id: SessionId,
    pub(super) producers: BTreeMap<SessionId, Producer>,
    pub(super) named: BTreeMap<(StreamId, Vec<u8>), SessionId>,
    pub(super) unnamed: BTreeMap<(StreamId, Life), SessionId>,
}

impl Default for Table {
    /// The table at the start of a log.
    fn default() -> Self {
        Self {
            identity: Life::NONE,
            clock: 0,
            next_id: SessionId(1),
            producers: BTreeMap::new(),
            named: BTreeMap::new(),
            unnamed: BTreeMap::new(),
        }
    }
}

/// What came of one envelope.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Applied<'a> {
    pub answer: Answer,
    /// The stream and the session of `messages`.
    pub stream_id: StreamId,
    pub session_id: SessionId,
    /// Those that count, and so are delivered. They are the last of the envelope's.
    pub messages: Records<'a>,
}

impl Table {
    /// Applies the payload of the log's next message. None if that is malformed, and then nothing changes. A batch
    /// allocates nothing.
    #[inline]
    pub fn apply<'a>(&mut self, payload: &'a [u8]) -> Option<Applied<'a>> {
        let (envelope, previous) = (Envelope::decode(payload)?, i64::read_at(payload, 24)?);
        let answer = match envelope {
            Envelope::Data(data) => return Some(self.append(data)),
            Envelope::Claim(claim) => self.claim(&claim),
            Envelope::Release(sender) => Answer { previous, ..self.release(sender) },
        };
        Some(Self::without_messages(answer))
    }

    /// What the service sends to each new session.
    pub fn greeting(&self, max_envelope: usize) -> [u8; 64] {
        reply::start(Kind::Greeting, self.identity, max_envelope)
    }

    /// How many producers it holds.
    pub fn producer_count(&self) -> usize {
        self.producers.len()
    }

    fn without_messages(answer: Answer) -> Applied<'static> {
        Applied { answer, stream_id: StreamId(0), session_id: answer.sender.session_id, messages: Records::default() }
    }

    fn answer(&self, verdict: Verdict, kind: Kind, sender: Sender, previous: i64, last: i64) -> Answer {
        Answer { verdict, kind, sender, previous, last, owner: Life::NONE, identity: self.identity }
    }

    fn append<'a>(&mut self, Data { sender, previous, records }: Data<'a>) -> Applied<'a> {
        let (verdict, last) = match self.producers.get_mut(&sender.session_id) {
            None => (Verdict::Unknown, NO_VALUE),
            Some(producer) => match producer.seats.iter_mut().find(|seat| seat.owner == sender.life) {
                None if producer.name.is_empty() => (Verdict::Unknown, NO_VALUE),
                None => (Verdict::Fenced, producer.last),
                Some(_) if previous > producer.last => (Verdict::Gap, producer.last),
                Some(seat) => {
                    self.clock += 1;
                    seat.stamp = self.clock;
                    let (stream_id, messages) = (producer.stream_id, records.above(producer.last));
                    let last = messages.last().map_or(producer.last, |record| record.value);
                    producer.last = last;
                    let answer = self.answer(Verdict::Accepted, Kind::Data, sender, previous, last);
                    return Applied { answer, stream_id, session_id: sender.session_id, messages };
                }
            },
        };
        Self::without_messages(self.answer(verdict, Kind::Data, sender, previous, last))
    }

    fn claim(&mut self, claim: &Claim) -> Answer {
        let is_named = !claim.name.is_empty();
        let mut id = match is_named {
            true => self.named.get(&(claim.stream_id, claim.name.to_vec())).copied(),
            false => self.unnamed.get(&(claim.stream_id, claim.life)).copied(),
        };
        let mut owner = id.map_or(Life::NONE, |id| self.producers[&id].owner_of(claim.replica));
        let verdict = if is_named && owner != claim.life && owner != claim.expected_owner {
            Verdict::Contested
        } else if is_named && id.is_none() && self.named.len() == MAX_NAMED {
            Verdict::Full
        } else {
            let id = *id.get_or_insert_with(|| self.add_producer(claim));
            self.clock += 1;
            self.producers.get_mut(&id).expect("it was just found or added").seat(claim, self.clock);
            if self.identity == Life::NONE {
                self.identity = claim.life;
            }
            owner = claim.life;
            Verdict::Accepted
        };
        let sender = Sender { life: claim.life, session_id: id.unwrap_or_default(), attempt: claim.attempt };
        let last = id.map_or(NO_VALUE, |id| self.producers[&id].last);
        Answer { owner, ..self.answer(verdict, Kind::Claim, sender, claim.expected_owner.0 as i64, last) }
    }

    fn add_producer(&mut self, claim: &Claim) -> SessionId {
        if claim.name.is_empty() && self.unnamed.len() == MAX_UNNAMED {
            let stalest = self.unnamed.values().min_by_key(|id| self.producers[id].seats[0].stamp);
            self.remove_unnamed(*stalest.expect("there are many"));
        }
        let id = self.new_id();
        if claim.name.is_empty() {
            self.unnamed.insert((claim.stream_id, claim.life), id);
        } else {
            self.named.insert((claim.stream_id, claim.name.to_vec()), id);
        }
        let (stream_id, name) = (claim.stream_id, claim.name.to_vec());
        self.producers.insert(id, Producer { stream_id, name, last: NO_VALUE, seats: Vec::with_capacity(1) });
        id
    }

    /// A late claim of a producer that has been dropped thus gets another id, which none of its late batches names.
    fn new_id(&mut self) -> SessionId {
        loop {
            let id = self.next_id;
            self.next_id = SessionId(id.0.checked_add(1).unwrap_or(1));
            if !self.producers.contains_key(&id) {
                return id;
            }
        }
    }

    fn remove_unnamed(&mut self, id: SessionId) {
        if let Some(producer) = self.producers.remove(&id) {
            self.unnamed.remove(&(producer.stream_id, producer.seats[0].owner));
        }
    }

    fn release(&mut self, sender: Sender) -> Answer {
        let producer = self.producers.get(&sender.session_id);
        let is_owner =
            producer.is_some_and(|producer| producer.name.is_empty() && producer.owner_of(&[]) == sender.life);
        if is_owner {
            self.remove_unnamed(sender.session_id);
        }
        self.answer(if is_owner { Verdict::Accepted } else { Verdict::Unknown }, Kind::Release, sender, 0, NO_VALUE)
    }
}
