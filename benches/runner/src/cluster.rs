//! The Cluster cases, and members of Aeron's Java Cluster that send each message back.

use crate::cases::{AERON_C, Case, Contender, Effort, FEW, USUAL, case};
use crate::rig::{Driver, Process, Program, variable};
use anyhow::{Result, ensure};
use std::path::Path;
use std::process::{Command, Stdio};
use tempfile::TempDir;

/// The kind of the case that kills a leader.
pub const ELECTION: &str = "election";
/// With more threads than cores, single runs differ by more than the clients do.
const ECHOING: Effort = Effort { rounds: 63, ..USUAL };
const FIRST_PORT: usize = 9600;

pub fn cases() -> Vec<Case> {
    let label = "Aeron's Java client";
    let peer = Contender { label, against: label, program: Program::Java(25), driver: Driver::Cluster, ..AERON_C };
    let ours = Contender { label: "aconn, C host", program: Program::Native, subject: "aconn-single", ..peer };
    let mut cases = Vec::new();
    for size in [32, 256] {
        cases.push(Case { effort: ECHOING, ..case("Cluster throughput", "echoes", size, &["rate"], &[peer, ours]) });
        cases
            .push(Case { effort: ECHOING, ..case("Cluster round trip", "echo", size, &["p50", "p99"], &[peer, ours]) });
    }
    let election = case("", ELECTION, 32, &["heard"], &[peer, ours]);
    cases.push(Case { title: "Cluster, with its leader killed".to_owned(), effort: FEW, ..election });
    cases
}

pub struct Members {
    pub processes: Vec<Process>,
    pub endpoints: String,
    _files: TempDir,
}

impl Members {
    /// A lone member is set for speed, and three for short elections.
    pub fn start(count: usize, within: &Path) -> Result<Self> {
        let (files, jar) = (TempDir::new_in(within)?, variable("AERON_JAR")?);
        let mut javac = Command::new("javac");
        javac.args(["-cp", &jar, "-d"]).arg(files.path());
        javac.args(["examples/cluster/Node.java", "examples/cluster/Service.java", "tests/cluster/Echo.java"]);
        ensure!(javac.status()?.success(), "cannot compile the members");
        let address = |id: usize, index: usize| format!("127.0.0.1:{}", FIRST_PORT + 5 * id + index);
        let addresses = |id| [0, 1, 2, 3, 4].map(|index| address(id, index)).join(",");
        let start = |id: usize| {
            let (mut java, directory) = (Command::new("java"), files.path().join(id.to_string()));
            java.args(
                ["jdk.internal.misc", "java.util.zip"].map(|it| format!("--add-opens=java.base/{it}=ALL-UNNAMED")),
            );
            java.arg("-cp").arg(format!("{jar}:{}", files.path().display()));
            java.args(["-XX:+UseSerialGC", "-Dagrona.disable.bounds.checks=true"]);
            java.arg(format!("-Daeron.dir={}/driver", directory.display()));
            if count == 1 {
                let yields =
                    |agent| format!("-Daeron.{agent}.idle.strategy=org.agrona.concurrent.YieldingIdleStrategy");
                java.args(["shared", "archive", "cluster"].map(yields));
            }
            java.args(["-Daeron.cluster.service.class.name=Echo", "Node", &id.to_string()]).arg(&directory);
            java.args((0..count).map(addresses)).stdout(Stdio::null()).spawn().map(Process)
        };
        let endpoints = Vec::from_iter((0..count).map(|id| format!("{id}={}", address(id, 0)))).join(",");
        Ok(Self { processes: (0..count).map(start).collect::<Result<_, _>>()?, endpoints, _files: files })
    }
}
