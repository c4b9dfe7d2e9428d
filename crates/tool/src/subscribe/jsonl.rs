//! Events as JSON Lines.

use aconn_base::event::*;
use base64::Engine;
use serde::Serialize;

/// A lower value would be a time before 1973, so it is taken for something else.
const EARLIEST_TIME: i64 = 100_000_000_000_000_000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    kind: &'static str,
    session_id: i32,
    recording_id: Option<i64>,
    position: i64,
    value: i64,
    /// jq rounds a number as large as a time, so this has every digit.
    time: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unclean: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a str>,
    /// In place of `data`, for a payload that is not UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

pub fn write(out: &mut Vec<u8>, event: &Event, payload: &[u8]) {
    let payload = (event.kind == ACONN_EVENT_MESSAGE).then_some(payload);
    let data = payload.and_then(|payload| str::from_utf8(payload).ok());
    let time =
        payload.filter(|_| event.value >= EARLIEST_TIME).and(jiff::Timestamp::from_nanosecond(event.value.into()).ok());
    let line = Line {
        kind: event.kind_name(),
        session_id: event.session_id,
        recording_id: Some(event.recording_id).filter(|&id| id >= 0),
        position: event.position,
        value: event.value,
        time: time.map(|time| format!("{time:.9}")),
        unclean: event.flags & ACONN_FLAG_UNCLEAN != 0,
        data,
        base64: payload.filter(|_| data.is_none()).map(|bytes| base64::engine::general_purpose::STANDARD.encode(bytes)),
    };
    serde_json::to_writer(&mut *out, &line).expect("a vector takes any bytes");
    out.push(b'\n');
}
