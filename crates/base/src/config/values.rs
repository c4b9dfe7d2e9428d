//! Value types whose errors say what is allowed.

use crate::ids::StreamId;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Error, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bounded<const MIN: i64, const MAX: i64>(pub i64);

pub(super) const INT_MAX: i64 = i32::MAX as i64;
pub(super) type Millis = Bounded<0, INT_MAX>;
pub(super) type PositiveMillis = Bounded<1, INT_MAX>;

impl<const MIN: i64, const MAX: i64> Bounded<MIN, MAX> {
    pub fn millis(self) -> Duration {
        Duration::from_millis(self.0 as u64)
    }

    pub fn size(self) -> usize {
        self.0 as usize
    }

    pub fn id(self) -> StreamId {
        const { assert!(MIN >= i32::MIN as i64 && MAX <= INT_MAX) };
        StreamId(self.0 as i32)
    }
}

impl<const MIN: i64, const MAX: i64> Visitor<'_> for Bounded<MIN, MAX> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "a whole number from {MIN} to {MAX}")
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Self, E> {
        let allowed = (MIN..=MAX).contains(&value);
        if allowed { Ok(Self(value)) } else { Err(E::invalid_value(Unexpected::Signed(value), &self)) }
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Self, E> {
        self.visit_i64(i64::try_from(value).map_err(|_| E::invalid_value(Unexpected::Unsigned(value), &self))?)
    }

    /// People type 2e9, and some JSON writers give 10.0. Beyond 2^53 such a number may have been rounded.
    fn visit_f64<E: Error>(self, value: f64) -> Result<Self, E> {
        let exact = value.fract() == 0.0 && value.abs() < 2f64.powi(53);
        if exact { self.visit_i64(value as i64) } else { Err(E::invalid_value(Unexpected::Float(value), &self)) }
    }
}

impl<'de, const MIN: i64, const MAX: i64> Deserialize<'de> for Bounded<MIN, MAX> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_i64(Self(MIN))
    }
}

impl<const MIN: i64, const MAX: i64> JsonSchema for Bounded<MIN, MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("Bounded{MIN}To{MAX}").into()
    }

    fn inline_schema() -> bool {
        true
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "integer", "minimum": MIN, "maximum": MAX })
    }
}

/// Text that no log, label or error shows.
#[derive(Clone, PartialEq, Eq, JsonSchema)]
#[schemars(inline)]
pub struct Secret(String);

impl Secret {
    /// The Archive client encodes a request into 8 KiB without checking.
    const MAX_BYTES: usize = 2048;

    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// `text` with each of `secrets` hidden, since an authenticator's error could quote what it was sent.
    pub fn hide_in<'a>(text: &str, secrets: impl IntoIterator<Item = &'a Self>) -> String {
        let secrets = secrets.into_iter().map(Self::reveal).filter(|secret| !secret.is_empty());
        secrets.fold(text.to_owned(), |text, secret| text.replace(secret, "(hidden)"))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("(hidden)")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) if text.len() <= Self::MAX_BYTES => Ok(Self(text)),
            _ => Err(D::Error::custom(format_args!("expected a string of at most {} bytes", Self::MAX_BYTES))),
        }
    }
}

/// Declares an enum whose names match in any letter case.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
        pub enum $name { $($(#[$variant_meta])* #[serde(rename = $text)] $variant,)* }

        impl $name {
            pub const NAMES: &'static [&'static str] = &[$($text,)*];
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let value = serde_json::Value::deserialize(deserializer)?;
                match value.as_str().map(str::to_ascii_uppercase).as_deref() {
                    $(Some($text) => Ok(Self::$variant),)*
                    _ => Err(serde::de::Error::custom(format_args!(
                        "invalid value {value}, expected one of {}",
                        Self::NAMES.join(", ")
                    ))),
                }
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                $crate::config::values::any_case_schema(Self::NAMES)
            }
        }
    };
}
pub(super) use choice;

pub(super) fn any_case_schema(names: &[&str]) -> Schema {
    let any_case = |name: &&str| name.chars().map(|c| format!("[{c}{}]", c.to_ascii_lowercase())).collect::<String>();
    let pattern = format!("^({})$", names.iter().map(any_case).collect::<Vec<_>>().join("|"));
    json_schema!({ "type": "string", "examples": names, "pattern": pattern })
}
