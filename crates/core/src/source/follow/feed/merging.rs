//! `order: VALUE` on the host's thread: reads all lanes together, and always the one whose next message comes first.

use super::{Attached, FollowFeed};
use crate::runtime::Waker;
use crate::source::batch::Batch;
use crate::source::range::merge::{Gate, Heads, Turn};
use crate::source::range::tournament::{MOST_PLAYED, Tournament};
use crate::source::session::Reading;
use aconn_base::event::ACONN_EVENT_MESSAGE;
use aconn_base::memory;
use aconn_protocol::archive::ValueFlaw;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Merger {
    /// Nothing is delivered before the first has come.
    pub gate: Option<Arc<Gate>>,
    heads: Heads,
    tournament: Tournament,
    /// The precedence and the index of each lane in the tournament, by its place there.
    entrants: Vec<(u32, usize)>,
    /// The slot and the longest frame payload of the lane that gave each of this poll's events.
    origins: Vec<(u8, u16)>,
    /// That of the last message which was delivered.
    last_value: Option<i64>,
}

impl Merger {
    #[inline(always)]
    fn note_origin(&mut self, lane: &Attached, count: usize) {
        while self.origins.len() < count {
            self.origins.push(lane.origin());
        }
    }
}

impl FollowFeed {
    #[inline(never)]
    pub(super) fn read_merged(&mut self, batch: &mut Batch) {
        let (before, Some(merger)) = (batch.tally, &mut self.merger) else { return };
        let (count, last_value) = (self.attached.len(), merger.last_value);
        merger.origins.clear();
        merger.entrants.clear();
        let has_room = self.journal.has_room_for_mixed(count, batch.events.len().min(batch.fragments) + count)
            && memory::reserve(&mut merger.origins, batch.events.len().min(batch.fragments) + count)
            && memory::reserve(&mut merger.entrants, count);
        if !has_room {
            return;
        }
        let has_heads = self.find_heads(batch);
        let mut is_intact = !has_heads || self.play_tournament(batch);
        if has_heads && is_intact && batch.wants_more() && self.find_heads(batch) {
            self.take_turns(batch);
        }
        let Self { attached, lanes, journal, merger: Some(merger), .. } = self else { return };
        let has_events = batch.tally.events > before.events;
        for Attached { slot, session, .. } in attached.iter_mut() {
            let is_held = lanes[*slot].selector.as_mut().is_none_or(|it| session.finish_selecting(it, has_events));
            // The driver takes back the image of a replay that has been read to its end.
            is_intact &= is_held || !(session.is_dirty || session.has_frame());
        }
        // One lane's messages cannot be taken out from among the others', since the order would then be wrong.
        if !is_intact {
            (batch.tally, merger.last_value) = (before, last_value);
            for Attached { slot, session, .. } in attached.iter_mut() {
                let lane = &mut lanes[*slot];
                let (boundary, last_frame) = (lane.progress.get().boundary, lane.bookmark.last_frame);
                lane.selector.iter_mut().for_each(|selector| session.take_back(selector, boundary, last_frame));
            }
        }
        let events = &batch.events[before.events..batch.tally.events];
        let has_moved = |it: &&mut Attached| it.session.is_dirty || it.session.reading != Reading::Going;
        for lane in attached.iter_mut().filter(has_moved) {
            lane.show_progress(&mut lanes[lane.slot], &[]);
        }
        let moved = attached.iter().filter(|lane| lane.session.is_dirty);
        journal.push_mixed(events, &merger.origins, moved.map(|lane| (lane.slot, lanes[lane.slot].bookmark)));
        let messages = events.iter().filter(|event| event.kind == ACONN_EVENT_MESSAGE);
        let message_count = if batch.tally.unusual == before.unusual { events.len() } else { messages.count() };
        self.report.meters.replayed_count.add(message_count as u64);
    }

    /// True if the next message of each of the gate's lanes is known. Each is looked at, since a lane that has only what is
    /// not due left must get to its end.
    fn find_heads(&mut self, batch: &mut Batch) -> bool {
        let Self { attached, lanes, merger: Some(merger), waker, .. } = self else { return false };
        let Some(gate) = merger.heads.clear_for(attached.len() + 1).then(|| merger.gate.take()).flatten() else {
            return false;
        };
        let (first, mut found) = (batch.tally.events - merger.origins.len(), 0);
        for (index, lane) in attached.iter_mut().enumerate() {
            let Some(selector) = &mut lanes[lane.slot].selector else { continue };
            let value = lane.session.read_selected(batch, selector, None);
            merger.note_origin(lane, batch.tally.events - first);
            let place = gate.lanes.binary_search_by_key(&lane.slot, |(slot, _)| slot.0);
            match (value, place) {
                (Some(value), Ok(place)) => {
                    merger.heads.add((Turn { value, precedence: gate.lanes[place].1 }, Some(index as u16)));
                    found += 1;
                }
                (None, _) => lane.ask_for_more(waker),
                (Some(_), Err(_)) => {}
            }
        }
        gate.frontier.into_iter().for_each(|frontier| merger.heads.add((frontier, None)));
        found == merger.gate.insert(gate).lanes.len()
    }

