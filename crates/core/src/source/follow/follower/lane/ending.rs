//! The end of a lane: whether the host has had all that was published, and when the lane must be read again.

use super::deciding::Ahead;
use super::{Claim, Ending, Lane, State};
use crate::source::follow::follower::context::Context;
use crate::source::follow::notice::LaneNotice;
use aconn_archives::watched::{Positions, Published, Tail};
use aconn_base::ids::Position;

impl Lane {
    /// Whether the rest may yet turn up of a message that every recording cuts short. Later lanes do not wait for it,
    /// since it may have died with the publisher.
    fn may_be_whole_elsewhere(&self, cx: &Context) -> bool {
        let (Positions { reached, boundary }, published) =
            (self.positions(), cx.catalogue.view(self.id).watched.published);
        let may_be_on_silent = cx.catalogue.holdings.has_silent() && published.end().is_none_or(|end| end > reached);
        reached > boundary && (may_be_on_silent || published.is_open())
    }

    /// Whether it is a producer's last life, and the value at its end is not known. A copy that stops within a message may
    /// be given the rest, and a silent Archive may have recorded what the host has had live.
    fn has_open_value(&self, cx: &Context) -> bool {
        let (Positions { reached, boundary }, holdings) = (self.positions(), &cx.catalogue.holdings);
        let is_unconfirmed = self.sample.value.is_some_and(|last| Some(last.number) > self.value);
        (reached > boundary || (is_unconfirmed && holdings.has_silent())) && holdings.is_last_life(self.id)
    }

    /// Tells the model that all of the publication has been read.
    pub(super) fn finish(&self, cx: &mut Context) {
        let (holdings, published) = (&cx.catalogue.holdings, cx.catalogue.view(self.id).watched.published);
        // A bookmark would lie beyond what may yet be copied in. What a publisher is known to have lost is a GAP instead.
        let has_lost_more = published.is_open() || published.end() > Some(self.reached());
        if cx.reading.has_missed_all(holdings, self.id) && self.reached() == self.began_at && !has_lost_more {
            cx.reading.finish_empty(holdings, self.id);
            return cx.spare.push(self.id);
        }
        cx.spare.extend(cx.reading.finish(holdings, self.id, self.reached(), self.value));
        if self.has_skipped_values {
            cx.reading.note_value(holdings, self.id, self.reached(), None);
        }
    }

    fn ending(&self, cx: &Context) -> Ending {
        let (Positions { reached, boundary }, view) = (self.positions(), cx.catalogue.view(self.id));
        // A replay overruns the end only if the recording has been rewritten, and then it holds the rest of that message.
        let has_overrun = !cx.config.follows() && reached > view.publication.end().max(boundary);
        let is_unseen =
            view.watched.entries.is_empty() && view.holdings.has_silent() && reached > view.publication.end();
        // An ARCHIVE source does not report what a recording gained after its create, so the token must leave that open.
        let may_have_grown = !cx.config.follows() && view.has_lost_its_tail(reached);
        if view.is_being_recorded() || reached < view.publication.end() || has_overrun || is_unseen || may_have_grown {
            Ending::Early
        } else if self.may_be_whole_elsewhere(cx) || self.has_open_value(cx) {
            Ending::InDoubt
        } else {
            Ending::Whole
        }
    }

