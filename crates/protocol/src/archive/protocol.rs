//! What the library asks of an Archive and what it is told, and the SBE message that carries each.

use super::recording::Recording;
use crate::sbe::Header;
use crate::sbe::archive::{self as sbe, BooleanType, ControlResponseCode, RecordingSignal, SourceLocation};
use aconn_base::config::{ArchiveConfig, Secret};
use aconn_base::ids::{
    ControlSessionId, CorrelationId, CounterId, EpochMillis, Position, RecordingId, RegistrationId, ReplaySessionId,
    ReplayToken, SessionId, StreamId, TermId,
};
use rusteron_client::bindings::AERON_NULL_VALUE;

pub use aconn_shm::headers::archive_error_code as error_code;

/// The version that the library claims, 1.11.0. An Archive checks only the first number.
const PROTOCOL_VERSION: i32 = 1 << 16 | 11 << 8;
/// That of Aeron 1.49, whose Archive is the first that can change a recording's channel.
pub(super) const UPDATE_CHANNEL_VERSION: i32 = 1 << 16 | 12 << 8;
/// In the place of an id, a position or a length that there is none of.
pub const NONE: i64 = AERON_NULL_VALUE as i64;
/// Leaves a setting to the Archive.
const ARCHIVES_CHOICE: Option<i32> = Some(AERON_NULL_VALUE);

#[derive(Clone)]
pub enum Request {
    Connect {
        response_channel: String,
        response_stream_id: StreamId,
        credentials: String,
    },
    ChallengeResponse {
        credentials: String,
    },
    CloseSession,
    /// Every recording from this id on: those of one stream, or all.
    List {
        from_id: RecordingId,
        stream_id: Option<StreamId>,
    },
    /// As `List`, of those whose channel holds this text.
    ListMatching {
        from_id: RecordingId,
        stream_id: StreamId,
        channel_part: String,
    },
    /// At most `count` recordings from this id on: all, or those of one stream whose channel holds this text.
    ListSome {
        from_id: RecordingId,
        matching: Option<(StreamId, String)>,
        count: i32,
    },
    Describe {
        recording_id: RecordingId,
    },
    /// Gives -1 if it is not active.
    Position {
        recording_id: RecordingId,
    },
    /// Gives the newest recording of one session whose channel holds this text, or -1.
    Find {
        channel_part: String,
        stream_id: StreamId,
        session_id: SessionId,
    },
    /// Gives the id of the Archive's subscription, which ends with the session that it records.
    StartRecording {
        channel: String,
        stream_id: StreamId,
        is_local: bool,
    },
    StopRecording {
        subscription_id: RegistrationId,
    },
    /// Whoever started it. The answer comes before it has stopped.
    StopRecordingById {
        recording_id: RecordingId,
    },
    ReplayToken {
        recording_id: RecordingId,
    },
    /// Gives the replay's id. With no length it follows the recording.
    Replay {
        recording_id: RecordingId,
        position: Position,
        length: Option<i64>,
        channel: String,
        stream_id: StreamId,
        token: Option<ReplayToken>,
    },
    /// As `Replay`, but it never passes the position in a counter of the Archive's driver.
    BoundedReplay {
        recording_id: RecordingId,
        position: Position,
        length: Option<i64>,
        limit: CounterId,
        channel: String,
        stream_id: StreamId,
        token: Option<ReplayToken>,
    },
    /// Always refused: with `MAX_REPLAYS` if every replay is taken. It asks to replay a recording that cannot exist,
    /// and an Archive counts its replays before it looks for the recording.
    SpareReplay,
    StopReplay {
        replay_session_id: ReplaySessionId,
    },
    /// Has this Archive copy a recording of the one that `from` reaches. The answer comes before it has begun.
    Replicate {
        from: Box<ArchiveConfig>,
        source_recording_id: RecordingId,
        /// The copy to extend. With none it makes a new one.
        destination_recording_id: Option<RecordingId>,
        /// With none it follows the recording.
        stop_position: Option<Position>,
    },
    PurgeSegments {
        recording_id: RecordingId,
        new_start: Position,
    },
    PurgeRecording {
        recording_id: RecordingId,
    },
    /// Removes what a stopped recording holds from `position` on.
    Truncate {
        recording_id: RecordingId,
        position: Position,
    },
    /// Only for an Archive that `can_update_channels`. One that has no such recording answers with an empty list.
    UpdateChannel {
        recording_id: RecordingId,
        channel: String,
    },
}

