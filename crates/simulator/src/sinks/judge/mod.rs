//! The judge of one host's sinks, one after another. The host makes its calls through it, and it ends the run at the first
//! result that the truth does not bear out.

mod arrival;
mod books;
mod causes;
mod evidence;
mod offers;
pub mod rules;
mod troubles;

pub use books::Entry;
pub use evidence::{Goal, Promise};
pub use offers::value_of;
pub use troubles::Trouble;

use super::scene::Scene;
use crate::framework::{Actor, Millis, fail, require};
use aconn_base::deadline::Deadline;
use aconn_base::error::{Error, Status};
use aconn_base::ids::Position;
use aconn_core::sink::Sink;
use arrival::Place;
use books::Books;
use causes::AFTERMATH;
use evidence::Evidence;
use offers::{Offers, Taken};
use std::rc::Rc;
use std::time::Duration;
use troubles::Troubles;

/// `initialBufferCapacity`, which is also the longest message that the model's terms take.
pub const CAPACITY: usize = 8192;

/// What is known of one sink, from its create on.
struct Case {
    books: Books,
    offers: Offers,
    resume_value: Option<i64>,
    /// The last that it accepted, if it is a producer.
    last_value: Option<i64>,
    repeats: u64,
    /// Of the payloads that it has published.
    bytes: u64,
    /// The status that it has finished with.
    failure: Option<Status>,
}

pub struct SinkJudge {
    actor: Rc<Actor>,
    promise: Promise,
    /// Whether some messages are empty. Those carry no number, so nothing may read them.
    pub sends_empty: bool,
    pub troubles: Troubles,
    /// That of the latest sink. Its receipts answer after it has closed.
    case: Option<Case>,
    /// When a sink was last seen to work, and when the host last had a chance to see that it does not.
    worked_at: Millis,
    offered_at: Millis,
    /// Whose the offers and flushes are. It is 0 for the thread's.
    caller: u64,
}

impl SinkJudge {
    /// The actor's name is the sink's credentials with the Archives.
    pub fn new(actor: &Rc<Actor>, promise: Promise) -> Self {
        let troubles = Troubles::default();
        Self {
            actor: actor.clone(),
            promise,
            sends_empty: false,
            troubles,
            case: None,
            worked_at: 0,
            offered_at: 0,
            caller: 0,
        }
    }

    fn evidence<'a>(&'a self, scene: &'a Scene) -> Evidence<'a> {
        let felt_since = self.offered_at - AFTERMATH;
        Evidence {
            scene,
            promise: self.promise,
            troubles: &self.troubles,
            felt_since,
            since: felt_since.max(self.worked_at),
        }
    }

    /// For another handle of the same host, which has failed at some time after `worked_at`.
    pub fn explains_failure(&self, scene: &Scene, status: Status, worked_at: Millis) -> bool {
        let since = worked_at - AFTERMATH;
        Evidence { felt_since: since, since, ..self.evidence(scene) }.explains_failure(status)
    }

    /// Whether anything has stood in the sink's way since it last worked.
    pub fn is_troubled(&self, scene: &Scene) -> bool {
        self.evidence(scene).explains_delay()
    }

    fn with_case<R>(&mut self, scene: &Scene, judge: impl FnOnce(&mut Case, &Evidence) -> R) -> R {
        let mut case = self.case.take().expect("a sink has been created");
        let result = judge(&mut case, &self.evidence(scene));
        self.case = Some(case);
        result
    }

    fn case(&mut self) -> &mut Case {
        self.case.as_mut().expect("a sink has been created")
    }

    /// The messages that the latest sink has published.
    pub fn entries(&self) -> &[Entry] {
        self.case.as_ref().map_or(&[], |case| &case.books.entries)
    }

    pub fn worked_at(&self) -> Millis {
        self.worked_at
    }

    /// A message that was accepted at that time has got all the way.
    pub fn note_worked(&mut self, time: Millis) {
        self.worked_at = self.worked_at.max(time);
    }

    pub fn caller(&self) -> u64 {
        self.caller
    }

    /// Whether it has counted a message as lost, and will not reconnect to ask whether that is so.
    pub fn may_not_know(&self) -> bool {
        let has_loss = self.case.as_ref().is_some_and(|case| case.books.has_loss());
        rules::NO_SECOND_LOOK.applies_if(has_loss && !self.promise.reconnects)
    }

    /// Comes once in each step, after its faults.
    pub fn watch(&mut self, scene: &Scene, is_paused: bool) {
        self.troubles.watch(&scene.site, &self.actor.name);
        self.troubles.note_if(is_paused, Trouble::HostPaused);
    }

    /// The host begins to create a sink. Whatever became of the last is forgotten.
    pub fn creating(&mut self) {
        (self.case, self.offered_at, self.caller) = (None, self.actor.now(), 0);
    }

    pub fn created(&mut self, sink: &Sink) {
        let (books, offers, resume_value) = (Books::open(sink), Offers::new(self.sends_empty), sink.resume_value());
        self.actor.tell(format_args!("is created{}", resume_value.map_or(String::new(), |it| format!(", after {it}"))));
        self.case = Some(Case { books, offers, resume_value, last_value: None, repeats: 0, bytes: 0, failure: None });
    }

