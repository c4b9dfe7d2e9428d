//! A driver's counters: positions, limits, heartbeats, and the metrics of its clients.

use super::cnc::Cnc;
use super::counter_type;
use super::headers::{local_sockaddr_key_layout, stream_position_counter_key_layout as stream_key_layout};
use super::mapping::Word;
use aconn_base::config::Channel;
use aconn_base::ids::{ArchiveId, ClientId, CounterId, EpochMillis, Position, RegistrationId, SessionId, StreamId};
use rusteron_client::bindings::{
    self as sys, aeron_counter_metadata_descriptor_t as Description, aeron_counter_value_descriptor_t as Value,
};
use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicI32, AtomicI64};

pub(super) const DESCRIPTION_LENGTH: usize = size_of::<Description>();
pub(super) const STATE: usize = offset_of!(Description, state);
pub(super) const TYPE_ID: usize = offset_of!(Description, type_id);
pub(super) const KEY: usize = offset_of!(Description, key);
pub(super) const LABEL_LENGTH: usize = offset_of!(Description, label_length);
pub(super) const LABEL: usize = offset_of!(Description, label);
pub const MAX_LABEL_LENGTH: usize = DESCRIPTION_LENGTH - LABEL;

pub(super) const VALUE_LENGTH: usize = size_of::<Value>();
pub(super) const VALUE: usize = offset_of!(Value, counter_value);
pub(super) const REGISTRATION_ID: usize = offset_of!(Value, registration_id);
pub(super) const OWNER_ID: usize = offset_of!(Value, owner_id);
pub(super) const REFERENCE_ID: usize = offset_of!(Value, reference_id);
/// This library's own two words beside a client's heartbeat, far past Aeron's fields. No driver clears them, so the
/// second says which client the first is for, in a form that zeroed memory does not have.
const LIFELINE: usize = 112;
const LIFELINE_CLIENT: usize = 120;
const _: () = assert!(offset_of!(Value, pad1) <= LIFELINE && LIFELINE_CLIENT + size_of::<i64>() <= VALUE_LENGTH);
/// Beside a heartbeat too: the client's id under this mask, if the client rings the driver's doorbell.
pub const RINGING: usize = 104;
pub const RINGING_MASK: i64 = i64::from_le_bytes(*b"aconnR:1");
const _: () = assert!(offset_of!(Value, pad1) <= RINGING);
const LIFELINE_MASK: i64 = i64::from_le_bytes(*b"aconnL:1");

const UNUSED: i32 = sys::AERON_COUNTER_RECORD_UNUSED as i32;
pub(super) const ALLOCATED: i32 = sys::AERON_COUNTER_RECORD_ALLOCATED as i32;

/// The key of a counter that belongs to one session.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StreamKey {
    pub registration_id: RegistrationId,
    pub session_id: SessionId,
    pub stream_id: StreamId,
    /// Cut to 92 bytes.
    pub channel: String,
}

impl Cnc {
    #[inline]
    pub fn counter_capacity(&self) -> usize {
        (self.counter_descriptions.len() / DESCRIPTION_LENGTH).min(self.counter_values.len() / VALUE_LENGTH)
    }

    #[inline]
    pub fn counter(&self, id: CounterId) -> Option<CounterRecord<'_>> {
        let id = usize::try_from(id.0).ok()?;
        (id < self.counter_capacity()).then_some(CounterRecord { cnc: self, id })
    }

    /// Every counter that is in use, or was freed and not yet reused.
    #[inline]
    pub fn counters(&self) -> impl Iterator<Item = CounterRecord<'_>> {
        let slots = (0..self.counter_capacity()).map(|id| CounterRecord { cnc: self, id });
        slots.take_while(|record| record.state() != UNUSED)
    }

    /// The counters of one type that are in use.
    #[inline]
    pub fn counters_of(&self, type_id: i32) -> impl Iterator<Item = CounterRecord<'_>> {
        self.counters().filter(move |record| record.is_allocated() && record.type_id() == type_id)
    }

    /// The counter of one type that belongs to a log.
    pub fn counter_of_log(&self, type_id: i32, log_id: RegistrationId) -> Option<CounterRecord<'_>> {
        self.counters_of(type_id).find(|record| record.registration_id() == log_id)
    }

    #[inline]
    pub fn system_counter(&self, id: CounterId) -> i64 {
        self.counter(id).map_or(0, CounterRecord::value)
    }

    /// The id of the log of a publication on this driver.
    pub fn find_publication(&self, session_id: SessionId, stream_id: StreamId) -> impl Iterator<Item = RegistrationId> {
        let keys = self.counters_of(counter_type::PUBLISHER_LIMIT).map(CounterRecord::stream_key);
        keys.filter(move |key| (key.session_id, key.stream_id) == (session_id, stream_id))
            .map(|key| key.registration_id)
    }

    pub fn has_archive(&self) -> bool {
        self.counters_of(counter_type::ARCHIVE_SESSIONS).next().is_some()
    }

    /// Has the driver time out, at its next look, the client of an Archive that was dead by `time`. False if that
    /// client is gone already, or if its heartbeat is later than `time` and so belongs to a live Archive.
    pub fn expire_archive(&self, archive_id: ArchiveId, time: EpochMillis) -> bool {
        let is_its = |record: &CounterRecord| record.key().starts_with(&archive_id.0.to_le_bytes());
        let Some(sessions) = self.counters_of(counter_type::ARCHIVE_SESSIONS).find(is_its) else { return false };
        let client_id = sessions.owner_id();
        let mut heartbeats = self.counters_of(counter_type::CLIENT_HEARTBEAT);
        let heartbeat = heartbeats.find(|it| it.registration_id() == client_id.into() && it.last_beat() <= time);
        heartbeat.inspect(|it| it.word(VALUE).store(0, Release)).is_some()
    }
}

