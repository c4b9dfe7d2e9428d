//! `aconn checkpoint`.

pub mod file;
pub mod log;
mod rebase;

use crate::archives::{Archives, list};
use crate::attach::Attachment;
use crate::console::{print, say, table};
use crate::failure::{Exit, Result};
use crate::recordings::utc;
use crate::settings::{Scope, Settings};
use aconn_archives::checkpoint::{self, Lag, Row, State};
use aconn_archives::token::Bookmark;
use aconn_archives::{Holdings, Listed};
use aconn_base::ids::{Position, RecordingId, SessionId};
use aconn_base::report::printable;
use file::{Point, Saved, Stored, refuse};
use rebase::Rebase;
use serde::Serialize;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Without --rebase it only reads the file, so it is safe while `aconn sub` runs. With no Archive it shows what the file holds,
and exits with 4. With several Archives it measures against all that answer.

Examples:
  aconn checkpoint orders.checkpoint
  echo \"$TOKEN\" | aconn checkpoint /dev/stdin --channel 'aeron:udp?endpoint=localhost:20121' --json
  aconn checkpoint orders.checkpoint --rebase repeat";

/// Show what a checkpoint holds, and how far behind the Archive it is
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// A file of `aconn sub --checkpoint`, or one that holds only a token
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: PathBuf,
    /// Replace a checkpoint that is refused with one that these Archives take, and print its token
    #[arg(long, value_name = "CHOICE", ignore_case = true)]
    rebase: Option<Rebase>,
    /// Print JSON, not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    fn takes(key: &str) -> bool {
        key == "destinations" || log::KEYS.contains(&key) || (key != "streamId" && Archives::takes(key))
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

impl Lane {
    fn new(recording_id: RecordingId, state: &'static str, session_id: Option<SessionId>, position: Position) -> Self {
        Self { recording_id, state, session_id, position, end_position: None, behind_bytes: None, start_time: None }
    }

    fn of_bookmark(bookmark: &Bookmark) -> Self {
        let state = if bookmark.is_finished { "finished" } else { "reading" };
        let lane = Self::new(bookmark.recording_id, state, Some(bookmark.session_id), bookmark.position);
        Self { start_time: Some(utc(bookmark.rank.time())), ..lane }
    }

    fn of_row(row: &Row) -> Self {
        let state = match row.state {
            State::Reading => "reading",
            State::Finished => "finished",
            State::Unread => "unread",
            State::Missing => "missing",
        };
        Self {
            end_position: row.end,
            behind_bytes: row.end.map(|_| row.behind_bytes),
            start_time: Some(utc(row.start_time)),
            ..Self::new(row.recording_id, state, Some(row.session_id), row.position)
        }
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
        Point::Token(token) => token.bookmarks().iter().map(Lane::of_bookmark).collect(),
        Point::Plain(it) => vec![Lane::new(it.recording_id, "reading", it.session_id, it.position)],
    }
}

/// What one Archive has of the checkpoint's stream, and under the ids that the checkpoint names.
fn list_one(archives: &Archives, attachment: &Attachment, index: usize, saved: &Saved) -> Result<Vec<Listed>> {
    let archive = archives.connect(attachment, index)?;
    let mut listing = list(&archive, Some(saved.stream_id))?;
    let mut ids = match &saved.point {
        Point::Token(token) => token.recording_ids(),
        Point::Plain(plain) => vec![plain.recording_id],
    };
    ids.retain(|&id| crate::archives::find(&listing, id).is_none());
    for id in ids {
        listing.extend(archive.describe(id)?.map(Listed::from));
    }
    Ok(listing)
}

