//! How far behind a checkpoint is, and a token in the place of one that is refused.

use crate::holdings::Holdings;
use crate::identity::PublicationId;
use crate::ranges;
use crate::reading::{self, InDoubt, Loss, Options, Origin, Reading, Refusal, Start};
use crate::token::{Bookmark, Token};
use aconn_base::ids::{EpochMillis, Position, RecordingId, SessionId};
use std::collections::BTreeMap;

/// A checkpoint does not say which `publishers` its source has.
pub(crate) const ANY_SOURCE: Options = Options { is_many: false, skips_missing: false };

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Reading,
    Finished,
    Unread,
    /// Some of it was removed before it was read.
    Missing,
}

/// A publication that has a bookmark, or has something unread.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub publication: PublicationId,
    /// One of its recordings, on the first Archive that has one.
    pub recording_id: RecordingId,
    pub session_id: SessionId,
    pub start_time: EpochMillis,
    pub state: State,
    pub position: Position,
    /// None if no Archive lists it.
    pub end: Option<Position>,
    /// What the Archives hold of it beyond `position`.
    pub behind_bytes: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lag {
    /// The earliest publication first.
    pub rows: Vec<Row>,
    /// What a source would report as it starts.
    pub losses: Vec<Loss>,
}

/// `origin` is a token, or a recording and position.
pub fn measure(holdings: &mut Holdings, origin: Origin) -> Result<Lag, Refusal> {
    let Start { mut reading, bookmarks, .. } = Reading::start(holdings, origin, ANY_SOURCE)?;
    let row = |id: PublicationId, bookmark: Option<&Bookmark>| {
        let publication = holdings.publication(id);
        let position = bookmark.map(|it| it.position).or(reading.position(holdings, id)).unwrap_or_default();
        let held = publication.held();
        let resumes = held.iter().map(|range| range.end).filter(|&end| end > position).chain([position]);
        let is_missing = resumes.into_iter().any(|from| reading.skip_holes(holdings, id, from).1);
        let behind_bytes =
            ranges::bytes(&Vec::from_iter(held.iter().map(|it| it.start.max(position)..it.end.max(position))));
        let state = match bookmark {
            _ if is_missing => State::Missing,
            Some(bookmark) if bookmark.is_finished && behind_bytes == 0 => State::Finished,
            None if position <= publication.held_from() => State::Unread,
            _ => State::Reading,
        };
        let first = publication.pieces().first().map(|piece| &piece.recording);
        let row = Row {
            publication: id,
            recording_id: publication
                .recording_id()
                .or(bookmark.map(|it| it.recording_id))
                .unwrap_or(RecordingId::NONE),
            session_id: bookmark.filter(|_| first.is_none()).map_or(publication.session_id(), |it| it.session_id),
            start_time: first.map_or(publication.rank.time(), |recording| recording.start_time),
            state,
            position,
            end: publication.is_listed().then(|| publication.end()),
            behind_bytes,
        };
        (publication.order(), row)
    };
    let begun = bookmarks.iter().map(|bookmark| row(bookmark.publication, Some(bookmark)));
    let rows = BTreeMap::from_iter(begun.chain(reading.all_unread().map(|id| row(id, None))));
    Ok(Lag { rows: rows.into_values().collect(), losses: reading.take_losses() })
}

/// What becomes of the publications that a checkpoint does not show to be read or unread.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    /// They are read, which may repeat messages.
    Repeat,
    /// They are passed over, and the source begins with a GAP.
    Gap,
}

/// A token that these Archives take, all of which must answer. It keeps all that `origin` shows, and begins with a GAP if it
/// passes over anything, such as data that was removed unread.
pub fn rebase(holdings: &mut Holdings, origin: Origin, choice: Choice) -> Token {
    let in_doubt = if choice == Choice::Repeat { InDoubt::Repeat } else { InDoubt::Skip };
    reading::rebase(holdings, origin, in_doubt)
}
