//! The processes and directories of one stage. They all go when it is dropped.

use super::scratch::Scratch;
use super::task::Task;
use crate::archive::secret;
use crate::failure::{Exit, Failure, Result};
use crate::signals::{Stop, TICK};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::os::{end_with_this_thread, file_in_memory, hand_down};
use aconn_shm::Cnc;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

pub const SHARED_MEMORY: &str = "/dev/shm";
/// How long killed processes have to end. One that is in a write to a stuck disk takes longer.
const KILL_PATIENCE: Duration = Duration::from_secs(3);
/// How much of the end of a process's output is read.
const OUTPUT_LIMIT: u64 = 16 << 10;

/// The time that a stage has, which a signal cuts short.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub deadline: Deadline,
    pub stop: &'a Stop,
}

impl Limit<'_> {
    pub fn check(self, awaited: &str) -> Result<()> {
        if self.stop.is_asked() {
            Err(Exit::Failed.because("interrupted"))
        } else if self.deadline.has_passed() {
            Err(Exit::Failed.because(format_args!("time ran out while waiting for {awaited}")))
        } else {
            Ok(())
        }
    }
}

/// This tool, as it was started: by itself, or by Python with a script or a module before the tool's own arguments.
fn this_tool() -> io::Result<Command> {
    let mut arguments = std::env::args_os();
    let mut command = Command::new(std::env::current_exe()?);
    command.arg0(arguments.next().unwrap_or_default()).args(arguments.take_while(|argument| argument != "bench"));
    // These would change the default settings, or speak for the service that has started this run.
    let is_setting = |name: &str| name.starts_with("AERON_") && name != "AERON_JAR";
    for (name, _) in std::env::vars_os().filter(|(name, _)| is_setting(&name.to_string_lossy())) {
        command.env_remove(name);
    }
    command.env_remove("NOTIFY_SOCKET").env_remove(secret::VARIABLE);
    // In a group of its own, it gets neither the terminal's Ctrl-C nor a kill of this process's group.
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    Ok(command)
}

fn worker(task: &Task, directory: Option<&Path>) -> io::Result<Command> {
    let mut command = this_tool()?;
    command.args(["bench", "--task", &serde_json::to_string(task)?]);
    if let Some(directory) = directory {
        command.arg("--dir").arg(directory);
    }
    Ok(command)
}

fn cannot_start(error: io::Error) -> Failure {
    Exit::Failed.because(format_args!("cannot start a process: {error}"))
}

fn read_end_of(file: &File) -> String {
    let length = file.metadata().map_or(0, |facts| facts.len());
    let start = length.saturating_sub(OUTPUT_LIMIT);
    let mut bytes = vec![0; (length - start) as usize];
    _ = file.read_exact_at(&mut bytes, start);
    String::from_utf8_lossy(&bytes).into_owned()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Driver,
    Archive,
    Worker,
}

struct Process {
    role: Role,
    child: Child,
    stdout: File,
    stderr: File,
}

impl Process {
    fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }

    /// Why it has ended, in its own words if it had any.
    fn failure(&self, status: ExitStatus) -> Failure {
        let exit = [Exit::Lost, Exit::Unreachable].into_iter().find(|&exit| status.code() == Some(exit as i32));
        let stderr = read_end_of(&self.stderr);
        let verdict = stderr.lines().rev().find_map(|line| line.strip_prefix("aconn: "));
        let words = verdict.filter(|_| status.code().is_some()).map(str::to_owned).unwrap_or_else(|| {
            let name = match self.role {
                Role::Driver => "the media driver",
                Role::Archive => "the Archive",
                Role::Worker => "the measuring process",
            };
            let last_line = stderr.lines().rfind(|line| !line.trim().is_empty() && !line.starts_with("NOTE: "));
            format!(
                "{name} ended with {status}{}",
                last_line.map(|line| format!(": {}", line.trim())).unwrap_or_default()
            )
        });
        exit.unwrap_or(Exit::Failed).because(words)
    }
}

/// Names a worker of a `Rig`.
#[derive(Clone, Copy)]
pub struct WorkerId(usize);

pub struct Rig<'a> {
    limit: Limit<'a>,
    processes: Vec<Process>,
    /// Each with its sweeper. The first is in shared memory.
    directories: Vec<(Scratch, Child)>,
}

impl<'a> Rig<'a> {
    pub fn new(limit: Limit<'a>) -> Result<Self> {
        let mut rig = Self { limit, processes: Vec::new(), directories: Vec::new() };
        rig.make_directory(SHARED_MEMORY.as_ref())?;
        Ok(rig)
    }

