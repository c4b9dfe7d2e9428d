//! What a user would run beside a host, with default settings unless it says otherwise.

use crate::peers;
use crate::rig::Process;
use anyhow::{Context, Result, ensure};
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
    Archive { syncs: bool },
    /// The same, attached to `aconn driver` with the `THROUGHPUT` profile. The worker reaches it over UDP.
    RemoteArchive { syncs: bool },
    /// One broker.
    Kafka,
}

/// On loopback. Each server also takes the port after this.
const ARCHIVE_PORT: u16 = 9710;
const KAFKA_PORT: u16 = 9720;

/// Dropped in this order: the processes, their files.
pub struct Running {
    processes: Vec<Process>,
    /// The worker's argument. A comma parts the two ends, where they differ.
    pub address: String,
    /// The command that empties an Archive.
    purge: Option<Command>,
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
        let aconn = |subcommand: &str, directory: &str| {
            let mut command = Command::new(tool);
            command.args(subcommand.split(' ')).args(["--aeron-directory-name", directory]);
            command
        };
        let archive = |subcommand: &str, directory: &str, syncs: bool| {
            spawn(
                aconn(subcommand, directory)
                    .arg("--archive-dir")
                    .arg(disk.path())
                    .args((!syncs).then_some("--no-sync")),
            )
        };
        let driver = |directory| spawn(&mut aconn("driver", directory));
        let (processes, address) = match service {
            Service::Disk => (vec![], disk.path().display().to_string()),
            Service::Embedded => (vec![], format!("{near},{far}")),
            Service::Driver => (vec![driver(&far)?], far.clone()),
            Service::TwoDrivers => (vec![driver(&near)?, driver(&far)?], format!("{near},{far}")),
            Service::Archive { syncs } => (vec![archive("archive", &far, syncs)?], far.clone()),
            Service::RemoteArchive { syncs } => {
                let port = ARCHIVE_PORT + u16::from(syncs);
                let driver = spawn(&mut aconn("driver --driver-profile THROUGHPUT", &far))?;
                let archive = archive(&format!("archive --attach --udp 127.0.0.1:{port}"), &far, syncs)?;
                (vec![archive, driver], format!("{near},{port}"))
            }
            Service::Kafka => {
                let broker = spawn(peers::java("KafkaBroker")?.arg(disk.path()).args(["0", &KAFKA_PORT.to_string()]))?;
                (vec![broker], format!("127.0.0.1:{KAFKA_PORT}"))
            }
        };
        let is_archive = matches!(service, Service::Archive { .. } | Service::RemoteArchive { .. });
        let purge = is_archive.then(|| aconn("purge --max-size 0 --yes", &far));
        Ok(Self { processes, address, purge, _files: [shared_memory, disk] })
    }

    /// With a space between each two.
    pub fn pids(&self) -> String {
        Vec::from_iter(self.processes.iter().map(|process| process.0.id().to_string())).join(" ")
    }

    /// Removes an Archive's recordings. The kernel would otherwise write them to the disk during the next runs.
    pub fn purge(&mut self) -> Result<()> {
        let Some(purge) = &mut self.purge else { return Ok(()) };
        let output = purge.output()?;
        ensure!(output.status.success(), "aconn purge: {}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }
}
