//! A host that reads a source, keeps its checkpoint, and starts again when it fails.

use super::audit::{Audit, Scope};
use super::history::{self, History};
use super::process::{Life, Process, Turn};
use crate::framework::Actor;
use aconn_base::config::SourceConfig;
use aconn_base::error::{Error, Status};
use aconn_base::event::*;
use aconn_core::source::Source;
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

#[derive(Clone, Debug)]
pub enum Checkpoint {
    Plain(Option<(i64, i64)>),
    Token(Option<String>),
}

pub fn token(source: &mut Source, done: usize) -> String {
    let mut text = [0; ACONN_CHECKPOINT_MAX];
    let length = source.checkpoint(done, &mut text).unwrap();
    String::from_utf8(text[..length].to_vec()).unwrap()
}

pub struct Consumer {
    config: Value,
    runs: u32,
    pub life: Life<Source>,
    checkpoint: Checkpoint,
    /// There is a place from which the source must go on.
    has_begun: bool,
    remedy: Remedy,
    pub audit: Audit,
}

impl Consumer {
    pub fn new(config: Value, checkpoint: Checkpoint) -> Self {
        let scope = match (config["mode"] == "LIVE", config["publishers"] == "MANY" || config["archives"].is_array()) {
            (true, _) => Scope::Session,
            (false, true) => Scope::Recording,
            (false, false) => Scope::Stream,
        };
        Self {
            config,
            runs: 0,
            life: Life::Down(0),
            checkpoint,
            has_begun: false,
            remedy: Remedy::None,
            audit: Audit::new(scope),
        }
    }

    fn start(&mut self, world: &Rc<Actor>, history: &History) {
        self.runs += 1;
        self.audit.name = format!("{} {}", self.config["name"].as_str().unwrap(), self.runs);
        let (mut config, mut plain) = (self.config.clone(), None);
        self.has_begun = false;
        if config["mode"] != "LIVE" {
            // By these the Archive's model tells this run from others.
            if config["archives"].is_null() {
                config["archive"]["credentials"] = json!(self.audit.name);
            }
            config["skipMissing"] = json!(self.remedy != Remedy::None || config["skipMissing"] == true);
            match &self.checkpoint {
                _ if self.remedy == Remedy::Rewind => self.audit.rewind(),
                &Checkpoint::Plain(Some((id, position))) => {
                    (config["recordingId"], config["startPosition"], plain) =
                        (json!(id), json!(position), Some((id, position)));
                }
                Checkpoint::Token(Some(token)) => config["checkpoint"] = json!(token),
                Checkpoint::Plain(None) | Checkpoint::Token(None) => {}
            }
            self.has_begun = plain.is_some() || config.get("checkpoint").is_some();
        }
        self.audit.begin_run(world.now(), history, plain);
        let (handle, finish) = Source::prepare(SourceConfig::from_json(config.to_string()).unwrap()).unwrap();
        self.life = Life::Up(Box::new(Process::start(world, handle, finish)));
    }

    pub fn has_checkpoint(&self) -> bool {
        matches!(self.checkpoint, Checkpoint::Plain(Some(_)) | Checkpoint::Token(Some(_)))
            || self.config["mode"] == "LIVE"
    }

    pub fn step(&mut self, world: &Rc<Actor>, history: &History) {
        let process = match &mut self.life {
            Life::Down(until) if world.now() < *until => return,
            Life::Down(_) => return self.start(world, history),
            Life::Up(process) => process,
        };
        match process.step(world) {
            Turn::Idle => {}
            Turn::Created => {
                world.tell(format_args!("{} is created", self.audit.name));
                self.audit.created(history, std::mem::replace(&mut self.has_begun, true));
            }
            Turn::Refused(error) => {
                self.life = Life::Down(world.now() + 200);
                self.failed(world, history, &error);
            }
            Turn::Closed => self.life = Life::Down(world.now() + world.pick(1..1000)),
            Turn::Open(source) => {
                let mut events = [Event::default(); 16];
                let count = match source.poll(&mut events[..world.pick(1..17) as usize]) {
                    Ok(count) => count,
                    Err(status) => {
                        let error = status.because(source.report().last_error());
                        process.close(world);
                        return self.failed(world, history, &error);
                    }
                };
                // Now and then it stops part-way through a batch.
                let done = if count > 1 && world.one_in(100) { world.pick(0..count as i64) as usize } else { count };
                if let (Checkpoint::Token(kept), 1..) = (&mut self.checkpoint, count) {
                    *kept = Some(token(source, done));
                }
                if done < count || events[..done].iter().any(|event| event.kind == ACONN_EVENT_REPLAY_ENDED) {
                    process.close(world);
                }
                events[..done].iter().for_each(|event| self.take(world, history, event));
            }
        }
    }

    fn take(&mut self, world: &Actor, history: &History, event: &Event) {
        let &Event { kind, flags, value, recording_id, position, session_id, .. } = event;
        if kind == ACONN_EVENT_MESSAGE {
            // SAFETY: it is lent until the next poll.
            let payload = unsafe { std::slice::from_raw_parts(event.data, event.length as usize) };
            let (name, number) = (&self.audit.name, history::number_in(payload));
            assert!(payload == history::payload(number), "{name}: {number} is spoilt");
            let may_be_unrecorded = self.config["deliver"] != "RECORDED" && self.config["mode"] != "ARCHIVE";
            assert!(may_be_unrecorded || history.recorded.contains_key(&number), "{name}: {number} is not recorded");
            if self.audit.message(history, number, session_id) {
                self.remedy = Remedy::None;
                if let Checkpoint::Plain(kept) = &mut self.checkpoint {
                    *kept = Some((recording_id, position));
                }
            }
            return;
        }
        let (name, next, lane) = (&self.audit.name, self.audit.next(), history.recording_ids.get(&session_id));
        world.tell(format_args!(
            "{name}, before {next}: event {kind} of {lane:?}, flags {flags}, value {value}, at {position}"
        ));
        match kind {
            ACONN_EVENT_GAP => {
                self.audit.loss_reported(history, u64::try_from(value).unwrap_or(u64::MAX), session_id);
                self.audit.gap_starts.extend(history.pieces.is_some().then_some((session_id, position)));
            }
            // What only a silent Archive holds is left for the next run.
            ACONN_EVENT_REPLAY_ENDED if history.pieces.is_none() => self.audit.replay_ended(history),
            _ => {}
        }
    }

    fn failed(&mut self, world: &Actor, history: &History, error: &Error) {
        world.tell(format_args!("{} fails: {error}", self.audit.name));
        match error.status {
            // Nothing has been recorded yet.
            Status::NoRecording if !self.has_begun => {}
            // With several Archives, only what another holds is removed.
            Status::NoRecording | Status::BadCheckpoint if history.pieces.is_none() => {
                self.audit.loss_reported(history, u64::MAX, 0);
                self.remedy = if self.remedy == Remedy::None { Remedy::SkipMissing } else { Remedy::Rewind };
            }
            Status::ArchiveFailed | Status::DriverLost | Status::DriverRefused => {}
            Status::AmbiguousRecording if self.config["publishers"] != "MANY" => {}
            status => panic!("{} failed with {status:?}", self.audit.name),
        }
    }
}
