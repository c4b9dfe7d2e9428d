//! A publication's log, and what its driver's counters say about its delivery.

use super::counter_type;
use super::counters::{Counter, CounterRecord};
use super::log_buffer::LogBuffer;
use aconn_base::ids::{Position, RegistrationId, SessionId, StreamId};
use std::sync::atomic::AtomicBool;

/// A publication's memory. It stays mapped for as long as this lives, whatever becomes of the driver.
pub struct PublicationLog {
    pub log: LogBuffer,
    pub(super) limit: Counter,
    /// None on IPC.
    pub(super) sent: Option<Counter>,
    pub id: RegistrationId,
    pub(super) is_exclusive: bool,
    pub(super) has_writer: AtomicBool,
    pub session_id: SessionId,
    pub stream_id: StreamId,
    /// The position when the publication was added.
    pub start: Position,
}

impl PublicationLog {
    /// `id` is the log's, which the users of a shared publication have in common.
    pub fn new(
        log: LogBuffer,
        limit: Counter,
        id: RegistrationId,
        session_id: SessionId,
        stream_id: StreamId,
        is_exclusive: bool,
    ) -> Self {
        let sent = Counter::find(limit.cnc(), counter_type::SENDER_POSITION, id);
        let (start, has_writer) = (log.tail_position(), AtomicBool::new(false));
        Self { log, limit, sent, id, is_exclusive, has_writer, session_id, stream_id, start }
    }

    /// Whether there is a subscriber, and the driver has begun to let messages through.
    #[inline]
    pub fn is_connected(&self) -> bool {
        self.log.is_connected() && self.limit.position() > self.start
    }

    /// Whether the driver has marked the end of the stream.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.log.end_of_stream().is_some()
    }

    /// The counter that lasts until the driver has sent everything and finished lingering. None on IPC.
    pub fn sender_position(&self) -> Option<&Counter> {
        self.sent.as_ref()
    }

    /// How far the stream has been read (IPC) or sent (UDP), and whether there is anyone to take it further.
    pub fn delivered(&self) -> (Position, bool) {
        if let Some(sent) = &self.sent {
            return (sent.last_position().unwrap_or(self.start), self.log.is_connected());
        }
        // The driver lets a publisher get half a term ahead at most, unless it has untethered the subscriber.
        let evicted_below = self.limit.last_position().unwrap_or(Position::ZERO) - self.log.term_length as i64 / 2;
        let (mut slowest, mut furthest) = (None, self.start);
        for record in self.limit.cnc().counters().filter(|&record| self.is_subscriber(record)) {
            // The state is read first: a subscriber that is then seen to have left has stored its last position.
            let (is_present, position) = (record.is_allocated(), record.position());
            if !self.is_subscriber(record) {
                continue;
            }
            furthest = furthest.max(position);
            if is_present && position >= evicted_below {
                slowest = Some(slowest.map_or(position, |slowest: Position| slowest.min(position)));
            }
        }
        (slowest.unwrap_or(furthest), slowest.is_some())
    }

    /// Whether all that is written has been read or sent, or never will be.
    pub fn is_drained(&self) -> bool {
        let (position, has_taker) = self.delivered();
        position >= self.log.tail_position() || !has_taker
    }

    /// Whether `record` is, or last was, the position of a subscriber of this IPC publication.
    fn is_subscriber(&self, record: CounterRecord) -> bool {
        if record.type_id() != counter_type::SUBSCRIBER_POSITION {
            return false;
        }
        match record.reference_id() {
            // An older driver names the session only in the key, which it wipes with the counter, and in the label.
            RegistrationId(0) => record.label().contains(&format!(" {} {} aeron:ipc", self.session_id, self.stream_id)),
            log_id => log_id == self.id,
        }
    }
}