    /// Tells the host that its session has left, and the model how far that was read.
    pub(super) fn end(&mut self, cx: &mut Context) -> State {
        self.unsubscribe(cx, None);
        let (view, ending, reached) = (cx.catalogue.view(self.id), self.ending(cx), self.reached());
        // A producer sends again what was not recorded.
        let (is_resent, published) = (view.publication.producer().is_some(), view.watched.published);
        let may_have_more = match published {
            _ if !cx.config.follows() || is_resent => false,
            Published::Unknown | Published::Sought => false,
            Published::Elsewhere => !view.is_end_witnessed(),
            published => published.end().is_none_or(|end| end > reached),
        };
        // Only a checkpoint can lie beyond a publication whose end the source has not seen.
        let is_beyond =
            reached > view.publication.end() && published.end().is_none() && view.watched.tail != Tail::Reported;
        let is_unclean = may_have_more || is_beyond || (ending == Ending::InDoubt && !is_resent);
        // A token's value can lag behind the live messages that it has read, and its last frame is gone, unless a silent
        // Archive has it.
        if matches!(self.claim, Claim::LastFrame(_)) && reached <= view.publication.end() {
            (self.value, self.has_skipped_values) = (self.value.filter(|_| view.holdings.has_silent()), true);
        }
        let highest = self.sample.value.map(|last| last.number).or(self.last_recorded_value);
        let (recorded, highest) = (view.recorded(), highest.filter(|_| reached > view.recorded()));
        match ending {
            Ending::Whole => self.finish(cx),
            // The last value that the host has had need not be the last that was recorded.
            Ending::Early | Ending::InDoubt => {
                cx.reading.note_value(&cx.catalogue.holdings, self.id, reached, None);
                cx.reading.set_resting(self.id, is_resent);
            }
        }
        highest.into_iter().for_each(|value| cx.reading.note_highest_value(&cx.catalogue.holdings, self.id, value));
        // The host has had live messages that were never recorded, and an extension would reuse their positions.
        for entry in &mut cx.catalogue.watch(self.id).entries {
            if reached > recorded && entry.recorded == recorded && !entry.is_active() {
                entry.cut_at(recorded);
            }
        }
        // The GAP for the first part of a message that was cut short comes with the notice, and that for the rest follows.
        if reached == self.positions().boundary {
            self.report_unrecorded(cx, ending, Published::end);
        }
        cx.out.tell(self.slot, LaneNotice::End { is_finished: ending == Ending::Whole, is_unclean, value: self.value });
        self.report_unrecorded(cx, ending, Published::end);
        State::Finished(ending)
    }

    /// Reports what the publisher has written, up to `position`, that no recording holds.
    fn report_unrecorded(&self, cx: &mut Context, ending: Ending, position: fn(Published) -> Option<Position>) {
        let view = cx.catalogue.view(self.id);
        if position(view.watched.published) <= Some(self.reached().max(view.watched.reported_to)) {
            return;
        }
        // Any Archive may hold the rest, and a producer sends it again.
        let is_lost = view.is_steady() && !view.holdings.has_silent() && view.publication.producer().is_none();
        if is_lost && cx.config.follows() && ending != Ending::Early && matches!(self.ahead(cx), Ahead::End) {
            let bytes = cx.catalogue.watch(self.id).write_off_published(self.reached());
            cx.out.tell(self.slot, LaneNotice::Gap(bytes));
        }
    }

    /// The source is going on to other publications, so it cannot wait for this one's publisher to end.
    pub fn leave(&self, cx: &mut Context) {
        if let State::Finished(ending) = self.state {
            self.report_unrecorded(cx, ending, Published::position);
        }
    }

    pub(super) fn watch_finished(&mut self, cx: &mut Context, ending: Ending) -> State {
        let view = cx.catalogue.view(self.id);
        if !view.is_steady() || self.bounds.is_over(self.reached()) {
            return State::Finished(ending);
        }
        match self.ahead(cx) {
            Ahead::Held | Ahead::Obstacle(_) => {
                let session_id = view.publication.session_id();
                let state = self.reopen(cx, ending);
                cx.out.tell(self.slot, LaneNotice::Extended(session_id));
                state
            }
            Ahead::End if ending != Ending::Whole && self.ending(cx) == Ending::Whole => {
                // The Archive that has the last value may have been silent when that was first looked for.
                self.last_recorded_value = None;
                self.seek_last_value(cx).unwrap_or_else(|| self.end(cx))
            }
            Ahead::End | Ahead::Silent => {
                self.report_unrecorded(cx, ending, Published::end);
                State::Finished(ending)
            }
        }
    }

    /// The publication has grown, or is being recorded again.
    pub(super) fn reopen(&mut self, cx: &mut Context, ending: Ending) -> State {
        let Positions { reached, boundary } = self.positions();
        if ending == Ending::Whole {
            cx.reading.begin(&cx.catalogue.holdings, self.id);
            cx.spare.retain(|&id| id != self.id);
            // The part of a message that it ended with has been reported.
            if reached > boundary {
                self.skip_to(cx, reached);
            }
        }
        let watched = cx.catalogue.watch(self.id);
        if watched.published == Published::LeftEarly {
            watched.published = Published::Elsewhere;
        }
        cx.wake();
        State::Waiting
    }
}
