//! The key `sequencer`: the ports of a member, and the keys that do not go with it.

use super::{Channel, Members, invalid};
use crate::error::{Result, Status};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};

/// The UDP ports of a sequencer's member, which follow its first in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SequencerPort {
    Ingress,
    Consensus,
    Log,
    CatchUp,
    Archive,
}

impl SequencerPort {
    pub const COUNT: u16 = Self::Archive as u16 + 1;
}

fn host_and_port(endpoint: &str) -> (&str, u16) {
    let parts = endpoint.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
    parts.expect("each endpoint of `Members` is HOST:PORT")
}

impl Members {
    /// Whether each of a sequencer's members has room for its ports.
    pub fn check_sequencer_ports(&self) -> Result<(), String> {
        let (count, highest) = (SequencerPort::COUNT, u16::MAX - (SequencerPort::COUNT - 1));
        for (index, (id, endpoint)) in self.iter().enumerate() {
            let (host, port) = host_and_port(endpoint);
            if port > highest {
                return Err(format!(
                    "member {id} takes {count} ports from {port} on, so its first is at most {highest}"
                ));
            }
            let overlaps = |other| {
                let (other_host, other_port) = host_and_port(other);
                other_host.eq_ignore_ascii_case(host) && other_port.abs_diff(port) < count
            };
            if let Some((other_id, _)) = self.iter().take(index).find(|&(_, other)| overlaps(other)) {
                return Err(format!(
                    "members {other_id} and {id} are on one machine, and each takes {count} ports from its first on: give \
                     them first ports that are at least {count} apart"
                ));
            }
        }
        Ok(())
    }

    /// A sequencer's members, each with that one of its ports. They must pass `check_sequencer_ports`.
    pub fn at(&self, wanted: SequencerPort) -> Self {
        let moved = self.iter().map(|(id, endpoint)| {
            let (host, first) = host_and_port(endpoint);
            (id, format!("{host}:{}", first + wanted as u16))
        });
        Self(moved.collect())
    }

    /// A channel on which the members can answer this host: any port of the address from which it reaches the first
    /// that it has a route to. Nothing is sent. It may look names up, and so is not for the conductor.
    pub fn reply_channel(&self) -> Result<Channel> {
        let source_towards = |member: SocketAddr| {
            let any: IpAddr =
                if member.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
            let socket = UdpSocket::bind((any, 0))?;
            socket.connect(member).and_then(|()| socket.local_addr())
        };
        let mut causes = Vec::new();
        for (_, endpoint) in self.iter() {
            // Of a name's addresses, Aeron's drivers prefer one of IPv4.
            let address = endpoint.to_socket_addrs().and_then(|addresses| {
                addresses.min_by_key(SocketAddr::is_ipv6).ok_or(std::io::ErrorKind::NotFound.into())
            });
            match address.and_then(source_towards) {
                Ok(source) => return Ok(Channel::udp().with("endpoint", SocketAddr::new(source.ip(), 0))),
                Err(error) => causes.push(format!("{endpoint}: {error}")),
            }
        }
        Err(Status::ClusterFailed.because(format!("this machine has no route to any member ({})", causes.join("; "))))
    }
}

/// The longest `producerId` or `replica` that a claim carries.
const MAX_NAME_BYTES: usize = 255;

/// Checks the length of `producerId` or `replica`.
pub(super) fn check_name(key: &str, name: Option<&str>) -> Result<()> {
    match name.map(str::len).filter(|length| !(1..=MAX_NAME_BYTES).contains(length)) {
        Some(length) => Err(invalid(format_args!(
            "{key} is {length} bytes long; with sequencer it must have from 1 to {MAX_NAME_BYTES}"
        ))),
        None => Ok(()),
    }
}

