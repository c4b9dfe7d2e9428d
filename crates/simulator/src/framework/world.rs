//! One run's time, hosts and actors, the faults that they have suffered, and the story so far.

use super::{Dice, Fault, FaultKind, Millis};
use aconn_base::ids::{EpochMillis, RegistrationId};
use aconn_protocol::Environment;
use aconn_shm::{Cnc, Folder, LogBuffer};
use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::ops::{Deref, RangeInclusive};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What a clock that is right shows as a run begins.
const EPOCH_AT_START: EpochMillis = EpochMillis(1_000_000_000_000);

/// A driver's directory.
#[derive(Default)]
pub struct Directory {
    pub cnc: Option<Arc<Cnc>>,
    pub logs: BTreeMap<RegistrationId, LogBuffer>,
    pub is_driver_running: bool,
}

/// A machine, with a clock and room for one driver.
#[derive(Default)]
pub struct Host {
    /// How far its clock is ahead. No monotonic clock is affected.
    pub skew: Cell<Millis>,
    pub directory: RefCell<Directory>,
    /// As from a container, only the driver's heartbeat tells of its death.
    pub hides_driver: Cell<bool>,
}

/// A fault that took effect.
#[derive(Clone, Debug)]
pub struct Inflicted {
    pub kind: String,
    pub victim: String,
    pub span: RangeInclusive<Millis>,
    pub amount: i64,
}

pub struct World {
    seed: u64,
    origin: Instant,
    now: Cell<Millis>,
    /// For the lengths of steps, which are so the same whatever the faults.
    ticks: Dice,
    hosts: RefCell<BTreeMap<String, Rc<Host>>>,
    inflicted: RefCell<Vec<Inflicted>>,
    pub(super) story: RefCell<Vec<String>>,
}

impl World {
    pub fn new(seed: u64) -> Rc<Self> {
        Rc::new(Self {
            seed,
            origin: Instant::now(),
            now: 0.into(),
            ticks: Dice::new(seed, "time"),
            hosts: RefCell::default(),
            inflicted: RefCell::default(),
            story: RefCell::default(),
        })
    }

    /// A host exists from when it is first named.
    pub fn host(&self, name: &str) -> Rc<Host> {
        self.hosts.borrow_mut().entry(name.to_owned()).or_default().clone()
    }

    /// Keep it for the whole run, since another of the same name draws the same numbers again.
    pub fn actor(self: &Rc<Self>, name: &str, host: &str) -> Rc<Actor> {
        let (dice, library_dice) = (Dice::new(self.seed, name), Dice::new(!self.seed, name));
        Rc::new(Actor { name: name.to_owned(), world: self.clone(), host: self.host(host), dice, library_dice })
    }

    pub fn now(&self) -> Millis {
        self.now.get()
    }

    pub fn instant(&self) -> Instant {
        self.origin + Duration::from_millis(self.now() as u64)
    }

    /// Moves time on by one step, and gives the time of the last.
    pub fn tick(&self) -> Millis {
        self.now.replace(self.now() + self.ticks.pick(1..24))
    }

    pub fn tell(&self, event: impl Display) {
        self.story.borrow_mut().push(format!("{:>7} {event}", self.now()));
    }

    /// Notes that a fault of the script takes effect now.
    pub fn record(&self, fault: &Fault) {
        self.tell(format_args!("FAULT {fault}"));
        let span = self.now()..=self.now() + fault.lasts;
        self.inflicted.borrow_mut().push(Inflicted {
            kind: fault.kind.clone(),
            victim: fault.victim.clone(),
            span,
            amount: fault.amount,
        });
    }

    pub fn inflicted(&self) -> Ref<'_, Vec<Inflicted>> {
        self.inflicted.borrow()
    }

    /// Whether a fault of one of these kinds has been in force at any time from `since` on. None is any victim.
    pub fn has_suffered<K: FaultKind>(&self, kinds: &[K], victim: Option<&str>, since: Millis) -> bool {
        self.inflicted().iter().any(|fault| {
            *fault.span.end() >= since
                && victim.is_none_or(|victim| victim == fault.victim)
                && kinds.iter().any(|kind| kind.name() == fault.kind)
        })
    }
}

/// Whoever does anything in a run. It has dice of its own, so that what befalls another changes little of what it does.
/// To the library it is the machine that it runs on.
pub struct Actor {
    pub name: String,
    pub world: Rc<World>,
    pub host: Rc<Host>,
    dice: Dice,
    library_dice: Dice,
}

impl Actor {
    pub fn now(&self) -> Millis {
        self.world.now()
    }

    pub fn instant(&self) -> Instant {
        self.world.instant()
    }

    /// What its host's clock shows.
    pub fn clock(&self) -> EpochMillis {
        EPOCH_AT_START + self.now() + self.host.skew.get()
    }

    pub fn tell(&self, event: impl Display) {
        self.world.tell(format_args!("{}: {event}", self.name));
    }
}

impl Deref for Actor {
    type Target = Dice;

    fn deref(&self) -> &Dice {
        &self.dice
    }
}

impl Environment for Actor {
    fn directory(&self) -> PathBuf {
        "memory".into()
    }

    fn open_cnc(&self) -> io::Result<Cnc> {
        self.host.directory.borrow().cnc.as_deref().map(Cnc::share).ok_or(io::ErrorKind::NotFound.into())
    }

    fn open_log(&self, folder: Folder, id: RegistrationId) -> io::Result<LogBuffer> {
        let log = self.host.directory.borrow().logs.get(&id).map(|log| log.share(id));
        log.filter(|_| matches!(folder, Folder::Publications)).ok_or(io::ErrorKind::NotFound.into())
    }

    fn is_current(&self, cnc: &Cnc) -> bool {
        self.host.directory.borrow().cnc.as_ref().is_some_and(|current| current.identity() == cnc.identity())
    }

    fn is_driver_running(&self, cnc: &Cnc) -> Option<bool> {
        (!self.host.hides_driver.get()).then(|| !self.has_driver_exited(cnc))
    }

    fn has_driver_exited(&self, cnc: &Cnc) -> bool {
        !self.is_current(cnc) || !self.host.directory.borrow().is_driver_running
    }

    fn epoch_millis(&self) -> EpochMillis {
        self.clock()
    }

    fn random(&self) -> u64 {
        self.library_dice.any()
    }
}
