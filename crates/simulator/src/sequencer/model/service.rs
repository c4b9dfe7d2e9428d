//! The sequencer's service. Every member's has the same state at the same position, so one stands for all three.

use super::log::{Client, Content, Entry, NANOSECONDS, SESSION_HEADER_LENGTH, frames_of, header};
use aconn_base::ids::{ClusterSessionId, LeadershipTermId, Position};
use aconn_protocol::sequencer::{APP_VERSION, Table, snapshot_parts};
use aconn_shm::fixture::TERM_LENGTH;
use std::collections::BTreeMap;
use std::rc::Rc;

/// The longest payload that the log takes.
pub const MAX_ENVELOPE: usize = TERM_LENGTH / 8 - SESSION_HEADER_LENGTH;

pub struct Snapshot {
    pub position: Position,
    pub term: LeadershipTermId,
    pub time: i64,
    /// Of its recording, each with its start.
    pub frames: Vec<(Position, Vec<u8>)>,
    pub length: Position,
}

#[derive(Default)]
pub struct Service {
    table: Table,
    pub sessions: BTreeMap<ClusterSessionId, Client>,
    pub last_session_id: i64,
    pub snapshots: Vec<Rc<Snapshot>>,
}

impl Service {
    /// Gives what it would send to a session.
    pub fn apply(&mut self, entry: &Entry) -> Option<(ClusterSessionId, [u8; 64])> {
        match &entry.content {
            Content::Message { session, payload, .. } => {
                return Some((*session, self.table.apply(payload)?.answer.encode(MAX_ENVELOPE as _)));
            }
            Content::Opened(session, client) => {
                self.sessions.insert(*session, *client);
                self.last_session_id = session.0;
                return Some((*session, self.table.greeting(MAX_ENVELOPE as _)));
            }
            Content::Closed(session) => _ = self.sessions.remove(session),
            Content::Snapshot => self.snapshots.push(Rc::new(self.snapshot(entry))),
            Content::NewTerm { .. } => {}
        }
        None
    }

    /// Aeron's own entries come before the service's bytes.
    fn snapshot(&self, entry: &Entry) -> Snapshot {
        const SERVICE: i64 = 2;
        let [begin, end] = [0, 2].map(|mark| {
            let block = header(100, 40).long(SERVICE).long(entry.end.0).long(entry.term.0);
            block.int(0).int(mark).int(NANOSECONDS).int(APP_VERSION).0
        });
        let sessions = self
            .sessions
            .iter()
            .map(|(id, client)| header(102, 12).long(id.0).int(client.stream_id.0).text("aeron:udp").text("").0);
        let (table, mut frames, mut length) = (self.table.snapshot(), Vec::new(), Position::ZERO);
        for message in [begin].into_iter().chain(sessions).chain([end]).chain(snapshot_parts(&table)) {
            for frame in frames_of(length, &message) {
                let start = length;
                length += frame.len() as i64;
                frames.push((start, frame));
            }
        }
        Snapshot { position: entry.end, term: entry.term, time: entry.time, frames, length }
    }
}