/// Checks the `egressChannel` on which a sequencer answers a sink.
pub(super) fn check_egress(channel: &Channel) -> Result<()> {
    if channel.is_ipc()
        || channel.is_spy()
        || channel.get("endpoint").is_none()
        || channel.get("control-mode").is_some()
    {
        return Err(invalid(format_args!(
            "egressChannel {channel} cannot be reached by a sequencer's members. Write aeron:udp?endpoint=HOST:0, with \
             an address of this machine, or leave it out"
        )));
    }
    if channel.get("reliable") == Some("false") || channel.is_untethered() {
        return Err(invalid(
            "egressChannel carries changes of leader, so it cannot have reliable=false or tether=false",
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::SinkConfig;

    #[test]
    fn the_other_ports_follow_a_members_first() {
        let members: Members = "0=a:9000, 2=[::1]:65531".parse().unwrap();
        assert_eq!(members.check_sequencer_ports(), Ok(()));
        assert_eq!(members.at(SequencerPort::Consensus).to_string(), "0=a:9001,2=[::1]:65532");
        assert_eq!(members.at(SequencerPort::Archive).to_string(), "0=a:9004,2=[::1]:65535");
    }

    #[test]
    fn a_host_is_answered_on_the_address_from_which_it_reaches_a_member() {
        let members: Members = "0=127.0.0.1:9000".parse().unwrap();
        assert_eq!(members.reply_channel().unwrap().to_string(), "aeron:udp?endpoint=127.0.0.1:0");
    }

    #[test]
    fn an_offer_outlasts_an_election_unless_the_host_says_otherwise() {
        let timeout = |json: &str| SinkConfig::from_json(json).unwrap().offer_timeout_nanos.0;
        assert_eq!(timeout(r#"{"sequencer": "0=a:9000"}"#), 10_000_000_000);
        assert_eq!(timeout(r#"{"sequencer": "0=a:9000", "offerTimeoutNanos": 2000000000}"#), 2_000_000_000);
        assert_eq!(timeout(r#"{"sequencer": null}"#), 2_000_000_000);
    }

    #[test]
    fn a_sink_is_refused_with_each_key_that_a_sequencer_would_ignore() {
        let with = |keys: &str| SinkConfig::from_json(format!(r#"{{"sequencer": "0=a:9000", {keys}}}"#));
        let long = "x".repeat(256);
        for (keys, cause) in [
            (r#""channel": "aeron:udp?endpoint=a:1""#, "in place of channel"),
            (r#""record": true"#, "in place of record"),
            (r#""archive": {}"#, "in place of archive"),
            (r#""archives": [{}]"#, "in place of archives"),
            (r#""minArchives": 2"#, "in place of minArchives"),
            (r#""failoverMillis": 2"#, "in place of failoverMillis"),
            (r#""launchEmbeddedArchive": true"#, "launchEmbeddedArchive"),
            (r#""archiveDirectoryName": "here""#, "archiveDirectoryName"),
            (r#""destinations": ["aeron:udp?endpoint=a:1"]"#, "destinations"),
            (r#""stampTime": true"#, "the sequencer's time"),
            (r#""exclusivePublication": false"#, "a session of its own"),
            (r#""replica": "a""#, "needs producerId"),
            (r#""producerId": """#, "from 1 to 255"),
            (&format!(r#""producerId": "{long}""#), "from 1 to 255"),
            (r#""producerId": "p", "replica": """#, "from 1 to 255"),
            (r#""egressChannel": "aeron:ipc""#, "cannot be reached"),
            (r#""egressChannel": "aeron:udp?endpoint=a:0|tether=false""#, "tether=false"),
        ] {
            let error = with(keys).expect_err(keys);
            assert!(error.message.contains(cause), "{keys}: {error}");
        }
        let config = with(r#""producerId": "p", "replica": "a", "egressChannel": "aeron:udp?endpoint=b:0""#).unwrap();
        assert_eq!(config.connection().name, "sequencer 0=a:9000 stream 10");
        for (json, cause) in [
            (r#"{"sequencer": "0=a:65532"}"#, "at most 65531"),
            (r#"{"sequencer": "0=a:9000,1=b:9000,2=A:9004"}"#, "members 0 and 2"),
            (r#"{"replica": "a", "producerId": "p"}"#, "without sequencer"),
            (r#"{"egressChannel": "aeron:udp?endpoint=b:0"}"#, "without sequencer"),
        ] {
            let error = SinkConfig::from_json(json).expect_err(json);
            assert!(error.message.contains(cause), "{json}: {error}");
        }
    }
}
