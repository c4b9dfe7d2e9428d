//! A survey's rows beside their limits, as tables or as JSON.

use super::advice::{self, Advice};
use super::figures::{Latency, Throughput};
use super::host::Host;
use super::survey::Survey;
use super::task::{DISK_BLOCK, Route, SHORT, Stage};
use crate::console::table;
use aconn_base::report::printable;
use indicatif::{HumanBytes, HumanCount};
use serde_json::{Value, json};

const SOCKETS: Stage = Stage::Echo(Route::Sockets);

struct Row<T> {
    stage: Stage,
    message_length: usize,
    figures: Result<T, String>,
    /// The stages that measure its limit. Their latencies add up.
    over: &'static [Stage],
}

pub struct Report<'a> {
    survey: &'a Survey,
    latency: Vec<Row<Latency>>,
    throughput: Vec<Row<Throughput>>,
    warnings: Vec<String>,
    advice: Vec<Advice>,
}

impl<'a> Report<'a> {
    pub fn of(survey: &'a Survey) -> Self {
        let (mut latency, mut throughput) = (Vec::new(), Vec::new());
        for (&stage, outcome) in &survey.stages {
            let (latency_over, throughput_over): (&[Stage], &[Stage]) = match stage {
                SOCKETS | Stage::Disk => (&[], &[]),
                Stage::Echo(_) => (&[SOCKETS], &[SOCKETS]),
                Stage::Recording => (&[SOCKETS, Stage::Disk], &[Stage::Disk]),
                Stage::UnsyncedRecording => (&[SOCKETS], &[]),
            };
            let figures = outcome.clone().map(|figures| figures.latency);
            latency.push(Row { stage, message_length: SHORT, figures, over: latency_over });
            for (index, &message_length) in stage.throughput_lengths().iter().enumerate() {
                let figures = outcome.clone().map(|figures| figures.throughput[index]);
                throughput.push(Row { stage, message_length, figures, over: throughput_over });
            }
        }
        Self { survey, latency, throughput, warnings: advice::warnings(survey), advice: advice::settings(survey) }
    }

    fn latency_ratio(&self, row: &Row<Latency>, percentile: fn(&Latency) -> u64) -> Option<f64> {
        let limits = row.over.iter().map(|&stage| Some(percentile(&self.survey.figures(stage)?.latency)));
        ratio(percentile(row.figures.as_ref().ok()?) as f64, limits.sum::<Option<u64>>()? as f64)
    }

    fn throughput_ratio(&self, row: &Row<Throughput>) -> Option<f64> {
        let &stage = row.over.first()?;
        let length = if stage == Stage::Disk { DISK_BLOCK } else { row.message_length };
        let limit = self.survey.figures(stage)?.throughput_at(length)?;
        ratio(row.figures.as_ref().ok()?.bytes_per_second(), limit.bytes_per_second())
    }

