//! Whether a directory is free for a new driver. Only proof that its last one is dead lets its files be removed.

use aconn_base::deadline::Deadline;
use aconn_base::ids::{EpochMillis, ProcessId};
use aconn_base::os::{self, LifeLock};
use aconn_shm::cnc::{self, Cnc};
use aconn_shm::names::{IMAGES_DIRECTORY, LOSS_REPORT_FILE, PUBLICATIONS_DIRECTORY};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(super) const LOG_FOLDERS: [&str; 2] = [PUBLICATIONS_DIRECTORY, IMAGES_DIRECTORY];
/// The directory in which an embedded driver makes its files, before they are moved to where clients look.
pub(super) const STAGING: &str = "starting";

/// How long a driver in another container has to show a heartbeat. It ticks once a second.
const MIN_SILENCE: Duration = Duration::from_secs(3);
const MAX_SILENCE: Duration = Duration::from_secs(10);
/// How long a driver that was killed may take to let go of its lock and its memory.
const MAX_DYING: Duration = Duration::from_secs(1);

/// Why a directory is not to be given to a new driver, which would empty it.
#[derive(Debug, thiserror::Error)]
pub enum Occupant {
    #[error("it holds {0:?}, which is not a driver's file")]
    File(PathBuf),
    #[error("a live driver, process {0}, is using it")]
    Driver(ProcessId),
    #[error("cannot tell whether a driver is using it: {0}")]
    Unknown(#[from] io::Error),
}

/// Fails unless a new driver may have `path`. A driver that holds no lock and cannot be seen counts as dead once it has
/// been silent for `timeout`.
pub fn check_vacant(path: &Path, timeout: Duration) -> Result<(), Occupant> {
    let outcome = match foreign_file(path) {
        Ok(None) => await_death(path, timeout),
        Ok(Some(file)) => Err(Occupant::File(file)),
        Err(error) => Err(error.into()),
    };
    match outcome {
        Err(Occupant::Unknown(error)) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// The first file in `directory` that no driver, nor its Archive, would have made.
pub(super) fn foreign_file(directory: &Path) -> io::Result<Option<PathBuf>> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let found = match entry.file_name().to_str() {
            Some(cnc::FILE_NAME | LOSS_REPORT_FILE) if entry.file_type()?.is_file() => continue,
            Some(STAGING) if entry.file_type()?.is_dir() => foreign_file(&entry.path()),
            Some(name) if LOG_FOLDERS.contains(&name) && entry.file_type()?.is_dir() => foreign_log(&entry.path()),
            Some(name) if is_file_of_archive(name) && entry.file_type()?.is_file() => continue,
            _ => return Ok(Some(entry.path())),
        };
        match found {
            Ok(None) => {}
            // A driver that is starting or stopping has just moved this entry.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            found => return found,
        }
    }
    Ok(None)
}

/// Whether an Archive made this file, as it does beside its driver's if `aeron.archive.mark.file.dir` says so. The
/// embedded driver leaves such files alone.
fn is_file_of_archive(name: &str) -> bool {
    name == "archive-mark.dat" || (name.starts_with("archive-") && name.ends_with("-error.log"))
}

fn foreign_log(folder: &Path) -> io::Result<Option<PathBuf>> {
    for log in fs::read_dir(folder)? {
        let log = log?;
        if !log.file_type()?.is_file() || log.path().extension().is_none_or(|end| end != "logbuffer") {
            return Ok(Some(log.path()));
        }
    }
    Ok(None)
}

#[derive(Clone, Copy, PartialEq)]
enum Heartbeat {
    /// `cnc.dat` is being written, is damaged, or is of a version that we do not know.
    Unreadable,
    At(EpochMillis),
    ShutDown,
}

fn await_death(path: &Path, timeout: Duration) -> Result<(), Occupant> {
    let (silence, dying) = (timeout.clamp(MIN_SILENCE, MAX_SILENCE), Deadline::after(timeout.min(MAX_DYING)));
    // The deadline covers a heartbeat from before the clock was set back.
    let (deadline, mut first_heartbeat) = (Deadline::after(silence), None);
    loop {
        let file = File::open(path.join(cnc::FILE_NAME))?;
        let mut pid = [0; 8];
        file.read_at(&mut pid, cnc::PID as u64)?;
        let pid = ProcessId(i64::from_le_bytes(pid));
        let (heartbeat, is_overdue) = match Cnc::open(path) {
            Ok(cnc) => (
                cnc.heartbeat().map_or(Heartbeat::ShutDown, Heartbeat::At),
                cnc.heartbeat_age().is_none_or(|age| age > silence),
            ),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                (Heartbeat::Unreadable, file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > MIN_SILENCE))
            }
            Err(error) => return Err(error.into()),
        };
        let (is_locked, has_changed) =
            (LifeLock::is_held(&file)?, *first_heartbeat.get_or_insert(heartbeat) != heartbeat);
        let is_held = is_locked || (heartbeat != Heartbeat::ShutDown && may_be_running(pid, &file)?);
        match heartbeat {
            Heartbeat::ShutDown if !is_locked => return Ok(()),
            // The driver has shut down, and is about to remove its files.
            Heartbeat::ShutDown if !deadline.has_passed() => {}
            _ if has_changed || (is_held && dying.has_passed()) => return Err(Occupant::Driver(pid)),
            _ if is_held => {}
            _ if is_overdue || deadline.has_passed() => return Ok(()),
            _ => {}
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process that `cnc` names is, or may well be, the one that made it.
fn may_be_running(pid: ProcessId, cnc: &File) -> io::Result<bool> {
    // This process maps the file just to look at it, and a restarted container reuses its process ids.
    if os::is_this_process(pid) {
        return Ok(false);
    }
    let facts = cnc.metadata()?;
    match os::try_has_mapped(pid, facts.ino()) {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(os::user_of(pid) == Some(facts.uid())),
        result => result,
    }
}
