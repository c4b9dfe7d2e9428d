//! A token of version 1, and a recording and position, hold no producer's value. A lane learns that from the last message
//! that was read. Where no Archive has that message, nothing shows how much of a later life has been delivered already.

use super::memory::Place;
use super::{InDoubt, Loss, Reading, Refusal, Start, name};
use crate::holdings::{Holdings, Order, Publication};
use crate::identity::Rank;
use crate::token::Bookmark;
use aconn_base::ids::{Position, RecordingId};

impl Start {
    /// Its bookmarks up to `through` came from such a checkpoint.
    pub(super) fn note_valueless(&mut self, through: Option<Rank>) {
        let is_valueless =
            |it: &&Bookmark| it.value.is_none() && it.position > Position::ZERO && Some(it.rank) <= through;
        self.reading.valueless = self.bookmarks.iter().filter(is_valueless).copied().collect();
        self.reading.memory.history_mut().valueless_through = self.reading.valueless.iter().map(|it| it.rank).max();
    }
}

impl Reading {
    pub(super) fn check_valueless(&mut self, holdings: &Holdings) -> Result<(), Refusal> {
        let is_beyond = |it: &Bookmark| it.position > holdings.publication(it.publication).end();
        let memory = &self.memory;
        self.valueless.retain(|it| memory.get(it.publication).is_some_and(|known| known.value.is_none()));
        if holdings.has_silent() || !self.valueless.iter().any(is_beyond) {
            return Ok(());
        }
        let may_repeat =
            |life: &&Publication| self.valueless.iter().any(|it| is_beyond(it) && self.may_repeat(holdings, life, it));
        let lives = Vec::from_iter(self.all_unread().map(|id| holdings.publication(id)).filter(may_repeat));
        for life in lives {
            match self.in_doubt {
                InDoubt::Refuse => return Err(Refusal::NoValue(name(life))),
                InDoubt::Repeat => self.valueless.clear(),
                InDoubt::Skip => {
                    self.memory.name(holdings, life.id(), life.end(), None);
                    self.review(holdings, life.id());
                    self.lose(Loss::PassedOver);
                    self.valueless.clear();
                }
            }
        }
        Ok(())
    }

    /// Whether `life` may send again what `bookmark` has read, which lies beyond all that the Archives hold.
    fn may_repeat(&self, holdings: &Holdings, life: &Publication, bookmark: &Bookmark) -> bool {
        let read = holdings.publication(bookmark.publication);
        let Some(key) = life.producer.filter(|it| it.after.is_some()).map(|it| it.key) else { return false };
        // A token of version 1 does not say whose a publication was.
        let may_be_own = read.producer().map_or(!read.is_listed(), |own| own == key);
        if !may_be_own || life.id() == read.id() || !life.has_bytes() {
            return false;
        }
        let lives = || {
            holdings.lives.range((key, Order::default())..=(key, Order::LAST)).map(|(_, &id)| holdings.publication(id))
        };
        let is_begun = |it: &Publication| {
            self.memory
                .get(it.id())
                .is_some_and(|known| known.place != Place::Nowhere && known.position > Position::ZERO)
        };
        // Retention takes the oldest first, so one that is absent after an earlier life was lost and not purged.
        let was_lost = read.is_listed()
            || lives().any(|it| it.is_listed() && it.order() < read.order())
            || !self.was_purged(holdings, bookmark, life);
        was_lost && !lives().any(|it| it.order() > read.order() && is_begun(it))
    }

    /// Whether the publication of `bookmark`, which no Archive lists, is shown to have been there before `life` was.
    fn was_purged(&self, holdings: &Holdings, bookmark: &Bookmark, life: &Publication) -> bool {
        let (order, id) = (holdings.publication(bookmark.publication).order(), bookmark.recording_id);
        let mut named = self.evidence.named_ids().map(|id| holdings.publication(id));
        let has_had_id = |(archive, later_id): (usize, RecordingId)| {
            (RecordingId::FIRST..later_id).contains(&id) && holdings.catalogues[archive].is_vacant(id)
        };
        named.any(|it| it.is_listed() && it.order() > order) || life.places().any(has_had_id)
    }

    /// Whether something was read before `life` that no Archive lists, and that may have been of the same producer.
    pub(super) fn may_have_read_before(&self, holdings: &Holdings, life: &Publication) -> bool {
        let mut read = self.valueless.iter().map(|bookmark| holdings.publication(bookmark.publication));
        read.any(|it| !it.is_listed() && it.producer().is_none() && it.order() < life.order())
    }
}
