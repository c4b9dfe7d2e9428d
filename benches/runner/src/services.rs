//! What a user would run beside a host, with default settings.

use crate::rig::Process;
use anyhow::{Context, Result};
use std::path::Path;
use std::process::{Command, Stdio};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Service {
    /// No process, but a directory on the Archive's disk.
    Disk,
    /// No process, but directories for two drivers that the worker embeds.
    Embedded,
    /// `aconn driver`.
    Driver,
    /// One at each end of a UDP channel.
    TwoDrivers,
    /// `aconn archive`.
    Archive,
    /// The same, with `--no-sync`.
    UnsyncedArchive,
}

/// Dropped in this order: the processes, their files.
pub struct Running {
    processes: Vec<Process>,
    /// The worker's argument: a directory, or the sender's and the receiver's with a comma between.
    pub address: String,
    _files: [TempDir; 2],
}

fn spawn(command: &mut Command) -> Result<Process> {
    let spawned = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    Ok(Process(spawned.with_context(|| format!("cannot run {command:?}"))?))
}

impl Running {
    /// `tool` is the `aconn` to run.
    pub fn start(service: Service, tool: &Path, shared_memory: &Path, disk: &Path) -> Result<Self> {
        let (shared_memory, disk) = (TempDir::new_in(shared_memory)?, TempDir::new_in(disk)?);
        let [near, far] = ["near", "far"].map(|end| shared_memory.path().join(end).display().to_string());
        let driver = |directory| spawn(Command::new(tool).args(["driver", "--aeron-directory-name", directory]));
        let (processes, address) = match service {
            Service::Disk => (vec![], disk.path().display().to_string()),
            Service::Embedded => (vec![], format!("{near},{far}")),
            Service::Driver => (vec![driver(&near)?], near.clone()),
            Service::TwoDrivers => (vec![driver(&near)?, driver(&far)?], format!("{near},{far}")),
            Service::Archive | Service::UnsyncedArchive => {
                let mut command = Command::new(tool);
                command.args(["archive", "--aeron-directory-name", &near, "--archive-dir"]).arg(disk.path());
                command.args((service == Service::UnsyncedArchive).then_some("--no-sync"));
                (vec![spawn(&mut command)?], near.clone())
            }
        };
        Ok(Self { processes, address, _files: [shared_memory, disk] })
    }

    /// With a space between each two.
    pub fn pids(&self) -> String {
        Vec::from_iter(self.processes.iter().map(|process| process.0.id().to_string())).join(" ")
    }
}
