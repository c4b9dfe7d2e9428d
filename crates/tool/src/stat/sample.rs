//! The handles on a driver, read from the counters that they mirror their metrics into.

use super::health::Health;
use aconn_base::metrics::{Meters, SinkMeters, SourceMeters};
use aconn_core::runtime::{HEALTH_COUNTER_TYPE, HEALTH_NAMES, MirrorKey};
use aconn_shm::Cnc;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

pub struct Handle {
    pub kind: &'static str,
    pub name: String,
    pub key: MirrorKey,
    pub metrics: BTreeMap<&'static str, u64>,
    pub health: Health,
    /// Messages and payload bytes a second. None if it was not in the sample before.
    pub rates: Option<[u64; 2]>,
}

impl Handle {
    /// The first of these metrics that this kind of handle has.
    pub fn metric(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|name| self.metrics.get(name).copied())
    }

    /// A line for each of the handle's problems.
    pub fn problems(&self, max_poll_age: Duration) -> impl Iterator<Item = String> {
        let Self { kind, name, key, health, .. } = self;
        let line = move |(_, reason)| format!("{kind} {name} (process {}): {reason}", key.pid);
        health.problems(kind, max_poll_age).into_iter().map(line)
    }

    /// How many messages, and how many payload bytes, the handle has received or published.
    pub fn totals(&self) -> [u64; 2] {
        [["received_count", "published_count"], ["received_bytes", "published_bytes"]]
            .map(|names| self.metric(&names).unwrap_or(0))
    }
}

pub struct Sample {
    taken: Instant,
    pub handles: Vec<Handle>,
}

impl Sample {
    pub fn take(cnc: &Cnc) -> Self {
        let mut handles: Vec<_> = handles_of::<SourceMeters>(cnc).chain(handles_of::<SinkMeters>(cnc)).collect();
        let mut by_client = BTreeMap::from_iter(handles.iter_mut().map(|handle| (handle.key.client_id, handle)));
        for counter in cnc.counters_of(HEALTH_COUNTER_TYPE) {
            let Some(key) = MirrorKey::decode(&counter.key()) else { continue };
            let Some(handle) = by_client.get_mut(&key.client_id) else { continue };
            let field = HEALTH_NAMES.get(key.field as usize).unwrap_or(&"archive_position");
            if let Some(text) = counter.label().strip_prefix(&format!("aconn {} {field} ", handle.kind)) {
                handle.health.set(key.field as usize, counter.value(), text);
            }
        }
        handles.sort_by_key(|handle| (handle.key.stream_id, handle.kind, handle.key.client_id));
        Self { taken: Instant::now(), handles }
    }

    pub fn with_rates_since(mut self, earlier: &Self) -> Self {
        let seconds = (self.taken - earlier.taken).as_secs_f64();
        for handle in &mut self.handles {
            let before = earlier.handles.iter().find(|before| before.key == handle.key).map(Handle::totals);
            let rate = |now: u64, then: u64| (now.saturating_sub(then) as f64 / seconds).round() as u64;
            let [messages, bytes] = handle.totals();
            handle.rates = before.map(|before| [rate(messages, before[0]), rate(bytes, before[1])]);
        }
        self
    }
}

fn handles_of<M: Meters>(cnc: &Cnc) -> impl Iterator<Item = Handle> {
    let mut handles = BTreeMap::new();
    for counter in cnc.counters_of(M::COUNTER_TYPE) {
        let Some(key) = MirrorKey::decode(&counter.key()) else { continue };
        // A newer library may have more fields, and another program may use the same counter type.
        let Some(&field) = M::NAMES.get(key.field as usize) else { continue };
        let label = counter.label();
        let Some(name) = label.strip_prefix(&format!("aconn {} {field} ", M::KIND)) else { continue };
        let handle = handles.entry(key.client_id).or_insert_with(|| Handle {
            kind: M::KIND,
            name: name.to_owned(),
            key,
            metrics: BTreeMap::new(),
            health: Health::default(),
            rates: None,
        });
        handle.metrics.insert(field, counter.value() as u64);
    }
    handles.into_values()
}
