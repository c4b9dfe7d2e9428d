//! Looks for a running driver.

use super::Driver;
use crate::{DriverAbsence, Environment};
use aconn_base::ids::EpochMillis;
use aconn_shm::{Cnc, counter_type, system_counter};
use std::io;
use std::rc::Rc;
use std::time::Instant;

pub struct DriverFinder {
    environment: Rc<dyn Environment>,
    /// The heartbeat that was seen first. A driver whose process cannot be seen is alive once that changes.
    first_heartbeat: Option<EpochMillis>,
}

impl DriverFinder {
    pub fn new(environment: Rc<dyn Environment>) -> Self {
        Self { environment, first_heartbeat: None }
    }

    pub fn find(&mut self, now: Instant) -> Result<Driver, DriverAbsence> {
        let cnc = self.environment.open_cnc().map_err(unreadable)?;
        let heartbeat = cnc.heartbeat().ok_or(DriverAbsence::Stopped(cnc.pid()))?;
        let has_ticked = *self.first_heartbeat.get_or_insert(heartbeat) != heartbeat;
        let is_running = self.environment.is_driver_running(&cnc);
        if is_running == Some(false) && !has_ticked {
            return Err(DriverAbsence::Stopped(cnc.pid()));
        }
        if is_too_old(&cnc) {
            return Err(DriverAbsence::TooOld(cnc.pid()));
        }
        self.first_heartbeat = None;
        Ok(Driver::new(self.environment.clone(), cnc, is_running == Some(true), now))
    }
}

fn unreadable(error: io::Error) -> DriverAbsence {
    match error.kind() {
        io::ErrorKind::PermissionDenied => DriverAbsence::Forbidden,
        io::ErrorKind::OutOfMemory => DriverAbsence::NoMemory,
        _ => DriverAbsence::Unreadable(error.to_string()),
    }
}

/// `cnc.dat` names no release before 1.43, so the age of a driver is told by its counters.
fn is_too_old(cnc: &Cnc) -> bool {
    let last = cnc.counter(system_counter::SLOW_NAME_LOOKUPS);
    !last.is_some_and(|last| last.is_allocated() && last.type_id() == counter_type::SYSTEM)
}
