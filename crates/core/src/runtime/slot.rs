//! One handle on its conductor: its client, and what follows each fault.

use super::control::{Control, Phase};
use super::descriptor::SAMPLING_PERIOD;
use super::health::{Condition, Health};
use super::mirror::{Mirror, share_mishaps_with};
use super::role::{NewHandle, Readiness, Role, StreamUse};
use super::stream_check::StreamCheck;
use aconn_base::config::Connection;
use aconn_base::error::{Error, Status};
use aconn_base::logging;
use aconn_base::report::{AnyReport, Topic};
use aconn_protocol::client::{Lifeline, Schedule, Server, Services};
use aconn_protocol::{ArchiveFault, Client, Driver, DriverAbsence, Environment, Fault, Outcome};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// About the longest that a new session or a lost driver goes unnoticed. Aeron's own clients sleep as long.
pub(super) const LONGEST_NAP: Duration = Duration::from_millis(16);
const MIN_RETRY_PAUSE: Duration = Duration::from_millis(8);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(1);
/// How often the health counters are updated. It is less than the conductor's tick, so that no tick is passed over.
const HEALTH_PERIOD: Duration = Duration::from_millis(80);
/// How often a sink whose offers are held looks for a subscriber.
const HOLD_PERIOD: Duration = Duration::from_millis(2);

#[derive(Clone)]
enum State {
    Creating,
    Connected {
        since: Instant,
    },
    Reconnecting {
        retry_at: Instant,
        condition: Condition,
    },
    /// Holds the cause.
    Failed(String),
    /// The slot is about to be removed from the conductor.
    Gone,
}

pub(super) struct Slot {
    role: Box<dyn Role>,
    /// The handle's client, with the counters that last as long as that does.
    client: Option<(Client, Mirror)>,
    pub connection: Connection,
    pub report: Arc<AnyReport>,
    control: Arc<Control>,
    pub schedule: Schedule,
    state: State,
    stream_check: StreamCheck,
    /// Made with the first client, which has the time.
    health: Option<Health>,
    next_health: Instant,
    /// Since when the handle has had no client.
    waiting_since: Instant,
    retry_pause: Duration,
    /// The phase that the host is told of, once the slot and all that it holds have been dropped.
    last_phase: Phase,
}

/// The driver, or why there is none.
pub(super) type DriverStatus = Result<Driver, DriverAbsence>;

impl Slot {
    pub fn new(handle: NewHandle, now: Instant) -> Self {
        Self {
            role: (handle.role)(),
            client: None,
            connection: handle.connection,
            report: handle.report,
            control: handle.control,
            schedule: Schedule::new(now),
            state: State::Creating,
            stream_check: StreamCheck::default(),
            health: None,
            next_health: now,
            waiting_since: now,
            retry_pause: Duration::ZERO,
            last_phase: Phase::Closed,
        }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.control.take_poll_request() || self.schedule.due() <= now || self.schedule.has_awaited_frame()
    }

    pub fn is_gone(&self) -> bool {
        matches!(self.state, State::Gone)
    }

    pub fn wants_driver(&self) -> bool {
        matches!(self.state, State::Creating | State::Reconnecting { .. })
    }

