//! What a lane works with on the conductor.

use super::archives::{Archives, Copy};
use super::catalogue::{Catalogue, Roster};
use super::host::Host;
use aconn_base::config::{Connection, SourceConfig};
use aconn_protocol::Client;
use std::time::Duration;

pub(super) struct Context<'a> {
    pub client: &'a Client,
    pub archives: &'a mut Archives,
    pub catalogue: &'a mut Catalogue,
    pub host: &'a mut Host,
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
    pub fn copies(&self, id: i64) -> Vec<Copy<'_>> {
        match &*self.archives {
            Archives::One(session) => {
                let entry = &self.catalogue.entries[&id];
                Vec::from_iter(session.iter().map(|archive| Copy { index: 0, archive, entry }))
            }
            Archives::Several(several) => several.copies(id),
        }
    }

    /// The recordings of this stream id that are of other channels, for each Archive.
    pub fn others(&self) -> impl Iterator<Item = &Roster> {
        let several = if let Archives::Several(several) = &*self.archives { Some(several.others()) } else { None };
        std::iter::once(&self.catalogue.others).chain(several.into_iter().flatten())
    }

    /// The recordings of this stream id, whatever their channels.
    pub fn held(&self) -> Roster {
        let mut held = Roster::default();
        self.catalogue.entries.values().for_each(|entry| held.add(&entry.recording));
        self.others().for_each(|others| held.merge(others));
        held
    }

    /// The Archive at `index` has found no file for the segment of its recording `copy_id` that begins at `start`.
    pub fn lose_segment(&mut self, index: usize, copy_id: i64, start: i64) {
        let catalogue = match &mut *self.archives {
            Archives::One(_) => &mut *self.catalogue,
            Archives::Several(several) => several.catalogue_of(index),
        };
        catalogue.entries.entry(copy_id).and_modify(|entry| entry.lose_segment(start));
    }

    /// The position of `id` is awaited.
    pub fn hurry(&mut self, id: i64) {
        match &mut *self.archives {
            Archives::One(_) => self.catalogue.hurry(self.client, id),
            Archives::Several(several) => several.hurry(),
        }
    }

    /// The source is done with `id`, up to `position`.
    pub fn pass(&mut self, id: i64, position: i64) {
        if let Archives::Several(several) = &mut *self.archives {
            several.publications.pass(id, position);
        }
        self.catalogue.pass(id);
    }
}
