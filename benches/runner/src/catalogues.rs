//! What many streams and long catalogues cost: idle sources, a create from a token, `purge` and `replicate`.

use crate::cases::{AERON_C, CHURN, Case, Contender, FEW, case};
use crate::rig::{BRISK, Driver, Process, Program, Rig, start_archive};
use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use tempfile::{NamedTempFile, TempDir};

const FOLLOWING: &str = "following";
const COPIED: &str = "copied";
const SCALED: &str = "scaled";
pub const KINDS: [&str; 3] = [FOLLOWING, COPIED, SCALED];

/// The workers' driver is that of the primary, whatever its settings.
const DRIVER: Driver = Driver::BriskArchive;
const PRIMARY: &str = "127.0.0.1:9700";
const STANDBY: &str = "127.0.0.1:9701";
/// A source takes about 20 counters, and Aeron's Java driver has room for 8,192.
const ROOMY: &str = "-Daeron.counters.buffer.length=8m";
/// Long enough for the JVM to have compiled what idle sources make it do.
const SETTLING: Duration = Duration::from_secs(5);
const WINDOW: Duration = Duration::from_secs(2);

pub fn cases() -> [Case; 3] {
    let ours = Contender {
        label: "aconn",
        against: "aconn",
        subject: "aconn-many",
        driver: DRIVER,
        channel: "aeron:ipc?term-length=64k",
        ..AERON_C
    };
    let of = |label, count, against| Contender { label, recorded: Some(count), against, ..ours };
    let titled = |title: &str, case| Case { title: title.to_owned(), effort: FEW, is_quick: false, ..case };
    let scaled = &["first", "heap", "purge", "purgeKib", "replicate", "replicateKib"];
    [
        titled("500 idle CATCH_UP sources", case("", FOLLOWING, 500, &["cpu", "floorCpu", "noticed"], &[ours])),
        titled(
            "A dry purge with a standby",
            case("", COPIED, 32, &["purge", "copy"], &[of("100", 100, "100"), of("1,000", 1_000, "100")]),
        ),
        titled(
            "Ten times the recordings",
            case("", SCALED, 32, scaled, &[of("1,000", 1_000, "1,000"), of("10,000", 10_000, "1,000")]),
        ),
    ]
}

/// One contender's Archives, which are new.
struct Trial<'a> {
    rig: &'a mut Rig,
    case: &'a Case,
    contender: &'a Contender,
    stream_id: usize,
    disk: TempDir,
}

/// Gives the answers of each round.
pub fn measure(rig: &mut Rig, case: &Case, contender: &Contender, rounds: usize) -> Result<Vec<Value>> {
    rig.stop_all();
    let (stream_id, disk) = (rig.new_stream(), TempDir::with_prefix("aconn-bench-")?);
    let mut trial = Trial { rig, case, contender, stream_id, disk };
    if case.kind == FOLLOWING { trial.follow(rounds) } else { trial.keep_up(rounds) }
}

