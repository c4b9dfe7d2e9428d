//! About when each byte of a stream was published. A recording's own stop time does not say, since that of a copy is when
//! it was copied. So the recordings of one publication share one timeline, which ends before its successor's begins.

use crate::holdings::{Holdings, Listed, Publication, Scope};
use aconn_base::ids::{EpochMillis, Position, RecordingId};
use std::collections::BTreeMap;
use std::ops::Range;

/// Among how many later publications a successor is looked for, which keeps the work linear.
const SUCCESSOR_SEARCH: usize = 256;

/// A publication is taken to have been written at an even rate.
#[derive(Clone)]
pub(super) struct Timeline {
    times: Range<EpochMillis>,
    positions: Range<Position>,
    /// The publication's place in its stream.
    order: usize,
}

/// The lesser is the older.
pub(super) type Age = (EpochMillis, usize, Position);

impl Timeline {
    pub fn age_at(&self, position: Position) -> Age {
        let share =
            (position - self.positions.start) as f64 / (self.positions.end - self.positions.start).max(1) as f64;
        let span = self.times.end.0.saturating_sub(self.times.start.0);
        (EpochMillis(self.times.start.0.saturating_add((span as f64 * share) as i64)), self.order, position)
    }
}

/// Gives the timeline of each recording of one Archive.
pub(super) fn timelines(listing: &[Listed], now: EpochMillis) -> BTreeMap<RecordingId, Timeline> {
    let mut timelines = BTreeMap::new();
    for (scope, [listing]) in Scope::divide([listing]) {
        let holdings = Holdings::of(scope, [Some(&listing[..])]);
        let publications = Vec::from_iter(holdings.in_order().into_iter().filter(|it| !it.pieces().is_empty()));
        // Start times can come from several clocks, so each is raised to that of the publication before it.
        let starts = Vec::from_iter(publications.iter().scan(EpochMillis::MIN, |latest, publication| {
            *latest = publication.pieces().iter().map(|piece| piece.recording.start_time).min()?.max(*latest);
            Some(*latest)
        }));
        for (order, publication) in publications.iter().enumerate() {
            let mut later = (order + 1..publications.len()).take(SUCCESSOR_SEARCH);
            let successor = later.find(|&index| has_ended_before(publication, publications[index]));
            let stop = stop_time(publication, now).min(successor.map_or(EpochMillis::MAX, |index| starts[index]));
            let times = starts[order]..stop.max(starts[order]);
            let timeline = Timeline { times, positions: publication.recorded_from()..publication.end(), order };
            timelines.extend(publication.pieces().iter().map(|piece| (piece.recording.id, timeline.clone())));
        }
    }
    timelines
}

/// The earliest time by which the Archive had the publication's last byte.
fn stop_time(publication: &Publication, now: EpochMillis) -> EpochMillis {
    let furthest = publication.pieces().iter().filter(|piece| piece.end == publication.end());
    furthest.map(|piece| piece.recording.stop_time.unwrap_or(now)).min().unwrap_or(now)
}

/// With no mark to say, an earlier publication that came to the Archive after `later` is a copy, and is taken to have ended.
fn has_ended_before(earlier: &Publication, later: &Publication) -> bool {
    let is_shown = match later.mark {
        Some(_) => earlier.beside(later).is_none(),
        None => earlier.pieces().last().map(|piece| piece.recording.id) > later.recording_id(),
    };
    is_shown && !earlier.is_active()
}
