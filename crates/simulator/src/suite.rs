//! The tests that are the same for every scenario, and two tools that are run as tests.

use crate::SCENARIOS;
use crate::framework::{self, run};
use std::path::Path;

#[test]
fn the_kept_scripts_pass() {
    framework::check_kept_scripts(SCENARIOS);
}

#[test]
fn the_expected_failures_fail() {
    framework::check_expected_failures(SCENARIOS);
}

#[test]
fn a_seed_repeats_and_its_script_reads_back() {
    for (scenario, seed) in SCENARIOS.iter().flat_map(|scenario| (0..5).map(move |seed| (scenario, seed))) {
        let script = scenario.script_of(seed);
        let (first, second) = (run(scenario, &script), run(scenario, &script.to_string().parse().unwrap()));
        assert!(!first.story.is_empty());
        assert_eq!(first, second);
    }
}

#[test]
#[ignore = "it tells the story of the script that ACONN_SCRIPT names, and shrinks it if it fails"]
fn one_script() {
    let path = std::env::var_os("ACONN_SCRIPT").expect("ACONN_SCRIPT names a file");
    let (scenario, script) = framework::load(SCENARIOS, Path::new(&path));
    let outcome = run(scenario, &script);
    println!("{}", outcome.story.join("\n"));
    if let Some(kind) = outcome.kind() {
        framework::report(scenario, script, kind);
    }
}

#[test]
#[ignore = "it lists the seeds of ACONN_SCENARIO that fail, and does not stop at the first"]
fn survey() {
    let name = std::env::var("ACONN_SCENARIO").expect("ACONN_SCENARIO names a scenario");
    framework::survey(SCENARIOS.iter().find(|scenario| scenario.name == name).expect("there is such a scenario"));
}
