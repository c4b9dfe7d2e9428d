//! What operators do to an Archive that is running, with other programs than `aconn`. They leave its tombstones alone.

use super::archive::{Context, Run, SEGMENT_LENGTH, Stored};
use super::truth::{FrameId, Truth};
use super::{Site, SiteFault};
use aconn_base::ids::{Position, RecordingId};

impl Site {
    /// An Archive's process and all that it works with. None unless it can take a request now.
    pub fn reach_archive(&mut self, index: usize) -> Option<(&mut Run, Context<'_>)> {
        let (driver, archive) = (self.drivers[0].unpaused()?, &mut self.archives[index]);
        let (run, cx) = archive.split(driver, &mut self.truth);
        Some((run.as_mut().filter(|run| cx.actor.now() >= run.paused_until)?, cx))
    }

    pub(super) fn operate(&mut self, kind: SiteFault, index: usize, detail: &str, amount: i64) -> Option<()> {
        let (run, cx) = &mut self.reach_archive(index)?;
        let is_stopped = |stored: &Stored| !stored.recording.is_active();
        match kind {
            SiteFault::StopRecording => run.stop_recordings(cx),
            SiteFault::StopReplays => {
                let id = choose(cx, detail, |_| true)?;
                run.stop_replays(cx, id, Position::MAX);
            }
            SiteFault::PurgeSegments => {
                let id = choose(cx, detail, |stored| !segment_starts(stored).is_empty())?;
                let position = at_percent(segment_starts(&cx.catalogue.recordings[&id]), amount);
                cx.actor.tell(format_args!("recording {id} is purged up to {position}"));
                run.stop_replays(cx, id, position);
                cx.catalogue.purge_segments(id, position, cx.truth);
            }
            SiteFault::Truncate | SiteFault::CutMessage => {
                let cuts = |stored: &Stored| cuts(stored, cx.truth, kind == SiteFault::CutMessage);
                let id = choose(cx, detail, |stored| is_stopped(stored) && !cuts(stored).is_empty())?;
                let position = at_percent(cuts(&cx.catalogue.recordings[&id]), amount);
                cx.actor.tell(format_args!("recording {id} is truncated to {position}"));
                run.stop_replays(cx, id, Position::MAX);
                cx.catalogue.truncate(id, position, cx.truth);
            }
            _ => {
                let id = choose(cx, detail, is_stopped)?;
                cx.actor.tell(format_args!("recording {id} is purged"));
                run.stop_replays(cx, id, Position::MAX);
                cx.catalogue.purge(id, cx.truth);
            }
        }
        Some(())
    }
}

/// The newest recording that fits, after as many as `passed` says. It goes round, if there are fewer.
fn choose(cx: &Context, passed: &str, fits: impl Fn(&Stored) -> bool) -> Option<RecordingId> {
    let newest_first =
        cx.catalogue.recordings.iter().rev().filter(|(_, stored)| !stored.is_tombstone() && fits(stored));
    Vec::from_iter(newest_first.map(|(&id, _)| id)).into_iter().cycle().nth(passed.parse().unwrap_or(0))
}

/// Where a recording can be made to start.
fn segment_starts(stored: &Stored) -> Vec<Position> {
    let second = stored.recording.start_position.round_down(SEGMENT_LENGTH) + SEGMENT_LENGTH;
    (0..).map(|count| second + count * SEGMENT_LENGTH).take_while(|&start| start <= stored.end).collect()
}

/// Where a recording can be truncated, from its end backwards.
fn cuts(stored: &Stored, truth: &Truth, is_within_message: bool) -> Vec<Position> {
    let is_later_frame = |id: FrameId| {
        let message = truth.frame(id).message.map(|index| &truth.publications[id.publication].messages[index]);
        message.is_some_and(|message| message.frames.start < id.index)
    };
    stored
        .frames
        .iter()
        .rev()
        .filter(|(_, frame)| is_later_frame(frame.id) == is_within_message)
        .map(|(&at, _)| at)
        .collect()
}

fn at_percent(positions: Vec<Position>, percent: i64) -> Position {
    positions[(positions.len() * percent as usize / 100).min(positions.len() - 1)]
}
