//! The scripts that are kept as tests: `scripts/passing` must pass, and `scripts/failing` is the expected failures.

use super::{Scenario, Script, run};
use std::path::{Path, PathBuf};

/// By name, which is that of the file without `.txt`.
fn list(folder: &str) -> Vec<(String, PathBuf)> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join("scripts").join(folder).read_dir().unwrap();
    let paths =
        entries.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "txt"));
    let mut scripts = Vec::from_iter(paths.map(|path| (path.file_stem().unwrap().display().to_string(), path)));
    scripts.sort();
    scripts
}

pub fn load<'a>(scenarios: &'a [Scenario], path: &Path) -> (&'a Scenario, Script) {
    let script = std::fs::read_to_string(path).map_err(|error| error.to_string()).and_then(|text| text.parse());
    let script: Script = script.unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    let scenario = scenarios.iter().find(|scenario| scenario.name == script.scenario);
    (scenario.unwrap_or_else(|| panic!("{}: no scenario is called `{}`", path.display(), script.scenario)), script)
}

/// What is wrong with how a stored script ended.
fn complaint(scenarios: &[Scenario], name: &str, path: &Path, must_fail: bool) -> Option<String> {
    let (scenario, script) = load(scenarios, path);
    assert_eq!(
        script.fails_with.is_some(),
        must_fail,
        "{name}: only an expected failure has `fails KIND`, and each does"
    );
    let outcome = run(scenario, &script);
    match (&outcome.verdict, script.fails_with.as_deref()) {
        _ if outcome.kind() == script.fails_with.as_deref() => {
            // A script whose fault has stopped taking effect tests less than it says.
            let (taken, listed) = (outcome.faults, script.faults.len() as u64);
            (!must_fail && taken < listed).then(|| format!("{name}: only {taken} of its {listed} faults took effect"))
        }
        (None, _) => Some(format!("{name} passes now. Move it to scripts/passing, without its line `fails`")),
        (Some(verdict), None) => Some(format!("{name} fails with {verdict}")),
        (Some(verdict), Some(kind)) => Some(format!("{name} must fail with {kind}, and fails with {verdict}")),
    }
}

fn check(scenarios: &[Scenario], scripts: &[(String, PathBuf)], must_fail: bool) {
    let complaints =
        Vec::from_iter(scripts.iter().filter_map(|(name, path)| complaint(scenarios, name, path, must_fail)));
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

pub fn check_kept_scripts(scenarios: &[Scenario]) {
    check(scenarios, &list("passing"), false);
}

pub fn check_expected_failures(scenarios: &[Scenario]) {
    check(scenarios, &list("failing"), true);
}
