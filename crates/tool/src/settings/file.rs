//! Configuration files: one handle's keys as JSON or YAML, or a Mongoose server's YAML.

use super::keys::{Object, Role};
use super::{json, yaml};
use crate::failure::{Exit, Failure, Result};
use aconn_base::config::MAX_CONFIG_BYTES;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::Tagged;
use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// A Mongoose file describes a whole server, so it may be longer than one handle's configuration.
const MAX_FILE_BYTES: usize = 256 * 1024;
/// Mongoose's lists, and the class in each that is an Aeron handle: the Java connector's or our plugin's.
const MONGOOSE_LISTS: [(&str, &str, Role); 2] =
    [("eventFeeds", "AeronArchiveEventSource", Role::Source), ("eventSinks", "AeronMessageSink", Role::Sink)];

/// The properties that our Mongoose plugin has, and the library does not.
const PLUGIN_PROPERTIES: [&str; 6] =
    ["wrapEvents", "eventTokens", "checkpointFile", "checkpointMillis", "stateStore", "bestEffort"];

/// One handle's keys, not yet validated.
#[derive(Clone, Default)]
pub struct Entry {
    /// The handle's name in a Mongoose file.
    pub name: Option<String>,
    /// Whether a Mongoose file lists the handle as a feed or as a sink.
    pub listed_as: Option<Role>,
    /// None if the keys suit a source and a sink alike.
    pub role: Option<Role>,
    pub values: Object,
    /// The values of those `PLUGIN_PROPERTIES` that are given.
    pub plugin_values: Object,
}

fn refuse(cause: impl Display) -> Failure {
    Exit::Usage.because(cause)
}

/// The handles that a file describes, of which there is at least one.
pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)).map_err(refuse)?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(refuse("it is longer than the limit of 256 KiB"));
    }
    let text = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| refuse("it is not UTF-8 text: save it as UTF-8"))?.trim_start_matches('\u{feff}');
    let is_json = match path.extension().map(|extension| extension.to_ascii_lowercase()) {
        Some(extension) if extension == "json" => true,
        Some(extension) if extension == "yaml" || extension == "yml" => false,
        _ => text.trim_start().starts_with('{'),
    };
    if is_json { from_json(text) } else { from_yaml(text) }
}

/// Reads JSON as strictly as the library does, so that a file that passes here can be given to the library.
fn from_json(text: &str) -> Result<Vec<Entry>> {
    if text.len() > MAX_CONFIG_BYTES {
        return Err(refuse("it is longer than the limit of 64 KiB"));
    }
    let document = json::parse(text).map_err(|error| {
        refuse(format_args!("malformed JSON: {error}. For comments or a looser syntax, use a .yaml file"))
    })?;
    let values = object(&document)?;
    Ok(vec![Entry { role: Role::of(&values), values, ..Entry::default() }])
}

fn from_yaml(text: &str) -> Result<Vec<Entry>> {
    // What is wrong with a file that is no map is said below.
    let keys: HashMap<String, IgnoredAny> = yaml::parse(text).unwrap_or_default();
    let mut entries = if MONGOOSE_LISTS.iter().any(|(list, ..)| keys.contains_key(*list)) {
        from_mongoose(yaml::parse(text).map_err(refuse)?)?
    } else {
        let values = object(&yaml::parse(text).map_err(refuse)?)?;
        vec![Entry { role: Role::of(&values), values, ..Entry::default() }]
    };
    for entry in &mut entries {
        entry.role.unwrap_or(Role::Source).keys().iter().for_each(|key| key.coerce(&mut entry.values));
    }
    Ok(entries)
}

/// The `MONGOOSE_LISTS` of a server's file. The rest of the file is not read, since it may hold what JSON cannot.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mongoose {
    event_feeds: Option<Vec<Option<Item>>>,
    event_sinks: Option<Vec<Option<Item>>>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    name: Value,
    /// The handle's properties. Their YAML tag is its Java class.
    #[serde(default = "no_instance")]
    instance: Tagged<Value>,
}

fn no_instance() -> Tagged<Value> {
    Tagged(Value::Null, None)
}

fn from_mongoose(server: Mongoose) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for ((list, class, listed_as), items) in MONGOOSE_LISTS.into_iter().zip([server.event_feeds, server.event_sinks]) {
        for (index, item) in items.into_iter().flatten().enumerate() {
            let Some(Item { name, instance: Tagged(properties, Some(tag)) }) = item else { continue };
            if tag.rsplit(['.', ':']).next() != Some(class) {
                continue;
            }
            let name = match name {
                Value::String(name) => name,
                Value::Number(name) => name.to_string(),
                _ => format!("{list}[{index}]"),
            };
            let mut values = match &properties {
                // A class with no properties.
                empty if empty.is_null() || empty == "" => Object::new(),
                properties => object(properties).map_err(|failure| failure.within(&name))?,
            };
            let plugin_values = PLUGIN_PROPERTIES.iter().filter_map(|&key| values.remove_entry(key)).collect();
            let role = match values.remove("cluster") {
                Some(_) if !values.is_empty() => {
                    return Err(refuse("with cluster, the library's keys go inside it").within(&name));
                }
                Some(cluster) => {
                    values = object(&cluster).map_err(|failure| failure.within(&name))?;
                    Role::Cluster
                }
                None => {
                    values.entry("name").or_insert(name.clone().into());
                    listed_as
                }
            };
            entries.push(Entry {
                name: Some(name),
                listed_as: Some(listed_as),
                role: Some(role),
                values,
                plugin_values,
            });
        }
    }
    if entries.is_empty() {
        return Err(refuse("it has no feed of class AeronArchiveEventSource, and no sink of class AeronMessageSink"));
    }
    Ok(entries)
}

fn object(document: &Value) -> Result<Object> {
    match document {
        Value::Object(values) => Ok(values.clone()),
        _ => Err(refuse(r#"it must hold keys and their values, such as {"channel": "aeron:ipc", "streamId": 1001}"#)),
    }
}
