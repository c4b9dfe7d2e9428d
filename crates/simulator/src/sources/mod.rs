//! The scenario of sources: publishers write one recorded stream, and consumers read it under an exact judge.

mod aliased;
mod consumer;
mod faults;
mod generate;
mod judge;
mod options;
mod publisher;
mod tool;

use crate::framework::{Fault, FaultKind, Millis, Scenario, Script, World, fail};
use crate::process::Life;
use crate::site::{MAIN, REMOTE, Site, SiteFault};
use aliased::Aliased;
use consumer::Consumer;
use faults::{HostFault, ToolFault};
use options::{MAX_CONSUMERS, Options, STREAM_ID};
use publisher::Publishers;
use std::rc::Rc;
use tool::Tool;

/// Once the faults are over, each stage of catching up has this long.
const PATIENCE: Millis = 60_000;
const STEPS_BETWEEN_CHECKS: u32 = 16;
/// For anything that would come twice, or for no reason.
const STEPS_TO_SETTLE: u32 = 60;

pub const SCENARIO: Scenario = Scenario {
    name: "sources",
    faults: &[SiteFault::NAMES, HostFault::NAMES, ToolFault::NAMES],
    settings: options::SETTINGS,
    generate: generate::generate,
    play,
};

struct System {
    site: Site,
    publishers: Publishers,
    consumers: Vec<Consumer>,
    tool: Tool,
    aliased: Aliased,
    patience: Millis,
}

fn play(world: &Rc<World>, script: &Script) {
    let setup = &script.setup;
    let options = Vec::from_iter((0..MAX_CONSUMERS).filter_map(|index| Options::of(setup, index)));
    let has_remote = options.iter().any(|options| options.host == REMOTE);
    let site = Site::new(world, setup, &[STREAM_ID], options::archive_count(setup), has_remote);
    let consumers = options.into_iter().map(|options| Consumer::new(world, options)).collect();
    // A driver whose clock is set back waits that much longer before it times a dead client out.
    let steps =
        script.faults.iter().filter(|fault| fault.is(SiteFault::StepClock) && !fault.victim.starts_with("archive"));
    let patience = PATIENCE - steps.map(|fault| fault.amount.min(0)).sum::<Millis>();
    let (publishers, tool, aliased) = (Publishers::new(world, setup), Tool::new(world, setup), Aliased::new(world));
    let mut system = System { patience, site, publishers, consumers, tool, aliased };
    while world.now() <= script.calm_at() || system.publishers.has_short_ones() {
        system.step(|last_step| script.due(last_step, world.now()));
        if world.now() > script.calm_at() + patience {
            fail!("stuck", "the short publishers have not finished");
        }
    }
    world.tell("the faults are over");
    system.run_until("alias-accepted", |system| system.aliased.awaited());
    system.publishers.say_last_words();
    system.run_until("stuck", |system| {
        (!system.publishers.have_said_last_words()).then(|| "no flush succeeds".to_owned())
    });
    system.run_until("never-told", |system| {
        system.consumers.iter().find_map(|it| it.awaited_while_publishing(&system.site))
    });
    world.tell("the publishers close");
    system.publishers.close();
    system.run_until("stuck", |system| {
        let is_recording = system.site.truth.stretches.iter().any(|stretch| stretch.stopped_at.is_none());
        (is_recording || !system.publishers.are_down()).then(|| "a recording does not stop".to_owned())
    });
    system
        .run_until("never-told", |system| system.consumers.iter().find_map(|consumer| consumer.awaited(&system.site)));
    (0..STEPS_TO_SETTLE).for_each(|_| system.step(|_| &[]));
}

impl System {
    fn step<'a>(&mut self, faults_since: impl FnOnce(Millis) -> &'a [Fault]) {
        let last_step = self.site.world.tick();
        self.site.step();
        faults_since(last_step).iter().for_each(|fault| _ = self.inflict(fault));
        self.consumers.iter_mut().for_each(|consumer| consumer.step(&self.site));
        self.aliased.step();
        self.publishers.step(&mut self.site);
    }

    /// `awaited` says what has yet to happen.
    fn run_until(&mut self, verdict: &'static str, awaited: impl Fn(&Self) -> Option<String>) {
        let deadline = self.site.world.now() + self.patience;
        while let Some(awaited) = awaited(self) {
            if self.site.world.now() > deadline {
                fail!(verdict, "{awaited}, {} ms after the faults", self.patience);
            }
            (0..STEPS_BETWEEN_CHECKS).for_each(|_| self.step(|_| &[]));
        }
    }

    /// None if it cannot happen as things stand.
    fn inflict(&mut self, fault: &Fault) -> Option<()> {
        if let Some(kind) = fault.kind() {
            self.tool.run(kind, fault, &mut self.site, &self.consumers)?;
            self.site.world.record(fault);
            return Some(());
        }
        let Some(kind) = fault.kind() else { return self.site.inflict(fault) };
        let (site, (victim, detail)) = (&mut self.site, fault.victim.split_once(':').unwrap_or((&fault.victim, "")));
        let until = site.world.now() + fault.lasts;
        match (kind, self.consumers.iter_mut().find(|consumer| consumer.options.name == victim)) {
            (HostFault::Extend, _) => self.publishers.extend(site, victim, until)?,
            (HostFault::Alias, _) => self.aliased.start(site.archive_index(victim)?, detail == "sink")?,
            (HostFault::ShortPublishers, _) => self.publishers.add_short_ones(fault.amount + 1),
            (HostFault::FailOver, Some(consumer)) => consumer.fail_over(site, site.archive_index(detail)?)?,
            (HostFault::FailOver, None) => {
                self.publishers.named(victim)?.fail_over(site, site.archive_index(detail)?)?
            }
            (_, Some(consumer)) => {
                befall(site, consumer.options.host, &mut consumer.life, kind, until)?;
                consumer.stay_down_until(until, kind);
            }
            (_, None) => {
                let publisher = self.publishers.named(victim)?;
                befall(site, MAIN, &mut publisher.life, kind, until)?;
                publisher.stay_down_until(until, kind);
            }
        }
        site.world.record(fault);
        Some(())
    }
}

fn befall<H>(site: &mut Site, host: &str, life: &mut Life<H>, kind: HostFault, until: Millis) -> Option<()> {
    let (process, closer) = (life.process()?, site.world.actor("closer", host));
    match kind {
        HostFault::Kill => site.driver(host)?.kill(std::mem::replace(life, Life::Down(until))),
        HostFault::Restart => process.close(&closer),
        HostFault::Pause => process.paused_until = until,
        _ => process.stalled_until = until,
    }
    Some(())
}

#[test]
fn sources_give_the_one_right_outcome() {
    crate::framework::run_seeds(&SCENARIO, 1500);
}
