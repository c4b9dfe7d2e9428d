//! A sample as a table and as JSON.

use super::sample::Handle;
use crate::console;
use aconn_base::metrics::*;
use serde_json::json;
use std::time::Duration;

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
pub fn json(handles: &[Handle], max_poll_age: Duration) -> String {
    let object = |handle: &Handle| {
        let problems = handle.health.problems(handle.kind, max_poll_age);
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
            "problems": Vec::from_iter(problems.into_iter().map(|(problem, reason)| json!({"name": problem.name(), "reason": reason}))),
        })
    };
    format!("{}\n", handles.iter().map(object).collect::<serde_json::Value>())
}
