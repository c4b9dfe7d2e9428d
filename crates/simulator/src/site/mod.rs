//! What the library's hosts run on: a driver or two and some Archives, with the truth of what those have carried and held.
//!
//! The Archives all use the first driver, though each has a clock of its own, as if it ran on a host of its own.

pub mod archive;
mod faults;
mod network;
mod operator;
pub mod truth;

pub use faults::SiteFault;

use crate::driver::Driver;
use crate::framework::{Actor, Millis, Setup, World};
use aconn_base::ids::StreamId;
use archive::Archive;
use network::Network;
use serde_json::{Value, json};
use std::rc::Rc;
use truth::Truth;

/// The host of the first driver, and that of the second. Each name is its driver's too.
pub const MAIN: &str = "main";
pub const REMOTE: &str = "remote";

/// A host's driver, through all its runs.
pub struct DriverProcess {
    actor: Rc<Actor>,
    pub running: Option<Driver>,
    starts_at: Millis,
}

impl DriverProcess {
    fn new(actor: Rc<Actor>) -> Self {
        Self { actor, running: None, starts_at: 0 }
    }

    fn step(&mut self) {
        match &mut self.running {
            Some(driver) => driver.step(),
            None if self.actor.now() >= self.starts_at => self.running = Some(Driver::start(&self.actor)),
            None => {}
        }
    }

    fn unpaused(&mut self) -> Option<&mut Driver> {
        self.running.as_mut().filter(|driver| !driver.is_paused())
    }
}

pub struct Site {
    pub world: Rc<World>,
    /// That of `MAIN`, and then that of `REMOTE` if there is one.
    pub drivers: Vec<DriverProcess>,
    /// They are called `archive-0` and so on.
    pub archives: Vec<Archive>,
    pub truth: Truth,
    network: Network,
}

impl Site {
    /// Its keys in a setup are `hidden-driver`, and each Archive's `skew` and `one-replay`.
    pub fn new(world: &Rc<World>, setup: &Setup, streams: &[StreamId], archives: usize, has_remote: bool) -> Self {
        let hosts = [MAIN, REMOTE].into_iter().take(1 + usize::from(has_remote));
        hosts.clone().for_each(|host| world.host(host).hides_driver.set(setup.flag("hidden-driver")));
        Self {
            world: world.clone(),
            drivers: hosts.map(|host| DriverProcess::new(world.actor(host, host))).collect(),
            archives: (0..archives).map(|index| Archive::new(world, setup, index)).collect(),
            truth: Truth::of_streams(streams),
            network: Network::new(world.actor("network", MAIN)),
        }
    }

    /// Adds a host with a driver, which `Network` does not serve. Gives its index in `drivers`.
    pub fn add_host(&mut self, name: &str) -> usize {
        self.drivers.push(DriverProcess::new(self.world.actor(name, name)));
        self.drivers.len() - 1
    }

    pub fn host_index(&self, name: &str) -> Option<usize> {
        self.drivers.iter().position(|process| process.actor.name == name)
    }

    /// None while it is down.
    pub fn driver(&mut self, host: &str) -> Option<&mut Driver> {
        self.drivers.iter_mut().find(|process| process.actor.name == host)?.running.as_mut()
    }

    /// Brings the truth up to date with what publishers have written since the last step.
    pub fn watch(&mut self) {
        self.truth.watch(self.drivers[0].running.as_mut(), self.world.now());
    }

    pub fn step(&mut self) {
        // Before the driver zeroes what has been read, and again for the publications that it adds.
        self.watch();
        self.drivers.iter_mut().for_each(DriverProcess::step);
        self.watch();
        if let Some(driver) = &mut self.drivers[0].running {
            self.archives.iter_mut().for_each(|archive| archive.step(driver, &mut self.truth));
        }
        if let [main, remote] = &mut self.drivers[..] {
            self.network.carry(0, main.unpaused(), remote.unpaused());
            self.network.carry(1, remote.unpaused(), main.unpaused());
        }
    }
}

/// How a handle on `host` reaches an Archive. `client` names its sessions to faults and judges.
pub fn archive_config(index: usize, host: &str, client: &str) -> Value {
    let stream_id = archive::control_stream_id(index).0;
    let mut config =
        json!({"controlRequestChannel": "aeron:ipc", "controlRequestStreamId": stream_id, "credentials": client});
    if host == REMOTE {
        config["controlRequestChannel"] = json!(format!("aeron:udp?endpoint=127.0.0.1:{}", 8010 + index));
        config["controlResponseChannel"] = json!("aeron:udp?endpoint=127.0.0.2:8020");
        config["replayChannel"] = json!("aeron:udp?endpoint=127.0.0.2:8021");
    }
    config
}
