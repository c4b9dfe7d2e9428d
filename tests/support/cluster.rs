//! Members of Aeron's Java Cluster, which run `tests/cluster/Echo.java`, and sessions with them.

use super::*;
use aconn_shm::{Cnc, counter_type};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

/// Aeron's counters of a member's role and of its election, and their values for a leader and for one that is over.
const ROLE: (i32, i64) = (counter_type::CLUSTER_NODE_ROLE, 2);
const ELECTION: (i32, i64) = (counter_type::CLUSTER_ELECTION_STATE, 17);

/// Three times the demo's, so that a busy machine causes no election.
pub const STEADY_ELECTIONS: &[&str] =
    &["aeron.cluster.leader.heartbeat.timeout=3s", "aeron.cluster.startup.canvass.timeout=6s"];

/// Aeron's default, with which a session waits twenty seconds to hear of a new leader.
pub const SLOW_ELECTIONS: &[&str] =
    &["aeron.cluster.leader.heartbeat.timeout=10s", "aeron.cluster.startup.canvass.timeout=60s"];

/// The directory of the members' classes.
fn classes() -> &'static PathBuf {
    static CLASSES: OnceLock<PathBuf> = OnceLock::new();
    CLASSES.get_or_init(|| {
        let directory = std::env::current_exe().unwrap().with_extension("classes");
        let sources = ["examples/cluster/Node.java", "examples/cluster/Service.java", "tests/cluster/Echo.java"];
        let mut javac = Command::new("javac");
        javac.args(["-Xlint:all", "-Werror", "-cp"]).arg(aeron_jar()).arg("-d").arg(&directory);
        assert!(javac.args(sources.map(|source| root().join(source))).status().unwrap().success());
        directory
    })
}

pub struct Member {
    pub process: Option<Process>,
    pub site: Site,
    /// Ingress first.
    addresses: [String; 5],
}

pub struct Cluster {
    pub members: Vec<Member>,
    version: &'static str,
    properties: Vec<String>,
}

impl Cluster {
    /// None of them is started.
    pub fn at(addresses: impl Iterator<Item = [String; 5]>, version: &'static str, properties: &[&str]) -> Self {
        let members = addresses.map(|addresses| Member { process: None, site: Site::new(), addresses }).collect();
        Self { members, version, properties: properties.iter().map(|property| format!("-D{property}")).collect() }
    }

    pub fn of(count: usize, version: &'static str, properties: &[&str]) -> Self {
        Self::at((0..count).map(|_| std::array::from_fn(|_| endpoint())), version, properties)
    }

    /// One member, which is its leader.
    pub fn single(properties: &[&str]) -> Self {
        Self::of(1, AERON_VERSION, properties).started()
    }

    pub fn started(mut self) -> Self {
        (0..self.members.len()).for_each(|id| self.start(id));
        self.await_leader();
        self
    }

    pub fn start(&mut self, id: usize) {
        self.members[id].process = Some(self.spawn(id));
    }

    pub fn spawn(&self, id: usize) -> Process {
        let site = &self.members[id].site;
        // Those of a member that was killed would keep it from starting for ten seconds.
        for mark in ["archive/archive-mark.dat", "cluster/cluster-mark.dat", "cluster/cluster-mark-service-0.dat"] {
            _ = std::fs::remove_file(site.file(mark));
        }
        let mut java = java_of(self.version);
        java.arg("-cp").arg(format!("{}:{}", jar_of(self.version).display(), classes().display()));
        java.args(["--add-opens", "java.base/java.util.zip=ALL-UNNAMED", "-Daeron.cluster.service.class.name=Echo"]);
        java.arg(format!("-Daeron.dir={}", site.directory().display())).args(&self.properties);
        java.arg("Node").arg(id.to_string()).arg(site.file(""));
        Process::spawn(java.args(self.members.iter().map(|member| member.addresses.join(","))).stdout(Stdio::null()))
    }

    pub fn kill(&mut self, id: usize) {
        self.members[id].process = None;
    }

