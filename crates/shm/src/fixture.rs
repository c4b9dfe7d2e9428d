//! What a driver does to its files, on anonymous memory: for tests, fuzzing and the simulator, and for the
//! limit of a `Backlog`.

use super::cnc::{self, Cnc};
use super::commands::{self, RECORD_HEADER_LENGTH};
use super::counters::{self, Counter};
use super::headers::{broadcast_descriptor, rb_descriptor, rb_record_descriptor};
use super::image::{Image, Untethered};
use super::log_buffer::{self, LogBuffer, METADATA_LENGTH, TERM_COUNT, Zeroing};
use super::mapping::Mapping;
use super::{frame, responses};
use aconn_base::ids::{CounterId, EpochMillis, Position, RegistrationId, RingPosition, SessionId, TermId};
use rusteron_client::bindings::AERON_COUNTER_RECORD_RECLAIMED;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicI64};
use std::time::Duration;

pub const TERM_LENGTH: usize = 1 << 16;
pub const MTU: usize = 1408;
const RING_LENGTH: usize = 1 << 15;

impl Cnc {
    pub fn anonymous(counters: usize, client_liveness: Duration, start_millis: EpochMillis) -> Self {
        let sections = [
            RING_LENGTH + rb_descriptor::SIZE,
            RING_LENGTH + broadcast_descriptor::SIZE,
            counters * counters::DESCRIPTION_LENGTH,
            counters * counters::VALUE_LENGTH,
            0,
        ];
        let mapping = Mapping::anonymous(cnc::HEADER_LENGTH + sections.iter().sum::<usize>());
        for (offset, length) in cnc::SECTION_LENGTHS.into_iter().zip(sections) {
            mapping.at::<AtomicI32>(offset).store(length as i32, Relaxed);
        }
        mapping.at::<AtomicI64>(cnc::CLIENT_LIVENESS).store(client_liveness.as_nanos() as i64, Relaxed);
        mapping.at::<AtomicI64>(cnc::START_TIME).store(start_millis.0, Relaxed);
        mapping.at::<AtomicI32>(cnc::VERSION).store(2 << 8, Relaxed);
        Self::over(mapping, Path::new("memory")).expect("the layout is the usual one")
    }

    /// Another view of the same memory.
    pub fn share(&self) -> Self {
        Self::over(self.mapping.clone(), self.directory()).expect("it has been opened before")
    }

    pub fn set_heartbeat(&self, millis: EpochMillis) {
        self.command_field(commands::HEARTBEAT).store(millis.0, Release);
    }

    /// The kind and body of the next command, which may be padding.
    pub fn take_command(&self) -> Option<(i32, Vec<u8>)> {
        let record = self.commands.start + self.commands_taken().0 as usize % RING_LENGTH;
        let length = usize::try_from(self.mapping.at::<AtomicI32>(record).load(Acquire)).ok().filter(|&it| it > 0)?;
        let kind = self.mapping.at::<AtomicI32>(record + rb_record_descriptor::MSG_TYPE_ID).load(Relaxed);
        let body = self.mapping.copy(record + RECORD_HEADER_LENGTH, length - RECORD_HEADER_LENGTH);
        self.mapping.write(record, &vec![0; length]);
        self.command_field(commands::HEAD).fetch_add(length.next_multiple_of(8) as i64, Release);
        Some((kind, body))
    }

    pub fn broadcast(&self, kind: i32, body: &[u8]) {
        let put = |kind: i32, length: usize, body: &[u8]| {
            let tail = self.response_position().0;
            let end = tail + length.next_multiple_of(8) as i64;
            self.response_field(responses::TAIL_INTENT).store(end, Release);
            let record = self.responses.start + tail as usize % RING_LENGTH;
            self.mapping.write(record, &[&(length as i32).to_le_bytes(), &kind.to_le_bytes(), body].concat());
            self.response_field(responses::TAIL).store(end, Release);
        };
        let room = RING_LENGTH - self.response_position().0 as usize % RING_LENGTH;
        if responses::RECORD_HEADER_LENGTH + body.len() > room {
            put(responses::PADDING, room, &[]);
        }
        put(kind, responses::RECORD_HEADER_LENGTH + body.len(), body);
    }

    /// `owner` is its registration id and its reference id.
    pub fn allocate_counter(
        self: &Arc<Self>,
        id: CounterId,
        type_id: i32,
        key: &[u8],
        owner: [RegistrationId; 2],
    ) -> Counter {
        let record = self.counter(id).expect("the id is within the capacity");
        record.described::<AtomicI32>(counters::TYPE_ID).store(type_id, Relaxed);
        self.mapping.write(record.description() + counters::KEY, key);
        record.word(counters::VALUE).store(0, Relaxed);
        record.word(counters::REGISTRATION_ID).store(owner[0].0, Relaxed);
        record.word(counters::REFERENCE_ID).store(owner[1].0, Relaxed);
        record.described::<AtomicI32>(counters::STATE).store(counters::ALLOCATED, Release);
        Counter::new(self, id).expect("it has a record")
    }

    pub fn free_counter(&self, id: CounterId) {
        let record = self.counter(id).expect("the id is within the capacity");
        record.described::<AtomicI32>(counters::STATE).store(AERON_COUNTER_RECORD_RECLAIMED, Release);
    }
}

