//! Tells a process that has died from one that has only paused, which a driver cannot do.
//!
//! A process locks one byte of `cnc.dat`, and names that byte beside its clients' heartbeats. The kernel ends the lock
//! with the process, in whatever container. A neighbour that finds it gone has the driver time those clients out.

use super::{Client, Driver};
use crate::shm::CounterRecord;
use std::fs::File;
use std::os::fd::AsRawFd;

/// A client with a younger heartbeat is not worth a system call.
const SILENCE_MILLIS: i64 = 150;

pub struct Lifeline {
    /// Closing it ends the lock.
    _file: File,
    byte: i64,
}

impl Lifeline {
    /// None if the lock cannot be had. The clients of this process then last for the driver's whole timeout.
    pub fn take(driver: &Driver) -> Option<Self> {
        let (file, byte) = (open(driver)?, driver.cnc().next_correlation_id());
        lock(&file, libc::F_OFD_SETLK, libc::F_RDLCK, byte).map(|_| Self { _file: file, byte })
    }

    /// Lets neighbours end `client` once this lifeline has ended. It must outlast the client.
    pub fn attach(&self, client: &Client) {
        client.0.heartbeat.get().inspect(|heartbeat| heartbeat.name_lifeline(self.byte));
    }

    /// Has the driver time out, at its next look, each of these clients whose process has died.
    pub fn expire_dead<'a>(driver: &Driver, heartbeats: impl Iterator<Item = CounterRecord<'a>>) {
        let silent_since = driver.environment().epoch_millis() - SILENCE_MILLIS;
        for heartbeat in heartbeats {
            let last_beat = heartbeat.value();
            // A lock shows only to another opening of the file, so this one is not the lifeline's own.
            let is_free = |byte| open(driver).and_then(|file| lock(&file, libc::F_OFD_GETLK, libc::F_WRLCK, byte));
            if (1..silent_since).contains(&last_beat) && heartbeat.lifeline().and_then(is_free) == Some(libc::F_UNLCK) {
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

/// Gives the kind of lock that `command` leaves in its request. It never waits.
fn lock(file: &File, command: i32, kind: i32, byte: i64) -> Option<i32> {
    let mut request =
        libc::flock { l_type: kind as i16, l_whence: libc::SEEK_SET as i16, l_start: byte, l_len: 1, l_pid: 0 };
    // SAFETY: the file is open, and both commands take a pointer to a `flock`, which outlives the call.
    let result = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut request) };
    (result == 0).then_some(request.l_type.into())
}
