//! How a writer wakes the readers of its log, in any process.
//!
//! A reader that is about to sleep says so at the end of the log's metadata, which Aeron does not use. The writer looks
//! there with each write, and takes the request as it acts on it, so one left by a dead reader costs one system call.
//! The writer has no fence between its write and that look, so now and then it misses a request. Only for a few writes
//! after it has woken a socket does it pay for one.

use super::cnc::Cnc;
use super::commands::CORRELATION_COUNTER;
use super::image::Image;
use super::log_buffer::{LogBuffer, METADATA_LENGTH};
use super::publication::PublicationLog;
use aconn_base::ids::{Position, StreamId};
use std::cell::Cell;
use std::hash::Hasher;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicI64};
use std::time::Duration;

// Offsets in the metadata.
const REQUESTS: usize = METADATA_LENGTH - 256;
const WRITERS: usize = REQUESTS + 4;
/// The names of sleeping readers' sockets, or 0. A reader that finds no room is left to its conductor.
const SOCKETS: usize = REQUESTS + 8;
const SOCKET_COUNT: usize = 31;

// Bits of REQUESTS.
const WAKE_WAITERS: i32 = 1;
const WAKE_SOCKETS: i32 = 2;
/// Set by an exclusive writer. It keeps `REQUESTS` from being 0, so each write is followed by a swap, which is a fence.
const FENCING: i32 = 4;

/// After so many writes with no socket to wake, the readers are busy, and the writer stops fencing.
const FENCED_WRITES: u8 = 16;

/// Whether the next write will act on a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WakeUp {
    InDoubt,
    Promised,
}

/// Which of a log's writers wake its readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wakers {
    None,
    Some,
    All,
}

impl LogBuffer {
    #[inline]
    fn requests(&self) -> &AtomicI32 {
        self.metadata(REQUESTS)
    }

    #[inline]
    fn sockets(&self) -> impl Iterator<Item = &AtomicI64> {
        (0..SOCKET_COUNT).map(|index| self.metadata(SOCKETS + 8 * index))
    }
}

/// The secret name of a datagram socket, which takes only datagrams that begin with it. It is written nowhere but in
/// logs, so only those who can use the driver can wake the socket.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SocketName(pub i64);

impl SocketName {
    /// An abstract address needs no file, and goes with its process. Every user can see it, so it must not give the
    /// name away.
    pub fn address(self) -> io::Result<SocketAddr> {
        // Processes of different builds must agree on the hash, which `DefaultHasher` does not promise.
        #[allow(deprecated)]
        let hash = std::hash::SipHasher::new_with_keys(self.0 as u64, 0).finish();
        let mut address = *b"aconn-wake-00000000";
        address[11..].copy_from_slice(&hash.to_le_bytes());
        SocketAddr::from_abstract_name(address)
    }

    /// What a writer sends.
    pub fn password(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    /// The socket does not block.
    pub fn bind(self) -> io::Result<UnixDatagram> {
        let socket = UnixDatagram::bind_addr(&self.address()?)?;
        socket.set_nonblocking(true)?;
        aconn_base::os::require_password(&socket, u64::from_be_bytes(self.password()))?;
        // Datagrams that came before the password was required are thrown away.
        while socket.recv(&mut [0]).is_ok() {}
        Ok(socket)
    }
}

impl Cnc {
    /// One word for all of a driver's waiters, so that a reader can wait on many logs at once. It is the low half of
    /// the correlation counter, which every client may change.
    fn futex(&self, operation: i32, value: u32, deadline: Option<&libc::timespec>, stream_id: StreamId) {
        let word = self.command_field(CORRELATION_COUNTER).as_ptr();
        let (deadline, streams) = (deadline.map_or(std::ptr::null(), std::ptr::from_ref), 1u32 << (stream_id.0 & 31));
        // SAFETY: the word is mapped while `self` lives, and the deadline is NULL or borrowed.
        unsafe { libc::syscall(libc::SYS_futex, word, operation, value, deadline, 0usize, streams) };
    }
}

/// What a thread sleeps on. It is made before the last look for a frame, so that a wake-up after that look ends it.
pub struct Alarm {
    cnc: Arc<Cnc>,
    seen: u32,
    stream_id: StreamId,
}

impl Alarm {
    pub fn sleep(&self, longest: Duration) {
        let mut deadline = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a local.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut deadline) };
        let nanos = deadline.tv_nsec + longest.as_nanos() as i64;
        (deadline.tv_sec, deadline.tv_nsec) = (deadline.tv_sec + nanos / 1_000_000_000, nanos % 1_000_000_000);
        self.cnc.futex(libc::FUTEX_WAIT_BITSET, self.seen, Some(&deadline), self.stream_id);
    }
}

