//! Aeron URIs, parsed so that they can be compared and edited.

use crate::ids::SessionId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

/// Leaves room, within Aeron's limit of 4096, for the parameters that the library adds.
const MAX_URI_BYTES: usize = 3072;
const EXAMPLES: &str = "write aeron:ipc or aeron:udp?endpoint=HOST:PORT, with further parameters joined by |";

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct Channel {
    spy: bool,
    udp: bool,
    parameters: Vec<(String, String)>,
}

impl Channel {
    pub fn is_ipc(&self) -> bool {
        !self.udp
    }

    pub fn is_spy(&self) -> bool {
        self.spy
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.parameters.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn with(&self, key: &str, value: impl ToString) -> Self {
        let mut channel = self.without(&[key]);
        channel.parameters.push((key.to_owned(), value.to_string()));
        channel
    }

    /// A copy with `key` set to `value`, unless the channel has that key already.
    pub fn with_default(&self, key: &str, value: impl ToString) -> Self {
        if self.get(key).is_some() { self.clone() } else { self.with(key, value) }
    }

    /// For a subscription: lost packets are sent again and a session that breaks off returns, unless this channel says
    /// otherwise. A driver can have other defaults.
    pub fn with_reliable_default(&self) -> Self {
        let is_received = self.udp && !self.spy;
        if is_received { self.with_default("reliable", true).with_default("rejoin", true) } else { self.clone() }
    }

    /// For a subscription: whether its publisher may leave it behind. Aeron takes any other word than `true` for false.
    pub fn is_untethered(&self) -> bool {
        self.get("tether").is_some_and(|tether| tether != "true")
    }

    pub fn is_response(&self) -> bool {
        self.has_control_mode("response")
    }

    pub fn without(&self, keys: &[&str]) -> Self {
        self.keeping(|key, _| !keys.contains(&key))
    }

    /// A copy with only the parameters whose key and value `wanted` accepts.
    pub fn keeping(&self, wanted: impl Fn(&str, &str) -> bool) -> Self {
        let parameters = self.parameters.iter().filter(|(key, value)| wanted(key, value)).cloned().collect();
        Self { parameters, ..*self }
    }

    pub fn session_id(&self) -> Option<SessionId> {
        self.get("session-id")?.parse().ok()
    }

    pub fn is_multicast(&self) -> bool {
        self.address("endpoint").is_some_and(|address| address.is_multicast())
    }

    /// The host of a `HOST:PORT` parameter, unless it is a name.
    pub fn address(&self, key: &str) -> Option<IpAddr> {
        let (host, _port) = self.get(key)?.rsplit_once(':')?;
        // An IPv6 address may end in its scope.
        host.trim_matches(['[', ']']).split('%').next()?.parse().ok()
    }

    /// Whether a `HOST:PORT` parameter leaves the port to the driver.
    pub fn has_any_port(&self, key: &str) -> bool {
        self.get(key).is_some_and(|address| address.ends_with(":0"))
    }

    pub fn has_control_mode(&self, mode: &str) -> bool {
        self.get("control-mode") == Some(mode)
    }

    /// Whether another URI can name the same UDP channel of a driver, as that of a spy must.
    pub fn can_be_named(&self) -> bool {
        let has_address = ["endpoint", "control"].iter().any(|key| self.get(key).is_some());
        self.get("tags").is_some() || (has_address && !self.has_any_port("endpoint") && !self.has_any_port("control"))
    }

    /// Whether both name the same traffic, whatever their tuning parameters and their order.
    pub fn same_route(&self, other: &Self) -> bool {
        let agree = |key| Some(same_address(self.get(key)?, other.get(key)?));
        if !(self.udp && other.udp) {
            return self.udp == other.udp;
        }
        // The receivers of a multi-destination stream share its control address and have endpoints of their own.
        agree("control").or(agree("endpoint")).or(agree("tags")).or(agree("control-mode")).unwrap_or(false)
    }
}

impl FromStr for Channel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text, true)
    }
}

impl Channel {
    /// `aeron:udp`, with no address yet.
    pub fn udp() -> Self {
        Self { udp: true, ..Self::default() }
    }

    pub(super) fn parse(text: &str, needs_address: bool) -> Result<Self, String> {
        if text.len() > MAX_URI_BYTES {
            return Err(format!("the URI is longer than the limit of {MAX_URI_BYTES} bytes"));
        }
        let refuse = |cause: &str| Err(format!("{text:?} is not an Aeron URI: {cause}; {EXAMPLES}"));
        let uri = text.trim();
        if uri.contains(char::is_control) {
            return refuse("it holds a control character");
        }
        let (spy, uri) = uri.strip_prefix("aeron-spy:").map_or((false, uri), |rest| (true, rest));
        let (media, query) = uri.split_once('?').unwrap_or((uri, ""));
        let udp = match media {
            "aeron:udp" => true,
            "aeron:ipc" if !spy => false,
            _ => return refuse("it must begin with aeron:ipc, aeron:udp or aeron-spy:aeron:udp"),
        };
        let mut channel = Self { spy, udp, parameters: Vec::new() };
        for parameter in query.split('|').map(str::trim).filter(|parameter| !parameter.is_empty()) {
            match parameter.split_once('=').map(|(key, value)| (key.trim(), value.trim())) {
                Some((key, _)) if channel.get(key).is_some() => return refuse(&format!("it gives {key} twice")),
                Some((key, value)) if !key.is_empty() && !value.is_empty() => {
                    channel.parameters.push((key.to_owned(), value.to_owned()));
                }
                _ => return refuse(&format!("the parameter {parameter:?} is not KEY=VALUE")),
            }
        }
        if udp
            && needs_address
            && ["endpoint", "control", "control-mode", "tags"].iter().all(|key| channel.get(key).is_none())
        {
            return refuse("a UDP channel needs endpoint=, control= or control-mode=manual");
        }
        if channel.get("session-id").is_some_and(|id| !id.starts_with("tag:")) && channel.session_id().is_none() {
            return refuse("session-id must be a signed 32-bit number");
        }
        Ok(channel)
    }
}

impl TryFrom<String> for Channel {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Channel> for String {
    fn from(channel: Channel) -> Self {
        channel.to_string()
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (spy, media) = (if self.spy { "aeron-spy:" } else { "" }, if self.udp { "udp" } else { "ipc" });
        write!(formatter, "{spy}aeron:{media}")?;
        for (index, (key, value)) in self.parameters.iter().enumerate() {
            write!(formatter, "{}{key}={value}", if index == 0 { '?' } else { '|' })?;
        }
        Ok(())
    }
}

/// Whether two `HOST:PORT` texts name one address. No name is looked up, since the answer would depend on the host
/// and the day, but `localhost` is 127.0.0.1 to every driver.
fn same_address(one: &str, other: &str) -> bool {
    let parse = |address: &str| match address.rsplit_once(':')? {
        (host, port) if host.eq_ignore_ascii_case("localhost") => format!("127.0.0.1:{port}").parse().ok(),
        _ => address.parse::<SocketAddr>().ok(),
    };
    one.eq_ignore_ascii_case(other) || parse(one).is_some_and(|one| parse(other) == Some(one))
}