impl LogBuffer {
    /// A log of 64 KiB terms, whose publisher will write from `position`.
    pub fn anonymous(id: RegistrationId, initial_term_id: TermId, position: Position) -> Self {
        let metadata = TERM_COUNT * TERM_LENGTH;
        let mapping = Mapping::anonymous(metadata + METADATA_LENGTH);
        let set = |offset, value: usize| mapping.at::<AtomicI32>(metadata + offset).store(value as i32, Relaxed);
        set(log_buffer::TERM_LENGTH, TERM_LENGTH);
        set(log_buffer::MTU_LENGTH, MTU);
        set(log_buffer::INITIAL_TERM_ID, initial_term_id.0 as usize);
        mapping.at::<AtomicI64>(metadata + log_buffer::CORRELATION_ID).store(id.0, Relaxed);
        let log = Self::over(mapping, id).expect("the layout is the usual one");
        log.set_end_of_stream(Position::MAX);
        // As a driver leaves them, the other two tails are those of the two terms before.
        let term_count = log.term_count(position);
        for ahead in 1..TERM_COUNT as u32 {
            let term_id = log.term_id(term_count + ahead).wrapping_sub(TERM_COUNT as u32);
            log.tail(term_count + ahead).store(frame::word(0, term_id) as i64, Release);
        }
        log.set_tail(position);
        log
    }

    /// Another view of the same memory.
    pub fn share(&self, id: RegistrationId) -> Self {
        Self::over(self.mapping.clone(), id).expect("it has been opened before")
    }

    fn set_tail(&self, position: Position) {
        let term_count = self.term_count(position);
        let offset = (position - self.term_start(term_count)) as u32;
        self.tail(term_count).store(frame::word(offset, self.term_id(term_count)) as i64, Release);
        self.active_term_count().store(term_count as i32, Release);
    }

    pub fn set_connected(&self, is_connected: bool) {
        self.metadata::<AtomicI32>(log_buffer::IS_CONNECTED).store(is_connected.into(), Release);
    }

    pub fn set_end_of_stream(&self, position: Position) {
        self.metadata::<AtomicI64>(log_buffer::END_OF_STREAM_POSITION).store(position.0, Release);
    }

    pub fn offer_to_stop_zeroing(&self) {
        self.metadata::<AtomicI64>(log_buffer::ZEROING).store(Zeroing::Offered as i64, Release);
    }

    pub fn zeroing(&self) -> Zeroing {
        self.metadata::<AtomicI64>(log_buffer::ZEROING).load(Acquire).into()
    }

    pub fn revoke(&self) {
        self.mapping.write(self.mapping.len() - METADATA_LENGTH + log_buffer::IS_PUBLICATION_REVOKED, &[1]);
    }

    fn address(&self, position: Position) -> *mut u8 {
        self.term(self.term_count(position)).wrapping_add(position.0 as usize % TERM_LENGTH)
    }

    /// The whole frame at `position`, header included. Only for a log that no other thread uses.
    pub fn copy_frame(&self, position: Position) -> Option<Vec<u8>> {
        // SAFETY: the frame lies within its term, and nothing else runs.
        unsafe {
            let length = self.address(position).cast::<i32>().read();
            (length > 0)
                .then(|| std::slice::from_raw_parts(self.address(position), frame::aligned(length as usize)).to_vec())
        }
    }

    /// Writes whole frames within one term. Only for a log that no other thread uses.
    pub fn append(&self, frames: &[u8]) {
        let position = self.tail_position();
        assert!(position.0 as usize % TERM_LENGTH + frames.len() <= TERM_LENGTH);
        // SAFETY: the bytes lie within the term, as checked, and nothing else runs.
        unsafe { self.address(position).copy_from_nonoverlapping(frames.as_ptr(), frames.len()) };
        self.set_tail(position + frames.len() as i64);
    }

    /// Only for a log that no other thread uses.
    pub fn zero(&self, mut positions: std::ops::Range<Position>) {
        while !positions.is_empty() {
            let length = (TERM_LENGTH - positions.start.0 as usize % TERM_LENGTH)
                .min((positions.end - positions.start) as usize);
            // SAFETY: the bytes lie within one term, and nothing else runs.
            unsafe { self.address(positions.start).write_bytes(0, length) };
            positions.start += length as i64;
        }
    }
}

impl Image {
    /// `bytes` lie in the log from `join_position` on. The first term has id 0, as have the image and its subscription.
    pub fn holding(bytes: &[u8], join_position: u16, is_lossy: bool, is_tethered: bool) -> Arc<Self> {
        let (id, join_position) = (RegistrationId(0), usize::from(join_position & !31));
        let log = LogBuffer::anonymous(id, TermId(0), Position::ZERO);
        log.mapping.write(join_position, &bytes[..bytes.len().min(TERM_COUNT * TERM_LENGTH - join_position)]);
        let counter =
            Arc::new(Cnc::anonymous(1, Duration::MAX, EpochMillis(0))).allocate_counter(CounterId(0), 0, &[], [id; 2]);
        let join_position = Position(join_position as i64);
        let untethered = (!is_tethered).then(|| Untethered::since(RingPosition(0)));
        counter.set_position(join_position);
        Arc::new(Self {
            log,
            counter,
            received: None,
            is_lossy,
            untethered,
            id,
            session_id: SessionId(0),
            join_position,
        })
    }
}
