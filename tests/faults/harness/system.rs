//! The processes under test. One that ends without being killed fails the harness.

use super::actors;
use super::journal::{self, Entry};
use crate::isolation::rerun;
use crate::support::*;
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;

/// The length of a term too.
pub const SEGMENT: i64 = 256 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Driver,
    Archive,
    Publisher,
    CatchUp,
    Live,
}

pub const PARTS: [Part; 5] = [Part::Driver, Part::Archive, Part::Publisher, Part::CatchUp, Part::Live];

pub struct System {
    running: HashMap<Part, Process>,
    pub config: Value,
    starts: u64,
    site: Site,
}

impl System {
    pub fn new(channel: &str) -> Self {
        let site = Site::new();
        // Longer than any pause, and than two killed publishers in a row stay recorded.
        let patient = json!({"channel": channel, "driverTimeoutMillis": 30_000, "archive": {"timeoutMillis": 30_000}});
        let mut system = Self { running: HashMap::new(), config: with(&site.external(), patient), starts: 0, site };
        for part in PARTS {
            system.start(part);
            if part == Part::Publisher {
                system.await_flow(&[part]);
            }
        }
        system.settle();
        system
    }

    pub fn start(&mut self, part: Part) {
        self.starts += 1;
        let actor = |settings| {
            let role =
                json!({"config": with(&self.config, settings), "journal": self.path(part), "start": self.starts});
            Process::spawn(rerun(&[], &role).stdout(Stdio::null()))
        };
        let segments = format!("-Daeron.archive.segment.file.length={SEGMENT}");
        let process = match part {
            Part::Driver => self.site.c_driver(json!({"termBufferLength": SEGMENT, "ipcTermBufferLength": SEGMENT})),
            // With this timeout it outlives its driver until the harness kills it.
            Part::Archive => self.site.archive(&["--attach", "-Daeron.driver.timeout=600000", &segments]),
            Part::Publisher => actor(json!({"record": true})),
            Part::CatchUp => actor(json!({"mode": "CATCH_UP", "recordings": "ALL", "skipMissing": true})),
            Part::Live => actor(json!({"mode": "LIVE"})),
        };
        assert!(self.running.insert(part, process).is_none());
    }

    pub fn assert_running(&mut self) {
        for (part, process) in &mut self.running {
            assert_eq!(process.0.try_wait().unwrap(), None, "{part:?} has ended unaided");
        }
    }

    pub fn kill(&mut self, part: Part) {
        self.assert_running();
        self.running.remove(&part);
    }

    pub fn signal(&self, part: Part, signal: i32) {
        self.running[&part].signal(signal);
    }

    /// Has the CATCH_UP consumer stop polling, or go on, while the library's own thread runs.
    pub fn set_stalled(&self, is_stalled: bool) {
        let file = actors::stall_file(&self.path(Part::CatchUp));
        if is_stalled { std::fs::write(file, "") } else { std::fs::remove_file(file) }.unwrap();
    }

    fn path(&self, part: Part) -> PathBuf {
        self.site.file(&format!("{part:?}"))
    }

    pub fn journal(&self, part: Part) -> Vec<Entry> {
        journal::read(&self.path(part))
    }

    pub fn last<T>(&self, part: Part, pick: impl FnMut(Entry) -> Option<T>) -> Option<T> {
        journal::read_back(&self.path(part)).find_map(pick)
    }

    pub fn newest(&self, part: Part) -> u64 {
        self.last(part, |entry| entry.number()).unwrap_or(0)
    }

    #[track_caller]
    pub fn await_that(&mut self, what: &str, is_so: impl Fn(&Self) -> bool) {
        wait_until(what, || {
            self.assert_running();
            std::thread::sleep(Duration::from_millis(20));
            is_so(self)
        });
    }

    /// Waits until `parts` have each got beyond what the publisher has accepted so far.
    pub fn await_flow(&mut self, parts: &[Part]) {
        let accepted = self.last(Part::Publisher, |entry| if let Entry::Accepted(n) = entry { Some(n) } else { None });
        let number = accepted.unwrap_or(0) + 2 * actors::FLUSH_EVERY;
        for &part in parts {
            self.await_that(&format!("{part:?} to get beyond message {number}"), |system| system.newest(part) > number);
        }
    }

    pub fn settle(&mut self) {
        self.await_flow(&[Part::Publisher, Part::CatchUp, Part::Live]);
    }

    /// The recorded messages, from `start` on.
    pub fn replay(&self, start: Value) -> Vec<Seen> {
        let config = archived(&with(&self.config, json!({"skipMissing": true})), start);
        messages(&read_to(&mut abi::source(&config), ACONN_EVENT_REPLAY_ENDED)).cloned().collect()
    }
}
