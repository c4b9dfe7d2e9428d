//! Hosts on one switch, each a network namespace with a media driver of its own.

use crate::run;
use std::fs::File;
use std::os::fd::AsRawFd;
use support::*;

#[derive(Clone, Copy, Debug)]
pub enum Family {
    V4,
    V6,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Route {
    Unicast,
    Multicast,
    MultiDestination,
}

impl Route {
    /// A unicast stream goes to `receiver`.
    pub fn channel(self, sender: &Host, receiver: &Host, is_for_sink: bool) -> String {
        self.channel_on(Family::V4, 40456, sender, receiver, is_for_sink)
    }

    /// It takes `port` and the next.
    pub fn channel_on(self, family: Family, port: u16, sender: &Host, receiver: &Host, is_for_sink: bool) -> String {
        let (near, far, group, subnet) = match family {
            Family::V4 => (&sender.address, &receiver.address, "224.0.1.1", "10.99.0.0/24"),
            Family::V6 => (&sender.address_v6, &receiver.address_v6, "[ff15::1:1]", "[fd99::]/64"),
        };
        let (endpoint, control) = (format!("endpoint={far}:{port}"), format!("control={near}:{}", port + 1));
        match self {
            Self::Unicast => format!("aeron:udp?{endpoint}"),
            Self::Multicast => format!("aeron:udp?endpoint={group}:{port}|interface={subnet}"),
            Self::MultiDestination if is_for_sink => format!("aeron:udp?{control}|control-mode=dynamic"),
            Self::MultiDestination => format!("aeron:udp?{control}|control-mode=dynamic|{endpoint}"),
        }
    }
}

pub struct Host {
    name: String,
    pub address: String,
    /// In brackets.
    address_v6: String,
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
        let host = Host { name, address, address_v6: format!("[fd99::{}]", index + 1), site: Site::new() };
        host.run(&format!("ip address add {}/24 dev eth0", host.address));
        host.run(&format!("ip address add fd99::{}/64 dev eth0 nodad", index + 1));
        host.run("ip link set eth0 up");
        host.run("ip link set lo up");
        host.run("nft add table inet faults");
        host.run("nft add chain inet faults arriving { type filter hook input priority 0 ; }");
        host.run("nft add chain inet faults leaving { type filter hook output priority 0 ; }");
        host.run("nft add rule inet faults leaving meta length > 1500 counter");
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
        self.enter(|| start(&self.site))
    }

    /// The processes that `work` starts are on this host.
    pub fn enter<T>(&self, work: impl FnOnce() -> T) -> T {
        let home = File::open("/proc/thread-self/ns/net").unwrap();
        join(&File::open(format!("/run/netns/{}", self.name)).unwrap());
        let outcome = work();
        join(&home);
        outcome
    }

    fn run(&self, line: &str) -> String {
        run(&format!("ip netns exec {} {line}", self.name))
    }

    pub fn lose_percent(&self, percent: u32) {
        self.run(&format!(
            "nft add rule inet faults arriving meta l4proto udp numgen random mod 100 < {percent} counter drop"
        ));
    }

    /// Nothing from `other` arrives here, until `heal`.
    pub fn ignore(&self, other: &Self) {
        self.run(&format!("nft add rule inet faults arriving ip saddr {} drop", other.address));
    }

    pub fn heal(&self) {
        self.run("nft flush chain inet faults arriving");
    }

    pub fn has_lost_packets(&self) -> bool {
        let rules = self.run("nft list chain inet faults arriving");
        rules.contains("counter packets") && !rules.contains("counter packets 0 ")
    }

    /// Packets longer than the link's MTU, which only segmentation sends.
    pub fn runs_sent(&self) -> u64 {
        let rules = self.run("nft list chain inet faults leaving");
        rules.split(' ').skip_while(|&word| word != "packets").nth(1).unwrap().parse().unwrap()
    }

    pub fn unplug(&self) {
        run(&format!("ip link set {} nomaster", self.name));
    }

    pub fn plug_in(&self) {
        run(&format!("ip link set {} master switch", self.name));
    }
}
