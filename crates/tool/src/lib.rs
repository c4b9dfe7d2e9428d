//! The `aconn` tool.

#![forbid(unsafe_code)]

mod archive;
mod archives;
mod attach;
mod beacon;
mod bench;
mod check;
mod checkpoint;
mod cluster;
mod console;
mod driver;
mod export;
mod failure;
mod framing;
mod publish;
mod purge;
mod recordings;
mod replicate;
mod sequencer;
mod settings;
mod signals;
mod standby;
mod stat;
mod streams;
mod subscribe;

use aconn_base::logging::Lease;
use clap::{CommandFactory, Parser};
use failure::Result;
use settings::Role;
use std::ffi::OsString;

const OVERVIEW: &str = "\
Examples:
  aconn driver &
  aconn sub --stream-id 1001 --count 1 &
  echo hello | aconn pub --stream-id 1001

Exit codes:
  0  success
  1  another failure, such as a full disk or a failed check
  2  a wrong flag or configuration
  3  messages were dropped, missed or skipped, or did not decode
  4  the media driver, the Archive or the cluster is unreachable, or refused
  5  the checkpoint or the recording cannot be used";

/// Publish, read, replay and watch Aeron streams.
#[derive(Parser)]
#[command(name = "aconn", version, after_help = OVERVIEW, max_term_width = 120)]
// The last of a repeated flag counts, except where that could remove data that the first was meant to keep.
#[command(mut_subcommands(|command| {
    let takes_last = command.get_name() != "purge";
    command.args_override_self(takes_last)
}))]
enum Command {
    Pub(publish::Options),
    Sub(subscribe::Options),
    Export(export::Options),
    Cluster(cluster::Options),
    Driver(driver::Options),
    Archive(archive::Options),
    Sequencer(sequencer::Options),
    Recordings(recordings::Options),
    Replicate(replicate::Options),
    Purge(purge::Options),
    Checkpoint(checkpoint::Options),
    Stat(stat::Options),
    Check(check::Options),
    Bench(bench::Options),
    /// Print the JSON Schema of a source's, a sink's or a Cluster session's configuration
    #[command(after_help = "Examples:\n  aconn schema source > source.schema.json")]
    Schema {
        role: Role,
    },
    /// Print a completion script for a shell
    #[command(after_help = "Examples:\n  source <(aconn completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::Pub(options) => publish::run(&options),
        Command::Sub(options) => subscribe::run(&options),
        Command::Export(options) => export::run(&options),
        Command::Cluster(options) => cluster::run(&options),
        Command::Driver(options) => driver::run(&options),
        Command::Archive(options) => archive::run(&options),
        Command::Sequencer(options) => sequencer::run(&options),
        Command::Recordings(options) => recordings::run(&options),
        Command::Replicate(options) => replicate::run(&options),
        Command::Purge(options) => purge::run(&options),
        Command::Checkpoint(options) => checkpoint::run(&options),
        Command::Stat(options) => stat::run(&options),
        Command::Check(options) => check::run(&options),
        Command::Bench(options) => bench::run(&options),
        Command::Schema { role } => console::print(&format!("{:#}\n", role.schema())).map(drop),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "aconn", &mut script);
            console::print(&String::from_utf8_lossy(&script)).map(drop)
        }
    }
}

/// Returns the exit code. The first argument is the tool's name.
pub fn main(arguments: Vec<OsString>) -> u8 {
    let (command, log) = (Command::parse_from(arguments), Lease::take());
    let outcome = run(command);
    // The library's warnings come before the verdict.
    drop(log);
    match outcome {
        Ok(()) => 0,
        Err(failure) => {
            console::say(&failure.message);
            failure.exit as u8
        }
    }
}
