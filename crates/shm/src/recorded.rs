//! How far an Archive on this driver has recorded, and how a thread sleeps until that changes.
//!
//! Aeron's Archive keeps the position in a counter, which it moves after the write and any sync. `aconn archive` also
//! marks the counter's spare bytes. A sleeper leaves the name of its socket there and then looks at the position, while
//! the Archive moves the position and then takes the names. Both fence in between, so no wake-up is missed.
//! `AconnRecordings.java` is the Archive's half.

use super::cnc::Cnc;
use super::counter_type;
use super::counters::{Counter, CounterRecord, VALUE_LENGTH};
use super::handshake::{SocketList, WakeUp};
use super::socket_name::SocketName;
use aconn_base::ids::{ControlSessionId, Position, RecordingId, SessionId};
use aconn_base::os::await_readable;
use std::io;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;
use std::time::Duration;

// Offsets in the counter's value, past Aeron's fields. No driver clears them, so the mark names the counter.
const MARK: usize = 32;
const SOCKETS: usize = 40;
const SOCKET_COUNT: usize = 8;
const HAS_CROWD: usize = 104;
const _: () = assert!(SOCKETS + size_of::<SocketList<SOCKET_COUNT>>() <= HAS_CROWD && HAS_CROWD < VALUE_LENGTH);
const MARK_MASK: i64 = i64::from_le_bytes(*b"aconnP:1");

/// The position counter of one recording, for as long as that goes on without a stop.
#[derive(Clone)]
pub struct RecordedPosition(Counter);

impl RecordedPosition {
    /// None unless the Archive that has the control session is on this driver, and is recording that session.
    ///
    /// Two Archives on a driver can have the same recording ids, so the Archive is told by its id and by the client that
    /// owns its counters. Either of those alone can be shared. Before Aeron 1.49 a control session has no counter.
    pub fn find(
        cnc: &Arc<Cnc>,
        control_session_id: ControlSessionId,
        recording_id: RecordingId,
        session_id: SessionId,
    ) -> Option<Self> {
        let has_in_key =
            |record: &CounterRecord, offset: usize, bytes: &[u8]| record.key()[offset..].starts_with(bytes);
        let sessions = cnc.counters_of(counter_type::ARCHIVE_SESSION);
        let mut sessions = sessions.filter(|it| has_in_key(it, 8, &control_session_id.0.to_le_bytes()));
        let (Some(session), None) = (sessions.next(), sessions.next()) else { return None };
        let archive_id = session.key();
        let is_wanted = |record: &CounterRecord| {
            record.type_id() == counter_type::RECORDING_POSITION
                && record.owner_id() == session.owner_id()
                && has_in_key(record, 0, &recording_id.0.to_le_bytes())
                && has_in_key(record, 8, &session_id.0.to_le_bytes())
                && archive_id_in(&record.key()) == archive_id.first_chunk()
        };
        let record = cnc.counters_of(counter_type::RECORDING_POSITION).find(is_wanted)?;
        // The slot may have gone to another counter meanwhile.
        Counter::new(cnc, record.id()).filter(|counter| is_wanted(&record) && counter.is_allocated()).map(Self)
    }

    /// It outlives the recording until the counter's slot is reused.
    #[inline]
    pub fn get(&self) -> Option<Position> {
        self.0.last_position()
    }

    /// False once the recording has stopped, or the driver has given its Archive up.
    #[inline]
    pub fn is_active(&self) -> bool {
        self.0.is_allocated()
    }

    fn sockets(&self) -> &SocketList<SOCKET_COUNT> {
        let start = self.0.record().word(SOCKETS).as_ptr().addr();
        // SAFETY: the list is atomics, is aligned as that word is, and ends within the counter's value, which is mapped.
        unsafe { &*self.0.cnc().mapping.base().with_addr(start).cast() }
    }

    /// Whether the Archive wakes sleepers.
    pub fn has_waker(&self) -> bool {
        self.is_active() && self.0.record().word(MARK).load(Acquire) == self.0.registration_id().0 ^ MARK_MASK
    }

    /// Whether the Archive has yet to act on a request for that socket.
    pub fn will_wake(&self, name: SocketName) -> bool {
        self.sockets().has(name.0)
    }

    /// Tells the Archive that many threads wait. Once it has woken them, it leaves them time to offer again before its
    /// next sync.
    pub fn note_crowd(&self) {
        if self.has_waker() {
            self.0.record().word(HAS_CROWD).store(1, Relaxed);
        }
    }

    /// Asks the next move of the position to make that socket readable. Look at the position after this.
    pub fn wake_socket(&self, name: SocketName) -> WakeUp {
        let has_slot = self.has_waker() && self.sockets().join(name.0);
        fence(SeqCst);
        if has_slot { WakeUp::Promised } else { WakeUp::InDoubt }
    }
}

