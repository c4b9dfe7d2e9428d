//! The gateways and the readers. Each is a process that uses the C ABI, and panics at any failure that it should not meet.

use super::journal::{self, Delivery, Nanos, Number, Read, Sent, now};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use support::abi::{Refusal, Sink, try_sink, try_source};
use support::*;

/// A gateway ends with this code when a newer life has taken its `producerId` over.
pub const FENCED: i32 = 7;
const NANOS_PER_MESSAGE: Nanos = 5_000_000;
const BATCH: usize = 64;

#[derive(Clone, Deserialize, Serialize)]
pub struct Role {
    pub config: Value,
    pub journal: PathBuf,
    /// Counts the processes that have had this role.
    pub life: u64,
    /// A producer's messages are due at a steady pace from then on, so its replicas race for each one.
    pub began: Nanos,
}

impl Role {
    pub fn is_gateway(&self) -> bool {
        self.config["mode"].is_null()
    }

    pub fn is_producer(&self) -> bool {
        self.config["producerId"].is_string()
    }

    /// A gateway closes its sink once this file exists.
    pub fn closing_file(&self) -> PathBuf {
        self.journal.with_extension("close")
    }

    pub fn act(&self) {
        if self.is_gateway() { send(self) } else { read(&self.config, &self.journal) }
    }
}

fn payload(Number(number): Number) -> Vec<u8> {
    numbered(number, mixed_length(number))
}

/// A create fails as it should while no majority can be reached.
fn create<T>(attempt: impl Fn() -> Result<T, Refusal>) -> T {
    wait_for("a create", || match attempt() {
        Err(refusal) if refusal.status == Status::ClusterFailed => None,
        outcome => Some(outcome.unwrap()),
    })
}

/// False if the call may be tried again.
fn succeeded<T>(sink: &Sink, outcome: Result<T, Status>) -> bool {
    match outcome {
        Ok(_) => true,
        Err(status) if status.is_retry() => false,
        Err(Status::Fenced) => std::process::exit(FENCED),
        Err(status) => panic!("{status:?}: {}", sink.last_error()),
    }
}

fn send(role: &Role) {
    let (stream_id, creating_at) = (role.config["streamId"].as_i64().unwrap() as i32, now());
    let (mut sink, mut note) = (create(|| try_sink(&role.config)), journal::appender(&role.journal));
    let (life, began) = if role.is_producer() { (0, role.began) } else { (role.life, now()) };
    let number = |count: u64| Number::new(stream_id, life, count);
    let mut count = 1;
    if role.is_producer() {
        let resume_value = sink.resume_value().unwrap_or(0) as u64;
        note(Sent::Resumed(number(resume_value), creating_at));
        // An engine starts again from state that is older than its output.
        count += resume_value.saturating_sub(fastrand::u64(..20));
    }
    let (mut receipts, mut last_accepted) = (VecDeque::new(), None);
    while !role.closing_file().exists() {
        let due = ((now() - began) / NANOS_PER_MESSAGE) as u64;
        while count <= due {
            note(Sent::Offering(number(count), now()));
            let message = payload(number(count));
            let outcome =
                if role.is_producer() { sink.offer_value(&message, count as i64) } else { sink.offer(&message) };
            if succeeded(&sink, outcome) {
                receipts.push_back((number(count), sink.receipt()));
                last_accepted = Some(number(count));
            } else if role.is_producer() {
                break;
            } else {
                note(Sent::Refused(number(count)));
            }
            count += 1;
        }
        let mut acknowledged = None;
        if fastrand::bool() {
            let outcome = sink.flush(Duration::from_millis(5));
            acknowledged = receipts.back().filter(|_| succeeded(&sink, outcome)).map(|&(number, _)| number);
        }
        while let Some(&(number, receipt)) = receipts.front() {
            let outcome = sink.await_receipt(receipt, Duration::ZERO);
            if !succeeded(&sink, outcome) {
                break;
            }
            acknowledged = acknowledged.max(Some(number));
            receipts.pop_front();
        }
        acknowledged.into_iter().for_each(|number| note(Sent::Acknowledged(number, now())));
        std::thread::sleep(Duration::from_millis(10));
    }
    assert_eq!(sink.close(), Ok(()));
    last_accepted.into_iter().for_each(|number| note(Sent::Acknowledged(number, now())));
}

fn read(config: &Value, path: &Path) {
    let token_file = path.with_extension("token");
    let stored = std::fs::read(&token_file).map(|stored| serde_json::from_slice(&stored).unwrap());
    let (covered, token): (usize, Option<String>) = stored.unwrap_or_default();
    let config = with(config, json!({"checkpoint": token}));
    let (mut source, mut note) = (create(|| try_source(&config)), journal::appender(path));
    note(Read::Rewound(covered));
    let mut events = [Event::default(); BATCH];
    let failure = loop {
        let batch = match source.lend(&mut events) {
            Ok(batch) => batch,
            Err(status) => break status,
        };
        let count = batch.clone().count();
        for (event, lent) in batch {
            match event.kind {
                ACONN_EVENT_MESSAGE => note(Read::Message(delivery_of(event, lent))),
                ACONN_EVENT_REPLAY_ENDED => return,
                ACONN_EVENT_GAP | ACONN_EVENT_MESSAGE_SKIPPED => panic!("messages are missing: {event:?}"),
                kind => note(Read::Notice(kind)),
            }
        }
        if count > 0 && fastrand::u8(..4) == 0 {
            // Most tokens are from part-way through a batch.
            let (done, draft) = (fastrand::usize(..=count), path.with_extension("draft"));
            let covered = journal::length(path) - (count - done);
            std::fs::write(&draft, json!([covered, source.checkpoint(done as u32).unwrap()]).to_string()).unwrap();
            std::fs::rename(draft, &token_file).unwrap();
        }
        if count == 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
    };
    panic!("{failure:?}: {}", source.last_error());
}

fn delivery_of(event: &Event, lent: &[u8]) -> Delivery {
    let number = Number(u64::from_le_bytes(*lent.first_chunk().expect("no gateway sends so short a message")));
    assert!(lent == payload(number), "{number:x?} is corrupt");
    assert_eq!(event.stream_id, number.stream_id(), "{number:x?} has another stream");
    Delivery { number, session: event.session_id, position: event.position, time: event.value }
}
