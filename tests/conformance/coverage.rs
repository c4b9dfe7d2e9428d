//! Compares what the scenarios show with the header, the schemas and docs/guarantees.md.

use crate::events::kind_of;
use crate::read;
use crate::scenario::{OPENS, Scenario, Step};
use std::collections::BTreeSet;
use support::Value;

const REASONS: &str = "tests/conformance/uncovered.txt";

struct Row {
    section: String,
    /// Its cells, without their markup.
    text: String,
}

fn rows_of_guarantees() -> Vec<Row> {
    let (page, mut rows, mut section) = (read("docs/guarantees.md"), Vec::new(), "");
    for line in page.lines() {
        if line.starts_with('#') {
            section = line.trim_start_matches(['#', ' ']);
        } else if line.starts_with("|--") {
            // The line before was the table's heading.
            rows.pop();
        } else if let Some(cells) = line.strip_prefix("| ") {
            let mut parts = cells.split("](");
            let first = parts.next().unwrap();
            let text = parts.map(|part| part.split_once(')').map_or(part, |(_, rest)| rest));
            let text = String::from_iter([first].into_iter().chain(text)).replace(['`', '*', '['], "");
            rows.push(Row { section: section.to_owned(), text });
        }
    }
    rows
}

/// Each status, event and flag of the header, as in `status FENCED`.
fn names_in_header() -> Vec<String> {
    let name = |line: &str| {
        let (name, value) = line.strip_prefix("#define ACONN_")?.split_once(' ')?;
        let event = name.strip_prefix("EVENT_").map(|name| format!("event {name}"));
        let flag = name.strip_prefix("FLAG_").map(|name| format!("flag {name}"));
        event.or(flag).or_else(|| value.starts_with('-').then(|| format!("status {name}")))
    };
    read("include/aeron_connector.h").lines().filter_map(name).collect()
}

/// Each key of each schema, as in `key sink.record`. Those of a nested object are the same in all, so they count once.
fn keys_in_schemas() -> Vec<String> {
    let mut keys = Vec::new();
    for kind in OPENS {
        let schema: Value = serde_json::from_str(&read(format!("schema/{kind}.schema.json"))).unwrap();
        for (key, property) in schema["properties"].as_object().unwrap() {
            keys.push(format!("key {kind}.{key}"));
            let nested = property["properties"].as_object().into_iter().flat_map(|nested| nested.keys());
            keys.extend(nested.map(|nested| format!("key {key}.{nested}")));
        }
    }
    keys
}

/// The names that a key such as `sink.driver.mtuLength` covers.
fn names_of_key(key: &str) -> Vec<String> {
    Vec::from_iter(key.split('.')).windows(2).map(|pair| format!("key {}", pair.join("."))).collect()
}

/// What a step requires of the host under test. A choice of statuses shows none of them.
fn shown_by(step: &Step) -> Vec<String> {
    let mut names = Vec::new();
    if let [status] = &step.fails[..] {
        names.push(format!("status {status}"));
    }
    match step.verb.as_str() {
        "refuse" => names.extend(names_of_key(&step.keys()[0])),
        "read" | "throw" | "poll" => {
            for word in &step.gives {
                names.extend(kind_of(word).map(|kind| format!("event {kind}")));
                names.extend(word.split(',').skip(1).map(|flag| format!("flag {flag}")));
            }
        }
        _ => {}
    }
    names
}

pub fn problems(scenarios: &[Scenario]) -> Vec<String> {
    let (rows, mut problems) = (rows_of_guarantees(), Vec::new());
    let row_name = |row: &Row| format!("row {}", row.text);
    let find_row = |start: &str| match Vec::from_iter(rows.iter().filter(|row| row.text.starts_with(start)))[..] {
        [row] => Ok(row_name(row)),
        ref found => Err(format!("{} rows of docs/guarantees.md begin with {start:?}", found.len())),
    };
    let mut covered = BTreeSet::new();
    for scenario in scenarios {
        let steps = || scenario.steps.iter().filter(|step| !step.is_peers);
        covered.extend(steps().flat_map(shown_by));
        for key in &scenario.keys {
            covered.extend(names_of_key(key));
            if !steps().any(|step| step.keys().contains(key)) {
                problems.push(format!("{} claims the key {key}, and its host does not set that", scenario.name));
            }
        }
        for start in &scenario.rows {
            match find_row(start) {
                Ok(row) => _ = covered.insert(row),
                Err(cause) => problems.push(format!("{}: {cause}", scenario.name)),
            }
        }
    }

    let all = names_in_header().into_iter().chain(keys_in_schemas()).chain(rows.iter().map(row_name));
    let mut uncovered = BTreeSet::from_iter(all.filter(|name| !covered.contains(name)));
    for line in read(REASONS).lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (subject, _reason) = line.split_once(": ").unwrap_or_else(|| panic!("{REASONS} has no reason in {line:?}"));
        let names = match subject.split_once(' ') {
            Some(("section", title)) => rows.iter().filter(|row| row.section == title).map(row_name).collect(),
            Some(("row", start)) => Vec::from_iter(find_row(start)),
            _ => vec![subject.to_owned()],
        };
        if names.iter().filter(|name| uncovered.remove(*name)).count() == 0 {
            problems.push(format!("{REASONS} has a reason for {subject:?}, which is covered or does not exist"));
        }
    }
    problems.extend(uncovered.iter().map(|name| format!("No scenario covers, and {REASONS} lacks: {name:.100}")));
    problems
}
