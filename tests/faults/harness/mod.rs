//! Kills and pauses the driver, the Archive, a publisher and two consumers in a seeded order, while numbered messages
//! flow. `scripts/soak.sh` sets `ACONN_SOAK_SEED` and `ACONN_SOAK_ROUNDS`.

mod actors;
mod journal;

use crate::isolation::{rerun, role};
use crate::support::*;
use journal::Entry;
use std::collections::{HashMap, HashSet};
use std::process::Stdio;

const LIVENESS_MILLIS: u64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Part {
    Driver,
    Archive,
    Publisher,
    CatchUp,
    Live,
}

const PARTS: [Part; 5] = [Part::Driver, Part::Archive, Part::Publisher, Part::CatchUp, Part::Live];

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    Pause,
}

struct System {
    running: HashMap<Part, Process>,
    config: Value,
    starts: u64,
    site: Site,
}

impl System {
    fn start(&mut self, part: Part) {
        self.starts += 1;
        let actor = |settings| {
            let journal = self.site.file(&format!("{part:?}"));
            let role = json!({"config": with(&self.config, settings), "journal": journal, "start": self.starts});
            Process::spawn(rerun(&[], &role).stdout(Stdio::null()))
        };
        let process = match part {
            Part::Driver => self.site.c_driver(json!({"clientLivenessMillis": LIVENESS_MILLIS})),
            Part::Archive => self.site.archive(&["--attach", "-Daeron.driver.timeout=600000"]),
            Part::Publisher => actor(json!({"record": true})),
            Part::CatchUp => actor(json!({"mode": "CATCH_UP", "recordings": "ALL"})),
            Part::Live => actor(json!({"mode": "LIVE"})),
        };
        self.running.insert(part, process);
    }

    fn inflict(&mut self, fault: Fault, part: Part, random: &mut fastrand::Rng) {
        let mut needs_archive = part == Part::Driver;
        match fault {
            Fault::Kill => {
                self.running.remove(&part);
                self.start(part);
            }
            Fault::Pause => {
                let millis = random.u64(..2 * LIVENESS_MILLIS);
                self.running[&part].signal(libc::SIGSTOP);
                std::thread::sleep(Duration::from_millis(millis));
                self.running[&part].signal(libc::SIGCONT);
                needs_archive = matches!(part, Part::Driver | Part::Archive) && millis > LIVENESS_MILLIS / 2;
            }
        }
        // Aeron's Archive does not reconnect to its driver.
        if needs_archive {
            self.running.remove(&Part::Archive);
            self.start(Part::Archive);
        }
    }

    fn journal(&self, part: Part) -> Vec<Entry> {
        journal::read(&self.site.file(&format!("{part:?}")))
    }

    fn newest(&self, part: Part) -> u64 {
        self.journal(part).iter().rev().find_map(Entry::number).unwrap_or(0)
    }

    /// Waits until `parts` have each seen a message that is later than `number`.
    fn await_beyond(&mut self, parts: &[Part], number: u64) {
        for &part in parts {
            wait_until(&format!("{part:?} to get beyond message {number}"), || {
                for (part, process) in self.running.iter_mut().filter(|(part, _)| **part != Part::Archive) {
                    assert_eq!(process.0.try_wait().unwrap(), None, "{part:?} has ended");
                }
                // On a busy machine the Archive's JVM can miss the short liveness timeout unaided, and then it exits.
                if self.running.get_mut(&Part::Archive).is_some_and(Process::has_ended) {
                    self.start(Part::Archive);
                }
                std::thread::sleep(Duration::from_millis(50));
                self.newest(part) > number
            });
        }
    }

    fn await_flow(&mut self, parts: &[Part]) {
        self.await_beyond(parts, self.newest(Part::Publisher) + 2 * actors::FLUSH_EVERY);
    }
}

