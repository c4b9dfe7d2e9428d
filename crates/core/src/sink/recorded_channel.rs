//! The channels on which a recording sink publishes and its Archive subscribes.

use aconn_base::config::{Channel, invalid};
use aconn_base::error::Result;
use aconn_base::ids::SessionId;
use aconn_protocol::archive::ValueMark;

/// The channel to publish on, so that the Archive can record it. `is_local` if that shares the sink's driver.
pub(super) fn recordable(channel: &Channel, is_local: bool) -> Result<Channel> {
    match (is_local, channel.is_ipc()) {
        (true, true) => Ok(channel.clone()),
        // The Archive spies on a UDP publication, which has no subscriber unless spies count as one.
        (true, false) if channel.can_be_named() => Ok(channel.with("ssc", true)),
        (true, false) => Err(invalid(format_args!(
            "the Archive cannot find {channel} to record it, since it has no fixed address. Add control=HOST:PORT \
             with a port other than 0, or tags=NUMBER"
        ))),
        (false, false) if can_be_joined(channel) => Ok(channel.clone()),
        (false, _) => Err(invalid(format_args!(
            "the Archive is on another media driver, so it cannot record {channel}. Use a multicast endpoint, or \
             control=HOST:PORT|control-mode=dynamic with a port other than 0, or run the Archive on this driver"
        ))),
    }
}

/// Whether a receiver on another driver can ask for the stream.
fn can_be_joined(channel: &Channel) -> bool {
    let has_control = channel.get("control").is_some() && !channel.has_any_port("control");
    channel.is_multicast()
        || (has_control && !channel.has_control_mode("manual") && !channel.has_control_mode("response"))
}

/// The channel on which the Archive finds one session of `channel`, and which it keeps in its catalogue.
pub(super) fn recorded_channel(channel: &Channel, session_id: SessionId, is_local: bool, values: ValueMark) -> Channel {
    let mut recorded = channel.keeping(|key, value| match key {
        "endpoint" | "control" | "control-mode" | "alias" => true,
        // Pinned terms tell a reader where the publication began, and that a later publication may have the same ids.
        "init-term-id" | "term-id" | "term-offset" => true,
        "tags" => is_local,
        // One host's address means nothing on another, but a subnet does.
        "interface" => is_local || value.contains('/'),
        // The Archive's status messages have as far to go as the data.
        "ttl" => !is_local,
        _ => false,
    });
    if let Some(tag) = group_tag(channel).filter(|_| !is_local) {
        recorded = recorded.with("gtag", tag);
    }
    // The Archive's driver may untether by default. `reliable` is not set here, since the Archive would drop it.
    values.added_to(&recorded.with("tether", true).with("session-id", session_id))
}

/// The tag of the receivers that `fc=tagged,g:TAG/SIZE` waits for.
fn group_tag(channel: &Channel) -> Option<&str> {
    let group = channel.get("fc")?.strip_prefix("tagged,")?.split(',').find_map(|option| option.strip_prefix("g:"))?;
    group.split('/').next().filter(|tag| !tag.is_empty())
}

/// Text that every recording of `channel` has in its own channel. Session ids can repeat from one channel to another.
pub(super) fn route(channel: &Channel) -> &str {
    let media = if channel.is_ipc() { "aeron:ipc" } else { "aeron:udp" };
    channel.get("control").or(channel.get("endpoint")).unwrap_or(media)
}
