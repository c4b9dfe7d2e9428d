//! The Archive's requests and responses: SBE messages of schema 101, as in `aeron-archive-codecs.xml`.

use super::Recording;
use crate::wire::{Decoder, Encoder, Schema};
use aconn_base::config::{ArchiveConfig, Secret};
use aconn_base::ids::{
    ControlSessionId, CorrelationId, EpochMillis, Position, RecordingId, RegistrationId, ReplaySessionId, ReplayToken,
    SessionId, StreamId, TermId,
};

pub const SCHEMA: Schema = Schema { id: 101, version: 11 };
/// 1.11.0. An Archive checks only the first number.
const PROTOCOL_VERSION: i32 = 1 << 16 | 11 << 8;
pub const NONE: i64 = -1;

pub mod template {
    pub const CONTROL_RESPONSE: u16 = 1;
    pub const CLOSE_SESSION: u16 = 3;
    pub const REPLAY: u16 = 6;
    pub const STOP_REPLAY: u16 = 7;
    pub const LIST_RECORDINGS: u16 = 8;
    pub const LIST_RECORDINGS_FOR_URI: u16 = 9;
    pub const LIST_RECORDING: u16 = 10;
    pub const RECORDING_POSITION: u16 = 12;
    pub const STOP_RECORDING_SUBSCRIPTION: u16 = 14;
    pub const FIND_LAST_MATCHING_RECORDING: u16 = 16;
    pub const RECORDING_DESCRIPTOR: u16 = 22;
    pub const RECORDING_SIGNAL: u16 = 24;
    pub const PURGE_SEGMENTS: u16 = 55;
    pub const AUTH_CONNECT: u16 = 58;
    pub const CHALLENGE: u16 = 59;
    pub const CHALLENGE_RESPONSE: u16 = 60;
    pub const START_RECORDING: u16 = 63;
    pub const STOP_RECORDING_BY_IDENTITY: u16 = 65;
    pub const REPLICATE: u16 = 66;
    pub const PURGE_RECORDING: u16 = 104;
    pub const REPLAY_TOKEN: u16 = 105;
}

pub mod response_code {
    pub const OK: i32 = 0;
    /// It ends a listing.
    pub const RECORDING_UNKNOWN: i32 = 2;
}

pub mod error_code {
    pub const ACTIVE_SUBSCRIPTION: i64 = 3;
    pub const UNKNOWN_RECORDING: i64 = 5;
    pub const MAX_REPLAYS: i64 = 7;
    pub const MAX_RECORDINGS: i64 = 8;
    pub const AUTHENTICATION_REJECTED: i64 = 10;
}

pub const STOP_SIGNAL: i32 = 1;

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
}

/// `fixed` holds the numbers, and `texts` what follows them.
pub fn message(template: u16, fixed: Encoder, texts: &[&str]) -> Vec<u8> {
    SCHEMA.message(template, fixed, texts)
}

fn or_none(number: Option<impl Into<i64>>) -> i64 {
    number.map_or(NONE, Into::into)
}

