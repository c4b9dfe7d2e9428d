//! The Rust API's setters.

use crate::Generated;
use crate::schema::{NOTICE, capitalised, choices, description, json_type, objects, snake_case};
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt::Write;

fn rust_type(name: &str, schema: &Value) -> String {
    let is_signed = schema["minimum"].as_i64() < Some(0) || name.ends_with("Id");
    let is_wide = name.ends_with("Millis") || schema["maximum"].as_i64() > Some(i32::MAX.into());
    match json_type(schema) {
        _ if choices(schema).is_some() => capitalised(name),
        _ if ["from", "until"].contains(&name) => "Moment".into(),
        "object" => format!("{}Config", capitalised(name)),
        "array" if name == "archives" => "&[ArchiveConfig]".into(),
        "array" if schema["items"]["type"] == "integer" => "&[i32]".into(),
        "array" => "&[&str]".into(),
        "boolean" => "bool".into(),
        "integer" => format!("{}{}", if is_signed { 'i' } else { 'u' }, if is_wide { 64 } else { 32 }),
        _ => "&str".into(),
    }
}

pub fn file() -> Generated {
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
    Generated::new(
        "rust/src/config/keys.rs",
        format!("//! {NOTICE}\n\n{uses}\n{}{configs}", String::from_iter(enums.into_values())),
    )
}
