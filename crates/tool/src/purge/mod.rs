//! `aconn purge`.

mod age;
mod guards;
mod plan;
mod units;

use crate::archives::{Archives, Held, SecretFlag};
use crate::attach::Attachment;
use crate::console::{print, say, table};
use crate::failure::{Exit, Result};
use crate::settings::address::{FORMS, archive_at};
use crate::settings::{Object, Scope, Settings};
use crate::signals::{Stop, TICK};
use aconn_base::ids::{EpochMillis, Position, RecordingId, StreamId};
use aconn_protocol::BlockingArchive;
use aconn_protocol::archive::Request;
use age::AgeLimit;
use guards::Guards;
use plan::{Cut, Segments};
use std::path::PathBuf;
use std::time::Duration;

/// A replay of this tool's own, or a removal, takes the Archive a moment to end.
const REFUSALS: u32 = 10;

const EXAMPLES: &str = "\
It works on the Archive of `archive`, or on the first of `archives`, whose others then count as standbys. With no channel
or stream id, it takes every recording; a source's or a sink's file chooses that handle's channel and stream. It removes
whole segments from the start of a recording, or all of a stopped one.

It always keeps a producer's last message. If it cannot read that, a checkpoint or a standby, it removes nothing.

Examples:
  aconn purge --stream-id 1001 --max-age 7d
  aconn purge --max-size 200G --checkpoint orders.checkpoint --standby 10.0.0.2:8010 --yes --watch";

/// Remove old recordings and segments, by age and by size
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = clap::ArgGroup::new("limit").required(true).multiple(true))]
#[command(mut_args(Archives::describe_flag))]
pub struct Options {
    /// Remove what was recorded longer ago than this, such as 15min, 36h or 7d
    #[arg(long, value_name = "AGE", group = "limit", value_parser = units::duration)]
    max_age: Option<Duration>,
    /// Remove the oldest until the chosen recordings take at most this, such as 500M or 2T. K is 1024
    #[arg(long, value_name = "SIZE", group = "limit", value_parser = units::size)]
    max_size: Option<i64>,
    /// Keep what this checkpoint has not read: a file of `aconn sub`, or one that holds a token. Repeat it for each
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    checkpoint: Vec<PathBuf>,
    #[arg(long, value_name = "ARCHIVE", help = format!("Keep what this standby does not hold: {FORMS}. Repeat it for each"))]
    standby: Vec<String>,
    /// The Archive's directory. Its files show the age of segments whose values are not times
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    archive_dir: Option<PathBuf>,
    /// Take the values of all chosen recordings for nanoseconds since the epoch, though no mark of `stampTime` says so
    #[arg(long)]
    values_are_times: bool,
    /// Remove it. Without this, it only says what it would remove
    #[arg(long)]
    yes: bool,
    /// Do it again at each interval, until Ctrl-C
    #[arg(long, short)]
    watch: bool,
    /// The time between rounds
    #[arg(long, value_name = "N", default_value_t = 60_000, value_parser = clap::value_parser!(u64).range(100..))]
    interval_millis: u64,
    /// Print a line of JSON, not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    secret: SecretFlag,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    fn takes(key: &str) -> bool {
        Archives::takes(key)
    }
}

struct Row {
    recording_id: RecordingId,
    stream_id: StreamId,
    outcome: &'static str,
    bytes: i64,
    /// Where it starts afterwards. None if it is gone.
    start_position: Option<Position>,
    /// Why more is not removed.
    kept_for: Option<String>,
}

pub fn run(options: &Options) -> Result<()> {
    let mut archives = Archives::new(read_settings(options)?, options.standby.iter().map(|text| archive_at(text)))?;
    options.secret.present_to(&mut archives.configs[..1])?;
    if archives.configs[1..].iter().any(|standby| standby.address() == archives.configs[0].address()) {
        return Err(guards::refuse_own_standby(&archives.configs[0]));
    }
    let stop = Stop::on_signal();
    loop {
        match round(options, &archives, &stop) {
            Err(failure) if options.watch => say(failure.message),
            Ok(true) if options.watch => {}
            outcome => return outcome.map(drop),
        }
        if !stop.sleep(Duration::from_millis(options.interval_millis)) {
            return Ok(());
        }
    }
}

