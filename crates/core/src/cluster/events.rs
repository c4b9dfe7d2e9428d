//! Turns the messages on egress into events for the host, and signals for the conductor.

use super::queue::{Item, Queue, Retention};
use crate::members::awaited::AwaitedAnswers;
use crate::runtime::mailbox::Outbox;
use crate::sink::Handoff;
use crate::source::{Assembler, Assembly};
use aconn_base::config::{ClusterConfig, Members};
use aconn_base::event::*;
use aconn_base::ids::{ClusterSessionId, CorrelationId, LeadershipTermId, MemberId, Position, RegistrationId};
use aconn_base::metrics::SourceMeters;
use aconn_base::report::{Report, Topic};
use aconn_protocol::cluster::{EventCode, Reply, SessionEvent, SessionTerm};
use aconn_shm::Prefix;
use std::sync::Arc;

/// Added to `maxMessageBytes` for reassembly, since the cluster's own events must get through however low that is.
const MAX_EVENT_BYTES: usize = 64 * 1024;

/// What the thread that reads egress tells the conductor.
pub(super) enum Signal {
    /// The answer to an awaited request for a session.
    Answer(SessionEvent),
    Challenge {
        correlation_id: CorrelationId,
        session_id: ClusterSessionId,
    },
    /// Holds the new term, and the new leader's ingress endpoint.
    NewLeader(SessionTerm, String),
    Closed(SessionTerm, String),
    /// The cluster has given this session's id out again.
    Displaced(SessionTerm),
    /// The stream from this term's leader has ended.
    Silence(SessionTerm),
}

/// The image that a message came on, and its positions there.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub image_id: RegistrationId,
    pub start: Position,
    pub end: Position,
}

/// One image's message, as it is put together.
pub(super) struct Fragments {
    assembler: Assembler,
    start: Position,
    /// The session that the message is for, if it is a reply.
    owner: Option<ClusterSessionId>,
}

impl Fragments {
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.assembler.is_idle()
    }
}

struct OpenSession {
    session_term: SessionTerm,
    /// The correlation id of the request that opened the session. Every leader repeats it, and it tells this session
    /// from another with the same id.
    correlation_id: CorrelationId,
    /// The image of this term's leader, and that of the leader before.
    image_id: RegistrationId,
    former_image_id: Option<RegistrationId>,
    /// An image whose replies have come ahead of the news that it is the leader's.
    early_image_id: Option<RegistrationId>,
    position: Position,
}

pub(super) struct Events {
    pub queue: Queue,
    max_message: usize,
    session: Option<OpenSession>,
    pub awaited: Arc<AwaitedAnswers>,
    pub heard_count: u64,
    signals: Outbox<Signal>,
    handoff: Arc<Handoff>,
    report: Arc<Report<SourceMeters>>,
}

impl Events {
    pub fn new(
        config: &ClusterConfig,
        signals: Outbox<Signal>,
        handoff: Arc<Handoff>,
        report: Arc<Report<SourceMeters>>,
    ) -> Self {
        let (queue, max_message) = (Queue::new(config.cache_limit_bytes.size()), config.max_message_bytes.size());
        Self { queue, max_message, session: None, awaited: Arc::default(), heard_count: 0, signals, handoff, report }
    }

    pub fn new_fragments(&self) -> Fragments {
        Fragments {
            assembler: Assembler::new(self.max_message + MAX_EVENT_BYTES, true),
            start: Position::ZERO,
            owner: None,
        }
    }

    /// Nothing more will be read of this image.
    pub fn lose(&mut self, image_id: RegistrationId) {
        if let Some(session) = self.session.as_ref().filter(|session| session.image_id == image_id) {
            self.signals.send(Signal::Silence(session.session_term));
        }
    }

    fn notify(&mut self, kind: u32, value: i64, flags: u32) {
        if let Some(OpenSession { session_term, position, .. }) = self.session {
            let session_id = session_term.session_id;
            self.queue.push_notice(Item { kind, flags, length: 0, session_id, position, value });
        }
    }

    fn term_of(&self, session_id: ClusterSessionId) -> Option<SessionTerm> {
        self.session
            .as_ref()
            .map(|session| session.session_term)
            .filter(|session_term| session_term.session_id == session_id)
    }

