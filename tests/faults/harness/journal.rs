//! What an actor has done, in a file that survives its being killed.

use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A record never spans two pages, so that a kill cannot tear it.
const RECORD_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Entry {
    Started,
    /// It has resumed from a token, which covers this many of the journal's entries. The later ones come again.
    Rewound(usize),
    Accepted(u64),
    /// An offer was refused with NOT_RECORDING, after this message.
    NotRecording(u64),
    /// A flush after this message succeeded.
    Flushed(u64),
    /// A flush after this message gave DATA_LOST.
    Lost(u64),
    Message {
        number: u64,
        session: i32,
        checkpoint: (i64, i64),
    },
    Corrupt,
    Notice {
        kind: u32,
        flags: u32,
        session: i32,
    },
}

impl Entry {
    /// The message that its actor is done with.
    pub fn number(&self) -> Option<u64> {
        match *self {
            Self::Flushed(number) | Self::Message { number, .. } => Some(number),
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

pub fn length(path: &Path) -> usize {
    std::fs::metadata(path).unwrap().len() as usize / RECORD_BYTES
}

pub fn read(path: &Path) -> Vec<Entry> {
    let records = std::fs::read(path).unwrap_or_default();
    records.chunks_exact(RECORD_BYTES).map(|record| serde_json::from_slice(record).unwrap()).collect()
}

/// The entries from the newest back, read only as they are wanted.
pub fn read_back(path: &Path) -> impl Iterator<Item = Entry> + use<> {
    let file = File::options().create(true).append(true).read(true).open(path).unwrap();
    (0..file.metadata().unwrap().len() / RECORD_BYTES as u64).rev().map(move |index| {
        let mut record = [0; RECORD_BYTES];
        file.read_exact_at(&mut record, index * RECORD_BYTES as u64).unwrap();
        serde_json::from_slice(&record).unwrap()
    })
}