/// Refuses a source's file that asks for less than its stream, since all of that stream would be purged.
fn read_settings(options: &Options) -> Result<Object> {
    let mut values = options.settings.values_naming_stream(&["recordingId", "checkpoint", "checkpointFile"])?;
    let (recording_id, token) = (values.remove("recordingId"), values.remove("checkpoint"));
    let advice = "In place of the file, give --channel and --stream-id";
    if recording_id.is_some_and(|id| !id.is_null()) {
        let cause = "the file has a recordingId, but purge takes every recording of a stream";
        return Err(Exit::Usage.because(format_args!("{cause}. {advice}")));
    }
    if token.is_some_and(|token| !token.is_null()) {
        let cause = "the file has a checkpoint, and purge would remove what that has not read";
        return Err(
            Exit::Usage.because(format_args!("{cause}. {advice}, and --checkpoint with a file that holds the token"))
        );
    }
    // Its path is relative to where the server runs, which is not known here.
    if values.remove("checkpointFile").is_some_and(|path| !path.is_null()) && options.checkpoint.is_empty() {
        let cause = "the feed has a checkpointFile, and purge would remove what that has not read";
        return Err(Exit::Usage.because(format_args!("{cause}. Give its path to --checkpoint")));
    }
    Ok(values)
}

/// False if the reader of its output has gone.
fn round(options: &Options, archives: &Archives, stop: &Stop) -> Result<bool> {
    let attachment = Attachment::new(&archives.connection)?;
    let archive = archives.connect(&attachment, 0)?;
    let cuts = match plan(options, archives, &attachment, &archive, stop) {
        Err(_) if stop.is_asked() => return Ok(true),
        cuts => cuts.map_err(|failure| failure.within("nothing was removed"))?,
    };
    let (mut rows, mut outcome) = (Vec::new(), Ok(()));
    for (held, cut, mut kept_for) in cuts {
        let done = match cut {
            _ if stop.is_asked() || outcome.is_err() => break,
            Some(cut) if options.yes => remove(&archive, &held, cut).unwrap_or_else(|failure| {
                outcome = Err(failure);
                None
            }),
            _ => cut,
        };
        if done != cut && outcome.is_ok() {
            kept_for = Some("it is being replayed, or has just changed".to_owned());
        }
        let start_position = done.map_or(Some(held.recording.start_position), Cut::new_start);
        rows.push(Row {
            recording_id: held.recording.id,
            stream_id: held.recording.stream_id,
            outcome: done.map_or("kept", |_| if options.yes { "removed" } else { "would remove" }),
            bytes: start_position.unwrap_or(held.end) - held.recording.start_position,
            start_position,
            kept_for,
        });
    }
    if !options.yes && rows.iter().any(|row| row.outcome != "kept") {
        say("nothing was removed: to remove this, add --yes");
    }
    let is_read = (rows.is_empty() && options.watch) || print(&render(&rows, options.json))?;
    outcome.map(|()| is_read)
}

/// A recording that is over a limit, what may go of it, and why the rest may not.
type Planned = (Held, Option<Cut>, Option<String>);