    /// Takes one whole message. Returns it if it is a reply to this session that the caller can deliver at once.
    /// Events, and a reply that must follow them, go to the queue.
    #[inline]
    pub fn take(&mut self, message: &[u8], origin: Origin) -> Option<Item> {
        let reply = Reply::decode(message);
        let Some(Reply::Message { term, session_id, timestamp, payload }) = reply else {
            self.take_other(reply, origin);
            return None;
        };
        let session = self.session.as_mut().filter(|session| session.session_term.session_id == session_id)?;
        let (length, position) = (payload.len() as u32, origin.end);
        let item = Item { length, session_id, position, value: timestamp, ..Item::default() };
        if session.image_id == origin.image_id && payload.len() <= self.max_message {
            session.position = position;
            self.heard_count += 1;
            return Some(item);
        }
        self.take_unusual(item, term, payload, origin)
    }

    #[cold]
    fn take_unusual(&mut self, item: Item, term: LeadershipTermId, payload: &[u8], origin: Origin) -> Option<Item> {
        let session = self.session.as_mut()?;
        // A former leader's replies would be out of order. The GAP after NEW_LEADER covers them.
        if session.former_image_id == Some(origin.image_id) {
            return None;
        }
        // These are replies to another session with this id: from a cluster that has lost its log and counts its terms
        // again, or on a stream that is older than the leader's.
        let own_term = session.session_term.term;
        let is_of_earlier_term = origin.image_id != session.image_id && term < own_term;
        if is_of_earlier_term || (origin.image_id < session.image_id && term == own_term) {
            return None;
        }
        session.position = origin.end;
        let is_after_hole = session.image_id != origin.image_id
            && session.early_image_id.replace(origin.image_id) != Some(origin.image_id);
        if is_after_hole {
            self.notify(ACONN_EVENT_GAP, -1, 0);
        }
        if payload.len() > self.max_message {
            self.notify(ACONN_EVENT_MESSAGE_SKIPPED, payload.len() as i64, 0);
        } else if is_after_hole {
            self.queue.push_message(item, payload, 0, Retention::Always);
        } else {
            return Some(item);
        }
        None
    }

    #[cold]
    fn take_other(&mut self, reply: Option<Reply>, origin: Origin) {
        match reply {
            None => self.count_malformed(),
            Some(Reply::Event(event)) => self.take_event(event, origin),
            Some(Reply::Challenge { correlation_id, session_id }) if self.is_awaited(correlation_id) => {
                self.signals.send(Signal::Challenge { correlation_id, session_id });
            }
            Some(Reply::Pong { session_id, correlation_id }) => self.take_pong(session_id, correlation_id, origin),
            Some(Reply::NewLeader { session_term, leader_id, members })
                if self.term_of(session_term.session_id).is_some_and(|current| session_term.term > current.term) =>
            {
                match members.parse::<Members>().ok().as_ref().and_then(|members| members.endpoint_of(leader_id)) {
                    Some(endpoint) => self.follow(session_term, leader_id, endpoint, origin),
                    None => self.count_malformed(),
                }
            }
            Some(_) => {}
        }
    }

    fn take_pong(&mut self, session_id: ClusterSessionId, correlation_id: CorrelationId, origin: Origin) {
        let Some(session) = &self.session else { return };
        if (session.session_term.session_id, session.image_id) == (session_id, origin.image_id) {
            self.heard_count += 1;
            if correlation_id == session.correlation_id {
                self.handoff.note_last_ping_answered();
            }
        }
    }

    fn count_malformed(&self) {
        self.report.meters.malformed_count.add(1);
        self.report.warn(Topic::Payload, "skipped a message on egress that is short, inconsistent or not a Cluster's");
    }

    fn is_awaited(&self, correlation_id: CorrelationId) -> bool {
        self.session.is_none() && self.awaited.contains(correlation_id)
    }

