//! What has stood in one sink's way, and when. Each refusal and each loss must have its cause here.

use crate::framework::{FaultKind, Millis};
use crate::site::{Site, SiteFault};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// Two silences are one to a sink, if there is too little time between them for a request and its answer.
const SHORTEST_RESPITE: Millis = 250;

/// A number is the index of an Archive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trouble {
    DriverDown,
    DriverPaused,
    /// The driver lacks counters or space.
    Shortage,
    ClockStepped,
    HostPaused,
    ArchiveDown(usize),
    ArchivePaused(usize),
    /// A session of this sink is cut off, or has lost an answer.
    CutOff(usize),
    LateAnswers(usize),
    NoReplays(usize),
    RecordingStopped(usize),
    /// An operator has removed some of a recording.
    Removal(usize),
    /// Another life of the same producer is running.
    Rival,
    /// The driver still has an earlier publication with the session id that the channel pins.
    SessionIdTaken,
    /// The publication is about to reach its maximum position.
    Full,
    /// The host closes the sink, and waits no longer.
    Closing,
    NoLeader,
    LeaderPaused,
    /// The subscription of a process that was killed keeps the leader from writing.
    EgressFull,
    /// The leader has turned a request for a session down, or has forgotten it.
    TurnedAway,
    /// The host has no session that the present leader has heard from.
    Unserved,
}

struct Spell {
    trouble: Trouble,
    start: Millis,
    end: Millis,
}

#[derive(Default)]
pub struct Troubles {
    /// In the order of their starts.
    spells: Vec<Spell>,
    last_step: Millis,
    now: Millis,
    /// How many of the world's faults have been taken in.
    faults_seen: usize,
    /// By the Archive's index, and the time at which each began.
    spoilt_sessions: BTreeSet<(usize, Millis)>,
}

impl Troubles {
    /// Comes once in each step, after its faults. `client` is the sink's name to the Archives.
    pub fn watch(&mut self, site: &Site, client: &str) {
        self.last_step = std::mem::replace(&mut self.now, site.world.now());
        let driver = site.drivers[0].running.as_ref();
        self.note_if(driver.is_none(), Trouble::DriverDown);
        self.note_if(driver.is_some_and(|it| it.is_paused()), Trouble::DriverPaused);
        self.note_if(driver.and_then(|it| it.shortage).is_some_and(|(_, until)| self.now < until), Trouble::Shortage);
        (0..site.archives.len()).for_each(|index| self.watch_archive(site, index, client));
        let faults = site.world.inflicted();
        for fault in &faults[std::mem::replace(&mut self.faults_seen, faults.len())..] {
            let is = |kind: SiteFault| fault.kind == kind.name();
            let Some(index) = fault.victim.split(':').next().and_then(|name| site.archive_index(name)) else {
                self.note_if(is(SiteFault::StepClock), Trouble::ClockStepped);
                continue;
            };
            self.note_if(is(SiteFault::StopRecording), Trouble::RecordingStopped(index));
            let removals = [SiteFault::Purge, SiteFault::Truncate, SiteFault::PurgeSegments];
            self.note_if(removals.into_iter().any(is), Trouble::Removal(index));
        }
    }

    fn watch_archive(&mut self, site: &Site, index: usize, client: &str) {
        let Some(run) = &site.archives[index].running else { return self.note(Trouble::ArchiveDown(index)) };
        self.note_if(self.now < run.paused_until, Trouble::ArchivePaused(index));
        self.note_if(self.now < run.no_replays_until, Trouble::NoReplays(index));
        for session in run.sessions.values().filter(|session| session.client == client) {
            self.spoilt_sessions.extend(session.loses_answer.then_some((index, session.start)));
            let is_spoilt = self.spoilt_sessions.contains(&(index, session.start));
            self.note_if(is_spoilt || self.now < session.cut_off_until, Trouble::CutOff(index));
            self.note_if(self.now < session.lateness.0 + session.lateness.1, Trouble::LateAnswers(index));
        }
    }

    /// It is in force in this step.
    pub fn note(&mut self, trouble: Trouble) {
        match self.spells.iter_mut().rfind(|spell| spell.trouble == trouble) {
            Some(spell) if spell.end >= self.last_step => spell.end = self.now,
            _ => self.spells.push(Spell { trouble, start: self.now, end: self.now }),
        }
    }

    pub fn note_if(&mut self, is_in_force: bool, trouble: Trouble) {
        if is_in_force {
            self.note(trouble);
        }
    }

    pub fn any_within(&self, times: RangeInclusive<Millis>, counts: impl Fn(Trouble) -> bool) -> bool {
        let overlaps = |spell: &Spell| spell.end >= *times.start() && spell.start <= *times.end();
        self.spells.iter().rev().any(|spell| overlaps(spell) && counts(spell.trouble))
    }

    pub fn any_since(&self, since: Millis, counts: impl Fn(Trouble) -> bool) -> bool {
        self.any_within(since..=self.now, counts)
    }

    /// The longest time for which one or another was in force, of those times that lasted until `since` or later.
    pub fn longest_since(&self, since: Millis, counts: impl Fn(Trouble) -> bool) -> Millis {
        let (mut start, mut end, mut longest) = (0, Millis::MIN, 0);
        for spell in self.spells.iter().filter(|spell| counts(spell.trouble)) {
            if spell.start > end.saturating_add(SHORTEST_RESPITE) {
                start = spell.start;
            }
            end = end.max(spell.end);
            longest = if end >= since { longest.max(end - start) } else { 0 };
        }
        longest
    }

    /// Whether it is in force, and has been for at least `length`.
    pub fn has_lasted(&self, trouble: Trouble, length: Millis) -> bool {
        let last = self.spells.iter().rfind(|spell| spell.trouble == trouble);
        last.is_some_and(|spell| spell.end == self.now && spell.start <= self.now - length)
    }
}
