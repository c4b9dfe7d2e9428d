//! The plan of `aconn replicate`: which bytes a standby lacks, and the request that gives it the next of them. It follows from
//! the two catalogues alone, so the command can start again at any time.

use crate::holdings::{Holdings, Listed, Piece, Publication, Scope};
use crate::ranges::{self, Ranges};
use crate::trace::{Trace, is_tombstone};
use aconn_base::ids::{Position, RecordingId, StreamId};
use std::ops::Range;

const PRIMARY: usize = 0;
const STANDBY: usize = 1;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// `--again`: what the standby has purged is copied too.
    pub again: bool,
    /// `--watch`: an active recording is followed, and not only copied as far as it goes now.
    pub follows: bool,
}

/// One replication of a row's recording.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Task {
    /// The standby's recording that it adds to. None makes a new one.
    pub extends: Option<RecordingId>,
    /// Where it will begin, which follows from that and cannot be asked for.
    pub from: Position,
    /// None if it goes to the end of a stopped recording, or follows an active one.
    pub stop_position: Option<Position>,
    /// It has to pass through what the standby had purged. Afterwards, purge the new copy's segments before here.
    pub trim_to: Option<Position>,
}

/// One recording of the primary. Bytes that two of them share count for the first.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub recording_id: RecordingId,
    pub stream_id: StreamId,
    /// The standby's recording that goes furthest into it.
    pub copy_id: Option<RecordingId>,
    /// The standby is level when this is 0 in every row, and no row has a task.
    pub lacking_bytes: i64,
    /// What the standby has purged, and gets only with `again`.
    pub withheld_bytes: i64,
    /// What the primary has purged of its start, and the standby never had though it has some of what came before.
    pub lost: Option<Range<Position>>,
    /// An active recording of the standby is taking what it lacks, or what it will yet record.
    pub is_copying: bool,
    /// A publication has one at a time, in one of its rows. Plan again when it has ended.
    pub task: Option<Task>,
    /// It is a tombstone, which shows the standby's sources what they have missed. It is not worth showing.
    pub is_tombstone: bool,
}

/// The rows come by stream, and then in the order in which new copies should be made. The listings have all recordings of
/// each stream that is copied, tombstones included, in any order. The standby's must be the earlier.
pub fn plan(primary: &[Listed], standby: &[Listed], options: Options) -> Vec<Row> {
    let mut rows = Vec::new();
    for (scope, [ours, theirs]) in Scope::divide([primary, standby]) {
        let holdings = Holdings::of(scope, [Some(&ours[..]), Some(&theirs[..])]);
        let compacted = holdings.catalogues[STANDBY].compacted.map(|compacted| compacted.rank);
        for publication in holdings.in_order() {
            // Its order is above its rank if the primary's clock had been set back.
            let rank = publication.rank.max(publication.order().rank);
            let is_forgotten = compacted >= Some(rank) && !publication.is_active();
            plan_publication(publication, is_forgotten, options, &mut rows);
        }
        rows.extend(ours.iter().filter(|listed| has_news(&holdings, listed)).map(|Listed { recording, end }| Row {
            task: Some(Task { extends: None, from: *end, stop_position: None, trim_to: None }),
            is_tombstone: true,
            ..Row::new(recording.id, recording.stream_id)
        }));
    }
    rows
}

/// Adds to a listing of the standby, which is by id, the traces in a `later` one. A long listing takes many requests, so a purge can write
/// its trace where the listing has been, and then remove a recording where it has yet to come.
pub fn add_later_traces(standby: &mut Vec<Listed>, later: Vec<Listed>) {
    for listed in later.into_iter().filter(|listed| Trace::is_in(&listed.recording)) {
        match standby.binary_search_by_key(&listed.recording.id, |it| it.recording.id) {
            Ok(index) => standby[index] = listed,
            Err(index) => standby.insert(index, listed),
        }
    }
}

impl Row {
    fn new(recording_id: RecordingId, stream_id: StreamId) -> Self {
        Self {
            recording_id,
            stream_id,
            copy_id: None,
            lacking_bytes: 0,
            withheld_bytes: 0,
            lost: None,
            is_copying: false,
            task: None,
            is_tombstone: false,
        }
    }
}

/// Whether it is a tombstone that names bytes which the standby has never heard of.
fn has_news(holdings: &Holdings, Listed { recording, .. }: &Listed) -> bool {
    let read = || Trace::read(recording, &recording.channel.parse().ok()?);
    let compacted = holdings.catalogues[STANDBY].compacted.map(|compacted| compacted.rank);
    let mut removed = is_tombstone(recording).then(read).flatten().into_iter().flat_map(|trace| trace.removed);
    removed.any(|one| {
        let Some(id) = holdings.find(one.publication).filter(|_| compacted < Some(one.rank)) else { return false };
        let publication = holdings.publication(id);
        let traced = publication.removals.iter().filter(|it| it.archive == STANDBY).map(|it| it.positions.clone());
        let held = publication.pieces().iter().map(|piece| publication.removed_segments(piece).start..piece.end);
        !ranges::without(one.positions, &ranges::union(traced.chain(held))).is_empty()
    })
}