    pub fn refused(&self, scene: &Scene, error: &Error) {
        self.actor.tell(format_args!("is refused: {error}"));
        let has_cause =
            self.is_for_producers_judge(error.status) || self.evidence(scene).explains_failure(error.status);
        require!(has_cause, "false-failure", "{}: create fails with no cause: {error}", self.actor.name);
    }

    fn is_for_producers_judge(&self, status: Status) -> bool {
        self.promise.is_producer && matches!(status, Status::Fenced | Status::SequenceLost)
    }

    /// Comes after each turn of the conductor.
    pub fn look(&mut self, scene: &Scene) {
        if self.case.is_some() {
            self.with_case(scene, |case, evidence| case.books.count_losses(evidence));
        }
    }

    pub fn set_caller(&mut self, sink: &mut Sink, caller: u64) {
        self.case().offers.abort_claim(sink);
        sink.set_caller(caller);
        self.caller = caller;
    }

    /// A cluster's leader or session has changed. `is_affected` says whether a message was sent to the old one.
    pub fn doubt(&mut self, is_affected: impl Fn(&Entry) -> bool) {
        self.case().books.doubt(is_affected);
    }

    /// Offers some of `numbers`, in order, and says how many were taken.
    pub fn offer(&mut self, scene: &mut Scene, sink: &mut Sink, numbers: &[u64]) -> Result<usize, Status> {
        scene.site.watch();
        let counts_before = Vec::from_iter(scene.truth().publications.iter().map(|it| it.messages.len()));
        // The model's driver does not pad over a shared claim, nor does its truth follow a log that the driver has closed.
        let has_stepped = self.troubles.any_since(self.offered_at, |it| it == Trouble::ClockStepped);
        let (actor, Promise { is_shared, is_producer, .. }) = (self.actor.clone(), self.promise);
        let outcome = match is_producer {
            true => offers::send_values(&actor, sink, numbers),
            false => self.case().offers.send(&actor, sink, numbers, !is_shared && !has_stepped),
        };
        scene.site.watch();
        self.look(scene);
        let publications = scene.truth().publications.iter().enumerate();
        let written = publications.flat_map(|(publication, it)| {
            let new = &it.messages[counts_before.get(publication).copied().unwrap_or(0)..];
            new.iter().map(move |message| Place { publication, frames: message.frames.clone() })
        });
        let written = Vec::from_iter(written);
        match &outcome {
            Ok(taken) => self.judge_acceptance(scene, sink, &numbers[..taken.count], taken, written),
            Err(status) => {
                require!(written.is_empty(), "bad-offer", "an offer gives {status:?}, and has published");
                self.judge_refusal(scene, sink, *status);
            }
        }
        if !self.case().offers.has_claim() {
            self.offered_at = scene.now();
        }
        outcome.map(|taken| taken.count)
    }

    fn judge_acceptance(&mut self, scene: &Scene, sink: &Sink, numbers: &[u64], taken: &Taken, written: Vec<Place>) {
        let (name, caller, Promise { reconnects, is_ingress, .. }) =
            (self.actor.name.clone(), self.caller, self.promise);
        self.with_case(scene, |case, evidence| {
            let reason = evidence.reason_to_refuse().or(case.failure.map(|_| "it has finished"));
            reason.inspect(|reason| fail!("late-refusal", "{name} takes an offer, though {reason}"));
            let repeats = numbers.iter().take_while(|&&number| Some(value_of(number)) <= case.resume_value).count();
            let (published, last_end) = (&numbers[repeats..], written.last().map(|place| end_of(evidence, place)));
            case.repeats += repeats as u64;
            case.last_value = numbers.last().map(|&number| value_of(number)).or(case.last_value);
            require!(sink.metrics().repeat_count == case.repeats, "bad-offer", "{name} miscounts its repeats");
            require!(written.len() == published.len(), "bad-offer", "{name} takes {numbers:?}, and writes {written:?}");
            let is_right = taken.position.zip(last_end).is_none_or(|(given, end)| given == end);
            require!(
                is_right,
                "bad-offer",
                "{name} gives {:?} for a message that ends at {last_end:?}",
                taken.position
            );
            for (&number, place) in published.iter().zip(written) {
                let first = case.books.entries.first().map(|entry| entry.place.publication);
                let is_rebuilt = first.is_some_and(|first| first != place.publication);
                require!(reconnects || is_ingress || !is_rebuilt, "bad-offer", "{name} has reconnected");
                case.books.enter(number, caller, place, scene.now());
                case.bytes += case.offers.payload(number).len() as u64;
            }
            let counted = (sink.metrics().published_count, sink.metrics().published_bytes);
            require!(
                counted == (case.books.entries.len() as u64, case.bytes),
                "bad-offer",
                "{name} counts {counted:?}"
            );
            if !numbers.is_empty() {
                case.books.take_receipt(sink.receipt(), published.is_empty());
            }
        });
    }

