//! Judges what one consumer is given: each recorded message once and in order, or its loss reported.

use super::history::{self, Fate, History, Recorded};
use crate::framework::Millis;
use std::collections::{BTreeMap, BTreeSet};

/// Within what a source keeps the order of messages.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Scope {
    #[default]
    Stream,
    Recording,
    /// A LIVE source, which is owed nothing from before it joined.
    Session,
}

/// Messages that must come in order.
#[derive(Default)]
struct Sequence {
    /// The number after the last that was delivered.
    next: u64,
    /// The bytes reported lost since then.
    reported: u64,
    /// The host is reading again what it has seen.
    is_rewound: bool,
}

#[derive(Default)]
pub struct Audit {
    pub name: String,
    scope: Scope,
    sequences: BTreeMap<i64, Sequence>,
    /// A loss has been reported that names no session, so it may be of any recording below this id.
    any_lost_below: i64,
    /// When the latest recording that a message has come from began.
    latest_start: Millis,
    alarms: u32,
    /// Messages that were passed with no report. None of them may ever have been recorded.
    passed: Vec<(i64, std::ops::Range<u64>)>,
    /// Messages whose loss no source could have noticed. `docs/guarantees.md` lists the cases.
    excused: BTreeSet<u64>,
    /// This run of the source has been told of all that happened in the Archive before this time.
    knows_to: Millis,
    start: Millis,
    /// The `(recording_id, position)` that this run began at.
    checkpoint: Option<(i64, i64)>,
    /// Those of them that name a message which the recording no longer holds, or never did.
    void_checkpoints: Vec<(i64, i64)>,
    /// With several Archives, the session and position of each GAP. One for a message that was cut short reports
    /// that message, though the rest of it is recorded later and makes it longer than the GAP said.
    pub gap_starts: BTreeSet<(i32, i64)>,
}

impl Audit {
    pub fn new(scope: Scope) -> Self {
        Self { scope, ..Self::default() }
    }

    /// The sequence that a session's messages are of.
    fn key(&self, history: &History, session_id: i32) -> Option<i64> {
        match self.scope {
            Scope::Stream => Some(0),
            Scope::Recording => history.recording_ids.get(&session_id).copied(),
            Scope::Session => Some(session_id.into()),
        }
    }

    fn key_of(&self, message: &Recorded) -> i64 {
        if self.scope == Scope::Stream { 0 } else { message.recording_id }
    }

    fn next_of(&self, key: i64) -> u64 {
        self.sequences.get(&key).map_or(0, |sequence| sequence.next)
    }

    /// The number after the highest that was delivered.
    pub fn next(&self) -> u64 {
        self.sequences.values().map(|sequence| sequence.next).max().unwrap_or(0)
    }

    pub fn has_had(&self, history: &History, number: u64) -> bool {
        self.scope == Scope::Session
            || history.recorded.get(&number).is_some_and(|it| number < self.next_of(self.key_of(it)))
    }

    pub fn begin_run(&mut self, now: Millis, history: &History, checkpoint: Option<(i64, i64)>) {
        (self.start, self.knows_to, self.checkpoint) = (now, Millis::MIN, checkpoint);
        if self.scope == Scope::Session {
            self.sequences.clear();
        }
        self.excuse_unseen(history);
    }

    pub fn rewind(&mut self) {
        self.sequences.values_mut().for_each(|sequence| sequence.is_rewound = true);
        self.latest_start = 0;
    }

    pub fn created(&mut self, history: &History, has_checkpoint: bool) {
        self.excuse_unseen(history);
        if !has_checkpoint {
            self.excuse(history, |message| message.fate != Fate::Held);
        }
        self.knows_to = self.start;
    }

    pub fn learn(&mut self, knows_to: Millis) {
        self.knows_to = self.knows_to.max(knows_to);
    }

    fn excuse(&mut self, history: &History, is_excused: impl Fn(&Recorded) -> bool) {
        let messages = history.recorded.iter().take_while(|_| history.has_removals);
        self.excused.extend(messages.filter(|(_, message)| is_excused(message)).map(|(number, _)| number));
    }

    /// Called after each removal.
    pub fn excuse_unseen(&mut self, history: &History) {
        let knows_to = self.knows_to;
        self.excuse(history, |message| matches!(message.fate, Fate::Erased(_)) && message.time >= knows_to);
        // A plain checkpoint is only a position, and fits whatever is recorded there later.
        let last = self.next().checked_sub(1).and_then(|last| history.recorded.get(&last));
        if last.is_none_or(|last| matches!(last.fate, Fate::Erased(_))) {
            self.void_checkpoints.extend(self.checkpoint);
        }
    }

    /// Called as a recording is extended, which hides a truncation that has not been seen yet.
    pub fn excuse_overwritten(&mut self, history: &History, recording_id: i64) {
        let knows_to = self.knows_to;
        self.excuse(history, |message| {
            message.recording_id == recording_id && matches!(message.fate, Fate::Erased(time) if time >= knows_to)
        });
    }

