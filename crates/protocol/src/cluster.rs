//! What a Cluster's client sends and receives, and the SBE message that carries each.

use crate::sbe::Header;
use crate::sbe::cluster::{self as sbe, AdminRequestType};
use aconn_base::ids::{ClusterSessionId, CorrelationId, LeadershipTermId, MemberId, StreamId};
use aconn_shm::Prefix;
use std::time::Duration;

pub use crate::sbe::cluster::EventCode;

/// The version that the library claims, 0.3.0. A cluster checks only the first number.
pub(crate) const PROTOCOL_VERSION: i32 = 3 << 8;
/// 255.0.0, which no cluster speaks.
pub const PROBE_VERSION: i32 = 255 << 16;
/// How Aeron 1.44 and older answer a ping of an earlier term, whose messages they have dropped.
const WRONG_TERM: &str = "Invalid leadership term";

const _: () = assert!(Header::LENGTH + sbe::SessionMessageHeader::HEADER.block_length as usize == size_of::<Prefix>());

/// What a leader checks in everything that a session sends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SessionTerm {
    pub term: LeadershipTermId,
    pub session_id: ClusterSessionId,
}

impl SessionTerm {
    fn new(leadership_term_id: i64, cluster_session_id: i64) -> Self {
        Self { term: LeadershipTermId(leadership_term_id), session_id: ClusterSessionId(cluster_session_id) }
    }

    /// What goes before each payload. The cluster ignores its timestamp.
    pub fn header(self) -> Prefix {
        let header = sbe::SessionMessageHeader {
            leadership_term_id: self.term.0,
            cluster_session_id: self.session_id.0,
            timestamp: 0,
        };
        header.encode().try_into().expect("it is as long as a prefix")
    }

    pub fn keep_alive(self) -> Vec<u8> {
        sbe::SessionKeepAlive { leadership_term_id: self.term.0, cluster_session_id: self.session_id.0 }.encode()
    }

    /// An admin request that asks for nothing. Only the leader of this term answers, and only while the session is
    /// open. It does so once it has put in its log all that came before on the same publication.
    pub fn ping(self, correlation_id: CorrelationId) -> Vec<u8> {
        let request = sbe::AdminRequest {
            leadership_term_id: self.term.0,
            cluster_session_id: self.session_id.0,
            correlation_id: correlation_id.0,
            request_type: AdminRequestType::Null,
            payload: &[],
        };
        request.encode()
    }

    pub fn close(self) -> Vec<u8> {
        sbe::SessionCloseRequest { leadership_term_id: self.term.0, cluster_session_id: self.session_id.0 }.encode()
    }
}

pub fn connect(
    correlation_id: CorrelationId,
    response_channel: &str,
    response_stream_id: StreamId,
    credentials: &str,
) -> Vec<u8> {
    connect_request(PROTOCOL_VERSION, correlation_id, response_channel, response_stream_id, credentials)
}

/// A request to connect that a follower redirects, and that a leader refuses for its version. So it takes none of the
/// cluster's sessions, and neither the authenticator nor the service hears of it.
pub fn probe(correlation_id: CorrelationId, response_channel: &str, response_stream_id: StreamId) -> Vec<u8> {
    connect_request(PROBE_VERSION, correlation_id, response_channel, response_stream_id, "")
}

fn connect_request(
    version: i32,
    correlation_id: CorrelationId,
    response_channel: &str,
    response_stream_id: StreamId,
    credentials: &str,
) -> Vec<u8> {
    let request = sbe::SessionConnectRequest {
        correlation_id: correlation_id.0,
        response_stream_id: response_stream_id.0,
        version: Some(version),
        response_channel: response_channel.into(),
        encoded_credentials: credentials.as_bytes(),
        client_info: "name=aconn".into(),
    };
    request.encode()
}

pub fn challenge_response(correlation_id: CorrelationId, session_id: ClusterSessionId, credentials: &str) -> Vec<u8> {
    let response = sbe::ChallengeResponse {
        correlation_id: correlation_id.0,
        cluster_session_id: session_id.0,
        encoded_credentials: credentials.as_bytes(),
    };
    response.encode()
}

#[derive(Clone, Debug, PartialEq)]
pub struct SessionEvent {
    pub session_term: SessionTerm,
    pub correlation_id: CorrelationId,
    pub leader_id: MemberId,
    pub code: EventCode,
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
        let header = Header::decode(message).filter(|header| header.schema_id == sbe::SCHEMA_ID)?;
        let payload = header.after_block(message)?;
        if header.template_id != sbe::SessionMessageHeader::TEMPLATE_ID {
            return Self::decode_control(header.template_id, message);
        }
        let session = sbe::SessionMessageHeader::decode(message)?;
        Some(Self::Message {
            term: LeadershipTermId(session.leadership_term_id),
            session_id: ClusterSessionId(session.cluster_session_id),
            timestamp: session.timestamp,
            payload,
        })
    }

    #[cold]
    fn decode_control(template_id: u16, message: &[u8]) -> Option<Self> {
        Some(match template_id {
            sbe::SessionEvent::TEMPLATE_ID => {
                let event = sbe::SessionEvent::decode(message)?;
                let timeout_nanos = event.leader_heartbeat_timeout_ns.filter(|&nanos| nanos > 0);
                Self::Event(SessionEvent {
                    session_term: SessionTerm::new(event.leadership_term_id, event.cluster_session_id),
                    correlation_id: CorrelationId(event.correlation_id),
                    leader_id: MemberId(event.leader_member_id),
                    code: event.code,
                    heartbeat_timeout: timeout_nanos.map(|nanos| Duration::from_nanos(nanos as u64)),
                    detail: event.detail.into_owned(),
                })
            }
            sbe::NewLeaderEvent::TEMPLATE_ID => {
                let event = sbe::NewLeaderEvent::decode(message)?;
                Self::NewLeader {
                    session_term: SessionTerm::new(event.leadership_term_id, event.cluster_session_id),
                    leader_id: MemberId(event.leader_member_id),
                    members: event.ingress_endpoints.into_owned(),
                }
            }
            sbe::Challenge::TEMPLATE_ID => {
                let challenge = sbe::Challenge::decode(message)?;
                Self::Challenge {
                    correlation_id: CorrelationId(challenge.correlation_id),
                    session_id: ClusterSessionId(challenge.cluster_session_id),
                }
            }
            sbe::AdminResponse::TEMPLATE_ID => match sbe::AdminResponse::decode(message) {
                Some(response) if !response.message.starts_with(WRONG_TERM) => Self::Pong {
                    session_id: ClusterSessionId(response.cluster_session_id),
                    correlation_id: CorrelationId(response.correlation_id),
                },
                _ => Self::Unknown,
            },
            _ => Self::Unknown,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_of_a_pings_term_is_no_pong() {
        let refusal = |words: &'static str| sbe::AdminResponse {
            cluster_session_id: 1,
            correlation_id: 9,
            request_type: AdminRequestType::Null,
            response_code: sbe::AdminResponseCode::Error,
            message: words.into(),
            payload: &[],
        };
        let pong = Reply::Pong { session_id: ClusterSessionId(1), correlation_id: CorrelationId(9) };
        assert_eq!(Reply::decode(&refusal("Unknown request type: NULL_VAL").encode()), Some(pong));
        assert_eq!(
            Reply::decode(&refusal("Invalid leadership term: expected 1, got 0").encode()),
            Some(Reply::Unknown)
        );
    }
}
