//! A media driver's `cnc.dat`: its heartbeat and its counters.

use super::mapping::{Mapping, Word};
use super::{driver_sys, sys};
use std::mem::offset_of;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicI64};
use std::time::{Duration, SystemTime};
use std::{fs, io};

type Header = sys::aeron_cnc_metadata_stct;
type Description = sys::aeron_counter_metadata_descriptor_stct;
type Value = sys::aeron_counter_value_descriptor_stct;
type CommandRing = driver_sys::aeron_rb_descriptor_stct;
type ResponseBuffer = driver_sys::aeron_broadcast_descriptor_stct;

pub(super) const FILE_NAME: &str = "cnc.dat";
const HEADER_LENGTH: usize = 128;
const KEY_LENGTH: usize = offset_of!(Description, label_length) - offset_of!(Description, key);
const MAX_LABEL_LENGTH: usize = size_of::<Description>() - offset_of!(Description, label);
const UNUSED: i32 = 0;
const ALLOCATED: i32 = 1;

const _: () = assert!(size_of::<Description>() == 512 && size_of::<Value>() == 128 && size_of::<CommandRing>() == 768);
const _: () = assert!(size_of::<ResponseBuffer>() == 128);

/// Aeron's counter types.
pub mod counter_type {
    pub const SENDER_POSITION: i32 = 2;
    pub const RECEIVER_HIGH_WATER_MARK: i32 = 3;
    pub const SUBSCRIBER_POSITION: i32 = 4;
    /// Each Archive has one, whose key is its id.
    pub const ARCHIVE_SESSIONS: i32 = 102;
}

pub struct Cnc {
    mapping: Mapping,
    directory: PathBuf,
    command_ring: usize,
    descriptions: usize,
    values: usize,
    capacity: usize,
}

