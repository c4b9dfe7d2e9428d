//! Runs every contender of each case in turn, round after round, and reports the ratios within each round.

mod cases;
mod catalogues;
mod cluster;
mod options;
mod peers;
mod plots;
mod quiet;
mod results;
mod rig;
mod sends;
mod sequencer;
mod servers;
mod services;
mod stock;
mod table;
mod tables;
mod udp;

use anyhow::{Result, ensure};
use cases::{CHURN, Case, EMPTY_RECORDINGS, Effort};
use options::{Options, Task};
use results::Results;
use rig::{Driver, Rig};
use serde_json::Value;
use std::collections::BTreeSet;
use std::time::Instant;

/// Gives each contender's answers, round by round.
fn measure(rig: &mut Rig, case: &Case, effort: Effort) -> Result<Vec<Vec<Value>>> {
    if [EMPTY_RECORDINGS, CHURN].contains(&case.kind) {
        return case.contenders.iter().map(|contender| Ok(vec![rig.run_on_new_archive(case, contender)?])).collect();
    }
    if catalogues::KINDS.contains(&case.kind) {
        return case.contenders.iter().map(|it| catalogues::measure(rig, case, it, effort.rounds)).collect();
    }
    if sequencer::KINDS.contains(&case.kind) {
        return sequencer::measure(rig, case, effort);
    }
    rig.prepare(case)?;
    let mut answers = vec![Vec::new(); case.contenders.len()];
    if case.kind == cluster::ELECTION {
        for _ in 0..effort.rounds {
            answers.iter_mut().zip(rig.run_election(case)?).for_each(|(answers, answer)| answers.push(answer));
        }
        return Ok(answers);
    }
    for contender in &case.contenders {
        // At a quiet stream's pace, a service's JVM would need a minute to compile what a message goes through.
        let send_rate = case.send_rate.filter(|_| !matches!(contender.driver, Driver::Service(..)));
        rig.run(case, contender, effort.warm_up_millis, send_rate)?;
    }
    // The order alternates, so that no contender always follows the same one.
    for round in 0..effort.rounds {
        for turn in 0..answers.len() {
            let index = if round % 2 == 1 { turn } else { answers.len() - 1 - turn };
            answers[index].push(rig.run(case, &case.contenders[index], effort.millis, case.send_rate)?);
        }
    }
    Ok(answers)
}

fn measure_all(cases: Vec<Case>, options: &Options) -> Result<()> {
    let (mut results, mut rig) = (Results::open(options)?, Rig::new(options.baseline.clone())?);
    for case in cases {
        let case = if options.baseline.is_some() { case.with_baseline() } else { case };
        let began = Instant::now();
        let answers = measure(&mut rig, &case, options.effort(&case))?;
        println!("{}\nThat took {} s.\n", results.add(case, answers)?, began.elapsed().as_secs());
    }
    println!("Tables, JSON and plots are in {}", options.directory.display());
    Ok(())
}

fn main() -> Result<()> {
    let options = Options::parse(std::env::args().skip(1))?;
    let selected = Vec::from_iter(cases::all().into_iter().filter(|case| options.selects(case)));
    for part in &options.only {
        ensure!(selected.iter().any(|case| case.title.contains(part)), "no case's title holds {part:?}");
    }
    match options.task {
        Task::Measure => measure_all(selected, &options)?,
        Task::List => selected.iter().for_each(|case| println!("{}", case.title)),
        Task::NameWorkers => {
            let workers = selected.iter().flat_map(|case| &case.contenders).map(|it| format!("{:?}", it.program));
            BTreeSet::from_iter(workers).iter().for_each(|worker| println!("{worker}"));
        }
    }
    Ok(())
}
