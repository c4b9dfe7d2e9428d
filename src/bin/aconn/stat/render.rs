//! A sample as a table, as JSON and as Prometheus text.

use super::sample::Handle;
use crate::console;
use aeron_connector::metrics::*;
use aeron_connector::report::printable;
use serde_json::json;
use std::collections::BTreeMap;

const GAUGES: [&str; 3] = ["session_count", "lag_bytes", "state"];

fn state(handle: &Handle) -> Option<&'static str> {
    Some(match handle.metric(&["state"])? {
        ACONN_STATE_LIVE => "live",
        ACONN_STATE_REPLAYING => "replaying",
        ACONN_STATE_ENDED => "ended",
        ACONN_STATE_RECONNECTING => "reconnecting",
        ACONN_STATE_FAILED => "failed",
        _ => "unknown",
    })
}

pub fn table(handles: &[Handle]) -> String {
    let headings =
        ["KIND", "STREAM", "PID", "STATE", "MESSAGES", "MSG/S", "BYTES/S", "LAG", "PRESSURE", "DROPS", "GAPS", "NAME"];
    let figure = |value: Option<u64>| value.map_or("-".to_owned(), |value| value.to_string());
    let row = |handle: &Handle| {
        [
            handle.kind.to_owned(),
            handle.key.stream_id.to_string(),
            handle.key.pid.to_string(),
            state(handle).unwrap_or("-").to_owned(),
            handle.totals()[0].to_string(),
            figure(handle.rates.map(|[messages, _]| messages)),
            figure(handle.rates.map(|[_, bytes]| bytes)),
            figure(handle.metric(&["lag_bytes"])),
            figure(handle.metric(&["back_pressure_count"])),
            figure(handle.metric(&["dropped_count", "skipped_count"])),
            figure(handle.metric(&["gap_count"])),
            handle.name.clone(),
        ]
    };
    console::table(headings, handles.iter().map(row))
}

/// One line, so that a refreshing run gives JSON Lines.
pub fn json(handles: &[Handle]) -> String {
    let object = |handle: &Handle| {
        json!({
            "kind": handle.kind,
            "name": handle.name,
            "streamId": handle.key.stream_id,
            "pid": handle.key.pid,
            "clientId": handle.key.client_id,
            "state": state(handle),
            "messagesPerSecond": handle.rates.map(|[messages, _]| messages),
            "bytesPerSecond": handle.rates.map(|[_, bytes]| bytes),
            "metrics": handle.metrics,
        })
    };
    format!("{}\n", handles.iter().map(object).collect::<serde_json::Value>())
}

pub fn prometheus(handles: &[Handle]) -> String {
    let mut families = BTreeMap::new();
    for handle in handles {
        let name = printable(&handle.name).replace('\\', r"\\").replace('"', r#"\""#);
        let (kind, key) = (handle.kind, handle.key);
        // The client id tells apart handles that have the same name.
        let labels =
            format!(r#"name="{name}",stream_id="{}",pid="{}",client_id="{}""#, key.stream_id, key.pid, key.client_id);
        for (field, value) in &handle.metrics {
            let stem = field.strip_suffix("_count");
            let (family, metric_type) = match (GAUGES.contains(field), stem) {
                (true, Some(stem)) => (format!("aconn_{kind}_{stem}s"), "gauge"),
                (true, None) => (format!("aconn_{kind}_{field}"), "gauge"),
                (false, _) => (format!("aconn_{kind}_{}_total", stem.unwrap_or(field)), "counter"),
            };
            let header = || format!("# HELP {family} The {kind}'s {field}.\n# TYPE {family} {metric_type}\n");
            *families.entry(family.clone()).or_insert_with(header) += &format!("{family}{{{labels}}} {value}\n");
        }
    }
    families.into_values().collect()
}
