//! Lists a driver's sessions after it has had an error.
//!
//! A driver that fails part-way through linking a session, as when it runs out of counters, tells none of the
//! subscribers that it left out. Each finds that out by comparing this list with what it was given.

use super::barrier::Barrier;
use aconn_base::deadline::Every;
use aconn_shm::{Cnc, StreamKey, counter_type, system_counter};
use std::time::{Duration, Instant};

/// A survey reads every counter.
const MIN_PERIOD: Duration = Duration::from_millis(50);
const SESSION_TYPES: [i32; 3] =
    [counter_type::PUBLISHER_LIMIT, counter_type::SENDER_POSITION, counter_type::RECEIVER_HIGH_WATER_MARK];

/// Each session's counters, with their types.
pub(super) type Sessions = Vec<(i32, StreamKey)>;

pub(super) struct Survey {
    errors_seen: i64,
    period: Every,
    /// Sessions that the driver may still be linking.
    under_way: Option<(Sessions, Barrier)>,
    /// Rises with each new list.
    pub number: u64,
    pub sessions: Sessions,
}

pub(super) fn list_sessions(cnc: &Cnc) -> Sessions {
    let counters =
        cnc.counters().filter(|counter| counter.is_allocated() && SESSION_TYPES.contains(&counter.type_id()));
    counters.map(|counter| (counter.type_id(), counter.stream_key())).collect()
}

impl Survey {
    pub fn new(cnc: &Cnc, now: Instant) -> Self {
        let (errors_seen, period) = (cnc.system_counter(system_counter::ERRORS), Every::new(MIN_PERIOD, now));
        Self { errors_seen, period, under_way: None, number: 0, sessions: Vec::new() }
    }

    /// The last list, and the one that is under way.
    pub fn all(&self) -> impl Iterator<Item = &(i32, StreamKey)> {
        self.sessions.iter().chain(self.under_way.iter().flat_map(|(sessions, _)| sessions))
    }

    /// `has_passed` is `Driver::has_passed`.
    pub fn poll(&mut self, cnc: &Cnc, now: Instant, has_passed: impl FnOnce(&mut Barrier) -> bool) {
        let errors = cnc.system_counter(system_counter::ERRORS);
        if self.under_way.is_none() && errors != self.errors_seen && self.period.is_due(now) {
            self.errors_seen = errors;
            self.under_way = Some((list_sessions(cnc), Barrier::default()));
        }
        if let Some((sessions, _)) = self.under_way.take_if(|(_, barrier)| has_passed(barrier)) {
            (self.number, self.sessions) = (self.number + 1, sessions);
        }
    }
}
