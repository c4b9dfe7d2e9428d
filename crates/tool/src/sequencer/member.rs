//! Which member this is, and where all of them are.

use crate::failure::{Exit, Result};
use aconn_base::config::{Members, SequencerPort};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::ids::MemberId;
use std::io::ErrorKind;
use std::net::{SocketAddr, ToSocketAddrs, UdpSocket};
use std::time::Duration;

/// In the order in which Aeron lists a member's endpoints.
pub const PORTS: [SequencerPort; 5] = [
    SequencerPort::Ingress,
    SequencerPort::Consensus,
    SequencerPort::Log,
    SequencerPort::CatchUp,
    SequencerPort::Archive,
];

/// How long a member that has been killed may take to let go of its ports.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

pub struct Member {
    pub id: MemberId,
    pub all: Members,
}

impl Member {
    pub fn new(id: Option<MemberId>, all: &Members) -> Result<Self> {
        let refuse = |cause: &str| Exit::Usage.because(format_args!("--members: {cause}"));
        all.check_sequencer_ports().map_err(|cause| refuse(&cause))?;
        let member = Self { id: id.unwrap_or(MemberId(0)), all: all.clone() };
        match member.ids().count() {
            1 | 3 => {}
            2 => return Err(refuse("two members would stop when either did. Give one, or three")),
            _ => {
                return Err(refuse(
                    "give one member or three. With more, Aeron 1.49 can show a reader what is later rolled back",
                ));
            }
        }
        if let Some(missing) = member.ids().find(|&id| all.endpoint_of(id).is_none()) {
            return Err(refuse(&format!("there is no member {missing}. The ids count from 0")));
        }
        if let Some(host) = member.ids().map(|id| member.host(id)).find(|host| ["0.0.0.0", "[::]"].contains(host)) {
            return Err(refuse(&format!("{host} names no host. Give the address at which clients reach each member")));
        }
        if id.is_none() && !member.is_alone() {
            return Err(Exit::Usage.because("say which of the members this is, with --member"));
        }
        if all.endpoint_of(member.id).is_none() {
            return Err(Exit::Usage.because(format_args!("--member {} is not in --members {all}", member.id)));
        }
        Ok(member)
    }

    /// In rising order.
    pub fn ids(&self) -> impl Iterator<Item = MemberId> + use<> {
        (0..self.all.iter().count() as i32).map(MemberId)
    }

    pub fn is_alone(&self) -> bool {
        self.ids().count() == 1
    }

    pub fn endpoint(&self, id: MemberId, port: SequencerPort) -> String {
        self.all.at(port).endpoint_of(id).unwrap_or_default().to_owned()
    }

    pub fn host(&self, id: MemberId) -> &str {
        self.all.endpoint_of(id).and_then(|endpoint| endpoint.rsplit_once(':')).map_or("", |(host, _)| host)
    }

    /// The members as one text, which is the same however `--members` was written.
    pub fn all_in_order(&self) -> String {
        let entries = self.ids().map(|id| format!("{id}={}", self.endpoint(id, SequencerPort::Ingress)));
        Vec::from_iter(entries).join(",").to_ascii_lowercase()
    }

    /// Aeron binds some of the ports only after an election, and would fail each election for ever.
    pub fn check_ports(&self) -> Result<()> {
        let mut backoff = Backoff::sleeping_until(Deadline::after(EXIT_PATIENCE));
        for endpoint in PORTS.map(|port| self.endpoint(self.id, port)) {
            let refuse = |exit: Exit, cause: &str| {
                exit.because(format_args!("member {} cannot listen on {endpoint}: {cause}", self.id))
            };
            // Of a name's addresses, Aeron prefers one of IPv4.
            let address = endpoint.to_socket_addrs().map(|addresses| addresses.min_by_key(SocketAddr::is_ipv6));
            let address = address.map_err(|error| refuse(Exit::Unreachable, &error.to_string()))?;
            while let Err(error) = UdpSocket::bind(address.as_slice()) {
                return Err(match error.kind() {
                    ErrorKind::AddrInUse if backoff.pause() => continue,
                    ErrorKind::AddrInUse => refuse(Exit::Unreachable, "that port is in use. Each member takes five"),
                    ErrorKind::AddrNotAvailable => {
                        refuse(Exit::Unreachable, "that is no address of this machine. Check --member and --members")
                    }
                    _ => refuse(Exit::Unreachable, &error.to_string()),
                });
            }
        }
        Ok(())
    }
}
