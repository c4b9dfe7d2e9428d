//! The lives of one producer, which crash, overlap, and offer their output again.

use super::host::{CLOSE_TIMEOUT, HostFault, NEVER, RETRY_PAUSE, SinkHost, Stage, add_host_faults, sink_config};
use super::judge::{Goal, Promise, Trouble, value_of};
use super::lives::{LifeId, Lives};
use super::play::{Cast, Possibilities, names, play};
use super::publisher::{Habits, draw_habits};
use super::scene::Scene;
use crate::framework::{Dice, Fault, FaultKind, Millis, Scenario, Script, Setup, World, fault_kinds};
use crate::process::Life;
use crate::site::{MAIN, Site, SiteFault};
use aconn_base::error::Status;
use aconn_base::ids::{Position, RecordingId, StreamId};
use std::rc::Rc;

const STREAM_ID: StreamId = StreamId(1);
const HOSTS: i64 = 3;

fault_kinds! {
    enum ProducerFault {
        /// A host that is down starts a life, whether or not another is running.
        StartLife,
        /// Every host that is down does, in the same step.
        StartAll,
        /// The operator purges a recording from before a life that has carried its last value on. The amount chooses it.
        PurgeOld,
        /// Other streams' recordings come and go, as many as the amount.
        UseUpIds,
    }
}

pub const PRODUCERS: Scenario = Scenario {
    name: "producers",
    faults: &[SiteFault::NAMES, HostFault::NAMES, ProducerFault::NAMES],
    settings: &["no-reconnect", "pace", "flush-pace", "hidden-driver", "one-replay"],
    generate,
    play: |world, script| {
        let mut scene = Scene::new(Site::new(world, &script.setup, &[STREAM_ID], 1, false));
        play(script, &mut scene, &mut Producers::new(world, &script.setup));
    },
};

fn generate(dice: &Dice, script: &mut Script) {
    draw_habits(dice, &mut script.setup);
    script.setup.set_flag("archive-0.one-replay", dice.one_in(3));
    let (mut faults, archive) = (Possibilities::default(), names("archive", 1));
    let hosts = names("producer", dice.among(&[1, 2, 2, HOSTS]));
    faults.add_driver();
    faults.add(SiteFault::StepClock, &[MAIN], false, &[-8000, -2000, 2000, 60_000]);
    faults.add_archives(&archive, &hosts);
    faults.outages(&[SiteFault::NoReplays], &archive);
    faults.add(SiteFault::PurgeSegments, &archive, false, &[50, 100]);
    faults.add(ProducerFault::PurgeOld, &archive, false, &[0, 0, 1, 2]);
    faults.add(ProducerFault::UseUpIds, &archive, false, &[70, 2000]);
    add_host_faults(&mut faults, &hosts);
    // So that most scripts have many lives.
    for _ in 0..4 {
        faults.add(ProducerFault::StartLife, &hosts, false, &[0]);
        faults.add(HostFault::Restart, &hosts, false, &[0]);
    }
    faults.add(ProducerFault::StartAll, &hosts[1..], false, &[0]);
    faults.draw(dice, script);
}

pub fn promise(setup: &Setup) -> Promise {
    let (goal, reconnects) = (Goal::Recorded { archives: 1, needed: 1 }, !setup.flag("no-reconnect"));
    Promise { goal, reconnects, is_shared: false, is_producer: true, is_ingress: false }
}

struct Producer {
    host: SinkHost,
    life: LifeId,
    next_number: u64,
}

struct Producers {
    producers: Vec<Producer>,
    habits: Habits,
    lives: Lives,
    /// This recording carries the last value of all before it.
    carrier: RecordingId,
    is_calm: bool,
}

impl Producers {
    fn new(world: &Rc<World>, setup: &Setup) -> Self {
        let producer = |name: String| {
            let config = sink_config(&name, STREAM_ID, promise(setup));
            Producer { host: SinkHost::new(world.actor(&name, MAIN), config, promise(setup)), life: 0, next_number: 0 }
        };
        let mut producers = Vec::from_iter(names("producer", HOSTS).into_iter().map(producer));
        producers[1..].iter_mut().for_each(|standby| standby.host.life = Life::Down(NEVER));
        let (lives, carrier) = (Lives::default(), RecordingId::FIRST);
        Self { producers, habits: Habits::of(setup), lives, carrier, is_calm: false }
    }

