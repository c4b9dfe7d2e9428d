//! A sink that numbers its messages, and a source that checks the numbers.
//!
//! Neither is ever closed. A close can wait for seconds, and the stage's driver and its files go with the worker anyway.

use super::disk::noise;
use crate::bench::task::{LONG, SHORT};
use crate::failure::{Exit, Failure, Result};
use crate::settings::parse;
use crate::signals::TICK;
use aconn_base::config::{SinkConfig, SourceConfig};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::Status;
use aconn_base::event::{ACONN_EVENT_MESSAGE, ACONN_EVENT_REPLAY_ENDED, Event};
use aconn_core::sink::Sink;
use aconn_core::source::Source;
use serde_json::{Map, Value, json};
use std::mem::ManuallyDrop;
use std::time::Duration;

const BATCH: usize = 64;
/// A message begins with its number, in this many bytes. The next byte is 1 if it asks for an echo.
const NUMBER: usize = 8;

pub type Keys = Map<String, Value>;

pub fn keys(driver_directory: &str, channel: &str, stream_id: i32) -> Keys {
    let keys =
        [("aeronDirectoryName", json!(driver_directory)), ("channel", json!(channel)), ("streamId", json!(stream_id))];
    keys.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

pub struct Sender {
    sink: ManuallyDrop<Sink>,
    /// Room for a batch of the longest messages.
    payloads: Vec<u8>,
    pub sent: u64,
}

impl Sender {
    pub fn create(keys: &Keys) -> Result<Self> {
        let sink = Sink::create(parse(keys, SinkConfig::from_json)?)?;
        Ok(Self { sink: ManuallyDrop::new(sink), payloads: noise(BATCH * LONG), sent: 0 })
    }

    fn failure(&self, status: Status) -> Failure {
        status.because(self.sink.report().last_error()).into()
    }

    /// Sends one short message. While the sink cannot take it, `check` is called, and ends the wait by failing.
    pub fn send(&mut self, wants_echo: bool, check: impl FnMut() -> Result<()>) -> Result<()> {
        let mut message = [0; SHORT];
        message[..NUMBER].copy_from_slice(&self.sent.to_le_bytes());
        message[NUMBER] = wants_echo.into();
        self.retry(|this| this.sink.try_offer(&message).map(|_| 1), check).map(drop)
    }

    /// Sends as much of a batch as the sink takes, and says how many that is.
    pub fn send_batch(&mut self, length: usize, check: impl FnMut() -> Result<()>) -> Result<u64> {
        for (payload, number) in self.payloads.chunks_exact_mut(length).take(BATCH).zip(self.sent..) {
            payload[..NUMBER].copy_from_slice(&number.to_le_bytes());
            payload[NUMBER] = 0;
        }
        let offer = |Self { sink, payloads, .. }: &mut Self| {
            sink.offer_batch(|index| (index < BATCH).then(|| (&payloads[index * length..][..length], 0)))
        };
        self.retry(offer, check)
    }

    fn retry(
        &mut self,
        mut offer: impl FnMut(&mut Self) -> Result<usize, Status>,
        mut check: impl FnMut() -> Result<()>,
    ) -> Result<u64> {
        let mut backoff = None;
        loop {
            match offer(self) {
                Ok(count) => {
                    self.sent += count as u64;
                    return Ok(count as u64);
                }
                Err(status) if !status.is_retry() => return Err(self.failure(status)),
                Err(_) if backoff.get_or_insert_with(|| Backoff::until(Deadline::after(TICK))).pause() => {}
                Err(_) => {
                    backoff = None;
                    check()?;
                }
            }
        }
    }

    pub fn flush(&mut self, timeout: Duration) -> Result<()> {
        self.sink.flush(timeout).map_err(|status| self.failure(status))
    }
}

/// What one call of `Receiver::receive` found.
#[derive(Default)]
pub struct Arrivals {
    pub messages: u64,
    pub wanting_echo: u64,
    pub is_end_of_replay: bool,
}

pub struct Receiver {
    source: ManuallyDrop<Source>,
    events: [Event; BATCH],
    pub received: u64,
}

impl Receiver {
    pub fn create(mut keys: Keys) -> Result<Self> {
        keys.insert("binaryMode".to_owned(), true.into());
        let source = Source::create(parse(&keys, SourceConfig::from_json)?)?;
        Ok(Self { source: ManuallyDrop::new(source), events: [Event::default(); BATCH], received: 0 })
    }

    /// Waits for up to a tick. Fails unless each message is the next.
    pub fn receive(&mut self) -> Result<Arrivals> {
        let outcome = match self.source.wait(TICK) {
            Ok(()) => self.read(),
            Err(Status::TimedOut) => return Ok(Arrivals::default()),
            Err(status) => Err(status),
        };
        outcome.map_err(|status| status.because(self.source.report().last_error()))?
    }

    /// The outer error is the source's, and the inner one a message that is missing.
    fn read(&mut self) -> Result<Result<Arrivals>, Status> {
        let mut arrivals = Arrivals::default();
        for lent in self.source.receive(&mut self.events)? {
            if lent.event.kind != ACONN_EVENT_MESSAGE {
                arrivals.is_end_of_replay |= lent.event.kind == ACONN_EVENT_REPLAY_ENDED;
            } else if is_message(lent.payload, self.received) {
                self.received += 1;
                arrivals.messages += 1;
                arrivals.wanting_echo += u64::from(lent.payload[NUMBER] == 1);
            } else {
                return Ok(Err(Exit::Lost.because(format_args!("message {} was lost or damaged", self.received))));
            }
        }
        Ok(Ok(arrivals))
    }
}

fn is_message(payload: &[u8], number: u64) -> bool {
    matches!(payload.len(), SHORT | LONG) && payload[..NUMBER] == number.to_le_bytes()
}

pub fn check_all_arrived(sent: u64, arrived: u64) -> Result<()> {
    match sent == arrived {
        true => Ok(()),
        false => Err(Exit::Lost.because(format_args!("{sent} messages were sent, and {arrived} arrived"))),
    }
}
