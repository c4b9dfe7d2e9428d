//! The files of results. They are written after each case, so a run that is cut short keeps what it has measured.

use crate::cases::{self, Case};
use crate::options::Options;
use crate::plots;
use crate::table::Outcome;
use anyhow::{Context, Result};
use serde_json::Value;
use std::fs;
use std::path::PathBuf;

const PREFACE: &str = "# Benchmark results\n\nEach figure is the median of its rounds. \
                       Each ratio is the median of the ratios within a round, with its quartiles.\n";

pub struct Results {
    directory: PathBuf,
    processor: String,
    outcomes: Vec<Outcome>,
}

/// A virtual machine's model name may leave out the generation, which the family and the model give.
fn name_processor() -> Result<String> {
    let facts = fs::read_to_string("/proc/cpuinfo")?;
    let fact = |name: &str| {
        let mut pairs = facts.lines().filter_map(|line| line.split_once(':'));
        pairs.find(|(key, _)| key.trim() == name).map_or("unknown", |(_, value)| value.trim())
    };
    let cores = std::thread::available_parallelism()?;
    Ok(format!("{cores} cores of {} (family {}, model {})", fact("model name"), fact("cpu family"), fact("model")))
}

impl Results {
    pub fn open(options: &Options) -> Result<Self> {
        let (directory, mut outcomes) = (options.directory.clone(), Vec::new());
        if options.merges {
            let path = directory.join("results.json");
            let text = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            let earlier: Value = serde_json::from_slice(&text)?;
            outcomes.extend(cases::all().into_iter().filter_map(|case| Outcome::recall(case, &earlier)));
        }
        fs::create_dir_all(&directory)?;
        Ok(Self { directory, processor: options.processor.clone().map_or_else(name_processor, Ok)?, outcomes })
    }

    /// Replaces any earlier result of the case. Gives its table.
    pub fn add(&mut self, case: Case, answers: Vec<Vec<Value>>) -> Result<String> {
        let outcome = Outcome { case, answers, processor: self.processor.clone() };
        let (table, order) = (outcome.markdown(), cases::all());
        self.outcomes.retain(|earlier| earlier.case.title != outcome.case.title);
        self.outcomes.push(outcome);
        self.outcomes.sort_by_key(|outcome| order.iter().position(|case| case.title == outcome.case.title));

        let tables = Vec::from_iter(self.outcomes.iter().map(Outcome::markdown)).join("\n");
        fs::write(self.directory.join("results.md"), format!("{PREFACE}\n{tables}"))?;
        let json = Value::from_iter(self.outcomes.iter().map(Outcome::json));
        fs::write(self.directory.join("results.json"), format!("{json}\n"))?;
        plots::write(&self.directory, &self.outcomes)?;
        Ok(table)
    }
}