impl Trial<'_> {
    fn ask(&mut self, program: Program, kind: &str) -> Result<Value> {
        let Contender { build, subject, channel, recorded, .. } = *self.contender;
        let (size, count, stream_id) = (self.case.size, recorded.unwrap_or(0), self.stream_id);
        self.rig.ask((program, build, DRIVER), &format!("{subject} {kind} {size} {count} {stream_id} {channel} 1 0"))
    }

    fn driver_directory(&self, address: &str) -> PathBuf {
        self.rig.directory(DRIVER).with_extension(if address == PRIMARY { "" } else { "standby" })
    }

    fn start(&self, address: &str, settings: &[&str]) -> Result<Process> {
        let arguments = [settings, &["--udp", address]].concat();
        let archive = start_archive(&self.driver_directory(address), &self.disk.path().join(address), &arguments)?;
        let answers = |_| {
            std::thread::sleep(Duration::from_millis(100));
            self.tool(&format!("recordings --archives {address} --stream-id 1")).is_ok()
        };
        ensure!((0..300).any(answers), "the Archive on {address} did not start");
        Ok(archive)
    }

    /// Runs `aconn` on the primary's driver. Gives its time in nanoseconds, and its peak memory in KiB.
    fn tool(&self, arguments: &str) -> Result<(u64, u64)> {
        let (memory, mut command) = (NamedTempFile::new()?, Command::new("/usr/bin/time"));
        command.args(["--format=%M", "--output"]).arg(memory.path());
        command.arg(self.rig.build_directory(self.contender.build)?.join("aconn")).args(arguments.split(' '));
        command.arg("--aeron-directory-name").arg(self.driver_directory(PRIMARY));
        let began = Instant::now();
        let output = command.output()?;
        let nanos = began.elapsed().as_nanos() as u64;
        ensure!(output.status.success(), "aconn {arguments}: {}", String::from_utf8_lossy(&output.stderr));
        Ok((nanos, fs::read_to_string(memory.path())?.trim().parse()?))
    }

    fn follow(&mut self, rounds: usize) -> Result<Vec<Value>> {
        let recorder = self.start(PRIMARY, &BRISK)?;
        self.ask(Program::FreshNative, "record-streams")?;
        recorder.stop()?;
        let archive = self.start(PRIMARY, &[ROOMY])?;
        std::thread::sleep(SETTLING);
        let floor = measure_cpu(&[archive.0.id()])?;
        let host = self.ask(Program::Native, FOLLOWING)?["pid"].as_u64().context("the host gave no pid")?;
        std::thread::sleep(SETTLING);
        let cpu = (0..rounds).map(|_| measure_cpu(&[archive.0.id(), host as u32])).collect::<Result<Vec<_>>>()?;
        let noticed = self.ask(Program::Native, "noticing")?["noticed"].clone();
        // The host ends first, or each of its sources would warn of the driver.
        self.rig.stop_all();
        Ok(cpu.into_iter().map(|cpu| json!({"cpu": cpu, "floorCpu": floor, "noticed": noticed})).collect())
    }

    fn keep_up(&mut self, rounds: usize) -> Result<Vec<Value>> {
        let mut primary = self.start(PRIMARY, &BRISK)?;
        self.ask(Program::FreshNative, CHURN)?;
        let mut once = self.ask(Program::FreshNative, "resuming")?;
        // To replicate 10,000 recordings one by one would take minutes.
        if self.case.kind == SCALED {
            primary.stop()?;
            copy_directory(&self.disk.path().join(PRIMARY), &self.disk.path().join(STANDBY))?;
            primary = self.start(PRIMARY, &BRISK)?;
        }
        let _archives = [primary, self.start(STANDBY, &BRISK)?];
        let pair = format!("--archives {PRIMARY} --standby {STANDBY}");
        let replicate = format!("replicate {pair}");
        once["copy"] = self.tool(&replicate)?.0.into();
        let mut purge = format!("purge {pair} --max-size 0");
        if self.case.kind == SCALED {
            purge += &format!(" --checkpoint {}.token", self.driver_directory(PRIMARY).display());
        }
        let round = |_| {
            let mut answer = once.clone();
            for (figure, command) in [("purge", &purge), ("replicate", &replicate)] {
                let (nanos, kib) = self.tool(command)?;
                (answer[figure], answer[&format!("{figure}Kib")]) = (nanos.into(), kib.into());
            }
            Ok(answer)
        };
        (0..rounds).map(round).collect()
    }
}

fn copy_directory(from: &Path, to: &Path) -> Result<()> {
    let status = Command::new("cp").args(["--archive", "--sparse=always"]).args([from, to]).status()?;
    ensure!(status.success(), "cannot copy {}", from.display());
    Ok(())
}

/// What these processes use together, as a percentage of one core.
fn measure_cpu(pids: &[u32]) -> Result<f64> {
    // The kernel gives user and system time in hundredths of a second, as the 12th and 13th fields after the name.
    let used = |pid: &u32| -> Result<f64> {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
        let fields = stat.rsplit_once(") ").context("the process has no name")?.1.split(' ');
        fields.skip(11).take(2).map(|field| Ok(field.parse::<f64>()?)).sum()
    };
    let total = || pids.iter().map(used).sum::<Result<f64>>();
    let (began, before) = (Instant::now(), total()?);
    std::thread::sleep(WINDOW);
    Ok((total()? - before) / began.elapsed().as_secs_f64())
}
