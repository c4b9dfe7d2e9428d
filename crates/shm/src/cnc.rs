//! A media driver's `cnc.dat`: a header, then its commands, responses, counters and errors.

use super::headers::{broadcast_descriptor, length, rb_descriptor};
use super::local_driver::LocalDriver;
use super::mapping::Mapping;
use super::names;
use aconn_base::ids::{EpochMillis, ProcessId};
use rusteron_client::bindings::aeron_cnc_metadata_t;
use std::io;
use std::mem::offset_of;
use std::ops::Range;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicI64};
use std::sync::{OnceLock, Weak};
use std::time::{Duration, SystemTime};

pub const FILE_NAME: &str = names::CNC_FILE;
pub(super) const HEADER_LENGTH: usize = length::CNC_VERSION_AND_META_DATA_LENGTH;

// Offsets in the header.
pub(super) const VERSION: usize = offset_of!(aeron_cnc_metadata_t, cnc_version);
/// The length of each of the five sections, in their order.
pub(super) const SECTION_LENGTHS: [usize; 5] = [
    offset_of!(aeron_cnc_metadata_t, to_driver_buffer_length),
    offset_of!(aeron_cnc_metadata_t, to_clients_buffer_length),
    offset_of!(aeron_cnc_metadata_t, counter_metadata_buffer_length),
    offset_of!(aeron_cnc_metadata_t, counter_values_buffer_length),
    offset_of!(aeron_cnc_metadata_t, error_log_buffer_length),
];
pub(super) const CLIENT_LIVENESS: usize = offset_of!(aeron_cnc_metadata_t, client_liveness_timeout);
pub(super) const START_TIME: usize = offset_of!(aeron_cnc_metadata_t, start_timestamp);
pub const PID: usize = offset_of!(aeron_cnc_metadata_t, pid);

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
    /// Made once the driver has a doorbell. None if that is beyond this process's reach.
    pub(super) ringer: OnceLock<Option<Ringer>>,
}

pub(super) struct Ringer {
    /// Connected to the doorbell's socket. It does not block.
    pub socket: UnixDatagram,
    /// It is weak, since the driver has a `Cnc` too.
    pub local_driver: Option<Weak<dyn LocalDriver>>,
}

pub(super) fn unready() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "cnc.dat is incomplete, or of an unknown version")
}

impl Cnc {
    pub(super) fn over(mapping: Mapping, directory: &Path) -> io::Result<Self> {
        let field = |offset| mapping.at::<AtomicI32>(offset).load(Acquire) as u32 as usize;
        if mapping.len() < HEADER_LENGTH || !(1..1 << 16).contains(&field(VERSION)) {
            return Err(unready());
        }
        let mut end = HEADER_LENGTH;
        let [mut commands, mut responses, counter_descriptions, counter_values, errors] =
            SECTION_LENGTHS.map(|offset| {
                let start = end;
                end += field(offset);
                start..end
            });
        commands.end = commands.end.saturating_sub(rb_descriptor::SIZE);
        responses.end = responses.end.saturating_sub(broadcast_descriptor::SIZE);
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
            ringer: OnceLock::new(),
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
