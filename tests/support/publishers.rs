//! Publishers whose messages say who sent them, and a consumer that restarts from its tokens.

pub use crate::abi::{Sink, Source, connected_sink, recorder, source, try_source};
pub use crate::*;
pub use aconn_archives::token::Token;

use aeron_connector::source::aconn_source_checkpoint;
use std::collections::BTreeMap;

/// The stream bytes of a message from `Sink::send`.
pub const FRAME: i64 = 64;
/// A term is as long.
pub const SEGMENT: i64 = 64 * 1024;
pub const PER_SEGMENT: u64 = (SEGMENT / FRAME) as u64;
pub const SHORT_IPC: &str = "aeron:ipc?term-length=64k";
pub const SHORT_SEGMENTS: &str = "-Daeron.archive.segment.file.length=64k";
pub const MODES: [&str; 2] = ["ARCHIVE", "CATCH_UP"];
/// For `done`.
pub const ALL: u32 = u32::MAX;
/// A message's number is its publisher's index times this, plus how many that sent before it.
pub const PER_PUBLISHER: u64 = 1_000_000;

pub static SHARED: SharedArchive = SharedArchive::new(&[SHORT_SEGMENTS]);

pub struct Publisher {
    pub sink: Sink,
    next: u64,
}

impl Publisher {
    #[track_caller]
    pub fn new(stream: &Value, index: u64) -> Self {
        Self { sink: recorder(stream), next: index * PER_PUBLISHER }
    }

    pub fn several<const N: usize>(stream: &Value) -> [Self; N] {
        std::array::from_fn(|index| Self::new(stream, index as u64))
    }

    #[track_caller]
    pub fn offer(&mut self, lengths: impl IntoIterator<Item = usize>) {
        for length in lengths {
            assert!(self.sink.offer(&numbered(self.next, length)).is_ok(), "{}", self.sink.last_error());
            self.next += 1;
        }
    }

    /// Sends messages of one `FRAME` each, and flushes.
    #[track_caller]
    pub fn send(&mut self, count: u64) {
        self.sink.send_and_flush(self.next..self.next + count);
        self.next += count;
    }
}

/// Makes one recording, when no other is active, and waits until it has stopped.
#[track_caller]
pub fn record(stream: &Value, index: u64, count: u64) -> Recording {
    Publisher::new(stream, index).send(count);
    Operator::of(stream).await_stopped()
}

pub fn many(stream: &Value, mode: &str) -> Value {
    with(stream, json!({"mode": mode, "publishers": "MANY", "recordings": "ALL"}))
}

pub fn one(stream: &Value, mode: &str) -> Value {
    with(&many(stream, mode), json!({"publishers": "ONE"}))
}

pub fn resuming(config: &Value, token: &str) -> Value {
    with(config, json!({"checkpoint": token}))
}

pub fn skipping(config: &Value) -> Value {
    with(config, json!({"skipMissing": true}))
}

pub fn write_token(source: &mut Source, done: u32, text: &mut [u8]) -> Result<usize, Status> {
    // SAFETY: the handle is open, and the buffer has the capacity given.
    let result = unsafe { aconn_source_checkpoint(source.raw(), done, text.as_mut_ptr().cast(), text.len()) };
    usize::try_from(result).map_err(|_| Status::from_code(result).unwrap())
}

#[track_caller]
pub fn token(source: &mut Source, done: u32) -> String {
    let mut text = [1; ACONN_CHECKPOINT_MAX];
    let length = write_token(source, done, &mut text).unwrap();
    assert_eq!(text[length], 0);
    assert!(text[..length].iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(byte)));
    String::from_utf8(text[..length].to_vec()).unwrap()
}

/// Waits for the next events.
#[track_caller]
pub fn next_batch(source: &mut Source, capacity: usize) -> Vec<Seen> {
    assert_eq!(source.await_event(), Ok(()), "{}", source.last_error());
    poll(source, capacity).unwrap()
}

/// All the events of an ARCHIVE source.
#[track_caller]
pub fn replay(config: &Value) -> Vec<Seen> {
    read_to(&mut source(config), ACONN_EVENT_REPLAY_ENDED)
}

/// Reads `count` messages. Gives the events, and the token that follows them.
#[track_caller]
pub fn read_some(config: &Value, count: u64) -> (Vec<Seen>, String) {
    let mut source = source(config);
    (read_messages(&mut source, count as usize), token(&mut source, ALL))
}

/// The same for all that an ARCHIVE source has.
#[track_caller]
pub fn read_all(config: &Value) -> (Vec<Seen>, String) {
    let mut source = source(config);
    (read_to(&mut source, ACONN_EVENT_REPLAY_ENDED), token(&mut source, ALL))
}

pub fn of_kind(seen: &[Seen], kind: u32) -> Vec<&Seen> {
    seen.iter().filter(|seen| seen.kind == kind).collect()
}

pub fn senders(seen: &[Seen]) -> Vec<u64> {
    messages(seen).map(|seen| seen.number() / PER_PUBLISHER).collect()
}

/// Each publisher's messages came once, in order and with no GAP. `counts` are by publisher.
#[track_caller]
pub fn assert_whole(seen: &[Seen], counts: &[u64]) {
    let mut found = BTreeMap::new();
    for number in numbers(seen) {
        let next = found.entry(number / PER_PUBLISHER).or_insert(0);
        assert_eq!(number % PER_PUBLISHER, *next, "of publisher {}", number / PER_PUBLISHER);
        *next += 1;
    }
    assert_eq!(found, (0..).zip(counts.iter().copied()).filter(|&(_, count)| count > 0).collect());
    assert_eq!(of_kind(seen, ACONN_EVENT_GAP).len(), 0, "GAP events");
}

/// Create fails, and its error mentions `parts`.
#[track_caller]
pub fn assert_refused(config: &Value, status: Status, parts: &[&str]) {
    let refusal = try_source(config).err().expect("create should fail");
    assert_eq!(refusal.status, status, "{}", refusal.message);
    assert_mentions(&refusal.message, parts);
}

/// The same, but the failure may also come from a poll, before any message.
#[track_caller]
pub fn assert_fails(config: &Value, status: Status, parts: &[&str]) {
    let (found, message) = match try_source(config) {
        Err(refusal) => (refusal.status, refusal.message),
        Ok(mut source) => {
            let (seen, status) = read_to_failure(&mut source);
            assert_eq!(numbers(&seen), [0; 0]);
            (status, source.last_error())
        }
    };
    assert_eq!(found, status, "{message}");
    assert_mentions(&message, parts);
}
