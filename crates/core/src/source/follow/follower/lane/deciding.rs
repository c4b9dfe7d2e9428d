//! A lane that the host is not reading: what it does about whatever lies ahead of it.

use super::{Claim, IDLE, Lane, State};
use crate::source::follow::follower::context::Context;
use crate::source::follow::follower::fault::FollowFault;
use crate::source::follow::notice::LaneNotice;
use aconn_archives::watched::{Ahead, Cause, Defect, Obstacle};
use aconn_archives::{Absence, Join};

use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use aconn_protocol::archive::ValueMark;
use std::time::Instant;

impl Lane {
    /// `resume_at` is None once an Archive may be asked again.
    pub(super) fn decide(&mut self, cx: &mut Context, resume_at: Option<Instant>) -> Outcome<State> {
        let (view, reached, stay) = (cx.catalogue.view(self.id), self.reached(), State::Idle { resume_at });
        // A host that does not poll is sent no more, so that what waits for it is bounded.
        if view.is_unmeasured() || (cx.is_backed_up && !cx.is_creating) {
            return Ok(stay);
        }
        let (pending, is_steady, has_more) = (self.bounds.pending(reached), view.is_steady(), reached < view.due_end());
        // What is missing matters only if it may lie within the range.
        if let Some((bound, target)) = pending.filter(|_| !self.bounds.has_searched()) {
            return if resume_at.is_none() { self.start_seek(cx, bound, target) } else { Ok(stay) };
        } else if self.bounds.is_over(reached) {
            return Ok(self.end(cx));
        }
        self.live_session_id
            .into_iter()
            .for_each(|session_id| cx.catalogue.suspect_rewrite(self.id, session_id, reached));
        let (ahead, must_check) = (self.standing(cx).ahead(), self.standing(cx).must_check_last_frame());
        match ahead {
            Ahead::Obstacle(obstacle) if is_steady => return self.pass(cx, obstacle).map(|()| IDLE),
            Ahead::End if is_steady && reached > self.positions().boundary && self.asks_again(cx) => return Ok(stay),
            Ahead::End if is_steady && !must_check => {
                let search = resume_at.map_or_else(|| self.seek_last_value(cx), |_| Some(stay));
                return Ok(search.unwrap_or_else(|| self.end(cx)));
            }
            Ahead::Obstacle(_) => return Ok(stay),
            Ahead::Held if self.return_to_where_it_was(cx) => return Ok(IDLE),
            _ => {}
        }
        if let Some(live) = self.join_live(cx) {
            return Ok(live);
        }
        Ok(match (ahead, pending) {
            _ if resume_at.is_some() => stay,
            (Ahead::Held, Some((bound, target))) if has_more => self.start_seek(cx, bound, target)?,
            (Ahead::Held, None) if has_more => self.start_replay(cx),
            _ if must_check => self.start_replay(cx),
            (Ahead::Silent, _) if is_steady => self.await_archives(cx, format!("what follows position {reached} of")),
            _ => IDLE,
        })
    }

    /// Before a loss is reported, the recordings are described again. True the first time at each position.
    fn asks_again(&mut self, cx: &mut Context) -> bool {
        let is_first = self.doubted_at.replace(self.reached()) != Some(self.reached());
        if is_first {
            cx.catalogue.doubt(self.id);
        }
        is_first
    }

    /// True if another recording has brought back what was cut off, which the host has had.
    fn return_to_where_it_was(&mut self, cx: &mut Context) -> bool {
        let extensions = cx.catalogue.view(self.id).watched.extensions;
        let Some((position, _)) = self.went_back_from.take().filter(|&(_, before)| before == extensions) else {
            return false;
        };
        self.skip_to(cx, position);
        cx.wake();
        true
    }

    /// No Archive that answers has what is `wanted`, and it is not known to be missing.
    fn await_archives(&self, cx: &mut Context, wanted: String) -> State {
        let (holdings, name) = (&cx.catalogue.holdings, cx.catalogue.view(self.id).name(self.reached()));
        let silent = Vec::from_iter((0..holdings.archive_count()).filter(|&archive| !holdings.is_answering(archive)));
        if !silent.is_empty() {
            cx.out.warn(Topic::Replay, format_args!("waiting for archives{silent:?}, which may hold {wanted} {name}"));
        }
        IDLE
    }