    fn take_event(&mut self, event: SessionEvent, origin: Origin) {
        let SessionEvent { session_term, correlation_id, code, .. } = event;
        if self.is_awaited(correlation_id) {
            if code == EventCode::Ok {
                self.open(session_term, correlation_id, origin, None);
                self.notify(ACONN_EVENT_SESSION_JOINED, session_term.session_id.0, 0);
            }
            self.signals.send(Signal::Answer(event));
            return;
        }
        let has_this_id = |session: &&OpenSession| session.session_term.session_id == session_term.session_id;
        let Some(session) = self.session.as_ref().filter(has_this_id) else { return };
        let signal = match code {
            // A cluster that has lost its log counts from 1 again. This comes before any reply to the other session.
            EventCode::Ok if correlation_id != session.correlation_id => Signal::Displaced(session_term),
            // One term has one leader. Over IPC, a rebuilt member can read this session's own request again.
            EventCode::Ok if session_term == session.session_term && origin.image_id != session.image_id => {
                Signal::Displaced(session_term)
            }
            // A leader that has been replaced can no longer close anything.
            EventCode::Closed if session_term.term >= session.session_term.term => {
                Signal::Closed(session_term, event.detail)
            }
            _ => return,
        };
        self.end_session();
        self.signals.send(signal);
    }

    /// Begins a session, or a new term of one. The sink turns to the new term first, so that nothing offered after the
    /// host's event goes to the old one.
    fn open(
        &mut self,
        session_term: SessionTerm,
        correlation_id: CorrelationId,
        origin: Origin,
        former_image_id: Option<RegistrationId>,
    ) {
        debug_assert!(
            self.session.as_ref().is_none_or(|open| {
                open.session_term.session_id == session_term.session_id && open.session_term.term < session_term.term
            }),
            "an open session can only go on to a later term"
        );
        self.handoff.change_prefix(Some(session_term.header()));
        self.handoff.set_last_ping(session_term.ping(correlation_id));
        let (image_id, position) = (origin.image_id, origin.end);
        let former_image_id = former_image_id.filter(|&former| former != image_id);
        self.session = Some(OpenSession {
            session_term,
            correlation_id,
            image_id,
            former_image_id,
            early_image_id: None,
            position,
        });
    }

    fn follow(&mut self, session_term: SessionTerm, leader_id: MemberId, endpoint: &str, origin: Origin) {
        let Some(OpenSession { correlation_id, image_id, .. }) = self.session else { return };
        self.open(session_term, correlation_id, origin, Some(image_id));
        self.notify(ACONN_EVENT_NEW_LEADER, leader_id.0.into(), 0);
        self.notify(ACONN_EVENT_GAP, -1, 0);
        self.signals.send(Signal::NewLeader(session_term, endpoint.to_owned()));
    }

    pub fn end_session(&mut self) {
        self.handoff.change_prefix(None);
        self.notify(ACONN_EVENT_SESSION_LEFT, 0, ACONN_FLAG_UNCLEAN);
        self.session = None;
    }

    /// Takes a frame that is not a whole message, or is one where a fragment was due.
    #[inline(never)]
    pub fn assemble(
        &mut self,
        into: &mut Fragments,
        flags: (bool, bool),
        part: &[u8],
        origin: Origin,
        retention: Retention,
    ) {
        let ((begins, ends), Fragments { assembler, start, owner }) = (flags, into);
        assembler.release();
        if begins && assembler.has_partial() {
            self.count_malformed();
            assembler.abandon();
            if owner.and_then(|session_id| self.term_of(session_id)).is_some() {
                self.notify(ACONN_EVENT_GAP, -1, 0);
            }
        }
        if begins {
            *start = origin.start;
            *owner = match Reply::decode(part) {
                Some(Reply::Message { session_id, .. }) => Some(session_id),
                _ => None,
            };
        }
        match assembler.push(begins, ends, part) {
            Assembly::Message(message) => {
                if let Some(item) = self.take(message, origin) {
                    let payload = &message[message.len() - item.length as usize..];
                    self.queue.push_message(item, payload, origin.end - *start, retention);
                }
            }
            Assembly::TooLong(length) if owner.and_then(|session_id| self.term_of(session_id)).is_some() => {
                self.notify(ACONN_EVENT_MESSAGE_SKIPPED, (length - size_of::<Prefix>()) as i64, 0);
            }
            Assembly::Broken => self.count_malformed(),
            Assembly::Absorbed | Assembly::TooLong(_) | Assembly::Full => {}
        }
    }
}
