//! Serves all of a process's handles on one media driver. Its polls never block, and are given the time.

use super::driver_reports::DriverReports;
use super::role::NewHandle;
use super::slot::{DriverStatus, LONGEST_NAP, Slot};
use aconn_base::deadline::Every;
use aconn_base::error::Error;
use aconn_protocol::client::{DriverFinder, Lifeline, Schedule, Services};
use aconn_protocol::{DriverAbsence, Environment, Outcome};
use aconn_shm::Alarm;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// Every handle is polled this often, all of them together. Most have nothing else to do.
const TICK: Duration = Duration::from_millis(100);
const SHORTEST_NAP: Duration = Duration::from_micros(250);
const SEARCH_PERIOD: Duration = Duration::from_millis(10);

pub struct Conductor {
    /// Declared before `driver`, so that the handles' clients are dropped first.
    slots: Vec<Slot>,
    environment: Rc<dyn Environment>,
    finder: DriverFinder,
    driver: DriverStatus,
    reports: Option<DriverReports>,
    services: Services,
    /// Taken when a driver is found, and released only after this process's clients of it have closed.
    lifeline: Option<Lifeline>,
    tick: Every,
    search: Every,
    /// When a handle next needs the conductor, unless a host or the driver says something first.
    handles_due: Instant,
    /// Those of the handles that wait for a frame, such as an Archive's answer.
    awaiting: Vec<Schedule>,
}

impl Conductor {
    pub fn new(environment: Rc<dyn Environment>, now: Instant) -> Self {
        Self {
            slots: Vec::new(),
            finder: DriverFinder::new(environment.clone()),
            environment,
            driver: Err(DriverAbsence::Unreadable("not yet opened".to_owned())),
            reports: None,
            services: Services::default(),
            lifeline: None,
            tick: Every::new(TICK, now),
            search: Every::new(SEARCH_PERIOD, now),
            handles_due: now,
            awaiting: Vec::new(),
        }
    }

    pub fn add(&mut self, handle: NewHandle, now: Instant) {
        // The handle's host may have just started a driver in the place of one whose end has not been noticed yet.
        let health = self.driver.as_ref().map_or(Ok(()), |driver| driver.check_health());
        self.keep_driver_if(health, now);
        self.search.make_due(now);
        self.slots.push(Slot::new(handle, now));
        self.note_request(now);
    }

    /// A host may have asked for its handle to be polled.
    pub fn note_request(&mut self, now: Instant) {
        self.handles_due = now;
    }

    /// Whether a handle is waiting for a driver, and there is none.
    pub(crate) fn lacks_driver(&self) -> bool {
        self.driver.is_err() && self.slots.iter().any(Slot::wants_driver)
    }

    /// Does what is due, and returns when it should next be called.
    pub fn poll(&mut self, now: Instant) -> Instant {
        debug_assert!(self.driver.iter().all(|driver| driver.now() <= now), "the conductor's time went back");
        let health = self.driver.as_ref().map_or(Ok(()), |driver| driver.poll(now));
        self.keep_driver_if(health, now);
        if let Ok(driver) = &self.driver {
            self.services.poll(driver);
        }
        if self.services.take_news() {
            self.slots.iter().for_each(|slot| slot.schedule.poll_by(now));
            self.handles_due = now;
        }
        // Going through hundreds of idle handles after every nap would cost more than all else that they need.
        let is_due = now >= self.handles_due || self.has_awaited_frame();
        if is_due || !self.driver.as_ref().is_ok_and(|driver| driver.last_response() < now) {
            self.handles_due = self.poll_handles(now);
        }
        self.handles_due.min(now + self.longest_nap(now))
    }

    fn has_awaited_frame(&self) -> bool {
        self.awaiting.iter().any(Schedule::has_awaited_frame)
    }

    /// Sleeps on the calling thread for at most `longest`, or until that is unparked or an awaited frame comes.
    pub(super) fn sleep(&self, longest: Duration) {
        match self.awaiting.iter().filter_map(Schedule::set_alarm).reduce(Alarm::joined_by) {
            None => std::thread::park_timeout(longest),
            Some(_) if self.has_awaited_frame() => {}
            // An unpark does not end this sleep, so it is kept short.
            Some(alarm) => alarm.sleep(longest.min(SHORTEST_NAP)),
        }
    }

    fn poll_handles(&mut self, now: Instant) -> Instant {
        let is_tick = self.tick.is_due(now);
        let has_failure_to_show = is_tick && self.driver.is_err() && self.slots.iter().any(Slot::has_failed);
        let should_search = (self.search.is_due(now) && self.lacks_driver()) || has_failure_to_show;
        let has_found_driver = should_search && self.find_driver(now);
        if let (true, Ok(driver), Some(reports)) = (is_tick, &self.driver, &mut self.reports) {
            reports.pass_on(driver.cnc(), &self.slots, now);
        }
        if let (true, Ok(driver)) = (is_tick, &self.driver) {
            Lifeline::expire_dead(driver, self.services.heartbeats(driver.cnc()));
        }
        let mut next = self.tick.next();
        for slot in &mut self.slots {
            if slot.is_due(now) || is_tick || has_found_driver {
                slot.poll(&self.driver, &mut self.services, &*self.environment, now, self.tick.next());
                self.lifeline.iter().for_each(|lifeline| slot.attach_to(lifeline));
            }
            next = next.min(slot.sample(now));
        }
        self.slots.extract_if(.., |slot| slot.is_gone()).for_each(Slot::leave);
        self.awaiting.clear();
        self.awaiting.extend(self.slots.iter().map(|slot| &slot.schedule).filter(|it| it.awaits_frame()).cloned());
        next
    }

    /// Finishes every handle, after a panic that was not within any one handle's work.
    pub(crate) fn fail_all(&mut self, error: &Error, now: Instant) {
        self.slots.iter_mut().for_each(|slot| slot.fail(error.clone(), now));
        self.driver = Err(DriverAbsence::Unreadable(error.to_string()));
    }

    fn keep_driver_if(&mut self, health: Outcome, now: Instant) {
        if let Err(fault) = health {
            self.slots.iter_mut().for_each(|slot| slot.lose_driver(&fault, now));
            self.driver = Err(DriverAbsence::Unreadable("not yet opened".to_owned()));
            (self.services, self.lifeline) = (Services::default(), None);
            self.search.make_due(now);
        }
    }

    fn find_driver(&mut self, now: Instant) -> bool {
        self.driver = self.finder.find(now);
        self.services = Services::default();
        self.lifeline = self.driver.as_ref().ok().and_then(Lifeline::take);
        self.reports = self.driver.as_ref().ok().map(|driver| DriverReports::new(driver.cnc(), now));
        self.driver.is_ok()
    }

    fn longest_nap(&self, now: Instant) -> Duration {
        match &self.driver {
            Ok(driver) if driver.has_responses() => Duration::ZERO,
            // One response is often followed by another, such as a session after its subscription.
            Ok(driver) => ((now - driver.last_response()) / 2).clamp(SHORTEST_NAP, LONGEST_NAP),
            Err(_) => LONGEST_NAP,
        }
    }
}
