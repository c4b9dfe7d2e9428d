//! Makes a configuration by calling the setter of each key. The crate's own table of keys is read with other macros.

use aeron_connector::Moment;
use serde_json::Value;
use std::time::{Duration, UNIX_EPOCH};

/// A setter's argument, or a whole configuration.
pub trait Json<'a> {
    fn of(json: &'a Value) -> Self;
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Json<'_> for $type {
            fn of(json: &Value) -> Self {
                serde_json::from_value(json.clone()).unwrap()
            }
        }
    )*};
}

plain!(bool, i32, i64, u32, u64);

impl<'a> Json<'a> for &'a str {
    fn of(json: &'a Value) -> Self {
        json.as_str().unwrap()
    }
}

impl<'a, T: Json<'a>> Json<'a> for &'a [T] {
    fn of(json: &'a Value) -> Self {
        Vec::from_iter(json.as_array().unwrap().iter().map(T::of)).leak()
    }
}

impl Json<'_> for Moment {
    fn of(json: &Value) -> Self {
        let moment: aconn_base::config::Moment = serde_json::from_value(json.clone()).unwrap();
        json.as_i64().map_or_else(|| (UNIX_EPOCH + Duration::from_nanos(moment.value as u64)).into(), Self::from)
    }
}

macro_rules! choice {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $text:literal,)* }) => {
        use aeron_connector::$name;

        impl Json<'_> for $name {
            fn of(json: &Value) -> Self {
                match json.as_str().unwrap() {
                    $($text => Self::$variant,)*
                    other => panic!("{other} is no {}", stringify!($name)),
                }
            }
        }
    };
}

macro_rules! config {
    ($(#[$doc:meta])* $name:ident { $($(#[$key_doc:meta])* $method:ident: $type:ty = $key:literal,)* }) => {
        use aeron_connector::$name;

        impl Json<'_> for $name {
            fn of(json: &Value) -> Self {
                json.as_object().unwrap().iter().fold(Self::new(), |config, (key, value)| match key.as_str() {
                    $($key => config.$method(<$type>::of(value)),)*
                    other => panic!("{} has no setter for {other}", stringify!($name)),
                })
            }
        }
    };
}

/// The table imports these too.
use {aeron_connector::Result, serde_json::Map as Keys};

#[allow(unused_imports, reason = "only the crate's own macros use them all")]
#[path = "../../../../rust/src/config/keys.rs"]
mod keys;