    /// Call it before any process is started, so that each holds the directory's lock.
    pub fn make_directory(&mut self, parent: &Path) -> Result<PathBuf> {
        let refuse =
            |error| Exit::Failed.because(format_args!("cannot make a directory in {}: {error}", parent.display()));
        let scratch = Scratch::make_in(parent).map_err(refuse)?;
        let sweeper = worker(&Task::Sweep, Some(&scratch.path)).and_then(|mut command| command.spawn());
        let sweeper = sweeper.inspect_err(|_| _ = scratch.remove()).map_err(cannot_start)?;
        let path = scratch.path.clone();
        self.directories.push((scratch, sweeper));
        Ok(path)
    }

    pub fn in_shared_memory(&self, name: &str) -> String {
        self.directories[0].0.path.join(name).display().to_string()
    }

    fn start(&mut self, role: Role, mut command: Command) -> io::Result<()> {
        let (stdout, stderr) = (file_in_memory(&[])?, file_in_memory(&[])?);
        let locks = self.directories.iter().map(|(scratch, _)| scratch.lock.try_clone().map(OwnedFd::from));
        hand_down(&mut command, locks.collect::<io::Result<_>>()?, 0o077);
        end_with_this_thread(&mut command);
        // An Archive keeps a file in the temporary directory, which outlives it.
        command.env("TMPDIR", &self.directories[0].0.path);
        let child = command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).spawn()?;
        self.processes.push(Process { role, child, stdout, stderr });
        Ok(())
    }

    pub fn start_driver(&mut self, directory: &str) -> Result<()> {
        let mut command = this_tool().map_err(cannot_start)?;
        command.args(["driver", "--aeron-directory-name", directory]);
        self.start(Role::Driver, command).map_err(cannot_start)?;
        let is_ready = || Cnc::open(directory.as_ref()).is_ok_and(|cnc| cnc.heartbeat_age().is_some());
        self.wait("the media driver to start", |_| is_ready().then_some(()))
    }

    /// `add_flags` gives `aconn archive` all but its driver's directory.
    pub fn start_archive(&mut self, driver_directory: &str, add_flags: impl FnOnce(&mut Command)) -> Result<()> {
        let mut command = this_tool().map_err(cannot_start)?;
        add_flags(command.args(["archive", "--aeron-directory-name", driver_directory]));
        // A JVM that is killed would leave its performance counters in /tmp.
        let mut java_options = std::env::var_os("JDK_JAVA_OPTIONS").unwrap_or_default();
        java_options.push(" -XX:-UsePerfData");
        command.env("JDK_JAVA_OPTIONS", java_options);
        self.start(Role::Archive, command).map_err(cannot_start)?;
        let is_ready = || Cnc::open(driver_directory.as_ref()).is_ok_and(|cnc| cnc.has_archive());
        self.wait("the Archive to start", |_| is_ready().then_some(()))
    }

    pub fn start_worker(&mut self, task: &Task, directory: Option<&Path>, input: Stdio) -> Result<WorkerId> {
        let mut command = worker(task, directory).map_err(cannot_start)?;
        command.stdin(input);
        self.start(Role::Worker, command).map_err(cannot_start)?;
        Ok(WorkerId(self.processes.len() - 1))
    }

    /// Waits for a worker to end, and gives what it has printed.
    pub fn finish(&mut self, WorkerId(index): WorkerId) -> Result<String> {
        let status = self.wait("the measurement to end", |rig| rig.processes[index].status())?;
        let worker = &self.processes[index];
        if status.success() { Ok(read_end_of(&worker.stdout)) } else { Err(worker.failure(status)) }
    }

    /// Fails if a driver or the Archive ends meanwhile.
    fn wait<T>(&mut self, awaited: &str, mut poll: impl FnMut(&mut Self) -> Option<T>) -> Result<T> {
        loop {
            for server in self.processes.iter_mut().filter(|process| process.role != Role::Worker) {
                if let Some(status) = server.status() {
                    return Err(server.failure(status));
                }
            }
            if let Some(outcome) = poll(self) {
                return Ok(outcome);
            }
            self.limit.check(awaited)?;
            std::thread::sleep(TICK);
        }
    }
}

impl Drop for Rig<'_> {
    fn drop(&mut self) {
        self.processes.iter_mut().for_each(|process| _ = process.child.kill());
        let mut backoff = Backoff::sleeping_until(Deadline::after(KILL_PATIENCE));
        while self.processes.iter_mut().any(|process| process.status().is_none()) {
            if !backoff.pause() {
                // Removing its files would be stuck too, so that is left to the sweepers.
                return;
            }
        }
        for (scratch, sweeper) in &mut self.directories {
            if scratch.remove().is_ok() {
                _ = sweeper.kill().and_then(|()| sweeper.wait());
            }
        }
    }
}
