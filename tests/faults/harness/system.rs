//! The processes under test. One that ends without being killed fails the harness.

use super::actors;
use super::journal::{self, Entry};
use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Stdio;
use support::isolation::rerun;
use support::*;

/// The length of a term too.
pub const SEGMENT: i64 = 256 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Driver,
    Archive,
    Publisher,
    CatchUp,
    Live,
    /// A second publisher of the same stream.
    Rival,
    /// The publisher of the relay's input.
    Feeder,
    Relay,
    /// On the same driver, with `archives`.
    SecondArchive,
}

pub const PARTS: [Part; 5] = [Part::Driver, Part::Archive, Part::Publisher, Part::CatchUp, Part::Live];
/// CatchUp follows both publishers behind a token, and Live reads the relay's output.
pub const CROWD: [Part; 8] =
    [Part::Driver, Part::Archive, Part::Publisher, Part::Rival, Part::CatchUp, Part::Feeder, Part::Relay, Part::Live];

pub const PAIR: [Part; 5] = [Part::Driver, Part::Archive, Part::SecondArchive, Part::Publisher, Part::CatchUp];

pub const SECOND_CONTROL_STREAM: i32 = 11;
pub const RELAY_INPUT: i32 = 1002;
pub const RELAY_OUTPUT: i32 = 1003;

pub struct System {
    /// Only a crowd has one.
    pub relay: Option<RelayExample>,
    running: HashMap<Part, Process>,
    pub config: Value,
    starts: u64,
    site: Site,
}

impl System {
    pub fn new(channel: &str, parts: &[Part]) -> Self {
        let site = Site::new();
        // Longer than any pause, and than two killed publishers in a row stay recorded.
        let mut patient =
            json!({"channel": channel, "driverTimeoutMillis": 30_000, "archive": {"timeoutMillis": 30_000}});
        if parts.contains(&Part::SecondArchive) {
            let (first, second) = (patient["archive"].take(), json!({"controlRequestStreamId": SECOND_CONTROL_STREAM}));
            patient["archives"] = json!([first, with(&first, second)]);
        }
        let relay = parts.contains(&Part::Relay).then(|| RelayExample::build(&site));
        let mut system =
            Self { relay, running: HashMap::new(), config: with(&site.external(), patient), starts: 0, site };
        for &part in parts {
            system.start(part);
            if part == Part::Publisher {
                system.await_flow(part, &[part]);
            }
        }
        system.settle();
        system
    }

    pub fn start(&mut self, part: Part) {
        self.starts += 1;
        let (start, is_crowd) = (actors::first_number(part as u64, self.starts), self.relay.is_some());
        let actor = |settings| {
            let role = json!({"config": with(&self.config, settings), "journal": self.path(part), "start": start});
            Process::spawn(rerun(&[], &role).stdout(Stdio::null()))
        };
        let segments = format!("-Daeron.archive.segment.file.length={SEGMENT}");
        let process = match part {
            Part::Driver => self.site.c_driver(json!({"termBufferLength": SEGMENT, "ipcTermBufferLength": SEGMENT})),
            // With this timeout it outlives its driver until the harness kills it.
            Part::Archive => self.site.archive(&["--attach", "-Daeron.driver.timeout=600000", &segments]),
            Part::SecondArchive => {
                let control = format!("-Daeron.archive.local.control.stream.id={SECOND_CONTROL_STREAM}");
                let directory = format!("--archive-dir={}", self.site.file("second").display());
                self.site.archive(&["--attach", "-Daeron.driver.timeout=600000", &segments, &control, &directory])
            }
            Part::Publisher | Part::Rival => actor(json!({"record": true})),
            Part::Feeder => actor(json!({"record": true, "streamId": RELAY_INPUT})),
            Part::Relay => {
                let [input, output] = [RELAY_INPUT, RELAY_OUTPUT].map(|id| with(&self.config, json!({"streamId": id})));
                Process::spawn(&mut self.relay.as_ref().unwrap().command(&input, &output))
            }
            Part::CatchUp if is_crowd => actor(json!({"mode": "CATCH_UP", "recordings": "ALL", "publishers": "MANY"})),
            Part::Live if is_crowd => actor(json!({"mode": "LIVE", "streamId": RELAY_OUTPUT})),
            Part::CatchUp if self.has_pair() => actor(json!({"mode": "CATCH_UP", "recordings": "ALL"})),
            Part::CatchUp => actor(json!({"mode": "CATCH_UP", "recordings": "ALL", "skipMissing": true})),
            Part::Live => actor(json!({"mode": "LIVE"})),
        };
        assert!(self.running.insert(part, process).is_none());
    }

    fn has_pair(&self) -> bool {
        self.config["archives"].is_array()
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

    /// Waits until `parts` have each got beyond what `publisher` has accepted so far.
    pub fn await_flow(&mut self, publisher: Part, parts: &[Part]) {
        let accepted = self.last(publisher, |entry| if let Entry::Accepted(n) = entry { Some(n) } else { None });
        let number = accepted.unwrap_or(0) + 2 * actors::FLUSH_EVERY;
        let its = |entry: Entry| entry.number().filter(|&number| actors::publisher_of(number) == publisher as u64);
        for &part in parts {
            let what = format!("{part:?} to get beyond message {number} of {publisher:?}");
            self.await_that(&what, |system| system.last(part, its) > Some(number));
        }
    }

    pub fn settle(&mut self) {
        if self.has_pair() {
            return self.await_flow(Part::Publisher, &[Part::Publisher, Part::CatchUp]);
        } else if self.relay.is_none() {
            return self.await_flow(Part::Publisher, &[Part::Publisher, Part::CatchUp, Part::Live]);
        }
        for (from, to) in [(Part::Publisher, Part::CatchUp), (Part::Rival, Part::CatchUp), (Part::Feeder, Part::Live)] {
            self.await_flow(from, &[from, to]);
        }
    }

    /// The recorded messages, from `start` on.
    pub fn replay(&self, start: Value) -> Vec<Seen> {
        let config = archived(&with(&self.config, json!({"skipMissing": true})), start);
        messages(&read_to(&mut abi::source(&config), ACONN_EVENT_REPLAY_ENDED)).cloned().collect()
    }
}
