//! What can be told of another process: through `/proc`, or by a lock that ends with it.

use super::fork_generation;
use crate::ids::ProcessId;
use memmap2::{Advice, MmapOptions, MmapRaw};
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

fn is_gone(error: &io::Error) -> bool {
    error.kind() == ErrorKind::NotFound || error.raw_os_error() == Some(libc::ESRCH)
}

/// The first thing that `look` finds in a thread's directory. A process's own directory shows only its main thread,
/// which may have ended while the others run on.
fn find_in_threads<T>(pid: ProcessId, look: impl Fn(&Path) -> io::Result<Option<T>>) -> io::Result<Option<T>> {
    let unless_gone =
        |result: io::Result<_>| result.or_else(|error| if is_gone(&error) { Ok(None) } else { Err(error) });
    let process = PathBuf::from(format!("/proc/{pid}"));
    if let Some(found) = unless_gone(look(&process))? {
        return Ok(Some(found));
    }
    let look_at_each = |mut threads: fs::ReadDir| {
        threads.find_map(|thread| unless_gone(thread.and_then(|thread| look(&thread.path()))).transpose()).transpose()
    };
    unless_gone(fs::read_dir(process.join("task")).and_then(look_at_each))
}

/// Whether a process has mapped the file with this inode. None if we may not look, or cannot.
pub fn has_mapped(pid: ProcessId, inode: u64) -> Option<bool> {
    try_has_mapped(pid, inode).ok()
}

/// As `has_mapped`, but it fails with the reason where that gives None.
pub fn try_has_mapped(pid: ProcessId, inode: u64) -> io::Result<bool> {
    let inode = inode.to_string();
    let is_its = |line: &[u8]| line.split(|&byte| byte == b' ').nth(4) == Some(inode.as_bytes());
    let maps = find_in_threads(pid, |thread| Ok(Some(fs::read(thread.join("maps"))?).filter(|maps| !maps.is_empty())))?;
    Ok(maps.is_some_and(|maps| maps.split(|&byte| byte == b'\n').any(is_its)))
}

/// Whether no thread of a process is left. It is cheap while the process runs.
pub fn has_ended(pid: ProcessId) -> bool {
    matches!(find_in_threads(pid, |thread| thread.join("exe").read_link().map(Some)), Ok(None))
}

/// Whether the id is that of this process, or of one of its threads.
pub fn is_this_process(pid: ProcessId) -> bool {
    pid.0 == i64::from(std::process::id()) || Path::new(&format!("/proc/self/task/{pid}")).exists()
}

/// The user that a process makes files as. Anybody may look.
pub fn user_of(pid: ProcessId) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().last()?.parse().ok()
}

/// A lock on a file that lasts until it is dropped or its process ends. It shows in every container, and while the
/// process is paused.
///
/// A forked child would keep a descriptor, and with it the lock. So a mapping that children do not get holds it instead.
pub struct LifeLock {
    holder: Option<MmapRaw>,
    generation: u32,
}

impl LifeLock {
    pub fn take(path: &Path) -> io::Result<Self> {
        Self::take_byte(File::options().read(true).write(true).open(path)?, 0)
    }

    /// `file` must be open for reading and writing. `byte` may lie beyond its end.
    pub fn take_byte(file: File, byte: i64) -> io::Result<Self> {
        Self::control(&file, libc::F_OFD_SETLK, byte)?;
        let holder = MmapOptions::new().len(1).map_raw_read_only(&file)?;
        holder.advise(Advice::DontFork)?;
        Ok(Self { holder: Some(holder), generation: fork_generation() })
    }

    pub fn is_held(file: &File) -> io::Result<bool> {
        Self::is_byte_held(file, 0)
    }

    pub fn is_byte_held(file: &File, byte: i64) -> io::Result<bool> {
        Ok(i32::from(Self::control(file, libc::F_OFD_GETLK, byte)?.l_type) != libc::F_UNLCK)
    }

    fn control(file: &File, command: i32, byte: i64) -> io::Result<libc::flock> {
        let (l_type, l_whence) = (libc::F_WRLCK as i16, libc::SEEK_SET as i16);
        let mut range = libc::flock { l_type, l_whence, l_start: byte, l_len: 1, l_pid: 0 };
        // SAFETY: both commands take a pointer to one `flock`, and neither waits.
        let result = unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut range) };
        if result == 0 { Ok(range) } else { Err(io::Error::last_os_error()) }
    }
}

impl Drop for LifeLock {
    fn drop(&mut self) {
        // In a forked child, something else may be mapped at that address.
        if self.generation != fork_generation() {
            std::mem::forget(self.holder.take());
        }
    }
}
