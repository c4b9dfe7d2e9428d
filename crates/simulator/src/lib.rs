//! Runs the real conductor, sources and sinks against models of a driver, Archives, a cluster and operators, in virtual time.
//!
//! The models speak Aeron's protocols through memory of Aeron's layouts, so no line of the library knows the
//! difference. One seed decides everything. CONTRIBUTING.md says how to run one.

#![cfg(test)]
#![allow(dead_code, unused_imports, unused_macros)]

mod archive;
mod audit;
mod cluster;
mod consumer;
mod counters;
mod driver;
mod faults;
mod framework;
mod history;
mod process;
mod publisher;
mod relay;
mod stream;

use driver::Driver;
use faults::{Action, Fault};
use framework::{Actor, Millis, Scenario, run_seeds};
use relay::Relay;
use std::rc::Rc;
use stream::Stream;

const FAULTS_PER_SEED: u64 = 25;
/// After the last fault is over. It is some four minutes.
const MAX_STEPS_TO_CATCH_UP: u32 = 20_000;
const STEPS_TO_SETTLE: u32 = 100;

enum DriverLife {
    Down(Millis),
    Up(Box<Driver>),
}

struct System {
    world: Rc<Actor>,
    driver: DriverLife,
    streams: Vec<Stream>,
    /// From the first stream to the second, which has an Archive of its own.
    relay: Option<Relay>,
    /// When every fault so far is over.
    calm_at: Millis,
}

impl System {
    fn new(world: &Rc<Actor>) -> Self {
        let relay = world.one_in(6).then(|| Relay::new(stream::source_config(1, 1), stream::sink_config(2, 1)));
        let publishers = if relay.is_some() { vec![1, 0] } else { vec![world.choose([1, 1, 1, 2, 3]).unwrap()] };
        let archives = if relay.is_some() { 1 } else { world.choose([1, 1, 1, 1, 1, 2, 2, 3]).unwrap() };
        let streams =
            (1..).zip(publishers).map(|(id, publishers)| Stream::new(world, id, publishers, archives)).collect();
        Self { world: world.clone(), driver: DriverLife::Down(0), streams, relay, calm_at: 0 }
    }

    fn step(&mut self) {
        self.world.world.tick();
        match &mut self.driver {
            DriverLife::Down(until) if self.world.now() < *until => {}
            DriverLife::Down(_) => self.driver = DriverLife::Up(Box::new(Driver::start(&self.world))),
            DriverLife::Up(driver) => driver.step(),
        }
        for stream in &mut self.streams {
            stream.step(&self.world, if let DriverLife::Up(driver) = &mut self.driver { Some(driver) } else { None });
        }
        self.relay.iter_mut().for_each(|relay| relay.step(&self.world));
    }

    /// Each seed has only some kinds of fault, so that those meet each other often.
    fn suffer(&mut self) -> u64 {
        let world = self.world.clone();
        let (share, spacing) = (world.pick(2..6), world.choose([8, 30, 80]).unwrap());
        let is_possible = |fault: &Fault| self.relay.is_none() || !fault.changes_recordings();
        let mut kinds = Vec::from_iter(Fault::all().into_iter().filter(|_| world.one_in(share)));
        if world.one_in(5) {
            kinds.extend(Fault::REWRITING.repeat(3));
        }
        kinds.retain(is_possible);
        if self.streams[0].archives.len() > 1 {
            kinds.retain(|fault| !matches!(fault, Fault::Operator(Action::Truncate | Action::Extend)));
            kinds.extend([Fault::KillArchive, Fault::Operator(Action::StopRecording)]);
        }
        let mut count = 0;
        for _ in 0..2 * FAULTS_PER_SEED {
            (0..world.pick(0..2 * spacing)).for_each(|_| self.step());
            count += u64::from((0..4).any(|_| world.choose(&kinds).and_then(|&kind| self.inflict(kind)).is_some()));
            if count == FAULTS_PER_SEED {
                break;
            }
        }
        count
    }

    fn recover(&mut self) {
        while self.world.now() <= self.calm_at {
            self.step();
        }
        self.world.tell("the faults are over");
        self.streams[0].last_words = Some(self.streams[0].history.accepted);
        let has_caught_up = (0..MAX_STEPS_TO_CATCH_UP).any(|_| {
            self.step();
            self.streams[0]
                .last_messages()
                .is_some_and(|last| self.streams.iter().all(|stream| stream.has_delivered(&last)))
        });
        let audits =
            || self.streams.iter().flat_map(|stream| &stream.consumers).map(|it| (&it.audit.name, it.audit.next()));
        assert!(
            has_caught_up,
            "stuck: the last messages are {:?}, with {:?}",
            self.streams[0].last_messages(),
            Vec::from_iter(audits())
        );
        // For anything that would come twice.
        (0..STEPS_TO_SETTLE).for_each(|_| self.step());
        for Stream { consumers, history, .. } in &self.streams {
            consumers.iter().for_each(|consumer| consumer.audit.finish(history));
        }
        if let [input, output] = &self.streams[..] {
            let in_order = output.history.recorded.values().is_sorted_by_key(|it| (it.recording_id, it.start));
            assert!(
                in_order && input.history.recorded.keys().eq(output.history.recorded.keys()),
                "the relay's output is not its input"
            );
        }
    }
}

const SOURCES: Scenario = Scenario {
    name: "sources",
    faults: &[],
    settings: &[],
    generate: |_, _| {},
    play: |world, _| {
        let mut system = System::new(&world.actor("all", "main"));
        system.suffer();
        system.recover();
    },
};

const CLUSTER: Scenario = Scenario {
    name: "cluster",
    faults: &[],
    settings: &[],
    generate: |_, _| {},
    play: |world, _| _ = cluster::run(&world.actor("all", "main")),
};

const SCENARIOS: &[Scenario] = &[SOURCES, CLUSTER];

#[test]
fn sources_give_the_one_right_outcome() {
    run_seeds(&SOURCES, 2000);
}

#[test]
fn a_cluster_session_tells_of_every_loss_and_always_returns() {
    run_seeds(&CLUSTER, 500);
}
