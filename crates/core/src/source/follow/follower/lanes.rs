//! A source's lanes, one for each publication: when each begins, when it may be read, and when it is forgotten.

use super::context::Context;
use super::fault::FollowFault;
use super::lane::{Lane, Provenance};
use super::outputs::SourceState;
use crate::source::follow::notice::Notice;
use crate::source::range::schedule::{MOST_UNRATIONED, Schedule};
use crate::source::range::suitability::{ValuesSeen, no_values};
use crate::source::token::{Revision, Slot};
use aconn_archives::token::{Bookmark, MAX_BOOKMARKS, Summary};
use aconn_archives::watched::{View, search_in};
use aconn_archives::{Loss, Publication, PublicationId};
use aconn_base::config::{Order, Publishers};
use aconn_base::event::{ACONN_EVENT_CAUGHT_UP, ACONN_EVENT_REPLAY_ENDED};
use aconn_base::report::Topic;
use aconn_protocol::Outcome;
use aconn_protocol::archive::Goal;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Lanes {
    /// In the order of their publications.
    lanes: Vec<Lane>,
    /// The last that the host was given.
    summary: Summary,
    /// The stream bytes of the lanes that have been forgotten.
    forgotten_bytes: i64,
    /// Those that the model is done with, and whose publishers may yet write what no Archive records.
    lingering: Vec<PublicationId>,
    /// Only with `order: VALUE`.
    schedule: Option<Schedule>,
}

