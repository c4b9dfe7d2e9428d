//! Takes an Archive's directories over from one that has died, and from no other.
//!
//! Aeron takes a killed Archive, and its driver, for live ones for ten seconds.

use crate::failure::{Cause, Failure, Result};
use crate::lock::Lock;
use crate::mark_file::{LIVENESS, MarkFile};
use crate::settings::{Driver, Settings};
use crate::{catalogue, control_stream};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_base::ids::ProcessId;
use aconn_base::os::{Access, free_bytes};
use aconn_driver::{Occupant, check_vacant};
use aconn_protocol::BlockingClient;
use aconn_shm::cnc::{self, Cnc};
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

/// Holds the process id of the last Archive that this crate started there.
const PID_FILE: &str = "aconn.pid";
/// How long a process that has been killed may take to let go of its files.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);
/// How long another Archive may take to start on the same driver.
const START_PATIENCE: Duration = Duration::from_secs(60);
/// No driver fits in less shared memory than this.
const LEAST_SHARED_MEMORY: u64 = 1 << 20;

/// The locks on an Archive's two directories. The driver's may be inside the other, so its lock is dropped first.
pub struct Locks {
    /// The lock on the driver's directory. It is held until the Archive is ready, and so can be seen by the next one to
    /// start.
    pub start: Lock,
    /// The lock on the recordings' directory. It is held for as long as the Archive lives.
    pub recordings: Lock,
}

pub fn refuse(recordings: &Path, cause: impl Display) -> Failure {
    Cause::Unavailable.because(format_args!("cannot start an Archive in {}: {cause}", recordings.display()))
}

fn refuse_driver(directory: &Path, cause: impl Display) -> Failure {
    Cause::Unavailable.because(format_args!("cannot start a driver in {}: {cause}", directory.display()))
}

/// Takes both directories. No file or permission of another Archive or driver changes before that is known to be dead.
pub fn take(settings: &Settings) -> Result<Locks> {
    let (directory, access, key) = (&settings.recordings, settings.access, settings.directory_key);
    let failed = |error: io::Error| refuse(directory, error);
    let in_use = || refuse(directory, format_args!("another is running there. Stop it, or choose another {key}"));
    access.check_owner(directory).map_err(failed)?;
    let recordings = Lock::take(directory, Some(access), EXIT_PATIENCE).map_err(failed)?.ok_or_else(in_use)?;
    let real_path = directory.canonicalize().map_err(failed)?;
    if settings.driver_directory.canonicalize().is_ok_and(|driver| real_path.starts_with(driver)) {
        let cause = "is the driver's directory, or inside it, and that is emptied at each start";
        return Err(Cause::Usage.because(format_args!("{key} {cause}. Choose one outside it")));
    }
    if is_used_by_others(&real_path, access).map_err(failed)? {
        return Err(Cause::Usage.because(format_args!(
            "other users keep files in {0}, and an Archive would shut them out. Give {key} a directory of its \
             own, such as {0}/archive, and move any archive.catalog and .rec files there",
            real_path.display()
        )));
    }
    // The Archive that the file names no longer holds the lock, so it is dead.
    let dead_pid =
        fs::read_to_string(directory.join(PID_FILE)).ok().and_then(|text| text.trim().parse::<ProcessId>().ok());
    let marks = dead_marks(settings, dead_pid)?;
    let mut backoff = Backoff::sleeping_until(Deadline::after(EXIT_PATIENCE));
    while catalogue::is_mapped(directory) {
        if !backoff.pause() {
            return Err(in_use());
        }
    }
    let start = match settings.driver {
        Driver::Own => take_driver_directory(settings, dead_pid)?,
        Driver::Attached => join_driver(settings, &marks)?,
    };
    access.make_directory(directory).map_err(failed)?;
    marks.iter().try_for_each(MarkFile::release).map_err(failed)?;
    match write_pid(directory, ProcessId(std::process::id().into())) {
        // Without the file, the next start is only slower.
        Err(error) if error.kind() == ErrorKind::StorageFull => {}
        written => written.map_err(failed)?,
    }
    restrict_files(directory, access).map_err(failed)?;
    Ok(Locks { recordings, start })
}

/// The mark files of the last Archive on these recordings, and any that is where this one's will be.
fn dead_marks(settings: &Settings, dead_pid: Option<ProcessId>) -> Result<Vec<MarkFile>> {
    let (directory, mut marks) = (&settings.recordings, Vec::new());
    let own = [directory.clone(), settings.mark_directory()];
    for place in own.iter().chain(&MarkFile::linked_directory(directory)) {
        let failed = |error| refuse(directory, format_args!("the mark file in {}: {error}", place.display()));
        let Some(mark) = MarkFile::open(place).map_err(failed)? else { continue };
        // A copy of a directory links to the mark of its original. Which of them that Archive has, its mappings show.
        if !own.contains(place) && mark.is_seen_running().map_err(failed)? {
            continue;
        }
        if dead_pid != Some(mark.pid) && mark.is_live().map_err(failed)? {
            let advice =
                format!("Stop it, or choose another {} or aeron.archive.mark.file.dir", settings.directory_key);
            let cause = format!("another is running, with its mark file in {}. {advice}", place.display());
            return Err(refuse(directory, cause));
        }
        marks.push(mark);
    }
    Ok(marks)
}

