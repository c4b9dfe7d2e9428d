//! What the driver's thread sleeps on, and what a host's thread sleeps on in its place.
//!
//! Each has an epoll set. A receiver's socket is in both with `EPOLLEXCLUSIVE`, the seat's first, so a datagram wakes a
//! host that is seated and otherwise the driver. Sockets are edge-triggered, since Aeron leaves some errors unread.

use aconn_shm::SocketName;
use std::ffi::c_int;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixDatagram;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

/// The most events that one sleep takes. Any more end the next at once.
const MAX_EVENTS: usize = 64;
/// The most wake-ups that are taken from a socket at once. Any more end the next sleep.
const MAX_WAKE_UPS: usize = 16;

/// What an event is of.
const WAKE_UP: u64 = 0;
const NETWORK: u64 = 1;

/// What ended a sleep. With neither, its time did.
#[derive(Clone, Copy, Default)]
pub(super) struct Woken {
    pub by_name: bool,
    pub by_network: bool,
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
        Woken { by_name: has(WAKE_UP), by_network: has(NETWORK) }
    }

    /// Call it between a sleep that the name ended and the next.
    pub fn take_wake_ups(&self) {
        (0..MAX_WAKE_UPS).map_while(|_| self.socket.recv(&mut [0; 8]).ok()).count();
    }
}

pub(crate) struct Sockets {
    pub(super) driver: SleepSet,
    pub(super) seat: SleepSet,
    /// Only whoever is running the driver uses these two.
    datagrams: AtomicUsize,
    pub(super) is_seat_receiving: AtomicBool,
}

impl Sockets {
    pub fn open() -> io::Result<Self> {
        let (driver, seat) = (SleepSet::open()?, SleepSet::open()?);
        Ok(Self { driver, seat, datagrams: 0.into(), is_seat_receiving: false.into() })
    }

    /// The socket leaves the sets when it is closed.
    pub fn watch(&self, socket: RawFd, is_receivers: bool) -> io::Result<()> {
        if is_receivers {
            self.seat.add(socket, libc::EPOLLET | libc::EPOLLEXCLUSIVE, NETWORK)?;
        }
        self.driver.add(socket, libc::EPOLLET | libc::EPOLLEXCLUSIVE, NETWORK)
    }

    /// Aeron counts bytes as work, and so overlooks an empty datagram, behind which others may wait.
    pub fn count_datagrams(&self, count: usize) {
        self.datagrams.store(self.datagrams.load(Relaxed) + count, Relaxed);
    }

    /// How many have been received since the last call.
    pub(super) fn take_datagram_count(&self) -> usize {
        let count = self.datagrams.load(Relaxed);
        self.datagrams.store(0, Relaxed);
        count
    }

    /// The seat's name, if the host in it is the one that is receiving, and so needs no wake-up.
    pub fn receiving_seat(&self) -> Option<SocketName> {
        self.is_seat_receiving.load(Relaxed).then_some(self.seat.name)
    }
}
