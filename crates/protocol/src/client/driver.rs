//! The connection to one run of a media driver, which all of a process's clients share.

use super::barrier::Barrier;
use super::protocol::{Command, Response};
use super::recording_watch::RecordingWatches;
use super::schedule::Schedule;
use super::survey::Survey;
use crate::{DriverLoss, Environment, Fault, Outcome};
use aconn_base::deadline::Every;
use aconn_base::ids::{ClientId, CorrelationId, EpochMillis, RingPosition};
use aconn_shm::Cnc;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A driver's heartbeat ticks once a second, so a shorter timeout would take a live driver for dead.
const MIN_HEARTBEAT_TIMEOUT: Duration = Duration::from_millis(1500);
const KEEP_ALIVE_PERIOD: Duration = Duration::from_millis(100);
const HEALTH_CHECK_PERIOD: Duration = Duration::from_millis(20);
/// How many responses one poll takes.
const MAX_RESPONSES: usize = 4096;

/// A client, which shows the driver at each keep-alive that it is still there.
pub(super) trait Heartbeat {
    fn beat(&self, now: EpochMillis);
}

/// The responses to one request or client that have not been taken yet.
pub(super) struct Inbox {
    pub id: CorrelationId,
    pub responses: RefCell<VecDeque<Response>>,
    schedule: Schedule,
    driver: Driver,
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.driver.0.inboxes.borrow_mut().remove(&self.id);
    }
}

struct Shared {
    environment: Rc<dyn Environment>,
    cnc: Arc<Cnc>,
    /// The driver is known to be the process that `cnc.dat` names.
    is_process_visible: bool,
    now: Cell<Instant>,
    /// The commands that the ring had no room for.
    unsent: RefCell<VecDeque<(i32, Vec<u8>)>>,
    responses_read: Cell<RingPosition>,
    /// Every command before this position has had its responses read.
    commands_answered: Cell<RingPosition>,
    last_response: Cell<Instant>,
    inboxes: RefCell<BTreeMap<CorrelationId, Weak<Inbox>>>,
    clients: RefCell<Vec<Weak<dyn Heartbeat>>>,
    last_keep_alive: Cell<EpochMillis>,
    keep_alive: RefCell<Every>,
    health_check: RefCell<Every>,
    survey: RefCell<Survey>,
    /// When each Archive last had no replay to spare for a client of this process.
    replay_refusals: RefCell<BTreeMap<String, Instant>>,
    recording_watches: RecordingWatches,
}

#[derive(Clone)]
pub struct Driver(Rc<Shared>);

impl Driver {
    pub(super) fn new(environment: Rc<dyn Environment>, cnc: Cnc, is_process_visible: bool, now: Instant) -> Self {
        Self(Rc::new(Shared {
            is_process_visible,
            now: now.into(),
            unsent: RefCell::default(),
            responses_read: cnc.response_position().into(),
            commands_answered: Cell::default(),
            last_response: now.into(),
            inboxes: RefCell::default(),
            clients: RefCell::default(),
            last_keep_alive: environment.epoch_millis().into(),
            keep_alive: Every::new(KEEP_ALIVE_PERIOD, now).into(),
            health_check: Every::new(HEALTH_CHECK_PERIOD, now).into(),
            survey: Survey::new(&cnc, now).into(),
            replay_refusals: RefCell::default(),
            recording_watches: RecordingWatches::default(),
            cnc: Arc::new(cnc),
            environment,
        }))
    }

    pub fn cnc(&self) -> &Arc<Cnc> {
        &self.0.cnc
    }

    pub fn environment(&self) -> &dyn Environment {
        &*self.0.environment
    }

    /// The time of the last poll.
    pub fn now(&self) -> Instant {
        self.0.now.get()
    }

    /// When a response to one of this process's clients last came. Others tend to follow.
    pub fn last_response(&self) -> Instant {
        self.0.last_response.get()
    }

