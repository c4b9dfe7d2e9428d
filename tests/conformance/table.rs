//! The part of docs/hosts.md that is made from the results.

use crate::host::{Host, Subject};
use crate::scenario::Scenario;
use crate::suite::Outcome;

const PAGE: &str = "docs/hosts.md";
const MARK: &str = "<!-- What follows is written by scripts/test-conformance.sh --write -->\n";

pub fn check_or_write(hosts: &[Host], scenarios: &[Scenario], outcomes: &[Vec<Outcome>], may_write: bool) {
    let page = crate::read(PAGE);
    let (introduction, _) = page.split_once(MARK).unwrap_or_else(|| panic!("{PAGE} lacks the line {MARK}"));
    let fresh = format!("{introduction}{MARK}{}", tables(hosts, scenarios, outcomes));
    if may_write {
        std::fs::write(crate::checkout().join(PAGE), fresh).unwrap();
    } else {
        assert!(page == fresh, "{PAGE} is stale: run scripts/test-conformance.sh --write");
    }
}

fn row(cells: impl IntoIterator<Item = String>) -> String {
    format!("| {} |\n", Vec::from_iter(cells.into_iter().map(|cell| cell.replace('|', "\\|"))).join(" | "))
}

fn heading(cells: Vec<&str>) -> String {
    format!("\n{}{}|\n", row(cells.iter().map(|&cell| cell.to_owned())), "|---".repeat(cells.len()))
}

fn tables(hosts: &[Host], scenarios: &[Scenario], outcomes: &[Vec<Outcome>]) -> String {
    let mut text = heading(vec!["Host", "Scenarios passed", "Cannot apply"]);
    for (index, host) in hosts.iter().enumerate() {
        let passed = outcomes.iter().filter(|row| row[index] == Outcome::Passed).count();
        text += &row([host.title.clone(), passed.to_string(), (scenarios.len() - passed).to_string()]);
    }

    text += "\n## Where hosts differ\n";
    text += &heading(vec!["Note", "Host", "What it lacks", "Why"]);
    let (mut first_notes, mut note) = (Vec::new(), 1);
    for host in hosts {
        first_notes.push(note);
        for reason in &host.reasons {
            let subject = match &reason.subject {
                Subject::Lacks(what) => format!("`{what}`"),
                Subject::Skips(_) => "a scenario".to_owned(),
            };
            text += &row([note.to_string(), host.title.clone(), subject, reason.text.clone()]);
            note += 1;
        }
    }

    text += "\n## The scenarios\n\nA number is the note above that says why the scenario cannot apply.\n";
    text += &heading(["Scenario"].into_iter().chain(hosts.iter().map(|host| host.title.as_str())).collect());
    for (scenario, outcomes) in scenarios.iter().zip(outcomes) {
        let cell = |(outcome, first_note): (&Outcome, &usize)| match outcome {
            Outcome::Passed => "yes".to_owned(),
            Outcome::Excused(reason) => (first_note + reason).to_string(),
            Outcome::Failed => "no".to_owned(),
        };
        let link = format!("[{}](../tests/conformance/scenarios/{}.txt)", scenario.title, scenario.name);
        text += &row([link].into_iter().chain(outcomes.iter().zip(&first_notes).map(cell)));
    }
    text
}
