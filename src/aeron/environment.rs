//! All that the client needs from outside shared memory. The simulator has another implementation.

use crate::shm::{Cnc, Folder, LogBuffer};
use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::PathBuf;
use std::time::{Instant, SystemTime};

pub trait Environment {
    fn directory(&self) -> PathBuf;
    fn open_cnc(&self) -> io::Result<Cnc>;
    /// For locks, which only a real file has.
    fn open_cnc_file(&self) -> io::Result<std::fs::File> {
        Err(io::ErrorKind::Unsupported.into())
    }
    fn open_log(&self, folder: Folder, id: i64) -> io::Result<LogBuffer>;
    /// False once the directory has been deleted, or taken over by another driver.
    fn is_current(&self, cnc: &Cnc) -> bool;
    /// See `Cnc::is_mapped_by_driver`.
    fn is_driver_running(&self, cnc: &Cnc) -> Option<bool>;
    /// Whether a driver that was seen running has ended. It is cheap while that driver runs.
    fn has_driver_exited(&self, cnc: &Cnc) -> bool;
    /// The clock of heartbeats, in milliseconds since the epoch.
    fn epoch_millis(&self) -> i64;
    fn random(&self) -> u64;
}

/// A driver's directory on this machine.
pub struct Machine {
    directory: RefCell<PathBuf>,
}

impl Machine {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory: directory.into() }
    }

    /// A private embedded driver that is started again has a new directory.
    pub fn move_to(&self, directory: PathBuf) {
        self.directory.replace(directory);
    }
}

impl Environment for Machine {
    fn directory(&self) -> PathBuf {
        self.directory.borrow().clone()
    }

    fn open_cnc(&self) -> io::Result<Cnc> {
        Cnc::open(&self.directory.borrow())
    }

    fn open_cnc_file(&self) -> io::Result<std::fs::File> {
        std::fs::File::options().read(true).write(true).open(self.directory.borrow().join(crate::shm::cnc::FILE_NAME))
    }

    fn open_log(&self, folder: Folder, id: i64) -> io::Result<LogBuffer> {
        LogBuffer::open(&self.directory.borrow(), folder, id)
    }

    fn is_current(&self, cnc: &Cnc) -> bool {
        cnc.is_current()
    }

    fn is_driver_running(&self, cnc: &Cnc) -> Option<bool> {
        cnc.is_mapped_by_driver()
    }

    fn has_driver_exited(&self, cnc: &Cnc) -> bool {
        crate::os::has_ended(cnc.pid())
    }

    fn epoch_millis(&self) -> i64 {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64
    }

    fn random(&self) -> u64 {
        // Seeded afresh, since forked processes would otherwise draw the same numbers.
        RandomState::new().hash_one((std::process::id(), Instant::now()))
    }
}

/// Where a driver lives when nothing says otherwise: the same place as for Aeron's own clients.
pub fn default_directory() -> PathBuf {
    match std::env::var_os("AERON_DIR") {
        Some(directory) if !directory.is_empty() => directory.into(),
        _ => super::driver::default_directory(),
    }
}
