//! What each kind of sink says when its host should try again. The texts are made at create, so that a refusal allocates nothing.

use aconn_base::config::SinkConfig;
use aconn_base::error::Status;

pub(super) type RetryTexts = Vec<(Status, String)>;

pub(super) fn for_sink(config: &SinkConfig) -> RetryTexts {
    let (who_is_behind, what_is_awaited) = if config.sequencer.is_some() {
        (
            "the sequencer has yet to acknowledge earlier messages. It is busy, is electing a leader, or lacks a majority",
            "the sequencer has not committed them yet. Do not send them again",
        )
    } else if config.record {
        (
            "the Archive or a subscriber is behind. `aconn stat` shows each source's lag",
            "the Archive has not recorded them yet",
        )
    } else if config.channel.is_ipc() {
        (
            "a subscriber is behind. `aconn stat` shows each source's lag",
            "a subscriber has not read them yet. A source's last batch counts as read only at its next poll",
        )
    } else {
        (
            "a subscriber or the network is behind. `aconn stat` on the subscriber's driver shows its lag",
            "they have not been sent yet, since a subscriber or the network is behind",
        )
    };
    texts(&how_to_connect(config), who_is_behind, what_is_awaited)
}

pub(super) fn for_ingress() -> RetryTexts {
    texts(
        "the cluster's leader is not listening, as during an election",
        "the cluster's leader or the network is behind",
        "the cluster's leader has not taken them yet",
    )
}

fn texts(how_to_connect: &str, who_is_behind: &str, what_is_awaited: &str) -> RetryTexts {
    let (not_connected, timed_out) = (Status::NotConnected.meaning(), Status::TimedOut.meaning());
    vec![
        (Status::NotConnected, format!("{not_connected}: {how_to_connect}")),
        (Status::BackPressured, format!("back-pressured: {who_is_behind}")),
        (Status::TimedOut, format!("{timed_out} with messages still on their way: {what_is_awaited}")),
    ]
}

fn how_to_connect(config: &SinkConfig) -> String {
    let subscribers = match config.channel.get("fc") {
        Some(flow_control) if flow_control.starts_with("tagged") => {
            format!("with fc={flow_control}, only subscribers whose channel has that group tag count: give them gtag=")
        }
        Some(flow_control) if flow_control.contains('/') => {
            format!(
                "with fc={flow_control}, the whole group must join: start that many on the same channel and streamId"
            )
        }
        _ => "start one on the same channel and streamId".to_owned(),
    };
    let connection = config.connection();
    let driver = if !config.channel.is_ipc() {
        "If one is running, its driver's errors (aconn stat) say whether it turned this sender away"
    } else if connection.embedded.is_some() && connection.directory.is_none() {
        "This sink's embedded driver is private to its process. To reach another process, give both one \
         aeronDirectoryName, and launch the driver in only one"
    } else {
        "It must use the same driver, which aeronDirectoryName chooses"
    };
    format!("{subscribers}. {driver}")
}
