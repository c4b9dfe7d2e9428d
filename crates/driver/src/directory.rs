//! The directory of an embedded driver.
//!
//! Aeron's driver deletes the directory that it is pointed at, and makes it anew with whatever access the umask leaves.
//! So it is pointed at one within ours, and its files are moved out of that once they are private.

use super::occupant::{LOG_FOLDERS, Occupant, STAGING, check_vacant, foreign_file};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::{Error, Result, Status};
use aconn_base::os::{self, Access, LifeLock};
use aconn_shm::cnc::{self, Cnc};
use aconn_shm::names::LOSS_REPORT_FILE;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

const PRIVATE_PREFIX: &str = "aconn-private-";
const PRIVATE_DRIVER: &str = "driver";

pub(super) struct Directory {
    pub path: PathBuf,
    pub access: Access,
    /// Held until the driver has started.
    filling: Option<DirectoryLock>,
    /// Held once the driver has started. It tells other processes that the driver is alive.
    life: Option<LifeLock>,
    private: Option<(tempfile::TempDir, File)>,
}

/// The lock on a directory that a process holds while it fills or removes it.
struct DirectoryLock(File);

impl DirectoryLock {
    /// None if another process holds the lock, or has removed the directory since it was opened.
    fn take(directory: File, path: &Path) -> io::Result<Option<Self>> {
        let filling = match directory.try_lock() {
            Ok(()) => Self(directory),
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        };
        let inode = filling.0.metadata()?.ino();
        Ok(path.metadata().is_ok_and(|now| now.ino() == inode).then_some(filling))
    }
}

impl Drop for DirectoryLock {
    fn drop(&mut self) {
        // Closing the file is not enough: a child that was forked meanwhile would keep the lock.
        _ = self.0.unlock();
    }
}

pub(super) fn refuse(path: &Path, cause: impl std::fmt::Display) -> Error {
    Status::DriverRefused.because(format!("cannot start the embedded driver in {}: {cause}", path.display()))
}

fn advice_for(error: &io::Error) -> &'static str {
    match error.raw_os_error() {
        Some(libc::ENOMEM) => "Give this process more address space (ulimit -v), and check aeronDirectoryName",
        Some(libc::EMFILE | libc::ENFILE) => {
            "Let this process open more files (ulimit -n), and check aeronDirectoryName"
        }
        Some(libc::ENOSPC | libc::EDQUOT) => "Free or enlarge the file system, or choose another aeronDirectoryName",
        _ => "Set aeronDirectoryName to a directory that this user owns, or can make",
    }
}

fn refuse_for(path: &Path, error: &io::Error) -> Error {
    refuse(path, format_args!("{error}. {}", advice_for(error)))
}

impl Directory {
    /// Gives an empty directory with this access: the one that is named, or else a new one.
    pub fn take(named: Option<&Path>, access: Access, timeout: Duration) -> Result<Self> {
        named.map_or_else(|| Self::private(access), |path| Self::named(path, access, timeout))
    }

    /// Makes a new directory in /dev/shm. A lock on it tells later processes that it is in use.
    fn private(access: Access) -> Result<Self> {
        let parent = Path::new("/dev/shm");
        let create = || -> io::Result<Self> {
            let mut builder = tempfile::Builder::new();
            let holder =
                builder.prefix(PRIVATE_PREFIX).permissions(fs::Permissions::from_mode(0o700)).tempdir_in(parent)?;
            let lock = File::open(holder.path())?;
            lock.lock()?;
            access.apply(&lock)?;
            reclaim_abandoned(parent);
            let path = holder.path().join(PRIVATE_DRIVER);
            fs::create_dir(&path)?;
            access.apply(&File::open(&path)?)?;
            Ok(Self { path, access, filling: None, life: None, private: Some((holder, lock)) })
        };
        create().map_err(|error| refuse_for(parent, &error))
    }

