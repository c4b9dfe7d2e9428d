//! Copies a handle's metrics and health into Aeron counters, where `aconn stat` and AeronStat find them.

use super::health::Health;
use aconn_base::ids::{ClientId, StreamId};
use aconn_base::report::{AnyReport, Topic, printable};
use aconn_protocol::client::NewCounter;
use aconn_protocol::{Client, Driver, Fault, Outcome};
use aconn_shm::Counter;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A handle that lasts less than this takes no counters.
const DELAY: Duration = Duration::from_millis(100);

/// The type id of a handle's health counters: one for each of `HEALTH_NAMES`, and then one for each Archive. If the
/// handle has failed, the first one's label ends with the cause in the place of the handle's name.
pub const HEALTH_COUNTER_TYPE: i32 = 4212;
pub const HEALTH_NAMES: [&str; 5] = Health::NAMES;

/// The key of a mirrored counter: these fields in order, little-endian. The label is `aconn KIND FIELD NAME`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MirrorKey {
    /// The same for all the counters of one handle.
    pub client_id: ClientId,
    /// An index into `Meters::NAMES`.
    pub field: u32,
    pub stream_id: StreamId,
    pub pid: u32,
}

impl MirrorKey {
    pub fn encode(self) -> Vec<u8> {
        let rest = [self.field.to_le_bytes(), self.stream_id.0.to_le_bytes(), self.pid.to_le_bytes()];
        [&self.client_id.0.to_le_bytes(), rest.as_flattened()].concat()
    }

    pub fn decode(key: &[u8]) -> Option<Self> {
        let word = |offset: usize| key.get(offset..)?.first_chunk().copied();
        Some(Self {
            client_id: ClientId(i64::from_le_bytes(*key.first_chunk()?)),
            field: u32::from_le_bytes(word(8)?),
            stream_id: StreamId(i32::from_le_bytes(word(12)?)),
            pid: u32::from_le_bytes(word(16)?),
        })
    }
}

/// Has a handle add its losses to the totals of `driver`, from now on. It needs no client for that, and no counter.
pub(super) fn share_mishaps_with(driver: Option<&Driver>, report: &AnyReport) {
    report.meters.mishap_sender().report_to(driver.map(|driver| Arc::downgrade(driver.cnc()) as _));
}

enum State {
    AddAt(Instant),
    Adding(Vec<NewCounter>),
    /// The counters, and the value that each was last given.
    Added(Vec<Counter>, Vec<i64>),
}

pub(super) struct Mirror {
    stream_id: StreamId,
    archive_count: usize,
    /// Why the handle is finished, if it is.
    failure: Option<String>,
    state: State,
}

impl Mirror {
    pub fn new(stream_id: StreamId, archive_count: usize, failure: Option<String>, now: Instant) -> Self {
        Self { stream_id, archive_count, failure, state: State::AddAt(now + DELAY) }
    }

    pub fn is_added(&self) -> bool {
        matches!(self.state, State::Added(..))
    }

    /// `health` gives the values that follow the metrics, whenever there are new ones.
    pub fn poll(&mut self, client: &Client, report: &AnyReport, health: Option<impl Iterator<Item = i64>>) {
        match &mut self.state {
            State::AddAt(time) if client.now() < *time => client.poll_within(*time - client.now()),
            State::AddAt(_) => self.state = State::Adding(self.add(client, report)),
            State::Adding(requests) => match requests.iter_mut().map(NewCounter::poll).collect::<Outcome<_>>() {
                Ok(None) => {}
                Ok(Some(counters)) => self.state = State::Added(counters, vec![0; requests.len()]),
                Err(fault) => {
                    if let Fault::DriverRefused(_) = fault {
                        report.warn(Topic::Setup, format_args!("{fault}. aconn stat will not show this handle"));
                    }
                    self.state = State::Added(Vec::new(), Vec::new());
                }
            },
            State::Added(..) => {}
        }
        if let State::Added(counters, values) = &mut self.state {
            let mut shown = counters.iter().zip(values);
            // Each counter is two cold cache lines, and an idle handle's values stay as they are.
            let mut set = |value| {
                if let Some((counter, last)) = shown.next()
                    && std::mem::replace(last, value) != value
                    && counter.is_allocated()
                {
                    counter.set(value);
                }
            };
            report.meters.read(&mut |value| set(value as i64));
            health.into_iter().flatten().for_each(set);
        }
    }

    fn add(&self, client: &Client, report: &AnyReport) -> Vec<NewCounter> {
        let add = |type_id, field, label: String| {
            let key = MirrorKey { client_id: client.id(), field, stream_id: self.stream_id, pid: std::process::id() };
            NewCounter::add(client, type_id, key.encode(), &printable(&label))
        };
        let (kind, handle) = (report.meters.kind(), report.name());
        let metrics = (0..).zip(report.meters.names());
        let metrics = metrics
            .map(|(field, name)| add(report.meters.counter_type(), field, format!("aconn {kind} {name} {handle}")));
        let health = Health::NAMES.into_iter().chain(std::iter::repeat_n("archive_position", self.archive_count));
        let health = (0..).zip(health).map(|(field, name)| {
            let text = self.failure.as_deref().filter(|_| field == 0).unwrap_or(handle);
            add(HEALTH_COUNTER_TYPE, field, format!("aconn {kind} {name} {text}"))
        });
        metrics.chain(health).collect()
    }
}
