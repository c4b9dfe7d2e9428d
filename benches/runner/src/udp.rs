//! The UDP cases, and the network namespaces and drivers that they run on.

use crate::cases::{AERON_C, BATCHES, Case, Contender, SINGLY, SIZES, case, paced};
use crate::rig::{Driver, Process};
use crate::stock;
use anyhow::{Context, Result, ensure};
use std::collections::HashSet;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// With two cores, one thread suits Aeron best.
const OUR_SETTINGS: &str =
    "--driver-profile THROUGHPUT --driver-mtu-length 1408 --driver-messages-per-send 64 --driver-linger-millis 50";
/// The same, for Aeron's driver.
const STOCK_SETTINGS: [(&str, &str); 8] = [
    ("AERON_MTU_LENGTH", "1408"),
    ("AERON_TERM_BUFFER_LENGTH", "4m"),
    ("AERON_SOCKET_SO_RCVBUF", "2m"),
    ("AERON_RCV_INITIAL_WINDOW_LENGTH", "1m"),
    ("AERON_SENDER_IO_VECTOR_CAPACITY", "64"),
    ("AERON_RECEIVER_IO_VECTOR_CAPACITY", "64"),
    ("AERON_NETWORK_PUBLICATION_MAX_MESSAGES_PER_SEND", "64"),
    ("AERON_TIMER_INTERVAL", "20ms"),
];
/// For both.
const SEND_BUFFER: (&str, &str) = ("AERON_SOCKET_SO_SNDBUF", "2m");
/// By default a veth pair passes a run whole, as loopback does. So it is cut into packets, as for a wire, and the
/// receiving end puts together what it can, as a card's driver does.
const LIKE_A_WIRE: &str = "ethtool --features eth0 tso off tx-udp-segmentation off gro on";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Network {
    Loopback,
    Veth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Transport {
    Stock,
    Ours,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    network: Network,
    /// The sender's and the receiver's.
    transports: [Transport; 2],
}

fn directory(root: &Path, end: usize, transport: Transport) -> PathBuf {
    root.join(format!("{transport:?}{end}"))
}

impl Network {
    fn addresses(self) -> [&'static str; 2] {
        match self {
            Self::Loopback => ["127.0.0.1"; 2],
            Self::Veth => ["10.99.0.1", "10.99.0.2"],
        }
    }

    /// Out and back, as the worker takes them. Each run has ports of its own, since the last run's may be closing.
    pub fn channels(self, stream_id: usize) -> String {
        let ([near, far], port) = (self.addresses(), 10_000 + stream_id % 20_000);
        format!("aeron:udp?endpoint={far}:{port},aeron:udp?endpoint={near}:{}", port + 1)
    }
}

impl Link {
    /// The sender's and the receiver's, as the worker takes them.
    pub fn directories(self, root: &Path) -> PathBuf {
        [0, 1].map(|end| directory(root, end, self.transports[end]).display().to_string()).join(",").into()
    }

    pub fn channels(self, stream_id: usize) -> String {
        self.network.channels(stream_id)
    }
}

pub fn cases() -> Vec<Case> {
    use Transport::{Ours, Stock};
    let mut cases = Vec::new();
    for (network, name) in [(Network::Loopback, "on loopback"), (Network::Veth, "across veth")] {
        let over = |transports, contender| Contender { driver: Driver::Udp(Link { network, transports }), ..contender };
        let peer = over([Stock, Stock], AERON_C);
        let to_stock = Contender { label: "aconn, to Aeron's driver", ..BATCHES };
        let contenders = [peer, over([Ours, Ours], BATCHES), over([Ours, Stock], to_stock)];
        let title = format!("UDP throughput {name}");
        cases.extend(SIZES.map(|size| case(&title, "throughput", size, &["rate"], &contenders)));
        let mixed = case("", "mixed", 512, &["rate"], &contenders);
        cases.push(Case { title: format!("{title}, mixed from 32 B to 512 B"), ..mixed });
        // A run has too few samples for the higher percentiles.
        let contenders = [peer, over([Ours, Ours], SINGLY)];
        cases.push(paced(&format!("UDP round trip {name}"), 1_000, 32, &["p50", "p99"], &contenders));
    }
    cases
}

/// A network namespace, which lasts as long as a `cat` in it.
struct Namespace(Process);

impl Namespace {
    fn new(mut unshare: Command) -> Result<Self> {
        let spawned = unshare.args(["--net", "cat"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut cat = Process(spawned.context("cannot run unshare")?);
        // An echo shows that the namespace is there.
        cat.0.stdin.as_mut().context("it is piped")?.write_all(b"\n")?;
        cat.0.stdout.as_mut().context("it is piped")?.read_exact(&mut [0]).context("cannot make a namespace")?;
        Ok(Self(cat))
    }

    fn id(&self) -> u32 {
        self.0.0.id()
    }

    /// A command whose words hold no spaces.
    fn command(&self, line: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.id().to_string(), "--user", "--net", "--preserve-credentials"]);
        command.env("PATH", std::env::var("PATH").unwrap_or_default() + ":/usr/sbin:/sbin");
        command.args(line.split_whitespace()).stdout(Stdio::null());
        command
    }

    fn run(&self, line: &str) -> Result<()> {
        ensure!(self.command(line).status()?.success(), "this failed: {line}");
        Ok(())
    }
}

/// The two ends of one case.
pub struct Hosts {
    drivers: Vec<(Process, PathBuf)>,
    _namespaces: Vec<Namespace>,
}

impl Hosts {
    pub fn start(case: &Case, root: &Path) -> Result<Self> {
        let link = |contender: &Contender| if let Driver::Udp(link) = contender.driver { Some(link) } else { None };
        let links: Vec<Link> = case.contenders.iter().filter_map(link).collect();
        let namespaces = connect(links[0].network)?;
        let ends: HashSet<_> = links.iter().flat_map(|link| link.transports.into_iter().enumerate()).collect();
        let mut drivers = Vec::new();
        for (end, transport) in ends {
            let (namespace, directory) = (&namespaces[end % namespaces.len()], directory(root, end, transport));
            let mut command;
            if transport == Transport::Stock {
                command = namespace.command(stock::PROGRAM);
                command.envs(stock::SETTINGS).envs(STOCK_SETTINGS).env("AERON_DIR", &directory);
            } else {
                command = namespace.command(&format!("target/release/aconn driver {OUR_SETTINGS}"));
                command.arg("--aeron-directory-name").arg(&directory);
            }
            command.envs([SEND_BUFFER]).stderr(Stdio::null());
            drivers.push((Process(command.spawn()?), directory));
        }
        Ok(Self { drivers, _namespaces: namespaces })
    }
}

impl Drop for Hosts {
    fn drop(&mut self) {
        for (driver, directory) in self.drivers.drain(..) {
            drop(driver);
            // Otherwise the next would wait for this one's heartbeat to grow old.
            _ = std::fs::remove_dir_all(directory);
        }
    }
}

/// One namespace for loopback, and two for a veth pair.
fn connect(network: Network) -> Result<Vec<Namespace>> {
    let mut unshare = Command::new("unshare");
    unshare.arg("--map-root-user");
    let near = Namespace::new(unshare)?;
    if network == Network::Loopback {
        near.run("ip link set lo up")?;
        return Ok(vec![near]);
    }
    let far = Namespace::new(near.command("unshare"))?;
    near.run(&format!("ip link add eth0 type veth peer name eth0 netns {}", far.id()))?;
    for (namespace, address) in [&near, &far].into_iter().zip(network.addresses()) {
        namespace.run(&format!("ip address add {address}/24 dev eth0"))?;
        namespace.run(LIKE_A_WIRE)?;
        namespace.run("ip link set eth0 up")?;
    }
    Ok(vec![near, far])
}
