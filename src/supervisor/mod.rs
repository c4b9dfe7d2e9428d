//! The library thread behind each handle. It keeps the Aeron client alive, and rebuilds it when it is lost.
//!
//! Aeron has no reconnect, so any loss, of the driver or of the Archive, is met the same way: all is closed and made anew.

mod mirror;
mod watch;

pub use mirror::MirrorKey;

use crate::aeron::{Client, Cnc, EmbeddedDriver, Interrupt, default_directory};
use crate::config::Connection;
use crate::deadline::Deadline;
use crate::error::{Error, Result, Status};
use crate::metrics::Meters;
use crate::os;
use crate::report::{Report, Topic};
use mirror::Mirror;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use watch::Watch;

const IDLE_NAP: Duration = Duration::from_millis(8);
const BUSY_NAP: Duration = Duration::from_micros(250);
/// While another thread keeps watch, only keep-alives and metrics are due.
const WATCHED_NAP: Duration = Duration::from_millis(100);
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What a source or a sink does on the thread.
pub trait Role: Send + 'static {
    type Meters: Meters;
    /// What lasts as long as one connection.
    type Link;
    /// About the longest that a new session or a fault goes unnoticed.
    const LONGEST_NAP: Duration = IDLE_NAP;

    /// An Archive's answers do not come from the driver, so no other thread can watch for them.
    fn uses_archive(&self) -> bool;
    fn connect(&mut self, client: &Client) -> Result<Self::Link>;
    /// Does what is due. True if more is expected soon.
    fn tend(&mut self, link: &mut Self::Link) -> Result<bool>;
    /// The connection is about to be closed, or an attempt to rebuild it failed. If `is_final`, there will be no other.
    fn interrupted(&mut self, error: &Error, is_final: bool);
    /// A connection has been rebuilt.
    fn restored(&mut self);
    /// Called with or without a connection, to free what the host's thread has let go of.
    fn sweep(&mut self);
    fn close(&mut self, link: Self::Link, embedded: Option<&EmbeddedDriver>, deadline: Deadline);
}

pub struct Supervisor {
    thread: Option<JoinHandle<()>>,
    interrupt: Interrupt,
    _log: crate::runtime::logging::Lease,
}

impl Supervisor {
    /// Returns once the role has connected.
    pub fn start<R: Role>(role: R, connection: Connection, report: Arc<Report<R::Meters>>) -> Result<Self> {
        let (interrupt, _log) = (Interrupt::default(), crate::runtime::logging::Lease::take());
        let (outcome, first_outcome) = mpsc::channel();
        let worker =
            Worker { role, connection, report, interrupt: interrupt.clone(), creator: Some(outcome), embedded: None };
        let name = format!("aconn-{}", R::Meters::KIND);
        let thread = os::with_signals_blocked(|| thread::Builder::new().name(name).spawn(|| worker.run()))
            .map_err(|error| Status::DriverRefused.because(format!("cannot start a thread: {error}")))?;
        let supervisor = Self { thread: Some(thread), interrupt, _log };
        first_outcome.recv().unwrap_or_else(|_| Err(Status::Panic.because("the library's thread ended")))?;
        Ok(supervisor)
    }

    pub fn wake(&self) {
        if let Some(thread) = &self.thread {
            thread.thread().unpark();
        }
    }

    /// Closes the connection, politely until `deadline`.
    pub fn stop(&mut self, deadline: Deadline) {
        self.interrupt.raise(deadline);
        self.wake();
        if let Some(thread) = self.thread.take() {
            _ = thread.join();
        }
    }
}

impl Drop for Supervisor {
    fn drop(&mut self) {
        self.stop(Deadline::after(Duration::from_millis(500)));
    }
}

struct Worker<R: Role> {
    role: R,
    connection: Connection,
    report: Arc<Report<R::Meters>>,
    interrupt: Interrupt,
    /// Waits for the first connection.
    creator: Option<mpsc::Sender<Result<()>>>,
    embedded: Option<EmbeddedDriver>,
}

