//! How far the publisher of a recording has written, which tells whether the Archive got all of it.

use aconn_base::ids::Position;
use aconn_protocol::{Client, Recording};
use aconn_shm::{Counter, Folder, LogBuffer, counter_type};
use std::sync::Arc;

pub(super) enum Published {
    /// It has not been looked for, or the recording had stopped by then.
    Unknown,
    /// The publisher is on another driver.
    Elsewhere,
    /// The same, and the Archive was lost while it was recording.
    ElsewhereUnwatched,
    /// Its log is on this driver. The counter lasts as long as the publication.
    Open(LogBuffer, Counter),
    EndedAt(Position),
}

impl Published {
    pub fn find(client: &Client, recording: &Recording) -> Self {
        let open = |id| {
            let log = client.driver().environment().open_log(Folder::Publications, id).ok()?;
            let limit = Counter::find(client.cnc(), counter_type::PUBLISHER_LIMIT, id)?;
            (log.initial_term_id == recording.initial_term_id).then_some(Self::Open(log, limit))
        };
        client
            .cnc()
            .find_publication(recording.session_id, recording.stream_id)
            .find_map(open)
            .unwrap_or(Self::Elsewhere)
    }

    /// Lets go of the log once the publication has ended, or its driver has.
    pub fn update(&mut self, client: &Client) {
        if let Self::Open(log, limit) = self {
            let is_same_driver =
                Arc::ptr_eq(limit.cnc(), client.cnc()) || limit.cnc().identity() == client.cnc().identity();
            if !is_same_driver || !limit.is_allocated() || log.end_of_stream().is_some() {
                *self = Self::EndedAt(log.end_of_stream().unwrap_or_else(|| log.tail_position()));
            }
        }
    }

    pub fn end(&self) -> Option<Position> {
        match self {
            Self::Open(log, _) => log.end_of_stream(),
            Self::EndedAt(end) => Some(*end),
            _ => None,
        }
    }

    pub fn position(&self) -> Option<Position> {
        if let Self::Open(log, _) = self { Some(log.tail_position()) } else { self.end() }
    }

    /// Whether the publisher is known to go on.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Open(..)) && self.end().is_none()
    }
}
