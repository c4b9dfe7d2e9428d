//! Runs the tool on a site, with its output in files.

pub use crate::*;
pub use std::fs;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};

/// A bash script that finds `aconn` on its path, and this site's driver as the default one.
pub fn shell(site: &Site, script: &str) -> Command {
    let tools = Path::new(aconn_path()).parent().unwrap();
    let mut command = Command::new("bash");
    command.args(["-euo", "pipefail", "-c", script]).current_dir(site.file(""));
    command.env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
    command.env("AERON_DIR", site.directory()).env("TERM", "xterm");
    command
}

pub struct Running {
    pub process: Process,
    stdout: PathBuf,
    stderr: PathBuf,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

pub fn start_script(site: &Site, script: &str) -> Running {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    let [stdout, stderr] = ["out", "err"].map(|stream| site.file(&format!("{number}.{stream}")));
    let mut command = shell(site, script);
    command.stdin(Stdio::piped()).stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
    Running { process: Process::spawn(&mut command), stdout, stderr }
}

pub fn start(site: &Site, arguments: &str) -> Running {
    start_script(site, &format!("exec aconn {arguments}"))
}

pub fn run(site: &Site, arguments: &str) -> Ended {
    start(site, arguments).end()
}

/// `aconn pub` on stream 1001, patient enough for a busy machine.
pub const PUB: &str = "pub --stream-id 1001 --offer-timeout-nanos 60e9 --close-timeout-millis 60000";
pub const SUB: &str = "sub --stream-id 1001";

pub fn publish(site: &Site, arguments: &str, input: impl AsRef<[u8]>) -> Ended {
    fs::write(site.file("input"), input).unwrap();
    run(site, &format!("{PUB} {arguments} < input"))
}

pub fn lines(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|number| format!("message {number}\n")).collect()
}

/// The stream bytes of a message from `abi::Sink::send`, and of a segment of a `RemoteArchive`.
pub const FRAME: i64 = 64;
pub const SEGMENT: i64 = 64 * 1024;
pub const PER_SEGMENT: u64 = (SEGMENT / FRAME) as u64;

/// Makes one stopped recording, when no other of the stream is active.
pub fn record(stream: &Value, numbers: std::ops::Range<u64>) -> Recording {
    abi::recorder(stream).send_and_flush(numbers);
    Operator::of(stream).await_stopped()
}

/// One key of each object that a command has printed.
pub fn column(ended: &Ended, key: &str) -> Value {
    ended.json().as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

impl Running {
    pub fn type_in(&mut self, text: &str) {
        self.process.0.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    #[track_caller]
    pub fn await_stdout(&self, part: &str) {
        wait_until(part, || self.stdout().contains(part));
    }

    #[track_caller]
    pub fn await_stderr(&self, part: &str) {
        wait_until(part, || self.stderr().contains(part));
    }

    /// Closes its input, and waits.
    pub fn end(mut self) -> Ended {
        self.process.0.stdin = None;
        let code = self.process.wait().code();
        Ended { code, bytes: fs::read(&self.stdout).unwrap(), stdout: self.stdout(), stderr: self.stderr() }
    }

    /// Ctrl-C, with its input still open.
    pub fn interrupt(mut self) -> Ended {
        self.process.signal(libc::SIGINT);
        self.process.wait();
        self.end()
    }
}

impl Ended {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{:.4000}", self.stderr, self.stdout);
        self
    }

    #[track_caller]
    pub fn ok(self) -> String {
        self.exits(0).stdout
    }

    #[track_caller]
    pub fn fails(self, code: i32, mentions: &[&str]) -> Self {
        assert_mentions(&self.stderr, mentions);
        self.exits(code)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}
