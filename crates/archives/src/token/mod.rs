//! Checkpoint tokens: what a source has read, in terms that hold on any Archive.
//!
//! A token has two halves. The host's thread keeps a `Bookmark` for each publication that is being read, and moves it
//! with each message. The conductor keeps all the rest, and hands that over as a `Summary` whenever it changes.

mod history;
mod text;
mod version1;

pub use history::Summary;
pub(crate) use history::{Bucket, Cursor, Finished, History, Owed, Tally};
pub use text::{Flaw, MAX_BODY_BYTES, MAX_BOOKMARKS};
pub(crate) use version1::{Bookmark1, Token1};

use crate::identity::{PublicationId, Rank};
use crate::mark::ProducerKey;
use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId, StreamId};
use aconn_shm::Frame;

/// Tells a frame from another that has since taken its position. Tokens store it, so the hash cannot change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint {
    pub start: Position,
    pub hash: u64,
}

impl Fingerprint {
    /// Only the two ends of a long payload count, so that the cost is the same for any message.
    #[inline]
    pub fn new(start: Position, payload: &[u8], value: i64) -> Self {
        use xxhash_rust::xxh3::xxh3_64_with_seed as hash;
        const END_BYTES: usize = 64;
        let (head, rest) = payload.split_at(payload.len().min(END_BYTES));
        let seed = value as u64 ^ (payload.len() as u64).rotate_right(16);
        let seed = if rest.is_empty() { seed } else { hash(&rest[rest.len().saturating_sub(END_BYTES)..], seed) };
        Self { start, hash: hash(head, seed) }
    }

    /// A fragment's reserved value does not count, since an event shows only the first's.
    #[inline]
    pub fn of(frame: &Frame) -> Self {
        Self::new(frame.start(), frame.payload, if frame.is_whole() { frame.reserved_value() } else { 0 })
    }
}

/// How far one publication has been read. `Reading` makes it, and the host's thread changes the fields from `session_id` on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bookmark {
    pub publication: PublicationId,
    pub rank: Rank,
    /// One of its recordings on some Archive, or `RecordingId::NONE`. It is only for messages.
    pub recording_id: RecordingId,
    pub producer: Option<ProducerKey>,
    pub session_id: SessionId,
    pub position: Position,
    /// Without one, `position` may be in the middle of a message.
    pub last_frame: Option<Fingerprint>,
    /// For a producer, the last value that has been delivered or dropped, of those that were seen to be recorded.
    pub value: Option<i64>,
    /// It had stopped, and was read to its end. If it is gone now, nothing is missing.
    pub is_finished: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    pub stream_id: StreamId,
    pub(crate) content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Content {
    Version1(Token1),
    Version2(History, Vec<Bookmark>),
}

impl Token {
    pub fn version(&self) -> u32 {
        if matches!(self.content, Content::Version1(_)) { 1 } else { 2 }
    }

    /// As it holds them, for showing where no Archive answers.
    pub fn bookmarks(&self) -> Vec<Bookmark> {
        match &self.content {
            Content::Version1(token) => token.bookmarks.iter().map(|it| it.bookmark).collect(),
            Content::Version2(_, bookmarks) => bookmarks.clone(),
        }
    }

    /// About when the last began of the publications that are done with and have no bookmark. It is only for showing.
    pub fn read_through(&self) -> Option<EpochMillis> {
        match &self.content {
            Content::Version1(token) => token.watermark.map(|watermark| watermark.start_time),
            Content::Version2(history, _) => {
                history.finished.iter().map(|it| it.rank).chain(history.floor()).max().map(Rank::time)
            }
        }
    }

    /// Ids that were of its stream on the Archives that it was taken on. If an Archive that lists none of its publications
    /// has one of these for another stream, then it is another Archive. So describe each, and `put` what is found.
    pub fn recording_ids(&self) -> Vec<RecordingId> {
        let mut ids = Vec::from_iter(self.bookmarks().iter().map(|bookmark| bookmark.recording_id));
        if let Content::Version2(history, _) = &self.content {
            ids.extend(history.cursors.iter().map(|cursor| cursor.id));
        }
        ids.retain(|&id| id != RecordingId::NONE);
        ids.sort();
        ids.dedup();
        ids
    }
}
