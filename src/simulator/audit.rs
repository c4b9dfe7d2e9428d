//! Judges what one consumer is given: each recorded message once and in order, or its loss reported.

use super::history::{self, Fate, History, Recorded};
use super::world::Millis;
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub struct Audit {
    /// For a LIVE source: the next message of each session, unless a gap has been reported since.
    sessions: Option<BTreeMap<i32, u64>>,
    /// The number after the last that was delivered.
    pub next: u64,
    /// The bytes reported lost since then.
    reported: u64,
    pub alarms: u32,
    /// Messages that were passed with no report. None of them may ever have been recorded.
    passed: Vec<u64>,
    /// Messages whose loss no source could have noticed. `docs/guarantees.md` lists the cases.
    excused: BTreeSet<u64>,
    /// This run of the source has been told of all that happened in the Archive before this time.
    knows_to: Millis,
    start: Millis,
    checkpoint: Option<(i64, i64)>,
    /// The last of this run's messages, while it is reading again what the host has seen.
    rewound: Option<Option<u64>>,
    /// Checkpoints that name a message which its recording no longer holds, or never did.
    void_checkpoints: Vec<(i64, i64)>,
    is_created: bool,
}

impl Audit {
    pub fn new(is_live: bool) -> Self {
        Self { sessions: is_live.then(BTreeMap::new), ..Self::default() }
    }

    /// Whether there is a place from which a source must go on.
    pub fn has_begun(&self) -> bool {
        self.checkpoint.is_some() || self.is_created
    }

    pub fn begin_run(&mut self, now: Millis, history: &History, checkpoint: Option<(i64, i64)>, is_rewound: bool) {
        (self.start, self.knows_to, self.is_created) = (now, Millis::MIN, false);
        (self.checkpoint, self.rewound) = (checkpoint, is_rewound.then_some(None));
        self.sessions.iter_mut().for_each(BTreeMap::clear);
        self.excuse_unseen(history);
    }

    pub fn created(&mut self, history: &History) {
        self.excuse_unseen(history);
        if self.checkpoint.is_none() {
            self.excuse(history, |message| message.fate != Fate::Held);
        }
        (self.knows_to, self.is_created) = (self.start, true);
    }

    pub fn learn(&mut self, knows_to: Millis) {
        self.knows_to = self.knows_to.max(knows_to);
    }

    fn excuse(&mut self, history: &History, is_excused: impl Fn(&Recorded) -> bool) {
        let unread = history.recorded.range(self.next..);
        self.excused.extend(unread.filter(|(_, message)| is_excused(message)).map(|(number, _)| number));
    }

    /// Called after each removal.
    pub fn excuse_unseen(&mut self, history: &History) {
        let knows_to = self.knows_to;
        self.excuse(history, |message| matches!(message.fate, Fate::Erased(_)) && message.time >= knows_to);
        // A plain checkpoint is only a position, and fits whatever is recorded there later.
        let last = self.next.checked_sub(1).and_then(|last| history.recorded.get(&last));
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

    pub fn loss_reported(&mut self, bytes: u64, session_id: i32) {
        self.reported = self.reported.saturating_add(bytes);
        match &mut self.sessions {
            Some(sessions) => _ = sessions.remove(&session_id),
            None => self.alarms += 1,
        }
    }

    fn is_owed(&self, history: &History, number: u64) -> bool {
        let is_hidden = |it: &Recorded| {
            self.void_checkpoints.iter().any(|&(id, position)| id == it.recording_id && it.start < position)
        };
        !self.excused.contains(&number) && history.recorded.get(&number).is_some_and(|message| !is_hidden(message))
    }

    fn check_reported(&self, name: &str, history: &History, numbers: impl Iterator<Item = u64>) {
        let owed = Vec::from_iter(numbers.filter(|&number| self.is_owed(history, number)));
        let (bytes, reported) = (owed.iter().map(|&number| history::length(number) as u64).sum::<u64>(), self.reported);
        assert!(
            bytes <= reported,
            "{name} lost {bytes} bytes and reported {reported}: messages {} to {}, of which the first is {:?}",
            owed[0],
            owed[owed.len() - 1],
            history.recorded[&owed[0]]
        );
    }

    /// False if the host has had it before it rewound.
    pub fn message(&mut self, name: &str, history: &History, number: u64, session_id: i32) -> bool {
        if let Some(sessions) = &mut self.sessions {
            let expected = sessions.insert(session_id, number + 1);
            assert!(
                expected.is_none_or(|expected| number == expected),
                "{name} got {number} in the place of {expected:?}"
            );
            self.next = self.next.max(number + 1);
            return true;
        }
        if let Some(last) = self.rewound.as_mut().filter(|_| number < self.next) {
            assert!(last.replace(number) < Some(number), "{name} got {number} twice, or out of order");
            return false;
        }
        assert!(number >= self.next, "{name} got {number} after {}", self.next - 1);
        self.check_reported(name, history, self.next..number);
        if self.reported == 0 {
            self.passed.extend(self.next..number);
        }
        (self.next, self.reported, self.rewound) = (number + 1, 0, None);
        true
    }

    pub fn replay_ended(&self, name: &str, history: &History) {
        let due = history.recorded.range(self.next..).filter(|(_, message)| message.time < self.start);
        self.check_reported(name, history, due.map(|(&number, _)| number));
    }

    pub fn finish(&mut self, name: &str, history: &History) {
        self.reported = 0;
        self.check_reported(name, history, self.passed.iter().copied());
        assert!(self.alarms == 0 || !history.is_spotless(), "{name} reported a loss, and there was none");
    }
}