fn or_none(number: Option<impl Into<i64>>) -> i64 {
    number.map_or(NONE, Into::into)
}

impl Request {
    /// There is no `control_session_id` until the Archive has answered.
    pub fn encode(&self, control_session_id: Option<ControlSessionId>, correlation_id: CorrelationId) -> Vec<u8> {
        let (control_session_id, correlation_id) = (or_none(control_session_id), correlation_id.0);
        let list_all = |from_id: &RecordingId, record_count: i32| {
            sbe::ListRecordingsRequest {
                control_session_id,
                correlation_id,
                from_recording_id: from_id.0,
                record_count,
            }
            .encode()
        };
        let list_stream = |from_id: &RecordingId, stream_id: &StreamId, channel_part: &str, record_count: i32| {
            sbe::ListRecordingsForUriRequest {
                control_session_id,
                correlation_id,
                from_recording_id: from_id.0,
                record_count,
                stream_id: stream_id.0,
                channel: channel_part.into(),
            }
            .encode()
        };
        match self {
            Self::Connect { response_channel, response_stream_id, credentials } => sbe::AuthConnectRequest {
                correlation_id,
                response_stream_id: response_stream_id.0,
                version: Some(PROTOCOL_VERSION),
                response_channel: response_channel.into(),
                encoded_credentials: credentials.as_bytes(),
                client_info: "name=aconn".into(),
            }
            .encode(),
            Self::ChallengeResponse { credentials } => sbe::ChallengeResponse {
                control_session_id,
                correlation_id,
                encoded_credentials: credentials.as_bytes(),
            }
            .encode(),
            Self::CloseSession => sbe::CloseSessionRequest { control_session_id }.encode(),
            Self::List { from_id, stream_id: None } => list_all(from_id, i32::MAX),
            Self::List { from_id, stream_id: Some(stream_id) } => list_stream(from_id, stream_id, "", i32::MAX),
            Self::ListMatching { from_id, stream_id, channel_part } => {
                list_stream(from_id, stream_id, channel_part, i32::MAX)
            }
            Self::ListSome { from_id, matching: None, count } => list_all(from_id, *count),
            Self::ListSome { from_id, matching: Some((stream_id, channel_part)), count } => {
                list_stream(from_id, stream_id, channel_part, *count)
            }
            Self::Describe { recording_id } => {
                sbe::ListRecordingRequest { control_session_id, correlation_id, recording_id: recording_id.0 }.encode()
            }
            Self::Position { recording_id } => {
                sbe::RecordingPositionRequest { control_session_id, correlation_id, recording_id: recording_id.0 }
                    .encode()
            }
            Self::Find { channel_part, stream_id, session_id } => sbe::FindLastMatchingRecordingRequest {
                control_session_id,
                correlation_id,
                min_recording_id: RecordingId::FIRST.0,
                session_id: session_id.0,
                stream_id: stream_id.0,
                channel: channel_part.into(),
            }
            .encode(),
            Self::StartRecording { channel, stream_id, is_local } => sbe::StartRecordingRequest2 {
                control_session_id,
                correlation_id,
                stream_id: stream_id.0,
                source_location: if *is_local { SourceLocation::Local } else { SourceLocation::Remote },
                auto_stop: BooleanType::True,
                channel: channel.into(),
            }
            .encode(),
            Self::StopRecording { subscription_id } => sbe::StopRecordingSubscriptionRequest {
                control_session_id,
                correlation_id,
                subscription_id: subscription_id.0,
            }
            .encode(),
            Self::StopRecordingById { recording_id } => {
                sbe::StopRecordingByIdentityRequest { control_session_id, correlation_id, recording_id: recording_id.0 }
                    .encode()
            }
            Self::ReplayToken { recording_id } => {
                sbe::ReplayTokenRequest { control_session_id, correlation_id, recording_id: recording_id.0 }.encode()
            }
            Self::Replay { recording_id, position, length, channel, stream_id, token } => sbe::ReplayRequest {
                control_session_id,
                correlation_id,
                recording_id: recording_id.0,
                position: position.0,
                length: or_none(*length),
                replay_stream_id: stream_id.0,
                file_io_max_length: ARCHIVES_CHOICE,
                replay_token: Some(or_none(*token)),
                replay_channel: channel.into(),
            }
            .encode(),
            Self::BoundedReplay { recording_id, position, length, limit, channel, stream_id, token } => {
                sbe::BoundedReplayRequest {
                    control_session_id,
                    correlation_id,
                    recording_id: recording_id.0,
                    position: position.0,
                    length: or_none(*length),
                    limit_counter_id: limit.0,
                    replay_stream_id: stream_id.0,
                    file_io_max_length: ARCHIVES_CHOICE,
                    replay_token: Some(or_none(*token)),
                    replay_channel: channel.into(),
                }
                .encode()
            }
            Self::SpareReplay => sbe::ReplayRequest {
                control_session_id,
                correlation_id,
                recording_id: RecordingId::MAX.0,
                position: 0,
                length: NONE,
                replay_stream_id: AERON_NULL_VALUE,
                file_io_max_length: ARCHIVES_CHOICE,
                replay_token: Some(NONE),
                replay_channel: "aeron:ipc".into(),
            }
            .encode(),
            Self::StopReplay { replay_session_id } => {
                sbe::StopReplayRequest { control_session_id, correlation_id, replay_session_id: replay_session_id.0 }
                    .encode()
            }
            Self::Replicate { from, source_recording_id, destination_recording_id, stop_position } => {
                sbe::ReplicateRequest2 {
                    control_session_id,
                    correlation_id,
                    src_recording_id: source_recording_id.0,
                    dst_recording_id: or_none(*destination_recording_id),
                    stop_position: or_none(*stop_position),
                    channel_tag_id: NONE,
                    subscription_tag_id: NONE,
                    src_control_stream_id: from.control_request_stream_id.id().0,
                    file_io_max_length: ARCHIVES_CHOICE,
                    replication_session_id: ARCHIVES_CHOICE,
                    src_control_channel: from.control_request_channel.to_string().into(),
                    live_destination: "".into(),
                    replication_channel: "".into(),
                    encoded_credentials: from.credentials.as_ref().map_or("", Secret::reveal).as_bytes(),
                    src_response_channel: "".into(),
                }
                .encode()
            }
            Self::PurgeSegments { recording_id, new_start } => sbe::PurgeSegmentsRequest {
                control_session_id,
                correlation_id,
                recording_id: recording_id.0,
                new_start_position: new_start.0,
            }
            .encode(),
            Self::PurgeRecording { recording_id } => {
                sbe::PurgeRecordingRequest { control_session_id, correlation_id, recording_id: recording_id.0 }.encode()
            }
            Self::Truncate { recording_id, position } => sbe::TruncateRecordingRequest {
                control_session_id,
                correlation_id,
                recording_id: recording_id.0,
                position: position.0,
            }
            .encode(),
            Self::UpdateChannel { recording_id, channel } => sbe::UpdateChannelRequest {
                control_session_id,
                correlation_id,
                recording_id: recording_id.0,
                channel: channel.into(),
            }
            .encode(),
        }
    }

