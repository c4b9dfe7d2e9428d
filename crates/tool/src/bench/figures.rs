//! What a worker has measured.

use serde::{Deserialize, Serialize};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Latency {
    pub samples: usize,
    /// The time between two messages of the schedule.
    pub interval_nanos: u64,
    pub min_nanos: u64,
    pub p50_nanos: u64,
    pub p90_nanos: u64,
    pub p99_nanos: u64,
    pub p999_nanos: u64,
    pub max_nanos: u64,
}

impl Latency {
    /// Each percentile is a sample, by nearest rank. There must be one.
    pub fn of(mut samples: Vec<Duration>, interval: Duration) -> Self {
        samples.sort_unstable();
        let per_mille = |rank: usize| samples[(samples.len() * rank).div_ceil(1000) - 1].as_nanos() as u64;
        Self {
            samples: samples.len(),
            interval_nanos: interval.as_nanos() as u64,
            min_nanos: samples[0].as_nanos() as u64,
            p50_nanos: per_mille(500),
            p90_nanos: per_mille(900),
            p99_nanos: per_mille(990),
            p999_nanos: per_mille(999),
            max_nanos: per_mille(1000),
        }
    }

    /// Most exchanges ended after the next was due, so the median shows a queue and not one exchange.
    pub fn fell_behind(&self) -> bool {
        self.p50_nanos > self.interval_nanos
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Throughput {
    pub message_length: usize,
    pub sent: u64,
    /// Less than `sent` only for plain sockets, which have no flow control.
    pub arrived: u64,
    pub elapsed: Duration,
}

impl Throughput {
    pub fn messages_per_second(&self) -> f64 {
        self.arrived as f64 / self.elapsed.as_secs_f64()
    }

    pub fn bytes_per_second(&self) -> f64 {
        self.messages_per_second() * self.message_length as f64
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Figures {
    pub latency: Latency,
    pub throughput: Vec<Throughput>,
    /// How often the drivers of both ends sent lost data again.
    pub retransmits: u64,
}

impl Figures {
    pub fn throughput_at(&self, message_length: usize) -> Option<&Throughput> {
        self.throughput.iter().find(|row| row.message_length == message_length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn percentiles(nanos: impl Iterator<Item = u64>) -> [u64; 5] {
        let latency = Latency::of(nanos.map(Duration::from_nanos).collect(), Duration::ZERO);
        [latency.p50_nanos, latency.p90_nanos, latency.p99_nanos, latency.p999_nanos, latency.max_nanos]
    }

    #[test]
    fn percentiles_go_by_nearest_rank() {
        assert_eq!(percentiles((1..=2000).rev()), [1000, 1800, 1980, 1998, 2000]);
        assert_eq!(percentiles(1..=3), [2, 3, 3, 3, 3]);
        assert_eq!(percentiles(7..=7), [7; 5]);
    }
}
