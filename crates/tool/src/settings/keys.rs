//! The configuration's keys, read from its JSON Schema so that a new key gets its flag by itself.

use super::address::{FORMS, archive_at};
use super::digits::check_separators;
use crate::failure::{Exit, Result};
use aconn_base::config::{ClusterConfig, Connection, SinkConfig, SourceConfig, without_place};
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Arg, ArgAction, ValueEnum};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};
use std::sync::LazyLock;

pub type Object = Map<String, Value>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Role {
    Source,
    Sink,
    Cluster,
}

impl Role {
    pub fn name(self) -> &'static str {
        ["source", "sink", "cluster"][self as usize]
    }

    pub fn schema(self) -> &'static Value {
        static SCHEMAS: LazyLock<[Value; 3]> = LazyLock::new(|| {
            let generator = || SchemaSettings::draft2020_12().with(|it| it.inline_subschemas = true).into_generator();
            [
                generator().root_schema_for::<SourceConfig>().into(),
                generator().root_schema_for::<SinkConfig>().into(),
                generator().root_schema_for::<ClusterConfig>().into(),
            ]
        });
        &SCHEMAS[self as usize]
    }

    pub fn has(self, key: &str) -> bool {
        self.schema()["properties"].get(key).is_some()
    }

    /// The role that knows more of these keys. None if they suit both alike.
    pub fn of(values: &Object) -> Option<Self> {
        if values.keys().any(|key| key.starts_with("ingress") || key.starts_with("egress"))
            && !values.contains_key("sequencer")
            && !values.contains_key("clusterLog")
        {
            return Some(Self::Cluster);
        }
        let known = |role: Self| values.keys().filter(|key| role.has(key)).count();
        match known(Self::Source).cmp(&known(Self::Sink)) {
            std::cmp::Ordering::Greater => Some(Self::Source),
            std::cmp::Ordering::Less => Some(Self::Sink),
            std::cmp::Ordering::Equal => None,
        }
    }

    /// Every key that takes a value, those within `archive` and `driver` too.
    pub fn keys(self) -> Vec<Key> {
        let properties = |schema: &'static Value| schema["properties"].as_object().into_iter().flatten();
        let mut keys = Vec::new();
        for (name, schema) in properties(self.schema()) {
            if schema.get("properties").is_some() {
                keys.extend(properties(schema).map(|(inner, schema)| Key { parent: Some(name), name: inner, schema }));
            } else {
                keys.push(Key { parent: None, name, schema });
            }
        }
        keys
    }

    pub fn validate(self, values: &Object) -> Result<Connection> {
        match self {
            Self::Source => parse(values, SourceConfig::from_json).map(|config| config.connection()),
            Self::Sink => parse(values, SinkConfig::from_json).map(|config| config.connection()),
            Self::Cluster => parse(values, ClusterConfig::from_json).map(|config| config.source().connection()),
        }
    }
}

/// Hands `values` to the library's own parser.
pub fn parse<T>(values: &Object, from_json: fn(String) -> aconn_base::error::Result<T>) -> Result<T> {
    // YAML reads `credentials:secret`, with no space, as one text, and the library's error would quote it.
    let is_run_together = |archive: &Value| match archive {
        Value::Object(keys) => keys.keys().any(|key| key.contains([':', '='])),
        other => other.is_string(),
    };
    if values.get("archive").is_some_and(is_run_together) {
        return Err(Exit::Usage.because("archive must hold keys and their values, with a space after each colon"));
    }
    if values.get("archives").and_then(Value::as_array).is_some_and(|archives| archives.iter().any(is_run_together)) {
        let forms = format!("In a file it is keys and their values. In a flag it is {FORMS}");
        return Err(
            Exit::Usage.because(format_args!("one of the Archives is malformed, or its host is unknown. {forms}"))
        );
    }
    from_json(Value::from(values.clone()).to_string())
        .map_err(|error| Exit::Usage.because(without_place(error).message))
}

#[derive(Clone, Copy)]
pub struct Key {
    parent: Option<&'static str>,
    name: &'static str,
    schema: &'static Value,
}

