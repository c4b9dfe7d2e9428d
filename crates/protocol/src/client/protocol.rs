//! The commands that a media driver takes, and the responses that it gives.

use crate::wire::{Decoder, Integer};
use aconn_base::ids::{ClientId, CorrelationId, CounterId, RegistrationId, RingPosition, SessionId, StreamId};
use aconn_shm::headers::{
    client_timeout, command, correlated_command, counter_command, counter_update, destination_command,
    driver_error_code, error_response, image_buffers_ready, image_message, operation_succeeded,
    publication_buffers_ready, publication_command, publication_error, remove_publication_command,
    remove_subscription_command, response, subscription_command, subscription_ready,
};

/// A command's bytes: one of Aeron's structs, and then any texts.
struct Body(Vec<u8>);

impl Body {
    fn of_size(size: usize) -> Self {
        Self(vec![0; size])
    }

    fn with(mut self, offset: usize, value: impl Integer) -> Self {
        value.write_at(&mut self.0, offset);
        self
    }

    /// For a struct whose last field, at `length_offset`, is the length of the channel that follows it.
    fn with_channel(self, length_offset: usize, channel: &str) -> Self {
        debug_assert_eq!(length_offset + size_of::<i32>(), self.0.len());
        let mut body = self.with(length_offset, channel.len() as i32);
        body.0.extend(channel.as_bytes());
        body
    }

    /// Appends the length of `data`, and then its bytes.
    fn followed_by(mut self, data: &[u8]) -> Self {
        debug_assert!(
            self.0.len().is_multiple_of(size_of::<i32>()),
            "a driver looks for a length at an aligned offset"
        );
        self.0.extend((data.len() as i32).to_le_bytes());
        self.0.extend(data);
        self
    }
}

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
    /// The command's kind and its body.
    pub fn encode(&self, client_id: ClientId, correlation_id: CorrelationId) -> (i32, Vec<u8>) {
        let destination = |id: &RegistrationId, channel| {
            Body::of_size(destination_command::SIZE)
                .with(destination_command::REGISTRATION_ID, id.0)
                .with_channel(destination_command::CHANNEL_LENGTH, channel)
        };
        let (kind, body) = match self {
            Self::AddPublication { channel, stream_id, is_exclusive } => (
                if *is_exclusive { command::ADD_EXCLUSIVE_PUBLICATION } else { command::ADD_PUBLICATION },
                Body::of_size(publication_command::SIZE)
                    .with(publication_command::STREAM_ID, stream_id.0)
                    .with_channel(publication_command::CHANNEL_LENGTH, channel),
            ),
            Self::RemovePublication { id } => (
                command::REMOVE_PUBLICATION,
                Body::of_size(remove_publication_command::SIZE).with(remove_publication_command::REGISTRATION_ID, id.0),
            ),
            Self::AddDestination { publication_id, channel } => {
                (command::ADD_DESTINATION, destination(publication_id, channel))
            }
            Self::AddSubscription { channel, stream_id } => (
                command::ADD_SUBSCRIPTION,
                Body::of_size(subscription_command::SIZE)
                    .with(subscription_command::REGISTRATION_CORRELATION_ID, CorrelationId::NONE.0)
                    .with(subscription_command::STREAM_ID, stream_id.0)
                    .with_channel(subscription_command::CHANNEL_LENGTH, channel),
            ),
            Self::RemoveSubscription { id } => (
                command::REMOVE_SUBSCRIPTION,
                Body::of_size(remove_subscription_command::SIZE)
                    .with(remove_subscription_command::REGISTRATION_ID, id.0),
            ),
            Self::AddReceiveDestination { subscription_id, channel } => {
                (command::ADD_RCV_DESTINATION, destination(subscription_id, channel))
            }
            Self::AddCounter { type_id, key, label } => (
                command::ADD_COUNTER,
                Body::of_size(counter_command::SIZE)
                    .with(counter_command::TYPE_ID, *type_id)
                    .followed_by(key)
                    .followed_by(label.as_bytes()),
            ),
            Self::KeepAlive => (command::CLIENT_KEEPALIVE, Body::of_size(correlated_command::SIZE)),
            Self::Close => (command::CLIENT_CLOSE, Body::of_size(correlated_command::SIZE)),
        };
        let body = body.with(correlated_command::CLIENT_ID, client_id.0);
        (kind, body.with(correlated_command::CORRELATION_ID, correlation_id.0).0)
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
        let (int, long) = (|offset| i32::read_at(body, offset), |offset| i64::read_at(body, offset));
        let text = |length_offset: usize| Decoder(body.get(length_offset..)?).text();
        let (id_offset, response) = match kind {
            // With this code an error holds the id of a counter, and not of a request.
            response::ON_ERROR if int(error_response::ERROR_CODE)? == driver_error_code::CHANNEL_ENDPOINT_ERROR => {
                return None;
            }
            response::ON_ERROR => (
                error_response::OFFENDING_COMMAND_CORRELATION_ID,
                Self::Error(text(error_response::ERROR_MESSAGE_LENGTH)?),
            ),
            response::ON_OPERATION_SUCCESS => (operation_succeeded::CORRELATION_ID, Self::Success),
            response::ON_PUBLICATION_READY | response::ON_EXCLUSIVE_PUBLICATION_READY => (
                publication_buffers_ready::CORRELATION_ID,
                Self::PublicationReady {
                    log_id: RegistrationId(long(publication_buffers_ready::REGISTRATION_ID)?),
                    session_id: SessionId(int(publication_buffers_ready::SESSION_ID)?),
                    limit_id: CounterId(int(publication_buffers_ready::POSITION_LIMIT_COUNTER_ID)?),
                },
            ),
            response::ON_PUBLICATION_ERROR => (
                publication_error::REGISTRATION_ID,
                Self::PublicationError(text(publication_error::ERROR_MESSAGE_LENGTH)?),
            ),
            response::ON_SUBSCRIPTION_READY => (
                subscription_ready::CORRELATION_ID,
                Self::SubscriptionReady { status_id: CounterId(int(subscription_ready::CHANNEL_STATUS_INDICATOR_ID)?) },
            ),
            response::ON_AVAILABLE_IMAGE => (
                image_buffers_ready::SUBSCRIBER_REGISTRATION_ID,
                Self::AvailableImage {
                    log_id: RegistrationId(long(image_buffers_ready::CORRELATION_ID)?),
                    session_id: SessionId(int(image_buffers_ready::SESSION_ID)?),
                    position_id: CounterId(int(image_buffers_ready::SUBSCRIBER_POSITION_ID)?),
                    announced_at: position,
                },
            ),
            response::ON_UNAVAILABLE_IMAGE => (
                image_message::SUBSCRIPTION_REGISTRATION_ID,
                Self::UnavailableImage { log_id: RegistrationId(long(image_message::CORRELATION_ID)?) },
            ),
            response::ON_COUNTER_READY => (
                counter_update::CORRELATION_ID,
                Self::CounterReady { counter_id: CounterId(int(counter_update::COUNTER_ID)?) },
            ),
            response::ON_CLIENT_TIMEOUT => (client_timeout::CLIENT_ID, Self::ClientTimeout),
            _ => return None,
        };
        Some((CorrelationId(long(id_offset)?), response))
    }
}
