//! Where a host stands in a publication: what lies ahead of it, and whether it has had all that was published.

use super::entry::{Entry, Positions};
use super::view::{Cause, Obstacle, Published, Tail, View};
use crate::token::Fingerprint;
use crate::{Absence, Next, Reading};
use aconn_base::ids::{Position, SessionId};

pub enum Ahead {
    /// An Archive that answers holds the next bytes, or is recording them.
    Held,
    /// Only an Archive that is silent can have them.
    Silent,
    Obstacle(Obstacle),
    /// Nothing more is due.
    End,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    /// The publication has stopped, and has been read to its end. It may yet grow.
    Whole,
    /// It has stopped in the middle of a message, or at a producer's value that is not known to be recorded, and the rest
    /// may yet turn up.
    InDoubt,
    /// The publication has more, which is not for this source to read now.
    Early,
}

#[derive(Clone, Copy)]
pub struct Standing<'a> {
    pub view: View<'a>,
    pub reading: &'a Reading,
    pub at: Positions,
    /// A token's last frame, until it has been compared with a recording.
    pub unchecked_frame: Option<Fingerprint>,
    /// The session that the host last read live, and so perhaps further than it was recorded.
    pub live_session_id: Option<SessionId>,
    /// The host has had a producer's value that is not known to be recorded.
    pub has_unconfirmed_value: bool,
    /// The source is in CATCH_UP mode.
    pub follows: bool,
}

