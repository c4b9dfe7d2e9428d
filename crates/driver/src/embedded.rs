//! Shares one embedded driver among all of a process's handles that name the same directory.

use super::directory::{Directory, canonical};
use super::pinning::Pinning;
use super::running::Running;
use aconn_base::config::DriverConfig;
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::error::Result;
use aconn_base::logging;
use aconn_base::os::{self, Access, PerProcess};
use aconn_base::report::lock;
use aconn_shm::{Cnc, Counter};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// A directory's driver and how many use it. The lock is held while it starts and stops.
type SharedDriver = Arc<Mutex<(Option<Running>, usize)>>;

/// The drivers of this process, by directory. None stands for the private directory.
static DRIVERS: PerProcess<Mutex<HashMap<Option<PathBuf>, SharedDriver>>> = PerProcess::new();

/// One use of an embedded driver. The driver stops when the last is dropped.
pub struct EmbeddedDriver {
    slot: SharedDriver,
    directory: PathBuf,
    /// With the next three fields, what is needed to start the driver again.
    named: Option<PathBuf>,
    config: DriverConfig,
    access: Access,
    pinning: Pinning,
}

impl EmbeddedDriver {
    /// Starts the driver for `directory`, or joins the one that this process runs there.
    pub fn acquire(directory: Option<&Path>, config: &DriverConfig, timeout: Duration) -> Result<Self> {
        let named = directory.map(canonical);
        let slot = {
            let mut drivers = lock(DRIVERS.get());
            drivers.retain(|_, slot| Arc::strong_count(slot) > 1);
            drivers.entry(named.clone()).or_default().clone()
        };
        let mut guard = lock(&slot);
        let (running, users) = &mut *guard;
        let running = match running {
            Some(running) => config.check_against(&running.config).map(|()| running)?,
            None => {
                let config = config.resolved();
                let (access, pinning) = (config.access()?, Pinning::new(&config)?);
                // The new driver may need the room of the last one's logs.
                let mut backoff = Backoff::sleeping_until(Deadline::after(timeout));
                while os::is_unmapping() && backoff.pause() {}
                let directory = Directory::take(directory, access, timeout)?;
                running.insert(Running::start(directory, config, pinning)?)
            }
        };
        *users += 1;
        Ok(Self {
            directory: running.directory.path.clone(),
            slot: slot.clone(),
            named,
            access: running.directory.access,
            config: running.config.clone(),
            pinning: running.pinning.clone(),
        })
    }

    /// Nothing can connect to a driver whose files are deleted, so this starts another. Gives its directory.
    pub fn restart_if_deleted(&self) -> Option<PathBuf> {
        let (running, _) = &mut *self.slot.try_lock().ok()?;
        if let Some(mut deleted) = running.take_if(|running| Cnc::is_missing(&running.directory.path)) {
            deleted.lingering.clear();
        }
        if running.is_none() {
            let started = Directory::take(self.named.as_deref(), self.access, Duration::ZERO)
                .and_then(|directory| Running::start(directory, self.config.clone(), self.pinning.clone()));
            *running = started.inspect_err(|error| logging::warn(format_args!("{error}"))).ok();
        }
        running.as_ref().map(|running| running.directory.path.clone())
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn access(&self) -> Access {
        self.access
    }

    /// Keeps the driver running until it has freed a closed publication's `counter`, or until `deadline`.
    pub fn linger_for(&self, counter: Counter, deadline: Deadline) {
        if let (Some(running), _) = &mut *lock(&self.slot) {
            running.lingering.retain(|(counter, deadline)| counter.is_allocated() && !deadline.has_passed());
            running.lingering.push((counter, deadline));
        }
    }
}

impl Drop for EmbeddedDriver {
    fn drop(&mut self) {
        let (running, users) = &mut *lock(&self.slot);
        *users -= 1;
        running.take_if(|_| *users == 0);
    }
}
