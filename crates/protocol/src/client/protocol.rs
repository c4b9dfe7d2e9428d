//! The commands that a media driver takes, and the responses that it gives.

use crate::wire::{Decoder, Encoder};
use aconn_base::ids::{ClientId, CorrelationId, CounterId, RegistrationId, RingPosition, SessionId, StreamId};
use aconn_shm::responses::UNAVAILABLE_IMAGE;

pub const ADD_PUBLICATION: i32 = 0x01;
pub const REMOVE_PUBLICATION: i32 = 0x02;
pub const ADD_EXCLUSIVE_PUBLICATION: i32 = 0x03;
pub const ADD_SUBSCRIPTION: i32 = 0x04;
pub const REMOVE_SUBSCRIPTION: i32 = 0x05;
pub const CLIENT_KEEPALIVE: i32 = 0x06;
pub const ADD_DESTINATION: i32 = 0x07;
pub const ADD_COUNTER: i32 = 0x09;
pub const CLIENT_CLOSE: i32 = 0x0B;
pub const ADD_RECEIVE_DESTINATION: i32 = 0x0C;

pub const ERROR: i32 = 0x0F01;
pub const AVAILABLE_IMAGE: i32 = 0x0F02;
pub const PUBLICATION_READY: i32 = 0x0F03;
pub const OPERATION_SUCCESS: i32 = 0x0F04;
pub const EXCLUSIVE_PUBLICATION_READY: i32 = 0x0F06;
pub const SUBSCRIPTION_READY: i32 = 0x0F07;
pub const COUNTER_READY: i32 = 0x0F08;
pub const CLIENT_TIMEOUT: i32 = 0x0F0A;
pub const PUBLICATION_ERROR: i32 = 0x0F0C;

/// With this code an error holds the id of a counter, and not of a request.
const CHANNEL_ENDPOINT_ERROR: i32 = 4;

#[derive(Clone)]
pub(super) enum Command {
    AddPublication {
        channel: String,
        stream_id: StreamId,
        is_exclusive: bool,
    },
    RemovePublication {
        id: RegistrationId,
    },
    AddDestination {
        publication_id: RegistrationId,
        channel: String,
    },
    AddSubscription {
        channel: String,
        stream_id: StreamId,
    },
    RemoveSubscription {
        id: RegistrationId,
    },
    AddReceiveDestination {
        subscription_id: RegistrationId,
        channel: String,
    },
    /// The key's length is a multiple of 4.
    AddCounter {
        type_id: i32,
        key: Vec<u8>,
        label: String,
    },
    KeepAlive,
    Close,
}

impl Command {
    /// Its kind and its body.
    pub fn encode(&self, client_id: ClientId, correlation_id: CorrelationId) -> (i32, Vec<u8>) {
        let body = Encoder::default().long(client_id.0).long(correlation_id.0);
        let (kind, body) = match self {
            Self::AddPublication { channel, stream_id, is_exclusive } => {
                let kind = if *is_exclusive { ADD_EXCLUSIVE_PUBLICATION } else { ADD_PUBLICATION };
                (kind, body.int(stream_id.0).text(channel))
            }
            Self::RemovePublication { id } => (REMOVE_PUBLICATION, body.long(id.0).long(0)),
            Self::AddDestination { publication_id, channel } => {
                (ADD_DESTINATION, body.long(publication_id.0).text(channel))
            }
            Self::AddSubscription { channel, stream_id } => {
                (ADD_SUBSCRIPTION, body.long(-1).int(stream_id.0).text(channel))
            }
            Self::RemoveSubscription { id } => (REMOVE_SUBSCRIPTION, body.long(id.0)),
            Self::AddReceiveDestination { subscription_id, channel } => {
                (ADD_RECEIVE_DESTINATION, body.long(subscription_id.0).text(channel))
            }
            Self::AddCounter { type_id, key, label } => (ADD_COUNTER, body.int(*type_id).text(key).text(label)),
            Self::KeepAlive => (CLIENT_KEEPALIVE, body),
            Self::Close => (CLIENT_CLOSE, body),
        };
        (kind, body.0)
    }

    /// The command that undoes this one, once it has been sent as `id`.
    pub fn removal(&self, id: RegistrationId) -> Option<Self> {
        match self {
            Self::AddPublication { .. } => Some(Self::RemovePublication { id }),
            Self::AddSubscription { .. } => Some(Self::RemoveSubscription { id }),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Response {
    Error(String),
    Success,
    PublicationReady {
        log_id: RegistrationId,
        session_id: SessionId,
        limit_id: CounterId,
    },
    /// A receiver has rejected the publication.
    PublicationError(String),
    SubscriptionReady {
        status_id: CounterId,
    },
    AvailableImage {
        log_id: RegistrationId,
        session_id: SessionId,
        position_id: CounterId,
        announced_at: RingPosition,
    },
    UnavailableImage {
        log_id: RegistrationId,
    },
    CounterReady {
        counter_id: CounterId,
    },
    ClientTimeout,
}

impl Response {
    /// Also gives the id of the request or client that it is for. None if it is of no use here.
    pub fn decode(kind: i32, body: &[u8], position: RingPosition) -> Option<(CorrelationId, Self)> {
        let mut body = Decoder(body);
        let id = CorrelationId(body.long()?);
        Some(match kind {
            ERROR if body.int()? != CHANNEL_ENDPOINT_ERROR => (id, Self::Error(body.text()?)),
            OPERATION_SUCCESS => (id, Self::Success),
            PUBLICATION_READY | EXCLUSIVE_PUBLICATION_READY => {
                let (log_id, session_id, _stream_id) = (body.long()?, body.int()?, body.int()?);
                (
                    id,
                    Self::PublicationReady {
                        log_id: RegistrationId(log_id),
                        session_id: SessionId(session_id),
                        limit_id: CounterId(body.int()?),
                    },
                )
            }
            PUBLICATION_ERROR => {
                // Ids of the session and of the receiver, its address, and a code.
                body.bytes(56)?;
                (id, Self::PublicationError(body.text()?))
            }
            SUBSCRIPTION_READY => (id, Self::SubscriptionReady { status_id: CounterId(body.int()?) }),
            AVAILABLE_IMAGE => {
                let (session_id, _stream_id, subscription_id) = (body.int()?, body.int()?, body.long()?);
                let position_id = body.int()?;
                (
                    CorrelationId(subscription_id),
                    Self::AvailableImage {
                        log_id: id.into(),
                        session_id: SessionId(session_id),
                        position_id: CounterId(position_id),
                        announced_at: position,
                    },
                )
            }
            UNAVAILABLE_IMAGE => (CorrelationId(body.long()?), Self::UnavailableImage { log_id: id.into() }),
            COUNTER_READY => (id, Self::CounterReady { counter_id: CounterId(body.int()?) }),
            CLIENT_TIMEOUT => (id, Self::ClientTimeout),
            _ => return None,
        })
    }
}
