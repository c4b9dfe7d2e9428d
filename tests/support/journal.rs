//! What an actor has done, in a file that survives its being killed.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

/// A record never spans two pages, so that a kill cannot tear it.
const RECORD_BYTES: usize = 128;

pub fn appender<E: Serialize>(path: &Path) -> impl FnMut(E) + use<E> {
    let mut file = File::options().create(true).append(true).open(path).unwrap();
    move |entry| {
        let record = format!("{:RECORD_BYTES$}", serde_json::to_string(&entry).unwrap());
        assert_eq!(record.len(), RECORD_BYTES, "{record} is too long");
        file.write_all(record.as_bytes()).unwrap();
    }
}

pub fn length(path: &Path) -> usize {
    std::fs::metadata(path).unwrap().len() as usize / RECORD_BYTES
}

pub fn read<E: DeserializeOwned>(path: &Path) -> Vec<E> {
    let records = std::fs::read(path).unwrap_or_default();
    records.chunks_exact(RECORD_BYTES).map(|record| serde_json::from_slice(record).unwrap()).collect()
}

/// The entries from the newest back, read only as they are wanted.
pub fn read_back<E: DeserializeOwned>(path: &Path) -> impl Iterator<Item = E> + use<E> {
    let file = File::options().create(true).append(true).read(true).open(path).unwrap();
    (0..file.metadata().unwrap().len() / RECORD_BYTES as u64).rev().map(move |index| {
        let mut record = [0; RECORD_BYTES];
        file.read_exact_at(&mut record, index * RECORD_BYTES as u64).unwrap();
        serde_json::from_slice(&record).unwrap()
    })
}
