//! Reads the files in `hosts`.

use crate::scenario::{CALLS, Scenario, Step};

/// What a host can lack and still play every scenario.
const DETAILS: [&str; 3] = ["statuses", "fields", "metrics"];

#[derive(Debug, Default)]
pub struct Host {
    pub name: String,
    pub title: String,
    /// The line of bash that starts its runner.
    pub run: String,
    pub reasons: Vec<Reason>,
}

#[derive(Debug, PartialEq)]
pub enum Subject {
    Lacks(String),
    Skips(String),
}

#[derive(Debug)]
pub struct Reason {
    pub subject: Subject,
    pub text: String,
}

impl Host {
    pub fn all() -> Vec<Self> {
        crate::files_in("hosts").iter().map(|(name, text)| Self::parse(name, text)).collect()
    }

    /// The host that plays the other end of a stream.
    pub fn peer() -> Self {
        Self::all().into_iter().find(|host| host.name == "c").unwrap()
    }

    fn parse(name: &str, text: &str) -> Self {
        let mut host = Self { name: name.to_owned(), ..Self::default() };
        for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
            let (field, value) = line.split_once(": ").unwrap_or_else(|| panic!("{name}.host has {line:?}"));
            let mut add = |subject| host.reasons.push(Reason { subject, text: value.to_owned() });
            match field.split_once(' ') {
                None if field == "title" => host.title = value.to_owned(),
                None if field == "run" => host.run = value.to_owned(),
                None if field == "build" => {}
                Some(("lacks", what)) => add(Subject::Lacks(what.to_owned())),
                Some(("skips", scenario)) => add(Subject::Skips(scenario.to_owned())),
                _ => panic!("{name}.host has {line:?}"),
            }
        }
        assert!(!host.title.is_empty() && !host.run.is_empty(), "{name}.host needs a title and a run");
        host
    }

    pub fn lacks(&self, what: &str) -> bool {
        self.reasons.iter().any(|reason| matches!(&reason.subject, Subject::Lacks(lacked) if lacked == what))
    }

    pub fn passes_over(&self, step: &Step) -> bool {
        step.is_optional && step.needs().iter().any(|need| self.lacks(need))
    }

    /// The index of the first reason why the scenario cannot apply.
    pub fn excuse(&self, scenario: &Scenario) -> Option<usize> {
        let needs = scenario.needs();
        self.reasons.iter().position(|reason| match &reason.subject {
            Subject::Lacks(what) => needs.contains(what),
            Subject::Skips(name) => *name == scenario.name,
        })
    }

    pub fn stale_reasons(&self, scenarios: &[Scenario]) -> Vec<String> {
        let is_needed = |what: &String, scenario: &Scenario| {
            scenario.needs().contains(what) || scenario.steps.iter().any(|step| step.needs().contains(what))
        };
        let is_stale = |reason: &&Reason| match &reason.subject {
            Subject::Lacks(what) if DETAILS.iter().chain(&CALLS).any(|known| known == what) => false,
            Subject::Lacks(what) => !scenarios.iter().any(|scenario| is_needed(what, scenario)),
            Subject::Skips(name) => !scenarios.iter().any(|scenario| scenario.name == *name),
        };
        let describe = |reason: &Reason| format!("{}.host: {:?} matches no scenario", self.name, reason.subject);
        self.reasons.iter().filter(is_stale).map(describe).collect()
    }
}
