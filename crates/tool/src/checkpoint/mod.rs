//! `aconn checkpoint`.

pub mod file;

use crate::archives::{Archives, Held};
use crate::attach::Attachment;
use crate::console::{print, table};
use crate::failure::Result;
use crate::recordings::utc;
use crate::settings::{Scope, Settings};
use aconn_base::ids::{Position, RecordingId, SessionId};
use aconn_base::report::printable;
use aconn_core::source::token::Bookmark;
use aconn_protocol::{BlockingArchive, Recording};
use file::{Point, refuse};
use serde::Serialize;
use std::path::PathBuf;

const EXAMPLES: &str = "\
It only reads the file, so it is safe while `aconn sub` runs. With no Archive it shows what the file holds, and exits with 4.
With several Archives it measures against the first that answers.

Examples:
  aconn checkpoint orders.checkpoint
  echo \"$TOKEN\" | aconn checkpoint /dev/stdin --channel 'aeron:udp?endpoint=localhost:20121' --json";

/// Show what a checkpoint holds, and how far behind the Archive it is
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// A file of `aconn sub --checkpoint`, or one that holds only a token
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: PathBuf,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    fn takes(key: &str) -> bool {
        key == "destinations" || (key != "streamId" && Archives::takes(key))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Lane {
    recording_id: RecordingId,
    state: &'static str,
    session_id: Option<SessionId>,
    position: Position,
    /// These two need the Archive.
    end_position: Option<Position>,
    behind_bytes: Option<i64>,
    start_time: Option<String>,
}

const MISSING: &str = "missing";

impl Lane {
    fn new(recording_id: RecordingId, state: &'static str, session_id: Option<SessionId>, position: Position) -> Self {
        Self { recording_id, state, session_id, position, end_position: None, behind_bytes: None, start_time: None }
    }

    fn of(bookmark: &Bookmark) -> Self {
        let state = if bookmark.finished.is_some() { "finished" } else { "reading" };
        let lane = Self::new(bookmark.recording_id, state, Some(bookmark.session_id), bookmark.position);
        Self { start_time: Some(utc(bookmark.start_time)), ..lane }
    }

    fn unread(recording: &Recording) -> Self {
        Self::new(recording.id, "unread", None, recording.original_start())
    }

    fn measure(self, archive: &BlockingArchive, recording: &Recording) -> Result<Self> {
        let end = Held::measure(archive, recording.clone())?.end;
        Ok(Self {
            recording_id: recording.id,
            state: if self.position < recording.start_position { MISSING } else { self.state },
            session_id: Some(recording.session_id),
            position: self.position,
            end_position: Some(end),
            // A live message can be ahead of its recording.
            behind_bytes: Some(end.0.saturating_sub(self.position.0).max(0)),
            start_time: Some(utc(recording.start_time)),
        })
    }

    fn cells(self) -> [String; 7] {
        let [id, session, position, end, behind] = [
            Some(self.recording_id.0),
            self.session_id.map(|id| id.0.into()),
            Some(self.position.0),
            self.end_position.map(i64::from),
            self.behind_bytes,
        ]
        .map(|number| number.map_or("-".to_owned(), |number| number.to_string()));
        [id, self.state.to_owned(), session, position, end, behind, self.start_time.unwrap_or("-".to_owned())]
    }
}

/// As the file has them.
fn held_lanes(point: &Point) -> Vec<Lane> {
    match point {
        Point::Token(token) => token.bookmarks.iter().map(Lane::of).collect(),
        Point::Plain(it) => vec![Lane::new(it.recording_id, "reading", it.session_id, it.position)],
    }
}

/// As the Archive has them, with the recordings that have not been begun.
fn measured_lanes(options: &Options, point: &Point, archives: &Archives) -> Result<Vec<Lane>> {
    let connection = &archives.connection;
    let attachment = Attachment::new(connection)?;
    let first = archives.connect(&attachment, 0);
    let archive = (1..archives.configs.len())
        .fold(first, |found, index| found.or_else(|_| archives.connect(&attachment, index)))?;
    let listed = archive.list(RecordingId::FIRST, Some(connection.stream_id))?;
    let recordings = Vec::from_iter(listed.iter().filter(|recording| recording.is_for(connection)));
    let mut lanes = Vec::new();
    match point {
        Point::Token(token) => {
            let next_id = listed.last().map_or(RecordingId::FIRST, |last| last.id.next());
            let placement = token.place(&recordings, &connection.channel, next_id);
            let placement = placement.map_err(|misfit| refuse(&options.file, misfit))?;
            lanes.extend(placement.missing.iter().map(|bookmark| Lane { state: MISSING, ..Lane::of(bookmark) }));
            for recording in recordings.iter().filter(|recording| !placement.read.contains(&recording.id)) {
                let lane = placement.found.get(&recording.id).map_or_else(|| Lane::unread(recording), Lane::of);
                lanes.push(lane.measure(&archive, recording)?);
            }
        }
        Point::Plain(saved) => {
            let lane = |state| Lane::new(saved.recording_id, state, saved.session_id, saved.position);
            lanes.push(match recordings.iter().find(|recording| recording.id == saved.recording_id) {
                Some(recording) => {
                    saved.check_session(recording.session_id).map_err(|cause| refuse(&options.file, cause))?;
                    lane("reading").measure(&archive, recording)?
                }
                None => lane(MISSING),
            });
            for recording in recordings.iter().filter(|recording| recording.id > saved.recording_id) {
                lanes.push(Lane::unread(recording).measure(&archive, recording)?);
            }
        }
    }
    Ok(lanes)
}

pub fn run(options: &Options) -> Result<()> {
    let saved = file::load(&options.file)?.ok_or_else(|| refuse(&options.file, "there is no such file"))?;
    let mut values = options.settings.values()?;
    values.insert("streamId".to_owned(), saved.stream_id.0.into());
    if let Some(channel) = &saved.channel {
        values.entry("channel").or_insert(channel.to_string().into());
    }
    let archives = Archives::new(values, [])?;

    let (lanes, behind, verdict) = match measured_lanes(options, &saved.point, &archives) {
        Ok(lanes) => {
            let verdict =
                lanes.iter().find(|lane| lane.state == MISSING).map_or(Ok(()), |Lane { recording_id, .. }| {
                    Err(refuse(&options.file, format_args!("unread data of recording {recording_id} has been removed")))
                });
            let behind = lanes.iter().filter_map(|lane| lane.behind_bytes).fold(0, i64::saturating_add);
            (lanes, Some(behind), verdict)
        }
        Err(failure) => (held_lanes(&saved.point), None, Err(failure)),
    };
    let read_through = match &saved.point {
        Point::Token(token) => token.watermark.map(|watermark| utc(watermark.start_time)),
        Point::Plain(_) => None,
    };
    let (channel, stream_id) = (&archives.connection.channel, saved.stream_id);
    let text = if options.json {
        let report = serde_json::json!({
            "version": saved.version, "channel": channel, "streamId": stream_id,
            "readThrough": read_through, "behindBytes": behind, "lanes": lanes,
        });
        format!("{report:#}\n")
    } else {
        let mut text = printable(&format!("{channel} stream {stream_id}"));
        text.extend(behind.map(|bytes| format!(", {bytes} bytes behind")));
        text.extend(read_through.map(|time| format!("\nother recordings that began by {time} are done with")));
        let headings = ["RECORDING", "STATE", "SESSION", "POSITION", "END", "BEHIND", "STARTED"];
        text + "\n" + &table(headings, lanes.into_iter().map(Lane::cells))
    };
    print(&text).and(verdict)
}
