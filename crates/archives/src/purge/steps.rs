//! The requests that carry out a purge. A trace is written before anything that it names is removed, and is only ever added
//! to, so they can be cut short anywhere.

use super::{Cut, Plan};
use crate::holdings::{Holdings, Listed, Scope};
use crate::trace::{Compacted, RemovedRecording, Trace, is_tombstone};
use aconn_base::ids::{Position, RecordingId};
use aconn_protocol::Recording;
use std::collections::{BTreeMap, BTreeSet};

/// How many removed recordings of one stream stay named, and how many while a checkpoint's source awaits an Archive.
const NAMED: usize = 256;
const NAMED_WHILE_AWAITED: usize = 4096;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// `updateChannel`. These come first for each stream. If one fails, none of the rest may be done.
    WriteTrace { recording_id: RecordingId, channel: String },
    /// `truncateRecording` to its start, which removes all its data and makes it a tombstone.
    Empty { recording_id: RecordingId, start: Position },
    /// `purgeRecording`.
    Purge { recording_id: RecordingId },
    /// `purgeRecording`, of a tombstone that is no longer needed. It is not worth showing.
    PurgeTombstone { recording_id: RecordingId },
    /// `purgeSegments`.
    PurgeSegments { recording_id: RecordingId, new_start: Position },
}

impl Plan<'_> {
    pub fn steps(&self, cuts: &BTreeMap<RecordingId, Cut>) -> Vec<Step> {
        let mut steps = Vec::new();
        for (scope, [mut listing]) in Scope::divide([self.listing]) {
            listing.sort_by_cached_key(|listed| listed.recording.id);
            let most = if self.patient_streams.contains(&scope.stream_id) { NAMED_WHILE_AWAITED } else { NAMED };
            let is_removed = |id: RecordingId| cuts.get(&id) == Some(&Cut::Whole);
            let mut tombstones = BTreeSet::new();
            if self.leaves_trace && listing.iter().any(|listed| is_removed(listed.recording.id)) {
                tombstones = write_traces(scope, &listing, &is_removed, most, &mut steps);
            }
            for Listed { recording, .. } in listing.iter().filter(|listed| !is_tombstone(&listed.recording)) {
                let (recording_id, start) = (recording.id, recording.start_position);
                steps.extend(cuts.get(&recording_id).map(|cut| match *cut {
                    Cut::Whole if tombstones.contains(&recording_id) => Step::Empty { recording_id, start },
                    Cut::Whole => Step::Purge { recording_id },
                    Cut::Before(new_start) => Step::PurgeSegments { recording_id, new_start },
                }));
            }
        }
        steps
    }
}

fn compact(removed: &[RemovedRecording]) -> impl Iterator<Item = Compacted> {
    removed.iter().map(|one| Compacted { rank: one.rank, id: one.id, ended: one.ended.unwrap_or(one.rank) })
}

/// Returns the recordings that hold a trace afterwards.
fn write_traces(
    scope: Scope,
    listing: &[Listed],
    is_removed: &dyn Fn(RecordingId) -> bool,
    most: usize,
    steps: &mut Vec<Step>,
) -> BTreeSet<RecordingId> {
    let holdings = Holdings::of(scope, [Some(listing)]);
    let (mut new, mut spare) = (Vec::new(), Vec::new());
    for publication in holdings.in_order() {
        for piece in publication.pieces().iter().filter(|piece| is_removed(piece.recording.id)) {
            new.push(publication.remains_of(piece));
            spare.extend((!Trace::is_in(&piece.recording)).then_some(&piece.recording));
        }
    }
    let read = |recording: &'_ Recording| Trace::read(recording, &recording.channel.parse().ok()?);
    let traced = listing.iter().filter(|listed| Trace::is_in(&listed.recording));
    let mut traces = Vec::from_iter(traced.filter_map(|it| Some((&it.recording, read(&it.recording)?))));
    traces.sort_by_key(|(recording, trace)| (trace.removed.iter().map(|one| one.rank).max(), recording.id));
    for (_, trace) in &mut traces {
        // A removal that was refused has left its recording there.
        trace.removed.retain(|one| one.id.is_none_or(|id| holdings.piece(0, id).is_none()));
    }

    let mut compacted = Vec::from_iter(traces.iter().filter_map(|(_, trace)| trace.compacted));
    let mut named = new.len() + traces.iter().map(|(_, trace)| trace.removed.len()).sum::<usize>();
    let is_surplus = |(_, trace): &&(&Recording, Trace)| {
        named -= trace.removed.len();
        named >= most
    };
    let surplus_count = traces.iter().take_while(is_surplus).count();
    let surplus = Vec::from_iter(traces.extract_if(..surplus_count, |(recording, _)| is_tombstone(recording)));
    let mut new = &new[..];
    compacted.extend(surplus.iter().flat_map(|(_, trace)| compact(&trace.removed)));
    compacted.extend(compact(new.split_off(..new.len().saturating_sub(most)).unwrap_or_default()));
    let compacted = compacted.into_iter().reduce(Compacted::merge);

    let mut tombstones = BTreeSet::from_iter(traces.iter().map(|(recording, _)| recording.id));
    // Those that were to hold one already, in a purge that was cut short, may be the only ones left.
    let unfinished = traces.iter().filter(|(recording, _)| is_removed(recording.id));
    let existing =
        traces.last().into_iter().chain(unfinished).map(|(recording, trace)| (*recording, &trace.removed[..]));
    let mut written = BTreeSet::new();
    for (recording, own) in existing.chain(spare.into_iter().rev().map(|recording| (recording, &[][..]))) {
        if new.is_empty() || !written.insert(recording.id) {
            continue;
        }
        let (channel, count) = Trace::write(recording, compacted, &[own, new].concat());
        if count > own.len() {
            new = &new[count - own.len()..];
            tombstones.insert(recording.id);
            steps.push(Step::WriteTrace { recording_id: recording.id, channel });
        }
    }
    steps.extend(surplus.iter().map(|(recording, _)| Step::PurgeTombstone { recording_id: recording.id }));
    tombstones
}