/// Fails if no Archive answers, or if any does not and `needs_all`.
fn read_holdings(archives: &Archives, saved: &Saved, needs_all: bool) -> Result<Holdings> {
    let (connection, attachment) = (&archives.connection, Attachment::new(&archives.connection)?);
    let listings = Vec::from_iter((0..archives.configs.len()).map(|it| list_one(archives, &attachment, it, saved)));
    for (index, listing) in listings.iter().enumerate() {
        match listing {
            Err(failure) if needs_all || listings.iter().all(Result::is_err) => return Err(failure.clone()),
            Err(failure) => say(format_args!("archives[{index}] may hold more: {}", failure.message)),
            Ok(_) => {}
        }
    }
    let scope = match connection.destinations.is_empty() {
        true => aconn_archives::Scope::of_channel(&connection.channel, saved.stream_id),
        false => aconn_archives::Scope::of_source(connection),
    };
    Ok(Holdings::of(scope, listings.iter().map(|listing| listing.as_deref().ok())))
}

fn measure(options: &Options, archives: &Archives, saved: &Saved) -> Result<Lag> {
    let mut holdings = read_holdings(archives, saved, false)?;
    saved.point.check_session(&holdings).map_err(|cause| refuse(&options.file, cause))?;
    checkpoint::measure(&mut holdings, saved.point.origin()).map_err(|refusal| refuse(&options.file, refusal))
}

/// What would fail a source that does not have `skipMissing`.
pub fn find_removal(lag: &Lag) -> Option<String> {
    let row = lag.rows.iter().find(|row| row.state == State::Missing);
    let named = row.map(|row| format!("unread data of recording {} has been removed", row.recording_id));
    named.or_else(|| lag.losses.iter().find(|loss| loss.is_removal()).map(ToString::to_string))
}

pub fn run(options: &Options) -> Result<()> {
    let target = options.rebase.map(|choice| rebase::Target::take(&options.file, choice)).transpose()?;
    let (stored, mut values) = (file::load_any_existing(&options.file)?, options.settings.values()?);
    let saved = match stored {
        Stored::Stream(_) if ["sequencer", "clusterLog"].iter().any(|&key| values.contains_key(key)) => {
            return Err(refuse(&options.file, file::NOT_OF_A_LOG));
        }
        Stored::Stream(saved) => saved,
        Stored::Log(_) if target.is_some() => {
            return Err(Exit::Usage.because(
                "--rebase is not for a cluster's log, where nothing is ever in doubt. To go on past a purge, give the \
                 source skipMissing. To read a rebuilt cluster, delete the file",
            ));
        }
        Stored::Log(saved) => return log::show(&options.file, &saved, values, options.json),
    };
    values.retain(|key, _| !log::KEYS.contains(&key.as_str()));
    values.insert("streamId".to_owned(), saved.stream_id.0.into());
    if let Some(channel) = &saved.channel {
        values.entry("channel").or_insert(channel.to_string().into());
    }
    let archives = Archives::new(values, [])?;
    let Some(target) = target else { return show(options, &archives, &saved) };
    let holdings = read_holdings(&archives, &saved, true).map_err(|it| it.within("the checkpoint is unchanged"))?;
    let token = target.rebase(&saved, holdings)?;
    print(&if options.json { format!("{:#}\n", serde_json::json!({"token": token})) } else { token + "\n" }).map(drop)
}

fn show(options: &Options, archives: &Archives, saved: &Saved) -> Result<()> {
    let (lanes, behind, verdict) = match measure(options, archives, saved) {
        Ok(lag) => {
            for loss in lag.losses.iter().filter(|loss| !loss.is_removal()) {
                say(format_args!("a source will begin with a GAP: {loss}"));
            }
            let verdict = find_removal(&lag).map_or(Ok(()), |cause| Err(refuse(&options.file, cause)));
            let behind = lag.rows.iter().map(|row| row.behind_bytes).fold(0, i64::saturating_add);
            (lag.rows.iter().map(Lane::of_row).collect(), Some(behind), verdict)
        }
        Err(failure) => (held_lanes(&saved.point), None, Err(failure)),
    };
    let read_through = match &saved.point {
        Point::Token(token) => token.read_through().map(utc),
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
        text.extend(
            read_through.map(|time| format!("\nother publications, the last of which began at {time}, are done with")),
        );
        let headings = ["RECORDING", "STATE", "SESSION", "POSITION", "END", "BEHIND", "STARTED"];
        text + "\n" + &table(headings, lanes.into_iter().map(Lane::cells))
    };
    print(&text).and(verdict)
}
