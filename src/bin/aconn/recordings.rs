//! `aconn recordings`.

use crate::attach::Attachment;
use crate::console::{print, table};
use crate::failure::Result;
use crate::settings::{Role, Scope, Settings};
use aeron_connector::aeron::{Archive, BlockingArchive, Recording};
use serde::Serialize;

const EXAMPLES: &str = "\
With no channel or stream id, every recording is listed. Times are UTC.

Examples:
  aconn recordings
  aconn recordings --stream-id 1001 --json";

/// List the Archive's recordings
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    fn takes(key: &str) -> bool {
        let of_driver = matches!(key, "aeronDirectoryName" | "driverTimeoutMillis" | "launchEmbeddedDriver");
        of_driver || matches!(key, "channel" | "streamId" | "archive")
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    recording_id: i64,
    state: &'static str,
    channel: String,
    stream_id: i32,
    session_id: i32,
    start_position: i64,
    /// As far as it has been recorded.
    end_position: i64,
    bytes: i64,
    start_time: String,
    stop_time: Option<String>,
}

impl Row {
    fn new(archive: &BlockingArchive, mut recording: Recording) -> Result<Self> {
        let end_position = end_position(archive, &mut recording)?;
        Ok(Self {
            recording_id: recording.id,
            state: if recording.is_active() { "active" } else { "stopped" },
            stream_id: recording.stream_id,
            session_id: recording.session_id,
            start_position: recording.start_position,
            end_position,
            bytes: end_position - recording.start_position,
            start_time: utc(recording.start_time),
            stop_time: recording.stop_time.map(utc),
            channel: recording.channel,
        })
    }

    fn cells(self) -> [String; 8] {
        let [id, stream, session, bytes] =
            [self.recording_id, self.stream_id.into(), self.session_id.into(), self.bytes].map(|it| it.to_string());
        let stopped = self.stop_time.unwrap_or("-".to_owned());
        [id, self.state.to_owned(), stream, session, bytes, self.start_time, stopped, self.channel]
    }
}

/// How far it has been recorded. One that has stopped since it was listed is brought up to date.
pub fn end_position(archive: &BlockingArchive, recording: &mut Recording) -> Result<i64> {
    let position = if recording.is_active() { archive.active_position(recording.id)? } else { None };
    if recording.is_active()
        && position.is_none()
        && let Some(stopped) = archive.describe(recording.id)?
    {
        *recording = stopped;
    }
    Ok(recording.stop_position.or(position).unwrap_or(recording.start_position))
}

pub fn run(options: &Options) -> Result<()> {
    let values = options.settings.values()?;
    let connection = Role::Source.validate(&values)?;
    connection.archive.validate()?;
    Archive::check_supported()?;
    let attachment = Attachment::new(&connection)?;
    let archive = BlockingArchive::connect(&attachment.client, &connection.archive)?;
    let mut recordings = archive.list(0, values.contains_key("streamId").then_some(connection.stream_id))?;
    if values.contains_key("channel") {
        recordings.retain(|recording| recording.is_of(&connection.channel, recording.stream_id));
    }
    let rows = recordings.into_iter().map(|recording| Row::new(&archive, recording)).collect::<Result<Vec<_>>>()?;
    let headings = ["ID", "STATE", "STREAM", "SESSION", "BYTES", "STARTED", "STOPPED", "CHANNEL"];
    let text = match options.json {
        true => format!("{:#}\n", serde_json::json!(rows)),
        false => table(headings, rows.into_iter().map(Row::cells)),
    };
    print(&text).map(drop)
}

/// RFC 3339, from milliseconds since the epoch.
pub fn utc(millis: i64) -> String {
    let time = jiff::Timestamp::from_second(millis.div_euclid(1000));
    time.map_or_else(|_| millis.to_string(), |time| time.to_string())
}

#[cfg(test)]
mod tests {
    #[test]
    fn times_follow_the_calendar() {
        assert_eq!(super::utc(0), "1970-01-01T00:00:00Z");
        assert_eq!(super::utc(951_868_799_999), "2000-02-29T23:59:59Z");
        assert_eq!(super::utc(4_107_542_400_000), "2100-03-01T00:00:00Z");
    }
}
