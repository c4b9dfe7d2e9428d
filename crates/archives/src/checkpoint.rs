//! How far behind a checkpoint is, and a token in the place of one that is refused.

use crate::holdings::{Holdings, Next};
use crate::identity::{PublicationId, Rank};
use crate::ranges;
use crate::reading::{InDoubt, Loss, Options, Origin, Reading, Refusal, Start};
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

/// Where `id` can be read from, at or after `position`, and whether something before that was removed.
fn skip_holes(reading: &Reading, holdings: &Holdings, id: PublicationId, mut position: Position) -> (Position, bool) {
    let mut is_missing = false;
    loop {
        match reading.next(holdings, id, position) {
            Next::Missing(hole, cause) => (position, is_missing) = (hole.end, is_missing || cause.is_removal()),
            Next::Gone => return (position, true),
            Next::Held { .. } | Next::Silent | Next::End => return (position, is_missing),
        }
    }
}

/// `origin` is a token, or a recording and position.
pub fn measure(holdings: &mut Holdings, origin: Origin) -> Result<Lag, Refusal> {
    let Start { mut reading, bookmarks, .. } = Reading::start(holdings, origin, ANY_SOURCE)?;
    let row = |id: PublicationId, bookmark: Option<&Bookmark>| {
        let publication = holdings.publication(id);
        let position = bookmark.map(|it| it.position).or(reading.position(holdings, id)).unwrap_or_default();
        let held = publication.held();
        let resumes = held.iter().map(|range| range.end).filter(|&end| end > position).chain([position]);
        let is_missing = resumes.into_iter().any(|from| skip_holes(&reading, holdings, id, from).1);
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
    let old = Reading::start_with(holdings, origin, Options { skips_missing: true, ..ANY_SOURCE }, in_doubt);
    let holdings = &*holdings;
    let begins_at = old.as_ref().map_or(Rank::default(), |old| old.reading.begins_at());
    let mut new = Start::afresh(holdings, begins_at, Vec::new());
    let Ok(Start { mut reading, bookmarks, .. }) = old else {
        for publication in holdings.in_order() {
            let position = if choice == Choice::Gap { publication.end() } else { publication.held_from() };
            if position > publication.recorded_from() {
                new.take_as_read(holdings, publication.id(), position);
            }
        }
        if choice == Choice::Gap {
            new.lose(Loss::PassedOver);
        }
        return new.reading.token(holdings, Vec::new());
    };
    let mut has_gap = !reading.take_losses().is_empty();
    let bookmarks = BTreeMap::from_iter(bookmarks.into_iter().map(|bookmark| (bookmark.publication, bookmark)));
    has_gap |= bookmarks.values().any(|it| reading.next(holdings, it.publication, it.position) == Next::Gone);
    for publication in holdings.in_order() {
        let (id, bookmark) = (publication.id(), bookmarks.get(&publication.id()));
        let Some(from) = bookmark.map(|it| it.position).or(reading.position(holdings, id)) else {
            new.pass(holdings, id);
            continue;
        };
        let (position, is_missing) = skip_holes(&reading, holdings, id, from);
        has_gap |= is_missing;
        let position = if is_missing { position } else { from };
        match bookmark {
            Some(&bookmark) if !is_missing => new.resume(holdings, Bookmark { rank: publication.rank, ..bookmark }),
            _ if position > publication.recorded_from() => new.take_as_read(holdings, id, position),
            _ => {}
        }
    }
    if has_gap {
        new.lose(Loss::PassedOver);
    }
    new.reading.token(holdings, new.bookmarks)
}
