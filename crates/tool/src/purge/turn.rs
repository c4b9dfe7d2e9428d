//! Has the purges of one Archive take turns. An Archive changes a channel whatever it holds, so one purge could write over
//! the trace of another, or remove the spacer that the other relies on.

use crate::archives::Archives;
use crate::console::say;
use crate::signals::{Stop, TICK};
use aconn_launcher::host_file;
use std::fs::{File, TryLockError};

/// It lasts until it is dropped. It holds no lock where the temporary directory cannot be written, since a purge must
/// work on a full disk.
pub struct Turn {
    _lock: Option<File>,
}

impl Turn {
    /// None if a signal came first.
    pub fn await_own(archives: &Archives, stop: &Stop) -> Option<Self> {
        let config = &archives.configs[0];
        let driver = config.control_request_channel.is_ipc().then_some(&archives.connection.directory);
        let lock = host_file::open("purge", format!("{} {driver:?}", config.address()).as_bytes()).ok();
        let is_taken = || lock.iter().any(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)));
        if is_taken() {
            say("waiting for another purge of this Archive");
            while is_taken() {
                stop.sleep(TICK).then_some(())?;
            }
        }
        Some(Self { _lock: lock })
    }
}
