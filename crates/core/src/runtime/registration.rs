//! A host's hold on one handle that a conductor serves.

use super::control::{Control, Phase};
use super::descriptor::Descriptor;
use super::role::NewHandle;
use super::threads::{ConductorThread, Pin};
use super::waker::Waker;
use aconn_base::deadline::Deadline;
use aconn_base::error::Result;
use aconn_base::logging::Lease;
use aconn_driver::{EmbeddedDriver, canonical, default_directory};
use aconn_launcher::EmbeddedArchive;
use aconn_protocol::Trust;
use aconn_shm::Counter;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a handle that is dropped has to finish its work on the conductor.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

/// A handle's place on a conductor. Dropping it closes the handle there. The fields are dropped in this order.
pub struct Registration {
    waker: Waker,
    _pin: Option<Pin>,
    thread: Option<Arc<ConductorThread>>,
    _archive: Option<EmbeddedArchive>,
    /// The driver and the Archive each stop with their last handle, on the thread that closes that.
    embedded: Option<Arc<EmbeddedDriver>>,
    _log: Option<Lease>,
}

impl Registration {
    /// Returns once the handle has connected. Starting an embedded driver or Archive can block, so that is done on this thread.
    pub fn start(handle: NewHandle) -> Result<Self> {
        let (log, connection) = (Lease::take(), &handle.connection);
        let acquire =
            |settings| EmbeddedDriver::acquire(connection.directory.as_deref(), settings, connection.driver_timeout);
        let embedded = connection.embedded.as_ref().map(acquire).transpose()?.map(Arc::new);
        let archive = connection.embedded_archive.as_ref().zip(embedded.as_ref());
        let archive = archive.map(|(recordings, driver)| EmbeddedArchive::acquire(recordings, connection, driver));
        let archive = archive.transpose()?;
        let directory = match &embedded {
            Some(driver) => driver.directory().to_owned(),
            None => connection.directory.clone().unwrap_or_else(default_directory),
        };
        let trust = Trust::of(embedded.as_ref().map(|driver| driver.directory()).or(connection.directory.as_deref()));
        trust.check(&directory)?;
        let is_private = embedded.is_some() && connection.directory.is_none();
        let key = (!is_private).then(|| canonical(&directory));
        let thread = ConductorThread::find_or_start(key, std::path::absolute(&directory).unwrap_or(directory), trust)?;
        let pin = connection.conductor_cpu.map(|cpu| Pin::take(&thread, cpu)).transpose()?;
        let waker = thread.waker_for(handle.control.clone());
        thread.add(handle, embedded.as_ref().map(Arc::downgrade))?;
        waker.wake();
        let registration =
            Self { waker, _pin: pin, thread: Some(thread), _archive: archive, embedded, _log: Some(log) };
        match registration.waker.control.await_settled() {
            Phase::Refused(error) => Err(error),
            _ => Ok(registration),
        }
    }

    /// For a handle whose conductor the caller polls itself, as the simulator does. Its close does not wait.
    pub fn without_thread(control: Arc<Control>) -> Self {
        Self {
            waker: Waker { control, conductor: None },
            _pin: None,
            thread: None,
            _archive: None,
            embedded: None,
            _log: None,
        }
    }

    pub(crate) fn waker(&self) -> &Waker {
        &self.waker
    }

    /// Has the conductor make `descriptor` readable whenever the handle has something for its host.
    pub(crate) fn keep_up_to_date(&self, descriptor: &Arc<Descriptor>) {
        _ = self.waker.control.descriptor.set(Arc::downgrade(descriptor));
        self.waker.wake();
    }

    /// Closes the handle. Its role has until `deadline` to finish its work.
    pub fn close(&self, deadline: Instant) {
        self.waker.control.request_close(deadline);
        if self.thread.is_some() {
            self.waker.wake();
            self.waker.control.await_settled();
        }
    }

    /// Keeps an embedded driver running until it has freed a closed publication's `counter`, or until `deadline`.
    pub(crate) fn linger_for(&self, counter: &Counter, deadline: Deadline) {
        self.embedded.iter().for_each(|driver| driver.linger_for(counter.clone(), deadline));
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if self.thread.is_some() {
            self.close(Instant::now() + CLOSE_TIMEOUT);
        }
    }
}
