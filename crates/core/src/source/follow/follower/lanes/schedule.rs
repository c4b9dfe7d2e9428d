//! `order: VALUE` on the conductor. A publication gets its lane only when the merge has come to its first value, so what is
//! open goes by how many overlap in value, and not by how many there are.

use super::Lanes;
use crate::source::follow::follower::context::Context;
use crate::source::follow::follower::fault::FollowFault;
use crate::source::follow::follower::lane::Lane;
use crate::source::follow::follower::survey::search_in;
use crate::source::follow::notice::Notice;
use crate::source::range::merge::{Gate, Turn};
use aconn_archives::{Publication, PublicationId};
use aconn_protocol::Outcome;
use aconn_protocol::archive::Goal;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// So many lanes may each have a replay to themselves. An Archive runs 20 at once by default.
const MOST_UNRATIONED: usize = 16;

#[derive(Default)]
pub(super) struct Schedule {
    precedences: BTreeMap<PublicationId, u32>,
    /// Those whose first values are yet to be read, the earliest last.
    unsurveyed: Vec<PublicationId>,
    /// Each of the others, with a turn that none of its messages comes before. Once all are here, the earliest is last.
    pending: Vec<(Turn, PublicationId)>,
    /// The last that the host was given.
    gate: Arc<Gate>,
}

impl Schedule {
    pub fn new(lanes: &Lanes, cx: &Context) -> Self {
        let mut publications = cx.catalogue.holdings.in_order();
        publications.sort_by_key(|publication| publication.precedence());
        let mut unsurveyed = Vec::from_iter(lanes.queue(cx).map(Publication::id));
        unsurveyed.reverse();
        Self { precedences: publications.iter().map(|it| it.id()).zip(1..).collect(), unsurveyed, ..Self::default() }
    }

    fn turn(&self, id: PublicationId, value: i64) -> Turn {
        Turn { value, precedence: self.precedences.get(&id).copied().unwrap_or(0) }
    }

    /// True once each publication's first value has been read.
    fn survey(&mut self, cx: &mut Context) -> bool {
        let selection = cx.config.selection();
        while let Some(&id) = self.unsurveyed.last() {
            let (view, start) = (cx.catalogue.view(id), cx.reading.position(&cx.catalogue.holdings, id));
            let (copies, positions) = (Vec::from_iter(view.copies()), start.unwrap_or_default()..view.due_end());
            let search = || search_in(&copies, positions, Goal::FirstValue, selection.offset);
            let Some(answer) = cx.survey.ask(view, search, cx.now, cx.out) else { return false };
            // One whose first value cannot be read gets its lane at once, and that finds out why.
            let first = answer.ok().filter(|findings| findings.seen.count > 0).map(|findings| findings.seen.lowest);
            let first = first.max(selection.from.map(|from| from.value)).unwrap_or(i64::MIN);
            let is_earlier_life = |&&(_, other): &&(_, _)| cx.reading.continues(view.holdings, id, other);
            let life_before = view.publication.producer().and_then(|_| self.pending.iter().rfind(is_earlier_life));
            self.pending.push((self.turn(id, life_before.map_or(first, |(turn, _)| first.max(turn.value))), id));
            self.unsurveyed.pop();
            if self.unsurveyed.is_empty() {
                self.pending.sort_by_key(|&(turn, _)| Reverse(turn));
            }
        }
        true
    }
}

impl Lanes {
    /// The lanes that the merge must have the next message of. One that waits follows an earlier life of its producer.
    fn merged(&self) -> impl Iterator<Item = &Lane> {
        self.lanes.iter().filter(|lane| !lane.is_waiting() && !lane.is_finished())
    }

    /// The next publication in the merge that has no lane, if its time has come.
    pub(super) fn next_to_merge(&mut self, cx: &mut Context) -> Option<PublicationId> {
        let mut schedule = self.schedule.take()?;
        cx.reading.note_merge();
        let is_surveyed = schedule.survey(cx);
        while is_surveyed && schedule.pending.pop_if(|(_, id)| self.queue(cx).all(|it| it.id() != *id)).is_some() {}
        let next = match schedule.pending.last() {
            _ if !is_surveyed => None,
            Some(&(turn, id)) => {
                let holdings = &cx.catalogue.holdings;
                let ran_beside = |lane: &Lane| {
                    !cx.reading.must_follow(holdings, id, lane.id) && !cx.reading.must_follow(holdings, lane.id, id)
                };
                // Those that were recorded together are begun together, which saves waiting for one replay after another.
                let open = Vec::from_iter(self.lanes.iter().filter(|lane| !lane.is_finished()));
                let is_wanted_soon = open.len() < MOST_UNRATIONED && open.into_iter().all(ran_beside);
                let is_reached = schedule.gate.frontier == Some(turn)
                    && (schedule.gate.is_reached() || schedule.gate.lanes.is_empty());
                (is_wanted_soon || is_reached).then_some(id)
            }
            None => self.queue(cx).next().map(Publication::id),
        };
        self.schedule = Some(schedule);
        next
    }

    /// Tells the host which lanes it merges, and how far, if that has changed.
    pub(super) fn update_gate(&mut self, cx: &mut Context) -> Outcome {
        let Some(schedule) = self.schedule.as_ref().filter(|schedule| schedule.unsurveyed.is_empty()) else {
            return Ok(());
        };
        let mut lanes = Vec::from_iter(self.merged().map(|lane| (lane.slot, schedule.turn(lane.id, 0).precedence)));
        lanes.sort();
        cx.out.rations_replays |= lanes.len() > MOST_UNRATIONED;
        let frontier = schedule.pending.last().map(|&(turn, _)| turn);
        if (&lanes, frontier) != (&schedule.gate.lanes, schedule.gate.frontier) {
            let gate = Arc::new(Gate::new(lanes, frontier));
            self.schedule.iter_mut().for_each(|schedule| schedule.gate = gate.clone());
            cx.out.send(Notice::Gate(gate));
            cx.wake();
        } else if self.is_full() && schedule.gate.is_reached() {
            return Err(FollowFault::TooMany(self.count(cx)).into());
        }
        Ok(())
    }
}