    fn purge_old(&self, scene: &mut Scene, passed: usize) -> Option<()> {
        let (run, mut cx) = scene.site.reach_archive(0)?;
        let old = cx.catalogue.recordings.range(..self.carrier).filter(|(_, stored)| !stored.recording.is_active());
        let id = *old.rev().nth(passed)?.0;
        run.stop_replays(&mut cx, id, Position::MAX);
        cx.catalogue.purge(id, cx.truth);
        Some(())
    }

    fn step_producer(&mut self, index: usize, scene: &mut Scene, calm_since: Option<Millis>) {
        let (Producer { host, life, next_number }, now) = (&mut self.producers[index], scene.now());
        let (dice, is_calm) = (host.actor.clone(), calm_since.is_some());
        let (sink, judge) = match host.step(scene) {
            Stage::Idle => return,
            Stage::Starting => return *life = self.lives.start(now),
            Stage::Created { resume_value } => {
                self.lives.created(*life, resume_value, now);
                if self.lives.is_alone(*life) {
                    self.carrier = *scene.site.archives[0].catalogue.recordings.keys().next_back().unwrap();
                }
                // It goes on from a state that it stored a little before.
                let first_new = (0..).find(|&number| Some(value_of(number)) > resume_value).unwrap();
                return *next_number = first_new.saturating_sub(dice.pick(0..10) as u64);
            }
            Stage::Refused(status) => {
                self.lives.failed(*life, status, false, scene.truth());
                if matches!(status, Status::Fenced | Status::SequenceLost) {
                    host.life = Life::Down(NEVER);
                }
                return;
            }
            Stage::Open(sink, judge) => (sink, judge),
        };
        let (end, flushes) = (*next_number + self.habits.burst(&dice, is_calm), self.habits.flushes(&dice, is_calm));
        let has_called = flushes || *next_number < end;
        while *next_number < end {
            let Ok(count) = judge.offer(scene, sink, &Vec::from_iter(*next_number..end)) else { break };
            *next_number += count as u64;
        }
        if flushes {
            _ = judge.flush(scene, sink);
        }
        match dice.pick(0..40) {
            0 => judge.offer_stale_value(sink),
            1..10 => judge.ask_some_receipt(scene),
            _ => {}
        }
        self.lives.take_calls(*life, judge, has_called, scene.truth(), now);
        match judge.failure() {
            Some(Status::Fenced) => host.close(0, NEVER),
            Some(_) => host.close(0, RETRY_PAUSE),
            None if calm_since.is_some_and(|calm_since| judge.worked_at() > calm_since) => {
                host.close(CLOSE_TIMEOUT, NEVER)
            }
            None => {}
        }
    }
}

impl Cast for Producers {
    fn inflict(&mut self, scene: &mut Scene, fault: &Fault) -> Option<()> {
        let mut hosts = self.producers.iter_mut().map(|producer| &mut producer.host);
        match fault.kind() {
            Some(ProducerFault::PurgeOld) => self.purge_old(scene, fault.amount as usize)?,
            Some(ProducerFault::UseUpIds) => scene.site.archives[0].catalogue.next_id.0 += fault.amount,
            Some(ProducerFault::StartAll) => hosts.filter(|host| !host.is_up()).for_each(|it| it.life = Life::Down(0)),
            Some(ProducerFault::StartLife) => {
                hosts.find(|host| host.actor.name == fault.victim && !host.is_up())?.life = Life::Down(0);
            }
            None => hosts.find(|host| host.actor.name == fault.victim)?.suffer(scene, fault)?,
        }
        Some(())
    }

    fn step_hosts(&mut self, scene: &mut Scene, calm_since: Option<Millis>) {
        self.is_calm = calm_since.is_some();
        self.lives.watch(scene.truth(), scene.now());
        let running = self.producers.iter().filter(|producer| producer.host.is_up()).count();
        for index in 0..self.producers.len() {
            let Producer { host, life, .. } = &mut self.producers[index];
            host.watch(scene);
            host.judge.troubles.note_if(running > usize::from(host.is_up()), Trouble::Rival);
            if host.is_up() {
                self.lives.note_running(*life, scene.now());
            }
            self.step_producer(index, scene, calm_since);
        }
    }

    fn unfinished(&self) -> Option<&str> {
        let unfinished = self.producers.iter().find(|producer| !self.is_calm || !producer.host.is_down_for_good());
        unfinished.map(|producer| &*producer.host.actor.name)
    }
}

#[test]
fn producers_record_each_value_once() {
    crate::framework::run_seeds(&PRODUCERS, 800);
}
