//! An engine that copies one stream to another by the recipe of `docs/exactly-once.md`. Its output must be its input.

use super::host::{
    CLOSE_TIMEOUT, HostFault, NEVER, RETRY_PAUSE, SinkHost, Stage, add_host_faults, befall, sink_config,
};
use super::judge::{Promise, value_of};
use super::lives::{LifeId, Lives};
use super::play::{Cast, Possibilities, names, play};
use super::producer;
use super::publisher::{Publisher, draw_habits};
use super::scene::Scene;
use crate::framework::{Dice, Fault, FaultKind, Millis, Scenario, Script, Setup, World, require};
use crate::message::number_in;
use crate::process::{Life, Process, Turn};
use crate::site::truth::Truth;
use crate::site::{MAIN, Site, SiteFault, archive_config};
use aconn_base::config::SourceConfig;
use aconn_base::error::Error;
use aconn_base::event::*;
use aconn_base::ids::StreamId;
use aconn_core::source::Source;
use serde_json::json;
use std::rc::Rc;

const INPUT: StreamId = StreamId(1);
const OUTPUT: StreamId = StreamId(2);

pub const RELAY: Scenario = Scenario {
    name: "relay",
    faults: &[SiteFault::NAMES, HostFault::NAMES],
    settings: &["no-reconnect", "pace", "flush-pace", "hidden-driver"],
    generate,
    play: |world, script| {
        let mut scene = Scene::new(Site::new(world, &script.setup, &[INPUT, OUTPUT], 1, false));
        play(script, &mut scene, &mut Relay::new(world, &script.setup));
    },
};

fn generate(dice: &Dice, script: &mut Script) {
    draw_habits(dice, &mut script.setup);
    let (mut faults, archive) = (Possibilities::default(), names("archive", 1));
    let hosts = ["publisher", "relay", "relay"].map(str::to_owned);
    faults.add_driver();
    faults.add_archives(&archive, &hosts);
    faults.outages(&[SiteFault::NoReplays], &archive);
    add_host_faults(&mut faults, &hosts);
    faults.draw(dice, script);
}

/// What the engine stores in one atomic write.
#[derive(Clone)]
struct State {
    token: String,
    /// The number of the last output before the token.
    last: Option<u64>,
}

struct Relay {
    publisher: Publisher,
    host: SinkHost,
    /// It is created once the sink has been.
    source: Life<Source>,
    lives: Lives,
    life: LifeId,
    unsent: Vec<u64>,
    last: Option<u64>,
    /// It is stored once the flush has succeeded.
    flushing: Option<State>,
    stored: Option<State>,
}

impl Relay {
    fn new(world: &Rc<World>, setup: &Setup) -> Self {
        let host = |name: &str, stream_id, promise| {
            SinkHost::new(world.actor(name, MAIN), sink_config(name, stream_id, promise), promise)
        };
        let promise = producer::promise(setup);
        Self {
            publisher: Publisher::new(host("publisher", INPUT, Promise { is_producer: false, ..promise }), setup),
            host: host("relay", OUTPUT, promise),
            source: Life::Down(NEVER),
            lives: Lives::default(),
            life: 0,
            unsent: Vec::new(),
            last: None,
            flushing: None,
            stored: None,
        }
    }

    fn start_source(&mut self, resume_value: Option<i64>) {
        (self.unsent, self.flushing, self.last) = (Vec::new(), None, self.stored.as_ref().and_then(|it| it.last));
        let has_all = resume_value >= self.last.map(value_of);
        require!(has_all, "bad-resume", "the resume value is {resume_value:?}, after a flush of {:?}", self.last);
        let config = json!({
            "name": "relay's input",
            "channel": "aeron:ipc",
            "streamId": INPUT,
            "aeronDirectoryName": "memory",
            "archive": archive_config(0, MAIN, "relay"),
            "mode": "CATCH_UP",
            "deliver": "RECORDED",
            "recordings": "ALL",
            "awaitRecording": true,
            "binaryMode": true,
            "copyPayloads": true,
            "checkpoint": self.stored.as_ref().map(|it| &it.token),
        });
        let (handle, finish) = Source::prepare(SourceConfig::from_json(config.to_string()).unwrap()).unwrap();
        self.source = Life::Up(Box::new(Process::start(&self.host.actor, handle, finish)));
    }

