//! What the driver's thread sleeps on, and what a host's thread sleeps on in its place.
//!
//! Each has an epoll set. A receiver's socket is in both with `EPOLLEXCLUSIVE`, the seat's first, so a datagram wakes a
//! host that is seated and otherwise the driver. Sockets are edge-triggered, since Aeron leaves some errors unread.

use aconn_shm::SocketName;
use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

/// The most events that one sleep takes. Any more end the next at once.
const MAX_EVENTS: usize = 64;

/// What an event is of.
const WAKE_UP: u64 = 0;
const SENDER: u64 = 1;
const RECEIVER: u64 = 2;

/// What ended a sleep. With none of these, its time did.
#[derive(Clone, Copy, Default)]
pub(super) struct Woken {
    pub by_name: bool,
    pub by_sender: bool,
    pub by_receiver: bool,
}

/// An epoll set, with a named socket in it.
pub(super) struct SleepSet {
    epoll: OwnedFd,
    socket: UnixDatagram,
    pub name: SocketName,
}

impl SleepSet {
    fn open() -> io::Result<Self> {
        // SAFETY: it takes only a flag.
        let descriptor = unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) };
        if descriptor < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        let epoll = unsafe { OwnedFd::from_raw_fd(descriptor) };
        let name = SocketName::random()?;
        let set = Self { epoll, socket: name.bind()?, name };
        set.add(set.socket.as_raw_fd(), 0, WAKE_UP)?;
        Ok(set)
    }

    fn add(&self, socket: RawFd, flags: c_int, kind: u64) -> io::Result<()> {
        let mut event = libc::epoll_event { events: (libc::EPOLLIN | flags) as u32, u64: kind };
        // SAFETY: the pointer is to a local, which the kernel copies.
        let result = unsafe { libc::epoll_ctl(self.epoll.as_raw_fd(), libc::EPOLL_CTL_ADD, socket, &raw mut event) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    /// A time of a millisecond or more is rounded up to whole ones.
    pub fn sleep(&self, longest: Duration) -> Woken {
        let mut millis = longest.as_micros().div_ceil(1000).min(c_int::MAX as u128) as c_int;
        if longest < Duration::from_millis(1) {
            let mut set = libc::pollfd { fd: self.epoll.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            let timeout = libc::timespec { tv_sec: 0, tv_nsec: longest.subsec_nanos().into() };
            // SAFETY: the pointers are to locals, or NULL.
            if unsafe { libc::ppoll(&raw mut set, 1, &raw const timeout, std::ptr::null()) } <= 0 {
                return Woken::default();
            }
            millis = 0;
        }
        let mut events = [libc::epoll_event { events: 0, u64: 0 }; MAX_EVENTS];
        // SAFETY: the pointer and the length are those of `events`.
        let count = unsafe { libc::epoll_wait(self.epoll.as_raw_fd(), events.as_mut_ptr(), MAX_EVENTS as _, millis) };
        let has = |kind| events[..count.max(0) as usize].iter().any(|event| { event.u64 } == kind);
        Woken { by_name: has(WAKE_UP), by_sender: has(SENDER), by_receiver: has(RECEIVER) }
    }

    /// Call it between a sleep that the name ended and the next. A second wake-up is rare, and ends that one.
    pub fn take_wake_up(&self) {
        _ = self.socket.recv(&mut [0; 8]);
    }
}

pub(crate) struct Sockets {
    pub(super) driver: SleepSet,
    pub(super) seat: SleepSet,
    /// A receiver's socket may hold a datagram that will cause no further event.
    has_unread: AtomicBool,
    /// Whether a socket with no event is taken to be empty. Only whoever runs the driver uses this and the next two.
    pub(super) goes_by_events: AtomicBool,
    has_received: AtomicBool,
    pub(super) is_seat_receiving: AtomicBool,
}

impl Sockets {
    pub fn open() -> io::Result<Self> {
        let (driver, seat) = (SleepSet::open()?, SleepSet::open()?);
        let [has_unread, goes_by_events, has_received, is_seat_receiving] = Default::default();
        Ok(Self { driver, seat, has_unread, goes_by_events, has_received, is_seat_receiving })
    }

    /// The socket leaves the sets when it is closed.
    pub fn watch(&self, socket: RawFd, is_receivers: bool) -> io::Result<()> {
        let flags = libc::EPOLLET | libc::EPOLLEXCLUSIVE;
        if is_receivers {
            self.seat.add(socket, flags, RECEIVER)?;
        }
        self.driver.add(socket, flags, if is_receivers { RECEIVER } else { SENDER })
    }

    /// Runs `poll`, which reads an agent's sockets in batches of `capacity`, unless they are known to be empty.
    pub fn poll(&self, is_sender: bool, capacity: usize, poll: impl FnOnce() -> c_int) -> c_int {
        let has_unread = !is_sender && self.has_unread() && self.has_unread.swap(false, AcqRel);
        if self.goes_by_events.load(Relaxed) && !has_unread {
            return 0;
        }
        let count = poll();
        if count > 0 {
            self.has_received.store(true, Relaxed);
            if !is_sender && count as usize >= capacity {
                self.note_unread();
            }
        }
        count
    }

    pub(super) fn has_unread(&self) -> bool {
        self.has_unread.load(Acquire)
    }

    pub(super) fn note_unread(&self) {
        self.has_unread.store(true, Release);
    }

    /// Whether a datagram has come since the last call. Aeron counts bytes as work, and so overlooks an empty one.
    pub(super) fn take_received(&self) -> bool {
        let has_received = self.has_received.load(Relaxed);
        self.has_received.store(false, Relaxed);
        has_received
    }

    /// The seat's name, if the host in it is the one that is receiving, and so needs no wake-up.
    pub fn receiving_seat(&self) -> Option<SocketName> {
        self.is_seat_receiving.load(Relaxed).then_some(self.seat.name)
    }
}
