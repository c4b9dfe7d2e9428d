//! Copies a handle's metrics into Aeron counters, where `aconn stat` and AeronStat find them.

use crate::aeron::client::NewCounter;
use crate::aeron::{Client, Fault, Outcome};
use crate::report::{AnyReport, Topic, printable};
use crate::shm::Counter;
use std::time::{Duration, Instant};

/// A handle that lasts less than this takes no counters.
const DELAY: Duration = Duration::from_millis(100);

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

enum State {
    AddAt(Instant),
    Adding(Vec<NewCounter>),
    Added(Vec<Counter>),
}

pub(super) struct Mirror {
    stream_id: i32,
    state: State,
}

impl Mirror {
    pub fn new(stream_id: i32, now: Instant) -> Self {
        Self { stream_id, state: State::AddAt(now + DELAY) }
    }

    pub fn poll(&mut self, client: &Client, report: &AnyReport) {
        match &mut self.state {
            State::AddAt(time) if client.now() < *time => client.poll_within(*time - client.now()),
            State::AddAt(_) => self.state = State::Adding(self.add(client, report)),
            State::Adding(requests) => match requests.iter_mut().map(NewCounter::poll).collect::<Outcome<_>>() {
                Ok(None) => {}
                Ok(Some(counters)) => self.state = State::Added(counters),
                Err(fault) => {
                    if let Fault::DriverRefused(_) = fault {
                        report.warn(Topic::Setup, format_args!("{fault}. aconn stat will not show this handle"));
                    }
                    self.state = State::Added(Vec::new());
                }
            },
            State::Added(_) => {}
        }
        if let State::Added(counters) = &self.state {
            let mut counters = counters.iter();
            report.meters.read(&mut |value| {
                counters.next().filter(|counter| counter.is_allocated()).inspect(|counter| counter.set(value as i64));
            });
        }
    }

    fn add(&self, client: &Client, report: &AnyReport) -> Vec<NewCounter> {
        let add = |(field, name)| {
            let key = MirrorKey { client_id: client.id(), field, stream_id: self.stream_id, pid: std::process::id() };
            let label = format!("aconn {} {name} {}", report.meters.kind(), printable(report.name()));
            NewCounter::add(client, report.meters.counter_type(), key.encode(), &label)
        };
        (0..).zip(report.meters.names()).map(add).collect()
    }
}