impl<R: Role> Worker<R> {
    fn run(mut self) {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.serve()));
        let Err(error) = outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic))) else { return };
        if let Some(creator) = self.creator.take() {
            _ = creator.send(Err(error));
        } else if self.interrupt.deadline().is_none() {
            let error = if error.status.is_final() { error } else { Status::DriverLost.because(error.message) };
            log::error!("{}: {error}. This handle is finished", self.report.name());
            self.report.fail(error.clone());
            self.role.interrupted(&error, true);
            // An embedded driver stays for as long as a handle of it is open.
            self.rest(Deadline::after(Duration::MAX));
        }
    }

    /// Returns when the handle closes, or fails for good.
    fn serve(&mut self) -> Result<()> {
        let mut pause = Duration::ZERO;
        loop {
            match self.connect() {
                Err(error) => self.survive(error)?,
                Ok((mut link, client)) => {
                    let proven_at = Deadline::after(MAX_RETRY_PAUSE);
                    self.announce(&client);
                    match self.tend(&client, &mut link) {
                        Ok(deadline) => {
                            self.role.close(link, self.embedded.as_ref(), deadline);
                            return Ok(());
                        }
                        Err(error) => {
                            // Only a fault that may come straight back needs a pause. A lost driver is waited for.
                            if proven_at.has_passed() || error.status == Status::DriverLost {
                                pause = Duration::ZERO;
                            }
                            self.survive(error)?;
                        }
                    }
                }
            }
            self.rest(Deadline::after(pause));
            pause = (pause * 2).clamp(IDLE_NAP, MAX_RETRY_PAUSE);
        }
    }

    fn connect(&mut self) -> Result<(R::Link, Client)> {
        let directory = self.driver_directory()?;
        let Connection { driver_timeout, name, .. } = &self.connection;
        let client = Client::connect(&directory, *driver_timeout, name, &self.interrupt)?;
        Ok((self.role.connect(&client)?, client))
    }

    /// Starts or joins the embedded driver, if there is to be one.
    fn driver_directory(&mut self) -> Result<PathBuf> {
        let Connection { directory, embedded, driver_timeout, .. } = &self.connection;
        let Some(config) = embedded else { return Ok(directory.clone().unwrap_or_else(default_directory)) };
        if self.embedded.is_none() {
            self.embedded = Some(EmbeddedDriver::acquire(directory.as_deref(), config, *driver_timeout)?);
        }
        self.release_deleted_driver();
        let deleted = || Status::DriverLost.because("the embedded driver's files were deleted");
        self.embedded.as_ref().map(|driver| driver.directory().to_owned()).ok_or_else(deleted)
    }

    /// Nothing can connect to a driver with no files. Once every handle has let go of it, the next starts a new one.
    fn release_deleted_driver(&mut self) {
        self.embedded.take_if(|driver| Cnc::is_missing(driver.directory()));
    }

    fn announce(&mut self, client: &Client) {
        client.mark_established();
        if let Some(creator) = self.creator.take() {
            let Connection { channel, stream_id, archive, .. } = &self.connection;
            if archive.takes_requests_on(channel, *stream_id) && client.cnc().has_archive(None) {
                let advice = "Data there jams it, so choose another streamId";
                self.report.warn(
                    Topic::Setup,
                    format_args!(
                        "the Archive on this driver takes its requests on {channel} stream {stream_id}. {advice}"
                    ),
                );
            }
            _ = creator.send(Ok(()));
        } else {
            self.report.meters.reconnects().add(1);
            self.role.restored();
            log::info!("{}: reconnected", self.report.name());
        }
    }

    /// Returns the deadline for closing, once the handle closes.
    fn tend(&mut self, client: &Client, link: &mut R::Link) -> Result<Deadline> {
        let mut mirror = Mirror::new(self.connection.stream_id);
        let mut watch = (!self.role.uses_archive()).then(|| Watch::join(client.cnc(), R::LONGEST_NAP));
        let mut nap = BUSY_NAP;
        loop {
            if let Some(deadline) = self.interrupt.deadline() {
                return Ok(deadline);
            }
            let is_busy = client.work()? | self.role.tend(link)?;
            self.role.sweep();
            mirror.refresh(client, &self.report);
            let is_lookout = watch.as_mut().is_none_or(|watch| watch.keep(client.cnc().response_position()));
            let longest = if is_lookout { R::LONGEST_NAP } else { WATCHED_NAP };
            nap = if is_busy { BUSY_NAP } else { (nap * 2).min(longest) };
            thread::park_timeout(nap);
        }
    }

    /// Passes the error on, unless the connection is to be rebuilt.
    fn survive(&mut self, error: Error) -> Result<()> {
        let is_over = self.creator.is_some() || self.interrupt.deadline().is_some();
        if is_over || error.permanent || !self.connection.reconnect {
            return Err(error);
        }
        self.report.warn(Topic::Connection, format_args!("{error}. Reconnecting"));
        self.report.fail(error.clone());
        self.role.interrupted(&error, false);
        Ok(())
    }

    fn rest(&mut self, until: Deadline) {
        while self.interrupt.deadline().is_none() && !until.has_passed() {
            self.role.sweep();
            self.release_deleted_driver();
            thread::park_timeout(until.remaining().min(4 * IDLE_NAP));
        }
    }
}
