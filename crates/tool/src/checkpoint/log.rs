//! `aconn checkpoint` for a source that reads a Cluster's log.

use super::file::{self, SavedLog, Stored, refuse};
use crate::console::print;
use crate::failure::{Exit, Failure, Result};
use crate::recordings::utc;
use crate::settings::{Object, parse};
use aconn_base::config::{Mode, SourceConfig};
use aconn_base::error::{Error, Status};
use aconn_base::ids::{EpochMillis, Position};
use aconn_base::report::printable;
use aconn_core::source::Source;
use std::path::Path;
use std::time::Duration;

/// How long the log is read for a first event, which shows that nothing is missing before it.
const TRIAL: Duration = Duration::from_secs(2);

/// The keys that say how to reach the members.
pub const KEYS: [&str; 7] = [
    "sequencer",
    "clusterLog",
    "egressChannel",
    "replayChannel",
    "consensusStreamId",
    "clusterCredentials",
    "clusterChallengeResponse",
];

/// The position from which the source of a checkpoint file still needs the log. See `LogToken::needs_from`.
pub fn needs_from(path: &Path) -> Result<Position> {
    match file::load_any_existing(path)? {
        Stored::Log(saved) => Ok(saved.token.needs_from()),
        Stored::Stream(_) => Err(refuse(path, file::NOT_OF_A_LOG)),
    }
}

/// Resumes a source from the token, and gives how many bytes it has to read.
fn measure(path: &Path, saved: &SavedLog, values: &Object) -> Result<u64> {
    let mut values = values.clone();
    if !saved.token.stream_ids.is_empty() {
        values.insert("streamIds".to_owned(), saved.token.stream_ids.iter().map(|id| id.0).collect());
    }
    let mut config = parse(&values, SourceConfig::from_json)?;
    (config.mode, config.checkpoint) = (Some(Mode::Archive), Some(saved.token.to_string()));
    (config.binary_mode, config.name) = (true, Some("aconn checkpoint".to_owned()));
    let explain = |error: Error| match Failure::from(error) {
        failure if failure.exit == Exit::Checkpoint => refuse(path, failure.message),
        failure => failure,
    };
    let mut source = Source::create(config).map_err(explain)?;
    let behind = source.metrics().lag_bytes;
    match source.wait(TRIAL) {
        Err(status) if status != Status::TimedOut => Err(explain(status.because(source.report().last_error()))),
        _ => Ok(behind),
    }
}

/// `values` are the keys that the command was given.
pub fn show(path: &Path, saved: &SavedLog, mut values: Object, is_json: bool) -> Result<()> {
    let (key, place) = (saved.key(), &saved.token.place);
    if let Some(members) = &saved.members {
        values.entry(key).or_insert(members.to_string().into());
    }
    let members = values.get(key).and_then(|members| members.as_str()).map(str::to_owned);
    let flag = if saved.token.stream_ids.is_empty() { "--cluster-log" } else { "--sequencer" };
    let behind = match members {
        Some(_) => measure(path, saved, &values),
        None => {
            Err(Exit::Unreachable.because(format_args!("to see how far behind it is, give the members with {flag}")))
        }
    };
    let (time, stream_ids) = (place.anchor.map(|it| utc(EpochMillis(it.time.0 / 1_000_000))), &saved.token.stream_ids);
    let text = if is_json {
        let report = serde_json::json!({
            key: members, "streamIds": stream_ids, "position": place.position, "time": time,
            "behindBytes": behind.as_ref().ok(),
        });
        format!("{report:#}\n")
    } else {
        let mut text = printable(&members.map_or(key.to_owned(), |members| format!("{key} {members}")));
        let streams = Vec::from_iter(stream_ids.iter().map(ToString::to_string));
        text.extend((!streams.is_empty()).then(|| format!(" stream {}", streams.join(","))));
        text.extend(behind.as_ref().ok().map(|bytes| format!(", {bytes} bytes behind")));
        text += &format!("\nread to position {}", place.position);
        text.extend(time.map(|time| format!(", of {time}")));
        text + "\n"
    };
    print(&text).and(behind).map(drop)
}
