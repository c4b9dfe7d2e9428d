//! Configuration files: one handle's keys as JSON or YAML, or a Mongoose server's YAML.

use super::keys::{Object, Role};
use crate::failure::{Exit, Failure, Result};
use aeron_connector::config::MAX_CONFIG_BYTES;
use serde_norway::Value as Yaml;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

/// A Mongoose file describes a whole server, so it may be longer than one handle's configuration.
const MAX_FILE_BYTES: usize = 256 * 1024;
/// The YAML parser's time grows with the square of the depth.
const MAX_DEPTH: usize = 128;
/// Mongoose's lists, and the class in each that is an Aeron handle: the Java connector's or our plugin's.
const MONGOOSE_LISTS: [(&str, &str, Role); 2] =
    [("eventFeeds", "AeronArchiveEventSource", Role::Source), ("eventSinks", "AeronMessageSink", Role::Sink)];

/// One handle's keys, not yet validated.
#[derive(Clone, Default)]
pub struct Entry {
    /// Its name in a Mongoose file.
    pub name: Option<String>,
    /// None if the keys suit a source and a sink alike.
    pub role: Option<Role>,
    pub values: Object,
}

fn refuse(cause: impl Display) -> Failure {
    Exit::Usage.because(cause)
}

/// At least one entry.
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

/// As strict as the library, so that a file that passes here can be given to it.
fn from_json(text: &str) -> Result<Vec<Entry>> {
    if text.len() > MAX_CONFIG_BYTES {
        return Err(refuse("it is longer than the limit of 64 KiB"));
    }
    // Unlike serde_json's own tree, this one refuses a key that is given twice.
    let document = serde_json::from_str(text).map_err(|error| {
        refuse(format_args!("malformed JSON: {error}. For comments or a looser syntax, use a .yaml file"))
    })?;
    let values = object(&document)?;
    Ok(vec![Entry { name: None, role: Role::of(&values), values }])
}

fn from_yaml(text: &str) -> Result<Vec<Entry>> {
    let document = parse_yaml(text)?;
    let mut entries = if MONGOOSE_LISTS.iter().any(|(list, ..)| document.get(list).is_some()) {
        from_mongoose(text, &document)?
    } else {
        let values = object(&document)?;
        vec![Entry { name: None, role: Role::of(&values), values }]
    };
    for entry in &mut entries {
        entry.role.unwrap_or(Role::Source).keys().iter().for_each(|key| key.coerce(&mut entry.values));
    }
    Ok(entries)
}

fn parse_yaml(text: &str) -> Result<Yaml> {
    let nest = |depth: usize, byte| match byte {
        b'[' | b'{' => (depth < MAX_DEPTH).then_some(depth + 1),
        b']' | b'}' => Some(depth.saturating_sub(1)),
        _ => Some(depth),
    };
    if text.bytes().try_fold(0, nest).is_none() {
        return Err(refuse(format_args!("its brackets are nested more than {MAX_DEPTH} deep")));
    }
    let parsed = serde_norway::from_str(text).and_then(|mut document: Yaml| document.apply_merge().map(|()| document));
    parsed.map_err(|error| {
        // These look like spaces, and the parser's message does not name them.
        let hint = match (
            text.lines().position(|line| line.starts_with('\t')),
            text.lines().position(|line| line.contains('\u{a0}')),
        ) {
            (Some(index), _) => format!(". Line {} is indented with a tab: use spaces", index + 1),
            (_, Some(index)) => format!(". Line {} has a no-break space: use a plain one", index + 1),
            _ => String::new(),
        };
        refuse(format_args!("malformed YAML: {error}{hint}"))
    })
}

fn from_mongoose(text: &str, document: &Yaml) -> Result<Vec<Entry>> {
    // The parser drops !!class tags but keeps local ones. This copy gives the classes only: its strings may be altered.
    let tagged = parse_yaml(&text.replace("!!", "!."))?;
    let mut entries = Vec::new();
    for (list, class, role) in MONGOOSE_LISTS {
        for (index, item) in document[list].as_sequence().into_iter().flatten().enumerate() {
            let Yaml::Tagged(instance) = &tagged[list][index]["instance"] else { continue };
            if instance.tag.to_string().rsplit('.').next() != Some(class) {
                continue;
            }
            let name = match &item["name"] {
                Yaml::String(name) => name.clone(),
                Yaml::Number(name) => name.to_string(),
                _ => format!("{list}[{index}]"),
            };
            let mut values = match &item["instance"] {
                // A class with no properties.
                Yaml::String(empty) if empty.is_empty() => Object::new(),
                properties => object(properties).map_err(|failure| failure.within(&name))?,
            };
            // Our plugin's own property, which the library does not have.
            values.remove("wrapEvents");
            values.entry("name").or_insert(name.clone().into());
            entries.push(Entry { name: Some(name), role: Some(role), values });
        }
    }
    if entries.is_empty() {
        return Err(refuse("it has no feed of class AeronArchiveEventSource, and no sink of class AeronMessageSink"));
    }
    Ok(entries)
}

fn object(document: &Yaml) -> Result<Object> {
    match serde_json::to_value(document) {
        Ok(serde_json::Value::Object(values)) => Ok(values),
        _ => Err(refuse(r#"it must hold keys and their values, such as {"channel": "aeron:ipc", "streamId": 1001}"#)),
    }
}
