//! A site, with the truth that only a sink's judge needs: how far each log has been read, and what its driver allows.

use crate::driver::Publication;
use crate::framework::Millis;
use crate::site::Site;
use crate::site::truth::Truth;
use aconn_base::ids::{Position, RegistrationId};
use aconn_shm::{Counter, LogBuffer};
use std::collections::BTreeMap;

/// One publication's log. It stays readable after its driver has died, as it does for a sink.
pub struct Log {
    pub buffer: LogBuffer,
    limit: Counter,
    /// The position of each subscriber that is still there, by the id of its subscription.
    subscribers: BTreeMap<RegistrationId, Counter>,
    /// How far all who were there had read, each time that this rose. Those who leave last count as there.
    progress: Vec<(Millis, Position)>,
    /// How far anyone has read.
    furthest: Position,
    /// How far it has been read by all who were still there, or by anyone at a time when none was.
    pub delivered: Position,
}

impl Log {
    fn new(id: RegistrationId, publication: &Publication) -> Self {
        Self {
            buffer: publication.log.share(id),
            limit: publication.limit.counter.clone(),
            subscribers: BTreeMap::new(),
            progress: Vec::new(),
            furthest: publication.start,
            delivered: publication.start,
        }
    }

    fn watch(&mut self, publication: &Publication, now: Millis) {
        let has_left = |id: &RegistrationId, _: &mut Counter| publication.position_of(*id).is_none();
        let left_at = self.subscribers.extract_if(.., has_left).filter_map(|(_, it)| it.last_position()).max();
        for (id, counter) in publication.subscribers() {
            self.subscribers.entry(id).or_insert_with(|| counter.clone());
        }
        self.furthest = self.subscribers.values().map(Counter::position).chain(left_at).fold(self.furthest, Ord::max);
        self.delivered = self.delivered.max(self.slowest().unwrap_or(self.furthest));
        let is_progress = |position: &Position| self.progress.last().is_none_or(|(_, last)| position > last);
        self.progress.extend(self.slowest().or(left_at).filter(is_progress).map(|position| (now, position)));
    }

    /// None if it has no subscriber.
    pub fn slowest(&self) -> Option<Position> {
        self.subscribers.values().map(Counter::position).min()
    }

    /// When the subscribers' counters first showed that all had read up to `position`.
    pub fn read_at(&self, position: Position) -> Option<Millis> {
        self.progress.get(self.progress.partition_point(|&(_, reached)| reached < position)).map(|&(time, _)| time)
    }

    pub fn is_at_limit(&self) -> bool {
        self.buffer.tail_position() >= self.limit.position()
    }
}

pub struct Scene {
    pub site: Site,
    /// By their indexes in `Truth::publications`.
    pub logs: BTreeMap<usize, Log>,
}

impl Scene {
    pub fn new(site: Site) -> Self {
        Self { site, logs: BTreeMap::new() }
    }

    pub fn now(&self) -> Millis {
        self.site.world.now()
    }

    pub fn truth(&self) -> &Truth {
        &self.site.truth
    }

    /// Comes after the subscribers have had their turn in a step, and before the sinks have theirs.
    pub fn watch(&mut self) {
        self.site.watch();
        let now = self.now();
        for (&id, publication) in self.site.drivers[0].running.iter().flat_map(|driver| &driver.publications) {
            if let Some(index) = publication.truth {
                self.logs.entry(index).or_insert_with(|| Log::new(id, publication)).watch(publication, now);
            }
        }
    }
}
