//! One leader's streams, and the record of all that leaders have written to egress.

use crate::driver::{Driver, Origin};
use crate::framework::{Actor, Millis};
use aconn_base::ids::{ClientId, LeadershipTermId, MemberId, Position, RegistrationId, StreamId, TermId};
use aconn_shm::frame::{self, HEADER_LENGTH};
use aconn_shm::{Counter, Writer};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

pub const INGRESS: StreamId = StreamId(101);
pub const EGRESS: StreamId = StreamId(102);
/// Each leader's egress begins this far beyond that of the last, so that a position names one message of a run.
const POSITIONS_PER_LEADER: i64 = 1 << 30;

/// Counts a run's sessions and its leaders from 0. Unlike their ids, these numbers are never given out again.
pub type SessionIndex = usize;
pub type LeaderIndex = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    /// The session is open. Each new leader says so again.
    Opened,
    NewLeader(MemberId),
    /// From the service. Its payload is that of the message with this number.
    Reply {
        number: u64,
        timestamp: i64,
    },
    Other,
}

/// A message on egress.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub session: Option<SessionIndex>,
    pub content: Content,
    pub leader: LeaderIndex,
    pub term: LeadershipTermId,
    /// When it was made, and when there was room to write it.
    pub made_at: Millis,
    pub at: Millis,
    /// With its frames' headers and alignment.
    pub stream_bytes: i64,
    /// The newest subscription that it was written to.
    pub subscription: RegistrationId,
}

/// By the position at which each ends.
pub type Egress = BTreeMap<Position, Sent>;

struct Unsent {
    session: Option<SessionIndex>,
    content: Content,
    message: Vec<u8>,
    made_at: Millis,
}

pub struct Leader {
    actor: Rc<Actor>,
    pub index: LeaderIndex,
    pub term: LeadershipTermId,
    pub client_id: ClientId,
    pub heartbeat: Counter,
    subscription: RegistrationId,
    publication: RegistrationId,
    writer: Writer,
    unsent: VecDeque<Unsent>,
    /// The message that is being put together from each publication.
    fragments: BTreeMap<RegistrationId, Vec<u8>>,
}

impl Leader {
    pub fn start(actor: Rc<Actor>, driver: &mut Driver, index: LeaderIndex, term: LeadershipTermId) -> Self {
        let (client_id, subscription, publication) = (driver.next_client_id(), driver.next_id(), driver.next_id());
        let heartbeat = driver.admit(client_id);
        let origin = Origin { initial_term_id: TermId(0), position: Position(index as i64 * POSITIONS_PER_LEADER) };
        driver.subscribe(subscription, client_id, INGRESS, None);
        driver.publish(publication, client_id, EGRESS, None, Some(origin));
        let (writer, unsent, fragments) = (driver.writer(publication), VecDeque::new(), BTreeMap::new());
        Self { actor, index, term, client_id, heartbeat, subscription, publication, writer, unsent, fragments }
    }

    pub fn resign(self, driver: &mut Driver) {
        driver.unsubscribe(self.subscription);
        driver.close_publication(self.publication);
    }

    pub fn member_id(&self) -> MemberId {
        MemberId((self.term.0 % 3) as i32)
    }

    pub fn backlog(&self) -> usize {
        self.unsent.len()
    }

    /// Whether it has messages that it cannot send, while egress has another reader than the host.
    pub fn is_held_back(&self, driver: &Driver) -> bool {
        self.backlog() > 0 && driver.publications[&self.publication].subscribers().count() > 1
    }

    /// Each whole message that has come, with the publication that it came by.
    pub fn take_requests(&mut self, driver: &Driver) -> Vec<(RegistrationId, Vec<u8>)> {
        let mut requests = Vec::new();
        for (id, publication, counter) in driver.images(self.subscription) {
            while let Some(frame) = publication.log.copy_frame(counter.position()) {
                let [length, kind] = [0, 4].map(|at| u32::from_le_bytes(*frame[at..].first_chunk().unwrap()));
                let is_data = kind & frame::TYPE_MASK == frame::DATA && counter.position() < publication.written_to;
                counter.set_position(counter.position() + frame.len() as i64);
                if kind & frame::BEGIN != 0 {
                    self.fragments.insert(id, Vec::new());
                }
                if let Some(message) = self.fragments.get_mut(&id).filter(|_| is_data) {
                    message.extend(&frame[HEADER_LENGTH..length as usize]);
                    requests.extend((kind & frame::END != 0).then(|| (id, message.clone())));
                }
            }
        }
        requests
    }

    pub fn send(&mut self, session: Option<SessionIndex>, content: Content, message: Vec<u8>) {
        self.unsent.push_back(Unsent { session, content, message, made_at: self.actor.now() });
    }

    /// Writes at most `limit` of the messages that wait.
    pub fn flush(&mut self, driver: &Driver, limit: usize, egress: &mut Egress) {
        let Some((subscription, _)) = driver.publications[&self.publication].subscribers().last() else { return };
        for _ in 0..limit {
            let Some(&Unsent { session, content, ref message, made_at }) = self.unsent.front() else { return };
            let Ok(end) = self.writer.write(message, 0) else { return };
            let frames = message.len().div_ceil(self.writer.max_payload());
            let stream_bytes = frame::aligned(message.len() + frames * HEADER_LENGTH) as i64;
            let (leader, term) = (self.index, self.term);
            egress.insert(
                end,
                Sent { session, content, leader, term, made_at, at: self.actor.now(), stream_bytes, subscription },
            );
            self.unsent.pop_front();
        }
    }
}
