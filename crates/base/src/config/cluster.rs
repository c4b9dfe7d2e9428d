//! The keys of a Cluster session.

use super::driver::Cpu;
use super::values::{Bounded, INT_MAX, Millis, PositiveMillis, Secret};
use super::{Channel, DriverConfig, SinkConfig, SourceConfig, invalid, parse};
use crate::error::Result;
use crate::ids::MemberId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

const MAX_ENDPOINT_BYTES: usize = 300;

/// A Cluster session's configuration.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ClusterConfig {
    /// Each member's id and ingress address, such as `0=host:9002,1=host:9102,2=host:9202`.
    pub ingress_endpoints: Option<Members>,
    /// The channel to the members. By default `aeron:udp` with `ingressEndpoints`, and else `aeron:ipc`.
    pub ingress_channel: Option<IngressChannel>,
    /// The stream on which the members listen.
    pub ingress_stream_id: Bounded<1, INT_MAX>,
    /// Where replies come: an address of this host that every member can reach. Port 0 picks a free port.
    pub egress_channel: Option<Channel>,
    /// The stream on which replies come.
    pub egress_stream_id: Bounded<1, INT_MAX>,
    /// Sent to the cluster's authenticator as it is, and not encrypted.
    #[serde(skip_serializing)]
    pub credentials: Option<Secret>,
    /// Sent if the authenticator answers with a challenge.
    #[serde(skip_serializing)]
    pub challenge_response: Option<Secret>,
    /// Bounds each attempt to open a session.
    pub timeout_millis: PositiveMillis,
    /// The media driver's directory. By default Aeron's, or a private one when embedded.
    pub aeron_directory_name: Option<String>,
    /// Run Aeron's C driver in this process. Handles with the same directory share it.
    pub launch_embedded_driver: bool,
    /// Bounds connecting to the driver, and noticing a dead one.
    pub driver_timeout_millis: PositiveMillis,
    /// Open a new session after one is lost. If false, that finishes both handles.
    pub reconnect: bool,
    /// The CPU for the library's conductor, a thread that this process's handles on one driver share.
    pub conductor_cpu: Option<Cpu>,
    /// Labels logs and counters. By default made from the members' addresses.
    pub name: Option<String>,
    /// The embedded driver's settings.
    pub driver: Option<DriverConfig>,
    /// The most fragments read in one poll.
    pub fragment_limit: Bounded<1, INT_MAX>,
    /// Replies are bytes, not inspected. If false they are UTF-8 text, and an invalid one is flagged.
    pub binary_mode: bool,
    /// Keep what arrives before `start_complete`, and deliver it afterwards.
    pub cache_event_log: bool,
    /// How much is kept of replies that the host has not polled. More is dropped, with a GAP.
    pub cache_limit_bytes: Bounded<0, { i64::MAX }>,
    /// No effect: replies are always lent as copies.
    pub copy_payloads: bool,
    /// A longer reply is a MESSAGE_SKIPPED event.
    pub max_message_bytes: Bounded<1, INT_MAX>,
    /// The largest payload to send. Aeron's own limit, a term / 8, applies too.
    pub initial_buffer_capacity: Bounded<1, INT_MAX>,
    /// The longest wait in one offer, which includes the wait for a new leader.
    pub offer_timeout_nanos: Bounded<0, { i64::MAX }>,
    /// It must be true.
    pub exclusive_publication: bool,
    /// The longest drain on closing the sink.
    pub close_timeout_millis: Millis,
    /// An offer wakes this library's sources that sleep on the same driver.
    pub wake_readers: bool,
}

