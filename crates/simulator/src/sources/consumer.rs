//! A host that reads a source, keeps its checkpoint, and starts again when it fails.

use super::faults::HostFault;
use super::judge::{Checkpoint, Judge};
use super::options::Options;
use crate::framework::{Actor, Millis, World, require};
use crate::process::{Life, Process, Turn};
use crate::site::Site;
use crate::site::truth::Stretch;
use aconn_base::config::{Mode, SourceConfig};
use aconn_base::error::{Error, Status};
use aconn_base::event::*;
use aconn_base::ids::{Position, RecordingId};
use aconn_core::source::Source;
use serde_json::json;
use std::rc::Rc;

/// `Process::close` allows 5 s.
const CLOSE_LIMIT: Millis = 5200;

pub struct Consumer {
    actor: Rc<Actor>,
    /// Those of its next start.
    pub options: Options,
    pub life: Life<Source>,
    down_until: Millis,
    /// When it asked its open source to close.
    closing_since: Option<Millis>,
    pub checkpoint: Option<Checkpoint>,
    /// Its source has said that data is missing, so it sets `skipMissing` until it gets a message.
    is_skipping: bool,
    pub judge: Judge,
}

impl Consumer {
    pub fn new(world: &Rc<World>, options: Options) -> Self {
        Self {
            actor: world.actor(&options.name, options.host),
            life: Life::Down(options.starts_at),
            down_until: 0,
            closing_since: None,
            checkpoint: None,
            is_skipping: false,
            judge: Judge::new(options.clone(), 0),
            options,
        }
    }

    pub fn stay_down_until(&mut self, time: Millis, kind: HostFault) {
        if kind == HostFault::Restart {
            self.down_until = time;
        }
    }

    /// None unless that Archive has some of each publication that the others have had.
    pub fn fail_over(&mut self, site: &Site, archive: usize) -> Option<()> {
        let recordings = &site.archives[archive].catalogue.recordings;
        let is_copied = |stretch: &Stretch| {
            recordings.values().any(|stored| !stored.is_tombstone() && stored.publication == stretch.publication)
        };
        let is_ready =
            self.options.has_token && self.life.process().is_none() && site.truth.stretches.iter().all(is_copied);
        is_ready.then(|| self.options.archives = vec![archive])
    }

    fn start(&mut self) {
        let mut options = self.options.clone();
        options.skips_missing |= self.is_skipping;
        let mut config = options.config();
        match &self.checkpoint {
            Some(Checkpoint::Plain(id, position)) => {
                (config["recordingId"], config["startPosition"]) = (json!(id), json!(position))
            }
            Some(Checkpoint::Token(token)) => config["checkpoint"] = json!(token),
            None if options.names_first_recording && options.mode != Mode::Live => config["recordingId"] = json!(0),
            None => {}
        }
        self.actor.tell(format_args!(
            "starts from {}",
            self.checkpoint.as_ref().map_or("nothing".into(), Checkpoint::to_string)
        ));
        match &self.checkpoint {
            Some(checkpoint) => self.judge.resume(options, checkpoint.clone(), self.actor.now()),
            None => self.judge = Judge::new(options, self.actor.now()),
        }
        let (handle, finish) = Source::prepare(SourceConfig::from_json(config.to_string()).unwrap()).unwrap();
        (self.life, self.closing_since) = (Life::Up(Box::new(Process::start(&self.actor, handle, finish))), None);
    }

    pub fn step(&mut self, site: &Site) {
        let (actor, now) = (&self.actor.clone(), self.actor.now());
        let process = match &mut self.life {
            Life::Down(until) if now < *until => return,
            // Nobody names a recording before it has been made.
            Life::Down(_) if self.options.names_first_recording && !has_recorded(site, &self.options) => return,
            Life::Down(_) => return self.start(),
            Life::Up(process) => process,
        };
        let is_overdue = self.closing_since.is_some_and(|since| now > since.max(process.paused_until) + CLOSE_LIMIT);
        require!(!is_overdue, "close-hangs", "{} has not closed in {CLOSE_LIMIT} ms", actor.name);
        let source = match process.step(actor) {
            Turn::Idle => return,
            Turn::Created => {
                actor.tell("is created");
                return self.judge.created(site);
            }
            Turn::Refused(error) => {
                self.life = Life::Down(self.down_until.max(now + 200));
                return self.failed(site, &error);
            }
            Turn::Closed => return self.life = Life::Down(self.down_until.max(now + actor.pick(1..1000))),
            Turn::Open(source) => source,
        };
        let mut events = [Event::default(); 16];
        let count = match source.poll(&mut events[..actor.pick(1..17) as usize]) {
            Ok(count) => count,
            Err(status) => {
                let error = status.because(source.report().last_error());
                process.close(actor);
                self.closing_since = Some(now);
                return self.failed(site, &error);
            }
        };
        // Now and then it stops part-way through a batch.
        let done = if count > 1 && actor.one_in(100) { actor.pick(0..count as i64) as usize } else { count };
        for event in &events[..done] {
            self.judge.take(site, event);
            self.is_skipping &= event.kind != ACONN_EVENT_MESSAGE;
        }
        match events[..done].last() {
            _ if self.options.mode == Mode::Live => {}
            _ if self.options.has_token && count > 0 => {
                self.checkpoint = Some(Checkpoint::Token(token(source, done)));
                self.judge.note_token(now);
            }
            Some(last) if last.recording_id != RecordingId::NONE.0 => {
                self.checkpoint = Some(Checkpoint::Plain(RecordingId(last.recording_id), Position(last.position)));
            }
            _ => {}
        }
        if done < count || events[..done].iter().any(|event| event.kind == ACONN_EVENT_REPLAY_ENDED) {
            process.close(actor);
            self.closing_since = Some(now);
        }
    }

    /// Does what an operator would. It first skips what is missing, and then gives the checkpoint up.
    fn failed(&mut self, site: &Site, error: &Error) {
        self.actor.tell(format_args!("fails: {error}"));
        self.judge.failed(site, error);
        if !matches!(error.status, Status::NoRecording | Status::BadCheckpoint) {
            return;
        }
        if self.is_skipping || self.options.skips_missing {
            (self.checkpoint, self.options.names_first_recording) = (None, false);
        }
        self.is_skipping = true;
    }

    /// What it has yet to be given or told.
    pub fn awaited(&self, site: &Site) -> Option<String> {
        self.judge.awaited(site, true)
    }

    /// The same, of what does not have to wait for a publisher to close.
    pub fn awaited_while_publishing(&self, site: &Site) -> Option<String> {
        self.judge.awaited(site, false)
    }
}

fn has_recorded(site: &Site, options: &Options) -> bool {
    site.truth.stretches.iter().any(|stretch| options.archives.iter().all(|&archive| archive == stretch.archive))
}

fn token(source: &mut Source, done: usize) -> String {
    let mut text = [0; ACONN_CHECKPOINT_MAX];
    let length = source.checkpoint(done, &mut text).unwrap();
    String::from_utf8(text[..length].to_vec()).unwrap()
}