    pub(super) fn survey(&self) -> std::cell::Ref<'_, Survey> {
        self.0.survey.borrow()
    }

    pub(crate) fn replay_refusals(&self) -> &RefCell<BTreeMap<String, Instant>> {
        &self.0.replay_refusals
    }

    pub(super) fn recording_watches(&self) -> &RecordingWatches {
        &self.0.recording_watches
    }

    pub fn lost(&self, loss: DriverLoss) -> Fault {
        Fault::DriverLost(self.cnc().directory().to_owned(), loss)
    }

    /// Takes the responses and sends keep-alives. After a fault, no client of this connection can be used.
    pub fn poll(&self, now: Instant) -> Outcome {
        self.0.now.set(now);
        if self.0.health_check.borrow_mut().is_due(now) {
            self.check_health()?;
        }
        if self.0.keep_alive.borrow_mut().is_due(now) {
            self.keep_alive()?;
        }
        self.flush();
        self.read_responses()?;
        self.0.survey.borrow_mut().poll(self.cnc(), now, |barrier| self.has_passed(barrier));
        Ok(())
    }

    /// Fails if the driver has shut down, exited or been replaced. Its heartbeat shows that only after a whole timeout.
    pub fn check_health(&self) -> Outcome {
        let Shared { environment, cnc, is_process_visible, .. } = &*self.0;
        if cnc.heartbeat().is_none() {
            Err(self.lost(DriverLoss::ShutDown))
        } else if *is_process_visible && environment.has_driver_exited(cnc) {
            Err(self.lost(DriverLoss::Exited))
        } else if !environment.is_current(cnc) {
            Err(self.lost(DriverLoss::Replaced))
        } else {
            Ok(())
        }
    }

    /// Whether the driver has shown a heartbeat within `timeout`, which may differ from one handle to the next.
    pub fn is_responsive(&self, timeout: Duration) -> bool {
        let age_millis = self.environment().epoch_millis() - self.cnc().heartbeat().unwrap_or_default();
        age_millis <= timeout.max(MIN_HEARTBEAT_TIMEOUT).as_millis() as i64
    }

    fn keep_alive(&self) -> Outcome {
        let now = self.environment().epoch_millis();
        // The driver may be in the middle of dropping these clients.
        if now - self.0.last_keep_alive.replace(now) > self.cnc().client_liveness().as_millis() as i64 {
            return Err(self.lost(DriverLoss::Paused));
        }
        self.0.clients.borrow_mut().retain(|client| client.upgrade().map(|client| client.beat(now)).is_some());
        Ok(())
    }

    fn read_responses(&self) -> Outcome {
        let taken = self.cnc().commands_taken();
        let (mut position, end) = (self.0.responses_read.get(), self.cnc().response_position());
        for _ in 0..MAX_RESPONSES {
            if position >= end {
                self.0.commands_answered.set(taken);
                break;
            }
            let start = position;
            let (kind, body) = self.cnc().read_response(&mut position).map_err(|_| self.lost(DriverLoss::Lapped))?;
            let Some((id, response)) = Response::decode(kind, &body, start) else { continue };
            if let Response::CounterReady { counter_id } = response
                && let Some(counter) = self.cnc().counter(counter_id)
                && counter.type_id() == aconn_shm::counter_type::RECORDING_POSITION
            {
                self.0.recording_watches.note_recording_counter(counter, self.now());
                self.0.last_response.set(self.now());
            }
            let inbox = self.0.inboxes.borrow().get(&id).and_then(Weak::upgrade);
            if let Some(inbox) = inbox {
                inbox.responses.borrow_mut().push_back(response);
                inbox.schedule.poll_by(self.now());
                self.0.last_response.set(self.now());
            }
        }
        self.0.responses_read.set(position);
        Ok(())
    }

    /// Whether the next poll has responses to take.
    pub fn has_responses(&self) -> bool {
        self.0.responses_read.get() < self.cnc().response_position()
    }

    /// An inbox for a new id, whose responses bring `schedule` forward.
    pub(super) fn open_inbox(&self, schedule: &Schedule) -> Rc<Inbox> {
        let id = self.cnc().next_correlation_id();
        let inbox =
            Rc::new(Inbox { id, responses: RefCell::default(), schedule: schedule.clone(), driver: self.clone() });
        self.0.inboxes.borrow_mut().insert(id, Rc::downgrade(&inbox));
        inbox
    }

    /// Has `client` beat for as long as someone else holds it.
    pub(super) fn keep_client_alive(&self, client: Rc<dyn Heartbeat>) {
        self.0.clients.borrow_mut().push(Rc::downgrade(&client));
    }

    pub(super) fn send(&self, command: &Command, client_id: ClientId, correlation_id: CorrelationId) {
        self.0.unsent.borrow_mut().push_back(command.encode(client_id, correlation_id));
        self.flush();
    }

    pub(super) fn has_passed(&self, barrier: &mut Barrier) -> bool {
        if matches!(barrier, Barrier::Unsent) && self.flush() {
            let (kind, body) = Command::KeepAlive.encode(ClientId(-1), CorrelationId::NONE);
            *barrier = self.cnc().send_command(kind, &body).map_or(Barrier::Unsent, Barrier::Sent);
        }
        matches!(*barrier, Barrier::Sent(position) if self.0.commands_answered.get() >= position)
    }

    /// True if no command is left unsent.
    fn flush(&self) -> bool {
        let mut unsent = self.0.unsent.borrow_mut();
        while unsent.front().is_some_and(|(kind, body)| self.cnc().send_command(*kind, body).is_some()) {
            unsent.pop_front();
        }
        unsent.is_empty()
    }
}
