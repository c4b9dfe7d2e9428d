//! The waits of a CATCH_UP source that only its publishers can end. Each is warned of, or fails the source in time.

use super::context::Context;
use super::fault::FollowFault;
use super::lane::Lane;
use super::lanes::Lanes;
use aconn_archives::watched::{RecordingList, Round, View};
use aconn_archives::{Publication, PublicationId};
use aconn_base::config::Publishers;
use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use std::time::{Duration, Instant};

/// The log leaves out a warning that comes within 5 s of the last.
const WARNING_PAUSE: Duration = Duration::from_secs(6);

/// What is being waited for, and since when.
#[derive(Default)]
struct Wait<Subject>(Option<(Subject, Instant)>);

impl<Subject: Copy + PartialEq> Wait<Subject> {
    /// How long the wait for `subject` has lasted. Another subject begins another wait.
    fn lasted(&mut self, subject: Option<Subject>, now: Instant) -> Duration {
        self.0 = subject.map(|subject| self.0.filter(|&(known, _)| known == subject).unwrap_or((subject, now)));
        self.0.map_or(Duration::ZERO, |(_, since)| now - since)
    }
}

/// It is made afresh after a lost connection, since nothing shows that a wait lasted through that.
#[derive(Default)]
pub(super) struct Waits {
    /// For the oldest of the publications that are rivals to stop.
    rivalry: Wait<PublicationId>,
    /// The last round to have begun when that had lasted too long. Its answers may be old, so a later one must agree.
    overdue_in: Option<Round>,
    /// For the next publication to be given a lane.
    room: Wait<PublicationId>,
    /// For the publication that is being read to stop, while another has messages.
    turn: Wait<PublicationId>,
    /// For a first recording.
    absence: Wait<()>,
    /// The publication that was last named as held back.
    named_held_back: Option<PublicationId>,
    /// How many recordings of other channels there were when they were last named.
    named_others: Option<usize>,
    next_warning: Option<Instant>,
}

impl Waits {
    /// Call it when an Archive has just answered.
    pub fn check(&mut self, cx: &mut Context, lanes: &Lanes) -> Outcome {
        let is_read = |lane: &&Lane| !lane.is_finished() && !lane.is_waiting();
        let current = lanes.iter().find(is_read).or(lanes.iter().next_back());
        if let (Publishers::One, Some(current)) = (cx.config.publishers(), current) {
            self.check_rivals(cx, current.id)?;
            self.name_held_back(cx, lanes, current.id);
        }
        self.name_others(cx, lanes);
        self.check_room(cx, lanes)
    }

    /// False if the log might leave it out, so that it must be given again.
    fn may_warn(&mut self, now: Instant) -> bool {
        let is_due = self.next_warning.is_none_or(|time| now >= time);
        if is_due {
            self.next_warning = Some(now + WARNING_PAUSE);
        }
        is_due
    }

    /// Fails once one publisher has been recorded beside others for the timeout, or would never be read.
    fn check_rivals(&mut self, cx: &Context, current: PublicationId) -> Outcome {
        let active = Vec::from_iter(cx.catalogue.being_recorded().map(|view| view.publication));
        let is_passed_over = |it: &&Publication| cx.reading.position(&cx.catalogue.holdings, it.id()).is_none();
        let has_rivals = active.len() > 1 || (active.iter().any(is_passed_over) && !cx.reading.has_undecided());
        let oldest = active.iter().min_by_key(|publication| publication.order()).filter(|_| has_rivals);
        let oldest = oldest.map(|publication| publication.id());
        let is_overdue = self.rivalry.lasted(oldest, cx.now) >= cx.timeout();
        self.overdue_in = is_overdue.then(|| self.overdue_in.unwrap_or(cx.catalogue.round));
        let is_confirmed = self.overdue_in.is_some_and(|round| round < cx.catalogue.answered);
        if !is_confirmed || oldest.is_some_and(|id| cx.catalogue.view(id).is_in_doubt()) {
            return Ok(());
        }
        Err(FollowFault::Ambiguous(cx.catalogue.rivals_of(current).unwrap_or_default()).into())
    }

    /// A publisher that came and went beside the one that is being read is no rival, but its messages wait.
    fn name_held_back(&mut self, cx: &mut Context, lanes: &Lanes, current: PublicationId) {
        let holdings = &cx.catalogue.holdings;
        let is_waiting = |lane: &&Lane| lane.is_waiting() && !cx.reading.is_superseded(holdings, lane.id);
        let waiting = lanes.iter().filter(is_waiting).map(|lane| holdings.publication(lane.id));
        let other = waiting.chain(lanes.queue(cx)).find(|it| it.end() > it.recorded_from() && !it.pieces().is_empty());
        let other = other.map(Publication::id).filter(|_| cx.catalogue.view(current).is_being_recorded());
        let is_due = self.turn.lasted(other, cx.now) >= cx.timeout() && self.named_held_back != other;
        if let Some(other) = other.filter(|_| is_due && self.may_warn(cx.now)) {
            self.named_held_back = Some(other);
            let name = |view: View| view.name(view.recorded());
            let (other, current) = (name(cx.catalogue.view(other)), name(cx.catalogue.view(current)));
            let advice = "To read both, set publishers to MANY";
            cx.out.warn(Topic::Wait, format_args!("{other} is not read until {current} stops. {advice}"));
        }
    }

    /// While a source has nothing to read, a newer recording of its stream on another channel may be the one meant.
    fn name_others(&mut self, cx: &mut Context, lanes: &Lanes) {
        let latest_start = cx.catalogue.latest_start;
        let is_overdue = self.absence.lasted(latest_start.is_none().then_some(()), cx.now) >= cx.timeout();
        let count = cx.catalogue.others().map(RecordingList::count).sum();
        let has_newer = cx.catalogue.others().any(|others| others.latest_start() > latest_start);
        if lanes.are_finished()
            && (has_newer || is_overdue)
            && self.named_others != Some(count)
            && self.may_warn(cx.now)
        {
            self.named_others = Some(count);
            let wanted = format!("a recording of {} stream {}", cx.connection.channel, cx.connection.stream_id);
            let held = cx.catalogue.held();
            cx.out.warn(Topic::Wait, format_args!("waiting for {wanted}. For that stream the Archive holds: {held}"));
        }
    }

    /// The recordings of publishers that were killed stay active for a while, so room is waited for until the timeout.
    fn check_room(&mut self, cx: &mut Context, lanes: &Lanes) -> Outcome {
        let will_finish =
            |lane: &Lane| !lane.is_finished() && !lane.is_waiting() && !cx.catalogue.view(lane.id).is_being_recorded();
        let is_stuck = lanes.is_full() && !lanes.iter().any(will_finish);
        let shut_out = is_stuck.then(|| lanes.queue(cx).next().map(Publication::id)).flatten();
        if self.room.lasted(shut_out, cx.now) >= cx.timeout() {
            return Err(FollowFault::TooMany(lanes.count(cx)).into());
        } else if shut_out.is_some() && self.may_warn(cx.now) {
            let outlook = "This source fails unless one stops within archive.timeoutMillis";
            cx.out.warn(Topic::Wait, format_args!("{}. {outlook}", FollowFault::TooMany(lanes.count(cx))));
        }
        Ok(())
    }
}