    pub fn loss_reported(&mut self, history: &History, bytes: u64, session_id: i32) {
        // One of several Archives can begin to record what a publisher has left, after its loss has been reported.
        let is_true_for_now = history.pieces.is_some() && !history.is_spotless();
        self.alarms += u32::from(self.scope != Scope::Session && !is_true_for_now);
        // Nobody knows where a rewritten recording was cut, so its GAP comes before what is left of it.
        if let (u64::MAX, Some(&id)) = (bytes, history.recording_ids.get(&session_id)) {
            self.excuse(history, |message| message.recording_id == id && matches!(message.fate, Fate::Erased(_)));
        }
        match self.key(history, session_id) {
            Some(key) if self.scope == Scope::Session => _ = self.sequences.remove(&key),
            Some(key) => {
                let sequence = self.sequences.entry(key).or_default();
                sequence.reported = sequence.reported.saturating_add(bytes);
            }
            None => self.any_lost_below = history.starts.len() as i64,
        }
    }

    /// The messages of one sequence, among `numbers`, that are owed and that no report covers.
    fn unreported<'a>(
        &self,
        key: i64,
        messages: impl Iterator<Item = (&'a u64, &'a Recorded)>,
        reported: u64,
    ) -> Vec<u64> {
        let is_hidden = |it: &Recorded| {
            self.void_checkpoints.iter().any(|&(id, position)| id == it.recording_id && it.start < position)
        };
        let is_owed = |&(number, it): &(&u64, &Recorded)| {
            let is_reported = self.gap_starts.contains(&(it.session_id, it.start));
            self.key_of(it) == key && !self.excused.contains(number) && !is_hidden(it) && !is_reported
        };
        let owed = Vec::from_iter(messages.filter(is_owed).map(|(&number, _)| number));
        let bytes: u64 = owed.iter().map(|&number| history::length(number) as u64).sum();
        if bytes > reported && key >= self.any_lost_below { owed } else { Vec::new() }
    }

    fn assert_none(&self, history: &History, lost: &[u64]) {
        if let (Some(first), Some(last)) = (lost.first(), lost.last()) {
            panic!(
                "{} has lost messages {first} to {last} in silence. The first is {:?}",
                self.name, history.recorded[first]
            );
        }
    }

    /// False if the host has had it before it rewound.
    pub fn message(&mut self, history: &History, number: u64, session_id: i32) -> bool {
        let (name, key) = (&self.name, self.key(history, session_id).expect("only what is being recorded is read"));
        let is_first = !self.sequences.contains_key(&key);
        let &mut Sequence { next, reported, is_rewound } = self.sequences.entry(key).or_default();
        if number < next && is_rewound {
            return false;
        }
        assert!(number >= next, "{name} got {number} after {}", next - 1);
        if self.scope == Scope::Session {
            let skipped = history.recorded.range(next..number).find(|(_, it)| it.session_id == session_id && !is_first);
            assert!(skipped.is_none(), "{name} got {number}, and not {skipped:?}");
        } else if number > next {
            self.assert_none(history, &self.unreported(key, history.recorded.range(next..number), reported));
            self.passed.extend((reported == 0).then_some((key, next..number)));
        }
        if self.scope == Scope::Recording {
            let is_late = history.stops.get(&key).is_some_and(|&stop| stop < self.latest_start);
            assert!(!is_late, "{name} got {number} of recording {key} after one that began when that had stopped");
            self.latest_start = self.latest_start.max(history.starts[&key]);
        }
        self.sequences.insert(key, Sequence { next: number + 1, ..Sequence::default() });
        true
    }

    /// What was recorded before `time`, lies beyond all that was delivered, and has not been reported.
    fn outstanding(&self, history: &History, time: Millis) -> Vec<u64> {
        let keys = if self.scope == Scope::Recording {
            history.starts.len() as i64
        } else {
            (self.scope == Scope::Stream).into()
        };
        let of_key = |key| {
            let due = history.recorded.range(self.next_of(key)..).filter(|(_, message)| message.time < time);
            self.unreported(key, due, self.sequences.get(&key).map_or(0, |sequence| sequence.reported))
        };
        (0..keys).map(of_key).find(|lost| !lost.is_empty()).unwrap_or_default()
    }

    pub fn is_owed_more(&self, history: &History) -> bool {
        !self.outstanding(history, Millis::MAX).is_empty()
    }

    pub fn replay_ended(&self, history: &History) {
        self.assert_none(history, &self.outstanding(history, self.start));
    }

    pub fn finish(&self, history: &History) {
        self.assert_none(history, &self.outstanding(history, Millis::MAX));
        for (key, numbers) in &self.passed {
            self.assert_none(history, &self.unreported(*key, history.recorded.range(numbers.clone()), 0));
        }
        assert!(self.alarms == 0 || !history.is_spotless(), "{} reported a loss, and there was none", self.name);
    }
}
