//! Three servers on loopback that keep one log between them, each synced before it acknowledges.

use crate::peers;
use crate::rig::{Process, variable};
use anyhow::{Context, Result, ensure};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use tempfile::TempDir;

const FIRST_PORT: usize = 9800;
const PORTS_PER_SERVER: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Trio {
    /// `aconn sequencer`, with default settings.
    Sequencer,
    /// The same members, with a service that sends each message back.
    Echo,
    Kafka,
}

/// Dropped in this order: the processes, their files.
pub struct Servers {
    pub processes: Vec<Process>,
    /// As their clients are given them.
    pub addresses: String,
    _shared_memory: TempDir,
    disk: TempDir,
}

fn log_of(disk: &TempDir, id: usize) -> PathBuf {
    disk.path().join(format!("{id}.log"))
}

impl Servers {
    /// Kafka's clients wait for their brokers, and the others' members have a leader when this returns.
    pub fn start(trio: Trio, shared_memory: &Path, disk: &Path) -> Result<Self> {
        let (shared_memory, disk) = (TempDir::new_in(shared_memory)?, TempDir::new_in(disk)?);
        let ports = [0, 1, 2].map(|id| FIRST_PORT + id * PORTS_PER_SERVER);
        let address = |id: usize| match trio {
            Trio::Kafka => format!("127.0.0.1:{}", ports[id]),
            _ => format!("{id}=127.0.0.1:{}", ports[id]),
        };
        let addresses = [0, 1, 2].map(address).join(",");
        if trio == Trio::Echo {
            let mut javac = Command::new("javac");
            javac.args(["-cp", &variable("AERON_JAR")?, "-d"]).arg(disk.path());
            javac.args(["examples/cluster/Service.java", "tests/cluster/Echo.java"]);
            ensure!(javac.status()?.success(), "cannot compile the echo service");
        }
        let start = |id: usize| {
            let (mut command, directory) = (Command::new("target/release/aconn"), disk.path().join(id.to_string()));
            if trio == Trio::Kafka {
                command = peers::java("KafkaBroker")?;
                command.arg(directory).arg(id.to_string()).args(ports.map(|port| port.to_string()));
            } else {
                command.args(["sequencer", "--member", &id.to_string(), "--members", &addresses, "--dir"]);
                command.arg(directory).arg("--aeron-directory-name").arg(shared_memory.path().join(id.to_string()));
            }
            if trio == Trio::Echo {
                command.args(["-Daeron.cluster.service.class.name=Echo", "-Daconn.snapshots=false"]);
                command.env("ARCHIVE_CLASSPATH", disk.path());
            }
            Ok(Process(command.stdout(Stdio::null()).stderr(File::create(log_of(&disk, id))?).spawn()?))
        };
        let servers = Self {
            processes: (0..3).map(start).collect::<Result<_>>()?,
            addresses,
            _shared_memory: shared_memory,
            disk,
        };
        if trio != Trio::Kafka {
            servers.await_leader()?;
        }
        Ok(servers)
    }

    /// Waits until one leads and both others follow.
    fn await_leader(&self) -> Result<usize> {
        let last_role = |id: usize| {
            let log = fs::read_to_string(log_of(&self.disk, id)).unwrap_or_default();
            let role_in =
                |line: &str| ["leads in term", "follows in term"].into_iter().find(|role| line.contains(role));
            log.lines().rev().find_map(role_in)
        };
        let leader = (0..300).find_map(|_| {
            std::thread::sleep(Duration::from_millis(200));
            let roles = [0, 1, 2].map(last_role);
            roles.iter().position(|&role| role == Some("leads in term")).filter(|_| !roles.contains(&None))
        });
        leader.context("the members have elected no leader")
    }

    pub fn kill_leader(&mut self) -> Result<()> {
        let leader = self.await_leader()?;
        Ok(self.processes[leader].0.kill()?)
    }
}
