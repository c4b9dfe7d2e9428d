//! One run of an embedded Archive's JVM, whose output goes to the library's log.

use crate::failure::{Cause, Result};
use crate::installation::{Installation, JAVA_ADVICE};
use crate::launch::{MAIN_CLASS, prepare_with};
use crate::settings::Settings;
use crate::takeover;
use aconn_base::deadline::Deadline;
use aconn_base::logging::{info, warn};
use aconn_base::os::{Companion, Output};
use std::collections::VecDeque;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Acquire;
use std::time::Duration;

/// How each line of `AconnLauncher` begins, and how the one goes on that says that it serves.
const LAUNCHER_PREFIX: &str = "aconn: ";
const READY: &str = "the Archive is ready";
const START_PATIENCE: Duration = Duration::from_secs(60);
/// An Archive that takes longer to stop is killed, which loses nothing that it has recorded.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
/// How soon a request to stop is noticed.
const TICK: Duration = Duration::from_millis(100);
const MAX_LINE_BYTES: usize = 4096;
/// How many of its last lines explain a JVM's end.
const LAST_LINES: usize = 4;
/// These are meant for the host. A debugger's port, an agent or a heap size would do harm in a second JVM.
const HOST_VARIABLES: [&str; 5] =
    ["JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "LD_PRELOAD", "NOTIFY_SOCKET"];

pub(super) struct Running {
    process: Companion,
    stage: Stage,
    partial_line: Vec<u8>,
    last_lines: VecDeque<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Starting,
    Serving,
    Ended,
}

impl Running {
    /// Returns once the Archive serves, or `is_stopping` is set.
    pub fn start(settings: &Settings, installation: &Installation, is_stopping: &AtomicBool) -> Result<Self> {
        let mut jvm = prepare_with(settings, installation)?;
        for variable in HOST_VARIABLES {
            jvm.command.env_remove(variable);
        }
        // Java decodes paths by the locale, and a service often has none.
        jvm.command.env("LC_ALL", "C.UTF-8");
        let java = jvm.command.get_program().display().to_string();
        let process = jvm.start_companion(MAIN_CLASS);
        let process = process.map_err(|error| Cause::Machine.because(format_args!("cannot run {java}: {error}")))?;
        // Without it, the start after a kill is only slower.
        _ = takeover::write_pid(&settings.recordings, process.pid());
        let mut running =
            Self { process, stage: Stage::Starting, partial_line: Vec::new(), last_lines: VecDeque::new() };
        let deadline = Deadline::after(START_PATIENCE);
        while running.stage == Stage::Starting && !is_stopping.load(Acquire) {
            if deadline.has_passed() {
                let cause = format!("{java} has not started the Archive in {} s", START_PATIENCE.as_secs());
                return Err(Cause::Machine.because(cause));
            }
            running.listen();
        }
        if running.stage == Stage::Ended {
            let by_launcher = running.last_lines.iter().rev().find_map(|line| line.strip_prefix(LAUNCHER_PREFIX));
            let by_java = || format!("{java} cannot run the Archive ({}). {JAVA_ADVICE}", running.last_words());
            return Err(Cause::Machine.because(by_launcher.map_or_else(by_java, str::to_owned)));
        }
        Ok(running)
    }

    /// Returns once `is_stopping` is set and the Archive has been stopped, or with its last words if it ends by itself.
    pub fn serve(mut self, is_stopping: &AtomicBool) -> Result<(), String> {
        while self.stage != Stage::Ended && !is_stopping.load(Acquire) {
            self.listen();
        }
        if self.stage == Stage::Ended {
            return Err(self.last_words());
        }
        let deadline = Deadline::after(if self.process.ask_to_stop() { STOP_PATIENCE } else { Duration::ZERO });
        while self.stage != Stage::Ended && !deadline.has_passed() {
            self.listen();
        }
        if self.stage != Stage::Ended {
            warn("the embedded Archive does not stop, so it is killed. Its next start recovers the recordings");
        }
        Ok(())
    }

    fn last_words(&self) -> String {
        let lines = Vec::from_iter(self.last_lines.iter().map(|line| line.trim_start_matches(LAUNCHER_PREFIX)));
        if lines.is_empty() { "it gave no reason".to_owned() } else { lines.join(" ") }
    }

    fn listen(&mut self) {
        let mut buffer = [0; MAX_LINE_BYTES];
        match self.process.read(&mut buffer, TICK) {
            Output::Silence => {}
            Output::Bytes(count) => {
                for &byte in &buffer[..count] {
                    self.partial_line.push(byte);
                    if byte == b'\n' || self.partial_line.len() == MAX_LINE_BYTES {
                        self.end_line();
                    }
                }
            }
            Output::Ended => {
                self.end_line();
                self.stage = Stage::Ended;
            }
        }
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&std::mem::take(&mut self.partial_line)).trim().to_owned();
        match line.strip_prefix(LAUNCHER_PREFIX) {
            _ if line.is_empty() => return,
            Some(text) if text.starts_with(READY) => {
                self.stage = Stage::Serving;
                self.last_lines.clear();
                return info(text);
            }
            Some(text) => warn(format_args!("embedded Archive: {text}")),
            None => info(format_args!("the embedded Archive's Java: {line}")),
        }
        if self.last_lines.len() == LAST_LINES {
            self.last_lines.pop_front();
        }
        self.last_lines.push_back(line);
    }
}
