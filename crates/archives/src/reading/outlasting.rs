//! What start and stop times show of a publication that went on after a later one had begun. They count for a source that
//! starts with the latest, or from a recording and position, and so passes over others that it knows nothing of.

use crate::holdings::{Holdings, Piece, Publication, RACE_MILLIS};
use crate::identity::Stamp;
use aconn_base::config::Channel;
use aconn_base::ids::Position;
use std::ops::Range;

/// A sink with several Archives writes under this key which of them makes the recording.
const RECORDER_KEY: &str = "aconn-archive";
/// A killed publisher's recording stays active until its driver times it out, which by default takes between these.
const TIMEOUT_MILLIS: Range<i64> = 9_000..15_000;
/// That of one which has closed stops within this time.
const CLOSING_MILLIS: i64 = 1_500;
/// A replication is taken to be no slower.
const COPIED_BYTES_PER_MILLI: i64 = 1024;

/// Each two recordings that one Archive has of them.
fn pairs<'a>(earlier: &'a Publication, later: &'a Publication) -> impl Iterator<Item = (&'a Piece, &'a Piece)> {
    earlier.pieces().iter().flat_map(|ours| later.pieces_on(ours.archive).map(move |theirs| (ours, theirs)))
}

fn is_same_producer(earlier: &Publication, later: &Publication) -> bool {
    later.producer().is_some() && later.producer() == earlier.producer()
}

/// Whether `later` has no mark, and every Archive that recorded both in their order `shows` something.
fn is_shown_by_times(earlier: &Publication, later: &Publication, shows: fn(&Piece, &Piece) -> bool) -> bool {
    let is_shown = |(ours, theirs): (&Piece, &Piece)| ours.recording.id < theirs.recording.id && shows(ours, theirs);
    let is_judged = !later.is_marked && !is_same_producer(earlier, later) && earlier.has_bytes();
    is_judged && pairs(earlier, later).next().is_some() && pairs(earlier, later).all(is_shown)
}

/// Whether `ours` may have stopped so late only because its publisher had been killed before `theirs` began.
fn may_be_killed(ours: &Piece, theirs: &Piece) -> bool {
    ours.recording.stop_time.is_some_and(|stop| {
        stop - ours.recording.start_time >= TIMEOUT_MILLIS.start
            && stop - theirs.recording.start_time <= TIMEOUT_MILLIS.end
    })
}

/// Whether the clock is shown to have been set back after `ours` began, and before `theirs`, which is later, stopped.
fn was_set_back(ours: &Piece, theirs: &Piece) -> bool {
    let (start, stop) = (theirs.recording.start_time, theirs.recording.stop_time);
    start < ours.recording.start_time || stop.is_some_and(|stop| stop < start)
}

/// Whether the mark of the next recording shows `piece` as it is now, whatever the clock has done.
fn is_as_its_successor_saw_it(holdings: &Holdings, piece: &Piece) -> bool {
    let next = holdings.catalogues[piece.archive].entries.range(piece.recording.id.next()..).next();
    let recorder = next.and_then(|(_, entry)| holdings.publication(entry.publication).mark.as_ref()?.sole_recorder);
    recorder.is_some_and(|it| it.last_stopped == Stamp::of(&piece.recording))
}

/// Whether `ours` stopped longer after `theirs` than closing or copying it can take.
fn stopped_well_after(ours: &Piece, theirs: &Piece) -> bool {
    let stop_time = |piece: &Piece| piece.recording.stop_time.filter(|_| !piece.recording.is_active());
    let copying_millis = (ours.end - ours.original_start) / COPIED_BYTES_PER_MILLI;
    stop_time(ours).zip(stop_time(theirs)).is_some_and(|(stop, its)| stop - its > CLOSING_MILLIS + copying_millis)
}

/// Whether the times show `earlier` to have been open after `later`, which has no mark, had ended. A killed publisher's
/// recording stays active for a while, and a copy stops when it has been made, so what either can explain does not count.
pub(super) fn is_shown_to_outlast(earlier: &Publication, later: &Publication) -> bool {
    is_shown_by_times(earlier, later, |ours, theirs| {
        !ours.has_other_session && !may_be_killed(ours, theirs) && stopped_well_after(ours, theirs)
    })
}

fn recorder(piece: &Piece) -> Option<String> {
    piece.recording.channel.parse::<Channel>().ok()?.get(RECORDER_KEY).map(str::to_owned)
}

/// A copy keeps its start time, and only those of one recorder's clock are compared.
fn was_begun_after(ours: &Piece, theirs: &Piece) -> bool {
    let is_later = ours.recording.id > theirs.recording.id && ours.recording.start_time >= theirs.recording.start_time;
    is_later && !ours.positions().is_empty() && recorder(ours) == recorder(theirs)
}

/// As `was_begun_after`, by the times alone. Two sinks that are created at once can be recorded in either order.
fn began_well_after(ours: &Piece, theirs: &Piece) -> bool {
    let is_later = ours.recording.start_time - theirs.recording.start_time > RACE_MILLIS as i64;
    is_later
        && ours.original_start == ours.published_from
        && !ours.positions().is_empty()
        && recorder(ours) == recorder(theirs)
}

/// Whether the sink of `ours` used the Archive that recorded `later`, and the next sink in rank did not see `earlier`.
/// So it is no copy, whether from an Archive whose clock is ahead or of what was recorded before a clock was set back.
fn is_late(holdings: &Holdings, earlier: &Publication, ours: &Piece, later: &Publication) -> bool {
    let marks = earlier.mark.as_ref().zip(later.mark.as_ref());
    let has_same_recorder = marks.is_some_and(|(own, its)| recorder(ours).is_some() || own.has_recorder_of(its));
    let next = || holdings.listed().filter(|it| it.order() > earlier.order()).min_by_key(|it| it.order());
    has_same_recorder && next().and_then(|it| it.mark.as_ref()?.seen).is_some_and(|seen| seen < earlier.rank)
}

