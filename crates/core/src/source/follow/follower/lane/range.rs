//! What a range means for one lane: whether its values can be gone by, and whether what it lacks matters.

use super::Lane;
use crate::source::follow::follower::bounds::Bound;
use crate::source::follow::follower::context::Context;
use crate::source::follow::follower::fault::FollowFault;
use crate::source::range::suitability::{self, ValuesSeen};
use aconn_archives::Placement;
use aconn_archives::watched::{Cause, Obstacle};
use aconn_base::ids::Position;
use aconn_protocol::archive::{Findings, Found, ValueFlaw, ValueMark};
use aconn_protocol::{Fault, Outcome};

impl Lane {
    pub(super) fn check_flaw(&self, cx: &Context, flaw: Option<ValueFlaw>) -> Outcome {
        flaw.map_or(Ok(()), |flaw| Err(suitability::flawed(cx.catalogue.view(self.id), cx.config, flaw).into()))
    }

    /// Fails if a search has shown that the range cannot be served.
    pub(super) fn judge_findings(&mut self, cx: &mut Context, bound: Bound, findings: &Findings) -> Outcome<Placement> {
        let (view, selection) = (cx.catalogue.view(self.id), cx.config.selection());
        let moment = if bound == Bound::Until { selection.until } else { selection.from };
        let Some(moment) = moment.filter(|_| !self.bounds.is_dropping()) else {
            cx.out.values_seen = ValuesSeen::Some;
            return Ok(Placement::Within);
        };
        let is_fatal = |flaw: &ValueFlaw| selection.values_rise || matches!(flaw, ValueFlaw::TooShort { .. });
        self.check_flaw(cx, findings.flaw.filter(is_fatal))?;
        self.bounds.seen.join(findings.seen);
        let seen = self.bounds.seen;
        let placement = suitability::check_values(view, &selection, moment, seen)
            .map_err(|refusal| suitability::finishing(refusal, cx.is_creating))?;
        if findings.is_mixed {
            cx.reading.note_filtered_from(moment.value);
        }
        // One message may well have the value 0, and a checkpoint may lie beyond all that had others.
        let is_excused = findings.seen.count == 1 || cx.config.checkpoint.is_some() || selection.is_of_times();
        match suitability::are_absent(view, &selection, seen) && !is_excused {
            true if view.holdings.is_alone(view.publication) => {
                return Err(suitability::no_values(&view.name(self.reached())).into());
            }
            true if matches!(cx.out.values_seen, ValuesSeen::Nothing) => {
                cx.out.values_seen = ValuesSeen::OnlyAbsent(view.name(self.reached()));
            }
            false if seen.count > 0 && !seen.are_absent() => cx.out.values_seen = ValuesSeen::Some,
            _ => {}
        }
        Ok(placement)
    }

    /// A producer never gives a number twice. So if the first that is held is `from` itself, the range begins there.
    pub(super) fn start_beyond_hole(&self, cx: &Context, bound: Bound, findings: &Findings) -> Option<Position> {
        let (view, selection, reached) = (cx.catalogue.view(self.id), cx.config.selection(), self.reached());
        let is_at_hole = bound == Bound::From && findings.found == Found::NotBefore(reached);
        let has_numbers = view.publication.value_mark(&selection) == Some(ValueMark::Producer);
        let begins_with_from = findings.seen.count > 0 && findings.seen.lowest == selection.from?.value;
        let is_start = is_at_hole && has_numbers && begins_with_from && !self.bounds.is_dropping();
        view.next_held(reached).filter(|_| is_start)
    }

    /// Passes over the rest of a publication that lies before the range, or ends one that lies after it. False for any other.
    pub(super) fn leave_out(&mut self, cx: &mut Context, placement: Placement) -> bool {
        let (end, reached) = (cx.catalogue.view(self.id).due_end(), self.reached());
        match placement {
            Placement::Within => return false,
            Placement::Before => {
                if end > reached {
                    self.skip_to(cx, end);
                }
                self.bounds.take(Bound::From, Found::NotBefore(end), end.max(reached));
            }
            Placement::After => self.bounds.close(reached),
        }
        cx.wake();
        true
    }

    /// True if what is missing cannot have been within the range. The lane has then gone past it, or ends before it.
    pub(super) fn is_outside_range(&mut self, cx: &mut Context, obstacle: &Obstacle) -> bool {
        let (view, selection) = (cx.catalogue.view(self.id), cx.config.selection());
        let placement = match obstacle.cause {
            Cause::Absent(_) if selection.is_range() => view.holdings.placement(view.publication, &selection),
            _ => Placement::Within,
        };
        if placement == Placement::Before {
            self.write_off(cx, obstacle.cause, obstacle.resume_at);
            self.skip_to(cx, obstacle.resume_at);
            cx.wake();
        }
        placement == Placement::Before || self.leave_out(cx, placement)
    }

    /// Whether it does not matter that this life's producer's values above `delivered`, up to `after`, have not been read.
    pub(super) fn are_outside_range(&self, cx: &Context, delivered: i64, after: i64) -> bool {
        let (view, selection) = (cx.catalogue.view(self.id), cx.config.selection());
        let is_of_numbers = view.publication.value_mark(&selection) == Some(ValueMark::Producer);
        let is_before = selection.from.is_some_and(|from| from.value > after);
        let is_after = selection.until.is_some_and(|until| until.value <= delivered.saturating_add(1));
        // The lane of such a life has seen for itself that it lies beyond the range, or has reported what it lacks.
        let was_left_unread = || selection.is_range() && cx.reading.has_life_after(view.holdings, self.id, delivered);
        (is_of_numbers && (is_before || is_after)) || was_left_unread()
    }

    /// The failure for data that has been removed.
    pub(super) fn miss(&self, cx: &Context, obstacle: Obstacle) -> Fault {
        let (publication, selection) = (cx.catalogue.view(self.id).publication, cx.config.selection());
        let may_rise = !publication.has_rising_values(&selection) && !publication.pieces().is_empty();
        match selection.is_range() && may_rise {
            true => FollowFault::MissingFromAnywhere(obstacle).into(),
            false => FollowFault::Missing(obstacle).into(),
        }
    }
}
