//! Checkpoint tokens: what a source has read, in terms that hold on any Archive.
//!
//! A token has two halves. The host's thread keeps a `Bookmark` for each publication that is being read, and moves it
//! with each message. The conductor keeps all the rest, and hands that over as a `Summary` whenever it changes.

mod bookmark;
mod history;
mod text;
mod version1;

pub use bookmark::{Bookmark, Fingerprint};
pub use history::Summary;
pub(crate) use history::{Bucket, Cursor, Finished, History, Owed, Tally};
pub use text::{Flaw, MAX_BODY_BYTES, MAX_BOOKMARKS};
pub(crate) use version1::{Bookmark1, Token1};

use crate::identity::Rank;
use aconn_base::ids::{EpochMillis, RecordingId, StreamId};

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

    /// It counts messages with this value or more as read, though they were not delivered.
    pub fn filtered_from(&self) -> Option<i64> {
        if let Content::Version2(history, _) = &self.content { history.filtered_from } else { None }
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
