//! What a sink says to the sequencer's service, and what it makes of the answers. It does no I/O, and is given the time.
//!
//! An attempt is one run of envelopes on one publication, from the last acknowledged value on. The service answers them
//! in that order, and only answers to the current attempt count.

use super::fault::SequencerFault;
use aconn_base::config::SinkConfig;
use aconn_base::ids::{Position, SessionId, StreamId};
use aconn_protocol::sequencer::{Answer, Claim, Data, Envelope, Kind, Life, NO_VALUE, Record, Sender, Verdict};
use aconn_shm::{Backlog, Frame};
use std::time::{Duration, Instant};

/// A batch ends before it passes this length. A longer one would save nothing more, and keep other sinks waiting.
const BATCH_LENGTH: usize = 32 * 1024;
/// With this many envelopes unanswered, messages wait for an answer or for a full batch. Below it each goes at once.
const CROWD: u32 = 16;
/// The service drops an answer that it has no room for, so after this much silence it is asked again.
const ASK_PERIOD: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
enum Standing {
    /// Holds the life whose seat the claim is to take.
    Claiming(Life),
    Owning(SessionId),
}

/// What the role must do about an answer.
#[derive(Debug, PartialEq)]
pub(super) enum Finding {
    Nothing,
    /// The sequencer has forgotten a sink with no `producerId`, which goes on under a new life. Nobody can tell any more
    /// whether the unacknowledged messages up to this position were committed, so they must not be sent again.
    Forgotten {
        doubted_through: Position,
        has_lost_log: bool,
    },
}

pub(super) struct Exchange {
    stream_id: StreamId,
    producer_id: Option<String>,
    replica: Option<String>,
    life: Life,
    standing: Standing,
    /// The sequencer that accepted the claim.
    identity: Life,
    attempt: u32,
    /// The producer's last value, as far as the service has said.
    last: i64,
    /// `last` as the attempt began. No answer to the attempt can be below it, unless the log has been lost.
    first_last: i64,
    /// The last value that this attempt has sent, or passed over.
    sent: i64,
    /// The highest value that earlier attempts sent.
    sent_earlier: i64,
    /// How many envelopes of this attempt await an answer. It can be too high, until all are answered.
    unanswered: u32,
    /// When to send an envelope even if there is no message. None while nothing is awaited.
    next_ask: Option<Instant>,
    /// The backlog must be read from its start again.
    must_rewind: bool,
}

impl Exchange {
    pub fn new(config: &SinkConfig, life: Life, now: Instant) -> Self {
        Self {
            stream_id: config.stream_id.id(),
            producer_id: config.producer_id.clone(),
            replica: config.replica.clone(),
            life,
            standing: Standing::Claiming(Life::NONE),
            identity: Life::NONE,
            attempt: 0,
            last: NO_VALUE,
            first_last: NO_VALUE,
            sent: NO_VALUE,
            sent_earlier: NO_VALUE,
            unanswered: 0,
            next_ask: Some(now),
            must_rewind: false,
        }
    }

    pub fn is_owning(&self) -> bool {
        matches!(self.standing, Standing::Owning(_))
    }

    pub fn last_value(&self) -> Option<i64> {
        Some(self.last).filter(|&last| last != NO_VALUE)
    }

    pub fn awaits_answer(&self) -> bool {
        self.next_ask.is_some()
    }

    /// Whether a new message would be sent at once.
    pub fn takes_more(&self) -> bool {
        self.is_owning() && self.unanswered < CROWD
    }

    /// With no `producerId`, a message's position in the backlog serves as its value.
    fn value_of(&self, frame: &Frame) -> i64 {
        if self.producer_id.is_some() { frame.reserved_value() } else { frame.end.0 }
    }

    /// Sends again all that is unacknowledged. With nothing to send it asks, which shows whether the sink still counts.
    pub fn begin_attempt(&mut self, now: Instant) {
        self.attempt = self.attempt.wrapping_add(1);
        self.sent_earlier = self.sent_earlier.max(self.sent);
        (self.first_last, self.sent) = (self.last, self.last);
        (self.unanswered, self.next_ask, self.must_rewind) = (0, Some(now), true);
    }

    /// After `Finding::Forgotten`.
    pub fn begin_life(&mut self, life: Life, now: Instant) {
        (self.life, self.standing) = (life, Standing::Claiming(Life::NONE));
        (self.last, self.sent, self.sent_earlier) = (NO_VALUE, NO_VALUE, NO_VALUE);
        self.begin_attempt(now);
    }

    /// Frees the messages that are committed, by this sink or by another replica. Returns the position past them.
    pub fn release(&self, backlog: &mut Backlog) -> Position {
        backlog.release_while(|frame| self.value_of(frame) <= self.last)
    }