    fn pass(&mut self, cx: &mut Context, obstacle: Obstacle) -> Outcome {
        // Since they were last described, segments may have been attached, or a recording brought up to date from a copy.
        let is_trimmed = obstacle.cause == Cause::Absent(Absence::SegmentsRemoved);
        let may_be_filled = matches!(obstacle.cause, Cause::Absent(absence) if absence.is_loss())
            && cx.catalogue.view(self.id).copies().next().is_some();
        // A replay may have taken the host beyond where the recording was last measured, and going back would repeat that.
        let goes_back = obstacle.cause == Cause::Damaged(Defect::Rewritten)
            && obstacle.resume_at < self.positions().boundary
            && cx.config.skip_missing;
        if ((may_be_filled || goes_back) && self.asks_again(cx)) || self.is_outside_range(cx, &obstacle) {
            return Ok(());
        } else if obstacle.was_recorded() && !cx.config.skip_missing {
            // A create leaves it to the first poll to tell of this.
            return if cx.is_creating { Ok(()) } else { Err(self.miss(cx, obstacle)) };
        }
        let Obstacle { cause, resume_at, .. } = obstacle;
        // An extension may have begun below here, and what would show that is gone.
        let publication = cx.catalogue.view(self.id).publication;
        let is_extended = matches!(self.claim, Claim::Unchanged(position) if position == self.reached());
        let is_unproven = (is_extended && !publication.has_one_writer())
            || self.live_session_id.or(self.replayed_session_id).is_some_and(|id| id != publication.session_id());
        // No recording that is known has held the checkpoint's position, so its id may have been given out again.
        let is_foreign = matches!(self.claim, Claim::Boundary(position) if position < publication.recorded_from());
        let is_size_unknown = (is_unproven || is_foreign) && (is_trimmed || cause == Cause::Absent(Absence::Purged));
        if cause == Cause::Damaged(Defect::NeverBegan) {
            cx.out.warn(Topic::Replay, format_args!("{} is a GAP: {cause}", obstacle.holder));
        }
        if let Some(bytes) = obstacle.bytes(cx.catalogue.view(self.id).watched.reported_to) {
            let unrecorded =
                if cx.config.follows() { cx.catalogue.take_unrecorded_after(self.id, &obstacle) } else { 0 };
            cx.out.tell(self.slot, LaneNotice::Gap(if is_size_unknown || bytes < 0 { -1 } else { bytes + unrecorded }));
        }
        if cause == Cause::Absent(Absence::Truncated) && resume_at < self.positions().boundary {
            self.went_back_from = Some((self.positions().boundary, cx.catalogue.view(self.id).watched.extensions));
        }
        cx.catalogue.write_off(self.id, self.reached(), &obstacle);
        self.skip_to(cx, resume_at);
        cx.wake();
        Ok(())
    }

    /// Asks the model which of a producer's values have been delivered already, and whether any are missing before these.
    pub(super) fn join_producer(&mut self, cx: &mut Context) -> Outcome<State> {
        cx.reading.set_resting(self.id, false);
        if let Some(state) = self.look_up_passed_life(cx) {
            return Ok(state);
        }
        let (view, position) = (cx.catalogue.view(self.id), self.positions().boundary);
        match cx.reading.join(&cx.catalogue.holdings, self.id, position) {
            Join::Whole => {}
            Join::DropThrough(value) => {
                let is_same_search = view.publication.value_mark(&cx.config.selection()) == Some(ValueMark::Producer);
                self.bounds.drop_through(value, position, is_same_search)
            }
            Join::NewSequence => {
                let name = view.name(position);
                cx.out.warn(Topic::Replay, format_args!("{name} begins a new sequence of its producer's values"));
            }
            // The lives between lie outside the range, and were not read.
            Join::Missing { delivered, after }
                if cx.reading.are_outside_range(view.holdings, self.id, &cx.config.selection(), delivered, after) => {}
            Join::Undecided => {
                self.await_archives(cx, "the producer's values before".to_owned());
                return Ok(State::Joining);
            }
            Join::Missing { .. } if !view.is_steady() => return Ok(State::Joining),
            // A recording and position could not say that an earlier life is being read.
            Join::Missing { delivered, .. }
                if !cx.config.has_plain_checkpoints()
                    && cx.reading.take_back_life_before(&cx.catalogue.holdings, self.id, delivered) =>
            {
                return Ok(State::Waiting);
            }
            Join::Missing { .. } if cx.config.skip_missing => cx.out.tell(self.slot, LaneNotice::Gap(-1)),
            Join::Missing { .. } if cx.is_creating => return Ok(State::Joining),
            Join::Missing { delivered, after } => {
                return Err(FollowFault::MissingValues { life: view.name(position), delivered, after }.into());
            }
        }
        cx.reading.note_joined(&cx.catalogue.holdings, self.id);
        self.decide(cx, None)
    }
}
