//! Runs the real conductor, sources and sinks against models of a driver, Archives, a cluster and operators, in virtual time.
//!
//! The models speak Aeron's protocols through memory of Aeron's layouts, so no line of the library knows the
//! difference. One seed decides everything. CONTRIBUTING.md says how to run one.

#![cfg(test)]

mod archive;
mod audit;
mod cluster;
mod consumer;
mod counters;
mod driver;
mod faults;
mod history;
mod process;
mod publisher;
mod relay;
mod stream;
mod world;

use driver::Driver;
use faults::{Action, Fault};
use relay::Relay;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use stream::Stream;
use world::{Millis, World};

const FAULTS_PER_SEED: u64 = 25;
/// After the last fault is over. It is some four minutes.
const MAX_STEPS_TO_CATCH_UP: u32 = 20_000;
const STEPS_TO_SETTLE: u32 = 100;

enum DriverLife {
    Down(Millis),
    Up(Box<Driver>),
}

struct System {
    world: Rc<World>,
    driver: DriverLife,
    streams: Vec<Stream>,
    /// From the first stream to the second, which has an Archive of its own.
    relay: Option<Relay>,
    /// When every fault so far is over.
    calm_at: Millis,
}

impl System {
    fn new(world: &Rc<World>) -> Self {
        let relay = world.one_in(6).then(|| Relay::new(stream::source_config(1, 1), stream::sink_config(2, 1)));
        let publishers = if relay.is_some() { vec![1, 0] } else { vec![world.choose([1, 1, 1, 2, 3]).unwrap()] };
        let archives = if relay.is_some() { 1 } else { world.choose([1, 1, 1, 1, 1, 2, 2, 3]).unwrap() };
        let streams =
            (1..).zip(publishers).map(|(id, publishers)| Stream::new(world, id, publishers, archives)).collect();
        Self { world: world.clone(), driver: DriverLife::Down(0), streams, relay, calm_at: 0 }
    }

    fn step(&mut self) {
        self.world.advance(self.world.pick(1..24));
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

/// It gives the number of faults.
type Scenario = fn(&Rc<World>) -> u64;

fn recorded_streams(world: &Rc<World>) -> u64 {
    let mut system = System::new(world);
    let faults = system.suffer();
    system.recover();
    faults
}

/// Gives the number of faults, unless it fails, and the story.
fn run(scenario: Scenario, seed: u64) -> (Option<u64>, Vec<String>) {
    let world = Rc::new(World::new(seed));
    let faults = catch_unwind(AssertUnwindSafe(|| scenario(&world)));
    (faults.ok(), world.story.take())
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|error| panic!("{name}: {error}")))
}

#[test]
fn nothing_is_lost_in_silence_and_everything_catches_up() {
    run_seeds(recorded_streams, 2000);
}

/// It holds for as long as the models draw the same numbers.
#[test]
fn no_gap_is_reported_for_what_another_archive_has_only_just_recorded() {
    for seed in [3234, 37666, 38435] {
        assert!(run(recorded_streams, seed).0.is_some(), "seed {seed}");
    }
}

#[test]
fn a_cluster_session_tells_of_every_loss_and_always_returns() {
    run_seeds(cluster::run, 500);
}

/// With ACONN_SEED only that one, and with ACONN_FAULTS as many from there on as make that many faults.
fn run_seeds(scenario: Scenario, seeds: u64) {
    let (only, wanted_faults) = (setting("ACONN_SEED"), setting("ACONN_FAULTS"));
    let first = only.unwrap_or(0);
    let end = match (only, wanted_faults) {
        (_, Some(_)) => u64::MAX,
        (Some(seed), None) => seed + 1,
        (None, None) => seeds,
    };
    let (next, faults, failed) = (AtomicU64::new(first), AtomicU64::new(0), AtomicU64::new(u64::MAX));
    let work = || {
        while failed.load(Relaxed) == u64::MAX && wanted_faults.is_none_or(|wanted| faults.load(Relaxed) < wanted) {
            let Ok(seed) = next.fetch_update(Relaxed, Relaxed, |seed| (seed < end).then_some(seed + 1)) else { break };
            let (count, story) = run(scenario, seed);
            if count.is_none() || end == first + 1 {
                println!("seed {seed}:\n{}", story.join("\n"));
            }
            _ = count.map_or_else(|| failed.fetch_min(seed, Relaxed), |count| faults.fetch_add(count, Relaxed));
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    let seed = failed.into_inner();
    assert_eq!(seed, u64::MAX, "seed {seed} failed. Repeat it: ACONN_SEED={seed} cargo test --release --lib simulator");
    println!("{} seeds passed, with {} faults", next.into_inner() - first, faults.into_inner());
}

#[test]
fn a_seed_repeats() {
    for (seed, scenario) in (0..20).zip([recorded_streams as Scenario, cluster::run].into_iter().cycle()) {
        let (first, second) = (run(scenario, seed), run(scenario, seed));
        assert!(!first.1.is_empty());
        assert_eq!(first, second);
    }
}
