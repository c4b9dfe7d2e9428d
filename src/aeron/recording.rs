//! An entry of the Archive's catalogue.

use crate::config::Channel;
use std::fmt;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recording {
    pub id: i64,
    /// As it was given to the Archive.
    pub channel: String,
    pub stream_id: i32,
    pub session_id: i32,
    pub initial_term_id: i32,
    pub term_length: i32,
    pub start_position: i64,
    /// None while it is active.
    pub stop_position: Option<i64>,
    /// In milliseconds since the epoch.
    pub start_time: i64,
    pub stop_time: Option<i64>,
}

impl Recording {
    pub fn is_active(&self) -> bool {
        self.stop_position.is_none()
    }

    /// Tells one publication's stream from another's, even where `session-id=` gives both the same id.
    pub fn session(&self) -> (i32, i32) {
        (self.session_id, self.initial_term_id)
    }

    /// Whether this recorded what a source on `channel` and `stream_id` would receive.
    pub fn is_of(&self, channel: &Channel, stream_id: i32) -> bool {
        self.stream_id == stream_id
            && channel.session_id().is_none_or(|session_id| session_id == self.session_id)
            && self.channel.parse().is_ok_and(|recorded| channel.same_route(&recorded))
    }
}

impl fmt::Display for Recording {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { id, channel, stream_id, session_id, .. } = self;
        let state = if self.is_active() { "active" } else { "stopped" };
        write!(formatter, "recording {id} ({channel}, stream {stream_id}, session {session_id}, {state})")
    }
}
