//! One run of `aconn replicate`. Afterwards the standby must hold every byte, and none that it had purged unless asked.

use crate::framework::{Actor, fail, require};
use crate::site::Site;
use crate::site::archive::{SEGMENT_LENGTH, Stored};
use crate::site::truth::{Frame, FrameId, Removal, Stay, Stretch};
use aconn_archives::Listed;
use aconn_archives::purge::{Cut, Segments};
use aconn_archives::replicate::{self, Options, Task};
use aconn_base::ids::Position;
use std::collections::BTreeSet;

/// No run here has a publication with nearly so many recordings.
const MOST_PLANS: usize = 100;

/// It is killed after so many `requests`, half-way through the next.
pub fn run(actor: &Actor, site: &mut Site, [primary, standby]: [usize; 2], again: bool, mut requests: usize) {
    let originals = site.archives[primary].catalogue.clone();
    let frames = Vec::from_iter(originals.recordings.values().flat_map(|it| it.frames.values().map(|frame| frame.id)));
    let purged = BTreeSet::from_iter(frames.iter().copied().filter(|&id| !again && was_purged(site, id, standby)));
    for _ in 0..MOST_PLANS {
        let copies = site.archives[standby].catalogue.listing();
        let rows = replicate::plan(&originals.listing(), &copies, Options { again, follows: false });
        if rows.iter().all(|row| row.task.is_none()) {
            // The standby may be recording the rest itself.
            let is_level = rows.iter().all(|row| row.lacking_bytes == 0);
            require!(is_level || rows.iter().any(|row| row.is_copying), "not-level", "it has no task in {rows:?}");
            return check(site, standby, &frames, &purged, is_level);
        }
        for (id, mut task) in rows.iter().filter_map(|row| Some((row.recording_id, row.task?))) {
            let original = &originals.recordings[&id];
            if requests == 0 {
                let starts = original.frames.range(task.from..task.stop_position.unwrap_or(Position::MAX));
                task.stop_position = Some(actor.choose(starts).map_or(task.from, |(&start, _)| start));
            }
            actor.tell(format_args!("copies recording {id}: {task:?}"));
            carry_out(site, standby, original, task);
            let Some(left) = requests.checked_sub(1) else { return };
            requests = left;
        }
    }
    fail!("not-level", "replicate still has tasks after {MOST_PLANS} plans")
}

fn carry_out(site: &mut Site, standby: usize, original: &Stored, task: Task) {
    let (catalogue, truth) = (&mut site.archives[standby].catalogue, &mut site.truth);
    let id = task.extends.unwrap_or(catalogue.next_id);
    catalogue.replicate(original, task.extends, task.stop_position.unwrap_or(original.end), truth);
    let copy = &catalogue.recordings[&id];
    let segments = Segments::of(&Listed { recording: copy.recording.clone(), end: copy.end });
    if let Some(Cut::Before(start)) = task.trim_to.filter(|&it| copy.end > it).and_then(|it| segments.cut_before(it)) {
        catalogue.purge_segments(id, start, truth);
    }
}

/// Whether `standby` has removed the frame, and still shows that: by a trace, or by where a recording starts.
fn was_purged(site: &Site, id: FrameId, standby: usize) -> bool {
    let is_shown = |stay: &Stay| {
        let stretch = &site.truth.stretches[stay.stretch];
        // Beside an earlier recording of its publication, one that has lost segments seems to have begun late.
        let has_earlier = || (0..id.index).any(|index| site.truth.is_held_on(FrameId { index, ..id }, standby));
        let is_trimmed =
            matches!(stay.removed, Some((_, Removal::Segments))) && stretch.gone_at.is_none() && !has_earlier();
        // Its trace then says the same.
        let is_earlier = |it: &Stretch| {
            (it.archive, it.publication) == (standby, id.publication)
                && it.recording_id < stretch.recording_id
                && it.gone_at >= stretch.gone_at
        };
        let seemed_late =
            matches!(stay.removed, Some((_, Removal::Segments))) && site.truth.stretches.iter().any(is_earlier);
        let is_traced = stretch.traces.contains_key(&standby)
            && !matches!(stay.removed, Some((_, Removal::Truncation)))
            && !seemed_late;
        stretch.archive == standby && (is_trimmed || is_traced)
    };
    !site.truth.is_held_on(id, standby) && site.truth.frame(id).stays.iter().any(is_shown)
}

fn check(site: &Site, standby: usize, frames: &[FrameId], purged: &BTreeSet<FrameId>, is_level: bool) {
    let truth = &site.truth;
    let segment = |id: FrameId| (id.publication, truth.frame(id).start.round_down(SEGMENT_LENGTH));
    let (unwanted, wanted): (Vec<FrameId>, Vec<FrameId>) = frames.iter().partition(|id| purged.contains(id));
    // A recording can be made to start only with a segment.
    let needed = BTreeSet::from_iter(wanted.iter().map(|&id| segment(id)));
    if let Some(&id) = unwanted.iter().find(|&&id| truth.is_held_on(id, standby) && !needed.contains(&segment(id))) {
        fail!("purged-returns", "publication {} has come back: {:?}", id.publication, truth.frame(id));
    }
    // A recording whose first segments have gone does not show where it began, so all before its start counts as purged.
    let is_before_trimmed = |id: FrameId| {
        let mut copies = site.archives[standby].catalogue.recordings.values();
        let starts_at_segment = |it: &Stored| it.recording.start_position.offset_in(SEGMENT_LENGTH) == 0;
        let is_later = |it: &Stored| truth.frame(id).start < it.recording.start_position && starts_at_segment(it);
        // Its trace says the same once it has gone.
        let frames = &truth.publications[id.publication].frames;
        let is_traced = |stay: &&Stay| {
            let stretch = &truth.stretches[stay.stretch];
            stretch.archive == standby
                && stretch.traces.contains_key(&standby)
                && matches!(stay.removed, Some((_, Removal::Purge)))
        };
        let began_traced = |pair: &[Frame]| {
            let is_new = |stay: &Stay| !pair[0].stays.iter().filter(is_traced).any(|it| it.stretch == stay.stretch);
            pair[1].start.offset_in(SEGMENT_LENGTH) == 0 && pair[1].stays.iter().filter(is_traced).any(is_new)
        };
        copies.any(|it| it.publication == id.publication && is_later(it))
            || frames[id.index..].windows(2).any(began_traced)
    };
    if let Some(&id) = wanted.iter().find(|&&id| is_level && !truth.is_held_on(id, standby) && !is_before_trimmed(id)) {
        fail!("not-level", "the standby lacks a frame of publication {}: {:?}", id.publication, truth.frame(id));
    }
}
