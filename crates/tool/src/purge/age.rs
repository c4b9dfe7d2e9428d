//! How much of a recording is older than a time. The Archive keeps only when it began and stopped.

use crate::console::say;
use crate::failure::{Exit, Failure, Result};
use aconn_archives::Listed;
use aconn_archives::purge::{Cut, Segments};
use aconn_base::ids::{EpochMillis, Position};
use aconn_protocol::archive::ValueMark;
use aconn_protocol::{BlockingArchive, Recording};
use aconn_shm::frame::HEADER_LENGTH;
use std::fs::File;
use std::io::Read;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

/// A time that is further than this before its recording began is not when anything of that was recorded.
const CLOCK_SKEW_MILLIS: i64 = 60_000;
const PROBE_BYTES: i64 = 4096;
const NANOS_PER_MILLI: i64 = 1_000_000;
/// Where a frame's header has its term id.
const TERM_ID: usize = aconn_shm::frame::offset::TERM_ID;

pub struct AgeLimit<'a> {
    pub archive: &'a BlockingArchive,

    pub cutoff: EpochMillis,
    pub directory: Option<&'a Path>,
    pub values_are_times: bool,
    /// Called between the replays of a search, which can take long. An error ends it.
    pub between_replays: &'a dyn Fn() -> Result<()>,
}

#[derive(Clone, Copy, PartialEq)]
enum Age {
    Old,
    Young,
    Unknown,
}

/// How far a recording is known to be old, and the age of what comes next.
struct Dated {
    old_to: Position,
    next: Age,
}

impl AgeLimit<'_> {
    pub fn cut(&self, listed: &Listed) -> Result<Option<Cut>> {
        let (recording, segments) = (&listed.recording, Segments::of(listed));
        if recording.stop_time.is_some_and(|stop| stop < self.cutoff) {
            return Ok(Some(Cut::Whole));
        } else if recording.start_time >= self.cutoff || segments.last == segments.base {
            return Ok(None);
        }
        let bad_values = "its values are absent, or are times from before the recording began. Give --archive-dir";
        let (dated, if_unknown) = match (self.directory, ValueMark::of_recording(recording)) {
            (Some(directory), _) => {
                (self.by_files(directory, recording, &segments)?, "a file is dated before the recording began")
            }
            (None, Some(ValueMark::Times)) => (self.by_rising_values(listed, &segments)?, bad_values),
            (None, _) if self.values_are_times => (self.by_every_value(listed, &segments)?, bad_values),
            (None, _) => (
                Dated { old_to: segments.base, next: Age::Unknown },
                "no mark says that its values are times. Give --archive-dir, or --values-are-times if each value is \
                 when its message was sent, in nanoseconds since the epoch",
            ),
        };
        if dated.next == Age::Unknown {
            say(format_args!(
                "the age of the segments of {recording} is unknown, so --max-age leaves them: {if_unknown}"
            ));
        }
        Ok(segments.cut_before(dated.old_to))
    }

    fn judge(&self, recording: &Recording, time: EpochMillis) -> Age {
        if time < recording.start_time - CLOCK_SKEW_MILLIS {
            Age::Unknown
        } else if time < self.cutoff {
            Age::Old
        } else {
            Age::Young
        }
    }

    /// It looks at each file in turn, since a restore can leave their times in any order.
    fn by_files(&self, directory: &Path, recording: &Recording, segments: &Segments) -> Result<Dated> {
        for start in segments.starts_before_last() {
            let file = segment_file(directory, recording, start);
            let time = file.metadata().and_then(|facts| facts.modified());
            let time = time.map_err(|error| unreadable(&file, recording, &error))?;
            let time =
                jiff::Timestamp::try_from(time).map_or(EpochMillis::MAX, |time| EpochMillis(time.as_millisecond()));
            match self.judge(recording, time) {
                Age::Old => check_segment_file(directory, recording, start + segments.length)?,
                next => return Ok(Dated { old_to: start, next }),
            }
        }
        Ok(Dated { old_to: segments.last, next: Age::Young })
    }

    /// A segment is old if the first value of the next one is.
    fn by_rising_values(&self, listed: &Listed, segments: &Segments) -> Result<Dated> {
        // The segments before `low` are old, and those from `high` on are not known to be.
        let (mut low, mut high, mut next) = (0, (segments.last - segments.base) / segments.length, Age::Young);
        while low < high {
            let middle = low.midpoint(high);
            let (end, mut age) = (segments.base + (middle + 1) * segments.length, Age::Unknown);
            (self.between_replays)()?;
            self.archive.scan(listed.recording.id, end..listed.end.min(end + PROBE_BYTES), |frame| {
                age = self.judge(&listed.recording, EpochMillis(frame.reserved_value() / NANOS_PER_MILLI));
                ControlFlow::Break(())
            })?;
            match age {
                Age::Old => low = middle + 1,
                _ => (high, next) = (middle, age),
            }
        }
        Ok(Dated { old_to: segments.base + low * segments.length, next })
    }

    /// Nothing promises that these values rise, so it reads all that it would remove. A message with no value is as old
    /// as the next that has one.
    fn by_every_value(&self, listed: &Listed, segments: &Segments) -> Result<Dated> {
        let (recording, mut next) = (&listed.recording, None);
        let mut old_to = recording.start_position;
        for start in segments.starts_before_last().chain([segments.last]) {
            (self.between_replays)()?;
            let positions = start.max(recording.start_position)..listed.end.min(start + segments.length);
            self.archive.scan(recording.id, positions, |frame| {
                if !frame.begins() || frame.reserved_value() == 0 {
                    return ControlFlow::Continue(());
                }
                match self.judge(recording, EpochMillis(frame.reserved_value() / NANOS_PER_MILLI)) {
                    Age::Old => old_to = frame.end,
                    age => next = Some(age),
                }
                // The last segment stays in any case.
                if next.is_none() && old_to >= segments.last {
                    next = Some(Age::Young);
                }
                if next.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?;
            if next.is_some() {
                break;
            }
        }
        Ok(Dated { old_to, next: next.unwrap_or(Age::Unknown) })
    }
}

fn segment_file(directory: &Path, recording: &Recording, start: Position) -> PathBuf {
    directory.join(format!("{}-{start}.rec", recording.id))
}

fn unreadable(file: &Path, recording: &Recording, error: &std::io::Error) -> Failure {
    let advice = format!("Check that --archive-dir names the directory of the Archive that holds {recording}");
    Exit::Failed.because(format_args!("{error}. {advice}")).within(file.display())
}

/// Every Archive gives its files the same names, so this checks that the segment at `start` begins with the recording's
/// own term. That also shows that the segment before it was complete, even if `directory` is a backup.
fn check_segment_file(directory: &Path, recording: &Recording, start: Position) -> Result<()> {
    let (file, mut header) = (segment_file(directory, recording, start), [0; HEADER_LENGTH]);
    let read = File::open(&file).and_then(|mut opened| opened.read_exact(&mut header));
    read.map_err(|error| unreadable(&file, recording, &error))?;
    let term_id = recording.initial_term_id.0.wrapping_add((start.0 / i64::from(recording.term_length)) as i32);
    if header[TERM_ID..].starts_with(&term_id.to_le_bytes()) {
        return Ok(());
    }
    let cause = format!("it is not of {recording}, so --archive-dir names the directory of another Archive");
    Err(Exit::Failed.because(cause).within(file.display()))
}
