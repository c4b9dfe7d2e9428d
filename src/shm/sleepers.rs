//! How a writer wakes the readers of its log, in any process.
//!
//! A reader that is about to sleep says so at the end of the log's metadata, which Aeron does not use. The writer looks
//! there with each write, and takes the request as it acts on it, so one left by a dead reader costs one system call.
//! The writer has no fence between its write and that look. Now and then it misses a request, so no reader may sleep
//! for long on the strength of one.

use super::cnc::Cnc;
use super::commands::CORRELATION_COUNTER;
use super::image::Image;
use super::log_buffer::{LogBuffer, METADATA_LENGTH};
use super::publication::PublicationLog;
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

/// Which of a log's writers wake its readers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wakers {
    None,
    Some,
    All,
}

impl LogBuffer {
    fn requests(&self) -> &AtomicI32 {
        self.metadata(REQUESTS)
    }

    fn sockets(&self) -> impl Iterator<Item = &AtomicI64> {
        (0..SOCKET_COUNT).map(|index| self.metadata(SOCKETS + 8 * index))
    }
}

/// A datagram socket's abstract name. It needs no file, and goes with its process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SocketName(pub i64);

impl SocketName {
    pub fn address(self) -> io::Result<SocketAddr> {
        let mut name = *b"aconn-wake-00000000";
        name[11..].copy_from_slice(&self.0.to_le_bytes());
        SocketAddr::from_abstract_name(name)
    }
}

impl Cnc {
    /// One word for all of a driver's waiters, so that a reader can wait on many logs at once. It is the low half of
    /// the correlation counter, which every client may change.
    fn futex(&self, operation: i32, value: u32, deadline: Option<&libc::timespec>, stream_id: i32) {
        let word = self.command_field(CORRELATION_COUNTER).as_ptr();
        let (deadline, streams) = (deadline.map_or(std::ptr::null(), std::ptr::from_ref), 1u32 << (stream_id & 31));
        // SAFETY: the word is mapped while `self` lives, and the deadline is NULL or borrowed.
        unsafe { libc::syscall(libc::SYS_futex, word, operation, value, deadline, 0usize, streams) };
    }
}

/// What a thread sleeps on. It is made before the last look for a frame, so that a wake-up after that look ends it.
pub struct Alarm {
    cnc: Arc<Cnc>,
    seen: u32,
    stream_id: i32,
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
    pub fn wakers(&self) -> Wakers {
        match self.log.metadata::<AtomicI32>(WRITERS).load(Relaxed) {
            mark if mark == Wakers::All as i32 => Wakers::All,
            mark if mark == Wakers::Some as i32 => Wakers::Some,
            _ => Wakers::None,
        }
    }

    /// It serves for every image of this driver and stream that is then asked to `wake_waiters`.
    pub fn alarm(&self, stream_id: i32) -> Alarm {
        let cnc = self.position.cnc().clone();
        Alarm { seen: cnc.command_field(CORRELATION_COUNTER).load(Acquire) as u32, cnc, stream_id }
    }

    /// Asks the next write to end the sleep of each `Alarm`.
    pub fn wake_waiters(&self) {
        if self.wakers() != Wakers::None {
            self.log.requests().fetch_or(WAKE_WAITERS, SeqCst);
        }
    }

    /// Asks the next write to make that socket readable.
    pub fn wake_socket(&self, name: SocketName) {
        if self.wakers() == Wakers::None {
            return;
        }
        let has_slot = self.log.sockets().any(|slot| slot.load(Acquire) == name.0)
            || self.log.sockets().any(|slot| slot.compare_exchange(0, name.0, AcqRel, Acquire).is_ok());
        if has_slot {
            self.log.requests().fetch_or(WAKE_SOCKETS, SeqCst);
        }
    }

    /// Whether a frame that ends at or before `limit` follows the committed position. Any thread may ask.
    pub fn has_unread_frame(&self, limit: i64) -> bool {
        let position = self.released().filter(|_| self.is_counted());
        position.is_some_and(|position| position < limit && self.is_boundary(position).is_some())
    }
}

/// A writer's side.
pub struct Sleepers {
    requests: *const AtomicI32,
    publication: Arc<PublicationLog>,
}

// SAFETY: the pointer is to an atomic that is static, or in the mapping that `publication` keeps alive.
unsafe impl Send for Sleepers {}

impl Sleepers {
    pub fn of(publication: Arc<PublicationLog>, should_wake: bool) -> Self {
        static NO_REQUESTS: AtomicI32 = AtomicI32::new(0);
        if !should_wake {
            return Self { requests: &raw const NO_REQUESTS, publication };
        }
        let wakers = if publication.is_exclusive { Wakers::All } else { Wakers::Some };
        publication.log.metadata::<AtomicI32>(WRITERS).store(wakers as i32, Relaxed);
        Self { requests: publication.log.requests(), publication }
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
        let requests = log.requests().swap(0, SeqCst);
        if requests & WAKE_WAITERS != 0 {
            cnc.next_correlation_id();
            cnc.futex(libc::FUTEX_WAKE_BITSET, i32::MAX as u32, None, self.publication.stream_id);
        }
        if requests & WAKE_SOCKETS == 0 {
            return;
        }
        let open = || UnixDatagram::unbound().and_then(|socket| socket.set_nonblocking(true).map(|()| socket)).ok();
        let Some(socket) = cnc.waking_socket.get_or_init(open) else { return };
        for slot in log.sockets().filter(|slot| slot.load(Relaxed) != 0) {
            // The reader may be dead, or in another network namespace.
            _ = SocketName(slot.swap(0, AcqRel)).address().and_then(|address| socket.send_to_addr(&[], &address));
        }
    }
}