    /// The most recordings that a list can be answered with. An Archive sends no end after that many.
    pub(super) fn most_listed(&self) -> Option<usize> {
        match *self {
            Self::List { .. } | Self::ListMatching { .. } => Some(usize::MAX),
            Self::ListSome { count, .. } => Some(count as usize),
            _ => None,
        }
    }

    /// An Archive runs one listing at a time for each session.
    pub fn is_listing(&self) -> bool {
        self.most_listed().is_some() || matches!(self, Self::Describe { .. } | Self::UpdateChannel { .. })
    }
}

pub enum Response {
    Ok(i64),
    Error {
        code: i64,
        words: String,
    },
    Challenge,
    Descriptor(Recording),
    /// Holds the id after the last that the Archive looked at.
    EndOfListing(RecordingId),
    RecordingStopped {
        recording_id: RecordingId,
        position: Position,
    },
}

impl Response {
    /// Also gives the ids of its session and of its request. None if it is of no use here, such as a ping.
    pub fn decode(message: &[u8]) -> Option<(ControlSessionId, CorrelationId, Self)> {
        let (control_session_id, correlation_id, response) = match Header::decode(message)?.template_id {
            sbe::ControlResponse::TEMPLATE_ID => {
                let answer = sbe::ControlResponse::decode(message)?;
                let response = match answer.code {
                    ControlResponseCode::Ok => Self::Ok(answer.relevant_id),
                    ControlResponseCode::RecordingUnknown => Self::EndOfListing(RecordingId(answer.relevant_id)),
                    _ => Self::Error { code: answer.relevant_id, words: answer.error_message.into_owned() },
                };
                (answer.control_session_id, answer.correlation_id, response)
            }
            sbe::Challenge::TEMPLATE_ID => {
                let challenge = sbe::Challenge::decode(message)?;
                (challenge.control_session_id, challenge.correlation_id, Self::Challenge)
            }
            sbe::RecordingDescriptor::TEMPLATE_ID => {
                let descriptor = sbe::RecordingDescriptor::decode(message)?;
                (descriptor.control_session_id, descriptor.correlation_id, Self::Descriptor(recording(descriptor)?))
            }
            sbe::RecordingSignalEvent::TEMPLATE_ID => {
                let event =
                    sbe::RecordingSignalEvent::decode(message).filter(|it| it.signal == RecordingSignal::Stop)?;
                let (recording_id, position) = (RecordingId(event.recording_id), Position(event.position));
                (event.control_session_id, event.correlation_id, Self::RecordingStopped { recording_id, position })
            }
            _ => return None,
        };
        Some((ControlSessionId(control_session_id), CorrelationId(correlation_id), response))
    }
}

/// The version of the protocol that an Archive speaks, if this message of its own gives that.
pub(super) fn version_in(message: &[u8]) -> Option<i32> {
    Header::decode(message).filter(|header| header.template_id == sbe::ControlResponse::TEMPLATE_ID)?;
    sbe::ControlResponse::decode(message)?.version
}

/// None if it has no term length, since positions are divided by that.
fn recording(descriptor: sbe::RecordingDescriptor) -> Option<Recording> {
    let known = |value: i64| (value != NONE).then_some(value);
    Some(Recording {
        id: RecordingId(descriptor.recording_id),
        start_time: EpochMillis(descriptor.start_timestamp),
        stop_time: known(descriptor.stop_timestamp).map(EpochMillis),
        start_position: Position(descriptor.start_position),
        stop_position: known(descriptor.stop_position).map(Position),
        initial_term_id: TermId(descriptor.initial_term_id),
        segment_length: descriptor.segment_file_length,
        term_length: Some(descriptor.term_buffer_length).filter(|&length| length > 0)?,
        mtu: descriptor.mtu_length,
        session_id: SessionId(descriptor.session_id),
        stream_id: StreamId(descriptor.stream_id),
        channel: descriptor.original_channel.into_owned(),
    })
}
