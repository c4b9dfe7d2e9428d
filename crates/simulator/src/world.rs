//! What everything in one run shares: the clock, the dice, the driver's directory, and the story so far.

use aconn_protocol::Environment;
use aconn_shm::{Cnc, Folder, LogBuffer};
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Virtual time, in milliseconds since the epoch.
pub type Millis = i64;

const START: Millis = 1_000_000_000_000;

#[derive(Default)]
pub struct Directory {
    pub cnc: Option<Arc<Cnc>>,
    pub logs: BTreeMap<i64, LogBuffer>,
    pub is_driver_running: bool,
}

pub struct World {
    origin: Instant,
    now: Cell<Millis>,
    random: RefCell<fastrand::Rng>,
    pub directory: RefCell<Directory>,
    /// False is as in a container, where only the driver's heartbeat tells of its death.
    is_driver_visible: bool,
    pub story: RefCell<Vec<String>>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        Self {
            origin: Instant::now(),
            now: START.into(),
            is_driver_visible: random.bool(),
            random: random.into(),
            directory: RefCell::default(),
            story: RefCell::default(),
        }
    }

    pub fn now(&self) -> Millis {
        self.now.get()
    }

    pub fn instant(&self) -> Instant {
        self.origin + Duration::from_millis((self.now() - START) as u64)
    }

    pub fn advance(&self, millis: Millis) {
        self.now.set(self.now() + millis);
    }

    pub fn pick(&self, range: Range<i64>) -> i64 {
        self.random.borrow_mut().i64(range)
    }

    pub fn one_in(&self, count: i64) -> bool {
        self.pick(0..count) == 0
    }

    pub fn choose<T>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.random.borrow_mut().choice(Vec::from_iter(items))
    }

    /// The end of an outage. Most are short, and a few outlast every timeout.
    pub fn later(&self) -> Millis {
        let longest = self.choose([20, 100, 100, 400, 400, 1500, 1500, 4000, 4000, 20_000]).unwrap();
        self.now() + self.pick(1..longest)
    }

    pub fn tell(&self, event: impl std::fmt::Display) {
        self.story.borrow_mut().push(format!("{:>7} {event}", self.now() - START));
    }
}

impl Environment for World {
    fn directory(&self) -> PathBuf {
        "memory".into()
    }

    fn open_cnc(&self) -> io::Result<Cnc> {
        self.directory.borrow().cnc.as_deref().map(Cnc::share).ok_or(io::ErrorKind::NotFound.into())
    }

    fn open_log(&self, folder: Folder, id: i64) -> io::Result<LogBuffer> {
        let log = self.directory.borrow().logs.get(&id).map(|log| log.share(id));
        log.filter(|_| matches!(folder, Folder::Publications)).ok_or(io::ErrorKind::NotFound.into())
    }

    fn is_current(&self, cnc: &Cnc) -> bool {
        self.directory.borrow().cnc.as_ref().is_some_and(|current| current.identity() == cnc.identity())
    }

    fn is_driver_running(&self, cnc: &Cnc) -> Option<bool> {
        self.is_driver_visible.then(|| !self.has_driver_exited(cnc))
    }

    fn has_driver_exited(&self, cnc: &Cnc) -> bool {
        !self.is_current(cnc) || !self.directory.borrow().is_driver_running
    }

    fn epoch_millis(&self) -> i64 {
        self.now()
    }

    fn random(&self) -> u64 {
        self.random.borrow_mut().u64(..)
    }
}
