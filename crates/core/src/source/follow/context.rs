//! What a lane works with on the conductor.

use super::archives::{Archives, RecordingCopy};
use super::catalogue::{Catalogue, RecordingList};
use super::notifier::Notifier;
use aconn_base::config::{Connection, SourceConfig};
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::Client;
use std::time::Duration;

pub(super) struct Context<'a> {
    pub client: &'a Client,
    pub archives: &'a mut Archives,
    pub catalogue: &'a mut Catalogue,
    pub notifier: &'a mut Notifier,
    pub config: &'a SourceConfig,
    pub connection: &'a Connection,
    /// The source's create is waiting for this lane, and fails with it.
    pub is_creating: bool,
    /// The source catches up if this lane goes live.
    pub is_last_behind: bool,
}

impl Context<'_> {
    pub fn timeout(&self) -> Duration {
        self.connection.archive.timeout_millis.millis()
    }

    /// The recordings that the catalogue's entry `id` stands for, on the Archives that answer, best first.
    pub fn copies(&self, id: RecordingId) -> Vec<RecordingCopy<'_>> {
        match &*self.archives {
            Archives::One(session) => {
                let entry = &self.catalogue.entries[&id];
                Vec::from_iter(session.iter().map(|archive| RecordingCopy { index: 0, archive, entry }))
            }
            Archives::Set(set) => set.copies(id),
        }
    }

    /// The recordings of this stream id that are of other channels, for each Archive.
    pub fn others(&self) -> impl Iterator<Item = &RecordingList> {
        let set = if let Archives::Set(set) = &*self.archives { Some(set.others()) } else { None };
        std::iter::once(&self.catalogue.others).chain(set.into_iter().flatten())
    }

    /// The recordings of this stream id, whatever their channels.
    pub fn held(&self) -> RecordingList {
        let mut held = RecordingList::default();
        self.catalogue.entries.values().for_each(|entry| held.add(&entry.recording));
        self.others().for_each(|others| held.merge(others));
        held
    }

    /// The Archive at `index` has found no file for the segment of its recording `copy_id` that begins at `start`.
    pub fn lose_segment(&mut self, index: usize, copy_id: RecordingId, start: Position) {
        let catalogue = match &mut *self.archives {
            Archives::One(_) => &mut *self.catalogue,
            Archives::Set(set) => set.catalogue_of(index),
        };
        catalogue.entries.entry(copy_id).and_modify(|entry| entry.lose_segment(start));
    }

    /// The position of `id` is awaited.
    pub fn hurry(&mut self, id: RecordingId) {
        match &mut *self.archives {
            Archives::One(_) => self.catalogue.hurry(self.client, id),
            Archives::Set(set) => set.hurry(),
        }
    }

    /// The source is done with `id`, up to `position`.
    pub fn pass(&mut self, id: RecordingId, position: Position) {
        if let Archives::Set(set) = &mut *self.archives {
            set.publications.pass(id, position);
        }
        self.catalogue.pass(id);
    }
}
