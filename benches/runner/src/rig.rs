//! The drivers and the workers, each a process that is started when first needed.

use crate::cases::{Case, Contender, EMPTY_RECORDINGS, IDLE, LOOPBACK};
use crate::cluster::{ELECTION, Members};
use crate::servers::{Servers, Trio};
use crate::services::{Running, Service};
use crate::tables::TABLE;
use crate::udp::{Hosts, Link, Network};
use crate::{peers, stock};
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use tempfile::TempDir;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Driver {
    /// This library's driver, with its default settings.
    Compact,
    /// Aeron's own C driver.
    Stock,
    /// Two C drivers, one at each end.
    Udp(Link),
    /// Aeron's Java driver and Archive, as `scripts/archive.sh` runs them.
    Archive,
    /// The same, but quick to free what a publisher leaves, so that hundreds can come and go each second.
    BriskArchive,
    /// This library's driver, which yields when idle, beside a cluster that has drivers of its own.
    Cluster,
    /// What a user would run, with default settings, from that build.
    Service(Service, Build),
    /// Three servers. A worker that needs a driver embeds one.
    Three(Trio),
}

pub const BRISK: [&str; 4] = [
    "-Daeron.timer.interval=10ms",
    "-Daeron.publication.linger.timeout=10ms",
    "-Daeron.counters.buffer.length=8m",
    "-Daeron.archive.segment.file.length=64k",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Program {
    Native,
    /// A new process for each run, so that its peak memory is that run's.
    FreshNative,
    Iceoryx,
    Java(u8),
    /// The Java worker that also has the clients of Kafka and Chronicle Queue.
    Logs,
    /// Its twin, for three servers.
    Replicated,
    Python,
    Rust,
    Cpp,
}

/// Which library a native worker loads. The drivers are this checkout's, but for a `Driver::Service`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Build {
    Current,
    Baseline,
}

type WorkerKey = (Program, Build, Driver);

pub struct Process(pub Child);

