//! The committed schemas and the manual's pages, against the code.

use aconn_base::config::{DriverConfig, Profile, SourceConfig};
use std::collections::BTreeMap;
use support::run::*;

pub fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn schema(role: &str) -> Value {
    run(&Site::new(), &format!("schema {role}")).json()
}

#[test]
fn the_tool_prints_the_committed_schemas() {
    for role in ["source", "sink", "cluster"] {
        let path = format!("schema/{role}.schema.json");
        assert!(read(&path) == format!("{:#}\n", schema(role)), "the tool's schema is not {path}");
    }
}

/// The cells after the key, by key, of the table under a heading of the configuration page.
fn table(heading: &str) -> BTreeMap<String, Vec<String>> {
    let page = read("docs/configuration.md");
    let section = page.split("\n## ").find(|section| section.starts_with(&format!("{heading}\n"))).expect(heading);
    let row = |line: &str| {
        let mut cells = line.split('|').skip(1).map(|cell| cell.trim().to_owned());
        (cells.next().unwrap().replace('`', ""), cells.collect())
    };
    section.lines().filter(|line| line.starts_with("| `")).map(row).collect()
}

/// A value is written as code. Anything else describes a key that has no fixed default.
fn value_in(cell: &str) -> Value {
    let Some(code) = cell.strip_prefix('`').and_then(|cell| cell.strip_suffix('`')) else { return Value::Null };
    code.parse().unwrap_or(code.into())
}

#[test]
fn the_configuration_page_has_every_key_and_default() {
    let (source, sink) = (schema("source"), schema("sink"));
    for (headings, object) in [
        (&["Sources and sinks", "Sources"][..], &source),
        (&["Sources and sinks", "Sinks"], &sink),
        (&["`archive`"], &source["properties"]["archive"]),
    ] {
        let rows = headings.iter().flat_map(|heading| table(heading));
        let documented: BTreeMap<_, _> = rows.map(|(key, cells)| (key, value_in(&cells[0]))).collect();
        let keys = object["properties"].as_object().unwrap().iter();
        assert_eq!(documented, keys.map(|(key, schema)| (key.clone(), schema["default"].clone())).collect());
    }
}

#[test]
fn the_configuration_page_has_every_key_of_a_cluster() {
    let (schema, own, page) = (schema("cluster"), table("Cluster sessions"), read("docs/configuration.md"));
    let section = page.split("\n## ").find(|section| section.starts_with("Cluster sessions")).unwrap();
    for (key, schema) in schema["properties"].as_object().unwrap() {
        let row = own.get(key).cloned().or_else(|| {
            assert!(section.contains(&format!("`{key}`")), "{key}");
            ["Sources and sinks", "Sources", "Sinks"].into_iter().find_map(|heading| table(heading).remove(key))
        });
        assert_eq!(value_in(&row.expect(key)[0]), schema["default"], "{key}");
    }
}

#[test]
fn the_configuration_page_has_every_profile() {
    let rows = table("`driver`");
    for (column, name) in Profile::NAMES.iter().enumerate() {
        let settings: DriverConfig = serde_json::from_value(json!({"profile": name})).unwrap();
        let documented: Value = rows.iter().map(|(key, cells)| (key.clone(), value_in(&cells[column]))).collect();
        assert_eq!(documented, json!(settings.resolved()));
    }
}

#[test]
fn the_configuration_example_is_valid() {
    let (_, example) = blocks("docs/configuration.md").into_iter().find(|(language, _)| language == "json").unwrap();
    assert!(SourceConfig::from_json(example).unwrap().uses_archive());
}

/// A YAML block is saved under the name in its first line, and a text block is what the commands above it print.
#[test]
fn the_commands_on_the_tool_page_run() {
    let (site, mut printed) = (Site::new(), String::new());
    let _archive = site.archive(&[]);
    for (language, text) in blocks("docs/tool.md") {
        // Background jobs end with the script, and `pub` waits longer than by default, for a busy machine.
        let patient =
            r#"aconn() { case $1 in pub) set -- "$@" --offer-timeout-nanos 60e9;; esac; command aconn "$@"; }"#;
        let script = |prelude| format!("trap 'kill $(jobs -p) 2> /dev/null || true' EXIT; {prelude}\n{text}");
        match &*language {
            "sh" if text.contains("aconn driver") => printed = start_script(&Site::new(), &script("")).end().ok(),
            "sh" => printed = start_script(&site, &script(patient)).end().ok(),
            "text" => assert_eq!(printed, text),
            "yaml" => fs::write(site.file(text.lines().next().unwrap().trim_start_matches("# ")), &text).unwrap(),
            other => panic!("nothing checks a block of {other:?}"),
        }
    }
}
