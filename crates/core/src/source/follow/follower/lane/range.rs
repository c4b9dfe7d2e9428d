//! What a range means for one lane: whether its values can be gone by, and whether what it lacks matters.

use super::Lane;
use crate::source::follow::follower::context::Context;
use crate::source::follow::follower::fault::FollowFault;
use crate::source::range::bounds::Bound;
use crate::source::range::suitability::{self, ValuesSeen};
use aconn_archives::Placement;
use aconn_archives::watched::{Cause, Obstacle};

use aconn_protocol::archive::{Findings, Found, ValueFlaw};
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
        cx.out.values_seen.take(view, cx.config, seen, findings, self.reached())?;
        Ok(placement)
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
            cx.catalogue.write_off(self.id, self.reached(), obstacle);
            self.skip_to(cx, obstacle.resume_at);
            cx.wake();
        }
        placement == Placement::Before || self.leave_out(cx, placement)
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
