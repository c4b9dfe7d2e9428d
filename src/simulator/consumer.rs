//! A host that reads a source, keeps its checkpoint, and starts again when it fails.

use super::audit::Audit;
use super::history::{self, History};
use super::process::{Life, Process, Turn};
use super::world::World;
use crate::config::SourceConfig;
use crate::error::{Error, Status};
use crate::event::*;
use crate::source::Source;
use serde_json::{Value, json};
use std::rc::Rc;

/// What an operator tries next, each time that a source has said that it lacks data.
#[derive(Clone, Copy, PartialEq)]
enum Remedy {
    None,
    SkipMissing,
    /// Read everything again, and drop what has been seen.
    Rewind,
}

pub struct Consumer {
    config: Value,
    /// Its credentials, by which the Archive's model tells this run from others.
    pub name: String,
    runs: u32,
    pub life: Life<Source>,
    checkpoint: Option<(i64, i64)>,
    remedy: Remedy,
    pub audit: Audit,
}

impl Consumer {
    pub fn new(config: Value) -> Self {
        let audit = Audit::new(config["mode"] == "LIVE");
        Self {
            config,
            name: String::new(),
            runs: 0,
            life: Life::Down(0),
            checkpoint: None,
            remedy: Remedy::None,
            audit,
        }
    }

    pub fn is_live(&self) -> bool {
        self.config["mode"] == "LIVE"
    }

    fn start(&mut self, world: &Rc<World>, history: &History) {
        self.runs += 1;
        self.name = format!("{} {}", self.config["name"].as_str().unwrap(), self.runs);
        let mut config = self.config.clone();
        let checkpoint = self.checkpoint.filter(|_| self.remedy != Remedy::Rewind);
        if !self.is_live() {
            config["archive"]["credentials"] = json!(self.name);
            config["skipMissing"] = json!(self.remedy != Remedy::None || config["skipMissing"] == true);
            match checkpoint {
                Some((id, position)) => (config["recordingId"], config["startPosition"]) = (json!(id), json!(position)),
                None => config["recordings"] = json!("ALL"),
            }
        }
        self.audit.begin_run(world.now(), history, checkpoint, self.remedy == Remedy::Rewind);
        let (handle, finish) = Source::prepare(SourceConfig::from_json(config.to_string()).unwrap()).unwrap();
        self.life = Life::Up(Box::new(Process::start(world, handle, finish)));
    }

    pub fn step(&mut self, world: &Rc<World>, history: &History) {
        let process = match &mut self.life {
            Life::Down(until) if world.now() < *until => return,
            Life::Down(_) => return self.start(world, history),
            Life::Up(process) => process,
        };
        match process.step(world) {
            Turn::Idle => {}
            Turn::Created => {
                world.tell(format_args!("{} is created, at {:?}", self.name, self.checkpoint));
                self.audit.created(history);
            }
            Turn::Refused(error) => {
                self.life = Life::Down(world.now() + 200);
                self.failed(world, &error);
            }
            Turn::Closed => self.life = Life::Down(world.now() + world.pick(1..1000)),
            Turn::Open(source) => {
                let mut events = [Event::default(); 16];
                match source.poll(&mut events[..world.pick(1..17) as usize]) {
                    Ok(count) => events[..count].iter().for_each(|event| self.take(world, history, event)),
                    Err(status) => {
                        let error = status.because(source.report().last_error());
                        process.close(world);
                        self.failed(world, &error);
                    }
                }
            }
        }
    }

    fn take(&mut self, world: &World, history: &History, event: &Event) {
        let &Event { kind, flags, value, recording_id, position, session_id, .. } = event;
        if kind == ACONN_EVENT_MESSAGE {
            // SAFETY: it is lent until the next poll.
            let payload = unsafe { std::slice::from_raw_parts(event.data, event.length as usize) };
            let number = history::number_in(payload);
            assert!(
                number < history.accepted && payload == history::payload(number),
                "{}: {number} is spoilt",
                self.name
            );
            if self.audit.message(&self.name, history, number, session_id) {
                (self.checkpoint, self.remedy) = (Some((recording_id, position)), Remedy::None);
            }
            return;
        }
        let (name, next) = (&self.name, self.audit.next);
        world.tell(format_args!(
            "{name}, before {next}: event {kind}, flags {flags}, value {value}, at {recording_id}:{position}"
        ));
        match kind {
            ACONN_EVENT_GAP => self.audit.loss_reported(u64::try_from(value).unwrap_or(u64::MAX), session_id),
            ACONN_EVENT_REPLAY_ENDED => {
                self.audit.replay_ended(&self.name, history);
                self.life.process().unwrap().close(world);
            }
            _ => {}
        }
    }

    fn failed(&mut self, world: &World, error: &Error) {
        world.tell(format_args!("{} fails: {error}", self.name));
        match error.status {
            // Nothing has been recorded yet.
            Status::NoRecording if !self.audit.has_begun() => {}
            Status::NoRecording | Status::BadCheckpoint => {
                self.audit.loss_reported(u64::MAX, 0);
                self.remedy = if self.remedy == Remedy::None { Remedy::SkipMissing } else { Remedy::Rewind };
            }
            Status::ArchiveFailed | Status::DriverLost | Status::DriverRefused | Status::AmbiguousRecording => {}
            status => panic!("{} failed with {status:?}", self.name),
        }
    }
}
