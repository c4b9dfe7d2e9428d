//! `aconn bench`. This file is its command line.
//!
//! The command's own process measures nothing. For each `Stage`, `survey` makes a `Rig` of new directories and of
//! processes, which are this tool again: drivers, an Archive, and the workers that send and time messages. So a stage
//! that is stuck, even in a system call, is ended on time, and leaves nothing that could disturb the next.
//!
//! A stream has a near worker, which times it, and a far one, which checks and echoes. They agree on ports over a
//! `Control` connection. With `--peer`, the far one is started by the other host's `listener`.

mod advice;
mod control;
mod figures;
mod host;
mod listener;
mod report;
mod rig;
mod scratch;
mod survey;
mod task;
mod worker;

use crate::console;
use crate::failure::{Exit, Result};
use crate::signals::Stop;
use report::Report;
use std::path::PathBuf;
use std::time::Duration;
use survey::{DEFAULT_ROW_MILLIS, Plan};
use task::Task;

const EXAMPLES: &str = "\
It takes under a minute, with drivers and an Archive of its own. The rows of recording need what `aconn archive` does:
Java 17 or later, and Aeron's jar. The other rows need nothing.

Examples:
  aconn bench
  aconn bench --dir /var/lib/recordings --json
  aconn bench --listen 10.0.0.1:8020     # on one host
  aconn bench --peer 10.0.0.1:8020       # on the other";

/// Measure latency and throughput on this machine or to another, and name the settings that would help
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Options {
    /// Measure recording on the disk of this directory. By default it is the current one
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath, conflicts_with_all = ["listen", "peer"])]
    dir: Option<PathBuf>,
    /// Aeron's jar. By default that of AERON_JAR, or else the one that is installed with this tool
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath, conflicts_with_all = ["listen", "peer"])]
    jar: Option<PathBuf>,
    /// Answer the --peer of other hosts at this address of this host, until Ctrl-C or SIGTERM
    #[arg(long, value_name = "HOST:PORT", value_parser = address, conflicts_with_all = ["peer", "json", "row_millis"])]
    listen: Option<String>,
    /// Measure the network to the host that listens at this address
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    peer: Option<String>,
    /// How long each row of latency is measured. A row of throughput takes half as long
    #[arg(long, value_name = "MILLIS", default_value_t = DEFAULT_ROW_MILLIS)]
    #[arg(value_parser = clap::value_parser!(u64).range(10..=5000))]
    row_millis: u64,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Makes this process a worker of another `aconn bench`.
    #[arg(long, hide = true, value_parser = |text: &str| serde_json::from_str::<Task>(text))]
    task: Option<Task>,
}

fn address(text: &str) -> Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => Ok(text.to_owned()),
        _ => Err("give a host and a port, such as 10.0.0.1:8020 or [fd00::1]:8020"),
    }
}

impl Options {
    fn plan(&self) -> Result<Plan> {
        if let Some(directory) = &self.dir {
            let refuse = |error| Exit::Usage.because(format_args!("--dir {}: {error}", directory.display()));
            directory.read_dir().map_err(refuse)?;
        }
        if let Some(jar) = self.jar.as_ref().filter(|jar| !jar.is_file()) {
            return Err(Exit::Usage.because(format_args!("--jar {}: there is no such file", jar.display())));
        }
        Ok(Plan {
            row_length: Duration::from_millis(self.row_millis),
            directory: self.dir.clone(),
            jar: self.jar.clone(),
            peer: self.peer.clone(),
        })
    }
}

pub fn run(options: &Options) -> Result<()> {
    if let Some(task) = &options.task {
        return worker::run(task, options.dir.as_deref().unwrap_or(".".as_ref()));
    }
    let stop = Stop::on_signal();
    if let Some(address) = &options.listen {
        return listener::run(address, &stop);
    }
    let survey = survey::run(&options.plan()?, &stop);
    // An exit code of 0 always comes with a report, even if Ctrl-C came before the first row.
    if survey.failure.is_none() || survey.stages.values().any(Result::is_ok) {
        let report = Report::of(&survey);
        console::print(&if options.json { report.json() } else { report.text() })?;
    }
    survey.failure.map_or(Ok(()), Err)
}
