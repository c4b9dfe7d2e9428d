//! `archive-mark.dat`, in which an Archive shows that it is alive, and keeps its errors.

use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::ids::{ArchiveId, EpochMillis, ProcessId};
use aconn_base::os::{free_bytes, has_mapped};
use aconn_protocol::sbe::Header;
use aconn_protocol::sbe::archive_mark::{SCHEMA_ID, mark_file_header};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// Aeron's own timeout. Only an Archive or a driver that this tool did not start is waited on for so long.
pub const LIVENESS: Duration = Duration::from_secs(10);

// The fields of `MarkFileHeader`, which since Aeron 1.47 follow an SBE header.
const VERSION: u64 = mark_file_header::VERSION as u64;
const ACTIVITY_TIME: u64 = mark_file_header::ACTIVITY_TIMESTAMP as u64;
const PID: u64 = mark_file_header::PID as u64;
const ARCHIVE_ID: u64 = mark_file_header::ARCHIVE_ID as u64;

/// The control channel, the local one and the events channel come before the driver's directory, each after its length.
const CHANNELS_BEFORE_DIRECTORY: usize = 3;

const ERRORS: u64 = 8 << 10;
const ERRORS_LENGTH: u64 = 1 << 20;

pub struct MarkFile {
    path: PathBuf,
    file: File,
    header_length: u64,
    pub pid: ProcessId,
    pub archive_id: ArchiveId,
    /// When its Archive had last shown that it was alive, as of when the file was opened.
    pub last_activity: EpochMillis,
}

impl MarkFile {
    /// Where the last Archive on these recordings kept its mark file, if that was elsewhere.
    pub fn linked_directory(recordings: &Path) -> Option<PathBuf> {
        let link = fs::read(recordings.join("archive-mark.lnk")).ok()?;
        Some(OsStr::from_bytes(link.trim_ascii()).into())
    }

    pub fn open(directory: &Path) -> io::Result<Option<Self>> {
        let path = directory.join("archive-mark.dat");
        let file = match File::options().read(true).write(true).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        let mut mark = Self {
            path,
            file,
            header_length: 0,
            pid: ProcessId(0),
            archive_id: ArchiveId(0),
            last_activity: EpochMillis(0),
        };
        let header = Header::decode(&mark.field(0)?.to_le_bytes());
        if header.is_some_and(|it| (it.template_id, it.schema_id) == (mark_file_header::TEMPLATE_ID, SCHEMA_ID)) {
            mark.header_length = Header::LENGTH as u64;
        }
        mark.pid = ProcessId(mark.field(PID)?);
        mark.archive_id = ArchiveId(mark.field(ARCHIVE_ID)?);
        mark.last_activity = EpochMillis(mark.field(ACTIVITY_TIME)?);
        Ok(Some(mark))
    }

    /// The 64-bit field at `offset` of the header, or 0 if the file is too short for it.
    fn field(&self, offset: u64) -> io::Result<i64> {
        let mut bytes = [0; 8];
        self.file.read_at(&mut bytes, self.header_length + offset).map(|_| i64::from_le_bytes(bytes))
    }

    /// The directory of its Archive's driver. Aeron writes a question mark for each character that is not ASCII.
    pub fn driver_directory(&self) -> io::Result<PathBuf> {
        let mut offset = mark_file_header::BLOCK_LENGTH as u64;
        let length_at = |offset| self.field(offset).map(|field| u64::from(field as u32).min(ERRORS));
        for _ in 0..CHANNELS_BEFORE_DIRECTORY {
            offset += size_of::<u32>() as u64 + length_at(offset)?;
        }
        let mut name = vec![0; length_at(offset)? as usize];
        self.file.read_exact_at(&mut name, self.header_length + offset + size_of::<u32>() as u64)?;
        Ok(OsStr::from_bytes(&name).into())
    }

    /// Whether the process that the file names has it mapped. It is false for a live Archive of another user or
    /// container too.
    pub fn is_seen_running(&self) -> io::Result<bool> {
        Ok(has_mapped(self.pid, self.file.metadata()?.ino()) == Some(true))
    }

    pub fn is_live(&self) -> io::Result<bool> {
        if self.is_seen_running()? {
            return Ok(true);
        }
        let age_millis = EpochMillis::now().0.saturating_sub(self.last_activity.0).max(0);
        let rest = LIVENESS.saturating_sub(Duration::from_millis(age_millis as u64));
        let mut backoff = Backoff::sleeping_until(Deadline::after(rest));
        while self.field(ACTIVITY_TIME)? == self.last_activity.0 && backoff.pause() {}
        Ok(self.field(ACTIVITY_TIME)? > self.last_activity.0)
    }

    /// Leaves a dead Archive's file so that Aeron starts on it at once.
    pub fn release(&self) -> io::Result<()> {
        // The Archive was killed before its first start was over, and Aeron refuses such a file for ever.
        if self.field(VERSION)? as i32 == 0 {
            return fs::remove_file(&self.path).or_else(|error| if self.path.exists() { Err(error) } else { Ok(()) });
        }
        // Aeron does not start unless it can copy the errors to a new file.
        let can_make_file = self.path.parent().is_some_and(|directory| tempfile::tempfile_in(directory).is_ok());
        if !can_make_file || free_bytes(&self.path).is_some_and(|free| free < ERRORS_LENGTH) {
            _ = self.file.write_all_at(&[0; 4], ERRORS);
        }
        // An Archive that shuts down leaves an activity time of -1.
        self.file.write_all_at(&(-1i64).to_le_bytes(), self.header_length + ACTIVITY_TIME)
    }
}
