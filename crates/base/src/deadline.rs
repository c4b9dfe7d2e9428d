//! Bounded waiting.

use std::time::{Duration, Instant};

/// 292 years, which can be added to any `Instant` without overflow.
const LONGEST_TIMEOUT: Duration = Duration::from_nanos(i64::MAX as u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(Instant);

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self(Instant::now() + timeout.min(LONGEST_TIMEOUT))
    }

    pub fn instant(self) -> Instant {
        self.0
    }

    pub fn has_passed(self) -> bool {
        Instant::now() >= self.0
    }

    pub fn remaining(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    /// How much of `timeout` has passed, if this deadline was made with that timeout.
    pub fn elapsed_of(self, timeout: Duration) -> Duration {
        timeout.min(LONGEST_TIMEOUT).saturating_sub(self.remaining())
    }
}

/// Spins, then yields, then sleeps for up to a millisecond at a time, until a deadline.
pub struct Backoff {
    deadline: Deadline,
    rounds: u32,
}

impl Backoff {
    const SPINS: u32 = 64;
    const YIELDS: u32 = 128;

    pub fn until(deadline: Deadline) -> Self {
        Self { deadline, rounds: 0 }
    }

    /// Never spins or yields. It is for waits on a thread or process that may need this core.
    pub fn sleeping_until(deadline: Deadline) -> Self {
        Self { deadline, rounds: Self::SPINS + Self::YIELDS }
    }

    /// Goes back to spinning.
    pub fn restart(&mut self) {
        self.rounds = 0;
    }

    pub fn remaining(&self) -> Duration {
        self.deadline.remaining()
    }

    /// Pauses once. False, at once, if the deadline has passed.
    pub fn pause(&mut self) -> bool {
        self.spin_or_plan_nap().map(std::thread::sleep).is_some()
    }

    /// As `spin_or_plan_nap`, for a sleep that another thread or process will probably end, and so with no spinning.
    pub fn plan_nap(&mut self) -> Option<Duration> {
        self.rounds = self.rounds.max(Self::SPINS + Self::YIELDS);
        self.spin_or_plan_nap()
    }

    /// As `pause`, but leaves any sleep to the caller, and gives its length.
    pub fn spin_or_plan_nap(&mut self) -> Option<Duration> {
        let remaining = Some(self.remaining()).filter(|remaining| !remaining.is_zero())?;
        self.rounds = self.rounds.saturating_add(1);
        let naps = self.rounds.checked_sub(Self::SPINS + Self::YIELDS);
        match naps {
            None if self.rounds < Self::SPINS => std::hint::spin_loop(),
            None => std::thread::yield_now(),
            Some(_) => {}
        }
        Some(remaining.min(Duration::from_micros(10 * u64::from(naps.unwrap_or(0).min(100)))))
    }
}

/// Tells when periodic work is due.
pub struct Every {
    period: Duration,
    next: Instant,
}

impl Every {
    /// First due one period from `now`.
    pub fn new(period: Duration, now: Instant) -> Self {
        Self { period, next: now + period }
    }

    pub fn next(&self) -> Instant {
        self.next
    }

    pub fn make_due(&mut self, now: Instant) {
        self.next = now;
    }

    pub fn is_due(&mut self, now: Instant) -> bool {
        let is_due = now >= self.next;
        if is_due {
            self.next = now + self.period;
        }
        is_due
    }
}
