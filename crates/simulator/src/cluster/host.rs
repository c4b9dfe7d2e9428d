//! A host with one Cluster session: it sends numbered messages, reads their echoes, and connects again once it has closed.

use super::judge::{SessionJudge, Witnesses};
use super::leader::EGRESS;
use super::model::Cluster;
use crate::framework::{Actor, Fault, Millis, Setup, require};
use crate::process::{Life, Process, Turn};
use crate::sinks::host::{Closing, HostFault, RETRY_PAUSE, befall};
use crate::sinks::judge::{Goal, Promise, SinkJudge, Trouble};
use crate::sinks::play::HOSTS_START;
use crate::sinks::scene::Scene;
use aconn_base::config::ClusterConfig;
use aconn_base::error::{Error, Status};
use aconn_base::event::*;
use aconn_base::ids::RegistrationId;
use aconn_core::sink::Sink;
use aconn_core::source::Source;
use serde_json::json;
use std::collections::BTreeMap;
use std::rc::Rc;

/// The manual's bound on offers to a leader that has died.
const LONGEST_SILENCE: Millis = 5000;
/// By then an undisturbed leader has answered a ping.
const TIME_TO_ANSWER: Millis = 500;

/// The host's calls, with their judges.
struct Calls {
    actor: Rc<Actor>,
    sink: SinkJudge,
    session: SessionJudge,
    subscribed_until: BTreeMap<RegistrationId, Millis>,
    reconnects: bool,
    next_number: u64,
}

pub struct ClusterHost {
    calls: Calls,
    cache_limit: usize,
    max_message: usize,
    pub life: Life<(Sink, Source)>,
    started_at: Millis,
    /// With the time at which the host began to wait.
    closing: Option<(Closing, Option<Millis>)>,
}

impl ClusterHost {
    pub fn new(actor: Rc<Actor>, setup: &Setup) -> Self {
        let reconnects = !setup.flag("no-reconnect");
        let promise = Promise { goal: Goal::Read, reconnects, is_shared: false, is_producer: false, is_ingress: true };
        let (sink, session) = (SinkJudge::new(&actor, promise), SessionJudge::default());
        Self {
            calls: Calls { actor, sink, session, subscribed_until: BTreeMap::new(), reconnects, next_number: 0 },
            cache_limit: setup.number("cache-limit", 1 << 24) as usize,
            max_message: setup.number("max-message", 1 << 24) as usize,
            life: Life::Down(HOSTS_START),
            started_at: 0,
            closing: None,
        }
    }

    /// When the last message that has been echoed was accepted.
    pub fn served_at(&self) -> Millis {
        self.calls.sink.worked_at()
    }

    /// How many times the leader or the session has changed.
    pub fn changes(&self) -> usize {
        self.calls.session.ended.len()
    }

    pub fn awaits_echo(&self) -> bool {
        self.calls.session.outstanding(&self.calls.sink).next().is_some()
    }

    pub fn close(&mut self, patience: Millis, pause: Millis) {
        let now = self.calls.actor.now();
        self.closing.get_or_insert((Closing { deadline: now + patience, pause }, None));
    }

    pub fn suffer(&mut self, scene: &mut Scene, fault: &Fault) -> Option<()> {
        if !fault.is(HostFault::Restart) {
            return befall(scene, &mut self.life, fault);
        }
        self.life.process()?.handle()?;
        self.close(fault.amount, fault.lasts);
        Some(())
    }

    pub fn step(&mut self, scene: &mut Scene, cluster: &Cluster, may_offer: bool) {
        let (now, calls) = (scene.now(), &mut self.calls);
        calls.watch(scene, cluster, self.life.process().is_some_and(|process| now < process.paused_until));
        let process = match &mut self.life {
            Life::Down(until) if now < *until => return,
            Life::Down(_) => return self.connect(),
            Life::Up(process) => process,
        };
        let turn = process.step(&calls.actor);
        calls.sink.look(scene);
        match (turn, self.closing) {
            (Turn::Idle, _) => {}
            (Turn::Created, _) => calls.sink.created(&process.handle().expect("it has been created").0),
            (Turn::Refused(error), _) => {
                calls.judge_refusal(scene, &error, self.started_at);
                self.life = Life::Down(now + RETRY_PAUSE);
            }
            (Turn::Closed, closing) => self.life = Life::Down(now + closing.expect("only the host closes").0.pause),
            (Turn::Open((sink, source)), None) => {
                if calls.work(scene, cluster, sink, source, may_offer).is_err() {
                    self.close(0, RETRY_PAUSE);
                }
            }
            (Turn::Open((sink, source)), Some((closing, since))) => {
                let since = since.unwrap_or(now);
                self.closing = Some((closing, Some(since)));
                // This comes first, so that the judge knows of each change that the sink does.
                _ = calls.poll(scene, cluster, source, usize::MAX);
                let is_read = calls.sink.drain(scene, sink) && sink.ask_whether_read();
                if is_read || now >= closing.deadline {
                    calls.close(scene, cluster, process.take_to_close(&calls.actor.clone()).0, since);
                }
            }
        }
    }

    fn connect(&mut self) {
        let config = json!({
            "aeronDirectoryName": "memory",
            "binaryMode": true,
            "initialBufferCapacity": 8000,
            "offerTimeoutNanos": 0,
            "cacheLimitBytes": self.cache_limit,
            "maxMessageBytes": self.max_message,
            "reconnect": self.calls.reconnects,
        });
        let (handles, finish) =
            aconn_core::cluster::prepare(ClusterConfig::from_json(config.to_string()).unwrap()).unwrap();
        self.life = Life::Up(Box::new(Process::start_several(&self.calls.actor, handles, finish)));
        (self.started_at, self.closing) = (self.calls.actor.now(), None);
        self.calls.session = SessionJudge::new(self.cache_limit, self.max_message, self.started_at);
        self.calls.sink.creating();
    }
}