impl Request {
    /// There is no `control_session_id` until the Archive has answered.
    pub fn encode(&self, control_session_id: Option<ControlSessionId>, correlation_id: CorrelationId) -> Vec<u8> {
        use template::*;
        let session = || Encoder::default().long(or_none(control_session_id));
        let ids = session().long(correlation_id.0);
        match self {
            Self::Connect { response_channel, response_stream_id, credentials } => {
                let fixed = Encoder::default().long(correlation_id.0).int(response_stream_id.0).int(PROTOCOL_VERSION);
                // The last is a description of the client, which newer Archives read.
                message(AUTH_CONNECT, fixed, &[response_channel, credentials, "name=aconn"])
            }
            Self::ChallengeResponse { credentials } => message(CHALLENGE_RESPONSE, ids, &[credentials]),
            Self::CloseSession => message(CLOSE_SESSION, session(), &[]),
            Self::List { from_id, stream_id: None } => message(LIST_RECORDINGS, ids.long(from_id.0).int(i32::MAX), &[]),
            Self::List { from_id, stream_id: Some(stream_id) } => {
                message(LIST_RECORDINGS_FOR_URI, ids.long(from_id.0).int(i32::MAX).int(stream_id.0), &[""])
            }
            Self::ListMatching { from_id, stream_id, channel_part } => {
                message(LIST_RECORDINGS_FOR_URI, ids.long(from_id.0).int(i32::MAX).int(stream_id.0), &[channel_part])
            }
            Self::Describe { recording_id } => message(LIST_RECORDING, ids.long(recording_id.0), &[]),
            Self::Position { recording_id } => message(RECORDING_POSITION, ids.long(recording_id.0), &[]),
            Self::Find { channel_part, stream_id, session_id } => {
                message(FIND_LAST_MATCHING_RECORDING, ids.long(0).int(session_id.0).int(stream_id.0), &[channel_part])
            }
            Self::StartRecording { channel, stream_id, is_local } => {
                let (is_remote, stops_by_itself) = (i32::from(!is_local), 1);
                message(START_RECORDING, ids.int(stream_id.0).int(is_remote).int(stops_by_itself), &[channel])
            }
            Self::StopRecording { subscription_id } => {
                message(STOP_RECORDING_SUBSCRIPTION, ids.long(subscription_id.0), &[])
            }
            Self::StopRecordingById { recording_id } => {
                message(STOP_RECORDING_BY_IDENTITY, ids.long(recording_id.0), &[])
            }
            Self::ReplayToken { recording_id } => message(REPLAY_TOKEN, ids.long(recording_id.0), &[]),
            Self::Replay { recording_id, position, length, channel, stream_id, token } => {
                let range = ids.long(recording_id.0).long(position.0).long(or_none(*length));
                let default_file_io_length = -1;
                message(REPLAY, range.int(stream_id.0).int(default_file_io_length).long(or_none(*token)), &[channel])
            }
            Self::SpareReplay => {
                let (recording_id, channel) = (RecordingId::MAX, "aeron:ipc".to_owned());
                Self::Replay {
                    recording_id,
                    position: Position::ZERO,
                    length: None,
                    channel,
                    stream_id: StreamId(-1),
                    token: None,
                }
                .encode(control_session_id, correlation_id)
            }
            Self::StopReplay { replay_session_id } => message(STOP_REPLAY, ids.long(replay_session_id.0), &[]),
            Self::Replicate { from, source_recording_id, destination_recording_id, stop_position } => {
                let range = ids
                    .long(source_recording_id.0)
                    .long(or_none(*destination_recording_id))
                    .long(or_none(*stop_position));
                // No tags, no live stream to merge with, and the Archive's own choice of all else.
                let fixed = range.long(NONE).long(NONE).int(from.control_request_stream_id.id().0).int(-1).int(-1);
                let credentials = from.credentials.as_ref().map_or("", Secret::reveal);
                message(REPLICATE, fixed, &[&from.control_request_channel.to_string(), "", "", credentials, ""])
            }
            Self::PurgeSegments { recording_id, new_start } => {
                message(PURGE_SEGMENTS, ids.long(recording_id.0).long(new_start.0), &[])
            }
            Self::PurgeRecording { recording_id } => message(PURGE_RECORDING, ids.long(recording_id.0), &[]),
        }
    }

    /// An Archive runs one listing at a time for each session.
    pub fn is_listing(&self) -> bool {
        matches!(self, Self::List { .. } | Self::ListMatching { .. } | Self::Describe { .. })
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
        let (template, mut fixed, mut texts) = SCHEMA.split(message)?;
        let (control_session_id, correlation_id) = (ControlSessionId(fixed.long()?), CorrelationId(fixed.long()?));
        let response = match template {
            template::CONTROL_RESPONSE => match (fixed.long()?, fixed.int()?) {
                (value, response_code::OK) => Self::Ok(value),
                (next_id, response_code::RECORDING_UNKNOWN) => Self::EndOfListing(RecordingId(next_id)),
                (code, _) => Self::Error { code, words: texts.text()? },
            },
            template::CHALLENGE => Self::Challenge,
            template::RECORDING_DESCRIPTOR => Self::Descriptor(descriptor(fixed, texts)?),
            template::RECORDING_SIGNAL => {
                let (recording_id, _subscription_id, position) = (fixed.long()?, fixed.long()?, fixed.long()?);
                (fixed.int()? == STOP_SIGNAL).then_some(Self::RecordingStopped {
                    recording_id: RecordingId(recording_id),
                    position: Position(position),
                })?
            }
            _ => return None,
        };
        Some((control_session_id, correlation_id, response))
    }
}

fn descriptor(mut fixed: Decoder, mut texts: Decoder) -> Option<Recording> {
    let known = |value: i64| (value != NONE).then_some(value);
    let _stripped_channel = texts.text()?;
    Some(Recording {
        id: RecordingId(fixed.long()?),
        start_time: EpochMillis(fixed.long()?),
        stop_time: known(fixed.long()?).map(EpochMillis),
        start_position: Position(fixed.long()?),
        stop_position: known(fixed.long()?).map(Position),
        initial_term_id: TermId(fixed.int()?),
        segment_length: fixed.int()?,
        term_length: fixed.int().filter(|&length| length > 0)?,
        mtu: fixed.int()?,
        session_id: SessionId(fixed.int()?),
        stream_id: StreamId(fixed.int()?),
        channel: texts.text()?,
    })
}
