//! `aconn replicate`.

mod claim;
mod copier;
mod replication;

use crate::archives::{Archives, SecretFlag};
use crate::attach::Attachment;
use crate::beacon::Beacon;
use crate::console::{print, say, table};
use crate::failure::{Exit, Failure, Result};
use crate::settings::address::{FORMS, archive_at};
use crate::settings::{Scope, Settings};
use crate::signals::Stop;
use copier::{Copier, CopyState, Row, describe_loss};
use std::time::{Duration, Instant};

const BUSY_PERIOD: Duration = Duration::from_millis(50);
const IDLE_PERIOD: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// Between lines of progress, unless the number that are level changes.
const PROGRESS_PERIOD: Duration = Duration::from_secs(5);

const EXAMPLES: &str = "\
The primary is the Archive of `archive`, or the first of `archives`. The standby fetches from it, so it must be given by
an address that the standby can reach. With no channel or stream id, every recording is copied.

Level means that the standby holds every byte that the primary does, except what has been purged from the standby.
A copy that differs from its original is left alone, and the exit code is then 5.

Examples:
  aconn replicate --archives 10.0.0.1:8010 --standby 10.0.0.2:8010 --stream-id 1001
  aconn replicate --config archives.yaml --watch";

/// Bring a standby Archive level with another, or keep it so
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_args(Archives::describe_flag))]
pub struct Options {
    #[arg(long, value_name = "ARCHIVE", help = format!("The standby, unless it is the second of `archives`: {FORMS}"))]
    standby: Option<String>,
    /// Follow active recordings and copy new ones, through restarts of either side, until Ctrl-C
    #[arg(long, short)]
    watch: bool,
    /// Also copy what has been purged from the standby
    #[arg(long)]
    again: bool,
    /// Print a line of JSON, not a table. With --watch, one whenever progress is shown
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

pub fn run(options: &Options) -> Result<()> {
    let mut archives = Archives::new(options.settings.values()?, options.standby.as_deref().map(archive_at))?;
    // The primary is only read, so it is not shown the standby's secret.
    options.secret.present_to(&mut archives.configs[1..])?;
    let [primary, standby] = &archives.configs[..] else {
        return Err(Exit::Usage.because("give two Archives: one and --standby, or two of archives"));
    };
    // The same text needs no Archive to tell. Other names for the primary are found once both have answered.
    if primary.address() == standby.address() {
        return Err(Exit::Usage.because("the standby is the primary itself"));
    } else if primary.control_request_channel.is_ipc() && !standby.control_request_channel.is_ipc() {
        let cause = "the standby fetches from the primary, which it cannot do over IPC: give --archives HOST:PORT";
        return Err(Exit::Usage.because(cause));
    }
    let (stop, mut last_failure) = (Stop::on_signal(), None);
    let name = format!("{} to {}{}", archives.name(0), archives.name(1), archives.describe_choice());
    let beacon = options.watch.then(|| Beacon::of_replicate(&archives.connection, name, RETRY_PAUSE));
    loop {
        match copy(options, &archives, beacon.as_ref(), &stop, &mut last_failure) {
            Err(failure) if options.watch && failure.exit == Exit::Unreachable => {
                beacon.iter().for_each(|beacon| beacon.failed(&failure.message));
                if last_failure.as_ref() != Some(&failure.message) {
                    say(format_args!("{}. Trying again", last_failure.insert(failure.message)));
                }
                if !stop.sleep(RETRY_PAUSE) {
                    return Ok(());
                }
            }
            outcome => return outcome,
        }
    }
}

/// Until it is level or stopped, or a session is lost.
fn copy(
    options: &Options,
    archives: &Archives,
    beacon: Option<&Beacon>,
    stop: &Stop,
    last_failure: &mut Option<String>,
) -> Result<()> {
    let attachment = Attachment::for_command(&archives.connection, options.watch)?;
    let wanted = aconn_archives::replicate::Options { again: options.again, follows: options.watch };
    let (mut copier, mut shown) = (Copier::connect(archives, &attachment, wanted)?, None);
    loop {
        let mut rows = copier.poll(stop)?;
        *last_failure = None;
        let count = |is_counted: fn(&CopyState) -> bool| rows.iter().filter(|row| is_counted(&row.state)).count();
        let level = count(|it| matches!(it, CopyState::Level | CopyState::Following));
        let is_busy = copier.has_work();
        let behind: i64 = rows.iter().map(|row| row.behind_bytes).sum();
        let refused = count(|it| matches!(it, CopyState::Refused(_) | CopyState::Failed(_)));
        beacon.iter().for_each(|beacon| beacon.replicated(behind, refused, level == rows.len()));
        let is_due = |&(last, time): &((usize, usize, i64), Instant)| {
            let period = if (last.0, last.1) == (level, rows.len()) { PROGRESS_PERIOD } else { IDLE_PERIOD };
            last != (level, rows.len(), behind) && time.elapsed() >= period
        };
        if shown.as_ref().is_none_or(is_due) {
            shown = Some(((level, rows.len(), behind), Instant::now()));
            say(format_args!("{level} of {} recordings are level; the standby is {behind} bytes behind", rows.len()));
            if options.watch && options.json && !print(&json(&rows))? {
                return Ok(());
            }
        }
        if !options.watch && !is_busy {
            print(&if options.json { json(&rows) } else { render(&rows) })?;
            // One that is still waiting is held up by another, whose cause says more.
            rows.sort_by_key(|row| row.state == CopyState::Waiting);
            return rows.iter().find_map(verdict).map_or(Ok(()), Err);
        } else if !stop.sleep(if is_busy { BUSY_PERIOD } else { IDLE_PERIOD }) {
            return if options.watch {
                Ok(())
            } else {
                Err(Exit::Failed.because("interrupted before the standby was level"))
            };
        }
    }
}

fn verdict(Row { recording_id, state, lost, .. }: &Row) -> Option<Failure> {
    let (exit, cause) = match state {
        CopyState::Refused(cause) => (Exit::Checkpoint, cause.clone()),
        CopyState::Failed(cause) => (Exit::Unreachable, cause.clone()),
        CopyState::Waiting => (Exit::Unreachable, "an earlier part of its publication is not copied".to_owned()),
        _ => (Exit::Checkpoint, describe_loss(lost.as_ref()?)),
    };
    Some(exit.because(format_args!("recording {recording_id} is not copied: {cause}")))
}

/// Its state, and why the standby does not hold all of it.
fn describe(row: &Row) -> (&'static str, Option<String>) {
    let (state, cause) = row.state.describe();
    let withheld = format!("the standby has purged {} bytes, which only --again brings back", row.withheld_bytes);
    let lost = row.lost.as_ref().map(describe_loss);
    (state, cause.map(str::to_owned).or(lost).or((row.withheld_bytes > 0).then_some(withheld)))
}

fn json(rows: &[Row]) -> String {
    let object = |row: &Row| {
        let (state, cause) = describe(row);
        serde_json::json!({
            "recordingId": row.recording_id, "standbyRecordingId": row.copy_id, "streamId": row.stream_id,
            "state": state, "behindBytes": row.behind_bytes, "withheldBytes": row.withheld_bytes, "cause": cause,
        })
    };
    format!("{}\n", rows.iter().map(object).collect::<serde_json::Value>())
}

fn render(rows: &[Row]) -> String {
    let cells = |row: &Row| {
        let [id, stream, behind] =
            [row.recording_id.0, row.stream_id.0.into(), row.behind_bytes].map(|it| it.to_string());
        let (state, cause) = describe(row);
        let state = cause.map_or(state.to_owned(), |cause| format!("{state}: {cause}"));
        [id, row.copy_id.map_or("-".to_owned(), |id| id.to_string()), stream, behind, state]
    };
    table(["RECORDING", "ON_STANDBY", "STREAM", "BEHIND", "STATE"], rows.iter().map(cells))
}