    /// Aeron's Archive does not start after a kill if its last fragment crosses a page, until its tool has cut that off.
    pub fn verify_log(&self, id: usize) {
        let mut java = java_of(self.version);
        java.arg("-cp").arg(jar_of(self.version)).args(["--add-opens", "java.base/java.util.zip=ALL-UNNAMED"]);
        java.arg("io.aeron.archive.ArchiveTool").arg(self.members[id].site.file("archive")).arg("verify");
        let answer = self.members[id].site.file("answer");
        std::fs::write(&answer, "y\n").unwrap();
        let output = java.stdin(std::fs::File::open(answer).unwrap()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    }

    /// Kills a member, and removes its log.
    pub fn wipe(&mut self, id: usize) {
        self.kill(id);
        for folder in ["archive", "cluster"] {
            std::fs::remove_dir_all(self.members[id].site.file(folder)).unwrap();
        }
    }

    pub fn signal(&self, id: usize, signal: i32) {
        self.members[id].process.as_ref().unwrap().signal(signal);
    }

    fn shows(&self, id: usize, (type_id, value): (i32, i64)) -> bool {
        let Member { process, site, .. } = &self.members[id];
        let is_running = |cnc: &Cnc| process.as_ref().is_some_and(|process| i64::from(process.0.id()) == cnc.pid().0);
        let cnc = Cnc::open(&site.directory()).ok().filter(is_running);
        cnc.is_some_and(|cnc| cnc.counters_of(type_id).any(|counter| counter.value() == value))
    }

    /// Waits until every member that runs has finished its election, and exactly one leads.
    pub fn await_leader(&self) -> usize {
        let running = || (0..self.members.len()).filter(|&id| self.members[id].process.is_some());
        wait_for("a leader", || match Vec::from_iter(running().filter(|&id| self.shows(id, ROLE)))[..] {
            [leader] if running().all(|id| self.shows(id, ELECTION)) => Some(leader),
            _ => None,
        })
    }

    pub fn endpoints_of(&self, ids: impl IntoIterator<Item = usize>) -> String {
        Vec::from_iter(ids.into_iter().map(|id| format!("{id}={}", self.members[id].addresses[0]))).join(",")
    }

    /// The value of the key `clusterLog`.
    pub fn consensus_endpoints_of(&self, ids: impl IntoIterator<Item = usize>) -> String {
        Vec::from_iter(ids.into_iter().map(|id| format!("{id}={}", self.members[id].addresses[1]))).join(",")
    }

    /// For a session on an embedded driver of its own.
    pub fn config(&self) -> Value {
        let endpoints = self.endpoints_of(0..self.members.len());
        json!({"launchEmbeddedDriver": true, "ingressEndpoints": endpoints, "egressChannel": ANY_PORT})
    }
}

pub struct Session {
    pub sink: abi::Sink,
    pub source: abi::Source,
    /// The cluster's, as of its last SESSION_JOINED.
    pub id: i64,
}

impl Session {
    /// It is patient, and takes long binary messages, unless `config` says otherwise.
    #[track_caller]
    pub fn open(config: &Value) -> Self {
        let patient = json!({"binaryMode": true, "timeoutMillis": PATIENCE.as_millis() as u64});
        let (sink, mut source) = abi::try_cluster(&with(&patient, roomy(config))).unwrap();
        let joined = read_until(&mut source, |_| true).remove(0);
        assert_eq!(joined.kind, ACONN_EVENT_SESSION_JOINED);
        Self { sink, source, id: joined.value }
    }

    #[track_caller]
    pub fn assert_echoes(&mut self, numbers: std::ops::Range<u64>) {
        self.sink.send(numbers.clone());
        let seen = read_messages(&mut self.source, numbers.clone().count());
        assert_eq!(notices(&seen), [0; 0]);
        assert_numbers(&seen, numbers);
    }

    /// Why the cluster closed a session, or "null", and how many of its messages the service has had.
    pub fn describe(&mut self, id: i64) -> String {
        self.sink.offer(format!("#do describe {id}").as_bytes()).unwrap();
        String::from_utf8(read_messages(&mut self.source, 1).pop().unwrap().payload).unwrap()
    }

    /// Waits for the cluster to close a session, and describes it.
    pub fn describe_closed(&mut self, id: i64) -> String {
        wait_for("the session to close", || Some(self.describe(id)).filter(|text| !text.starts_with("null")))
    }

    /// Checks that the host is told of a loss, by the source and by one flush, and that its handles then work.
    /// Gives the events up to and including `last_kind`.
    #[track_caller]
    pub fn assert_recovers(&mut self, last_kind: u32) -> Vec<Seen> {
        let seen = read_to(&mut self.source, last_kind);
        self.id = seen.iter().rfind(|seen| seen.kind == ACONN_EVENT_SESSION_JOINED).map_or(self.id, |seen| seen.value);
        assert_eq!(self.sink.flush(PATIENCE), Err(Status::DataLost));
        assert_mentions(&self.sink.last_error(), &["has not answered"]);
        self.assert_echoes(1_000_000..1_000_100);
        assert_eq!(self.sink.flush(PATIENCE), Ok(()));
        seen
    }

    /// As `assert_recovers`, after an election. Gives the new leader's id.
    #[track_caller]
    pub fn assert_follows_new_leader(&mut self) -> usize {
        let mut seen = self.assert_recovers(ACONN_EVENT_GAP);
        seen.retain(|seen| !seen.is_message());
        assert_eq!((notices(&seen), seen[1].value), (vec![ACONN_EVENT_NEW_LEADER, ACONN_EVENT_GAP], -1));
        seen[0].value as usize
    }
}
