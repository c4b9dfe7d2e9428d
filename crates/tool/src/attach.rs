//! Finds the media driver for the commands that only look.

use crate::failure::{Exit, Result};
use crate::settings::{Object, Role};
use crate::signals::TICK;
use aconn_base::config::{Connection, DriverConfig};
use aconn_driver::{EmbeddedDriver, default_directory};
use aconn_launcher::{EmbeddedArchive, driver_of_running_archive};
use aconn_protocol::{BlockingClient, Trust};
use aconn_shm::Cnc;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

/// A driver with a younger heartbeat is alive. By default that ticks once a second.
const FRESH_HEARTBEAT: Duration = Duration::from_millis(1500);

/// The keys that name an embedded Archive.
pub const EMBEDDED_ARCHIVE_KEYS: [&str; 2] = ["launchEmbeddedArchive", "archiveDirectoryName"];

/// Checks the keys of a command that opens no stream, and so cannot jam the stream of an embedded Archive's requests.
pub fn validate(values: &Object) -> Result<Connection> {
    let (mut attaching, mut launching) = (values.clone(), values.clone());
    attaching.retain(|key, _| !EMBEDDED_ARCHIVE_KEYS.contains(&key.as_str()));
    launching.insert("channel".to_owned(), "aeron:udp?tags=0".into());
    launching.retain(|key, _| key != "destinations");
    let connection = Role::Source.validate(&attaching)?;
    if attaching.len() == values.len() {
        return Ok(connection);
    }
    let Connection { embedded, embedded_archive, .. } = Role::Source.validate(&launching)?;
    Ok(Connection { embedded, embedded_archive, ..connection })
}

pub fn directory(connection: &Connection) -> PathBuf {
    let of_archive = connection.embedded_archive.as_deref().and_then(driver_of_running_archive);
    of_archive.or(connection.directory.clone()).unwrap_or_else(default_directory)
}

/// As `directory`, for a driver that must be running. An embedded Archive's is private unless it is named, so the one in the
/// default directory is never it.
pub fn directory_of_running(connection: &Connection) -> Result<PathBuf, String> {
    match (&connection.embedded_archive, &connection.directory) {
        (Some(recordings), None) => driver_of_running_archive(recordings)
            .ok_or_else(|| format!("no Archive runs in {}, so its host has no driver", recordings.display())),
        _ => Ok(directory(connection)),
    }
}

/// The `cnc.dat` of a live driver. Unlike a handle, this does not wait for a driver to start.
pub fn running_driver(connection: &Connection) -> Result<Cnc> {
    let directory = directory_of_running(connection).map_err(|cause| Exit::Unreachable.because(cause))?;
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

/// Recordings that their host shares with a group stay shared, though these commands take no `driver.group`.
fn with_group_of(recordings: &Path, settings: &DriverConfig) -> DriverConfig {
    let shared = recordings.join("archive.catalog").metadata().ok().filter(|facts| facts.mode() & libc::S_IWGRP != 0);
    let group = shared.and_then(|facts| serde_json::from_value(facts.gid().into()).ok());
    DriverConfig { group: settings.group.clone().or(group), ..settings.clone() }
}

/// The fields are dropped in this order.
pub struct Attachment {
    pub client: BlockingClient,
    /// The embedded Archive, if this command launched one.
    _archive: Option<EmbeddedArchive>,
    /// The embedded driver, if this command launched one.
    pub launched: Option<Arc<EmbeddedDriver>>,
}

impl Attachment {
    /// Launches the embedded driver and Archive that `connection` asks for, unless their host already has.
    pub fn new(connection: &Connection) -> Result<Self> {
        let recordings = connection.embedded_archive.as_deref();
        match recordings {
            Some(recordings) if driver_of_running_archive(recordings).is_some() => return Self::to_host(connection),
            Some(recordings) if !recordings.exists() => {
                let cause = format!("archiveDirectoryName: there is no directory {}", recordings.display());
                return Err(Exit::Usage.because(cause));
            }
            _ => {}
        }
        let (named, timeout) = (connection.directory.as_deref(), connection.driver_timeout);
        let launched = match &connection.embedded {
            // An Archive that runs there has other recordings than those that were asked for.
            Some(_) if named.is_some() && recordings.is_none() && running_driver(connection).is_ok() => None,
            Some(settings) => {
                let settings = recordings.map_or_else(|| settings.clone(), |it| with_group_of(it, settings));
                Some(Arc::new(EmbeddedDriver::acquire(named, &settings, timeout)?))
            }
            None => running_driver(connection).map(|_| None)?,
        };
        let archive = recordings.zip(launched.as_ref());
        let archive = archive.map(|(recordings, driver)| EmbeddedArchive::acquire(recordings, connection, driver));
        let archive = archive.transpose()?;
        let directory = launched.as_ref().map_or_else(|| directory(connection), |driver| driver.directory().to_owned());
        Ok(Self { client: BlockingClient::connect(&directory, timeout)?, _archive: archive, launched })
    }

    /// As `new`, but it launches no Archive. A command that runs on would keep the Archive's host from starting.
    pub fn to_host(connection: &Connection) -> Result<Self> {
        let Some(recordings) = &connection.embedded_archive else { return Self::new(connection) };
        let Some(directory) = driver_of_running_archive(recordings) else {
            let advice = "--watch launches none, since that would keep its host from starting";
            return Err(
                Exit::Unreachable.because(format_args!("no Archive runs in {}. {advice}", recordings.display()))
            );
        };
        Self::new(&Connection {
            directory: Some(directory),
            embedded: None,
            embedded_archive: None,
            ..connection.clone()
        })
    }

    pub fn for_command(connection: &Connection, watches: bool) -> Result<Self> {
        if watches { Self::to_host(connection) } else { Self::new(connection) }
    }
}
