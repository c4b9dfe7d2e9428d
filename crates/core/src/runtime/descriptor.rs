//! The descriptor that a host sleeps on: a datagram socket, which is readable while it holds a datagram.
//!
//! This library's own writers send the datagram themselves. For other writers, and for notices, the conductor samples
//! the source every millisecond. It stops that while every writer has promised to wake the host.

use aconn_shm::{SocketName, WakeUp};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

pub(super) const SAMPLING_PERIOD: Duration = Duration::from_millis(1);
/// The most datagrams that are taken from the socket as the host falls asleep. Any more are left for its next poll.
const MAX_TAKEN: usize = 16;
/// A writer sends the socket's password. This process sends one byte more, so that the two can be told apart.
const OWN_LENGTH: usize = 9;

#[repr(u8)]
enum State {
    /// The host's last poll found nothing.
    Asleep,
    /// The host may have more to read, and the socket may not show that yet.
    Awake,
    Readable,
}

/// Whether the conductor looks every millisecond. Otherwise it looks after each long nap, in case a writer was killed.
#[repr(u8)]
enum Sampling {
    Needed,
    Needless,
    /// The conductor has seen that sampling is needless, and may be in a long nap.
    Stopped,
}

pub(crate) struct Descriptor {
    socket: UnixDatagram,
    name: SocketName,
    address: SocketAddr,
    state: AtomicU8,
    sampling: AtomicU8,
}

impl Descriptor {
    pub fn open() -> io::Result<Self> {
        let name = SocketName::random()?;
        let (address, socket) = (name.address()?, name.bind()?);
        let (state, sampling) = (AtomicU8::new(State::Awake as u8), AtomicU8::new(Sampling::Needed as u8));
        Ok(Self { socket, name, address, state, sampling })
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
    ///
    /// `ask_writers` asks them to wake it. Returns true if the conductor must be woken, to begin sampling again.
    #[must_use]
    pub fn fall_asleep(&self, ask_writers: impl FnOnce() -> WakeUp) -> bool {
        let lengths = (0..MAX_TAKEN).map_while(|_| self.socket.recv(&mut [0; OWN_LENGTH]).ok());
        // A writer's promise may be to other readers, and this one beyond its reach.
        let was_woken_by_writer = lengths.min().is_some_and(|length| length < OWN_LENGTH);
        self.state.store(State::Asleep as u8, SeqCst);
        if ask_writers() == WakeUp::Promised && was_woken_by_writer {
            _ = self.sampling.compare_exchange(Sampling::Needed as u8, Sampling::Needless as u8, AcqRel, Acquire);
            return false;
        }
        self.sampling.swap(Sampling::Needed as u8, AcqRel) == Sampling::Stopped as u8
    }

    pub fn make_readable(&self) {
        // The state comes first, so that a host which empties the socket always has the last word on it.
        let was_readable = self.state.swap(State::Readable as u8, AcqRel) == State::Readable as u8;
        let mut datagram = [0; OWN_LENGTH];
        datagram[..OWN_LENGTH - 1].copy_from_slice(&self.name.password());
        if !was_readable && self.socket.send_to_addr(&datagram, &self.address).is_err() {
            self.state.store(State::Awake as u8, Release);
        }
    }

    /// Makes the socket readable if the host has work. Returns whether it must be called again within
    /// `SAMPLING_PERIOD`.
    pub(super) fn sample(&self, has_work: impl FnOnce() -> bool) -> bool {
        let state = self.state.load(Acquire);
        if state == State::Awake as u8 || (state == State::Asleep as u8 && has_work()) {
            self.make_readable();
        }
        let stopping =
            self.sampling.compare_exchange(Sampling::Needless as u8, Sampling::Stopped as u8, AcqRel, Acquire);
        stopping == Err(Sampling::Needed as u8)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sampling_stops_only_while_a_writer_that_has_reached_it_promises_to_again() {
        let descriptor = Descriptor::open().unwrap();
        let password = descriptor.name.password();
        let write = || _ = UnixDatagram::unbound().unwrap().send_to_addr(&password, &descriptor.address).unwrap();
        // Whether the conductor is woken, and whether it then goes on sampling.
        let sleep = |wake_up| (descriptor.fall_asleep(|| wake_up), descriptor.sample(|| false));
        descriptor.make_readable();
        assert_eq!(sleep(WakeUp::Promised), (false, true));
        write();
        assert_eq!(sleep(WakeUp::InDoubt), (false, true));
        for _ in 0..2 {
            write();
            assert_eq!(sleep(WakeUp::Promised), (false, false));
        }
        write();
        assert_eq!(sleep(WakeUp::InDoubt), (true, true));
        assert_eq!(sleep(WakeUp::InDoubt), (false, true));
    }
}
