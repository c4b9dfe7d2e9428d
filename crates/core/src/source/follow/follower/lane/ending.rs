//! The end of a lane: whether the host has had all that was published, and when the lane must be read again.

use super::{Claim, Lane, State};
use crate::source::follow::follower::context::Context;
use crate::source::follow::notice::LaneNotice;
use aconn_archives::watched::{Ahead, Ending, Positions, Published};
use aconn_base::ids::Position;

impl Lane {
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
        self.claimed_value().into_iter().for_each(|value| cx.reading.note_highest_value(holdings, self.id, value));
    }

    /// The value of the last message that a token has had, until the lane reads on.
    fn claimed_value(&self) -> Option<i64> {
        if let Claim::LastFrame(_, value) = self.claim { value } else { None }
    }

    /// Tells the host that its session has left, and the model how far that was read.
    pub(super) fn end(&mut self, cx: &mut Context) -> State {
        self.unsubscribe(cx, None);
        let (view, ending, reached) = (cx.catalogue.view(self.id), self.standing(cx).ending(), self.reached());

        let is_unclean = self.standing(cx).is_unclean(ending);
        // A token's last frame has gone, but was recorded.
        if matches!(self.claim, Claim::LastFrame(..)) && reached <= view.publication.end() {
            self.value = self.value.max(self.claimed_value());
        }
        let highest = self.sample.value.map(|last| last.number).or(self.claimed_value()).or(self.last_recorded_value);
        let highest = highest.filter(|_| reached > view.recorded());
        match ending {
            Ending::Whole => self.finish(cx),
            // The last value that the host has had need not be the last that was recorded.
            Ending::Early | Ending::InDoubt => {
                cx.reading.note_value(&cx.catalogue.holdings, self.id, reached, None);
                cx.reading.set_resting(self.id, view.publication.producer().is_some());
            }
        }
        highest.into_iter().for_each(|value| cx.reading.note_highest_value(&cx.catalogue.holdings, self.id, value));
        cx.catalogue.note_end_of_reading(self.id, reached);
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
        let standing = self.standing(cx);
        if standing.has_lost_unrecorded(ending, position(standing.view.watched.published)) {
            let bytes = cx.catalogue.watch(self.id).write_off_published(self.reached());
            cx.out.tell(self.slot, LaneNotice::Gap(bytes));
        }
    }

    /// The source is going on to other publications, so it cannot wait for this one's publisher to end.
    pub fn leave(&mut self, cx: &mut Context) {
        let (State::Finished(ending), standing) = (&self.state, self.standing(cx)) else { return };
        let ending = *ending;
        // The GAP for the first part of a message that was cut short comes before that for the rest.
        if ending == Ending::InDoubt && standing.has_lost_unrecorded(ending, standing.view.watched.published.position())
        {
            self.finish(cx);
            cx.out.tell(self.slot, LaneNotice::End { is_finished: true, is_unclean: false, value: self.value });
            self.state = State::Finished(Ending::Whole);
        }
        self.report_unrecorded(cx, ending, Published::position);
    }

    pub(super) fn watch_finished(&mut self, cx: &mut Context, ending: Ending) -> State {
        let view = cx.catalogue.view(self.id);
        if !view.is_steady() || self.bounds.is_over(self.reached()) {
            return State::Finished(ending);
        }
        match self.standing(cx).ahead() {
            Ahead::Held | Ahead::Obstacle(_) => {
                let session_id = view.publication.session_id();
                let state = self.reopen(cx, ending);
                cx.out.tell(self.slot, LaneNotice::Extended(session_id));
                state
            }
            Ahead::End if ending != Ending::Whole && self.standing(cx).ending() == Ending::Whole => {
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
