//! How far a publisher on this driver has written, which tells whether the Archive got all of it.

use super::Recording;
use crate::Client;
use aconn_base::ids::Position;
use aconn_shm::{Counter, Folder, LogBuffer, counter_type};
use std::sync::Arc;

/// What the driver shows of a recording's publisher.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Publisher {
    /// It is on another driver.
    Elsewhere,
    /// It goes on, and has written this far.
    At(Position),
    EndedAt(Position),
}

pub struct PublisherLog {
    log: LogBuffer,
    /// It lasts as long as the publication.
    limit: Counter,
}

impl PublisherLog {
    /// None if the publisher of `recording` is on another driver.
    pub fn find(client: &Client, recording: &Recording) -> Option<Self> {
        let open = |id| {
            let log = client.driver().environment().open_log(Folder::Publications, id).ok()?;
            let limit = Counter::find(client.cnc(), counter_type::PUBLISHER_LIMIT, id)?;
            (log.initial_term_id == recording.initial_term_id).then_some(Self { log, limit })
        };
        client.cnc().find_publication(recording.session_id, recording.stream_id).find_map(open)
    }

    /// A publication has ended too once its driver has.
    pub fn sample(&self, client: &Client) -> Publisher {
        let cnc = self.limit.cnc();
        let is_same_driver = Arc::ptr_eq(cnc, client.cnc()) || cnc.identity() == client.cnc().identity();
        let goes_on = is_same_driver && self.limit.is_allocated();
        match self.log.end_of_stream() {
            Some(end) => Publisher::EndedAt(end),
            None if goes_on => Publisher::At(self.log.tail_position()),
            None => Publisher::EndedAt(self.log.tail_position()),
        }
    }
}