fn plan(
    options: &Options,
    archives: &Archives,
    attachment: &Attachment,
    archive: &BlockingArchive,
    stop: &Stop,
) -> Result<Vec<Planned>> {
    let guards = Guards::read(archives, attachment, archive, &options.checkpoint)?;
    let chosen = Vec::from_iter(guards.recordings.iter().filter(|held| archives.is_chosen(held)));
    let now = EpochMillis::now();
    let mut wanted = vec![None; chosen.len()];
    if let Some(age) = options.max_age {
        let limit = AgeLimit {
            archive,
            cutoff: EpochMillis(now.0.saturating_sub(age.as_millis() as i64)),
            directory: options.archive_dir.as_deref(),
            values_are_times: options.values_are_times,
            between_replays: &|| match stop.is_asked() {
                true => Err(Exit::Failed.because("interrupted")),
                false => guards.keep_alive(),
            },
        };
        wanted = chosen.iter().map(|held| limit.cut(held)).collect::<Result<_>>()?;
    }
    let limits = Vec::from_iter(chosen.iter().map(|held| guards.limit(held)));
    let allowed = Vec::from_iter(limits.iter().map(|limit| limit.as_ref().map_or(Some(Cut::Whole), |limit| limit.cut)));
    if let Some(size) = options.max_size {
        plan::add_for_size(&chosen, &allowed, &mut wanted, size, now);
    }
    let mut cuts = Vec::new();
    for (((held, wanted), allowed), limit) in chosen.into_iter().zip(wanted).zip(allowed).zip(limits) {
        let (cut, kept_for) = (wanted.min(allowed), limit.filter(|_| allowed < wanted).map(|limit| limit.reason));
        match cut.map(|_| guards.find_fork(held)).transpose()?.flatten() {
            Some(fork) => cuts.push((held.clone(), None, Some(fork))),
            None => cuts.extend(wanted.map(|_| (held.clone(), cut, kept_for))),
        }
    }
    Ok(cuts)
}

/// Gives what was removed, which is less if a replay has yet to pass it.
fn remove(archive: &BlockingArchive, held: &Held, mut cut: Cut) -> Result<Option<Cut>> {
    let (recording_id, segments, mut refusals) = (held.recording.id, Segments::of(held), 0);
    loop {
        // It may have been extended, or another run may have got there first.
        let Some(now) = archive.describe(recording_id)? else { return Ok(Some(Cut::Whole)) };
        let request = match cut {
            _ if now.session_id != held.recording.session_id => return Ok(None),
            Cut::Whole if now.stop_position != held.recording.stop_position => return Ok(None),
            Cut::Whole => Request::PurgeRecording { recording_id },
            Cut::Before(new_start) if now.start_position >= new_start => return Ok(Some(cut)),
            Cut::Before(new_start) => Request::PurgeSegments { recording_id, new_start },
        };
        let Err(refusal) = archive.ask(request)?.0 else { return Ok(Some(cut)) };
        refusals += 1;
        if !refusal.is_for_now() && archive.describe(recording_id)? == Some(now) {
            return Err(
                Exit::Unreachable.because(format_args!("cannot purge recording {recording_id}: {}", refusal.words))
            );
        } else if refusals < REFUSALS {
            std::thread::sleep(TICK);
        } else {
            let halfway =
                cut.new_start().map_or(held.end, |start| Position(start.0.midpoint(held.recording.start_position.0)));
            let Some(less) = segments.cut_before(halfway) else { return Ok(None) };
            cut = less;
        }
    }
}

fn render(rows: &[Row], is_json: bool) -> String {
    let object = |row: &Row| {
        serde_json::json!({
            "recordingId": row.recording_id, "streamId": row.stream_id, "outcome": row.outcome, "bytes": row.bytes,
            "startPosition": row.start_position, "keptFor": row.kept_for,
        })
    };
    let cells = |row: &Row| {
        let [id, stream, bytes] = [row.recording_id.0, row.stream_id.0.into(), row.bytes].map(|it| it.to_string());
        let start = row.start_position.map_or("-".to_owned(), |position| position.to_string());
        [id, stream, row.outcome.to_owned(), bytes, start, row.kept_for.clone().unwrap_or("-".to_owned())]
    };
    match is_json {
        true => format!("{}\n", rows.iter().map(object).collect::<serde_json::Value>()),
        false => {
            table(["RECORDING", "STREAM", "OUTCOME", "BYTES", "NEW_START", "WHY_NOT_MORE"], rows.iter().map(cells))
        }
    }
}
