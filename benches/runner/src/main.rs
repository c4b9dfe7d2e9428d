//! Runs every contender of each case in turn, round after round, and reports the ratios within each round.

mod cases;
mod catalogues;
mod cluster;
mod options;
mod plots;
mod rig;
mod stock;
mod table;
mod udp;

use anyhow::{Context, Result, ensure};
use cases::{CHURN, Case, EMPTY_RECORDINGS, IDLE};
use options::Options;
use rig::Rig;
use serde_json::Value;
use std::fs;
use table::Outcome;

const ROUNDS: usize = 21;
const MILLIS: usize = 250;
/// With more threads than cores, single runs differ by more than the clients do.
const ECHO_ROUNDS: usize = 63;
/// Each round of the idle case takes seconds.
const IDLE_ROUNDS: usize = 5;
const IDLE_MILLIS: usize = 2000;

/// How many rounds are counted, and how long each contender is measured in one.
fn effort(kind: &str, is_quick: bool) -> (usize, usize) {
    match (kind == IDLE, is_quick) {
        (false, false) if cluster::ECHO_KINDS.contains(&kind) => (ECHO_ROUNDS, MILLIS),
        (false, false) => (ROUNDS, MILLIS),
        (false, true) => (3, 80),
        (true, false) => (IDLE_ROUNDS, IDLE_MILLIS),
        (true, true) => (1, 500),
    }
}

fn measure(rig: &mut Rig, case: Case, is_quick: bool) -> Result<Outcome> {
    let (rounds, millis) = effort(case.kind, is_quick);
    if [EMPTY_RECORDINGS, CHURN].contains(&case.kind) {
        let answers = case.contenders.iter().map(|contender| Ok(vec![rig.run_on_new_archive(&case, contender)?]));
        return Ok(Outcome { answers: answers.collect::<Result<_>>()?, case });
    }
    if catalogues::KINDS.contains(&case.kind) {
        let rounds = effort(IDLE, is_quick).0;
        let answers = case.contenders.iter().map(|contender| catalogues::measure(rig, &case, contender, rounds));
        return Ok(Outcome { answers: answers.collect::<Result<_>>()?, case });
    }
    rig.prepare(&case)?;
    let mut answers = vec![Vec::new(); case.contenders.len()];
    if case.kind == cluster::ELECTION {
        for _ in 0..effort(IDLE, is_quick).0 {
            answers.iter_mut().zip(rig.run_election(&case)?).for_each(|(answers, answer)| answers.push(answer));
        }
        return Ok(Outcome { case, answers });
    }
    // Round 0 warms the JVMs up. The order alternates, so that no contender always follows the same one.
    for round in 0..=rounds {
        for turn in 0..answers.len() {
            let index = if round % 2 == 0 { turn } else { answers.len() - 1 - turn };
            let answer = rig.run(&case, &case.contenders[index], millis)?;
            answers[index].extend((round > 0).then_some(answer));
        }
    }
    Ok(Outcome { case, answers })
}

fn main() -> Result<()> {
    let options = Options::parse(std::env::args().skip(1))?;
    let (directory, json) = (&options.directory, options.directory.join("results.json"));
    let mut earlier = Value::Null;
    if options.merges {
        earlier = serde_json::from_slice(&fs::read(&json).with_context(|| format!("cannot read {}", json.display()))?)?;
    }
    ensure!(cases::all().iter().any(|case| options.selects(case)), "no case's title holds that text");
    let (mut rig, mut outcomes) = (Rig::new(options.baseline.clone())?, Vec::new());
    for case in cases::all() {
        if !options.selects(&case) {
            outcomes.extend(Outcome::recall(case, &earlier));
            continue;
        }
        let case = if options.baseline.is_some() { case.with_baseline() } else { case };
        let outcome = measure(&mut rig, case, options.is_quick)?;
        println!("{}", outcome.markdown());
        outcomes.push(outcome);
    }
    let [(rounds, millis), (idle_rounds, idle_millis)] = ["", IDLE].map(|kind| effort(kind, options.is_quick));
    let method = format!(
        "Medians of {rounds} interleaved runs of {millis} ms, and for idle sources {idle_rounds} of {idle_millis} ms. \
         A cluster's echoes are run {ECHO_ROUNDS} times, the cases with 10,000 publishers once, those of long catalogues {idle_rounds} times, and a leader is killed {idle_rounds} times. \
         Each ratio is the median of the ratios within a round, with its quartiles.\n"
    );
    println!("{method}Tables, JSON and plots are in {}", directory.display());
    fs::create_dir_all(directory)?;
    let tables = Vec::from_iter(outcomes.iter().map(Outcome::markdown)).join("\n");
    fs::write(directory.join("results.md"), format!("# Benchmark results\n\n{method}\n{tables}"))?;
    fs::write(json, format!("{}\n", Value::from_iter(outcomes.iter().map(Outcome::json))))?;
    plots::write(directory, &outcomes)
}
