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

impl Recording {
    pub const PRODUCER_KEY: &str = "aconn-producer";
    /// Ids from here on are no Archive's. Each stands for all the recordings of one publication, on several Archives.
    pub const FIRST_MERGED_ID: RecordingId = RecordingId(1 << 48);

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

    /// Whether this carries on the publication of `earlier`, so that a source on `channel` which has read that up to
    /// `reached` goes on from there. In doubt it does not, since to repeat messages is better than to skip them.
    pub fn continues(&self, earlier: &Self, reached: Position, channel: &Channel) -> bool {
        let is_concurrent = earlier.stop_time.is_none_or(|stop| self.start_time < stop);
        let may_be_restart = self.start_position < earlier.start_position
            || (self.start_position < reached && (self.is_pinned(channel) || earlier.is_pinned(channel)));
        // An extension keeps the positions, though its publisher may have another session id.
        self.id == earlier.id || (self.session() == earlier.session() && (is_concurrent || !may_be_restart))
    }

    /// Whether its publisher seems to choose its initial term id, and so may have the same one after a restart.
    pub fn is_pinned(&self, channel: &Channel) -> bool {
        let pins = |channel: &Channel| channel.get("init-term-id").is_some();
        // A driver draws from all 32 bits.
        i16::try_from(self.initial_term_id.0).is_ok()
            || pins(channel)
            || self.channel.parse().is_ok_and(|recorded| pins(&recorded))
    }

    /// Whether both record the same publication, as far as their term ids tell. Pinned ones can tell no more.
    pub fn has_terms_of(&self, other: &Self) -> bool {
        let terms = |it: &Self| (it.stream_id, it.initial_term_id, it.term_length);
        terms(self) == terms(other)
    }

    /// Whether one was made from the other, by replication.
    pub fn is_replica_of(&self, other: &Self) -> bool {
        self.has_terms_of(other) && self.start_time == other.start_time && self.channel == other.channel
    }

    /// Whether both hold the same bytes wherever their positions meet, unless one has been rewritten.
    pub fn is_same_publication(&self, other: &Self, channel: &Channel) -> bool {
        let began_during = |one: &Self, other: &Self| other.stop_time.is_none_or(|stop| one.start_time <= stop);
        let is_concurrent =
            self.session_id == other.session_id && began_during(self, other) && began_during(other, self);
        self.has_terms_of(other) && (self.is_replica_of(other) || is_concurrent || !self.is_pinned(channel))
    }

    /// Where its publication began.
    pub fn published_from(&self) -> Position {
        let channel = self.channel.parse::<Channel>().unwrap_or_default();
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
        let (published_from, term_length) = (self.published_from(), i64::from(self.term_length));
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
        let name = if *id < Self::FIRST_MERGED_ID { format!("recording {id}") } else { "the recording".to_owned() };
        write!(formatter, "{name} ({channel}, stream {stream_id}, session {session_id}, {state})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_surely_one_publication_is_read_once() {
        const DRAWN: i32 = -1_234_567_890;
        let (plain, pinned) = ("aeron:ipc", "aeron:ipc?init-term-id=-1234567890");
        // The earlier recording began at position 64, was read to 640, and stopped at time 10.
        for (initial_term_id, recorded_on, read_on, start_position, start_time, expected) in [
            (DRAWN, plain, plain, 64, 20, true),
            (DRAWN, plain, plain, 128, 20, true),
            (DRAWN, plain, plain, 0, 20, false),
            (DRAWN, pinned, plain, 64, 20, false),
            (DRAWN, plain, pinned, 128, 20, false),
            (7, plain, plain, 128, 20, false),
            (7, pinned, pinned, 64, 5, true),
            (7, pinned, pinned, 640, 20, true),
        ] {
            let base = Recording {
                channel: recorded_on.to_owned(),
                initial_term_id: TermId(initial_term_id),
                ..Recording::default()
            };
            let earlier = Recording { start_position: Position(64), stop_time: Some(EpochMillis(10)), ..base.clone() };
            let later = Recording {
                id: RecordingId(1),
                start_position: Position(start_position),
                start_time: EpochMillis(start_time),
                ..base
            };
            let channel = read_on.parse().unwrap();
            assert_eq!(later.continues(&earlier, Position(640), &channel), expected, "{later:?} on {read_on}");
            assert!(!Recording { session_id: SessionId(1), ..later }.continues(&earlier, Position(640), &channel));
        }
    }
}
