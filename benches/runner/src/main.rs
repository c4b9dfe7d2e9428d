//! Runs every contender of each case in turn, round after round, and reports the ratios within each round.

mod cases;
mod plots;
mod rig;
mod table;

use anyhow::{Context, Result, bail};
use rig::Rig;
use std::fs;
use std::path::PathBuf;
use table::Outcome;

fn main() -> Result<()> {
    let (mut is_quick, mut only, mut directory) = (false, String::new(), PathBuf::from("target/bench"));
    let mut arguments = std::env::args().skip(1);
    while let Some(argument) = arguments.next() {
        match argument.as_str() {
            "--quick" => is_quick = true,
            "--only" => only = arguments.next().context("--only needs part of a case's title")?,
            "--out" => directory = arguments.next().context("--out needs a directory")?.into(),
            _ => bail!("usage: scripts/bench.sh [--quick] [--only TEXT] [--out DIRECTORY]"),
        }
    }
    let (rounds, millis) = if is_quick { (3, 80) } else { (21, 250) };
    let (mut rig, mut outcomes) = (Rig::new()?, Vec::new());
    for case in cases::all()
        .into_iter()
        .filter(|case| case.title.contains(&only) && (case.is_quick || !is_quick || !only.is_empty()))
    {
        rig.prepare(&case)?;
        let mut answers = vec![Vec::new(); case.contenders.len()];
        // Round 0 warms the JVMs up. The order alternates, so that no contender always follows the same one.
        for round in 0..=rounds {
            for turn in 0..answers.len() {
                let index = if round % 2 == 0 { turn } else { answers.len() - 1 - turn };
                let answer = rig.run(&case, &case.contenders[index], millis)?;
                answers[index].extend((round > 0).then_some(answer));
            }
        }
        let outcome = Outcome { case, answers };
        println!("{}", outcome.markdown());
        outcomes.push(outcome);
    }
    let method = format!(
        "Medians of {rounds} interleaved runs of {millis} ms. Each ratio is the median of the ratios within a round, \
         with its quartiles.\n"
    );
    println!("{method}Tables, JSON and plots are in {}", directory.display());
    fs::create_dir_all(&directory)?;
    let tables = Vec::from_iter(outcomes.iter().map(Outcome::markdown)).join("\n");
    fs::write(directory.join("results.md"), format!("# Benchmark results\n\n{method}\n{tables}"))?;
    fs::write(
        directory.join("results.json"),
        format!("{}\n", serde_json::Value::from_iter(outcomes.iter().map(Outcome::json))),
    )?;
    plots::write(&directory, &outcomes)
}