/// Whether giving the directory this access would take it from others who write to it.
fn is_used_by_others(directory: &Path, access: Access) -> io::Result<bool> {
    let facts = directory.metadata()?;
    // An Archive may stop sharing its own directory with a group.
    let is_of_a_group = facts.mode() & libc::S_IWGRP != 0
        && access != Access::Group(facts.gid())
        && !directory.join("archive.catalog").exists();
    if facts.mode() & libc::S_IWOTH == 0 && !is_of_a_group {
        return Ok(false);
    }
    let is_of_another_user = |entry: fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        name != "lost+found" && !is_file_of_archive(&name) && entry.metadata().is_ok_and(|it| it.uid() != facts.uid())
    };
    // A volume that has just been mounted has the same mode as these directories, and is nobody else's, so they are
    // told by name.
    let is_system_directory = ["/tmp", "/var/tmp", "/dev/shm"].iter().any(|path| directory == Path::new(path));
    Ok(is_system_directory || fs::read_dir(directory)?.flatten().any(is_of_another_user))
}

fn take_driver_directory(settings: &Settings, dead_pid: Option<ProcessId>) -> Result<Lock> {
    let directory = &settings.driver_directory;
    let failed = |error: io::Error| refuse_driver(directory, error);
    let starting = || refuse_driver(directory, "another is starting there. Choose another --aeron-directory-name");
    settings.access.check_owner(directory).map_err(|error| {
        refuse_driver(directory, format_args!("{error}. To use a driver that runs there, add --attach"))
    })?;
    let start = Lock::take(directory, Some(settings.access), START_PATIENCE).map_err(failed)?.ok_or_else(starting)?;
    let has_died_with_it = |cnc: Cnc| Some(cnc.pid()) == dead_pid && cnc.is_mapped_by_driver() != Some(true);
    // In another container a live driver can have the same process id, so its heartbeat is watched all the same.
    let silence = if Cnc::open(directory).is_ok_and(has_died_with_it) { Duration::ZERO } else { LIVENESS };
    check_vacant(directory, silence).map_err(|occupant| {
        let advice = match occupant {
            Occupant::Driver(_) => "To use it, add --attach",
            _ => "Choose an empty or new --aeron-directory-name",
        };
        refuse_driver(directory, format_args!("{occupant}. {advice}"))
    })?;
    // Java would make a cnc.dat with no memory behind it. The files of a dead driver give theirs back first.
    let has_old_files = directory.join(cnc::FILE_NAME).metadata().is_ok_and(|facts| facts.blocks() > 0);
    if !has_old_files && free_bytes(directory).is_some_and(|free| free < LEAST_SHARED_MEMORY) {
        let cause = format!("the shared memory of {} is full. Make room there", directory.display());
        return Err(Cause::Machine.because(cause).within("cannot start the Archive"));
    }
    settings.access.make_directory(directory).map_err(failed)?;
    Ok(start)
}

/// Checks that a running driver can take this Archive, and has it drop the dead Archives whose `marks` these are.
fn join_driver(settings: &Settings, marks: &[MarkFile]) -> Result<Lock> {
    let (directory, stream_id) = (&settings.driver_directory, settings.control_stream_id()?);
    let timeout = settings.driver_timeout()?;
    let refuse = |cause: &dyn Display| refuse(&settings.recordings, cause);
    let no_driver = |error| refuse(&format_args!("--attach finds no media driver: {error}"));
    // Only a driver that runs is sure to keep the directory that is locked.
    BlockingClient::connect(directory, timeout).map_err(no_driver)?;
    let start =
        Lock::take(directory, None, START_PATIENCE).map_err(|error| refuse(&error).within(directory.display()))?;
    let start =
        start.ok_or_else(|| refuse(&"another is still starting on its driver. Stop that one, or wait for it"))?;
    let client = BlockingClient::connect(directory, timeout).map_err(no_driver)?;
    marks.iter().for_each(|mark| control_stream::expire(client.client.cnc(), mark));
    if control_stream::is_taken(&client, stream_id)? {
        return Err(refuse(&format_args!(
            "another Archive takes requests on stream {stream_id} of the driver in {}. Stop it, or give this one a \
             stream of its own with -Daeron.archive.local.control.stream.id",
            directory.display()
        )));
    }
    Ok(start)
}

/// Writes `PID_FILE` in place, which takes no more room on a full disk.
pub fn write_pid(directory: &Path, pid: ProcessId) -> io::Result<()> {
    let mut options = File::options();
    options.create(true).write(true).mode(Access::Owner.file_mode()).custom_flags(libc::O_NOFOLLOW);
    let (file, text) = (options.open(directory.join(PID_FILE))?, format!("{pid}\n"));
    file.write_all_at(text.as_bytes(), 0)?;
    file.set_len(text.len() as u64)
}

fn is_file_of_archive(name: &str) -> bool {
    ["archive.catalog", "archive-", "aconn."].iter().any(|start| name.starts_with(start))
        || [".rec", ".rec.del"].iter().any(|end| name.ends_with(end))
}

/// Gives `access` to the files that earlier Archives left, and leaves all others as they are.
fn restrict_files(directory: &Path, access: Access) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let (name, facts) = (entry.file_name().to_string_lossy().into_owned(), entry.metadata()?);
        let has_access = facts.mode() & 0o7777 == access.file_mode()
            && [Access::Owner, Access::Group(facts.gid())].contains(&access);
        if facts.is_file() && is_file_of_archive(&name) && !has_access {
            let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW).open(entry.path());
            match file.and_then(|file| access.apply(&file)) {
                // The file is another user's. The directory's access keeps everyone else from it.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                applied => applied?,
            }
        }
    }
    Ok(())
}