impl Key {
    /// This key if it is at the top level, and otherwise the one that it is within.
    pub fn root(&self) -> &'static str {
        self.parent.unwrap_or(self.name)
    }

    pub fn flag(&self) -> String {
        // The flag `--checkpoint` is taken: it names a file.
        if self.root() == "checkpoint" {
            return "checkpoint-token".to_owned();
        }
        let mut flag = self.parent.map(|parent| format!("{parent}-")).unwrap_or_default();
        for letter in self.name.chars() {
            flag.extend(letter.is_ascii_uppercase().then_some('-'));
            flag.push(letter.to_ascii_lowercase());
        }
        flag
    }

    /// An optional key's type is a list that ends in "null".
    fn json_type(&self) -> &'static str {
        self.schema["type"].as_str().or(self.schema["type"][0].as_str()).unwrap_or("string")
    }

    fn is_secret(&self) -> bool {
        self.schema["writeOnly"] == true
    }

    pub fn is_list(&self) -> bool {
        self.json_type() == "array"
    }

    pub fn argument(&self) -> Arg {
        let mut help = self.schema["description"].as_str().unwrap_or_default().replace('\n', " ");
        match &self.schema["default"] {
            Value::Null | Value::Array(_) | Value::Bool(false) => {}
            Value::String(text) => help += &format!(" [default: {text}]"),
            other => help += &format!(" [default: {other}]"),
        }
        let heading = self.parent.map_or("Configuration keys".to_owned(), |parent| format!("Keys of `{parent}`"));
        let argument = Arg::new(self.flag()).long(self.flag()).help(help).help_heading(heading);
        let text = clap::builder::StringValueParser::new().map(Value::from);
        match (self.json_type(), self.schema["examples"].as_array()) {
            ("boolean", _) => argument
                .value_name("BOOL")
                .num_args(0..=1)
                .default_missing_value("true")
                .hide_possible_values(true)
                .value_parser(BoolishValueParser::new().map(Value::from)),
            ("integer", _) => argument.value_name("N").allow_negative_numbers(true).value_parser(whole_number),
            ("array", _) if self.schema["items"]["type"] == "integer" => {
                argument.value_name("N,N").value_delimiter(',').action(ArgAction::Append).value_parser(whole_number)
            }
            ("array", _) if self.name == "archives" => argument
                .value_name("ARCHIVE")
                .help(format!("One of several Archives, best first: {FORMS}. Repeat it for each"))
                .action(ArgAction::Append)
                .value_parser(clap::builder::StringValueParser::new().map(|text| archive_at(&text))),
            ("array", _) => argument.value_name("TEXT").action(ArgAction::Append).value_parser(text),
            (_, Some(names)) => argument
                .value_name("NAME")
                .ignore_case(true)
                .hide_possible_values(true)
                .value_parser(PossibleValuesParser::new(names.iter().filter_map(Value::as_str)).map(Value::from)),
            // Otherwise a secret that starts with a hyphen would be quoted back as an unknown flag.
            _ => argument
                .value_name("TEXT")
                .allow_hyphen_values(self.is_secret())
                .allow_negative_numbers(true)
                .value_parser(text),
        }
    }

    pub fn set(&self, values: &mut Object, value: Value) {
        let Some(parent) = self.parent else { return drop(values.insert(self.name.to_owned(), value)) };
        let holder = values.entry(parent).or_insert(Value::Null);
        // A parent that is no object is left for the parser to refuse.
        if holder.is_null() || holder.is_object() {
            holder[self.name] = value;
        }
    }

    /// Reads a YAML scalar by this key's type, as Mongoose's YAML 1.1 loader does: `yes`, `"10"`, `2_000`.
    pub fn coerce(&self, values: &mut Object) {
        let value = match self.parent {
            Some(parent) => values.get_mut(parent).and_then(|holder| holder.get_mut(self.name)),
            None => values.get_mut(self.name),
        };
        let Some(value) = value else { return };
        for item in value.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
            let keys = self.schema["items"]["properties"].as_object().into_iter().flatten();
            keys.for_each(|(name, schema)| Key { parent: None, name, schema }.coerce(item));
        }
        let coerced = match (self.json_type(), &*value) {
            ("integer", Value::String(text)) => number(text),
            ("array", Value::Array(items)) if self.schema["items"]["type"] == "integer" => {
                Some(items.iter().map(|item| item.as_str().and_then(number).unwrap_or_else(|| item.clone())).collect())
            }
            ("boolean", Value::String(text)) => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "yes" | "on" => Some(true.into()),
                "false" | "no" | "off" => Some(false.into()),
                _ => None,
            },
            // A secret such as 0x10 would be changed.
            ("string", Value::Number(number)) if !self.is_secret() && !number.is_f64() => {
                Some(number.to_string().into())
            }
            _ => None,
        };
        if let Some(coerced) = coerced {
            *value = coerced;
        }
    }
}

fn whole_number(text: &str) -> Result<Value, String> {
    check_separators(text.trim())?;
    number(text).ok_or("expected a whole number".to_owned())
}

/// A JSON number, which may have underscores. 010 is none: YAML 1.1 reads it as 8, and people as 10.
fn number(text: &str) -> Option<Value> {
    text.trim().replace('_', "").parse().ok().map(Value::Number)
}
