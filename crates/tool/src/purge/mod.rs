//! `aconn purge`.

mod age;
mod guards;
mod removal;
mod spacer;
mod turn;
pub mod units;

use crate::archives::{Archives, SecretFlag};
use crate::attach::Attachment;
use crate::beacon::Beacon;
use crate::console::{print, say, table};
use crate::failure::{Exit, Failure, Result};
use crate::settings::address::{FORMS, archive_at};
use crate::settings::{Object, Scope, Settings};
use crate::signals::Stop;
use aconn_archives::purge::{Cut, Plan, SizeLimit};
use aconn_base::ids::{EpochMillis, Position, RecordingId, StreamId};
use aconn_protocol::BlockingArchive;
use age::AgeLimit;
use guards::Guards;
use removal::Removal;
use std::path::PathBuf;
use std::sync::Once;
use std::time::Duration;
use turn::Turn;

const NO_TRACE: &str = "this Archive is older than Aeron 1.49, so it keeps no trace of whole recordings that are removed. A \
    consumer that is stopped may not learn that it has missed them: give each one's --checkpoint";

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

impl Row {
    fn new(Removal { listed, cut, kept_for, .. }: Removal, is_done: bool) -> Self {
        let start_position = cut.map_or(Some(listed.recording.start_position), Cut::new_start);
        Self {
            recording_id: listed.recording.id,
            stream_id: listed.recording.stream_id,
            outcome: cut.map_or("kept", |_| if is_done { "removed" } else { "would remove" }),
            bytes: start_position.unwrap_or(listed.end) - listed.recording.start_position,
            start_position,
            kept_for,
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut archives = Archives::new(read_settings(options)?, options.standby.iter().map(|text| archive_at(text)))?;
    options.secret.present_to(&mut archives.configs[..1])?;
    let (stop, interval) = (Stop::on_signal(), Duration::from_millis(options.interval_millis));
    let name = archives.name(0) + &archives.describe_choice();
    let beacon = options.watch.then(|| Beacon::of_purge(&archives.connection, name, interval));
    loop {
        match round(options, &archives, beacon.as_ref(), &stop) {
            Err(failure) if options.watch && failure.exit != Exit::Usage => {
                beacon.iter().for_each(|beacon| beacon.failed(&failure.message));
                say(failure.message);
            }
            Ok(true) if options.watch => {}
            outcome => return outcome.map(drop),
        }
        if !stop.sleep(interval) {
            return Ok(());
        }
    }
}

/// Refuses a source's file that asks for less than its stream, since all of that stream would be purged.
fn read_settings(options: &Options) -> Result<Object> {
    let resuming_keys = ["recordingId", "checkpoint", "checkpointFile", "stateStore"];
    let mut values = options.settings.values_naming_stream(&resuming_keys)?;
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
    if values.remove("stateStore").is_some_and(|name| !name.is_null()) && options.checkpoint.is_empty() {
        let cause = "the feed has a stateStore, and purge would remove what that has not read";
        return Err(Exit::Usage
            .because(format_args!("{cause}. Give the feed a checkpointFile too, and its path to --checkpoint")));
    }
    Ok(values)
}

/// False if the reader of its output has gone.
fn round(options: &Options, archives: &Archives, beacon: Option<&Beacon>, stop: &Stop) -> Result<bool> {
    let turn = match options.yes.then(|| Turn::await_own(archives, stop)) {
        Some(None) => return Ok(true),
        turn => turn,
    };
    let attachment = Attachment::for_command(&archives.connection, options.watch)?;
    let archive = archives.connect(&attachment, 0)?;
    let unplanned =
        |failure: Failure| if stop.is_asked() { Ok(true) } else { Err(failure.within("nothing was removed")) };
    let guards = match Guards::read(archives, &attachment, &archive, &options.checkpoint) {
        Ok(guards) => guards,
        Err(failure) => return unplanned(failure),
    };
    let planned = guards.plan().and_then(|plan| Ok((choose(options, archives, &archive, &guards, &plan, stop)?, plan)));
    let (mut removals, plan) = match planned {
        Ok(planned) => planned,
        Err(failure) => return unplanned(failure),
    };
    if !archive.can_update_channels() && removals.iter().any(|removal| removal.cut == Some(Cut::Whole)) {
        static SAID: Once = Once::new();
        SAID.call_once(|| say(NO_TRACE));
    }
    let outcome =
        if options.yes { removal::carry_out(&archive, &plan, &guards.listing, &mut removals, stop) } else { Ok(()) };
    drop(turn);
    if let (Some(beacon), Ok(())) = (beacon, &outcome) {
        beacon.purged(removals.iter().flat_map(|removal| held_back(removal, options.yes)));
    }
    let rows = Vec::from_iter(removals.into_iter().map(|removal| Row::new(removal, options.yes)));
    if !options.yes && rows.iter().any(|row| row.outcome != "kept") {
        say("nothing was removed: to remove this, add --yes");
    }
    let is_read = (rows.is_empty() && options.watch) || print(&render(&rows, options.json))?;
    outcome.map(|()| is_read)
}

/// The recordings that are over a limit, in the order of their ids.
fn choose<'a>(
    options: &Options,
    archives: &Archives,
    archive: &BlockingArchive,
    guards: &Guards,
    plan: &Plan<'a>,
    stop: &Stop,
) -> Result<Vec<Removal<'a>>> {
    let chosen = Vec::from_iter(plan.recordings().filter(|listed| archives.is_chosen(listed)));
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
        wanted = chosen.iter().map(|listed| limit.cut(listed)).collect::<Result<_>>()?;
    }
    let limits = Vec::from_iter(chosen.iter().map(|listed| plan.limit(listed)));
    let allowed = Vec::from_iter(limits.iter().map(|limit| limit.as_ref().map_or(Some(Cut::Whole), |limit| limit.cut)));
    // What would go if nothing had to stay.
    let mut unguarded = wanted.clone();
    if let Some(size) = options.max_size {
        let limit = SizeLimit::new(&chosen, size, now);
        limit.raise(&vec![Some(Cut::Whole); chosen.len()], &mut unguarded);
        limit.raise(&allowed, &mut wanted);
    }
    let mut removals = Vec::new();
    for (index, (listed, limit)) in chosen.into_iter().zip(limits).enumerate() {
        let (cut, allowed, wanted) =
            (wanted[index].min(allowed[index]), allowed[index], wanted[index].max(unguarded[index]));
        let kept_for = limit.filter(|_| allowed < wanted).map(|limit| limit.reason);
        match cut.map(|_| guards.find_fork(listed)).transpose()?.flatten() {
            Some(fork) => removals.push(Removal { listed, wanted, cut: None, kept_for: Some(fork) }),
            None => removals.extend(wanted.map(|_| Removal { listed, wanted, cut, kept_for })),
        }
    }
    Ok(removals)
}

/// The bytes that are over a limit and stay, each with what keeps them.
fn held_back(
    Removal { listed, wanted, cut, kept_for }: &Removal,
    is_done: bool,
) -> impl Iterator<Item = (String, i64)> {
    let start = listed.recording.start_position;
    let [wanted, cut] = [wanted, cut].map(|cut| cut.map_or(start, |cut| cut.new_start().unwrap_or(listed.end)));
    // What follows a colon is the Archive's own words, which can differ from round to round.
    let kept = kept_for.as_ref().and_then(|reason| reason.split(": ").next()).map(|by| (by.to_owned(), wanted - cut));
    kept.into_iter().chain((!is_done).then(|| ("the lack of --yes".to_owned(), cut - start)))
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
