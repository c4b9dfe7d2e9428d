//! A publication on which the conductor calls one member.

use aconn_base::config::{Channel, ClusterConfig, Members};
use aconn_base::ids::MemberId;
use aconn_protocol::client::RequestPublication;
use aconn_protocol::{Client, Fault, Outcome};
use std::time::{Duration, Instant};

/// The most links at once: to the members that the host names, and to as many more that followers name as the leader.
pub(crate) const MAX_LINKS: usize = 2 * Members::MAX;
/// The pause before a publication that the driver refused is asked for again. A name that does not resolve may do so
/// later, and a full driver may find room.
const REFUSAL_PAUSE: Duration = Duration::from_secs(1);

/// The channel to the member at `endpoint`. Over IPC and multicast, one channel reaches whichever is leader.
pub(crate) fn channel_to(config: &ClusterConfig, endpoint: &str) -> Channel {
    let channel = config.ingress();
    if channel.is_ipc() || channel.is_multicast() { channel } else { channel.with("endpoint", endpoint) }
}

/// The same route as `channel`, with the shortest terms and none of the parameters that suit only one publication.
pub(crate) fn with_short_terms(channel: &Channel) -> Channel {
    let shared = channel.without(&["session-id", "init-term-id", "term-id", "term-offset", "tags", "pub-wnd", "mtu"]);
    shared.with("term-length", "64k").with("sparse", false)
}

pub(crate) fn add_control(client: &Client, config: &ClusterConfig, channel: &Channel) -> RequestPublication {
    RequestPublication::add(client, &with_short_terms(channel), config.ingress_stream_id.id())
}

enum State {
    Unadded,
    Added(Box<RequestPublication>),
    /// Holds the driver's refusal, and when it came.
    Refused(Fault, Instant),
}

pub(crate) struct MemberLink {
    /// None where the channel reaches whichever is leader.
    pub member_id: Option<MemberId>,
    pub channel: Channel,
    state: State,
}

impl MemberLink {
    pub fn new(member_id: Option<MemberId>, channel: Channel) -> Self {
        Self { member_id, channel, state: State::Unadded }
    }

    /// One for each member that the host has named.
    pub fn to_each_member(config: &ClusterConfig) -> Vec<Self> {
        match &config.ingress_endpoints {
            Some(members) => {
                members.iter().map(|(id, endpoint)| Self::new(Some(id), channel_to(config, endpoint))).collect()
            }
            None => vec![Self::new(None, config.ingress())],
        }
    }

    /// Whether the member's driver has a subscriber for the publication. That does not show that the member reads.
    pub fn poll_listening(&mut self, client: &Client, config: &ClusterConfig) -> Outcome<bool> {
        let requests = match &mut self.state {
            State::Added(requests) => requests,
            State::Refused(_, since) if client.now() < *since + REFUSAL_PAUSE => return Ok(false),
            State::Unadded | State::Refused(..) => {
                self.state = State::Added(add_control(client, config, &self.channel).into());
                return Ok(false);
            }
        };
        match requests.poll_connected() {
            Err(fault @ Fault::DriverRefused(_)) => {
                self.state = State::Refused(fault, client.now());
                Ok(false)
            }
            outcome => outcome,
        }
    }

    pub fn refusal(&self) -> Option<&Fault> {
        if let State::Refused(fault, _) = &self.state { Some(fault) } else { None }
    }

    /// False if `message` was not taken, and must be offered again.
    pub fn offer(&mut self, message: &[u8]) -> Outcome<bool> {
        if let State::Added(requests) = &mut self.state { requests.offer(message) } else { Ok(false) }
    }

    /// Gives the publication away. The next poll adds another.
    pub fn take_publication(&mut self) -> Option<RequestPublication> {
        match std::mem::replace(&mut self.state, State::Unadded) {
            State::Added(requests) => Some(*requests),
            State::Unadded | State::Refused(..) => None,
        }
    }
}
