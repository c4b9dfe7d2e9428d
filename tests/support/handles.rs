//! Sources and sinks, and numbered messages that can be checked.

use super::*;
use aconn_base::config::{SinkConfig, SourceConfig};
use aconn_base::error::Result;
pub use aconn_core::sink::Sink;
pub use aconn_core::source::Source;
use std::ops::Range;

/// A source, whether it is reached through Rust or through the C ABI.
pub trait Reads {
    fn take(&mut self, capacity: usize) -> Result<Vec<Seen>, Status>;
    fn await_event(&mut self) -> Result<(), Status>;
    fn last_error(&self) -> String;
}

impl Reads for Source {
    fn take(&mut self, capacity: usize) -> Result<Vec<Seen>, Status> {
        let mut events = vec![Event::default(); capacity];
        Ok(self.receive(&mut events)?.map(|lent| Seen { event: *lent.event, payload: lent.payload.to_vec() }).collect())
    }

    fn await_event(&mut self) -> Result<(), Status> {
        self.wait(PATIENCE)
    }

    fn last_error(&self) -> String {
        self.report().last_error()
    }
}

/// `base` with the keys of `changes` put over it, at any depth.
pub fn with(base: &Value, changes: Value) -> Value {
    let (Value::Object(base), Value::Object(changes)) = (base, &changes) else { return changes };
    let mut merged = base.clone();
    merged.extend(
        changes.iter().map(|(key, value)| (key.clone(), with(base.get(key).unwrap_or(&Value::Null), value.clone()))),
    );
    merged.into()
}

pub fn try_sink(config: &Value) -> Result<Sink> {
    logged("");
    Sink::create(SinkConfig::from_json(config.to_string())?)
}

/// For a sink that takes long messages, and is patient, unless `config` says otherwise.
pub fn roomy(config: &Value) -> Value {
    let roomy = json!({"initialBufferCapacity": 16 << 20, "offerTimeoutNanos": PATIENCE.as_nanos() as u64});
    with(&roomy, config.clone())
}

#[track_caller]
pub fn sink(config: &Value) -> Sink {
    try_sink(&roomy(config)).unwrap()
}

#[track_caller]
pub fn connected_sink(config: &Value) -> Sink {
    let mut sink = sink(config);
    sink.await_connected(PATIENCE).unwrap();
    sink
}

pub fn try_source(config: &Value) -> Result<Source> {
    logged("");
    Source::create(SourceConfig::from_json(config.to_string())?)
}

/// A binary source, unless `config` says otherwise.
#[track_caller]
pub fn source(config: &Value) -> Source {
    try_source(&with(&json!({"binaryMode": true}), config.clone())).unwrap()
}

pub fn archived(stream: &Value, changes: Value) -> Value {
    with(&with(stream, json!({"mode": "ARCHIVE", "binaryMode": true})), changes)
}

pub fn catching_up(stream: &Value, changes: Value) -> Value {
    with(&archived(stream, changes), json!({"mode": "CATCH_UP"}))
}

/// At least 8 bytes: the number, then bytes that depend on it and on the length.
pub fn numbered(number: u64, length: usize) -> Vec<u8> {
    let filler = (8..length).map(|index| (number as usize).wrapping_mul(31).wrapping_add(index * 7 + length) as u8 | 1);
    number.to_le_bytes().into_iter().chain(filler).collect()
}

/// Mostly short, and sometimes fragmented.
pub fn mixed_length(number: u64) -> usize {
    let hash = number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 33;
    8 + (hash / 16 % if hash.is_multiple_of(16) { 6000 } else { 120 }) as usize
}

/// Offers numbered messages of mixed lengths.
#[track_caller]
pub fn send(sink: &mut Sink, numbers: Range<u64>) {
    for number in numbers {
        if let Err(status) = sink.offer(&numbered(number, mixed_length(number))) {
            panic!("message {number}: {status:?}: {}", sink.report().last_error());
        }
    }
}

/// An event, with a copy of its payload.
#[derive(Clone, Debug)]
pub struct Seen {
    pub event: Event,
    pub payload: Vec<u8>,
}

impl std::ops::Deref for Seen {
    type Target = Event;

    fn deref(&self) -> &Event {
        &self.event
    }
}

