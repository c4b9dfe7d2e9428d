//! The properties that make Aeron's driver, Archive and consensus module a member. They follow those of `aconn archive`.

use super::member::{Member, PORTS};
use crate::failure::{Exit, Result};

/// A small heap, whose collections are short, and no file in /tmp that a slow disk could pause the JVM on.
pub const JVM_OPTIONS: [&str; 3] = ["-Xms24m", "-Xmn8m", "-XX:-UsePerfData"];

const DEFAULTS: [&str; 19] = [
    // A dead leader is replaced after this timeout and one or one and a half times the election's.
    "aeron.cluster.leader.heartbeat.timeout=1500ms",
    "aeron.cluster.leader.heartbeat.interval=100ms",
    "aeron.cluster.election.timeout=400ms",
    "aeron.cluster.election.status.interval=20ms",
    "aeron.cluster.startup.canvass.timeout=3s",
    "aeron.cluster.max.sessions=250",
    "aeron.cluster.log.channel=aeron:udp?term-length=8m",
    "aeron.cluster.ingress.channel=aeron:udp",
    "aeron.cluster.egress.channel=aeron:udp?term-length=64k",
    "aeron.cluster.snapshot.channel=aeron:ipc?term-length=256k|alias=snapshot",
    // `MemberRights.java` keeps readers well below this.
    "aeron.archive.max.concurrent.replays=1024",
    "aeron.archive.segment.file.length=64m",
    "aeron.term.buffer.length=64k",
    "aeron.ipc.term.buffer.length=64k",
    // `MemberMemory.java` refuses clients before shared memory is full, and says so.
    "aeron.low.file.store.warning.threshold=0",
    // An election waits for the driver to close the last term's sockets, which it does on this timer.
    "aeron.timer.interval=20ms",
    // The driver and its clients are one process, so after a pause neither is to give the other up.
    "aeron.client.liveness.timeout=86400s",
    "aeron.publication.unblock.timeout=86401s",
    "aeron.driver.timeout=86400000",
];

/// Those that follow from the flags, and what says them.
const CHECKED: [(&str, &str); 6] = [
    ("aeron.dir", "--aeron-directory-name"),
    ("aeron.archive.dir", "--dir"),
    ("aeron.cluster.dir", "--dir"),
    ("aeron.cluster.mark.file.dir", "--dir"),
    ("aeron.cluster.member.id", "--member"),
    ("aeron.cluster.members", "--members"),
];

/// How far the log may be ahead of what a follower has synced. With Aeron's 128 KiB, each sync would take only so much.
const WINDOW: u64 = 2 << 20;
const AERONS_WINDOW: u64 = 128 << 10;

pub fn check(properties: &[String]) -> Result<()> {
    for property in properties {
        if let Some((_, flag)) = CHECKED.iter().find(|(name, _)| property.split('=').next() == Some(name)) {
            return Err(Exit::Usage.because(format_args!("in place of -D{property}, give {flag}")));
        }
    }
    Ok(())
}

pub fn of(member: &Member, syncs: bool) -> Vec<String> {
    let endpoints = member.ids().map(|id| format!("{id},{}", PORTS.map(|port| member.endpoint(id, port)).join(",")));
    // The alias is `MemberSettings.MARK`.
    let any_port = format!("aeron:udp?endpoint={}:0|alias=aconn-member", member.host(member.id));
    // A window that is longer than the socket's buffer loses packets in each burst.
    let window = WINDOW.min(largest_socket_buffer("rmem_max"));
    // What is queued for a machine that has gone must leave room for the other follower's packets.
    let send_buffer = WINDOW.min(largest_socket_buffer("wmem_max"));
    let own = [
        format!("aeron.cluster.member.id={}", member.id),
        format!("aeron.cluster.members={}", Vec::from_iter(endpoints).join("|")),
        format!("aeron.cluster.file.sync.level={}", u8::from(syncs)),
        format!("aeron.cluster.replication.channel={any_port}"),
        format!("aeron.archive.replication.channel={any_port}"),
        format!("aeron.archive.control.response.channel={any_port}"),
        format!("aeron.socket.so_rcvbuf={window}"),
        format!("aeron.socket.so_sndbuf={send_buffer}"),
        format!("aeron.rcv.initial.window.length={window}"),
    ];
    DEFAULTS.map(str::to_owned).into_iter().chain(own).collect()
}

/// The kernel's limit of this name.
fn largest_socket_buffer(limit: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/sys/net/core/{limit}")).unwrap_or_default();
    text.trim().parse().unwrap_or(AERONS_WINDOW)
}
