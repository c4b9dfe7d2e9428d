//! What looks after the Archives: each `replicate --watch` and `purge --watch` on a driver, and each Archive's free disk.

use super::families::{Families, label};
use super::health::{Limits, seconds_since};
use crate::beacon::{self, field};
use crate::console;
use aconn_base::ids::ClientId;
use aconn_core::runtime::MirrorKey;
use aconn_shm::Cnc;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// `AconnWatch.java` keeps this counter. Its label ends with the Archive's directory.
const FREE_DISK_COUNTER_TYPE: i32 = 4214;
const FREE_DISK_LABEL: &str = "aconn archive free_disk_bytes ";

#[derive(Clone, Copy, PartialEq)]
enum Problem {
    /// Its last round failed.
    Failing,
    /// Its process runs, but its round does not end.
    Stuck,
    /// Its process is dead or stopped.
    Unresponsive,
}

impl Problem {
    const ALL: [Self; 3] = [Self::Failing, Self::Stuck, Self::Unresponsive];

    fn name(self) -> &'static str {
        ["failing", "stuck", "unresponsive"][self as usize]
    }
}

#[derive(Default)]
struct Watcher {
    command: String,
    name: String,
    pid: u32,
    fields: BTreeMap<String, i64>,
    /// The bytes that a purge leaves over its limits, by what keeps them.
    held: BTreeMap<String, i64>,
    failure: Option<String>,
}

impl Watcher {
    fn get(&self, field: &str) -> Option<i64> {
        self.fields.get(field).copied()
    }

    fn age(&self, field: &str) -> Option<f64> {
        seconds_since(self.get(field)?)
    }

    fn problem(&self, limits: Limits) -> Option<(Problem, String)> {
        let pause = self.get(field::PAUSE_MILLIS).unwrap_or(0) as f64 / 1000.0;
        let beyond = |field, limit: f64| self.age(field).filter(|&age| age > limit);
        if let Some(seconds) = beyond(field::HEARTBEAT_TIME, limits.poll_age.as_secs_f64()) {
            Some((Problem::Unresponsive, format!("its process has not run for {seconds:.1} s")))
        } else if let Some(seconds) = beyond(field::ROUND_TIME, pause + limits.round.as_secs_f64()) {
            Some((Problem::Stuck, format!("it has not finished a round for {seconds:.1} s")))
        } else {
            self.failure.as_ref().map(|cause| (Problem::Failing, format!("its last round failed: {cause}")))
        }
    }

    fn figures(&self) -> String {
        let mut parts = Vec::new();
        parts.extend(self.get(field::LACKING_BYTES).map(|bytes| format!("the standby lacks {bytes} bytes")));
        let has_been_level = self.get(field::LACKING_BYTES).and(self.age(field::LEVEL_TIME));
        parts.extend(has_been_level.filter(|&age| age >= 2.0).map(|age| format!("not level for {age:.0} s")));
        let refused = self.get(field::REFUSED_RECORDINGS).filter(|&count| count > 0);
        parts.extend(refused.map(|count| format!("{count} recordings cannot be copied")));
        parts.extend(self.held.iter().map(|(by, bytes)| format!("{bytes} bytes are held back by {by}")));
        if parts.is_empty() { "-".to_owned() } else { parts.join("; ") }
    }
}

pub struct Watchers {
    watchers: Vec<Watcher>,
    /// The free bytes on each Archive's disk, by its directory.
    disks: BTreeMap<String, i64>,
}

impl Watchers {
    pub fn read(cnc: &Cnc) -> Self {
        let mut by_client = BTreeMap::<ClientId, Watcher>::new();
        for counter in cnc.counters_of(beacon::COUNTER_TYPE) {
            let (label, Some(key)) = (counter.label(), MirrorKey::decode(&counter.key())) else { continue };
            let ["aconn", command, field, text] = Vec::from_iter(label.splitn(4, ' '))[..] else { continue };
            let watcher = by_client.entry(key.client_id).or_default();
            match field {
                field::FAILURE => watcher.failure = Some(text.to_owned()),
                field::HELD_BYTES => *watcher.held.entry(text.to_owned()).or_default() += counter.value(),
                _ => _ = watcher.fields.insert(field.to_owned(), counter.value()),
            }
            if field == field::HEARTBEAT_TIME {
                (watcher.command, watcher.name, watcher.pid) = (command.to_owned(), text.to_owned(), key.pid);
            }
        }
        // A watcher has two clients for a moment when its labels change. The later one that is complete counts.
        let complete = by_client.into_values().filter(|watcher| watcher.age(field::HEARTBEAT_TIME).is_some());
        let mut watchers = BTreeMap::new();
        complete.for_each(|it| _ = watchers.insert((it.command.clone(), it.name.clone(), it.pid), it));
        let disks = cnc
            .counters_of(FREE_DISK_COUNTER_TYPE)
            .filter_map(|counter| Some((counter.label().strip_prefix(FREE_DISK_LABEL)?.to_owned(), counter.value())));
        Self { watchers: watchers.into_values().collect(), disks: disks.collect() }
    }

