//! A script decides all that happens in a run. Its text is what a failure prints, and what a regression test keeps:
//!
//! ```text
//! # Why this script is kept.
//! scenario sources
//! seed 17
//! set archives 2
//! at 1200 KillArchive archive-1 for 400
//! at 1300 StepClock archive-0 by -60000
//! ```

use super::Millis;
use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

/// A scenario's kinds of fault. `fault_kinds!` implements it.
pub trait FaultKind: Copy + 'static {
    const ALL: &[Self];
    const NAMES: &[&str];
    fn name(self) -> &'static str;
}

/// Declares an enum whose variants are written in scripts by their names.
macro_rules! fault_kinds {
    ($(#[$doc:meta])* $visibility:vis enum $name:ident { $($(#[$variant_doc:meta])* $variant:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $visibility enum $name { $($(#[$variant_doc])* $variant,)* }

        impl $crate::framework::FaultKind for $name {
            const ALL: &[Self] = &[$(Self::$variant),*];
            const NAMES: &[&str] = &[$(stringify!($variant)),*];

            fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }
    };
}
pub(crate) use fault_kinds;

#[derive(Clone, Debug, PartialEq)]
pub struct Fault {
    pub at: Millis,
    pub kind: String,
    /// The name of an actor or a host.
    pub victim: String,
    pub lasts: Millis,
    /// Its meaning depends on the kind. Shrinking moves it towards 0.
    pub amount: i64,
}

impl Fault {
    pub fn new(at: Millis, kind: impl FaultKind, victim: impl Into<String>, lasts: Millis, amount: i64) -> Self {
        Self { at, kind: kind.name().to_owned(), victim: victim.into(), lasts, amount }
    }

    /// None if it is a kind of another enum.
    pub fn kind<K: FaultKind>(&self) -> Option<K> {
        K::ALL.iter().copied().find(|kind| kind.name() == self.kind)
    }

    pub fn is(&self, kind: impl FaultKind) -> bool {
        self.kind == kind.name()
    }

    fn parse(words: &[&str]) -> Result<Self, String> {
        let [at, kind, victim, options @ ..] = words else {
            return Err("a fault has a time, a kind and a victim".to_owned());
        };
        let (lasts, options) = match options {
            ["for", lasts, rest @ ..] => (number(lasts)?, rest),
            _ => (0, options),
        };
        let amount = match options {
            ["by", amount] => number(amount)?,
            [] => 0,
            _ => return Err("only `for` and then `by` can follow a fault's victim".to_owned()),
        };
        Ok(Self { at: number(at)?, kind: (*kind).to_owned(), victim: (*victim).to_owned(), lasts, amount })
    }
}

impl Display for Fault {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} {}", self.kind, self.victim)?;
        for (word, value) in [("for", self.lasts), ("by", self.amount)] {
            if value != 0 {
                write!(out, " {word} {value}")?;
            }
        }
        Ok(())
    }
}

/// Named settings. Shrinking removes them and makes numbers smaller, so a scenario takes an absent one as the simplest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup(pub(super) BTreeMap<String, String>);

impl Setup {
    pub fn set(&mut self, key: impl Into<String>, value: impl Display) {
        self.0.insert(key.into(), value.to_string());
    }

    pub fn set_flag(&mut self, key: impl Into<String>, is_on: bool) {
        let key = key.into();
        if is_on { self.set(key, "on") } else { self.remove(&key) }
    }

    pub fn remove(&mut self, key: &str) {
        self.0.remove(key);
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn number(&self, key: &str, default: i64) -> i64 {
        self.text(key).map_or(default, |text| number(text).unwrap_or_else(|error| panic!("{key}: {error}")))
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    pub scenario: String,
    /// It seeds each actor's dice.
    pub seed: u64,
    pub setup: Setup,
    /// In the order of their times.
    pub faults: Vec<Fault>,
    /// The kind of verdict that an expected failure must end with.
    pub fails_with: Option<String>,
}

impl Script {
    /// The faults that are due after `last_step` and by `now`.
    pub fn due(&self, last_step: Millis, now: Millis) -> &[Fault] {
        let count_by = |time: Millis| self.faults.partition_point(|fault| fault.at.max(1) <= time);
        &self.faults[count_by(last_step)..count_by(now)]
    }

    /// When the last fault is over.
    pub fn calm_at(&self) -> Millis {
        self.faults.iter().map(|fault| fault.at + fault.lasts).max().unwrap_or(0)
    }

    fn take_line(&mut self, line: &str) -> Result<(), String> {
        match Vec::from_iter(line.split_whitespace())[..] {
            [] => {}
            [first, ..] if first.starts_with('#') => {}
            ["scenario", name] => name.clone_into(&mut self.scenario),
            ["seed", seed] => self.seed = number(seed)?,
            ["set", key, value] => self.setup.set(key, value),
            ["at", ref fault @ ..] => self.faults.push(Fault::parse(fault)?),
            ["fails", kind] => self.fails_with = Some(kind.to_owned()),
            _ => {
                return Err("it is not `scenario NAME`, `seed N`, `set KEY VALUE`, `at ...` or `fails KIND`".to_owned());
            }
        }
        Ok(())
    }
}

fn number<T: FromStr>(word: &str) -> Result<T, String> {
    word.parse().map_err(|_| format!("`{word}` is not a whole number"))
}

impl FromStr for Script {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut script = Self::default();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            script.take_line(line).map_err(|error| format!("line {number}: {error}"))?;
        }
        script.faults.sort_by_key(|fault| fault.at);
        Ok(script)
    }
}

impl Display for Script {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "scenario {}\nseed {}", self.scenario, self.seed)?;
        self.setup.0.iter().try_for_each(|(key, value)| writeln!(out, "set {key} {value}"))?;
        self.faults.iter().try_for_each(|fault| writeln!(out, "at {} {fault}", fault.at))?;
        self.fails_with.iter().try_for_each(|kind| writeln!(out, "fails {kind}"))
    }
}

#[test]
fn a_script_reads_the_same_however_it_was_saved_and_a_bad_line_is_named() {
    let clean = "scenario a\nseed 3\nset b 2\nat 5 Kill c for 7 by -1\nat 9 Kill c\nfails stuck\n";
    let saved = format!("\u{feff}# why\r\n\r\n{}", clean.replace('\n', "\r\n"));
    assert_eq!(saved.parse::<Script>().unwrap().to_string(), clean);
    assert_eq!("seed 1\nat soon Kill c".parse::<Script>().unwrap_err(), "line 2: `soon` is not a whole number");
}