/// One slot of the counters, whoever owns it now.
#[derive(Clone, Copy)]
pub struct CounterRecord<'a> {
    cnc: &'a Cnc,
    id: usize,
}

impl<'a> CounterRecord<'a> {
    #[inline]
    pub(super) fn description(self) -> usize {
        self.cnc.counter_descriptions.start + self.id * DESCRIPTION_LENGTH
    }

    #[inline]
    pub(super) fn described<W: Word>(self, offset: usize) -> &'a W {
        self.cnc.mapping.at(self.description() + offset)
    }

    #[inline]
    pub(super) fn word(self, offset: usize) -> &'a AtomicI64 {
        self.cnc.mapping.at(self.cnc.counter_values.start + self.id * VALUE_LENGTH + offset)
    }

    #[inline]
    fn state(self) -> i32 {
        self.described::<AtomicI32>(STATE).load(Acquire)
    }

    #[inline]
    pub fn id(self) -> CounterId {
        CounterId(self.id as i32)
    }

    #[inline]
    pub fn is_allocated(self) -> bool {
        self.state() == ALLOCATED
    }

    #[inline]
    pub fn type_id(self) -> i32 {
        self.described::<AtomicI32>(TYPE_ID).load(Relaxed)
    }

    #[inline]
    pub fn value(self) -> i64 {
        self.word(VALUE).load(Acquire)
    }

    /// The value of a counter that holds a position.
    #[inline]
    pub fn position(self) -> Position {
        Position(self.value())
    }

    /// The value of a client's heartbeat.
    #[inline]
    pub fn last_beat(self) -> EpochMillis {
        EpochMillis(self.value())
    }

    #[inline]
    pub fn registration_id(self) -> RegistrationId {
        RegistrationId(self.word(REGISTRATION_ID).load(Acquire))
    }

    /// The client that added it, or whose subscription it belongs to.
    #[inline]
    pub fn owner_id(self) -> ClientId {
        ClientId(self.word(OWNER_ID).load(Acquire))
    }

    /// For a subscriber's position, the id of the log that it reads. Older drivers leave it 0.
    #[inline]
    pub fn reference_id(self) -> RegistrationId {
        RegistrationId(self.word(REFERENCE_ID).load(Acquire))
    }

    /// For a client's heartbeat, the byte of `cnc.dat` that its process keeps locked, if it has named one.
    pub fn lifeline(self) -> Option<i64> {
        let is_named = self.word(LIFELINE_CLIENT).load(Acquire) == self.registration_id().0 ^ LIFELINE_MASK;
        is_named.then(|| self.word(LIFELINE).load(Acquire))
    }

    /// For a client's heartbeat: whether the client rings whenever the driver has work from it.
    pub fn is_ringing(self) -> bool {
        self.word(RINGING).load(Acquire) == self.registration_id().0 ^ RINGING_MASK
    }

    /// For a client's heartbeat that is still `last_beat`: has the driver time the client out at its next look.
    pub fn expire(self, last_beat: EpochMillis) {
        _ = self.word(VALUE).compare_exchange(last_beat.0, 0, AcqRel, Acquire);
    }

    pub fn key(self) -> Vec<u8> {
        self.cnc.mapping.copy(self.description() + KEY, LABEL_LENGTH - KEY)
    }

    /// Text in the key, after its length at `offset`.
    fn key_text(self, offset: usize) -> String {
        self.text(KEY + offset, LABEL_LENGTH)
    }

    fn key_int(self, offset: usize) -> i32 {
        self.described::<AtomicI32>(KEY + offset).load(Relaxed)
    }

    pub fn stream_key(self) -> StreamKey {
        StreamKey {
            registration_id: RegistrationId(
                self.described::<AtomicI64>(KEY + stream_key_layout::REGISTRATION_ID).load(Relaxed),
            ),
            session_id: SessionId(self.key_int(stream_key_layout::SESSION_ID)),
            stream_id: StreamId(self.key_int(stream_key_layout::STREAM_ID)),
            channel: self.key_text(stream_key_layout::CHANNEL_LENGTH),
        }
    }

    /// For a counter of type `SOCKET_ADDRESS`: the status counter of its channel, and the address that it is bound to.
    pub fn socket_key(self) -> (CounterId, String) {
        let status_id = CounterId(self.key_int(local_sockaddr_key_layout::CHANNEL_STATUS_ID));
        (status_id, self.key_text(local_sockaddr_key_layout::LOCAL_SOCKADDR_LEN))
    }

    pub fn label(self) -> String {
        self.text(LABEL_LENGTH, DESCRIPTION_LENGTH)
    }

    /// The channel in the label of a session's or a socket's counter. The key has room for less of it.
    pub fn channel(self) -> Option<Channel> {
        self.label().split(' ').find(|word| word.starts_with("aeron"))?.parse().ok()
    }

    fn text(self, length_offset: usize, limit: usize) -> String {
        let (length, start) = (self.described::<AtomicI32>(length_offset).load(Acquire) as usize, length_offset + 4);
        let text = self.cnc.mapping.copy(self.description() + start, length.min(limit - start));
        String::from_utf8_lossy(&text).into_owned()
    }
}

