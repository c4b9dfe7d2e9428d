//! The command line.

use crate::cases::Case;
use anyhow::{Context, Result, bail, ensure};
use std::path::PathBuf;

const USAGE: &str =
    "usage: scripts/bench.sh [--quick] [--only TEXT]... [--baseline DIRECTORY] [--out DIRECTORY] [--merge]";

#[derive(Default)]
pub struct Options {
    pub is_quick: bool,
    /// Parts of titles.
    only: Vec<String>,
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
                "--merge" => options.merges = true,
                _ => bail!(USAGE),
            }
        }
        ensure!(!(options.merges && options.is_quick), "--merge would mix the short runs of --quick with full ones");
        Ok(options)
    }

    pub fn selects(&self, case: &Case) -> bool {
        if self.only.is_empty() {
            return case.is_quick || !self.is_quick;
        }
        self.only.iter().any(|part| case.title.contains(part))
    }
}
