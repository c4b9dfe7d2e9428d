//! What each event does to the checkpoint, so that a token can be taken after any event of a batch.

use crate::source::token::{Bookmark, Fingerprint, MAX_BODY_BYTES, MAX_BOOKMARKS, Token, Watermark};
use aconn_base::event::*;
use aconn_base::ids::{Position, StreamId};
use aconn_base::memory;
use aconn_shm::frame::{HEADER_LENGTH, aligned};
use std::collections::VecDeque;

/// A poll that asks for more than this makes the journal grow, once.
const USUAL_BATCH: usize = 1024;

#[derive(Clone, Copy)]
pub(in crate::source) enum Change {
    /// One event that changes nothing.
    Notice,
    /// After this many events, which may be none, the lane in `slot` is at `bookmark`.
    Put {
        slot: usize,
        bookmark: Bookmark,
        events: usize,
    },
    Forget(usize),
    Watermark(Watermark),
}

impl Change {
    fn events(&self) -> usize {
        match *self {
            Self::Notice => 1,
            Self::Put { events, .. } => events,
            Self::Forget(_) | Self::Watermark(_) => 0,
        }
    }
}

/// Where a lane is after an event that is not the last of its change.
#[derive(Clone, Copy)]
enum EventEnd {
    /// Hashing every message would cost more than reading it, so one is hashed only if a token needs it.
    Lent {
        data: *const u8,
        length: u32,
        max_payload: u16,
        position: Position,
        value: i64,
    },
    At(Position, Option<Fingerprint>),
    Unmoved,
}

// SAFETY: the payload belongs to the source that holds this, and moves between threads with it.
unsafe impl Send for EventEnd {}

impl EventEnd {
    /// Without `is_intact` its payload may have been overwritten.
    fn resolve(self, is_intact: bool) -> Option<(Position, Option<Fingerprint>)> {
        match self {
            Self::Lent { data, length, max_payload, position, value } => {
                // SAFETY: the payload is still lent: `seal` resolves every end before a release.
                let payload = unsafe { std::slice::from_raw_parts(data, length as usize) };
                let last = payload.chunks(max_payload.into()).next_back().unwrap_or(payload);
                let start = position - aligned(HEADER_LENGTH + last.len()) as i64;
                let value = if last.len() == payload.len() { value } else { 0 };
                Some((position, is_intact.then(|| Fingerprint::new(start, last, value))))
            }
            Self::At(position, last_frame) => Some((position, last_frame)),
            Self::Unmoved => None,
        }
    }
}

struct Checkpoint {
    watermark: Option<Watermark>,
    /// By slot.
    bookmarks: Vec<Option<Bookmark>>,
}

impl Checkpoint {
    fn new() -> Self {
        Self { watermark: None, bookmarks: Vec::with_capacity(MAX_BOOKMARKS) }
    }

    #[inline(always)]
    fn apply(&mut self, change: &Change) {
        match *change {
            Change::Notice => {}
            Change::Put { slot, bookmark, .. } => {
                if slot >= self.bookmarks.len() {
                    self.bookmarks.resize(slot + 1, None);
                }
                self.bookmarks[slot] = Some(bookmark);
            }
            Change::Forget(slot) => self.bookmarks[slot] = None,
            Change::Watermark(watermark) => self.watermark = Some(watermark),
        }
    }
}

pub(in crate::source) struct Journal {
    /// As before the last poll's first event.
    settled: Checkpoint,
    /// Those of the last poll, and then those of events that are waiting for another.
    changes: VecDeque<Change>,
    ends: Vec<EventEnd>,
    /// How many events the last poll gave, and how many changes there were then.
    lent: (usize, usize),
    draft: Checkpoint,
    body: Vec<u8>,
}

impl Journal {
    pub fn new(fragment_limit: usize) -> Self {
        Self {
            settled: Checkpoint::new(),
            changes: VecDeque::with_capacity(2 * MAX_BOOKMARKS),
            ends: Vec::with_capacity(fragment_limit.min(USUAL_BATCH)),
            lent: (0, 0),
            draft: Checkpoint::new(),
            body: Vec::with_capacity(MAX_BODY_BYTES),
        }
    }

    /// False if there is no memory.
    #[inline(always)]
    pub fn has_room_for(&mut self, changes: usize, events: usize) -> bool {
        memory::reserve(&mut self.changes, changes) && memory::reserve(&mut self.ends, events)
    }

    pub fn push(&mut self, change: Change) {
        self.changes.push_back(change);
    }

    /// `events` have just been read from one lane, and have brought it to `bookmark`.
    #[inline(always)]
    pub fn push_run(&mut self, slot: usize, bookmark: Bookmark, events: &[Event], max_payload: usize) {
        let Some((_, earlier)) = events.split_last() else { return };
        let max_payload = max_payload as u16;
        self.ends.extend(earlier.iter().map(|&Event { kind, data, length, position, value, .. }| match kind {
            ACONN_EVENT_MESSAGE => EventEnd::Lent { data, length, max_payload, position: Position(position), value },
            ACONN_EVENT_MESSAGE_SKIPPED => EventEnd::At(Position(position), None),
            _ => EventEnd::Unmoved,
        }));
        self.changes.push_back(Change::Put { slot, bookmark, events: events.len() });
    }

    /// A poll is about to return this many events.
    #[inline(always)]
    pub fn lend(&mut self, events: usize) {
        self.lent = (events, self.changes.len());
    }

    /// The host is done with all of the last poll's events.
    #[inline(always)]
    pub fn settle(&mut self) {
        let (mut events, changes) = std::mem::take(&mut self.lent);
        for _ in 0..changes {
            let Some(change) = self.changes.front().filter(|change| change.events() <= events) else { break };
            events -= change.events();
            self.settled.apply(change);
            self.changes.pop_front();
        }
        self.ends.clear();
    }

    #[inline(always)]
    pub fn has_event_ends(&self) -> bool {
        !self.ends.is_empty()
    }

    /// The payloads are about to be taken back, and the host may still ask for a token within them.
    #[cold]
    pub fn seal(&mut self, is_intact: bool) {
        for end in &mut self.ends {
            *end = end.resolve(is_intact).map_or(EventEnd::Unmoved, |(position, frame)| EventEnd::At(position, frame));
        }
    }

    /// Writes the token that follows the last poll's first `done` events. Returns its length, if it fits.
    pub fn write_token(&mut self, stream_id: StreamId, done: usize, is_intact: bool, text: &mut [u8]) -> Option<usize> {
        let (mut left, mut ends, draft) = (done.min(self.lent.0), &self.ends[..], &mut self.draft);
        draft.watermark = self.settled.watermark;
        draft.bookmarks.clone_from(&self.settled.bookmarks);
        for change in self.changes.iter().take(self.lent.1) {
            if change.events() > left {
                let reached = || ends[..left].iter().rev().find_map(|end| end.resolve(is_intact));
                if let (&Change::Put { slot, bookmark, .. }, Some((position, last_frame))) = (change, reached()) {
                    draft.bookmarks[slot] = Some(Bookmark { position, last_frame, ..bookmark });
                }
                break;
            }
            draft.apply(change);
            left -= change.events();
            ends = &ends[change.events().saturating_sub(1)..];
        }
        Token::write(stream_id, draft.watermark, draft.bookmarks.iter().flatten().copied(), &mut self.body, text)
    }
}
