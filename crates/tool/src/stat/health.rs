//! Whether a handle or a driver is doing its job, and if not why.

use aconn_base::ids::EpochMillis;
use aconn_core::runtime::{Condition, HEALTH_NAMES};
use aconn_shm::Cnc;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

/// How long things may take before they count as a problem.
#[derive(Clone, Copy)]
pub struct Limits {
    /// Since a source was polled, or since the process of a sink or a watcher ran.
    pub poll_age: Duration,
    /// For one round of a watcher.
    pub round: Duration,
}

/// The seconds since the time in a counter. A counter that has only just been made holds none.
pub fn seconds_since(time: i64) -> Option<f64> {
    (time > 0).then(|| (EpochMillis::now() - EpochMillis(time)).max(0) as f64 / 1000.0)
}

/// The values of a handle's health counters.
#[derive(Default)]
pub struct Health {
    fields: BTreeMap<&'static str, i64>,
    /// How far each Archive has recorded, by its index in `archives`. None for one that does not answer a source, or
    /// record a sink.
    pub positions: BTreeMap<usize, Option<i64>>,
    cause: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Problem {
    Failed,
    Reconnecting,
    CutOff,
    NotRecording,
    NotPolled,
    Unresponsive,
}

impl Problem {
    /// The problems that a source, or a sink, can have.
    pub fn all_of(kind: &str) -> [Self; 4] {
        match kind {
            "source" => [Self::Failed, Self::Reconnecting, Self::CutOff, Self::NotPolled],
            _ => [Self::Failed, Self::Reconnecting, Self::NotRecording, Self::Unresponsive],
        }
    }

    pub fn name(self) -> &'static str {
        ["failed", "reconnecting", "cut_off", "not_recording", "not_polled", "unresponsive"][self as usize]
    }
}

impl Health {
    /// `text` is the end of the counter's label.
    pub fn set(&mut self, field: usize, value: i64, text: &str) {
        let value = Some(value).filter(|&value| value >= 0);
        match HEALTH_NAMES.get(field) {
            Some(&name) => self.fields.extend(value.map(|value| (name, value))),
            None => _ = self.positions.insert(field - HEALTH_NAMES.len(), value),
        }
        if field == 0 {
            text.clone_into(&mut self.cause);
        }
    }

    pub fn get(&self, name: &str) -> Option<i64> {
        self.fields.get(name).copied()
    }

    pub fn age(&self, name: &str) -> Option<f64> {
        seconds_since(self.get(name)?)
    }

    /// The handle's problems, each with its reason in words.
    pub fn problems(&self, kind: &str, max_poll_age: Duration) -> Vec<(Problem, String)> {
        let [failed, reconnecting, cut_off, idle] = Problem::all_of(kind);
        let is = |condition: Condition| self.get("condition") == Some(condition as i64);
        if is(Condition::Failed) {
            return vec![(failed, format!("it has failed: {}", self.cause))];
        }
        let mut problems = Vec::new();
        if is(Condition::Reconnecting) {
            problems
                .push((reconnecting, "the media driver has dropped or refused it, and it is reconnecting".to_owned()));
        } else if is(Condition::CutOff) {
            let reason =
                if cut_off == Problem::CutOff { "it is cut off from its Archive" } else { "it is not being recorded" };
            problems.push((cut_off, reason.to_owned()));
        }
        if let Some(seconds) = self.age("last_poll_time").filter(|&age| age > max_poll_age.as_secs_f64()) {
            let reason = if idle == Problem::NotPolled { "it has not been polled" } else { "its process has not run" };
            problems.push((idle, format!("{reason} for {seconds:.1} s")));
        }
        problems
    }
}

/// The `cnc.dat` of a live driver. Unlike `attach::running_driver`, this never waits.
pub fn live_driver(directory: &Path, timeout: Duration) -> Result<Cnc, String> {
    let refuse = |cause: String| format!("no media driver answers in {}: {cause}", directory.display());
    let cnc = Cnc::open(directory).map_err(|error| refuse(format!("cnc.dat: {error}")))?;
    // A driver in another container cannot be seen, so only its heartbeat tells. That ticks once a second by default.
    let limit = if cnc.is_mapped_by_driver() == Some(true) { timeout } else { timeout.min(Duration::from_secs(3)) };
    match cnc.heartbeat_age() {
        Some(age) if age <= limit => Ok(cnc),
        Some(age) => Err(refuse(format!("process {} has been silent for {} s", cnc.pid(), age.as_secs()))),
        None => Err(refuse("it has shut down".to_owned())),
    }
}
