//! Which of an Archive's recordings belong together.

use aconn_base::config::{Channel, Connection};
use aconn_base::ids::{Position, SessionId, StreamId};
use aconn_protocol::Recording;
use std::collections::BTreeMap;

/// A recording, and how far it went when it was listed.
#[derive(Clone, Debug, PartialEq)]
pub struct Listed {
    pub recording: Recording,
    pub end: Position,
}

impl Listed {
    pub fn bytes(&self) -> i64 {
        self.end - self.recording.start_position
    }

    pub fn positions(&self) -> std::ops::Range<Position> {
        self.recording.start_position..self.end
    }
}

/// One that is active is taken to be empty, until it has been measured.
impl From<Recording> for Listed {
    fn from(recording: Recording) -> Self {
        Self { end: recording.stop_position.unwrap_or(recording.start_position), recording }
    }
}

/// The recordings that one source reads.
#[derive(Clone, Debug)]
pub struct Scope {
    pub(crate) stream_id: StreamId,
    /// None stands for every channel.
    routes: Option<Vec<Channel>>,
    pub(crate) session_id: Option<SessionId>,
    /// The source's channel says that its publishers choose their initial term id.
    pub(crate) is_pinned: bool,
}

impl Scope {
    pub fn of_source(connection: &Connection) -> Self {
        let routes = Some(connection.routes().cloned().collect());
        Self { routes, ..Self::of_channel(&connection.channel, connection.stream_id) }
    }

    /// A manual channel stands for every channel, since its source also reads those of its destinations.
    pub fn of_channel(channel: &Channel, stream_id: StreamId) -> Self {
        Self {
            stream_id,
            routes: (!channel.has_control_mode("manual")).then(|| vec![channel.clone()]),
            session_id: channel.session_id(),
            is_pinned: channel.get("init-term-id").is_some(),
        }
    }

    /// For a token that comes without its channel.
    pub fn of_stream(stream_id: StreamId) -> Self {
        Self { stream_id, routes: None, session_id: None, is_pinned: false }
    }

    /// Every session on the route of a recorded channel.
    pub fn of_route(channel: &Channel, stream_id: StreamId) -> Self {
        Self { routes: Some(vec![channel.clone()]), ..Self::of_stream(stream_id) }
    }

    pub(crate) fn has_route(&self, channel: &Channel) -> bool {
        self.routes.as_ref().is_none_or(|routes| routes.iter().any(|route| route.same_route(channel)))
    }

    pub(crate) fn has_session(&self, session_id: SessionId) -> bool {
        self.session_id.is_none_or(|wanted| wanted == session_id)
    }

    /// Sorts the recordings of several Archives by stream and route.
    pub(crate) fn divide<const COUNT: usize>(listings: [&[Listed]; COUNT]) -> Vec<(Self, [Vec<Listed>; COUNT])> {
        let mut streams = BTreeMap::<StreamId, Vec<(Self, [Vec<Listed>; COUNT])>>::new();
        for (archive, listing) in listings.iter().enumerate() {
            for listed in *listing {
                let stream_id = listed.recording.stream_id;
                let (groups, channel) = (streams.entry(stream_id).or_default(), listed.recording.channel.parse().ok());
                let is_its = |scope: &Self| match (&scope.routes, &channel) {
                    (Some(_), Some(channel)) => scope.has_route(channel),
                    (routes, channel) => routes.is_none() && channel.is_none(),
                };
                let index = groups.iter().position(|(scope, _)| is_its(scope)).unwrap_or_else(|| {
                    let scope = channel.as_ref().map_or(Self::of_stream(stream_id), |it| Self::of_route(it, stream_id));
                    groups.push((scope, std::array::from_fn(|_| Vec::new())));
                    groups.len() - 1
                });
                groups[index].1[archive].push(listed.clone());
            }
        }
        streams.into_values().flatten().collect()
    }

    /// None if the recording is of another stream or route.
    pub(crate) fn channel_of(&self, recording: &Recording) -> Option<Channel> {
        let channel = recording.channel.parse().ok().or_else(|| self.routes.is_none().then(Channel::default))?;
        (recording.stream_id == self.stream_id && self.has_route(&channel)).then_some(channel)
    }
}