impl Process {
    /// Asks it to shut down, and waits.
    pub fn stop(mut self) -> Result<()> {
        ensure!(Command::new("kill").arg(self.0.id().to_string()).status()?.success(), "cannot stop a process");
        self.0.wait()?;
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

struct Worker {
    process: Process,
    answers: BufReader<ChildStdout>,
}

/// Dropped in this order: the workers, their drivers, the files.
pub struct Rig {
    workers: HashMap<WorkerKey, Worker>,
    drivers: HashMap<Driver, Process>,
    services: HashMap<Driver, Running>,
    /// With the drivers of the UDP cases.
    hosts: Option<Hosts>,
    members: Option<Members>,
    pub servers: Option<Servers>,
    /// By the label of a contender that is measured once for several cases.
    pub kept_answers: HashMap<&'static str, Vec<Value>>,
    /// The stream of each recording, by the task that made it and its number of messages.
    recordings: HashMap<(&'static str, usize), usize>,
    last_stream_id: usize,
    /// The directory of the baseline build.
    baseline: Option<PathBuf>,
    shared_memory: TempDir,
    disk: TempDir,
}

pub fn variable(name: &str) -> Result<String> {
    std::env::var(name).with_context(|| format!("{name} is not set: use scripts/bench.sh"))
}

pub fn start_archive(driver: &Path, recordings: &Path, arguments: &[&str]) -> Result<Process> {
    let mut command = Command::new("scripts/archive.sh");
    // The rows are of the clients, and a disk that syncs would hide them.
    command.arg("--no-sync").arg("--aeron-dir").arg(driver).arg("--archive-dir").arg(recordings).args(arguments);
    Ok(Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?))
}

impl Rig {
    pub fn new(baseline: Option<PathBuf>) -> Result<Self> {
        // Otherwise the loader would quietly fall back on this checkout's.
        if let Some(library) = baseline.as_ref().map(|directory| directory.join("libaeron_connector.so.1")) {
            ensure!(library.is_file(), "{} is missing", library.display());
        }
        let (workers, drivers, services, recordings) = Default::default();
        let (shared_memory, disk) =
            (TempDir::with_prefix_in("aconn-bench-", "/dev/shm")?, TempDir::with_prefix("aconn-bench-")?);
        Ok(Self {
            workers,
            drivers,
            services,
            hosts: None,
            members: None,
            servers: None,
            kept_answers: HashMap::new(),
            recordings,
            last_stream_id: 1000,
            baseline,
            shared_memory,
            disk,
        })
    }

    pub fn directory(&self, driver: Driver) -> PathBuf {
        match driver {
            Driver::Udp(link) => link.directories(self.shared_memory.path()),
            _ => self.shared_memory.path().join(format!("{driver:?}")),
        }
    }

    /// For the next Archive that is started.
    fn archive_directory(&self) -> PathBuf {
        self.disk.path().join(self.last_stream_id.to_string())
    }

    /// Stops the drivers and workers that the case does not need: even idle, they would take turns on the cores.
    pub fn prepare(&mut self, case: &Case) -> Result<()> {
        let needed: HashSet<_> = case.contenders.iter().map(|contender| contender.driver).collect();
        self.workers.retain(|&key, _| {
            case.contenders.iter().any(|contender| (contender.program, contender.build, contender.driver) == key)
        });
        self.drivers.retain(|running, _| needed.contains(running));
        self.services.retain(|running, _| needed.contains(running));
        (self.hosts, self.members) = (None, None);
        if needed.contains(&Driver::Cluster) && case.kind != ELECTION {
            self.members = Some(Members::start(1, self.disk.path())?);
        }
        if let Driver::Udp(_) = case.contenders[0].driver {
            self.hosts = Some(Hosts::start(case, self.shared_memory.path())?);
            return Ok(());
        }
        for driver in needed {
            if !self.drivers.contains_key(&driver) && !self.services.contains_key(&driver) {
                self.start(driver)?;
            }
        }
        Ok(())
    }

    fn start(&mut self, driver: Driver) -> Result<()> {
        if let Driver::Service(service, build) = driver {
            let tool = self.build_directory(build)?.join("aconn");
            self.services.insert(driver, Running::start(service, &tool, self.shared_memory.path(), self.disk.path())?);
            return Ok(());
        }
        // Otherwise it would wait for a killed driver's heartbeat to grow old.
        _ = std::fs::remove_dir_all(self.directory(driver));
        let mut command;
        match driver {
            Driver::Archive | Driver::BriskArchive => {
                self.recordings.clear();
                let settings = if driver == Driver::BriskArchive { &BRISK[..] } else { &[] };
                self.drivers
                    .insert(driver, start_archive(&self.directory(driver), &self.archive_directory(), settings)?);
                return Ok(());
            }
            Driver::Stock => {
                command = Command::new(stock::PROGRAM);
                command.envs(stock::SETTINGS).env("AERON_DIR", self.directory(driver));
            }
            _ => {
                command = Command::new("target/release/aconn");
                command.args(["driver", "--aeron-directory-name"]).arg(self.directory(driver));
                command.args((driver == Driver::Cluster).then_some("--driver-idle-strategy=yield"));
            }
        }
        self.drivers.insert(driver, Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?));
        Ok(())
    }

    /// Where a build's library and tool are.
    pub fn build_directory(&self, build: Build) -> Result<&Path> {
        match build {
            Build::Current => Ok(Path::new("target/release")),
            Build::Baseline => self.baseline.as_deref().context("--baseline was not given"),
        }
    }

    pub fn stop_all(&mut self) {
        self.workers.clear();
        self.drivers.clear();
        self.services.clear();
        (self.hosts, self.members, self.servers) = (None, None, None);
    }

    /// Stops all else.
    pub fn start_three(&mut self, trio: Trio) -> Result<&Servers> {
        self.stop_all();
        Ok(self.servers.insert(Servers::start(trio, self.shared_memory.path(), self.disk.path())?))
    }

    fn command(&self, (program, build, driver): WorkerKey) -> Result<Command> {
        let mut command = match program {
            Program::Native | Program::FreshNative => Command::new("target/bench/worker"),
            Program::Iceoryx => Command::new("target/bench/release/bench-iceoryx"),
            Program::Rust => Command::new("target/release/examples/bench-worker"),
            Program::Cpp => Command::new("target/bench/cpp-worker"),
            Program::Python => Command::new(".tools/venv/bin/python"),
            Program::Java(release) => Command::new(variable(&format!("JAVA{release}_HOME"))? + "/bin/java"),
            Program::Logs => peers::java("LogWorker")?,
            Program::Replicated => peers::java("ReplicatedWorker")?,
        };
        if let Program::Java(_) = program {
            command.args(variable("JAVA_BENCH_OPTIONS")?.split(' '));
            command.arg("-XX:+UseParallelGC");
            command.args(["-cp", &variable("JAVA_BENCH_CLASSPATH")?, "aconn.bench.Worker"]);
        }
        command.args((program == Program::Python).then_some("benches/python/worker.py"));
        // An embedded driver would log that it was given the jar's variable.
        command.env("LD_LIBRARY_PATH", self.build_directory(build)?).env_remove("AERON_JAR");
        match (self.services.get(&driver), &self.servers) {
            (Some(service), _) => command.arg(&service.address).env("SERVICE_PIDS", service.pids()),
            (None, Some(servers)) => command.arg(&servers.addresses),
            (None, None) => command.arg(self.directory(driver)),
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(command)
    }

    pub fn ask(&mut self, key: WorkerKey, line: &str) -> Result<Value> {
        self.tell(key, line)?;
        self.hear(key, line)
    }

    fn tell(&mut self, key: WorkerKey, line: &str) -> Result<()> {
        let mut command = self.command(key)?;
        let worker = match self.workers.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                let mut process = Process(command.spawn().with_context(|| format!("cannot run {command:?}"))?);
                let answers = BufReader::new(process.0.stdout.take().context("it is piped")?);
                entry.insert(Worker { process, answers })
            }
        };
        Ok(writeln!(worker.process.0.stdin.as_ref().context("it is piped")?, "{line}")?)
    }

