//! `--pace`: when each replayed message is due.

use super::Output;
use crate::failure::{Exit, Failure, Result};
use crate::signals::{Stop, TICK};
use aconn_base::config::{Moment, SourceConfig};
use std::time::{Duration, Instant};

pub fn parse_speed(text: &str) -> Result<f64, String> {
    let speed = text.strip_suffix(['x', 'X']).unwrap_or(text).parse().ok();
    speed
        .filter(|speed: &f64| speed.is_finite() && *speed > 0.0)
        .ok_or("give a number above 0, such as 0.5 or 10".into())
}

/// What has become of a batch that is written in parts, each before a wait.
#[derive(Default)]
pub struct Paced {
    /// How many of its messages have been written whole.
    whole: usize,
    /// The outcome of the write after which no other may be tried.
    last_write: Option<Result<bool>>,
    failure: Option<Failure>,
}

impl Paced {
    /// As `Output::write`, for the whole batch.
    pub fn write_rest(self, output: &mut Output) -> (usize, Result<bool>) {
        let (whole, written) = self.last_write.map_or_else(|| output.write(), |written| (0, written));
        (self.whole + whole, self.failure.map_or(written, Err))
    }
}

pub struct Pace {
    speed: f64,
    values_are_times: bool,
    /// When the first message was written, and its value. Going by that, small delays do not add up.
    origin: Option<(Instant, i64)>,
}

impl Pace {
    pub fn new(speed: f64, config: &SourceConfig) -> Result<Self> {
        if !config.uses_archive() {
            return Err(Exit::Usage.because("--pace is for a replay: set --mode to ARCHIVE or CATCH_UP"));
        }
        Ok(Self { speed, values_are_times: config.values_are_times, origin: None })
    }

    /// Writes what `output` has if the message with this value is not due yet, and waits until it is. False if the batch
    /// must end before that message.
    pub fn await_due(&mut self, value: i64, output: &mut Output, stop: &Stop, paced: &mut Paced) -> bool {
        let mut has_written = false;
        while !stop.is_asked() {
            match self.delay(value, Instant::now()) {
                Ok(Duration::ZERO) => return true,
                Ok(_) if !std::mem::replace(&mut has_written, true) => {
                    let (whole, written) = output.write();
                    paced.whole += whole;
                    paced.last_write = Some(written).filter(|written| !matches!(written, Ok(true)));
                }
                Ok(_) if output.destination.has_lost_reader() => paced.last_write = Some(Ok(false)),
                Ok(delay) => std::thread::sleep(delay.min(TICK)),
                Err(failure) => paced.failure = Some(failure),
            }
            if paced.last_write.is_some() || paced.failure.is_some() {
                break;
            }
        }
        false
    }

    /// How long it is until the message with this value is due.
    fn delay(&mut self, value: i64, now: Instant) -> Result<Duration> {
        if value < Moment::LEAST_TIME && !self.values_are_times {
            return Err(Exit::Usage.because(format_args!(
                "--pace needs values that are times in nanoseconds since the epoch, and a message has {value}. Publish \
                 with --stamp-time, or give --value-offset. For nanoseconds since another moment, give --values-are-times"
            )));
        }
        let (start, first) = *self.origin.get_or_insert((now, value));
        let recorded = Duration::from_nanos(value.saturating_sub(first).max(0) as u64);
        let due = Duration::try_from_secs_f64(recorded.as_secs_f64() / self.speed).unwrap_or(Duration::MAX);
        Ok(due.saturating_sub(now - start))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_message_is_due_by_the_first_and_one_that_is_late_at_once() {
        let config = SourceConfig::from_json(r#"{"streamId": 1, "mode": "ARCHIVE", "valuesAreTimes": true}"#).unwrap();
        let (mut pace, start) = (Pace::new(4.0, &config).ok().unwrap(), Instant::now());
        let mut delay = |value: i64, now: u64| {
            pace.delay(value * 1_000_000_000, start + Duration::from_secs(now)).ok().unwrap().as_secs()
        };
        assert_eq!([delay(100, 0), delay(140, 1), delay(90, 1), delay(104, 20), delay(200, 20)], [0, 9, 0, 0, 5]);
    }
}
