//! Hosts on one switch, each a network namespace with a media driver of its own.

use crate::run;
use crate::support::*;
use std::fs::File;
use std::os::fd::AsRawFd;

pub const SUBNET: &str = "10.99.0.0/24";

pub struct Host {
    name: String,
    pub address: String,
    pub site: Site,
}

/// Call it once, inside the test's own namespaces.
pub fn hosts<const N: usize>() -> [Host; N] {
    // `ip netns` keeps its names there.
    run("mount -t tmpfs tmpfs /run");
    run("ip link add switch up type bridge mcast_snooping 0");
    std::array::from_fn(|index| {
        let (name, address) = (format!("host{index}"), format!("10.99.0.{}", index + 1));
        run(&format!("ip netns add {name}"));
        run(&format!("ip link add {name} up master switch type veth peer name eth0 netns {name}"));
        let host = Host { name, address, site: Site::new() };
        host.run(&format!("ip address add {}/24 dev eth0", host.address));
        host.run("ip link set eth0 up");
        host.run("ip link set lo up");
        host.run("nft add table ip faults");
        host.run("nft add chain ip faults arriving { type filter hook input priority 0 ; }");
        host
    })
}

fn join(namespace: &File) {
    // SAFETY: the descriptor is open, and only this thread's network changes.
    assert_eq!(unsafe { libc::setns(namespace.as_raw_fd(), libc::CLONE_NEWNET) }, 0);
}

impl Host {
    /// Starts a process on this host. Handles reach it through shared memory, so they can stay where they are.
    pub fn start(&self, start: impl FnOnce(&Site) -> Process) -> Process {
        let home = File::open("/proc/thread-self/ns/net").unwrap();
        join(&File::open(format!("/run/netns/{}", self.name)).unwrap());
        let process = start(&self.site);
        join(&home);
        process
    }

    fn run(&self, line: &str) -> String {
        run(&format!("ip netns exec {} {line}", self.name))
    }

    pub fn lose_percent(&self, percent: u32) {
        self.run(&format!(
            "nft add rule ip faults arriving meta l4proto udp numgen random mod 100 < {percent} counter drop"
        ));
    }

    pub fn has_lost_packets(&self) -> bool {
        let rules = self.run("nft list chain ip faults arriving");
        rules.contains("counter packets") && !rules.contains("counter packets 0 ")
    }

    pub fn unplug(&self) {
        run(&format!("ip link set {} nomaster", self.name));
    }

    pub fn plug_in(&self) {
        run(&format!("ip link set {} master switch", self.name));
    }
}
