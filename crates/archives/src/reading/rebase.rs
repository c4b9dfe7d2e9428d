//! Makes a token that the Archives take from one that they refuse. What the old one has read of publications that they lack
//! is kept too, since those may be copied back, and a producer's next life may send their values again.

use super::start::MOST_EARLY;
use super::{InDoubt, Join, Loss, Options, Origin, Reading, Start};
use crate::holdings::{Holdings, Next, Publication};
use crate::identity::{PublicationId, Rank};
use crate::token::{Bookmark, Bucket, History, Tally, Token};
use aconn_base::ids::{Position, RecordingId};
use std::collections::{BTreeMap, BTreeSet};

const OPTIONS: Options = Options { is_many: false, skips_missing: true };

/// Where the new token goes on in a publication that the Archives list.
#[derive(Clone, Copy)]
enum Place {
    Passed,
    Unread,
    /// With a producer's last value.
    At(Position, Option<i64>),
    Bookmarked(Bookmark),
}

/// All that goes into the new token.
struct Draft {
    /// The earliest first.
    listed: Vec<(PublicationId, Place)>,
    /// The old token's, with only those members of its buckets that the Archives lack.
    old: History,
    /// The old token's bookmarks of publications that the Archives lack.
    unlisted: Vec<Bookmark>,
    has_gap: bool,
}

pub(crate) fn rebase(holdings: &mut Holdings, origin: Origin, in_doubt: InDoubt) -> Token {
    let old = Reading::try_start(holdings, origin, OPTIONS, in_doubt);
    let (old, is_related) = match old {
        Ok((old, outcome)) => (old, outcome.is_ok()),
        Err(_) => (Start::afresh(holdings, Rank::default(), Vec::new()), false),
    };
    let mut draft = Draft::of(holdings, old, is_related, in_doubt);
    if in_doubt == InDoubt::Skip {
        draft.pass_over_lost_buckets(holdings);
    }
    let token = draft.token(holdings, in_doubt);
    if draft.is_kept_by(holdings, &token) {
        return token;
    }
    // A digest with members that the Archives lack can leave those that they have in doubt again.
    draft.old.buckets.clear();
    let token = draft.token(holdings, in_doubt);
    if draft.is_kept_by(holdings, &token) {
        return token;
    }
    // So can the names that there was no room for. A producer's last value must stay.
    draft.old.finished.retain(|it| it.producer.is_some());
    draft.token(holdings, in_doubt)
}

impl Draft {
    fn of(holdings: &Holdings, old: Start, is_related: bool, in_doubt: InDoubt) -> Self {
        let Start { mut reading, bookmarks, .. } = old;
        let mut history = reading.memory.history_mut().clone();
        history.buckets = reading.evidence.unfound().to_vec();
        history.valueless_through = reading.valueless.iter().map(|it| it.rank).max();
        let has_gap = !reading.take_losses().is_empty() || (!is_related && in_doubt == InDoubt::Skip);
        let mut draft = Self { listed: Vec::new(), old: history, unlisted: Vec::new(), has_gap };
        for &bookmark in bookmarks.iter().filter(|it| !holdings.publication(it.publication).is_listed()) {
            let is_gone = reading.next(holdings, bookmark.publication, bookmark.position) == Next::Gone;
            // A producer's values show whether any are missing.
            let may_have_had_more = !bookmark.is_finished && bookmark.value.is_none();
            draft.has_gap |= is_related && (is_gone || may_have_had_more);
            // The rest of a finished one is still read if it turns up.
            draft.unlisted.push(Bookmark { is_finished: true, recording_id: RecordingId::NONE, ..bookmark });
        }
        let bookmarks = BTreeMap::from_iter(bookmarks.into_iter().map(|bookmark| (bookmark.publication, bookmark)));
        // The producers that have an earlier life with more to give.
        let mut behind = BTreeSet::new();
        for publication in holdings.in_order() {
            let (id, bookmark) = (publication.id(), bookmarks.get(&publication.id()));
            let from = match in_doubt {
                _ if is_related => bookmark.map(|it| it.position).or(reading.position(holdings, id)),
                InDoubt::Skip => Some(publication.end()),
                InDoubt::Repeat | InDoubt::Refuse => Some(publication.held_from()),
            };
            let Some(from) = from else {
                draft.listed.push((id, Place::Passed));
                continue;
            };
            let (position, is_missing) = reading.skip_holes(holdings, id, from);
            let position = if is_missing { position } else { from };
            let mut value = bookmark.map_or(reading.memory.get(id).and_then(|known| known.value), |it| it.value);
            let is_next = position < publication.end() && publication.producer().is_some_and(|key| behind.insert(key));
            if is_next && let Join::Missing { after, .. } = reading.join(holdings, id, position) {
                (value, draft.has_gap) = (Some(after), true);
            }
            draft.has_gap |= is_missing;
            let place = match bookmark {
                Some(&it) if !is_missing => Place::Bookmarked(Bookmark { rank: publication.rank, value, ..it }),
                _ if position > publication.recorded_from() || value.is_some() => Place::At(position, value),
                _ => Place::Unread,
            };
            draft.listed.push((id, place));
        }
        draft
    }

