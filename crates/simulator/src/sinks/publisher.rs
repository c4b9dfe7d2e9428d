//! Sinks with no `producerId`: read by subscribers or recorded by Archives, alone or on a shared publication.

use super::host::{CLOSE_TIMEOUT, HostFault, NEVER, RETRY_PAUSE, SinkHost, Stage, add_host_faults, sink_config};
use super::judge::{Goal, Promise, Trouble};
use super::play::{Cast, Possibilities, names, play};
use super::scene::Scene;
use super::subscriber::{Subscriber, SubscriberFault};
use crate::framework::{Dice, Fault, FaultKind, Millis, Scenario, Script, Setup, World, require};
use crate::site::truth::Truth;
use crate::site::{MAIN, Site, SiteFault};
use aconn_base::ids::{Position, StreamId};
use aconn_shm::fixture::TERM_LENGTH;
use serde_json::json;
use std::rc::Rc;

const STREAM_ID: StreamId = StreamId(1);
const MAX_POSITION: Position = Position((TERM_LENGTH as i64) << 31);

pub const SINKS: Scenario = Scenario {
    name: "sinks",
    faults: &[SiteFault::NAMES, HostFault::NAMES, SubscriberFault::NAMES],
    settings: &[
        "archives",
        "min-archives",
        "subscribers",
        "sinks",
        "shared",
        "pinned-session",
        "pinned-terms",
        "near-the-end",
        "no-reconnect",
        "callers",
        "stamped",
        "pace",
        "flush-pace",
        "hidden-driver",
    ],
    generate,
    play: |world, script| {
        let (mut scene, mut cast) = Sinks::new(world, &script.setup);
        play(script, &mut scene, &mut cast);
        check_values(scene.truth(), &script.setup);
    },
};

/// A long life of one sink, with more losses than it remembers and at times more callers than it keeps.
fn generate_many_losses(script: &mut Script) {
    script.setup.set("subscribers", 1);
    script.setup.set("callers", if script.seed % 1000 < 500 { 3 } else { 1500 });
    script.setup.set("pace", 2);
    script.setup.set("flush-pace", 2);
    script.faults.push(Fault::new(100, SubscriberFault::Flap, "subscriber-0", 900_000, 0));
}

fn generate(dice: &Dice, script: &mut Script) {
    if script.seed % 500 == 249 {
        return generate_many_losses(script);
    }
    let setup = &mut script.setup;
    let (archives, is_shared) = (dice.among(&[0, 0, 1, 1, 1, 2, 2, 3]), dice.one_in(4));
    let (subscribers, sinks) = (if archives == 0 { dice.pick(1..4) } else { 0 }, if is_shared { 2 } else { 1 });
    let is_pinned = !is_shared && dice.one_in(4);
    setup.set("archives", archives);
    setup.set("min-archives", dice.pick(0..archives.max(1)) + 1);
    setup.set("subscribers", subscribers);
    setup.set("sinks", sinks);
    setup.set_flag("shared", is_shared);
    setup.set_flag("pinned-session", is_pinned);
    setup.set_flag("pinned-terms", is_pinned && dice.one_in(2));
    setup.set_flag("near-the-end", !is_shared && dice.one_in(8));
    setup.set("callers", dice.among(&[1, 1, 3]));
    setup.set_flag("stamped", !is_shared && script.seed.is_multiple_of(5));
    draw_habits(dice, setup);

    let (mut faults, archives, sinks) = (Possibilities::default(), names("archive", archives), names("sink", sinks));
    faults.add_driver();
    faults.add_archives(&archives, &sinks);
    faults.add(SiteFault::Purge, &archives, false, &[0]);
    faults.add(SiteFault::Truncate, &archives, false, &[0, 50]);
    let outages = [SubscriberFault::Unsubscribe, SubscriberFault::KillSubscriber, SubscriberFault::StallSubscriber];
    faults.outages(&outages, &names("subscriber", subscribers));
    add_host_faults(&mut faults, &sinks);
    faults.draw(dice, script);
}

