//! The `archive` object.

use super::values::{Bounded, INT_MAX, PositiveMillis, Secret};
use super::{Channel, invalid, routes};
use crate::error::Result;
use crate::ids::StreamId;
use schemars::JsonSchema;
use serde::Deserialize;

type AnyStreamId = Bounded<{ i32::MIN as i64 }, INT_MAX>;

/// The most that `archives` can list.
pub const MAX_ARCHIVES: usize = 8;

/// How to reach the Archive.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
pub struct ArchiveConfig {
    /// Where the Archive takes requests.
    pub control_request_channel: Channel,
    /// The stream on which the Archive takes requests.
    pub control_request_stream_id: AnyStreamId,
    /// Where the Archive answers. Port 0 picks a free port. Needed when requests go over UDP.
    pub control_response_channel: Option<Channel>,
    /// The stream on which the Archive answers. By default a negative one, which no `streamId` can equal.
    pub control_response_stream_id: Option<AnyStreamId>,
    /// Where this Archive sends replays, in place of the source's `replayChannel`.
    pub replay_channel: Option<Channel>,
    /// Bounds each request, a replay that makes no progress, and the wait for one of two recordings to stop.
    pub timeout_millis: PositiveMillis,
    /// Sent to the Archive's authenticator as it is, such as `user:password`.
    #[serde(skip_serializing)]
    pub credentials: Option<Secret>,
    /// Sent if the authenticator answers with a challenge.
    #[serde(skip_serializing)]
    pub challenge_response: Option<Secret>,
}

impl Default for ArchiveConfig {
    fn default() -> Self {
        Self {
            control_request_channel: Channel::default(),
            control_request_stream_id: Bounded(10),
            control_response_channel: None,
            control_response_stream_id: None,
            replay_channel: None,
            // A crashed publisher's recording stays active for the 10 s that its driver takes to notice.
            timeout_millis: Bounded(15_000),
            credentials: None,
            challenge_response: None,
        }
    }
}

impl ArchiveConfig {
    pub fn validate(&self) -> Result<()> {
        if !self.control_request_channel.is_ipc() && self.control_response_channel.is_none() {
            return Err(invalid(
                "archive.controlResponseChannel is needed when requests go over UDP: give an address of this machine \
                 that the Archive can reach, such as aeron:udp?endpoint=127.0.0.1:0",
            ));
        }
        self.replay_channel.as_ref().map_or(Ok(()), routes::check_replay)
    }

    pub fn address(&self) -> String {
        format!("{} stream {}", self.control_request_channel, self.control_request_stream_id.0)
    }

    pub fn takes_requests_on(&self, channel: &Channel, stream_id: StreamId) -> bool {
        stream_id == self.control_request_stream_id.id() && channel.same_route(&self.control_request_channel)
    }
}
