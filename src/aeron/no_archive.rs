//! The Archive of the live-only build: there is no way to connect, so none of its methods can be reached.

use super::{Client, Recording};
use crate::config::{ArchiveConfig, Channel};
use crate::error::{Error, Result, Status};

pub enum Archive {}

fn unsupported() -> Error {
    let advice = "use mode LIVE and no record, or build it with its default features";
    Status::Unsupported.because(format!("this library was built without Archive support: {advice}")).for_good()
}

macro_rules! unreachable_methods {
    ($(fn $name:ident($($argument:ty),*) -> $result:ty;)*) => {
        $(pub fn $name(&self, $(_: $argument),*) -> $result { match *self {} })*
    };
}

impl Archive {
    pub fn check_supported() -> Result<()> {
        Err(unsupported())
    }

    pub fn connect(_: &Client, _: &ArchiveConfig) -> Result<Self> {
        Err(unsupported())
    }

    unreachable_methods! {
        fn is_local() -> bool;
        fn check_room_for(&Channel, i32) -> Result<()>;
        fn poll() -> Result<Option<String>>;
        fn list(i64, Option<i32>) -> Result<Vec<Recording>>;
        fn describe(i64) -> Result<Option<Recording>>;
        fn active_position(i64) -> Result<Option<i64>>;
        fn find_session(&str, i32, i32) -> Result<Option<i64>>;
        fn start_replay(i64, i64, Option<i64>, &Channel, i32) -> Result<i64>;
        fn stop_replay(i64) -> Result<()>;
        fn start_recording(&Channel, i32) -> Result<Option<i64>>;
        fn stop_recording(i64) -> Result<()>;
    }
}
