//! Runs the scenarios. All hosts play one scenario side by side, so that they share its servers and its faults.

use crate::host::Host;
use crate::play::Play;
use crate::runner::SharedRunner;
use crate::scenario::Scenario;
use crate::stage::{OwnServers, SharedServers};
use crate::{Result, config};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Instant;

/// Most of a scenario is spent in waiting for timers.
const SCENARIOS_AT_ONCE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Passed,
    /// It has the index of the host's reason.
    Excused(usize),
    Failed,
}

/// A host's runner, and that of its peer.
type Runners<'a> = (SharedRunner<'a>, SharedRunner<'a>);

/// Gives each scenario's outcome for each host.
pub fn run(hosts: &[Host], scenarios: &[Scenario], is_verbose: bool) -> Vec<Vec<Outcome>> {
    let (peer, shared) = (Host::peer(), SharedServers::start(scenarios));
    let runners = Vec::from_iter(hosts.iter().map(|host| (SharedRunner::of(host), SharedRunner::of(&peer))));
    let config = config::words(&config::defaults("source", &shared.variables["driver"], 1));
    runners.iter().for_each(|(runner, _)| _ = runner.warm_up(&config));
    let mut in_order = Vec::from_iter(scenarios.iter().enumerate());
    // Those that start JVMs take longest, so they go first. Those with a driver of their own may give it short timeouts,
    // so they go last, when the machine is calm.
    in_order.sort_by_key(|(_, scenario)| {
        let starts_jvms = scenario.mentions("the archive starts") || scenario.mentions("the cluster starts");
        (!starts_jvms, scenario.mentions("the driver starts"))
    });
    let (waiting, done) = (Mutex::new(in_order.into_iter()), Mutex::new(BTreeMap::new()));
    let next = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..SCENARIOS_AT_ONCE {
            scope.spawn(|| {
                while let Some((index, scenario)) = next() {
                    let outcomes = run_scenario(scenario, &runners, &shared, is_verbose);
                    done.lock().unwrap().insert(index, outcomes);
                }
            });
        }
    });
    let outcomes = Vec::from_iter(done.into_inner().unwrap().into_values());
    for (index, host) in hosts.iter().enumerate() {
        let count = |wanted| outcomes.iter().filter(|row| row[index] == wanted).count();
        let (passed, failed) = (count(Outcome::Passed), count(Outcome::Failed));
        let excused = scenarios.len() - passed - failed;
        println!("{:12} {passed:3} passed, {failed:3} failed, {excused:3} cannot apply", host.name);
    }
    outcomes
}

fn run_scenario(scenario: &Scenario, runners: &[Runners], shared: &SharedServers, is_verbose: bool) -> Vec<Outcome> {
    let (start, mut servers) = (Instant::now(), OwnServers::beside(shared));
    let (mut outcomes, mut plays) = (Vec::new(), Vec::new());
    for (index, (runner, peer)) in runners.iter().enumerate() {
        let excuse = runner.host.excuse(scenario);
        outcomes.push(excuse.map_or(Outcome::Passed, Outcome::Excused));
        if excuse.is_none() {
            plays.push((index, Play::new(scenario, runner, peer)));
        }
    }
    let mut play_together = |plays: &mut Vec<(usize, Play)>, act: &(dyn Fn(&mut Play) -> Result + Sync)| {
        let play_one = |index: usize, play: &mut Play| {
            let Err(cause) = act(play) else { return true };
            println!("FAILED {} {}\n    {cause}\n{}", runners[index].0.host.name, scenario.name, play.story(24));
            play.abandon();
            false
        };
        let have_passed = std::thread::scope(|scope| {
            let threads = Vec::from_iter(plays.iter_mut().map(|(at, play)| scope.spawn(|| (*at, play_one(*at, play)))));
            BTreeMap::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
        });
        have_passed.iter().filter(|(_, has_passed)| !**has_passed).for_each(|(at, _)| outcomes[*at] = Outcome::Failed);
        plays.retain(|(index, _)| have_passed[index]);
    };
    for steps in scenario.steps.chunk_by(|one, next| !one.is_of_a_server() && !next.is_of_a_server()) {
        match steps {
            _ if plays.is_empty() => break,
            [step] if step.is_of_a_server() => servers.act(&step.arguments),
            _ => {
                plays.iter_mut().for_each(|(_, play)| play.variables.extend(servers.variables.clone()));
                play_together(&mut plays, &|play| steps.iter().try_for_each(|step| play.play(step)));
            }
        }
    }
    play_together(&mut plays, &|play| play.close_all());
    for (index, play) in plays.iter().filter(|_| is_verbose) {
        println!("passed {} {}\n{}", runners[*index].0.host.name, scenario.name, play.story(60));
    }
    println!("{:5.1} s  {}", start.elapsed().as_secs_f32(), scenario.name);
    outcomes
}
