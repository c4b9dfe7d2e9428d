//! The configurations' JSON Schemas, and what the generators of each language's names read from them.

use crate::Generated;
use aconn_base::config::{ClusterConfig, SinkConfig, SourceConfig};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

pub const NOTICE: &str = "Generated from the schemas: cargo xtask";

pub fn files() -> Vec<Generated> {
    [("source", of::<SourceConfig>()), ("sink", of::<SinkConfig>()), ("cluster", of::<ClusterConfig>())]
        .map(|(role, schema)| Generated::new(format!("schema/{role}.schema.json"), format!("{schema:#}\n")))
        .into()
}

/// The same as `aconn schema` prints, which the tool's tests check.
pub fn of<Config: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true);
    settings.into_generator().root_schema_for::<Config>().into()
}

/// Each object's name, what it is for, and its schema. Those that others hold come first.
pub fn objects() -> [(&'static str, &'static str, Value); 5] {
    let source = of::<SourceConfig>();
    [
        ("ArchiveConfig", "How to reach an Archive.", source["properties"]["archive"].clone()),
        ("DriverConfig", "The embedded driver's settings.", source["properties"]["driver"].clone()),
        ("SourceConfig", "A source's configuration.", source),
        ("SinkConfig", "A sink's configuration.", of::<SinkConfig>()),
        ("ClusterConfig", "A Cluster session's configuration.", of::<ClusterConfig>()),
    ]
}

pub fn snake_case(name: &str) -> String {
    name.chars()
        .map(|it| if it.is_ascii_uppercase() { format!("_{}", it.to_ascii_lowercase()) } else { it.into() })
        .collect()
}

pub fn capitalised(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}

/// An optional key's type is a list that ends in "null".
pub fn json_type(schema: &Value) -> &str {
    schema["type"].as_str().or(schema["type"][0].as_str()).unwrap()
}

pub fn choices(schema: &Value) -> Option<Vec<&str>> {
    schema["examples"].as_array().map(|names| names.iter().map(|name| name.as_str().unwrap()).collect())
}

/// With the keys that it names in snake case, and the default.
pub fn description(schema: &Value) -> String {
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
