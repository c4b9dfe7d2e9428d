//! The idle strategy of a driver with one thread: it sleeps on its sockets, its timers and its doorbell.

mod cycle_time;
mod hosts;
mod outlook;
mod sockets;

pub(super) use sockets::Sockets;

use super::sys;
use aconn_shm::{Cnc, LocalDriver, register_local_driver};
use hosts::Hosts;
use outlook::{Lookout, Need};
use sockets::Woken;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

// Aeron's back-off, as the other threading modes have it.
const SPINS: u32 = 10;
const YIELDS: u32 = 20;
const SHORTEST_NAP: Duration = Duration::from_micros(1);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// After so many duty cycles with work and no real pause, traffic is dense, and worth spinning for.
const DENSE_CYCLES: u32 = 16;
const PAUSE_NANOS: i64 = 100_000;

/// For so many duty cycles after a wake-up, only the sockets that had an event are read. That is enough for one message.
const CYCLES_BY_EVENTS: u32 = 2;

/// What ends a sleep when nobody wakes the driver.
#[derive(Clone, Copy)]
pub(super) enum Bound {
    Timers,
    /// All but the conductor's, which comes so often that it would hide the loss of another.
    #[cfg(test)]
    TimersOfStreams,
    /// A test can then tell that a wake-up has delivered.
    #[cfg(test)]
    Nothing,
}

#[cfg(test)]
thread_local! {
    /// For the drivers that this thread starts.
    pub(super) static BOUND: std::cell::Cell<Bound> = const { std::cell::Cell::new(Bound::Timers) };
}

fn now_nanos() -> i64 {
    // SAFETY: it only reads a clock.
    unsafe { sys::aeron_nano_clock() }
}

pub(super) struct Sleep {
    sockets: Arc<Sockets>,
    cnc: Arc<Cnc>,
    hosts: Arc<Hosts>,
    bound: Bound,
    lookout: Lookout,
    /// What ended the last sleep, until that has been dealt with.
    woken: Woken,
    is_polled: bool,
    cycles_since_sleep: u32,
    /// Since the last pause.
    busy_cycles: u32,
    /// With the next two, since the last work.
    idle_cycles: u32,
    has_cycled_again: bool,
    nap: Duration,
}

impl Sleep {
    /// Opens the doorbell. With `may_lend`, this process's hosts may send and receive for the driver.
    pub fn new(sockets: Arc<Sockets>, cnc: Arc<Cnc>, may_lend: bool) -> Self {
        let hosts = Arc::new(Hosts::new(sockets.clone(), cnc.clone()));
        if may_lend {
            let local: Arc<dyn LocalDriver> = hosts.clone();
            register_local_driver(sockets.driver.name, Arc::downgrade(&local));
        }
        cnc.doorbell().open(sockets.driver.name.0);
        Self {
            sockets,
            cnc,
            hosts,
            #[cfg(not(test))]
            bound: Bound::Timers,
            #[cfg(test)]
            bound: BOUND.get(),
            lookout: Lookout::default(),
            woken: Woken::default(),
            is_polled: false,
            cycles_since_sleep: 0,
            busy_cycles: 0,
            idle_cycles: 0,
            has_cycled_again: false,
            nap: SHORTEST_NAP,
        }
    }

    /// Whether the receiver is the likeliest to have work.
    pub fn was_woken_by_receiver(&self) -> bool {
        self.woken.by_receiver
    }

