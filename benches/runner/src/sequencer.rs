//! The sequencer's cases. Its members, an echo service's and Kafka's brokers would take turns on the cores, even while
//! idle, so each contender has all its rounds before the next one's servers start.

use crate::cases::{Case, Contender, Effort, SINGLY, case};
use crate::quiet::QUIET_RATE;
use crate::rig::{Driver, Process, Program, Rig};
use crate::servers::{Servers, Trio};
use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Command, Stdio};

const ACKNOWLEDGED: &str = "acknowledged";
const FAILOVER: &str = "failover";
const MEMORY: &str = "memory";
pub const KINDS: [&str; 3] = [ACKNOWLEDGED, FAILOVER, MEMORY];

const EFFORT: Effort = Effort { rounds: 5, millis: 700, warm_up_millis: 9000 };
/// On two cores, Kafka's latency falls for far longer than that of Aeron's members.
const KAFKAS_WARM_UPS: usize = 5;

pub fn cases() -> [Case; 4] {
    let on = |trio, label, subject| Contender {
        label,
        against: label,
        subject,
        program: Program::Replicated,
        driver: Driver::Three(trio),
        ..SINGLY
    };
    let echo = on(Trio::Echo, "Aeron's Java client and an echo service", "echo");
    let kafka = on(Trio::Kafka, "three Kafka brokers", "kafka-synced");
    let ours = on(Trio::Sequencer, "aconn", "aconn-batch");
    let titled = |title: &str, rounds, case| Case {
        title: format!("Sequencer, {title}"),
        effort: Effort { rounds, ..EFFORT },
        ..case
    };
    let beside = |title, peer: Contender| {
        let contenders = [peer, Contender { against: peer.label, ..ours }];
        titled(title, EFFORT.rounds, case("", ACKNOWLEDGED, 32, &["rate32", "rate256", "p50", "p99"], &contenders))
    };
    let after = |label, count| Contender { label, recorded: Some(count), against: "1 million messages", ..ours };
    let counts = [after("1 million messages", 1_000_000), after("10 million messages", 10_000_000)];
    [
        beside("beside an echo service", echo),
        beside("beside three brokers", kafka),
        titled("with its leader killed", 3, case("", FAILOVER, 32, &["acknowledged"], &[ours])),
        titled("with ten times the messages", 1, case("", MEMORY, 32, &["memberKib", "sinkKib", "sourceKib"], &counts)),
    ]
}

/// Gives each contender's answers, round by round.
pub fn measure(rig: &mut Rig, case: &Case, effort: Effort) -> Result<Vec<Vec<Value>>> {
    rig.stop_all();
    let answers = match case.kind {
        ACKNOWLEDGED => case.contenders.iter().map(|contender| acknowledge(rig, contender, effort)).collect(),
        FAILOVER => Ok(vec![(0..effort.rounds).map(|_| fail_over(rig, &case.contenders[0])).collect::<Result<_>>()?]),
        _ => grow(rig, case),
    };
    rig.stop_all();
    answers
}

fn ask(rig: &mut Rig, contender: &Contender, subject: &str, kind: &str, size: usize, millis: usize) -> Result<Value> {
    let (stream_id, pace) = (rig.new_stream(), 1_000_000_000 / QUIET_RATE);
    let line = format!("{subject} {kind} {size} {millis} {stream_id} - 1 {pace}");
    rig.ask((contender.program, contender.build, contender.driver), &line)
}

/// A contender that is in two cases is measured for the first.
fn acknowledge(rig: &mut Rig, contender: &Contender, effort: Effort) -> Result<Vec<Value>> {
    if let Some(answers) = rig.kept_answers.get(contender.label) {
        return Ok(answers.clone());
    }
    let Driver::Three(trio) = contender.driver else { bail!("{} has no servers", contender.label) };
    rig.start_three(trio)?;
    // Kafka's syncs would leave time for fewer requests.
    let (subject, warm_ups) = if trio == Trio::Kafka { ("kafka", KAFKAS_WARM_UPS) } else { (contender.subject, 1) };
    ask(rig, contender, subject, "singly", 32, warm_ups * effort.warm_up_millis)?;
    // Each load has a warm-up of its own. The round trips come first, before the disk has been kept busy.
    let mut rounds = |kind, size| {
        let mut run = |millis| ask(rig, contender, contender.subject, kind, size, millis);
        run(effort.warm_up_millis * 2 / 3)?;
        (0..effort.rounds).map(|_| run(effort.millis)).collect::<Result<Vec<_>>>()
    };
    let mut answers = rounds("acknowledgement", 32)?;
    for size in [32, 256] {
        for (answer, throughput) in answers.iter_mut().zip(rounds("throughput", size)?) {
            answer[format!("rate{size}")] = throughput["rate"].clone();
        }
    }
    rig.kept_answers.insert(contender.label, answers.clone());
    Ok(answers)
}

fn fail_over(rig: &mut Rig, contender: &Contender) -> Result<Value> {
    rig.start_three(Trio::Sequencer)?;
    ask(rig, contender, contender.subject, "join", 32, 0)?;
    rig.servers.as_mut().context("they have been started")?.kill_leader()?;
    ask(rig, contender, contender.subject, "election", 32, 0)
}

fn peak_kib(process: &Process) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.0.id()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("a process has ended")?.trim().parse()?)
}

/// Sends lines from `aconn pub` to `aconn sub`, and takes each process's peak memory at each contender's count.
fn grow(rig: &mut Rig, case: &Case) -> Result<Vec<Vec<Value>>> {
    let servers: &Servers = rig.start_three(Trio::Sequencer)?;
    let aconn = |words: &str| {
        let mut command = Command::new("target/release/aconn");
        command.args(words.split(' ')).args(["--launch-embedded-driver", "--stream-id", "1", "--sequencer"]);
        command.arg(&servers.addresses).env_remove("AERON_JAR").stdin(Stdio::piped()).stdout(Stdio::piped());
        command.spawn().map(Process)
    };
    let (mut sink, mut source) = (aconn("pub --offer-timeout-nanos 30e9")?, aconn("sub")?);
    let mut input = BufWriter::new(sink.0.stdin.take().context("it is piped")?);
    let mut output = BufReader::new(source.0.stdout.take().context("it is piped")?);
    let (mut answers, mut done, size) = (Vec::new(), 0, case.size);
    for contender in &case.contenders {
        let numbers = done..contender.recorded.context("it has a count")?;
        done = numbers.end;
        std::thread::scope(|scope| {
            let mut unwritten = numbers.clone();
            let input = &mut input;
            let writing = scope.spawn(move || {
                unwritten.try_for_each(|number| writeln!(input, "{number:0size$}")).and_then(|()| input.flush())
            });
            let mut line = String::new();
            let is_whole = numbers.into_iter().all(|number| {
                line.clear();
                output.read_line(&mut line).is_ok() && line.trim_end().parse() == Ok(number)
            });
            if !is_whole {
                // The writer may be waiting for it.
                sink.0.kill()?;
            }
            ensure!(is_whole && writing.join().is_ok_and(|written| written.is_ok()), "messages were lost");
            Ok(())
        })?;
        let members = servers.processes.iter().map(peak_kib).collect::<Result<Vec<_>>>()?;
        let (sink_kib, source_kib) = (peak_kib(&sink)?, peak_kib(&source)?);
        answers.push(vec![json!({"memberKib": members.iter().max(), "sinkKib": sink_kib, "sourceKib": source_kib})]);
    }
    Ok(answers)
}
