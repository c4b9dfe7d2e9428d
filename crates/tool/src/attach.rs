//! Finds the media driver for the commands that only look.

use crate::failure::{Exit, Result};
use crate::signals::TICK;
use aconn_base::config::Connection;
use aconn_driver::{EmbeddedDriver, default_directory};
use aconn_protocol::{BlockingClient, Trust};
use aconn_shm::Cnc;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

/// A driver with a younger heartbeat is alive. By default that ticks once a second.
const FRESH_HEARTBEAT: Duration = Duration::from_millis(1500);

pub fn directory(connection: &Connection) -> PathBuf {
    connection.directory.clone().unwrap_or_else(default_directory)
}

/// The `cnc.dat` of a live driver. Unlike a handle, this does not wait for a driver to start.
pub fn running_driver(connection: &Connection) -> Result<Cnc> {
    let directory = directory(connection);
    Trust::of(connection.directory.as_deref()).check(&directory)?;
    let refuse = |cause: &str, advice: &str| {
        Exit::Unreachable.because(format_args!("no media driver answers in {}: {cause}. {advice}", directory.display()))
    };
    let start_one = "Start one with `aconn driver`, or set aeronDirectoryName to the directory of one that runs";
    let cnc = Cnc::open(&directory).map_err(|error| match error.kind() {
        ErrorKind::NotFound => refuse("it has no cnc.dat", start_one),
        ErrorKind::PermissionDenied => {
            refuse(&error.to_string(), "Run as the driver's user, or in a group that its driver.group names")
        }
        _ => refuse(&error.to_string(), start_one),
    })?;
    loop {
        match cnc.heartbeat_age() {
            None => return Err(refuse("its driver has shut down", start_one)),
            Some(age) if age < FRESH_HEARTBEAT => return Ok(cnc),
            Some(age) if age < connection.driver_timeout => std::thread::sleep(TICK),
            Some(age) => {
                let cause = format!("its driver, process {}, has been silent for {} s", cnc.pid(), age.as_secs());
                return Err(refuse(&cause, start_one));
            }
        }
    }
}

pub struct Attachment {
    pub client: BlockingClient,
    /// The embedded driver, if this command launched one. It is declared after the client, so that it stops after that.
    pub launched: Option<EmbeddedDriver>,
}

impl Attachment {
    /// Launches the embedded driver that `connection` asks for, unless its host already has.
    pub fn new(connection: &Connection) -> Result<Self> {
        let (named, timeout) = (connection.directory.as_deref(), connection.driver_timeout);
        let launched = match &connection.embedded {
            Some(_) if named.is_some() && running_driver(connection).is_ok() => None,
            Some(settings) => Some(EmbeddedDriver::acquire(named, settings, timeout)?),
            None => running_driver(connection).map(|_| None)?,
        };
        let directory = launched.as_ref().map_or_else(|| directory(connection), |driver| driver.directory().to_owned());
        Ok(Self { client: BlockingClient::connect(&directory, timeout)?, launched })
    }
}
