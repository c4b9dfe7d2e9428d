//! Real members of `aconn sequencer`, each a process that ends with the test.

use super::*;
use aconn_base::ids::ProcessId;
use aconn_shm::{Cnc, Counter, counter_type};
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

/// The type of a member's own counters, and their values for its roles.
const COUNTER_TYPE: i32 = 4230;
const FOLLOWER: i64 = 3;
const LEADER: i64 = 4;
/// Values of Aeron's control toggle.
const NEUTRAL: i64 = 1;
pub const SNAPSHOT_TOGGLE: i64 = 4;

/// The shortest segments, each with its snapshot at once, so that a purge needs little log.
pub const SHORT_SEGMENTS: [&str; 2] = ["-Daeron.archive.segment.file.length=8m", "-Daconn.snapshot.spacing=0"];
pub const SHORT_SEGMENT: i64 = 8 << 20;

pub struct Member {
    pub process: Option<Process>,
    pub site: Site,
    /// Its first port.
    pub address: String,
    is_paused: bool,
    is_cut_off: bool,
}

pub struct Sequencer {
    pub members: Vec<Member>,
    /// Each member is started with these too.
    pub arguments: Vec<String>,
}

/// Runs `test` in a network of its own, as `Sequencer::cut_off` needs.
pub fn in_own_network(test: impl FnOnce()) {
    let is_root = aconn_base::os::this_user() == 0;
    let wrapper: &[&str] = if is_root { &["unshare", "--net"] } else { &["unshare", "--map-root-user", "--net"] };
    isolation::in_own_process(wrapper, || {
        succeed("ip link set lo up");
        succeed("nft add table inet sequencer");
        succeed("nft add chain inet sequencer arriving { type filter hook input priority 0 ; }");
        test();
    });
}

/// As `crate::wait_for`, but it looks less often, since the members need the processor more.
#[track_caller]
pub fn await_some<T>(what: &str, mut ready: impl FnMut() -> Option<T>) -> T {
    wait_for(what, || {
        let value = ready();
        if value.is_none() {
            std::thread::sleep(Duration::from_millis(40));
        }
        value
    })
}

#[track_caller]
pub fn await_that(what: &str, mut is_ready: impl FnMut() -> bool) {
    await_some(what, || is_ready().then_some(()));
}

fn succeed(line: &str) {
    let words = Vec::from_iter(line.split(' '));
    let path = format!("{}:/usr/sbin:/sbin", std::env::var("PATH").unwrap());
    assert!(Command::new(words[0]).args(&words[1..]).env("PATH", path).status().unwrap().success(), "{line}");
}

impl Sequencer {
    /// None of them is started.
    pub fn at(addresses: impl IntoIterator<Item = impl ToString>) -> Self {
        let member =
            |address: String| Member { process: None, site: Site::new(), address, is_paused: false, is_cut_off: false };
        Self { members: addresses.into_iter().map(|it| member(it.to_string())).collect(), arguments: Vec::new() }
    }

    /// None of them is started. Each has a loopback address of its own.
    pub fn of(count: usize) -> Self {
        let (network, port) = ((fastrand::u8(1..255), fastrand::u8(..)), 9000 + 10 * fastrand::u16(..90));
        Self::at((1..=count).map(|host| format!("127.{}.{}.{host}:{port}", network.0, network.1)))
    }

    /// One member or three, with a leader.
    pub fn start(count: usize) -> Self {
        Self::of(count).started()
    }