impl Lanes {
    /// Tells the host where the source starts.
    pub fn start(cx: &mut Context, bookmarks: Vec<Bookmark>, provenance: Provenance) -> Outcome<Self> {
        let mut lanes = Self::default();
        bookmarks.into_iter().for_each(|bookmark| lanes.begin(cx, bookmark, provenance));
        lanes.schedule = (cx.config.order == Order::Value)
            .then(|| Schedule::new(&cx.catalogue.holdings, lanes.queue(cx).map(Publication::id)));
        while lanes.begin_next(cx) {}
        lanes.revise(cx, Vec::new());
        cx.out.send(Notice::Started);
        lanes.advance(cx)?;
        Ok(lanes)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Lane> {
        self.lanes.iter()
    }

    pub fn get_mut(&mut self, slot: Slot) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| lane.slot == slot)
    }

    pub fn interrupt(&mut self) {
        self.lanes.iter_mut().for_each(Lane::interrupt);
    }

    pub fn are_finished(&self) -> bool {
        self.lanes.iter().all(Lane::is_finished)
    }

    /// A create waits for this, so that the first token has the values that an older checkpoint lacks.
    pub fn are_learning_values(&self, cx: &Context) -> bool {
        let next = self.lanes.iter().position(|lane| !lane.is_at_its_end(cx)).unwrap_or(self.lanes.len());
        !cx.catalogue.holdings.has_silent() && self.lanes.iter().take(next + 1).any(|lane| lane.is_to_learn_value(cx))
    }

    pub fn is_full(&self) -> bool {
        self.lanes.len() >= MAX_BOOKMARKS
    }

    /// The publications that are due and have no lane, the earliest first.
    pub fn queue<'a>(&'a self, cx: &'a Context) -> impl Iterator<Item = &'a Publication> {
        let has_lane = |id| self.lanes.iter().any(|lane| lane.id == id);
        let is_due = move |publication: &&Publication| {
            let (id, position) = (publication.id(), cx.reading.position(&cx.catalogue.holdings, publication.id()));
            // One that an ARCHIVE source has read to its ceiling comes up again if it grows.
            let is_below_ceiling = |end| cx.config.follows() || position < Some(end) || end == publication.end();
            cx.catalogue.due_end(id).is_some_and(is_below_ceiling) && !has_lane(id)
        };
        cx.reading.unread(&cx.catalogue.holdings).filter(is_due)
    }

    /// How many publications have a lane, or wait for one.
    pub fn count(&self, cx: &Context) -> usize {
        self.lanes.len() + self.queue(cx).count()
    }

    pub fn read_bytes(&self) -> i64 {
        self.forgotten_bytes + self.lanes.iter().map(|lane| lane.positions().reached - lane.began_at).sum::<i64>()
    }

    /// The bytes that are due, and how many publications they are of.
    pub fn lag(&self, cx: &Context) -> (i64, usize) {
        let end = |id| cx.catalogue.due_end(id).unwrap_or_default();
        let in_lane = |lane: &Lane| lane.range_end().unwrap_or(end(lane.id)) - lane.positions().reached;
        let queued =
            |it: &Publication| cx.reading.position(&cx.catalogue.holdings, it.id()).map_or(0, |at| end(it.id()) - at);
        let unread =
            self.lanes.iter().filter(|lane| !lane.is_finished()).map(in_lane).chain(self.queue(cx).map(queued));
        unread.fold((0, 0), |(sum, count), bytes| (sum + bytes.max(0), count + 1))
    }

    pub fn advance(&mut self, cx: &mut Context) -> Outcome {
        cx.spare.append(&mut self.lingering);
        self.report_losses(cx)?;
        self.release(cx);
        let mut behind = self.behind(cx);
        for lane in &mut self.lanes {
            behind -= usize::from(lane.is_behind(cx));
            cx.is_last_behind =
                cx.config.publishers() == Publishers::One || (behind == 0 && cx.out.state != SourceState::CaughtUp);
            lane.advance(cx)?;
            behind += usize::from(lane.is_behind(cx));
        }
        self.forget_spare(cx);
        while self.begin_next(cx) {
            cx.wake();
        }
        self.revise(cx, Vec::new());
        if self.is_full() && self.are_finished() && !cx.config.follows() && self.queue(cx).next().is_some() {
            return Err(FollowFault::TooMany(self.count(cx)).into());
        }
        self.release(cx);
        self.update_gate(cx)?;
        if matches!(cx.out.state, SourceState::Behind | SourceState::Resuming) && self.behind(cx) == 0 {
            if let ValuesSeen::OnlyAbsent(name) = &cx.out.values_seen {
                return Err(no_values(name).into());
            }
            let (state, event) = match cx.config.follows() {
                true => (SourceState::CaughtUp, ACONN_EVENT_CAUGHT_UP),
                false => (SourceState::Ended, ACONN_EVENT_REPLAY_ENDED),
            };
            cx.out.state = state;
            cx.out.send(Notice::Plain(event));
        }
        Ok(())
    }

    /// How many lanes are not live or finished. All that have not been begun count as one.
    fn behind(&self, cx: &Context) -> usize {
        self.lanes.iter().filter(|lane| lane.is_behind(cx)).count() + usize::from(self.queue(cx).next().is_some())
    }

    /// Tokens hold a loss until its GAP has been delivered, so that a restart hides none.
    fn report_losses(&mut self, cx: &mut Context) -> Outcome {
        let losses = cx.reading.take_losses();
        if losses.is_empty() {
            return Ok(());
        }
        self.revise(cx, Vec::new());
        if let Some(loss) = losses.iter().find(|loss| loss.is_removal() && !cx.config.skip_missing) {
            return Err(FollowFault::Lost(loss.clone()).into());
        }
        cx.out.warn(Topic::Replay, Vec::from_iter(losses.iter().map(Loss::to_string)).join("; "));
        for loss in losses {
            let session_id = if let Loss::Beside { session_id, .. } = loss { Some(session_id) } else { None };
            cx.out.send(Notice::Gap { session_id, bytes: loss.bytes() });
        }
        cx.reading.losses_reported();
        self.revise(cx, Vec::new());
        Ok(())
    }

    /// Gives the host the model's summary if that has changed, and has it drop the bookmarks in `forgotten`.
    fn revise(&mut self, cx: &mut Context, forgotten: Vec<Slot>) {
        match cx.reading.take_summary(&cx.catalogue.holdings) {
            Some(summary) => self.summary = summary,
            None if forgotten.is_empty() => return,
            None => {}
        }
        cx.out.send(Notice::Revise(Arc::new(Revision { summary: self.summary.clone(), forgotten })));
    }

    fn begin(&mut self, cx: &mut Context, bookmark: Bookmark, provenance: Provenance) {
        debug_assert!(!self.is_full() && self.lanes.iter().all(|lane| lane.id != bookmark.publication));
        let slot = (0..).map(Slot).find(|&slot| self.lanes.iter().all(|lane| lane.slot != slot)).unwrap_or(Slot(0));
        let order = |id| cx.catalogue.holdings.publication(id).order();
        let index = self.lanes.partition_point(|lane| order(lane.id) < order(bookmark.publication));
        self.lanes.insert(index, Lane::begin(cx, slot, bookmark, provenance));
    }

    /// Whether `later` must not be read until `earlier` has been.
    fn must_follow(cx: &Context, later: PublicationId, earlier: PublicationId) -> bool {
        let holdings = &cx.catalogue.holdings;
        let is_earlier = || holdings.publication(earlier).order() < holdings.publication(later).order();
        match cx.config.publishers() {
            Publishers::One => is_earlier() && !cx.reading.is_superseded(holdings, earlier),
            Publishers::Many if cx.config.order == Order::Value => cx.reading.continues(holdings, later, earlier),
            Publishers::Many => cx.reading.must_follow(holdings, later, earlier),
        }
    }

    /// False if the next publication must wait, or there is none.
    fn begin_next(&mut self, cx: &mut Context) -> bool {
        let mut schedule = self.schedule.take();
        let next = match &mut schedule {
            Some(schedule) => self.next_to_merge(cx, schedule),
            None => self.queue(cx).next().map(Publication::id),
        };
        self.schedule = schedule;
        let Some(id) = next else { return false };
        let is_last = self.queue(cx).nth(1).is_none();
        cx.catalogue.watch(id);
        let (next, is_one) = (cx.catalogue.view(id), cx.config.publishers() == Publishers::One);
        let holds_it_back = |lane: &Lane| {
            let view = cx.catalogue.view(lane.id);
            // With many publishers, one that goes on holds back only its producer's next life, which waits in a lane.
            let is_in_the_way = !lane.is_finished() && (is_one || !view.is_being_recorded()) && self.schedule.is_none();
            // A sink that could not see a removed publication may have ranked its own no higher.
            let is_gone = view.publication.pieces().is_empty() && !view.holdings.has_silent();
            let comes_first = is_gone && !cx.reading.is_superseded(view.holdings, lane.id);
            view.is_in_doubt() || (is_in_the_way && (comes_first || Self::must_follow(cx, id, lane.id)))
        };
        // By the time that it is steady, the Archives have shown what began or stopped just before it.
        if !(next.is_steady() || cx.is_creating) || self.is_full() || self.lanes.iter().any(holds_it_back) {
            return false;
        }

        // The last is begun even if it is empty, since it may be extended.
        if next.has_nothing_to_give() && !is_last {
            cx.reading.finish_empty(&cx.catalogue.holdings, id);
            return true;
        }
        // One that was recorded beside the last does not show that to be over: its recording may yet be taken up again.
        let is_replaced = |last: &&mut Lane| next.watched.found >= cx.catalogue.view(last.id).watched.changed;
        if let Some(last) = self.lanes.last_mut().filter(|last| is_one && is_replaced(last)) {
            last.leave(cx);
            self.lingering.append(&mut cx.spare);
        }
        let bookmark = cx.reading.begin(&cx.catalogue.holdings, id);
        self.begin(cx, bookmark, Provenance::Model);
        true
    }

    /// The next publication in the merge that has no lane, once each first value has been read and its time has come.
    fn next_to_merge(&self, cx: &mut Context, schedule: &mut Schedule) -> Option<PublicationId> {
        cx.reading.note_merge();
        let (holdings, selection) = (&cx.catalogue.holdings, cx.config.selection());
        while let Some(id) = schedule.unsurveyed() {
            let view = cx.catalogue.view(id);
            let positions = cx.reading.position(holdings, id).unwrap_or_default()..view.due_end();
            let search = || search_in(&Vec::from_iter(view.copies()), positions, Goal::FirstValue, selection.offset);
            // One whose first value cannot be read gets its lane at once, and that finds out why.
            let findings = cx.survey.ask(view, search, cx.now, cx.out)?.ok().filter(|findings| findings.seen.count > 0);
            let first = findings.map(|findings| findings.seen.lowest).max(selection.from.map(|from| from.value));
            schedule.take_first_value(holdings, cx.reading, first.unwrap_or(i64::MIN));
        }
        let open = Vec::from_iter(self.lanes.iter().filter(|lane| !lane.is_finished()).map(|lane| lane.id));
        match schedule.next(|id| self.queue(cx).any(|it| it.id() == id)) {
            Some(id) => schedule.is_next_due(holdings, cx.reading, &open).then_some(id),
            None => self.queue(cx).next().map(Publication::id),
        }
    }

    /// Tells the host which lanes it merges, and how far, if that has changed.
    fn update_gate(&mut self, cx: &mut Context) -> Outcome {
        let Some(schedule) = self.schedule.as_mut().filter(|it| it.unsurveyed().is_none()) else { return Ok(()) };
        // One that waits follows an earlier life of its producer.
        let merged = self.lanes.iter().filter(|lane| !lane.is_waiting() && !lane.is_finished());
        cx.out.rations_replays |= merged.clone().count() > MOST_UNRATIONED;
        if let Some(gate) = schedule.revise_gate(merged.map(|lane| (lane.slot, lane.id))) {
            cx.out.send(Notice::Gate(gate));
            cx.wake();
        } else if schedule.is_awaited() && self.is_full() {
            return Err(FollowFault::TooMany(self.count(cx)).into());
        }
        Ok(())
    }

    /// Lets each lane that is waiting read, once those that must be read before it have been.
    fn release(&mut self, cx: &mut Context) {
        for index in 0..self.lanes.len() {
            let lane = &self.lanes[index];
            let is_in_the_way = |other: &Lane| {
                // A recording and position cannot say how far two publications have been read.
                let is_rival = cx.config.has_plain_checkpoints() && !other.is_waiting();
                // A life that is still being copied in is not superseded, but the next gives the same values.
                let is_rival = is_rival
                    || (other.is_reading()
                        && cx.catalogue.view(lane.id).is_being_recorded()
                        && cx.reading.continues(&cx.catalogue.holdings, other.id, lane.id));
                other.id != lane.id && !other.is_finished() && (is_rival || Self::must_follow(cx, lane.id, other.id))
            };
            let is_superseded = || cx.reading.is_superseded(&cx.catalogue.holdings, lane.id);
            if lane.is_waiting() && !self.lanes.iter().any(is_in_the_way) && !is_superseded() {
                self.lanes[index].release();
                cx.wake();
            }
        }
    }

    fn forget_spare(&mut self, cx: &mut Context) {
        let is_over = |view: View| !cx.config.follows() || (view.is_steady() && !view.watched.published.is_open());
        self.lingering.extend(cx.spare.extract_if(.., |id| !is_over(cx.catalogue.view(*id))));
        for lane in self.lanes.iter().filter(|lane| lane.is_beyond_range()) {
            if cx.reading.put_back(&cx.catalogue.holdings, lane.id) {
                cx.spare.push(lane.id);
                cx.catalogue.close(lane.id);
            }
        }
        let (spare, mut forgotten) = (std::mem::take(&mut cx.spare), Vec::new());
        for lane in self.lanes.extract_if(.., |lane| spare.contains(&lane.id)) {
            debug_assert!(lane.is_finished());
            self.forgotten_bytes += lane.positions().reached - lane.began_at;
            forgotten.push(lane.slot);
        }
        self.revise(cx, forgotten);
    }
}