impl Seen {
    pub fn is_message(&self) -> bool {
        self.kind == ACONN_EVENT_MESSAGE
    }

    /// Checks the whole payload.
    pub fn number(&self) -> u64 {
        let number = u64::from_le_bytes(self.payload[..8].try_into().unwrap());
        assert!(self.payload == numbered(number, self.payload.len()), "message {number} is corrupt");
        number
    }

    pub fn checkpoint(&self) -> Value {
        json!({"recordingId": self.recording_id, "startPosition": self.position})
    }
}

pub fn poll(source: &mut impl Reads, capacity: usize) -> Result<Vec<Seen>, Status> {
    source.take(capacity)
}

/// Reads one event at a time, up to and including the first that `is_last`.
#[track_caller]
pub fn read_until(source: &mut impl Reads, mut is_last: impl FnMut(&Seen) -> bool) -> Vec<Seen> {
    let mut seen: Vec<Seen> = Vec::new();
    while !seen.last().is_some_and(&mut is_last) {
        if let Err(status) = source.await_event() {
            let last = seen.last().map(|seen| seen.event);
            panic!(
                "{status:?} after {} events, notices {:?}, last {last:?}: {}",
                seen.len(),
                notices(&seen),
                source.last_error()
            );
        }
        seen.extend(poll(source, 1).unwrap());
    }
    seen
}

/// As `read_until`, but it polls only when the descriptor is readable.
#[track_caller]
pub fn read_asleep_until(source: &mut abi::Source, mut is_last: impl FnMut(&Seen) -> bool) -> Vec<Seen> {
    let mut seen: Vec<Seen> = Vec::new();
    while !seen.last().is_some_and(&mut is_last) {
        assert!(source.is_readable_within(PATIENCE), "not woken after {} events", seen.len());
        seen.extend(poll(source, 1).unwrap());
    }
    seen
}

#[track_caller]
pub fn read_to(source: &mut impl Reads, kind: u32) -> Vec<Seen> {
    read_until(source, |seen| seen.kind == kind)
}

#[track_caller]
pub fn read_messages(source: &mut impl Reads, count: usize) -> Vec<Seen> {
    let mut messages = 0;
    read_until(source, |seen| {
        messages += usize::from(seen.is_message());
        messages == count
    })
}

pub fn messages(seen: &[Seen]) -> impl DoubleEndedIterator<Item = &Seen> {
    seen.iter().filter(|seen| seen.is_message())
}

/// Reads on until `seen` holds message `number`.
#[track_caller]
pub fn read_through(source: &mut impl Reads, seen: &mut Vec<Seen>, number: u64) {
    if messages(seen).next_back().is_none_or(|last| last.number() < number) {
        seen.extend(read_until(source, |seen| seen.is_message() && seen.number() >= number));
    }
}

/// Lets go of what `reader` has read, and waits until a new IPC subscriber, such as the Archive, would join at
/// `position`. The driver notes how far its readers are only now and then.
#[track_caller]
pub fn await_joining_at(position: i64, reader: &mut Source, stream: &Value) {
    poll(reader, 0).unwrap();
    let joins_at = || read_to(&mut source(stream), ACONN_EVENT_SESSION_JOINED)[0].position;
    wait_until("the driver to see the reader's position", || joins_at() == position);
}

/// Reads until the source fails.
#[track_caller]
pub fn read_to_failure(source: &mut impl Reads) -> (Vec<Seen>, Status) {
    let mut seen = Vec::new();
    let status = wait_for("a failure", || poll(source, 1000).map(|events| seen.extend(events)).err());
    (seen, status)
}

pub fn numbers(seen: &[Seen]) -> Vec<u64> {
    seen.iter().filter(|seen| seen.is_message()).map(Seen::number).collect()
}

/// The kinds of the events that are not messages.
pub fn notices(seen: &[Seen]) -> Vec<u32> {
    seen.iter().filter(|seen| !seen.is_message()).map(|seen| seen.kind).collect()
}

#[track_caller]
pub fn assert_numbers(seen: &[Seen], expected: Range<u64>) {
    let found = numbers(seen);
    let first_wrong = found.iter().zip(expected.clone()).find(|(found, expected)| **found != *expected);
    assert_eq!((first_wrong, found.len()), (None, expected.count()), "notices {:?}", notices(seen));
}
