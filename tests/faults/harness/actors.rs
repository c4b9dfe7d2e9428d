//! The publisher and the consumers. Each uses the C ABI, with a deadline on every call, until the harness kills it.

use super::journal::{self, Entry};
use std::path::{Path, PathBuf};
use support::abi::{Refusal, try_sink, try_source};
use support::*;

pub const FLUSH_EVERY: u64 = 20;
pub const BATCH: usize = 16;

/// A message's number is its publisher, then that one's life, then a count.
pub fn first_number(publisher: u64, life: u64) -> u64 {
    publisher << 56 | life << 32
}

pub fn publisher_of(number: u64) -> u64 {
    number >> 56
}

pub fn life_of(number: u64) -> u64 {
    number >> 32
}

fn payload(number: u64) -> Vec<u8> {
    numbered(number, 8 + mixed_length(number))
}

/// A consumer does not poll while this file exists.
pub fn stall_file(journal: &Path) -> PathBuf {
    journal.with_extension("stall")
}

pub fn act(role: &Value) {
    let (config, path) = (&role["config"], Path::new(role["journal"].as_str().unwrap()));
    if config["record"] == true {
        publish(config, path, role["start"].as_u64().unwrap())
    } else {
        consume(config, path)
    }
}

/// A fault can land in a create, which then fails as it should. Any other failure is a finding.
fn create<T>(attempt: impl Fn() -> Result<T, Refusal>) -> T {
    wait_for("a create", || match attempt() {
        Err(refusal) if matches!(refusal.status, Status::DriverLost | Status::ArchiveFailed) => None,
        outcome => Some(outcome.unwrap()),
    })
}

fn publish(config: &Value, path: &Path, start: u64) {
    let (mut sink, mut note) = (create(|| try_sink(config)), journal::appender(path));
    note(Entry::Started);
    for number in start.. {
        let mut last_refusal = None;
        while let Err(status) = sink.try_offer(&payload(number)) {
            assert!(status.is_retry(), "{status:?}: {}", sink.last_error());
            if last_refusal.replace(status) != Some(status) && status == Status::NotRecording {
                note(Entry::NotRecording(number - 1));
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        note(Entry::Accepted(number));
        if number % FLUSH_EVERY == 0 {
            // It goes on unconfirmed, as a host would, so that much is at stake when a fault lands.
            match sink.flush(Duration::from_millis(50)) {
                Ok(()) => note(Entry::Flushed(number)),
                Err(Status::DataLost) => note(Entry::Lost(number)),
                Err(status) => assert_eq!(status, Status::TimedOut, "{}", sink.last_error()),
            }
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}

fn consume(config: &Value, path: &Path) {
    let resume = journal::read_back(path).find_map(|entry| match entry {
        Entry::Message { checkpoint: (id @ 0.., position), .. } => {
            Some(json!({"recordingId": id, "startPosition": position}))
        }
        _ => None,
    });
    // With MANY or with archives, no message has a recording id.
    let (token_file, keeps_token) =
        (path.with_extension("token"), config["publishers"] == "MANY" || config["archives"].is_array());
    let stored = std::fs::read(&token_file).map(|stored| serde_json::from_slice(&stored).unwrap());
    let (covered, token): (usize, Option<String>) = stored.unwrap_or_default();
    let config = with(config, resume.unwrap_or(json!({"checkpoint": token})));
    let (mut source, mut note) = (create(|| try_source(&config)), journal::appender(path));
    note(if keeps_token { Entry::Rewound(covered) } else { Entry::Started });
    let (stall, mut events) = (stall_file(path), [Event::default(); BATCH]);
    let failure = loop {
        while stall.exists() {
            std::thread::sleep(Duration::from_millis(10));
        }
        let batch = match source.lend(&mut events) {
            Ok(batch) => batch,
            Err(status) => break status,
        };
        // So that most pauses find a batch lent.
        std::thread::sleep(Duration::from_millis(1));
        let count = batch.clone().count();
        for (&Event { kind, flags, session_id: session, recording_id, position, .. }, lent) in batch {
            note(match lent.first_chunk().map(|bytes| u64::from_le_bytes(*bytes)) {
                _ if kind != ACONN_EVENT_MESSAGE => Entry::Notice { kind, flags, session },
                Some(number) if lent == payload(number) => {
                    Entry::Message { number, session, checkpoint: (recording_id, position) }
                }
                _ => Entry::Corrupt,
            });
        }
        if keeps_token && count > 0 {
            // Most tokens are from part-way through a batch.
            let (done, draft) = (fastrand::usize(..=count), path.with_extension("draft"));
            let covered = journal::length(path) - (count - done);
            std::fs::write(&draft, json!([covered, source.checkpoint(done as u32).unwrap()]).to_string()).unwrap();
            std::fs::rename(draft, &token_file).unwrap();
        }
    };
    panic!("{failure:?}: {}", source.last_error());
}
