//! A host that lists one Archive twice, by IPC and by UDP. Its source or its sink must be refused for that.

use crate::framework::{Actor, Millis, World, require};
use crate::process::{Process, Turn};
use crate::site::{MAIN, REMOTE, archive_config};
use aconn_base::config::{SinkConfig, SourceConfig};
use aconn_base::error::Status;
use aconn_core::sink::Sink;
use aconn_core::source::Source;
use serde_json::json;
use std::rc::Rc;

/// How long a fault can keep one name from answering after it is over.
const AFTERMATH: Millis = 12_000;

struct Attempt {
    archive: usize,
    is_sink: bool,
    started_at: Millis,
    process: Process<()>,
}

pub struct Aliased {
    actor: Rc<Actor>,
    attempt: Option<Attempt>,
}

impl Aliased {
    pub fn new(world: &Rc<World>) -> Self {
        Self { actor: world.actor("aliased", MAIN), attempt: None }
    }

    /// None if the last has yet to be refused.
    pub fn start(&mut self, archive: usize, is_sink: bool) -> Option<()> {
        if self.attempt.is_some() {
            return None;
        }
        let names = [MAIN, REMOTE].map(|host| archive_config(archive, host, &self.actor.name));
        let mut config =
            json!({"channel": "aeron:ipc", "streamId": 2, "aeronDirectoryName": "memory", "archives": names});
        let handle = if is_sink {
            (config["record"], config["minArchives"]) = (json!(true), json!(2));
            Sink::prepare(SinkConfig::from_json(config.to_string()).unwrap()).unwrap().0
        } else {
            (config["mode"], config["awaitRecording"]) = (json!("CATCH_UP"), json!(true));
            Source::prepare(SourceConfig::from_json(config.to_string()).unwrap()).unwrap().0
        };
        let process = Process::start(&self.actor, handle, drop);
        self.attempt = Some(Attempt { archive, is_sink, started_at: self.actor.now(), process });
        Some(())
    }

    pub fn step(&mut self) {
        let (actor, Some(attempt)) = (&self.actor, &mut self.attempt) else { return };
        match attempt.process.step(actor) {
            Turn::Idle | Turn::Open(()) => return,
            Turn::Refused(error) if error.status == Status::InvalidConfig => return self.attempt = None,
            Turn::Refused(_) | Turn::Closed => {}
            // A source needs only one name to answer.
            Turn::Created => {
                let is_outage = |victim: &str| victim == MAIN || victim == format!("archive-{}", attempt.archive);
                let was_disturbed = (actor.world.inflicted().iter())
                    .any(|fault| is_outage(&fault.victim) && *fault.span.end() + AFTERMATH >= attempt.started_at);
                require!(was_disturbed && !attempt.is_sink, "alias-accepted", "two names were taken for two Archives");
                return attempt.process.close(actor);
            }
        }
        let (archive, is_sink) = (attempt.archive, attempt.is_sink);
        self.attempt = None;
        self.start(archive, is_sink);
    }

    pub fn awaited(&self) -> Option<String> {
        self.attempt.as_ref().map(|_| "two names for one Archive have not been refused".to_owned())
    }
}
