//! A host's runner process, and the tasks in it.

use crate::Result;
use crate::host::Host;
use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use support::PATIENCE;
use tempfile::NamedTempFile;

const TASKS: usize = 64;

/// Where the lines of each task that is in use go. It is `None` once the runner has ended or broken the protocol.
type Routes = Arc<Mutex<Option<BTreeMap<usize, Sender<String>>>>>;

pub struct Runner {
    process: Mutex<Child>,
    input: Mutex<Option<ChildStdin>>,
    routes: Routes,
    log: NamedTempFile,
}

impl Runner {
    pub fn start(host: &Host) -> Arc<Self> {
        let log = NamedTempFile::new().unwrap();
        let mut command = Command::new("bash");
        // The runners have hundreds of threads that poll, which on a busy machine would starve the servers' few.
        command.arg("-c").arg(format!("exec nice -n 10 {}", host.run)).current_dir(crate::checkout());
        // A signal to the group reaches the runner's children too.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped());
        let append = || std::fs::File::options().append(true).open(log.path()).unwrap();
        let mut process = command.stderr(append()).spawn().unwrap();
        let routes = Routes::new(Mutex::new(Some(BTreeMap::new())));
        let (output, their_routes, mut complaints) = (process.stdout.take().unwrap(), routes.clone(), append());
        std::thread::spawn(move || {
            for line in BufReader::new(output).split(b'\n').map_while(std::io::Result::ok) {
                let line = String::from_utf8_lossy(&line);
                if route(&their_routes, &line).is_none() {
                    _ = writeln!(complaints, "The runner wrote a line that is for no task: {line:.200}");
                    break;
                }
            }
            *their_routes.lock().unwrap() = None;
        });
        Arc::new(Self { input: Mutex::new(process.stdin.take()), process: Mutex::new(process), routes, log })
    }

    pub fn has_ended(&self) -> bool {
        self.routes.lock().unwrap().is_none()
    }

    pub fn new_task(self: &Arc<Self>) -> Result<Task> {
        let mut routes = self.routes.lock().unwrap();
        let routes = routes.as_mut().ok_or("the runner has ended")?;
        let number = (0..TASKS).find(|number| !routes.contains_key(number)).ok_or("every task is in use")?;
        let (sender, lines) = channel();
        routes.insert(number, sender);
        Ok(Task { runner: self.clone(), number, lines, heard: Vec::new(), is_busy: false })
    }

    /// Sends a signal to the runner and its children.
    pub fn signal(&self, signal: i32) {
        let mut process = self.process.lock().unwrap();
        if process.try_wait().unwrap().is_none() {
            // SAFETY: the group is that of our own child, which has not been reaped.
            unsafe { libc::kill(-(process.id() as i32), signal) };
        }
    }

    pub fn end_input(&self) {
        *self.input.lock().unwrap() = None;
    }

    pub fn await_exit(&self) -> Result {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match self.process.lock().unwrap().try_wait().unwrap() {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(format!("the runner ended with {status}")),
                None => std::thread::sleep(Duration::from_millis(10)),
            }
        }
        Err("the runner did not end".to_owned())
    }

    pub fn thread_count(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/task", self.process.lock().unwrap().id())).map_or(0, Iterator::count)
    }

    /// The last lines of its standard error.
    pub fn log_tail(&self, count: usize) -> Vec<String> {
        let bytes = std::fs::read(self.log.path()).unwrap();
        let lines = Vec::from_iter(String::from_utf8_lossy(&bytes).lines().map(|line| format!("{line:.300}")));
        lines[lines.len().saturating_sub(count)..].to_vec()
    }
}

fn route(routes: &Routes, line: &str) -> Option<()> {
    let (task, rest) = line.split_once(' ')?;
    // A task that a failed scenario has given up on may still write.
    _ = routes.lock().unwrap().as_ref()?.get(&task.parse().ok()?)?.send(rest.trim_end().to_owned());
    Some(())
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.signal(libc::SIGKILL);
        _ = self.process.lock().unwrap().wait();
    }
}

/// All that a runner wrote for one command.
pub struct Reply {
    pub notes: Vec<String>,
    /// The words after `ok`, or the status and the text after `error`.
    pub answer: std::result::Result<String, (String, String)>,
}

pub struct Task {
    runner: Arc<Runner>,
    pub number: usize,
    lines: Receiver<String>,
    /// What has come so far for the present command.
    pub heard: Vec<String>,
    pub is_busy: bool,
}

fn is_answer(line: &str) -> bool {
    matches!(line.split(' ').next(), Some("ok" | "error"))
}

impl Task {
    pub fn tell(&mut self, command: &str) -> Result {
        assert!(!self.is_busy, "a scenario gives a command to a task that it has not joined");
        self.is_busy = true;
        let mut input = self.runner.input.lock().unwrap();
        let input = input.as_mut().ok_or("the runner's input has ended")?;
        let line = format!("{} {command}\n", self.number);
        input.write_all(line.as_bytes()).map_err(|error| format!("the runner takes no input: {error}"))
    }

    /// Waits until the answer has come, or else the note `awaited`. It is false if the time runs out.
    pub fn listen(&mut self, awaited: Option<&str>, timeout: Duration) -> Result<bool> {
        let deadline = Instant::now() + timeout;
        while !self.heard.last().is_some_and(|line| is_answer(line) || Some(line.as_str()) == awaited) {
            match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) => self.heard.push(line),
                Err(RecvTimeoutError::Timeout) => return Ok(false),
                Err(RecvTimeoutError::Disconnected) => return Err("the runner has ended".to_owned()),
            }
        }
        Ok(true)
    }

    pub fn reply(&mut self) -> Result<Reply> {
        // A wait of the host's own, for PATIENCE, must have the time to say that it ran out.
        if !self.listen(None, PATIENCE + PATIENCE / 4)? {
            return Err("no answer came".to_owned());
        }
        let (mut notes, split) = (std::mem::take(&mut self.heard), |text: &str| {
            let (first, rest) = text.split_once(' ').unwrap_or((text, ""));
            (first.to_owned(), rest.to_owned())
        });
        self.is_busy = false;
        let (word, rest) = split(&notes.pop().unwrap());
        Ok(Reply { notes, answer: if word == "ok" { Ok(rest) } else { Err(split(&rest)) } })
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        // The number of a task that never answered stays taken.
        if let Some(routes) = self.runner.routes.lock().unwrap().as_mut().filter(|_| !self.is_busy) {
            routes.remove(&self.number);
        }
    }
}

/// The runner that a host's scenarios share. One that has ended is replaced.
pub struct SharedRunner<'a> {
    pub host: &'a Host,
    present: Mutex<Option<Arc<Runner>>>,
}

impl<'a> SharedRunner<'a> {
    pub fn of(host: &'a Host) -> Self {
        Self { host, present: Mutex::new(None) }
    }

    /// Has it load its binding and open a source, so that no scenario waits for that. The scenarios judge it later.
    pub fn warm_up(&self, config: &str) -> Result {
        let mut task = self.get().new_task()?;
        task.tell(&format!("source 0 {config}"))?;
        if task.reply()?.answer.is_ok() {
            task.tell("close 0")?;
            task.reply()?;
        }
        Ok(())
    }

    pub fn get(&self) -> Arc<Runner> {
        let mut present = self.present.lock().unwrap();
        present.take_if(|runner| runner.has_ended());
        present.get_or_insert_with(|| Runner::start(self.host)).clone()
    }
}
