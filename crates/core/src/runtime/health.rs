//! What an alert needs to know of a handle, beyond its metrics. The conductor works it out.

use aconn_base::config::MAX_ARCHIVES;
use aconn_base::ids::{EpochMillis, Position};
use std::collections::VecDeque;

/// The most samples of a backlog that are kept. Beyond that, each two are merged into one.
const MAX_SAMPLES: usize = 256;

/// Whether a handle is doing its job. The numbers are stored in counters, which a later `aconn` may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Working = 0,
    /// The handle has lost its driver, or been refused by it.
    Reconnecting = 1,
    /// A source that no Archive answers, a sink that too few are recording, or a Cluster session with no leader.
    CutOff = 2,
    Failed = 3,
}

/// What a role knows of itself.
#[derive(Clone, Copy, Default)]
pub(crate) struct Vitals {
    pub is_cut_off: bool,
    /// The handle is a source that has not ended, so its host should be polling.
    pub needs_polls: bool,
    /// A source's stream bytes: all that it has read or passed over, and those that wait.
    pub read_bytes: i64,
    pub lag_bytes: i64,
    pub archive_in_use: Option<usize>,
    pub archive_count: usize,
    /// How far each Archive has recorded. None for one that does not answer a source, or record a sink.
    pub positions: [Option<Position>; MAX_ARCHIVES],
}

/// Works out one handle's health counters. They hold times of the wall clock, and not ages, so that those of a frozen
/// process grow old.
pub(super) struct Health {
    /// Samples of the backlog. Each is the total of bytes read and waiting, and when that total was first seen.
    arrivals: VecDeque<(i64, EpochMillis)>,
    message_count: u64,
    last_poll: EpochMillis,
    last_message: Option<EpochMillis>,
}

impl Health {
    /// The names of the health counters, which are followed by one position for each Archive. Append only. A value of
    /// -1 means none.
    pub const NAMES: [&str; 5] = ["condition", "last_message_time", "last_poll_time", "lag_millis", "archive_in_use"];

    pub fn new(now: EpochMillis) -> Self {
        Self { arrivals: VecDeque::new(), message_count: 0, last_poll: now, last_message: None }
    }

    /// Gives the counters' values.
    pub fn update(
        &mut self,
        now: EpochMillis,
        condition: Condition,
        vitals: Vitals,
        message_count: u64,
        was_polled: bool,
    ) -> impl Iterator<Item = i64> + use<> {
        if std::mem::replace(&mut self.message_count, message_count) != message_count {
            self.last_message = Some(now);
        }
        if was_polled {
            self.last_poll = now;
        }
        let lag_millis = self.lag_millis(now, vitals.read_bytes, vitals.lag_bytes);
        let in_use = vitals.archive_in_use.map_or(-1, |index| index as i64);
        let positions = vitals.positions.into_iter().map(|position| position.map_or(-1, i64::from));
        [condition as i64, self.last_message.map_or(-1, i64::from), self.last_poll.0, lag_millis, in_use]
            .into_iter()
            .chain(positions)
    }

    /// How long the oldest unread byte has been waiting.
    fn lag_millis(&mut self, now: EpochMillis, read: i64, waiting: i64) -> i64 {
        self.arrivals.retain(|&(total, _)| waiting > 0 && total > read);
        if waiting > 0 && self.arrivals.back().is_none_or(|&(total, _)| total < read + waiting) {
            if self.arrivals.len() == MAX_SAMPLES {
                let pairs = self.arrivals.make_contiguous().chunks(2);
                self.arrivals = pairs.map(|pair| (pair[1].0, pair[0].1)).collect();
            }
            self.arrivals.push_back((read + waiting, now));
        }
        debug_assert!(self.arrivals.len() <= MAX_SAMPLES && self.arrivals.iter().is_sorted_by_key(|(total, _)| total));
        self.arrivals.front().map_or(0, |&(_, time)| (now - time).max(0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lag_is_the_age_of_the_oldest_unread_byte() {
        let mut health = Health::new(EpochMillis(0));
        // A reader that stays 300 bytes behind a byte a millisecond.
        let lags = Vec::from_iter((0..10).map(|step| health.lag_millis(EpochMillis(step * 100), step * 100, 300)));
        assert_eq!(lags, [0, 100, 200, 200, 200, 200, 200, 200, 200, 200]);
        // The reader then stops, for far longer than there are samples.
        let stopped = (10..5000).map(|step| health.lag_millis(EpochMillis(step * 100), 900, step * 100 - 600)).last();
        assert_eq!(stopped, Some(499_900 - 700));
        assert!(health.arrivals.len() <= MAX_SAMPLES);
        assert_eq!(health.lag_millis(EpochMillis(500_000), 500_300, 0), 0);
    }
}
