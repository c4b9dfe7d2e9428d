//! What an actor has done, in a file that survives its being killed.

use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Write;
use std::path::Path;

/// A record never spans two pages, so that a kill cannot tear it.
const RECORD_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Entry {
    Started,
    Flushed { first: u64, last: u64 },
    Message { number: u64, session: i32, checkpoint: (i64, i64) },
    Corrupt,
    Notice { kind: u32, flags: u32, session: i32 },
}

impl Entry {
    pub fn number(&self) -> Option<u64> {
        match *self {
            Self::Flushed { last: number, .. } | Self::Message { number, .. } => Some(number),
            _ => None,
        }
    }
}

pub fn appender(path: &Path) -> impl FnMut(Entry) + use<> {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    move |entry| {
        let record = format!("{:RECORD_BYTES$}", serde_json::to_string(&entry).unwrap());
        file.write_all(record.as_bytes()).unwrap();
    }
}

pub fn read(path: &Path) -> Vec<Entry> {
    let records = std::fs::read(path).unwrap_or_default();
    records.chunks_exact(RECORD_BYTES).map(|record| serde_json::from_slice(record).unwrap()).collect()
}