/// Whether `earlier` was first recorded only after `later` had stopped. Its sink ranked it, and then had to wait for an Archive.
pub(super) fn was_first_recorded_after(holdings: &Holdings, earlier: &Publication, later: &Publication) -> bool {
    let follows = |ours: &Piece| {
        let has_stopped = |theirs: &Piece| {
            !theirs.recording.is_active() && theirs.recording.stop_time < Some(ours.recording.start_time)
        };
        let mut theirs = later.pieces_on(ours.archive).peekable();
        theirs.peek().is_some()
            && theirs.all(|it| has_stopped(it) && was_begun_after(ours, it))
            && is_late(holdings, earlier, ours, later)
    };
    let is_whole = !earlier.pieces().is_empty()
        && earlier.removals.is_empty()
        && earlier.recorded_from() == earlier.published_from();
    is_whole && !is_same_producer(earlier, later) && earlier.pieces().iter().all(follows)
}

/// What `earlier` holds from where it was recorded, again or for the first time, after `later` had begun, as when their Archive
/// was restarted. The mark of `later` saw it as stopped, or not at all.
pub(super) fn resumed_beside(
    holdings: &Holdings,
    earlier: &Publication,
    later: &Publication,
) -> Option<Range<Position>> {
    let is_resumed = |&(ours, theirs): &(&Piece, &Piece)| {
        let was_begun = |first: &Piece| {
            first.recording.id < theirs.recording.id && first.recording.start_time <= theirs.recording.start_time
        };
        match was_begun_after(ours, theirs) {
            true => earlier.pieces_on(ours.archive).any(was_begun) || is_late(holdings, earlier, ours, later),
            // A standby's ids go by rank.
            false => {
                began_well_after(ours, theirs)
                    && is_late(holdings, earlier, ours, later)
                    && holdings
                        .listed()
                        .filter(|it| it.order() > earlier.order())
                        .flat_map(|it| it.pieces_on(ours.archive))
                        .all(|it| began_well_after(ours, it))
            }
        }
    };
    let resumed =
        pairs(earlier, later).filter(|_| earlier.is_marked && !is_same_producer(earlier, later)).find(is_resumed);
    resumed.map(|(ours, _)| ours.recording.start_position..earlier.end())
}

/// Whether `earlier` was recorded for longer after `later`, which has no mark, began than a close or a kill explains. Two that
/// ran at once and ended together look just like two that ran in turn and were copied together.
pub(super) fn may_have_run_beside(earlier: &Publication, later: &Publication) -> bool {
    is_shown_by_times(earlier, later, |ours, theirs| {
        let lasted = |piece: &Piece| piece.recording.stop_time.map_or(0, |stop| stop - theirs.recording.start_time);
        match ours.recording.is_active() {
            _ if was_set_back(ours, theirs) => false,
            true => lasted(theirs) > TIMEOUT_MILLIS.end,
            false => lasted(ours) > CLOSING_MILLIS && !may_be_killed(ours, theirs),
        }
    })
}

/// Whether `earlier` may have had more to give when a source went on from it to `later`. With no mark there are only times,
/// and an overlap that the end of a publisher explains does not count.
pub(super) fn may_have_outlasted(earlier: &Publication, later: &Publication) -> bool {
    if is_same_producer(earlier, later) {
        return false;
    } else if later.mark.is_some() {
        return earlier.beside(later).is_some() || earlier.may_have_raced(later);
    }
    let Some(Piece { recording: ours, .. }) = earlier.pieces().last() else { return false };
    // A trace has the start time as the rank.
    let times = later.pieces().first().map(|it| (it.recording.start_time, it.recording.stop_time));
    let (later_start, later_stop) = times.unwrap_or((later.rank.time(), None));
    let Some(stop_time) = ours.stop_time.filter(|_| !ours.is_active()) else { return true };
    let (life, overlap) = (stop_time - ours.start_time, stop_time - later_start);
    let has_outlasted = later_stop.map_or(overlap > CLOSING_MILLIS, |its| stop_time > its.max(later_start));
    overlap > TIMEOUT_MILLIS.end || (life < TIMEOUT_MILLIS.start && has_outlasted)
}

/// Whether `ours`, a recording of `earlier`, was made or extended when its Archive had `later` already. A source may then have
/// read `later` first.
pub(super) fn was_added_after(holdings: &Holdings, earlier: &Publication, ours: &Piece, later: &Publication) -> bool {
    let was_added = |theirs: &Piece| {
        let is_recorded_since =
            ours.recording.is_active() || ours.recording.stop_time > Some(theirs.recording.start_time);
        // The mark of `later` shows that `earlier` was not being recorded as it began.
        // It shows nothing of a recording that took the publication up again just then.
        let was_resuming = ours.original_start > ours.published_from
            && theirs.recording.start_time.0.abs_diff(ours.recording.start_time.0) < RACE_MILLIS;
        let had_stopped = || later.mark.is_some() && earlier.overlap(later).is_none() && !was_resuming;
        let may_be_extended = (ours.has_other_session && is_recorded_since)
            || (stopped_well_after(ours, theirs) && !was_set_back(ours, theirs) && had_stopped());
        ours.recording.id > theirs.recording.id || (may_be_extended && !is_as_its_successor_saw_it(holdings, ours))
    };
    let mut theirs = later.pieces_on(ours.archive).filter(|piece| !piece.positions().is_empty());
    !ours.positions().is_empty() && theirs.any(was_added)
}
