//! Copies a handle's metrics into Aeron counters, where `aconn stat` and AeronStat find them.

use crate::aeron::{Client, Counter};
use crate::deadline::Every;
use crate::metrics::Meters;
use crate::report::{Report, Topic, printable};
use std::time::Duration;

/// The key of a mirrored counter: these fields in order, little-endian. The label is `aconn KIND FIELD NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MirrorKey {
    /// The same for all the counters of one handle.
    pub client_id: i64,
    /// An index into `Meters::NAMES`.
    pub field: u32,
    pub stream_id: i32,
    pub pid: u32,
}

impl MirrorKey {
    fn encode(self) -> Vec<u8> {
        let rest = [self.field.to_le_bytes(), self.stream_id.to_le_bytes(), self.pid.to_le_bytes()];
        [&self.client_id.to_le_bytes(), rest.as_flattened()].concat()
    }

    pub fn decode(key: &[u8]) -> Option<Self> {
        let word = |offset: usize| key.get(offset..)?.first_chunk().copied();
        Some(Self {
            client_id: i64::from_le_bytes(*key.first_chunk()?),
            field: u32::from_le_bytes(word(8)?),
            stream_id: i32::from_le_bytes(word(12)?),
            pid: u32::from_le_bytes(word(16)?),
        })
    }
}

pub(super) struct Mirror {
    stream_id: i32,
    due: Every,
    /// Added when first due, so that they do not slow create.
    counters: Option<Vec<Counter>>,
}

impl Mirror {
    pub fn new(stream_id: i32) -> Self {
        Self { stream_id, due: Every::new(Duration::from_millis(100)), counters: None }
    }

    pub fn refresh<M: Meters>(&mut self, client: &Client, report: &Report<M>) {
        if !self.due.is_due() {
            return;
        }
        let add = |(field, name)| {
            let key = MirrorKey { client_id: client.id(), field, stream_id: self.stream_id, pid: std::process::id() };
            let label = format!("aconn {} {name} {}", M::KIND, printable(report.name()));
            client.add_counter(M::COUNTER_TYPE, &key.encode(), &label)
        };
        let counters = self.counters.get_or_insert_with(|| {
            (0..).zip(M::NAMES).map(add).collect::<Result<_, _>>().unwrap_or_else(|error| {
                if client.check().is_ok() {
                    report.warn(Topic::Setup, format_args!("{error}. aconn stat will not show this handle"));
                }
                Vec::new()
            })
        });
        for (counter, value) in
            counters.iter().zip(report.meters.values()).filter(|(counter, _)| counter.is_allocated())
        {
            counter.set(value as i64);
        }
    }
}
