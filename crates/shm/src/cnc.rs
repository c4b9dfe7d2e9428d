//! A media driver's `cnc.dat`: a header, then its commands, responses, counters and errors.

use super::counters::{DESCRIPTION_LENGTH, VALUE_LENGTH};
use super::mapping::Mapping;
use aconn_base::ids::{EpochMillis, ProcessId};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicI64};
use std::time::{Duration, SystemTime};

pub const FILE_NAME: &str = "cnc.dat";
pub const HEADER_LENGTH: usize = 128;

// Offsets in the header.
pub const VERSION: usize = 0;
/// The length of each of the five sections, in their order.
pub const SECTION_LENGTHS: usize = 4;
pub const CLIENT_LIVENESS: usize = 24;
pub const START_TIME: usize = 32;
pub const PID: usize = 40;

pub struct Cnc {
    pub(super) mapping: Mapping,
    directory: PathBuf,
    /// Without their trailers, which follow them.
    pub(super) commands: Range<usize>,
    pub(super) responses: Range<usize>,
    pub(super) counter_descriptions: Range<usize>,
    pub(super) counter_values: Range<usize>,
    pub(super) errors: Range<usize>,
    /// What this process's writers wake descriptors with, once one has had to.
    pub(super) waking_socket: OnceLock<Option<UnixDatagram>>,
}

fn unready() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "cnc.dat is incomplete, or of an unknown version")
}

impl Cnc {
    /// Fails unless a driver has finished writing the file. That driver may have died since.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(directory.join(FILE_NAME))?;
        // A driver that starts on a full file system leaves holes in the file, and to touch one there is a SIGBUS.
        let mut version = [0; 4];
        file.read_at(&mut version, VERSION as u64)?;
        if version == [0; 4] {
            return Err(unready());
        }
        let (cnc, facts) = (Self::over(Mapping::of(&file)?, directory)?, file.metadata()?);
        if facts.blocks() * 512 < facts.len() {
            cnc.prefault_what_is_in_use().map_err(|error| match error.raw_os_error() {
                Some(libc::EFAULT) => io::Error::from_raw_os_error(libc::ENOSPC),
                _ => error,
            })?;
        }
        Ok(cnc)
    }

    /// The commands, the responses, and the counters up to the first that is unused. Most of the file lies beyond that.
    fn prefault_what_is_in_use(&self) -> io::Result<()> {
        self.mapping.prefault(0..self.counter_descriptions.start, false)?;
        let mut counters = self.counters();
        for id in 0..self.counter_capacity() {
            for (section, length) in
                [(&self.counter_descriptions, DESCRIPTION_LENGTH), (&self.counter_values, VALUE_LENGTH)]
            {
                let start = section.start + id * length;
                self.mapping.prefault(start..start + length, false)?;
            }
            if counters.next().is_none() {
                break;
            }
        }
        Ok(())
    }

    pub fn over(mapping: Mapping, directory: &Path) -> io::Result<Self> {
        let field = |offset| mapping.at::<AtomicI32>(offset).load(Acquire) as u32 as usize;
        if mapping.len() < HEADER_LENGTH || !(1..1 << 16).contains(&field(VERSION)) {
            return Err(unready());
        }
        let mut end = HEADER_LENGTH;
        let [mut commands, mut responses, counter_descriptions, counter_values, errors] =
            [0, 1, 2, 3, 4].map(|index| {
                let start = end;
                end += field(SECTION_LENGTHS + 4 * index);
                start..end
            });
        commands.end = commands.end.saturating_sub(super::commands::TRAILER_LENGTH);
        responses.end = responses.end.saturating_sub(super::responses::TRAILER_LENGTH);
        let is_ring = |section: &Range<usize>| section.len().is_power_of_two() && section.len() >= 8;
        let is_aligned = (counter_values.start | errors.start).is_multiple_of(8);
        if end > mapping.len() || !is_ring(&commands) || !is_ring(&responses) || !is_aligned {
            return Err(unready());
        }
        let (directory, waking_socket) = (directory.to_owned(), OnceLock::new());
        Ok(Self {
            mapping,
            directory,
            commands,
            responses,
            counter_descriptions,
            counter_values,
            errors,
            waking_socket,
        })
    }

    pub fn is_missing(directory: &Path) -> bool {
        matches!(directory.join(FILE_NAME).try_exists(), Ok(false))
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    fn header_field(&self, offset: usize) -> i64 {
        self.mapping.at::<AtomicI64>(offset).load(Relaxed)
    }

    /// The driver's process id, in the driver's own namespace.
    pub fn pid(&self) -> ProcessId {
        ProcessId(self.header_field(PID))
    }

    /// Differs from one run of a driver to the next.
    pub fn identity(&self) -> (ProcessId, EpochMillis) {
        (self.pid(), EpochMillis(self.header_field(START_TIME)))
    }

    /// How long a client may be silent before the driver drops it.
    pub fn client_liveness(&self) -> Duration {
        Duration::from_nanos(self.header_field(CLIENT_LIVENESS) as u64)
    }

    pub fn heartbeat_age(&self) -> Option<Duration> {
        let beat = SystemTime::UNIX_EPOCH + Duration::from_millis(self.heartbeat()?.0 as u64);
        Some(beat.elapsed().unwrap_or_default())
    }

    /// Whether the process that the file names has it mapped. None if we may not look, or cannot.
    /// A driver in another container gives false, so false alone proves nothing.
    pub fn is_mapped_by_driver(&self) -> Option<bool> {
        aconn_base::os::has_mapped(self.pid(), self.mapping.inode())
    }

    /// False once the directory has been deleted, or taken over by another driver.
    pub fn is_current(&self) -> bool {
        self.mapping.is_at(&self.directory.join(FILE_NAME))
    }
}
