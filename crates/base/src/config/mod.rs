//! The JSON configuration of sources, sinks and Cluster sessions.

mod archive;
mod channel;
mod cluster;
mod cluster_log;
mod connection;
mod driver;
mod embedded_archive;
mod moment;
mod range;
mod routes;
mod sequencer;
mod sink;
mod source;
mod values;

pub use archive::{ArchiveConfig, MAX_ARCHIVES};
pub use channel::Channel;
pub use cluster::{ClusterConfig, Members};
pub use cluster_log::{ClusterLogConfig, MAX_STREAM_IDS};
pub use connection::Connection;
pub use driver::{DriverConfig, IdleStrategy, Profile, ThreadingMode};
pub use moment::Moment;
pub use range::Selection;
pub use sequencer::SequencerPort;
pub use sink::SinkConfig;
pub use source::{Deliver, Mode, Order, Publishers, Recordings, SourceConfig};
pub use values::{Bounded, Secret};

use crate::error::{Error, Result, Status};
use serde::de::DeserializeOwned;

/// The longest configuration accepted.
pub const MAX_CONFIG_BYTES: usize = 64 * 1024;

pub fn invalid(message: impl std::fmt::Display) -> Error {
    Status::InvalidConfig.because(format!("invalid configuration: {message}"))
}

/// Drops the line and column from an error in JSON that a program made, and the user never saw.
pub fn without_place(error: Error) -> Error {
    match error.message.rsplit_once(" at line 1 column ") {
        Some((cause, column)) if column.parse::<u32>().is_ok() => error.status.because(cause),
        _ => error,
    }
}

fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    if json.len() > MAX_CONFIG_BYTES {
        return Err(invalid("it is longer than the limit of 64 KiB"));
    }
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    // serde would also take an array, as the keys' values in order.
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(invalid(r#"it must be one JSON object, such as {"channel": "aeron:ipc", "streamId": 1001}"#));
    }
    let malformed = |error: &serde_json::Error| invalid(format_args!("malformed JSON: {error}"));
    let is_of_archives = |path: &str| path.starts_with("archives") && !path.contains('.');
    let mut reader = serde_json::Deserializer::from_slice(json);
    let config = serde_path_to_error::deserialize(&mut reader).map_err(|error| match error.inner() {
        cause if !cause.is_data() => malformed(cause),
        // serde's own error would quote the text that was given in the place of the object, which could be credentials.
        cause if error.path().to_string() == "archive" && cause.to_string().starts_with("invalid type") => {
            invalid(r#"archive: expected an object, such as {"timeoutMillis": 15000}"#)
        }
        cause if is_of_archives(&error.path().to_string()) && cause.to_string().starts_with("invalid type") => {
            invalid(r#"archives: expected a list of objects, such as [{"controlRequestChannel": "aeron:ipc"}]"#)
        }
        _ => invalid(error.to_string().replacen("unknown field", "unknown key", 1)),
    })?;
    reader.end().map_err(|error| malformed(&error))?;
    Ok(config)
}

#[cfg(test)]
mod tests;