impl Standing<'_> {
    /// Of a stop or an obstacle, it tells only once the publication is steady.
    pub fn ahead(self) -> Ahead {
        let (view, holdings) = (self.view, self.view.holdings);
        let at @ Positions { reached, boundary } = self.at;
        let is_due = reached < view.watched.ceiling;
        if is_due && view.copies().flat_map(Entry::held_or_coming).any(|range| range.contains(&reached)) {
            return Ahead::Held;
        } else if let Some(obstacle) = view.defect(at) {
            return if holdings.has_silent() { Ahead::Silent } else { Ahead::Obstacle(obstacle) };
        }
        let (end, is_reported) = (view.publication.end(), view.watched.tail == Tail::Reported);
        let obstacle = |cause, end: Position, resume_at| {
            Ahead::Obstacle(Obstacle {
                cause,
                missing: boundary..end.max(boundary),
                resume_at,
                holder: view.name(reached),
            })
        };
        // A token that lies beyond every recording here shows that another Archive has had more.
        let is_expected = reached > end && self.unchecked_frame.is_some() && holdings.has_silent();
        let may_be_on_silent = match self.reading.next(holdings, self.view.publication.id(), reached) {
            Next::Gone if !is_reported => return obstacle(Cause::Gone, boundary, boundary),
            Next::End if self.was_rewritten_and_purged() => return obstacle(Cause::Gone, boundary, boundary),
            _ if !is_due => false,
            Next::Missing(hole, _) if hole.end == end && self.follows && view.has_lost_its_tail(reached) => {
                return obstacle(Cause::Gone, end, end);
            }
            // An extension would begin at the cut.
            Next::Missing(hole, Absence::Truncated) if hole.end == end && view.ends_at_a_cut(reached) => {
                return obstacle(Cause::Absent(Absence::Truncated), view.due_end(), view.recorded().min(reached));
            }
            Next::Missing(hole, absence) => {
                let end = hole.end.min(view.watched.ceiling);
                let is_purged = absence == Absence::Unrecorded && view.may_have_purged(hole.start);
                let absence = if is_purged { Absence::Purged } else { absence };
                return obstacle(Cause::Absent(absence), end, end);
            }
            Next::Held { .. } => true,
            Next::Silent if reached < end || view.publication.pieces().is_empty() => true,
            _ if !holdings.has_silent() && view.has_lost_its_tail(reached) => {
                return obstacle(Cause::Gone, end, end.max(boundary));
            }
            Next::Silent | Next::Gone | Next::End => view.may_go_on_unseen(reached) || is_expected,
        };
        if may_be_on_silent && !self.reading.is_sent_again(holdings, self.view.publication.id()) {
            Ahead::Silent
        } else {
            Ahead::End
        }
    }

    /// Whether only a trace is left, which shows that another session recorded below what the host has read of the last.
    fn was_rewritten_and_purged(self) -> bool {
        let view = self.view;
        view.watched.entries.is_empty()
            && !view.holdings.has_silent()
            && self.live_session_id.is_some_and(|id| {
                view.publication.ends_in_other_session(id, self.at.reached)
                    || (view.watched.has_lost_a_rewrite && id != view.publication.session_id())
            })
    }

    /// Whether a token's last frame is in `copy`, and has not been compared with it.
    pub fn is_to_be_checked_in(self, copy: &Entry) -> bool {
        let position = self.at.boundary;
        let Some(frame) = self.unchecked_frame else { return false };
        copy.held().any(|held| held.start <= frame.start && position <= held.end)
    }

    pub fn must_check_last_frame(self) -> bool {
        let view = self.view;
        self.at.boundary <= view.watched.ceiling && view.copies().any(|copy| self.is_to_be_checked_in(copy))
    }

    /// Whether the rest may yet turn up of a message that every recording cuts short. Later lanes do not wait for it,
    /// since it may have died with the publisher.
    fn may_be_whole_elsewhere(self) -> bool {
        let (Positions { reached, boundary }, published) = (self.at, self.view.watched.published);
        let may_be_on_silent = self.view.holdings.has_silent() && published.end().is_none_or(|end| end > reached);
        reached > boundary && (may_be_on_silent || published.is_open())
    }

    /// Whether it is a producer's last life, and the value at its end is not known. A copy that stops within a message may
    /// be given the rest, and a silent Archive may have recorded what the host has had live.
    fn has_open_value(self) -> bool {
        let (Positions { reached, boundary }, holdings) = (self.at, self.view.holdings);

        (reached > boundary || (self.has_unconfirmed_value && holdings.has_silent()))
            && holdings.is_last_life(self.view.publication.id())
    }

    pub fn ending(self) -> Ending {
        let (Positions { reached, boundary }, view) = (self.at, self.view);
        // A replay overruns the end only if the recording has been rewritten, and then it holds the rest of that message.
        let has_overrun = !self.follows && reached > view.publication.end().max(boundary);
        let is_unseen =
            view.watched.entries.is_empty() && view.holdings.has_silent() && reached > view.publication.end();
        // An ARCHIVE source does not report what a recording gained after its create, so the token must leave that open.
        let may_have_grown = !self.follows && view.has_lost_its_tail(reached);
        if view.is_being_recorded() || reached < view.publication.end() || has_overrun || is_unseen || may_have_grown {
            Ending::Early
        } else if self.may_be_whole_elsewhere() || self.has_open_value() {
            Ending::InDoubt
        } else {
            Ending::Whole
        }
    }

    /// Whether its session must leave as UNCLEAN.
    pub fn is_unclean(self, ending: Ending) -> bool {
        let (view, reached) = (self.view, self.at.reached);
        // A producer sends again what was not recorded.
        let (is_resent, published) = (view.publication.producer().is_some(), view.watched.published);
        let may_have_more = match published {
            _ if !self.follows || is_resent => false,
            Published::Unknown | Published::Sought => false,
            Published::Elsewhere => !view.is_end_witnessed(),
            published => published.end().is_none_or(|end| end > reached),
        };
        // Only a checkpoint can lie beyond a publication whose end the source has not seen.
        let is_beyond =
            reached > view.publication.end() && published.end().is_none() && view.watched.tail != Tail::Reported;
        may_have_more || is_beyond || (ending == Ending::InDoubt && !is_resent)
    }

    /// Whether the publisher has written up to `written`, and no recording holds the end of that or ever will.
    pub fn has_lost_unrecorded(self, ending: Ending, written: Option<Position>) -> bool {
        let view = self.view;
        let is_news = written > Some(self.at.reached.max(view.watched.reported_to));
        // Any Archive may hold the rest, and a producer sends it again.
        let is_lost = || view.is_steady() && !view.holdings.has_silent() && view.publication.producer().is_none();
        is_news && self.follows && ending != Ending::Early && is_lost() && matches!(self.ahead(), Ahead::End)
    }
}
