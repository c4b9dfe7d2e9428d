//! Medians, spreads and ratios, as Markdown and as JSON.

use crate::cases::{AERON_C, BASELINE, Case, ON_STOCK};
use serde_json::{Value, json};
use std::fmt::Write;

pub struct Outcome {
    pub case: Case,
    /// Each contender's answers, round by round.
    pub answers: Vec<Vec<Value>>,
    /// What it was measured on.
    pub processor: String,
}

/// The lower quartile, the median and the upper quartile.
fn quartiles(values: impl Iterator<Item = f64>) -> Option<[f64; 3]> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some([last / 4, last / 2, last - last / 4].map(|index| values[index]))
}

fn show(figure: &str, value: f64) -> String {
    match figure {
        "rate" | "rate32" | "rate256" if value >= 1e6 => format!("{:.1} M/s", value / 1e6),
        "rate" | "rate32" | "rate256" => format!("{:.1} k/s", value / 1e3),
        "garbage" => format!("{value:.2} B"),
        "lost" | "threads" => format!("{value:.0}"),
        "cpu" | "outageCpu" | "floorCpu" => format!("{value:.2}% of a core"),
        "recovery" | "heard" | "acknowledged" | "purge" | "replicate" | "copy" => format!("{:.2} s", value / 1e9),
        "first" | "noticed" | "whole" => format!("{:.1} ms", value / 1e6),
        "heap" => format!("{:.0} KiB", value / 1024.0),
        _ if figure == "kib" || figure.ends_with("Kib") => format!("{:.1} MiB", value / 1024.0),
        _ if value >= 1e4 => format!("{:.0} µs", value / 1e3),
        _ if value >= 100.0 => format!("{value:.0} ns"),
        _ => format!("{value:.1} ns"),
    }
}

fn heading(figure: &str) -> &str {
    match figure {
        "p999" => "p99.9",
        "rate32" => "rate at 32 B",
        "rate256" => "rate at 256 B",
        "acknowledged" => "to the next acknowledgement",
        "memberKib" => "the largest member",
        "sinkKib" => "the sink's process",
        "sourceKib" => "the source's process",
        "kib" => "memory",
        "heap" => "heap in use",
        "nanos" => "time",
        "first" => "to the first message",
        "whole" => "from create to its end",
        "threads" => "threads added",
        "cpu" => "CPU",
        "outageCpu" => "CPU while the driver is dead",
        "heard" => "until it hears of the next",
        "recovery" => "until all work again",
        "floorCpu" => "CPU with no sources",
        "noticed" => "to a new publisher's first message",
        "purge" => "dry purge",
        "copy" => "first replicate",
        "replicate" => "replicate when level",
        "purgeKib" | "replicateKib" => "its memory",
        _ => figure,
    }
}

impl Outcome {
    /// Reads back what `json` wrote. None if `results` lack the case, or one of its contenders.
    pub fn recall(case: Case, results: &Value) -> Option<Self> {
        let stored = results.as_array()?.iter().find(|stored| stored["case"] == case.title)?;
        let (processor, stored) = (stored["processor"].as_str()?.to_owned(), stored["contenders"].as_array()?);
        let had_baseline =
            stored.iter().any(|stored| stored["label"].as_str().is_some_and(|it| it.ends_with(BASELINE)));
        let case = if had_baseline { case.with_baseline() } else { case };
        let rounds = |label: &str| {
            let mut answers = Vec::new();
            for (figure, values) in stored.iter().find(|stored| stored["label"] == label)?["figures"].as_object()? {
                let runs = values["runs"].as_array()?;
                answers.resize(runs.len().max(answers.len()), Value::Null);
                answers.iter_mut().zip(runs).for_each(|(answer, run)| answer[figure] = run.clone());
            }
            Some(answers)
        };
        let answers = case.contenders.iter().map(|contender| rounds(contender.label)).collect::<Option<_>>()?;
        Some(Self { case, answers, processor })
    }

    fn values(&self, contender: usize, figure: &str) -> impl Iterator<Item = f64> {
        self.answers[contender].iter().filter_map(move |answer| answer[figure].as_f64())
    }

    pub fn median(&self, contender: usize, figure: &str) -> Option<f64> {
        quartiles(self.values(contender, figure)).map(|[_, median, _]| median)
    }

    fn baseline(&self, contender: usize) -> Option<usize> {
        let against = self.case.contenders[contender].against;
        let is_peer = |label| label == against || (against, label) == (AERON_C.label, ON_STOCK.label);
        let peers = (0..self.answers.len()).filter(|&other| is_peer(self.case.contenders[other].label));
        // The first figure is a rate, or else a time.
        let figure = self.case.figures[0];
        let merit = |&peer: &usize| {
            self.median(peer, figure).unwrap_or(0.0) * if figure.starts_with("rate") { 1.0 } else { -1.0 }
        };
        peers.max_by(|one, other| merit(one).total_cmp(&merit(other))).filter(|&best| best != contender)
    }

    /// Each run is divided by the baseline's run of the same round.
    fn ratio(&self, contender: usize, figure: &str) -> Option<[f64; 3]> {
        let baseline = self.baseline(contender).filter(|_| !["garbage", "lost"].contains(&figure))?;
        quartiles(self.values(contender, figure).zip(self.values(baseline, figure)).map(|(ours, theirs)| ours / theirs))
    }

    pub fn markdown(&self) -> String {
        let has = |figure: &&&str| (0..self.answers.len()).any(|contender| self.median(contender, figure).is_some());
        let figures: Vec<_> = self.case.figures.iter().filter(has).collect();
        let heads = figures.iter().map(|figure| format!(" {} |", heading(figure)));
        let rounds = match self.answers[0].len() {
            1 => "One round".to_owned(),
            count => format!("{count} rounds"),
        };
        let mut text = format!(
            "### {}\n\n{rounds} on {}.\n\n| |{} against |\n|---|{}---|\n",
            self.case.title,
            self.processor,
            String::from_iter(heads),
            "---|".repeat(figures.len())
        );
        for (index, contender) in self.case.contenders.iter().enumerate() {
            _ = write!(text, "| {} |", contender.label);
            for figure in &figures {
                let median = self.median(index, figure).map(|median| show(figure, median)).unwrap_or_default();
                let ratio = self
                    .ratio(index, figure)
                    .map(|[low, ratio, high]| format!(", **{ratio:.2}×** ({low:.2} to {high:.2})"));
                _ = write!(text, " {median}{} |", ratio.unwrap_or_default());
            }
            _ = writeln!(text, " {} |", self.baseline(index).map_or("", |peer| self.case.contenders[peer].label));
        }
        text
    }

    pub fn json(&self) -> Value {
        let contenders = self.case.contenders.iter().enumerate().map(|(index, contender)| {
            let figures = self.case.figures.iter().filter(|figure| self.median(index, figure).is_some()).map(|&figure| {
                let runs = Vec::from_iter(self.values(index, figure));
                (figure.to_owned(), json!({"median": self.median(index, figure), "ratioQuartiles": self.ratio(index, figure), "runs": runs}))
            });
            json!({"label": contender.label, "against": contender.against, "figures": Value::Object(figures.collect())})
        });
        json!({"case": self.case.title, "processor": self.processor, "contenders": Vec::from_iter(contenders)})
    }
}
