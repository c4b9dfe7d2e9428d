//! Turns a step's settings into the protocol's `CONFIG`.

use support::{PATIENCE, Value, json};

/// What a handle has unless its step says otherwise. Its timeouts suit a busy machine.
pub fn defaults(kind: &str, driver_directory: &str, stream_id: i32) -> Value {
    let millis = PATIENCE.as_millis() as u64;
    let mut config = json!({"aeronDirectoryName": driver_directory, "driverTimeoutMillis": millis});
    if kind == "cluster" {
        config["timeoutMillis"] = millis.into();
    } else {
        config["streamId"] = stream_id.into();
    }
    if kind != "source" {
        config["offerTimeoutNanos"] = (PATIENCE.as_nanos() as u64).into();
        config["closeTimeoutMillis"] = millis.into();
    }
    config
}

/// Applies each `PATH=VALUE`. A value is JSON or else text, `x*300` is 300 of `x`, and `none` takes a default away.
pub fn apply(config: &mut Value, settings: &[String]) {
    for (path, text) in settings.iter().filter_map(|setting| setting.split_once('=')) {
        if text == "none" {
            config.as_object_mut().unwrap().remove(path);
            continue;
        }
        let repeated = text.split_once('*').and_then(|(part, count)| Some(part.repeat(count.parse().ok()?)));
        let text = repeated.as_deref().unwrap_or(text);
        *path.split('.').fold(&mut *config, member) = serde_json::from_str(text).unwrap_or_else(|_| text.into());
    }
}

/// Gives each Archive that a handle uses a timeout that suits a busy machine, unless its step has given one.
pub fn be_patient_with_archives(kind: &str, config: &mut Value) {
    let is_recorded = config["record"] == true || config["mode"].as_str().is_some_and(|mode| mode != "LIVE");
    let reads_sequencer = kind == "source" && config["sequencer"].is_string();
    let archives = match config.get_mut("archives").and_then(Value::as_array_mut) {
        Some(archives) => &mut archives[..],
        None if is_recorded || reads_sequencer => std::slice::from_mut(&mut config["archive"]),
        None => return,
    };
    for archive in archives.iter_mut().filter(|archive| archive["timeoutMillis"].is_null()) {
        archive["timeoutMillis"] = (PATIENCE.as_millis() as u64).into();
    }
}

/// The place of a key in an object, or of an index in a list. It is made if it is not there.
fn member<'a>(parent: &'a mut Value, name: &str) -> &'a mut Value {
    let Ok(index) = name.parse::<usize>() else { return &mut parent[name] };
    if parent.is_null() {
        *parent = json!([]);
    }
    let list = parent.as_array_mut().unwrap();
    list.resize(list.len().max(index + 1), Value::Null);
    &mut list[index]
}

pub fn words(config: &Value) -> String {
    let mut words = vec![config.to_string()];
    flatten("", config, &mut words);
    assert!(!words.iter().any(|word| word.contains([' ', '\\'])), "the protocol cannot carry {config}");
    words.join(" ")
}

fn flatten(path: &str, value: &Value, words: &mut Vec<String>) {
    match value {
        Value::Object(members) => members.iter().for_each(|(key, it)| flatten(&format!("{path}.{key}"), it, words)),
        Value::Array(list) => (0..).zip(list).for_each(|(index, it)| flatten(&format!("{path}.{index}"), it, words)),
        _ => words.push(format!("{}={value}", &path[1..])),
    }
}