    /// One line, so that the runs of many hosts or days make JSON Lines.
    pub fn json(&self) -> String {
        let latency = |row: &Row<Latency>| {
            row.json(|figures| {
                let mut object = json!(figures);
                object["p50Ratio"] = json!(self.latency_ratio(row, |it| it.p50_nanos));
                object["p99Ratio"] = json!(self.latency_ratio(row, |it| it.p99_nanos));
                object
            })
        };
        let throughput = |row: &Row<Throughput>| {
            row.json(|figures| {
                json!({
                    "sent": figures.sent, "arrived": figures.arrived, "elapsedNanos": figures.elapsed.as_nanos() as u64,
                    "messagesPerSecond": figures.messages_per_second(), "bytesPerSecond": figures.bytes_per_second(),
                    "ratio": self.throughput_ratio(row),
                })
            })
        };
        let Survey { host, peer, disk, .. } = self.survey;
        let report = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "host": host,
            "peer": peer.as_ref().map(|peer| json!({"address": peer.address, "host": peer.host})),
            "disk": disk,
            "latency": self.latency.iter().map(latency).collect::<Value>(),
            "throughput": self.throughput.iter().map(throughput).collect::<Value>(),
            "retransmits": self.survey.retransmits(),
            "warnings": self.warnings,
            "advice": self.advice,
        });
        format!("{report}\n")
    }

    pub fn text(&self) -> String {
        let Survey { host, peer, disk, .. } = self.survey;
        let mut places = vec![format!("This host: {}", describe(host))];
        places.extend(peer.iter().map(|peer| format!("The peer, {}: {}", peer.address, describe(&peer.host))));
        places.extend(disk.iter().map(|disk| {
            format!("Recording in {} ({})", disk.directory, disk.file_system.as_deref().unwrap_or("of an unknown kind"))
        }));
        let absent = |(stage, outcome): (&Stage, &Result<_, String>)| {
            outcome.as_ref().err().map(|reason| format!("{}: {reason}", stage.name()))
        };
        let mut advice =
            Vec::from_iter(self.advice.iter().map(|advice| format!("{}: {}", advice.setting, advice.text)));
        if advice.is_empty() {
            advice.push("None that these figures call for.".to_owned());
        }
        let sections = [
            places.iter().map(|line| printable(line) + "\n").collect(),
            format!(
                "Latency in microseconds, of a {SHORT} B message. A lower ratio is better.\n{}",
                self.latency_table()
            ),
            format!("Throughput of payloads. A higher ratio is better.\n{}", self.throughput_table()),
            list("Not measured", self.survey.stages.iter().filter_map(absent).collect()),
            list("Warnings", self.warnings.clone()),
            list("Settings that would help", advice),
        ];
        Vec::from_iter(sections.into_iter().filter(|section| !section.is_empty())).join("\n")
    }

    fn latency_table(&self) -> String {
        let line = |row: &Row<Latency>| {
            let micros = |percentile: fn(&Latency) -> u64| row.cell(|it| format!("{:.1}", percentile(it) as f64 / 1e3));
            let what = match row.stage {
                Stage::Echo(_) => ": round trip",
                Stage::Disk => "",
                Stage::Recording | Stage::UnsyncedRecording => ": flush",
            };
            [
                format!("{}{what}", row.stage.name()),
                row.cell(|it| it.samples.to_string()),
                micros(|it| it.p50_nanos),
                micros(|it| it.p90_nanos),
                micros(|it| it.p99_nanos),
                micros(|it| it.p999_nanos),
                micros(|it| it.max_nanos),
                ratio_cell(self.latency_ratio(row, |it| it.p50_nanos)),
                ratio_cell(self.latency_ratio(row, |it| it.p99_nanos)),
                row.over_cell(),
            ]
        };
        let headings = ["CASE", "SAMPLES", "P50", "P90", "P99", "P99.9", "MAX", "P50_RATIO", "P99_RATIO", "OVER"];
        table(headings, self.latency.iter().map(line))
    }

    fn throughput_table(&self) -> String {
        let line = |row: &Row<Throughput>| {
            [
                row.stage.name().to_owned(),
                HumanBytes(row.message_length as u64).to_string().replace(".00", ""),
                row.cell(|it| HumanCount(it.messages_per_second() as u64).to_string()),
                row.cell(|it| format!("{:.1}", it.bytes_per_second() / 1e6)),
                ratio_cell(self.throughput_ratio(row)),
                row.over_cell(),
            ]
        };
        table(["CASE", "LENGTH", "MSG/S", "MB/S", "RATIO", "OVER"], self.throughput.iter().map(line))
    }
}

impl<T> Row<T> {
    fn json(&self, figures: impl FnOnce(&T) -> Value) -> Value {
        let mut object = self.figures.as_ref().map_or_else(|reason| json!({"absent": reason}), figures);
        object["id"] = self.stage.id().into();
        object["messageBytes"] = self.message_length.into();
        object["over"] = self.over.iter().map(|stage| stage.id()).collect();
        object
    }

    fn cell(&self, text: impl FnOnce(&T) -> String) -> String {
        self.figures.as_ref().map_or_else(|_| "-".to_owned(), text)
    }

    fn over_cell(&self) -> String {
        match (&self.figures, self.over) {
            (Err(_), _) => "(not measured)".to_owned(),
            (Ok(_), []) => "(a limit)".to_owned(),
            (Ok(_), over) => Vec::from_iter(over.iter().map(|stage| stage.id())).join(" + "),
        }
    }
}

fn ratio(figure: f64, limit: f64) -> Option<f64> {
    (limit > 0.0).then(|| figure / limit)
}

fn ratio_cell(ratio: Option<f64>) -> String {
    ratio.map_or_else(|| "-".to_owned(), |ratio| format!("{ratio:.2}"))
}

fn describe(host: &Host) -> String {
    let facts = [
        Some(format!("{} CPUs", host.cpus)),
        host.load.map(|load| format!("load {load:.1}")),
        host.shared_memory_free_bytes.map(|free| format!("{} free in /dev/shm", HumanBytes(free))),
        host.path_mtu.map(|mtu| format!("MTU {mtu}")),
    ];
    Vec::from_iter(facts.into_iter().flatten()).join(", ")
}

/// Nothing, if there are no items.
fn list(heading: &str, items: Vec<String>) -> String {
    let lines: String = items.iter().map(|item| format!("- {}\n", printable(item))).collect();
    if lines.is_empty() { lines } else { format!("{heading}:\n{lines}") }
}
