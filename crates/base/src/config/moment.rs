//! The values of `from` and `until`.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::borrow::Cow;
use std::fmt;

/// A bound on the values of messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "String")]
pub struct Moment {
    /// For a time, its nanoseconds since the epoch.
    pub value: i64,
    /// It was given as a time, so it means nothing for values that are not times.
    pub is_time: bool,
}

impl Moment {
    pub(super) const EXAMPLE: &str = "2026-03-02T14:02:00Z";
    /// In nanoseconds this is April 1970. Today's times lie above it, and in any coarser unit below it.
    pub const LEAST_TIME: i64 = 10_000_000_000_000_000;
    /// In seconds this is September 2001.
    const LEAST_SECONDS: i64 = 1_000_000_000;

    pub fn number(value: i64) -> Self {
        Self { value, is_time: false }
    }

    pub fn time(nanos: i64) -> Self {
        Self { value: nanos, is_time: true }
    }

    /// Whether it is a time, or a number of the size of one. The highest number stands for no bound.
    pub fn may_be_time(self) -> bool {
        self.is_time || (Self::LEAST_TIME..i64::MAX).contains(&self.value)
    }

    /// The lowest number stands for no bound.
    pub(super) fn is_negative_number(self) -> bool {
        !self.is_time && (i64::MIN + 1..0).contains(&self.value)
    }

    /// Whether it is a number of the size of a time in seconds, milliseconds or microseconds.
    pub fn is_in_coarser_units(self) -> bool {
        !self.is_time && (Self::LEAST_SECONDS..Self::LEAST_TIME).contains(&self.value)
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match jiff::Timestamp::from_nanosecond(self.value.into()) {
            Ok(time) if self.is_time => write!(out, "{time}"),
            _ => write!(out, "{}", self.value),
        }
    }
}

impl From<Moment> for String {
    fn from(moment: Moment) -> Self {
        moment.to_string()
    }
}

fn refuse_float(float: impl fmt::Display) -> String {
    let example = Moment::EXAMPLE;
    format!(
        "{float} is no 64-bit whole number, and a float may have been rounded. Give an RFC 3339 time such as {example}, \
         or a whole number, which for a time is whole nanoseconds since the epoch"
    )
}

impl std::str::FromStr for Moment {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (text, example) = (text.trim(), Self::EXAMPLE);
        if let Ok(value) = text.parse() {
            return Ok(Self::number(value));
        }
        match text.parse::<jiff::Timestamp>() {
            Ok(time) => i64::try_from(time.as_nanosecond())
                .map(Self::time)
                .map_err(|_| format!("{text:?} is outside the years 1678 to 2262, which 64 bits of nanoseconds span")),
            Err(_) if text.parse::<f64>().is_ok() => Err(refuse_float(text)),
            Err(_) if text.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == text) => {
                Err(format!("{text:?} has no time of day and no time zone: give both, as in {text}T00:00:00Z"))
            }
            Err(_) if text.parse::<jiff::civil::DateTime>().is_ok() => {
                Err(format!("{text:?} has no time zone: end it with Z or an offset such as +01:00, as in {example}"))
            }
            Err(_) => Err(format!("{text:?} is neither a 64-bit whole number nor an RFC 3339 time such as {example}")),
        }
    }
}

impl<'de> Deserialize<'de> for Moment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse().map_err(D::Error::custom),
            Value::Number(number) => {
                number.as_i64().map(Self::number).ok_or_else(|| D::Error::custom(refuse_float(number)))
            }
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
        ] {
            assert_eq!(text.parse(), Ok(Moment::time(1_772_460_120_250_000_000)), "{text}");
        }
        assert_eq!("1772460120250000000".parse(), Ok(Moment::number(1_772_460_120_250_000_000)));
    }

    #[test]
    fn what_is_no_time_says_why() {
        for (text, cause) in [
            ("2026-03-02 14:02:00", "no time zone"),
            ("2026-03-02", "as in 2026-03-02T00:00:00Z"),
            ("2026-02-30T14:02:00Z", "RFC 3339"),
            ("14:02", "RFC 3339"),
            ("9223372036854775808", "64-bit"),
            ("2300-01-01T00:00:00Z", "2262"),
        ] {
            assert!(text.parse::<Moment>().unwrap_err().contains(cause), "{text}");
        }
    }
}
