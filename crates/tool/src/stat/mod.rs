//! `aconn stat`.

mod families;
mod faults;
mod health;
mod mishaps;
mod prometheus;
mod render;
mod sample;
mod sequencer;
mod serve;
mod streams;
mod watchers;

use crate::attach::{EMBEDDED_ARCHIVE_KEYS, directory, running_driver, validate};
use crate::console::{print, say};
use crate::failure::{Exit, Result};
use crate::settings::{Scope, Settings};
use crate::signals::Stop;
use aconn_base::config::Connection;
use aconn_shm::Cnc;
use families::Families;
use faults::Faults;
use health::Limits;
use mishaps::Totals;
use sample::Sample;
use sequencer::Sequencer;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;
use watchers::Watchers;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

const EXAMPLES: &str = "\
LAG is the stream bytes that a source has yet to read. PRESSURE counts a sink's calls that met back-pressure. DROPS
counts the messages that a sink dropped or a source skipped.

Examples:
  aconn stat
  aconn stat --watch --aeron-directory-name /dev/shm/prices
  aconn stat --errors
  aconn stat --streams
  aconn stat --watchers --json
  aconn stat --sequencer-dir /var/lib/aconn/sequencer
  aconn stat --prometheus > aconn.prom
  aconn stat --listen 9464";

/// Show every source and sink on a media driver
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Refresh until Ctrl-C
    #[arg(long, short)]
    watch: bool,
    /// The time over which rates are measured, and between refreshes
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u64).range(100..))]
    interval_millis: u64,
    /// Print a line of JSON, not a table
    #[arg(long)]
    json: bool,
    /// Show the driver's distinct errors and its loss report, not the sources and sinks
    #[arg(long)]
    errors: bool,
    /// Show only each `replicate --watch` and `purge --watch`, and each Archive's free disk
    #[arg(long, conflicts_with_all = ["errors", "prometheus", "listen"])]
    watchers: bool,
    /// Show only the streams that the driver carries or its Archive has recorded, with their spans of time
    #[arg(long, conflicts_with_all = ["watch", "errors", "watchers", "prometheus", "listen"])]
    streams: bool,
    /// Show the sequencer's member that has this --dir, and what it knows of the others
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    sequencer_dir: Option<PathBuf>,
    /// Print Prometheus text, once
    #[arg(long, conflicts_with_all = ["json", "watch", "errors"])]
    prometheus: bool,
    /// Serve /metrics and /healthz over HTTP until Ctrl-C. A bare port is on loopback
    #[arg(long, value_name = "ADDRESS", value_parser = serve::address, conflicts_with_all = ["json", "watch", "errors", "prometheus"])]
    listen: Option<std::net::SocketAddr>,
    /// A source that has not been polled for this long is unhealthy
    #[arg(long, value_name = "N", default_value_t = 5000, value_parser = clap::value_parser!(u64).range(500..))]
    max_poll_age_millis: u64,
    /// A watcher whose round has taken this long is stuck
    #[arg(long, value_name = "N", default_value_t = 300_000, value_parser = clap::value_parser!(u64).range(500..))]
    max_round_millis: u64,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    fn takes(key: &str) -> bool {
        matches!(key, "aeronDirectoryName" | "driverTimeoutMillis") || EMBEDDED_ARCHIVE_KEYS.contains(&key)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let mut connection = validate(&options.settings.values()?)?;
    if let Some(member) = &options.sequencer_dir {
        connection.directory = Some(crate::sequencer::driver_link(member));
    }
    let max_poll_age = Duration::from_millis(options.max_poll_age_millis);
    let limits = Limits { poll_age: max_poll_age, round: Duration::from_millis(options.max_round_millis) };
    if let Some(address) = options.listen {
        return serve::Exporter::new(connection, limits).serve(address);
    }
    // Opened afresh each time, so that a dead driver is noticed and a restarted one followed.
    let open = || {
        running_driver(&connection).map_err(|failure| match &options.sequencer_dir {
            Some(member) if Cnc::is_missing(&directory(&connection)) => {
                failure.exit.because(format_args!("no member of a sequencer runs in {}", member.display()))
            }
            _ => failure,
        })
    };
    if options.prometheus {
        let cnc = open()?;
        let mut families = Families::of(Some(&cnc), limits);
        Totals::read(&cnc).add_to(&mut families);
        return print(&families.into_text()).map(drop);
    }
    if options.streams {
        let streams = streams::read(&open()?, &connection, true);
        return print(&if options.json { streams.json() } else { streams.table() }).map(drop);
    }
    let is_member = options.sequencer_dir.is_some() || Sequencer::read(&open()?).is_some();
    let shows_member = is_member && !options.errors && !options.watchers;
    let mut sample = Sample::take(&open()?);
    let (stop, interval) = (Stop::on_signal(), Duration::from_millis(options.interval_millis));
    // Errors, watchers and members have no rates to wait for.
    let mut pause = if options.errors || options.watchers || is_member { Duration::ZERO } else { interval };
    while stop.sleep(std::mem::replace(&mut pause, interval)) {
        let cnc = open()?;
        sample = Sample::take(&cnc).with_rates_since(&sample);
        let watchers = Watchers::read(&cnc);
        let text = match (options.errors, options.json) {
            (_, is_json) if shows_member => {
                let member = Sequencer::read(&cnc).ok_or(Exit::Unreachable.because("the member is still starting"))?;
                if is_json { member.json() } else { member.tables() }
            }
            (_, false) if options.watchers => watchers.table(limits),
            (_, true) if options.watchers => watchers.json(limits),
            (false, false) if watchers.has_watcher() => render::table(&sample.handles) + "\n" + &watchers.table(limits),
            (false, false) => render::table(&sample.handles),
            (false, true) => render::json(&sample.handles, max_poll_age),
            (true, false) => Faults::read(&cnc).tables(),
            (true, true) => Faults::read(&cnc).json(),
        };
        let text = match options.watch && !options.json {
            false => text,
            true if io::stdout().is_terminal() => CLEAR_SCREEN.to_owned() + &text,
            true => text + "\n",
        };
        if !print(&text)? {
            break;
        }
        if !options.watch {
            if shows_member {
                Sequencer::read(&cnc).and_then(|member| member.problem(limits)).inspect(|problem| say(problem));
            } else if !options.errors && !options.watchers && !options.json {
                print_streams(&cnc, &connection, &sample)?;
                sample.handles.iter().flat_map(|handle| handle.problems(max_poll_age)).for_each(say);
                Faults::read(&cnc).summary().inspect(|summary| say(summary));
            }
            break;
        }
    }
    Ok(())
}

/// Prints the table of streams, unless the handles have already shown all that it would.
fn print_streams(cnc: &Cnc, connection: &Connection, sample: &Sample) -> Result<()> {
    let streams = streams::read(cnc, connection, false);
    let has_handle = |stream_id| sample.handles.iter().any(|handle| handle.key.stream_id == stream_id);
    if streams.iter().any(|stream| stream.recordings > 0 || !has_handle(stream.stream_id)) {
        print(&format!("\n{}", streams.table()))?;
    }
    Ok(())
}
