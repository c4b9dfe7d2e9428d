//! Which bytes have arrived where a sink promises, and which of those the sink cannot have failed to hear of.

use super::causes::AFTERMATH;
use super::evidence::{Evidence, Goal};
use super::rules::ARRIVED_UNHEARD;
use super::troubles::Trouble;
use crate::framework::Millis;
use crate::site::truth::{Frame, Stay};
use std::collections::BTreeSet;
use std::ops::Range;

/// By then an undisturbed sink has looked at its subscribers, or has asked its Archive and been answered.
pub const TIME_TO_HEAR: Millis = 400;
/// By then a sink with several Archives is again in touch with one that it had lost.
const TIME_TO_REJOIN: Millis = 2000;

/// Frames of one publication.
#[derive(Clone, Debug)]
pub struct Place {
    /// An index in `Truth::publications`.
    pub publication: usize,
    /// Indexes in `Publication::frames`.
    pub frames: Range<usize>,
}

fn length(frame: &Frame) -> u64 {
    (frame.end - frame.start) as u64
}

/// The stretches of recordings, and the logs, whose positions a sink has heard. Each position vouches for all before it,
/// so frames are asked about from the last to the first.
#[derive(Default)]
pub struct Heard {
    stretches: BTreeSet<usize>,
    logs: BTreeSet<usize>,
}

impl Evidence<'_> {
    pub fn frames(&self, place: &Place) -> &[Frame] {
        &self.scene.truth().publications[place.publication].frames[place.frames.clone()]
    }

    fn archive_of(&self, stay: &Stay) -> usize {
        self.scene.truth().stretches[stay.stretch].archive
    }

    fn are_enough<'a>(&self, stays: impl Iterator<Item = &'a Stay>) -> bool {
        let Goal::Recorded { needed, .. } = self.promise.goal else { return false };
        stays.fold(0u32, |archives, stay| archives | 1 << self.archive_of(stay)).count_ones() as usize >= needed
    }

    /// How many of these bytes have not been read by all subscribers, or recorded by enough Archives.
    pub fn missing_bytes(&self, place: &Place) -> u64 {
        let has_arrived = |frame: &&Frame| match self.promise.goal {
            Goal::Read => frame.end <= self.scene.logs[&place.publication].delivered,
            Goal::Recorded { .. } => self.are_enough(frame.stays.iter()),
        };
        self.frames(place).iter().filter(|frame| !has_arrived(frame)).map(length).sum()
    }

    /// How many of these bytes the sink may count as lost: those that are, and those under the rule "Arrived unheard".
    pub fn unheard_bytes(&self, place: &Place, heard: &mut Heard) -> u64 {
        let mut is_heard = |frame: &Frame| match self.promise.goal {
            Goal::Read => {
                let read_at = self.scene.logs[&place.publication].read_at(frame.end);
                heard.logs.extend(read_at.filter(|&time| self.could_look(time)).map(|_| place.publication));
                heard.logs.contains(&place.publication)
            }
            Goal::Recorded { .. } => {
                heard.stretches.extend(frame.stays.iter().filter(|stay| self.could_ask(stay)).map(|stay| stay.stretch));
                self.are_enough(frame.stays.iter().filter(|stay| heard.stretches.contains(&stay.stretch)))
            }
        };
        self.frames(place).iter().rev().filter(|frame| !is_heard(frame)).map(length).sum()
    }

    /// The counter of a subscriber that has left is given out again after a second, which a paused host can miss.
    fn could_look(&self, time: Millis) -> bool {
        let around = time - TIME_TO_HEAR..=time + TIME_TO_HEAR;
        !ARRIVED_UNHEARD.applies_if(self.troubles.any_within(around, |it| it == Trouble::HostPaused))
    }

    /// An Archive that is reached tells exactly where a recording has stopped, so a stop alone hides nothing. With several,
    /// the sink may then give up on the others too.
    fn could_ask(&self, stay: &Stay) -> bool {
        use Trouble::*;
        let has_several = matches!(self.promise.goal, Goal::Recorded { archives: 2.., .. });
        let hides = |trouble| has_several || !matches!(trouble, RecordingStopped(_) | Rival | NoReplays(_) | Full);
        let before = if has_several { TIME_TO_REJOIN } else { TIME_TO_HEAR };
        // Another sink can have a restarted Archive record a shared publication, while this one still waits for the old.
        let may_be_anothers = self.promise.is_shared
            && self
                .troubles
                .any_within(stay.since - AFTERMATH..=stay.since, |it| it == ArchiveDown(self.archive_of(stay)));
        let around = stay.since - before..=stay.since + TIME_TO_HEAR;
        !ARRIVED_UNHEARD.applies_if(may_be_anothers || self.troubles.any_within(around, hides))
    }

    /// An Archive that has long been recording this publication undisturbed, and lacks its last frame.
    pub fn archive_left_behind(&self, place: &Place) -> Option<usize> {
        let last = self.frames(place).last()?;
        let stretches = self.scene.truth().stretches.iter().enumerate().rev();
        let mut active = stretches.filter(|(_, it)| it.publication == place.publication && it.stopped_at.is_none());
        let (_, behind) = active.find(|(index, stretch)| {
            let is_known = stretch.began_at < last.written_at - TIME_TO_REJOIN;
            is_known && last.stays.iter().all(|stay| stay.stretch != *index)
        })?;
        let is_calm = !self.troubles.any_since(last.written_at - TIME_TO_REJOIN, |_| true);
        is_calm.then_some(behind.archive)
    }
}
