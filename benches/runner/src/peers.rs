//! The cases that compare a recording with what users would pick instead: Kafka and Chronicle Queue, all from Java.

use crate::cases::{BATCHES, Case, Contender, Effort, IPC, SINGLY, case};
use crate::quiet::{QUIET_RATE, on};
use crate::rig::{Program, variable};
use crate::services::Service;
use anyhow::Result;
use std::process::Command;

const SIZES: [usize; 3] = [32, 256, 1024];
/// A sink can be half a term ahead of the Archive, so this is to a recording what a long batch is to Kafka.
const FOR_RATE: &str = "aeron:ipc?term-length=16m";
/// A worker lengthens its own first run of each kind, for the compiler.
const EFFORT: Effort = Effort { rounds: 7, millis: 500, warm_up_millis: 500 };

/// What Chronicle Queue needs of the JDK's insides.
const OPENED_PACKAGES: [&str; 8] = [
    "java.lang",
    "java.lang.reflect",
    "java.io",
    "java.nio",
    "java.util",
    "sun.nio.ch",
    "jdk.internal.ref",
    "jdk.internal.misc",
];
const JVM_OPTIONS: [&str; 8] = [
    "-XX:+UseParallelGC",
    "-Xms1g",
    "-Xmx1g",
    "--enable-native-access=ALL-UNNAMED",
    "--sun-misc-unsafe-memory-access=allow",
    "-Dchronicle.analytics.disable=true",
    "-Dchronicle.announcer.disable=true",
    "-Djvm.resource.tracing=false",
];

/// Runs a class of `java/peers`.
pub fn java(class: &str) -> Result<Command> {
    let mut command = Command::new(variable("JAVA25_HOME")? + "/bin/java");
    command.args(OPENED_PACKAGES.map(|package| format!("--add-opens=java.base/{package}=ALL-UNNAMED")));
    command.args(JVM_OPTIONS).args(["-cp", &variable("JAVA_PEERS_CLASSPATH")?, &format!("aconn.bench.{class}")]);
    Ok(command)
}

const KAFKA: Contender = Contender {
    label: "Kafka",
    against: "Kafka",
    program: Program::Logs,
    driver: on(Service::Kafka),
    subject: "kafka",
    ..SINGLY
};

fn beside_kafka(syncs: bool) -> Vec<Case> {
    let (name, kafka) = match syncs {
        true => ("Kafka with a sync", Contender { subject: "kafka-synced", ..KAFKA }),
        false => ("Kafka without a sync", KAFKA),
    };
    let contenders = |subject, channel| {
        let ours = |label, service| Contender { label, subject, channel, driver: on(service), ..KAFKA };
        [
            kafka,
            ours("aconn, over IPC", Service::Archive { syncs }),
            ours("aconn, over UDP", Service::RemoteArchive { syncs }),
        ]
    };
    let latency = |title: &str, kind| Case {
        send_rate: Some(QUIET_RATE),
        ..case(&format!("{name}, {title}"), kind, 32, &["p50", "p99"], &contenders(SINGLY.subject, IPC))
    };
    let rate = |title: &str, kind, size| {
        case(&format!("{name}, {title}"), kind, size, &["rate"], &contenders(BATCHES.subject, FOR_RATE))
    };
    let mut cases =
        vec![latency("acknowledged round trip", "acknowledgement"), latency("send to consumer", "delivery")];
    cases.extend(SIZES.map(|size| rate("rate to a consumer", "throughput", size)));
    if !syncs {
        cases.extend([32, 1024].map(|size| rate("reading a backlog", "backlog", size)));
    }
    cases
}

fn beside_chronicle(size: usize) -> Case {
    let label = "Chronicle Queue";
    let peer = Contender { label, against: label, subject: "chronicle", driver: on(Service::Disk), ..KAFKA };
    let ours = |Contender { label, subject, .. }| Contender {
        label,
        subject,
        channel: FOR_RATE,
        driver: on(Service::Archive { syncs: false }),
        ..peer
    };
    case("Chronicle Queue, rate to a reader", "throughput", size, &["rate"], &[peer, ours(BATCHES), ours(SINGLY)])
}

/// In an order that starts each server as seldom as it can be.
pub fn cases() -> impl Iterator<Item = Case> {
    let cases = beside_kafka(true).into_iter().chain(beside_kafka(false)).chain(SIZES.map(beside_chronicle));
    cases.map(|case| Case { effort: EFFORT, ..case })
}