    /// Call it after each duty cycle. `awaits_thread` says that another thread's result will come with no wake-up.
    ///
    /// # Safety
    /// The caller is running all of `driver`.
    pub unsafe fn idle(&mut self, driver: *mut sys::aeron_driver_t, has_worked: bool, awaits_thread: bool) {
        self.cycles_since_sleep = self.cycles_since_sleep.saturating_add(1);
        if self.cycles_since_sleep >= CYCLES_BY_EVENTS {
            self.sockets.goes_by_events.store(false, Relaxed);
        }
        self.woken.by_receiver = false;
        // A sender's socket gives a pending error before its datagrams, so it is read twice.
        if has_worked | self.sockets.take_received() | std::mem::take(&mut self.woken.by_sender) {
            self.busy_cycles = self.busy_cycles.saturating_add(1);
            (self.idle_cycles, self.has_cycled_again, self.nap) = (0, false, SHORTEST_NAP);
            return;
        }
        if self.idle_cycles < SPINS + YIELDS && (self.is_polled || self.busy_cycles >= DENSE_CYCLES) {
            self.idle_cycles += 1;
            return if self.idle_cycles <= SPINS { std::hint::spin_loop() } else { std::thread::yield_now() };
        }
        if std::mem::take(&mut self.woken.by_name) {
            self.sockets.driver.take_wake_up();
        }
        let now = now_nanos();
        // SAFETY: the caller's promise.
        let outlook = unsafe { self.lookout.survey(driver, &self.cnc, now) };
        self.is_polled = outlook.is_polled;
        if outlook.need == Need::Cycle && !std::mem::replace(&mut self.has_cycled_again, true) {
            return;
        }
        if self.cnc.doorbell().fall_asleep() {
            let due_nanos = Some(outlook.due_nanos).filter(|_| outlook.need == Need::Nothing && !awaits_thread);
            // SAFETY: the caller's promise.
            unsafe { self.sleep(driver, now, due_nanos) };
        }
        self.cnc.doorbell().wake_up();
    }

    /// `start` is the time of the survey. With no `due_nanos` it is a nap.
    ///
    /// # Safety
    /// The caller is running all of `driver`.
    unsafe fn sleep(&mut self, driver: *mut sys::aeron_driver_t, start: i64, due_nanos: Option<i64>) {
        let counts = self.cnc.sleep_counts();
        let longest = if let Some(due_nanos) = due_nanos {
            counts.sleeps.fetch_add(1, Relaxed);
            // SAFETY: the caller's promise.
            self.longest_sleep(due_nanos, unsafe { (*driver).conductor.timeout_check_deadline_ns }, start)
        } else {
            counts.naps.fetch_add(1, Relaxed);
            let next = LONGEST_NAP.min(self.nap * 2);
            std::mem::replace(&mut self.nap, next)
        };
        let end;
        // SAFETY: the caller's promise.
        unsafe {
            cycle_time::end(driver, start);
            (self.woken, end) = self.hosts.lend_during(driver, || (self.sockets.driver.sleep(longest), now_nanos()));
            // A thread that has overslept was held up, and that does count.
            cycle_time::begin(driver, start + longest.as_nanos().min((end - start) as u128) as i64);
        }
        let Woken { by_name, by_sender, by_receiver } = self.woken;
        counts.rings.fetch_add(by_name.into(), Relaxed);
        self.sockets.goes_by_events.store((by_name || by_receiver) && !by_sender, Relaxed);
        if by_receiver {
            self.sockets.note_unread();
        }
        (self.has_cycled_again, self.cycles_since_sleep) = (false, 0);
        if end - start > PAUSE_NANOS {
            self.busy_cycles = 0;
        }
    }

    /// Timers that are close together are served together, as they are by a driver that naps.
    fn longest_sleep(&self, streams_due_nanos: i64, conductor_due_nanos: i64, now: i64) -> Duration {
        let timers = match self.bound {
            Bound::Timers => streams_due_nanos.min(conductor_due_nanos),
            #[cfg(test)]
            Bound::TimersOfStreams => streams_due_nanos,
            #[cfg(test)]
            Bound::Nothing => i64::MAX,
        };
        let doubt = Some(self.lookout.doubt_until()).filter(|&until| until > now);
        let end = doubt.map_or(timers, |until| until.min(timers));
        LONGEST_NAP.max(Duration::from_nanos((end - now).max(0) as u64))
    }
}