fn plan_publication(publication: &Publication, is_forgotten: bool, options: Options, rows: &mut Vec<Row>) {
    let copies = publication.pieces_on(STANDBY);
    let is_known = publication.places().any(|(archive, _)| archive == STANDBY);
    let purged: Ranges = match options.again {
        true => Vec::new(),
        false if is_forgotten && !is_known => ranges::union([Position::ZERO..Position::MAX]),
        false => publication.removed_on(STANDBY),
    };
    let mut counted = ranges::union(copies.clone().map(Piece::positions));
    let coming = ranges::union(copies.clone().map(Piece::reach).chain(purged.iter().cloned()));
    let mut originals = Vec::from_iter(publication.pieces_on(PRIMARY));
    originals.sort_by_key(|piece| (piece.recording.start_position, piece.recording.id));
    let mut has_task = false;
    for original in originals {
        let absent = ranges::without(original.positions(), &counted);
        let lacking_bytes = absent.iter().map(|range| ranges::bytes(&ranges::without(range.clone(), &purged))).sum();
        counted = ranges::union(counted.into_iter().chain([original.positions()]));
        let wanted = if options.follows { original.reach() } else { original.positions() };
        let next = ranges::without(wanted, &coming).into_iter().next().filter(|range| range.start <= original.end);
        // An empty recording is copied too, since a producer's mark on it counts.
        let is_new = original.reach().is_empty() && copies.clone().next().is_none() && purged.is_empty();
        let is_new = is_new && (options.again || !is_known);
        let next = next.or(is_new.then(|| original.positions())).filter(|_| !has_task);
        has_task |= next.is_some();
        let meets = |copy: &&Piece| {
            copy.recording.start_position <= original.end && copy.reach().end >= original.original_start
        };
        let before = copies.clone().map(|copy| copy.end).filter(|&end| end < original.recording.start_position).max();
        let removed = publication.removed_segments(original);
        let lost = before.and_then(|end| ranges::without(end.max(removed.start)..removed.end, &counted).pop());
        rows.push(Row {
            copy_id: copies.clone().filter(meets).max_by_key(|copy| copy.reach().end).map(|copy| copy.recording.id),
            lacking_bytes,
            withheld_bytes: ranges::bytes(&absent) - lacking_bytes,
            lost,
            is_copying: copies.clone().any(|it| it.recording.is_active() && it.end < original.reach().end),
            task: next.map(|range| task(publication, original, range)),
            ..Row::new(original.recording.id, original.recording.stream_id)
        });
    }
}

/// A replication begins at the end of the recording that it extends, or else at the start of its original.
fn task(publication: &Publication, original: &Piece, range: Range<Position>) -> Task {
    let start = original.recording.start_position;
    let stopped =
        || publication.pieces_on(STANDBY).filter(|it| !it.recording.is_active() && !Trace::is_in(&it.recording));
    let left = stopped().find(|copy| copy.end == range.start && !copy.positions().is_empty());
    // One that is empty was left by a replication that failed, and takes the original's descriptor again.
    let is_unused =
        |copy: &&Piece| copy.positions().is_empty() && copy.end <= start && copy.may_be_replica_of(original);
    Task {
        extends: left.or_else(|| stopped().find(is_unused)).map(|copy| copy.recording.id),
        from: if left.is_some() { range.start } else { start },
        stop_position: Some(range.end).filter(|&end| end < original.reach().end),
        trim_to: Some(range.start).filter(|&position| left.is_none() && position > start),
    }
}

/// The pairs of a primary's and a standby's recording that are of one publication, and yet may hold other bytes. Aeron itself
/// would not notice, so compare the last term that both hold before relying on such a copy, or extending it.
///
/// Only truncating and then extending makes them differ, and nothing but such an extension gives a recording a new session,
/// or a stop time later than its copy's. So the others need no replay.
pub fn doubtful_copies(primary: &[Listed], standby: &[Listed]) -> Vec<(RecordingId, RecordingId)> {
    let mut pairs = Vec::new();
    for (scope, [ours, theirs]) in Scope::divide([primary, standby]) {
        let holdings = Holdings::of(scope, [Some(&ours[..]), Some(&theirs[..])]);
        for publication in holdings.in_order() {
            for original in publication.pieces_on(PRIMARY) {
                let doubtful = publication.pieces_on(STANDBY).filter(|copy| may_differ(original, copy));
                pairs.extend(doubtful.map(|copy| (original.recording.id, copy.recording.id)));
            }
        }
    }
    pairs
}

fn may_differ(original: &Piece, copy: &Piece) -> bool {
    let (ours, theirs) = (&original.recording, &copy.recording);
    let overlaps = ours.start_position <= copy.end && theirs.start_position <= original.end;
    let is_replica = copy.may_be_replica_of(original);
    let has_stopped_since =
        is_replica && !theirs.is_active() && (ours.is_active() || ours.stop_time > theirs.stop_time);
    let has_other_session =
        ours.session_id != theirs.session_id || original.has_other_session || copy.has_other_session;
    let is_ahead = is_replica && copy.end > original.end && !ours.is_active();
    overlaps && (has_other_session || has_stopped_since || is_ahead || ours.mtu != theirs.mtu)
}
