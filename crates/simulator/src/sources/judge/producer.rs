//! A producer's lives are one sequence of values. Each value comes once, from whichever life, and here none is skipped.

use super::evidence::{Evidence, MessageId};
use super::recorded::{Account, Fate, Sequence};
use crate::framework::{Millis, require};
use aconn_base::ids::SessionId;
use std::collections::BTreeSet;

impl Evidence<'_> {
    /// Whether it is gone, and a later life that the source can read went on from below its value.
    pub fn is_sent_again(&self, id: MessageId) -> bool {
        let Some(sequence) = self.sequence_of(id.publication).filter(|_| !self.is_whole(id)) else { return false };
        (id.publication + 1..self.truth.publications.len()).any(|later| {
            self.sequence_of(later) == Some(sequence)
                && self.publication(later).resumes_after < Some(self.message(id).value)
                && self.stretches(later).next().is_some()
        })
    }
}

impl Sequence {
    /// The highest value that the source takes for delivered as it reads `life`.
    fn last_before(&self, life: usize) -> Option<i64> {
        self.delivered.max(self.passed.filter(|&(own, _)| life > own).map(|(_, value)| value))
    }
}

impl Account {
    fn sequence(&self, evidence: &Evidence, publication: usize) -> Option<&Sequence> {
        self.sequences.get(&evidence.sequence_of(publication)?)
    }

    pub fn has_had_value(&self, evidence: &Evidence, id: MessageId) -> bool {
        self.sequence(evidence, id.publication).is_some_and(|it| Some(evidence.message(id).value) <= it.recorded)
    }

    /// Whether its value came live from another life, perhaps before the source could see it recorded, or is in a life
    /// that a recording and position have passed.
    pub fn may_have_value_again(&self, evidence: &Evidence, id: MessageId) -> bool {
        self.sequence(evidence, id.publication)
            .is_some_and(|it| Some(evidence.message(id).value) <= it.last_before(id.publication))
    }

    /// A recording and position in `own` say that another producer's lives before it have been read. The source can know
    /// their values only as far as the Archive still has them.
    pub fn pass_lives_before(&mut self, evidence: &Evidence, own: usize) {
        // Two that are opened at once can be recorded in either order.
        let is_before = |&life: &usize| {
            life < own || evidence.began_at(life).is_some_and(|time| Some(time) <= evidence.began_at(own))
        };
        let before = (0..evidence.truth.publications.len()).filter(is_before);
        let firsts = BTreeSet::from_iter(before.clone().filter_map(|life| evidence.sequence_of(life)));
        for first in firsts.into_iter().filter(|&first| Some(first) != evidence.sequence_of(own)) {
            let lives = before.clone().filter(|&life| evidence.sequence_of(life) == Some(first));
            let last = lives.clone().fold(own, usize::max);
            let recorded = lives.flat_map(|life| evidence.messages_of(life)).filter(|&id| evidence.was_recorded(id));
            let value = |id| evidence.message(id).value;
            let highest = recorded.clone().map(value).max();
            let highest_held = recorded.filter(|&id| evidence.is_whole(id)).map(value).max();
            let sequence = self.sequences.entry(first).or_default();
            sequence.passed = highest.map(|value| (last, value));
            if highest_held < highest.max(sequence.delivered) {
                (sequence.recorded, sequence.has_gap) = (sequence.recorded.min(highest_held), true);
            }
        }
    }

    /// Whether the host is reading a later life that is still open, and that has yet to send the same value.
    pub fn is_left_to_open_life(&self, evidence: &Evidence, id: MessageId) -> bool {
        let Some(sequence) = evidence.sequence_of(id.publication) else { return false };
        (id.publication + 1..evidence.truth.publications.len()).any(|later| {
            let life = evidence.publication(later);
            let is_read = evidence.stretches(later).next().is_some() && life.ended_at().is_none();
            let is_yet_to_send = life.messages.last().is_some_and(|last| last.value < evidence.message(id).value);
            evidence.sequence_of(later) == Some(sequence) && is_read && is_yet_to_send
        })
    }

