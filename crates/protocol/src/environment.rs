//! All that the client needs from outside shared memory. The simulator has another implementation.

use aconn_base::error::Status;
use aconn_base::ids::{EpochMillis, RegistrationId};
use aconn_shm::{Cnc, Folder, LogBuffer};
use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

pub trait Environment {
    fn directory(&self) -> PathBuf;
    fn open_cnc(&self) -> io::Result<Cnc>;
    /// For locks, which only a real file has.
    fn open_cnc_file(&self) -> io::Result<std::fs::File> {
        Err(io::ErrorKind::Unsupported.into())
    }
    fn open_log(&self, folder: Folder, id: RegistrationId) -> io::Result<LogBuffer>;
    /// False once the directory has been deleted, or taken over by another driver.
    fn is_current(&self, cnc: &Cnc) -> bool;
    /// See `Cnc::is_mapped_by_driver`.
    fn is_driver_running(&self, cnc: &Cnc) -> Option<bool>;
    /// Whether a driver that was seen running has ended. It is cheap while that driver runs.
    fn has_driver_exited(&self, cnc: &Cnc) -> bool;
    /// The clock of heartbeats.
    fn epoch_millis(&self) -> EpochMillis;
    fn random(&self) -> u64;
}

/// A driver's directory on this machine.
pub struct Machine {
    directory: RefCell<PathBuf>,
    trust: Trust,
}

impl Machine {
    pub fn new(directory: PathBuf) -> Self {
        Self::trusting(directory, Trust::AnyOwner)
    }

    pub fn trusting(directory: PathBuf, trust: Trust) -> Self {
        Self { directory: directory.into(), trust }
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
        let cnc = Cnc::open(&self.directory.borrow())?;
        // The directory can change hands while a handle waits for a driver.
        self.trust.check(cnc.directory()).map_err(io::Error::other)?;
        if cnc.is_current() { Ok(cnc) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    fn open_cnc_file(&self) -> io::Result<std::fs::File> {
        std::fs::File::options().read(true).write(true).open(self.directory.borrow().join(aconn_shm::cnc::FILE_NAME))
    }

    fn open_log(&self, folder: Folder, id: RegistrationId) -> io::Result<LogBuffer> {
        LogBuffer::open(&self.directory.borrow(), folder, id)
    }

    fn is_current(&self, cnc: &Cnc) -> bool {
        cnc.is_current()
    }

    fn is_driver_running(&self, cnc: &Cnc) -> Option<bool> {
        cnc.is_mapped_by_driver()
    }

    fn has_driver_exited(&self, cnc: &Cnc) -> bool {
        aconn_base::os::has_ended(cnc.pid())
    }

    fn epoch_millis(&self) -> EpochMillis {
        EpochMillis::now()
    }

    fn random(&self) -> u64 {
        // Seeded afresh, since forked processes would otherwise draw the same numbers.
        RandomState::new().hash_one((std::process::id(), Instant::now()))
    }
}

pub fn directory_in_environment() -> Option<PathBuf> {
    std::env::var_os("AERON_DIR").filter(|directory| !directory.is_empty()).map(PathBuf::from)
}

/// Whose driver a client may use. Any user can make the directory that is another's default, and so get its messages.
#[derive(Clone, Copy)]
pub enum Trust {
    AnyOwner,
    ThisUserOrRoot,
}

impl Trust {
    /// `named` is the directory that the configuration gives.
    pub fn of(named: Option<&Path>) -> Self {
        if named.is_some() || directory_in_environment().is_some() { Self::AnyOwner } else { Self::ThisUserOrRoot }
    }

    /// A directory that is missing passes.
    pub fn check(self, directory: &Path) -> aconn_base::error::Result<()> {
        let mut owners = [directory.symlink_metadata(), directory.metadata()].into_iter().flatten().map(|it| it.uid());
        match (self, owners.find(|&owner| owner != 0 && owner != aconn_base::os::this_user())) {
            (Self::ThisUserOrRoot, Some(owner)) => Err(Status::DriverRefused.because(format!(
                "the default directory {} belongs to user {owner}, who could read and write every stream. To use that \
                 user's driver on purpose, name the directory in aeronDirectoryName or AERON_DIR",
                directory.display()
            ))),
            _ => Ok(()),
        }
    }
}