    /// The quick way for plain messages of lanes that alternate. False if what it has read must be taken back.
    fn play_tournament(&mut self, batch: &mut Batch) -> bool {
        let Self { attached, lanes, merger: Some(merger), .. } = self else { return true };
        let Merger { heads, tournament, entrants, origins, last_value, gate } = merger;
        entrants.extend(heads.iter().filter_map(|(turn, index)| Some((turn.precedence, usize::from(index?)))));
        entrants.sort_unstable();
        let wanted = (batch.events.len() - batch.tally.events).min(batch.fragments).min(MOST_PLAYED);
        let lowest = heads.iter().next().map_or(i64::MIN, |(turn, _)| turn.value);
        let is_worth_it = entrants.len() > 1 && wanted >= entrants.len() && !batch.copies.is_caching();
        if !is_worth_it || Some(lowest) < *last_value || !tournament.begin(entrants.len(), wanted, lowest) {
            return true;
        }
        let frontier = gate.as_ref().and_then(|gate| gate.frontier);
        for (place, &(precedence, index)) in entrants.iter().enumerate() {
            let Attached { slot, session, .. } = &attached[index];
            let ceiling = frontier.map_or(Some(i64::MAX), |frontier| frontier.ceiling_for(precedence));
            if let (Some(selector), Some(ceiling)) = (&lanes[*slot].selector, ceiling) {
                session.look_ahead(selector, tournament.enter(place, ceiling));
            }
        }
        let (count, first, mut is_intact) = (tournament.play(wanted), origins.len(), true);
        origins.resize(first + count, (0, 0));
        for (place, &(_, index)) in entrants.iter().enumerate() {
            let (lane, ranks) = (&mut attached[index], tournament.ranks(place));
            let Some(selector) = &mut lanes[lane.slot].selector else { continue };
            is_intact &= lane.session.read_into(batch, selector, ranks);
            *last_value = (*last_value).max(Some(selector.delivered_value));
            let origin = lane.origin();
            ranks.iter().for_each(|&rank| origins[first + usize::from(rank)] = origin);
        }
        (batch.tally.events, batch.fragments) = (batch.tally.events + count, batch.fragments - count);
        is_intact
    }

    fn take_turns(&mut self, batch: &mut Batch) {
        let Self { attached, lanes, merger: Some(merger), waker, .. } = self else { return };
        let first = batch.tally.events - merger.origins.len();
        while batch.wants_more()
            && let Some(((turn, index), ceiling)) = merger.heads.take()
        {
            let Some(lane) = index.map(|index| &mut attached[usize::from(index)]) else {
                if merger.gate.as_ref().is_some_and(|gate| gate.reach()) {
                    waker.iter().for_each(Waker::wake);
                }
                return;
            };
            let Some(selector) = &mut lanes[lane.slot].selector else { return };
            // Only a producer's next life, or a publication that has turned up late, can begin behind the others.
            if let Some(from) = merger.last_value.filter(|&last| turn.value < last) {
                selector.flaw = Some(ValueFlaw::Falls { position: lane.session.boundary, from, to: turn.value });
                lane.session.reading = Reading::Stuck;
                return;
            }
            let next = lane.session.read_selected(batch, selector, Some(ceiling));
            merger.last_value = merger.last_value.max(Some(selector.delivered_value));
            merger.note_origin(lane, batch.tally.events - first);
            let Some(value) = next else { return };
            merger.heads.add((Turn { value, ..turn }, index));
        }
    }
}

impl Attached {
    #[inline(always)]
    fn origin(&self) -> (u8, u16) {
        (self.slot as u8, self.session.image().max_payload() as u16)
    }

    /// All lanes wait while one has no replay, so the conductor is woken once this one's has been read to its end.
    fn ask_for_more(&mut self, waker: &Option<Waker>) {
        let reached = self.session.reached();
        if reached > self.reported_limit && self.session.image().end_of_stream().is_some_and(|end| reached >= end) {
            self.reported_limit = reached;
            waker.iter().for_each(Waker::wake);
        }
    }
}
