//! Generates the Rust API's setters and the Python package's keywords from the schemas.

use crate::manual::{assert_current, schema};
use std::collections::BTreeMap;
use std::fmt::Write;
use support::run::*;

const MARK: &str = "Generated from the schemas: UPDATE=1 cargo test --release --test tool generated";

/// Each object's name, what it is for, and its schema. Those that others hold come first.
fn objects() -> [(&'static str, &'static str, Value); 5] {
    let source = schema("source");
    [
        ("ArchiveConfig", "How to reach an Archive.", source["properties"]["archive"].clone()),
        ("DriverConfig", "The embedded driver's settings.", source["properties"]["driver"].clone()),
        ("SourceConfig", "A source's configuration.", source),
        ("SinkConfig", "A sink's configuration.", schema("sink")),
        ("ClusterConfig", "A Cluster session's configuration.", schema("cluster")),
    ]
}

fn snake_case(name: &str) -> String {
    name.chars()
        .map(|it| if it.is_ascii_uppercase() { format!("_{}", it.to_ascii_lowercase()) } else { it.into() })
        .collect()
}

fn capitalised(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

/// An optional key's type is a list that ends in "null".
fn json_type(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap()
}

fn choices(schema: &Value) -> Option<Vec<&str>> {
    schema["examples"].as_array().map(|names| names.iter().map(|name| name.as_str().unwrap()).collect())
}

fn description(schema: &Value) -> String {
    let text = schema["description"].as_str().unwrap().replace('\n', " ");
    let part = |(index, part): (usize, &str)| {
        if index % 2 == 0 || !part.starts_with(char::is_lowercase) || part.contains(' ') {
            part.into()
        } else {
            snake_case(part)
        }
    };
    let text = Vec::from_iter(text.split('`').enumerate().map(part)).join("`");
    match &schema["default"] {
        Value::Null | Value::Array(_) => text,
        default => format!("{text} Default: `{default}`."),
    }
}

fn rust_type(name: &str, schema: &Value) -> String {
    let is_signed = schema["minimum"].as_i64() < Some(0) || name.ends_with("Id");
    let is_wide = name.ends_with("Millis") || schema["maximum"].as_i64() > Some(i32::MAX.into());
    match json_type(schema) {
        _ if choices(schema).is_some() => capitalised(name),
        _ if ["from", "until"].contains(&name) => "Moment".into(),
        "object" => format!("{}Config", capitalised(name)),
        "array" if name == "archives" => "&[ArchiveConfig]".into(),
        "array" => "&[&str]".into(),
        "boolean" => "bool".into(),
        "integer" => format!("{}{}", if is_signed { 'i' } else { 'u' }, if is_wide { 64 } else { 32 }),
        _ => "&str".into(),
    }
}

#[test]
fn the_generated_rust_is_current() {
    let (mut configs, mut enums) = (String::new(), BTreeMap::new());
    for (name, purpose, object) in objects() {
        _ = writeln!(configs, "\nconfig! {{\n    /// {purpose}\n    {name} {{");
        // Safe Rust is always lent copies.
        for (key, schema) in object["properties"].as_object().unwrap().iter().filter(|(key, _)| *key != "copyPayloads")
        {
            let (method, kind) = (snake_case(key), rust_type(key, schema));
            _ = writeln!(configs, "        /// {}\n        {method}: {kind} = {key:?},", description(schema));
            let variant = |name: &str| String::from_iter(name.to_lowercase().split('_').map(capitalised));
            let variants = |names: Vec<&str>| {
                String::from_iter(names.iter().map(|it| format!("        {} = {it:?},\n", variant(it))))
            };
            let choice = |variants| {
                format!("\nchoice! {{\n    /// The values of `{method}`.\n    {kind} {{\n{variants}    }}\n}}\n")
            };
            enums.extend(choices(schema).map(|names| (key.clone(), choice(variants(names)))));
        }
        configs += "    }\n}\n";
    }
    let uses = "use super::{Json, Keys, Moment, Result, Value};";
    assert_current(
        "rust/src/config/keys.rs",
        &format!("//! {MARK}\n\n{uses}\n{}{configs}", String::from_iter(enums.into_values())),
    );
}

fn python_type(name: &str, schema: &Value) -> String {
    let kind = match (json_type(schema), choices(schema)) {
        (_, Some(names)) => format!("Literal{names:?}"),
        _ if ["from", "until"].contains(&name) => "int | str | datetime".into(),
        _ if name == "aeronDirectoryName" => "str | PathLike[str]".into(),
        ("object", _) => format!("{}Config", capitalised(name)),
        ("array", _) => format!("Sequence[{}]", if name == "archives" { "ArchiveConfig" } else { "str" }),
        ("boolean", _) => "bool".into(),
        ("integer", _) => "int".into(),
        _ => "str".into(),
    };
    if schema["default"].is_null() { kind + " | None" } else { kind }
}

#[test]
fn the_generated_python_is_current() {
    let mut text = format!("\"\"\"The keywords of each handle.\"\"\"\n\n# {MARK}\n\n");
    text += "from collections.abc import Sequence\nfrom datetime import datetime\nfrom os import PathLike\n";
    text += "from typing import Literal, TypedDict\n";
    for (name, purpose, object) in objects() {
        _ = writeln!(text, "\n\nclass {name}(TypedDict, total=False):\n    \"\"\"{purpose}\"\"\"\n");
        for (key, schema) in object["properties"].as_object().unwrap() {
            let keyword = if key == "from" { "from_".into() } else { snake_case(key) };
            _ = writeln!(text, "    {keyword}: {}\n    \"\"\"{}\"\"\"", python_type(key, schema), description(schema));
        }
    }
    assert_current("python/aconn/_keys.py", &text);
}