pub fn draw_habits(dice: &Dice, setup: &mut Setup) {
    setup.set_flag("hidden-driver", dice.one_in(2));
    setup.set_flag("no-reconnect", dice.one_in(4));
    setup.set("pace", dice.among(&[2, 8, 30]));
    setup.set("flush-pace", dice.among(&[4, 4, 40, 400]));
}

/// How often a host makes its calls: each once in about this many steps.
#[derive(Clone, Copy)]
pub struct Habits {
    pace: i64,
    flush_pace: i64,
}

impl Habits {
    pub fn of(setup: &Setup) -> Self {
        Self { pace: setup.number("pace", 8), flush_pace: setup.number("flush-pace", 4) }
    }

    /// How many messages it offers now. Once the faults are over it lets a flush catch up between its bursts.
    pub fn burst(self, dice: &Dice, is_calm: bool) -> u64 {
        if dice.one_in(if is_calm { 30 } else { self.pace }) { dice.pick(1..8) as u64 } else { 0 }
    }

    pub fn flushes(self, dice: &Dice, is_calm: bool) -> bool {
        is_calm || dice.one_in(self.flush_pace)
    }
}

/// A host that offers numbered messages, and creates another sink when one has finished.
pub struct Publisher {
    pub host: SinkHost,
    habits: Habits,
    callers: i64,
    next_number: u64,
}

impl Publisher {
    pub fn new(host: SinkHost, setup: &Setup) -> Self {
        Self { host, habits: Habits::of(setup), callers: setup.number("callers", 1), next_number: 0 }
    }

    pub fn step(&mut self, scene: &mut Scene, calm_since: Option<Millis>) {
        let (dice, is_calm) = (self.host.actor.clone(), calm_since.is_some());
        let Stage::Open(sink, judge) = self.host.step(scene) else { return };
        if self.callers > 1 && dice.one_in(3) {
            // The last only ever flushes.
            judge.set_caller(sink, dice.pick(0..self.callers + 1) as u64);
        }
        let end = self.next_number + self.habits.burst(&dice, is_calm);
        if (self.next_number..end).any(|number| number % 200 == 199) {
            judge.offer_too_much(sink);
        }
        while self.next_number < end && judge.caller() < self.callers as u64 {
            let Ok(count @ 1..) = judge.offer(scene, sink, &Vec::from_iter(self.next_number..end)) else { break };
            self.next_number += count as u64;
        }
        if self.habits.flushes(&dice, is_calm) {
            _ = judge.flush(scene, sink);
        }
        if dice.one_in(4) {
            judge.ask_some_receipt(scene);
        }
        if calm_since.is_some_and(|calm_since| judge.worked_at() > calm_since) {
            self.host.close(CLOSE_TIMEOUT, NEVER);
        } else if judge.failure().is_some() && dice.one_in(8) {
            self.host.close(0, RETRY_PAUSE);
        }
    }
}

struct Sinks {
    subscribers: Vec<Subscriber>,
    publishers: Vec<Publisher>,
    is_pinned: bool,
}

