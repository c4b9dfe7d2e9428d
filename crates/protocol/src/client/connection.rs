//! One client of a driver: its id, its heartbeat, and whether the driver still knows it.

use super::driver::{Driver, Heartbeat, Inbox};
use super::protocol::{Command, Response};
use super::recording_watch::RecordingWatch;
use super::schedule::Schedule;
use crate::{DriverLoss, Outcome};
use aconn_base::config::Connection;
use aconn_base::ids::{ClientId, CorrelationId, EpochMillis, StreamId};
use aconn_shm::{Cnc, Counter, Image};
use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The least `liveness` for `Client::with_liveness`. A driver looks for dead clients once a second by default, so with
/// this it frees the publishers of a dead subscriber within 1.5 s.
pub const SHORTEST_LIVENESS: Duration = Duration::from_millis(400);

struct ClientState {
    driver: Driver,
    /// The id of this inbox is the client's id.
    inbox: Rc<Inbox>,
    schedule: Schedule,
    timeout: Duration,
    /// The driver makes this counter when it takes the client's first request.
    heartbeat: OnceCell<Counter>,
    /// How far in the past each heartbeat is dated.
    backdating_millis: i64,
}

impl ClientState {
    fn id(&self) -> ClientId {
        ClientId(self.inbox.id.0)
    }

    /// False once the driver has dropped this client.
    fn is_alive(&self) -> bool {
        let mut responses = self.inbox.responses.borrow_mut();
        if let Some(&Response::CounterReady { counter_id }) = responses.front() {
            responses.pop_front();
            let counter = Counter::new(self.driver.cnc(), counter_id);
            match counter.filter(|counter| counter.registration_id() == self.id().into()) {
                // The first heartbeat is written at once, so that it is dated back before the client holds a publisher.
                Some(counter) => {
                    counter.declare_ringing();
                    self.stamp(self.heartbeat.get_or_init(|| counter), self.driver.environment().epoch_millis())
                }
                None => responses.push_front(Response::ClientTimeout),
            }
        }
        let has_timed_out = responses.iter().any(|response| matches!(response, Response::ClientTimeout));
        !has_timed_out && self.heartbeat.get().is_none_or(Counter::is_allocated)
    }

    fn stamp(&self, heartbeat: &Counter, now: EpochMillis) {
        heartbeat.set((now - self.backdating_millis).0);
    }
}

impl Heartbeat for ClientState {
    fn beat(&self, now: EpochMillis) {
        if let (true, Some(heartbeat)) = (self.is_alive(), self.heartbeat.get()) {
            self.stamp(heartbeat, now);
        }
    }
}

impl Drop for ClientState {
    fn drop(&mut self) {
        self.driver.send(&Command::Close, self.id(), CorrelationId::NONE);
    }
}

/// The client closes when its last clone is dropped. Each of its publications and subscriptions holds a clone.
#[derive(Clone)]
pub struct Client(Rc<ClientState>);

impl Client {
    /// `timeout` bounds each request, and the driver's silence.
    pub fn new(driver: &Driver, timeout: Duration, schedule: &Schedule) -> Self {
        Self::backdated(driver, timeout, schedule, Duration::ZERO)
    }

    /// Another client of the same handle, which the driver drops about `liveness` after this process dies or stops.
    /// A driver has one timeout for all, so this client's heartbeats are dated back by the difference.
    pub fn with_liveness(&self, liveness: Duration, connection: &Connection) -> Self {
        // An embedded driver dies and stops with this process, so an early end would free nobody.
        let liveness = if connection.embedded.is_some() { Duration::MAX } else { liveness };
        let backdating = self.cnc().client_liveness().saturating_sub(liveness);
        Self::backdated(self.driver(), self.0.timeout, &self.0.schedule, backdating)
    }

    fn backdated(driver: &Driver, timeout: Duration, schedule: &Schedule, backdating: Duration) -> Self {
        let state = Rc::new(ClientState {
            driver: driver.clone(),
            inbox: driver.open_inbox(schedule),
            schedule: schedule.clone(),
            timeout,
            heartbeat: OnceCell::new(),
            backdating_millis: backdating.as_millis() as i64,
        });
        driver.keep_client_alive(state.clone());
        Self(state)
    }

    pub fn id(&self) -> ClientId {
        self.0.id()
    }

    pub fn driver(&self) -> &Driver {
        &self.0.driver
    }

    pub(super) fn schedule(&self) -> &Schedule {
        &self.0.schedule
    }

    pub(super) fn timeout(&self) -> Duration {
        self.0.timeout
    }

    /// None until the driver has taken this client's first request.
    pub(super) fn heartbeat(&self) -> Option<&Counter> {
        self.0.heartbeat.get()
    }

    pub fn cnc(&self) -> &Arc<Cnc> {
        self.driver().cnc()
    }

    pub fn now(&self) -> Instant {
        self.driver().now()
    }

    /// Fails once this client is of no more use.
    pub fn check(&self) -> Outcome {
        if !self.0.is_alive() {
            Err(self.driver().lost(DriverLoss::ClientTimedOut))
        } else if !self.driver().is_responsive(self.0.timeout) {
            Err(self.driver().lost(DriverLoss::Silent))
        } else {
            Ok(())
        }
    }

    pub fn poll_within(&self, delay: Duration) {
        self.0.schedule.poll_by(self.now() + delay);
    }

    /// For a wait that began at `start`: the longer it has lasted, the less often it is worth a look.
    pub fn poll_soon(&self, start: Instant) {
        let waited = self.now().saturating_duration_since(start);
        self.poll_within((waited / 4).clamp(Duration::from_micros(100), Duration::from_millis(8)));
    }

    /// Has this handle polled as soon as `image` has a frame, if its writer wakes readers.
    pub fn poll_on_frame(&self, image: &Arc<Image>, stream_id: StreamId) {
        self.0.schedule.await_frame(image, stream_id);
    }

    /// Has this handle polled when the Archive at `address` may have a new recording of the stream.
    pub fn watch_recordings(&self, address: String, stream_id: StreamId) -> RecordingWatch {
        self.driver().recording_watches().join(address, stream_id, &self.0.schedule, self.now())
    }

    /// A stream id that no valid `streamId` equals, and that another handle is unlikely to choose.
    pub fn private_stream_id(&self) -> StreamId {
        StreamId(-2 - (self.driver().environment().random() % (i32::MAX as u64)) as i32)
    }
}