impl Cnc {
    /// Fails unless a driver has finished writing the file. That driver may have died since.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let mapping = Mapping::open(&directory.join(FILE_NAME))?;
        let unready = || io::Error::new(io::ErrorKind::InvalidData, "cnc.dat is incomplete, or of an unknown version");
        let field = |offset| mapping.at::<AtomicI32>(offset).load(Acquire) as u32 as usize;
        if mapping.len() < HEADER_LENGTH || !(1..1 << 16).contains(&field(offset_of!(Header, cnc_version))) {
            return Err(unready());
        }
        let responses = HEADER_LENGTH + field(offset_of!(Header, to_driver_buffer_length));
        let descriptions = responses + field(offset_of!(Header, to_clients_buffer_length));
        let values = descriptions + field(offset_of!(Header, counter_metadata_buffer_length));
        let end = values + field(offset_of!(Header, counter_values_buffer_length));
        let command_ring = responses.checked_sub(size_of::<CommandRing>()).ok_or_else(unready)?;
        if end > mapping.len() || !(command_ring | descriptions | values).is_multiple_of(8) {
            return Err(unready());
        }
        let capacity = ((values - descriptions) / size_of::<Description>()).min((end - values) / size_of::<Value>());
        Ok(Self { mapping, directory: directory.to_owned(), command_ring, descriptions, values, capacity })
    }

    pub fn is_missing(directory: &Path) -> bool {
        matches!(directory.join(FILE_NAME).try_exists(), Ok(false))
    }

    /// Holds `capacity` allocated counters, all zero.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn anonymous(capacity: usize) -> Self {
        let values = capacity * size_of::<Description>();
        let mapping = Mapping::anonymous(values + capacity * size_of::<Value>());
        (0..capacity).for_each(|id| mapping.at::<AtomicI32>(id * size_of::<Description>()).store(ALLOCATED, Relaxed));
        Self { mapping, directory: PathBuf::new(), command_ring: 0, descriptions: 0, values, capacity }
    }

    pub(super) fn mapping(&self) -> &Mapping {
        &self.mapping
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The driver's process id, in the driver's own namespace.
    pub fn pid(&self) -> i64 {
        self.mapping.at::<AtomicI64>(offset_of!(Header, pid)).load(Relaxed)
    }

    /// Differs from one run of a driver to the next.
    pub fn identity(&self) -> (i64, i64) {
        (self.pid(), self.mapping.at::<AtomicI64>(offset_of!(Header, start_timestamp)).load(Relaxed))
    }

    fn ring_field(&self, offset: usize) -> i64 {
        self.mapping.at::<AtomicI64>(self.command_ring + offset).load(Acquire)
    }

    /// In milliseconds since the epoch. None once the driver has shut down.
    pub fn heartbeat(&self) -> Option<i64> {
        Some(self.ring_field(offset_of!(CommandRing, consumer_heartbeat))).filter(|&millis| millis > 0)
    }

    pub fn heartbeat_age(&self) -> Option<Duration> {
        let beat = SystemTime::UNIX_EPOCH + Duration::from_millis(self.heartbeat()? as u64);
        Some(beat.elapsed().unwrap_or_default())
    }

    fn command_bytes_waiting(&self) -> i64 {
        let head = self.ring_field(offset_of!(CommandRing, head_position));
        self.ring_field(offset_of!(CommandRing, tail_position)) - head
    }

    pub(super) fn has_commands_waiting(&self) -> bool {
        self.command_bytes_waiting() > 0
    }

    pub(super) fn has_room_for_command(&self) -> bool {
        self.command_bytes_waiting() < (self.command_ring / 2) as i64
    }

    /// Rises whenever the driver sends a response to any client.
    pub fn response_position(&self) -> i64 {
        let trailer = self.descriptions - size_of::<ResponseBuffer>();
        self.mapping.at::<AtomicI64>(trailer + offset_of!(ResponseBuffer, tail_counter)).load(Acquire)
    }

    /// Whether the process that the file names has it mapped. None if we may not look.
    /// A driver in another container gives false, so false alone proves nothing.
    pub(super) fn is_mapped_by_driver(&self) -> Option<bool> {
        let inode = self.mapping.inode().to_string();
        let is_ours = |line: &[u8]| line.split(|&byte| byte == b' ').nth(4) == Some(inode.as_bytes());
        match fs::read(format!("/proc/{}/maps", self.pid())) {
            Ok(maps) => Some(maps.split(|&byte| byte == b'\n').any(is_ours)),
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            Err(_) => Some(false),
        }
    }

    /// False once the directory has been deleted, or taken over by another driver.
    pub fn is_current(&self) -> bool {
        self.mapping.is_at(&self.directory.join(FILE_NAME))
    }

    /// Every counter that is in use, or was freed and not yet reused.
    pub fn counters(&self) -> impl Iterator<Item = CounterRecord<'_>> {
        (0..self.capacity).map(|id| CounterRecord { cnc: self, id }).take_while(|record| record.state() != UNUSED)
    }

    /// The counters of one type that are in use.
    pub fn counters_of(&self, type_id: i32) -> impl Iterator<Item = CounterRecord<'_>> {
        self.counters().filter(move |record| record.is_allocated() && record.type_id() == type_id)
    }

    /// How many gaps the driver has padded over, on any stream with `reliable=false`.
    pub(super) fn gap_fills(&self) -> i64 {
        self.counters().nth(23).map_or(0, |record| record.value())
    }

    /// Whether an Archive runs on this driver: the one with `id`, or any.
    pub fn has_archive(&self, id: Option<i64>) -> bool {
        let mut archives = self.counters_of(counter_type::ARCHIVE_SESSIONS);
        archives.any(|record| id.is_none_or(|id| record.key().starts_with(&id.to_le_bytes())))
    }
}

/// One slot of the counters, whoever owns it now.
#[derive(Clone, Copy)]
pub struct CounterRecord<'a> {
    cnc: &'a Cnc,
    id: usize,
}

