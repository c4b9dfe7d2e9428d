//! The descriptor that a host sleeps on: a datagram socket, which is readable while it holds a datagram.
//!
//! The library's own writers send one directly. The conductor looks every millisecond, for all else.

use crate::shm::SocketName;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

pub(super) const SAMPLING_PERIOD: Duration = Duration::from_millis(1);
/// Any more are left for the next poll.
const MAX_TAKEN: usize = 16;

#[repr(u8)]
enum State {
    /// The host's last poll found nothing.
    Asleep,
    /// It may have more to read, and the socket may not show that yet.
    Awake,
    Readable,
}

pub struct Descriptor {
    socket: UnixDatagram,
    name: SocketName,
    address: SocketAddr,
    state: AtomicU8,
}

impl Descriptor {
    pub fn open() -> io::Result<Self> {
        let name = SocketName(getrandom::u64()? as i64 | 1);
        let address = name.address()?;
        let socket = UnixDatagram::bind_addr(&address)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, name, address, state: AtomicU8::new(State::Awake as u8) })
    }

    pub fn raw(&self) -> RawFd {
        self.socket.as_raw_fd()
    }

    pub fn name(&self) -> SocketName {
        self.name
    }

    /// The host is about to read. Unless it then falls asleep, the conductor makes the socket readable.
    #[inline]
    pub fn note_awake(&self) {
        if self.state.load(Relaxed) == State::Asleep as u8 {
            self.state.store(State::Awake as u8, Release);
        }
    }

    /// The host has found nothing to read. It must look once more after this.
    pub fn fall_asleep(&self) {
        for _ in 0..MAX_TAKEN {
            if self.socket.recv(&mut []).is_err() {
                break;
            }
        }
        self.state.store(State::Asleep as u8, SeqCst);
    }

    pub fn make_readable(&self) {
        // The state comes first, so that a host which empties the socket always has the last word on it.
        let was_readable = self.state.swap(State::Readable as u8, AcqRel) == State::Readable as u8;
        if !was_readable && self.socket.send_to_addr(&[], &self.address).is_err() {
            self.state.store(State::Awake as u8, Release);
        }
    }

    pub(super) fn sample(&self, has_work: impl FnOnce() -> bool) {
        let state = self.state.load(Acquire);
        if state == State::Awake as u8 || (state == State::Asleep as u8 && has_work()) {
            self.make_readable();
        }
    }
}