/// A counter as it was when this was made. It can tell when the driver has freed or reused its slot.
#[derive(Clone)]
pub struct Counter {
    value: &'static AtomicI64,
    state: &'static AtomicI32,
    owner: [(&'static AtomicI64, i64); 2],
    id: usize,
    cnc: Arc<Cnc>,
}

impl Counter {
    pub fn new(cnc: &Arc<Cnc>, id: CounterId) -> Option<Self> {
        // SAFETY: the references never leave this struct, whose Arc keeps the mapping in place.
        let record = unsafe { &*Arc::as_ptr(cnc) }.counter(id)?;
        let owner = [REGISTRATION_ID, REFERENCE_ID].map(|offset| record.word(offset));
        Some(Self {
            value: record.word(VALUE),
            state: record.described(STATE),
            owner: owner.map(|word| (word, word.load(Acquire))),
            id: record.id,
            cnc: cnc.clone(),
        })
    }

    pub fn find(cnc: &Arc<Cnc>, type_id: i32, registration_id: RegistrationId) -> Option<Self> {
        Self::new(cnc, cnc.counters_of(type_id).find(|record| record.registration_id() == registration_id)?.id())
    }

    #[inline]
    pub fn cnc(&self) -> &Arc<Cnc> {
        &self.cnc
    }

    /// Its slot, whoever owns that now.
    #[inline]
    pub(super) fn record(&self) -> CounterRecord<'_> {
        CounterRecord { cnc: &self.cnc, id: self.id }
    }

    #[inline]
    pub fn registration_id(&self) -> RegistrationId {
        RegistrationId(self.owner[0].1)
    }

    #[inline(always)]
    pub fn get(&self) -> i64 {
        self.value.load(Acquire)
    }

    #[inline(always)]
    pub fn set(&self, value: i64) {
        self.value.store(value, Release);
    }

    /// The value of a counter that holds a position.
    #[inline(always)]
    pub fn position(&self) -> Position {
        Position(self.get())
    }

    #[inline(always)]
    pub fn set_position(&self, position: Position) {
        self.set(position.0);
    }

    /// See `CounterRecord::lifeline`.
    pub fn name_lifeline(&self, byte: i64) {
        let record = CounterRecord { cnc: &self.cnc, id: self.id };
        if self.is_allocated() && record.lifeline().is_none() {
            record.word(LIFELINE).store(byte, Release);
            record.word(LIFELINE_CLIENT).store(self.registration_id().0 ^ LIFELINE_MASK, Release);
        }
    }

    /// See `CounterRecord::is_ringing`. A client that cannot reach the driver's doorbell declares nothing.
    pub fn declare_ringing(&self) {
        if self.cnc.can_ring_driver() {
            let record = CounterRecord { cnc: &self.cnc, id: self.id };
            record.word(RINGING).store(self.registration_id().0 ^ RINGING_MASK, Release);
        }
    }

    /// For a position that two threads move. False if it no longer held `from`.
    #[inline]
    pub fn advance(&self, from: Position, to: Position) -> bool {
        self.value.compare_exchange(from.0, to.0, AcqRel, Acquire).is_ok()
    }

    #[inline(always)]
    fn has_same_owner(&self) -> bool {
        self.owner.iter().all(|(word, then)| word.load(Acquire) == *then)
    }

    #[inline(always)]
    pub fn is_allocated(&self) -> bool {
        self.state.load(Acquire) == ALLOCATED && self.has_same_owner()
    }

    /// The position, which outlives the counter until its slot is reused.
    #[inline]
    pub fn last_position(&self) -> Option<Position> {
        Some(self.position()).filter(|_| self.has_same_owner())
    }
}
