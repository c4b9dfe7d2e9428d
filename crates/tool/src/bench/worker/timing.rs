//! How every row is timed, so that a row and its limit can be compared.

use crate::bench::figures::{Latency, Throughput};
use crate::failure::Result;
use std::time::{Duration, Instant};

/// A thousand messages a second, so that every party that can sleep does.
const INTERVAL: Duration = Duration::from_millis(1);
/// The end of each pause is spun, so that the lateness of this thread's timer is not taken for latency.
const SPIN: Duration = Duration::from_micros(200);

/// Warms `exchange` up, and then times it on a fixed schedule for `row_length`.
pub fn latency(row_length: Duration, mut exchange: impl FnMut() -> Result<()>) -> Result<Latency> {
    let (start, mut trials) = (Instant::now(), Vec::new());
    while trials.len() < 3 || start.elapsed() < row_length / 5 {
        let began = Instant::now();
        exchange()?;
        trials.push(began.elapsed());
    }
    // A schedule that a slow disk or a long link cannot keep would measure only the queue before it.
    let typical = Duration::from_nanos(Latency::of(trials, Duration::ZERO).p50_nanos);
    let (interval, start) = (INTERVAL.max(3 * typical), Instant::now());
    let samples = on_schedule(row_length, interval, |due| {
        std::thread::sleep(due.saturating_sub(start.elapsed() + SPIN));
        while start.elapsed() < due {
            std::hint::spin_loop();
        }
        exchange().map(|()| start.elapsed())
    })?;
    Ok(Latency::of(samples, interval))
}

/// `exchange_at` waits for a time of the schedule, and gives the time at which its exchange was over.
///
/// Each sample counts from when its message was due, so a stall shows in every message that it held up. Those that are
/// still unsent a quarter of a row after the end count with the wait that they have had.
fn on_schedule(
    row_length: Duration,
    interval: Duration,
    mut exchange_at: impl FnMut(Duration) -> Result<Duration>,
) -> Result<Vec<Duration>> {
    let count = (row_length.div_duration_f64(interval) as u32).max(1);
    let (mut samples, mut now) = (Vec::with_capacity(count as usize), Duration::ZERO);
    for due in (0..count).map(|index| interval * index) {
        if now < row_length + row_length / 4 {
            now = exchange_at(due)?;
        }
        samples.push(now - due);
    }
    Ok(samples)
}

/// What a row of throughput sends to.
pub trait Outlet {
    /// Sends some messages, and says how many.
    fn send_some(&mut self, message_length: usize) -> Result<u64>;
    /// Waits until all that were sent have arrived.
    fn settle(&mut self) -> Result<()>;
}

/// Sends as fast as it can, for half of `row_length` or up to `most` messages.
pub fn throughput(
    outlet: &mut impl Outlet,
    message_length: usize,
    row_length: Duration,
    most: u64,
) -> Result<Throughput> {
    let (start, mut sent) = (Instant::now(), 0);
    while sent == 0 || (sent < most && start.elapsed() < row_length / 2) {
        sent += outlet.send_some(message_length)?;
    }
    outlet.settle()?;
    Ok(Throughput { message_length, sent, arrived: sent, elapsed: start.elapsed() })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The samples of 20 messages, 10 ms apart, of which each takes 1 ms but the third.
    fn with_stall(stall_millis: u64) -> (Vec<u128>, usize) {
        let (mut now, mut sent) = (Duration::ZERO, 0);
        let samples = on_schedule(Duration::from_millis(200), Duration::from_millis(10), |due| {
            sent += 1;
            now = now.max(due) + Duration::from_millis(if sent == 3 { stall_millis } else { 1 });
            Ok(now)
        });
        (samples.unwrap().iter().map(Duration::as_millis).collect(), sent)
    }

    #[test]
    fn a_stall_counts_for_every_message_that_it_holds_up() {
        let (samples, sent) = with_stall(40);
        assert_eq!((&samples[..9], samples.len(), sent), (&[1, 1, 40, 31, 22, 13, 4, 1, 1][..], 20, 20));
    }

    #[test]
    fn a_stall_past_the_end_ends_the_row_and_omits_nothing() {
        let (samples, sent) = with_stall(1000);
        assert_eq!((samples[2], samples[3], samples[19], samples.len(), sent), (1000, 990, 830, 20, 3));
    }
}
