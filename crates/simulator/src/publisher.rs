//! A publisher: a recording sink, or between two of those a program that extends the last recording.

use super::driver::{Driver, Origin};
use super::history::{self, History};
use super::process::{Life, Process, Turn};
use crate::framework::{Actor, Millis};
use aconn_base::config::SinkConfig;
use aconn_base::error::Status;
use aconn_core::sink::Sink;
use aconn_shm::{Counter, Writer};
use serde_json::Value;
use std::rc::Rc;
use std::time::Duration;

struct Extension {
    publication_id: i64,
    heartbeat: Counter,
    writer: Writer,
    until: Millis,
}

pub struct Publisher {
    config: Value,
    pub life: Life<Sink>,
    extension: Option<Extension>,
    /// The messages that no flush of this sink has accounted for.
    unflushed: Vec<u64>,
    /// The sink's `unconfirmed_bytes` at that flush.
    written_off: u64,
    /// The last message that a flush has vouched for.
    pub vouched: Option<u64>,
    /// It offers one burst in about this many steps.
    pace: i64,
}

impl Publisher {
    pub fn new(world: &Actor, config: Value, among: i64) -> Self {
        let pace = among * world.choose([2, 8, 30]).unwrap();
        Self {
            config,
            life: Life::Down(0),
            extension: None,
            unflushed: Vec::new(),
            written_off: 0,
            vouched: None,
            pace,
        }
    }

    pub fn step(&mut self, world: &Rc<Actor>, mut driver: Option<&mut Driver>, history: &mut History, may_offer: bool) {
        let burst = if may_offer && world.one_in(self.pace) { world.pick(1..8) } else { 0 };
        let numbers = history.accepted..history.accepted + burst as u64;
        if let Some(extension) = &mut self.extension {
            match driver.take().filter(|_| extension.heartbeat.is_allocated()) {
                Some(_) if world.now() < extension.until => {
                    extension.heartbeat.set(world.clock());
                    let taken =
                        numbers.take_while(|&number| extension.writer.write(&history::payload(number), 0).is_ok());
                    history.accepted += taken.count() as u64;
                    return;
                }
                Some(driver) => driver.close_publication(extension.publication_id),
                None => {}
            }
            self.extension = None;
            return;
        }
        let process = match &mut self.life {
            Life::Down(until) if world.now() < *until => return,
            Life::Down(_) => return self.start(world),
            Life::Up(process) => process,
        };
        match process.step(world) {
            Turn::Idle | Turn::Created => {}
            Turn::Refused(error) => {
                world.tell(format_args!("the sink is refused: {error}"));
                assert_ne!(error.status, Status::Panic);
                self.life = Life::Down(world.now() + 100);
            }
            Turn::Closed => self.life = Life::Down(world.later()),
            Turn::Open(sink) => {
                for number in numbers {
                    match sink.try_offer(&history::payload(number)) {
                        Ok(_) => {
                            history.accepted += 1;
                            self.unflushed.push(number);
                        }
                        Err(status) if status.is_retry() => break,
                        Err(status) => panic!("an offer failed with {status:?}: {}", sink.report().last_error()),
                    }
                }
                if world.one_in(4) {
                    let (outcome, written_off) = (sink.flush(Duration::ZERO), sink.metrics().unconfirmed_bytes);
                    self.judge_flush(world, history, outcome, written_off);
                }
            }
        }
    }

    fn start(&mut self, world: &Rc<Actor>) {
        let (handle, finish) = Sink::prepare(SinkConfig::from_json(self.config.to_string()).unwrap()).unwrap();
        self.life = Life::Up(Box::new(Process::start(world, handle, finish)));
        (self.unflushed, self.written_off) = (Vec::new(), 0);
    }

    /// What a flush reports as lost is settled only by the next that succeeds, since more may be on its way.
    fn judge_flush(&mut self, world: &Actor, history: &History, outcome: Result<(), Status>, written_off: u64) {
        match outcome {
            Err(Status::TimedOut) => {}
            Err(Status::DataLost) => world.tell(format_args!("a flush reports a loss, before {}", history.accepted)),
            Err(status) => panic!("a flush failed with {status:?}"),
            Ok(()) => {
                let missing =
                    Vec::from_iter(self.unflushed.iter().filter(|number| !history.recorded.contains_key(number)));
                // A recording may stop within a message, so only a part of each outage's first is surely lost.
                let is_missing = |number| !history.recorded.contains_key(number);
                let wholly_lost = self.unflushed.windows(2).filter(|pair| pair.iter().all(is_missing));
                let lost = wholly_lost.map(|pair| history::length(pair[1])).sum::<usize>().max(missing.len());
                let reported = written_off - self.written_off;
                assert!(
                    lost as u64 <= reported,
                    "a flush vouched for {missing:?}, having reported {reported} bytes lost"
                );
                let needed = self.config["minArchives"].as_u64().unwrap_or(1) as usize;
                let too_few = self.unflushed.iter().find(|&&number| reported == 0 && history.copies(number) < needed);
                assert_eq!(too_few, None, "a flush vouched for it, and fewer than {needed} Archives hold it");
                self.vouched = self.unflushed.last().copied().filter(|_| reported == 0).or(self.vouched);
                (self.unflushed, self.written_off) = (Vec::new(), written_off);
            }
        }
    }

    pub fn is_flushed(&self) -> bool {
        self.unflushed.is_empty()
    }

    pub fn is_down(&self) -> bool {
        matches!(self.life, Life::Down(_)) && self.extension.is_none()
    }

    /// Gives the id of its publication.
    pub fn begin_extension(&mut self, world: &Actor, driver: &mut Driver, stream_id: i32, origin: Origin) -> i64 {
        let (client_id, publication_id) = (driver.next_id(), driver.next_id());
        let heartbeat = driver.admit(client_id);
        driver.publish(publication_id, client_id, stream_id, None, Some(origin));
        let (writer, until) = (driver.writer(publication_id), world.now() + world.pick(10..2000));
        self.extension = Some(Extension { publication_id, heartbeat, writer, until });
        publication_id
    }

    pub fn lose_driver(&mut self) {
        self.extension = None;
    }
}
