//! What a script's setup means.

use crate::framework::{Millis, Setup};
use crate::site::{MAIN, REMOTE, archive_config};
use aconn_base::config::Mode;
use aconn_base::ids::{SessionId, StreamId};
use serde_json::{Value, json};
use std::ops::Range;

pub const STREAM_ID: StreamId = StreamId(1);
pub const MAX_CONSUMERS: usize = 2;
/// That of `publisher-0`, with `pinned-session`.
pub const PINNED_SESSION_ID: SessionId = SessionId(77);

#[rustfmt::skip]
pub const SETTINGS: &[&str] = &[
    // The site's. `archives` record the stream, and a `standby` after them gets only copies.
    "archives", "standby", "hidden-driver", "skew", "one-replay",
    // The publishers'. They offer `messages` in all, in one burst in about `pause` steps.
    "publishers", "messages", "pause", "min-archives", "shared", "pinned-session", "pinned-term", "producer",
    // Those of `consumer-0` and `consumer-1`, which exist if they have a mode.
    "mode", "starts", "remote", "only", "token", "many", "skip-missing", "recorded", "await", "latest", "first-recording",
    "picks-session", "from", "until", "filters", "no-reconnect", "copy-payloads",
];

pub fn archive_count(setup: &Setup) -> usize {
    setup.number("archives", 1) as usize + usize::from(setup.flag("standby"))
}

pub fn channel(setup: &Setup) -> &'static str {
    let has_remote = (0..MAX_CONSUMERS).any(|index| setup.flag(&format!("consumer-{index}.remote")));
    if has_remote { "aeron:udp?control=127.0.0.1:9000|control-mode=dynamic" } else { "aeron:ipc" }
}

pub fn with_parameter(channel: &str, parameter: &str) -> String {
    format!("{channel}{}{parameter}", if channel.contains('?') { '|' } else { '?' })
}

/// The keys that a sink and a source have in common.
pub fn handle_config(name: &str, channel: &str, host: &str, archives: &[usize]) -> Value {
    let mut config = json!({"name": name, "channel": channel, "streamId": STREAM_ID.0, "aeronDirectoryName": "memory"});
    match archives {
        [] => {}
        [only] => config["archive"] = archive_config(*only, host, name),
        _ => config["archives"] = archives.iter().map(|&index| archive_config(index, host, name)).collect(),
    }
    config
}

/// How one consumer sets up its source.
#[derive(Clone)]
pub struct Options {
    pub name: String,
    pub host: &'static str,
    pub mode: Mode,
    pub starts_at: Millis,
    channel: String,
    /// Indexes in `Site::archives`.
    pub archives: Vec<usize>,
    pub has_token: bool,
    pub is_many: bool,
    pub skips_missing: bool,
    pub delivers_recorded: bool,
    pub awaits_recording: bool,
    pub is_latest: bool,
    /// With no checkpoint, it names recording 0.
    pub names_first_recording: bool,
    pub session_id: Option<SessionId>,
    from: Option<i64>,
    until: Option<i64>,
    /// It does not promise that the values rise.
    filters: bool,
    pub reconnects: bool,
    copies_payloads: bool,
}

impl Options {
    /// A setting that the others rule out is ignored, so that shrinking can remove any of them.
    pub fn of(setup: &Setup, index: usize) -> Option<Self> {
        let name = format!("consumer-{index}");
        let flag = |key: &str| setup.flag(&format!("{name}.{key}"));
        let number = |key: &str| flag(key).then(|| setup.number(&format!("{name}.{key}"), 0));
        let mode: Mode = serde_json::from_value(json!(setup.text(&format!("{name}.mode"))?)).unwrap();
        let archives = match number("only") {
            _ if mode == Mode::Live => Vec::new(),
            Some(only) => vec![only as usize % archive_count(setup)],
            None => (0..archive_count(setup)).collect(),
        };
        let (has_token, from) = (flag("token") || flag("many") || archives.len() > 1, number("from"));
        let names_first_recording = flag("first-recording") && !has_token;
        let session_id = (flag("picks-session") && setup.flag("pinned-session")).then_some(PINNED_SESSION_ID);
        let picked = session_id.map(|id| with_parameter(channel(setup), &format!("session-id={id}")));
        Some(Self {
            host: if flag("remote") { REMOTE } else { MAIN },
            mode,
            starts_at: number("starts").unwrap_or(0),
            channel: picked.unwrap_or_else(|| channel(setup).to_owned()),
            archives,
            has_token,
            is_many: flag("many"),
            skips_missing: flag("skip-missing"),
            delivers_recorded: flag("recorded") || mode == Mode::Archive,
            awaits_recording: flag("await") && mode == Mode::CatchUp,
            is_latest: flag("latest") && from.is_none() && !flag("until") && !names_first_recording,
            names_first_recording,
            session_id,
            from,
            until: number("until").filter(|_| mode == Mode::Archive).map(|until| until.max(from.unwrap_or(0))),
            filters: flag("filters"),
            reconnects: !flag("no-reconnect"),
            copies_payloads: flag("copy-payloads"),
            name,
        })
    }

    pub fn has_range(&self) -> bool {
        self.from.or(self.until).is_some()
    }

    /// The values to deliver.
    pub fn range(&self) -> Range<i64> {
        self.from.unwrap_or(i64::MIN)..self.until.unwrap_or(i64::MAX)
    }

    /// All but the checkpoint.
    pub fn config(&self) -> Value {
        let mut config = handle_config(&self.name, &self.channel, self.host, &self.archives);
        (config["binaryMode"], config["copyPayloads"]) = (json!(true), json!(self.copies_payloads));
        config["reconnect"] = json!(self.reconnects);
        if self.mode == Mode::Live {
            return config;
        }
        config["mode"] = json!(if self.mode == Mode::Archive { "ARCHIVE" } else { "CATCH_UP" });
        config["recordings"] = json!(if self.is_latest { "LATEST" } else { "ALL" });
        config["publishers"] = json!(if self.is_many { "MANY" } else { "ONE" });
        config["deliver"] = json!(if self.delivers_recorded { "RECORDED" } else { "RECEIVED" });
        (config["skipMissing"], config["awaitRecording"]) = (json!(self.skips_missing), json!(self.awaits_recording));
        (config["from"], config["until"]) = (json!(self.from), json!(self.until));
        config["valuesRise"] = json!(self.has_range() && !self.filters);
        config
    }
}
