//! The publisher and the consumers. Each runs until the harness kills it.

use super::journal::{self, Entry};
use crate::support::*;
use aeron_connector::error::Result;
use std::path::Path;

pub const FLUSH_EVERY: u64 = 20;
pub const BATCH: usize = 16;

fn payload(number: u64) -> Vec<u8> {
    numbered(number, 8 + mixed_length(number))
}

pub fn act(role: &Value) {
    let (config, path) = (&role["config"], Path::new(role["journal"].as_str().unwrap()));
    if config["record"] == true {
        publish(config, path, role["start"].as_u64().unwrap() << 32)
    } else {
        consume(config, path)
    }
}

/// A fault can land in a create, which then fails as it should. Any other failure is a finding.
fn create<T>(attempt: impl Fn() -> Result<T>) -> T {
    wait_for("a create", || match attempt() {
        Err(error) if matches!(error.status, Status::DriverLost | Status::ArchiveFailed) => None,
        outcome => Some(outcome.unwrap()),
    })
}

fn publish(config: &Value, path: &Path, start: u64) {
    let mut note = journal::appender(path);
    let mut sink = create(|| try_sink(&with(config, json!({"initialBufferCapacity": 8192}))));
    for first in (start..).step_by(FLUSH_EVERY as usize) {
        let last = first + FLUSH_EVERY - 1;
        for number in first..=last {
            while let Err(status) = sink.try_offer(&payload(number)) {
                assert!(status.is_retry(), "{}", sink.report().last_error());
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        match sink.flush(2 * PATIENCE) {
            Ok(()) => note(Entry::Flushed { first, last }),
            Err(status) => assert_eq!(status, Status::DataLost),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A live message can outlive its Archive unrecorded. The error then says where the recording ends.
fn resume_source(config: &Value) -> Result<Source> {
    try_source(config).or_else(|error| match error.message.rsplit_once("resume from ") {
        Some((_, end)) => try_source(&with(config, json!({"startPosition": end.parse::<i64>().unwrap()}))),
        None => Err(error),
    })
}

fn consume(config: &Value, path: &Path) {
    let resume = journal::read(path).into_iter().rev().find_map(|entry| match entry {
        Entry::Message { checkpoint: (id @ 0.., position), .. } => {
            Some(json!({"recordingId": id, "startPosition": position}))
        }
        _ => None,
    });
    let config = with(&with(config, json!({"binaryMode": true})), resume.unwrap_or(json!({})));
    let (mut source, mut note) = (create(|| resume_source(&config)), journal::appender(path));
    note(Entry::Started);
    let (report, mut events) = (source.report().clone(), [Event::default(); BATCH]);
    loop {
        let batch = source.receive(&mut events).unwrap_or_else(|_| panic!("{}", report.last_error()));
        // So that most pauses find a batch lent.
        std::thread::sleep(Duration::from_millis(1));
        for lent in batch {
            let Event { kind, flags, session_id: session, recording_id, position, .. } = *lent.event;
            note(match lent.payload.first_chunk().map(|bytes| u64::from_le_bytes(*bytes)) {
                _ if kind != ACONN_EVENT_MESSAGE => Entry::Notice { kind, flags, session },
                Some(number) if lent.payload == payload(number) => {
                    Entry::Message { number, session, checkpoint: (recording_id, position) }
                }
                _ => Entry::Corrupt,
            });
        }
    }
}