impl Sinks {
    fn new(world: &Rc<World>, setup: &Setup) -> (Scene, Self) {
        let archives = setup.number("archives", 0) as usize;
        let needed = archives.min(setup.number("min-archives", 1) as usize);
        let goal = if archives == 0 { Goal::Read } else { Goal::Recorded { archives, needed } };
        let (reconnects, is_shared) = (!setup.flag("no-reconnect"), setup.flag("shared"));
        let promise = Promise { goal, reconnects, is_shared, is_producer: false, is_ingress: false };
        let publisher = |name: String| {
            let mut config = sink_config(&name, STREAM_ID, promise);
            (config["channel"], config["stampTime"]) = (json!(channel(setup)), json!(setup.flag("stamped")));
            let mut host = SinkHost::new(world.actor(&name, MAIN), config, promise);
            host.judge.sends_empty = true;
            Publisher::new(host, setup)
        };
        let subscribers = if archives == 0 { setup.number("subscribers", 1).max(1) } else { 0 };
        let subscriber = |name: String| Subscriber::new(world.actor(&name, MAIN), STREAM_ID);
        let is_pinned = setup.flag("pinned-session");
        let sinks = if is_pinned { 1 } else { setup.number("sinks", 1) };
        let cast = Self {
            subscribers: names("subscriber", subscribers).into_iter().map(subscriber).collect(),
            publishers: names("sink", sinks).into_iter().map(publisher).collect(),
            is_pinned,
        };
        (Scene::new(Site::new(world, setup, &[STREAM_ID], archives, false)), cast)
    }
}

/// A time is the real clock's, so only its presence is the same in each run.
fn check_values(truth: &Truth, setup: &Setup) {
    for publication in &truth.publications {
        let mut values = publication.messages.iter().map(|message| message.value);
        let are_right = match setup.flag("stamped") {
            true => values.all(|value| value > 0),
            false => values.all(|value| value == 0),
        };
        require!(are_right, "bad-offer", "a message has a value that it was not given, or lacks its time");
    }
}

fn channel(setup: &Setup) -> String {
    let mut parameters = Vec::from_iter(setup.flag("pinned-session").then(|| "session-id=7".to_owned()));
    if setup.flag("pinned-terms") || setup.flag("near-the-end") {
        let term_id = if setup.flag("near-the-end") { i32::MAX - 1 } else { 0 };
        parameters.push(format!("init-term-id=0|term-id={term_id}|term-offset=0|term-length={TERM_LENGTH}"));
    }
    if parameters.is_empty() { "aeron:ipc".to_owned() } else { format!("aeron:ipc?{}", parameters.join("|")) }
}

impl Cast for Sinks {
    fn step_models(&mut self, scene: &mut Scene) {
        if let Some(driver) = scene.site.driver(MAIN) {
            self.subscribers.iter_mut().for_each(|subscriber| subscriber.step(driver));
        }
    }

    fn inflict(&mut self, scene: &mut Scene, fault: &Fault) -> Option<()> {
        match self.subscribers.iter_mut().find(|subscriber| subscriber.actor.name == fault.victim) {
            Some(subscriber) => subscriber.suffer(scene.site.driver(MAIN)?, fault),
            None => self.publishers.iter_mut().find(|it| it.host.actor.name == fault.victim)?.host.suffer(scene, fault),
        }
    }

    fn step_hosts(&mut self, scene: &mut Scene, calm_since: Option<Millis>) {
        let driver = scene.site.drivers[0].running.iter();
        let logs =
            Vec::from_iter(driver.flat_map(|it| it.publications.values()).filter(|it| it.stream_id == STREAM_ID));
        let is_full = logs.iter().any(|it| it.log.tail_position() > MAX_POSITION - TERM_LENGTH as i64 / 8);
        let is_ending = logs.iter().any(|it| it.log.end_of_stream().is_some());
        let was_killed = scene.site.world.has_suffered(&[HostFault::Kill], None, scene.now());
        for publisher in &mut self.publishers {
            publisher.host.watch(scene);
            publisher.host.judge.troubles.note_if(is_full, Trouble::Full);
            publisher.host.judge.troubles.note_if(self.is_pinned && (is_ending || was_killed), Trouble::SessionIdTaken);
            publisher.step(scene, calm_since);
        }
    }

    fn unfinished(&self) -> Option<&str> {
        self.publishers.iter().find(|it| !it.host.is_down_for_good()).map(|it| &*it.host.actor.name)
    }
}

#[test]
fn sinks_tell_of_every_loss_and_of_no_other() {
    crate::framework::run_seeds(&SINKS, 1000);
}
