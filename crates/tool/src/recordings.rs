//! `aconn recordings`.

use crate::archives::{Archives, list};
use crate::attach::Attachment;
use crate::console::{print, table};
use crate::failure::Result;
use crate::settings::{Scope, Settings};
use crate::streams::{Span, Streams, spans};
use aconn_archives::{Listed, is_tombstone};
use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId, StreamId};
use aconn_protocol::Archive;
use serde::Serialize;

const EXAMPLES: &str = "\
With no channel or stream id, every recording is listed, and then every stream. Times are UTC. With several Archives, an id follows
its Archive's index.

Examples:
  aconn recordings
  aconn recordings --stream-id 1001 --json";

/// List the Archive's recordings
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_args(Archives::describe_flag))]
pub struct Options {
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
    /// Show only the streams, each with the span of its messages' times
    #[arg(long)]
    streams: bool,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    fn takes(key: &str) -> bool {
        Archives::takes(key)
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    /// Only with several.
    #[serde(skip_serializing_if = "Option::is_none")]
    archive: Option<usize>,
    recording_id: RecordingId,
    state: &'static str,
    channel: String,
    stream_id: StreamId,
    session_id: SessionId,
    start_position: Position,
    /// As far as it has been recorded.
    end_position: Position,
    bytes: i64,
    start_time: String,
    stop_time: Option<String>,
    #[serde(flatten)]
    span: Option<Span>,
}

impl Row {
    fn new(archive: Option<usize>, Listed { recording, end: end_position }: Listed, span: Option<Span>) -> Self {
        Self {
            archive,
            span,
            recording_id: recording.id,
            state: if recording.is_active() { "active" } else { "stopped" },
            stream_id: recording.stream_id,
            session_id: recording.session_id,
            start_position: recording.start_position,
            end_position,
            bytes: end_position - recording.start_position,
            start_time: utc(recording.start_time),
            stop_time: recording.stop_time.map(utc),
            channel: without_trace(&recording.channel),
        }
    }

    fn cells(self) -> [String; 8] {
        let [id, stream, session, bytes] =
            [self.recording_id.0, self.stream_id.0.into(), self.session_id.0.into(), self.bytes]
                .map(|it| it.to_string());
        let stopped = self.stop_time.unwrap_or("-".to_owned());
        let id = self.archive.map_or_else(|| id.clone(), |index| format!("{index}:{id}"));
        [id, self.state.to_owned(), stream, session, bytes, self.start_time, stopped, self.channel]
    }
}

/// A recording whose removal was put off can hold the trace of others, which means nothing to a person.
fn without_trace(channel: &str) -> String {
    let Some((start, trace)) = channel.split_once("aconn-removed=") else { return channel.to_owned() };
    match trace.split_once('|') {
        Some((_, rest)) => format!("{start}{rest}"),
        None => start.trim_end_matches(['?', '|']).to_owned(),
    }
}

pub fn run(options: &Options) -> Result<()> {
    let archives = Archives::new(options.settings.values()?, [])?;
    Archive::check_supported()?;
    let attachment = Attachment::new(&archives.connection)?;
    let (mut rows, mut streams) = (Vec::new(), Streams::default());
    for index in 0..archives.configs.len() {
        let archive = archives.connect(&attachment, index)?;
        let mut listing = list(&archive, archives.stream_id())?;
        listing.retain(|listed| archives.is_chosen(listed) && !is_tombstone(&listed.recording));
        let shown_index = (archives.configs.len() > 1).then_some(index);
        let spans = spans(&archive, &listing, options.streams);
        for (listed, span) in listing.into_iter().zip(spans) {
            streams.add_recording(&listed, span);
            rows.push(Row::new(shown_index, listed, span));
        }
    }
    let headings = ["ID", "STATE", "STREAM", "SESSION", "BYTES", "STARTED", "STOPPED", "CHANNEL"];
    let text = match (options.streams, options.json) {
        (true, true) => streams.json(),
        (true, false) => streams.table(),
        (false, true) => format!("{:#}\n", serde_json::json!(rows)),
        _ if archives.stream_id().is_some() || rows.is_empty() => table(headings, rows.into_iter().map(Row::cells)),
        _ => table(headings, rows.into_iter().map(Row::cells)) + "\n" + &streams.table(),
    };
    print(&text).map(drop)
}

/// As RFC 3339 has it, to the second.
pub fn utc(EpochMillis(millis): EpochMillis) -> String {
    let time = jiff::Timestamp::from_second(millis.div_euclid(1000));
    time.map_or_else(|_| millis.to_string(), |time| time.to_string())
}

#[cfg(test)]
mod tests {
    use aconn_base::ids::EpochMillis;

    #[test]
    fn times_follow_the_calendar() {
        assert_eq!(super::utc(EpochMillis(0)), "1970-01-01T00:00:00Z");
        assert_eq!(super::utc(EpochMillis(951_868_799_999)), "2000-02-29T23:59:59Z");
        assert_eq!(super::utc(EpochMillis(4_107_542_400_000)), "2100-03-01T00:00:00Z");
    }
}
