//! Starts a source from a token of version 1. Such a token has only a start time and an id for all but the last recordings
//! that it has read, so here alone times are compared. The source's first token is of version 2.

use super::start::{Options, Start, has_same_id};
use super::{InDoubt, Loss, Refusal, name};
use crate::holdings::{Holdings, Piece, Publication};
use crate::identity::{PublicationId, Rank};
use crate::token::{Bookmark, Bookmark1, Token1};
use aconn_base::ids::{EpochMillis, RecordingId};

/// Two Archives that record the same publications may begin them in another order, if they begin within this time.
const REORDER_MILLIS: i64 = 1000;
/// So many finished recordings kept their bookmarks.
const FINISHED_KEPT: usize = 16;

/// How one Archive's recordings compare with those that the token was taken on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    /// They have the same start times and ids.
    Same,
    /// They have the same start times.
    Copies,
    /// It recorded them itself. Holds its start time for the first publication above the watermark.
    Own(Option<EpochMillis>),
}

fn find(holdings: &mut Holdings, &Bookmark1 { bookmark, initial_term_id }: &Bookmark1) -> PublicationId {
    let (drawn, pinned) = (bookmark.publication, bookmark.publication.pinned(bookmark.rank.number()));
    let found = [pinned, drawn].into_iter().find_map(|name| holdings.find(name).or(holdings.find_by_prefix(name)));
    let is_pinned = holdings.scope.is_pinned || i16::try_from(initial_term_id.0).is_ok();
    found.unwrap_or_else(|| holdings.adopt(if is_pinned { pinned } else { drawn }, bookmark.rank, None))
}

fn likeness(holdings: &Holdings, archive: usize, token: &Token1, bookmarks: &[Bookmark]) -> Likeness {
    let pieces = |bookmark: &Bookmark| holdings.publication(bookmark.publication).pieces_on(archive);
    let copy = |bookmark: &Bookmark| pieces(bookmark).find(|it| it.recording.start_time == bookmark.rank.time());
    let held = || bookmarks.iter().filter(|bookmark| pieces(bookmark).next().is_some());
    if held().any(|bookmark| copy(bookmark).is_none()) && !token.is_merged {
        let above = held().filter(|it| token.watermark.is_some_and(|watermark| it.rank.time() > watermark.start_time));
        let first = above.min_by_key(|bookmark| bookmark.rank);
        return Likeness::Own(first.and_then(|it| pieces(it).map(|piece| piece.recording.start_time).min()));
    }
    let is_same = !token.is_merged && held().all(|it| pieces(it).any(|piece| piece.recording.id == it.recording_id));
    if is_same { Likeness::Same } else { Likeness::Copies }
}

impl Start {
    pub(super) fn from_version1(
        holdings: &mut Holdings,
        token: &Token1,
        options: Options,
        in_doubt: InDoubt,
    ) -> Result<Self, Refusal> {
        let mut bookmarks = Vec::from_iter(
            token.bookmarks.iter().map(|it| Bookmark { publication: find(holdings, it), ..it.bookmark }),
        );
        let holdings = &*holdings;
        let likenesses =
            Vec::from_iter((0..holdings.archive_count()).map(|it| likeness(holdings, it, token, &bookmarks)));
        let finished = bookmarks.iter().filter(|it| it.is_finished).map(|it| holdings.publication(it.publication));
        let has_forgotten = finished.clone().count() >= FINISHED_KEPT;
        let last_finished = finished.filter(|it| has_forgotten && it.is_listed()).map(Publication::order).max();
        let mut through = token.watermark.map_or(EpochMillis(-1), |watermark| watermark.start_time);
        let highest_id = token.watermark.map_or(RecordingId::NONE, |watermark| watermark.recording_id);
        if token.is_merged && token.watermark.is_some() {
            // An Archive that was silent when the token was taken may have begun the same recordings a little later.
            let above =
                bookmarks.iter().filter(|it| it.rank.time() > through).map(|it| holdings.publication(it.publication));
            let first = above.filter(|it| it.is_listed()).map(|it| it.rank.time()).min();
            through = first.map_or(through, |first| (first - 1).clamp(through, through + REORDER_MILLIS));
        }
        let is_read = |piece: &Piece| {
            let (start, stop) = (piece.recording.start_time, piece.recording.stop_time);
            match likenesses[piece.archive] {
                _ if token.watermark.is_none() => Some(false),
                Likeness::Same => Some(start <= through && piece.recording.id <= highest_id),
                Likeness::Copies => Some(start <= through),
                Likeness::Own(Some(first)) if start > first => Some(false),
                Likeness::Own(Some(first)) if stop.is_some_and(|it| it <= first) || start < first - REORDER_MILLIS => {
                    Some(true)
                }
                Likeness::Own(_) => None,
            }
        };

        // Of the bookmarks of one publication, the first unfinished one says where to go on, or else the last.
        bookmarks.sort_by_key(|it| if it.is_finished { (true, -it.position.0) } else { (false, it.position.0) });
        let named = bookmarks.iter().map(|it| (it.publication, it.rank)).collect();
        let mut start = Self::afresh(holdings, Rank::new(through.0 + 1), named);
        let latest = bookmarks.iter().map(|it| it.rank).fold(Rank::new(through.0), Rank::max);
        if holdings.compacted_rank() > Some(latest) {
            start.lose(Loss::Removed);
        }
        start.reading.evidence.has_same_ids = bookmarks.iter().all(|bookmark| has_same_id(holdings, bookmark));
        for bookmark in bookmarks {
            let rank = holdings.publication(bookmark.publication).rank;
            start.resume(holdings, Bookmark { rank, ..bookmark });
        }
        start.note_valueless(start.bookmarks.iter().map(|it| it.rank).max());
        for publication in holdings.in_order() {
            let (id, pieces) = (publication.id(), publication.pieces());
            let best = pieces.iter().map(|piece| likenesses[piece.archive]).min();
            // The last to be finished are always named, so what began after them is unread whatever a clock says.
            let is_later = last_finished.is_some_and(|last| publication.order() > last) && best != Some(Likeness::Same);
            if is_later || start.reading.memory.get(id).is_some() {
                continue;
            }
            let judged = || pieces.iter().filter(|piece| Some(likenesses[piece.archive]) == best);
            let read_to = judged().filter(|piece| is_read(piece) == Some(true)).map(|piece| piece.end).max();
            let is_removed = |rank: Rank| rank.time() <= through;
            let removed = publication.removals.iter().filter(|it| is_removed(it.rank)).map(|it| it.positions.end).max();
            let is_active = judged().any(|piece| piece.recording.is_active() && is_read(piece) == Some(true));
            // One that is active has been extended since it was read, and the token no longer says how far that was.
            let is_in_doubt = judged().any(|piece| is_read(piece).is_none()) || (is_active && options.is_many);
            match (read_to.max(removed), in_doubt) {
                (_, InDoubt::Refuse) if is_in_doubt => return Err(Refusal::Undecidable(name(publication))),
                (_, InDoubt::Skip) if is_in_doubt => {
                    start.take_as_read(holdings, id, publication.end());
                    start.lose(Loss::PassedOver);
                }
                (Some(_), _) if is_in_doubt => {}
                (Some(_), _) if is_active => start.pass(holdings, id),
                (Some(_), _) if token.is_merged => start.take_as_read(holdings, id, publication.end()),
                (Some(position), _) => start.take_as_read(holdings, id, position),
                (None, _) => {}
            }
        }
        Ok(start)
    }
}
