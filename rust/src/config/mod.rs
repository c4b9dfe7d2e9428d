//! Typed configurations. Each key is a method, and its value is checked when a handle is opened.

use crate::{Error, ErrorKind, Result};
use serde_json::{Map, Value};
use std::fmt;
use std::time::{SystemTime, UNIX_EPOCH};

/// A bound on the values of messages: a number, or a time for a stream with `stamp_time`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment {
    value: i64,
    is_time: bool,
}

impl From<i64> for Moment {
    fn from(value: i64) -> Self {
        Self { value, is_time: false }
    }
}

impl From<SystemTime> for Moment {
    fn from(time: SystemTime) -> Self {
        let nanos = |since: std::time::Duration| i64::try_from(since.as_nanos()).unwrap_or(i64::MAX);
        let value = time.duration_since(UNIX_EPOCH).map_or_else(|before| -nanos(before.duration()), nanos);
        Self { value, is_time: true }
    }
}

/// Its `Debug` shows no secret.
#[derive(Clone, Default)]
struct Keys(Map<String, Value>);

impl Keys {
    fn parse(json: &str) -> Result<Self> {
        let refuse = |error: serde_json::Error| {
            let cause = format!("it is not one JSON object, at line {} column {}", error.line(), error.column());
            Error::new(ErrorKind::InvalidConfig, format!("invalid configuration: {cause}"))
        };
        serde_json::from_str(json.trim_start_matches('\u{feff}')).map(Self).map_err(refuse)
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let secrets = ["credentials", "challengeResponse", "clusterCredentials", "clusterChallengeResponse"];
        let is_secret = |key: &str| secrets.contains(&key) || ["archive", "archives"].contains(&key);
        let shown =
            |(key, value): (&String, &Value)| (key.clone(), if is_secret(key) { "..".into() } else { value.clone() });
        write!(formatter, "{}", Value::Object(self.0.iter().map(shown).collect()))
    }
}

/// How a setter's argument is written as JSON.
trait Json {
    fn json(self) -> Value;
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Json for $type {
            fn json(self) -> Value {
                self.into()
            }
        }
    )*};
}

plain!(bool, i32, i64, u32, u64, &str);

impl<T: Json + Clone> Json for &[T] {
    fn json(self) -> Value {
        self.iter().cloned().map(T::json).collect()
    }
}

impl Json for Moment {
    fn json(self) -> Value {
        if self.is_time { aconn_base::config::Moment::time(self.value).to_string().into() } else { self.value.into() }
    }
}

macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name { $(#[doc = concat!("`", $text, "`")] $variant,)* }

        impl Json for $name {
            fn json(self) -> Value {
                match self { $(Self::$variant => $text.into(),)* }
            }
        }
    };
}

macro_rules! config {
    ($(#[$doc:meta])* $name:ident { $($(#[$key_doc:meta])* $method:ident: $type:ty = $key:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, Default)]
        #[must_use]
        pub struct $name(Keys);

        impl $name {
            /// With every key at its default.
            pub fn new() -> Self {
                Self::default()
            }

            /// From the JSON object that the other languages and the `aconn` tool take.
            pub fn from_json(json: &str) -> Result<Self> {
                Keys::parse(json).map(Self)
            }

            /// That JSON object, with any credentials.
            pub fn to_json(&self) -> String {
                self.clone().json().to_string()
            }

            $($(#[$key_doc])*
            pub fn $method(mut self, value: $type) -> Self {
                self.0.0.insert($key.to_owned(), value.json());
                self
            })*
        }

        impl Json for $name {
            fn json(self) -> Value {
                self.0.0.into()
            }
        }
    };
}

mod keys;

pub use keys::*;
