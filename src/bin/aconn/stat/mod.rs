//! `aconn stat`.

mod render;
mod sample;

use crate::attach::running_driver;
use crate::console::print;
use crate::failure::Result;
use crate::settings::{Role, Scope, Settings};
use crate::signals::Stop;
use sample::Sample;
use std::io::{self, IsTerminal};
use std::time::Duration;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

const EXAMPLES: &str = "\
LAG is the stream bytes that a source has yet to read. PRESSURE counts a sink's calls that met back-pressure. DROPS
counts the messages that a sink dropped or a source skipped.

Examples:
  aconn stat
  aconn stat --watch --aeron-directory-name /dev/shm/prices
  aconn stat --prometheus > aconn.prom";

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
    /// Print Prometheus text, once
    #[arg(long, conflicts_with_all = ["json", "watch"])]
    prometheus: bool,
    #[command(flatten)]
    settings: Settings<Self>,
}

impl Scope for Options {
    fn takes(key: &str) -> bool {
        matches!(key, "aeronDirectoryName" | "driverTimeoutMillis")
    }
}

pub fn run(options: &Options) -> Result<()> {
    let connection = Role::Source.validate(&options.settings.values()?)?;
    // Opened afresh each time, so that a dead driver is noticed and a restarted one followed.
    let take = || running_driver(&connection).map(|cnc| Sample::take(&cnc));
    let mut sample = take()?;
    if options.prometheus {
        return print(&render::prometheus(&sample.handles)).map(drop);
    }
    let stop = Stop::on_signal();
    while stop.sleep(Duration::from_millis(options.interval_millis)) {
        sample = take()?.with_rates_since(&sample);
        let text = match (options.json, options.watch) {
            (true, _) => render::json(&sample.handles),
            (false, false) => render::table(&sample.handles),
            (false, true) if io::stdout().is_terminal() => CLEAR_SCREEN.to_owned() + &render::table(&sample.handles),
            (false, true) => render::table(&sample.handles) + "\n",
        };
        if !print(&text)? || !options.watch {
            break;
        }
    }
    Ok(())
}
