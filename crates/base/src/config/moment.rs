//! The values of `from` and `until`.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::borrow::Cow;

const EXAMPLE: &str = "2026-03-02T14:02:00Z";

/// A message's value. A time stands for its nanoseconds since the epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Moment(pub i64);

impl std::str::FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Ok(value) = text.parse() {
            return Ok(Self(value));
        }
        match text.parse::<jiff::Timestamp>() {
            Ok(time) => i64::try_from(time.as_nanosecond())
                .map(Self)
                .map_err(|_| format!("{text:?} is outside the years 1678 to 2262, which 64 bits of nanoseconds span")),
            Err(_) if text.parse::<jiff::civil::DateTime>().is_ok() => {
                Err(format!("{text:?} has no time zone: end it with Z or an offset such as +01:00, as in {EXAMPLE}"))
            }
            Err(_) => Err(format!("{text:?} is neither a 64-bit whole number nor an RFC 3339 time such as {EXAMPLE}")),
        }
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse().map_err(D::Error::custom),
            Value::Number(number) => super::Bounded::<{ i64::MIN }, { i64::MAX }>::deserialize(number)
                .map(|it| Self(it.0))
                .map_err(D::Error::custom),
            other => Err(D::Error::custom(format_args!("expected a whole number or an RFC 3339 time, not {other}"))),
        }
    }
}

impl JsonSchema for Moment {
    fn schema_name() -> Cow<'static, str> {
        "Moment".into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["string", "integer"] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_can_be_written_as_people_write_it() {
        for text in [
            "2026-03-02T14:02:00.25Z",
            "2026-03-02 14:02:00.250z",
            "2026-03-02t15:02:00.250000000+01:00",
            " 2026-03-02 08:32:00.25-05:30\n",
            "1772460120250000000",
        ] {
            assert_eq!(text.parse(), Ok(Moment(1_772_460_120_250_000_000)), "{text}");
        }
    }

    #[test]
    fn what_is_no_time_says_why() {
        for (text, cause) in [
            ("2026-03-02 14:02:00", "no time zone"),
            ("2026-03-02", "no time zone"),
            ("2026-02-30T14:02:00Z", "RFC 3339"),
            ("14:02", "RFC 3339"),
            ("9223372036854775808", "64-bit"),
            ("2300-01-01T00:00:00Z", "2262"),
        ] {
            assert!(text.parse::<Moment>().unwrap_err().contains(cause), "{text}");
        }
    }
}