impl Default for ClusterConfig {
    fn default() -> Self {
        let (source, sink) = (SourceConfig::default(), SinkConfig::default());
        Self {
            ingress_endpoints: None,
            ingress_channel: None,
            ingress_stream_id: Bounded(101),
            egress_channel: None,
            egress_stream_id: Bounded(102),
            credentials: None,
            challenge_response: None,
            timeout_millis: Bounded(5000),
            aeron_directory_name: None,
            launch_embedded_driver: source.launch_embedded_driver,
            driver_timeout_millis: source.driver_timeout_millis,
            reconnect: source.reconnect,
            conductor_cpu: None,
            name: None,
            driver: None,
            fragment_limit: source.fragment_limit,
            binary_mode: source.binary_mode,
            cache_event_log: source.cache_event_log,
            cache_limit_bytes: source.cache_limit_bytes,
            copy_payloads: source.copy_payloads,
            max_message_bytes: source.max_message_bytes,
            initial_buffer_capacity: sink.initial_buffer_capacity,
            offer_timeout_nanos: sink.offer_timeout_nanos,
            exclusive_publication: sink.exclusive_publication,
            close_timeout_millis: sink.close_timeout_millis,
            wake_readers: sink.wake_readers,
        }
    }
}

/// Makes a handle's config from the keys that are named, and those of the driver connection.
macro_rules! handle_of {
    ($cluster:expr, $handle:ident { $($key:ident: $value:expr,)* }, $($same:ident)*) => {
        $handle {
            aeron_directory_name: $cluster.aeron_directory_name.clone(),
            launch_embedded_driver: $cluster.launch_embedded_driver,
            driver_timeout_millis: $cluster.driver_timeout_millis,
            reconnect: $cluster.reconnect,
            conductor_cpu: $cluster.conductor_cpu,
            name: Some($cluster.name()),
            driver: $cluster.driver.clone(),
            $($key: $value,)*
            $($same: $cluster.$same,)*
            ..$handle::default()
        }
    };
}

impl ClusterConfig {
    pub fn from_json(json: impl AsRef<[u8]>) -> Result<Self> {
        let config: Self = parse(json.as_ref())?;
        config.validate().map_err(invalid)?;
        config.source().check()?;
        Ok(config)
    }

    fn validate(&self) -> Result<(), &'static str> {
        let (ingress, egress) = (self.ingress(), self.egress_channel.as_ref());
        let cause = match &self.ingress_endpoints {
            Some(_) if ingress.is_ipc() => "ingressEndpoints needs a UDP ingressChannel: over IPC, leave it out",
            Some(_) if ingress.get("endpoint").is_some() => {
                "ingressEndpoints and the endpoint of ingressChannel both say where the members are: give only one"
            }
            None if !ingress.is_ipc() && ingress.get("endpoint").is_none() => {
                "a UDP ingressChannel needs ingressEndpoints, such as 0=host:9002,1=host:9102,2=host:9202"
            }
            _ if !ingress.is_ipc() && egress.is_none() => {
                "egressChannel is needed when ingress goes over UDP: give an address of this machine that every member \
                 can reach, such as aeron:udp?endpoint=127.0.0.1:0"
            }
            _ if ingress.is_spy() || egress.is_some_and(Channel::is_spy) => "a Cluster's channels cannot be spies",
            _ if ingress.get("control-mode").is_some() => "ingressChannel cannot have a control-mode",
            _ if egress.is_some_and(|it| it.get("reliable") == Some("false") || it.get("tether") == Some("false")) => {
                "egressChannel also carries changes of leader, so it cannot have reliable=false or tether=false"
            }
            _ if ingress.is_ipc() && self.egress().is_ipc() && self.ingress_stream_id == self.egress_stream_id => {
                "ingressStreamId and egressStreamId must differ over IPC"
            }
            _ if !self.exclusive_publication => "a Cluster's ingress cannot have exclusivePublication: false",
            _ => return Ok(()),
        };
        Err(cause)
    }

    /// The channel to the members. It has no endpoint if there are `ingressEndpoints`.
    pub fn ingress(&self) -> Channel {
        let plain = || if self.ingress_endpoints.is_some() { Channel::udp() } else { Channel::default() };
        self.ingress_channel.clone().map_or_else(plain, |channel| channel.0)
    }

    pub fn egress(&self) -> Channel {
        self.egress_channel.clone().unwrap_or_default()
    }

    /// Where the members are, as errors and logs show it.
    pub fn address(&self) -> String {
        self.ingress_endpoints.as_ref().map_or_else(|| self.ingress().to_string(), Members::to_string)
    }

    fn name(&self) -> String {
        let default = || crate::text::clip(&format!("cluster {}", self.address()), 256).to_owned();
        self.name.clone().filter(|name| !name.trim().is_empty()).unwrap_or_else(default)
    }

    /// The configuration of the session's source, which reads egress.
    pub fn source(&self) -> SourceConfig {
        handle_of!(
            self,
            SourceConfig { channel: self.egress(), stream_id: self.egress_stream_id, },
            fragment_limit binary_mode cache_event_log cache_limit_bytes max_message_bytes
        )
    }

    /// The configuration of the session's sink, which writes to ingress.
    pub fn sink(&self) -> SinkConfig {
        handle_of!(
            self,
            SinkConfig { channel: self.ingress(), stream_id: self.ingress_stream_id, },
            initial_buffer_capacity offer_timeout_nanos close_timeout_millis wake_readers
        )
    }
}

