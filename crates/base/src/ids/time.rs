//! Times on some host's wall clock, which can be wrong or be set back. One minus another is a number of their units.

use std::time::{Duration, SystemTime};

#[inline]
fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

number! {
    /// Milliseconds since 1970 began in UTC, as in heartbeats and in an Archive's catalogue.
    EpochMillis(i64)
}
point!(EpochMillis);

impl EpochMillis {
    /// The time by this host's clock. The conductor asks its `Environment` instead, whose clock can be simulated.
    pub fn now() -> Self {
        Self(since_epoch().as_millis() as i64)
    }
}

number! {
    /// Nanoseconds since 1970 began in UTC, as in the values that `stampTime` gives to messages.
    EpochNanos(i64)
}
point!(EpochNanos);

impl EpochNanos {
    /// The time by this host's clock.
    #[inline]
    pub fn now() -> Self {
        Self(since_epoch().as_nanos() as i64)
    }
}
