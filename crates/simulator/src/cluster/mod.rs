//! A Cluster session and its host, against the model of a cluster.

mod model;

use super::driver::{CLIENT_LIVENESS, Driver, Shortage};
use super::message::payload;
use super::process::{Process, Turn};
use crate::framework::{Actor, Millis};
use aconn_base::config::ClusterConfig;
use aconn_base::error::Status;
use aconn_base::event::*;
use aconn_core::sink::Sink;
use aconn_core::source::Source;
use model::{Cluster, SESSION_TIMEOUT};
use serde_json::json;
use std::rc::Rc;
use std::time::Duration;

#[derive(Clone, Copy, Debug)]
enum Fault {
    Resignation,
    KillLeader,
    PauseCluster,
    SuspendCluster,
    RestartCluster,
    RebuildCluster,
    CloseSessions,
    Fill,
    KillDriver,
    PauseDriver,
    NoSpace,
    PauseHost,
    StallHost,
}

const FAULTS: [Fault; 13] = {
    use Fault::*;
    [
        Resignation,
        KillLeader,
        PauseCluster,
        SuspendCluster,
        RestartCluster,
        RebuildCluster,
        CloseSessions,
        Fill,
        KillDriver,
        PauseDriver,
        NoSpace,
        PauseHost,
        StallHost,
    ]
};

/// What the host has been told.
#[derive(Default)]
struct Audit {
    accepted: u64,
    /// The next reply that is due.
    next: u64,
    /// A notice has warned that messages before this one may go unanswered.
    warned_before: u64,
    /// A flush has said DATA_LOST since the source last had nothing waiting.
    has_flush_told: bool,
    is_joined: bool,
    losses: u32,
}

impl Audit {
    fn take(&mut self, world: &Actor, event: &Event, reply: &[u8]) {
        if event.kind == ACONN_EVENT_MESSAGE {
            let number = u64::from_le_bytes(*reply.first_chunk().unwrap());
            assert!(self.is_joined && reply == payload(number) && number >= self.next, "{number} is out of turn");
            assert!(number == self.next || number <= self.warned_before, "{} was lost in silence", self.next);
            self.next = number + 1;
            return;
        }
        world.tell(format_args!("event {} with {}, after {} offers", event.kind, event.value, self.accepted));
        match event.kind {
            ACONN_EVENT_SESSION_JOINED => assert!(!std::mem::replace(&mut self.is_joined, true)),
            ACONN_EVENT_SESSION_LEFT => assert!(std::mem::take(&mut self.is_joined)),
            _ => {}
        }
        if matches!(event.kind, ACONN_EVENT_GAP | ACONN_EVENT_SESSION_LEFT) {
            self.warned_before = self.accepted;
        }
        self.losses += u32::from(matches!(event.kind, ACONN_EVENT_NEW_LEADER | ACONN_EVENT_SESSION_LEFT));
    }

    fn step(&mut self, world: &Actor, (sink, source): &mut (Sink, Source), may_offer: bool) {
        for _ in 0..if may_offer && world.one_in(3) { world.pick(1..8) } else { 0 } {
            match sink.try_offer(&payload(self.accepted)) {
                Ok(_) => self.accepted += 1,
                Err(status) => assert!(status.is_retry(), "{}", sink.report().last_error()),
            }
        }
        let (mut events, losses) = ([Event::default(); 32], self.losses);
        let room = world.pick(1..33) as usize;
        source.receive(&mut events[..room]).unwrap().for_each(|lent| self.take(world, lent.event, lent.payload));
        if self.losses > losses {
            self.has_flush_told |= sink.flush(Duration::ZERO) == Err(Status::DataLost);
            assert!(self.has_flush_told, "no flush has told of the loss");
        }
        // One flush tells of every loss so far, including those whose notices are still waiting.
        self.has_flush_told &= source.wait(Duration::ZERO).is_ok();
    }
}

struct System {
    world: Rc<Actor>,
    driver: Result<Driver, Millis>,
    cluster: Cluster,
    host: Option<Process<(Sink, Source)>>,
    audit: Audit,
    /// The host or its driver is paused until then, and so may take an old reply for a new one.
    deaf_until: Millis,
}

impl System {
    fn step(&mut self, may_offer: bool) {
        let world = &self.world;
        world.world.tick();
        match &mut self.driver {
            Err(until) if world.now() < *until => {}
            Err(_) => self.driver = Ok(Driver::start(world)),
            Ok(driver) => {
                driver.step();
                self.cluster.step(world, driver);
            }
        }
        let accepted = self.audit.accepted;
        match self.host.get_or_insert_with(|| connect(world)).step(world) {
            Turn::Open(handles) => self.audit.step(world, handles, may_offer),
            Turn::Refused(error) => {
                world.tell(format_args!("the session is refused: {error}"));
                assert_ne!(error.status, Status::Panic);
                self.host = None;
            }
            Turn::Idle | Turn::Created | Turn::Closed => {}
        }
        let silence = world.now() - self.cluster.last_reply.max(self.deaf_until);
        assert!(self.audit.accepted == accepted || silence <= 5000, "an offer was taken after {silence} ms of silence");
    }

