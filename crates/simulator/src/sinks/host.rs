//! A host's process with one sink: creates it, closes it, and creates another, all before the judge.

use super::judge::{CAPACITY, Goal, Promise, SinkJudge};
use super::play::{HOSTS_START, Possibilities};
use super::scene::Scene;
use crate::framework::{Actor, Fault, Millis, fault_kinds};
use crate::process::{Life, Process, Turn};
use crate::site::{MAIN, archive_config};
use aconn_base::config::SinkConfig;
use aconn_base::error::Status;
use aconn_base::ids::StreamId;
use aconn_core::sink::Sink;
use serde_json::{Value, json};
use std::rc::Rc;

/// `closeTimeoutMillis`.
pub const CLOSE_TIMEOUT: Millis = 5000;
pub const RETRY_PAUSE: Millis = 100;
pub const NEVER: Millis = Millis::MAX / 2;

fault_kinds! {
    /// What befalls a host's process.
    pub enum HostFault {
        Kill,
        /// It closes, waiting for at most the amount in milliseconds, and starts again.
        Restart,
        Pause,
        /// The host makes no calls, while its conductor runs.
        Stall,
    }
}

pub fn add_host_faults(faults: &mut Possibilities, hosts: &[String]) {
    faults.outages(&[HostFault::Kill, HostFault::Pause, HostFault::Stall], hosts);
    faults.add(HostFault::Restart, hosts, true, &[0, 50, CLOSE_TIMEOUT]);
}

pub fn sink_config(name: &str, stream_id: StreamId, promise: Promise) -> Value {
    let mut config = json!({
        "name": name,
        "channel": "aeron:ipc",
        "streamId": stream_id,
        "aeronDirectoryName": "memory",
        "initialBufferCapacity": CAPACITY,
        "offerTimeoutNanos": 0,
        "reconnect": promise.reconnects,
        "exclusivePublication": !promise.is_shared,
    });
    match promise.goal {
        Goal::Read => return config,
        Goal::Recorded { archives: 1, .. } => config["archive"] = archive_config(0, MAIN, name),
        Goal::Recorded { archives, needed } => {
            config["archives"] = (0..archives).map(|index| archive_config(index, MAIN, name)).collect();
            config["minArchives"] = json!(needed);
        }
    }
    config["record"] = json!(true);
    if promise.is_producer {
        config["producerId"] = json!("producer");
    }
    config
}

/// What has come of a step.
pub enum Stage<'a> {
    Idle,
    Starting,
    Created { resume_value: Option<i64> },
    Refused(Status),
    Open(&'a mut Sink, &'a mut SinkJudge),
}

#[derive(Clone, Copy)]
pub struct Closing {
    pub deadline: Millis,
    /// How long the process is down afterwards.
    pub pause: Millis,
}

pub struct SinkHost {
    pub actor: Rc<Actor>,
    pub judge: SinkJudge,
    config: Value,
    pub life: Life<Sink>,
    closing: Option<Closing>,
}

impl SinkHost {
    pub fn new(actor: Rc<Actor>, config: Value, promise: Promise) -> Self {
        Self { judge: SinkJudge::new(&actor, promise), actor, config, life: Life::Down(HOSTS_START), closing: None }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.life, Life::Up(_))
    }

    pub fn is_down_for_good(&self) -> bool {
        matches!(self.life, Life::Down(NEVER..))
    }

    /// Closes the sink once it has drained or `patience` has passed, and creates the next after `pause`.
    pub fn close(&mut self, patience: Millis, pause: Millis) {
        self.closing.get_or_insert(Closing { deadline: self.actor.now() + patience, pause });
    }

    pub fn suffer(&mut self, scene: &mut Scene, fault: &Fault) -> Option<()> {
        match fault.kind()? {
            HostFault::Restart => _ = self.life.process()?.handle()?,
            _ => befall(scene, &mut self.life, fault)?,
        }
        if fault.is(HostFault::Restart) {
            self.close(fault.amount, fault.lasts);
        }
        Some(())
    }

    /// Comes before `step`, and before any trouble is noted.
    pub fn watch(&mut self, scene: &Scene) {
        self.judge.watch(scene, self.life.process().is_some_and(|process| scene.now() < process.paused_until));
    }

    pub fn step(&mut self, scene: &Scene) -> Stage<'_> {
        let now = scene.now();
        let process = match &mut self.life {
            Life::Down(until) if now < *until => return Stage::Idle,
            Life::Down(_) => return self.start(),
            Life::Up(process) => process,
        };
        let turn = process.step(&self.actor);
        self.judge.look(scene);
        match (turn, self.closing) {
            (Turn::Idle, _) => Stage::Idle,
            (Turn::Created, _) => {
                let sink = process.handle().expect("it has been created");
                self.judge.created(sink);
                Stage::Created { resume_value: sink.resume_value() }
            }
            (Turn::Refused(error), _) => {
                self.judge.refused(scene, &error);
                self.life = Life::Down(now + RETRY_PAUSE);
                Stage::Refused(error.status)
            }
            (Turn::Closed, closing) => {
                self.life = Life::Down(now + closing.expect("only the host closes its sink").pause);
                Stage::Idle
            }
            (Turn::Open(sink), Some(Closing { deadline, .. })) => {
                if self.judge.drain(scene, sink) || now >= deadline {
                    _ = self.judge.close(scene, process.take_to_close(&self.actor), false);
                }
                Stage::Idle
            }
            (Turn::Open(_), None) => {
                Stage::Open(self.life.process().and_then(Process::handle).unwrap(), &mut self.judge)
            }
        }
    }

    fn start(&mut self) -> Stage<'_> {
        self.judge.creating();
        let (handle, finish) = Sink::prepare(SinkConfig::from_json(self.config.to_string()).unwrap()).unwrap();
        (self.life, self.closing) = (Life::Up(Box::new(Process::start(&self.actor, handle, finish))), None);
        Stage::Starting
    }
}

/// Kills, pauses or stalls a process. None if it is down.
pub fn befall<H>(scene: &mut Scene, life: &mut Life<H>, fault: &Fault) -> Option<()> {
    let (process, until) = (life.process()?, scene.now() + fault.lasts);
    match fault.kind()? {
        HostFault::Pause => process.paused_until = until,
        HostFault::Stall => process.stalled_until = until,
        HostFault::Restart => return None,
        HostFault::Kill => {
            let killed = std::mem::replace(life, Life::Down(until));
            scene.site.driver(MAIN).into_iter().zip([killed]).for_each(|(driver, killed)| driver.kill(killed));
        }
    }
    Some(())
}
