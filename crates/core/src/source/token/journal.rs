//! What each event does to the checkpoint, so that a token can be taken after any event of a batch.

use super::Revision;
use aconn_archives::token::{Bookmark, Fingerprint, MAX_BODY_BYTES, MAX_BOOKMARKS, Token};
use aconn_base::event::*;
use aconn_base::ids::{Position, StreamId};
use aconn_base::memory;
use aconn_shm::frame::{HEADER_LENGTH, aligned};
use std::collections::VecDeque;
use std::sync::Arc;

/// A poll that asks for more than this makes the journal grow, once.
const USUAL_BATCH: usize = 1024;

#[derive(Clone, Copy)]
pub(in crate::source) enum Change {
    /// One event that changes nothing.
    Notice,
    /// After this many events, which may be none, the lane in `slot` is at `bookmark`.
    Put { slot: usize, bookmark: Bookmark, events: usize },
    /// This many events of several lanes. The next `lanes` changes, which have none, say where those have got to.
    Mixed { events: usize, lanes: usize },
    /// The next of the journal's revisions takes effect.
    Revise,
}

impl Change {
    fn events(&self) -> usize {
        match *self {
            Self::Notice => 1,
            Self::Put { events, .. } | Self::Mixed { events, .. } => events,
            Self::Revise => 0,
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
    At(Place),
    Unmoved,
}

#[derive(Clone, Copy)]
struct Place {
    position: Position,
    last_frame: Option<Fingerprint>,
    /// None after a message that was skipped.
    value: Option<i64>,
}

// SAFETY: the payload belongs to the source that holds this, and moves between threads with it.
unsafe impl Send for EventEnd {}

impl EventEnd {
    #[inline(always)]
    fn of(&Event { kind, data, length, position, value, .. }: &Event, max_payload: u16) -> Self {
        match kind {
            ACONN_EVENT_MESSAGE => Self::Lent { data, length, max_payload, position: Position(position), value },
            ACONN_EVENT_MESSAGE_SKIPPED => {
                Self::At(Place { position: Position(position), last_frame: None, value: None })
            }
            _ => Self::Unmoved,
        }
    }

    /// Without `is_intact` its payload may have been overwritten.
    fn resolve(self, is_intact: bool) -> Option<Place> {
        match self {
            Self::Lent { data, length, max_payload, position, value } => {
                // SAFETY: the payload is still lent: `seal` resolves every end before a release.
                let payload = unsafe { std::slice::from_raw_parts(data, length as usize) };
                let last = payload.chunks(max_payload.into()).next_back().unwrap_or(payload);
                let start = position - aligned(HEADER_LENGTH + last.len()) as i64;
                let hashed_value = if last.len() == payload.len() { value } else { 0 };
                let last_frame = is_intact.then(|| Fingerprint::new(start, last, hashed_value));
                Some(Place { position, last_frame, value: Some(value) })
            }
            Self::At(place) => Some(place),
            Self::Unmoved => None,
        }
    }
}

struct Checkpoint {
    /// The index of its summary in the journal's revisions.
    revision: usize,
    /// By slot.
    bookmarks: Vec<Option<Bookmark>>,
}

impl Checkpoint {
    fn new() -> Self {
        Self { revision: 0, bookmarks: Vec::with_capacity(MAX_BOOKMARKS) }
    }

    #[inline(always)]
    fn apply(&mut self, change: &Change, revisions: &VecDeque<Arc<Revision>>) {
        match *change {
            Change::Notice | Change::Mixed { .. } => {}
            Change::Put { slot, bookmark, .. } => {
                if slot >= self.bookmarks.len() {
                    self.bookmarks.resize(slot + 1, None);
                }
                self.bookmarks[slot] = Some(bookmark);
            }
            Change::Revise => self.revise(revisions),
        }
    }

    /// Takes a lane part of the way to `bookmark`. `places` are where its events have brought it, the last first.
    fn move_within(&mut self, slot: usize, bookmark: Bookmark, mut places: impl Iterator<Item = Place> + Clone) {
        let Some(Place { position, last_frame, value: own }) = places.clone().next() else { return };
        let live_value = bookmark.live_value.map(|last| own.unwrap_or(last));
        // Values rise, and the change's own is the last that was seen to be recorded.
        let value = bookmark.value.and_then(|last| Some(last.min(places.find_map(|it| it.value)?)));
        let value = value.max(self.bookmarks[slot].and_then(|before| before.value));
        self.bookmarks[slot] = Some(Bookmark { position, last_frame, value, live_value, ..bookmark });
    }

    #[cold]
    fn revise(&mut self, revisions: &VecDeque<Arc<Revision>>) {
        self.revision += 1;
        revisions[self.revision].forgotten.iter().for_each(|slot| self.bookmarks[slot.0] = None);
    }
}

pub(in crate::source) struct Journal {
    /// As before the last poll's first event.
    settled: Checkpoint,
    /// Those of the last poll, and then those of events that are waiting for another.
    changes: VecDeque<Change>,
    ends: Vec<EventEnd>,
    /// The slot of each of `ends`, for a source that merges. All its events come in `Change::Mixed`.
    slots: Vec<u8>,
    /// That of `settled`, and then one for each `Change::Revise`. The conductor holds them too, and frees them.
    revisions: VecDeque<Arc<Revision>>,
    /// How many events the last poll gave, and how many changes there were then.
    lent: (usize, usize),
    draft: Checkpoint,
    body: Vec<u8>,
}

impl Journal {
    pub fn new(fragment_limit: usize) -> Self {
        let mut revisions = VecDeque::with_capacity(MAX_BOOKMARKS);
        revisions.push_back(Arc::default());
        Self {
            settled: Checkpoint::new(),
            changes: VecDeque::with_capacity(2 * MAX_BOOKMARKS),
            ends: Vec::with_capacity(fragment_limit.min(USUAL_BATCH)),
            slots: Vec::new(),
            revisions,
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

    /// False if there is no memory for `push_revision`.
    pub fn has_room_for_revision(&mut self) -> bool {
        memory::reserve(&mut self.revisions, 1)
    }

    pub fn push_revision(&mut self, revision: Arc<Revision>) {
        self.revisions.push_back(revision);
        self.push(Change::Revise);
    }

    /// `events` have just been read from one lane, and have brought it to `bookmark`.
    #[inline(always)]
    pub fn push_run(&mut self, slot: usize, bookmark: Bookmark, events: &[Event], max_payload: usize) {
        let Some((_, earlier)) = events.split_last() else { return };
        self.ends.extend(earlier.iter().map(|event| EventEnd::of(event, max_payload as u16)));
        self.changes.push_back(Change::Put { slot, bookmark, events: events.len() });
    }

    /// False if there is no memory for `push_mixed`.
    pub fn has_room_for_mixed(&mut self, lanes: usize, events: usize) -> bool {
        self.has_room_for(lanes + 1, events) && memory::reserve(&mut self.slots, events)
    }

    /// `events` have just been read from several lanes, and have brought those to `bookmarks`. `origins` has the slot and
    /// the longest frame payload for each event.
    pub fn push_mixed(
        &mut self,
        events: &[Event],
        origins: &[(u8, u16)],
        bookmarks: impl Iterator<Item = (usize, Bookmark)> + Clone,
    ) {
        let Some((_, earlier)) = events.split_last() else { return };
        self.ends
            .extend(earlier.iter().zip(origins).map(|(event, &(_, max_payload))| EventEnd::of(event, max_payload)));
        self.slots.extend(origins[..earlier.len()].iter().map(|&(slot, _)| slot));
        self.changes.push_back(Change::Mixed { events: events.len(), lanes: bookmarks.clone().count() });
        self.changes.extend(bookmarks.map(|(slot, bookmark)| Change::Put { slot, bookmark, events: 0 }));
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
            self.settled.apply(change, &self.revisions);
            self.changes.pop_front();
        }
        self.ends.clear();
        self.slots.clear();
        if self.settled.revision > 0 {
            self.drop_revisions();
        }
    }

    #[cold]
    fn drop_revisions(&mut self) {
        self.revisions.drain(..std::mem::take(&mut self.settled.revision));
    }

    #[inline(always)]
    pub fn has_event_ends(&self) -> bool {
        !self.ends.is_empty()
    }

    /// The payloads are about to be taken back, and the host may still ask for a token within them.
    #[cold]
    pub fn seal(&mut self, is_intact: bool) {
        for end in &mut self.ends {
            *end = end.resolve(is_intact).map_or(EventEnd::Unmoved, EventEnd::At);
        }
    }

    /// Sets the draft to the checkpoint that follows the last poll's first `done` events, and gives its bookmarks by slot.
    pub fn draft(&mut self, done: usize, is_intact: bool) -> &mut [Option<Bookmark>] {
        let (mut left, mut ends, draft) = (done.min(self.lent.0), &self.ends[..], &mut self.draft);
        draft.revision = self.settled.revision;
        draft.bookmarks.clone_from(&self.settled.bookmarks);
        for (index, change) in self.changes.iter().enumerate().take(self.lent.1) {
            if change.events() > left {
                let (puts, slots) = match *change {
                    Change::Mixed { lanes, .. } => {
                        (index + 1..index + 1 + lanes, &self.slots[self.ends.len() - ends.len()..])
                    }
                    _ => (index..index + 1, &[][..]),
                };
                for put in self.changes.range(puts) {
                    let &Change::Put { slot, bookmark, .. } = put else { continue };
                    let own = (0..left).rev().filter(|&at| slots.get(at).is_none_or(|&it| usize::from(it) == slot));
                    draft.move_within(slot, bookmark, own.filter_map(|at| ends[at].resolve(is_intact)));
                }
                break;
            }
            draft.apply(change, &self.revisions);
            left -= change.events();
            ends = &ends[change.events().saturating_sub(1)..];
        }
        &mut draft.bookmarks
    }

    /// Writes the draft as a token. Returns its length, if it fits.
    pub fn write_token(&mut self, stream_id: StreamId, text: &mut [u8]) -> Option<usize> {
        let (summary, bookmarks) =
            (&self.revisions[self.draft.revision].summary, self.draft.bookmarks.iter().flatten());
        Token::write(stream_id, summary, bookmarks.copied(), &mut self.body, text)
    }
}