/// A channel that may leave its endpoint to `ingressEndpoints`.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct IngressChannel(Channel);

impl TryFrom<String> for IngressChannel {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Channel::parse(&text, false).map(Self)
    }
}

impl From<IngressChannel> for String {
    fn from(channel: IngressChannel) -> Self {
        channel.0.to_string()
    }
}

/// Each member's id and `HOST:PORT`. A cluster sends such a list too, so it is never trusted.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Members(pub(super) Vec<(MemberId, String)>);

impl Members {
    /// The most members that a list may hold. Each takes a publication while a session connects.
    pub const MAX: usize = 16;

    pub fn iter(&self) -> impl Iterator<Item = (MemberId, &str)> {
        self.0.iter().map(|(id, endpoint)| (*id, endpoint.as_str()))
    }

    pub fn endpoint_of(&self, member_id: MemberId) -> Option<&str> {
        self.0.iter().find(|(id, _)| *id == member_id).map(|(_, endpoint)| endpoint.as_str())
    }
}

fn is_endpoint(text: &str) -> bool {
    let is_of_host = |letter: char| letter.is_ascii_alphanumeric() || "._-:[]%".contains(letter);
    let is_host = |host: &str| !host.is_empty() && host.contains(':') == (host.starts_with('[') && host.ends_with(']'));
    let is_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port > 0);
    text.len() <= MAX_ENDPOINT_BYTES
        && text.chars().all(is_of_host)
        && text.rsplit_once(':').is_some_and(|(host, port)| is_host(host) && is_port(port))
}

impl FromStr for Members {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = |cause: &str| Err(format!("{cause}; write ID=HOST:PORT for each member, joined by commas"));
        let mut members = Self(Vec::new());
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            let shown = crate::text::clip(entry, MAX_ENDPOINT_BYTES);
            match entry.split_once('=').map(|(id, endpoint)| (id.trim().parse(), endpoint.trim())) {
                _ if members.0.len() == Self::MAX => return refuse(&format!("it lists more than {}", Self::MAX)),
                Some((Ok(id), _)) if members.endpoint_of(id).is_some() => {
                    return refuse(&format!("it lists member {id} twice"));
                }
                Some((Ok(id @ MemberId(0..)), endpoint)) if is_endpoint(endpoint) => {
                    members.0.push((id, endpoint.to_owned()))
                }
                Some((Ok(MemberId(0..)), _)) => {
                    return refuse(&format!("{shown:?} has no HOST:PORT, with a port from 1 to 65535"));
                }
                _ => return refuse(&format!("{shown:?} does not begin with a member's id")),
            }
        }
        if members.0.is_empty() { refuse("it lists no member") } else { Ok(members) }
    }
}

impl TryFrom<String> for Members {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Members> for String {
    fn from(members: Members) -> Self {
        members.to_string()
    }
}

impl fmt::Display for Members {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&Vec::from_iter(self.0.iter().map(|(id, endpoint)| format!("{id}={endpoint}"))).join(","))
    }
}
