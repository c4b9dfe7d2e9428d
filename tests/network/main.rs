//! Tests that make network and mount namespaces. They need `unshare --map-root-user`, iproute2 and nftables.

mod across_hosts;
mod bench;
mod cluster;
mod containers;
mod failover;
mod history;
mod lan;
mod lookups;
mod manual;
mod mounts;
mod offloads;

use std::process::Command;

/// Runs `test` with a network, mounts and a `/dev/shm` of its own, which go when it ends.
fn in_namespaces(shared_memory_size: &str, test: impl FnOnce()) {
    support::isolation::in_own_process(&["unshare", "--map-root-user", "--net", "--mount"], || {
        run(&format!("mount -t tmpfs -o size={shared_memory_size} tmpfs /dev/shm"));
        run("ip link set lo up");
        test();
    });
}

/// Runs a command whose words hold no spaces, and gives its output.
#[track_caller]
fn run(line: &str) -> String {
    let mut words = line.split_whitespace();
    let path = std::env::var("PATH").unwrap() + ":/usr/sbin:/sbin";
    let output = Command::new(words.next().unwrap()).args(words).env("PATH", path).output().expect(line);
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}