    /// Appends the next envelope to `message`, if one is due.
    pub fn write_next(
        &mut self,
        message: &mut Vec<u8>,
        backlog: Option<&mut Backlog>,
        max_envelope: usize,
        now: Instant,
    ) -> bool {
        let must_ask = self.next_ask.is_some_and(|due| now >= due);
        let is_written = match (self.standing, backlog) {
            (Standing::Claiming(expected_owner), _) if must_ask => {
                let [name, replica] =
                    [&self.producer_id, &self.replica].map(|it| it.as_deref().unwrap_or("").as_bytes());
                let Self { life, stream_id, attempt, .. } = *self;
                message.extend(
                    Envelope::Claim(Claim { life, stream_id, attempt, expected_owner, name, replica }).encode(),
                );
                true
            }
            (Standing::Owning(session_id), Some(backlog)) => {
                self.write_batch(message, session_id, backlog, max_envelope) || must_ask
            }
            _ => false,
        };
        if is_written {
            self.unanswered = self.unanswered.saturating_add(1);
            self.next_ask = Some(now + ASK_PERIOD);
        }
        is_written
    }

    /// False if the batch is empty.
    fn write_batch(
        &mut self,
        message: &mut Vec<u8>,
        session_id: SessionId,
        backlog: &mut Backlog,
        max_envelope: usize,
    ) -> bool {
        if std::mem::take(&mut self.must_rewind) {
            backlog.rewind();
        }
        let end = message.len() + BATCH_LENGTH.min(max_envelope);
        // Another replica may have got further than this one.
        let previous = self.sent.max(self.last);
        message.extend_from_slice(&Data::header(self.sender(session_id), previous));
        let mut sent = previous;
        if self.unanswered < CROWD || backlog.unread_bytes() >= BATCH_LENGTH {
            backlog.read(|frame| {
                let record = Record { value: self.value_of(frame), payload: frame.payload };
                if sent > previous && message.len() + Record::length_of(record.payload.len()) > end {
                    return false;
                }
                if record.value > sent {
                    record.append_to(message);
                    sent = record.value;
                }
                true
            });
        }
        self.sent = sent;
        sent > previous
    }

    fn sender(&self, session_id: SessionId) -> Sender {
        Sender { life: self.life, session_id, attempt: self.attempt }
    }

    /// What a sink with no `producerId` sends as it closes, to leave the producers' table.
    pub fn farewell(&self) -> Option<Vec<u8>> {
        let (Standing::Owning(session_id), None) = (self.standing, &self.producer_id) else { return None };
        Some(Envelope::Release(self.sender(session_id)).encode())
    }

    pub fn is_for_this_attempt(&self, answer: &Answer) -> bool {
        let kind = if self.is_owning() { Kind::Data } else { Kind::Claim };
        (answer.sender.life, answer.sender.attempt, answer.kind) == (self.life, self.attempt, kind)
    }

    /// `answer` must be for this attempt.
    pub fn take(&mut self, answer: &Answer, now: Instant) -> Result<Finding, SequencerFault> {
        if !self.is_owning() {
            return self.take_claims_answer(answer, now).map(|()| Finding::Nothing);
        }
        let is_known = answer.verdict != Verdict::Unknown;
        // Only a restored table can have given the id of a sink with no `producerId` to a producer that has one.
        let has_lost_id = answer.verdict == Verdict::Fenced && self.producer_id.is_none();
        let has_lost_log =
            answer.identity != self.identity || has_lost_id || (is_known && answer.last < self.first_last);
        if has_lost_log || !is_known {
            if self.producer_id.is_some() {
                return Err(SequencerFault::Forgotten);
            }
            // The service refuses this batch and all behind it. The answers to those before it may have been dropped.
            let refused_from = if answer.verdict == Verdict::Accepted { self.sent } else { answer.previous };
            let doubted_through = Position(self.sent_earlier.max(refused_from).max(0));
            return Ok(Finding::Forgotten { doubted_through, has_lost_log });
        }
        if answer.verdict == Verdict::Fenced {
            return Err(SequencerFault::Fenced);
        }
        self.last = self.last.max(answer.last);
        if answer.verdict != Verdict::Accepted {
            self.begin_attempt(now);
        } else if self.last >= self.sent {
            (self.unanswered, self.next_ask) = (0, None);
        } else {
            (self.unanswered, self.next_ask) = (self.unanswered.saturating_sub(1).max(1), Some(now + ASK_PERIOD));
        }
        Ok(Finding::Nothing)
    }

    fn take_claims_answer(&mut self, answer: &Answer, now: Instant) -> Result<(), SequencerFault> {
        match answer.verdict {
            Verdict::Accepted => {
                (self.standing, self.identity) = (Standing::Owning(answer.sender.session_id), answer.identity);
                self.last = answer.last;
                self.begin_attempt(now);
                self.next_ask = None;
            }
            Verdict::Full => return Err(SequencerFault::Full),
            _ => {
                self.standing = Standing::Claiming(answer.owner);
                self.begin_attempt(now);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