    /// That of the Archive with the least, if there is one.
    pub fn free_disk_bytes(&self) -> Option<i64> {
        self.disks.values().copied().min()
    }

    pub fn has_watcher(&self) -> bool {
        !self.watchers.is_empty()
    }

    /// A line for each watcher that has stopped working. One that fails and tries again is doing its job.
    pub fn problems(&self, limits: Limits) -> impl Iterator<Item = String> {
        self.watchers.iter().filter_map(move |watcher @ Watcher { command, name, pid, .. }| {
            let (_, reason) = watcher.problem(limits).filter(|(problem, _)| *problem != Problem::Failing)?;
            Some(format!("{command} {name} (process {pid}): {reason}"))
        })
    }

    pub fn table(&self, limits: Limits) -> String {
        let watchers = self.watchers.iter().map(|watcher| {
            let (state, details) = match watcher.problem(limits) {
                Some((problem, reason)) => (problem.name(), format!("{reason}; {}", watcher.figures())),
                None => ("working", watcher.figures()),
            };
            let details = details.trim_end_matches("; -").to_owned();
            [watcher.command.clone(), watcher.pid.to_string(), state.to_owned(), watcher.name.clone(), details]
        });
        let disks = self.disks.iter().map(|(directory, bytes)| {
            ["archive", "-", "-", directory, &format!("{bytes} bytes of disk are free")].map(str::to_owned)
        });
        console::table(["COMMAND", "PID", "STATE", "NAME", "DETAILS"], watchers.chain(disks))
    }

    /// One line, so that a refreshing run gives JSON Lines.
    pub fn json(&self, limits: Limits) -> String {
        let watcher = |watcher: &Watcher| {
            let problem = watcher.problem(limits).map(|(it, reason)| json!({"name": it.name(), "reason": reason}));
            json!({
                "command": watcher.command, "name": watcher.name, "pid": watcher.pid, "problem": problem,
                "lastRoundAgeSeconds": watcher.age(field::ROUND_TIME),
                "lackingBytes": watcher.get(field::LACKING_BYTES),
                "lastLevelAgeSeconds": watcher.age(field::LEVEL_TIME),
                "refusedRecordings": watcher.get(field::REFUSED_RECORDINGS),
                "heldBytes": watcher.held,
            })
        };
        let archive = |(directory, bytes)| json!({"directory": directory, "freeDiskBytes": bytes});
        let watchers: Value = self.watchers.iter().map(watcher).collect();
        format!("{}\n", json!({"watchers": watchers, "archives": self.disks.iter().map(archive).collect::<Value>()}))
    }

    pub fn add_to(&self, families: &mut Families, limits: Limits) {
        for (directory, bytes) in &self.disks {
            let help = "The room on the disk of an Archive's directory.";
            families.add("archive_free_disk_bytes", help, &label("directory", directory), bytes);
        }
        for watcher in &self.watchers {
            let labels = [("command", &*watcher.command), ("name", &watcher.name), ("pid", &watcher.pid.to_string())];
            let labels = labels.map(|(name, value)| label(name, value)).join(",");
            let found = watcher.problem(limits).map(|(problem, _)| problem);
            for problem in Problem::ALL {
                let labels = format!("{labels},{}", label("reason", problem.name()));
                families.add(
                    "watcher_problem",
                    "1 while it has this problem.",
                    &labels,
                    u8::from(found == Some(problem)),
                );
            }
            let mut gauge =
                |name, help, value: Option<f64>| value.map(|value| families.add(name, help, &labels, value));
            let count = |field| watcher.get(field).map(|value| value as f64);
            gauge("watcher_last_round_age_seconds", "The time since a round ended.", watcher.age(field::ROUND_TIME));
            gauge("replicate_lacking_bytes", "The stream bytes that the standby lacks.", count(field::LACKING_BYTES));
            gauge("replicate_refused_recordings", "Those that cannot be copied.", count(field::REFUSED_RECORDINGS));
            let help = "The time since the standby was level, or since the command started.";
            gauge("replicate_last_level_age_seconds", help, watcher.age(field::LEVEL_TIME));
            for (by, bytes) in &watcher.held {
                let help = "The stream bytes that are over a limit and stay, by what keeps them.";
                families.add("purge_held_bytes", help, &format!("{labels},{}", label("by", by)), bytes);
            }
        }
    }
}