    fn judge_refusal(&mut self, scene: &Scene, sink: &Sink, status: Status) {
        if status.is_final() || self.case().failure.is_some() {
            return self.judge_failure(scene, status);
        }
        let first_log = self.entries().last().map_or(0, |entry| entry.place.publication);
        let has_cause = self.evidence(scene).explains_retry(status, first_log);
        let (name, report) = (&self.actor.name, sink.report());
        require!(
            has_cause,
            "false-refusal",
            "{name}: an offer gives {status:?} with no cause: {}",
            report.last_error()
        );
    }

    /// The first status that a sink finishes with needs a cause, and is given from then on.
    fn judge_failure(&mut self, scene: &Scene, status: Status) {
        let name = self.actor.name.clone();
        if let Some(first) = self.case().failure.replace(status) {
            return require!(
                first == status,
                "false-failure",
                "{name} has finished with {first:?}, and gives {status:?}"
            );
        }
        self.actor.tell(format_args!("finishes with {status:?}"));
        let is_of_fault = !self.promise.reconnects && self.evidence(scene).explains_failure(status);
        require!(
            is_of_fault || self.is_for_producers_judge(status),
            "false-failure",
            "{name}: {status:?} has no cause"
        );
    }

    /// A sink must drop and count a message that is too long, whatever state it is in.
    pub fn offer_too_much(&mut self, sink: &mut Sink) {
        if !self.case().offers.has_claim() {
            let dropped = sink.metrics().dropped_count;
            let outcome = (sink.try_offer(&[0; CAPACITY + 1]), sink.metrics().dropped_count - dropped);
            require!(outcome == (Err(Status::TooLarge), 1), "bad-offer", "too long a message gives {outcome:?}");
        }
    }

    /// A producer must refuse a value that is not above the last that it accepted.
    pub fn offer_stale_value(&mut self, sink: &mut Sink) {
        if let Some(value) = self.case().last_value {
            let outcome = sink.offer_value(b"too late", value - self.actor.pick(0..2));
            require!(
                outcome == Err(Status::InvalidArgument),
                "bad-offer",
                "a value that does not rise gives {outcome:?}"
            );
        }
    }

    pub fn flush(&mut self, scene: &Scene, sink: &mut Sink) -> Result<(), Status> {
        self.case().offers.abort_claim(sink);
        let (outcome, caller) = (sink.flush(Duration::ZERO), self.caller);
        if outcome == Err(Status::DataLost) {
            self.actor.tell(format_args!("a flush by caller {caller} gives: {}", sink.report().last_error()));
        }
        self.with_case(scene, |case, evidence| case.books.judge_flush(caller, outcome, evidence));
        match outcome {
            Err(Status::DataLost | Status::TimedOut) => {}
            Ok(()) if self.case().failure.is_none() => {}
            Ok(()) => fail!("false-failure", "{}: a flush succeeds after the sink has finished", self.actor.name),
            Err(status) => self.judge_failure(scene, status),
        }
        // A cluster reads even what it drops.
        if let (Some(time), false) = (self.case().books.last_confirmed_at(), self.promise.is_ingress) {
            self.note_worked(time);
        }
        outcome
    }

    /// Awaits the receipt of a message: mostly of a recent one.
    pub fn ask_some_receipt(&mut self, scene: &Scene) {
        let count = self.entries().len() as i64;
        if count > 0 {
            let age = self.actor.pick(0..self.actor.among(&[1, 8, 64, count]).min(count));
            self.ask_receipt(scene, (count - 1 - age) as usize);
        }
    }

    fn ask_receipt(&mut self, scene: &Scene, index: usize) {
        match self.with_case(scene, |case, evidence| case.books.ask(index, evidence)) {
            None | Some(Status::DataLost) => {}
            Some(status) if self.promise.is_producer => self.judge_failure(scene, status),
            Some(status) => fail!("bad-receipt", "{}: a receipt gives {status:?}", self.actor.name),
        }
    }

    /// The status that the latest sink is known to have finished with.
    pub fn failure(&self) -> Option<Status> {
        self.case.as_ref()?.failure
    }

    /// Does what a close waits for, without waiting. True once it would wait no longer.
    pub fn drain(&mut self, scene: &Scene, sink: &mut Sink) -> bool {
        self.case().offers.abort_claim(sink);
        let is_drained = sink.drain(Deadline::after(Duration::ZERO));
        self.look(scene);
        is_drained
    }

    /// Closes the sink without waiting, and then awaits every receipt. `is_unread` is as for `Books::judge_close`.
    pub fn close(&mut self, scene: &Scene, sink: Sink, is_unread: bool) -> Result<(), Status> {
        self.troubles.note(Trouble::Closing);
        let outcome = sink.close_by(Deadline::after(Duration::ZERO));
        self.actor.tell(format_args!("close gives {outcome:?}"));
        self.with_case(scene, |case, evidence| case.books.judge_close(outcome, is_unread, evidence));
        (0..self.entries().len()).for_each(|index| self.ask_receipt(scene, index));
        outcome
    }
}

fn end_of(evidence: &Evidence, place: &Place) -> Position {
    evidence.frames(place).last().expect("a message has a frame").end
}
