//! The judge of all the lives of one producer together: its output, its resume values, and who is fenced.

use super::judge::{SinkJudge, value_of};
use crate::framework::{Millis, fail, require};
use crate::site::truth::{Frame, Removal, Truth};
use aconn_base::error::Status;
use std::collections::BTreeMap;

/// An index in `Lives::lives`.
pub type LifeId = usize;

#[derive(Default)]
struct Life {
    started_at: Millis,
    created_at: Option<Millis>,
    /// When its process was last there, and when a call last showed that it had not finished.
    seen_at: Millis,
    unfinished_at: Millis,
    resume_value: Option<i64>,
    /// The numbers of its messages, and how many of those have been recorded.
    published: Vec<u64>,
    recorded: usize,
    failure: Option<Status>,
}

impl Life {
    /// Of two whose creates overlap, either may be the newer.
    fn is_older_than(&self, other: &Self) -> bool {
        self.created_at.unwrap_or(self.seen_at) < other.started_at
    }
}

/// A message that the Archive has recorded whole.
struct Output {
    number: u64,
    life: LifeId,
    /// Indexes in `Truth::publications` and in `Publication::messages`.
    place: (usize, usize),
    recorded_at: Millis,
}

#[derive(Default)]
pub struct Lives {
    lives: Vec<Life>,
    /// By the index of each publication: whose it is, and how many of its messages are in `output`.
    publications: BTreeMap<usize, (LifeId, usize)>,
    output: Vec<Output>,
}

impl Lives {
    pub fn output(&self) -> impl Iterator<Item = u64> {
        self.output.iter().map(|output| output.number)
    }

    pub fn start(&mut self, now: Millis) -> LifeId {
        self.lives.push(Life { started_at: now, seen_at: now, ..Life::default() });
        self.lives.len() - 1
    }

    pub fn note_running(&mut self, id: LifeId, now: Millis) {
        self.lives[id].seen_at = now;
    }

    /// Whether no other life has run since this one started.
    pub fn is_alone(&self, id: LifeId) -> bool {
        self.others(id).all(|other| other.seen_at < self.lives[id].started_at)
    }

    fn others(&self, id: LifeId) -> impl Iterator<Item = &Life> {
        self.lives.iter().enumerate().filter(move |&(other, _)| other != id).map(|(_, life)| life)
    }

    /// Takes in what the Archive has recorded in this step.
    pub fn watch(&mut self, truth: &Truth, now: Millis) {
        let mut recorded = Vec::new();
        for (&index, (life, count)) in &mut self.publications {
            let publication = &truth.publications[index];
            let is_recorded = |frames: &[Frame]| frames.iter().all(|frame| !frame.stays.is_empty());
            while *count < publication.messages.len() && is_recorded(publication.frames_of(*count)) {
                let message = &publication.messages[*count];
                require!(
                    message.value == value_of(message.number),
                    "bad-offer",
                    "{} has another value",
                    message.number
                );
                recorded.push(Output { number: message.number, life: *life, place: (index, *count), recorded_at: now });
                *count += 1;
            }
        }
        recorded.into_iter().for_each(|output| self.add(output));
    }

    fn add(&mut self, output: Output) {
        let (life, number, last) = (&self.lives[output.life], output.number, self.output.last());
        let last_value = last.map(|last| value_of(last.number));
        require!(Some(value_of(number)) > last_value, "repeat", "{number} is recorded after the value {last_value:?}");
        let follows_its_own = match life.recorded {
            0 => last_value == life.resume_value,
            _ => last.is_some_and(|last| last.life == output.life),
        };
        let is_next = follows_its_own && life.published[life.recorded] == number;
        require!(is_next, "silent-loss", "{number} is recorded after the value {last_value:?}, and is not the next");
        let is_fenced = self.others(output.life).any(|other| other.created_at.is_some() && life.is_older_than(other));
        require!(!is_fenced, "unfenced", "{number} is recorded for a life that a newer one has replaced");
        self.lives[output.life].recorded += 1;
        self.output.push(output);
    }

    /// The output that can have been the last at some time in this life, leaving out what older lives went on to add.
    fn last_outputs(&self, life: &Life) -> (Option<&Output>, &[Output]) {
        let is_before = |it: &Output| it.recorded_at <= life.started_at || self.lives[it.life].is_older_than(life);
        let last_before = self.output.iter().rposition(is_before);
        (last_before.map(|index| &self.output[index]), &self.output[last_before.map_or(0, |index| index + 1)..])
    }

    pub fn created(&mut self, id: LifeId, resume_value: Option<i64>, now: Millis) {
        let (last, by_rivals) = self.last_outputs(&self.lives[id]);
        let right = last.map(|output| value_of(output.number));
        // A rival that has fenced this life may have gone on before its host came to look.
        let is_right = resume_value == right || by_rivals.iter().any(|it| resume_value == Some(value_of(it.number)));
        require!(is_right, "bad-resume", "the resume value is {resume_value:?}, and the last recorded is {right:?}");
        let life = &mut self.lives[id];
        (life.created_at, life.unfinished_at, life.resume_value) = (Some(now), life.started_at, resume_value);
    }

    /// Takes in what a life's calls have published and shown. `has_worked` says that one of them did not find it finished.
    pub fn take_calls(&mut self, id: LifeId, judge: &SinkJudge, has_worked: bool, truth: &Truth, now: Millis) {
        for entry in &judge.entries()[self.lives[id].published.len()..] {
            self.publications.entry(entry.place.publication).or_insert((id, 0));
            self.lives[id].published.push(entry.number);
        }
        match judge.failure() {
            Some(status) if self.lives[id].failure.is_none() => self.failed(id, status, judge.may_not_know(), truth),
            None if has_worked => self.lives[id].unfinished_at = now,
            _ => {}
        }
    }

    /// A create or a sink has ended with `status`. `may_not_know` says that it cannot ask what became of a message.
    pub fn failed(&mut self, id: LifeId, status: Status, may_not_know: bool, truth: &Truth) {
        let life = &self.lives[id];
        let has_cause = match status {
            // So the newest life of all is never fenced.
            Status::Fenced => self.others(id).any(|it| !it.is_older_than(life) && it.failure != Some(Status::Fenced)),
            Status::SequenceLost if may_not_know => true,
            Status::SequenceLost => {
                let is_newer =
                    |it: &Life| life.is_older_than(it) && it.created_at.is_some_and(|at| at < life.unfinished_at);
                if self.others(id).any(is_newer) {
                    fail!("unfenced", "a life that a newer one has replaced gets SEQUENCE_LOST, and not FENCED");
                }
                life.recorded < life.published.len() || self.has_lost_last_message(life, truth)
            }
            _ => true,
        };
        require!(has_cause, "false-failure", "life {id} ends with {status:?}, which has no cause");
        self.lives[id].failure = Some(status);
    }

    /// Whether the last message was removed while it was the last, and before any life had begun after it.
    fn has_lost_last_message(&self, life: &Life, truth: &Truth) -> bool {
        let first = self.output.iter().rposition(|it| it.recorded_at <= life.started_at).unwrap_or(0);
        (first..self.output.len()).any(|index| {
            let Output { number, place: (publication, message), .. } = self.output[index];
            let removed = truth.publications[publication].frames_of(message)[0].stays[0].removed;
            let next_at = self.output.get(index + 1).map_or(Millis::MAX, |next| next.recorded_at);
            let carries_it = |it: &Life| it.resume_value == Some(value_of(number)) && it.is_older_than(life);
            matches!(removed, Some((at, Removal::Segments)) if at < next_at) && !self.lives.iter().any(carries_it)
        })
    }
}