    /// `LATEST` begins after a life. The rest of that is owed once it has the host's next value, and a later life has gone
    /// on from beyond that value.
    pub fn owe_values_between(&mut self, evidence: &Evidence, id: MessageId) {
        let value = evidence.message(id).value;
        let is_next = self.sequence(evidence, id.publication).is_some_and(|it| it.delivered == Some(value - 1));
        let goes_on_beyond = |later: usize| {
            evidence.sequence_of(later) == evidence.sequence_of(id.publication)
                && evidence.publication(later).resumes_after >= Some(value)
        };
        let is_passed = matches!(self.fate(evidence, id), Fate::Barred | Fate::PassedOver);
        let mut later = id.publication + 1..evidence.truth.publications.len();
        if evidence.options.is_latest && is_next && is_passed && later.any(goes_on_beyond) {
            evidence.messages_of(id.publication).skip(id.index).for_each(|id| self.set_fate(id, Fate::Owed));
        }
    }

    pub fn take_value(&mut self, evidence: &Evidence, id: MessageId, is_replayed: bool) {
        let Some(first_life) = evidence.sequence_of(id.publication) else { return };
        let (sequence, value) = (self.sequences.entry(first_life).or_default(), evidence.message(id).value);
        // Another program that extends a recording has values of its own.
        let is_next = sequence.has_gap
            || evidence.last_frame(id).branch > 0
            || sequence.delivered.is_none()
            || Some(value - 1) <= sequence.last_before(id.publication);
        require!(
            is_next,
            "silent-loss",
            "{} got the value {value} after {:?}",
            evidence.options.name,
            sequence.delivered
        );
        (sequence.delivered, sequence.has_gap) = (sequence.delivered.max(Some(value)), false);
        if is_replayed && sequence.live.is_empty() {
            sequence.recorded = Some(value);
        } else {
            sequence.live.push_back((id, evidence.now));
        }
        let is_seen = |&(id, time): &(MessageId, Millis)| evidence.has_seen_recorded(evidence.last_frame(id), time);
        while let Some((id, _)) = sequence.live.front().copied().filter(is_seen) {
            sequence.recorded = sequence.recorded.max(Some(evidence.message(id).value));
            sequence.live.pop_front();
        }
    }

    pub fn note_gap_in_values(&mut self, evidence: &Evidence, session_id: SessionId) {
        let is_meant = |&life: &usize| session_id == SessionId(0) || evidence.publication(life).has_session(session_id);
        for first_life in
            (0..evidence.truth.publications.len()).filter(is_meant).filter_map(|it| evidence.sequence_of(it))
        {
            self.sequences.entry(first_life).or_default().has_gap = true;
        }
    }

    /// The lives that have not been begun, and went on from a value beyond the last that the host has had or can be given.
    pub fn lives_after_missing_values(&self, evidence: &Evidence) -> Vec<usize> {
        let follows_hole = |&life: &usize| {
            let Some(last) = self.sequence(evidence, life).and_then(|sequence| sequence.last_before(life)) else {
                return false;
            };
            let earlier = (0..life).filter(|&it| evidence.sequence_of(it) == evidence.sequence_of(life));
            let mut next =
                earlier.flat_map(|it| evidence.messages_of(it)).filter(|&id| evidence.message(id).value == last + 1);
            evidence.publication(life).resumes_after > Some(last)
                && evidence.stretches(life).next().is_some()
                && self.progress(life).last_delivered.is_none()
                && next.all(|id| evidence.was_message_missing(id) || evidence.is_before_position(id.publication))
        };
        (0..evidence.truth.publications.len()).filter(follows_hole).collect()
    }

    /// True if the GAP stands for values that are missing before a life.
    pub fn report_values(&mut self, evidence: &Evidence, session_id: SessionId) -> bool {
        let is_named = |&life: &usize| evidence.publication(life).has_session(session_id);
        let Some(life) = self.lives_after_missing_values(evidence).into_iter().find(is_named) else { return false };
        require!(evidence.options.skips_missing, "gap-not-allowed", "{} has no skipMissing", evidence.options.name);
        for earlier in (0..life).filter(|&it| evidence.sequence_of(it) == evidence.sequence_of(life)) {
            self.undelivered(evidence, earlier).for_each(|id| self.report(evidence, id, Fate::Reported));
        }
        true
    }
}
