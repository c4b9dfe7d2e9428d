//! How a writer wakes the readers of its log and its driver, in any process.
//!
//! Whoever is about to sleep says so at the end of the log's metadata, which Aeron does not use. The writer looks
//! there with each write, and takes the request as it acts on it, so one left by a dead reader costs one system call.
//! The writer has no fence between its write and that look, so now and then it misses a request. Only for a few writes
//! after it has woken a socket or the driver's sender does it pay for one.

use super::cnc::Cnc;
use super::commands::CORRELATION_COUNTER;
use super::handshake::{Requests, Taken, WakeUp, Wakers};
use super::image::Image;
use super::log_buffer::{LogBuffer, METADATA_LENGTH, ZEROING};
use super::publication::PublicationLog;
use super::socket_name::SocketName;
use aconn_base::ids::{Position, StreamId};
use std::cell::Cell;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicI64};
use std::time::Duration;

/// The offset of `Requests` in a log's metadata.
pub const REQUESTS: usize = METADATA_LENGTH - size_of::<Requests>();
// Released libraries look for the word of requests 256 bytes before the end.
const _: () = assert!(size_of::<Requests>() == 16 + 256 && ZEROING < REQUESTS);

/// After so many writes with no socket or sender to wake, those are busy, and the writer stops fencing.
const FENCED_WRITES: u8 = 16;

impl LogBuffer {
    #[inline]
    pub fn requests(&self) -> &Requests {
        let start = self.metadata::<AtomicI64>(REQUESTS).as_ptr().addr();
        // SAFETY: it is aligned, ends where the mapping does, and is valid for any bits. Only its atomics are written.
        unsafe { &*self.mapping.base().with_addr(start).cast() }
    }
}

impl Cnc {
    /// One word for all of a driver's waiters, so that a reader can wait on many logs at once. It is the low half of
    /// the correlation counter, which every client may change.
    fn futex(&self, operation: i32, value: u32, deadline: Option<&libc::timespec>, streams: u32) {
        let word = self.command_field(CORRELATION_COUNTER).as_ptr();
        let deadline = deadline.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the word is mapped while `self` lives, and the deadline is NULL or borrowed.
        unsafe { libc::syscall(libc::SYS_futex, word, operation, value, deadline, 0usize, streams) };
    }

    /// Ends the sleep of each `Alarm` of the stream, in any process.
    pub fn end_alarms(&self, stream_id: StreamId) {
        self.next_correlation_id();
        self.futex(libc::FUTEX_WAKE_BITSET, i32::MAX as u32, None, bit_of(stream_id));
    }

    /// Wakes the readers among `taken`, but for the socket `own`. False if a socket was not reached.
    pub fn wake_readers(
        &self,
        requests: &Requests,
        taken: Taken,
        stream_id: StreamId,
        own: Option<SocketName>,
    ) -> bool {
        if taken.has_waiters() {
            self.end_alarms(stream_id);
        }
        !taken.has_sockets() || self.wake_sockets(requests.sockets.take().filter(|&name| Some(SocketName(name)) != own))
    }

    /// False if one was not reached. Its sleeper may be dead, or in another network namespace.
    pub fn wake_sockets(&self, names: impl Iterator<Item = i64>) -> bool {
        let open = || UnixDatagram::unbound().and_then(|socket| socket.set_nonblocking(true).map(|()| socket)).ok();
        let wake = |name: SocketName| {
            let socket = self.waking_socket.get_or_init(open).as_ref()?;
            socket.send_to_addr(&name.password(), &name.address().ok()?).ok()
        };
        names.map(SocketName).filter(|&name| wake(name).is_none()).count() == 0
    }
}

/// Streams share the 32 bits by which a futex tells its waiters apart.
#[inline]
fn bit_of(stream_id: StreamId) -> u32 {
    1 << (stream_id.0 & 31)
}

/// What a thread sleeps on. It is made before the last look for a frame, so that a wake-up after that look ends it.
pub struct Alarm {
    cnc: Arc<Cnc>,
    seen: u32,
    streams: u32,
}

