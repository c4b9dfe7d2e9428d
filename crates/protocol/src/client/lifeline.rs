//! Tells a process that has died from one that has only paused, which a driver cannot do.
//!
//! A process locks one byte of `cnc.dat`, and names that byte beside its clients' heartbeats. The kernel ends the lock
//! with the process, in whatever container. A neighbour that finds it gone has the driver time those clients out.

use super::{Client, Driver};
use aconn_base::ids::EpochMillis;
use aconn_base::os::LifeLock;
use aconn_shm::CounterRecord;
use std::fs::File;

/// A client with a younger heartbeat is not worth a system call.
const SILENCE_MILLIS: i64 = 150;

pub struct Lifeline {
    _lock: LifeLock,
    byte: i64,
}

impl Lifeline {
    /// None if the lock cannot be had. The clients of this process then last for the driver's whole timeout.
    pub fn take(driver: &Driver) -> Option<Self> {
        // Byte 0 is the one that an embedded driver locks.
        let byte = driver.cnc().next_correlation_id().0 + 1;
        Some(Self { _lock: LifeLock::take_byte(open(driver)?, byte).ok()?, byte })
    }

    /// Lets neighbours end `client` once this lifeline has ended. It must outlast the client.
    pub fn attach(&self, client: &Client) {
        client.heartbeat().inspect(|heartbeat| heartbeat.name_lifeline(self.byte));
    }

    /// Has the driver time out, at its next look, each of these clients whose process has died.
    pub fn expire_dead<'a>(driver: &Driver, heartbeats: impl Iterator<Item = CounterRecord<'a>>) {
        let silent_since = driver.environment().epoch_millis() - SILENCE_MILLIS;
        for heartbeat in heartbeats {
            let last_beat = heartbeat.last_beat();
            let is_held = |byte| LifeLock::is_byte_held(&open(driver)?, byte).ok();
            if (EpochMillis(1)..silent_since).contains(&last_beat)
                && heartbeat.lifeline().and_then(is_held) == Some(false)
            {
                heartbeat.expire(last_beat);
            }
        }
    }
}

/// None unless the file is still this driver's.
fn open(driver: &Driver) -> Option<File> {
    let environment = driver.environment();
    environment.open_cnc_file().ok().filter(|_| environment.is_current(driver.cnc()))
}
