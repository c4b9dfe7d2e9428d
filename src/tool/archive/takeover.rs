//! Takes an Archive's directories over from one that has died, and from no other.
//!
//! Aeron takes a killed Archive, and its driver, for live ones for ten seconds.

use crate::aeron::{Occupant, check_vacant};
use crate::deadline::{Backoff, Deadline};
use crate::os::has_mapped;
use crate::shm::Cnc;
use crate::tool::failure::{Exit, Failure, Result};
use std::fmt::Display;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::time::Duration;

/// Holds the process id of the last Archive that this tool started there.
const PID_FILE: &str = "aconn.pid";
/// How long a process that has been killed may take to let go of its files.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
/// Aeron's own timeout. Only an Archive or a driver that this tool did not start is waited on for so long.
const LIVENESS: Duration = Duration::from_secs(10);

/// An Archive marks its file once a second, so its client beat for at most about this long after the last mark.
const MARK_PERIOD_MILLIS: i64 = 1500;

/// `archive-mark.dat`: the fields of `MarkFileHeader`, which since Aeron 1.47 follow an SBE header.
struct Mark {
    file: File,
    header_length: u64,
}

impl Mark {
    const ACTIVITY_TIME: u64 = 8;
    const PID: u64 = 24;
    const ARCHIVE_ID: u64 = 56;
    const TEMPLATE_AND_SCHEMA: [u8; 4] = [200, 0, 100, 0];

    fn open(directory: &Path) -> io::Result<Option<Self>> {
        let file = match File::options().read(true).write(true).open(directory.join("archive-mark.dat")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let mut header = [0; 128];
        let is_whole = file.read_exact_at(&mut header, 0).is_ok();
        Ok(is_whole
            .then_some(Self { file, header_length: if header[2..6] == Self::TEMPLATE_AND_SCHEMA { 8 } else { 0 } }))
    }

    fn field(&self, offset: u64) -> io::Result<i64> {
        let mut bytes = [0; 8];
        self.file.read_exact_at(&mut bytes, self.header_length + offset).map(|()| i64::from_le_bytes(bytes))
    }

    fn is_live(&self) -> io::Result<bool> {
        let first = self.field(Self::ACTIVITY_TIME)?;
        let age = Duration::from_millis(jiff::Timestamp::now().as_millisecond().saturating_sub(first).max(0) as u64);
        if has_mapped(self.field(Self::PID)?, self.file.metadata()?.ino()) == Some(true) {
            return Ok(true);
        }
        let mut backoff = Backoff::sleeping_until(Deadline::after(LIVENESS.saturating_sub(age)));
        while self.field(Self::ACTIVITY_TIME)? == first && backoff.pause() {}
        Ok(self.field(Self::ACTIVITY_TIME)? > first)
    }

    /// As an Archive leaves it when it shuts down.
    fn close(&self) -> io::Result<()> {
        self.file.write_all_at(&(-1i64).to_le_bytes(), self.header_length + Self::ACTIVITY_TIME)
    }
}

fn refuse(directory: &Path, cause: impl Display) -> Failure {
    Exit::Unreachable.because(format_args!("cannot start an Archive in {}: {cause}", directory.display()))
}

/// Gives the lock on `recordings`. With `is_attached`, the driver is another process's.
pub fn take(recordings: &Path, driver: &Path, is_attached: bool) -> Result<File> {
    let failed = |error: io::Error| refuse(recordings, error);
    let in_use = || refuse(recordings, "another is running there. Stop it, or choose another --archive-dir");
    let lock = fs::create_dir_all(recordings).and_then(|()| File::open(recordings)).map_err(failed)?;
    let mut backoff = Backoff::sleeping_until(Deadline::after(EXIT_PATIENCE));
    while let Err(error) = lock.try_lock() {
        match error {
            fs::TryLockError::Error(error) => return Err(failed(error)),
            fs::TryLockError::WouldBlock if !backoff.pause() => return Err(in_use()),
            fs::TryLockError::WouldBlock => {}
        }
    }
    // It no longer holds the lock, so it is dead.
    let dead_pid = fs::read_to_string(recordings.join(PID_FILE)).ok().and_then(|text| text.trim().parse::<i64>().ok());
    let mark = Mark::open(recordings).map_err(failed)?;
    if let Some(mark) = &mark
        && dead_pid != Some(mark.field(Mark::PID).map_err(failed)?)
        && mark.is_live().map_err(failed)?
    {
        return Err(in_use());
    }
    if !is_attached {
        vacate_driver(driver, dead_pid)?;
    }
    if let Some(mark) = &mark {
        let [archive_id, last_active] =
            [Mark::ARCHIVE_ID, Mark::ACTIVITY_TIME].map(|offset| mark.field(offset).unwrap_or(-1));
        mark.close().map_err(failed)?;
        // Aeron refuses a second Archive of one id on a driver.
        let cnc =
            Cnc::open(driver).ok().filter(|cnc| is_attached && cnc.heartbeat_age().is_some_and(|age| age < LIVENESS));
        let mut backoff = Backoff::sleeping_until(Deadline::after(LIVENESS));
        while cnc.as_ref().is_some_and(|cnc| cnc.expire_archive(archive_id, last_active + MARK_PERIOD_MILLIS))
            && backoff.pause()
        {}
    }
    fs::write(recordings.join(PID_FILE), format!("{}\n", std::process::id())).map_err(failed)?;
    Ok(lock)
}

fn vacate_driver(directory: &Path, dead_pid: Option<i64>) -> Result<()> {
    let has_died_with_it = |cnc: Cnc| Some(cnc.pid()) == dead_pid && cnc.is_mapped_by_driver() != Some(true);
    // In another container a live driver can have the same process id, so its heartbeat is watched all the same.
    let silence = if Cnc::open(directory).is_ok_and(has_died_with_it) { Duration::ZERO } else { LIVENESS };
    check_vacant(directory, silence).map_err(|occupant| {
        let advice = match occupant {
            Occupant::Driver(_) => "To use it, add --attach",
            _ => "Choose an empty or new --aeron-directory-name",
        };
        Exit::Unreachable
            .because(format_args!("cannot start a driver in {}: {occupant}. {advice}", directory.display()))
    })
}