impl Alarm {
    /// Makes it serve for the stream of a `later` alarm on the same driver too.
    pub fn joined_by(self, later: Self) -> Self {
        Self { streams: self.streams | later.streams, ..self }
    }

    pub fn sleep(&self, longest: Duration) {
        let mut deadline = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: the pointer is to a local.
        unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut deadline) };
        let nanos = deadline.tv_nsec + longest.as_nanos() as i64;
        (deadline.tv_sec, deadline.tv_nsec) = (deadline.tv_sec + nanos / 1_000_000_000, nanos % 1_000_000_000);
        self.cnc.futex(libc::FUTEX_WAIT_BITSET, self.seen, Some(&deadline), self.streams);
    }
}

impl Image {
    #[inline]
    pub fn wakers(&self) -> Wakers {
        self.log.requests().wakers()
    }

    /// The alarm serves for every image of this driver and stream that is then asked to `wake_waiters`.
    #[inline]
    pub fn alarm(&self, stream_id: StreamId) -> Alarm {
        let cnc = self.counter.cnc().clone();
        Alarm { seen: cnc.command_field(CORRELATION_COUNTER).load(Acquire) as u32, cnc, streams: bit_of(stream_id) }
    }

    /// Asks the next write to end the sleep of each `Alarm`.
    #[inline]
    pub fn wake_waiters(&self) {
        if self.wakers() != Wakers::None {
            self.log.requests().ask_for_waiters();
        }
    }

    /// Asks the next write to make that socket readable.
    #[inline]
    pub fn wake_socket(&self, name: SocketName) -> WakeUp {
        if self.wakers() == Wakers::None { WakeUp::InDoubt } else { self.log.requests().ask_for_socket(name.0) }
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
    /// Called after every write, in the place of all else.
    bell: Option<Box<dyn Fn() + Send>>,
}

// SAFETY: the pointer is to an atomic that is static, or in the mapping that `publication` keeps alive.
unsafe impl Send for Sleepers {}

impl Sleepers {
    pub fn of(publication: Arc<PublicationLog>, should_wake: bool) -> Self {
        static NO_REQUESTS: AtomicI32 = AtomicI32::new(0);
        let requests = publication.log.requests();
        if !should_wake {
            requests.mark_silent_writer();
            publication.limit.cnc().ring_driver();
            return Self { requests: &raw const NO_REQUESTS, fenced_writes_left: 0.into(), publication, bell: None };
        }
        requests.mark(if publication.is_exclusive { Wakers::All } else { Wakers::Some });
        Self { requests: requests.word(), fenced_writes_left: 0.into(), publication, bell: None }
    }

    /// For a log whose only reader is in this process, and is woken by `bell`.
    pub fn ringing(publication: Arc<PublicationLog>, bell: Box<dyn Fn() + Send>) -> Self {
        static STANDING_REQUEST: AtomicI32 = AtomicI32::new(1);
        Self { requests: &raw const STANDING_REQUEST, fenced_writes_left: 0.into(), publication, bell: Some(bell) }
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
        if let Some(ring) = &self.bell {
            return ring();
        }
        let PublicationLog { log, limit, sent, id, stream_id, is_exclusive, .. } = &*self.publication;
        let (requests, cnc) = (log.requests(), limit.cnc());
        self.fenced_writes_left.update(|left| left.saturating_sub(1));
        let next = if self.fenced_writes_left.get() > 0 { WakeUp::Promised } else { WakeUp::InDoubt };
        let taken = requests.take(log.tail_position().0, next);
        let has_reached_all = cnc.wake_readers(requests, taken, *stream_id, None);
        let needs_sender = taken.has_driver() && sent.is_some();
        if taken.has_driver() && !(needs_sender && cnc.local_driver().is_some_and(|driver| driver.send(*id))) {
            cnc.ring_driver();
        }
        if taken.has_sockets() || needs_sender {
            self.fenced_writes_left.set(if has_reached_all && *is_exclusive { FENCED_WRITES } else { 0 });
        }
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
            let name = SocketName::random().unwrap();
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
