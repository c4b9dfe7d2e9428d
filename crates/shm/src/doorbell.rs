//! What a driver and its clients keep in `cnc.dat` to wake each other.
//!
//! All of it lies in the padding of the command ring's trailer, which Aeron's drivers leave zero.

use super::cnc::{Cnc, Ringer};
use super::handshake::{Doorbell, SocketList};
use super::headers::rb_descriptor;
use super::local_driver::{self, LocalDriver};
use super::socket_name::SocketName;
use std::os::unix::net::UnixDatagram;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

// Offsets in the trailer.
const DOORBELL: usize = 0;
const SLEEPING_CLIENTS: usize = 16;
const COUNTS: usize = rb_descriptor::CONSUMER_HEARTBEAT + 64;
const _: () = assert!(SLEEPING_CLIENTS + size_of::<SleepingClients>() <= rb_descriptor::TAIL_POSITION);
const _: () = assert!(COUNTS + size_of::<SleepCounts>() <= rb_descriptor::SIZE);

/// How often the driver has done each of these.
#[repr(C)]
pub struct SleepCounts {
    /// Sleeps that only a wake-up or one of Aeron's timers would end.
    pub sleeps: AtomicI64,
    /// Sleeps of at most a millisecond, since something might change with no wake-up.
    pub naps: AtomicI64,
    /// Sleeps and naps that the doorbell ended.
    pub rings: AtomicI64,
    /// Times that a datagram found readers asleep.
    pub reader_wakes: AtomicI64,
    pub sends_by_hosts: AtomicI64,
    pub receives_by_hosts: AtomicI64,
}

/// Clients that sleep until the driver has done something for them. Each joins a list, fences, and looks once more.
#[repr(C)]
pub struct SleepingClients {
    /// Not 0 if this driver wakes them.
    pub are_woken: AtomicI64,
    unused: i64,
    /// Woken after any response.
    pub for_response: SocketList<4>,
    /// Woken after a publisher's limit may have moved.
    pub for_room: SocketList<4>,
}

impl Cnc {
    /// # Safety
    /// `T` is made of atomic integers, and fits in the trailer at `offset`.
    #[inline]
    unsafe fn in_trailer<T>(&self, offset: usize) -> &T {
        let start = self.command_field(offset).as_ptr().addr();
        // SAFETY: the caller's promise. `command_field` has checked the alignment, and `Cnc::over` the trailer's end.
        unsafe { &*self.mapping.base().with_addr(start).cast() }
    }

    #[inline]
    pub fn doorbell(&self) -> &Doorbell {
        // SAFETY: it is two atomics, which end before the sleeping clients.
        unsafe { self.in_trailer(DOORBELL) }
    }

    pub fn sleep_counts(&self) -> &SleepCounts {
        // SAFETY: it is atomics, whose room is asserted above.
        unsafe { self.in_trailer(COUNTS) }
    }

    pub fn sleeping_clients(&self) -> &SleepingClients {
        // SAFETY: it is atomics, whose room is asserted above.
        unsafe { self.in_trailer(SLEEPING_CLIENTS) }
    }

    /// A client's first command makes it, so no offer has to.
    fn ringer(&self) -> Option<&Ringer> {
        let name = SocketName(self.doorbell().name()?);
        let connect = || {
            let socket = UnixDatagram::unbound().ok()?;
            socket.set_nonblocking(true).and_then(|()| socket.connect_addr(&name.address()?)).ok()?;
            Some(Ringer { socket, local_driver: local_driver::find(name) })
        };
        self.ringer.get_or_init(connect).as_ref()
    }

    /// False if the driver's doorbell is beyond reach, as it is from another network namespace.
    pub fn can_ring_driver(&self) -> bool {
        self.doorbell().name().is_none() || self.ringer().is_some()
    }

    /// Call it after giving the driver work. It makes a system call only if the driver sleeps, and never blocks.
    pub fn ring_driver(&self) {
        if let (Some(ringer), Some(name)) = (self.ringer(), self.doorbell().name())
            && self.doorbell().ring()
        {
            // A socket that is full is readable already, and a driver that has ended is noticed by the conductor.
            _ = ringer.socket.send(&SocketName(name).password());
        }
    }

    /// The driver, if it is in this process and lets hosts do its work.
    pub fn local_driver(&self) -> Option<Arc<dyn LocalDriver>> {
        self.ringer.get()?.as_ref()?.local_driver.as_ref()?.upgrade()
    }
}
