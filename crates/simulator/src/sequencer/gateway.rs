//! A host with a sink. It offers numbered messages, and has each flush, receipt, close and resume value judged.

use super::client::Client;
use super::order::{Order, SequenceIndex, number_of};
use crate::framework::{Fault, Millis, fail, require};
use crate::message::payload;
use crate::process::{Life, Process, Turn};
use crate::sinks::host::{CLOSE_TIMEOUT, Closing, HostFault, NEVER, RETRY_PAUSE};
use crate::site::Site;
use aconn_base::config::SinkConfig;
use aconn_base::deadline::Deadline;
use aconn_base::error::Status;
use aconn_base::ids::{Receipt, StreamId};
use aconn_core::sink::Sink;
use serde_json::json;
use std::time::Duration;

/// A producer's values skip, and begin below zero.
fn value_of(count: u64) -> i64 {
    3 * count as i64 - 10
}

#[derive(Clone, Copy)]
pub struct Producer {
    pub sequence: SequenceIndex,
    pub replica: Option<&'static str>,
}

pub struct Gateway {
    pub client: Client<Sink>,
    stream_id: StreamId,
    pub producer: Option<Producer>,
    /// It offers in one step of this many.
    pace: i64,
    /// The rest are of its present life.
    sequence: SequenceIndex,
    counted_at_start: u64,
    next_count: u64,
    /// Of each message that it has had accepted, with its count.
    receipts: Vec<(Receipt, u64)>,
    last_accepted_at: Millis,
    closing: Option<Closing>,
}

impl Gateway {
    pub fn new(client: Client<Sink>, stream_id: StreamId, producer: Option<Producer>, pace: i64) -> Self {
        Self {
            client,
            stream_id,
            producer,
            pace,
            sequence: 0,
            counted_at_start: 0,
            next_count: 1,
            receipts: Vec::new(),
            last_accepted_at: 0,
            closing: None,
        }
    }

    pub fn is_down_for_good(&self) -> bool {
        matches!(self.client.life, Life::Down(NEVER..))
    }

    pub fn suffer(&mut self, site: &mut Site, fault: &Fault) -> Option<()> {
        if !fault.is(HostFault::Restart) {
            return self.client.suffer(site, fault);
        }
        self.client.life.process()?.handle()?;
        self.closing.get_or_insert(Closing { deadline: self.client.actor.now() + fault.amount, pause: fault.lasts });
        Some(())
    }

    fn start(&mut self, order: &mut Order) {
        let mut config = self.client.config("egressChannel");
        (config["streamId"], config["offerTimeoutNanos"]) = (json!(self.stream_id), json!(0));
        config["initialBufferCapacity"] = json!(8000);
        if let Some(producer) = self.producer {
            (config["producerId"], config["replica"]) = (json!("engine"), json!(producer.replica));
        }
        self.sequence = self.producer.map_or_else(|| order.add_sequence(self.stream_id), |producer| producer.sequence);
        (self.counted_at_start, self.receipts, self.closing) = (order.counted(self.sequence), Vec::new(), None);
        let (handle, finish) = Sink::prepare(SinkConfig::from_json(config.to_string()).unwrap()).unwrap();
        self.client.life = Life::Up(Box::new(Process::start(&self.client.actor, handle, finish)));
        self.client.started_at = self.client.actor.now();
    }

    /// Once the faults are over, it has one more message acknowledged, and closes.
    pub fn step(&mut self, order: &mut Order, calm_since: Option<Millis>) {
        let (actor, now) = (self.client.actor.clone(), self.client.actor.now());
        let mut process = match std::mem::replace(&mut self.client.life, Life::Down(NEVER)) {
            Life::Down(until) if now < until => return self.client.life = Life::Down(until),
            Life::Down(_) => return self.start(order),
            Life::Up(process) => process,
        };
        match (process.step(&actor), self.closing) {
            (Turn::Idle, _) => {}
            (Turn::Created, _) => self.resume(order, process.handle().expect("it has been created")),
            (Turn::Refused(error), _) => {
                self.client.judge_refusal(&error);
                return self.client.life = Life::Down(now + RETRY_PAUSE);
            }
            (Turn::Closed, closing) => {
                return self.client.life = Life::Down(now + closing.expect("only the host closes its sink").pause);
            }
            (Turn::Open(sink), Some(Closing { deadline, .. })) => {
                if self.flush(order, sink) || now >= deadline {
                    self.close(order, process.take_to_close(&actor));
                }
            }
            (Turn::Open(sink), None) if calm_since.is_some_and(|since| self.last_accepted_at > since) => {
                if self.flush(order, sink) {
                    self.closing = Some(Closing { deadline: now + CLOSE_TIMEOUT, pause: NEVER });
                }
            }
            (Turn::Open(sink), None) => self.work(order, sink),
        }
        self.client.life = Life::Up(process);
    }