    /// Returns when it is over.
    fn inflict(&mut self, fault: Fault) -> Option<Millis> {
        let (until, driver, host) = (self.world.later(), self.driver.as_mut().ok()?, self.host.as_mut()?);
        self.world.tell(format_args!("{fault:?} for {} ms", until - self.world.now()));
        match fault {
            Fault::Resignation => self.cluster.lose_leader(Some(driver), until),
            Fault::KillLeader => self.cluster.lose_leader(None, until),
            Fault::PauseCluster => self.cluster.paused_until = until,
            Fault::RestartCluster => {
                self.cluster.lose_leader(None, until);
                self.cluster.forget_sessions();
            }
            Fault::RebuildCluster => {
                self.cluster.lose_leader(None, until);
                self.cluster.forget_log();
            }
            Fault::SuspendCluster => self.cluster.suspended_until = until,
            Fault::CloseSessions => self.cluster.close_sessions(),
            Fault::Fill => self.cluster.full_until = until,
            Fault::KillDriver => {
                self.cluster.lose_leader(None, until);
                self.driver = Err(until);
            }
            Fault::PauseDriver => driver.paused_until = until,
            Fault::NoSpace => driver.shortage = Some((Shortage::Space, until)),
            Fault::PauseHost => host.paused_until = until,
            Fault::StallHost => host.stalled_until = until,
        }
        if matches!(fault, Fault::PauseHost | Fault::PauseDriver) {
            self.deaf_until = self.deaf_until.max(until);
        }
        Some(until)
    }

    fn run_until(&mut self, what: &str, may_offer: bool, is_done: impl Fn(&Self) -> bool) {
        let is_reached = (0..20_000).any(|_| {
            self.step(may_offer);
            is_done(self)
        });
        assert!(is_reached, "stuck before {what}");
    }
}

fn connect(world: &Rc<Actor>) -> Process<(Sink, Source)> {
    let limit = world.choose([0, 4000, 1 << 24]);
    let config = json!({"aeronDirectoryName": "memory", "binaryMode": true, "initialBufferCapacity": 8000, "cacheLimitBytes": limit});
    let (handles, finish) =
        aconn_core::cluster::prepare(ClusterConfig::from_json(config.to_string()).unwrap()).unwrap();
    Process::start_several(world, handles, finish)
}

/// Gives the number of faults.
pub fn run(world: &Rc<Actor>) -> u64 {
    let (cluster, audit) = (Cluster::new(world.choose([1000, 10_000]).unwrap()), Audit::default());
    let mut system = System { world: world.clone(), driver: Err(0), cluster, host: None, audit, deaf_until: 0 };
    let (share, spacing) = (world.pick(1..5), world.choose([8, 60, 300]).unwrap());
    let (kinds, mut calm_at, mut count) = (Vec::from_iter(FAULTS.into_iter().filter(|_| world.one_in(share))), 0, 0);
    for _ in 0..super::FAULTS_PER_SEED {
        (0..world.pick(0..2 * spacing)).for_each(|_| system.step(true));
        if let Some(until) = world.choose(&kinds).and_then(|&fault| system.inflict(fault)) {
            (calm_at, count) = (until.max(calm_at), count + 1);
        }
    }
    system.run_until("the last fault is over", true, |_| world.now() > calm_at);
    let (first_calm, calm_at) = (system.audit.accepted, world.now());
    system.run_until("the first echo", true, |system| system.audit.next > first_calm);
    // A leader that was killed holds ingress back until the driver times it out.
    let delay = world.now() - calm_at;
    assert!(delay < CLIENT_LIVENESS + 5000, "the session was served {delay} ms after the last fault");
    // By then the driver has timed out every leader that was killed, and the session has acted on that.
    system.run_until("the faults are over", true, |_| world.now() > calm_at + 20_000);
    let first_calm = system.audit.accepted;
    system.run_until("an echo", true, |system| system.audit.next > first_calm);
    let is_accounted = |system: &System| system.audit.next.max(system.audit.warned_before) == system.audit.accepted;
    system.run_until("the last reply", false, is_accounted);

    // A host that makes no calls keeps its session, and holds nothing back.
    let (losses, quiet_until) = (system.audit.losses, world.now() + 3 * SESSION_TIMEOUT);
    system.step(true);
    system.host.as_mut().unwrap().stalled_until = quiet_until;
    system.run_until("the stall is over", false, |_| world.now() > quiet_until + 500);
    assert_eq!((system.audit.losses, system.cluster.backlog()), (losses, 0));
    count
}
