//! Shares one embedded Archive among all of a process's handles that name its directory.

mod running;
mod supervisor;

use crate::mark_file::MarkFile;
use crate::settings::{CONTROL_STREAM_ID, Driver, Removal, Settings};
use aconn_base::config::{Connection, invalid};
use aconn_base::error::Result;
use aconn_base::ids::StreamId;
use aconn_base::os::PerProcess;
use aconn_base::report::lock;
use aconn_driver::{EmbeddedDriver, canonical};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use supervisor::Supervisor;

static ARCHIVES: PerProcess<Mutex<Vec<Weak<Shared>>>> = PerProcess::new();

struct Shared {
    recordings: PathBuf,
    address: Address,
    /// The Archive and how many use it. The lock is held while it starts and stops.
    state: Mutex<(Option<Supervisor>, usize)>,
}

/// Where an Archive takes requests.
#[derive(PartialEq)]
struct Address {
    /// None stands for the private directory.
    driver_directory: Option<PathBuf>,
    stream_id: StreamId,
}

/// One use of an embedded Archive. The Archive stops when the last is dropped.
pub struct EmbeddedArchive(Arc<Shared>);

impl EmbeddedArchive {
    /// Starts an Archive for `recordings` on the connection's embedded `driver`, or joins the one that this process runs there.
    pub fn acquire(recordings: &Path, connection: &Connection, driver: &Arc<EmbeddedDriver>) -> Result<Self> {
        aconn_protocol::Archive::check_supported()?;
        let stream_id = connection.embedded_archive_stream_id();
        let address = Address { driver_directory: connection.directory.as_deref().map(canonical), stream_id };
        let shared = find_or_add(canonical(recordings), address)?;
        let mut state = lock(&shared.state);
        let (supervisor, users) = &mut *state;
        if supervisor.is_none() {
            let settings = Settings {
                // The host may change its working directory before the Archive is started again.
                recordings: std::path::absolute(recordings).unwrap_or_else(|_| recordings.to_owned()),
                directory_key: "archiveDirectoryName",
                driver_directory: driver.directory().to_owned(),
                driver: Driver::Attached,
                access: driver.access(),
                syncs: true,
                udp: None,
                removal: Removal::Local,
                jar: None,
                properties: vec![format!("{CONTROL_STREAM_ID}={stream_id}")],
                systemd_socket: None,
            };
            *supervisor = Some(Supervisor::start(settings, driver.clone()).map_err(|mut failure| {
                failure.message.extend(advise_joining(recordings));
                failure
            })?);
        }
        *users += 1;
        drop(state);
        Ok(Self(shared))
    }
}

impl Drop for EmbeddedArchive {
    fn drop(&mut self) {
        let (supervisor, users) = &mut *lock(&self.0.state);
        *users -= 1;
        supervisor.take_if(|_| *users == 0);
    }
}

fn find_or_add(recordings: PathBuf, address: Address) -> Result<Arc<Shared>> {
    let mut archives = lock(ARCHIVES.get());
    archives.retain(|shared| shared.strong_count() > 0);
    for other in archives.iter().filter_map(Weak::upgrade) {
        let advice = match (other.recordings == recordings, other.address == address) {
            (true, true) => return Ok(other),
            (false, false) => continue,
            (true, false) => "Give all its handles the same aeronDirectoryName and archive.controlRequestStreamId",
            (false, true) => {
                "That has this handle's driver. Give this handle the same archiveDirectoryName, or another aeronDirectoryName"
            }
        };
        return Err(invalid(format_args!("this process runs an Archive in {}. {advice}", other.recordings.display())));
    }
    let shared = Arc::new(Shared { recordings, address, state: Mutex::default() });
    archives.push(Arc::downgrade(&shared));
    Ok(shared)
}

/// The directory of the driver of the Archive that is running on `recordings`, if one is seen to be.
pub fn driver_of_running_archive(recordings: &Path) -> Option<PathBuf> {
    let directory = MarkFile::linked_directory(recordings).unwrap_or_else(|| recordings.to_owned());
    let mark = MarkFile::open(&directory).ok()??;
    // A copy of a running Archive's directory can link to the mark of its original.
    (mark.is_seen_running().ok()? && crate::catalogue::is_mapped(recordings)).then(|| mark.driver_directory().ok())?
}

fn advise_joining(recordings: &Path) -> Option<String> {
    let driver = driver_of_running_archive(recordings)?;
    Some(format!(". To use that one, launch nothing and set aeronDirectoryName to {}", driver.display()))
}