    /// Accepts a directory that is missing, empty, or left by a driver that is dead.
    fn named(spelt: &Path, access: Access, timeout: Duration) -> Result<Self> {
        let path = canonical(spelt);
        let failed = |error| refuse_for(&path, &error);
        let check = || {
            check_vacant(&path, timeout).map_err(|occupant| {
                let advice = match &occupant {
                    Occupant::File(_) => {
                        "Aeron would delete it, so choose an empty or new directory for aeronDirectoryName"
                    }
                    Occupant::Driver(_) => {
                        "To use it, turn launchEmbeddedDriver off; otherwise choose another aeronDirectoryName"
                    }
                    Occupant::Unknown(error) => advice_for(error),
                };
                refuse(&path, format_args!("{occupant}. {advice}"))
            })
        };
        let mut backoff = Backoff::sleeping_until(Deadline::after(timeout));
        let mut may_retry = true;
        let filling = loop {
            // A directory that is refused keeps even its mode.
            check()?;
            access.check_way_to(spelt).map_err(failed)?;
            match access.make_directory(&path).and_then(|directory| DirectoryLock::take(directory, &path)) {
                Ok(Some(filling)) => break filling,
                Ok(None) if backoff.pause() => {}
                // The directory's last driver may have removed it just then.
                Err(error) if error.kind() == ErrorKind::NotFound && std::mem::take(&mut may_retry) => {}
                Ok(None) => {
                    let advice = "Let that finish, or choose another aeronDirectoryName";
                    return Err(refuse(
                        &path,
                        format_args!("another process has locked it to start a driver. {advice}"),
                    ));
                }
                Err(error) => return Err(failed(error)),
            }
        };
        check()?;
        empty(&path).map_err(failed)?;
        Ok(Self { path, access, filling: Some(filling), life: None, private: None })
    }

    /// The directory for Aeron to make the driver's first files in.
    pub fn staging(&self) -> PathBuf {
        self.path.join(STAGING)
    }

    /// Gives the files in the staging directory their access, and moves them to where clients look.
    pub fn open_to_clients(&mut self) -> Result<Cnc> {
        let staging = self.staging();
        let mut open = || {
            self.life = Some(LifeLock::take(&staging.join(cnc::FILE_NAME))?);
            // A client that finds `cnc.dat` expects the rest.
            for name in LOG_FOLDERS.into_iter().chain([LOSS_REPORT_FILE, cnc::FILE_NAME]) {
                self.access.apply(&File::open(staging.join(name))?)?;
                fs::rename(staging.join(name), self.path.join(name))?;
            }
            fs::remove_dir(&staging)?;
            Cnc::open(&self.path)
        };
        let cnc = open().map_err(|error| refuse_for(&self.path, &error))?;
        self.filling = None;
        Ok(cnc)
    }

    /// Deletes the driver's files, unless another driver is taking their place. A private directory goes when this is
    /// dropped.
    pub fn remove_if(&mut self, is_still_ours: impl FnOnce() -> bool) {
        if self.private.is_some() {
            return;
        }
        let filling =
            self.filling.take().or_else(|| DirectoryLock::take(File::open(&self.path).ok()?, &self.path).ok()?);
        if filling.is_some() && is_still_ours() && matches!(foreign_file(&self.path), Ok(None)) {
            _ = empty(&self.path).and_then(|()| fs::remove_dir(&self.path));
        }
    }
}

/// Deletes the files of a driver that has ended.
fn empty(directory: &Path) -> io::Result<()> {
    let files = [cnc::FILE_NAME, LOSS_REPORT_FILE].map(|name| fs::remove_file(directory.join(name)));
    let folders = LOG_FOLDERS.into_iter().chain([STAGING]).map(|name| fs::remove_dir_all(directory.join(name)));
    files
        .into_iter()
        .chain(folders)
        .filter_map(io::Result::err)
        .find(|error| error.kind() != ErrorKind::NotFound)
        .map_or(Ok(()), Err)
}

/// Deletes this user's private directories whose process has died.
fn reclaim_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(PRIVATE_PREFIX)
            && entry.metadata().is_ok_and(|facts| facts.is_dir() && facts.uid() == os::this_user());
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

/// One spelling for each directory, whether or not it exists yet.
pub fn canonical(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolve = |base: &Path| Some(base.canonicalize().ok()?.join(path.strip_prefix(base).ok()?));
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.clone()).components().collect()
}
