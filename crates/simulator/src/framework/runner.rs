//! Runs one script, or the scripts of many seeds.

use super::shrink::shrink;
use super::{Dice, Script, Verdict, World};
use aconn_base::logging::{self, Level};
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, Once};

/// A failure shows this many lines from the end of its story.
const LINES_SHOWN: usize = 120;

pub struct Scenario {
    pub name: &'static str,
    /// The `FaultKind::NAMES` of each enum that its scripts draw on.
    pub faults: &'static [&'static [&'static str]],
    /// The keys of its setup. Of a key such as `consumer-0.mode`, it is the part after the dot.
    pub settings: &'static [&'static str],
    /// Fills in the setup and the faults, in any order.
    pub generate: fn(&Dice, &mut Script),
    /// Plays the script to its end, unless a judge stops it with `fail!`.
    pub play: fn(&Rc<World>, &Script),
}

impl Scenario {
    pub fn script_of(&self, seed: u64) -> Script {
        let mut script = Script { scenario: self.name.to_owned(), seed, ..Script::default() };
        (self.generate)(&Dice::new(seed, "script"), &mut script);
        script.faults.sort_by_key(|fault| fault.at);
        script
    }

    /// A misspelt word would otherwise make a script that tests nothing.
    pub fn check_words(&self, script: &Script) {
        for key in script.setup.0.keys() {
            let setting = key.rsplit_once('.').map_or(key.as_str(), |(_, setting)| setting);
            assert!(self.settings.contains(&setting), "{} has no setting {key}", self.name);
        }
        for fault in &script.faults {
            let is_known = self.faults.iter().any(|names| names.contains(&fault.kind.as_str()));
            assert!(is_known, "{} has no fault {}", self.name, fault.kind);
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Outcome {
    /// None if the run passed.
    pub verdict: Option<Verdict>,
    /// How many of the script's faults took effect.
    pub faults: u64,
    pub story: Vec<String>,
}

impl Outcome {
    pub fn kind(&self) -> Option<&'static str> {
        self.verdict.as_ref().map(|verdict| verdict.kind)
    }

    pub fn ending(&self) -> String {
        self.story[self.story.len().saturating_sub(LINES_SHOWN)..].join("\n")
    }
}

struct Running {
    world: Rc<World>,
    /// The library catches its own panics, so one may never reach the runner.
    first_panic: Option<String>,
}

thread_local! {
    static RUNNING: RefCell<Option<Running>> = const { RefCell::new(None) };
}

fn tell_log_line(level: Level, line: &str) {
    RUNNING
        .with_borrow(|running| running.iter().for_each(|it| it.world.tell(format_args!("  {} {line}", level.name()))));
}

/// A panic within a run becomes its verdict. Any other is printed as usual.
fn capture_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            RUNNING.with_borrow_mut(|running| match running {
                Some(running) => _ = running.first_panic.get_or_insert_with(|| panic.to_string()),
                None => usual(panic),
            });
        }));
    });
}

pub fn run(scenario: &Scenario, script: &Script) -> Outcome {
    scenario.check_words(script);
    capture_panics();
    let world = World::new(script.seed);
    RUNNING.set(Some(Running { world: world.clone(), first_panic: None }));
    logging::divert_this_thread(Some(tell_log_line));
    let ending = catch_unwind(AssertUnwindSafe(|| (scenario.play)(&world, script)));
    logging::divert_this_thread(None);
    let panic = RUNNING.take().and_then(|running| running.first_panic).map(|text| Verdict { kind: "panic", text });
    let verdict = panic.or_else(|| ending.err().map(|payload| *payload.downcast().expect("it is a verdict")));
    verdict.iter().for_each(|verdict| world.tell(format_args!("VERDICT {verdict}")));
    let faults = world.inflicted().len() as u64;
    Outcome { verdict, faults, story: world.story.take() }
}

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap_or_else(|error| panic!("{name}: {error}")))
}

/// Runs the first `seeds` seeds on every core, and panics with the shrunk script of the first that fails.
///
/// `ACONN_SEED` alone runs that seed, and prints its story. `ACONN_SEEDS` runs that many from there on, and
/// `ACONN_FAULTS` as many as make that many faults. `ACONN_SHRINK=0` leaves a failure as it is.
pub fn run_seeds(scenario: &Scenario, seeds: u64) {
    let (chosen, wanted_faults) = (setting("ACONN_SEED"), setting("ACONN_FAULTS"));
    let first = chosen.unwrap_or(0);
    let usual_count = if wanted_faults.is_some() { u64::MAX } else { chosen.map_or(seeds, |_| 1) };
    let count = setting("ACONN_SEEDS").unwrap_or(usual_count);
    let (begun, faults, failures) = (AtomicU64::new(0), AtomicU64::new(0), Mutex::new(Vec::new()));
    let work = || {
        while failures.lock().unwrap().is_empty() && wanted_faults.is_none_or(|wanted| faults.load(Relaxed) < wanted) {
            let Ok(index) = begun.fetch_update(Relaxed, Relaxed, |it| (it < count).then_some(it + 1)) else { break };
            let script = scenario.script_of(first + index);
            let outcome = run(scenario, &script);
            if count == 1 {
                println!("{script}\n{}", outcome.story.join("\n"));
            }
            faults.fetch_add(outcome.faults, Relaxed);
            failures.lock().unwrap().extend(outcome.kind().map(|kind| (script, kind)));
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
    if let Some((script, kind)) = failures.into_inner().unwrap().into_iter().min_by_key(|(script, _)| script.seed) {
        report(scenario, script, kind);
    }
    println!("{}: {} seeds passed, with {} faults", scenario.name, begun.into_inner(), faults.into_inner());
}

pub fn report(scenario: &Scenario, mut script: Script, kind: &'static str) -> ! {
    if setting("ACONN_SHRINK") != Some(0) {
        script = shrink(script, |candidate| run(scenario, candidate).kind() == Some(kind));
    }
    let (story, name, seed) = (run(scenario, &script).ending(), scenario.name, script.seed);
    panic!("{story}\n\nSeed {seed} of {name} fails with {kind}. Keep this in crates/simulator/scripts:\n\n{script}");
}

/// Prints the verdict of each seed that fails, and goes on.
pub fn survey(scenario: &Scenario) {
    let (first, count, mut faults) = (setting("ACONN_SEED").unwrap_or(0), setting("ACONN_SEEDS").unwrap_or(200), 0);
    for seed in first..first + count {
        match run(scenario, &scenario.script_of(seed)) {
            Outcome { verdict: Some(verdict), .. } => println!("seed {seed}: {verdict}"),
            outcome => faults += outcome.faults,
        }
    }
    println!("{}: those of {count} seeds that passed had {faults} faults", scenario.name);
}
