//! A Cluster client's messages: SBE messages of schema 111, as in `aeron-cluster-codecs.xml`.

use crate::wire::{Decoder, Encoder, Schema};
use aconn_base::ids::{ClusterSessionId, CorrelationId, LeadershipTermId, MemberId, StreamId};
use aconn_shm::Prefix;
use std::time::Duration;

pub const SCHEMA: Schema = Schema { id: 111, version: 14 };
/// 0.3.0. A cluster checks only the first number.
const PROTOCOL_VERSION: i32 = 3 << 8;
/// 255.0.0, which no cluster speaks.
pub const PROBE_VERSION: i32 = 255 << 16;
/// SBE's null for an `AdminRequestType`.
const NO_ADMIN_ACTION: i32 = i32::MIN;
/// How Aeron 1.44 and older answer a ping of an earlier term, whose messages they have dropped.
const WRONG_TERM: &[u8] = b"Invalid leadership term";

pub mod template {
    pub const SESSION_MESSAGE: u16 = 1;
    pub const SESSION_EVENT: u16 = 2;
    pub const CONNECT: u16 = 3;
    pub const CLOSE: u16 = 4;
    pub const KEEP_ALIVE: u16 = 5;
    pub const NEW_LEADER: u16 = 6;
    pub const CHALLENGE: u16 = 7;
    pub const CHALLENGE_RESPONSE: u16 = 8;
    pub const ADMIN_REQUEST: u16 = 26;
    pub const ADMIN_RESPONSE: u16 = 27;
}

pub mod code {
    pub const OK: i32 = 0;
    pub const ERROR: i32 = 1;
    pub const REDIRECT: i32 = 2;
    pub const AUTHENTICATION_REJECTED: i32 = 3;
    pub const CLOSED: i32 = 4;
}

/// What a leader checks in everything that a session sends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SessionTerm {
    pub term: LeadershipTermId,
    pub session_id: ClusterSessionId,
}

impl SessionTerm {
    fn fields(self) -> Encoder {
        Encoder::default().long(self.term.0).long(self.session_id.0)
    }

    /// What goes before each payload. The cluster ignores its timestamp.
    pub fn header(self) -> Prefix {
        let header = SCHEMA.message(template::SESSION_MESSAGE, self.fields().long(0), &[]);
        header.try_into().expect("four shorts and three longs")
    }

    pub fn keep_alive(self) -> Vec<u8> {
        SCHEMA.message(template::KEEP_ALIVE, self.fields(), &[])
    }

    /// An admin request that asks for nothing. Only the leader of this term answers, and only while the session is
    /// open. It does so once it has put in its log all that came before on the same publication.
    pub fn ping(self, correlation_id: CorrelationId) -> Vec<u8> {
        SCHEMA.message(template::ADMIN_REQUEST, self.fields().long(correlation_id.0).int(NO_ADMIN_ACTION), &[""])
    }

    pub fn close(self) -> Vec<u8> {
        SCHEMA.message(template::CLOSE, self.fields(), &[])
    }
}

pub fn connect(
    correlation_id: CorrelationId,
    response_channel: &str,
    response_stream_id: StreamId,
    credentials: &str,
) -> Vec<u8> {
    let fixed = Encoder::default().long(correlation_id.0).int(response_stream_id.0).int(PROTOCOL_VERSION);
    SCHEMA.message(template::CONNECT, fixed, &[response_channel, credentials, "name=aconn"])
}

/// A request to connect that a follower redirects, and that a leader refuses for its version. So it takes none of the
/// cluster's sessions, and neither the authenticator nor the service hears of it.
pub fn probe(correlation_id: CorrelationId, response_channel: &str, response_stream_id: StreamId) -> Vec<u8> {
    let fixed = Encoder::default().long(correlation_id.0).int(response_stream_id.0).int(PROBE_VERSION);
    SCHEMA.message(template::CONNECT, fixed, &[response_channel, "", "name=aconn"])
}

pub fn challenge_response(correlation_id: CorrelationId, session_id: ClusterSessionId, credentials: &str) -> Vec<u8> {
    let fixed = Encoder::default().long(correlation_id.0).long(session_id.0);
    SCHEMA.message(template::CHALLENGE_RESPONSE, fixed, &[credentials])
}