impl Calls {
    fn watch(&mut self, scene: &Scene, cluster: &Cluster, is_paused: bool) {
        self.sink.watch(scene, is_paused);
        let troubles = &mut self.sink.troubles;
        troubles.note_if(!cluster.has_leader(), Trouble::NoLeader);
        troubles.note_if(cluster.is_paused(), Trouble::LeaderPaused);
        troubles.note_if(cluster.is_held_back, Trouble::EgressFull);
        troubles.note_if(cluster.turned_away_at == Some(scene.now()), Trouble::TurnedAway);
        troubles.note_if(!self.session.session().is_some_and(|index| cluster.serves(index)), Trouble::Unserved);
        let publications = scene.site.drivers[0].running.iter().flat_map(|driver| driver.publications.values());
        let subscribers = publications.filter(|it| it.stream_id == EGRESS).flat_map(|it| it.subscribers());
        self.subscribed_until.extend(subscribers.map(|(id, _)| (id, scene.now())));
    }

    fn judge_refusal(&self, scene: &Scene, error: &Error, started_at: Millis) {
        use Trouble::*;
        self.actor.tell(format_args!("is refused: {error}"));
        let is_obstacle =
            |it| matches!(it, NoLeader | LeaderPaused | EgressFull | TurnedAway | DriverPaused | HostPaused | Shortage);
        let has_cause = match error.status {
            Status::ClusterFailed => self.sink.troubles.any_since(started_at, is_obstacle),
            status => self.sink.explains_failure(scene, status, started_at),
        };
        require!(has_cause, "false-failure", "the session is refused with no cause: {error}");
    }

    /// Fails once the session has finished.
    fn work(
        &mut self,
        scene: &mut Scene,
        cluster: &Cluster,
        sink: &mut Sink,
        source: &mut Source,
        may_offer: bool,
    ) -> Result<(), Status> {
        let end = self.next_number + if may_offer && self.actor.one_in(4) { self.actor.pick(1..8) as u64 } else { 0 };
        while self.next_number < end {
            let Ok(count @ 1..) = self.sink.offer(scene, sink, &Vec::from_iter(self.next_number..end)) else { break };
            self.next_number += count as u64;
            self.session.place_messages(scene, cluster, &self.sink);
            self.check_leader_was_heard(cluster, scene.now());
        }
        // A flush and a receipt have one right answer only while the host has had every notice.
        if self.poll(scene, cluster, source, self.actor.among(&[0, 1, 1, usize::MAX]))? {
            match self.actor.pick(0..6) {
                0 => _ = self.sink.flush(scene, sink),
                1 => self.sink.ask_some_receipt(scene),
                _ => {}
            }
        }
        Ok(())
    }

    /// A process that was paused can take an old answer for a new one.
    fn check_leader_was_heard(&self, cluster: &Cluster, now: Millis) {
        let since = now - LONGEST_SILENCE;
        let is_heard = cluster.egress.values().rev().any(|sent| sent.at >= since && sent.session.is_some());
        let was_paused =
            self.sink.troubles.any_since(since, |it| matches!(it, Trouble::HostPaused | Trouble::DriverPaused));
        require!(is_heard || was_paused, "late-refusal", "an offer is taken after five seconds of silence");
    }

    /// Polls at most `times` times. True if the source had nothing more to give.
    fn poll(&mut self, scene: &Scene, cluster: &Cluster, source: &mut Source, times: usize) -> Result<bool, Status> {
        for _ in 0..times {
            let (mut events, room) = ([Event::default(); 32], self.actor.pick(1..33) as usize);
            let lent = source.receive(&mut events[..room]).inspect_err(|&status| self.judge_failure(scene, status))?;
            let (count, subscribed_until) = (lent.len(), &self.subscribed_until);
            let mut witnesses = Witnesses { scene, cluster, sink: &mut self.sink, subscribed_until };
            for lent in lent {
                let Event { kind, value, position, .. } = *lent.event;
                if !matches!(kind, ACONN_EVENT_MESSAGE | ACONN_EVENT_MESSAGE_SKIPPED) {
                    self.actor.tell(format_args!(
                        "event {kind} with {value} at {position}, after {} offers",
                        self.next_number
                    ));
                }
                self.session.take(lent.event, lent.payload, &mut witnesses);
            }
            if count == 0 {
                self.session.emptied(scene.now());
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The `SESSION_LEFT` before it has had its cause.
    fn judge_failure(&self, scene: &Scene, status: Status) {
        let is_over = !self.reconnects && self.session.session().is_none();
        let has_cause = is_over && self.sink.explains_failure(scene, status, self.session.emptied_at);
        require!(has_cause, "false-failure", "the source fails with {status:?}, which has no cause");
    }

    /// The host has waited to close from `since`.
    fn close(&mut self, scene: &Scene, cluster: &Cluster, sink: Sink, since: Millis) {
        let is_hindered = scene.now() < since + TIME_TO_ANSWER || self.sink.is_troubled(scene);
        let may_be_unread = self.session.has_sent_lately(&self.sink) && is_hindered;
        if self.sink.close(scene, sink, may_be_unread).is_ok() {
            let unread = self.session.outstanding(&self.sink).find(|number| !cluster.read.contains(number));
            require!(unread.is_none(), "silent-loss", "close succeeds, and the leader has not read {unread:?}");
        }
    }
}
