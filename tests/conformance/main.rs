//! Every host must pass the same scenarios. README.md describes those, and the protocol of the hosts' runners.

mod config;
mod coverage;
mod events;
mod host;
mod judge;
mod messages;
mod play;
mod runner;
mod scenario;
mod stage;
mod suite;
mod table;

use host::Host;
use scenario::Scenario;
use std::path::{Path, PathBuf};
use suite::Outcome;

/// The cause of a failure, in words.
type Result<T = ()> = std::result::Result<T, String>;

/// The checkout whose hosts are tested.
fn checkout() -> PathBuf {
    std::env::var_os("ACONN_CHECKOUT").map_or_else(|| support::root().to_owned(), PathBuf::from)
}

fn read(path: impl AsRef<Path>) -> String {
    let path = checkout().join(path);
    std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// The name, less its extension, and the text of each file in one of this suite's directories.
fn files_in(directory: &str) -> Vec<(String, String)> {
    let entries = checkout().join("tests/conformance").join(directory).read_dir().unwrap();
    let named = |path: PathBuf| (path.file_stem().unwrap().to_str().unwrap().to_owned(), read(&path));
    let mut files = Vec::from_iter(entries.map(|entry| named(entry.unwrap().path())));
    files.sort();
    files
}

#[test]
fn the_scenarios_cover_each_guarantee_status_event_and_key() {
    let problems = coverage::problems(&Scenario::all());
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}

#[test]
fn each_reason_of_a_host_names_something_that_exists() {
    let scenarios = Scenario::all();
    let problems = Vec::from_iter(Host::all().iter().flat_map(|host| host.stale_reasons(&scenarios)));
    assert!(problems.is_empty(), "\n{}\n", problems.join("\n"));
}

#[test]
#[ignore = "it needs the runners, so scripts/test-conformance.sh runs it"]
fn every_host_passes_every_scenario() {
    let setting = |name| std::env::var(name).unwrap_or_default();
    let (named_hosts, part_of_name) = (setting("ACONN_HOSTS"), setting("ACONN_SCENARIO"));
    let (mut hosts, mut scenarios) = (Host::all(), Scenario::all());
    hosts.retain(|host| named_hosts.is_empty() || named_hosts.split(',').any(|name| name == host.name));
    scenarios.retain(|scenario| scenario.name.contains(&part_of_name));
    assert!(!hosts.is_empty() && !scenarios.is_empty(), "no host or no scenario has that name");

    let outcomes = suite::run(&hosts, &scenarios, !part_of_name.is_empty());
    let failures = outcomes.iter().flatten().filter(|outcome| matches!(outcome, Outcome::Failed)).count();
    assert!(failures == 0, "{failures} failed");
    if named_hosts.is_empty() && part_of_name.is_empty() {
        table::check_or_write(&hosts, &scenarios, &outcomes, setting("ACONN_WRITE_HOSTS") == "1");
    }
}