    fn resume(&mut self, order: &mut Order, sink: &Sink) {
        let (actor, resume_value) = (&self.client.actor, sink.resume_value());
        actor.tell(format_args!("is created for sequence {}, to resume after {resume_value:?}", self.sequence));
        let mut possible = self.counted_at_start..=order.counted(self.sequence);
        let Some(count) = possible.find(|&count| (count > 0).then(|| value_of(count)) == resume_value) else {
            fail!("wrong-resume", "{} resumes after {resume_value:?}", actor.name)
        };
        order.vouch(self.sequence, count, "a resume value");
        // An engine starts again from state that is older than its output.
        self.next_count = 1 + count.saturating_sub(actor.pick(0..10) as u64);
        self.last_accepted_at = 0;
    }

    fn work(&mut self, order: &mut Order, sink: &mut Sink) {
        let actor = self.client.actor.clone();
        // A replica that is behind works faster, so that the two take turns to be first.
        let is_behind = self.next_count <= order.counted(self.sequence);
        if is_behind || actor.one_in(self.pace) {
            for _ in 0..actor.pick(1..actor.among(&[2, 2, 4, 30])) {
                self.offer(order, sink);
            }
        }
        if actor.one_in(10) {
            self.flush(order, sink);
        }
        let recent = &self.receipts[self.receipts.len().saturating_sub(actor.among(&[1, 8, 1000]))..];
        if !recent.is_empty() {
            let (receipt, count) = actor.among(recent);
            let outcome = sink.receipts().wait(receipt, Duration::ZERO).map_err(|error| error.status);
            if self.succeeds(order, outcome, "a receipt") {
                order.vouch(self.sequence, count, "a receipt");
            }
        }
    }

    fn offer(&mut self, order: &mut Order, sink: &mut Sink) {
        let (count, message) = (self.next_count, payload(number_of(self.sequence, self.next_count)));
        let outcome = sink.try_offer_with(&message, self.producer.map(|_| value_of(count)));
        if self.succeeds(order, outcome.map(drop), "an offer") {
            order.note_accepted(self.sequence, count);
            self.receipts.push((sink.receipt(), count));
            (self.next_count, self.last_accepted_at) = (count + 1, self.client.actor.now());
        }
    }

    fn flush(&mut self, order: &mut Order, sink: &mut Sink) -> bool {
        let succeeds = self.succeeds(order, sink.flush(Duration::ZERO), "a flush");
        if succeeds {
            order.vouch(self.sequence, self.last_count(), "a flush");
        }
        succeeds
    }

    fn last_count(&self) -> u64 {
        self.receipts.last().map_or(0, |&(_, count)| count)
    }

    fn close(&mut self, order: &mut Order, mut sink: Sink) {
        let was_flushed = sink.flush(Duration::ZERO).is_ok();
        let outcome = sink.close_by(Deadline::after(Duration::ZERO));
        self.client.actor.tell(format_args!("close gives {outcome:?}"));
        require!(outcome.is_ok() || !was_flushed, "false-failure", "a close after a flush gives {outcome:?}");
        if outcome.is_ok() {
            order.vouch(self.sequence, self.last_count(), "a close");
        }
    }

    /// No fault of this scenario may cost a message, or end any sink but one that has been replaced.
    fn succeeds(&mut self, order: &Order, outcome: Result<(), Status>, call: &str) -> bool {
        match outcome {
            Ok(()) => return true,
            Err(status) if status.is_retry() => {}
            Err(Status::Fenced) if order.is_unseated(self.client.host) => {
                self.closing = Some(Closing { deadline: 0, pause: NEVER });
            }
            Err(status) => fail!("false-failure", "{call} of {} gives {status:?}", self.client.actor.name),
        }
        false
    }
}
