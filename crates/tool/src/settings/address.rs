//! An Archive as a flag names it.

use serde_json::{Value, json};
use std::net::{IpAddr, ToSocketAddrs, UdpSocket};

pub const FORMS: &str = "HOST:PORT, the channel on which it takes requests, or an `archive` object in JSON";

/// The `archive` object for one of `FORMS`. Anything else stays text, which is refused later without being quoted.
pub fn archive_at(text: &str) -> Value {
    let text = text.trim();
    if text.starts_with('{') {
        return serde_json::from_str(text).unwrap_or_else(|_| text.into());
    }
    let requests = if text.starts_with("aeron:") { text.to_owned() } else { format!("aeron:udp?endpoint={text}") };
    let endpoint = requests.split(['?', '|']).find_map(|parameter| parameter.strip_prefix("endpoint="));
    let answers = endpoint.and_then(address_towards).map(|address| match address {
        IpAddr::V4(address) => format!("aeron:udp?endpoint={address}:0"),
        IpAddr::V6(address) => format!("aeron:udp?endpoint=[{address}]:0"),
    });
    match (endpoint, answers) {
        (Some(_), None) => text.into(),
        (_, answers) => json!({"controlRequestChannel": requests, "controlResponseChannel": answers}),
    }
}

/// The address of this host that the kernel would send to `endpoint` from. Nothing is sent.
fn address_towards(endpoint: &str) -> Option<IpAddr> {
    let remote = endpoint.to_socket_addrs().ok()?.min_by_key(|address| address.is_ipv6())?;
    let socket = UdpSocket::bind(if remote.is_ipv6() { "[::]:0" } else { "0.0.0.0:0" }).ok()?;
    socket.connect(remote).ok()?;
    Some(socket.local_addr().ok()?.ip())
}
