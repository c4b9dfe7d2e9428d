//! Refuses channels that could never carry any data.

use crate::config::{Channel, invalid};
use crate::error::Result;

fn refuse(channel: &Channel, cause: &str) -> Result<()> {
    Err(invalid(format_args!("channel {channel} {cause}")))
}

fn has(channel: &Channel, key: &str) -> bool {
    channel.get(key).is_some()
}

/// Whether a manual channel can never have a destination. Another handle or program could add one to a channel that it
/// can name.
fn has_no_destination(channel: &Channel, destinations: &[Channel]) -> bool {
    !channel.is_ipc() && channel.has_control_mode("manual") && destinations.is_empty() && !channel.can_be_named()
}

/// Checks the channel of a source that has only the live stream.
pub(crate) fn check_source(channel: &Channel, destinations: &[Channel]) -> Result<()> {
    if channel.is_ipc() {
        return Ok(());
    }
    if channel.is_spy() && !channel.can_be_named() {
        return refuse(channel, "matches no publication. Give it and the sink the same tags=NUMBER, or a fixed port");
    }
    if !channel.is_spy() && channel.has_control_mode("response") {
        let cause = "answers requests, which a source does not send. To receive through NAT, use control-mode=dynamic";
        return refuse(channel, cause);
    }
    if has_no_destination(channel, destinations) {
        return refuse(channel, r#"receives nothing without destinations, such as ["aeron:udp?endpoint=HOST:PORT"]"#);
    }
    let families = ["endpoint", "control"].map(|key| channel.address(key).map(|address| address.is_ipv6()));
    // A socket on every IPv6 address takes IPv4 too, and one with a fixed port can be sent to unasked.
    let is_dual = channel.address("endpoint").is_some_and(|address| address.is_ipv6() && address.is_unspecified());
    if matches!(families, [Some(ours), Some(theirs)] if ours != theirs)
        && channel.has_any_port("endpoint")
        && !(is_dual || channel.is_spy() || channel.has_control_mode("manual"))
    {
        return refuse(channel, "mixes IPv4 and IPv6. Give endpoint an address of the same family as control");
    }
    Ok(())
}

pub(crate) fn check_sink(channel: &Channel, destinations: &[Channel]) -> Result<()> {
    if channel.is_ipc() {
        return Ok(());
    }
    if channel.has_control_mode("response") && !has(channel, "response-correlation-id") {
        let cause = "needs the response-correlation-id of a request. To send through NAT, use control-mode=dynamic";
        return refuse(channel, cause);
    }
    if has_no_destination(channel, destinations) {
        return refuse(channel, r#"sends nothing without destinations, such as ["aeron:udp?endpoint=HOST:PORT"]"#);
    }
    // One destination that works is enough.
    if destinations.is_empty() {
        return Ok(());
    }
    if !destinations.iter().any(|destination| !destination.is_ipc() && has(destination, "endpoint")) {
        return refuse(channel, "has nowhere to send: write its destinations as aeron:udp?endpoint=HOST:PORT");
    }
    let is_ipv6 = |destination: &Channel| destination.address("endpoint").is_some_and(|address| address.is_ipv6());
    let may_be_ipv6 = ["control", "endpoint", "interface", "tags"].iter().any(|key| has(channel, key));
    let is_ipv4 = !may_be_ipv6 || channel.address("control").is_some_and(|address| address.is_ipv4());
    if is_ipv4 && destinations.iter().all(is_ipv6) {
        return refuse(channel, "sends over IPv4, but its destinations are IPv6. Give it control=[ADDRESS]:PORT");
    }
    Ok(())
}

pub(crate) fn check_replay(channel: &Channel) -> Result<()> {
    if channel.is_spy() {
        return Err(invalid("replayChannel cannot be a spy"));
    }
    if !channel.is_ipc() && channel.has_control_mode("manual") {
        return Err(invalid(format_args!(
            "replayChannel {channel} would have no destinations. Write aeron:udp?endpoint=HOST:0, with an address of \
             this machine"
        )));
    }
    Ok(())
}
