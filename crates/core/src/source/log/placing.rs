//! Decides where in a member's log a source starts. It does no I/O: it names the entry or the snapshot that it must see
//! next, and is asked again once that has been read.

use super::fault;
use super::notice::{Snapshot, Start};
use super::visit::Facts;
use aconn_archives::log_token::{Anchor, Place};
use aconn_base::config::ClusterLogConfig;
use aconn_base::error::Error;
use aconn_base::ids::{EpochNanos, Position, RecordingId};
use aconn_protocol::cluster_log::{Entry, EntryKind};
use aconn_protocol::sequencer::check_app_version;
use std::collections::BTreeMap;

/// The first fragment of an entry.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub entry: Entry,
    pub start: Position,
    pub hash: u64,
}

/// What has been read of one member.
#[derive(Default)]
pub(super) struct Seen {
    /// The first entry at or after each position. None if no frame begins there, or only padding follows.
    pub entries: BTreeMap<Position, Option<Sample>>,
    /// None for one that is not whole.
    pub snapshots: BTreeMap<RecordingId, Option<Snapshot>>,
}

/// Why there is no start yet.
pub(super) enum Obstacle {
    NeedsEntry(Position),
    /// Holds its index among the member's.
    NeedsSnapshot(usize),
    /// Another member may do.
    Unsuitable(&'static str),
    Refused(Error),
}

type Plan<T> = Result<T, Obstacle>;

pub(super) struct Placing<'a> {
    pub config: &'a ClusterLogConfig,
    pub facts: &'a Facts,
    pub seen: &'a Seen,
}

/// How many of `0..count` are below, given that those come first.
fn count_below(count: usize, is_below: impl Fn(usize) -> Plan<bool>) -> Plan<usize> {
    let (mut low, mut high) = (0, count);
    while low < high {
        // The last is tried first, since a source most often starts near the end.
        let guess = if high == count { high - 1 } else { low.midpoint(high) };
        if is_below(guess)? { low = guess + 1 } else { high = guess }
    }
    Ok(low)
}

impl Placing<'_> {
    /// `place` is how far the source has got, if anywhere.
    pub fn find_start(&self, place: Option<Place>) -> Plan<Start> {
        let oldest = self.facts.log.start_position;
        if self.config.is_sequencer() && oldest == Position::ZERO {
            self.check_is_sequencer()?;
        }
        match (place, self.config.from) {
            (Some(place), _) if place.position >= oldest => self.resume(place),
            (_, Some(from)) if oldest == Position::ZERO || self.is_before(oldest, from)? => self.seek(from),
            (None, None) => self.at_oldest(false),
            _ if self.config.skips_missing => self.at_oldest(true),
            (_, Some(from)) => Err(Obstacle::Refused(fault::range_purged(from))),
            (Some(place), None) => Err(Obstacle::Refused(fault::purged(place.position, oldest))),
        }
    }

    fn entry(&self, position: Position) -> Plan<Option<Sample>> {
        match self.seen.entries.get(&position) {
            Some(sample) => Ok(*sample),
            None if position >= self.facts.recorded => Ok(None),
            None => Err(Obstacle::NeedsEntry(position)),
        }
    }

    /// Whether the entry at `position` is known to be earlier than `time`.
    fn is_before(&self, position: Position, time: EpochNanos) -> Plan<bool> {
        Ok(self.entry(position)?.and_then(|sample| sample.entry.time(None)).is_some_and(|its| its < time))
    }

    fn check_is_sequencer(&self) -> Plan<()> {
        match self.entry(Position::ZERO)?.map(|sample| sample.entry.kind) {
            Some(EntryKind::NewTerm { app_version, .. }) => {
                check_app_version(app_version).map_err(|cause| Obstacle::Refused(fault::of_log(cause)))
            }
            _ => Ok(()),
        }
    }

    fn resume(&self, place: Place) -> Plan<Start> {
        let oldest = self.facts.log.start_position;
        if let Some(Anchor { start, hash, .. }) = place.anchor.filter(|anchor| anchor.start >= oldest)
            && self.entry(start)?.is_none_or(|sample| (sample.start, sample.hash) != (start, hash))
        {
            return Err(Obstacle::Refused(fault::other_entry(start)));
        }
        let snapshot = self.last_snapshot(|position| Ok(position <= place.position))?;
        let is_from_snapshot = self.config.is_sequencer() && snapshot.position <= place.position;
        let position = if is_from_snapshot { snapshot.position } else { place.replay_start().max(oldest) };
        Ok(Start { position, snapshot, is_after_gap: false })
    }

    fn at_oldest(&self, is_after_gap: bool) -> Plan<Start> {
        let snapshot = self.last_snapshot(|_| Ok(false))?;
        Ok(Start { position: snapshot.position.max(self.facts.log.start_position), snapshot, is_after_gap })
    }

    /// Starts where all before is known to be earlier than `from`. The oldest entry is.
    fn seek(&self, from: EpochNanos) -> Plan<Start> {
        let log = &self.facts.log;
        let snapshot = self.last_snapshot(|position| self.is_before(position, from))?;
        let position = if self.config.is_sequencer() {
            let is_early = snapshot.position == Position::ZERO || self.is_before(snapshot.position, from)?;
            if is_early { snapshot.position } else { log.start_position }
        } else if self.config.time_rises {
            // A term begins with an entry, and none reaches into it from the term before.
            let term_length = i64::from(log.term_length);
            let term = |index: usize| log.term_start(log.start_position + index as i64 * term_length);
            let later_terms = (self.facts.recorded - log.start_position.round_down(term_length)) / term_length;
            term(count_below(later_terms as usize, |index| self.is_before(term(index + 1), from))?)
        } else {
            log.start_position
        };
        Ok(Start { position, snapshot, is_after_gap: false })
    }

    /// Of the snapshots that the log goes on from, the last whose position `is_below`, or else the first. An empty table
    /// is the snapshot of position 0, and all that `clusterLog` needs.
    fn last_snapshot(&self, is_below: impl Fn(Position) -> Plan<bool>) -> Plan<Box<Snapshot>> {
        let oldest = self.facts.log.start_position;
        let is_broken = |&index: &usize| matches!(self.seen.snapshots.get(&self.facts.snapshots[index].id), Some(None));
        let indices = Vec::from_iter((0..self.facts.snapshots.len()).filter(|index| !is_broken(index)));
        let load = |rank: usize| {
            let snapshot = self.seen.snapshots.get(&self.facts.snapshots[indices[rank]].id).and_then(Option::as_ref);
            snapshot.ok_or(Obstacle::NeedsSnapshot(indices[rank]))
        };
        if !self.config.is_sequencer() || (oldest == Position::ZERO && !is_below(oldest)?) {
            return Ok(Box::default());
        }
        let below = count_below(indices.len(), |rank| {
            let position = load(rank)?.position;
            Ok(position < oldest || is_below(position)?)
        })?;
        match below.checked_sub(1).map(load).transpose()? {
            Some(snapshot) if snapshot.position >= oldest => Ok(snapshot.clone().into()),
            _ if oldest == Position::ZERO => Ok(Box::default()),
            _ if below < indices.len() => Ok(load(below)?.clone().into()),
            _ => Err(Obstacle::Unsuitable("its log has been purged, and it has no sequencer's snapshot to start from")),
        }
    }
}
