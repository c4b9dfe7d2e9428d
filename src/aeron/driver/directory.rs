//! The directory of an embedded driver. Aeron's driver wipes whatever it is pointed at, so it is vetted here first.

use crate::error::{Error, Result, Status};
use crate::shm::cnc::{self, Cnc};
use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};

const PRIVATE_PREFIX: &str = "aconn-private-";
const PRIVATE_DRIVER: &str = "driver";
/// How long a driver in another container has to show a heartbeat. It ticks once a second.
const MIN_SILENCE: Duration = Duration::from_secs(3);

pub(super) struct Directory {
    pub path: PathBuf,
    private: Option<(tempfile::TempDir, File)>,
}

fn refuse(path: &Path, cause: impl std::fmt::Display) -> Error {
    Status::DriverRefused.because(format!("cannot start the embedded driver in {}: {cause}", path.display()))
}

impl Directory {
    /// A new directory that only this user can enter. Its lock tells later processes that it is in use.
    pub fn private() -> Result<Self> {
        let parent = Path::new("/dev/shm");
        let create = || -> io::Result<Self> {
            let mut builder = tempfile::Builder::new();
            let holder =
                builder.prefix(PRIVATE_PREFIX).permissions(fs::Permissions::from_mode(0o700)).tempdir_in(parent)?;
            let lock = File::open(holder.path())?;
            lock.lock()?;
            reclaim_abandoned(parent, lock.metadata()?.uid());
            Ok(Self { path: holder.path().join(PRIVATE_DRIVER), private: Some((holder, lock)) })
        };
        create().map_err(|error| refuse(parent, format_args!("{error}. Name a directory with aeronDirectoryName")))
    }

    /// Accepts a directory that is missing, empty, or left by a driver that is dead.
    pub fn named(path: &Path, timeout: Duration) -> Result<Self> {
        check_vacant(path, timeout).map_err(|occupant| {
            let advice = match occupant {
                Occupant::File(_) => {
                    ". Aeron would delete it, so choose an empty or new directory for aeronDirectoryName"
                }
                Occupant::Driver(_) => {
                    ". To use it, turn launchEmbeddedDriver off; otherwise choose another aeronDirectoryName"
                }
                Occupant::Unknown(_) => "",
            };
            refuse(path, format_args!("{occupant}{advice}"))
        })?;
        path.parent().map_or(Ok(()), fs::create_dir_all).map_err(|error| refuse(path, error))?;
        Ok(Self { path: path.to_owned(), private: None })
    }

    /// Deletes the driver's files. A private directory goes when this is dropped.
    pub fn remove(&self) {
        if self.private.is_none() && matches!(foreign_file(&self.path), Ok(None)) {
            _ = fs::remove_dir_all(&self.path);
        }
    }
}

/// Why a directory is not to be given to a new driver, which would empty it.
#[derive(Debug, thiserror::Error)]
pub enum Occupant {
    #[error("it holds {0:?}, which is not a driver's file")]
    File(PathBuf),
    #[error("a live driver, process {0}, is using it")]
    Driver(i64),
    #[error(transparent)]
    Unknown(io::Error),
}

/// A driver that cannot be seen counts as dead once it has been silent for `timeout`.
pub fn check_vacant(path: &Path, timeout: Duration) -> Result<(), Occupant> {
    match foreign_file(path) {
        Ok(None) => await_death(path, timeout),
        Ok(Some(file)) => Err(Occupant::File(file)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(Occupant::Unknown(error)),
    }
}

/// Holds off other processes that would vet and take `path` at the same moment.
pub(super) fn lock_parent(path: &Path, timeout: Duration) -> Option<File> {
    let parent = File::open(path.ancestors().skip(1).find(|parent| parent.exists())?).ok()?;
    let mut backoff = crate::deadline::Backoff::sleeping_until(crate::deadline::Deadline::after(timeout));
    while matches!(parent.try_lock(), Err(fs::TryLockError::WouldBlock)) && backoff.pause() {}
    Some(parent)
}

/// The first file in `directory` that no driver would have made.
fn foreign_file(directory: &Path) -> io::Result<Option<PathBuf>> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        match entry.file_name().to_str() {
            Some(cnc::FILE_NAME | "loss-report.dat") if entry.file_type()?.is_file() => {}
            Some("publications" | "images") if entry.file_type()?.is_dir() => {
                for log in fs::read_dir(entry.path())? {
                    let log = log?;
                    if !log.file_type()?.is_file() || log.path().extension().is_none_or(|end| end != "logbuffer") {
                        return Ok(Some(log.path()));
                    }
                }
            }
            _ => return Ok(Some(entry.path())),
        }
    }
    Ok(None)
}

fn await_death(path: &Path, timeout: Duration) -> Result<(), Occupant> {
    let cnc = match Cnc::open(path) {
        Ok(cnc) => cnc,
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(Occupant::Unknown(error)),
        Err(_) => return Ok(()),
    };
    let (first_beat, is_mapped) = (cnc.heartbeat(), cnc.is_mapped_by_driver() == Some(true));
    // This process maps the file just to look at it, and a restarted container reuses its process id.
    let is_running = is_mapped && first_beat.is_some() && cnc.pid() != i64::from(std::process::id());
    let silence = timeout.clamp(MIN_SILENCE, Duration::from_secs(10));
    // The deadline covers a heartbeat from before the clock was set back.
    let deadline = crate::deadline::Deadline::after(silence);
    loop {
        if is_running || (cnc.heartbeat().is_some() && cnc.heartbeat() != first_beat) {
            return Err(Occupant::Driver(cnc.pid()));
        }
        if cnc.heartbeat_age().is_none_or(|age| age > silence) || deadline.has_passed() {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(10));
    }
}

/// Deletes this user's private directories whose process has died.
fn reclaim_abandoned(parent: &Path, user: u32) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(PRIVATE_PREFIX)
            && entry.metadata().is_ok_and(|facts| facts.is_dir() && facts.uid() == user);
        // A directory that is so new that it is not yet locked has no driver in it.
        let driver = entry.path().join(PRIVATE_DRIVER);
        if is_ours
            && matches!(foreign_file(&driver), Ok(None))
            && File::open(entry.path()).is_ok_and(|holder| holder.try_lock().is_ok())
        {
            _ = fs::remove_dir_all(driver).and_then(|()| fs::remove_dir(entry.path()));
        }
    }
}