    /// A finished handle needs a driver only to show there that it has failed.
    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed(_))
    }

    /// Drops the slot, and only then lets the host's create or close return.
    pub fn leave(self) {
        debug_assert!(self.is_gone(), "a handle left the conductor while it was in use");
        let (control, phase) = (self.control.clone(), self.last_phase.clone());
        _ = catch_unwind(AssertUnwindSafe(|| drop(self)));
        control.enter(phase);
    }

    /// `next_tick` is when every handle is polled in any case.
    pub fn poll(
        &mut self,
        driver: &DriverStatus,
        services: &mut Services,
        environment: &dyn Environment,
        now: Instant,
        next_tick: Instant,
    ) {
        self.schedule.set(next_tick);
        if self.client.is_none() {
            share_mishaps_with(driver.as_ref().ok(), &self.report);
        }
        self.contain(now, |slot| {
            if let Phase::Closing(deadline) = slot.control.phase() {
                return slot.close(now, deadline);
            }
            if let Err(fault) = slot.advance(driver, services, environment, now) {
                slot.interrupt(fault, now);
            }
            slot.role.sweep(now);
        });
        self.report.meters.share_mishaps();
    }

    /// Lets other processes end a source's client as soon as this process dies. The driver would otherwise keep its
    /// publishers and its replays waiting for as long as it does for a paused one.
    pub fn attach_to(&self, lifeline: &Lifeline) {
        if let (Some((client, _)), StreamUse::Reads | StreamUse::Follows) = (&self.client, self.role.stream_use()) {
            lifeline.attach(client);
        }
    }

    /// Brings the handle's descriptor up to date, if it has one. Returns when the handle next needs the conductor.
    pub fn sample(&self, now: Instant) -> Instant {
        let Some(descriptor) = self.control.descriptor.get().and_then(Weak::upgrade) else {
            return self.schedule.due();
        };
        let needs_sampling = descriptor.sample(|| self.role.has_work_for_host());
        self.schedule.due().min(now + if needs_sampling { SAMPLING_PERIOD } else { LONGEST_NAP })
    }

    /// Called when the conductor has lost the driver, which ends this handle's client.
    pub fn lose_driver(&mut self, fault: &Fault, now: Instant) {
        share_mishaps_with(None, &self.report);
        if self.client.is_some() {
            self.contain(now, |slot| slot.interrupt(fault.clone(), now));
        }
    }

    pub fn fail(&mut self, error: Error, now: Instant) {
        if catch_unwind(AssertUnwindSafe(|| self.interrupt(error.into(), now))).is_err() {
            self.state = State::Gone;
        }
    }

    /// Runs `work`. A panic in it finishes this handle, and no other.
    fn contain(&mut self, now: Instant, work: impl FnOnce(&mut Self)) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| work(self))) {
            self.fail(Error::from_panic(&*panic), now);
        }
    }

    fn advance(
        &mut self,
        driver: &DriverStatus,
        services: &mut Services,
        environment: &dyn Environment,
        now: Instant,
    ) -> Outcome {
        if self.is_gone() || (self.client.is_none() && !self.attach(driver, environment, now)?) {
            return Ok(());
        }
        let Some(client) = self.client.as_ref().map(|(client, _)| client.clone()) else { return Ok(()) };
        client.check()?;
        self.show(&client);
        if self.has_failed() {
            return Ok(());
        }
        if let State::Reconnecting { retry_at, .. } = self.state
            && now < retry_at
        {
            self.schedule.poll_by(retry_at);
            return Ok(());
        }
        self.refuse_reserved_stream(&client, services)?;
        let is_open = matches!(self.state, State::Connected { .. });
        if !self.stream_check.poll(&client, services, &self.connection, self.role.stream_use()) && !is_open {
            return Ok(());
        }
        let readiness = self.role.poll(&client)?;
        // A new publication shows who subscribes to it.
        self.refuse_reserved_stream(&client, services)?;
        match (readiness, &self.state) {
            (Readiness::Connected, State::Creating) => self.control.enter(Phase::Open),
            (Readiness::Connected, State::Reconnecting { .. }) => {
                self.report.meters.reconnects().add(1);
                self.role.restored();
                logging::info(format_args!("{}: reconnected", self.report.name()));
            }
            _ => return Ok(()),
        }
        self.state = State::Connected { since: now };
        self.schedule.poll_by(now);
        Ok(())
    }

    fn show(&mut self, client: &Client) {
        let Some((_, mirror)) = &mut self.client else { return };
        let now = client.driver().environment().epoch_millis();
        let health = self.health.get_or_insert_with(|| Health::new(now));
        let values = (self.next_health <= client.now() || !mirror.is_added()).then(|| {
            self.next_health = client.now() + HEALTH_PERIOD;
            let vitals = self.role.vitals();
            let condition = match self.state {
                State::Reconnecting { condition, .. } => condition,
                State::Failed(_) | State::Gone => Condition::Failed,
                State::Connected { .. } if vitals.is_cut_off => Condition::CutOff,
                State::Creating | State::Connected { .. } => Condition::Working,
            };
            // A host that sleeps on its descriptor has no reason to poll.
            let is_asleep = self.control.descriptor.get().is_some() && !self.role.has_work_for_host();
            let was_polled =
                self.report.take_poll() || is_asleep || !vitals.needs_polls || matches!(self.state, State::Creating);
            health.update(now, condition, vitals, self.report.meters.message_count(), was_polled)
        });
        mirror.poll(client, &self.report, values);
    }

    /// Makes a client if there is a live driver, and gives whether it did. Each `driverTimeoutMillis` without one is a
    /// fault.
    fn attach(&mut self, driver: &DriverStatus, environment: &dyn Environment, now: Instant) -> Outcome<bool> {
        debug_assert!(self.client.is_none(), "a handle would have two clients");
        let timeout = self.connection.driver_timeout;
        let absence = match driver {
            Ok(driver) if driver.is_responsive(timeout) => {
                let client = Client::new(driver, timeout, &self.schedule);
                let failure = if let State::Failed(cause) = &self.state { Some(cause.clone()) } else { None };
                let mirror = Mirror::new(self.connection.stream_id, self.role.vitals().archive_count, failure, now);
                self.client = Some((client, mirror));
                return Ok(true);
            }
            Ok(driver) => &DriverAbsence::Silent(driver.cnc().pid()),
            Err(absence) => absence,
        };
        let waited = now - self.waiting_since;
        if waited < timeout && !matches!(absence, DriverAbsence::TooOld(_)) {
            self.schedule.poll_by(self.waiting_since + timeout);
            return Ok(false);
        }
        Fault::of_absence(&environment.directory(), absence, waited, timeout).map_or(Ok(false), Err)
    }

    /// Fails a handle on whose stream an Archive or a Cluster takes requests.
    fn refuse_reserved_stream(&mut self, client: &Client, services: &mut Services) -> Outcome {
        // `stream_use` is read before `services` is polled, so that any subscriber which the sink has seen is one that
        // `services` knows of.
        let stream_use = self.role.stream_use();
        if !stream_use.is_open_to_others() {
            return Ok(());
        }
        services.poll(client.driver());
        if let Some(reservation) = services.reservation_of(&self.connection) {
            let status = match (&self.state, reservation.server) {
                (State::Creating, _) => Status::InvalidConfig,
                (_, Server::Archive) => Status::ArchiveFailed,
                (_, Server::ConsensusModule | Server::ClusteredService) => Status::ClusterFailed,
            };
            return Err(status.because(reservation.to_string()).into());
        }
        // While a server is starting, offers wait until its subscriptions are known. The driver would otherwise let
        // them through to a new Archive before this thread could see whose subscriber that is.
        let are_held =
            stream_use == StreamUse::Writes { has_subscriber: false } && services.is_one_starting(client.now());
        self.role.hold_offers(are_held);
        if are_held {
            client.poll_within(HOLD_PERIOD);
        }
        Ok(())
    }

    fn interrupt(&mut self, fault: Fault, now: Instant) {
        let error = Error::from(fault.clone());
        self.stream_check = StreamCheck::default();
        if fault.is_of_driver() {
            (self.client, self.waiting_since) = (None, now);
        }
        self.state = match self.state {
            State::Creating => {
                self.last_phase = Phase::Refused(error);
                State::Gone
            }
            _ if matches!(self.control.phase(), Phase::Closing(_)) => State::Gone,
            State::Failed(_) | State::Gone => return,
            _ if self.connection.reconnect && !matches!(fault, Fault::Handle(_)) => {
                self.report.fail(error.clone());
                self.role.interrupted(&fault, None);
                self.report.warn(Topic::Connection, format_args!("{error}. Reconnecting"));
                let retry_at = now + self.next_pause(&fault, now);
                self.schedule.poll_by(retry_at);
                let is_cut_off = matches!(fault, Fault::Archive(_) | Fault::Cluster(_));
                let condition = if is_cut_off { Condition::CutOff } else { Condition::Reconnecting };
                State::Reconnecting { retry_at, condition }
            }
            _ => {
                let error = if error.status.is_final() { error } else { Status::DriverLost.because(error.message) };
                logging::error(format_args!("{}: {error}. This handle is finished", self.report.name()));
                self.report.fail(error.clone());
                self.report.meters.mishap_sender().note_failure();
                self.report.meters.share_mishaps();
                self.role.interrupted(&fault, Some(&error));
                self.client = None;
                State::Failed(error.message)
            }
        };
    }

    /// The pause before the next attempt. Only a fault that may come straight back needs one: a lost driver is waited
    /// for in any case.
    fn next_pause(&mut self, fault: &Fault, now: Instant) -> Duration {
        self.retry_pause = match (fault, &self.state) {
            // The operator who stopped the recording may have more to do.
            (Fault::Archive(ArchiveFault::RecordingStopped { .. }), _) => MAX_RETRY_PAUSE,
            (Fault::DriverLost(..) | Fault::NoDriver { .. }, _) => Duration::ZERO,
            (_, State::Connected { since }) if now > *since + MAX_RETRY_PAUSE => Duration::ZERO,
            _ => (self.retry_pause * 2).clamp(MIN_RETRY_PAUSE, MAX_RETRY_PAUSE),
        };
        self.retry_pause
    }

    fn close(&mut self, now: Instant, deadline: Instant) {
        let client = self.client.as_ref().map(|(client, _)| client);
        let client = client.filter(|client| client.check().is_ok() && !self.has_failed());
        if client.is_none_or(|client| self.role.close(client)) || now >= deadline {
            self.state = State::Gone;
        }
        self.schedule.poll_by(deadline);
    }
}