#[derive(Clone, Debug, PartialEq)]
pub struct SessionEvent {
    pub session_term: SessionTerm,
    pub correlation_id: CorrelationId,
    pub leader_id: MemberId,
    pub code: i32,
    /// None from a cluster older than schema 13.
    pub heartbeat_timeout: Option<Duration>,
    pub detail: String,
}

/// What comes on egress.
#[derive(Debug, PartialEq)]
pub enum Reply<'a> {
    Message {
        term: LeadershipTermId,
        session_id: ClusterSessionId,
        timestamp: i64,
        payload: &'a [u8],
    },
    Event(SessionEvent),
    NewLeader {
        session_term: SessionTerm,
        leader_id: MemberId,
        members: String,
    },
    Challenge {
        correlation_id: CorrelationId,
        session_id: ClusterSessionId,
    },
    /// The answer to a ping, which is always a refusal.
    Pong {
        session_id: ClusterSessionId,
        correlation_id: CorrelationId,
    },
    /// Of a template that a client may skip.
    Unknown,
}

impl<'a> Reply<'a> {
    /// None if it is short, or of another schema.
    #[inline]
    pub fn decode(message: &'a [u8]) -> Option<Self> {
        let (template, mut fixed, rest) = SCHEMA.split(message)?;
        if template != template::SESSION_MESSAGE {
            return Self::decode_control(template, fixed, rest);
        }
        let (term, session_id, timestamp) =
            (LeadershipTermId(fixed.long()?), ClusterSessionId(fixed.long()?), fixed.long()?);
        Some(Self::Message { term, session_id, timestamp, payload: rest.0 })
    }

    #[cold]
    fn decode_control(template: u16, mut fixed: Decoder, mut texts: Decoder) -> Option<Self> {
        Some(match template {
            template::SESSION_EVENT => {
                let (session_id, correlation_id, term) = (fixed.long()?, fixed.long()?, fixed.long()?);
                let (session_term, leader_id, code) = (
                    SessionTerm { term: LeadershipTermId(term), session_id: ClusterSessionId(session_id) },
                    fixed.int()?,
                    fixed.int()?,
                );
                let nanos = fixed.int().and_then(|_version| fixed.long()).filter(|&nanos| nanos > 0);
                let heartbeat_timeout = nanos.map(|nanos| Duration::from_nanos(nanos as u64));
                let detail = texts.text()?;
                Self::Event(SessionEvent {
                    session_term,
                    correlation_id: CorrelationId(correlation_id),
                    leader_id: MemberId(leader_id),
                    code,
                    heartbeat_timeout,
                    detail,
                })
            }
            template::NEW_LEADER => {
                let session_term =
                    SessionTerm { term: LeadershipTermId(fixed.long()?), session_id: ClusterSessionId(fixed.long()?) };
                Self::NewLeader { session_term, leader_id: MemberId(fixed.int()?), members: texts.text()? }
            }
            template::CHALLENGE => Self::Challenge {
                correlation_id: CorrelationId(fixed.long()?),
                session_id: ClusterSessionId(fixed.long()?),
            },
            template::ADMIN_RESPONSE => {
                let is_of_wrong_term = texts.int().is_some() && texts.0.starts_with(WRONG_TERM);
                match (fixed.long(), fixed.long()) {
                    (Some(session_id), Some(correlation_id)) if !is_of_wrong_term => Self::Pong {
                        session_id: ClusterSessionId(session_id),
                        correlation_id: CorrelationId(correlation_id),
                    },
                    _ => Self::Unknown,
                }
            }
            _ => Self::Unknown,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_of_a_pings_term_is_no_pong() {
        let fixed = || Encoder::default().long(1).long(9).int(NO_ADMIN_ACTION).int(1);
        let [unknown_type, old_term] = ["Unknown request type: NULL_VAL", "Invalid leadership term: expected 1, got 0"]
            .map(|words| SCHEMA.message(template::ADMIN_RESPONSE, fixed(), &[words, ""]));
        assert_eq!(
            Reply::decode(&unknown_type),
            Some(Reply::Pong { session_id: ClusterSessionId(1), correlation_id: CorrelationId(9) })
        );
        assert_eq!(Reply::decode(&old_term), Some(Reply::Unknown));
    }
}
