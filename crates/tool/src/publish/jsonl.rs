//! Reads the lines that `aconn sub --format jsonl` writes.

use aconn_base::event::{ACONN_EVENT_MESSAGE, ACONN_FLAG_UNCLEAN, Event};
use base64::Engine;
use serde::Deserialize;
use serde_json::Value;

/// JSON writes a control character in six bytes.
const MOST_BYTES_FOR_ONE: usize = 6;
/// Room in a line for the keys beside the payload.
const OTHER_KEYS_BYTES: usize = 4096;

/// The longest line that a payload of this length can need.
pub fn longest_line(payload_bytes: usize) -> usize {
    payload_bytes * MOST_BYTES_FOR_ONE + OTHER_KEYS_BYTES
}

#[derive(Debug, PartialEq)]
pub enum Line {
    Message {
        payload: Vec<u8>,
        value: Option<i64>,
    },
    /// A notice that messages are, or may be, missing from the input.
    Loss,
    /// Any other notice, or a blank line.
    Nothing,
}

/// The keys that are not here say where a message was, and so are not copied.
#[derive(Deserialize)]
struct Keys {
    kind: Option<String>,
    value: Option<Value>,
    time: Option<String>,
    #[serde(default)]
    unclean: bool,
    data: Option<String>,
    base64: Option<String>,
}

pub fn read(line: &[u8]) -> Result<Line, String> {
    match line.trim_ascii_start().first() {
        None => return Ok(Line::Nothing),
        Some(b'{') => {}
        Some(_) => return Err(r#"it is not a JSON object, such as {"data": "hello"}"#.to_owned()),
    }
    let keys: Keys = serde_json::from_slice(line).map_err(|error| {
        let cause = error.to_string().replace(" at line 1 column ", " at column ");
        let advice = if error.is_eof() { ". Each object must be on one line, as `jq -c` writes it" } else { "" };
        format!("it is not a line of `sub --format jsonl`: {cause}{advice}")
    })?;
    if let Some(name) = &keys.kind {
        let kind = Event::kind_named(name).ok_or_else(|| format!("its kind, {name:?}, is none that `sub` writes"))?;
        if kind != ACONN_EVENT_MESSAGE {
            let notice = Event { kind, flags: if keys.unclean { ACONN_FLAG_UNCLEAN } else { 0 }, ..Event::default() };
            return Ok(if notice.is_loss() { Line::Loss } else { Line::Nothing });
        }
    }
    let value = value_of(&keys)?;
    let payload = match (keys.data, keys.base64) {
        (Some(text), None) => text.into_bytes(),
        (None, Some(text)) => base64::engine::general_purpose::STANDARD
            .decode(text)
            .map_err(|error| format!("its base64 is malformed: {error}"))?,
        (None, None) => return Err("it has neither data nor base64".to_owned()),
        (Some(_), Some(_)) => return Err("it has both data and base64: keep one".to_owned()),
    };
    Ok(Line::Message { payload, value })
}

/// `time` is the value written out, so a difference shows that a program on the way has rounded or changed one of them.
fn value_of(keys: &Keys) -> Result<Option<i64>, String> {
    let value = keys.value.as_ref().map(|value| {
        let number = value.as_i64().or_else(|| value.as_str()?.parse().ok());
        number.ok_or_else(|| format!("its value, {value}, is not a whole number of 64 bits"))
    });
    let time = keys.time.as_ref().map(|text| {
        let nanos = text.parse().ok().and_then(|time: jiff::Timestamp| i64::try_from(time.as_nanosecond()).ok());
        nanos.ok_or_else(|| format!("its time, {text:?}, is not one such as 2026-03-02T14:02:00Z"))
    });
    let (value, time) = (value.transpose()?, time.transpose()?);
    match (value, time) {
        (Some(value), Some(time)) if value != time => Err(format!(
            "its value is {value}, but its time stands for {time}. Some programs round large numbers: remove the key \
             that is wrong"
        )),
        _ => Ok(value.or(time)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(payload: &[u8], value: Option<i64>) -> Result<Line, String> {
        Ok(Line::Message { payload: payload.to_vec(), value })
    }

    #[test]
    fn a_line_may_be_typed_by_hand() {
        assert_eq!(read(br#" {"data": ""} "#), message(b"", None));
        assert_eq!(read(br#"{"kind": "message", "base64": "/w==", "value": "-5"}"#), message(b"\xFF", Some(-5)));
        assert_eq!(read(br#"{"data": "a", "time": "1970-01-01T00:00:01Z"}"#), message(b"a", Some(1_000_000_000)));
        assert_eq!(read(b" \t"), Ok(Line::Nothing));
    }

    #[test]
    fn a_notice_is_no_message_whatever_it_holds() {
        assert_eq!(read(br#"{"kind": "SESSION_LEFT", "data": "a"}"#), Ok(Line::Nothing));
        assert_eq!(read(br#"{"kind": "SESSION_LEFT", "unclean": true}"#), Ok(Line::Loss));
        assert_eq!(read(br#"{"kind": "GAP", "value": -1}"#), Ok(Line::Loss));
    }

    #[test]
    fn what_is_in_doubt_says_why() {
        for (line, cause) in [
            ("hello", "not a JSON object"),
            ("{", "one line"),
            (r#"{"kind": "MESAGE", "data": "a"}"#, "MESAGE"),
            (r#"{"payload": "a"}"#, "neither"),
            (r#"{"data": "a", "base64": "YQ=="}"#, "both"),
            (r#"{"data": "a", "data": "b"}"#, "duplicate"),
            (r#"{"data": {"price": 1}}"#, "expected a string"),
            (r#"{"base64": "YQ"}"#, "base64 is malformed"),
            (r#"{"data": "a", "value": 1.7e18}"#, "whole number"),
            (r#"{"data": "a", "value": 9223372036854775808}"#, "64 bits"),
            (r#"{"data": "a", "value": 1772460120250000100, "time": "2026-03-02T14:02:00.250000001Z"}"#, "round"),
        ] {
            assert!(read(line.as_bytes()).unwrap_err().contains(cause), "{line}: {:?}", read(line.as_bytes()));
        }
    }
}
