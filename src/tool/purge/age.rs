//! How much of a recording is older than a time. The Archive keeps only when it began and stopped.

use super::plan::{Cut, Segments};
use crate::aeron::BlockingArchive;
use crate::tool::archives::Held;
use crate::tool::console::say;
use crate::tool::failure::{Exit, Result};
use std::ops::ControlFlow;
use std::path::Path;

/// A value that is further than this before its recording began is not the time at which it was recorded.
const CLOCK_SKEW_MILLIS: i64 = 60_000;
const PROBE_BYTES: i64 = 4096;

/// `cutoff` is in milliseconds since the epoch.
pub fn cut_before(
    archive: &BlockingArchive,
    held: &Held,
    cutoff: i64,
    directory: Option<&Path>,
) -> Result<Option<Cut>> {
    let (recording, segments) = (&held.recording, Segments::of(held));
    if recording.stop_time.is_some_and(|stop| stop < cutoff) {
        return Ok(Some(Cut::Whole));
    } else if recording.start_time >= cutoff || segments.last == segments.base {
        return Ok(None);
    }
    // The segments before `low` are older, and those from `high` on are not known to be.
    let (mut low, mut high) = (0, (segments.last - segments.base) / segments.length);
    while low < high {
        let middle = low.midpoint(high);
        let start = segments.base + middle * segments.length;
        let written = match directory {
            Some(directory) => Some(modified(&directory.join(format!("{}-{start}.rec", recording.id)))?),
            None => stamp_at(archive, held, start + segments.length)?,
        };
        let Some(written) = written else {
            let advice = "Give --archive-dir, or publish with stampTime";
            say(format_args!("the age of the segments of {recording} is unknown, so --max-age leaves them. {advice}"));
            break;
        };
        (low, high) = if written < cutoff { (middle + 1, high) } else { (low, middle) };
    }
    Ok(segments.cut_before(segments.base + low * segments.length))
}

fn modified(file: &Path) -> Result<i64> {
    let time = file.metadata().and_then(|facts| facts.modified());
    let time = time.map_err(|error| Exit::Failed.because(error).within(file.display()))?;
    Ok(jiff::Timestamp::try_from(time).map_or(i64::MAX, |time| time.as_millisecond()))
}

/// The first value from `position` on, in milliseconds, if it is a time.
fn stamp_at(archive: &BlockingArchive, held: &Held, position: i64) -> Result<Option<i64>> {
    let mut stamp = None;
    archive.scan(held.recording.id, position..held.end.min(position + PROBE_BYTES), |frame| {
        stamp = Some(frame.reserved_value() / 1_000_000);
        ControlFlow::Break(())
    })?;
    Ok(stamp.filter(|&stamp| stamp >= held.recording.start_time - CLOCK_SKEW_MILLIS))
}
