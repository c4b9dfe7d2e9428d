//! An engine that copies one stream to another by the recipe of `docs/exactly-once.md`.

use super::consumer::token;
use super::history;
use super::process::{Life, Process, Turn};
use crate::framework::Actor;
use aconn_base::config::{SinkConfig, SourceConfig};
use aconn_base::error::Status;
use aconn_base::event::*;
use aconn_core::sink::Sink;
use aconn_core::source::Source;
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

/// A token, and the last output before it.
type Stored = (String, Option<u64>);

pub struct Relay {
    configs: (Value, Value),
    pub source: Life<Source>,
    pub sink: Life<Sink>,
    unsent: VecDeque<u64>,
    last: Option<u64>,
    /// It is stored once the flush has succeeded.
    flushing: Option<Stored>,
    stored: Option<Stored>,
}

impl Relay {
    pub fn new(mut source: Value, mut sink: Value) -> Self {
        (source["mode"], source["deliver"], source["recordings"]) =
            (json!("CATCH_UP"), json!("RECORDED"), json!("ALL"));
        (source["awaitRecording"], source["binaryMode"], sink["producerId"]) =
            (json!(true), json!(true), json!("relay"));
        let (unsent, configs) = (VecDeque::new(), (source, sink));
        Self { configs, source: Life::Down(0), sink: Life::Down(0), unsent, last: None, flushing: None, stored: None }
    }

    fn start(&mut self, world: &Rc<Actor>) {
        let mut config = self.configs.0.clone();
        self.stored.iter().for_each(|(token, _)| config["checkpoint"] = json!(token));
        let (handle, finish) = Source::prepare(SourceConfig::from_json(config.to_string()).unwrap()).unwrap();
        self.source = Life::Up(Box::new(Process::start(world, handle, finish)));
        let (handle, finish) = Sink::prepare(SinkConfig::from_json(self.configs.1.to_string()).unwrap()).unwrap();
        self.sink = Life::Up(Box::new(Process::start(world, handle, finish)));
        (self.unsent, self.flushing) = (VecDeque::new(), None);
        self.last = self.stored.as_ref().and_then(|(_, last)| *last);
    }

    pub fn step(&mut self, world: &Rc<Actor>) {
        if let Life::Down(until) = self.source {
            return if world.now() >= until {
                self.start(world)
            };
        }
        if let Err(status) = self.work(world) {
            world.tell(format_args!("the relay ends with {status:?}"));
            // Only what an outage can cause.
            use Status::*;
            assert!(matches!(
                status,
                ArchiveFailed | DriverLost | DriverRefused | AmbiguousRecording | SequenceLost | DataLost | Fenced
            ));
            (self.source, self.sink) = (Life::Down(world.now() + 100), Life::Down(0));
        }
    }

    fn work(&mut self, world: &Actor) -> Result<(), Status> {
        let (Life::Up(source), Life::Up(sink)) = (&mut self.source, &mut self.sink) else { return Ok(()) };
        let (source, sink) = match (source.step(world), sink.step(world)) {
            (Turn::Refused(error), _) | (_, Turn::Refused(error)) => return Err(error.status),
            (Turn::Closed, _) | (_, Turn::Closed) => return Err(Status::DriverLost),
            (Turn::Open(source), Turn::Open(sink)) => (source, sink),
            _ => return Ok(()),
        };
        let patiently = |outcome: Result<(), Status>| {
            outcome.map(|()| true).or_else(|it| if it.is_retry() { Ok(false) } else { Err(it) })
        };
        while let Some(&number) = self.unsent.front() {
            let payload = history::payload(number);
            if !patiently(sink.offer_batch(|index| (index == 0).then_some((&payload[..], number as i64))).map(drop))? {
                return Ok(());
            }
            self.last = self.unsent.pop_front();
        }
        if self.flushing.is_some() {
            if patiently(sink.flush(Duration::ZERO))? {
                self.stored = self.flushing.take();
            }
        } else if world.one_in(30) {
            self.flushing = Some((token(source, usize::MAX), self.last));
        } else {
            let mut events = [Event::default(); 16];
            let count = source.poll(&mut events)?;
            for event in events[..count].iter().filter(|event| event.kind == ACONN_EVENT_MESSAGE) {
                // SAFETY: it is lent until the next poll.
                self.unsent.push_back(history::number_in(unsafe {
                    std::slice::from_raw_parts(event.data, event.length as usize)
                }));
            }
        }
        Ok(())
    }
}