impl<'a> CounterRecord<'a> {
    fn description(self) -> usize {
        self.cnc.descriptions + self.id * size_of::<Description>()
    }

    fn described<W: Word>(self, offset: usize) -> &'a W {
        self.cnc.mapping.at(self.description() + offset)
    }

    fn word(self, offset: usize) -> &'a AtomicI64 {
        self.cnc.mapping.at(self.cnc.values + self.id * size_of::<Value>() + offset)
    }

    fn state(self) -> i32 {
        self.described::<AtomicI32>(offset_of!(Description, state)).load(Acquire)
    }

    pub fn id(self) -> i32 {
        self.id as i32
    }

    pub fn is_allocated(self) -> bool {
        self.state() == ALLOCATED
    }

    pub fn type_id(self) -> i32 {
        self.described::<AtomicI32>(offset_of!(Description, type_id)).load(Relaxed)
    }

    pub fn value(self) -> i64 {
        self.word(offset_of!(Value, counter_value)).load(Acquire)
    }

    pub fn registration_id(self) -> i64 {
        self.word(offset_of!(Value, registration_id)).load(Acquire)
    }

    /// For a subscriber's position, the id of the log that it reads.
    pub fn reference_id(self) -> i64 {
        self.word(offset_of!(Value, reference_id)).load(Acquire)
    }

    pub fn key(self) -> Vec<u8> {
        self.cnc.mapping.copy(self.description() + offset_of!(Description, key), KEY_LENGTH)
    }

    pub fn label(self) -> String {
        let length = self.described::<AtomicI32>(offset_of!(Description, label_length)).load(Acquire) as usize;
        let label =
            self.cnc.mapping.copy(self.description() + offset_of!(Description, label), length.min(MAX_LABEL_LENGTH));
        String::from_utf8_lossy(&label).into_owned()
    }
}

/// A counter as it was when this was made. It can tell when the driver has freed or reused its slot.
#[derive(Clone)]
pub struct Counter {
    value: &'static AtomicI64,
    state: &'static AtomicI32,
    owner: [(&'static AtomicI64, i64); 2],
    cnc: Arc<Cnc>,
}

impl Counter {
    pub fn new(cnc: &Arc<Cnc>, id: i32) -> Option<Self> {
        let id = usize::try_from(id).ok().filter(|&id| id < cnc.capacity)?;
        // SAFETY: the references never leave this struct, whose Arc keeps the mapping in place.
        let record = CounterRecord { cnc: unsafe { &*Arc::as_ptr(cnc) }, id };
        let owner = [offset_of!(Value, registration_id), offset_of!(Value, reference_id)].map(|at| record.word(at));
        Some(Self {
            value: record.word(offset_of!(Value, counter_value)),
            state: record.described(offset_of!(Description, state)),
            owner: owner.map(|word| (word, word.load(Acquire))),
            cnc: cnc.clone(),
        })
    }

    pub(super) fn find(cnc: &Arc<Cnc>, type_id: i32, registration_id: i64) -> Option<Self> {
        Self::new(cnc, cnc.counters_of(type_id).find(|record| record.registration_id() == registration_id)?.id())
    }

    pub(super) fn cnc(&self) -> &Arc<Cnc> {
        &self.cnc
    }

    #[inline(always)]
    pub fn get(&self) -> i64 {
        self.value.load(Acquire)
    }

    #[inline(always)]
    pub fn set(&self, value: i64) {
        self.value.store(value, Release);
    }

    #[inline(always)]
    fn has_same_owner(&self) -> bool {
        self.owner.iter().all(|(word, then)| word.load(Acquire) == *then)
    }

    #[inline(always)]
    pub fn is_allocated(&self) -> bool {
        self.state.load(Acquire) == ALLOCATED && self.has_same_owner()
    }

    /// The value, which outlives the counter until its slot is reused.
    pub fn last_value(&self) -> Option<i64> {
        Some(self.get()).filter(|_| self.has_same_owner())
    }
}
