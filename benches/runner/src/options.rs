//! The command line.

use crate::cases::{Case, Effort};
use anyhow::{Context, Result, bail, ensure};
use std::num::NonZero;
use std::path::PathBuf;

const USAGE: &str = "usage: scripts/bench.sh [--no-build] [--list] [--quick] [--only TEXT]... [--rounds COUNT] \
                     [--baseline DIRECTORY] [--out DIRECTORY] [--merge] [--processor NAME]";

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Task {
    #[default]
    Measure,
    /// Prints the titles of the selected cases.
    List,
    /// Prints the workers that those cases have, so that `scripts/bench.sh` builds no others.
    NameWorkers,
}

#[derive(Default)]
pub struct Options {
    pub task: Task,
    is_quick: bool,
    /// Parts of titles.
    pub only: Vec<String>,
    /// In place of each case's own number.
    rounds: Option<NonZero<usize>>,
    /// In place of the name that the kernel gives.
    pub processor: Option<String>,
    /// Holds another build of the library.
    pub baseline: Option<PathBuf>,
    pub directory: PathBuf,
    /// Whether the cases that are not run keep the results that `directory` has for them.
    pub merges: bool,
}

impl Options {
    pub fn parse(mut arguments: impl Iterator<Item = String>) -> Result<Self> {
        let mut options = Self { directory: "target/bench".into(), ..Self::default() };
        while let Some(argument) = arguments.next() {
            let mut value = |what| arguments.next().with_context(|| format!("{argument} needs {what}"));
            match argument.as_str() {
                "--quick" => options.is_quick = true,
                "--only" => options.only.push(value("part of a case's title")?),
                "--baseline" => options.baseline = Some(value("a directory")?.into()),
                "--out" => options.directory = value("a directory")?.into(),
                "--rounds" => {
                    options.rounds = Some(value("a number")?.parse().context("--rounds needs a number above 0")?)
                }
                "--processor" => options.processor = Some(value("a name")?),
                "--list" => options.task = Task::List,
                "--name-workers" => options.task = Task::NameWorkers,
                "--merge" => options.merges = true,
                _ => bail!(USAGE),
            }
        }
        ensure!(!(options.merges && options.is_quick), "--merge would mix the short runs of --quick with full ones");
        Ok(options)
    }

    pub fn effort(&self, case: &Case) -> Effort {
        let Effort { mut rounds, mut millis, mut warm_up_millis } = case.effort;
        if self.is_quick {
            (rounds, millis, warm_up_millis) = ((rounds / 5).clamp(1, 3), millis / 3, warm_up_millis / 3);
        }
        Effort { rounds: self.rounds.map_or(rounds, NonZero::get), millis, warm_up_millis }
    }

    pub fn selects(&self, case: &Case) -> bool {
        if self.only.is_empty() {
            return case.is_quick || !self.is_quick;
        }
        self.only.iter().any(|part| case.title.contains(part))
    }
}