/// In a recording position's key it follows the publisher's address, whose length is at offset 12.
fn archive_id_in(key: &[u8]) -> Option<&[u8; 8]> {
    let length = u32::from_le_bytes(*key[12..].first_chunk()?);
    key.get(16 + length as usize..)?.first_chunk()
}

/// A socket that one thread at a time sleeps on.
pub struct SocketAlarm {
    socket: UnixDatagram,
    name: SocketName,
    is_reached: bool,
}

impl SocketAlarm {
    pub fn open() -> io::Result<Self> {
        let name = SocketName::random()?;
        Ok(Self { socket: name.bind()?, name, is_reached: false })
    }

    pub fn name(&self) -> SocketName {
        self.name
    }

    /// Whether the last wake-up arrived. None does from another network namespace, whatever was promised.
    pub fn is_reached(&self) -> bool {
        self.is_reached
    }

    /// `is_pending` says whether the request to be woken is still where it was left.
    pub fn sleep(&mut self, longest: Duration, is_pending: impl FnOnce() -> bool) {
        let was_woken = await_readable(&self.socket, longest) && self.socket.recv(&mut [0]).is_ok();
        self.is_reached = was_woken || (self.is_reached && is_pending());
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::counters::OWNER_ID;
    use aconn_base::ids::{CounterId, EpochMillis, RegistrationId};

    fn add(cnc: &Arc<Cnc>, id: i32, type_id: i32, owner: i64, key: &[i64]) -> Counter {
        let (key, registration_id) =
            (Vec::from_iter(key.iter().map(|it| it.to_le_bytes())), RegistrationId(100 + i64::from(id)));
        let counter = cnc.allocate_counter(CounterId(id), type_id, key.as_flattened(), [registration_id; 2]);
        counter.record().word(OWNER_ID).store(owner, SeqCst);
        counter
    }

    /// Two Archives, with control sessions 70 and 71, each of which has a recording 3 of session 9.
    fn two_archives() -> Arc<Cnc> {
        let cnc = Arc::new(Cnc::anonymous(8, Duration::from_secs(1), EpochMillis(0)));
        for archive in 0..2 {
            add(&cnc, 2 * archive, counter_type::ARCHIVE_SESSION, archive.into(), &[1, 70 + i64::from(archive)]);
            add(&cnc, 2 * archive + 1, counter_type::RECORDING_POSITION, archive.into(), &[3, 9, 1])
                .set(1024 << archive);
        }
        cnc
    }

    fn find(cnc: &Arc<Cnc>, control_session: i64, recording: i64, session: i32) -> Option<RecordedPosition> {
        RecordedPosition::find(cnc, ControlSessionId(control_session), RecordingId(recording), SessionId(session))
    }

    #[test]
    fn only_the_counter_of_that_archive_recording_and_session_is_found() {
        let cnc = two_archives();
        let position = |control, recording, session| find(&cnc, control, recording, session).and_then(|it| it.get());
        assert_eq!([position(70, 3, 9), position(71, 3, 9)], [Some(Position(1024)), Some(Position(2048))]);
        assert_eq!([position(72, 3, 9), position(70, 4, 9), position(70, 3, 8)], [None; 3]);
        add(&cnc, 4, counter_type::ARCHIVE_SESSION, 1, &[2, 70]);
        assert_eq!(position(70, 3, 9), None);
    }

    #[test]
    fn archives_that_share_a_client_are_told_apart_by_their_ids() {
        let cnc = two_archives();
        add(&cnc, 4, counter_type::ARCHIVE_SESSION, 0, &[2, 72]);
        assert!(find(&cnc, 72, 3, 9).is_none());
        add(&cnc, 5, counter_type::RECORDING_POSITION, 0, &[3, 9, 2]).set(64);
        assert_eq!(find(&cnc, 72, 3, 9).and_then(|it| it.get()), Some(Position(64)));
    }

    #[test]
    fn a_wake_up_is_promised_only_by_a_marked_counter_that_has_room_and_is_still_the_recordings() {
        let cnc = two_archives();
        let recorded = find(&cnc, 70, 3, 9).unwrap();
        let is_promised = |name| recorded.wake_socket(SocketName(name)) == WakeUp::Promised;
        assert!(!is_promised(1));
        recorded.0.record().word(MARK).store(101 ^ MARK_MASK, SeqCst);
        assert!((1..=8).all(is_promised) && !is_promised(9) && is_promised(8));
        cnc.allocate_counter(CounterId(1), counter_type::RECORDING_POSITION, &[], [RegistrationId(7); 2]).set(4096);
        assert!(!is_promised(1) && recorded.get().is_none());
    }
}
