//! The words in shared memory by which a sleeper and its wakers agree. Loom checks this file as it is.
//!
//! Nothing here makes a system call, and nobody waits for anybody, so a party may be killed between any two steps.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicI64, fence};

// Bits of `Requests::word`.
const WAKE_WAITERS: i32 = 1;
const WAKE_SOCKETS: i32 = 2;
/// Set by a log's only writer. It keeps the word from being 0, so each write is followed by `take`, which is a fence.
const FENCING: i32 = 4;
const WAKE_DRIVER: i32 = 8;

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

/// The names of sleepers' sockets, or 0.
#[repr(transparent)]
pub struct SocketList<const LENGTH: usize>([AtomicI64; LENGTH]);

impl<const LENGTH: usize> Default for SocketList<LENGTH> {
    fn default() -> Self {
        Self(std::array::from_fn(|_| AtomicI64::new(0)))
    }
}

impl<const LENGTH: usize> SocketList<LENGTH> {
    /// False if there is no room.
    #[inline]
    pub fn join(&self, name: i64) -> bool {
        self.has(name) || self.0.iter().any(|slot| slot.compare_exchange(0, name, AcqRel, Acquire).is_ok())
    }

    #[inline]
    pub fn has(&self, name: i64) -> bool {
        self.0.iter().any(|slot| slot.load(Acquire) == name)
    }

    /// Empties the list as it goes, so a dead sleeper is woken only once.
    pub fn take(&self) -> impl Iterator<Item = i64> {
        fence(SeqCst);
        let filled = self.0.iter().filter(|slot| slot.load(Relaxed) != 0);
        filled.map(|slot| slot.swap(0, AcqRel)).filter(|&name| name != 0)
    }
}

/// Who has asked to be woken by the next write to a log. It lies at the end of the log's metadata.
#[derive(Default)]
#[repr(C)]
pub struct Requests {
    /// A write that ends before this position leaves the driver asleep.
    ring_from: AtomicI64,
    has_silent_writer: AtomicI32,
    unused: i32,
    word: AtomicI32,
    wakers: AtomicI32,
    /// A reader that finds no room is left to its conductor.
    pub sockets: SocketList<31>,
}

/// The requests that a writer has taken, and must act on.
#[derive(Clone, Copy)]
pub struct Taken(i32);

impl Taken {
    pub fn has_waiters(self) -> bool {
        self.0 & WAKE_WAITERS != 0
    }

    pub fn has_sockets(self) -> bool {
        self.0 & WAKE_SOCKETS != 0
    }

    pub fn has_driver(self) -> bool {
        self.0 & WAKE_DRIVER != 0
    }
}

/// A sleeper's side. After it has asked, it looks at the log once more.
impl Requests {
    #[inline]
    pub fn wakers(&self) -> Wakers {
        match self.wakers.load(Relaxed) {
            mark if mark == Wakers::All as i32 => Wakers::All,
            mark if mark == Wakers::Some as i32 => Wakers::Some,
            _ => Wakers::None,
        }
    }

    /// Whether the log has had a sink that is told to wake nobody.
    pub fn has_silent_writer(&self) -> bool {
        self.has_silent_writer.load(Acquire) != 0
    }

    #[inline]
    fn ask(&self, request: i32) -> WakeUp {
        if self.word.fetch_or(request, SeqCst) & FENCING != 0 { WakeUp::Promised } else { WakeUp::InDoubt }
    }

    #[inline]
    pub fn ask_for_waiters(&self) {
        self.ask(WAKE_WAITERS);
    }

    #[inline]
    pub fn ask_for_socket(&self, name: i64) -> WakeUp {
        if self.sockets.join(name) { self.ask(WAKE_SOCKETS) } else { WakeUp::InDoubt }
    }

    /// None if the driver's last request still stands.
    pub fn ask_for_driver(&self) -> Option<WakeUp> {
        (self.word.load(Acquire) & WAKE_DRIVER == 0).then(|| self.ask(WAKE_DRIVER))
    }

    pub fn ring_from(&self) -> i64 {
        self.ring_from.load(Relaxed)
    }

    pub fn set_ring_from(&self, position: i64) {
        self.ring_from.store(position, Relaxed);
    }
}

/// A writer's side.
impl Requests {
    pub fn mark(&self, wakers: Wakers) {
        self.wakers.store(wakers as i32, Relaxed);
    }

    pub fn mark_silent_writer(&self) {
        self.has_silent_writer.store(1, Release);
    }

    /// While this is 0, a write need not be followed by `take`.
    pub fn word(&self) -> &AtomicI32 {
        &self.word
    }

    /// Call it after a write that ended at `position`. With `Promised`, the caller is the log's only writer, and will
    /// call it after the next write too.
    pub fn take(&self, position: i64, next: WakeUp) -> Taken {
        let left = if position < self.ring_from() { WAKE_DRIVER } else { 0 };
        let fencing = if next == WakeUp::Promised { FENCING } else { 0 };
        if fencing == 0 && self.word.load(Relaxed) == left {
            return Taken(0);
        }
        let word = self.word.fetch_and(left | fencing, SeqCst);
        if fencing & !word != 0 {
            self.word.fetch_or(FENCING, SeqCst);
        }
        Taken(word & !left)
    }

    /// For a writer that takes requests after every write anyway, and has found a sleeper beyond its reach.
    pub fn withdraw_promise(&self) {
        self.word.fetch_and(!FENCING, SeqCst);
    }
}

const AWAKE: i32 = 0;
const ASLEEP: i32 = 1;
const RUNG: i32 = 2;

/// One sleeper, with any number of ringers. A ring stays until the sleeper has noticed it, so none is lost.
#[derive(Default)]
#[repr(C)]
pub struct Doorbell {
    /// Of the sleeper's socket. 0 if nobody sleeps here.
    name: AtomicI64,
    state: AtomicI32,
}

impl Doorbell {
    pub fn open(&self, name: i64) {
        self.name.store(name, Release);
    }

    #[inline]
    pub fn name(&self) -> Option<i64> {
        Some(self.name.load(Acquire)).filter(|&name| name != 0)
    }

    /// Call it after giving the sleeper work. True if the caller must then wake the socket.
    #[must_use]
    pub fn ring(&self) -> bool {
        self.state.swap(RUNG, AcqRel) == ASLEEP
    }

    /// False if it has been rung since `wake_up`. Either way `wake_up` comes next, and then a look for work.
    #[must_use]
    pub fn fall_asleep(&self) -> bool {
        self.state.compare_exchange(AWAKE, ASLEEP, AcqRel, Acquire).is_ok()
    }

    pub fn wake_up(&self) {
        self.state.swap(AWAKE, AcqRel);
    }

    pub fn is_asleep(&self) -> bool {
        self.state.load(Acquire) == ASLEEP
    }
}