    fn hear(&mut self, key @ (program, build, driver): WorkerKey, line: &str) -> Result<Value> {
        let (worker, mut answer) = (self.workers.get_mut(&key).context("it has been told")?, String::new());
        ensure!(worker.answers.read_line(&mut answer)? > 0, "{program:?} ended during: {line}");
        self.workers.remove(&(Program::FreshNative, build, driver));
        serde_json::from_str(&answer).with_context(|| format!("{program:?} answered {answer:?} to: {line}"))
    }

    /// A round trip takes this stream and the next.
    pub fn new_stream(&mut self) -> usize {
        self.last_stream_id += 2;
        self.last_stream_id
    }

    fn recording(&mut self, case: &Case, messages: usize, sessions: usize) -> Result<usize> {
        let (program, task) = match case.kind {
            TABLE => (Program::Python, "aconn-record table"),
            // Only values that are marked as rising are searched.
            "range" | "minute" => (Program::Native, "aconn-producer record"),
            "timeline" => (Program::Native, "aconn-recorded record-timeline"),
            _ => (Program::Native, "aconn-valued record"),
        };
        if !self.recordings.contains_key(&(task, messages)) {
            let stream_id = self.new_stream();
            self.ask(
                (program, Build::Current, Driver::Archive),
                &format!("{task} {} {messages} {stream_id} aeron:ipc {sessions} 0", case.size),
            )?;
            self.recordings.insert((task, messages), stream_id);
        }
        Ok(self.recordings[&(task, messages)])
    }