    /// Fails with what has ended the source.
    fn work(&mut self, scene: &mut Scene) -> Result<(), Error> {
        let (actor, now) = (self.host.actor.clone(), scene.now());
        let source = match self.source.process().map(|process| process.step(&actor)) {
            Some(Turn::Refused(error)) => return Err(error),
            Some(Turn::Open(source)) => Some(source),
            _ => None,
        };
        let (source, sink, judge) = match (source, self.host.step(scene)) {
            (Some(source), Stage::Open(sink, judge)) => (source, sink, judge),
            (_, stage) => {
                match stage {
                    Stage::Starting => (self.life, self.source) = (self.lives.start(now), Life::Down(NEVER)),
                    Stage::Refused(status) => self.lives.failed(self.life, status, false, scene.truth()),
                    Stage::Created { resume_value } => {
                        self.lives.created(self.life, resume_value, now);
                        self.start_source(resume_value);
                    }
                    Stage::Idle | Stage::Open(..) => {}
                }
                return Ok(());
            }
        };
        while !self.unsent.is_empty()
            && let Ok(count) = judge.offer(scene, sink, &self.unsent)
        {
            self.last = self.unsent.drain(..count).next_back();
        }
        if self.flushing.is_some() && judge.flush(scene, sink).is_ok() {
            self.stored = self.flushing.take();
        }
        self.lives.take_calls(self.life, judge, false, scene.truth(), now);
        if judge.failure().is_some() {
            self.host.close(0, RETRY_PAUSE);
        } else if self.unsent.is_empty() && self.flushing.is_none() {
            if actor.one_in(30) {
                let mut text = [0; ACONN_CHECKPOINT_MAX];
                let length = source.checkpoint(usize::MAX, &mut text).expect("a token fits");
                self.flushing = Some(State { token: String::from_utf8_lossy(&text[..length]).into(), last: self.last });
            } else {
                self.unsent = poll(source)?;
            }
        }
        Ok(())
    }

    /// The output may be behind the input, and in nothing else differs. True once it is level.
    fn compare(&self, truth: &Truth) -> bool {
        let publications = truth.publications.iter().filter(|publication| publication.stream_id == INPUT);
        let mut input = publications.flat_map(|publication| {
            let is_recorded = |&index: &usize| publication.frames_of(index).iter().all(|frame| !frame.stays.is_empty());
            (0..publication.messages.len()).filter(is_recorded).map(|index| publication.messages[index].number)
        });
        for number in self.lives.output() {
            let due = input.next();
            require!(due == Some(number), "bad-relay", "the output has {number} where the input has {due:?}");
        }
        input.next().is_none()
    }
}

fn poll(source: &mut Source) -> Result<Vec<u64>, Error> {
    let (mut events, report) = ([Event::default(); 16], source.report().clone());
    let events = source.receive(&mut events).map_err(|status| status.because(report.last_error()))?;
    Ok(events.filter(|lent| lent.event.kind == ACONN_EVENT_MESSAGE).map(|lent| number_in(lent.payload)).collect())
}

impl Cast for Relay {
    fn inflict(&mut self, scene: &mut Scene, fault: &Fault) -> Option<()> {
        if fault.victim != self.host.actor.name {
            return (fault.victim == self.publisher.host.actor.name)
                .then(|| self.publisher.host.suffer(scene, fault))?;
        }
        self.host.suffer(scene, fault)?;
        befall(scene, &mut self.source, fault);
        Some(())
    }

    fn step_hosts(&mut self, scene: &mut Scene, calm_since: Option<Millis>) {
        self.publisher.host.watch(scene);
        self.publisher.step(scene, calm_since);
        self.lives.watch(scene.truth(), scene.now());
        self.host.watch(scene);
        if self.host.is_up() {
            self.lives.note_running(self.life, scene.now());
        }
        if let Err(error) = self.work(scene) {
            let has_cause = self.host.judge.explains_failure(scene, error.status, scene.now());
            require!(has_cause, "false-failure", "the relay's source fails with no cause: {error}");
            self.host.actor.tell(format_args!("its source fails: {error}"));
            self.source = Life::Down(NEVER);
            self.host.close(0, RETRY_PAUSE);
        }
        if self.publisher.host.is_down_for_good() && self.host.actor.one_in(10) && self.compare(scene.truth()) {
            self.host.close(CLOSE_TIMEOUT, NEVER);
        }
    }

    fn unfinished(&self) -> Option<&str> {
        let hosts = [&self.publisher.host, &self.host];
        hosts.into_iter().find(|host| !host.is_down_for_good()).map(|host| &*host.actor.name)
    }
}

#[test]
fn the_output_of_a_relay_is_its_input() {
    crate::framework::run_seeds(&RELAY, 100);
}
