//! An entry of the Archive's catalogue.

use aconn_base::config::{Channel, Connection};
use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId, StreamId, TermId};
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recording {
    pub id: RecordingId,
    /// As it was given to the Archive.
    pub channel: String,
    pub stream_id: StreamId,
    pub session_id: SessionId,
    pub initial_term_id: TermId,
    pub term_length: i32,
    pub segment_length: i32,
    pub mtu: i32,
    pub start_position: Position,
    /// None while it is active.
    pub stop_position: Option<Position>,
    /// By the clock of the Archive that made it.
    pub start_time: EpochMillis,
    pub stop_time: Option<EpochMillis>,
}

/// One recording on one Archive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Supplier {
    /// Its place among the Archives that are used together.
    pub archive: usize,
    pub recording_id: RecordingId,
}

impl Recording {
    pub const PRODUCER_KEY: &str = "aconn-producer";

    pub fn is_active(&self) -> bool {
        self.stop_position.is_none()
    }

    /// The `producerId` of the sink that made it, as its channel has that.
    pub fn producer(&self) -> Option<&str> {
        self.channel
            .split(['?', '|'])
            .find_map(|parameter| parameter.strip_prefix(Self::PRODUCER_KEY)?.strip_prefix('='))
    }

    /// Tells one publication's stream from another's, even where `session-id=` gives both the same id.
    pub fn session(&self) -> (SessionId, TermId) {
        (self.session_id, self.initial_term_id)
    }

    /// Where its publication began. `channel` is its own, parsed.
    pub fn published_from(&self, channel: &Channel) -> Position {
        let number = |key| channel.get(key)?.parse::<i32>().ok();
        let terms_before = number("term-id").map_or(0, |id| id.wrapping_sub(self.initial_term_id.0));
        Position(i64::from(terms_before) * i64::from(self.term_length) + i64::from(number("term-offset").unwrap_or(0)))
    }

    /// The last position up to `position` at which a frame is sure to begin.
    pub fn term_start(&self, position: Position) -> Position {
        position.round_down(self.term_length.into()).max(self.start_position)
    }

    /// Where it began, if its first segments have been removed since. The Archive keeps no note of that, but a removal
    /// leaves the start at a term's boundary, where an Archive that joins a stream late is very rarely.
    pub fn original_start(&self) -> Position {
        self.original_start_after(self.published_from(&self.channel.parse().unwrap_or_default()))
    }

    /// The same, for a caller that knows where its publication began.
    pub fn original_start_after(&self, published_from: Position) -> Position {
        let term_length = i64::from(self.term_length);
        let removed = self.start_position - published_from.round_down(term_length);
        let is_purged = self.start_position.offset_in(term_length) == 0 && removed >= self.segment_length.into();
        if is_purged { published_from } else { self.start_position }
    }

    /// Whether a source with this connection reads it.
    pub fn is_for(&self, connection: &Connection) -> bool {
        connection.channel.session_id().is_none_or(|session_id| session_id == self.session_id)
            && connection.routes().any(|channel| self.is_of(channel, connection.stream_id))
    }

    /// Whether this recorded what a source on `channel` and `stream_id` would receive.
    pub fn is_of(&self, channel: &Channel, stream_id: StreamId) -> bool {
        self.stream_id == stream_id
            && channel.session_id().is_none_or(|session_id| session_id == self.session_id)
            && self.channel.parse().is_ok_and(|recorded| channel.same_route(&recorded))
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { id, channel, stream_id, session_id, .. } = self;
        let state = if self.is_active() { "active" } else { "stopped" };
        // The marks are long, and tell a reader nothing.
        let channel = Vec::from_iter(channel.split('|').filter(|part| !part.starts_with("aconn-"))).join("|");
        write!(formatter, "recording {id} ({channel}, stream {stream_id}, session {session_id}, {state})")
    }
}
