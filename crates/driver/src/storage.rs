//! Gives a new log its storage, since a write to a sparse one on a full file system is a SIGBUS.
//!
//! A driver carries out one command at a time, and gigabytes take seconds. So a long log is only promised its storage,
//! which no later log may take, and gets it while the driver goes on. Other processes know nothing of that promise, so
//! it is made only if it leaves them as much room again.

use aconn_base::logging;
use aconn_base::os::{self, PerProcess};
use aconn_base::report::lock;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

/// A log shorter than this has all its storage before anybody uses it.
const LONG: u64 = 256 << 20;
const STEP: u64 = 8 << 20;
/// The unit of a file's count of blocks.
const BLOCK: u64 = 512;

/// The logs that are still getting their storage.
static PROMISED: PerProcess<Mutex<Vec<Weak<File>>>> = PerProcess::new();

/// `log` is the file at `path`, and has its full length.
pub(super) fn provide(log: File, path: &Path) -> io::Result<()> {
    let facts = log.metadata()?;
    let length = facts.len();
    let mut promised = lock(PROMISED.get());
    promised.retain(|log| log.strong_count() > 0);
    let others = promised.iter().filter_map(|log| log.upgrade()?.metadata().ok()).filter(|it| it.dev() == facts.dev());
    let owed: u64 = others.map(|other| other.len().saturating_sub(other.blocks() * BLOCK)).sum();
    let has_room_for = |bytes| os::free_bytes(path).is_some_and(|free| free >= owed + bytes);
    if owed > 0 && !has_room_for(length) {
        return Err(io::Error::from_raw_os_error(libc::ENOSPC));
    }
    if length < LONG || !has_room_for(2 * length) {
        drop(promised);
        return allocate(&log, 0..length);
    }
    let log = Arc::new(log);
    promised.push(Arc::downgrade(&log));
    drop(promised);
    // The metadata is at the end, and is written at once.
    allocate(&log, length - STEP..length)?;
    let (shared, path) = (log.clone(), path.to_owned());
    let keep_promise = move || {
        if let Err(error) = allocate(&shared, 0..length) {
            logging::warn(format_args!("cannot give the log {} all its storage: {error}", path.display()));
        }
    };
    let aside = std::thread::Builder::new().name("aconn-storage".to_owned()).spawn(keep_promise);
    aside.map(drop).or_else(|_| allocate(&log, 0..length))
}

/// Gives storage to these bytes of `log`. It stops early if the log is deleted.
fn allocate(log: &File, mut bytes: Range<u64>) -> io::Result<()> {
    while !bytes.is_empty() && log.metadata()?.nlink() > 0 {
        let step = STEP.min(bytes.end - bytes.start);
        // SAFETY: it takes no pointer, and the descriptor is open.
        if unsafe { libc::fallocate(log.as_raw_fd(), 0, bytes.start as i64, step as i64) } == 0 {
            bytes.start += step;
            continue;
        }
        let error = io::Error::last_os_error();
        // Pausing the process interrupts `fallocate`.
        if error.kind() != ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(())
}