    /// With no `send_rate`, each round trip begins as soon as the last is back.
    pub fn run(
        &mut self,
        case: &Case,
        contender: &Contender,
        millis: usize,
        send_rate: Option<usize>,
    ) -> Result<Value> {
        let Contender { program, build, driver, subject, kind, channel, sessions, recorded, .. } = *contender;
        let stream_id = match recorded {
            Some(messages) => self.recording(case, messages, sessions)?,
            None => self.new_stream(),
        };
        let channel = match driver {
            Driver::Udp(link) => &link.channels(stream_id),
            _ if channel == LOOPBACK => &Network::Loopback.channels(stream_id),
            _ => channel,
        };
        let channel = self.members.as_ref().map_or(channel, |members| &members.endpoints).to_owned();
        let (key, size, amount) = ((program, build, driver), case.size, recorded.unwrap_or(millis));
        let pace = send_rate.map_or(0, |rate| 1_000_000_000 / rate);
        let line = |kind: &str| format!("{subject} {kind} {size} {amount} {stream_id} {channel} {sessions} {pace}");
        if case.kind == IDLE {
            return self.run_through_outage(key, line);
        }
        let answer = self.ask(key, &line(kind.unwrap_or(case.kind)))?;
        let lost = answer["lost"].as_u64().unwrap_or(0);
        ensure!(lost == 0 || case.figures.contains(&"lost"), "{} lost {lost} messages", contender.label);
        if let Some(service) = self.services.get_mut(&driver).filter(|_| case.kind == "throughput") {
            service.purge()?;
        }
        Ok(answer)
    }

    /// The Archive's catalogue holds only the contender's recordings.
    pub fn run_on_new_archive(&mut self, case: &Case, contender: &Contender) -> Result<Value> {
        let Contender { program, build, driver, subject, channel, recorded, .. } = *contender;
        let (stream_id, count, kind) = (self.new_stream(), recorded.context("it has a count")?, case.kind);
        self.stop_all();
        if kind == EMPTY_RECORDINGS {
            let mut fill = Command::new("java");
            fill.args(["--add-opens", "java.base/jdk.internal.misc=ALL-UNNAMED", "-cp", &variable("AERON_JAR")?]);
            fill.arg("tests/archive/FillCatalogue.java").arg(self.archive_directory());
            fill.args([&count.to_string(), &stream_id.to_string(), channel]);
            ensure!(fill.status()?.success(), "cannot fill the catalogue");
        }
        self.start(driver)?;
        self.ask((program, build, driver), &format!("{subject} {kind} {} {count} {stream_id} {channel} 1 0", case.size))
    }

    /// Every contender hears of the same election, in a new cluster. The first says who leads it.
    pub fn run_election(&mut self, case: &Case) -> Result<Vec<Value>> {
        let mut members = Members::start(3, self.disk.path())?;
        let line = |it: &Contender, kind: &str| format!("{} {kind} 32 0 1 {} 1 0", it.subject, members.endpoints);
        let key = |it: &Contender| (it.program, it.build, it.driver);
        let joined = case.contenders.iter().map(|it| self.ask(key(it), &line(it, "join")));
        let leader = joined.collect::<Result<Vec<_>>>()?[0]["leader"].as_u64().context("no leader was named")?;
        members.processes[leader as usize].0.kill()?;
        case.contenders.iter().try_for_each(|it| self.tell(key(it), &line(it, ELECTION)))?;
        case.contenders.iter().map(|it| self.hear(key(it), ELECTION)).collect()
    }

    /// Gives the answers of the three steps as one.
    fn run_through_outage(&mut self, key @ (.., driver): WorkerKey, line: impl Fn(&str) -> String) -> Result<Value> {
        let idle = self.ask(key, &line(IDLE))?;
        self.drivers.remove(&driver);
        let outage = self.ask(key, &line("outage"))?;
        self.start(driver)?;
        let answers = [idle, outage, self.ask(key, &line("recovery"))?];
        Ok(Value::Object(answers.iter().filter_map(Value::as_object).flat_map(Clone::clone).collect()))
    }
}