    fn unread<'a>(&self, holdings: &'a Holdings) -> Vec<&'a Publication> {
        let unread = self.listed.iter().filter(|(_, place)| matches!(place, Place::Unread));
        unread.map(|&(id, _)| holdings.publication(id)).collect()
    }

    /// A digest knows its members only once all are back. Until then those that return are in doubt, so are passed over.
    fn pass_over_lost_buckets(&mut self, holdings: &Holdings) {
        let buckets = self.old.buckets.iter().filter(|it| it.tally.count > 0).map(|it| it.top);
        // Names go into buckets as the source reads on.
        let names = self.old.finished.iter().filter(|it| !holdings.publication(it.publication).is_listed());
        let last = buckets.chain(names.map(|it| it.rank)).max();
        if let Some(last) = last.filter(|&it| Some(it) > holdings.compacted_rank() && it >= self.old.begins_at) {
            (self.old.begins_at, self.old.passes_copies, self.has_gap) = (last.plus(1), true, true);
        }
    }

    fn token(&self, holdings: &Holdings, in_doubt: InDoubt) -> Token {
        let unread = self.unread(holdings);
        let early = Vec::from_iter(unread.iter().filter(|it| it.order().rank < self.old.begins_at));
        let can_name_early = early.len() <= MOST_EARLY;
        let begins_at = if can_name_early { self.old.begins_at } else { early[0].order().rank };
        let mut new = Start::afresh(holdings, begins_at, Vec::new());
        let history = new.reading.memory.history_mut();
        history.sequence_starts.clone_from(&self.old.sequence_starts);
        history.valueless_through = self.old.valueless_through;
        let mut bottom = None;
        for &Bucket { top, tally } in &self.old.buckets {
            // One that was in doubt may be among its members, and must not be found there.
            let is_in_doubt =
                in_doubt == InDoubt::Repeat && unread.iter().any(|it| bottom < Some(it.rank) && it.rank <= top);
            history
                .buckets
                .push(Bucket { top, tally: if is_in_doubt || tally.count <= 0 { Tally::default() } else { tally } });
            bottom = Some(top);
        }
        while history.buckets.pop_if(|bucket| bucket.tally.count == 0).is_some() {}
        for &(id, place) in &self.listed {
            match place {
                Place::Passed => new.pass(holdings, id),
                Place::Unread => {}
                Place::At(position, value) => new.reading.memory.name(holdings, id, position, value),
                Place::Bookmarked(bookmark) => new.resume(holdings, bookmark),
            }
        }
        // These come last so as to stay named the longest, since no cursor vouches for them.
        for it in self.old.finished.iter().filter(|it| !holdings.publication(it.publication).is_listed()) {
            match it.is_passed {
                true => new.pass(holdings, it.publication),
                false => {
                    new.reading.memory.name(holdings, it.publication, it.position, it.producer.and_then(|it| it.1))
                }
            }
        }
        self.unlisted.iter().for_each(|&bookmark| new.resume(holdings, bookmark));
        // The name of the first that is unread shows that these are the token's Archives, if nothing else does.
        // One that lies among the lost needs a name too, since no digest with those in it can match.
        let lost = self.old.finished.iter().filter(|it| !holdings.publication(it.publication).is_listed());
        let last_lost = lost.map(|it| it.rank).chain(bottom).max();
        let among_lost = unread.iter().filter(|it| Some(it.rank) <= last_lost).take(MOST_EARLY);
        for publication in early.into_iter().take(MOST_EARLY).chain(among_lost).chain(unread.first()) {
            new.reading.memory.begin_at(holdings, publication.id(), Position::ZERO);
        }
        if self.old.passes_copies {
            new.pass_copies(holdings);
        }
        if self.has_gap {
            new.lose(Loss::PassedOver);
        }
        new.reading.token(holdings, new.bookmarks)
    }

    /// Whether a source that starts from `token` goes on in each publication where it is meant to.
    fn is_kept_by(&self, holdings: &Holdings, token: &Token) -> bool {
        let holdings = &mut holdings.clone();
        let Ok(Start { reading, .. }) = Reading::start(holdings, Origin::Token(token), OPTIONS) else { return false };
        self.listed.iter().all(|&(id, place)| {
            let (position, publication) = (reading.position(holdings, id), holdings.publication(id));
            match place {
                Place::Passed => position.is_none_or(|it| it >= publication.end()),
                Place::Unread => position.is_some_and(|it| it <= publication.recorded_from()),
                Place::At(expected, _) => position.unwrap_or(publication.end()) == expected,
                Place::Bookmarked(_) => true,
            }
        })
    }
}
