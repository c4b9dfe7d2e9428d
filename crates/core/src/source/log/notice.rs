//! All that passes between the conductor and the host's thread.

use aconn_archives::log_token::Place;
use aconn_base::error::Error;
use aconn_base::ids::{AtomicPosition, LeadershipTermId, Position, StreamId};
use aconn_protocol::sequencer::Table;
use aconn_shm::Image;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock};

/// A sequencer's table of producers, as it was once the log had been applied up to `position`.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    pub position: Position,
    pub table: Table,
}

/// The end of the log when the source was created. All that had been committed by then lies before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct End {
    /// What lies just before it may be rolled back, and then the log may never get here.
    pub position: Position,
    /// So the first entry of a later term ends it too.
    pub term: LeadershipTermId,
}

/// Where reading begins, or goes on after a purge.
pub(super) struct Start {
    pub position: Position,
    /// It can be of a later position, if the snapshots before that have been purged.
    pub snapshot: Box<Snapshot>,
    /// Unread entries before `position` have been purged.
    pub is_after_gap: bool,
}

pub(super) enum Notice {
    Begin(Start, End),
    /// Read this replay, of that stream. It begins at or before the next entry.
    Read(Arc<Image>, StreamId),
    /// An event that has only a kind and a value.
    Plain(u32, i64),
    Failed(Error),
}

/// What the host's thread shows the conductor. The positions only rise.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Progress {
    /// `Place::replay_start` of the entries that have been read.
    replay_start: AtomicPosition,
    /// Just past those entries.
    next: AtomicPosition,
    has_reached_end: AtomicBool,
    /// The log holds something that the source cannot go on from.
    pub failure: OnceLock<Error>,
}

impl Progress {
    #[inline]
    pub fn set(&self, read: &Place) {
        self.next.store(read.position, Release);
        self.replay_start.store(read.replay_start(), Release);
    }

    /// Where a replay should begin, and the position from which it is needed.
    pub fn get(&self) -> (Position, Position) {
        (self.replay_start.load(Acquire), self.next.load(Acquire))
    }

    pub fn note_end(&self) {
        self.has_reached_end.store(true, Release);
    }

    pub fn has_reached_end(&self) -> bool {
        self.has_reached_end.load(Acquire)
    }
}