    pub fn with(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(|&argument| argument.to_owned()));
        self
    }

    pub fn started(mut self) -> Self {
        self.ids().for_each(|id| self.spawn(id));
        self.leader();
        self
    }

    pub fn ids(&self) -> std::ops::Range<usize> {
        0..self.members.len()
    }

    /// The value of the key `sequencer`.
    pub fn members(&self) -> String {
        Vec::from_iter(self.ids().map(|id| format!("{id}={}", self.members[id].address))).join(",")
    }

    /// One of a member's ports, counted from its first.
    pub fn endpoint(&self, id: usize, port: u16) -> String {
        let (host, first) = self.members[id].address.rsplit_once(':').unwrap();
        format!("{host}:{}", first.parse::<u16>().unwrap() + port)
    }

    /// The value of the key `clusterLog`.
    pub fn consensus_endpoints(&self) -> String {
        Vec::from_iter(self.ids().map(|id| format!("{id}={}", self.endpoint(id, 1)))).join(",")
    }

    /// For a sink or a source of stream 1001, on an embedded driver of its own.
    pub fn config(&self) -> Value {
        json!({"launchEmbeddedDriver": true, "sequencer": self.members(), "streamId": 1001})
    }

    pub fn directory(&self, id: usize) -> PathBuf {
        self.members[id].site.file("member")
    }

    /// All that the member has said, in each of its lives.
    pub fn stderr(&self, id: usize) -> String {
        fs::read_to_string(self.members[id].site.file("member.err")).unwrap_or_default()
    }

    pub fn command(&self, id: usize) -> Command {
        let mut command = Command::new(aconn_path());
        command.args(["sequencer", "--member", &id.to_string(), "--members", &self.members()]);
        command.arg("--dir").arg(self.directory(id)).arg("--jar").arg(aeron_jar());
        command.arg("--aeron-dir").arg(self.members[id].site.directory());
        // Many run at once on one disk, no test cuts the power, and none runs for long enough to gain from the slower compiler.
        command.arg("--no-sync").env("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1");
        command.args(&self.arguments).stdout(Stdio::null());
        command
    }

    /// Starts a member from the calling thread, with which it ends, and does not wait.
    pub fn spawn(&mut self, id: usize) {
        self.spawn_with(id, &[]);
    }

    pub fn spawn_with(&mut self, id: usize, arguments: &[&str]) {
        self.kill(id);
        let stderr = File::options().create(true).append(true).open(self.members[id].site.file("member.err")).unwrap();
        self.members[id].process = Some(Process::spawn(self.command(id).args(arguments).stderr(stderr)));
    }

    /// Kills the member if it runs, starts it, and waits until it leads or follows. That needs a majority.
    #[track_caller]
    pub fn restart(&mut self, id: usize) {
        self.spawn(id);
        self.await_serving(id);
    }

    #[track_caller]
    pub fn await_serving(&mut self, id: usize) {
        await_that(&format!("member {id} to serve"), || {
            assert!(!self.has_exited(id), "member {id} has exited");
            self.serves(id)
        });
    }

    pub fn kill(&mut self, id: usize) {
        (self.members[id].process, self.members[id].is_paused) = (None, false);
    }

    /// Sends SIGTERM, and gives the exit code.
    pub fn stop(&mut self, id: usize) -> Option<i32> {
        self.signal(id, libc::SIGTERM);
        self.await_exit(id)
    }

    pub fn await_exit(&mut self, id: usize) -> Option<i32> {
        self.members[id].process.take().unwrap().wait().code()
    }

    pub fn has_exited(&mut self, id: usize) -> bool {
        self.members[id].process.as_mut().is_none_or(Process::has_ended)
    }

    /// Kills a member, and removes its directory.
    pub fn wipe(&mut self, id: usize) {
        self.kill(id);
        fs::remove_dir_all(self.directory(id)).unwrap();
    }

    fn signal(&self, id: usize, signal: i32) {
        self.members[id].process.as_ref().unwrap().signal(signal);
    }

    pub fn pause(&mut self, id: usize) {
        streams::freeze(self.members[id].process.as_ref().unwrap());
        self.members[id].is_paused = true;
    }

    pub fn resume(&mut self, id: usize) {
        self.signal(id, libc::SIGCONT);
        self.members[id].is_paused = false;
    }

    /// Until `heal`, nothing passes between this member and the others. Clients still reach it. It needs `in_own_network`.
    pub fn cut_off(&mut self, id: usize) {
        assert!(isolation::role().is_some(), "only a test in its own network can cut a member off");
        let host = |id: usize| self.members[id].address.rsplit_once(':').unwrap().0;
        for other in self.ids().filter(|&other| other != id) {
            for (from, to) in [(host(id), host(other)), (host(other), host(id))] {
                succeed(&format!("nft add rule inet sequencer arriving ip saddr {from} ip daddr {to} drop"));
            }
        }
        self.members[id].is_cut_off = true;
    }

    pub fn heal(&mut self) {
        assert!(isolation::role().is_some(), "only a test in its own network can heal it");
        succeed("nft flush chain inet sequencer arriving");
        self.members.iter_mut().for_each(|member| member.is_cut_off = false);
    }

    /// That of the member's present life, if that is running.
    pub fn cnc(&self, id: usize) -> Option<Arc<Cnc>> {
        let pid = ProcessId(self.members[id].process.as_ref()?.0.id().into());
        let is_its = |cnc: &Cnc| cnc.pid() == pid && cnc.is_mapped_by_driver() == Some(true);
        Cnc::open(&self.members[id].site.directory()).ok().filter(is_its).map(Arc::new)
    }

    /// A figure that a member shows of itself, up to a quarter of a second late: `role`, `term`, `commit_position`,
    /// `log_start`, `snapshot_position`, `sessions`, `elections` or `held_bytes`.
    pub fn figure(&self, id: usize, field: &str) -> Option<i64> {
        let (cnc, label) = (self.cnc(id)?, format!("aconn sequencer {field} {id}"));
        cnc.counters_of(COUNTER_TYPE).find(|counter| counter.label() == label).map(|counter| counter.value())
    }

    /// Whether it takes itself for the leader now. It is false for one that is dead.
    pub fn leads(&self, id: usize) -> bool {
        self.figure(id, "role") == Some(LEADER)
    }

    pub fn serves(&self, id: usize) -> bool {
        matches!(self.figure(id, "role"), Some(LEADER | FOLLOWER))
    }

    fn reachable(&self) -> Vec<usize> {
        let is_reachable = |it: &Member| it.process.is_some() && !it.is_paused && !it.is_cut_off;
        self.ids().filter(|&id| is_reachable(&self.members[id])).collect()
    }

    /// Waits until one of the members that are neither killed, paused nor cut off leads, and the rest of them follow it.
    #[track_caller]
    pub fn leader(&self) -> usize {
        let ids = self.reachable();
        await_some("a leader", || {
            let leader = ids.iter().copied().find(|&id| self.leads(id))?;
            let term = self.figure(leader, "term");
            ids.iter().all(|&id| self.serves(id) && self.figure(id, "term") == term).then_some(leader)
        })
    }

    /// The leader, and then the two others.
    #[track_caller]
    pub fn leader_and_followers(&self) -> [usize; 3] {
        let leader = self.leader();
        [leader, (leader + 1) % 3, (leader + 2) % 3]
    }

    /// Has a snapshot taken now, and waits until each member that can be reached has it. Gives its position.
    #[track_caller]
    pub fn snapshot(&self) -> i64 {
        let leader = self.leader();
        let (cnc, before) = (self.cnc(leader).unwrap(), self.figure(leader, "snapshot_position"));
        let toggle = cnc.counters_of(counter_type::CLUSTER_CONTROL_TOGGLE).next().unwrap().id();
        let toggle = Counter::new(&cnc, toggle).unwrap();
        await_that("the last snapshot to end", || toggle.get() == NEUTRAL);
        toggle.set(SNAPSHOT_TOGGLE);
        await_some("a snapshot", || {
            let position = self.figure(leader, "snapshot_position").filter(|&now| Some(now) > before)?;
            let has_it = |id: usize| self.figure(id, "snapshot_position") >= Some(position);
            self.reachable().into_iter().all(has_it).then_some(position)
        })
    }
}

impl Drop for Sequencer {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.ids().for_each(|id| eprintln!("Member {id} said:\n{}", self.stderr(id)));
        }
    }
}
