//! A lane that the host is not reading: what lies ahead of it, and what it does about that.

use super::{Claim, IDLE, Lane, State};
use crate::source::follow::follower::context::Context;
use crate::source::follow::follower::fault::FollowFault;
use crate::source::follow::notice::LaneNotice;
use aconn_archives::watched::{Cause, Defect, Entry, Obstacle, Positions, Published, Tail};
use aconn_archives::{Absence, Join, Next};
use aconn_base::ids::Position;
use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use aconn_protocol::archive::ValueMark;
use std::time::Instant;

pub(super) enum Ahead {
    /// An Archive that answers holds the next bytes, or is recording them.
    Held,
    /// Only an Archive that is silent can have them.
    Silent,
    Obstacle(Obstacle),
    /// Nothing more is due.
    End,
}

impl Lane {
    /// Of a stop or an obstacle, it tells only once the publication is steady.
    pub(super) fn ahead(&self, cx: &Context) -> Ahead {
        let (view, holdings) = (cx.catalogue.view(self.id), &cx.catalogue.holdings);
        let at @ Positions { reached, boundary } = self.positions();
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
        let is_expected = reached > end && matches!(self.claim, Claim::LastFrame(_)) && holdings.has_silent();
        let may_be_on_silent = match cx.reading.next(holdings, self.id, reached) {
            Next::Gone if !is_reported => return obstacle(Cause::Gone, boundary, boundary),
            Next::End if self.was_rewritten_and_purged(cx) => return obstacle(Cause::Gone, boundary, boundary),
            _ if !is_due => false,
            Next::Missing(hole, _) if hole.end == end && cx.config.follows() && view.has_lost_its_tail(reached) => {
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
        if may_be_on_silent && !cx.reading.is_sent_again(holdings, self.id) { Ahead::Silent } else { Ahead::End }
    }

    /// Whether only a trace is left, which shows that another session recorded below what the host has read of the last.
    fn was_rewritten_and_purged(&self, cx: &Context) -> bool {
        let view = cx.catalogue.view(self.id);
        view.watched.entries.is_empty()
            && !view.holdings.has_silent()
            && self.live_session_id.is_some_and(|id| view.publication.ends_in_other_session(id, self.reached()))
    }

    /// Whether a token's last frame is in `copy`, and has not been compared with it.
    pub(super) fn is_to_be_checked_in(&self, copy: &Entry) -> bool {
        let position = self.positions().boundary;
        let Claim::LastFrame(frame) = self.claim else { return false };
        copy.held().any(|held| held.start <= frame.start && position <= held.end)
    }

    pub(super) fn must_check_last_frame(&self, cx: &Context) -> bool {
        let view = cx.catalogue.view(self.id);
        self.positions().boundary <= view.watched.ceiling && view.copies().any(|copy| self.is_to_be_checked_in(copy))
    }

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
        self.suspect_rewrite(cx);
        let (ahead, must_check) = (self.ahead(cx), self.must_check_last_frame(cx));
        match ahead {
            Ahead::Obstacle(obstacle) if is_steady => return self.pass(cx, obstacle).map(|()| IDLE),
            Ahead::End if is_steady && !must_check => {
                let search = resume_at.map_or_else(|| self.seek_last_value(cx), |_| Some(stay));
                return Ok(search.unwrap_or_else(|| self.end(cx)));
            }
            Ahead::Obstacle(_) => return Ok(stay),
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

    /// Another session may have extended a recording from before what the host has read of the last.
    fn suspect_rewrite(&self, cx: &mut Context) {
        let Some(session_id) = self.live_session_id else { return };
        if self.reached() > cx.catalogue.view(self.id).recorded() {
            let entries = cx.catalogue.watch(self.id).entries.iter_mut();
            entries.filter(|entry| entry.recording.session_id != session_id).for_each(Entry::mark_rewritten);
        }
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
        // Segments that were detached when last described may have been attached since.
        let is_trimmed = obstacle.cause == Cause::Absent(Absence::SegmentsRemoved);
        // A replay may have taken the host beyond where the recording was last measured, and going back would repeat that.
        let goes_back = obstacle.cause == Cause::Damaged(Defect::Rewritten)
            && obstacle.resume_at < self.positions().boundary
            && cx.config.skip_missing;
        if (is_trimmed || goes_back) && self.doubted_at.replace(self.reached()) != Some(self.reached()) {
            cx.catalogue.doubt(self.id);
            return Ok(());
        } else if self.is_outside_range(cx, &obstacle) {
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
        let is_size_unknown = is_unproven && (is_trimmed || cause == Cause::Absent(Absence::Purged));
        if cause == Cause::Damaged(Defect::NeverBegan) {
            cx.out.warn(Topic::Replay, format_args!("{} is a GAP: {cause}", obstacle.holder));
        }
        if let Some(bytes) = obstacle.bytes(cx.catalogue.view(self.id).watched.reported_to) {
            let unrecorded = self.take_unrecorded_after(cx, &obstacle);
            cx.out.tell(self.slot, LaneNotice::Gap(if is_size_unknown || bytes < 0 { -1 } else { bytes + unrecorded }));
        }
        self.write_off(cx, cause, resume_at);
        self.skip_to(cx, resume_at);
        cx.wake();
        Ok(())
    }

    /// What the publisher wrote beyond a stopped publication whose end is missing. The same GAP covers that.
    fn take_unrecorded_after(&self, cx: &mut Context, obstacle: &Obstacle) -> i64 {
        let view = cx.catalogue.view(self.id);
        if view.is_being_recorded() || obstacle.resume_at < view.recorded() || obstacle.missing.end < view.due_end() {
            return 0;
        }
        // A producer sends again what was not recorded.
        let is_lost = cx.config.follows() && view.publication.producer().is_none();
        let bytes = cx.catalogue.watch(self.id).write_off_published(obstacle.missing.end);
        if is_lost { bytes } else { 0 }
    }

    /// Sees that what has just been reported is not met again.
    pub(super) fn write_off(&self, cx: &mut Context, cause: Cause, resume_at: Position) {
        let is_last = cx.catalogue.view(self.id).next_held(self.reached()).is_none();
        let watched = cx.catalogue.watch(self.id);
        match cause {
            Cause::Gone | Cause::Damaged(Defect::Abandoned | Defect::NeverBegan) => watched.tail = Tail::Reported,
            Cause::Absent(Absence::Truncated) if resume_at > self.reached() => {}
            Cause::Absent(Absence::Truncated) | Cause::Damaged(Defect::Truncated | Defect::Rewritten) if is_last => {
                watched.entries.iter_mut().for_each(Entry::accept);
                // The GAP of unknown size also stands for what the publisher that has ended wrote.
                if cause == Cause::Damaged(Defect::Rewritten) && watched.published.end().is_some() {
                    watched.published = Published::Unknown;
                }
                // If it was rewritten before this source was created, the rest of it is due.
                let is_rest_due = cause == Cause::Damaged(Defect::Rewritten) && watched.extensions == 0;
                if watched.ceiling < Position::MAX && !is_rest_due {
                    watched.ceiling = resume_at;
                }
                cx.catalogue.holdings.forget_truncations(self.id);
            }
            _ => {}
        }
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
            Join::Missing { delivered, after } if self.are_outside_range(cx, delivered, after) => {}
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