impl Image {
    #[inline]
    pub fn wakers(&self) -> Wakers {
        match self.log.metadata::<AtomicI32>(WRITERS).load(Relaxed) {
            mark if mark == Wakers::All as i32 => Wakers::All,
            mark if mark == Wakers::Some as i32 => Wakers::Some,
            _ => Wakers::None,
        }
    }

    /// The alarm serves for every image of this driver and stream that is then asked to `wake_waiters`.
    #[inline]
    pub fn alarm(&self, stream_id: StreamId) -> Alarm {
        let cnc = self.counter.cnc().clone();
        Alarm { seen: cnc.command_field(CORRELATION_COUNTER).load(Acquire) as u32, cnc, stream_id }
    }

    /// Asks the next write to end the sleep of each `Alarm`.
    #[inline]
    pub fn wake_waiters(&self) {
        if self.wakers() != Wakers::None {
            self.log.requests().fetch_or(WAKE_WAITERS, SeqCst);
        }
    }

    /// Asks the next write to make that socket readable.
    #[inline]
    pub fn wake_socket(&self, name: SocketName) -> WakeUp {
        if self.wakers() == Wakers::None {
            return WakeUp::InDoubt;
        }
        let has_slot = self.log.sockets().any(|slot| slot.load(Acquire) == name.0)
            || self.log.sockets().any(|slot| slot.compare_exchange(0, name.0, AcqRel, Acquire).is_ok());
        if has_slot && self.log.requests().fetch_or(WAKE_SOCKETS, SeqCst) & FENCING != 0 {
            WakeUp::Promised
        } else {
            WakeUp::InDoubt
        }
    }

    /// Whether a frame that ends at or before `limit` follows the committed position. Any thread may ask.
    #[inline]
    pub fn has_unread_frame(&self, limit: Position) -> bool {
        let position = self.released().filter(|_| self.is_counted());
        position.is_some_and(|position| position < limit && self.is_boundary(position).is_some())
    }
}

/// A writer's side.
pub struct Sleepers {
    requests: *const AtomicI32,
    fenced_writes_left: Cell<u8>,
    publication: Arc<PublicationLog>,
}

// SAFETY: the pointer is to an atomic that is static, or in the mapping that `publication` keeps alive.
unsafe impl Send for Sleepers {}

impl Sleepers {
    pub fn of(publication: Arc<PublicationLog>, should_wake: bool) -> Self {
        static NO_REQUESTS: AtomicI32 = AtomicI32::new(0);
        if !should_wake {
            return Self { requests: &raw const NO_REQUESTS, fenced_writes_left: 0.into(), publication };
        }
        let wakers = if publication.is_exclusive { Wakers::All } else { Wakers::Some };
        publication.log.metadata::<AtomicI32>(WRITERS).store(wakers as i32, Relaxed);
        Self { requests: publication.log.requests(), fenced_writes_left: 0.into(), publication }
    }

    #[inline(always)]
    pub fn are_waiting(&self) -> bool {
        // SAFETY: it is static, or in the mapping that `publication` keeps alive.
        unsafe { &*self.requests }.load(Relaxed) != 0
    }