fn check_live(journal: &[Entry]) {
    let (mut last_of_session, mut after_gap) = (HashMap::new(), HashSet::new());
    for (at, &entry) in journal.iter().enumerate() {
        match entry {
            Entry::Started => last_of_session.clear(),
            Entry::Corrupt => {
                // The rest of a spoilt batch may be intact. Then comes the flag, unless the consumer is killed first.
                let is_excuse = |entry: &Entry| match *entry {
                    Entry::Notice { kind: ACONN_EVENT_DISCONNECTED, flags, .. } => flags == ACONN_FLAG_BATCH_SUSPECT,
                    entry => entry == Entry::Started,
                };
                let next = &journal[at..journal.len().min(at + actors::BATCH + 1)];
                assert!(next.iter().any(is_excuse), "a corrupt message was not flagged: {next:?}");
                after_gap.extend(last_of_session.keys());
            }
            Entry::Notice { kind: ACONN_EVENT_GAP, session, .. } => _ = after_gap.insert(session),
            Entry::Message { number, session, .. } => {
                let is_hole_reported = after_gap.remove(&session);
                if let Some(last) = last_of_session.insert(session, number) {
                    assert!(number == last + 1 || (number > last && is_hole_reported), "LIVE: {number} after {last}");
                }
            }
            _ => {}
        }
    }
}

fn check_catch_up(journal: &[Entry], recorded: &[u64]) {
    assert!(!journal.contains(&Entry::Corrupt), "CATCH_UP gave a corrupt message");
    let seen: Vec<_> = journal.iter().filter_map(Entry::number).collect();
    assert_eq!(seen.windows(2).find(|pair| pair[0] >= pair[1]), None, "CATCH_UP repeated or reordered");
    assert_eq!(recorded.iter().find(|number| seen.binary_search(number).is_err()), None, "CATCH_UP missed one");
}

fn check_publisher(journal: &[Entry], recorded: &[u64]) {
    for &entry in journal {
        if let Entry::Flushed { first, last } = entry {
            let lost = (first..=last).find(|number| recorded.binary_search(number).is_err());
            assert_eq!(lost, None, "a flush succeeded without it");
        }
    }
}

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |value| value.parse().expect(name))
}

#[test]
fn random_faults_lose_nothing_in_silence() {
    if let Some(role) = role() {
        return actors::act(&role);
    }
    let (site, seed) = (Site::new(), setting("ACONN_SOAK_SEED"));
    let mut random = fastrand::Rng::with_seed(seed);
    let channel = if seed % 2 == 1 { "aeron:ipc".to_owned() } else { udp() };
    let config = with(&site.external(), json!({"channel": channel, "driverTimeoutMillis": 20_000}));
    let mut system = System { running: HashMap::new(), config, starts: 0, site };
    for part in PARTS {
        system.start(part);
        if part == Part::Publisher {
            system.await_flow(&[part]);
        }
    }
    system.await_flow(&[Part::CatchUp, Part::Live]);

    for _ in 0..setting("ACONN_SOAK_ROUNDS") {
        let mut faults = PARTS.map(|part| [(Fault::Kill, part), (Fault::Pause, part)]).concat();
        random.shuffle(&mut faults);
        for (fault, part) in faults {
            eprintln!("seed {seed}: {fault:?} {part:?}");
            system.inflict(fault, part, &mut random);
            // Some faults land while the last is still being recovered from.
            if random.bool() {
                system.await_flow(&[Part::Publisher, Part::CatchUp, Part::Live]);
            }
        }
    }
    system.await_flow(&[Part::Publisher, Part::CatchUp, Part::Live]);
    system.running.remove(&Part::Publisher);

    let mut replay = source(&with(&system.config, json!({"mode": "ARCHIVE", "recordings": "ALL"})));
    let recorded = numbers(&read_to(&mut replay, ACONN_EVENT_REPLAY_ENDED));
    assert!(recorded.is_sorted());
    system.await_beyond(&[Part::CatchUp], recorded.last().unwrap() - 1);
    check_publisher(&system.journal(Part::Publisher), &recorded);
    check_catch_up(&system.journal(Part::CatchUp), &recorded);
    check_live(&system.journal(Part::Live));
    eprintln!("seed {seed}: {} recorded messages are accounted for", recorded.len());
}
