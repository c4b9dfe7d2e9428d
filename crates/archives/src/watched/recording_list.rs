//! The newest few of some recordings, for an error or a warning.

use aconn_base::ids::EpochMillis;
use aconn_protocol::Recording;
use std::cmp::Reverse;

/// The most recordings that are named.
const NAMED: usize = 8;

#[derive(Clone, Default)]
pub struct RecordingList {
    newest: Vec<Recording>,
    count: usize,
}

impl RecordingList {
    pub fn add(&mut self, recording: &Recording) {
        let age = |recording: &Recording| Reverse((recording.start_time, recording.id));
        let index = self.newest.partition_point(|other| age(other) < age(recording));
        self.newest.insert(index, recording.clone());
        self.newest.truncate(NAMED);
        self.count += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        other.newest.iter().for_each(|recording| self.add(recording));
        self.count += other.count - other.newest.len();
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn latest_start(&self) -> Option<EpochMillis> {
        self.newest.first().map(|recording| recording.start_time)
    }
}

impl<'a> FromIterator<&'a Recording> for RecordingList {
    fn from_iter<I: IntoIterator<Item = &'a Recording>>(recordings: I) -> Self {
        let mut list = Self::default();
        recordings.into_iter().for_each(|recording| list.add(recording));
        list
    }
}

impl std::fmt::Display for RecordingList {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let named = Vec::from_iter(self.newest.iter().map(Recording::to_string)).join(", ");
        match self.count - self.newest.len() {
            0 if self.count == 0 => write!(formatter, "none"),
            0 => write!(formatter, "{named}"),
            more => write!(formatter, "{named} and {more} earlier"),
        }
    }
}