    /// Call it after a write. With no sleeper it is one load.
    #[inline(always)]
    pub fn wake(&self) {
        if self.are_waiting() {
            self.act_on_requests();
        }
    }

    #[cold]
    #[inline(never)]
    fn act_on_requests(&self) {
        let (log, cnc) = (&self.publication.log, self.publication.limit.cnc());
        self.fenced_writes_left.update(|left| left.saturating_sub(1));
        let requests = log.requests().swap(if self.fenced_writes_left.get() > 0 { FENCING } else { 0 }, SeqCst);
        if requests & WAKE_WAITERS != 0 {
            cnc.next_correlation_id();
            cnc.futex(libc::FUTEX_WAKE_BITSET, i32::MAX as u32, None, self.publication.stream_id);
        }
        if requests & WAKE_SOCKETS != 0 {
            let can_promise = self.wake_sockets() && self.publication.is_exclusive;
            self.fenced_writes_left.set(if can_promise { FENCED_WRITES } else { 0 });
        }
    }

    /// False if one was not reached. Its reader may be dead, or in another network namespace.
    fn wake_sockets(&self) -> bool {
        let (log, cnc) = (&self.publication.log, self.publication.limit.cnc());
        let open = || UnixDatagram::unbound().and_then(|socket| socket.set_nonblocking(true).map(|()| socket)).ok();
        let Some(socket) = cnc.waking_socket.get_or_init(open) else { return false };
        let mut has_reached_all = true;
        for slot in log.sockets().filter(|slot| slot.load(Relaxed) != 0) {
            let name = SocketName(slot.swap(0, AcqRel));
            let send = |address| socket.send_to_addr(&name.password(), &address);
            has_reached_all &= name.address().and_then(send).is_ok();
        }
        has_reached_all
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use aconn_base::ids::{RegistrationId, SessionId};

    struct Stream {
        image: Arc<Image>,
        writer: Sleepers,
        name: SocketName,
        socket: Option<UnixDatagram>,
    }

    impl Stream {
        fn new(is_exclusive: bool) -> Self {
            let image = Image::holding(&[], 0, false, true);
            let publication = PublicationLog::new(
                image.log.share(RegistrationId(0)),
                image.counter.clone(),
                RegistrationId(0),
                SessionId(0),
                StreamId(0),
                is_exclusive,
            );
            let name = SocketName(getrandom::u64().unwrap() as i64 | 1);
            let socket = name.bind().unwrap();
            Self { image, writer: Sleepers::of(Arc::new(publication), true), name, socket: Some(socket) }
        }

        /// The reader sleeps, and a write wakes it. Gives whether that had been promised.
        fn sleep(&self) -> bool {
            let wake_up = self.image.wake_socket(self.name);
            self.writer.wake();
            self.socket.iter().for_each(|socket| assert_eq!(socket.recv(&mut [0; 9]).unwrap(), 8));
            wake_up == WakeUp::Promised
        }
    }

    #[test]
    fn a_promise_is_kept_whenever_it_is_made_and_a_busy_writer_makes_none() {
        let stream = Stream::new(true);
        assert_eq!([(); 3].map(|()| stream.sleep()), [false, false, true]);
        for writes in 0..=FENCED_WRITES {
            (0..writes).for_each(|_| stream.writer.wake());
            assert_eq!(stream.writer.are_waiting(), writes < FENCED_WRITES);
            assert_eq!(stream.sleep(), writes < FENCED_WRITES);
            stream.sleep();
        }
    }

    #[test]
    fn a_writer_that_shares_its_log_or_cannot_reach_a_socket_promises_nothing() {
        let (shared, unreachable) = (Stream::new(false), Stream { socket: None, ..Stream::new(true) });
        assert!(!(0..5).any(|_| shared.sleep() || unreachable.sleep()));
    }
}
